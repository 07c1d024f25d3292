//! Steps that edit JSON in place.

use super::Function;
use crate::{Call, Document, Outcome, Result};

// Not inlined, so that a plugin's small steps do not pay for this one's stack frame.
#[inline(never)]
pub fn run<'a, R: Into<Outcome>, Shape>(
    function: impl for<'d> Function<&'d mut Document<'a>, R, Shape>,
    old: &'a [u8],
    call: &mut Call<'_>,
) -> Result<Outcome<Vec<u8>>> {
    let mut document = Document::parse(old)?;
    let outcome = function.call(&mut document, call)?.into();
    let outcome = outcome.and_then(|()| {
        let changes = document.changes()?;
        Ok(changes.map_or(Outcome::Unchanged, Outcome::Replaced))
    });
    // The host is about to undo every allocation at once.
    if cfg!(target_arch = "wasm32") {
        std::mem::forget(document);
    }
    outcome
}
