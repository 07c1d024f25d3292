//! Versions in a column or a header, going down, and schemas.

use serde_json::json;

use crate::support::{FOLDER, LINES, Site, TABLE, TO_2, manifest, plugin_with_manifest};

#[test]
fn a_version_column_is_read_written_and_rolled_back() {
    for declared in ["INTEGER", "TEXT", "REAL", ""] {
        let site = Site::new(
            "probe",
            &format!("{TABLE}version = {{ column = 'v', missing = 1 }}"),
        );
        site.sql(&format!(
            r#"CREATE TABLE t (id INTEGER PRIMARY KEY, doc, v {declared});
               INSERT INTO t (doc, v) VALUES ('{{"a":1}}', NULL), ('{{"n":1}}', '2'), ('{{"n":1}}', 3),
                 ('{{"do":"keep"}}', 1), ('{{"do":"drop"}}', 1), (NULL, 1)"#
        ));
        let rows = || site.rows("SELECT id, doc, quote(v) FROM t");
        let before = rows();
        site.ok("migrate --yes")
            .says("3 changed, 1 unchanged, 1 dropped, 1 NULL");
        assert_eq!(
            site.rows("SELECT doc, CAST(v AS INT) FROM t"),
            [
                r#"{"b":1}|3"#,
                r#"{"n":2}|3"#,
                r#"{"n":1}|3"#,
                r#"{"do":"keep"}|3"#,
                "NULL|1"
            ]
        );
        site.refuses("migrate --yes", 0).says("Nothing to do");
        site.ok("rollback --yes");
        assert_eq!(rows(), before, "{declared}");
    }
}

#[test]
fn the_version_column_counts_for_triggers_conflicts_and_errors() {
    let site = Site::new("probe", &format!("{TABLE}version = {{ column = 'v' }}"));
    site.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, doc, v); INSERT INTO t VALUES (1, '{}', 1), (2, '{}', 'one'), (3, '{}', NULL)");
    site.run("migrate --yes")
        .exits(1)
        .says(r#"failed 2: `v` is "one""#)
        .says("failed 3: it has no `v`");
    site.sql("DELETE FROM t WHERE id > 1; CREATE TRIGGER hook AFTER UPDATE OF v ON t BEGIN SELECT 1; END");
    site.refuses("migrate --yes", 3).says("hook");
    site.sql("DROP TRIGGER hook");
    site.ok("migrate --yes");
    site.sql("UPDATE t SET v = 4");
    site.refuses("migrate --yes", 3).says("newer");
    site.refuses("rollback --yes", 3).says("1 (edited)");
}

#[test]
fn a_header_holds_the_version_of_binary_files() {
    let site = Site::new(
        "probe",
        "[stores.raw]\nfolder = 'data'\nversion = { header = { offset = 4, type = 'u32le' } }",
    );
    site.write("data/old", b"SAVE\x01\0\0\0body");
    site.write("data/new", b"SAVE\x02\0\0\0body");
    site.write("data/cut", b"SAVE\x01");
    site.run("migrate --yes")
        .exits(1)
        .says("cut: it has only 5 bytes, and its version belongs in bytes 4 to 7");
    std::fs::remove_file(site.path("data/cut")).unwrap();
    site.ok("migrate --yes");
    assert_eq!(
        [site.read("data/old"), site.read("data/new")],
        ["SAVE\x02\0\0\0body!", "SAVE\x02\0\0\0body"]
    );
}

#[test]
fn a_stamped_store_goes_down_only_by_downgrade_and_only_by_down_steps() {
    let site = Site::lines("x\n");
    let steps = [(1, 2), (2, 3), (3, 2)];
    site.write(
        "migrations/probe.wasm",
        plugin_with_manifest(&manifest("p", "probe", &steps)),
    );
    site.ok("migrate --from 1 --yes");
    site.refuses("migrate --to 2 --yes", 3).says("newer");
    site.refuses("downgrade --yes", 2).says("--to");
    site.refuses("downgrade --to 1 --yes", 3)
        .says("a gap from 2 to 1");
    site.ok("downgrade --to 2 --yes");
    assert_eq!(site.read("data.jsonl"), "x!!!\n");
    site.ok("status").says("1 record at version 2");
    site.refuses("downgrade --to 3 --yes", 2)
        .says("use `upcaster migrate`");
    site.ok("rollback --yes");
    site.ok("status --check");
}

#[test]
fn schemas_are_checked_on_both_sides_of_a_step() {
    let site = Site::folder(&[("good", r#"{"n":1}"#), ("old", r#"{"n":"one"}"#)]);
    site.configure(FOLDER);
    let step = |new_schema| {
        let schema = json!({"properties": {"n": {"type": "integer"}}});
        let step = json!({"from_version": 1, "to_version": 2, "old_schema": schema, "new_schema": new_schema});
        plugin_with_manifest(
            &json!({"name": "probe", "compatibility": {"migration_steps": [step]}}).to_string(),
        )
    };
    site.write("migrations/probe.wasm", step(json!(true)));
    let ran = site.run(&format!("{TO_2} --json")).exits(1);
    let ran = ran.says(r#"old: step probe 1 -> 2: the record breaks the step's schema: /n: "one" is not of type "integer""#);
    assert!(
        ran.failures()
            .iter()
            .all(|failure| failure["kind"] == "schema")
    );
    ran.says("good: step probe 1 -> 2: the result breaks the step's schema: it is not JSON");

    site.configure(LINES);
    site.write("data.jsonl", "");
    site.write("migrations/probe.wasm", step(json!({"$ref": "other.json"})));
    site.refuses("plan", 3)
        .says("new_schema")
        .says("no usable JSON Schema");
}
