//! What a type reveals about itself while it is read and written.

use std::mem;

use serde::Serialize;

use super::names::Names;
use crate::json::read::Observer;
use crate::json::write::{self, Sink};
use crate::json::{Error, Value, words};

/// The offsets, ascending, of values in the old record that the old type may not have kept.
#[derive(Default)]
pub struct Reading {
    skipped: Vec<usize>,
    buffered: Vec<usize>,
}

impl Observer for Reading {
    fn skipped(&mut self, offset: usize) {
        self.skipped.push(offset);
    }

    fn buffered(&mut self, offset: usize) {
        self.buffered.push(offset);
    }
}

impl Reading {
    pub fn was_skipped(&self, value: &Value<'_>) -> bool {
        self.skipped.binary_search(&value.offset()).is_ok()
    }

    pub fn was_buffered(&self, value: &Value<'_>) -> bool {
        self.buffered.binary_search(&value.offset()).is_ok()
    }

    pub fn has_doubts_inside(&self, value: &Value<'_>) -> bool {
        any_inside(&self.skipped, value) || any_inside(&self.buffered, value)
    }
}

/// Whether one of the ascending `offsets` lies between the brackets of `value`.
pub fn any_inside(offsets: &[usize], value: &Value<'_>) -> bool {
    let next = offsets.get(offsets.partition_point(|&offset| offset <= value.offset()));
    next.is_some_and(|&offset| offset < value.offset() + value.original().len())
}

/// A value as compact JSON.
#[derive(Default)]
pub struct Writing {
    pub text: Vec<u8>,
    /// The fields that `skip_serializing_if` left out, by the offset of their object; sorted.
    omitted: Vec<(usize, &'static str)>,
    /// Whether its names begin with those that were awaited.
    pub has_awaited_names: bool,
}

/// What is not inlined gets its fields and not its address, so that it can stay in registers.
struct Pen {
    /// The text, and then zeros to write over.
    paper: Vec<u8>,
    len: usize,
    omitted: Vec<(usize, &'static str)>,
    names: Names,
    awaited: Names,
    has_awaited_names: bool,
}

impl Pen {
    #[inline(always)]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.paper.len() - self.len < size {
            self.paper = enlarged(mem::take(&mut self.paper), size);
        }
        &mut self.paper[self.len..][..size]
    }
}

#[cold]
#[inline(never)]
fn enlarged(mut paper: Vec<u8>, more: usize) -> Vec<u8> {
    paper.resize(paper.len() + more.max(paper.len() / 4), 0);
    paper
}

/// Puts the string between quotes, unless it needs an escape.
#[inline(never)]
fn quote(text: &[u8], room: &mut [u8]) -> bool {
    let Some([open, inside @ .., close]) = room.get_mut(..text.len() + 2) else {
        return false;
    };
    (*open, *close) = (b'"', b'"');
    if text.len() > 16 {
        return copy_long(text, inside);
    }
    let ends = words::ends(text);
    words::store_ends(ends, inside);
    words::is_plain(ends)
}

#[inline(never)]
fn copy_long(text: &[u8], room: &mut [u8]) -> bool {
    words::is_long_and_plain(text, |at, block| {
        room[at..at + 16].copy_from_slice(block);
        true
    })
}

/// For a string that needs escapes or more room. Returns the paper and the length of its text.
#[inline(never)]
fn with_string(mut paper: Vec<u8>, len: usize, text: &str) -> (Vec<u8>, usize) {
    let mut string = Vec::with_capacity(text.len() + 16);
    write::string(text, &mut string);
    if paper.len() - len < string.len() {
        paper = enlarged(paper, string.len());
    }
    paper[len..][..string.len()].copy_from_slice(&string);
    (paper, len + string.len())
}

impl Sink for Pen {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline(always)]
    fn put_word(&mut self, word: u64, len: usize) {
        self.room(8).copy_from_slice(&word.to_le_bytes());
        self.len += len;
    }

    #[inline(always)]
    fn put_string(&mut self, text: &str) {
        if quote(text.as_bytes(), &mut self.paper[self.len..]) {
            self.len += text.len() + 2;
        } else {
            (self.paper, self.len) = with_string(mem::take(&mut self.paper), self.len, text);
        }
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn member(&mut self, name: &[u8], is_first: bool) {
        self.names.add(name, is_first);
        self.has_awaited_names |= self.names == self.awaited;
    }

    fn omitted(&mut self, object: usize, name: &'static str) {
        self.omitted.push((object, name));
    }
}

impl Writing {
    #[inline(never)]
    pub fn of(value: &impl Serialize, capacity: usize, awaited: Names) -> Result<Self, Error> {
        let mut pen = Pen {
            paper: vec![0; capacity],
            len: 0,
            omitted: Vec::new(),
            names: Names::default(),
            awaited,
            has_awaited_names: false,
        };
        write::to_sink(value, &mut pen)?;
        let (mut text, mut omitted) = (pen.paper, pen.omitted);
        text.truncate(pen.len);
        omitted.sort_unstable_by_key(|&(object, _)| object);
        Ok(Self {
            text,
            omitted,
            has_awaited_names: pen.has_awaited_names,
        })
    }

    pub fn exactly(text: &[u8]) -> Self {
        Self {
            text: text.to_vec(),
            ..Self::default()
        }
    }

    pub fn omits(&self, object: &Value<'_>, name: &str) -> bool {
        let first = self
            .omitted
            .partition_point(|&(at, _)| at < object.offset());
        let fields = self.omitted[first..].iter();
        let mut fields = fields.take_while(|&&(at, _)| at == object.offset());
        fields.any(|&(_, field)| field == name)
    }
}
