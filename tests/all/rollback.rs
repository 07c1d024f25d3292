//! What is particular to each store in a rollback. The conformance suite has the rest.

use std::fs;

use crate::support::{FOLDER, LINES, Site, TABLE, TO_2, manifest, plugin_with_manifest};

const ROWS: &str = r#"('{"a":1}'), ('{"do":"keep"}'), ('{"a":3}'), (NULL), ('{"do":"drop"}')"#;

#[test]
fn force_saves_whole_rows_and_says_what_it_left() {
    let site = Site::table(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, doc, note); INSERT INTO t (doc) VALUES {ROWS}"
    ));
    site.ok(TO_2);
    site.sql(
        "UPDATE t SET doc = 'edit ' || id WHERE id IN (1, 2, 4); DELETE FROM t WHERE id = 3;
         INSERT INTO t VALUES (5, 'new', 'precious')",
    );
    site.refuses("rollback --yes", 3)
        .says("1 (edited), 2 (edited), 4 (edited), 5 (added), 3 (deleted)");
    let result = &site.ok("rollback --yes --force --json").json()[0];
    assert_eq!(
        site.docs(),
        [r#"{"a":1}"#, "edit 2", "edit 4", r#"{"do":"drop"}"#]
    );
    assert_eq!(result["left"]["count"], 3);
    let saved = result["saved"].as_str().unwrap();
    assert!(
        ["edit 1", "new", "precious"]
            .iter()
            .all(|text| site.read(saved).contains(text))
    );

    site.ok("prune --yes").says("1 save");
    assert!(!site.path(saved).exists());
}

#[test]
fn renumbered_rows_are_refused_even_by_force() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc); INSERT INTO t VALUES {ROWS}; DELETE FROM t WHERE rowid = 1"
    ));
    site.ok(TO_2);
    site.sql("VACUUM");
    assert_eq!(site.rows("SELECT min(rowid) FROM t"), ["1"]);
    site.refuses("rollback --yes --force", 3).says("VACUUM");
}

#[test]
fn a_primary_key_survives_vacuum_and_reordering() {
    let site = Site::table(
        r#"CREATE TABLE t (k TEXT PRIMARY KEY, doc);
           WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
           INSERT INTO t SELECT 'k' || i, json_object('a', i) FROM n"#,
    );
    let rows = || site.rows("SELECT * FROM t ORDER BY k");
    let before = rows();
    site.ok(TO_2);
    site.sql("UPDATE t SET rowid = -rowid; VACUUM");
    site.ok("rollback --yes");
    assert_eq!(rows(), before);
}

#[test]
fn unique_values_are_given_back_in_an_order_that_works() {
    let site = Site::table(
        r#"CREATE TABLE t (doc UNIQUE); INSERT INTO t VALUES ('{"n":3}'), ('{"n":2}'), ('{"n":1}')"#,
    );
    let rows = || site.rows("SELECT doc ->> 'n' FROM t ORDER BY rowid");
    site.ok("migrate --from 2 --yes");
    assert_eq!(rows(), ["4", "3", "2"]);
    site.ok("rollback --yes");
    assert_eq!(rows(), ["3", "2", "1"]);
}

#[test]
fn lines_are_named_by_content_and_any_other_edit_counts_too() {
    let site = Site::lines("{\"a\":1}\n{\"a\":2}\n{\"a\":3}\n");
    site.ok(TO_2);
    site.write(
        "data.jsonl",
        "{\"new\":0}\n{\"b\":1}\n{\"b\":2}\n{\"b\":3}\n",
    );
    site.refuses("rollback --yes", 3)
        .says("1 record changed after the run: line 1 (added or edited)");
    site.write("data.jsonl", "{\"b\":3}\n{\"b\":2}\n{\"b\":1}\n");
    site.refuses("rollback --yes", 3).says("order or layout");
    let saved = site.ok("rollback --yes --force --json").json()[0]["saved"].clone();
    assert!(
        site.read(format!("{}/data.jsonl", saved.as_str().unwrap()))
            .starts_with("{\"b\":3}")
    );
}

#[test]
fn force_restores_deleted_files_and_saves_one_that_came_back() {
    let site = Site::folder(&[
        ("a", r#"{"a":1}"#),
        ("b", r#"{"a":2}"#),
        ("dropped", r#"{"do":"drop"}"#),
    ]);
    let before = site.files("data");
    site.ok(TO_2);
    fs::remove_file(site.path("data/a")).unwrap();
    site.write("data/dropped", "back again");
    site.write("data/sub/new", "new");
    let saved = site.ok("rollback --yes --force --json").json()[0]["saved"].clone();
    assert_eq!(site.files("data"), before);
    let saved = site.all_files(saved.as_str().unwrap());
    assert!(saved.values().eq([&b"back again"[..], b"new"]), "{saved:?}");
}

#[test]
fn only_the_last_runs_keep_their_originals() {
    let site = Site::lines("x\n");
    let steps: Vec<_> = (0..6).map(|from| (from, from + 1)).collect();
    site.write(
        "migrations/probe.wasm",
        plugin_with_manifest(&manifest("p", "probe", &steps)),
    );
    site.ok("stamp lines --at 0 --yes");
    for to in 1..=5 {
        site.ok(&format!("migrate --to {to} --yes"));
    }
    for left in ["x!!!!\n", "x!!!\n", "x!!\n"] {
        site.ok("rollback --yes");
        assert_eq!(site.read("data.jsonl"), left);
    }
    site.refuses("rollback --yes", 3)
        .says("originals of run 3 are gone");
    site.ok("migrate --yes --no-rollback");
    site.refuses("rollback --yes", 3).says("kept no originals");
}

#[test]
fn only_the_stores_of_the_last_run_go_back_and_none_if_one_conflicts() {
    let site = Site::table(r#"CREATE TABLE t (doc); INSERT INTO t VALUES ('{"a":1}')"#);
    site.configure(&format!("{TABLE}{LINES}{FOLDER}"));
    site.write("data.jsonl", r#"{"a":1}"#);
    site.write("data/a", r#"{"a":1}"#);
    let names = || {
        [
            site.docs().remove(0),
            site.read("data.jsonl"),
            site.read("data/a"),
        ]
        .map(|doc| doc[2..3].to_owned())
    };
    site.ok("migrate lines --from 1 --yes");
    site.ok("migrate t files --from 1 --yes");

    site.sql("INSERT INTO t VALUES ('later')");
    site.refuses("rollback --yes", 3);
    site.sql("DELETE FROM t WHERE doc = 'later'");
    // Going back must not depend on the plugin that went wrong.
    site.write("migrations/probe.wasm", "broken");
    site.ok("rollback --yes");
    assert_eq!(names(), ["a", "b", "a"]);
    site.ok("rollback --yes");
    assert_eq!(names(), ["a", "a", "a"]);
}

#[test]
fn without_a_primary_key_only_what_is_certain_goes_back() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc); INSERT INTO t VALUES {ROWS}"
    ));
    site.ok(TO_2);
    site.sql("INSERT INTO t (rowid, doc) VALUES (9, 'later'); ANALYZE");
    site.ok("rollback --yes --force");
    assert_eq!(site.docs().len(), 5);

    // Both rows come out alike, so it would not show that each now has the other's number.
    let site =
        Site::table(r#"CREATE TABLE t (doc); INSERT INTO t VALUES ('{"a":1}'), ('{"b":1}')"#);
    site.ok(TO_2);
    site.sql(r#"DELETE FROM t WHERE rowid = 1; INSERT INTO t VALUES ('{"b":1}'); VACUUM"#);
    site.refuses("rollback --yes", 3)
        .says("made different rows alike");
}

#[test]
fn an_original_that_cannot_go_back_is_saved() {
    let site = Site::table(
        r#"CREATE TABLE owner (id INTEGER PRIMARY KEY); INSERT INTO owner VALUES (1);
           CREATE TABLE t (k TEXT PRIMARY KEY, owner REFERENCES owner, doc);
           INSERT INTO t VALUES ('emptied', NULL, '{"a":"first"}'), ('orphan', 1, '{"do":"drop","x":"second"}'),
             ('taken', NULL, '{"do":"drop","x":"third"}'), ('moved', NULL, '{"do":"drop"}')"#,
    );
    site.ok(TO_2);
    site.sql("DELETE FROM owner; INSERT INTO t (rowid, k) VALUES (4, 'taken')");
    site.refuses("rollback --yes", 3)
        .says("taken (dropped, and cannot come back), orphan (dropped");
    site.sql("UPDATE t SET doc = NULL");
    let saved = site.ok("rollback --yes --force --json").json()[0]["saved"].clone();
    let saved = site.read(saved.as_str().unwrap());
    assert!(
        ["first", "second", "third"]
            .iter()
            .all(|text| saved.contains(text)),
        "{saved}"
    );
    assert_eq!(
        site.rows("SELECT k FROM t ORDER BY k"),
        ["emptied", "moved", "taken"]
    );
}

#[test]
fn a_rollback_needs_the_runs_own_files() {
    let site = Site::folder(&[("a.json", r#"{"a":1}"#), ("notes.txt", "")]);
    let selection = format!("{FOLDER}include = '*.json'");
    site.configure(&selection);
    site.ok(TO_2);
    site.configure(FOLDER);
    site.refuses("rollback --yes --force", 3).says("*.json");
    site.configure(&selection);
    fs::hard_link(site.path("data/a.json"), site.path("twin")).unwrap();
    site.refuses("rollback --yes", 3).says("hard link");
}

/// Originals of this size are synced while the run goes on.
#[test]
fn megabytes_of_originals_come_back() {
    let site = Site::table(
        "CREATE TABLE t (doc);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)
         INSERT INTO t SELECT json_object('a', hex(randomblob(40000))) FROM n",
    );
    let before = site.docs();
    site.ok(TO_2);
    assert!(site.docs().iter().all(|doc| doc.starts_with(r#"{"b":"#)));
    site.ok("rollback --yes");
    assert!(site.docs() == before);
}
