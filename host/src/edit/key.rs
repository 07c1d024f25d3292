//! Keys as a manifest gives them, and names as a file spells them.

use std::fmt;

use serde::Deserialize;

use super::format::Format;
use super::json::Pointer;
use crate::text::Printable;

/// A dotted name such as `server.port`, which matches nested and flat spellings alike, or a JSON
/// Pointer such as `/server/port`.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct Key {
    text: String,
    pub(super) parts: Vec<Part<String>>,
}

/// One level of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part<T> {
    pub text: T,
    pub joint: Joint,
}

/// How a part follows the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Joint {
    /// It starts a name.
    Name,
    /// It is the position of an item in a list, and is not written.
    Item,
    /// `.b` within a name.
    Dot,
    /// `[0]` within a name. The text is the number.
    Index,
    /// `[b.c]` within a name. The text includes the brackets.
    Bracket,
}

pub type Path<'a> = Vec<Part<&'a str>>;

impl<T> Part<T> {
    pub fn name(text: T) -> Self {
        let joint = Joint::Name;
        Self { text, joint }
    }

    pub fn is_position(&self) -> bool {
        matches!(self.joint, Joint::Item | Joint::Index)
    }
}

impl Part<String> {
    pub fn item(index: usize) -> Self {
        let (text, joint) = (index.to_string(), Joint::Item);
        Self { text, joint }
    }

    pub fn borrowed(&self) -> Part<&str> {
        let (text, joint) = (self.text.as_str(), self.joint);
        Part { text, joint }
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts: Vec<_> = if text.starts_with('/') {
            let pointer = Pointer::parse(&text).map_err(|error| error.to_string())?;
            pointer.tokens().iter().cloned().map(Part::name).collect()
        } else {
            let mut path = Path::new();
            split(&text, &mut path);
            if path.iter().any(|part| part.text.is_empty()) {
                return Err(format!(
                    "the key {text:?} has an empty name in it; write it as `a.b` or as `/a/b`"
                ));
            }
            let owned = |Part { text, joint }: Part<&str>| Part {
                text: text.to_owned(),
                joint,
            };
            path.into_iter().map(owned).collect()
        };
        Ok(Self { text, parts })
    }
}

impl Key {
    pub fn is_pointer(&self) -> bool {
        self.text.starts_with('/')
    }

    /// The key as a path through a file of this format.
    pub fn route(&self, format: Format) -> Route<'_> {
        let mut route = Route {
            key: self,
            path: Path::new(),
            splits: !self.is_pointer() || format == Format::Properties,
        };
        for part in &self.parts {
            if route.splits && self.is_pointer() {
                split(&part.text, &mut route.path);
            } else {
                route.path.push(part.borrowed());
            }
        }
        route
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`", Printable(&self.text))
    }
}

pub struct Route<'k> {
    pub key: &'k Key,
    pub path: Path<'k>,
    /// Whether a name with dots in it counts as several levels.
    pub splits: bool,
}

impl Route<'_> {
    /// Appends the levels that an entry's names stand for.
    pub fn extend<'a>(&self, path: &mut Path<'a>, names: &'a [Part<String>]) {
        for name in names {
            if self.splits && name.joint == Joint::Name {
                split(&name.text, path);
            } else {
                path.push(name.borrowed());
            }
        }
    }
}

/// How many levels two paths have in common.
pub fn shared(a: &[Part<&str>], b: &[Part<&str>]) -> usize {
    let pairs = a.iter().zip(b);
    pairs.take_while(|(a, b)| a.text == b.text).count()
}

pub fn starts_with(path: &[Part<&str>], prefix: &[Part<&str>]) -> bool {
    shared(path, prefix) == prefix.len()
}

/// The length of the `[...]` that `text` starts with, if that is a whole part.
fn bracketed(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('[')?;
    let after = inside[inside.find(['[', ']'])?..].strip_prefix(']')?;
    (after.is_empty() || after.starts_with(['.', '['])).then(|| text.len() - after.len())
}

fn split<'a>(mut rest: &'a str, path: &mut Path<'a>) {
    let mut joint = Joint::Name;
    loop {
        let len = bracketed(rest).unwrap_or_else(|| {
            let mut marks = rest.match_indices(['.', '[']);
            let end = marks.find(|&(at, mark)| mark == "." || bracketed(&rest[at..]).is_some());
            end.map_or(rest.len(), |(at, _)| at)
        });
        let (mut text, after) = rest.split_at(len);
        if joint == Joint::Bracket
            && let Some(number) = text.strip_circumfix('[', ']')
            && number.parse::<usize>().is_ok()
        {
            (text, joint) = (number, Joint::Index);
        }
        path.push(Part { text, joint });
        (rest, joint) = match after.strip_prefix('.') {
            Some(after) => (after, Joint::Dot),
            None if after.is_empty() => return,
            None => (after, Joint::Bracket),
        };
    }
}

/// The parts as one flat name.
pub fn join(parts: &[Part<&str>]) -> String {
    let mut name = String::new();
    for (at, part) in parts.iter().enumerate() {
        match part.joint {
            Joint::Item | Joint::Index => name.extend(["[", part.text, "]"]),
            Joint::Name | Joint::Dot if at > 0 => name.extend([".", part.text]),
            _ => name.push_str(part.text),
        }
    }
    name
}
