//! A file store between `begin` and `end`: its lock, its ledger and its commit.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use tempfile::TempDir;

use super::journal::{self, Ending, Journal, PENDING, Site};
use super::ledger::{LEDGER, Ledger};
use super::staging::Staging;
use crate::error::{Cannot, Error, Result};
use crate::os;
use crate::store::private::found;
use crate::store::{Access, Opening, PrivateFolder};
use crate::text::list;

/// Never replaced or removed, since a lock follows the file and not its name.
const LOCK: &str = "lock";

pub struct Transaction {
    /// The real path of the folder that the store's files are in.
    pub base: PathBuf,
    pub root: Dir,
    pub private_folder: PrivateFolder,
    pub ledger: Ledger,
    access: Access,
    /// Absent while only reading a store that upcaster has never written.
    private: Option<Dir>,
    /// Where a dry run stages files, so that it leaves nothing in the store.
    rehearsal: Option<TempDir>,
    _lock: Option<File>,
}

impl Transaction {
    pub fn begin(base: &Path, private_folder: PrivateFolder, opening: &Opening) -> Result<Self> {
        let root = Dir::open_ambient_dir(base, ambient_authority())
            .cannot(format_args!("open {}", base.display()))?;
        let writes = opening.access.commits();
        let private = match writes {
            true => Some(private_folder.create()?),
            false => private_folder.open()?,
        };
        let mut transaction = Self {
            base: base.to_owned(),
            root,
            private_folder,
            ledger: Ledger::default(),
            access: Access::Read,
            private,
            rehearsal: None,
            _lock: None,
        };
        if let Some(site) = transaction.site() {
            let lock = transaction.lock_and_recover(site, opening)?;
            if lock.is_some() {
                transaction.ledger =
                    Ledger::read(site.private, &transaction.private_folder.path())?;
            }
            transaction._lock = lock;
        }
        transaction.access = opening.access;
        Ok(transaction)
    }

    pub fn site(&self) -> Option<Site<'_>> {
        let (root, private) = (&self.root, self.private.as_ref()?);
        Some(Site { root, private })
    }

    fn lock_and_recover(&self, site: Site, opening: &Opening) -> Result<Option<File>> {
        let action = format!("lock {}", self.private_folder.path().display());
        let writes = opening.access.commits();
        let file = match writes {
            true => os::create_private_file(site.private, LOCK).map(Some),
            false => found(site.private.open(LOCK).map(cap_std::fs::File::into_std)),
        };
        let Some(file) = file.cannot(&action)? else {
            // A ledger can outlive its lock file, as in a backup that skips empty files.
            let has_ledger = site.private.try_exists(LEDGER).cannot(&action)?;
            let has_commit = site.private.try_exists(PENDING).cannot(&action)?;
            if !has_ledger && !has_commit {
                return Ok(None);
            }
            os::create_private_file(site.private, LOCK).cannot(&action)?;
            return self.lock_and_recover(site, opening);
        };
        if !writes {
            opening.wait_for_file(&action, || file.try_lock_shared())?;
            if !site.private.try_exists(PENDING).cannot(&action)? {
                return Ok(Some(file));
            }
            file.unlock().cannot(&action)?;
        }
        opening.wait_for_file(&action, || file.try_lock())?;
        match Journal::interrupted(site.private)? {
            Some(journal) => {
                let ending = journal.complete(site, true);
                let ending = ending.cannot("finish the commit that was interrupted")?;
                opening.report_recovery();
                self.report_overtaken(ending)?;
            }
            None if site.private.try_exists(PENDING).cannot(&action)? => {
                // The run may have died just after it renamed its journal out of there.
                (os::sync_folder(site.private, "").and_then(|()| journal::discard(site.private)))
                    .cannot("remove an abandoned run's files")?
            }
            None => {}
        }
        Ok(Some(file))
    }

    fn report_overtaken(&self, ending: Ending) -> Result<Ending> {
        let Ending::FinishedAround(files, folder) = ending else {
            return Ok(ending);
        };
        Err(Error::refused(format!(
            "an interrupted commit has been finished, except for files that were written in the \
             meantime, or whose new copy is damaged: {}. They are left as they are, in the old \
             version; what the \
             commit held for them is in {}. Merge the two, or migrate again if records carry \
             their own version",
            list(files.iter().take(10).map(|path| path.display())),
            self.private_folder.path().join(folder).display()
        )))
    }

    /// A dry run stages nothing unless the files are `needed`.
    pub fn start_staging(&mut self, needed: bool) -> Result<Staging> {
        let mut start = || {
            let folder = match (&self.private, self.access) {
                (Some(private), access) if access.commits() => {
                    os::create_private_folders_in(private, PENDING.as_ref())?;
                    os::sync_folder(private, "")?;
                    Some(private.open_dir(PENDING)?)
                }
                _ if needed => {
                    let folder = self.rehearsal.insert(os::private_temporary_folder(None)?);
                    Some(Dir::open_ambient_dir(folder, ambient_authority())?)
                }
                _ => None,
            };
            Staging::new(folder)
        };
        start().cannot("create a folder for the new files")
    }

    /// An empty folder that goes away with the transaction. Staging must have started.
    pub fn scratch_folder(&self) -> io::Result<TempDir> {
        let pending = self.private_folder.path().join(PENDING);
        os::private_temporary_folder(Some(
            self.rehearsal.as_ref().map_or(&pending, TempDir::path),
        ))
    }

    pub fn commit(&self, journal: Option<Journal>) -> Result<Ending> {
        let action = format!("commit in {}", self.base.display());
        let Some(site @ Site { private, .. }) = self.site() else {
            return Ok(Ending::Discarded);
        };
        let Some(journal) = journal else {
            (private.rename(Path::new(PENDING).join(LEDGER), private, LEDGER))
                .and_then(|()| os::sync_folder(private, ""))
                .cannot(action)?;
            return Ok(Ending::Finished);
        };
        self.report_overtaken(journal.complete(site, false).cannot(action)?)
    }
}

/// Once there is a journal, only recovery may decide what becomes of the staged files.
impl Drop for Transaction {
    fn drop(&mut self) {
        if let Some(site) = self.site().filter(|_| self.access.commits()) {
            let _ = match Journal::interrupted(site.private) {
                Ok(Some(journal)) => journal.discard_unless_started(site),
                Ok(None) => journal::discard(site.private),
                Err(_) => Ok(()),
            };
        }
    }
}
