//! A folder as the run has made it so far: its files, with the staged ones in their place.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::folder::Folder;
use super::mark::Mark;
use super::staging::{Staging, open_to_replace};
use crate::declared::changeset::changeset;
use crate::error::{Cannot, Error, Result};
use crate::limits::{Bytes, LARGEST_RECORD};
use crate::os;
use crate::store::Performed;
use crate::store::private::found;

pub struct Draft<'a> {
    pub root: &'a Dir,
    pub folder: &'a Folder,
    pub staging: &'a mut Staging,
}

impl Draft<'_> {
    /// The store's files, in order.
    pub fn paths(&self) -> Vec<PathBuf> {
        let files = self.folder.files_with(self.staging).into_iter();
        files.map(|(path, _)| path).collect()
    }

    fn open(&self, path: &Path) -> Result<Option<File>> {
        found(self.staging.open(self.root, path)).cannot(format_args!("read {}", path.display()))
    }

    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.open(path)?
            .map(|file| read_whole(file, path))
            .transpose()
    }

    /// Replaces a file, or adds it with the permissions of `like` or else of the folder.
    pub fn write(
        &mut self,
        path: &Path,
        mut content: impl Read,
        like: Option<&File>,
    ) -> Result<()> {
        let (present, old) = self.about_to_change(path)?;
        let mut write = || {
            let mut staged = match present.as_ref().or(like) {
                Some(like) => self.staging.create(like)?,
                None => self.staging.create_in(self.root)?,
            };
            io::copy(&mut content, &mut staged)?;
            self.staging
                .set(path, old.clone(), Some(staged.marker.finish()))
        };
        write().cannot(format_args!("write the new {}", path.display()))
    }

    pub fn remove(&mut self, path: &Path) -> Result<()> {
        let (_, old) = self.about_to_change(path)?;
        (self.staging.set(path, old, None)).cannot(format_args!("remove {}", path.display()))
    }

    /// The file as it now is, and the mark of the store's own unless that is staged already.
    fn about_to_change(&self, path: &Path) -> Result<(Option<File>, Option<Mark>)> {
        let present = self.open(path)?;
        if present.is_none() || self.staging.has(path) {
            return Ok((present, None));
        }
        open_to_replace(self.root, path)?;
        let old = Mark::of_file(self.root, path).cannot(format_args!("read {}", path.display()))?;
        Ok((present, old))
    }

    /// A step reaches only what the project file selects, and never through a link.
    pub fn check_reach(&self, path: &Path) -> Result<()> {
        let shown = path.display();
        if !self.folder.selects(path) {
            return Err(Error::storage(format!(
                "{shown} is not among the store's files; if a step may write it, \
                 adjust `include` or `exclude`"
            )));
        }
        self.check_way(path)
    }

    pub fn check_way(&self, path: &Path) -> Result<()> {
        let shown = path.display();
        let mut way: Vec<_> = path.ancestors().filter(|part| !part.is_empty()).collect();
        while let Some(part) = way.pop() {
            let present =
                found(self.root.symlink_metadata(part)).cannot(format_args!("read {shown}"))?;
            let fits = match way.is_empty() {
                true => present.is_none_or(|file| file.is_file()) && !self.staging.has_within(part),
                false => present.is_none_or(|folder| folder.is_dir()) && !self.staging.has(part),
            };
            if !fits {
                let (part, needed) = (
                    part.display(),
                    if way.is_empty() { "file" } else { "folder" },
                );
                return Err(Error::storage(format!(
                    "cannot write {shown}, since {part} is there and is not a plain {needed}; move it away"
                )));
            }
        }
        Ok(())
    }

    pub fn create(&mut self, path: &Path, content: &str) -> Result<Performed> {
        self.check_reach(path)?;
        match self.read(path)? {
            None => self
                .write(path, content.as_bytes(), None)
                .map(|()| Performed::Done),
            Some(present) if same_text(&present, content.as_bytes()) => Ok(Performed::Skipped),
            Some(_) => Err(taken(path)),
        }
    }

    pub fn move_files(&mut self, from: &Path, to: &Path) -> Result<Performed> {
        let paths = self.paths();
        let mut performed = match paths.iter().any(|path| path.starts_with(to)) {
            true => Performed::Skipped,
            false => Performed::Unmatched,
        };
        for source in &paths {
            let Ok(within) = source.strip_prefix(from) else {
                continue;
            };
            let target: PathBuf = to.iter().chain(within).collect();
            if target.starts_with(from) {
                return Err(Error::storage(format!(
                    "{} would land within {} again; move it by way of another name",
                    source.display(),
                    from.display()
                )));
            }
            self.check_reach(&target)?;
            let folders = source.ancestors().zip(target.ancestors()).skip(1);
            for (old, new) in folders.take(within.iter().count()) {
                let on_disk = self.root.metadata(old).ok().map(|folder| os::mode(&folder));
                let mode = self.staging.modes.get(old).copied().or(on_disk);
                self.staging
                    .modes
                    .extend(mode.map(|mode| (new.to_owned(), mode)));
            }
            let Some(mut file) = self.open(source)? else {
                continue;
            };
            match self.read(&target)? {
                None => self.write(&target, &file, Some(&file))?,
                Some(present) if file.rewind().is_ok() && present == read_whole(file, source)? => {}
                Some(_) => return Err(taken(&target)),
            }
            self.remove(source)?;
            performed = Performed::Done;
        }
        match self
            .left_behind(from)
            .cannot(format_args!("list {}", from.display()))?
        {
            None => Ok(performed),
            Some(path) => Err(Error::storage(format!(
                "{} would stay behind, as it is a link or not among the store's files; \
                 move it by hand, or adjust `include` or `exclude`",
                path.display()
            ))),
        }
    }

    /// Anything but a folder that is at this path or below it, and is not staged for removal.
    fn left_behind(&self, top: &Path) -> io::Result<Option<PathBuf>> {
        let mut paths = vec![top.to_owned()];
        while let Some(path) = paths.pop() {
            match found(self.root.symlink_metadata(&path))? {
                Some(folder) if folder.is_dir() => {
                    for entry in self.root.read_dir(&path)? {
                        paths.push(path.join(entry?.file_name()));
                    }
                }
                Some(_) if !self.staging.has(&path) => return Ok(Some(path)),
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn add_changeset(
        &mut self,
        id: &str,
        sql: &str,
        undo_sql: Option<&str>,
    ) -> Result<Performed> {
        let paths = self.paths();
        let paths: Vec<_> = paths.iter().filter_map(|path| path.to_str()).collect();
        let mut read = |path: &str| {
            (self.read(path.as_ref()).map(Option::unwrap_or_default))
                .map_err(|error| error.message())
        };
        let files = changeset(id, sql, undo_sql, &paths, &mut read).map_err(Error::storage)?;
        for (path, content) in &files {
            self.check_reach(path.as_ref())?;
            self.write(path.as_ref(), &content[..], None)?;
        }
        Ok(if files.is_empty() {
            Performed::Skipped
        } else {
            Performed::Done
        })
    }
}

pub fn read_whole(file: impl Read, path: &Path) -> Result<Vec<u8>> {
    let (shown, mut bytes) = (path.display(), Vec::new());
    let read = file.take(LARGEST_RECORD as u64 + 1).read_to_end(&mut bytes);
    if read.cannot(format_args!("read {shown}"))? > LARGEST_RECORD {
        let limit = Bytes(LARGEST_RECORD);
        return Err(Error::storage(format!(
            "{shown} is larger than {limit}; add it to `exclude`"
        )));
    }
    Ok(bytes)
}

/// Version control and editors change line ends and the byte order mark.
fn same_text(a: &[u8], b: &[u8]) -> bool {
    crate::text::plain_bytes(a).eq(crate::text::plain_bytes(b))
}

fn taken(path: &Path) -> Error {
    Error::storage(format!(
        "{} exists already, with other content; move it away, or give it the step's content",
        path.display()
    ))
}
