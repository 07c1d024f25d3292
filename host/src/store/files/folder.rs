//! A store in which each file is one record.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::Contents;
use super::claims::{MinGeneration, Needs};
use super::journal::parent;
use super::lines::BYTE_ORDER_MARK;
use super::mark::Mark;
use super::staging::{Staging, refuse_if_open, replaceable};
use super::walk::{Listing, Walk};
use crate::batch::{Batch, Change, Changes, Record};
use crate::error::{Cannot, Result};
use crate::os::{self, Signature};
use crate::store::{Claim, Extent, Receipt};
use crate::text::{Count, escape_invalid};

/// The tag of a text file that began with a byte order mark. Steps never see the mark.
const MARKED: u8 = 1;

pub struct Folder {
    walk: Walk,
    /// In the order of their paths.
    files: Vec<(PathBuf, Signature)>,
    unfollowed: Vec<PathBuf>,
    claims: Option<MinGeneration>,
    needs: BTreeMap<PathBuf, Needs>,
    /// Whether the application may go on writing, and one record's failure stops no other.
    live: bool,
    /// In that case, the folders whose claim is above what the plugins know.
    newer: BTreeMap<PathBuf, Claim>,
    next: usize,
    buffer: Vec<u8>,
}

impl Folder {
    pub fn open(root: &Dir, walk: Walk, claims: Option<MinGeneration>, live: bool) -> Result<Self> {
        let walk = walk.without(claims.as_ref().map(MinGeneration::name));
        let Listing { files, unfollowed } = walk.list(root)?;
        Ok(Self {
            walk,
            files: files.into_iter().collect(),
            unfollowed,
            claims,
            needs: BTreeMap::new(),
            live,
            newer: BTreeMap::new(),
            next: 0,
            buffer: Vec::new(),
        })
    }

    /// `size` is what it was when last seen.
    fn read_file(&mut self, root: &Dir, path: &Path, size: u64, batch: &mut Batch) {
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
        let read =
            (root.open(path)).and_then(|file| file.take(limit + 1).read_to_end(&mut self.buffer));
        match read {
            Err(gone) if self.live && gone.kind() == io::ErrorKind::NotFound => return,
            Err(cause) => return batch.push_unreadable(key, format!("it cannot be read: {cause}")),
            Ok(_) => {}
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
            let (path, signature) = self.files[self.next].clone();
            self.read_file(root, &path, signature.size, batch);
            self.next += 1;
        }
        Ok(())
    }

    fn read_again(&mut self, root: &Dir, record: Record, batch: &mut Batch) {
        let path = os::path_from_bytes(record.address.to_vec());
        self.read_file(root, &path, 0, batch);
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
            if !self.live {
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
    let old = match replaceable(root, path)? {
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
    staging.add(path, Some(Mark::of(&[prefix, record.body])), new);
    Ok(Ok(()))
}
