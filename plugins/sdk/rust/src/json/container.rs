//! An array or object that has been opened: split into its entries, one level deep.

use std::cell::OnceCell;
use std::ops::Range;

use super::error::Error;
use super::items::Items;
use super::members::{Member, Members};
use super::path::Key;
use super::scan::{self, Next};
use super::value::{Text, Value};

/// An item, or the value of a member. Its spans are of the container's text, and are `0..0` if
/// the entry is new. Methods take that text.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    /// The comma before it with the whitespace around that, which the first entry lacks. It ends
    /// where the item or the member's name starts.
    pub separator: Range<usize>,
    /// Where the value was.
    pub span: Range<usize>,
    /// Made on the first visit, so that the entries which a step ignores cost little.
    pub visited: OnceCell<Value<'a>>,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn new(value: Value<'a>) -> Self {
        Self {
            separator: 0..0,
            span: 0..0,
            visited: value.into(),
        }
    }

    #[inline(always)]
    pub fn value(&self, text: &Text<'a>) -> &Value<'a> {
        // `get_or_init` takes the first time for the rare one.
        if self.visited.get().is_none() {
            let _ = (self.visited).set(Value::from_text(text.with_span(self.span.clone())));
        }
        self.visited.get().expect("it has just been set")
    }

    #[inline(always)]
    pub fn value_mut(&mut self, text: &Text<'a>) -> &mut Value<'a> {
        self.value(text);
        self.visited.get_mut().expect("it has just been visited")
    }

    pub fn into_value(self, text: &Text<'a>) -> Value<'a> {
        let unvisited = || Value::from_text(text.with_span(self.span));
        self.visited.into_inner().unwrap_or_else(unvisited)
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

/// Scans the entry that lies from `start`, with its value at `value`, and follows one that ended
/// at `before`.
#[inline(always)]
fn scan_entry<'a>(
    text: &[u8],
    before: usize,
    start: usize,
    value: usize,
) -> Result<Entry<'a>, Error> {
    Ok(Entry {
        separator: before..start,
        span: value..scan::value(text, value, 1)?,
        visited: OnceCell::new(),
    })
}

impl<'a> Container<'a> {
    /// Validates and splits the container at the start of `span`.
    #[inline(always)]
    pub fn open(text: &[u8], span: Range<usize>) -> Result<Box<Self>, Error> {
        // Most containers then need not grow, and no small one wastes much.
        let room = (span.len() / 16).min(16);
        match text[span.start] {
            b'{' => Self::open_object(text, span.start, room),
            _ => Self::open_array(text, span.start, room),
        }
    }

    #[inline(never)]
    fn open_object(text: &[u8], bracket: usize, room: usize) -> Result<Box<Self>, Error> {
        let inside = bracket + 1..scan::token(text, bracket + 1).1;
        let (mut before, mut next) = (inside.end, scan::first(text, bracket, b'}', 0)?);
        let members = Members::collect(
            text,
            room,
            #[inline(always)]
            || {
                let Next::Entry(start) = next else {
                    return Ok(None);
                };
                let name = scan::name(text, start)?;
                let entry = scan_entry(text, before, start, name.value)?;
                before = entry.span.end;
                next = scan::next(text, before, b'}')?;
                Ok(Some(Member::parsed(&name, entry)))
            },
        )?;
        let (last, Next::Entry(end) | Next::End(end)) = (members.last_parsed(), next);
        let gaps = Gaps {
            colon: last.map(Member::colon).unwrap_or_default(),
            ..Gaps::around(inside, last.map(|last| &last.entry), end)
        };
        Ok(Self::new(Entries::Members(members), gaps))
    }

    #[inline(never)]
    fn open_array(text: &[u8], bracket: usize, room: usize) -> Result<Box<Self>, Error> {
        let mut items = Vec::with_capacity(room);
        let mut next = scan::first(text, bracket, b']', 0)?;
        let inside = bracket + 1..scan::token(text, bracket + 1).1;
        let mut before = inside.end;
        let end = loop {
            let entry = match next {
                Next::Entry(start) => scan_entry(text, before, start, start)?,
                Next::End(end) => break end,
            };
            before = entry.span.end;
            items.push(entry);
            next = scan::next(text, before, b']')?;
        };
        let gaps = Gaps::around(inside, items.last(), end);
        Ok(Self::new(Entries::Items(Items::new(items)), gaps))
    }

    #[inline(always)]
    fn new(entries: Entries<'a>, gaps: Gaps) -> Box<Self> {
        Box::new(Self {
            entries,
            gaps,
            edited: false,
        })
    }

    /// The offset after its closing bracket.
    pub fn end(&self) -> usize {
        self.gaps.close.end + 1
    }

    pub fn len(&self) -> usize {
        match &self.entries {
            Entries::Members(members) => members.len(),
            Entries::Items(items) => items.len(),
        }
    }

    /// The slot or index of the entry with this key.
    #[inline(always)]
    pub fn position(&self, text: &[u8], key: Key<'_>) -> Result<Option<usize>, Error> {
        match (&self.entries, key) {
            (Entries::Members(members), Key::Name(name)) => members.find(text, name),
            (Entries::Members(_), Key::Index(_)) => Ok(None),
            (Entries::Items(items), _) => Ok(key.index(items.len()).filter(|&i| i < items.len())),
        }
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&Entry<'a>> {
        match &self.entries {
            Entries::Members(members) => Some(&members.get(position)?.entry),
            Entries::Items(items) => Some(items.get(position)),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, position: usize) -> Option<&mut Entry<'a>> {
        match &mut self.entries {
            Entries::Members(members) => Some(&mut members.get_mut(position)?.entry),
            Entries::Items(items) => Some(items.get_mut(position)),
        }
    }
}

impl Gaps {
    #[inline(always)]
    fn around(open: Range<usize>, last: Option<&Entry>, end: usize) -> Self {
        Self {
            close: last.map_or(open.start, |last| last.span.end)..end - 1,
            separator: last.map_or(0..0, |last| last.separator.clone()),
            colon: 0..0,
            open,
        }
    }
}
