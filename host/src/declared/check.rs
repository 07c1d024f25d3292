//! `idempotency_check`: what shows that a record needs no change.

use std::fmt;
use std::rc::Rc;

use memchr::memmem;
use serde::Deserialize;

use super::subject::{Applied, Subject};
use crate::edit::file::File;
use crate::edit::format::Format;
use crate::edit::key::{self, Key};
use crate::edit::literal::Literal;
use crate::edit::place::{Content, Place, Trail};
use crate::edit::tree::{Document, Value};
use crate::text::{Printable, shorten};

/// What shows that the step has been applied. Where it holds, the step is skipped.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    /// This key is present, or a key beneath it.
    Exists(Key),
    /// Neither this key nor one beneath it is present.
    Absent(Key),
    /// The key has the value.
    Equals(Key, Literal),
    /// The text occurs anywhere, comments included.
    Contains(#[serde(deserialize_with = "some_text")] String),
    /// The store has recorded the step's checksum. For `schema_migration`.
    Checksum,
}

fn some_text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let always = "an empty `contains` always holds; give the text that the step writes";
    let text = Some(String::deserialize(deserializer)?).filter(|text| !text.is_empty());
    text.ok_or_else(|| serde::de::Error::custom(always))
}

impl Check {
    /// Whether it holds for a whole record. A check on a key must hold in each of its documents.
    pub fn holds(&self, subject: Subject) -> Result<bool, String> {
        if self.key().is_none() {
            return Ok(self.holds_given(subject.body, None) == Some(true));
        }
        let file = File::parse(subject.path, subject.body)?;
        let is_filled = |document: &&Document| !document.root.node.entries.is_empty();
        let mut documents = file.documents.iter().filter(is_filled).peekable();
        if documents.peek().is_none() {
            return Ok(matches!(self, Self::Absent(_)));
        }
        documents.try_fold(true, |all, one| Ok(all && self.holds_in(&file, one)?))
    }

    pub(super) fn key(&self) -> Option<&Key> {
        match self {
            Self::Exists(key) | Self::Absent(key) | Self::Equals(key, _) => Some(key),
            Self::Contains(_) | Self::Checksum => None,
        }
    }

    /// Whether it holds for a text with this JSON at the key, if that shows without parsing.
    pub(super) fn holds_given(&self, text: &[u8], found: Option<&[u8]>) -> Option<bool> {
        match (self, found) {
            (Self::Exists(_), _) => Some(found.is_some()),
            (Self::Absent(_), _) => Some(found.is_none()),
            (Self::Equals(_, wanted), Some(found)) => {
                let wanted = wanted.json.as_bytes();
                let has_one_spelling = |json: &[u8]| !json.iter().any(|b| b"\\[{".contains(b));
                let is_plain = has_one_spelling(found) && has_one_spelling(wanted);
                (found == wanted || is_plain).then_some(found == wanted)
            }
            (Self::Contains(wanted), _) => {
                let occurs = |wanted: &str| memmem::find(text, wanted.as_bytes()).is_some();
                let with_cr_lf = || wanted.contains('\n') && occurs(&wanted.replace('\n', "\r\n"));
                Some(occurs(wanted) || with_cr_lf())
            }
            (Self::Equals(..) | Self::Checksum, _) => Some(false),
        }
    }

    pub(super) fn holds_in(&self, file: &File, document: &Document) -> Result<bool, String> {
        self.holds_under(file, document, &Place::root(document))
    }

    /// Whether its key lies beneath this place.
    pub(super) fn concerns(&self, place: &Place, format: Format) -> bool {
        self.key().is_some_and(|key| {
            let path = key.route(format).path;
            path.len() > place.path.len() && key::starts_with(&path, &place.path)
        })
    }

    /// Whether it holds in the part of a document that is beneath `scope`.
    pub(super) fn holds_under<'a>(
        &self,
        file: &File,
        document: &'a Document,
        scope: &Rc<Place<'a>>,
    ) -> Result<bool, String> {
        let Some(key) = self.key() else {
            let text = file.slice(&document.span).as_bytes();
            return Ok(self.holds_given(text, None) == Some(true));
        };
        let (format, route) = (file.format, key.route(file.format));
        let mut hits = Trail::follow(document, scope, &route)
            .without_overridden()
            .hits;
        let Self::Equals(_, wanted) = self else {
            return Ok(hits.is_empty() == matches!(self, Self::Absent(_)));
        };
        if wanted.value.is_collection() {
            let wanted = wanted.document()?;
            let wanted = Content::of([(&[][..], &*wanted.root.node)], &route, format);
            return Ok(Content::at(&hits, &route, format).same(&wanted, format));
        }
        hits.retain(|hit| hit.path.len() == route.path.len());
        let overridden = match format {
            Format::Properties => hits.len().saturating_sub(1),
            _ => 0,
        };
        let is_wanted = |hit: &Rc<Place>| match &hit.node().value {
            Value::Alias(anchor, _) => {
                (document.anchors.get(anchor)).is_some_and(|target| target.value == wanted.value)
            }
            value => format.same(value, &wanted.value),
        };
        Ok(!hits.is_empty() && hits[overridden..].iter().all(is_wanted))
    }
}

/// What a step did, given the file if it edited it, and whether its check held anywhere.
pub(super) fn outcome(edited: Option<File>, skipped: bool, out: &mut Vec<u8>) -> Applied {
    match edited {
        Some(file) => {
            file.write(out);
            Applied::Changed
        }
        None if skipped => Applied::Skipped,
        None => Applied::Untouched,
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exists(key) => write!(f, "{key} exists"),
            Self::Absent(key) => write!(f, "{key} is absent"),
            Self::Equals(key, value) => write!(f, "{key} is {value}"),
            Self::Contains(text) => {
                write!(
                    f,
                    "the text contains `{}`",
                    Printable(shorten(text.clone(), 60))
                )
            }
            Self::Checksum => f.write_str("its checksum is recorded"),
        }
    }
}
