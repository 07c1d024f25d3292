//! One connection and one transaction, shared by all the stores of a database.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::ops::Deref;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode};

use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::os;
use crate::store::in_use::InUse;
use crate::store::{Access, Opening, sql};

/// How long SQLite itself waits for a lock, between our checks for cancellation.
const BUSY_MILLISECONDS: &str = "50";

/// In KiB. Each time the cache fills, SQLite syncs its journal.
const CACHE_SIZE: &str = "-16384";

pub enum Handle<'c> {
    Owned(Connection),
    Borrowed(&'c Connection),
}

pub struct Session<'c> {
    handle: Handle<'c>,
    /// Absent for a database in memory. Dropped after the connection.
    file: Option<InUse>,
    /// How many stores have begun and not yet ended.
    users: Cell<usize>,
    phase: Cell<Phase>,
    /// How often a store has said that tables may have changed their shape.
    shape: Cell<u64>,
    foreign_keys_are_off: Cell<bool>,
    written: Cell<u64>,
    opening: RefCell<Option<Opening>>,
    /// The pragmas that give the connection back as it was found.
    restore: RefCell<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    /// Under [`Access::Each`], with no transaction.
    Unlocked,
    Open,
    Committed,
}

impl Deref for Session<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        match &self.handle {
            Handle::Owned(connection) => connection,
            Handle::Borrowed(connection) => connection,
        }
    }
}

impl<'c> Session<'c> {
    pub fn new(handle: Handle<'c>) -> Self {
        let mut session = Self {
            handle,
            file: None,
            users: Cell::new(0),
            phase: Cell::new(Phase::Idle),
            shape: Cell::new(0),
            foreign_keys_are_off: Cell::new(false),
            written: Cell::new(0),
            opening: RefCell::default(),
            restore: RefCell::default(),
        };
        session.checkpoint_on_close(false);
        // The main database is listed first. Unlike a query, this pragma needs no lock.
        let file = session.query_row("PRAGMA database_list", [], |row| {
            Ok(row.get_ref(2)?.as_bytes()?.to_vec())
        });
        let file = file.ok().filter(|file| !file.is_empty());
        session.file = file.map(os::path_from_bytes).map(InUse::new);
        session
    }

    /// Off until the database has been read. A connection that could not read its write-ahead
    /// log may take it for empty, and delete it as it closes.
    fn checkpoint_on_close(&self, wanted: bool) {
        if let Handle::Owned(connection) = &self.handle {
            let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !wanted);
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_ref().map(InUse::path)
    }

    /// Notes that rows of this size have been rewritten, and keeps their journal on its way to the
    /// disk. SQLite syncs that whenever its cache is full, and would otherwise wait for all of it.
    pub fn wrote(&self, bytes: usize) {
        let before = self.written.replace(self.written.get() + bytes as u64);
        let Some(database) = self.file().filter(|_| os::is_time_to_write(before, bytes)) else {
            return;
        };
        // Not the database itself: closing any handle on that would drop SQLite's locks.
        for suffix in ["-journal", "-wal"] {
            let mut journal = database.as_os_str().to_owned();
            journal.push(suffix);
            if let Ok(journal) = File::open(journal) {
                os::start_writeback(&journal);
            }
        }
    }

    /// Must be paired with [`Session::leave`], even if it fails.
    pub fn join(&self, opening: &Opening) -> Result<()> {
        if self.users.replace(self.users.get() + 1) > 0 {
            sql::check_same_commit(self.commits_each(), opening)?;
            return if self.is_unlocked() {
                Ok(())
            } else {
                self.check_open()
            };
        }
        if !self.is_autocommit() {
            return Err(sql::within_a_transaction());
        }
        self.opening.replace(Some(opening.clone()));
        self.retry("open the database", || {
            self.set("busy_timeout", BUSY_MILLISECONDS)
        })?;
        if opening.access == Access::Read {
            return self.lock_for_reading();
        }
        self.retry("read the database", || self.set_for_writing())?;
        if opening.access == Access::Each {
            self.phase.set(Phase::Unlocked);
            return Ok(());
        }
        self.lock()
    }

    pub fn lock_for_reading(&self) -> Result<()> {
        self.retry("read the database", || self.execute_batch("BEGIN"))?;
        self.phase.set(Phase::Open);
        let take_snapshot = "SELECT 1 FROM main.sqlite_master LIMIT 0";
        self.retry("read the database", || self.execute_batch(take_snapshot))?;
        self.checkpoint_on_close(true);
        Ok(())
    }

    pub fn lock(&self) -> Result<()> {
        self.retry("lock the database", || {
            self.execute_batch("BEGIN IMMEDIATE")
        })?;
        self.phase.set(Phase::Open);
        self.checkpoint_on_close(true);
        Ok(())
    }

    /// Discards the transaction, if there is one.
    pub fn unlock(&self) {
        // If this fails, the journal remains and the next use of the database rolls back.
        if self.phase.replace(Phase::Unlocked) == Phase::Open && !self.is_autocommit() {
            let _ = self.execute_batch("ROLLBACK");
        }
    }

    pub fn is_unlocked(&self) -> bool {
        self.phase.get() == Phase::Unlocked
    }

    pub fn commits_each(&self) -> bool {
        (self.opening.borrow().iter()).any(|opening| opening.access == Access::Each)
    }

    pub fn cancellation(&self) -> Cancellation {
        let opening = self.opening.borrow();
        (opening.as_ref()).map_or_else(Cancellation::default, |opening| {
            opening.cancellation.clone()
        })
    }

    /// Has every store describe its table again, and read it from the first row.
    pub fn reshape(&self) {
        self.shape.set(self.shape.get() + 1);
    }

    pub fn shape(&self) -> u64 {
        self.shape.get()
    }

    /// Unlike the pragma, this works within a transaction.
    pub fn enforce_foreign_keys(&self, enforce: bool) -> Result<()> {
        self.foreign_keys_are_off.set(!enforce);
        let set = self.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, enforce);
        set.map(drop).cannot("set up the foreign keys")
    }

    /// A number that changes with the schema, and with each `VACUUM`.
    pub fn schema_version(&self) -> Result<i64> {
        (self.query_row("PRAGMA main.schema_version", [], |row| row.get(0)))
            .cannot("read the database")
    }

    fn set_for_writing(&self) -> rusqlite::Result<()> {
        self.set("foreign_keys", "1")?;
        self.set("writable_schema", "0")?;
        // Anything less can lose a commit in a power cut, after its originals were pruned.
        self.set("main.synchronous", "3")?;
        self.set("main.cache_size", CACHE_SIZE)?;
        match self.get("main.journal_mode")?.as_str() {
            "off" | "memory" if self.file().is_some() => self.set("main.journal_mode", "delete"),
            "off" => self.set("main.journal_mode", "memory"),
            _ => Ok(()),
        }
    }

    fn get(&self, pragma: &str) -> rusqlite::Result<String> {
        self.query_row(&format!("PRAGMA {pragma}"), [], |row| {
            Ok(match row.get(0)? {
                Value::Integer(number) => number.to_string(),
                _ => row.get(0)?,
            })
        })
    }

    fn set(&self, pragma: &str, value: &str) -> rusqlite::Result<()> {
        let before = self.get(pragma)?;
        if before != value {
            self.execute_batch(&format!("PRAGMA {pragma} = {value}"))?;
            (self.restore.borrow_mut()).push(format!("PRAGMA {pragma} = {before}"));
        }
        Ok(())
    }

    fn retry(&self, action: &str, step: impl Fn() -> rusqlite::Result<()>) -> Result<()> {
        let attempt = || match step() {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(false),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => Err(
                Error::usage("its file is not a SQLite database, or is encrypted; check the path"),
            ),
            other => other.map(|()| true).cannot(action),
        };
        let opening = self.opening.borrow();
        (opening.iter()).try_for_each(|opening| opening.wait_for(attempt))
    }

    /// SQLite ends a transaction by itself on some errors, and when a trigger tells it to.
    /// Any write after that would be committed at once.
    pub fn check_open(&self) -> Result<()> {
        if self.phase.get() != Phase::Open || self.is_autocommit() {
            return Err(Error::storage("the database rolled the transaction back"));
        }
        Ok(())
    }

    /// Whether a deferred foreign key would make the commit fail.
    #[allow(unsafe_code)]
    pub fn breaks_foreign_keys(&self) -> bool {
        use rusqlite::ffi::{SQLITE_DBSTATUS_DEFERRED_FKS, sqlite3_db_status};
        let (mut broken, mut peak) = (0, 0);
        // SAFETY: the handle lives as long as the connection, and this call only reads a counter
        // into the two integers.
        unsafe {
            let counter = SQLITE_DBSTATUS_DEFERRED_FKS;
            sqlite3_db_status(self.handle(), counter, &mut broken, &mut peak, 0);
        }
        broken != 0
    }

    /// The first store to ask commits for all.
    pub fn commit(&self) -> Result<()> {
        if self.phase.get() != Phase::Committed {
            self.check_open()?;
            self.retry("commit", || self.execute_batch("COMMIT"))?;
            self.phase.set(match self.commits_each() {
                true => Phase::Unlocked,
                false => Phase::Committed,
            });
        }
        Ok(())
    }

    pub fn leave(&self) {
        if self.users.replace(self.users.get() - 1) > 1 {
            return;
        }
        self.unlock();
        self.phase.set(Phase::Idle);
        if self.foreign_keys_are_off.get() {
            let _ = self.enforce_foreign_keys(true);
        }
        for pragma in self.restore.take().iter().rev() {
            let _ = self.execute_batch(pragma);
        }
    }
}
