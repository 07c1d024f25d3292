//! Nested domains, layouts, schemas and down steps in the manifest.

use std::mem::offset_of;

use serde_json::{Value, json};
use upcaster_sdk::testing::Runner;
use upcaster_sdk::{Document, Result};

#[repr(C)]
struct Stats {
    mana: i32,
    luck: i32,
}

upcaster_sdk::plugin! {
    name: "save",
    domains: {
        "save": { current: 2, nested: { "/hero": "hero", "/slots/*": "save" } },
        "stats": {
            layouts: {
                1: { size: 2, fields: [{ name: "mana", type: "i16", offset: 0 }] },
                2: {
                    size: size_of::<Stats>(),
                    fields: [
                        { name: "mana", type: "i32", offset: offset_of!(Stats, mana), },
                        { name: "luck", type: "i32", offset: offset_of!(Stats, luck), default: -1 },
                    ],
                },
            },
        },
    },
    steps: [
        document(remove_gold) {
            from: 2,
            to: 1,
            old_schema: {"required": ["gold"], "properties": {"gold": {"minimum": -5}}},
            new_schema: true,
        },
    ],
}

fn remove_gold(save: &mut Document) -> Result<()> {
    save.remove("gold")?;
    Ok(())
}

fn manifest() -> Value {
    serde_json::from_str(&Runner::new(Plugin).manifest()).unwrap()
}

#[test]
fn a_domain_lists_what_it_nests() {
    assert_eq!(
        manifest()["domains"]["save"],
        json!({"current": 2, "nested": {"/hero": "hero", "/slots/*": "save"}})
    );
}

#[test]
fn a_domain_lists_its_layouts_by_version() {
    assert_eq!(
        manifest()["domains"]["stats"],
        json!({"layouts": {
            "1": {"size": 2, "fields": [{"name": "mana", "type": "i16", "offset": 0}]},
            "2": {"size": 8, "fields": [
                {"name": "mana", "type": "i32", "offset": 0},
                {"name": "luck", "type": "i32", "offset": 4, "default": -1},
            ]},
        }})
    );
}

#[test]
fn a_step_may_go_down_and_have_schemas() {
    assert_eq!(
        manifest()["compatibility"]["migration_steps"],
        json!([{
            "from_version": 2,
            "to_version": 1,
            "old_schema": {"required": ["gold"], "properties": {"gold": {"minimum": -5}}},
            "new_schema": true,
        }])
    );
}
