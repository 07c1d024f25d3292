//! Lost connections, killed backends, waiting, and replicas that start together.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::thread;

use upcaster::{ErrorKind, Job, Mode, PostgresStore, Progress, Versioning};

use super::{DOC, Database, PROBE, SERVER, assert_has, probe, roll_back, to_2, trigger};
use crate::support::{Ran, TO_2};

/// Passes connections on to the server, and cuts the one that sends a chosen request.
struct Relay {
    port: u16,
    plan: Arc<Cut>,
}

#[derive(Default)]
struct Cut {
    /// How many requests go through first.
    after: AtomicIsize,
    /// Whether only requests to commit count.
    at_commit: AtomicBool,
    /// Whether the server still gets that one, so that only the answer is lost.
    is_late: AtomicBool,
}

impl Relay {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, plan) = (
            listener.local_addr().unwrap().port(),
            Arc::new(Cut::default()),
        );
        let shared = Arc::clone(&plan);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let plan = Arc::clone(&shared);
                thread::spawn(move || plan.carry(&client));
            }
        });
        let relay = Self { port, plan };
        relay.cut(isize::MAX, false, false);
        relay
    }

    fn store(&self, db: &Database) -> PostgresStore<'static> {
        let url = db
            .url()
            .replace(&format!(":{}/", SERVER.port), &format!(":{}/", self.port));
        PostgresStore::open(&url, "t", "doc").unwrap()
    }

    /// Returns how many requests the last plan had left.
    fn cut(&self, after: isize, at_commit: bool, is_late: bool) -> isize {
        self.plan.at_commit.store(at_commit, Ordering::SeqCst);
        self.plan.is_late.store(is_late, Ordering::SeqCst);
        self.plan.after.swap(after, Ordering::SeqCst)
    }

    /// Says whether the cut was made.
    fn disarm(&self) -> bool {
        self.cut(isize::MAX, false, false) < 0
    }
}

impl Cut {
    fn carry(&self, mut client: &TcpStream) {
        let mut server = &TcpStream::connect(("127.0.0.1", SERVER.port)).unwrap();
        [client, server]
            .iter()
            .for_each(|side| side.set_nodelay(true).unwrap());
        thread::scope(|scope| {
            scope.spawn(move || {
                let _ = std::io::copy(&mut server, &mut client);
                client.shutdown(Shutdown::Both)
            });
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let request = &buffer[..length];
                let counts =
                    !self.at_commit.load(Ordering::SeqCst) || request.ends_with(b"COMMIT\0");
                let is_cut = counts && self.after.fetch_sub(1, Ordering::SeqCst) == 0;
                if is_cut {
                    let _ = client.shutdown(Shutdown::Both);
                }
                if !is_cut || self.is_late.load(Ordering::SeqCst) {
                    let _ = server.write_all(request);
                }
                if is_cut {
                    break;
                }
            }
            let _ = server.shutdown(Shutdown::Write);
        });
    }
}

fn stamp(db: &Database) -> Vec<String> {
    db.rows("SELECT stamp::json ->> 'version' FROM upcaster.stamps")
}

#[test]
fn a_connection_that_is_lost_at_any_point_leaves_the_table_wholly_old_or_wholly_new() {
    let (db, relay) = (Database::numbered("", 30), Relay::start());
    db.sql(r#"UPDATE t SET doc = '{"do":"drop"}' WHERE id = 7"#);
    let (old, direct) = (db.docs(), &mut db.store());
    to_2(direct).unwrap();
    let new = db.docs();
    roll_back(direct, false).unwrap();
    let store = &mut relay.store(&db);
    let plan = PROBE.plan(&mut [Job::new("probe", store).to(2)]).unwrap();

    for is_rollback in [false, true] {
        let sides = [(&old, "1"), (&new, "2")];
        let [before, after] = if is_rollback {
            [sides[1], sides[0]]
        } else {
            sides
        };
        for point in 0.. {
            db.sql("DELETE FROM upcaster.history WHERE attempt::json ->> 'failure' IS NOT NULL");
            let jobs = &mut [Job::new("probe", store).to(2)];
            let run = PROBE.history(&mut jobs[0]).unwrap().pop();
            relay.cut(point, false, point % 2 == 0);
            let result = match is_rollback {
                false => PROBE.apply(jobs, &plan, Mode::Commit).map(drop),
                true => PROBE.rollback(jobs, &[run], false).map(drop),
            };
            let was_cut = relay.disarm();
            let is_done = result
                .as_ref()
                .is_err_and(|e| matches!(e.kind(), ErrorKind::PartlyDone { .. }));
            let (docs, version) = if result.is_ok() || is_done {
                after
            } else {
                before
            };
            assert_eq!(
                (&db.docs(), stamp(&db)),
                (docs, vec![version.into()]),
                "{point}: {result:?}"
            );
            assert!(was_cut || result.is_ok(), "{point}: {result:?}");
            if version == after.1 {
                assert!(point > 20, "only {point} requests");
                break;
            }
        }
    }
}

#[test]
fn a_commit_that_is_never_answered_is_reported_as_what_it_was() {
    let (db, relay) = (Database::numbered("", 3), Relay::start());
    let (old, store) = (db.docs(), &mut relay.store(&db));
    relay.cut(0, true, false);
    let error = to_2(store).unwrap_err();
    assert!(
        relay.disarm() && matches!(error.kind(), ErrorKind::Storage(_)),
        "{error}"
    );
    assert_eq!(db.docs(), old);

    relay.cut(0, true, true);
    let error = to_2(store).unwrap_err();
    assert!(
        relay.disarm() && matches!(error.kind(), ErrorKind::PartlyDone { .. }),
        "{error}"
    );
    assert_eq!(
        (db.docs()[0].as_str(), stamp(&db)),
        (r#"{"b": 1}"#, vec!["2".into()])
    );
    roll_back(store, false).unwrap();
    assert_eq!(db.docs(), old);
}

#[test]
fn under_commit_each_a_lost_commit_leaves_every_written_row_with_its_original() {
    let (db, relay) = (Database::numbered("", 5000), Relay::start());
    db.sql(r#"UPDATE t SET doc = doc || '{"v":1}'"#);
    let old = db.docs();
    for (commits, is_late) in [(0, true), (1, false), (1, true)] {
        let store = &mut relay
            .store(&db)
            .versioned_by(Versioning::field("/v").unwrap());
        relay.cut(commits, true, is_late);
        let result = PROBE.run(&mut [Job::new("probe", store).commit_each()], Mode::Commit);
        assert!(relay.disarm() && result.is_err());
        assert!(db.docs() != old);
        roll_back(store, false).unwrap();
        assert!(db.docs() == old);
    }
}

#[test]
fn a_killed_backend_changes_nothing_and_is_in_the_history() {
    let db = Arc::new(Database::numbered("", 200));
    let (old, moment) = (db.docs(), Arc::new(AtomicIsize::new(0)));
    let (killer, countdown) = (Arc::clone(&db), Arc::clone(&moment));
    let migrator = probe().on_progress(move |progress: Progress| {
        let is_writing = matches!(progress, Progress::Records { .. } | Progress::Finishing { .. });
        if is_writing && countdown.fetch_sub(1, Ordering::SeqCst) == 0 {
            let ours = "FROM pg_stat_activity WHERE application_name = 'upcaster' AND datname = current_database()";
            killer.sql(&format!("SELECT pg_terminate_backend(pid) {ours}"));
            killer.wait_until(&format!("NOT EXISTS (SELECT {ours})"));
        }
    });
    let (migrator, store) = (migrator.build().unwrap(), &mut db.store());
    let kills = (0..30).take_while(|&point| {
        moment.store(point, Ordering::SeqCst);
        let result = migrator.adopt("probe", store, 1);
        assert_eq!(db.docs() == old, result.is_err(), "{result:?}");
        result.is_err()
    });
    let kills = kills.count();
    assert!((4..30).contains(&kills), "{kills}");
    let history = PROBE.history(&mut Job::new("probe", store)).unwrap();
    assert_eq!(
        history
            .iter()
            .filter(|entry| entry.failure.is_some())
            .count(),
        kills
    );
}

/// Patterns for the last query of a second connection that is waiting for the first.
const IS_READY: &str = "indisprimary|LIMIT";
const HAS_A_PAGE: &str = "FROM .public.[.].t. t";

/// Returns the SQL that finds it.
fn wait_for_reader(db: &Database, last_query: &str) -> String {
    let reader = format!(
        "FROM pg_stat_activity WHERE application_name = 'upcaster' AND datname = current_database()
           AND backend_xid IS NULL AND state = 'idle in transaction' AND query ~ '{last_query}'"
    );
    db.wait_until(&format!("EXISTS (SELECT {reader})"));
    reader
}

#[test]
fn a_second_connection_keeps_the_order_of_the_key_from_page_to_page() {
    // As plain text, which is all that the search path knows, these keys have another order.
    let db = Arc::new(Database::new(
        "",
        r#"CREATE SCHEMA aside; CREATE EXTENSION citext SCHEMA aside;
           CREATE TABLE t (id aside.citext PRIMARY KEY, doc jsonb);
           INSERT INTO t SELECT chr(65 + n % 26 + n / 26 % 2 * 32) || n, '{"a":1}'
           FROM generate_series(1, 56000) n"#,
    ));
    let watcher = Arc::clone(&db);
    let migrator = probe().jobs(NonZero::<usize>::MIN);
    let migrator = migrator.on_progress(move |progress: Progress| match progress {
        Progress::Records { done, .. } if (6000..14_000).contains(&done) => {
            wait_for_reader(&watcher, IS_READY);
        }
        Progress::Records { done, .. } if (14_000..24_000).contains(&done) => {
            wait_for_reader(&watcher, HAS_A_PAGE);
        }
        _ => {}
    });
    let report = migrator.build().unwrap().adopt("probe", &mut db.store(), 1);
    assert_eq!(report.unwrap().counts().records(), 56_000);
    assert_eq!(db.rows("SELECT DISTINCT doc FROM t"), [r#"{"b": 1}"#]);
}

#[test]
fn a_second_connection_reads_ahead_and_the_run_outlives_it() {
    const ROWS: u64 = 56_000;
    let db = Arc::new(Database::numbered("", ROWS as usize));
    let (killer, stage) = (Arc::clone(&db), Arc::new(AtomicIsize::new(0)));
    let reached = Arc::clone(&stage);
    let migrator = probe().jobs(NonZero::<usize>::MIN);
    let migrator = migrator.on_progress(move |progress: Progress| {
        match (progress, stage.load(Ordering::SeqCst)) {
            (Progress::Records { done: 6000.., .. }, 0) => _ = wait_for_reader(&killer, IS_READY),
            (Progress::Records { done: 14_000.., .. }, 1) => {
                let reader = wait_for_reader(&killer, HAS_A_PAGE);
                let kill = format!("SELECT pg_terminate_backend(pid) {reader}");
                assert_eq!(killer.rows(&kill), ["t"]);
            }
            _ => return,
        }
        stage.fetch_add(1, Ordering::SeqCst);
    });
    let (before, store) = (db.docs(), &mut db.store());
    let report = migrator.build().unwrap().adopt("probe", store, 1).unwrap();
    assert_eq!(
        (report.counts().changed, reached.load(Ordering::SeqCst)),
        (ROWS, 2)
    );
    assert_eq!(
        db.rows("SELECT count(*) FROM t WHERE doc = jsonb_build_object('b', id)"),
        [ROWS.to_string()]
    );
    roll_back(store, false).unwrap();
    assert!(db.docs() == before);
}

#[test]
fn replicas_that_start_together_on_a_new_database_migrate_once() {
    let db = Database::numbered("", 50);
    db.sql("UPDATE t SET doc = '{\"v\":2,\"n\":0}'; CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u TABLE t");
    let start = std::sync::Barrier::new(6);
    let migrated: usize = thread::scope(|scope| {
        let replicas = ["t", "u", "t", "u", "t", "u"].map(|table| {
            let (url, start) = (db.url(), &start);
            scope.spawn(move || {
                let store = PostgresStore::open(&url, table, "doc").unwrap();
                let store = &mut store.versioned_by(Versioning::field("/v").unwrap());
                start.wait();
                PROBE.migrate("probe", store).unwrap().stores.len()
            })
        });
        replicas.map(|replica| replica.join().unwrap()).iter().sum()
    });
    assert_eq!(migrated, 2);
    assert_eq!(
        db.rows("SELECT doc FROM t UNION SELECT doc FROM u"),
        [r#"{"n": 1, "v": 3}"#]
    );
}

#[test]
fn waiting_has_an_end_and_ctrl_c_ends_it_sooner() {
    let db = Database::numbered("", 2);
    let (old, mut application) = (db.docs(), db.connect());
    let interrupt = |event: &str| {
        let child = db.command(TO_2).spawn().unwrap();
        db.wait_until(&format!(
            "EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = '{event}')"
        ));
        let process = rustix::process::Pid::from_child(&child);
        rustix::process::kill_process(process, rustix::process::Signal::INT).unwrap();
        Ran::from(child.wait_with_output().unwrap())
            .exits(1)
            .says("cancelled");
        assert_eq!(db.docs(), old);
    };
    application
        .batch_execute("BEGIN; SELECT FROM t FOR UPDATE")
        .unwrap();
    db.set(&format!("{DOC}[limits]\nlock_wait_seconds = 0.1"));
    assert_has(db.run(TO_2).exits(1).stderr, "kept it locked for 0.1 s");
    db.set(DOC);
    interrupt("relation");

    application.batch_execute("ROLLBACK").unwrap();
    db.sql(&trigger(
        "endless",
        "BEFORE UPDATE",
        "PERFORM pg_sleep(1e6); RETURN new",
    ));
    db.set(&format!("{DOC}triggers = {{ endless = 'fire' }}"));
    interrupt("PgSleep");
}
