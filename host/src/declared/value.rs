//! `config_value_change`.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::rc::Rc;

use serde::Deserialize;

use super::check::{Check, outcome};
use super::subject::{Applied, Edited, Subject};
use crate::edit::editor::Editor;
use crate::edit::file::File;
use crate::edit::format::Format;
use crate::edit::key::{self, Key, Route};
use crate::edit::literal::Literal;
use crate::edit::place::{Content, Place, Places, Trail};
use crate::edit::probe;
use crate::edit::tree::{Document, Node, Value};
use crate::manifest::even_null;
use crate::text::{Printable, list, shorten};

/// Changes the value of a key, where the key is present.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "ValueParameters"))]
#[serde(try_from = "ValueParameters")]
pub struct ValueChange {
    key: Key,
    change: Change,
    allowed: Option<Vec<Literal>>,
}

#[derive(Clone, Debug)]
enum Change {
    Map(BTreeMap<String, Literal>),
    To(Literal),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(deny_unknown_fields)]
struct ValueParameters {
    /// The key whose value changes.
    key: Key,
    /// From old values, as text, to new ones. In a list it applies to each item.
    map: Option<BTreeMap<String, Literal>>,
    /// The new value, whatever the old one is. Give this or `map`.
    #[serde(default, deserialize_with = "even_null")]
    value: Option<Literal>,
    /// The values that the key may end with. Any other fails the record.
    allowed: Option<Vec<Literal>>,
}

impl TryFrom<ValueParameters> for ValueChange {
    type Error = String;

    fn try_from(given: ValueParameters) -> Result<Self, String> {
        let ValueParameters { key, allowed, .. } = given;
        let change = match (given.map, given.value) {
            (Some(map), None) if !map.is_empty() => Change::Map(map),
            (None, Some(value)) => Change::To(value),
            _ => return Err("give either `map`, with at least one entry, or `value`".into()),
        };
        let step = Self {
            key,
            change,
            allowed,
        };
        let mut allowed = step.allowed.iter().flatten();
        if let Some(value) = allowed.find(|value| value.value.text().is_none()) {
            return Err(format!("`allowed` has {value}; list only single values"));
        }
        let news = match &step.change {
            Change::Map(map) => map.values().collect(),
            Change::To(value) => vec![value],
        };
        for new in news {
            if !step.allows(&new.document()?.root.node) {
                return Err(format!("the new value {new} is not in `allowed`; add it"));
            }
            let Change::Map(map) = &step.change else {
                continue;
            };
            let Some(text) = new.value.text() else {
                return Err(format!(
                    "`map` gives {new}; for a list or a map use `value`"
                ));
            };
            let again = map.get(text).or(map.get(text.trim_end()));
            if let Some(again) = again.filter(|again| again.value != new.value) {
                return Err(format!(
                    "`map` gives {new} and also changes that to {again}, so a second run would \
                     change it again; use two steps, with a version between them"
                ));
            }
        }
        Ok(step)
    }
}

impl ValueChange {
    pub fn apply(&self, subject: Subject, check: &Check, out: &mut Vec<u8>) -> Edited {
        match self.in_one_pass(subject, check, out) {
            Some(applied) => Ok(applied),
            None => self.in_tree(subject, check, out),
        }
    }

    /// The common cases in JSON: nothing to do, or one plain value to replace with another.
    pub(super) fn in_one_pass(
        &self,
        Subject { path, body }: Subject,
        check: &Check,
        out: &mut Vec<u8>,
    ) -> Option<Applied> {
        if Format::of(path) != Format::Json {
            return None;
        }
        let [old, checked] = probe::probe(body, [Some(&self.key), check.key()])?;
        let holds = check.holds_given(body, checked.map(|member| &body[member.value]))?;
        let Some(probe::Member { value: span, .. }) = old else {
            return Some(outcome(None, holds, out));
        };
        let text = probe::plain_text(&body[span.clone()])?;
        let new = match &self.change {
            Change::Map(map) => map.get(text),
            Change::To(value) => Some(value),
        };
        let new = new.filter(|new| !holds && new.json.as_bytes() != &body[span.clone()]);
        let Some(new) = new else {
            return self
                .allows_text(Some(text))
                .then(|| outcome(None, holds, out));
        };
        probe::plain_text(new.json.as_bytes())?;
        for part in [&body[..span.start], new.json.as_bytes(), &body[span.end..]] {
            out.extend_from_slice(part);
        }
        Some(Applied::Changed)
    }

    pub(super) fn in_tree(&self, subject: Subject, check: &Check, out: &mut Vec<u8>) -> Edited {
        let file = File::parse(subject.path, subject.body)?;
        let routes = [self.key.route(file.format)];
        let mut editor = Editor::new(&file, &routes);
        let mut skipped = false;
        for document in &file.documents {
            let holds = check.holds_in(&file, document)?;
            skipped |= holds;
            // From the end, since in .properties only the last of a key has to be allowed.
            let mut seen = HashSet::new();
            for place in self
                .places(&file, document, &routes[0], holds)?
                .iter()
                .rev()
            {
                let is_last = seen.insert(key::join(&place.path));
                match self.new_value(&file, place).filter(|_| !holds) {
                    Some(new) => set(&mut editor, &file, place, new, &routes[0])?,
                    None if is_last || file.format != Format::Properties => {
                        self.require_allowed(&file, place)?;
                    }
                    None => {}
                }
            }
        }
        Ok(outcome(editor.finish()?, skipped, out))
    }

    /// The values that the step applies to.
    fn places<'a>(
        &self,
        file: &File,
        document: &'a Document,
        route: &Route,
        skipped: bool,
    ) -> Result<Places<'a>, String> {
        let trail = Trail::follow(document, &Place::root(document), route).without_overridden();
        trail.require_unambiguous(file)?;
        let by_item = matches!(self.change, Change::Map(_));
        let mut places = Places::new();
        for hit in &trail.hits {
            match (&hit.path[route.path.len()..], &hit.node().value) {
                ([], Value::List) if by_item => places.extend(hit.children(route)),
                ([], _) => places.push(hit.clone()),
                ([item], _) if by_item && item.is_position() => places.push(hit.clone()),
                _ => {}
            }
        }
        let is_flat = |hit: &&Rc<Place>| hit.path.len() > route.path.len();
        let unfit = match places.is_empty() {
            true => trail.hits.iter().find(is_flat),
            false => places
                .iter()
                .find(|p| by_item && p.node().value.text().is_none()),
        };
        match unfit {
            Some(place) if !skipped => {
                place.require_plain(file)?;
                let cause = format!("{} holds more than one value", self.key);
                Err(file.fault(place.start(), cause + "; name one of the keys beneath it"))
            }
            _ => Ok(places),
        }
    }

    fn new_value(&self, file: &File, place: &Place) -> Option<&Literal> {
        let map = match &self.change {
            Change::To(value) => return Some(value),
            Change::Map(map) => map,
        };
        let node = place.node();
        let text = node.value.text()?;
        // As written, YAML's `True` and TOML's `1_000` differ from their text.
        let written = matches!(node.value, Value::Bare(_)).then(|| file.slice(&node.span));
        let spellings = [Some(text), written, trimmed(file.format, text)];
        spellings
            .into_iter()
            .flatten()
            .find_map(|text| map.get(text))
    }

    fn allows(&self, node: &Node) -> bool {
        match node.value {
            Value::List => node.entries.iter().all(|item| self.allows(&item.node)),
            _ => self.allows_text(node.value.text()),
        }
    }

    fn allows_text(&self, text: Option<&str>) -> bool {
        let has = |allowed: &Vec<Literal>| allowed.iter().any(|value| value.value.text() == text);
        self.allowed.as_ref().is_none_or(has)
    }

    fn require_allowed(&self, file: &File, place: &Place) -> Result<(), String> {
        let node = place.node();
        let trimmed = node
            .value
            .text()
            .and_then(|text| trimmed(file.format, text));
        if self.allows(node) || self.allows_text(trimmed) {
            return Ok(());
        }
        let value = Printable(shorten(file.slice(&node.span).to_owned(), 60));
        let (key, allowed) = (&self.key, list(self.allowed.iter().flatten()));
        let cause = format!("{key} is `{value}`, which is not allowed; use one of {allowed}");
        Err(file.fault(place.start(), cause))
    }
}

/// A .properties value without the blanks at its end, which nobody sees in the file.
fn trimmed(format: Format, text: &str) -> Option<&str> {
    (format == Format::Properties).then(|| text.trim_end())
}

/// Gives a place the value, unless it has it.
fn set<'a>(
    editor: &mut Editor<'a>,
    file: &File,
    place: &Place<'a>,
    new: &Literal,
    route: &Route,
) -> Result<(), String> {
    let (format, old, new) = (file.format, place.node(), new.document()?);
    let new = &*new.root.node;
    let is_same = if new.value.is_collection() {
        let [old, new] = [old, new].map(|node| Content::of([(&[][..], node)], route, format));
        old.same(&new, format)
    } else {
        format.same(&old.value, &new.value)
    };
    if is_same {
        Ok(())
    } else {
        editor.set(place, new)
    }
}

impl fmt::Display for ValueChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.change {
            Change::To(value) => write!(f, "set {} to {value}", self.key),
            Change::Map(map) => {
                let pairs = map.iter().map(|(old, new)| format!("{old:?} to {new}"));
                write!(f, "change {} from {}", self.key, shorten(list(pairs), 120))
            }
        }
    }
}
