//! The way back from a run with SQL steps, which may change any row in any way.
//!
//! Before the first step, every row is kept as an image. After the last, each has its digest
//! taken. A rollback runs the `undo_sql`, which need only bring back the table's shape, and then
//! makes the rows what the snapshot says.

use std::collections::HashSet;
use std::sync::Arc;

use super::images::{self, digest_of, relation};
use super::matcher::{Match, Matcher};
use crate::batch::{Batch, Changes, FULL_RECORDS, Outcomes, State};
use crate::cancel::Cancellation;
use crate::error::{Error, Result};
use crate::limits::LARGEST_RECORD;
use crate::originals::{Block, Fate, Original, Reader, Writer};
use crate::report::Counts;
use crate::store::{Receipt, RecordKind, SaveRow, Store};

pub struct Snapshot {
    pub file: Writer,
    /// Otherwise it has only digests, which serve to count the rows that change.
    undoable: bool,
    cancellation: Cancellation,
}

impl Snapshot {
    pub fn take(
        store: &mut dyn Store,
        mut file: Writer,
        undoable: bool,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        relation(store)?.begin_sql(undoable)?;
        each_batch(store, cancellation, |_, batch| {
            let entries = (0..batch.len())
                .map(|index| batch.record(index))
                .map(|image| Original {
                    fate: Fate::Unchanged,
                    key: image.key.as_bytes(),
                    digest: digest_of(image),
                    tag: image.tag,
                    body: if undoable { image.body } else { b"" },
                });
            file.append(&Block::of(entries))
        })?;
        Ok(Self {
            file,
            undoable,
            cancellation: cancellation.clone(),
        })
    }

    /// Follows the last step: writes the digests, counts each row once, and tries the way back.
    pub fn conclude(
        &self,
        store: &mut dyn Store,
        mut digests: Option<&mut Writer>,
        counts: &mut Counts,
    ) -> Result<()> {
        let mut before = Matcher::new(self.file.read_back()?, RecordKind::Value);
        let (mut rows, mut unchanged, mut added) = (0, 0, 0);
        each_batch(store, &self.cancellation, |_, batch| {
            let mut entries = Vec::new();
            for image in (0..batch.len()).map(|index| batch.record(index)) {
                let digest = digest_of(image);
                let was = match before.find(image.key, digest)? {
                    Match::At(position) => Some(before.get(position)?.digest),
                    _ => None,
                };
                rows += 1;
                added += u64::from(was.is_none());
                unchanged += u64::from(was == Some(digest));
                entries.push(Original {
                    fate: if was == Some(digest) {
                        Fate::Unchanged
                    } else {
                        Fate::Changed
                    },
                    key: image.key.as_bytes(),
                    digest,
                    tag: image.tag,
                    body: b"",
                });
            }
            (digests.as_mut()).map_or(Ok(()), |file| file.append(&Block::of(entries.into_iter())))
        })?;
        // A row that SQL gave another key has changed, and is not gone.
        let dropped = (before.unmatched()?.len() as u64).saturating_sub(added);
        *counts = Counts {
            changed: rows - unchanged,
            unchanged,
            dropped,
            skipped: 0,
            lossy: counts.lossy.min(rows + dropped),
            failed: 0,
        };
        let mut rehearse = |store: &mut dyn Store| {
            let spared = HashSet::new();
            restore(
                store,
                self.file.read_back()?,
                &spared,
                &self.cancellation,
                &mut |_, _| Ok(()),
            )
        };
        relation(store)?.end_sql(self.undoable.then_some(&mut rehearse))
    }
}

fn each_batch(
    store: &mut dyn Store,
    cancellation: &Cancellation,
    mut visit: impl FnMut(&mut dyn Store, Batch) -> Result<()>,
) -> Result<()> {
    relation(store)?.show_images(true)?;
    loop {
        cancellation.check()?;
        let mut batch = Batch::new(FULL_RECORDS, LARGEST_RECORD);
        store.read(&mut batch)?;
        if batch.is_end() {
            return Ok(());
        }
        images::check(&batch)?;
        visit(store, batch)?;
    }
}

/// Makes the table's rows those of the snapshot, but for the `spared` keys. What the snapshot has
/// for those goes to `save`.
pub fn restore(
    store: &mut dyn Store,
    snapshot: Reader,
    spared: &HashSet<String>,
    cancellation: &Cancellation,
    save: SaveRow,
) -> Result<()> {
    let mut snapshot = Matcher::new(snapshot, RecordKind::Value);
    let mut retries = Vec::new();
    each_batch(store, cancellation, |store, batch| {
        let mut outcomes = Outcomes::default();
        outcomes.reset(&batch, 0);
        for place in 0..batch.len() {
            let image = batch.record(place);
            let Match::At(position) = snapshot.find(image.key, 0)? else {
                outcomes.states[place] = State::Dropped;
                continue;
            };
            let original = snapshot.get(position)?;
            if spared.contains(image.key) {
                save(image.key, &relation(store)?.remains(original.body))?;
            } else if original.body != image.body {
                outcomes.replace_tagged(place, original.body, original.tag);
            }
        }
        let (batch, mut receipt) = (Arc::new(batch), Receipt::default());
        let changes = Changes { batch, outcomes };
        store.write(&changes, &mut receipt)?;
        retries.extend(
            receipt
                .rejected
                .iter()
                .map(|(place, _)| changes.only(*place)),
        );
        Ok(())
    })?;
    retry(store, retries)?;
    for position in snapshot.unmatched()? {
        cancellation.check()?;
        let original = snapshot.get(position)?;
        let key = String::from_utf8_lossy(original.key);
        let remains = relation(store)?.remains(original.body);
        if spared.contains(&*key) {
            save(&key, &remains)?;
        } else if let Some(cause) = store.reinsert(&key, &remains)? {
            return Err(cannot_restore(&key, &cause));
        }
    }
    Ok(())
}

/// A unique value that one row gave up may have been taken by a later one. Backwards is the
/// order in which each is free again.
fn retry(store: &mut dyn Store, retries: Vec<Changes>) -> Result<()> {
    for changes in retries.into_iter().rev() {
        let mut receipt = Receipt::default();
        store.write(&changes, &mut receipt)?;
        if let Some((_, cause)) = receipt.rejected.first() {
            return Err(cannot_restore(changes.record(0).key, cause));
        }
    }
    Ok(())
}

pub fn cannot_restore(key: &str, cause: &str) -> Error {
    Error::storage(format!("cannot restore {key}: {cause}"))
}
