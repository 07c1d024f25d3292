//! Keeps the originals of records that are rows.
//!
//! JSON does not say exactly what a row held, nor a step's result what it now holds, so the store
//! is asked for its [images](Relation) before and after the write.

use std::collections::BTreeSet;

use crate::batch::{Batch, Changes, Record, State};
use crate::error::{Error, Result};
use crate::limits::LARGEST_RECORD;
use crate::originals::{Block, Fate, Original, digest};
use crate::store::{Receipt, Relation, Store};

pub fn has_rows(store: &mut dyn Store) -> bool {
    (store.relation()).is_some_and(|relation| relation.records_are_rows())
}

pub fn relation(store: &mut dyn Store) -> Result<&mut dyn Relation> {
    (store.relation()).ok_or_else(|| Error::usage("it is not a table in a SQL database"))
}

pub fn digest_of(image: Record) -> u64 {
    digest(image.body.get(image.tag.into()..).unwrap_or_default())
}

/// Writes the changes, and returns the entries of the rows that were replaced and, if `every`,
/// of those that were left alone.
pub fn write(
    store: &mut dyn Store,
    changes: &Changes,
    receipt: &mut Receipt,
    every: bool,
) -> Result<Block> {
    let states = &changes.outcomes.states;
    let is_replaced = |place: &usize| matches!(states[*place], State::Replaced { .. });
    let is_wanted =
        |place: &usize| is_replaced(place) || (every && states[*place] == State::Unchanged);
    let places: Vec<_> = (0..states.len()).filter(is_wanted).collect();
    let before = read(store, changes, places.iter().copied())?;
    store.write(changes, receipt)?;
    let after = read(store, changes, places.iter().copied().filter(is_replaced))?;

    let rejected: BTreeSet<_> = receipt.rejected.iter().map(|(place, _)| place).collect();
    let mut after = (0..after.len()).map(|index| after.record(index));
    let entries = places.iter().enumerate().filter_map(|(index, place)| {
        let old = before.record(index);
        let new = if is_replaced(place) {
            after.next()?
        } else {
            old
        };
        let (fate, body): (_, &[u8]) = match new.body == old.body {
            true => (Fate::Unchanged, b""),
            false => (Fate::Changed, old.body),
        };
        (!rejected.contains(place)).then(|| Original {
            fate,
            key: old.key.as_bytes(),
            digest: digest_of(new),
            tag: old.tag,
            body,
        })
    });
    Ok(Block::of(entries))
}

fn read(
    store: &mut dyn Store,
    changes: &Changes,
    places: impl Iterator<Item = usize>,
) -> Result<Batch> {
    let records: Vec<_> = places.map(|place| changes.record(place)).collect();
    let mut images = Batch::new(records.len(), LARGEST_RECORD);
    // With nothing to write, a store that commits in batches has no transaction.
    if !records.is_empty() {
        relation(store)?.images_of(&records, &mut images)?;
    }
    check(&images)?;
    match images.len() == records.len() {
        true => Ok(images),
        false => Err(Error::storage(
            "a row went missing while others were written",
        )),
    }
}

/// A rollback cannot go on without a record that is unreadable.
pub fn check(batch: &Batch) -> Result<()> {
    match batch.faults.first() {
        Some((index, fault)) => Err(Error::storage(format!("{}: {fault}", batch.key(*index)))),
        None => Ok(()),
    }
}
