//! Steps from one serde type to another.
//!
//! Reading JSON into a type and writing it out again loses members that the type does not name,
//! number text, order and layout. So three texts are compared: the *old* record; the *base*, which
//! is the old value written straight back; and the *new* value. Where the base and the new text
//! agree the step changed nothing, and the old bytes stay.
//!
//! Most records equal their base. Then there is nothing to lose, and the new text is the result.

mod alignment;
mod echo;
mod merge;
mod names;
mod order;
mod traces;

use serde::{Deserialize, Serialize};

use self::traces::{Reading, Writing};
use super::Function;
use crate::json::read;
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
    let (is_echo, names) = echo::compare(&value, old)?;
    let base = match is_echo {
        true => None,
        false => Some(Writing::of(&value, old.len(), names)?),
    };
    let outcome = function.call(value, call)?.into_outcome();
    outcome.and_then(|value| {
        let new = Writing::of(&value, old.len() + old.len() / 8 + 32, names)?;
        let new = match base {
            None if new.has_awaited_names || order::is_kept(old, &new.text) => new.text,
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
