//! Declarative steps, through the one engine. What each edit does to a file is tested beside it.

use std::fs;

use serde_json::{Value, json};
use upcaster::{ErrorKind, Migrator};

use crate::support::{Site, plugin, reference_data, repository};

/// A `.json` plugin for the domain `app`. A step that names no versions goes from 1 to 2.
pub fn manifest(mut steps: Value) -> String {
    for step in steps.as_array_mut().unwrap() {
        let step = step.as_object_mut().unwrap();
        step.entry("from_version").or_insert(1.into());
        step.entry("to_version").or_insert(2.into());
    }
    json!({ "name": "app", "compatibility": { "migration_steps": steps } }).to_string()
}

pub fn step(kind: &str, parameters: Value) -> Value {
    json!({ "type": kind, "parameters": parameters })
}

pub fn rename(from: &str, to: &str) -> Value {
    let check = json!({ "exists": to });
    step(
        "config_rename",
        json!({ "from": from, "to": to, "idempotency_check": check }),
    )
}

pub fn in_files(glob: &str, mut step: Value) -> Value {
    step["parameters"]["file"] = glob.into();
    step
}

pub fn site(settings: &str, steps: Value) -> Site {
    let site = Site::empty();
    site.write("migrations/app.json", manifest(steps));
    site.configure(&format!("[stores.app]\n{settings}"));
    site
}

fn migrator(manifest: String) -> upcaster::Result<Migrator> {
    (Migrator::builder().plugin_bytes("app", manifest.into_bytes())).build()
}

#[test]
fn every_enabled_case_of_the_json_patch_suite_passes() {
    let Some(folder) = reference_data("json-patch") else {
        return;
    };
    let mut passed = 0;
    for file in ["tests.json", "spec_tests.json"] {
        let cases: Vec<Value> =
            serde_json::from_slice(&fs::read(folder.join(file)).unwrap()).unwrap();
        for case in cases.iter().filter(|case| case["disabled"] != true) {
            let steps = json!([step("json_patch", json!({ "patch": case["patch"] }))]);
            let result = migrator(manifest(steps))
                .and_then(|migrator| migrator.upcast("app", 1, case["doc"].to_string().as_bytes()));
            let result = result.map(|record| serde_json::from_slice::<Value>(&record).unwrap());
            assert_eq!(
                result.as_ref().ok(),
                case.get("expected"),
                "{case}: {result:?}"
            );
            passed += 1;
        }
    }
    assert_eq!(passed, 108);
}

#[test]
fn in_lines_and_tables_they_edit_the_record_and_count_skips() {
    let records = [r#"{"a":1.50, "z":1e3}"#, r#"{"b":2}"#, r#"{"c":3}"#];
    let after = [r#"{"b":1.50, "z":1e3}"#, records[1], records[2]];
    let steps = json!([in_files("**/*.yml", rename("a", "b"))]);
    let lines = site("jsonl = 'data.jsonl'", steps.clone());
    lines.write("data.jsonl", records.join("\r\n"));
    let table = site("sqlite = 'data.db'\ntable = 't'\ncolumn = 'doc'", steps);
    table.sql(&format!(
        "CREATE TABLE t (doc); INSERT INTO t VALUES ('{}')",
        records.join("'), ('")
    ));
    for site in [&lines, &table] {
        let report = &site.ok("migrate --from 1 --yes --json").json()["stores"][0];
        assert_eq!(
            (&report["counts"]["changed"], &report["steps"][0]["skipped"]),
            (&1.into(), &1.into())
        );
    }
    assert_eq!(lines.read("data.jsonl"), after.join("\r\n"));
    assert_eq!(table.docs(), after);
}

#[test]
fn a_skip_never_hides_that_both_keys_are_there() {
    let site = site("folder = 'data'", json!([rename("a.b", "a.c")]));
    site.write("data/app.properties", "# both\na.b=1\na.c=2\n");
    site.write("data/fine.yml", "a:\n  b: 1\n");
    let before = site.files("data");
    site.run("migrate --from 1 --yes")
        .exits(1)
        .says("app.properties")
        .says("line 3");
    assert_eq!(site.files("data"), before);
}

#[test]
fn what_cannot_be_edited_safely_fails_with_its_file_and_line() {
    let bump = json!({ "dependency": "g:lib", "version": "2.0", "idempotency_check": "checksum" });
    let steps = json!([
        in_files("*.yml", rename("b.x", "b.y")),
        step("dependency_version_bump", bump)
    ]);
    let site = site("folder = 'data'", steps);
    site.write("data/alias.yml", "a: &shared\n  x: 1\nb: *shared\n");
    site.write(
        "data/build.gradle",
        "dependencies {\n  implementation \"g:lib:${pick()}\"\n}\n",
    );
    site.write("data/Other.java", "class Other {}");
    let failures = site
        .run("migrate --from 1 --yes --json")
        .exits(1)
        .failures();
    assert_eq!(failures.len(), 2);
    for (failure, (file, line)) in failures
        .iter()
        .zip([("alias.yml", "line 3"), ("build.gradle", "line 2")])
    {
        assert!(
            failure["key"] == file && failure["cause"].as_str().unwrap().contains(line),
            "{failure}"
        );
    }
}

#[test]
fn files_as_people_save_them_give_the_result_of_clean_ones() {
    let files = [
        (
            "a.properties",
            "# note\nserver.old\t= one \\\n  two\n#---\nserver.old=3\n",
        ),
        (
            "a.yml",
            "# note\nserver:\n  old: one # why\n---\nserver.old: 3\n",
        ),
        ("a.toml", "# note\n[server]\n\told = 'one' # why\n"),
        (
            "a.xml",
            "<!-- note -->\n<server>\n\t<old>one</old>\n</server>\n",
        ),
        (
            "a.json",
            "{\n\t\"server\": {\n\t\t\"old\": \"one\"\n\t}\n}\n",
        ),
    ];
    let ways: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().to_owned(),
    ];
    let site = site(
        "folder = 'data'",
        json!([rename("server.old", "server.new")]),
    );
    // The manifest is saved by people too.
    site.write(
        "migrations/app.json",
        format!("\u{feff}{}\r\n", site.read("migrations/app.json")),
    );
    let all = || {
        (ways.iter().enumerate())
            .flat_map(|(n, way)| files.map(|(name, text)| (format!("data/{n}/{name}"), way(text))))
    };
    all().for_each(|(path, text)| site.write(path, text));
    site.ok("migrate --from 1 --yes").says("20 changed");
    all().for_each(|(path, text)| assert_eq!(site.read(path), text.replace("old", "new")));
}

#[test]
fn they_mix_with_functions_in_a_component_and_across_plugins() {
    let mut later = rename("b", "c");
    later["domain"] = "mixed".into();
    (later["from_version"], later["to_version"]) = (2.into(), 3.into());
    let migrator = (Migrator::builder().plugins(plugin("mixed")))
        .plugin_bytes("later", manifest(json!([later])).into_bytes())
        .build()
        .unwrap();
    migrator.check().unwrap();
    assert_eq!(
        *migrator.upcast("mixed", 1, br#"{"a":1}"#).unwrap(),
        *br#"{"c":2}"#
    );
}

#[test]
fn a_declarative_step_is_held_to_its_examples() {
    let mut step = rename("a", "b");
    step["examples"] = json!([{ "old": { "a": 1 }, "new": { "c": 1 } }]);
    let error = migrator(manifest(json!([step])))
        .unwrap()
        .check()
        .unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Plugin { problem, .. } if problem.contains(r#"gives {"b":1}"#))
    );
}

#[test]
fn the_json_schema_agrees_with_upcaster() {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let schema: Value = serde_json::from_str(&read("wit/1.0.0/manifest.schema.json")).unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();
    let agrees = |manifest: String, is_valid: bool| {
        assert_eq!(
            schema.is_valid(&serde_json::from_str(&manifest).unwrap()),
            is_valid,
            "{manifest}"
        );
        assert_eq!(migrator(manifest.clone()).is_ok(), is_valid, "{manifest}");
    };
    for name in ["spring-boot", "flyway", "keycloak"] {
        agrees(
            read(&format!("examples/spring-shop/migrations/{name}.json")),
            true,
        );
    }
    for (is_valid, step) in [
        (
            true,
            step("file_create", json!({ "path": "a", "content": "" })),
        ),
        (true, step("file_move", json!({ "from": "a", "to": "b" }))),
        (
            true,
            step(
                "json_patch",
                json!({ "patch": [{ "op": "add", "path": "/a", "value": null }] }),
            ),
        ),
        (
            true,
            json!({ "type": "config_rename", "requires_stitcher": true, "parameters": { "any": 1, "idempotency_check": "checksum" } }),
        ),
        (false, step("file_move", json!({ "from": "a" }))),
        (
            false,
            step("file_move", json!({ "from": "a", "to": "b", "too": "c" })),
        ),
        (
            false,
            step("config_rename", json!({ "from": "a", "to": "b" })),
        ),
        (
            false,
            step(
                "config_rename",
                json!({ "from": "a", "to": "b", "idempotency_check": { "exist": "b" } }),
            ),
        ),
        (false, step("rename", json!({}))),
        (
            false,
            json!({ "to_version": "2", "type": "file_move", "parameters": { "from": "a", "to": "b" } }),
        ),
    ] {
        agrees(manifest(json!([step])), is_valid);
    }
}
