//! `commit = "each"`: small commits, beside an application that goes on writing.

use std::assert_matches;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use upcaster::{
    ErrorKind, Job, Mode, PostgresStore, Progress, Report, Result, TriggerChoice, Versioning,
};

use super::{DOC, Database, PLAIN, PROBE, assert_has, probe, roll_back, trigger};

fn table(rows: usize) -> Database {
    let db = Database::numbered("", rows);
    db.sql(r#"UPDATE t SET doc = '{"v":1,"a":0,"count":0}'"#);
    db
}

fn each(migrator: &upcaster::Migrator, store: PostgresStore) -> Result<Report> {
    let store = &mut store.versioned_by(Versioning::field("/v").unwrap());
    migrator.run(&mut [Job::new("probe", store).commit_each()], Mode::Commit)
}

#[test]
fn no_write_is_lost_and_every_row_ends_current() {
    const ROWS: i32 = 9000;
    let (db, is_done) = (table(ROWS as usize), AtomicBool::new(false));
    let write = |seed| {
        let (mut client, mut random, mut writes) =
            (db.connect(), fastrand::Rng::with_seed(seed), 0);
        let add = "UPDATE t SET doc = jsonb_set(doc, '{count}', to_jsonb((doc -> 'count')::int + 1)) WHERE id";
        while !is_done.load(Ordering::SeqCst) {
            // Against the order of the run, so that their locks cross. Each writer has its own rows.
            let low = random.i32(0..ROWS / 2 - 200) * 2 + 1 + seed as i32;
            let high = low + 2 * random.i32(1..200);
            let both = format!("{add} = {high}; SELECT pg_sleep(0.001); {add} = {low}");
            client.batch_execute(&both).unwrap();
            writes += 2;
        }
        writes
    };
    let (report, writes) = thread::scope(|scope| {
        let writers = [0, 1].map(|seed| scope.spawn(move || write(seed)));
        db.wait_until("EXISTS (SELECT FROM t WHERE doc -> 'count' <> '0')");
        let report = each(&PROBE, db.store());
        is_done.store(true, Ordering::SeqCst);
        (
            report,
            writers
                .map(|writer| writer.join().unwrap())
                .iter()
                .sum::<i32>(),
        )
    });
    assert_eq!(report.unwrap().counts().changed, ROWS as u64);
    let totals =
        "SELECT sum((doc -> 'count')::int), count(*) FROM t WHERE doc @> '{\"v\":3,\"b\":0}'";
    assert_eq!(db.rows(totals), [format!("{writes}|{ROWS}")]);
}

#[test]
fn a_row_that_the_application_holds_is_migrated_as_it_leaves_it() {
    let db = table(3);
    let mut application = db.connect();
    let edits =
        r#"BEGIN; UPDATE t SET doc = '{"v":2,"n":5}' WHERE id = 2; DELETE FROM t WHERE id = 3"#;
    application.batch_execute(edits).unwrap();
    let application = std::sync::Mutex::new(Some(application));
    let migrator = probe().on_progress(move |progress: Progress| {
        if let Progress::Waiting { .. } = progress
            && let Some(mut application) = application.lock().unwrap().take()
        {
            // The run holds none of its rows while it waits.
            let last = "SELECT FROM t WHERE id = 1 FOR UPDATE NOWAIT; COMMIT";
            application.batch_execute(last).unwrap();
        }
    });
    each(&migrator.build().unwrap(), db.store()).unwrap();
    assert_eq!(
        db.docs(),
        [r#"{"b": 0, "v": 3, "count": 0}"#, r#"{"n": 6, "v": 3}"#]
    );
    roll_back(&mut db.store(), false).unwrap();
    assert_eq!(
        db.docs(),
        [r#"{"a": 0, "v": 1, "count": 0}"#, r#"{"n": 5, "v": 2}"#]
    );
}

#[test]
fn old_rows_that_are_written_behind_the_run_end_current_too() {
    let db = table(3);
    db.sql(r#"INSERT INTO t VALUES (4, '{"v":3}'), (5, NULL)"#);
    let application = std::sync::Mutex::new(Some(db.connect()));
    let migrator = probe().on_progress(move |progress: Progress| {
        if let Progress::Records { done: 4.., .. } = progress
            && let Some(mut application) = application.lock().unwrap().take()
        {
            let old = r#"INSERT INTO t VALUES (0, '{"v":1,"a":7}')"#;
            application.batch_execute(old).unwrap();
        }
    });
    let report = each(&migrator.build().unwrap(), db.store()).unwrap();
    assert_eq!(
        report.counts().to_string(),
        "4 changed, 1 unchanged, 1 NULL"
    );
    assert_eq!(db.docs()[0], r#"{"b": 7, "v": 3}"#);
    roll_back(&mut db.store(), false).unwrap();
    assert_eq!(db.docs()[0], r#"{"a": 7, "v": 1}"#);
}

/// Has an old program write row 1 anew, up to this many times, whenever it finds it migrated.
fn beside_an_old_program(db: &Database, writes: i32) -> Result<Report> {
    let application = std::sync::Mutex::new(db.connect());
    let migrator = probe().on_progress(move |progress: Progress| {
        if let Progress::Records { .. } = progress {
            let old = format!(
                "UPDATE t SET doc = jsonb_build_object('v', 1, 'a', (doc -> 'b')::int + 1)
                 WHERE id = 1 AND (doc -> 'b')::int < {writes}"
            );
            application.lock().unwrap().batch_execute(&old).unwrap();
        }
    });
    each(&migrator.build().unwrap(), db.store())
}

#[test]
fn a_row_that_was_migrated_again_rolls_back_to_the_last_write() {
    let db = table(2);
    beside_an_old_program(&db, 2).unwrap();
    assert_eq!(db.docs()[0], r#"{"b": 2, "v": 3}"#);
    roll_back(&mut db.store(), false).unwrap();
    assert_eq!(
        db.docs(),
        [r#"{"a": 2, "v": 1}"#, r#"{"a": 0, "v": 1, "count": 0}"#]
    );
}

#[test]
fn an_old_program_that_never_stops_is_reported() {
    let db = table(2);
    let error = beside_an_old_program(&db, i32::MAX).unwrap_err();
    assert_matches!(error.kind(), ErrorKind::LeftBehind(_));
    assert_has(
        error,
        "1: a program keeps writing records in an old version",
    );
    assert_eq!(db.rows("SELECT doc -> 'v' FROM t ORDER BY id"), ["1", "3"]);
    each(&PROBE, db.store()).unwrap();
    assert_eq!(db.rows("SELECT DISTINCT doc -> 'v' FROM t"), ["3"]);
}

#[test]
fn failing_and_newer_rows_are_left_and_block_no_other() {
    let settings =
        format!("{DOC}commit = 'each'\nversion = {{ field = '/v' }}\ntriggers = {{ no = 'skip' }}");
    let db = Database::new(&settings, PLAIN);
    db.sql(
        r#"ALTER TABLE t ADD CHECK (doc -> 'b' <> '5');
           INSERT INTO t VALUES (1, '{"v":1,"a":1}'), (2, '{"v":1,"do":"error"}'), (3, '{"v":9}'),
                                (4, '{"v":1,"do":"drop"}'), (5, '{"v":1,"a":5}')"#,
    );
    db.sql(&trigger("no", "BEFORE UPDATE", "RAISE 'no'"));
    let (before, old) = (db.everything(), db.docs());
    let ran = db.run("migrate --yes --json").exits(4);
    assert_eq!(
        Vec::from_iter(ran.failures().iter().map(|f| &f["key"])),
        ["2", "3", "5"]
    );
    assert_eq!(
        db.docs(),
        [r#"{"b": 1, "v": 3}"#, &old[1], &old[2], &old[4]]
    );
    db.ok("rollback --yes");
    assert_eq!(db.everything(), before);
}

#[test]
fn whole_rows_commit_each_and_a_lent_connection_keeps_no_lock() {
    let db = Database::new(
        "",
        "CREATE TABLE t (id int PRIMARY KEY, v int, n int);
         INSERT INTO t SELECT id, 2, id FROM generate_series(1, 50) id",
    );
    let (before, mut client) = (db.everything(), db.connect());
    let store = PostgresStore::rows(&mut client, "t").trigger("absent", TriggerChoice::Skip);
    each(&PROBE, store).unwrap();
    assert_eq!(db.rows("SELECT DISTINCT v, n - id FROM t"), ["3|1"]);
    roll_back(&mut db.row_store(), false).unwrap();
    assert_eq!(db.everything(), before);

    let store = db.row_store().verify_sql("SELECT 1");
    assert_has(each(&PROBE, store).unwrap_err(), "remove one of the two");
}
