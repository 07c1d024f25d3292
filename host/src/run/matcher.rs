//! Pairs the records that are in a store now with the entries that a run left for them.
//!
//! While nothing has been added or removed, the two are in step and no index is needed.

use std::collections::{BTreeSet, HashMap, HashSet};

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
    /// The entries that were passed over in looking for another, by identity.
    index: BTreeSet<(u128, Position)>,
    last_match: Option<Position>,
    /// For each line that matched nothing, the entries of the lines before and after it.
    strays: Vec<(Option<Position>, Option<Position>)>,
    skipped: HashSet<u128>,
    /// The last entry of each record that a later pass wrote.
    latest: HashMap<u128, Position>,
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
            index: BTreeSet::new(),
            last_match: None,
            strays: Vec::new(),
            skipped: HashSet::new(),
            latest: HashMap::new(),
            dropped: Vec::new(),
        }
    }

    /// Takes where later passes began. A record that one of them migrated again had been written
    /// by the application in between, and that write is the one to bring back.
    pub fn note_later_passes(&mut self, mut position: Position) -> Result<()> {
        while let Some((original, next)) = self.reader.get(position)? {
            let identity = identity(self.kind, original.key, original.digest);
            self.latest.insert(identity, position);
            position = next;
        }
        Ok(())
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
        let first = self
            .index
            .range((wanted, Position::FIRST)..)
            .next()
            .copied();
        if let Some(entry) = first.filter(|(found, _)| *found == wanted) {
            self.index.remove(&entry);
            return Ok(Match::At(entry.1));
        }
        while let Some(entry) = self.advance()? {
            if entry.0 == wanted {
                return Ok(Match::At(entry.1));
            }
            self.index.insert(entry);
        }
        Ok(match self.skipped.contains(&wanted) {
            true => Match::Skipped,
            false => Match::None,
        })
    }

    /// The entries that no record matched, in order. Reads to the end of the file.
    pub fn unmatched(&mut self) -> Result<BTreeSet<Position>> {
        let passed_over = std::mem::take(&mut self.index).into_iter().map(Ok);
        let entries = passed_over.chain(std::iter::from_fn(|| self.advance().transpose()));
        let positions = entries.map(|entry| entry.map(|(_, position)| position));
        let mut positions = positions.collect::<Result<BTreeSet<_>>>()?;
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
                Fate::Changed if self.latest.get(&identity) > Some(&position) => {}
                Fate::Unchanged | Fate::Changed => return Ok(Some((identity, position))),
                Fate::Dropped => self.dropped.push(position),
                Fate::Skipped => drop(self.skipped.insert(identity)),
            }
        }
        Ok(None)
    }
}

/// A line's number changes when another is added or removed, so a line is known by its content.
fn identity(kind: RecordKind, key: &[u8], digest: u64) -> u128 {
    match kind {
        RecordKind::Line => digest.into(),
        _ => xxh3_128(key),
    }
}
