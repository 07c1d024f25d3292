//! Steps from one serde type to another.
//!
//! Reading JSON into a type and writing it out again loses members that the type does not name,
//! number text, order and layout. So three texts are compared: the *old* record; the *base*, which
//! is the old value written straight back; and the *new* value. Where the base and the new text
//! agree the step changed nothing, and the old bytes stay.
//!
//! Most records equal their base. Then there is nothing to lose, and the new text is the result.

mod alignment;
mod merge;
mod names;
mod order;
mod traces;

use serde::{Deserialize, Serialize};

use self::names::Names;
use self::traces::{Reading, Writing};
use super::Function;
use crate::json::write::{self, Sink};
use crate::json::{read, words};
use crate::{Call, Outcome, Result};

super::returned!(Serialize);

// Not inlined, so that a plugin's small steps do not pay for this one's stack frame.
#[inline(never)]
pub fn run<'a, Old: Deserialize<'a> + Serialize, R: Returned, Shape>(
    function: impl Function<Old, R, Shape>,
    old: &'a [u8],
    call: &mut Call<'_>,
) -> Result<Outcome<Vec<u8>>> {
    let value: Old = read::from_slice(old, &mut ()).map_err(|error| error.in_lines_of(old))?;
    let mut echo = Echo {
        text: old,
        at: 0,
        names: Names::default(),
    };
    write::to_sink(&value, &mut echo)?;
    let base = if echo.at == old.len() {
        None
    } else {
        Some(Writing::of(&value, old.len(), echo.names)?)
    };
    let outcome = function.call(value, call)?.into_outcome();
    outcome.and_then(|value| {
        let new = Writing::of(&value, old.len() + old.len() / 8 + 32, echo.names)?;
        let new = match base {
            None if new.has_awaited_names() || order::is_kept(old, &new.text) => new.text,
            base => merge_with_old::<Old>(old, base, &new)?,
        };
        Ok(if new == old {
            Outcome::Unchanged
        } else {
            Outcome::Replaced(new)
        })
    })
}

#[inline(never)]
fn merge_with_old<'a, Old: Deserialize<'a>>(
    old: &'a [u8],
    base: Option<Writing>,
    new: &Writing,
) -> Result<Vec<u8>> {
    let mut reading = Reading::default();
    read::from_slice::<Old>(old, &mut reading)?;
    let base = base.unwrap_or_else(|| Writing::exactly(old));
    merge::merge(old, &reading, &base, new)
}

/// Compares what is written with a text, and stores nothing.
struct Echo<'a> {
    text: &'a [u8],
    /// Past the end after a difference.
    at: usize,
    names: Names,
}

impl Echo<'_> {
    #[inline(always)]
    fn advance(&mut self, len: usize, matches: impl FnOnce(&[u8]) -> bool) {
        self.at = match self.text.get(self.at..).and_then(|rest| rest.get(..len)) {
            Some(next) if matches(next) => self.at + len,
            _ => usize::MAX,
        };
    }
}

impl Sink for Echo<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.advance(bytes.len(), |next| words::equal(bytes, next));
    }

    #[inline(always)]
    fn put_word(&mut self, word: u64, len: usize) {
        self.advance(len, |next| words::load(next) == word);
    }

    /// A string that holds no escape in the text is compared as it stands.
    #[inline(always)]
    fn put_string(&mut self, text: &str) {
        let rest = self.text.get(self.at..).unwrap_or_default();
        match rest.get(..text.len() + 2) {
            Some([b'"', inside @ .., b'"']) if words::equal_and_plain(text.as_bytes(), inside) => {
                self.at += text.len() + 2;
            }
            _ => write::string(text, self),
        }
    }

    #[inline(always)]
    fn member(&mut self, name: &[u8], is_first: bool) {
        self.names.add(name, is_first);
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.at
    }
}
