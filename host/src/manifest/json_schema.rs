//! Generates the manifest's JSON Schema from the types, and holds the published file to it.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Manifest, StepType};
use crate::declared::whole::{Create, Move, Sql};
use crate::declared::{Bump, Check, FlagChange, JsonPatch, Rename, Seam, ValueChange};
use crate::version::{Version, VersionSet};

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../wit/1.0.0/manifest.schema.json"
);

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

/// What `parameters` must be in a step of one type.
fn parameters_for<T: JsonSchema>(kind: StepType, generator: &mut SchemaGenerator) -> Value {
    let mut parameters = T::json_schema(generator).to_value();
    parameters["properties"]["file"] = json!({
        "description": "In a folder, the files that the step is for, such as \"**/*.yml\".",
        "type": "string"
    });
    parameters["properties"]["idempotency_check"] = generator.subschema_for::<Check>().to_value();
    let mut required = parameters["required"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    required.extend(kind.needs_check().then(|| json!("idempotency_check")));
    parameters["required"] = required.into();
    // The stitcher is given whatever parameters a step of another type has.
    let requires_stitcher = if kind.is_seam() {
        json!(true)
    } else {
        json!({ "const": false })
    };
    json!({
        "if": {
            "required": ["type"],
            "properties": { "type": { "const": kind }, "requires_stitcher": requires_stitcher }
        },
        "then": { "required": ["parameters"], "properties": { "parameters": parameters } }
    })
}

fn generate() -> String {
    use StepType::*;
    let generator = &mut SchemaSettings::draft07().into_generator();
    let by_type = json!([
        parameters_for::<Rename>(ConfigRename, generator),
        parameters_for::<ValueChange>(ConfigValueChange, generator),
        parameters_for::<Bump>(DependencyVersionBump, generator),
        parameters_for::<FlagChange>(ScaffolderFlagChange, generator),
        parameters_for::<Sql>(SchemaMigration, generator),
        parameters_for::<Seam>(ApiBreakingChange, generator),
        parameters_for::<Seam>(SeamContractChange, generator),
        parameters_for::<self::JsonPatch>(StepType::JsonPatch, generator),
        parameters_for::<Create>(FileCreate, generator),
        parameters_for::<Move>(FileMove, generator),
    ]);
    let mut schema = generator.root_schema_for::<Manifest>().to_value();
    schema["definitions"]["Step"]["allOf"] = by_type;
    serde_json::to_string_pretty(&schema).unwrap() + "\n"
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(FILE, generate()).unwrap();
    }
    let published = std::fs::read_to_string(FILE).unwrap();
    assert!(
        published == generate(),
        "it differs; rewrite it with BLESS=1"
    );
}
