//! Compares what a value writes with a text, and stores nothing.

use serde::Serialize;

use super::names::Names;
use crate::json::write::{self, Sink};
use crate::json::{Error, words};

/// Whether the value writes exactly this text, and the names that it writes.
#[inline(never)]
pub fn compare(value: &impl Serialize, text: &[u8]) -> Result<(bool, Names), Error> {
    let mut echo = Echo {
        rest: text,
        differs: false,
        names: Names::default(),
    };
    write::to_sink(value, &mut echo)?;
    Ok((!echo.differs && echo.rest.is_empty(), echo.names))
}

/// What is not inlined gets its fields and not its address, so that it can stay in registers.
struct Echo<'a> {
    rest: &'a [u8],
    differs: bool,
    names: Names,
}

impl Echo<'_> {
    #[inline(always)]
    fn advance(&mut self, len: usize, matches: impl FnOnce(&[u8]) -> bool) {
        match self.rest.get(len..) {
            Some(after) if matches(self.rest) => self.rest = after,
            _ => (self.rest, self.differs) = (&[], true),
        }
    }
}

impl Sink for Echo<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.advance(bytes.len(), |rest| {
            words::equal(bytes, &rest[..bytes.len()])
        });
    }

    #[inline(always)]
    fn put_word(&mut self, word: u64, len: usize) {
        let mask = u64::MAX.unbounded_shr(64 - 8 * len as u32);
        self.advance(len, |rest| words::load(rest) & mask == word);
    }

    #[inline(always)]
    fn put_string(&mut self, text: &str) {
        let len = string_at_start(text, self.rest);
        self.advance(len, |_| true);
    }

    #[inline(always)]
    fn member(&mut self, name: &[u8], is_first: bool) {
        self.names.add(name, is_first);
    }

    /// Only omissions are placed by it, and they are of no interest here.
    fn offset(&self) -> usize {
        0
    }
}

/// The length of the string as it is written, if `rest` starts with that; otherwise too much.
#[inline(never)]
fn string_at_start(text: &str, rest: &[u8]) -> usize {
    if let Some([b'"', inside @ .., b'"']) = rest.get(..text.len() + 2)
        && text.len() <= 16
        && let ends = words::ends(text.as_bytes())
        && ends == words::ends(inside)
        && words::is_plain(ends)
    {
        return text.len() + 2;
    }
    long_string_at_start(text, rest)
}

#[inline(never)]
fn long_string_at_start(text: &str, rest: &[u8]) -> usize {
    if let Some([b'"', inside @ .., b'"']) = rest.get(..text.len() + 2)
        && words::is_long_and_plain(text.as_bytes(), |at, block| {
            words::equal(block, &inside[at..at + 16])
        })
    {
        return text.len() + 2;
    }
    escaped_string_at_start(text, rest)
}

#[inline(never)]
fn escaped_string_at_start(text: &str, rest: &[u8]) -> usize {
    let mut echo = Echo {
        rest,
        differs: rest.is_empty(),
        names: Names::default(),
    };
    if !echo.differs {
        write::string(text, &mut echo);
    }
    match echo.differs {
        true => usize::MAX,
        false => rest.len() - echo.rest.len(),
    }
}
