//! A store in which each file is one record.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::Contents;
use super::claims::{MinGeneration, Needs};
use super::journal::{Entry, parent};
use super::mark::Mark;
use super::staging::{Staging, refuse_if_open, replaceable};
use super::walk::{Listing, Walk};
use crate::batch::{Batch, Change, Changes, Record};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::os::{self, Signature};
use crate::store::{Claim, Extent, Receipt};
use crate::text::{BYTE_ORDER_MARK, Count, after_mark, escape_invalid};

/// The tag of a text file that began with a byte order mark. Steps never see the mark.
const MARKED: u8 = 1;

pub struct Folder {
    walk: Walk,
    /// In the order of their paths.
    files: Vec<(PathBuf, Signature)>,
    unfollowed: Vec<PathBuf>,
    links: Vec<[PathBuf; 2]>,
    claims: Option<MinGeneration>,
    needs: BTreeMap<PathBuf, Needs>,
    /// Whether the application may go on writing, and one record's failure stops no other.
    live: bool,
    /// In that case, the folders whose claim is above what the plugins know.
    newer: BTreeMap<PathBuf, Claim>,
    /// The files that are still to be read, last first, each with its size when last seen.
    unread: Vec<(PathBuf, u64)>,
    buffer: Vec<u8>,
}

impl Folder {
    pub fn open(root: &Dir, walk: Walk, claims: Option<MinGeneration>, live: bool) -> Result<Self> {
        let walk = walk.without(claims.as_ref().map(MinGeneration::name));
        let Listing {
            files,
            unfollowed,
            links,
        } = walk.list(root)?;
        Ok(Self {
            walk,
            unread: files
                .iter()
                .rev()
                .map(|(path, file)| (path.clone(), file.size))
                .collect(),
            files: files.into_iter().collect(),
            unfollowed,
            links,
            claims,
            needs: BTreeMap::new(),
            live,
            newer: BTreeMap::new(),
            buffer: Vec::new(),
        })
    }

    pub fn selects(&self, path: &Path) -> bool {
        self.walk.selects(path)
    }

    pub fn excludes(&self, path: &Path) -> bool {
        self.walk.excludes(path)
    }

    pub fn count(&self, is_for: &dyn Fn(&str) -> bool) -> Result<u64> {
        let is_for = |path: &Path| is_for(&path.to_string_lossy());
        match self
            .links
            .iter()
            .find(|[link, file]| is_for(link) && !is_for(file))
        {
            None => Ok(self.files.iter().filter(|(path, _)| is_for(path)).count() as u64),
            Some([link, file]) => Err(Error::refused(format!(
                "a step is for {}, which is a link, and not for {}, where that leads; \
                 replace the link with the file, or add it to `exclude`",
                link.display(),
                file.display()
            ))),
        }
    }

    /// The files and their sizes once what is staged has been committed, in order.
    pub fn files_with(&self, staging: &Staging) -> Vec<(PathBuf, u64)> {
        let size = |entry: &Entry| Some((entry.path.clone(), entry.new.as_ref()?.size));
        let listed = self.files.iter().filter_map(|(path, file)| {
            (staging.entry(path)).map_or(Some((path.clone(), file.size)), size)
        });
        let added = staging
            .entries
            .iter()
            .filter(|entry| entry.old.is_none() && self.selects(&entry.path));
        let mut files: Vec<_> = listed.chain(added.filter_map(size)).collect();
        files.sort();
        files
    }

    pub fn rewind(&mut self, staging: &Staging) {
        self.unread = self.files_with(staging);
        self.unread.reverse();
    }

    pub fn read_through(&mut self, open: impl Fn(&Path) -> io::Result<File>, batch: &mut Batch) {
        while !batch.is_full()
            && let Some((path, size)) = self.unread.pop()
        {
            self.read_file(&open, &path, size, batch);
        }
    }

    fn read_file(
        &mut self,
        open: impl Fn(&Path) -> io::Result<File>,
        path: &Path,
        size: u64,
        batch: &mut Batch,
    ) {
        let address = path.as_os_str().as_encoded_bytes();
        let key = &escape_invalid(address);
        let limit = (batch.record_limit() + BYTE_ORDER_MARK.len()) as u64;
        if let Some(Claim {
            generation: Some(needed),
            place,
        }) = self.newer.get(parent(path))
        {
            let cause = format!(
                "{place} says that it needs generation {needed}; update the application or its plugins"
            );
            return batch.push_unreadable(key, cause);
        }
        if size > limit {
            return batch.push_too_large(key);
        }
        self.buffer.clear();
        self.buffer.reserve(size as usize + 1);
        let read = open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut self.buffer));
        match read {
            Err(gone) if self.live && gone.kind() == io::ErrorKind::NotFound => return,
            Err(cause) => return batch.push_unreadable(key, format!("it cannot be read: {cause}")),
            Ok(_) => {}
        }
        let (body, tag) = match after_mark(&self.buffer) {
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
    fn as_folder(&mut self) -> Option<&mut Folder> {
        Some(self)
    }

    fn extent(&self, _: &Dir, _: &Cancellation) -> Result<Option<Extent>> {
        Ok(Some(Extent {
            records: self.files.len() as u64,
            bytes: self.files.iter().map(|(_, file)| file.size).sum(),
        }))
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
        self.read_through(|path| Ok(root.open(path)?.into_std()), batch);
        Ok(())
    }

    fn read_again(&mut self, root: &Dir, record: Record, batch: &mut Batch) {
        let path = os::path_from_bytes(record.address.to_vec());
        self.read_file(|path| Ok(root.open(path)?.into_std()), &path, 0, batch);
    }

    fn write(
        &mut self,
        root: &Dir,
        staging: &mut Staging,
        changes: &Changes,
        receipt: &mut Receipt,
    ) -> Result<()> {
        for (place, (record, change)) in changes.iter().enumerate() {
            let path = os::path_from_bytes(record.address.to_vec());
            // A rollback computes nothing: it puts the old claims back.
            if changes.has_generations() {
                let needs = self.needs.entry(parent(&path).to_owned()).or_default();
                needs.add(&path, change, changes.generation(place));
            }
            if change == Change::Keep {
                continue;
            }
            // A live commit looks for writers as it replaces each file.
            if !self.live && !staging.has(&path) {
                refuse_if_open(root, &path)?;
            }
            let staged = match stage(root, staging, &path, record, change) {
                Err(gone) if self.live && gone.kind() == io::ErrorKind::NotFound => Ok(Err(
                    "it was removed as it was being migrated; run again".into(),
                )),
                other => other,
            };
            if let Err(cause) = staged.cannot(format_args!("write the new {}", record.key))? {
                receipt.reject(place, cause);
            }
        }
        Ok(())
    }

    fn claim(&mut self, root: &Dir, known: u64) -> Result<Option<Claim>> {
        let Some(claims) = &self.claims else {
            return Ok(None);
        };
        self.needs.clear();
        for (path, _) in &self.files {
            self.needs
                .entry(parent(path).to_owned())
                .or_default()
                .unknown += 1;
        }
        let mut highest = Claim::default();
        for folder in self.needs.keys() {
            let claim = claims.of(root, folder)?;
            if self.live && claim.generation > Some(known) {
                self.newer.insert(folder.clone(), claim);
            } else if claim.generation > highest.generation {
                highest = claim;
            }
        }
        Ok(Some(highest))
    }

    fn settle(&mut self, root: &Dir, staging: &mut Staging) -> Result<()> {
        (self.claims.iter()).try_for_each(|claims| claims.stage(root, staging, &mut self.needs))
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
    path: &Path,
    record: Record,
    change: Change,
) -> io::Result<Result<(), String>> {
    let old = match staging.has(path) {
        true => staging.open(root, path)?,
        false => match replaceable(root, path)? {
            Ok(old) => old,
            Err(cause) => return Ok(Err(cause)),
        },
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
        staged.write_all(body.trim_prefix(prefix))?;
        new = Some(staged.marker.finish());
    }
    staging.set(path, Some(Mark::of(&[prefix, record.body])), new)?;
    Ok(Ok(()))
}
