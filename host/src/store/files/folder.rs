//! A store in which each file is one record.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use globset::{GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use super::Contents;
use super::lines::BYTE_ORDER_MARK;
use super::mark::Mark;
use super::staging::{Staging, replaceable};
use crate::batch::{Batch, Change, Changes, Record};
use crate::error::{Cannot, Error, Result};
use crate::os::{self, Signature};
use crate::store::private::{self, found};
use crate::store::{Extent, Receipt};
use crate::text::{Count, escape_invalid};

/// The tag of a text file that began with a byte order mark. Steps never see the mark.
const MARKED: u8 = 1;

/// Which files of a folder are records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    include: Vec<String>,
    exclude: Vec<String>,
}

impl Selection {
    /// The files that match a pattern of `include` and none of `exclude`, by their path within
    /// the folder. `*` stays within one name, and `**` crosses folders.
    pub fn new(include: &[impl AsRef<str>], exclude: &[impl AsRef<str>]) -> Result<Self> {
        fn sorted(patterns: &[impl AsRef<str>]) -> Result<Vec<String>> {
            let mut patterns: Vec<_> = patterns.iter().map(|p| p.as_ref().to_owned()).collect();
            patterns.sort();
            patterns.dedup();
            compile(&patterns).map(|_| patterns)
        }
        Ok(Self {
            include: sorted(include)?,
            exclude: sorted(exclude)?,
        })
    }

    /// Every file, at any depth.
    pub fn all() -> Self {
        Self {
            include: vec!["**".to_owned()],
            exclude: Vec::new(),
        }
    }
}

impl std::fmt::Display for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "include = {:?}", self.include)?;
        match self.exclude.is_empty() {
            true => Ok(()),
            false => write!(f, ", exclude = {:?}", self.exclude),
        }
    }
}

fn compile(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
            return Err(Error::usage(format!(
                "the pattern \"{pattern}\" leads outside the folder; write it relative to the folder"
            )));
        }
        set.add(crate::manifest::glob(pattern).map_err(|error| Error::usage(error.to_string()))?);
    }
    set.build().map_err(|error| Error::usage(error.to_string()))
}

pub struct Folder {
    walk: Walk,
    /// In the order of their paths.
    files: Vec<(PathBuf, Signature)>,
    unfollowed: Vec<PathBuf>,
    next: usize,
    buffer: Vec<u8>,
}

struct Walk {
    /// The folder's real path.
    base: PathBuf,
    include: GlobSet,
    exclude: GlobSet,
}

#[derive(Default)]
struct Listing {
    files: BTreeMap<PathBuf, Signature>,
    /// Links to folders, and links that lead nowhere.
    unfollowed: Vec<PathBuf>,
}

impl Walk {
    fn list(&self, root: &Dir) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let action = format!("list {}", self.base.join(&folder).display());
            for entry in root
                .read_dir(Path::new(".").join(&folder))
                .cannot(&action)?
            {
                let entry = entry.cannot(&action)?;
                let path = folder.join(entry.file_name());
                if is_reserved(&path) || self.exclude.is_match(&path) {
                    continue;
                }
                let Some(metadata) = found(entry.metadata()).cannot(&action)? else {
                    continue;
                };
                if metadata.is_dir() {
                    folders.push(path);
                } else if metadata.is_symlink() {
                    self.follow(root, path, &mut listing)?;
                } else if metadata.is_file() && self.include.is_match(&path) {
                    listing.files.insert(path, Signature::of(&metadata));
                }
            }
        }
        Ok(listing)
    }

    /// A link to a file stands for that file, which is then listed once under its own path.
    fn follow(&self, root: &Dir, link: PathBuf, listing: &mut Listing) -> Result<()> {
        let target = self.base.join(&link).canonicalize().ok();
        let Some(target) = target.filter(|target| target.is_file()) else {
            listing.unfollowed.push(link);
            return Ok(());
        };
        if !self.include.is_match(&link) {
            return Ok(());
        }
        let inside = target.strip_prefix(&self.base).ok();
        let Some(inside) = inside.filter(|path| !is_reserved(path)) else {
            return Err(Error::refused(format!(
                "{} is a link to {}, outside the store; add it to `exclude`, or move the file in",
                link.display(),
                target.display()
            )));
        };
        if !inside.ancestors().any(|path| self.exclude.is_match(path)) {
            let metadata =
                (root.metadata(inside)).cannot(format_args!("read {}", link.display()))?;
            (listing.files).insert(inside.to_owned(), Signature::of(&metadata));
        }
        Ok(())
    }
}

fn is_reserved(path: &Path) -> bool {
    (path.iter()).any(|name| name == private::NAME || name == ".git")
}

impl Folder {
    pub fn open(root: &Dir, base: &Path, selection: &Selection) -> Result<Self> {
        let walk = Walk {
            base: base.to_owned(),
            include: compile(&selection.include)?,
            exclude: compile(&selection.exclude)?,
        };
        let Listing { files, unfollowed } = walk.list(root)?;
        Ok(Self {
            walk,
            files: files.into_iter().collect(),
            unfollowed,
            next: 0,
            buffer: Vec::new(),
        })
    }

    fn read_file(&mut self, root: &Dir, batch: &mut Batch) {
        let (path, signature) = &self.files[self.next];
        let address = path.as_os_str().as_encoded_bytes();
        let key = &escape_invalid(address);
        let limit = (batch.record_limit() + BYTE_ORDER_MARK.len()) as u64;
        if signature.size > limit {
            return batch.push_too_large(key);
        }
        self.buffer.clear();
        self.buffer.reserve(signature.size as usize + 1);
        let read =
            (root.open(path)).and_then(|file| file.take(limit + 1).read_to_end(&mut self.buffer));
        if let Err(cause) = read {
            return batch.push_unreadable(key, format!("it cannot be read: {cause}"));
        }
        let text = self.buffer.strip_prefix(BYTE_ORDER_MARK);
        let (body, tag) = match text.filter(|text| str::from_utf8(text).is_ok()) {
            Some(text) => (text, MARKED),
            None => (&self.buffer[..], 0),
        };
        batch.push(Record {
            key,
            body,
            address,
            tag,
        });
    }
}

impl Contents for Folder {
    fn extent(&self) -> Option<Extent> {
        Some(Extent {
            records: self.files.len() as u64,
            bytes: self.files.iter().map(|(_, file)| file.size).sum(),
        })
    }

    fn notes(&self) -> Vec<String> {
        let note = self.unfollowed.iter().min().map(|first| {
            format!(
                "Not followed: {} to a folder or to nothing, such as {}.",
                Count(self.unfollowed.len() as u64, "link"),
                first.display()
            )
        });
        Vec::from_iter(note)
    }

    fn read(&mut self, root: &Dir, batch: &mut Batch) -> Result<()> {
        while self.next < self.files.len() && !batch.is_full() {
            self.read_file(root, batch);
            self.next += 1;
        }
        Ok(())
    }

    fn write(
        &mut self,
        root: &Dir,
        staging: &mut Staging,
        changes: &Changes,
        receipt: &mut Receipt,
    ) -> Result<()> {
        for (place, (record, change)) in changes.iter().enumerate() {
            if change != Change::Keep
                && let Err(cause) = (stage(root, staging, record, change))
                    .cannot(format_args!("write the new {}", record.key))?
            {
                receipt.reject(place, cause);
            }
        }
        Ok(())
    }

    fn changed_file(&self, root: &Dir) -> Result<Option<PathBuf>> {
        let mut now = self.walk.list(root)?.files;
        let changed = (self.files.iter()).find(|(path, then)| now.remove(path) != Some(*then));
        let changed = changed.map(|(path, _)| path.clone());
        Ok(changed.or_else(|| now.into_keys().next()))
    }
}

fn stage(
    root: &Dir,
    staging: &mut Staging,
    record: Record,
    change: Change,
) -> io::Result<Result<(), String>> {
    let path = os::path_from_bytes(record.address.to_vec());
    let old = match replaceable(root, &path)? {
        Ok(old) => old,
        Err(cause) => return Ok(Err(cause)),
    };
    let prefix = if record.tag == MARKED {
        BYTE_ORDER_MARK
    } else {
        b""
    };
    let mut new = None;
    if let Change::Replace { body, .. } = change {
        let mut staged = match staging.create(&old) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(Err(format!(
                    "its owner and permissions cannot be kept ({cause}); run as its owner"
                )));
            }
            other => other?,
        };
        staged.write_all(prefix)?;
        staged.write_all(body.strip_prefix(prefix).unwrap_or(body))?;
        new = Some(staged.marker.finish());
    }
    staging.add(&path, Some(Mark::of(&[prefix, record.body])), new);
    Ok(Ok(()))
}
