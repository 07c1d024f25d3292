//! Records in a redb table.

#[cfg(feature = "sqlite")]
pub(crate) mod discover;
mod file;
mod ledger;
mod shared;
mod types;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use redb::{Database, ReadableTableMetadata, TableDefinition, TableError, TableHandle};
use serde::{Deserialize, Serialize};

use self::file::Explain;
use self::shared::Shared;
use self::types::{Edit, Types};
pub use self::types::{RedbKey, RedbValue};
use super::{
    Access, Batch, Change, Changes, Extent, Opening, PrivateFolder, Receipt, Record, Stamp, Store,
    real_path,
};
use crate::error::{Cannot, Error, Result};
use crate::history::Attempt;
use crate::locate::Versioning;
use crate::text::{hex, parse_hex, suggest};

/// The values of a redb table.
///
/// They are replaced in one transaction with the stamp and the history, which live in the tables
/// `upcaster_stamps` and `upcaster_history`. Originals go to `.upcaster/` beside the database.
///
/// ```
/// # use upcaster::*;
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
///
/// const PLAYERS: TableDefinition<u64, &str> = TableDefinition::new("players");
/// let database = Database::create("game.redb")?;
/// let writer = database.begin_write()?;
/// writer.open_table(PLAYERS)?.insert(7, r#"{"hp":75}"#)?;
/// writer.commit()?;
///
/// migrator.adopt("player", &mut RedbStore::new(&database, "game.redb", PLAYERS)?, 1)?;
/// let players = database.begin_read()?.open_table(PLAYERS)?;
/// assert_eq!(players.get(7)?.unwrap().value(), r#"{"health":75}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RedbStore<'d> {
    shared: Rc<RefCell<Shared<'d>>>,
    table: String,
    /// Absent if the database is to tell.
    declared: Option<&'static dyn Types>,
    versioning: Option<Versioning>,
    /// Present from `begin` to `end`.
    opening: Option<Opening>,
    /// Absent until it has begun, and if an application has yet to create the table.
    types: Option<&'static dyn Types>,
    last_key: Option<Vec<u8>>,
}

impl RedbStore<'static> {
    /// For a table in a database file, which must exist. The file is open only during a run.
    pub fn open(file: impl AsRef<Path>, table: &str) -> Result<Self> {
        let shared = Shared::new(real_path(file.as_ref())?, None);
        Ok(Self::sharing(Rc::new(shared.into()), table, None))
    }
}

impl<'d> RedbStore<'d> {
    /// Uses the application's own database, which it opened from `file`. A table that does not
    /// exist yet counts as empty.
    pub fn new<K: RedbKey, V: RedbValue>(
        database: &'d Database,
        file: impl AsRef<Path>,
        table: TableDefinition<K, V>,
    ) -> Result<Self> {
        let shared = Shared::new(real_path(file.as_ref())?, Some(database));
        let types = Some(types::of::<K, V>());
        Ok(Self::sharing(Rc::new(shared.into()), table.name(), types))
    }

    /// Another store in the same database. When they are in one run, they commit together.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let database = redb::Database::create("game.redb")?;
    /// let table = redb::TableDefinition::<u64, &str>::new;
    /// let mut players = RedbStore::new(&database, "game.redb", table("players"))?;
    /// let mut guests = players.sibling(table("guests"));
    /// let jobs = &mut [Job::new("player", &mut players), Job::new("player", &mut guests)];
    /// assert_eq!(migrator.run(jobs, Mode::Commit)?.stores.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sibling<K: RedbKey, V: RedbValue>(&self, table: TableDefinition<K, V>) -> Self {
        let types = Some(types::of::<K, V>());
        Self::sharing(Rc::clone(&self.shared), table.name(), types)
    }

    pub(crate) fn sibling_named(&self, table: &str) -> Self {
        Self::sharing(Rc::clone(&self.shared), table, None)
    }

    fn sharing(
        shared: Rc<RefCell<Shared<'d>>>,
        table: &str,
        declared: Option<&'static dyn Types>,
    ) -> Self {
        Self {
            shared,
            table: table.to_owned(),
            declared,
            versioning: None,
            opening: None,
            types: None,
            last_key: None,
        }
    }

    /// Reads and writes a version in each record, in place of a stamp.
    pub fn versioned_by(mut self, versioning: Versioning) -> Self {
        self.versioning = Some(versioning);
        self
    }

    /// False if that cannot be learned, so that the real cause is reported later.
    pub(crate) fn lacks_table(&self) -> bool {
        let mut reader = Shared::new(self.shared.borrow().file.clone(), None);
        (reader.try_begin(Access::Read).and_then(|_| reader.tables()))
            .is_ok_and(|tables| !tables.contains(&self.table))
    }

    fn find_types(&self) -> Result<Option<&'static dyn Types>> {
        let (shared, table) = (self.shared.borrow(), &self.table);
        let snapshot = shared.snapshot()?;
        if table.is_empty() || table.starts_with(ledger::PREFIX) {
            return Err(Error::usage(format!(
                "`{table}` cannot be a table of records; correct `table`"
            )));
        }
        // redb tells a table's types only to one who guesses wrong.
        let stored = match snapshot.open_table(TableDefinition::<(), ()>::new(table)) {
            Err(TableError::TableTypeMismatch(stored)) => stored,
            Err(TableError::TableDoesNotExist(_)) if self.declared.is_some() => return Ok(None),
            Err(TableError::TableDoesNotExist(_)) => {
                let mut tables = shared.tables()?;
                tables.retain(|table| !table.starts_with(ledger::PREFIX));
                let remedy = suggest(table, tables);
                return Err(Error::usage(format!(
                    "there is no table `{table}`; {remedy}"
                )));
            }
            Err(TableError::TableIsMultimap(_)) => {
                return Err(Error::usage(format!(
                    "`{table}` is a multimap, whose keys do not name one value each; correct `table`"
                )));
            }
            Err(error) => return Err(error).explain(format_args!("open `{table}`")),
            Ok(_) => {
                return Err(Error::usage(format!(
                    "`{table}` has no values; correct `table`"
                )));
            }
        };
        let (key, value) = (stored.stored_key(), stored.stored_value());
        let (types, remedy) = match self.declared {
            Some(types) => (
                Some(types).filter(|types| types.names() == [key.clone(), value.clone()]),
                "give its `TableDefinition` those types",
            ),
            None => (
                types::named(key, value),
                "its keys must be `&[u8]`, `&str`, `String`, `u32`, `u64`, `u128`, `i32` or `i64`, \
                 and its values `&[u8]`, `Vec<u8>`, `&str` or `String`",
            ),
        };
        let (key, value) = (key.name(), value.name());
        let mismatch = || Error::usage(format!("`{table}` maps `{key}` to `{value}`; {remedy}"));
        types.map(Some).ok_or_else(mismatch)
    }

    /// The record under a stored key, as the transaction that writes sees it.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let (shared, table) = (self.shared.borrow(), &self.table);
        let get = |(types, writer): (&dyn Types, _)| types.get(writer, table, key);
        (self.types.zip(shared.writer()).map_or(Ok(None), get))
            .explain(format_args!("read `{table}`"))
    }

    fn apply(&self, types: &dyn Types, edits: &[Edit]) -> Result<()> {
        let (shared, table) = (self.shared.borrow(), &self.table);
        let written = (shared.writer()).map_or(Ok(()), |writer| types.write(writer, table, edits));
        written.explain(format_args!("write `{table}`"))
    }
}

/// What is kept of a dropped record.
#[derive(Serialize, Deserialize)]
struct Remains {
    key_hex: String,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Text(String),
    Hex(String),
}

impl Remains {
    fn write(key: &[u8], body: &[u8]) -> Result<String> {
        let body = str::from_utf8(body)
            .map_or_else(|_| Body::Hex(hex(body)), |text| Body::Text(text.into()));
        let key_hex = hex(key);
        serde_json::to_string(&Self { key_hex, body }).cannot("keep a dropped record")
    }

    /// The stored key and the record.
    fn read(text: &str) -> Option<(Vec<u8>, Vec<u8>)> {
        let Self { key_hex, body } = serde_json::from_str(text).ok()?;
        let body = match body {
            Body::Text(text) => text.into_bytes(),
            Body::Hex(digits) => parse_hex(&digits)?,
        };
        Some((parse_hex(&key_hex)?, body))
    }
}

impl Store for RedbStore<'_> {
    fn name(&self) -> String {
        self.table.clone()
    }

    fn versioning(&self) -> Option<&Versioning> {
        self.versioning.as_ref()
    }

    /// The table's types, since its originals mean nothing in a table of others.
    fn scope(&self) -> Option<String> {
        let [key, value] = self.types?.names();
        Some(format!(
            "keys of `{}` and values of `{}`",
            key.name(),
            value.name()
        ))
    }

    fn begin(&mut self, opening: &Opening) -> Result<()> {
        if self
            .versioning
            .as_ref()
            .and_then(Versioning::column_name)
            .is_some()
        {
            return Err(Error::usage(
                "a redb table has no columns; use `version.field`",
            ));
        }
        (self.opening, self.last_key) = (Some(opening.clone()), None);
        self.shared.borrow_mut().join(opening)?;
        self.types = self.find_types()?;
        Ok(())
    }

    fn stamp(&mut self) -> Result<Option<Stamp>> {
        let stamp = ledger::stamp(self.shared.borrow().snapshot()?, &self.table);
        let stamp = stamp.explain("read the stamp")?;
        (stamp.map(|text| Stamp::from_json(text.as_bytes()))).transpose()
    }

    fn history(&mut self) -> Result<Vec<Attempt>> {
        let history = ledger::history(self.shared.borrow().snapshot()?, &self.table);
        (history.explain("read the history")?.iter())
            .map(|text| Attempt::from_json(text.as_bytes()))
            .collect()
    }

    fn extent(&mut self) -> Result<Option<Extent>> {
        if self.types.is_none() {
            return Ok(Some(Extent::default()));
        }
        let (shared, name) = (self.shared.borrow(), &self.table);
        let measure = |snapshot: &redb::ReadTransaction| {
            let table = snapshot.open_untyped_table(TableDefinition::<(), ()>::new(name))?;
            let (records, bytes) = (table.len()?, table.stats()?.stored_bytes());
            Ok::<_, redb::Error>(Some(Extent { records, bytes }))
        };
        measure(shared.snapshot()?).explain(format_args!("read `{name}`"))
    }

    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        let (shared, table) = (self.shared.borrow(), &self.table);
        let Some(types) = self.types else {
            return Ok(());
        };
        (types.read(shared.snapshot()?, table, &mut self.last_key, batch))
            .explain(format_args!("read `{table}`"))
    }

    fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        let Some(types) = self.types else {
            return Ok(());
        };
        let mut edits = Vec::new();
        for (place, (record, change)) in changes.iter().enumerate() {
            match change {
                Change::Keep => {}
                Change::Replace { body, .. } if types.can_hold(body) => {
                    edits.push((record.address, Some(body)));
                }
                Change::Replace { .. } => {
                    receipt.reject(
                        place,
                        "the result is not UTF-8, and the table holds strings",
                    );
                }
                Change::Drop => {
                    receipt.dropped(place, Remains::write(record.address, record.body)?);
                    edits.push((record.address, None));
                }
            }
        }
        self.apply(types, &edits)
    }

    fn can_commit_each(&self) -> bool {
        true
    }

    fn lock(&mut self) -> Result<()> {
        let try_lock = || self.shared.borrow_mut().try_lock();
        (self.opening.iter()).try_for_each(|opening| opening.wait_for(try_lock))
    }

    fn read_again(&mut self, records: &[Record], batch: &mut Batch) -> Result<()> {
        for &record in records {
            let body = self.get(record.address)?;
            (body.iter()).for_each(|body| batch.push(Record { body, ..record }));
        }
        Ok(())
    }

    fn reinsert(&mut self, _: &str, remains: &str) -> Result<Option<String>> {
        let damaged =
            || Error::storage("a dropped record's original is damaged; restore `.upcaster/`");
        let (key, body) = Remains::read(remains).ok_or_else(damaged)?;
        let Some(types) = self.types else {
            return Ok(Some("its table is gone".into()));
        };
        if self.get(&key)?.is_some() {
            return Ok(Some("another record has its key".into()));
        }
        self.apply(types, &[(&key, Some(&body))]).map(|()| None)
    }

    fn stage(&mut self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()> {
        let shared = self.shared.borrow();
        let record = |writer| ledger::record(writer, &self.table, attempt, stamp);
        (shared.writer().map_or(Ok(()), record)).explain("write the history")
    }

    fn commit(&mut self) -> Result<()> {
        self.shared.borrow_mut().commit()
    }

    fn end(&mut self) {
        if self.opening.take().is_some() {
            self.shared.borrow_mut().leave();
        }
    }

    fn private_folder(&self) -> Option<PrivateFolder> {
        let file = &self.shared.borrow().file;
        let name = [file.file_name()?.as_encoded_bytes(), self.table.as_bytes()];
        Some(PrivateFolder::new(file.parent()?, &name).owned_like(file))
    }
}
