//! The JSON Schemas that a step may hold its records to.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// References are never fetched, so a schema must be whole.
#[derive(Debug)]
pub struct Schema(#[cfg(feature = "schemas")] jsonschema::Validator);

#[cfg(feature = "schemas")]
impl Schema {
    fn new(schema: &Value) -> Result<Self, String> {
        (jsonschema::validator_for(schema).map(Self))
            .map_err(|error| format!("it is no usable JSON Schema: {error}"))
    }

    /// The error says where the record breaks it, and how.
    pub fn check(&self, record: &[u8]) -> Result<(), String> {
        let record = crate::text::without_mark(record);
        let value =
            serde_json::from_slice(record).map_err(|error| format!("it is not JSON: {error}"))?;
        self.0
            .validate(&value)
            .map_err(|error| match error.instance_path().as_str() {
                "" => error.to_string(),
                path => format!("{path}: {error}"),
            })
    }
}

#[cfg(not(feature = "schemas"))]
impl Schema {
    fn new(_: &Value) -> Result<Self, String> {
        Err("this build cannot check schemas; turn on upcaster's `schemas` feature".into())
    }

    pub fn check(&self, _: &[u8]) -> Result<(), String> {
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        Self::new(&Value::deserialize(reader)?).map_err(de::Error::custom)
    }
}
