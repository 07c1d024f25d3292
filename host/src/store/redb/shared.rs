//! One database's transaction, which all stores in it share.

use std::path::PathBuf;

use redb::{
    Builder, Database, DatabaseError, ReadOnlyDatabase, ReadTransaction, ReadableDatabase,
    StorageError, TableHandle, TransactionError, WriteTransaction,
};

use crate::error::{Cannot, Error, Result};
use crate::store::Opening;

/// redb's default of 1 GiB would let memory grow with the table.
const CACHE_BYTES: usize = 32 << 20;

pub struct Shared<'d> {
    pub file: PathBuf,
    lent: Option<&'d Database>,
    users: usize,
    open: Option<Open<'d>>,
}

// Fields drop in order, and the transactions must end before their database closes.
struct Open<'d> {
    writer: Option<WriteTransaction>,
    /// What was last committed. Taken under the write lock, so it is what `writer` started from.
    snapshot: ReadTransaction,
    handle: Handle<'d>,
}

enum Handle<'d> {
    Lent(&'d Database),
    Owned(Database),
    ReadOnly(ReadOnlyDatabase),
}

impl Handle<'_> {
    fn writable(&self) -> Option<&Database> {
        match self {
            Self::Lent(database) => Some(database),
            Self::Owned(database) => Some(database),
            Self::ReadOnly(_) => None,
        }
    }

    fn snapshot(&self) -> Result<ReadTransaction> {
        let snapshot = match self {
            Self::Lent(database) => database.begin_read(),
            Self::Owned(database) => database.begin_read(),
            Self::ReadOnly(database) => database.begin_read(),
        };
        snapshot.cannot("read the database")
    }
}

impl<'d> Shared<'d> {
    pub fn new(file: PathBuf, lent: Option<&'d Database>) -> Self {
        Self {
            file,
            lent,
            users: 0,
            open: None,
        }
    }

    /// Begins the transaction, unless another store has. Each call needs its [`Shared::leave`].
    pub fn join(&mut self, opening: &Opening) -> Result<()> {
        self.users += 1;
        let writes = opening.access.commits();
        opening.wait_for(|| {
            if self.open.is_none() {
                self.open = self.try_begin(writes)?;
            }
            Ok(self.open.is_some())
        })?;
        if writes != self.writer().is_some() {
            return Err(Error::usage(
                "another store in its database is in use; finish that run first",
            ));
        }
        Ok(())
    }

    /// False if that cannot be learned, so that the real cause is reported later.
    pub fn lacks_table(&self, name: &str) -> bool {
        let tables = (self.try_begin(false).ok().flatten())
            .and_then(|open| Some(open.snapshot.list_tables().ok()?.collect::<Vec<_>>()));
        tables.is_some_and(|tables| tables.iter().all(|table| table.name() != name))
    }

    pub fn leave(&mut self) {
        self.users -= 1;
        if self.users == 0 {
            self.open = None;
        }
    }

    /// Absent if someone else holds the lock.
    fn try_begin(&self, writes: bool) -> Result<Option<Open<'d>>> {
        let handle = match self.handle(writes) {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Ok(None),
            handle => handle.cannot(format_args!("open {}", self.file.display()))?,
        };
        let writer = handle.writable().filter(|_| writes);
        let mut writer = match writer.map(Database::try_begin_write).transpose() {
            Err(TransactionError::WouldBlock) => return Ok(None),
            writer => writer.cannot("lock the database")?,
        };
        if let Some(writer) = &mut writer {
            // The commit then rests on the order of two syncs, and not only on checksums.
            writer.set_two_phase_commit(true);
        }
        Ok(Some(Open {
            writer,
            snapshot: handle.snapshot()?,
            handle,
        }))
    }

    fn handle(&self, writes: bool) -> Result<Handle<'d>, DatabaseError> {
        if let Some(database) = self.lent {
            return Ok(Handle::Lent(database));
        }
        let mut builder = Builder::new();
        // Unchecked, redb trusts the file, and panics on a damaged one.
        (builder.set_cache_size(CACHE_BYTES)).set_check_integrity_on_open(true);
        if !writes {
            match builder.open_read_only(&self.file) {
                // After a crash, only a writer can recover it.
                Err(
                    DatabaseError::RepairAborted
                    | DatabaseError::Storage(StorageError::Corrupted(_)),
                ) => {}
                opened => return opened.map(Handle::ReadOnly),
            }
        }
        builder.open(&self.file).map(Handle::Owned)
    }

    pub fn snapshot(&self) -> Result<&ReadTransaction> {
        let snapshot = self.open.as_ref().map(|open| &open.snapshot);
        snapshot.ok_or_else(not_begun)
    }

    /// Absent in a dry run.
    pub fn writer(&self) -> Option<&WriteTransaction> {
        self.open.as_ref()?.writer.as_ref()
    }

    /// Commits for every store, so that the others find nothing left to do.
    pub fn commit(&mut self) -> Result<()> {
        let mut open = self.open.take().ok_or_else(not_begun)?;
        if let Some(writer) = open.writer.take() {
            writer.commit().cannot("commit")?;
            open.snapshot = open.handle.snapshot()?;
        }
        self.open = Some(open);
        Ok(())
    }
}

fn not_begun() -> Error {
    Error::usage("the store's transaction has not begun")
}
