//! One validating pass over a text, in which the caller picks the containers to enter.

use std::borrow::Cow;
use std::ops::Range;

use super::error::Error;
use super::escape;
use super::scan::{self, Next};

/// A place in a text, at the start of a value. Each method moves past that value.
pub struct Walker<'a> {
    text: &'a [u8],
    at: usize,
    depth: usize,
}

impl<'a> Walker<'a> {
    /// Calls `root` for the text's one value, and checks that nothing follows it.
    pub fn whole<E: From<Error>>(
        text: &'a [u8],
        root: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let at = scan::start(text);
        let mut walker = Self { text, at, depth: 0 };
        root(&mut walker)?;
        Ok(walker.placed(scan::finish(text, walker.at))?)
    }

    /// The offset that it has reached.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// The value's first byte.
    pub fn first(&self) -> u8 {
        scan::byte(self.text, self.at)
    }

    /// Passes over the value, and returns its span.
    pub fn skip(&mut self) -> Result<Range<usize>, Error> {
        let start = self.at;
        self.at = self.placed(scan::value(self.text, start, self.depth))?;
        Ok(start..self.at)
    }

    /// Calls `member` with each name of an object. It must move past the member's value.
    pub fn members<E: From<Error>>(
        &mut self,
        mut member: impl FnMut(&mut Self, Cow<'a, str>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.entries(b'}', |walker| {
            let (text, start) = (walker.text, walker.at);
            let name = walker.placed(scan::name(text, start))?;
            walker.at = name.value;
            member(
                walker,
                escape::to_lossy(&text[start + 1..name.end - 1], name.escaped),
            )
        })
    }

    /// Calls `item` for each item of an array. It must move past the item.
    pub fn items<E: From<Error>>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.entries(b']', item)
    }

    fn entries<E: From<Error>>(
        &mut self,
        close: u8,
        mut entry: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut next = self.placed(scan::first(self.text, self.at, close, self.depth))?;
        self.depth += 1;
        loop {
            match next {
                Next::Entry(at) => self.at = at,
                Next::End(at) => {
                    (self.at, self.depth) = (at, self.depth - 1);
                    return Ok(());
                }
            }
            entry(self)?;
            next = self.placed(scan::next(self.text, self.at, close))?;
        }
    }

    #[inline(always)]
    fn placed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| error.in_lines_of(self.text))
    }
}
