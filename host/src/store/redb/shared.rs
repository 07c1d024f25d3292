//! One database's transaction, which all stores in it share.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use redb::{
    Database, DatabaseError, ReadTransaction, ReadableDatabase, TableHandle, TransactionError,
    WriteTransaction,
};

use super::file::{self, Explain, Opened};
use crate::error::{Error, Result};
use crate::store::{Access, Opening};

thread_local! {
    /// The files that this thread has locked, and so would wait for in vain.
    static LOCKED: RefCell<BTreeSet<PathBuf>> = RefCell::default();
}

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
    access: Access,
}

enum Handle<'d> {
    Lent(&'d Database),
    Own(Opened),
}

impl Handle<'_> {
    fn snapshot(&self) -> Result<ReadTransaction> {
        let snapshot = match self {
            Self::Lent(database) => database.begin_read(),
            Self::Own(Opened::Writable(database)) => database.begin_read(),
            Self::Own(Opened::ReadOnly(database)) => database.begin_read(),
        };
        snapshot.explain("read the database")
    }
}

impl Open<'_> {
    /// False if someone else is writing.
    fn try_lock(&mut self) -> Result<bool> {
        let writer = match &self.handle {
            Handle::Lent(database) => database.try_begin_write(),
            Handle::Own(Opened::Writable(database)) => database.try_begin_write(),
            Handle::Own(Opened::ReadOnly(_)) => return Err(not_begun()),
        };
        let mut writer = match writer {
            Err(TransactionError::WouldBlock) => return Ok(false),
            writer => writer.explain("lock the database")?,
        };
        // The commit then rests on the order of two syncs, and not only on checksums.
        writer.set_two_phase_commit(true);
        self.snapshot = self.handle.snapshot()?;
        self.writer = Some(writer);
        Ok(true)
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
        if self.open.is_none() {
            if LOCKED.with_borrow(|files| files.contains(&self.file)) {
                return Err(Error::usage(
                    "another store of this run has its database locked; \
                     make one of them with `RedbStore::sibling`",
                ));
            }
            opening.wait_for(|| self.try_begin(opening.access))?;
            if opening.access.commits() {
                LOCKED.with_borrow_mut(|files| files.insert(self.file.clone()));
            }
        }
        if self.opened()?.access != opening.access {
            return Err(Error::usage(
                "another store in its database is in use; finish that run first",
            ));
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.users -= 1;
        if self.users == 0 && self.open.take().is_some_and(|open| open.access.commits()) {
            LOCKED.with_borrow_mut(|files| files.remove(&self.file));
        }
    }

    /// False if someone else holds the lock.
    pub fn try_begin(&mut self, access: Access) -> Result<bool> {
        let handle = match self.lent {
            Some(database) => Handle::Lent(database),
            None => match file::open(&self.file, access.commits()) {
                Err(DatabaseError::DatabaseAlreadyOpen) => return Ok(false),
                opened => Handle::Own(opened.explain(format!("open {}", self.file.display()))?),
            },
        };
        let mut open = Open {
            writer: None,
            snapshot: handle.snapshot()?,
            handle,
            access,
        };
        if access != Access::Write || open.try_lock()? {
            self.open = Some(open);
        }
        Ok(self.open.is_some())
    }

    /// Under [`Access::Each`], starts the next transaction. False if someone else is writing.
    pub fn try_lock(&mut self) -> Result<bool> {
        self.open.as_mut().ok_or_else(not_begun)?.try_lock()
    }

    fn opened(&self) -> Result<&Open<'d>> {
        self.open.as_ref().ok_or_else(not_begun)
    }

    pub fn snapshot(&self) -> Result<&ReadTransaction> {
        Ok(&self.opened()?.snapshot)
    }

    pub fn tables(&self) -> Result<Vec<String>> {
        let tables = self.snapshot()?.list_tables().explain("list the tables")?;
        Ok(tables.map(|table| table.name().to_owned()).collect())
    }

    /// Absent in a dry run.
    pub fn writer(&self) -> Option<&WriteTransaction> {
        self.open.as_ref()?.writer.as_ref()
    }

    /// Commits for every store, so that the others find nothing left to do.
    pub fn commit(&mut self) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(not_begun)?;
        if let Some(writer) = open.writer.take() {
            writer.commit().explain("commit")?;
            open.snapshot = open.handle.snapshot()?;
        }
        Ok(())
    }
}

fn not_begun() -> Error {
    Error::usage("the store's transaction has not begun")
}
