//! Opens a database file, which must be checked first, and explains redb's errors.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cap_std::fs::Metadata;
use redb::{Builder, Database, DatabaseError, ReadOnlyDatabase, StorageError};

use crate::error::{Cannot, Error, Result};
use crate::os::Signature;

/// redb's default of 1 GiB would let memory grow with the table.
const CACHE_BYTES: usize = 4 << 20;

/// Each file that has passed the check, as it was then.
static CHECKED: Mutex<BTreeMap<PathBuf, Signature>> = Mutex::new(BTreeMap::new());

pub enum Opened {
    Writable(Database),
    ReadOnly(ReadOnlyDatabase),
}

/// redb trusts what it reads: on a damaged file it panics, or hands out damaged records. Its check
/// reads every page, so a file that has not changed since it passed is not checked again.
pub fn open(file: &Path, writes: bool) -> Result<Opened, DatabaseError> {
    let checked = || CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
    let signature = Signature::of(&Metadata::from_just_metadata(file.metadata()?));
    let has_passed = checked().get(file) == Some(&signature);
    let mut builder = Builder::new();
    (builder.set_cache_size(CACHE_BYTES)).set_check_integrity_on_open(!has_passed);
    if !writes {
        match builder.open_read_only(file) {
            Ok(database) => {
                checked().insert(file.to_owned(), signature);
                return Ok(Opened::ReadOnly(database));
            }
            // After a crash, only a writer can recover it.
            Err(
                DatabaseError::RepairAborted | DatabaseError::Storage(StorageError::Corrupted(_)),
            ) => {}
            Err(error) => return Err(error),
        }
    }
    builder.open(file).map(Opened::Writable)
}

/// Like [`Cannot`], with the remedies for redb's errors.
pub trait Explain<T> {
    fn explain(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<redb::Error>> Explain<T> for Result<T, E> {
    fn explain(self, action: impl Display) -> Result<T> {
        let cause = match self.map_err(Into::into) {
            Err(redb::Error::Corrupted(detail)) => {
                format!("the database is damaged ({detail}); restore it from a backup")
            }
            Err(redb::Error::UpgradeRequired(_)) => {
                "it is in the format of redb 2 or earlier; convert it with `Database::upgrade` \
                 of redb 2.6"
                    .to_owned()
            }
            Err(redb::Error::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                "it is not a redb database; correct the path".to_owned()
            }
            Err(redb::Error::Io(cause)) => return Err(cause).cannot(action),
            other => return other.cannot(action),
        };
        Err(Error::storage(format!("cannot {action}: {cause}")))
    }
}
