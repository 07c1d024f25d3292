//! The library, as an application uses it.

use std::assert_matches;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use upcaster::{
    Cancellation, ErrorKind, FailureKind, Fate, FileStore, Job, Migrator, MigratorBuilder, Mode,
    Progress, Project, Selection, SqliteStore, TriggerChoice, Version, Versioning,
};

use crate::support::{Site, cache, manifest, plugin, plugin_with_manifest, with_section};

pub fn builder(name: &str) -> MigratorBuilder {
    Migrator::builder()
        .plugins(plugin(name))
        .cache(Some(cache()))
}

#[test]
fn the_player_plugin_upcasts_from_many_threads() {
    let migrator = builder("player").build().unwrap();
    migrator.check().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..200 {
                    let new =
                        migrator.upcast("player", 1, br#"{"name":"Ada Lovelace","health":75}"#);
                    assert_eq!(
                        *new.unwrap(),
                        *br#"{"first_name":"Ada","last_name":"Lovelace","health":0.75,"shield":0}"#
                    );
                    let new =
                        migrator.upcast("stats", 1, &[75i32, 200].map(i32::to_le_bytes).concat());
                    assert_eq!(
                        *new.unwrap(),
                        [0.75f32.to_le_bytes(), 200i32.to_le_bytes(), [0; 4]].concat()
                    );
                }
            });
        }
    });
}

#[test]
fn errors_carry_their_data() {
    let migrator = builder("player").build().unwrap();
    let error =
        |domain, from: u64, record: &[u8]| migrator.upcast(domain, from, record).unwrap_err();
    assert_matches!(
        error("player", 9, b"{}").kind(),
        ErrorKind::Newer {
            version: Version::Generation(9),
            target: Version::Generation(3),
            ..
        }
    );
    assert!(
        matches!(error("player", 0, b"{}").kind(), ErrorKind::NoPath { gap, .. } if *gap == [0.into(), 1.into()])
    );
    assert!(
        matches!(error("stats", 1, b"short").kind(), ErrorKind::RecordFailed(f) if f.kind == FailureKind::Size)
    );
    assert!(
        error("players", 1, b"{}")
            .to_string()
            .contains("did you mean `player`?")
    );
    assert_eq!(
        *migrator.upcast("player", 3, b"current").unwrap(),
        *b"current"
    );
}

#[test]
fn a_typed_step_keeps_members_that_its_struct_does_not_name() {
    let migrator = builder("typed").build().unwrap();
    let record = |health, shield| {
        format!(
            r#"{{"id":1,"secret":1.50,"name":"","email":"","guild":"","health":{health},"level":2,"items":[],"position":{{"x":1,"y":2,"z":3,"zone":""}}{shield}}}"#
        )
    };
    let new = migrator
        .upcast("player", 1, record("75", "").as_bytes())
        .unwrap();
    assert_eq!(
        String::from_utf8(new.bytes).unwrap(),
        record("0.75", r#","shield":0"#)
    );
}

#[test]
fn each_record_of_a_batch_gets_its_own_fate() {
    let migrator = builder("probe").build().unwrap();
    let orders = ["lose", "drop", "error", "context", "lose"];
    let records = orders.map(|order| format!(r#"{{"do":"{order}"}}"#));
    let mut fates = Vec::new();
    let keyed = orders
        .iter()
        .zip(&records)
        .map(|(key, record)| (*key, record.as_bytes()));
    let each = |fate: Fate| {
        fates.push(match fate {
            Fate::Migrated(record, losses) => {
                format!("{} bytes, {} lost", record.len(), losses.len())
            }
            Fate::Dropped(_) => "dropped".to_owned(),
            Fate::Failed(failure) => failure.to_string(),
        });
    };
    migrator.upcast_each("probe", 1, keyed, each).unwrap();
    let failed = "error: step probe 1 -> 2: asked to fail";
    assert_eq!(
        fates,
        [
            "13 bytes, 1 lost",
            "dropped",
            failed,
            "61 bytes, 0 lost",
            "13 bytes, 1 lost"
        ]
    );
    // One key for all would give every record the same id.
    assert!(
        migrator
            .upcast("probe", 1, b"{}")
            .unwrap_err()
            .to_string()
            .contains("needs the record's key")
    );
}

#[test]
fn semantic_versions_follow_their_ranges() {
    let migrator = builder("probe").build().unwrap();
    let from = |version: &str| migrator.upcast("app", version.parse::<Version>().unwrap(), b"x");
    assert_eq!(*from("1.4.2").unwrap(), *b"x+2.0+2.1");
    assert_eq!(*from("2.0.7+build").unwrap(), *b"x+2.1");
    assert_matches!(from("0.9.0").unwrap_err().kind(), ErrorKind::NoPath { .. });
    assert_matches!(from("2").unwrap_err().kind(), ErrorKind::Usage(_));
}

#[test]
fn the_applications_connection_comes_back_as_it_was() {
    let site = Site::empty();
    for mut connection in [site.database(), Connection::open_in_memory().unwrap()] {
        let setup = r#"PRAGMA foreign_keys = 0; PRAGMA synchronous = 0; PRAGMA journal_mode = OFF; PRAGMA busy_timeout = 123;
            CREATE TABLE t (doc); INSERT INTO t VALUES ('{"a":1}'), ('{"do":"error"}');
            CREATE TEMP TRIGGER mine BEFORE UPDATE ON t BEGIN SELECT RAISE(ABORT, 'mine'); END"#;
        connection.execute_batch(setup).unwrap();
        let state = |connection: &Connection| -> String {
            let sql = "SELECT format('%s %s %s %s %s', foreign_keys, synchronous, journal_mode, timeout,
                              (SELECT group_concat(sql) FROM sqlite_temp_master))
                       FROM pragma_foreign_keys, pragma_synchronous, pragma_journal_mode, pragma_busy_timeout";
            connection.query_row(sql, [], |row| row.get(0)).unwrap()
        };
        let first = |connection: &Connection| -> String {
            connection
                .query_row("SELECT doc FROM t", [], |row| row.get(0))
                .unwrap()
        };
        let migrator = builder("probe").build().unwrap();
        let adopt = |connection: &mut Connection| {
            let mut store =
                SqliteStore::new(connection, "t", "doc").trigger("mine", TriggerChoice::Skip);
            migrator.adopt("probe", &mut store, 1)
        };
        let before = state(&connection);

        assert_matches!(
            adopt(&mut connection).unwrap_err().kind(),
            ErrorKind::RecordsFailed(_)
        );
        assert_eq!(
            (first(&connection), state(&connection)),
            (r#"{"a":1}"#.into(), before.clone())
        );
        connection
            .execute_batch("BEGIN; DELETE FROM t WHERE rowid = 2")
            .unwrap();
        assert!(
            adopt(&mut connection)
                .unwrap_err()
                .to_string()
                .contains("within a transaction")
        );
        connection.execute_batch("COMMIT").unwrap();
        assert_eq!(adopt(&mut connection).unwrap().counts().changed, 1);
        assert_eq!(
            (first(&connection), state(&connection)),
            (r#"{"b":1}"#.into(), before)
        );
    }
}

#[test]
fn progress_counts_up_and_cancelling_changes_nothing() {
    let content = "{\"a\":1}\n".repeat(30_000);
    let site = Site::lines(&content);
    let open = |cancel_at: u64| {
        let (cancellation, seen) = (Cancellation::default(), Arc::new(Mutex::new(Vec::new())));
        let (canceller, log) = (cancellation.clone(), Arc::clone(&seen));
        let observe = move |event: Progress| {
            if let Progress::Records { done, total, .. } = event {
                log.lock().unwrap().push((done, total));
                if done >= cancel_at {
                    canceller.cancel();
                }
            }
        };
        let project = Project::open(site.path("upcaster.toml")).unwrap();
        let configure = |builder: MigratorBuilder| {
            Ok(builder
                .cache(Some(cache()))
                .cancellation(cancellation)
                .on_progress(observe))
        };
        (project.configure(configure).unwrap(), seen)
    };
    open(u64::MAX)
        .0
        .stamp("lines", &["1".parse().unwrap()])
        .unwrap();
    for cancel_at in [100, 30_000] {
        assert_matches!(
            open(cancel_at).0.migrate().unwrap_err().kind(),
            ErrorKind::Cancelled
        );
        assert!(site.read("data.jsonl") == content);
    }
    let (project, seen) = open(u64::MAX);
    assert_eq!(project.migrate().unwrap().counts().changed, 30_000);
    let seen = seen.lock().unwrap();
    assert!(seen.is_sorted() && seen.len() > 10);
    assert_eq!(seen.last(), Some(&(30_000, 30_000)));
}

#[test]
fn a_version_that_appears_after_the_plan_is_still_refused() {
    let site = Site::table(r#"CREATE TABLE t (doc); INSERT INTO t VALUES ('{"v":1}')"#);
    let migrator = builder("probe").build().unwrap();
    let field = Versioning::field("/v").unwrap();
    let mut store = SqliteStore::open(site.path("data.db"), "t", "doc")
        .unwrap()
        .versioned_by(field);
    let jobs = &mut [Job::new("probe", &mut store)];
    let plan = migrator.plan(jobs).unwrap();
    site.sql(r#"INSERT INTO t VALUES ('{"v":4}')"#);
    let error = migrator.apply(jobs, &plan, Mode::Commit).unwrap_err();
    assert_matches!(error.kind(), ErrorKind::Newer { .. });
    assert_eq!(site.docs(), [r#"{"v":1}"#, r#"{"v":4}"#]);
}

#[test]
fn an_embedded_manifest_saves_compiling_and_must_be_true() {
    let real = manifest("p", "p", &[(1, 2)]);
    for (embedded, is_true) in [(real.clone(), true), (manifest("p", "p", &[(1, 3)]), false)] {
        let compiled = Arc::new(Mutex::new(0));
        let count = Arc::clone(&compiled);
        let migrator = Migrator::builder()
            .plugin_bytes(
                "p",
                with_section(plugin_with_manifest(&real), "upcaster-manifest", &embedded),
            )
            .cache(None)
            .on_progress(move |event| {
                *count.lock().unwrap() += u32::from(matches!(event, Progress::Compiling { .. }))
            })
            .build()
            .unwrap();
        assert_eq!(*compiled.lock().unwrap(), 0);
        match migrator.upcast("p", 1, b"x") {
            Ok(new) => assert!(is_true && *new == *b"x!"),
            Err(error) => assert!(
                !is_true
                    && error
                        .to_string()
                        .contains("differs from what `describe` returns")
            ),
        }
        assert_eq!(*compiled.lock().unwrap(), 1);
    }
}

#[test]
fn an_oversized_manifest_is_refused() {
    let component = with_section(
        plugin_with_manifest("{}"),
        "upcaster-manifest",
        &" ".repeat(5 << 20),
    );
    let error = Migrator::builder()
        .plugin_bytes("big", component)
        .build()
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "plugin big: its manifest is larger than 4 MiB"
    );
}

#[test]
fn a_run_is_traced_without_its_records() {
    let site = Site::empty();
    let log = fs::File::create(site.path("log")).unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    // Set for good, since other tests' threads would otherwise have the events turned off.
    subscriber.with_writer(log).init();
    let migrator = builder("probe").parameter("key", "secret").build().unwrap();
    for name in ["all", "each"] {
        site.write(format!("{name}/one"), r#"{"v":1,"a":"secret"}"#);
        let mut store = FileStore::folder(site.path(name), Selection::all())
            .versioned_by(Versioning::field("/v").unwrap());
        let job = Job::new("probe", &mut store).named(&format!("traced {name}"));
        let job = if name == "each" {
            job.commit_each()
        } else {
            job
        };
        migrator.run(&mut [job], Mode::Commit).unwrap();

        let log = site.read("log");
        let event = format!(r#"committed store="traced {name}" action=Migrate"#);
        assert_eq!(log.matches(&event).count(), 1, "{log}");
        assert!(!log.contains("secret"));
    }
}

/// Runs a plugin with this cache, and returns whether it had to be compiled.
fn compiles(cache: Option<&Path>, name: &str) -> bool {
    let compiled = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&compiled);
    let note = move |event: Progress| {
        flag.fetch_or(
            matches!(event, Progress::Compiling { .. }),
            Ordering::Relaxed,
        );
    };
    let migrator = Migrator::builder()
        .plugin_bytes(name, plugin_with_manifest(&manifest(name, name, &[(1, 2)])))
        .cache(cache.map(Path::to_owned))
        .on_progress(note);
    assert_eq!(
        *migrator.build().unwrap().upcast(name, 1, b"x").unwrap(),
        *b"x!"
    );
    compiled.load(Ordering::Relaxed)
}

#[test]
fn the_cache_is_where_the_application_says_or_nowhere() {
    let site = Site::empty();
    let folder = site.path("not/yet/made");
    assert_eq!([(); 2].map(|()| compiles(None, "p")), [true, true]);
    assert_eq!(
        [(); 2].map(|()| compiles(Some(&folder), "p")),
        [true, false]
    );
    assert!(!site.all_files("not/yet/made").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn a_read_only_cache_is_read() {
    use std::os::unix::fs::PermissionsExt;
    let site = Site::empty();
    let folder = site.path("");
    assert!(compiles(Some(&folder), "shipped"));
    let entries = site.all_files("");
    let set_mode = |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
    for entry in entries.keys() {
        set_mode(&folder.join(entry), 0o444).unwrap();
    }
    set_mode(&folder, 0o555).unwrap();
    let as_another_user = || {
        // Root may write anywhere. This takes that from one thread, and does nothing for other users.
        // SAFETY: it takes an integer, and touches no memory.
        unsafe { libc::setfsuid(65534) };
        assert!(fs::write(folder.join("probe"), "").is_err());
        ["shipped", "new", "new"].map(|name| compiles(Some(&folder), name))
    };
    let compiled = std::thread::scope(|scope| scope.spawn(as_another_user).join().unwrap());
    assert_eq!(compiled, [false, true, true]);
    assert!(site.all_files("") == entries);
    set_mode(&folder, 0o700).unwrap();
}

#[test]
fn a_stamp_is_given_once_and_then_believed() {
    let site = Site::table(r#"CREATE TABLE t (doc); INSERT INTO t VALUES ('{"a":1}')"#);
    let migrator = builder("probe").build().unwrap();
    let store = &mut SqliteStore::open(site.path("data.db"), "t", "doc").unwrap();
    let error = migrator.migrate("probe", store).unwrap_err();
    assert_matches!(error.kind(), ErrorKind::NoStamp);
    migrator.stamp("probe", store, 3).unwrap();
    assert!(migrator.migrate("probe", store).unwrap().stores.is_empty());
    assert!(migrator.adopt("probe", store, 1).unwrap_err().is_refusal());
    assert_eq!(site.docs(), [r#"{"a":1}"#]);
    migrator.stamp("probe", store, 1).unwrap();
    migrator.migrate("probe", store).unwrap();
    assert_eq!(site.docs(), [r#"{"b":1}"#]);
}

#[test]
fn a_project_reads_a_large_plugins_code_only_when_a_step_is_due() {
    let large = |steps: &[(u64, u64)]| {
        let manifest = manifest("p", "t", steps);
        let mut component = plugin_with_manifest(&manifest);
        let padding = format!(r#"(module (@custom "padding" "{}"))"#, " ".repeat(2 << 20));
        let padding = wat::parse_str(padding).unwrap();
        wasm_encoder::ComponentSection::append_to_component(
            &wasm_encoder::RawSection {
                id: 1,
                data: &padding,
            },
            &mut component,
        );
        with_section(component, "upcaster-manifest", &manifest)
    };
    let site = Site::empty();
    site.write(
        "upcaster.toml",
        "plugins = ['p.wasm']\n[stores.t]\njsonl = 'data'",
    );
    site.write("data", "a\n");
    site.write("p.wasm", large(&[(1, 2)]));
    site.ok("stamp t --at 1 --yes");
    let early = Migrator::builder().plugins(site.path("p.wasm")).cache(None);
    let early = early.build().unwrap();
    let project = Project::open(site.path("upcaster.toml")).unwrap();
    let project = project
        .configure(|builder| Ok(builder.cache(None)))
        .unwrap();
    project.migrator().unwrap();

    site.write("p.wasm", large(&[(1, 3)]));
    let error = project.migrate().unwrap_err().to_string();
    assert!(
        error.contains("overwritten after it had been loaded"),
        "{error}"
    );
    assert_eq!(early.upcast("t", 1, b"a").unwrap().bytes, b"a!");

    site.write("p.wasm", &large(&[(1, 2)])[..3 << 19]);
    site.refuses("status", 3).says("cut short");
    site.write("p.wasm", large(&[(1, 2)]));
    site.ok("migrate --yes");
    assert_eq!(site.read("data"), "a!\n");
}
