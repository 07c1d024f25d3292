//! Tables as people have them.

use crate::support::{Site, TABLE, TO_2};

const A: &str = r#"'{"a":1}'"#;
const B: &str = r#"{"b":1}"#;

/// A record that the step replaces by this text.
fn becomes(text: &str) -> String {
    format!("'{}'", serde_json::json!({ "do": "text", "text": text }))
}

#[test]
fn odd_names_stay_names() {
    let site = Site::new(
        "probe",
        "[stores.t]\ndomain = 'probe'\nsqlite = 'data.db'\ntable = '''a\"; DROP TABLE 'é?1'''\ncolumn = 'select \"x\"'",
    );
    let (table, column) = (r#""a""; DROP TABLE 'é?1""#, r#""Select ""x""""#);
    site.sql(&format!(
        r#"CREATE TABLE {table} (rowid, "order" TEXT PRIMARY KEY, {column});
           INSERT INTO {table} VALUES (7, 'it''s', {A}), (7, '); --', '{{"do":"drop"}}')"#
    ));
    let rows = || site.rows(&format!("SELECT _rowid_, * FROM {table}"));
    let before = rows();
    site.ok(TO_2);
    assert_eq!(rows(), [format!("1|7|it's|{B}")]);
    site.ok("rollback --yes");
    assert_eq!(rows(), before);
}

#[test]
fn keys_of_every_kind_are_told_apart() {
    let site = Site::table(
        r#"CREATE TABLE t (k PRIMARY KEY, doc DEFAULT '{"do":"context"}');
           INSERT INTO t (k) VALUES (1), ('1'), (x'31'), (1.5), (NULL), (NULL), (CAST(x'ff' AS TEXT))"#,
    );
    site.ok(TO_2);
    assert_eq!(
        site.rows("SELECT doc ->> '$.context.key' FROM t ORDER BY rowid"),
        [
            "1",
            "('1')",
            "(x'31')",
            "(1.5)",
            "(NULL, rowid 5)",
            "(NULL, rowid 6)",
            "(CAST(x'ff' AS TEXT))"
        ]
    );
    site.ok("rollback --yes");
    assert_eq!(
        site.rows("SELECT DISTINCT doc FROM t"),
        [r#"{"do":"context"}"#]
    );
}

#[test]
fn paging_follows_any_order_and_collation() {
    for key in [
        "a, b",
        "a DESC, b",
        "b, a COLLATE NOCASE DESC",
        "a COLLATE NOCASE, b DESC",
    ] {
        let site = Site::table(&format!(
            r#"CREATE TABLE t (a TEXT, b, doc, PRIMARY KEY ({key})) WITHOUT ROWID;
               WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 599)
               INSERT INTO t SELECT substr('aBcDe', i % 5 + 1, 1), iif(i % 3, i / 5, 'x' || i), '{{"n":0}}' FROM n"#
        ));
        site.ok("migrate --from 2 --yes");
        assert_eq!(
            site.rows("SELECT doc, count(*) FROM t GROUP BY doc"),
            [r#"{"n":1}|600"#],
            "{key}"
        );
    }
}

#[test]
fn the_extreme_rowids_are_migrated() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc); INSERT INTO t (rowid, doc) VALUES (-9223372036854775808, {A}), (9223372036854775807, {A})"
    ));
    site.ok(TO_2);
    assert_eq!(site.docs(), [B, B]);
}

#[test]
fn strict_tables_and_generated_columns_work() {
    let site = Site::table(&format!(
        r#"CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT NOT NULL, b INT AS (doc ->> 'b') STORED,
                           a ANY AS (doc ->> 'a'), weight REAL, raw BLOB) STRICT;
           CREATE INDEX by_b ON t (b);
           INSERT INTO t VALUES (1, {A}, NULL, NULL), (2, '{{"do":"drop"}}', 0.1 + 0.2, x'00ff')"#
    ));
    let rows = || site.rows("SELECT id, doc, a, b, weight, hex(raw) FROM t");
    let before = rows();
    site.ok(TO_2);
    assert_eq!(rows(), [format!("1|{B}|NULL|1|NULL|")]);
    site.ok("rollback --yes");
    assert_eq!(rows(), before);
    assert_eq!(site.rows("PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn each_value_keeps_its_storage_class() {
    let site = Site::new("probe", &TABLE.replace("'probe'", "'raw'"));
    site.sql(
        "CREATE TABLE t (doc); INSERT INTO t VALUES ('text'), (x'00ff'), (5), (0.1), (x''), (NULL)",
    );
    let rows = || site.rows("SELECT typeof(doc), quote(doc) FROM t");
    let before = rows();
    site.ok(TO_2).says("5 changed, 0 unchanged, 1 NULL");
    assert_eq!(
        rows(),
        [
            "text|'text!'",
            "blob|X'00FF21'",
            "text|'5!'",
            "text|'0.1!'",
            "blob|X'21'",
            "null|NULL"
        ]
    );
    site.ok("rollback --yes");
    assert_eq!(rows(), before);
}

#[test]
fn a_value_that_the_column_would_alter_fails() {
    let values = ["007", "1.0", "12", "123456789012345678901234567890"].map(becomes);
    let site = Site::table(&format!(
        "CREATE TABLE t (doc JSON); INSERT INTO t VALUES ({})",
        values.join("), (")
    ));
    let ran = site
        .run(&format!("{TO_2} --json"))
        .exits(1)
        .says("would store 007 as 7");
    assert_eq!(
        ran.failures()
            .iter()
            .map(|f| f["key"].clone())
            .collect::<Vec<_>>(),
        ["1", "2", "4"]
    );
}

#[test]
fn a_conflict_clause_cannot_delete_or_skip_a_row() {
    for policy in ["REPLACE", "IGNORE", "ROLLBACK"] {
        let site = Site::table(&format!(
            "CREATE TABLE t (doc UNIQUE ON CONFLICT {policy}); INSERT INTO t VALUES ({A}), ('{B}')"
        ));
        site.run(TO_2).exits(1).says("UNIQUE constraint failed");
        assert_eq!(site.docs().len(), 2);
    }
}

#[test]
fn a_dry_run_meets_the_constraints_and_writes_nothing() {
    let site = Site::table(&format!(
        r#"CREATE TABLE t (doc CHECK (doc ->> 'b' IS NOT 2)); INSERT INTO t VALUES ({A}), ('{{"a":2}}')"#
    ));
    site.refuses("migrate --from 1 --dry-run", 1)
        .says("1 changed, 0 unchanged, 1 failed")
        .says("CHECK constraint");
}

fn with_trigger(body: &str, choice: &str) -> Site {
    let site = Site::new(
        "probe",
        &format!("{TABLE}triggers = {{ hook = '{choice}' }}"),
    );
    site.sql(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, doc);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
         INSERT INTO t SELECT i, {A} FROM n; CREATE TRIGGER hook {body}; END"
    ));
    site
}

#[test]
fn a_trigger_cannot_undermine_the_run() {
    for (trigger, status, message) in [
        (
            "BEFORE UPDATE ON t WHEN old.id = 9 BEGIN SELECT RAISE(IGNORE)",
            1,
            "swallowed",
        ),
        (
            "BEFORE UPDATE ON t WHEN old.id = 9 BEGIN SELECT RAISE(ROLLBACK, 'no')",
            1,
            "cannot write the row 9",
        ),
        (
            "AFTER UPDATE ON t WHEN old.id = 9 BEGIN UPDATE t SET doc = 1 WHERE id = 9",
            1,
            "would write records",
        ),
        (
            "AFTER UPDATE ON t WHEN old.id = 9 BEGIN UPDATE t SET doc = 1 WHERE id = 10",
            1,
            "would write records",
        ),
        (
            "AFTER UPDATE ON t WHEN old.id = 9 BEGIN UPDATE t SET doc = 1 WHERE id = 1",
            1,
            "would write records",
        ),
        (
            "AFTER UPDATE ON t WHEN old.id = 9 BEGIN DELETE FROM t WHERE id = 1",
            1,
            "would write records",
        ),
        (
            "AFTER UPDATE ON t BEGIN INSERT INTO t (doc) VALUES (old.doc)",
            1,
            "would write records",
        ),
    ] {
        let site = with_trigger(trigger, "fire");
        site.run(TO_2).exits(status).says(message);
        assert_eq!(
            site.rows("SELECT doc, count(*) FROM t GROUP BY doc"),
            [r#"{"a":1}|500"#]
        );

        let site = with_trigger(trigger, "skip");
        site.ok(TO_2);
        assert_eq!(
            site.rows("SELECT doc, count(*) FROM t GROUP BY doc"),
            [format!("{B}|500")]
        );
    }
}

#[test]
fn only_triggers_that_would_fire_need_deciding_and_their_order_is_kept() {
    let site = Site::table(&format!(
        r#"CREATE TABLE t (doc, other); CREATE TABLE log (what); INSERT INTO t VALUES ({A}, 0);
           CREATE TRIGGER "update" /* DELETE */ AFTER UPDATE OF other, [DOC] ON t BEGIN INSERT INTO log VALUES (1); END;
           CREATE TRIGGER elsewhere AFTER UPDATE OF other -- , doc
             ON t BEGIN UPDATE t SET doc = doc; END;
           CREATE TRIGGER IF NOT EXISTS main.second UPDATE ON t BEGIN INSERT INTO log VALUES (2); END;
           CREATE TRIGGER "on insert" AFTER INSERT ON t BEGIN UPDATE t SET doc = doc; END"#
    ));
    let schema = || site.rows("SELECT sql FROM sqlite_master WHERE type = 'trigger'");
    let before = schema();
    site.refuses(TO_2, 3)
        .says(r#"triggers = { "update" = "fire", "second" = "fire" }"#);
    site.configure(&format!(
        "{TABLE}triggers = {{ update = 'skip', second = 'fire' }}"
    ));
    site.ok(TO_2);
    assert_eq!(site.rows("SELECT * FROM log"), ["2"]);
    assert_eq!(schema(), before);
}

#[test]
fn a_write_that_would_set_off_a_foreign_key_action_fails() {
    for (reference, child, message) in [
        (
            "(id) ON DELETE CASCADE",
            "2",
            "foreign key action would change rows of `child`",
        ),
        (" ON DELETE SET NULL", "2", "foreign key action"),
        ("(doc) ON UPDATE CASCADE", A, "foreign key action"),
        ("(id)", "2", "FOREIGN KEY constraint failed"),
        (
            "(id) DEFERRABLE INITIALLY DEFERRED",
            "2",
            "deferred foreign key",
        ),
    ] {
        let site = Site::table(&format!(
            r#"CREATE TABLE t (id INTEGER PRIMARY KEY, doc UNIQUE); CREATE TABLE child (parent REFERENCES t{reference});
               INSERT INTO t VALUES (1, {A}), (2, '{{"do":"drop"}}'); INSERT INTO child VALUES ({child})"#
        ));
        let children = site.rows("SELECT * FROM child");
        site.refuses("migrate --from 1 --dry-run", 1).says(message);
        site.run(TO_2).exits(1).says(message);
        assert_eq!(
            (site.docs().len(), site.rows("SELECT * FROM child")),
            (2, children)
        );

        site.sql("DELETE FROM child");
        site.ok(TO_2);
        assert_eq!(site.docs(), [B]);
    }
}

#[test]
fn jsonb_fails_with_the_way_out() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc BLOB); INSERT INTO t VALUES (jsonb({A}))"
    ));
    site.run(TO_2).exits(1).says("binary JSONB");
    site.sql("UPDATE t SET doc = json(doc)");
    site.ok(TO_2);
    assert_eq!(site.docs(), [B]);
}

#[test]
fn verify_sql_sees_the_migrated_rows_and_can_stop_the_commit() {
    let site = Site::table(&format!("CREATE TABLE t (doc); INSERT INTO t VALUES ({A})"));
    let verify = |sql: &str| site.configure(&format!("{TABLE}verify_sql = [\"{sql}\"]"));
    for sql in [
        "COMMIT",
        "DELETE FROM t RETURNING 1",
        "SELECT 1; COMMIT",
        "SELECT nothing",
    ] {
        verify(sql);
        site.refuses(TO_2, 2).says("`verify_sql` entry");
    }
    verify("SELECT rowid, doc FROM t WHERE doc ->> 'b' = 1");
    site.run(TO_2).exits(1).says("must return no rows").says(B);
    assert_eq!(site.docs(), [r#"{"a":1}"#]);
    verify("SELECT rowid FROM t WHERE doc ->> 'a' = 1");
    site.ok(TO_2);
}

#[test]
fn tables_of_one_database_commit_together() {
    let site = Site::new(
        "probe",
        &format!("{TABLE}{}", TABLE.replace("stores.t", "stores.u")),
    );
    site.sql(&format!(
        r#"CREATE TABLE t (doc); INSERT INTO t VALUES ({A}); CREATE TABLE u (doc); INSERT INTO u VALUES ('{{"do":"error"}}')"#
    ));
    let both = || site.rows("SELECT * FROM t, u");
    site.run(TO_2).exits(1);
    assert_eq!(site.docs(), [r#"{"a":1}"#]);
    site.sql(&format!("UPDATE u SET doc = {A}"));
    site.ok(TO_2);
    assert_eq!(both(), [format!("{B}|{B}")]);
    site.ok("rollback --yes");
    assert_eq!(both(), [r#"{"a":1}|{"a":1}"#]);
}

#[test]
fn a_database_in_utf16_gives_steps_utf8() {
    let site = Site::table(
        r#"PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (doc); INSERT INTO t VALUES ('{"a":"é😀"}')"#,
    );
    site.ok(TO_2);
    assert_eq!(site.docs(), [r#"{"b":"é😀"}"#]);
    site.ok("rollback --yes");
    assert_eq!(site.docs(), [r#"{"a":"é😀"}"#]);
}

#[test]
fn an_oversized_row_is_named() {
    let site = Site::new(
        "probe",
        &format!("[limits]\nrecord_bytes = '1 KiB'\n{TABLE}"),
    );
    site.sql(
        "CREATE TABLE t (name TEXT PRIMARY KEY, doc); INSERT INTO t VALUES ('big', zeroblob(1025))",
    );
    site.run(TO_2)
        .exits(1)
        .says("failed big: it is larger than 1 KiB");
}

#[test]
fn a_triggers_own_conflict_policy_is_left_alone() {
    let site = Site::new("probe", &format!("{TABLE}triggers = {{ hook = 'fire' }}"));
    site.sql(&format!(
        "CREATE TABLE t (doc, conflict_count, [on conflict]); INSERT INTO t (doc) VALUES ({A}), ({A});
         CREATE TABLE last (id INTEGER PRIMARY KEY, doc);
         CREATE TRIGGER hook AFTER UPDATE ON t BEGIN INSERT OR REPLACE INTO last VALUES (1, new.doc); END"
    ));
    site.ok(TO_2);
    assert_eq!(site.rows("SELECT doc FROM last"), [B]);
}

#[test]
fn the_stores_of_one_database_do_not_get_in_each_others_way() {
    let store = |name: &str, table: &str, column: &str, choice: &str| {
        format!(
            "stores.{name} = {{ domain = 'probe', sqlite = 'data.db', table = '{table}', column = '{column}', triggers = {{ hook = '{choice}' }} }}\n"
        )
    };
    let site = Site::new(
        "probe",
        &[
            store("a", "t", "x", "skip"),
            store("b", "t", "y", "fire"),
            store("c", "child", "doc", "skip"),
        ]
        .concat(),
    );
    let drop = r#"'{"do":"drop"}'"#;
    site.sql(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, x, y); CREATE TABLE log (id);
         CREATE TABLE child (id INTEGER PRIMARY KEY, parent REFERENCES t ON DELETE CASCADE, doc);
         CREATE TABLE grandchild (parent REFERENCES child ON DELETE CASCADE);
         CREATE TRIGGER hook AFTER UPDATE ON t BEGIN INSERT INTO log VALUES (new.id); END;
         INSERT INTO t VALUES (1, {A}, {A}), (2, {A}, {drop}), (3, {drop}, {A});
         INSERT INTO child VALUES (1, 1, {A}), (2, 1, {drop})"
    ));
    let rows = || {
        [
            site.rows("SELECT * FROM t"),
            site.rows("SELECT * FROM child"),
        ]
    };
    let before = rows();
    site.ok(TO_2);
    assert_eq!(rows(), [[format!("1|{B}|{B}")], [format!("1|1|{B}")]]);
    assert_eq!(site.rows("SELECT * FROM log"), ["1"]);
    site.ok("rollback --yes");
    assert_eq!(rows(), before);
}

/// Enough rows that neighbours are written together.
const MANY: &str =
    "WITH RECURSIVE n(i) AS (SELECT -300 UNION ALL SELECT i + 1 FROM n WHERE i < 2700)";

#[test]
fn long_stretches_of_rows_are_written_as_single_ones_are() {
    for (version, command) in [
        ("", TO_2),
        ("version = { column = 'v' }", "migrate --to 2 --yes"),
    ] {
        let site = Site::new("probe", &format!("{TABLE}\n{version}"));
        site.sql(&format!(
            r#"CREATE TABLE t (id INTEGER PRIMARY KEY, v DEFAULT 1, doc); {MANY}
               INSERT INTO t (id, doc) SELECT 3 * i, CASE
                 WHEN i % 7 = 0 THEN NULL
                 WHEN i % 401 = 0 THEN '{{"do":"keep"}}'
                 WHEN i % 503 = 0 THEN '{{"do":"drop"}}'
                 WHEN i % 5 = 0 THEN CAST(json_object('a', i) AS BLOB)
                 ELSE json_object('a', i) END FROM n"#
        ));
        let rows = |v: &str, doc: &str, condition: &str| {
            site.rows(&format!(
                "SELECT id, {v}, typeof(doc), {doc} FROM t WHERE {condition}"
            ))
        };
        let text = "CAST(doc AS TEXT)";
        let before = rows("v", text, "1");
        let expected = rows(
            if version.is_empty() {
                "v"
            } else {
                "v + (doc IS NOT NULL)"
            },
            &format!(r#"replace({text}, '"a"', '"b"')"#),
            r#"doc IS NOT '{"do":"drop"}'"#,
        );
        site.ok(command);
        assert_eq!(rows("v", text, "1"), expected);
        site.ok("rollback --yes");
        assert_eq!(rows("v", text, "1"), before);
    }
}

#[test]
fn each_row_that_breaks_a_constraint_within_a_stretch_is_named() {
    let site = Site::table(&format!(
        r#"CREATE TABLE t (id INTEGER PRIMARY KEY, doc UNIQUE ON CONFLICT IGNORE
             CHECK (doc NOT IN ('{{"b":1500}}', '{{"b":1510}}'))); {MANY}
           INSERT INTO t SELECT i, json_object('a', i) FROM n;
           UPDATE t SET doc = {} WHERE id = 2000"#,
        becomes(r#"{"b":1999}"#)
    ));
    let before = site.docs();
    let failures = site.run(&format!("{TO_2} --json")).exits(1).failures();
    let keys: Vec<_> = (failures.iter().map(|line| line["key"].clone())).collect();
    assert_eq!(keys, ["1500", "1510", "2000"]);
    assert_eq!(site.docs(), before);
}
