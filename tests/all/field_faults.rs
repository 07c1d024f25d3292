//! Faults that users of other migration tools have reported. Those that need a crash, a full disk
//! or a race are under `faults`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{
    LINES, Site, TABLE, TO_2, manifest, plugin, plugin_with_manifest, with_section,
};

const A: &str = r#"{"a":1}"#;
const B: &str = r#"{"b":1}"#;

fn migrated_line(old: &str) -> String {
    let site = Site::lines(old);
    site.ok(TO_2);
    site.read("data.jsonl")
}

#[test]
fn cascades_do_not_empty_child_tables() {
    let site = Site::table(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT); CREATE TABLE jar (shelf INTEGER REFERENCES t ON DELETE CASCADE);
         INSERT INTO t VALUES (1, '{A}'); INSERT INTO jar VALUES (1)"
    ));
    for (command, doc) in [(TO_2, B), ("rollback --yes", A)] {
        site.ok(command);
        assert_eq!(
            site.rows("SELECT shelf, doc FROM jar, t"),
            [format!("1|{doc}")]
        );
        assert!(site.rows("PRAGMA foreign_key_check").is_empty());
    }
}

#[test]
fn indexes_and_triggers_stay() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc TEXT); CREATE INDEX ix ON t (doc); INSERT INTO t VALUES ('{A}');
         CREATE TRIGGER keep BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'kept'); END"
    ));
    site.configure(&TABLE.replace("'probe'", "'raw'"));
    let schema = || site.rows("SELECT * FROM sqlite_schema WHERE tbl_name = 't'");
    let before = schema();
    site.ok(TO_2);
    assert_eq!(schema(), before);
    assert_eq!(
        site.database()
            .execute("DELETE FROM t", [])
            .unwrap_err()
            .to_string(),
        "kept"
    );
}

#[test]
fn views_keep_working() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc TEXT); CREATE VIEW v AS SELECT doc FROM t; INSERT INTO t VALUES ('{A}')"
    ));
    site.ok(TO_2);
    assert_eq!(site.rows("SELECT * FROM v"), [B]);
}

#[test]
fn rowids_stay() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc TEXT); INSERT INTO t (rowid, doc) VALUES (-4, '{A}'), (0, '{A}'), (70, '{A}')"
    ));
    site.ok(TO_2);
    assert_eq!(
        site.rows("SELECT rowid, doc FROM t"),
        [-4, 0, 70].map(|id| format!("{id}|{B}"))
    );
}

#[test]
fn autoincrement_does_not_reuse_ids() {
    let site = Site::table(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, doc TEXT);
         INSERT INTO t VALUES (1, '{A}'), (9, '{A}'); DELETE FROM t WHERE id = 9"
    ));
    site.ok(TO_2);
    assert_eq!(
        site.rows("INSERT INTO t (doc) VALUES ('') RETURNING id"),
        ["10"]
    );
}

#[test]
fn rows_need_not_look_freshly_edited() {
    let site = Site::table(&format!(
        r#"CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT, touched TEXT);
           CREATE TRIGGER touch AFTER UPDATE OF doc ON t BEGIN UPDATE t SET touched = 'now' WHERE id = new.id; END;
           INSERT INTO t VALUES (1, '{A}', 'then'), (2, '{{"other":1}}', 'then')"#
    ));
    site.refuses("migrate --from 1 --dry-run", 3)
        .says("1 trigger: touch");
    for (choice, touched) in [("skip", "then"), ("fire", "now")] {
        site.configure(&format!("{TABLE}triggers = {{ touch = '{choice}' }}"));
        site.refuses("migrate --from 1 --dry-run", 0)
            .says("The trigger `touch`");
        site.ok(TO_2);
        assert_eq!(site.rows("SELECT touched FROM t"), [touched, "then"]);
        site.ok("rollback --yes");
    }
}

#[test]
fn a_search_index_follows() {
    let site = Site::new("probe", &format!("{TABLE}triggers = {{ sync = 'fire' }}"));
    site.sql(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT);
         CREATE VIRTUAL TABLE f USING fts5(doc, content=t, content_rowid=id);
         CREATE TRIGGER sync AFTER UPDATE ON t BEGIN
           INSERT INTO f (f, rowid, doc) VALUES ('delete', old.id, old.doc);
           INSERT INTO f (rowid, doc) VALUES (new.id, new.doc); END;
         INSERT INTO t VALUES (1, '{A}'); INSERT INTO f (f) VALUES ('rebuild')"
    ));
    let found = || {
        ["a", "b"].map(|word| {
            site.rows(&format!("SELECT rowid FROM f WHERE f MATCH '{word}'"))
                .len()
        })
    };
    site.ok(TO_2);
    assert_eq!(found(), [0, 1]);
    site.ok("rollback --yes");
    assert_eq!(found(), [1, 0]);
}

#[test]
fn originals_include_what_is_only_in_the_write_ahead_log() {
    let site = Site::new("probe", TABLE);
    let application = site.database();
    let setup = format!(
        "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; CREATE TABLE t (doc TEXT); INSERT INTO t VALUES ('{A}')"
    );
    application.execute_batch(&setup).unwrap();
    for (command, doc) in [(TO_2, B), ("rollback --yes", A)] {
        site.ok(command);
        assert_eq!(
            application.query_row("SELECT doc FROM t", [], |row| row.get(0)),
            Ok(doc.to_owned())
        );
    }
}

#[test]
fn a_time_out_needs_no_repair() {
    let content = "{\"do\":\"hang\"}\n";
    let site = Site::lines(content);
    site.configure(&format!("[limits]\nrecord_seconds = 0.1\n{LINES}"));
    site.run(TO_2).exits(1).says("ran for more than 0.1 s");
    assert_eq!(site.read("data.jsonl"), content);
    site.write(
        "migrations/probe.wasm",
        plugin_with_manifest(&manifest("probe", "probe", &[(1, 2)])),
    );
    site.ok(TO_2).says("1 changed");
}

#[test]
fn an_older_build_does_not_lower_the_version() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc); INSERT INTO t VALUES ('{A}')"
    ));
    site.ok("stamp t --at 5 --yes");
    site.refuses("migrate --yes", 3)
        .says("version 5, which is newer than the target, 3");
}

#[test]
fn a_gap_is_named_before_any_write() {
    let site = Site::lines("x\n");
    site.write(
        "migrations/probe.wasm",
        plugin_with_manifest(&manifest("p", "probe", &[(1, 2), (3, 4)])),
    );
    site.refuses("migrate --from 1 --yes", 3)
        .says("a gap from 2 to 3");
}

#[test]
fn a_rebuilt_plugin_is_mentioned_and_not_refused() {
    let site = Site::lines(A);
    site.ok(TO_2);
    assert!(!site.ok("plan").stdout.contains("has changed"));
    site.write(
        "migrations/probe.wasm",
        with_section(
            fs::read(plugin("probe")).unwrap(),
            "built-on",
            "another day",
        ),
    );
    site.ok("migrate --yes")
        .says("The plugin `probe` has changed");
}

/// The benchmark measures this at 300,000 and 3,000,000 rows.
#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_store() {
    let peak = |records: usize| {
        let site = Site::lines(format!("{{\"a\":\"{}\"}}\n", "x".repeat(2000)).repeat(records));
        // `verify` runs after the last record, as a child of the process to be measured.
        let measure = "verify = ['sh', '-c', 'grep VmHWM /proc/$PPID/status; false']";
        site.configure(&format!("{LINES}{measure}"));
        site.ok("inspect");
        let ran = site.run(&format!("{TO_2} --jobs 2")).exits(1);
        ran.stderr
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let (small, large) = (peak(5_000), peak(50_000));
    assert!(large < small * 1.25, "{small} KiB, then {large} KiB");
}

#[test]
fn a_leaking_step_finishes() {
    let site = Site::new("probe", &format!("[limits]\nmemory = '64 MB'\n{LINES}"));
    site.write("data.jsonl", "{\"do\":\"leak\",\"a\":1}\n".repeat(100_000));
    site.ok(TO_2);
    assert!(site.read("data.jsonl") == "{\"do\":\"leak\",\"b\":1}\n".repeat(100_000));
}

#[test]
fn large_integers_keep_every_digit() {
    let rest = r#""id":9007199254740993,"wide":123456789012345678901234567890}"#;
    assert_eq!(
        migrated_line(&format!(r#"{{"a":1,{rest}"#)),
        format!(r#"{{"b":1,{rest}"#)
    );
}

#[test]
fn numbers_keep_their_text() {
    let rest = r#""x":0.9856906946328695,"y":1.50,"z":1E3,"w":-0.0}"#;
    assert_eq!(
        migrated_line(&format!(r#"{{"a":1,{rest}"#)),
        format!(r#"{{"b":1,{rest}"#)
    );
}

#[test]
fn members_keep_their_order() {
    assert_eq!(
        migrated_line(r#"{"zinc":1,"a":2,"moss":{"y":1,"x":2}}"#),
        r#"{"zinc":1,"b":2,"moss":{"y":1,"x":2}}"#
    );
}

#[test]
fn paging_skips_no_row_as_rows_go() {
    let site = Site::table(
        r#"CREATE TABLE t (id INTEGER PRIMARY KEY, doc);
           WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 7000)
           INSERT INTO t SELECT i, iif(i % 2, '{"do":"drop"}', '{"n":0}') FROM n"#,
    );
    site.ok("migrate --from 1 --yes")
        .says("3,500 changed, 0 unchanged, 3,500 dropped");
    assert_eq!(
        site.rows("SELECT doc, count(*) FROM t GROUP BY doc"),
        [r#"{"n":1}|3500"#]
    );
}

#[test]
fn a_new_store_starts_at_the_newest_version() {
    let site = Site::table("CREATE TABLE t (doc)");
    site.ok("migrate --yes").says("stamped at version 3");
    site.sql(r#"INSERT INTO t VALUES ('{"a":1,"n":1}')"#);
    site.refuses("migrate --yes", 0).says("Nothing to do");
}

#[test]
fn only_what_is_due_is_compiled_and_only_once() {
    let site = Site::empty();
    site.configure("[stores.d]\njsonl = 'data.jsonl'");
    site.write("data.jsonl", "x\n");
    for from in 0..10 {
        let manifest = manifest(&format!("p{from}"), "d", &[(from, from + 1)]);
        let plugin = with_section(
            plugin_with_manifest(&manifest),
            "upcaster-manifest",
            &manifest,
        );
        site.write(format!("migrations/{from}.wasm"), plugin);
    }
    fs::create_dir(site.path("cache")).unwrap();
    let compiled_after = |at: u32| {
        for command in [&format!("stamp d --at {at} --yes"), "migrate --yes"] {
            let mut command = site.command(command);
            assert!(
                command
                    .env("UPCASTER_CACHE_DIR", site.path("cache"))
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
        let entries = fs::read_dir(site.path("cache")).unwrap();
        entries
            .map(|entry| entry.unwrap().metadata().unwrap().modified().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(compiled_after(10), []);
    let first = compiled_after(9);
    assert_eq!((first.len(), compiled_after(9)), (1, first));
    assert_eq!(site.read("data.jsonl"), "x!!\n");
}

#[test]
fn a_byte_order_mark_is_no_corruption() {
    assert_eq!(
        migrated_line("\u{feff}{\"a\":1}\r\n{\"a\":2}\r\n"),
        "\u{feff}{\"b\":1}\r\n{\"b\":2}\r\n"
    );
}

#[test]
fn text_that_is_not_utf8_reaches_the_step_exactly() {
    let site = Site::table(
        "CREATE TABLE t (doc TEXT); INSERT INTO t VALUES (CAST(x'7b2261223a22e9227d' AS TEXT))",
    );
    site.run(TO_2)
        .exits(1)
        .says("failed 1: ")
        .says("invalid UTF-8");
    site.configure(&TABLE.replace("'probe'", "'raw'"));
    for (command, end) in [(TO_2, "21"), ("rollback --yes", "")] {
        site.ok(command);
        assert_eq!(
            site.rows("SELECT typeof(doc), hex(doc) FROM t"),
            [format!("text|7B2261223A22E9227D{end}")]
        );
    }
}

#[test]
fn only_null_is_passed_over_and_it_is_counted() {
    let site = Site::new("probe", &TABLE.replace("'probe'", "'raw'"));
    site.sql("CREATE TABLE t (doc TEXT); INSERT INTO t VALUES (NULL), (''), ('0'), ('null')");
    site.ok(TO_2).says("3 changed, 0 unchanged, 1 NULL");
    assert_eq!(site.docs(), ["NULL", "!", "0!", "null!"]);
}

#[test]
fn a_link_survives_and_a_private_file_stays_private() {
    let site = Site::new("probe", LINES);
    site.write("real.jsonl", A);
    fs::set_permissions(site.path("real.jsonl"), Permissions::from_mode(0o600)).unwrap();
    symlink("real.jsonl", site.path("data.jsonl")).unwrap();
    site.ok(TO_2);
    assert!(site.path("data.jsonl").is_symlink());
    let mut copies = site.all_files("");
    copies.retain(|path, _| path.ends_with("real.jsonl"));
    assert!(copies.values().eq([A.as_bytes(), B.as_bytes()]));
    for path in copies.keys() {
        assert_eq!(
            fs::metadata(site.path(path)).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

#[test]
fn a_composite_key_finds_just_its_row() {
    let site = Site::table(
        r#"CREATE TABLE t (zone TEXT, n INT, doc TEXT, PRIMARY KEY (zone, n)) WITHOUT ROWID;
           INSERT INTO t VALUES ('east', 1, '{"a":1}'), ('east', 2, '{"a":2}')"#,
    );
    site.ok(TO_2);
    assert_eq!(
        site.rows("SELECT * FROM t"),
        [r#"east|1|{"b":1}"#, r#"east|2|{"b":2}"#]
    );
}
