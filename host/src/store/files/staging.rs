//! New files on their way into a store.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::journal::{ANY_MODE, Entry, JOURNAL, Journal, NEW, OLD, Site, parent, staged_name};
use super::ledger::Ledger;
use super::mark::{Mark, Marking};
use crate::error::{Cannot, Error, Result};
use crate::history::{Action, Attempt, FORMAT, encode};
use crate::os::{self, Signature};
use crate::run::retention::suffix;
use crate::store::private::found;

/// Beyond this many files, one sync of the file system is quicker than one of each.
const MOST_SINGLE_SYNCS: usize = 16;

pub type StagedFile = Marking<Box<dyn Write>>;

pub struct Staging {
    /// Absent in a dry run that has no use for the new files.
    pub folder: Option<Dir>,
    pub entries: Vec<Entry>,
    /// The place of each entry, by its path.
    places: BTreeMap<PathBuf, usize>,
    /// See [`Journal::folders`].
    pub folders: BTreeMap<String, u32>,
    /// The permissions of moved folders, by their new paths.
    pub modes: BTreeMap<PathBuf, u32>,
    /// In a rollback, the places of the entries whose old file is just what the migration wrote.
    pub disposable: BTreeSet<usize>,
}

impl Staging {
    pub fn new(folder: Option<Dir>) -> io::Result<Self> {
        if let Some(folder) = &folder {
            os::create_private_folders_in(folder, NEW.as_ref())?;
        }
        Ok(Self {
            folder,
            entries: Vec::new(),
            places: BTreeMap::new(),
            folders: BTreeMap::new(),
            modes: BTreeMap::new(),
            disposable: BTreeSet::new(),
        })
    }

    /// Starts the file for the next entry, with the owner and permissions of `like`.
    pub fn create(&self, like: &File) -> io::Result<StagedFile> {
        self.create_with(|file| os::copy_attributes(like, file))
    }

    /// The same, for a file that is new in the store at `root`.
    pub fn create_in(&self, root: &Dir) -> io::Result<StagedFile> {
        self.create_with(|file| os::suit_folder(&root.dir_metadata()?, file))
    }

    fn create_with(&self, set_up: impl FnOnce(&File) -> io::Result<()>) -> io::Result<StagedFile> {
        let Some(folder) = &self.folder else {
            return Ok(Marking::new(Box::new(io::sink())));
        };
        let file = os::create_private_file(folder, staged_name(self.entries.len()))?;
        set_up(&file)?;
        Ok(Marking::new(Box::new(os::WrittenEarly::new(file))))
    }

    pub fn add(&mut self, path: &Path, old: Option<Mark>, new: Option<Mark>) {
        let path = path.to_owned();
        self.places.insert(path.clone(), self.entries.len());
        self.entries.push(Entry { path, old, new });
    }

    /// Like [`Staging::add`], for a file that may have an entry already. That keeps its old side.
    pub fn set(&mut self, path: &Path, old: Option<Mark>, new: Option<Mark>) -> io::Result<()> {
        let Some(&place) = self.places.get(path) else {
            self.add(path, old, new);
            return Ok(());
        };
        let last = self.entries.len() - 1;
        self.take_file(new.is_some().then_some(last + 1), place)?;
        self.entries[place].new = new;
        if self.entries[place].old == self.entries[place].new {
            let moved = (last != place && self.entries[last].new.is_some()).then_some(last);
            self.take_file(moved, place)?;
            self.places.insert(self.entries[last].path.clone(), place);
            self.places.remove(&self.entries.swap_remove(place).path);
        }
        Ok(())
    }

    /// Gives an entry the staged file at another place, or none.
    fn take_file(&self, from: Option<usize>, place: usize) -> io::Result<()> {
        (self.folder.iter()).try_for_each(|folder| match from {
            Some(from) => folder.rename(staged_name(from), folder, staged_name(place)),
            None => found(folder.remove_file(staged_name(place))).map(drop),
        })
    }

    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        self.places.get(path).map(|&place| &self.entries[place])
    }

    pub fn has(&self, path: &Path) -> bool {
        self.places.contains_key(path)
    }

    /// Whether it has a file below this path.
    pub fn has_within(&self, folder: &Path) -> bool {
        let mut later = self
            .places
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later
            .next()
            .is_some_and(|(path, _)| path.starts_with(folder))
    }

    /// Opens a file of the store as it will be.
    pub fn open(&self, root: &Dir, path: &Path) -> io::Result<File> {
        let file = match (self.places.get(path), &self.folder) {
            (Some(&place), Some(folder)) => folder.open(staged_name(place)),
            _ => root.open(path),
        };
        Ok(file?.into_std())
    }

    /// Stages the old files of a migration. Each comes with the folder, within the private one,
    /// that it is kept in. Returns those that have changed since.
    pub fn restore(
        &mut self,
        Site { root, private }: Site,
        files: impl Iterator<Item = (Entry, PathBuf)>,
    ) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for (Entry { path, old, new }, kept) in files {
            let shown = path.display();
            let present = Mark::of_file(root, &path).cannot(format_args!("read {shown}"))?;
            changed.extend((present != new).then(|| shown.to_string()));
            if present == old {
                continue;
            }
            let like = present
                .as_ref()
                .map(|_| open_to_replace(root, &path))
                .transpose()?;
            let copy = || {
                let mut original = private.open(kept.join(&path))?.into_std();
                let mut staged = self.create(like.as_ref().unwrap_or(&original))?;
                io::copy(
                    &mut io::BufReader::with_capacity(1 << 18, &mut original),
                    &mut staged,
                )?;
                io::Result::Ok(staged.marker.finish())
            };
            if old.is_some() && Some(copy().cannot(format_args!("restore {shown}"))?) != old {
                let what = format!("the original of {shown}");
                return Err(crate::history::damaged(&what, "its hash has changed"));
            }
            // A file that was dropped and has come back is staged for removal by now.
            if present == new && !self.has(&path) {
                self.disposable.insert(self.entries.len());
            }
            (self.set(&path, present, old)).cannot(format_args!("restore {shown}"))?;
        }
        Ok(changed)
    }

    /// Makes all of it durable, and then writes the journal, if there are files to replace.
    pub fn seal(
        mut self,
        root: &Dir,
        attempt: &Attempt,
        ledger: &Ledger,
    ) -> io::Result<Option<Journal>> {
        let Some(folder) = &self.folder else {
            return Ok(None);
        };
        ledger.write(folder)?;
        if self.entries.is_empty() {
            return Ok(None);
        }
        let rolls_back = attempt.action == Action::Rollback;
        let mut unsynced = BTreeSet::from([PathBuf::from(NEW)]);
        for (place, entry) in self.entries.iter().enumerate() {
            unsynced.extend(entry.new.as_ref().map(|_| staged_name(place)));
            for folder in entry
                .path
                .ancestors()
                .skip(1)
                .filter(|_| !rolls_back && entry.old.is_none())
            {
                if !folder.is_empty() && !root.try_exists(folder)? {
                    let mode = self.modes.get(folder).copied().unwrap_or(ANY_MODE);
                    self.folders
                        .insert(folder.to_string_lossy().into_owned(), mode);
                }
            }
            let wanted = attempt.reversible || (rolls_back && !self.disposable.contains(&place));
            if wanted && entry.old.is_some() {
                match keep_old(root, &entry.path, folder, &mut unsynced) {
                    Err(gone)
                        if gone.kind() == io::ErrorKind::NotFound && attempt.batches.is_some() => {}
                    other => other?,
                }
            }
        }
        let many = self.entries.len() > MOST_SINGLE_SYNCS;
        match many.then(|| os::sync_file_system(folder)).flatten() {
            Some(synced) => synced?,
            None => (unsynced.iter()).try_for_each(|path| folder.open(path)?.sync_all())?,
        }
        os::sync_folder(folder, "")?;

        let journal = Journal {
            format: FORMAT,
            stem: attempt.commit_stems().next_back().unwrap_or_default(),
            live: attempt.batches.is_some(),
            old_suffix: if rolls_back {
                suffix::SAVED_FILES
            } else {
                suffix::OLD_FILES
            }
            .into(),
            files: self.entries,
            folders: self.folders,
        };
        let draft = format!("{JOURNAL}.draft");
        let mut file = os::create_private_file(folder, &draft)?;
        file.write_all(encode(&journal).as_bytes())?;
        file.sync_all()?;
        folder.rename(draft, folder, JOURNAL)?;
        os::sync_folder(folder, "")?;
        Ok(Some(journal))
    }
}

/// A second name costs nothing, and the store's own name never goes missing.
fn keep_old(
    root: &Dir,
    path: &Path,
    folder: &Dir,
    unsynced: &mut BTreeSet<PathBuf>,
) -> io::Result<()> {
    let kept = Path::new(OLD).join(path);
    if !unsynced.contains(parent(&kept)) {
        os::create_private_folders_in(folder, parent(&kept))?;
        let folders = parent(&kept).ancestors().filter(|path| !path.is_empty());
        unsynced.extend(folders.map(Path::to_owned));
    }
    if root.hard_link(path, folder, &kept).is_err() {
        // Not every file system has hard links.
        root.copy(path, folder, &kept)?;
    }
    // The application may never have synced the file itself.
    unsynced.insert(kept);
    Ok(())
}

/// Opens a file that is about to be replaced or removed. The inner error says why it must not be.
pub fn replaceable(root: &Dir, path: &Path) -> io::Result<Result<File, String>> {
    let file = root.open(path)?;
    let device = |metadata| Signature::of(&metadata).device;
    let elsewhere = device(file.metadata()?) != device(root.dir_metadata()?);
    let file = file.into_std();
    Ok(Err(if os::hard_links(&file.metadata()?) > 1 {
        "it has another name (a hard link), which would keep the old content; \
         replace one of the two with a copy or a symbolic link"
            .to_owned()
    } else if elsewhere {
        "it is on another file system than its folder; make it a store of its own".to_owned()
    } else if let Err(cause) = os::check_writable(root, parent(path)) {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        if !matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem) {
            return Err(cause);
        }
        format!("its folder cannot be written ({cause}); correct that, or use `--output`")
    } else {
        return Ok(Ok(file));
    }))
}

/// Like [`replaceable`], where anything wrong refuses the whole run.
pub fn open_to_replace(root: &Dir, path: &Path) -> Result<File> {
    let shown = path.display();
    refuse_if_open(root, path)?;
    (replaceable(root, path).cannot(format_args!("open {shown}"))?)
        .map_err(|cause| Error::refused(format!("cannot replace {shown}: {cause}")))
}

/// Whatever such a process wrote later would go to the old file, and be lost.
pub fn refuse_if_open(root: &Dir, path: &Path) -> Result<()> {
    let shown = path.display();
    let file = found(root.open(path)).cannot(format_args!("open {shown}"))?;
    if file.is_some_and(|file| os::is_open_for_writing(&file.into_std())) {
        return Err(Error::refused(format!(
            "a process has {shown} open for writing, and what it wrote later would be lost; \
             stop it and run again"
        )));
    }
    Ok(())
}
