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
    next: usize,
    buffer: Vec<u8>,
}

impl Folder {
    pub fn open(root: &Dir, walk: Walk, claims: Option<MinGeneration>) -> Result<Self> {
        let walk = walk.without(claims.as_ref().map(MinGeneration::name));
        let Listing { files, unfollowed } = walk.list(root)?;
        Ok(Self {
            walk,
            files: files.into_iter().collect(),
            unfollowed,
            claims,
            needs: BTreeMap::new(),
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
            let path = os::path_from_bytes(record.address.to_vec());
            // A rollback computes nothing: it puts the old claims back.
            if changes.has_generations() {
                let needs = self.needs.entry(parent(&path).to_owned()).or_default();
                needs.generation = needs.generation.max(changes.generation(place));
                needs.written = (change != Change::Keep)
                    .then(|| path.clone())
                    .or(needs.written.take());
            }
            if change == Change::Keep {
                continue;
            }
            refuse_if_open(root, &path)?;
            if let Err(cause) = (stage(root, staging, &path, record, change))
                .cannot(format_args!("write the new {}", record.key))?
            {
                receipt.reject(place, cause);
            }
        }
        Ok(())
    }

    fn claim(&self, root: &Dir) -> Result<Option<Claim>> {
        let records = self.files.iter().map(|(path, _)| &**path);
        self.claims
            .as_ref()
            .map(|claims| claims.highest(root, records))
            .transpose()
    }

    fn settle(&mut self, root: &Dir, staging: &mut Staging) -> Result<()> {
        (self.claims.iter()).try_for_each(|claims| claims.stage(root, staging, &self.needs))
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
