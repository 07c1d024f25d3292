//! Where records live, and the trait that a store of your own implements.

pub mod conformance;
pub(crate) mod files;
mod in_use;
mod operation;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod private;
#[cfg(feature = "redb")]
pub(crate) mod redb;
mod relation;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) mod sql;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod vault;

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::operation::{Operation, Performed, Stitch};
pub use self::private::PrivateFolder;
pub use self::relation::{Relation, Restore, SaveRow};
pub use self::vault::Vault;
pub use crate::batch::{Batch, Change, Changes, Record};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::history::Attempt;
pub use crate::history::Stamp;
use crate::locate::Versioning;
use crate::progress::{Observer, Progress};
use crate::resolve::Domain;
use crate::version::Version;

/// A place where the records of one domain live, and that can change them all or not at all.
///
/// Everything happens between [`begin`](Store::begin) and [`end`](Store::end). A run reads every
/// record once, writes each batch back in order (some batches behind the reading), and then calls
/// `settle`, `verify`, `stage` and `commit`. Nothing may be visible or durable before `commit`.
pub trait Store {
    /// What messages call it, unless the job has a name.
    fn name(&self) -> String;

    /// Where each record holds its version. Without one, the store has a stamp.
    fn versioning(&self) -> Option<&Versioning> {
        None
    }

    /// What its records are.
    fn record_kind(&self) -> RecordKind {
        RecordKind::Value
    }

    /// Starts a transaction. One that writes excludes every other that does, in any process.
    fn begin(&mut self, opening: &Opening) -> Result<()>;

    /// The stamp that was last committed.
    fn stamp(&mut self) -> Result<Option<Stamp>>;

    /// Whether its stamp lies among its records, and must be written, by [`Operation::Stamp`],
    /// before they are verified.
    fn holds_its_stamp(&self) -> bool {
        false
    }

    /// Refuses a stamp that the content shows to be wrong.
    fn check_stamp(&mut self, _stamp: &Stamp) -> Result<()> {
        Ok(())
    }

    /// The settings that decide which records it has, if any. A rollback needs those of its run.
    fn scope(&self) -> Option<String> {
        None
    }

    /// Every attempt that was committed, oldest first.
    fn history(&mut self) -> Result<Vec<Attempt>>;

    /// If it notes beside its records which generation they need, the highest such note.
    /// `known` is the highest generation that the plugins know.
    fn claim(&mut self, _known: u64) -> Result<Option<Claim>> {
        Ok(None)
    }

    /// How much it holds, if that is quicker to learn than by reading it.
    fn extent(&mut self) -> Result<Option<Extent>> {
        Ok(None)
    }

    /// How many of its files a step is for, if it is a folder.
    fn count_files(&mut self, _is_for: &dyn Fn(&str) -> bool) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Refuses a run that it could not carry out, and otherwise gives notes for the plan.
    fn preview(&mut self, _drops: bool) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Adds the next records until the batch is full. Adding nothing means that there are no more.
    /// The order must be the same from one transaction to the next, if nothing was written.
    fn read(&mut self, batch: &mut Batch) -> Result<()>;

    /// For a store that gives a record back in a form of its own, and not byte for byte.
    fn normaliser(&self) -> Option<Normaliser> {
        None
    }

    /// Makes these changes within the transaction.
    fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()>;

    /// Says why it could not carry out an operation, with the remedy.
    fn check_operation(&self, _operation: &Operation) -> Result<(), &'static str> {
        Err("this kind of store cannot do that")
    }

    /// Carries out, within the transaction, an operation that it has accepted.
    fn perform(&mut self, _operation: &Operation) -> Result<Performed> {
        Err(Error::usage("it can only have its records migrated"))
    }

    /// In a run with operations, comes before each of them and before each pass over the records.
    /// Reading starts again from the first, and sees all that the transaction has written.
    fn rewind(&mut self) -> Result<()> {
        Ok(())
    }

    /// After `rewind`: whether the transaction has written a record that `read` gave.
    fn has_written(&self, _record: Record) -> bool {
        false
    }

    /// Whether it can begin with [`Access::Each`].
    fn can_commit_each(&self) -> bool {
        false
    }

    /// Under [`Access::Each`]: starts a transaction that writes, and that lasts until `commit`.
    fn lock(&mut self) -> Result<()> {
        Ok(())
    }

    /// Under [`Access::Each`], after `lock`: adds records that `read` gave to the batch again, as
    /// they are now, leaving out those that are gone. They are all that this transaction may write,
    /// so a store that locks records, and not the whole, does that here.
    fn read_again(&mut self, _records: &[Record], _batch: &mut Batch) -> Result<()> {
        Err(Error::usage("it cannot commit a few records at a time"))
    }

    /// Under [`Access::Each`], after `commit`: the keys of records that it left as they are, since
    /// they were written at the last moment. A store whose `lock` keeps writers out has none.
    fn overtaken(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Itself, if it is a table in a SQL database.
    fn relation(&mut self) -> Option<&mut dyn Relation> {
        None
    }

    /// Something that may explain why a step could not make sense of this record.
    fn hint(&self, _record: Record) -> Option<&'static str> {
        None
    }

    /// For a rollback: puts back a dropped record, from what [`Receipt::dropped`] was given.
    /// They come last first. Returns the cause if later writes leave no room for this one.
    fn reinsert(&mut self, key: &str, remains: &str) -> Result<Option<String>>;

    /// For a rollback of lines or files: puts back the files that `migration` replaced.
    /// Returns the names of those that had been changed since, and will be saved.
    fn restore_files(&mut self, _migration: &Attempt) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Called after the last write, before the next store's first. Takes down what writing needed.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the user has given `verify` anything to check.
    fn has_checks(&self) -> bool {
        false
    }

    /// Runs deferred constraints and the user's own checks, once every store has settled.
    fn verify(&mut self, _cancellation: &Cancellation) -> Result<()> {
        Ok(())
    }

    /// If keys can be given to other records behind the application's back, a number that
    /// changes whenever that may have happened.
    fn key_epoch(&mut self) -> Result<Option<i64>> {
        Ok(None)
    }

    /// Adds a history entry and perhaps a new stamp to the transaction, and does all that can
    /// be done towards the commit without making anything visible.
    fn stage(&mut self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()>;

    /// Makes the records, the stamp and the history visible and durable, together.
    fn commit(&mut self) -> Result<()>;

    /// Discards whatever was not committed, and releases the lock. It also follows a failed
    /// `begin`, and may be called again.
    fn end(&mut self);

    /// Where to keep originals and reports, once begun. Without one, reports go to the system's
    /// temporary folder, and there is no rollback unless it has a vault.
    fn private_folder(&self) -> Option<PrivateFolder>;

    /// Where it keeps originals within its own transaction, in place of a private folder.
    fn vault(&mut self) -> Option<&mut dyn Vault> {
        None
    }
}

/// Takes a step's result and the most that a record may measure, and writes what the store would
/// give back for it. An error is the cause why the record fails.
pub type Normaliser = fn(&[u8], usize, &mut Vec<u8>) -> Result<(), String>;

/// What a store's records are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordKind {
    /// Any bytes under a key. upcaster keeps the originals.
    Value,
    /// Lines of one file, whose keys are only positions. The store keeps the old file.
    Line,
    /// Files, whose keys are their paths. The store keeps the old files.
    File,
    /// Binary records end to end in one file. The store keeps the old file.
    Fixed,
}

/// A note of the generation that some records need.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// The generation, unless nothing is claimed.
    pub generation: Option<u64>,
    /// Where the note is.
    pub place: String,
}

/// How much a store holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// The number of records.
    pub records: u64,
    /// Their size, roughly.
    pub bytes: u64,
}

impl std::ops::AddAssign for Extent {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

/// What a transaction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only reading.
    Read,
    /// A dry run: writes are checked as far as they can be, and never committed.
    Rehearse,
    /// Writing.
    Write,
    /// Writing a few records at a time, while the application goes on writing too.
    ///
    /// `read` holds no lock once it has returned. Between reads, any number of times, come
    /// [`lock`](Store::lock), [`read_again`](Store::read_again), `write`, `settle`, `stage` and
    /// `commit`. Each `stage` replaces the history entry of the one before, and a record that
    /// `write` rejects must be left as it was.
    Each,
}

impl Access {
    pub(crate) fn commits(self) -> bool {
        matches!(self, Self::Write | Self::Each)
    }
}

/// How a transaction is to begin.
#[derive(Clone)]
pub struct Opening {
    /// What it is for.
    pub access: Access,
    /// The domain of the records.
    pub domain: String,
    /// That and any further ones, and whether they were given as a list.
    pub(crate) domains: Vec<String>,
    pub(crate) lists_domains: bool,
    pub(crate) store: String,
    /// The version that a store with no stamp was said to be in.
    pub(crate) adopted: Option<Version>,
    /// Whether the run, or the one being planned, commits a few records at a time.
    pub(crate) commits_each: bool,
    /// Whether any of the domain's steps is SQL, so that a table's columns depend on its version.
    pub(crate) has_sql_steps: bool,
    /// Absent if no plugin knows the domain, as in a rollback.
    pub(crate) known: Option<Arc<Domain>>,
    pub(crate) lock_wait: Duration,
    pub(crate) cancellation: Cancellation,
    pub(crate) observer: Observer,
}

impl Opening {
    /// Calls `try_lock` until it returns true, the time to wait is up, or the run is cancelled.
    pub fn wait_for(&self, mut try_lock: impl FnMut() -> Result<bool>) -> Result<()> {
        let (start, store) = (Instant::now(), &self.store);
        let mut pause = Duration::from_millis(1);
        while !try_lock()? {
            self.cancellation.check()?;
            if start.elapsed() >= self.lock_wait {
                return Err(Error::storage(format!(
                    "another process kept it locked for {} s (`limits.lock_wait_seconds`); \
                     run again when that has finished",
                    self.lock_wait.as_secs_f64()
                )));
            }
            self.observer.tell(Progress::Waiting { store });
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Waits in that way for a file's lock. `action` names the attempt in an error.
    pub(crate) fn wait_for_file(
        &self,
        action: &str,
        try_lock: impl Fn() -> Result<(), TryLockError>,
    ) -> Result<()> {
        self.wait_for(|| match try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            other => other.map(|()| true).cannot(action),
        })
    }

    /// Tells the user that an interrupted commit has been dealt with.
    pub fn report_recovery(&self) {
        let store = &self.store;
        self.observer.tell(Progress::Recovered { store });
    }
}

/// What a store has to say about one call of [`Store::write`].
/// A `place` counts the items of [`Changes::iter`] from 0.
#[derive(Default)]
pub struct Receipt {
    pub(crate) rejected: Vec<(usize, String)>,
    pub(crate) remains: Vec<(usize, String)>,
}

impl Receipt {
    /// Fails one record, since the store would not hold it exactly as given.
    pub fn reject(&mut self, place: usize, cause: impl Into<String>) {
        self.rejected.push((place, cause.into()));
    }

    /// For each record that a store of values drops: all that [`Store::reinsert`] would need,
    /// as text that a person could read too.
    pub fn dropped(&mut self, place: usize, remains: String) {
        self.remains.push((place, remains));
    }
}

/// The real path of a store's file or folder, which must exist.
fn real_path(path: &Path) -> Result<PathBuf> {
    let real = private::found(path.canonicalize());
    (real.cannot(format_args!("open {}", path.display()))?).ok_or_else(|| missing(path))
}

pub(crate) fn missing(path: &Path) -> Error {
    Error::usage(format!(
        "{} does not exist; correct the path, or set `optional = true` if it may be absent",
        path.display()
    ))
}
