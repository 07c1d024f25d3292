//! Replaces several files as one step, even across a crash.
//!
//! Everything is made durable under `pending/` first, the journal last. The first rename of a
//! store's file is then the point of no return: before it, recovery discards the commit, and
//! after it, recovery does what is left. Committing and recovering are the same code.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::exchange::change_if_untouched;
use super::ledger::LEDGER;
use super::mark::Mark;
use crate::error::{Cannot, Result};
use crate::history::decode;
use crate::os;
use crate::run::retention::suffix::{SAVED_FILES, UNAPPLIED_FILES};
use crate::store::private::found;

/// The commit in progress, within the private folder. The next three are within this one.
pub const PENDING: &str = "pending";
pub const JOURNAL: &str = "journal";
/// The new files, each named by its entry's place in the journal. A removed file takes its place.
pub const NEW: &str = "new";
/// The files that will be replaced and are to be kept, under their own paths.
pub const OLD: &str = "old";

/// A folder gets whatever the umask allows.
pub const ANY_MODE: u32 = 0o777;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub format: u32,
    /// How the names of what this commit leaves in the private folder begin.
    pub stem: String,
    /// How the name of the folder of old files ends.
    pub old_suffix: String,
    pub files: Vec<Entry>,
    /// Whether the application is writing meanwhile, so that each file stands or falls alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// The folders that a migration makes for new files, or that a rollback removes if they are empty.
    /// Each has its permissions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, u32>,
}

/// One file's change. A side is absent where the file is.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub old: Option<Mark>,
    pub new: Option<Mark>,
}

pub enum Ending {
    /// No file had been replaced, and now none will be.
    Discarded,
    Finished,
    /// Finished, but for these files, which were written meanwhile or whose staged copy is damaged.
    /// What was meant for them is in the named folder within the private one.
    FinishedAround(Vec<PathBuf>, String),
    /// A live commit finished, and left these files, which were written meanwhile, as they are.
    Left(Vec<PathBuf>),
}

#[derive(PartialEq)]
enum State {
    Old,
    /// This commit has replaced or removed it.
    Done,
    /// Someone else has written or removed it.
    Other,
}

/// The two folders that a commit works between.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub root: &'a Dir,
    pub private: &'a Dir,
}

pub fn staged_name(place: usize) -> PathBuf {
    Path::new(NEW).join(place.to_string())
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn pending(name: impl AsRef<Path>) -> PathBuf {
    Path::new(PENDING).join(name)
}

impl Journal {
    fn read(private: &Dir, path: &Path) -> Result<Option<Self>> {
        let text = found(private.read(path)).cannot("read the journal")?;
        let what = format!("the journal {}", path.display());
        text.map(|text| decode(&text, &what)).transpose()
    }

    /// The journal of a commit that was cut off.
    pub fn interrupted(private: &Dir) -> Result<Option<Self>> {
        Self::read(private, &pending(JOURNAL))
    }

    /// The journal of a commit that finished. One that replaced no file has none.
    pub fn finished(private: &Dir, stem: &str) -> Result<Option<Self>> {
        Self::read(private, format!("{stem}.{JOURNAL}").as_ref())
    }

    /// Carries out the commit. One that has not started is dropped instead, if it is `stale` or
    /// if any of its files has changed.
    pub fn complete(&self, site: Site, stale: bool) -> io::Result<Ending> {
        if self.live {
            if stale && self.live_is_unstarted(site)? {
                return discard(site.private).map(|()| Ending::Discarded);
            }
            return self.complete_live(site).map(Ending::Left);
        }
        let mut overtaken = Vec::new();
        if let Some(states) = self.states(site)? {
            if !states.contains(&State::Done) && (stale || states.contains(&State::Other)) {
                discard(site.private)?;
                return Ok(Ending::Discarded);
            }
            for (place, state) in states.iter().enumerate() {
                match state {
                    State::Old if !stale || self.is_intact(site, place)? => {
                        self.apply(site, place)?
                    }
                    State::Done => {}
                    State::Old | State::Other => overtaken.push(self.set_aside(site, place)?),
                }
            }
            self.sync_files(site)?;
            for folder in self
                .folders
                .keys()
                .rev()
                .filter(|_| self.old_suffix == SAVED_FILES)
            {
                let _ = site.root.remove_dir(folder);
            }
            site.private.rename(pending(LEDGER), site.private, LEDGER)?;
        }
        self.file_away(site.private)?;
        Ok(match overtaken.is_empty() {
            true => Ending::Finished,
            false => Ending::FinishedAround(overtaken, format!("{}.{UNAPPLIED_FILES}", self.stem)),
        })
    }

    /// An exchange leaves the old file where the new one was staged.
    fn live_is_unstarted(&self, site: Site) -> io::Result<bool> {
        for place in 0..self.files.len() {
            if !self.is_intact(site, place)? {
                return Ok(false);
            }
        }
        site.private.try_exists(pending(LEDGER))
    }

    fn complete_live(&self, site: Site) -> io::Result<Vec<PathBuf>> {
        let mut overtaken = Vec::new();
        if site.private.try_exists(pending(LEDGER))? {
            for (place, entry) in self.files.iter().enumerate() {
                if !change_if_untouched(site, &pending(staged_name(place)), entry)? {
                    found(site.private.remove_file(pending(OLD).join(&entry.path)))?;
                    overtaken.push(entry.path.clone());
                }
            }
            self.sync_files(site)?;
            site.private.rename(pending(LEDGER), site.private, LEDGER)?;
        }
        self.file_away(site.private)?;
        Ok(overtaken)
    }

    pub fn discard_unless_started(&self, site: Site) -> io::Result<()> {
        if self.live {
            return Ok(());
        }
        match self.states(site)? {
            Some(states) if !states.contains(&State::Done) => discard(site.private),
            _ => Ok(()),
        }
    }

    /// None once the new ledger is in place, which it is after all the files.
    fn states(&self, site: Site) -> io::Result<Option<Vec<State>>> {
        let states = (0..self.files.len()).map(|place| self.state(site, place));
        let ledger_waits = site.private.try_exists(pending(LEDGER))?;
        ledger_waits.then(|| states.collect()).transpose()
    }

    fn state(&self, site: Site, place: usize) -> io::Result<State> {
        let entry = &self.files[place];
        // A staged file that has gone was renamed into place, whatever has been appended since.
        // A file to be removed is renamed the other way.
        if entry.new.is_some() != site.private.try_exists(pending(staged_name(place)))? {
            return Ok(State::Done);
        }
        Ok(match Mark::of_file(site.root, &entry.path)? {
            present if present == entry.old => State::Old,

            _ => State::Other,
        })
    }

    fn is_intact(&self, site: Site, place: usize) -> io::Result<bool> {
        Ok(Mark::of_file(site.private, &pending(staged_name(place)))? == self.files[place].new)
    }

    fn apply(&self, site: Site, place: usize) -> io::Result<()> {
        let Entry { path, old, new } = &self.files[place];
        if old.is_none() {
            let way: Vec<_> = parent(path).ancestors().collect();
            for folder in way.into_iter().rev().skip(1) {
                let mode = self.folders.get(&*folder.to_string_lossy());
                os::create_folder_in(site.root, folder, mode.copied().unwrap_or(ANY_MODE))?;
            }
            // A file that is renamed into a folder which a power cut then undoes is nowhere.
            (parent(path).ancestors().skip(1))
                .try_for_each(|folder| os::sync_folder(site.root, folder))?;
        }
        let staged = pending(staged_name(place));
        match new {
            Some(_) => site.private.rename(staged, site.root, path),
            None => site.root.rename(path, site.private, staged),
        }
    }

    fn set_aside(&self, site: Site, place: usize) -> io::Result<PathBuf> {
        let Entry { path, new, .. } = &self.files[place];
        // The kept original may be another name for the file that stays.
        found(site.private.remove_file(pending(OLD).join(path)))?;
        if new.is_some() {
            let aside = Path::new(&format!("{}.{UNAPPLIED_FILES}", self.stem)).join(path);
            os::create_private_folders_in(site.private, parent(&aside))?;
            (site.private).copy(pending(staged_name(place)), site.private, aside)?;
        }
        Ok(path.clone())
    }

    fn sync_files(&self, site: Site) -> io::Result<()> {
        let mut folders = BTreeSet::new();
        for entry in &self.files {
            // A file that is put back may have needed its folders made again.
            let depth = if entry.old.is_some() { 1 } else { usize::MAX };
            folders.extend(parent(&entry.path).ancestors().take(depth));
        }
        for folder in folders {
            found(os::sync_folder(site.root, folder))?;
        }
        Ok(())
    }

    /// The journal goes last, so that whatever is cut off here is done again.
    fn file_away(&self, private: &Dir) -> io::Result<()> {
        let old = format!("{}.{}", self.stem, self.old_suffix);
        found(private.rename(pending(OLD), private, old))?;
        os::sync_folder(private, "")?;
        private.rename(
            pending(JOURNAL),
            private,
            format!("{}.{JOURNAL}", self.stem),
        )?;
        os::sync_folder(private, "")?;
        discard(private)
    }
}

/// Removes `pending/`. A journal goes first: without its staged files it would seem applied.
pub fn discard(private: &Dir) -> io::Result<()> {
    if found(private.remove_file(pending(JOURNAL)))?.is_some() {
        os::sync_folder(private, PENDING)?;
    }
    found(private.remove_dir_all(PENDING)).map(drop)
}

/// A path as a string or, if it is not UTF-8, as a list of bytes.
mod any_path {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(out),
            None => path.as_os_str().as_encoded_bytes().serialize(out),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(reader: D) -> Result<PathBuf, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Written::deserialize(reader)? {
            Written::Text(text) => text.into(),
            Written::Bytes(bytes) => crate::os::path_from_bytes(bytes),
        })
    }
}
