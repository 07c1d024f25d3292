//! An array or object that has been opened: split into its entries, one level deep.

use std::ops::Range;

use super::error::Error;
use super::items::Items;
use super::members::{Member, Members, Name};
use super::path::Key;
use super::scan::{self, Next};
use super::value::{Text, Value};

/// An item, or the value of a member.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    /// The comma before it with the whitespace around that, in the container's text. Empty for
    /// the first entry and for new ones.
    pub separator: Range<usize>,
    pub value: Value<'a>,
}

impl<'a> Entry<'a> {
    pub fn new(value: Value<'a>) -> Self {
        let separator = 0..0;
        Self { separator, value }
    }
}

#[derive(Clone)]
pub(super) enum Entries<'a> {
    Members(Members<'a>),
    Items(Items<'a>),
}

/// The whitespace that new entries imitate, as spans of the container's text.
#[derive(Clone, Default)]
pub(super) struct Gaps {
    /// After the opening bracket.
    pub open: Range<usize>,
    /// Before the closing bracket.
    pub close: Range<usize>,
    /// The last separator, if any.
    pub separator: Range<usize>,
    /// The last colon, if any.
    pub colon: Range<usize>,
}

#[derive(Clone)]
pub(super) struct Container<'a> {
    pub entries: Entries<'a>,
    pub gaps: Gaps,
    /// Whether it was ever borrowed for editing. If not, its text still describes it.
    pub edited: bool,
}

/// Steps through a container's text, noting its gaps.
struct Splitter<'t, 'a> {
    text: &'t Text<'a>,
    close: u8,
    next: Next,
    previous_end: Option<usize>,
    gaps: Gaps,
}

impl<'a> Splitter<'_, 'a> {
    #[inline(always)]
    fn entry(&mut self, start: usize, value_start: usize) -> Result<Entry<'a>, Error> {
        let bytes = self.text.buffer();
        let end = scan::value(bytes, value_start, 1)?;
        self.next = scan::next(bytes, end, self.close)?;
        if let Some(previous_end) = self.previous_end.replace(end) {
            self.gaps.separator = previous_end..start;
        }
        Ok(Entry {
            separator: self.gaps.separator.clone(),
            value: Value::from_text(self.text.with_span(value_start..end)),
        })
    }

    #[inline(always)]
    fn member(&mut self) -> Result<Option<Member<'a>>, Error> {
        let Next::Entry(start) = self.next else {
            return Ok(None);
        };
        let name = scan::name(self.text.buffer(), start)?;
        self.gaps.colon = name.end..name.value;
        Ok(Some(Member {
            name: Name::Kept {
                inside: start + 1..name.end - 1,
                escaped: name.escaped,
            },
            colon: name.end..name.value,
            entry: self.entry(start, name.value)?,
        }))
    }
}

impl<'a> Container<'a> {
    /// Validates and splits the container at the start of `text`, and returns where it ends.
    pub fn open(text: &Text<'a>) -> Result<(Box<Self>, usize), Error> {
        let (bytes, start) = (text.buffer(), text.span.start);
        let close = if bytes[start] == b'{' { b'}' } else { b']' };
        let mut splitter = Splitter {
            text,
            close,
            next: scan::first(bytes, start, close, 0)?,
            previous_end: None,
            gaps: Gaps::default(),
        };
        let entries = if close == b'}' {
            Entries::Members(Members::collect(|| splitter.member())?)
        } else {
            let mut items = Vec::new();
            while let Next::Entry(start) = splitter.next {
                items.push(splitter.entry(start, start)?);
            }
            Entries::Items(Items::new(items))
        };
        let (Next::Entry(end) | Next::End(end)) = splitter.next;
        let gaps = Gaps {
            open: start + 1..scan::token(bytes, start + 1).1,
            close: splitter.previous_end.unwrap_or(start + 1)..end - 1,
            ..splitter.gaps
        };
        let container = Self {
            entries,
            gaps,
            edited: false,
        };
        Ok((Box::new(container), end))
    }

    pub fn len(&self) -> usize {
        match &self.entries {
            Entries::Members(members) => members.len(),
            Entries::Items(items) => items.len(),
        }
    }

    /// The slot or index of the entry with this key.
    pub fn position(&self, text: &[u8], key: Key<'_>) -> Result<Option<usize>, Error> {
        match (&self.entries, key) {
            (Entries::Members(members), Key::Name(name)) => members.find(text, name),
            (Entries::Members(_), Key::Index(_)) => Ok(None),
            (Entries::Items(items), _) => Ok(key.index(items.len()).filter(|&i| i < items.len())),
        }
    }

    pub fn get(&self, position: usize) -> Option<&Value<'a>> {
        match &self.entries {
            Entries::Members(members) => Some(&members.get(position)?.entry.value),
            Entries::Items(items) => Some(&items.get(position).value),
        }
    }

    pub fn get_mut(&mut self, position: usize) -> Option<&mut Value<'a>> {
        match &mut self.entries {
            Entries::Members(members) => Some(&mut members.get_mut(position)?.entry.value),
            Entries::Items(items) => Some(&mut items.get_mut(position).value),
        }
    }
}
