//! A step's examples, which its sanity check runs.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::even_null;
use crate::text::parse_hex;

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenExample")]
pub struct Example {
    pub old: Vec<u8>,
    /// Absent if the step drops this record.
    pub new: Option<Vec<u8>>,
    /// Whether `new` is compared as JSON, rather than byte for byte.
    pub is_json: bool,
}

/// A record before and after the step, as JSON or in hex.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Example"))]
#[serde(deny_unknown_fields)]
pub struct WrittenExample {
    #[serde(default, deserialize_with = "even_null")]
    #[cfg_attr(test, schemars(with = "Option<serde_json::Value>"))]
    old: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "even_null")]
    #[cfg_attr(test, schemars(with = "Option<serde_json::Value>"))]
    new: Option<Box<RawValue>>,
    old_hex: Option<String>,
    new_hex: Option<String>,
}

impl TryFrom<WrittenExample> for Example {
    type Error = &'static str;

    fn try_from(written: WrittenExample) -> Result<Self, Self::Error> {
        let side = |json: Option<Box<RawValue>>, hex: Option<String>| match (json, hex) {
            (Some(_), Some(_)) => Err("give each side as JSON or as hex, not both"),
            (Some(json), None) => Ok(Some(json.get().as_bytes().to_vec())),
            (None, Some(hex)) => {
                (parse_hex(&hex).map(Some)).ok_or("hex must be pairs of the digits 0-9 and a-f")
            }
            (None, None) => Ok(None),
        };
        Ok(Self {
            is_json: written.new.is_some(),
            old: side(written.old, written.old_hex)?.ok_or("`old` or `old_hex` is missing")?,
            new: side(written.new, written.new_hex)?,
        })
    }
}
