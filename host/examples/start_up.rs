//! A notes application that migrates its data at start-up, through three of its releases.
//!
//!     cargo run --example start_up --no-default-features

use std::error::Error;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use upcaster::{ErrorKind, FileStore, Migrator};

/// What each release does first. It returns what to tell the user.
fn start_up(release: usize, notes: &Path) -> Result<String, Box<dyn Error>> {
    fs::File::options().create(true).append(true).open(notes)?;
    let migrator = Migrator::builder()
        .plugin_bytes("notes", plugin(release))
        .build()?;
    match migrator.migrate("note", &mut FileStore::json_lines(notes)) {
        Ok(report) => Ok(format!("{} migrated", report.counts().changed)),
        Err(error) => match error.kind() {
            ErrorKind::Newer { version, .. } => Ok(format!("these notes need release {version}")),
            _ => Err(error.into()),
        },
    }
}

/// A real application has `include_bytes!("notes.wasm")`, which gains a step with each release.
fn plugin(release: usize) -> Vec<u8> {
    let patches = [
        json!([{ "op": "move", "from": "/text", "path": "/body" }]),
        json!([{ "op": "add", "path": "/tags", "value": [] }]),
    ];
    let steps: Vec<Value> = (1..release)
        .zip(patches)
        .map(|(from, patch)| {
            json!({
                "domain": "note", "from_version": from, "to_version": from + 1,
                "type": "json_patch", "parameters": { "patch": patch },
            })
        })
        .collect();
    let manifest = json!({
        "name": "notes",
        "domains": { "note": { "current": release } },
        "compatibility": { "migration_steps": steps },
    });
    manifest.to_string().into_bytes()
}

fn story(notes: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let mut lines = vec![format!(
        "first install of release 1: {}",
        start_up(1, notes)?
    )];
    fs::write(notes, "{\"text\": \"buy milk\"}\n")?;
    lines.push(format!("release 3, skipping 2: {}", start_up(3, notes)?));
    lines.push(format!("release 3 again: {}", start_up(3, notes)?));
    lines.push(format!("back to release 2: {}", start_up(2, notes)?));
    lines.push(fs::read_to_string(notes)?.trim().to_owned());
    Ok(lines)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    println!("{}", story(&folder.path().join("notes.jsonl"))?.join("\n"));
    Ok(())
}

#[test]
fn each_release_does_the_right_thing() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        story(&folder.path().join("notes.jsonl")).unwrap(),
        [
            "first install of release 1: 0 migrated",
            "release 3, skipping 2: 1 migrated",
            "release 3 again: 0 migrated",
            "back to release 2: these notes need release 3",
            r#"{"body": "buy milk", "tags": []}"#,
        ]
    );
}
