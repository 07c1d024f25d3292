//! Records in redb tables, through the command and on an application's own database.

use std::fs;
use std::time::Duration;

use redb::{Database, ReadOnlyDatabase, ReadableDatabase, ReadableTable, Table, TableDefinition};
use upcaster::{Migrator, RedbKey, RedbStore, RedbValue};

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
    site.refuses(TO_2, 1).says("data.redb");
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
}

#[test]
fn a_damaged_database_is_an_error() {
    let site = Site::new("probe", STORE);
    fill(&site, "t", &[OLD; 5000]);
    let mut bytes = fs::read(site.path(FILE)).unwrap();
    let place = bytes
        .windows(OLD.len())
        .position(|part| part == OLD.as_bytes())
        .unwrap();
    bytes[place / 4096 * 4096..][..4096].fill(0xff);
    site.write(FILE, bytes);
    site.run(TO_2).exits(1).says("data.redb");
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
    let builder = Migrator::builder().cache(Some(cache()));
    let migrator = builder.plugins(plugin("probe")).build().unwrap();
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

#[test]
fn a_killed_run_leaves_the_table_wholly_old_or_wholly_new() {
    const RECORDS: usize = 20_000;
    let site = Site::new("probe", STORE);
    fill(&site, "t", &[OLD; RECORDS]);
    site.ok("stamp t --at 1 --yes");
    // Each run is killed later than the last, until one gets through.
    for patience in (0..).map(|round| Duration::from_secs_f64(0.005 * 1.4_f64.powi(round))) {
        let mut run = site.command("migrate --to 2 --yes").spawn().unwrap();
        std::thread::sleep(patience);
        run.kill().unwrap();
        run.wait().unwrap();
        let is_done = site.ok("status").stdout.contains("version 2");
        assert!(records(&site, "t") == [if is_done { NEW } else { OLD }; RECORDS]);
        if is_done {
            break;
        }
        assert!(patience.as_secs() < 120, "no run gets through");
    }
    site.ok("rollback --yes");
    assert!(records(&site, "t") == [OLD; RECORDS]);
}
