//! What a type reveals about itself while it is read and written.

use serde::Serialize;

use super::names::Names;
use crate::json::read::Observer;
use crate::json::write::{self, Sink};
use crate::json::{Error, Value};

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
    names: Names,
    /// The names that it is hoped to begin with, until they have all been written.
    awaited: Option<Names>,
}

impl Sink for Writing {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.text.put(bytes);
    }

    #[inline(always)]
    fn put_word(&mut self, word: u64, len: usize) {
        self.text.put_word(word, len);
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.text.len()
    }

    #[inline(always)]
    fn member(&mut self, name: &[u8], is_first: bool) {
        self.names.add(name, is_first);
        if self.awaited == Some(self.names) {
            self.awaited = None;
        }
    }

    fn omitted(&mut self, object: usize, name: &'static str) {
        self.omitted.push((object, name));
    }
}

impl Writing {
    #[inline]
    pub fn of(value: &impl Serialize, capacity: usize, awaited: Names) -> Result<Self, Error> {
        let mut writing = Self {
            text: Vec::with_capacity(capacity),
            awaited: Some(awaited),
            ..Self::default()
        };
        write::to_sink(value, &mut writing)?;
        writing.omitted.sort_unstable_by_key(|&(object, _)| object);
        Ok(writing)
    }

    pub fn exactly(text: &[u8]) -> Self {
        Self {
            text: text.to_vec(),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn has_awaited_names(&self) -> bool {
        self.awaited.is_none()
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
