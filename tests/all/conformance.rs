//! Every store through the one conformance suite, a store of a user's own among them.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use upcaster::store::conformance::{Fixture, check};
use upcaster::store::{
    Batch, Change, Changes, Opening, PrivateFolder, Receipt, Record, Stamp, Store,
};
use upcaster::{Attempt, FileStore, RedbStore, Result, Selection, SqliteStore};

use crate::redb_tables;
use crate::support::Site;

struct Table(Site);

impl Fixture for Table {
    fn open(&self) -> Box<dyn Store + '_> {
        Box::new(SqliteStore::open(self.0.path("data.db"), "t", "doc").unwrap())
    }

    fn add(&self, records: &[String]) {
        let insert = |record| {
            format!(
                "UPDATE counter SET n = n + 1; INSERT INTO t (n, doc) SELECT n, '{record}' FROM counter;"
            )
        };
        self.0.sql(&format!(
            "BEGIN; {} COMMIT",
            records.iter().map(insert).collect::<String>()
        ));
    }

    fn edit(&self, old: &str, new: Option<&str>) {
        self.0.sql(&match new {
            Some(new) => format!("UPDATE t SET doc = '{new}' WHERE doc = '{old}'"),
            None => format!("DELETE FROM t WHERE doc = '{old}'"),
        });
    }

    fn records(&self) -> Vec<String> {
        self.0.rows("SELECT doc FROM t ORDER BY n")
    }
}

fn check_table(schema: &str) {
    check(|| {
        let site = Site::empty();
        site.sql(&format!(
            "{schema}; CREATE TABLE counter (n); INSERT INTO counter VALUES (0)"
        ));
        Table(site)
    });
}

#[test]
fn sqlite() {
    check_table("CREATE TABLE t (n INTEGER PRIMARY KEY, doc TEXT)");
}

#[test]
fn sqlite_with_a_write_ahead_log_and_no_key() {
    check_table("PRAGMA journal_mode = WAL; CREATE TABLE t (n, doc)");
}

#[test]
fn sqlite_without_rowid() {
    check_table(
        "CREATE TABLE t (zone DEFAULT 'a', n, doc, PRIMARY KEY (zone, n DESC)) WITHOUT ROWID",
    );
}

struct Redb(Site, AtomicUsize);

impl Fixture for Redb {
    fn open(&self) -> Box<dyn Store + '_> {
        Box::new(RedbStore::open(self.0.path(redb_tables::FILE), "t").unwrap())
    }

    fn add(&self, records: &[String]) {
        redb_tables::change::<u64, &str>(&self.0, "t", |table| {
            for record in records {
                let key = self.1.fetch_add(1, Ordering::Relaxed) as u64;
                table.insert(key, &**record).unwrap();
            }
        });
    }

    fn edit(&self, old: &str, new: Option<&str>) {
        redb_tables::change::<u64, &str>(&self.0, "t", |table| {
            let removed = table.extract_if(.., |_, record| record == old).unwrap();
            let keys: Vec<_> = removed.map(|entry| entry.unwrap().0.value()).collect();
            for (key, new) in keys.into_iter().zip(new) {
                table.insert(key, new).unwrap();
            }
        });
    }

    fn records(&self) -> Vec<String> {
        let entries = redb_tables::entries::<u64, &str>(&self.0, "t");
        entries.into_iter().map(|(_, record)| record).collect()
    }
}

#[test]
fn redb() {
    check(|| {
        let fixture = Redb(Site::empty(), AtomicUsize::new(0));
        fixture.add(&[]);
        fixture
    });
}

struct Lines(Site);

impl Lines {
    fn set(&self, records: impl Iterator<Item = String>) {
        self.0.write(
            "data.jsonl",
            records.map(|record| record + "\n").collect::<String>(),
        );
    }
}

impl Fixture for Lines {
    fn open(&self) -> Box<dyn Store + '_> {
        Box::new(FileStore::json_lines(self.0.path("data.jsonl")))
    }

    fn add(&self, records: &[String]) {
        self.set(self.records().into_iter().chain(records.to_vec()));
    }

    fn edit(&self, old: &str, new: Option<&str>) {
        let edit = |record: String| {
            if record == old {
                new.map(str::to_owned)
            } else {
                Some(record)
            }
        };
        self.set(self.records().into_iter().filter_map(edit));
    }

    fn records(&self) -> Vec<String> {
        self.0
            .read("data.jsonl")
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

#[test]
fn json_lines() {
    check(|| {
        let site = Site::empty();
        site.write("data.jsonl", "");
        Lines(site)
    });
}

struct Folder(Site, AtomicUsize);

impl Fixture for Folder {
    fn open(&self) -> Box<dyn Store + '_> {
        Box::new(FileStore::folder(self.0.path(""), Selection::all()))
    }

    fn add(&self, records: &[String]) {
        for record in records {
            self.0.write(
                format!("{:05}", self.1.fetch_add(1, Ordering::Relaxed)),
                record,
            );
        }
    }

    fn edit(&self, old: &str, new: Option<&str>) {
        let files = self.0.files("");
        let (name, _) = files
            .iter()
            .find(|(_, content)| *content == old.as_bytes())
            .unwrap();
        match new {
            Some(new) => self.0.write(name, new),
            None => fs::remove_file(self.0.path(name)).unwrap(),
        }
    }

    fn records(&self) -> Vec<String> {
        let files = self.0.files("").into_values();
        files
            .map(|content| String::from_utf8(content).unwrap())
            .collect()
    }
}

#[test]
fn folder() {
    check(|| Folder(Site::empty(), AtomicUsize::new(0)));
}

#[derive(Clone, Default)]
struct Data {
    records: BTreeMap<String, String>,
    added: usize,
    stamp: Option<Stamp>,
    history: Vec<Attempt>,
}

/// A store in memory, written against the public trait alone.
struct Memory {
    data: Mutex<Data>,
    site: Site,
    /// A deliberate fault: writes are visible before the commit.
    leaks_writes: bool,
}

struct Handle<'a> {
    memory: &'a Memory,
    lock: Option<MutexGuard<'a, Data>>,
    draft: Data,
    last_key: String,
}

impl Store for Handle<'_> {
    fn name(&self) -> String {
        "memory".into()
    }

    fn begin(&mut self, opening: &Opening) -> Result<()> {
        opening.wait_for(|| {
            self.lock = self.memory.data.try_lock().ok();
            Ok(self.lock.is_some())
        })?;
        self.draft = (**self.lock.as_ref().unwrap()).clone();
        self.last_key.clear();
        Ok(())
    }

    fn stamp(&mut self) -> Result<Option<Stamp>> {
        Ok(self.draft.stamp.clone())
    }

    fn history(&mut self) -> Result<Vec<Attempt>> {
        Ok(self.draft.history.clone())
    }

    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        let after = self.last_key.clone();
        for (key, body) in self.draft.records.iter().filter(|(key, _)| **key > after) {
            if batch.is_full() {
                break;
            }
            let body = body.as_bytes();
            batch.push(Record {
                key,
                body,
                ..Record::default()
            });
            self.last_key.clone_from(key);
        }
        Ok(())
    }

    fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        let records = &mut self.draft.records;
        for (place, (record, change)) in changes.iter().enumerate() {
            match change {
                Change::Keep => {}
                Change::Drop => receipt.dropped(place, records.remove(record.key).unwrap()),
                Change::Replace { body, .. } => {
                    records.insert(record.key.into(), String::from_utf8(body.into()).unwrap());
                }
            }
        }
        if self.memory.leaks_writes {
            self.commit()
        } else {
            Ok(())
        }
    }

    fn reinsert(&mut self, key: &str, remains: &str) -> Result<Option<String>> {
        self.draft.records.insert(key.into(), remains.into());
        Ok(None)
    }

    fn stage(&mut self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()> {
        self.draft
            .history
            .push(Attempt::from_json(attempt.to_json().as_bytes())?);
        self.draft.stamp = stamp.cloned().or(self.draft.stamp.take());
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        **self.lock.as_mut().unwrap() = self.draft.clone();
        Ok(())
    }

    fn end(&mut self) {
        self.lock = None;
    }

    fn private_folder(&self) -> Option<PrivateFolder> {
        Some(PrivateFolder::new(self.memory.site.path(""), &["memory"]))
    }
}

impl Fixture for Memory {
    fn open(&self) -> Box<dyn Store + '_> {
        Box::new(Handle {
            memory: self,
            lock: None,
            draft: Data::default(),
            last_key: String::new(),
        })
    }

    fn add(&self, records: &[String]) {
        let data = &mut *self.data.lock().unwrap();
        for record in records {
            data.added += 1;
            data.records
                .insert(format!("{:05}", data.added), record.clone());
        }
    }

    fn edit(&self, old: &str, new: Option<&str>) {
        self.data
            .lock()
            .unwrap()
            .records
            .retain(|_, record| record != old || new.map(|new| new.clone_into(record)).is_some());
    }

    fn records(&self) -> Vec<String> {
        self.data
            .lock()
            .unwrap()
            .records
            .values()
            .cloned()
            .collect()
    }
}

fn check_memory(leaks_writes: bool) {
    check(|| Memory {
        data: Mutex::default(),
        site: Site::empty(),
        leaks_writes,
    });
}

#[test]
fn a_store_of_ones_own() {
    check_memory(false);
}

#[test]
#[should_panic(expected = "the records")]
fn a_store_that_is_not_atomic_fails() {
    check_memory(true);
}
