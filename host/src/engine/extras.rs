//! What a step may ask of the host besides storing its result: to splice it, and to show what it printed.

use super::Work;
use crate::edit::splice::Splice;
use crate::manifest::Step;
use crate::report::{FailureKind, Printed};
use crate::sandbox::Fault;
use crate::text::shorten;

const PRINTED_BYTES: usize = 4000;

impl Work<'_> {
    /// Returns about how much memory that took, as does the next.
    #[inline(never)]
    pub(super) fn splice(
        &mut self,
        place: usize,
        step: &Step,
        splice: Splice,
        new: &[u8],
    ) -> usize {
        let old = self.outcomes.body(self.batch, place).unwrap_or_default();
        let mut spliced = Vec::new();
        match splice.apply(old, new, &mut spliced) {
            Ok(()) => self.edited(place, Ok(()), &spliced, FailureKind::Size),
            Err(cause) => self.fail(place, Some(step), Fault::new(FailureKind::Error, cause)),
        }
        spliced.len()
    }

    #[cold]
    pub(super) fn print(&mut self, place: usize, text: &str) -> usize {
        let (key, text) = (
            self.key(place).into_owned(),
            shorten(text.to_owned(), PRINTED_BYTES),
        );
        let size = size_of::<Printed>() + key.len() + text.len();
        self.outcomes.printed.push((place, Printed { key, text }));
        size
    }
}
