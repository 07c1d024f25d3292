//! Versions in the manifest's JSON Schema.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::version::{Version, VersionSet};

impl JsonSchema for Version {
    fn schema_name() -> Cow<'static, str> {
        "Version".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A generation such as 3, or a semantic version such as \"1.4.0\".",
            "type": ["integer", "string"],
            "minimum": 0,
            "pattern": "^[0-9]+\\.[0-9]+\\.[0-9]+([-+].+)?$"
        })
    }
}

impl JsonSchema for VersionSet {
    fn schema_name() -> Cow<'static, str> {
        "Versions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A version, or a range of semantic versions such as \">=3.2.0, <3.3.0\".",
            "type": ["integer", "string"],
            "minimum": 0
        })
    }
}
