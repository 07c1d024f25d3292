//! Finds and stamps the version inside a record.

use crate::edit::json::{self, Pointer};
use crate::error::{Error, Result};
use crate::resolve::Domain;
use crate::text::shorten;
use crate::version::Version;

/// A member of each JSON record that holds the record's version.
///
/// upcaster writes it after every hop, so steps need not.
#[derive(Clone, Debug)]
pub struct VersionField {
    pointer: Pointer,
    missing: Option<Version>,
}

impl VersionField {
    /// The member at this JSON Pointer, such as `/version`.
    pub fn new(pointer: &str) -> Result<Self> {
        match Pointer::parse(pointer) {
            Ok(parsed) if !pointer.is_empty() => Ok(Self {
                pointer: parsed,
                missing: None,
            }),
            _ => Err(Error::usage(format!(
                "the version field \"{pointer}\" is not a JSON Pointer to a member; \
                 write one like \"/version\""
            ))),
        }
    }

    /// The version of records that lack the member. Without this, they fail.
    pub fn missing(mut self, version: impl Into<Version>) -> Self {
        self.missing = Some(version.into());
        self
    }

    pub(crate) fn read(&self, record: &[u8], domain: &Domain) -> Result<Version, String> {
        let pointer = &self.pointer;
        let span = json::find(record, pointer)
            .map_err(|error| format!("its version cannot be read: {error}"))?;
        let version = match span {
            Some(span) => parse(&record[span.clone()]).ok_or_else(|| {
                let found = shorten(String::from_utf8_lossy(&record[span]).into_owned(), 60);
                let kind = domain.current.kind();
                format!("`{pointer}` is {found}, and `{}` uses {kind}", domain.name)
            })?,
            None => self.missing.clone().ok_or_else(|| {
                format!(
                    "it has no `{pointer}`; if records without one are all of one version, \
                     give that as `missing` in the store's `version`"
                )
            })?,
        };
        domain.check_kind(&version)?;
        Ok(version)
    }

    /// Appends the record to `out`, with `version` (as JSON) in the field.
    pub(crate) fn stamp(
        &self,
        record: &[u8],
        version: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        json::set_raw(record, &self.pointer, version.as_bytes(), out).map_err(|error| {
            let pointer = &self.pointer;
            format!("the new version cannot be written to `{pointer}` in the result: {error}")
        })
    }
}

fn parse(value: &[u8]) -> Option<Version> {
    match value {
        [b'"', ..] => serde_json::from_slice(value).ok(),
        _ => {
            // Writers that have only floats give 2 as `2.0`.
            let text = str::from_utf8(value).ok()?;
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let generation = whole.parse().ok().map(Version::Generation);
            generation.filter(|_| fraction.bytes().all(|digit| digit == b'0'))
        }
    }
}
