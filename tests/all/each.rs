//! `commit = "each"`: small commits, beside an application that goes on writing.

use std::assert_matches;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use upcaster::{Cancellation, ErrorKind, Job, Migrator, Mode, Progress, SqliteStore, Versioning};

use crate::support::{FOLDER, LINES, Ran, Site, TABLE, cache, plugin};

const EACH: &str = "commit = 'each'\nversion = { field = '/v' }\n";

fn table(definition: &str, rows: usize) -> Site {
    let site = Site::new("probe", &format!("{TABLE}{EACH}"));
    site.sql(&format!(
        r#"{definition};
        WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < {rows})
        INSERT INTO t (id, doc) SELECT id, '{{"v":1,"a":0,"n":0}}' FROM ids"#
    ));
    site
}

const PLAIN: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT)";

fn folder(files: &[(&str, &str)]) -> Site {
    let site = Site::folder(files);
    site.configure(&format!("{FOLDER}{EACH}"));
    site
}

const MIXED: [&str; 5] = [
    r#"{"v":1,"a":1}"#,
    r#"{"v":1,"do":"error"}"#,
    r#"{"v":9}"#,
    r#"{"v":1,"do":"drop"}"#,
    r#"{"v":2,"n":1}"#,
];
const MIXED_AFTER: [&str; 4] = [r#"{"v":3,"b":1}"#, MIXED[1], MIXED[2], r#"{"v":3,"n":2}"#];

#[test]
fn failing_and_newer_rows_are_left_and_block_no_other() {
    let site = Site::new("probe", &format!("{TABLE}{EACH}"));
    let rows = MIXED.map(|doc| format!("('{doc}')")).join(",");
    site.sql(&format!("{PLAIN}; INSERT INTO t (doc) VALUES {rows}"));
    site.ok("plan").says("newer than the target stays as it is");
    site.refuses("migrate --dry-run", 1).says("2 failed");
    (site.run("migrate --yes").exits(4))
        .says("2 changed, 0 unchanged, 1 dropped, 2 failed")
        .says("asked to fail")
        .says("version 9, which is newer")
        .says("2 records left behind");
    assert_eq!(site.docs(), MIXED_AFTER);

    // With nothing but those left, a run changes nothing and is no run to roll back.
    site.run("migrate --yes").exits(4);
    site.sql(r#"INSERT INTO t VALUES (50, '{"v":3}')"#);
    site.ok("rollback --yes");
    assert_eq!(site.docs(), [&MIXED[..], &[r#"{"v":3}"#]].concat());
}

#[test]
fn failing_and_newer_files_are_left_and_block_no_other() {
    let names = ["0", "1", "2", "3", "deep/4"];
    let site = folder(&names.into_iter().zip(MIXED).collect::<Vec<_>>());
    let before = site.files("data");
    let failures = site.run("migrate --yes --json").exits(4).failures();
    assert_eq!(
        failures.iter().map(|f| &f["key"]).collect::<Vec<_>>(),
        ["1", "2"]
    );
    let after: Vec<_> = site.files("data").into_values().collect();
    assert_eq!(after, MIXED_AFTER.map(str::as_bytes));

    site.write("data/0", r#"{"v":3,"b":"later"}"#);
    site.run("rollback --yes").exits(3).says("0 (edited)");
    site.ok("rollback --yes --force").says("saved in");
    assert_eq!(site.files("data"), before);
}

#[test]
fn a_row_that_the_database_would_alter_is_left_exactly_as_it_was() {
    let settings = format!("{TABLE}commit = 'each'\nversion = {{ column = 'v' }}\ntarget = 2");
    let site = Site::new("probe", &settings);
    site.sql(
        r#"CREATE TABLE t (v, doc NUMERIC);
           INSERT INTO t VALUES (1, '{"do":"text","text":"007"}'), (1, '{"a":1}')"#,
    );
    site.run("migrate --yes")
        .exits(4)
        .says("would store 007 as 7");
    assert_eq!(
        site.rows("SELECT * FROM t"),
        [r#"1|{"do":"text","text":"007"}"#, r#"2|{"b":1}"#]
    );
}

#[test]
fn a_stopped_run_keeps_what_it_did_and_the_next_goes_on() {
    let site = table(PLAIN, 30_000);
    let before = site.docs();
    let stop = Arc::new(AtomicBool::new(false));
    let migrator = (Migrator::builder().plugins(plugin("probe")))
        .cache(Some(cache()))
        .cancellation(Cancellation::from(Arc::clone(&stop)))
        .on_progress(move |event| {
            if matches!(event, Progress::Records { done: 1.., .. }) {
                stop.store(true, Ordering::Relaxed);
            }
        })
        .build()
        .unwrap();
    let store = SqliteStore::open(site.path("data.db"), "t", "doc").unwrap();
    let mut store = store.versioned_by(Versioning::field("/v").unwrap());
    let job = Job::new("probe", &mut store).commit_each();
    let error = migrator.run(&mut [job], Mode::Commit).unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::PartlyDone { .. }),
        "{error}"
    );
    drop(store);

    let is_new = |doc: &&String| *doc == r#"{"v":3,"b":0,"n":1}"#;
    let done = site.docs().iter().filter(is_new).count();
    assert!((1..30_000).contains(&done), "{done}");
    let counts = &site.ok("migrate --yes --json").json()["stores"][0]["counts"];
    assert_eq!(counts["changed"], 30_000 - done);
    assert_eq!(site.docs().iter().filter(is_new).count(), 30_000);
    site.ok("rollback --yes");
    site.ok("rollback --yes");
    assert_eq!(site.docs(), before);
}

/// Runs a migration, and `write` again and again until that has ended. Returns how often.
fn migrate_beside(site: &Site, mut write: impl FnMut(usize)) -> (Ran, usize) {
    let mut child = site.command("migrate --yes --json").spawn().unwrap();
    let mut writes = 0;
    while child.try_wait().unwrap().is_none() {
        write(writes);
        writes += 1;
        std::thread::sleep(Duration::from_micros(300));
    }
    (child.wait_with_output().unwrap().into(), writes)
}

#[test]
fn no_write_to_a_table_is_lost() {
    const ROWS: usize = 20_000;
    for journal in ["wal", "delete"] {
        let site = table(&format!("PRAGMA journal_mode = {journal}; {PLAIN}"), ROWS);
        let application = site.database();
        application.busy_timeout(Duration::from_secs(60)).unwrap();
        application.execute_batch("PRAGMA synchronous = 0").unwrap();
        // It counts its writes in every 50th row, in whichever version it finds them.
        let count = "UPDATE t SET doc = json_set(doc, '$.w', coalesce(doc ->> 'w', 0) + 1) WHERE id % 50 = ?1";
        let (ran, writes) = migrate_beside(&site, |n| {
            application.execute(count, [n as i64 % 50]).unwrap();
            std::thread::sleep(Duration::from_millis(20));
        });
        assert_eq!(ran.exits(0).json()["stores"][0]["counts"]["changed"], ROWS);
        assert_eq!(
            site.rows("SELECT total(doc ->> 'w'), sum(doc ->> 'v' = 3 AND doc ->> 'n' = 1) FROM t"),
            [format!("{}.0|{ROWS}", writes * ROWS / 50)]
        );
    }
}

#[test]
fn no_write_to_a_folder_is_lost() {
    const FILES: usize = 400;
    let site = folder(&[]);
    let name = |n: usize| format!("data/{}.json", n % FILES);
    (0..FILES).for_each(|n| site.write(name(n), r#"{"v":1,"a":0,"n":0}"#));
    // An old program saves each file once: by a rename, or in place.
    let (ran, writes) = migrate_beside(&site, |n| {
        let content = r#"{"v":1,"a":0,"n":0,"saved":true}"#;
        match n % 2 {
            _ if n >= FILES => {}
            0 => {
                fs::write(site.path("draft"), content).unwrap();
                fs::rename(site.path("draft"), site.path(name(n))).unwrap();
            }
            _ => fs::write(site.path(name(n)), content).unwrap(),
        }
        std::thread::sleep(Duration::from_millis(1));
    });
    // A file that is read while it is being written in place fails, and is left.
    assert_matches!(ran.status, Some(0 | 4), "{ran:?}");
    site.ok("migrate --yes");
    for n in 0..FILES {
        let record: Value = serde_json::from_str(&site.read(name(n))).unwrap();
        assert_eq!((&record["v"], &record["n"]), (&3.into(), &1.into()));
        assert_eq!(record["saved"] == true, n < writes, "{n} of {writes}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_held_open_is_left_until_it_is_closed() {
    let site = folder(&[("held", MIXED[0]), ("other", MIXED[0])]);
    let held = (fs::File::options()
        .append(true)
        .open(site.path("data/held")))
    .unwrap();
    site.run("migrate --yes")
        .exits(4)
        .says("held: the application keeps writing it");
    assert_eq!(
        [site.read("data/held"), site.read("data/other")],
        [MIXED[0], MIXED_AFTER[0]]
    );
    crate::support::close(held, &site.path("data/held"));
    site.ok("migrate --yes").says("1 changed");
    site.ok("rollback --yes");
    site.ok("rollback --yes");
    assert_eq!(
        [site.read("data/held"), site.read("data/other")],
        [MIXED[0]; 2]
    );
}

#[test]
fn a_newer_claim_holds_back_only_its_own_folder() {
    let site = folder(&[
        ("future/level", "not even JSON"),
        ("future/meta", r#"{"min":7}"#),
        ("old/level", MIXED[0]),
        ("shared/bad", MIXED[1]),
        ("shared/newer", MIXED[2]),
        ("shared/good", MIXED[0]),
    ]);
    site.configure(&format!(
        "{FOLDER}{EACH}min_generation = {{ file = 'meta', field = '/min' }}"
    ));
    let before = site.files("data");
    (site.run("migrate --yes").exits(4)).says("future/meta says that it needs generation 7");
    assert_eq!(site.read("data/old/level"), MIXED_AFTER[0]);
    let claims = ["future", "old", "shared"].map(|name| site.read(format!("data/{name}/meta")));
    assert_eq!(claims, [r#"{"min":7}"#, "{\"min\":3}\n", "{\"min\":9}\n"]);
    site.ok("rollback --yes");
    assert_eq!(site.files("data"), before);
}

#[test]
fn it_is_refused_where_it_cannot_work() {
    let site = Site::lines(MIXED[0]);
    site.write("data/a", MIXED[0]);
    for (settings, cause) in [
        (format!("{LINES}{EACH}"), "is for tables and folders"),
        (
            format!("{FOLDER}commit = 'each'"),
            "set the store's `version`",
        ),
        (
            format!("{FOLDER}{EACH}verify = ['true']"),
            "`verify` needs all records",
        ),
    ] {
        site.configure(&settings);
        site.refuses("migrate --yes", 2).says(cause);
    }
}
