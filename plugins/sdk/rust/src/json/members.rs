//! The members of an object.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::ops::Range;
use std::{iter, mem};

use super::container::Entry;
use super::error::Error;
use super::value::{Text, Value};
use super::{escape, scan};

/// An object is indexed once it has more members than this and has been searched as often.
const WORTH_INDEXING: usize = 32;

const NO_SLOT: usize = usize::MAX;

/// Methods take the object's `text`.
#[derive(Clone)]
pub(super) struct Member<'a> {
    pub entry: Entry<'a>,
    /// After the closing quote of its name in the text, or 0 if it is new.
    name_end: usize,
    name_is_escaped: bool,
    /// Takes the place of the name in the text.
    pub given_name: Option<Box<str>>,
}

impl<'a> Member<'a> {
    #[inline(always)]
    pub fn parsed(name: &scan::Name, entry: Entry<'a>) -> Self {
        Self {
            entry,
            name_end: name.end,
            name_is_escaped: name.escaped,
            given_name: None,
        }
    }

    #[inline(always)]
    pub fn new(name: &str, value: Value<'a>) -> Self {
        Self {
            entry: Entry::new(value),
            name_end: 0,
            name_is_escaped: false,
            given_name: Some(name.into()),
        }
    }

    pub fn quoted_name(&self) -> Range<usize> {
        self.entry.separator.end..self.name_end
    }

    /// From the name to the value.
    pub fn colon(&self) -> Range<usize> {
        self.name_end..self.entry.span.start
    }

    /// The name, and whether it holds escapes.
    #[inline(always)]
    fn raw_name<'n>(&'n self, text: &'n [u8]) -> (&'n [u8], bool) {
        match &self.given_name {
            Some(name) => (name.as_bytes(), false),
            None => (
                &text[self.entry.separator.end + 1..self.name_end - 1],
                self.name_is_escaped,
            ),
        }
    }

    pub fn name<'n>(&'n self, text: &'n [u8]) -> Cow<'n, str> {
        let (name, escaped) = self.raw_name(text);
        escape::to_lossy(name, escaped)
    }

    /// The name, with the value for editing.
    pub fn split_mut<'n>(&'n mut self, text: &'n Text<'a>) -> (Cow<'n, str>, &'n mut Value<'a>) {
        let name = match &self.given_name {
            Some(name) => Cow::Borrowed(&**name),
            None => {
                let inside = self.entry.separator.end + 1..self.name_end - 1;
                escape::to_lossy(&text.buffer()[inside], self.name_is_escaped)
            }
        };
        (name, self.entry.value_mut(text))
    }

    fn key(&self, text: &[u8]) -> Vec<u8> {
        match self.raw_name(text) {
            (name, true) => escape::to_bytes(name),
            (name, false) => name.to_vec(),
        }
    }

    #[inline(always)]
    fn fingerprint(&self, text: &[u8]) -> u32 {
        match self.raw_name(text) {
            (name, true) => escaped_fingerprint(name),
            (name, false) => fingerprint(name),
        }
    }
}

/// A number below 64 that tells most names apart at a glance.
#[inline(always)]
fn fingerprint(name: &[u8]) -> u32 {
    u32::from(scan::byte(name, 0)).wrapping_add((name.len() as u32).wrapping_mul(9)) % u64::BITS
}

#[cold]
#[inline(never)]
fn escaped_fingerprint(name: &[u8]) -> u32 {
    fingerprint(&escape::to_bytes(name))
}

/// The fingerprints that an object has had, as bits.
#[derive(Clone, Copy, Default)]
struct Seen {
    once: u64,
    twice: u64,
}

impl Seen {
    #[inline(always)]
    fn add(&mut self, fingerprint: u32) {
        self.twice |= self.once & 1 << fingerprint;
        self.once |= 1 << fingerprint;
    }
}

#[derive(Clone)]
struct Slot<'a> {
    /// `None` once removed.
    member: Option<Member<'a>>,
    fingerprint: u32,
    next: usize,
}

impl Slot<'_> {
    #[inline(always)]
    fn is_named(&self, text: &[u8], name: &str) -> bool {
        let Some(member) = &self.member else {
            return false;
        };
        let (own, escaped) = member.raw_name(text);
        escape::means(own, escaped, name)
    }
}

/// Each name's slot, or `NO_SLOT` for a repeated name.
type Index = HashMap<Vec<u8>, usize>;

#[inline(never)]
fn add_to_index(index: &mut Index, key: Vec<u8>, slot: usize) {
    index.insert(key, slot);
}

/// A list linked through a vector, starting at slot 0. No edit shifts a slot, so each takes
/// constant time and the index stays valid. Methods take the `text` that names point into.
#[derive(Clone, Default)]
pub(super) struct Members<'a> {
    slots: Vec<Slot<'a>>,
    last: usize,
    len: usize,
    seen: Seen,
    searches: Cell<usize>,
    index: OnceCell<Box<Index>>,
}

impl<'a> Members<'a> {
    /// Takes the members of the text from `next`, in order.
    #[inline(always)]
    pub fn collect(
        text: &[u8],
        room: usize,
        mut next: impl FnMut() -> Result<Option<Member<'a>>, Error>,
    ) -> Result<Self, Error> {
        let (mut slots, mut seen) = (Vec::with_capacity(room), Seen::default());
        while let Some(member) = next()? {
            let fingerprint = member.fingerprint(text);
            seen.add(fingerprint);
            let (member, next) = (Some(member), slots.len() + 1);
            slots.push(Slot {
                member,
                fingerprint,
                next,
            });
        }
        if let Some(last) = slots.last_mut() {
            last.next = NO_SLOT;
        }
        Ok(Self {
            last: slots.len().saturating_sub(1),
            len: slots.len(),
            slots,
            seen,
            ..Self::default()
        })
    }

    /// The member that was last in the text, before any edit.
    pub fn last_parsed(&self) -> Option<&Member<'a>> {
        self.slots.last()?.member.as_ref()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot of the one member with this name.
    #[inline(always)]
    pub fn find(&self, text: &[u8], name: &str) -> Result<Option<usize>, Error> {
        if self.seen.once >> fingerprint(name.as_bytes()) & 1 == 0 {
            return Ok(None);
        }
        // A number comes back in a register.
        match self.search(text, name) {
            NO_SLOT => Err(Error::repeated(name)),
            slot => Ok((slot < self.slots.len()).then_some(slot)),
        }
    }

    /// Returns `NO_SLOT` for a repeated name, and the number of slots for an absent one.
    #[inline(never)]
    fn search(&self, text: &[u8], name: &str) -> usize {
        let absent = self.slots.len();
        if absent > WORTH_INDEXING {
            if self.searches.get() == WORTH_INDEXING {
                return self.look_up(text, name).unwrap_or(absent);
            }
            self.searches.set(self.searches.get() + 1);
        }
        let wanted = fingerprint(name.as_bytes());
        if self.seen.twice >> wanted & 1 == 1 {
            return self.search_all(text, name);
        }
        let found = (self.slots.iter()).position(|slot| slot.fingerprint == wanted);
        (found.filter(|&at| self.slots[at].is_named(text, name))).unwrap_or(absent)
    }

    #[inline(never)]
    fn search_all(&self, text: &[u8], name: &str) -> usize {
        let wanted = fingerprint(name.as_bytes());
        let mut found = (self.slots.iter().enumerate())
            .filter(|(_, slot)| slot.fingerprint == wanted && slot.is_named(text, name));
        match (found.next(), found.next()) {
            (first, None) => first.map_or(self.slots.len(), |(at, _)| at),
            _ => NO_SLOT,
        }
    }

    #[inline(never)]
    fn look_up(&self, text: &[u8], name: &str) -> Option<usize> {
        let index = self.index.get_or_init(|| {
            let mut index = Index::with_capacity(self.len);
            for (at, slot) in self.slots.iter().enumerate() {
                if let Some(member) = &slot.member {
                    (index.entry(member.key(text)))
                        .and_modify(|repeated| *repeated = NO_SLOT)
                        .or_insert(at);
                }
            }
            Box::new(index)
        });
        index.get(name.as_bytes()).copied()
    }

    /// Makes a slot's present member one that a search finds.
    #[inline(always)]
    fn list(&mut self, text: &[u8], at: usize) {
        let slot = &mut self.slots[at];
        if let Some(member) = &slot.member {
            slot.fingerprint = member.fingerprint(text);
            self.seen.add(slot.fingerprint);
            if let Some(index) = self.index.get_mut() {
                add_to_index(index, member.key(text), at);
            }
        }
    }

    fn unlist(&mut self, text: &[u8], slot: usize) {
        if let (Some(index), Some(member)) = (self.index.get_mut(), &self.slots[slot].member) {
            index.remove(&member.key(text));
        }
    }

    pub fn get(&self, slot: usize) -> Option<&Member<'a>> {
        self.slots[slot].member.as_ref()
    }

    pub fn get_mut(&mut self, slot: usize) -> Option<&mut Member<'a>> {
        self.slots[slot].member.as_mut()
    }

    /// Adds a member, whose name must be free, at the end. Returns its slot.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8], member: Member<'a>) -> usize {
        self.insert_after(text, self.last, member)
    }

    #[inline(always)]
    pub fn insert_after(&mut self, text: &[u8], anchor: usize, member: Member<'a>) -> usize {
        let slot = self.slots.len();
        let next = match self.slots.get_mut(anchor) {
            Some(anchor) => mem::replace(&mut anchor.next, slot),
            None => NO_SLOT,
        };
        if next == NO_SLOT {
            self.last = slot;
        }
        self.slots.push(Slot {
            member: Some(member),
            fingerprint: 0,
            next,
        });
        self.len += 1;
        self.list(text, slot);
        slot
    }

    /// Links only lead forward, so the new member takes the anchor's slot and the anchor follows.
    pub fn insert_before(&mut self, text: &[u8], anchor: usize, member: Member<'a>) {
        if let Some(displaced) = self.slots[anchor].member.replace(member) {
            self.insert_after(text, anchor, displaced);
            self.list(text, anchor);
        }
    }

    pub fn rename(&mut self, text: &[u8], slot: usize, name: &str) {
        self.unlist(text, slot);
        if let Some(member) = self.get_mut(slot) {
            member.given_name = Some(name.into());
        }
        self.list(text, slot);
    }

    pub fn remove(&mut self, text: &[u8], slot: usize) -> Option<Member<'a>> {
        self.unlist(text, slot);
        let member = self.slots[slot].member.take()?;
        self.len -= 1;
        Some(member)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member<'a>> {
        let (slots, mut at) = (&self.slots[..], 0);
        iter::from_fn(
            #[inline(always)]
            move || loop {
                let slot = slots.get(at)?;
                at = slot.next;
                if slot.member.is_some() {
                    return slot.member.as_ref();
                }
            },
        )
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member<'a>> {
        let mut unvisited: Vec<_> = self.slots.iter_mut().map(Some).collect();
        let mut at = 0;
        iter::from_fn(move || {
            let slot = unvisited.get_mut(at)?.take()?;
            at = slot.next;
            Some(slot.member.as_mut())
        })
        .flatten()
    }
}
