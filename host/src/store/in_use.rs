//! The database files that this process has open.
//!
//! Closing any other handle on such a file drops the process's locks on it. Another process could
//! then undo or overwrite part of a transaction, so file stores never open one.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static DATABASES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn databases() -> MutexGuard<'static, Vec<PathBuf>> {
    DATABASES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether a real path is one of those files.
pub fn is_open_database(file: &Path) -> bool {
    (databases().iter()).any(|database| belongs_to_database(file, database))
}

/// Whether it is the database itself, or one of the files that SQLite keeps beside it.
pub fn belongs_to_database(file: &Path, database: &Path) -> bool {
    let [file, database] = [file, database].map(|path| path.as_os_str().as_encoded_bytes());
    matches!(
        file.strip_prefix(database),
        Some(b"" | b"-journal" | b"-wal" | b"-shm")
    )
}

/// Lists a database, by its real path, until it is dropped.
#[cfg(feature = "sqlite")]
pub struct InUse(PathBuf);

#[cfg(feature = "sqlite")]
impl InUse {
    pub fn new(database: PathBuf) -> Self {
        databases().push(database.clone());
        Self(database)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

#[cfg(feature = "sqlite")]
impl Drop for InUse {
    fn drop(&mut self) {
        let mut databases = databases();
        if let Some(place) = databases.iter().position(|other| *other == self.0) {
            databases.swap_remove(place);
        }
    }
}
