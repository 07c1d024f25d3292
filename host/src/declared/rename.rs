//! `config_rename`.

use std::collections::HashSet;
use std::fmt;
use std::rc::Rc;

use serde::Deserialize;

use super::check::{Check, outcome};
use super::subject::{Applied, Edited, Subject};
use crate::edit::editor::Editor;
use crate::edit::file::File;
use crate::edit::format::Format;
use crate::edit::key::{self, Key, Route};
use crate::edit::place::{Content, Place, Places, Trail};
use crate::edit::probe;
use crate::edit::tree::{Document, Value};

/// Renames a key, with everything beneath it.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(
    test,
    derive(schemars::JsonSchema),
    schemars(with = "RenameParameters")
)]
#[serde(try_from = "RenameParameters")]
pub struct Rename {
    from: Key,
    to: Key,
    /// The new name as JSON, if the parent stays the same.
    sibling: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(deny_unknown_fields)]
struct RenameParameters {
    /// The old key.
    from: Key,
    /// The new key. If both are present with different values, the record fails.
    to: Key,
}

impl TryFrom<RenameParameters> for Rename {
    type Error = String;

    fn try_from(RenameParameters { from, to }: RenameParameters) -> Result<Self, String> {
        if from.is_pointer() != to.is_pointer() {
            return Err(format!(
                "{from} and {to} match in different ways; write both with dots or both as pointers"
            ));
        }
        let [old, new] = [&from, &to].map(|key| key.route(Format::Json).path);
        if old.len() == new.len() && key::starts_with(&old, &new) {
            return Err(format!("`from` and `to` are both {from}; change one"));
        }
        let sibling = probe::sibling_name(&from, &to);
        Ok(Self { from, to, sibling })
    }
}

impl Rename {
    pub fn apply(&self, subject: Subject, check: &Check, out: &mut Vec<u8>) -> Edited {
        match self.in_one_pass(subject, check, out) {
            Some(applied) => Ok(applied),
            None => self.in_tree(subject, check, out),
        }
    }

    /// The common cases in JSON: nothing to do, or one name to replace.
    pub(super) fn in_one_pass(
        &self,
        Subject { path, body }: Subject,
        check: &Check,
        out: &mut Vec<u8>,
    ) -> Option<Applied> {
        if Format::of(path) != Format::Json {
            return None;
        }
        let keys = [Some(&self.from), Some(&self.to), check.key()];
        let [old, new, checked] = probe::probe(body, keys)?;
        let holds = check.holds_given(body, checked.map(|member| &body[member.value]))?;
        let Some(old) = old else {
            return Some(outcome(None, holds, out));
        };
        let name = self.sibling.as_ref().filter(|_| new.is_none())?;
        if holds {
            return Some(Applied::Skipped);
        }
        out.extend_from_slice(&body[..old.name.start]);
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(&body[old.name.end..]);
        Some(Applied::Changed)
    }

    pub(super) fn in_tree(&self, subject: Subject, check: &Check, out: &mut Vec<u8>) -> Edited {
        let file = File::parse(subject.path, subject.body)?;
        let routes = [&self.from, &self.to].map(|key| key.route(file.format));
        let mut editor = Editor::new(&file, &routes);
        let mut skipped = false;
        let mut renamed = Vec::new();
        for (index, document) in file.documents.iter().enumerate() {
            let search = Search::new(&file, document, &routes);
            let (holds, is_fooled) = (check.holds_in(&file, document)?, search.is_fooled(check));
            let (mut first, mut is_complete) = (None, true);
            for scope in search.scopes(Place::root(document)) {
                let holds = match scope.parent.is_some() && check.concerns(&scope, file.format) {
                    true => check.holds_under(&file, document, &scope)?,
                    false => holds,
                };
                let at = search.rename(&scope, holds && !is_fooled, &mut editor)?;
                first = first.or(at);
                skipped |= holds;
                is_complete &= at.is_some() || !holds;
            }
            renamed.extend(first.filter(|_| is_complete).map(|at| (index, at)));
        }
        let Some(edited) = editor.finish()? else {
            return Ok(outcome(None, skipped, out));
        };
        for (index, at) in renamed {
            let search = Search::new(&edited, &edited.documents[index], &routes);
            search
                .require_settled()
                .map_err(|cause| file.fault(at, cause))?;
        }
        Ok(outcome(Some(edited), skipped, out))
    }
}

/// The two keys in one document.
struct Search<'a> {
    file: &'a File,
    document: &'a Document,
    from: &'a Route<'a>,
    to: &'a Route<'a>,
}

impl<'a> Search<'a> {
    fn new(file: &'a File, document: &'a Document, [from, to]: &'a [Route<'a>; 2]) -> Self {
        Self {
            file,
            document,
            from,
            to,
        }
    }

    fn goes_down(&self) -> bool {
        key::starts_with(&self.to.path, &self.from.path)
    }

    fn goes_up(&self) -> bool {
        key::starts_with(&self.from.path, &self.to.path)
    }

    /// Whether the check looks for a key that the old one, being beneath it, makes exist.
    fn is_fooled(&self, check: &Check) -> bool {
        let Check::Exists(key) = check else {
            return false;
        };
        let path = key.route(self.file.format).path;
        self.goes_up() && path.len() == self.to.path.len() && key::starts_with(&path, &self.to.path)
    }

    /// The parts of a document that are renamed each on its own: XML's repeated elements.
    fn scopes(&self, place: Rc<Place<'a>>) -> Places<'a> {
        if self.file.format != Format::Xml {
            return vec![place];
        }
        let (from, to) = (&self.from.path, &self.to.path);
        let common = &from[..key::shared(from, to).min(from.len().min(to.len()) - 1)];
        let mut inner = place.children(self.from);
        inner.retain(|child| key::starts_with(common, &child.path));
        let is_repeated = |child: &Rc<Place>| child.path.len() == inner[0].path.len();
        if !inner.iter().all(is_repeated) {
            return vec![place];
        }
        let scopes: Places = inner.into_iter().flat_map(|c| self.scopes(c)).collect();
        if scopes.len() > 1 {
            scopes
        } else {
            vec![place]
        }
    }

    fn follow(&self, scope: &Rc<Place<'a>>) -> (Trail<'a>, Trail<'a>) {
        let follow = |route| Trail::follow(self.document, scope, route);
        (follow(self.from), follow(self.to))
    }

    /// The entries that the rename applies to.
    fn moving(&self, old: &Trail<'a>, new: &Trail<'a>) -> Places<'a> {
        let mut moving = Places::new();
        let is_whole = self.from.key.is_pointer() && new.hits.is_empty();
        for hit in &old.hits {
            let beneath = hit.path.get(self.from.path.len());
            let is_map = beneath.is_none() && hit.node().value == Value::Map;
            if self.goes_down() {
                // From `file` to `file.name`, `file.size` is a setting of its own and stays.
                let is_own_value = !is_map && beneath.is_none_or(|part| part.is_position());
                if (is_whole || is_own_value) && !key::starts_with(&hit.path, &self.to.path) {
                    moving.push(hit.clone());
                }
            } else if self.goes_up() && is_map && !hit.node().entries.is_empty() {
                // Its entries join whatever else the new key holds.
                moving.extend(hit.children(self.from));
            } else {
                moving.push(hit.clone());
            }
        }
        moving
    }

    /// Refuses a result that has the new key twice, or that a second run would change again.
    fn require_settled(&self) -> Result<(), String> {
        let (from, to) = (self.from.key, self.to.key);
        let (old, new) = self.follow(&Place::root(self.document));
        let left = match new.require_unambiguous(self.file) {
            Err(_) => format!("{to} twice"),
            Ok(()) if self.moving(&old, &new).is_empty() => return Ok(()),
            Ok(()) => format!("another {from}"),
        };
        Err(format!(
            "renaming {from} to {to} would leave {left}; make this change by hand"
        ))
    }

    /// Returns the offset of the first entry that it edits.
    fn rename(
        &self,
        scope: &Rc<Place<'a>>,
        skip: bool,
        editor: &mut Editor<'a>,
    ) -> Result<Option<usize>, String> {
        let file = self.file;
        let (old, new) = self.follow(scope);
        let moving = self.moving(&old, &new);
        let Some(first) = moving.first() else {
            return Ok(None);
        };
        old.require_unambiguous(file)?;
        new.require_unambiguous(file)?;
        let rivals = self.rivals(&new, &moving);
        if skip && rivals.is_empty() {
            return Ok(None);
        }
        for place in &moving {
            place.require_unshared(file)?;
        }
        let Some(rival) = rivals.first() else {
            return editor
                .relocate(&moving, &old, &new)
                .map(|()| Some(first.start()));
        };
        let content = |places, route| Content::at(places, route, file.format);
        if content(&moving, self.from).same(&content(&rivals, self.to), file.format) {
            return editor.delete(&moving, &old).map(|()| Some(first.start()));
        }
        let (from, to, line) = (self.from.key, self.to.key, file.line(rival.start()));
        let cause = format!("{from} and {to}, on line {line}, have different values");
        Err(file.fault(
            first.start(),
            cause + "; keep one of them, or merge them by hand under the new name",
        ))
    }

    /// What already stands where the moving entries would go.
    fn rivals(&self, new: &Trail<'a>, moving: &Places<'a>) -> Places<'a> {
        if !self.goes_up() {
            return new.hits.clone();
        }
        let next = |place: &Rc<Place<'a>>, route: &Route| {
            let part = place.path.get(route.path.len());
            part.filter(|part| !part.is_position())
                .map(|part| part.text)
        };
        let claimed: HashSet<_> = moving.iter().map(|place| next(place, self.from)).collect();
        let mut rivals = Places::new();
        for hit in &new.hits {
            match hit.path.len() == self.to.path.len() && hit.node().value == Value::Map {
                true => rivals.extend(hit.children(self.to)),
                false => rivals.push(hit.clone()),
            }
        }
        let is_source = |place: &Place| {
            let (path, from) = (&place.path, &self.from.path);
            key::starts_with(path, from)
                || key::starts_with(from, path) && !place.node().entries.is_empty()
        };
        rivals.retain(|rival| !is_source(rival) && claimed.contains(&next(rival, self.to)));
        rivals
    }
}

impl fmt::Display for Rename {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rename {} to {}", self.from, self.to)
    }
}
