//! Records in redb tables, through the command and on an application's own database.

use std::fs;
use std::sync::{Arc, OnceLock};

use redb::{
    Database, ReadOnlyDatabase, ReadableDatabase, ReadableTable, ReadableTableMetadata, Table,
    TableDefinition,
};
use upcaster::{
    Job, MigratorBuilder, Mode, Progress, Project, RedbKey, RedbStore, RedbValue, Request,
    Versioning,
};

use crate::library::builder;
use crate::support::{Site, TO_2, cache, plugin};

pub const FILE: &str = "data.redb";
const STORE: &str = "[stores.t]\ndomain = 'probe'\nredb = 'data.redb'\n";
const OLD: &str = r#"{"a":1}"#;
const NEW: &str = r#"{"b":1}"#;
const DROPPED: &str = r#"{"do":"drop"}"#;

pub fn change<K: redb::Key + 'static, V: redb::Value + 'static>(
    site: &Site,
    table: &str,
    change: impl FnOnce(&mut Table<K, V>),
) {
    let database = Database::create(site.path(FILE)).unwrap();
    let writer = database.begin_write().unwrap();
    change(&mut writer.open_table(TableDefinition::new(table)).unwrap());
    writer.commit().unwrap();
}

pub fn entries<K: RedbKey, V: RedbValue>(site: &Site, table: &str) -> Vec<(String, String)> {
    let database = ReadOnlyDatabase::open(site.path(FILE)).unwrap();
    let snapshot = database.begin_read().unwrap();
    let table = snapshot
        .open_table(TableDefinition::<K, V>::new(table))
        .unwrap();
    let entries = table.iter().unwrap().map(Result::unwrap);
    let text = |record: &[u8]| String::from_utf8_lossy(record).into_owned();
    entries
        .map(|(key, value)| (K::name(key.value()), text(V::record(&value.value()))))
        .collect()
}

fn fill(site: &Site, table: &str, records: &[&str]) {
    change::<u64, &str>(site, table, |table| {
        for (key, record) in (0..).zip(records) {
            table.insert(key, record).unwrap();
        }
    });
}

fn records(site: &Site, table: &str) -> Vec<String> {
    let entries = entries::<u64, &str>(site, table);
    entries.into_iter().map(|(_, record)| record).collect()
}

fn migrates_and_rolls_back<K: RedbKey, V: RedbValue>(keys: [K::SelfType<'_>; 2], name: &str) {
    let site = Site::new("probe", STORE);
    change::<K, V>(&site, "t", |table| {
        for (key, record) in keys.iter().zip([OLD, DROPPED]) {
            table
                .insert(key, V::holding(record.as_bytes()).unwrap())
                .unwrap();
        }
    });
    let before = entries::<K, V>(&site, "t");
    site.refuses("plan --from 1", 0);
    site.refuses("migrate --from 1 --dry-run", 0);
    site.ok(TO_2);
    assert_eq!(entries::<K, V>(&site, "t"), [(name.into(), NEW.into())]);
    site.refuses("migrate --to 2 --yes", 0);
    site.ok("rollback --yes");
    assert_eq!(entries::<K, V>(&site, "t"), before);
}

#[test]
fn keys_of_every_kind_migrate_and_roll_back() {
    migrates_and_rolls_back::<&[u8], &[u8]>([b"\xff\0", b""], "ff00");
    migrates_and_rolls_back::<&str, Vec<u8>>(["", "é\n"], "");
    migrates_and_rolls_back::<String, String>(["b".into(), "a".into()], "b");
    migrates_and_rolls_back::<i64, &str>([-1, 1], "-1");
    migrates_and_rolls_back::<u128, &[u8]>([u128::MAX, 0], &u128::MAX.to_string());
}

#[test]
fn changes_of_any_density_reach_just_their_own_records() {
    let kept = r#"{"do":"keep"}"#;
    let mut random = fastrand::Rng::with_seed(1);
    let mut old = Vec::new();
    while old.len() < 6000 {
        let length = 1 << random.usize(..9);
        old.extend(vec![
            [OLD, kept, DROPPED][random.usize(..3)];
            random.usize(1..=length)
        ]);
    }
    let site = Site::new("probe", STORE);
    fill(&site, "t", &old);
    let before = entries::<u64, &str>(&site, "t");
    let expected = before.iter().filter(|(_, record)| record != DROPPED);
    let expected = expected.map(|(key, record)| (key.clone(), record.replace(OLD, NEW)));
    site.ok(TO_2);
    assert!(expected.eq(entries::<u64, &str>(&site, "t")));
    site.ok("rollback --yes");
    assert!(entries::<u64, &str>(&site, "t") == before);
}

#[test]
fn records_that_grow_leave_their_pages_full() {
    let site = Site::new("player", &STORE.replace("probe", "player"));
    fill(
        &site,
        "t",
        &[r#"{"name":"Ada Lovelace","health":75}"#; 20_000],
    );
    site.ok("migrate --from 1 --yes");
    let database = ReadOnlyDatabase::open(site.path(FILE)).unwrap();
    let table = TableDefinition::<u64, &str>::new("t");
    let stats = database
        .begin_read()
        .unwrap()
        .open_table(table)
        .unwrap()
        .stats()
        .unwrap();
    assert!(
        stats.fragmented_bytes() < stats.stored_bytes() / 5,
        "{stats:?}"
    );
}

#[test]
fn tables_of_one_database_commit_together() {
    let site = Site::new("probe", &format!("{STORE}{}", STORE.replace(".t]", ".u]")));
    fill(&site, "t", &[OLD]);
    fill(&site, "u", &[OLD, r#"{"do":"error"}"#]);
    site.run(TO_2).exits(1).says("asked to fail");
    assert_eq!([&records(&site, "t")[0], &records(&site, "u")[0]], [OLD; 2]);
    fill(&site, "u", &[OLD, OLD]);
    site.ok(TO_2);
    assert_eq!(
        [records(&site, "t"), records(&site, "u")].concat(),
        [NEW; 3]
    );
}

#[test]
fn a_table_of_strings_takes_only_text() {
    let site = Site::new("player", &STORE.replace("probe", "stats"));
    // The step makes the float 0.75 of these bytes, and then 0.01, which is no text.
    let old = ["K\0\0\0mana", "\x01\0\0\0mana"];
    fill(&site, "t", &old);
    site.run(TO_2).exits(1).says("1 of 2").says("not UTF-8");
    assert_eq!(records(&site, "t"), old);
}

#[test]
fn what_cannot_be_a_store_is_refused_with_nothing_written() {
    let site = Site::new("probe", STORE);
    site.write(FILE, "SQLite format 3\0".repeat(500));
    site.refuses(TO_2, 1)
        .says("data.redb: it is not a redb database");
    site.write(FILE, "");
    site.refuses(TO_2, 1)
        .says("data.redb: it is not a redb database");
    fs::remove_file(site.path(FILE)).unwrap();
    fill(&site, "tt", &[OLD]);
    site.refuses(TO_2, 2).says("no table `t`").says("`tt`");
    site.configure(&format!("{STORE}optional = true"));
    site.refuses(TO_2, 0);
    change::<u64, u64>(&site, "t", |_| ());
    site.refuses(TO_2, 2).says("`t` maps `u64` to `u64`");
    site.configure(&format!(
        "{STORE}table = 'tt'\nversion = {{ column = 'v' }}"
    ));
    site.refuses("migrate --yes", 2).says("column");

    let database = Database::open(site.path(FILE)).unwrap();
    let writer = database.begin_write().unwrap();
    let tags = redb::MultimapTableDefinition::<u64, &str>::new("tags");
    writer.open_multimap_table(tags).unwrap();
    writer.commit().unwrap();
    drop(database);
    site.configure(&format!("{STORE}table = 'tags'"));
    site.refuses(TO_2, 2).says("`tags` is a multimap");
}

#[test]
fn init_finds_the_tables_that_hold_records() {
    let site = Site::empty();
    fill(&site, "save games", &[r#"{"v":1,"a":1}"#]);
    fill(&site, "names", &["Ada"]);
    fill(&site, "empty", &[]);
    change::<&str, &[u8]>(&site, "blobs", |table| {
        table.insert("one", &b"\xff"[..]).unwrap();
    });
    change::<u64, u64>(&site, "counters", |table| {
        table.insert(1, 1).unwrap();
    });
    let application = Database::open(site.path(FILE)).unwrap();
    site.refuses("init", 1).says("open for writing");
    drop(application);

    let before = fs::read(site.path(FILE)).unwrap();
    site.ok("init");
    assert!(fs::read(site.path(FILE)).unwrap() == before);
    let written = site.read("upcaster.toml");
    let expected = toml::toml! {
        blobs = { domain = "blobs", redb = "data.redb", table = "blobs" }
        save_games = { domain = "save_games", redb = "data.redb", table = "save games", version = { field = "/v" } }
    };
    let stores = &written.parse::<toml::Table>().unwrap()["stores"];
    assert_eq!(stores.as_table(), Some(&expected));

    site.write("migrations/probe.wasm", fs::read(plugin("probe")).unwrap());
    site.write(
        "upcaster.toml",
        written.replace("\"save_games\"", "'probe'"),
    );
    site.ok("migrate save_games --to 2 --yes");
    assert_eq!(records(&site, "save games"), [r#"{"v":2,"b":1}"#]);
}

#[test]
fn a_damaged_database_is_an_error() {
    let site = Site::new("probe", STORE);
    fill(&site, "t", &[OLD; 5000]);
    let sound = fs::read(site.path(FILE)).unwrap();
    let place = memchr::memmem::find(&sound, OLD.as_bytes()).unwrap();
    let damages: [fn(&mut Vec<u8>, usize); _] = [
        // Unchecked, redb panics on the first, and hands out a wrong record after the second.
        |bytes, place| bytes[place / 4096 * 4096..][..4096].fill(0xff),
        |bytes, place| bytes[place + 5] = b'2',
        |bytes, place| bytes.truncate(place),
    ];
    let configure = |builder: MigratorBuilder| Ok(builder.cache(Some(cache())));
    let project = Project::open(site.path("upcaster.toml")).unwrap();
    let project = project.configure(configure).unwrap();
    let request = Request {
        from: vec!["1".parse().unwrap()],
        ..Request::default()
    };
    for damage in damages {
        site.write(FILE, &sound);
        let plan = project.plan(&request).unwrap();
        let mut bytes = sound.clone();
        damage(&mut bytes, place);
        site.write("damaged", bytes);
        fs::rename(site.path("damaged"), site.path(FILE)).unwrap();

        for command in ["status", "history", TO_2] {
            let ran = site.run(command).exits(1);
            ran.says("data.redb: the database is damaged")
                .says("backup");
        }
        // It passed the check for the plan, but has changed since.
        let error = project.apply(&plan, Mode::Commit).unwrap_err();
        assert!(error.to_string().contains("is damaged"), "{error}");
    }
}

#[test]
fn two_stores_that_would_wait_for_each_other_are_refused() {
    let site = Site::empty();
    ["t", "u"]
        .iter()
        .for_each(|table| fill(&site, table, &[OLD]));
    let migrator = builder("probe").build().unwrap();
    let both = |one: &mut RedbStore, other: &mut RedbStore| {
        let jobs = [Job::new("probe", one), Job::new("probe", other)];
        migrator.run(&mut jobs.map(|job| job.from(1).to(2)), Mode::Commit)
    };
    let database = Database::open(site.path(FILE)).unwrap();
    let table = TableDefinition::<u64, &str>::new;
    let store = |name| RedbStore::new(&database, site.path(FILE), table(name)).unwrap();
    let (mut t, mut u) = (store("t"), store("u"));
    let error = both(&mut t, &mut u).unwrap_err();
    assert!(error.to_string().contains("RedbStore::sibling"), "{error}");
    u = t.sibling(table("u"));
    assert_eq!(both(&mut t, &mut u).unwrap().counts().changed, 2);
}

#[test]
fn committing_each_record_loses_none_of_the_applications_writes() {
    const TABLE: TableDefinition<u64, &str> = TableDefinition::new("t");
    const RECORDS: usize = 10_000;
    let record = |version, member, value| format!(r#"{{"v":{version},"{member}":{value}}}"#);
    let site = Site::empty();
    fill(&site, "t", &[&*record(1, "a", 1); RECORDS]);
    let database = Arc::new(Database::open(site.path(FILE)).unwrap());

    // After the first commit, when the records that follow have been read and not yet written.
    let (application, written) = (Arc::clone(&database), Arc::new(OnceLock::new()));
    let first_written = Arc::clone(&written);
    let write = move |event: Progress| {
        if let Progress::Records { done, .. } = event
            && first_written.set(done).is_ok()
        {
            let writer = application.begin_write().unwrap();
            let mut table = writer.open_table(TABLE).unwrap();
            table.insert(done, &*record(1, "a", 7)).unwrap();
            table.remove(done + 1).unwrap();
            drop(table);
            writer.commit().unwrap();
        }
    };
    let migrator = builder("probe").on_progress(write).build().unwrap();
    let store = RedbStore::new(&database, site.path(FILE), TABLE).unwrap();
    let mut store = store.versioned_by(Versioning::field("/v").unwrap());
    let jobs = &mut [Job::new("probe", &mut store).to(2).commit_each()];
    let expect = |version, member| {
        let mut expected = vec![record(version, member, 1); RECORDS - 1];
        expected[*written.get().unwrap() as usize] = record(version, member, 7);
        let table = database.begin_read().unwrap().open_table(TABLE).unwrap();
        let entries = table.iter().unwrap();
        assert!(
            entries
                .map(|entry| entry.unwrap().1.value().to_owned())
                .eq(expected)
        );
    };
    migrator.run(jobs, Mode::Commit).unwrap();
    expect(2, "b");
    let run = migrator.last_run(jobs).unwrap();
    migrator.rollback(jobs, &run, false).unwrap();
    expect(1, "a");
}

#[test]
fn a_database_in_use_is_waited_for() {
    let site = Site::new(
        "probe",
        &format!("[limits]\nlock_wait_seconds = 0.1\n{STORE}"),
    );
    fill(&site, "t", &[OLD]);
    let _application = Database::open(site.path(FILE)).unwrap();
    site.run(TO_2).exits(1).says("locked");
}

#[test]
fn an_application_lends_its_database_from_the_first_install_on() {
    const TABLE: TableDefinition<u8, &str> = TableDefinition::new("t");
    let site = Site::empty();
    let database = Database::create(site.path(FILE)).unwrap();
    let migrator = builder("probe").build().unwrap();
    let store = || RedbStore::new(&database, site.path(FILE), TABLE).unwrap();
    migrator.migrate("probe", &mut store()).unwrap();

    let writer = database.begin_write().unwrap();
    writer.open_table(TABLE).unwrap().insert(1, OLD).unwrap();
    writer.commit().unwrap();
    // The first run stamped it as current, so this record is not taken for an old one.
    migrator.migrate("probe", &mut store()).unwrap();
    let wrong = TableDefinition::<u64, &str>::new("t");
    let error = migrator
        .migrate("probe", &mut store().sibling(wrong))
        .unwrap_err();
    assert!(error.to_string().contains("maps `u8` to `&str`"), "{error}");
    drop(database);
    assert_eq!(entries::<u8, &str>(&site, "t"), [("1".into(), OLD.into())]);
}
