//! Records in bulk: one arena of bytes with offsets, and what became of each record.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use crate::limits::Bytes;
use crate::report::{Failure, FailureKind, Loss, Printed};
use crate::resolve::StepId;
use crate::sandbox::{Fault, append};

/// A batch is full at this size, so that it stays in a core's cache.
pub(crate) const FULL_BYTES: usize = 256 << 10;
pub(crate) const FULL_RECORDS: usize = 1024;

/// Records that need no entries cost so much less that a batch takes this many times as many.
const EVEN_FACTOR: usize = 4;

/// One record, as a store gives it and gets it back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    /// Names the record in reports and to steps, and identifies it for a rollback.
    pub key: &'a str,
    /// The record itself.
    pub body: &'a [u8],
    /// Whatever else the store needs to find the record again during this transaction.
    pub address: &'a [u8],
    /// The store's note of how the record was stored. It is kept with the original.
    pub tag: u8,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    body: (usize, usize),
    key_end: usize,
    address_end: usize,
    tag: u8,
}

/// The records that a [`Store`](crate::store::Store) reads at one time.
pub struct Batch {
    /// The bodies in order. A stream leaves what lay between them here too.
    pub(crate) bytes: Vec<u8>,
    keys: String,
    addresses: Vec<u8>,
    entries: Vec<Entry>,
    /// In place of entries, the size and count of records that are all alike and have no keys.
    even: Option<(usize, usize)>,
    /// Records that cannot be handed to a step, in order.
    pub(crate) faults: Vec<(usize, Fault)>,
    /// The keys of places that hold no record.
    pub(crate) skipped: Vec<String>,
    /// The number of the first record, if they have numbers and no keys.
    pub(crate) numbered_from: Option<u64>,
    capacity: usize,
    record_bytes: usize,
}

impl Batch {
    pub(crate) fn new(capacity: usize, record_bytes: usize) -> Self {
        Self {
            bytes: Vec::new(),
            keys: String::new(),
            addresses: Vec::new(),
            entries: Vec::new(),
            even: None,
            faults: Vec::new(),
            skipped: Vec::new(),
            numbered_from: None,
            capacity,
            record_bytes,
        }
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.keys.clear();
        self.addresses.clear();
        self.entries.clear();
        self.even = None;
        self.faults.clear();
        self.skipped.clear();
    }

    /// Whether the store should stop adding to it.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.room() == 0 || self.size() >= FULL_BYTES
    }

    /// The size above which a record fails. A store need not load such a record: see
    /// [`Batch::push_too_large`].
    pub fn record_limit(&self) -> usize {
        self.record_bytes
    }

    /// Adds a record.
    #[inline(always)]
    pub fn push(&mut self, record: Record) {
        if record.body.len() > self.record_bytes {
            return self.push_too_large(record.key);
        }
        let start = self.bytes.len();
        append(&mut self.bytes, record.body);
        self.push_in_place(record, start..self.bytes.len());
    }

    /// Adds a record that fails for its size.
    pub fn push_too_large(&mut self, key: &str) {
        let limit = Bytes(self.record_bytes);
        let cause = format!("it is larger than {limit} (`limits.record_bytes`)");
        self.push_fault(key, Fault::new(FailureKind::Size, cause));
    }

    /// Adds a record that fails because the store cannot read it.
    pub fn push_unreadable(&mut self, key: &str, cause: String) {
        self.push_fault(key, Fault::new(FailureKind::Store, cause));
    }

    /// Counts a place that is kept but holds no record, such as a `NULL` in SQL.
    pub fn skip(&mut self, key: &str) {
        self.skipped.push(key.to_owned());
    }

    fn push_fault(&mut self, key: &str, fault: Fault) {
        self.faults.push((self.len(), fault));
        let record = Record {
            key,
            ..Record::default()
        };
        self.push_in_place(record, self.bytes.len()..self.bytes.len());
    }

    /// Adds a record whose body is already in the arena.
    #[inline(always)]
    pub(crate) fn push_in_place(&mut self, record: Record, body: Range<usize>) {
        if !record.key.is_empty() {
            self.keys.push_str(record.key);
        }
        if !record.address.is_empty() {
            self.addresses.extend_from_slice(record.address);
        }
        self.entries.push(Entry {
            body: (body.start, body.end),
            key_end: self.keys.len(),
            address_end: self.addresses.len(),
            tag: record.tag,
        });
    }

    /// Fills an empty batch with records of one size from the start of `bytes`, which holds at
    /// least one. Returns how many it took.
    pub(crate) fn fill_evenly(&mut self, size: usize, bytes: &[u8]) -> usize {
        let count = (bytes.len() / size).min(self.capacity * EVEN_FACTOR);
        self.bytes.extend_from_slice(&bytes[..count * size]);
        self.even = Some((size, count));
        count
    }

    pub(crate) fn fault(&self, index: usize) -> Option<&Fault> {
        let found = self.faults.binary_search_by_key(&index, |(at, _)| *at);
        found.ok().map(|place| &self.faults[place].1)
    }

    /// One record, apart from the rest.
    pub(crate) fn only(&self, index: usize) -> Self {
        let (mut batch, record) = (Self::new(1, self.record_bytes), self.record(index));
        match self.fault(index) {
            Some(fault) => batch.push_fault(record.key, fault.clone()),
            None => batch.push(record),
        }
        batch
    }

    /// How many more records it will take.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        match self.even {
            Some(_) => 0,
            None => (self.capacity).saturating_sub(self.entries.len() + self.skipped.len()),
        }
    }

    pub(crate) fn key(&self, index: usize) -> Cow<'_, str> {
        match self.numbered_from {
            Some(first) => format!("record {}", first + index as u64).into(),
            None => self.record(index).key.into(),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.even.map_or(self.entries.len(), |(_, count)| count)
    }

    /// Whether the store had nothing more to give.
    pub(crate) fn is_end(&self) -> bool {
        self.entries.is_empty() && self.bytes.is_empty() && self.skipped.is_empty()
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + self.keys.len() + self.addresses.len()
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> Entry {
        match self.even {
            Some((size, _)) => Entry {
                body: (index * size, index * size + size),
                ..Entry::default()
            },
            None => self.entries[index],
        }
    }

    #[inline]
    pub(crate) fn span(&self, index: usize) -> Range<usize> {
        let (start, end) = self.entry(index).body;
        start..end
    }

    #[inline]
    pub(crate) fn body(&self, index: usize) -> &[u8] {
        &self.bytes[self.span(index)]
    }

    #[inline]
    pub(crate) fn record(&self, index: usize) -> Record<'_> {
        let entry = self.entry(index);
        let before = index.checked_sub(1).map(|before| self.entry(before));
        let (key, address) = before.map_or((0, 0), |e| (e.key_end, e.address_end));
        Record {
            key: &self.keys[key..entry.key_end],
            body: self.body(index),
            address: &self.addresses[address..entry.address_end],
            tag: entry.tag,
        }
    }
}

/// What has become of one record so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Unchanged,
    Replaced { start: usize, end: usize, tag: u8 },
    Dropped,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Met {
    #[default]
    Nothing,
    /// A record that the step is for.
    File,
    /// Something in one that it changed, or that was changed already.
    Work,
}

/// What became of a run of a batch's records, from `first` on.
#[derive(Default)]
pub(crate) struct Outcomes {
    pub first: usize,
    pub states: Vec<State>,
    pub bodies: Vec<u8>,
    /// With each record's place in `states`, in that order.
    pub failures: Vec<(usize, Failure)>,
    pub losses: Vec<(usize, Loss)>,
    pub printed: Vec<(usize, Printed)>,
    /// The steps whose idempotency check held, with the record's place.
    pub skips: Vec<(usize, StepId)>,
    /// What steps have met, for those where meeting nothing is worth reporting.
    pub matched: Vec<(StepId, Met)>,
    /// The size of `bodies` when it last held nothing stale.
    compacted: usize,
    /// The highest generation in each record, for a store that keeps claims.
    pub generations: Vec<Option<u64>>,
}

impl Outcomes {
    /// Forgets everything, and takes the rest of the batch as unchanged.
    pub fn reset(&mut self, batch: &Batch, first: usize) {
        self.first = first;
        clear_for(&mut self.states, batch.len() - first);
        self.states.resize(batch.len() - first, State::Unchanged);
        // Growing by doubling would copy the results twice over.
        clear_for(&mut self.bodies, batch.bytes.len().min(FULL_BYTES) * 3 / 2);
        self.failures.clear();
        self.losses.clear();
        self.printed.clear();
        self.skips.clear();
        self.matched.clear();
        self.compacted = 0;
    }

    #[inline]
    pub fn note(&mut self, step: StepId, met: Met) {
        if self.matched.last() != Some(&(step, met)) {
            self.matched.push((step, met));
        }
    }

    /// The index in the batch after the last of these records.
    pub fn end(&self) -> usize {
        self.first + self.states.len()
    }

    /// The record as it now is, unless it is gone.
    #[inline(always)]
    pub fn body<'a>(&'a self, batch: &'a Batch, place: usize) -> Option<&'a [u8]> {
        match *self.states.get(place)? {
            State::Unchanged => Some(batch.body(self.first + place)),
            State::Replaced { start, end, .. } => Some(&self.bodies[start..end]),
            State::Dropped | State::Failed => None,
        }
    }

    /// A record that comes out as it went in is unchanged, and will not be written.
    #[inline(always)]
    pub fn replace(&mut self, batch: &Batch, place: usize, body: &[u8]) {
        let Entry {
            body: (start, end),
            tag,
            ..
        } = batch.entry(self.first + place);
        if end - start == body.len() && batch.bytes[start..end] == *body {
            self.states[place] = State::Unchanged;
        } else {
            self.replace_tagged(place, body, tag);
        }
    }

    #[inline]
    pub fn replace_tagged(&mut self, place: usize, body: &[u8], tag: u8) {
        let start = self.bodies.len();
        append(&mut self.bodies, body);
        let end = self.bodies.len();
        self.states[place] = State::Replaced { start, end, tag };
    }

    /// Sorts the failures and losses, and forgets those of records that no longer count.
    pub fn put_in_order(&mut self) {
        let states = &self.states;
        self.failures.retain(|(place, _)| *place < states.len());
        self.printed.retain(|(place, _)| *place < states.len());
        self.printed.sort_by_key(|(place, _)| *place);
        self.skips.retain(|(place, _)| *place < states.len());
        self.failures.sort_by_key(|(place, _)| *place);
        (self.losses).retain(|(place, _)| states.get(*place).is_some_and(|s| *s != State::Failed));
        self.losses.sort_by_key(|(place, _)| *place);
    }

    /// Drops the bodies that later steps have replaced, once they take up much room.
    pub fn compact_if_wasteful(&mut self) {
        if self.bodies.len() < 2 * self.compacted + 16 * FULL_BYTES {
            return;
        }
        let old = std::mem::take(&mut self.bodies);
        for place in 0..self.states.len() {
            if let State::Replaced { start, end, tag } = self.states[place] {
                self.replace_tagged(place, &old[start..end], tag);
            }
        }
        self.compacted = self.bodies.len();
    }
}

/// Empties a vector, and makes room in it. New memory was usually last read by the thread that
/// writes the store, and one sweep takes it from that core's cache far sooner than many small
/// writes do. Large writes need no help.
fn clear_for<T>(items: &mut Vec<T>, count: usize) {
    items.clear();
    if items.capacity() < count {
        items.reserve(count);
        if count * size_of::<T>() < FULL_BYTES / 2 {
            (items.spare_capacity_mut()).fill_with(MaybeUninit::zeroed);
        }
    }
}

/// What is to be done to one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// Leave it as it is.
    Keep,
    /// Store another body in its place.
    Replace {
        /// The new record.
        body: &'a [u8],
        /// The record's own [`Record::tag`], or in a rollback that of the original.
        tag: u8,
    },
    /// Delete it.
    Drop,
}

/// Consecutive records of a [`Batch`], each with its [`Change`].
pub struct Changes {
    pub(crate) batch: Arc<Batch>,
    pub(crate) outcomes: Outcomes,
}

impl Changes {
    /// Every record, changed or not, in the order that the store read them.
    pub fn iter(&self) -> impl Iterator<Item = (Record<'_>, Change<'_>)> {
        let outcomes = &self.outcomes;
        (outcomes.states.iter().zip(outcomes.first..)).map(|(state, index)| {
            let change = match *state {
                State::Unchanged | State::Failed => Change::Keep,
                State::Dropped => Change::Drop,
                State::Replaced { start, end, tag } => Change::Replace {
                    body: &outcomes.bodies[start..end],
                    tag,
                },
            };
            (self.batch.record(index), change)
        })
    }

    /// The highest generation in the record at this place as it will be, if the store has a
    /// [`claim`](crate::store::Store::claim).
    pub fn generation(&self, place: usize) -> Option<u64> {
        self.outcomes.generations.get(place).copied().flatten()
    }

    pub(crate) fn has_generations(&self) -> bool {
        !self.outcomes.generations.is_empty()
    }

    pub(crate) fn key(&self, place: usize) -> Cow<'_, str> {
        self.batch.key(self.outcomes.first + place)
    }

    /// The places without a record, which go with the first changes of a batch.
    pub(crate) fn skipped(&self) -> &[String] {
        match self.outcomes.first {
            0 => &self.batch.skipped,
            _ => &[],
        }
    }

    pub(crate) fn record(&self, place: usize) -> Record<'_> {
        self.batch.record(self.outcomes.first + place)
    }

    /// Fails the records that a store would not take.
    pub(crate) fn reject(&mut self, rejected: Vec<(usize, String)>) {
        for (place, cause) in rejected {
            let failure = Failure {
                key: self.key(place).into_owned(),
                step: None,
                kind: FailureKind::Store,
                cause,
                remedy: None,
            };
            self.outcomes.states[place] = State::Failed;
            self.outcomes.failures.push((place, failure));
        }
        self.outcomes.put_in_order();
    }

    /// A store's explanation of a failure is more use than the step's remedy.
    pub(crate) fn add_hints(&mut self, hint: impl Fn(Record) -> Option<&'static str>) {
        for (place, failure) in &mut self.outcomes.failures {
            if let Some(hint) = hint(self.batch.record(self.outcomes.first + *place)) {
                failure.remedy = Some(hint.to_owned());
            }
        }
    }

    /// One record's change, apart from the rest.
    pub(crate) fn only(&self, place: usize) -> Self {
        let batch = self.batch.only(self.outcomes.first + place);
        let mut outcomes = Outcomes::default();
        outcomes.reset(&batch, 0);
        match self.outcomes.states[place] {
            State::Replaced { start, end, tag } => {
                outcomes.replace_tagged(0, &self.outcomes.bodies[start..end], tag);
            }
            other => outcomes.states[0] = other,
        }
        let batch = Arc::new(batch);
        Self { batch, outcomes }
    }
}
