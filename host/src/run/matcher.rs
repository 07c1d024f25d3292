//! Pairs the records that are in a store now with the entries that a run left for them.
//!
//! While nothing has been added or removed, the two are in step and no index is needed.

use std::collections::{BTreeSet, HashSet};

use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::history::damaged;
use crate::originals::{Fate, Original, Position, Reader};
use crate::store::RecordKind;

pub struct Matcher {
    reader: Reader,
    kind: RecordKind,
    /// The first entry that has been neither matched nor indexed.
    next: Position,
    /// The unmatched entries by identity, once the two have fallen out of step.
    index: Option<BTreeSet<(u128, Position)>>,
    last_match: Option<Position>,
    /// For each line that matched nothing, the entries of the lines before and after it.
    strays: Vec<(Option<Position>, Option<Position>)>,
    skipped: HashSet<u128>,
    pub dropped: Vec<Position>,
}

pub enum Match {
    At(Position),
    /// Its place was there, and held no record.
    Skipped,
    None,
}

impl Matcher {
    pub fn new(reader: Reader, kind: RecordKind) -> Self {
        Self {
            reader,
            kind,
            next: Position::FIRST,
            index: None,
            last_match: None,
            strays: Vec::new(),
            skipped: HashSet::new(),
            dropped: Vec::new(),
        }
    }

    /// Each entry is found at most once.
    pub fn find(&mut self, key: &str, digest: u64) -> Result<Match> {
        let found = self.take(identity(self.kind, key.as_bytes(), digest))?;
        match found {
            Match::At(position) => {
                let open = self
                    .strays
                    .iter_mut()
                    .rev()
                    .take_while(|(_, after)| after.is_none());
                open.for_each(|(_, after)| *after = Some(position));
                self.last_match = Some(position);
            }
            _ if self.kind == RecordKind::Line => self.strays.push((self.last_match, None)),
            _ => {}
        }
        Ok(found)
    }

    fn take(&mut self, wanted: u128) -> Result<Match> {
        if self.index.is_none() {
            match self.advance()? {
                Some((found, position)) if found == wanted => return Ok(Match::At(position)),
                first => self.index = Some(self.index_rest(first)?),
            }
        }
        let index = self.index.get_or_insert_default();
        let found = index.range((wanted, Position::FIRST)..).next().copied();
        Ok(match found.filter(|(found, _)| *found == wanted) {
            Some(entry) if index.remove(&entry) => Match::At(entry.1),
            _ if self.skipped.contains(&wanted) => Match::Skipped,
            _ => Match::None,
        })
    }

    /// The entries that no record matched, in order. Reads to the end of the file.
    pub fn unmatched(&mut self) -> Result<BTreeSet<Position>> {
        let index = match self.index.take() {
            Some(index) => index,
            None => self.index_rest(None)?,
        };
        let mut positions: BTreeSet<_> = index.into_iter().map(|(_, position)| position).collect();
        // A line that stands where another is missing is that line, edited.
        for &(before, after) in &self.strays {
            let next = positions
                .range(before.unwrap_or(Position::FIRST)..)
                .next()
                .copied();
            if let Some(edited) = next.filter(|next| after.is_none_or(|after| *next < after)) {
                positions.remove(&edited);
            }
        }
        Ok(positions)
    }

    pub fn get(&mut self, position: Position) -> Result<Original<'_>> {
        let entry = self.reader.get(position)?.map(|(original, _)| original);
        entry.ok_or_else(|| damaged("the file of originals", "it changed while being read"))
    }

    /// The next entry for a record that the run left in the store.
    fn advance(&mut self) -> Result<Option<(u128, Position)>> {
        while let Some((original, next)) = self.reader.get(self.next)? {
            let position = std::mem::replace(&mut self.next, next);
            let identity = identity(self.kind, original.key, original.digest);
            match original.fate {
                Fate::Unchanged | Fate::Changed => return Ok(Some((identity, position))),
                Fate::Dropped => self.dropped.push(position),
                Fate::Skipped => drop(self.skipped.insert(identity)),
            }
        }
        Ok(None)
    }

    fn index_rest(
        &mut self,
        first: Option<(u128, Position)>,
    ) -> Result<BTreeSet<(u128, Position)>> {
        let rest = std::iter::from_fn(|| self.advance().transpose());
        first.map(Ok).into_iter().chain(rest).collect()
    }
}

/// A line's number changes when another is added or removed, so a line is known by its content.
fn identity(kind: RecordKind, key: &[u8], digest: u64) -> u128 {
    match kind {
        RecordKind::Line => digest.into(),
        _ => xxh3_128(key),
    }
}
