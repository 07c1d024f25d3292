//! A running hash of the member names that a value writes.
//!
//! Most steps change values and add members at the end. Then the new value's names begin with all
//! of the old one's, which shows that their order is kept without reading either text again.
//! A collision could only reorder members.

use crate::json::words;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Names {
    count: u32,
    hash: u64,
}

impl Names {
    /// With a constant name, all but the last line is worked out by the compiler.
    #[inline(always)]
    pub fn add(&mut self, name: &[u8], is_first: bool) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(ODD);
        let start = name.len() as u64 * 2 + u64::from(is_first);
        let own = (name.chunks(8)).fold(start, |hash, part| mix(hash, words::load(part)));
        (self.count, self.hash) = (self.count + 1, mix(self.hash, own));
    }
}
