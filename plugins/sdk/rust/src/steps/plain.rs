//! Steps on fixed-size binary records.

use std::any::type_name;

use bytemuck::{AnyBitPattern, NoUninit};

use super::Function;
use crate::manifest::Step;
use crate::{Call, Error, Outcome, Result};

super::returned!(NoUninit);

pub fn describe<Old: AnyBitPattern, R: Returned, Shape>(
    _function: impl Function<Old, R, Shape>,
    step: Step,
) -> Step {
    step.with("old_size", size_of::<Old>().into())
        .with("new_size", size_of::<R::New>().into())
}

#[inline(always)]
pub fn run<Old: AnyBitPattern, R: Returned, Shape>(
    function: impl Function<Old, R, Shape>,
    old: &[u8],
    call: &mut Call<'_>,
) -> Result<Outcome<Vec<u8>>> {
    let Ok(old) = bytemuck::try_pod_read_unaligned(old) else {
        return Err(wrong_size::<Old>(old.len()));
    };
    let outcome = function.call(old, call)?.into_outcome();
    outcome.and_then(|new| Ok(Outcome::Replaced(bytemuck::bytes_of(&new).to_vec())))
}

#[cold]
#[inline(never)]
fn wrong_size<Old>(found: usize) -> Error {
    let (name, size) = (type_name::<Old>(), size_of::<Old>());
    format!("the record has {found} bytes, but {name} has {size}: check the record's version")
        .into()
}
