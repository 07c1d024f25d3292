//! A value that a manifest gives.

use std::fmt;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::jsonc;
use super::tree::{Document, Value};
use crate::text::{Printable, shorten};

/// Any JSON value. A number keeps its digits.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(
    test,
    derive(schemars::JsonSchema),
    schemars(with = "serde_json::Value")
)]
#[serde(try_from = "Box<RawValue>")]
pub struct Literal {
    pub json: String,
    pub value: Value,
}

impl TryFrom<Box<RawValue>> for Literal {
    type Error = String;

    fn try_from(raw: Box<RawValue>) -> Result<Self, String> {
        let json = raw.get().to_owned();
        let value = parse(&json)?.root.node.value.clone();
        Ok(Self { json, value })
    }
}

impl Literal {
    pub fn document(&self) -> Result<Document, String> {
        parse(&self.json)
    }
}

fn parse(json: &str) -> Result<Document, String> {
    Ok(jsonc::parse(json, false)?.documents.swap_remove(0))
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line: Vec<_> = self.json.lines().map(str::trim).collect();
        Printable(shorten(line.join(" "), 60)).fmt(f)
    }
}
