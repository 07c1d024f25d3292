//! The members of an object.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::ops::Range;
use std::{iter, mem};

use super::container::Entry;
use super::error::Error;
use super::escape;

/// An object is indexed once it has more members than this and has been searched as often.
const WORTH_INDEXING: usize = 32;

const NO_SLOT: usize = usize::MAX;

#[derive(Clone)]
pub(super) enum Name {
    /// Between the quotes in the object's text.
    Kept {
        inside: Range<usize>,
        escaped: bool,
    },
    Given(Box<str>),
}

impl Name {
    pub fn to_str<'n>(&'n self, text: &'n [u8]) -> Cow<'n, str> {
        match self {
            Name::Kept { inside, escaped } => escape::to_lossy(&text[inside.clone()], *escaped),
            Name::Given(name) => Cow::Borrowed(name),
        }
    }

    fn to_key(&self, text: &[u8]) -> Vec<u8> {
        match self {
            Name::Kept { inside, .. } => escape::to_bytes(&text[inside.clone()]),
            Name::Given(name) => name.as_bytes().to_vec(),
        }
    }

    #[inline]
    fn is(&self, text: &[u8], wanted: &str) -> bool {
        match self {
            Name::Kept { inside, escaped } => {
                escape::means(&text[inside.clone()], *escaped, wanted)
            }
            Name::Given(name) => **name == *wanted,
        }
    }
}

#[derive(Clone)]
pub(super) struct Member<'a> {
    pub name: Name,
    /// From the name's closing quote to the value in the object's text; empty for a new member.
    pub colon: Range<usize>,
    pub entry: Entry<'a>,
}

#[derive(Clone)]
struct Slot<'a> {
    /// `None` once removed.
    member: Option<Member<'a>>,
    next: usize,
}

/// A list linked through a vector, starting at slot 0. No edit shifts a slot, so each takes
/// constant time and the index stays valid. Methods take the `text` that names point into.
#[derive(Clone, Default)]
pub(super) struct Members<'a> {
    slots: Vec<Slot<'a>>,
    last: usize,
    len: usize,
    searches: Cell<usize>,
    /// Each name's slot, or `NO_SLOT` for a repeated name.
    index: OnceCell<HashMap<Vec<u8>, usize>>,
}

impl<'a> Members<'a> {
    /// Takes members that are in order.
    #[inline]
    pub fn collect(
        mut next: impl FnMut() -> Result<Option<Member<'a>>, Error>,
    ) -> Result<Self, Error> {
        let mut slots = Vec::new();
        while let Some(member) = next()? {
            slots.push(Slot {
                member: Some(member),
                next: slots.len() + 1,
            });
        }
        if let Some(last) = slots.last_mut() {
            last.next = NO_SLOT;
        }
        Ok(Self {
            last: slots.len().saturating_sub(1),
            len: slots.len(),
            slots,
            ..Self::default()
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot of the one member with this name.
    pub fn find(&self, text: &[u8], name: &str) -> Result<Option<usize>, Error> {
        if self.slots.len() > WORTH_INDEXING {
            if self.searches.get() == WORTH_INDEXING {
                let index = self.index.get_or_init(|| self.build_index(text));
                return match index.get(name.as_bytes()) {
                    Some(&NO_SLOT) => Err(Error::repeated(name)),
                    slot => Ok(slot.copied()),
                };
            }
            self.searches.set(self.searches.get() + 1);
        }
        let mut matches = self.occupied().filter(|(_, m)| m.name.is(text, name));
        match (matches.next(), matches.next()) {
            (first, None) => Ok(first.map(|(slot, _)| slot)),
            _ => Err(Error::repeated(name)),
        }
    }

    fn occupied(&self) -> impl Iterator<Item = (usize, &Member<'a>)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(at, slot)| Some((at, slot.member.as_ref()?)))
    }

    fn build_index(&self, text: &[u8]) -> HashMap<Vec<u8>, usize> {
        let mut index = HashMap::with_capacity(self.len);
        for (slot, member) in self.occupied() {
            index
                .entry(member.name.to_key(text))
                .and_modify(|repeated| *repeated = NO_SLOT)
                .or_insert(slot);
        }
        index
    }

    fn index_slot(&mut self, text: &[u8], slot: usize) {
        if let (Some(index), Some(member)) = (self.index.get_mut(), &self.slots[slot].member) {
            index.insert(member.name.to_key(text), slot);
        }
    }

    fn unindex_slot(&mut self, text: &[u8], slot: usize) {
        if let (Some(index), Some(member)) = (self.index.get_mut(), &self.slots[slot].member) {
            index.remove(&member.name.to_key(text));
        }
    }

    pub fn get(&self, slot: usize) -> Option<&Member<'a>> {
        self.slots[slot].member.as_ref()
    }

    pub fn get_mut(&mut self, slot: usize) -> Option<&mut Member<'a>> {
        self.slots[slot].member.as_mut()
    }

    /// Adds a member, whose name must be free, at the end. Returns its slot.
    pub fn push(&mut self, text: &[u8], member: Member<'a>) -> usize {
        self.insert_after(text, self.last, member)
    }

    pub fn insert_after(&mut self, text: &[u8], anchor: usize, member: Member<'a>) -> usize {
        let slot = self.slots.len();
        let next = match self.slots.get_mut(anchor) {
            Some(anchor) => mem::replace(&mut anchor.next, slot),
            None => NO_SLOT,
        };
        if next == NO_SLOT {
            self.last = slot;
        }
        let member = Some(member);
        self.slots.push(Slot { member, next });
        self.len += 1;
        self.index_slot(text, slot);
        slot
    }

    /// Links only lead forward, so the new member takes the anchor's slot and the anchor follows.
    pub fn insert_before(&mut self, text: &[u8], anchor: usize, member: Member<'a>) {
        if let Some(displaced) = self.slots[anchor].member.replace(member) {
            self.insert_after(text, anchor, displaced);
            self.index_slot(text, anchor);
        }
    }

    pub fn rename(&mut self, text: &[u8], slot: usize, name: &str) {
        self.unindex_slot(text, slot);
        if let Some(member) = self.get_mut(slot) {
            member.name = Name::Given(name.into());
        }
        self.index_slot(text, slot);
    }

    pub fn remove(&mut self, text: &[u8], slot: usize) -> Option<Member<'a>> {
        self.unindex_slot(text, slot);
        let member = self.slots[slot].member.take()?;
        self.len -= 1;
        Some(member)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member<'a>> {
        iter::successors(self.slots.first(), |slot| self.slots.get(slot.next))
            .filter_map(|slot| slot.member.as_ref())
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
