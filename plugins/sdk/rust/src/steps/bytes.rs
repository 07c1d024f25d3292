//! Steps on raw bytes.

use super::Function;
use crate::{Call, Outcome, Result};

#[inline(always)]
pub fn run<'a, R: Into<Outcome<Vec<u8>>>, Shape>(
    function: impl Function<&'a [u8], R, Shape>,
    old: &'a [u8],
    call: &mut Call<'_>,
) -> Result<Outcome<Vec<u8>>> {
    function.call(old, call).map(Into::into)
}
