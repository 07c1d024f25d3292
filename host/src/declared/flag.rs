//! `scaffolder_flag_change`.

use std::fmt;

use serde::Deserialize;

use super::check::{Check, outcome};
use super::subject::{Edited, Subject};
use crate::edit::editor::{Editor, spliced};
use crate::edit::file::{BLANKS, BREAKS, File};
use crate::edit::key::{Key, Route};
use crate::edit::place::{Place, Places, Trail};
use crate::edit::tree::{Document, Role, Span, Value};
use crate::text::Printable;

/// Replaces whole arguments in a list of arguments or in a command line.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "FlagParameters"))]
#[serde(try_from = "FlagParameters")]
pub struct FlagChange {
    key: Key,
    from: Vec<String>,
    to: Vec<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(deny_unknown_fields)]
struct FlagParameters {
    /// The key that holds the arguments.
    key: Key,
    /// One or more arguments, as in a shell. `--old` also matches `--old=x`, and keeps the `=x`.
    from: String,
    /// What replaces them. If this is empty they are removed.
    to: String,
}

impl TryFrom<FlagParameters> for FlagChange {
    type Error = String;

    fn try_from(FlagParameters { key, from, to }: FlagParameters) -> Result<Self, String> {
        let split = |line: &str| -> Vec<_> { words(line).map(|at| line[at].to_owned()).collect() };
        let (from, to) = (split(&from), split(&to));
        if from.is_empty() {
            return Err("`from` is empty; give the argument to replace".into());
        }
        let step = Self { key, from, to };
        if step.occurs_in(step.to.iter().map(String::as_str)) {
            return Err(
                "`to` contains `from`, so a second run would change it again; \
                        put the arguments around it in `from` as well"
                    .into(),
            );
        }
        Ok(step)
    }
}

/// For each argument, those that take its place, or `None` if it stays.
type Replacements = Vec<Option<Vec<String>>>;

impl FlagChange {
    pub fn apply(&self, subject: Subject, check: &Check, out: &mut Vec<u8>) -> Edited {
        let file = File::parse(subject.path, subject.body)?;
        let attempt = |in_place: bool| {
            let routes = [self.key.route(file.format)];
            let mut editor = Editor::new(&file, &routes);
            let mut skipped = false;
            for document in &file.documents {
                if check.holds_in(&file, document)? {
                    skipped = true;
                } else {
                    self.edit(&file, document, &routes[0], in_place, &mut editor)?;
                }
            }
            Ok::<_, String>((editor.finish()?, skipped))
        };
        let (edited, skipped) = attempt(true).or_else(|_| attempt(false))?;
        Ok(outcome(edited, skipped, out))
    }

    fn edit<'a>(
        &self,
        file: &File,
        document: &'a Document,
        route: &Route,
        in_place: bool,
        editor: &mut Editor<'a>,
    ) -> Result<(), String> {
        let trail = Trail::follow(document, &Place::root(document), route).without_overridden();
        trail.require_unambiguous(file)?;
        let mut numbered = Places::new();
        for hit in &trail.hits {
            match (&hit.path[route.path.len()..], &hit.node().value) {
                ([item], _) if item.is_position() => numbered.push(hit.clone()),
                ([_, ..], _) => {}
                ([], value) if value.text().is_some() => {
                    self.edit_line(file, hit, in_place, editor)?;
                }
                // In XML a list is an element with elements in it.
                ([], value) if *value == Value::List || !file.format.has_types() => {
                    let mut items = hit.children(route);
                    items.retain(|item| item.entry.role != Role::Attribute);
                    if items.is_empty() && *value != Value::List {
                        return Err(self.unfit(file, hit));
                    }
                    self.edit_list(file, &items, editor)?;
                }
                _ => return Err(self.unfit(file, hit)),
            }
        }
        numbered.sort_by_key(|item| item.path[route.path.len()].text.parse::<usize>().ok());
        self.edit_list(file, &numbered, editor)
    }

    fn unfit(&self, file: &File, place: &Place) -> String {
        let cause = format!(
            "{} holds neither a command line nor a list of arguments",
            self.key
        );
        let shared = place.require_plain(file).err();
        shared.unwrap_or_else(|| file.fault(place.start(), cause + "; correct the step's `key`"))
    }

    fn edit_list<'a>(
        &self,
        file: &File,
        items: &Places<'a>,
        editor: &mut Editor<'a>,
    ) -> Result<(), String> {
        let Some(first) = items.first() else {
            return Ok(());
        };
        let mut arguments = Vec::new();
        for item in items {
            let text = item.node().value.text();
            arguments.push(text.ok_or_else(|| self.unfit(file, item))?);
        }
        // An item is one argument without the quotes that a shell needs for that.
        let bare = |words: &[String]| words.iter().map(|word| unquote(word)).collect();
        let step = Self {
            key: self.key.clone(),
            from: bare(&self.from),
            to: bare(&self.to),
        };
        let replacements = step.replace(&arguments);
        editor.set_items(
            items,
            &replacements.map_err(|e| file.fault(first.start(), e))?,
        )
    }

    fn edit_line<'a>(
        &self,
        file: &File,
        place: &Place<'a>,
        in_place: bool,
        editor: &mut Editor<'a>,
    ) -> Result<(), String> {
        let line = place.node().value.text().unwrap_or_default();
        let spans: Vec<_> = words(line).collect();
        let arguments: Vec<_> = spans.iter().map(|at| &line[at.clone()]).collect();
        let replacements = self.replace(&arguments);
        let replacements = replacements.map_err(|e| file.fault(place.start(), e))?;
        let mut edits = Vec::new();
        // Backwards, to know whether anything is left after a word on its line.
        let mut is_followed = false;
        for (span, new) in spans.into_iter().zip(replacements).rev() {
            let after = line[span.end..].trim_start_matches(BLANKS);
            is_followed &= !after.starts_with(BREAKS);
            match new.map(|new| new.join(" ")) {
                Some(new) if new.is_empty() && is_followed => {
                    edits.push((span.start..line.len() - after.len(), new));
                }
                Some(new) if new.is_empty() => {
                    let before = line[..span.start].trim_end_matches(BLANKS);
                    edits.push((before.len()..span.end, new));
                }
                new => {
                    edits.extend(new.map(|new| narrowed(line, span, new)));
                    is_followed = true;
                }
            }
        }
        edits.reverse();
        if edits.is_empty() || spliced(line, &edits) == line {
            return Ok(());
        }
        editor.set_words(place, &edits, in_place)
    }

    /// If the arguments start with `from`, the `=x` that its last has there, or nothing.
    fn matches<'t>(&self, arguments: &[&'t str]) -> Option<&'t str> {
        let (last, others) = self.from.split_last()?;
        let value = arguments.get(others.len())?.strip_prefix(last.as_str())?;
        // From `--color` to `--color=always`, `--color=never` is already of the new kind.
        let takes_value = || {
            let is_valued =
                |new: &String| new.strip_prefix(last).is_some_and(|v| v.starts_with('='));
            value.starts_with('=') && !last.contains('=') && !self.to.iter().any(is_valued)
        };
        (others == &arguments[..others.len()] && (value.is_empty() || takes_value()))
            .then_some(value)
    }

    fn occurs_in<'t>(&self, arguments: impl Iterator<Item = &'t str>) -> bool {
        let arguments: Vec<_> = arguments.collect();
        (0..arguments.len()).any(|at| self.matches(&arguments[at..]).is_some())
    }

    fn replace(&self, arguments: &[&str]) -> Result<Replacements, String> {
        let mut replacements = Replacements::new();
        while replacements.len() < arguments.len() {
            let rest = &arguments[replacements.len()..];
            let Some(value) = self.matches(rest) else {
                replacements.push(None);
                continue;
            };
            let mut new = self.to.clone();
            let count = new.len();
            if let Some(last) = new.last_mut().filter(|_| !value.is_empty()) {
                if last.contains('=') || count > 1 && !last.starts_with('-') {
                    let old = Printable(rest[self.from.len() - 1]);
                    return Err(format!(
                        "`to` has no place for the value of `{old}`; put that value in `from`"
                    ));
                }
                last.push_str(value);
            }
            // Word for word, so that what stands between them stays; the last takes the surplus.
            let mut new = new.into_iter();
            for (at, old) in rest[..self.from.len()].iter().enumerate() {
                let share = if at + 1 == self.from.len() { count } else { 1 };
                let words: Vec<_> = new.by_ref().take(share).collect();
                replacements.push(Some(words).filter(|words| words != &[*old]));
            }
        }
        let result = arguments.iter().zip(&replacements).flat_map(|(old, new)| {
            let kept = new.is_none().then_some(*old);
            kept.into_iter()
                .chain(new.iter().flatten().map(String::as_str))
        });
        if self.occurs_in(result) {
            let (key, from) = (&self.key, Printable(self.from.join(" ")));
            return Err(format!(
                "{key} would still have `{from}` in it; make this change by hand"
            ));
        }
        Ok(replacements)
    }
}

/// An edit of a word without the `=x` that it keeps, which may have quotes and escapes in it.
fn narrowed(line: &str, span: Span, mut new: String) -> (Span, String) {
    let value = line[span.clone()]
        .find('=')
        .map_or("", |at| &line[span.start + at..span.end]);
    let kept = if value.len() < span.len() && new.ends_with(value) {
        value.len()
    } else {
        0
    };
    new.truncate(new.len() - kept);
    (span.start..span.end - kept, new)
}

/// The words of a command line with their quotes, and the operators between commands.
fn words(line: &str) -> impl Iterator<Item = Span> {
    let (bytes, mut at) = (line.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            match bytes[at..] {
                [b'\\', b'\n', ..] => at += 2,
                [byte, ..] if byte.is_ascii_whitespace() => at += 1,
                _ => break,
            }
        }
        let is_operator = |byte: &u8| b";&|".contains(byte);
        let (start, mut quote) = (at, None);
        let in_operator = is_operator(bytes.get(at)?);
        while let Some(&byte) = bytes.get(at) {
            match (quote, byte) {
                (None, _) if byte.is_ascii_whitespace() || is_operator(&byte) != in_operator => {
                    break;
                }
                (None, b'\\') if bytes.get(at + 1) == Some(&b'\n') => break,
                (None | Some(b'"'), b'\\') => at += 1,
                (None, b'"' | b'\'') => quote = Some(byte),
                (Some(open), _) if open == byte => quote = None,
                _ => {}
            }
            at = bytes.len().min(at + 1);
        }
        Some(start..at)
    })
}

fn unquote(word: &str) -> String {
    let mut quote = None;
    let is_text = |&c: &char| match quote {
        None if c == '"' || c == '\'' => quote.replace(c).is_some(),
        Some(open) if open == c => quote.take().is_none(),
        _ => true,
    };
    word.chars().filter(is_text).collect()
}

impl fmt::Display for FlagChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|words| Printable(words.join(" ")));
        match self.to.is_empty() {
            true => write!(f, "remove `{from}` from {}", self.key),
            false => write!(f, "replace `{from}` with `{to}` in {}", self.key),
        }
    }
}
