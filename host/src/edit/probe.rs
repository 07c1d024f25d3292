//! Looks for a few keys in strict JSON, in one validating pass that allocates nothing.
//!
//! It gives up, with `None`, on whatever takes a closer look: invalid text, or a key that meets a
//! list, a flat or escaped name, or the same name twice.

use super::json::{MAX_DEPTH, scan, words};
use super::jsonc;
use super::key::Key;
use super::tree::Span;

/// A member's name, with its quotes, and its value.
pub struct Member {
    pub name: Span,
    pub value: Span,
}

/// The member at each key.
pub fn probe<const N: usize>(text: &[u8], keys: [Option<&Key>; N]) -> Option<[Option<Member>; N]> {
    let mut probe = Probe {
        text,
        reached: [0; N],
        found: [const { None }; N],
    };
    let end = probe.value(probe.token(0).1, keys, 0)?;
    (probe.token(end).1 == text.len()).then_some(probe.found)
}

/// The last name of `to` as JSON, if `to` and `from` differ in nothing else.
pub fn sibling_name(from: &Key, to: &Key) -> Option<String> {
    let ((_, parent), (name, new_parent)) = (from.parts.split_last()?, to.parts.split_last()?);
    (parent == new_parent && !name.is_position()).then(|| jsonc::string(&name.text))
}

/// The text of a string without escapes, a number, a boolean or null.
pub fn plain_text(json: &[u8]) -> Option<&str> {
    match json {
        [b'[' | b'{', ..] => None,
        [b'"', inside @ .., _] if inside.contains(&b'\\') => None,
        [b'"', text @ .., _] | text => str::from_utf8(text).ok(),
    }
}

struct Probe<'a, const N: usize> {
    text: &'a [u8],
    /// How many of each key's names have been met.
    reached: [usize; N],
    found: [Option<Member>; N],
}

impl<const N: usize> Probe<'_, N> {
    /// The next byte that is not white space, and its offset.
    #[inline(always)]
    fn token(&self, mut at: usize) -> (u8, usize) {
        loop {
            match scan::byte(self.text, at) {
                b' ' | b'\n' | b'\r' | b'\t' => at += 1,
                byte => return (byte, at),
            }
        }
    }

    /// Returns the end of the value at `at`, into which `keys` lead. It does not use a `Walker`,
    /// which checks each name's UTF-8 a second time.
    fn value(&mut self, at: usize, keys: [Option<&Key>; N], depth: usize) -> Option<usize> {
        let text = self.text;
        let mut at = match (scan::byte(text, at), self.token(at + 1)) {
            (b'{', (b'"', first)) if depth < MAX_DEPTH => first,
            (b'[', _) => return None,
            _ => return scan::value(text, at, depth).ok(),
        };
        // Most names are told from the wanted ones by their first byte.
        let initial = |key: &Key| key.parts[depth].text.bytes().next().unwrap_or(b'"');
        let initials = keys.map(|key| key.map_or(0, initial));
        loop {
            let (name_end, false) = scan::string(text, at).ok()? else {
                return None;
            };
            let (b':', colon) = self.token(name_end) else {
                return None;
            };
            let value = self.token(colon + 1).1;
            let end = match initials.iter().any(|&initial| initial == text[at + 1]) {
                true => self.member(at..name_end, value, &keys, depth)?,
                false => scan::value(text, value, depth + 1).ok()?,
            };
            at = match self.token(end) {
                (b'}', close) => return Some(close + 1),
                (b',', comma) => Some(self.token(comma + 1)).filter(|next| next.0 == b'"')?.1,
                _ => return None,
            };
        }
    }

    #[inline(never)]
    fn member(
        &mut self,
        name: Span,
        value: usize,
        keys: &[Option<&Key>; N],
        depth: usize,
    ) -> Option<usize> {
        let written = &self.text[name.start + 1..name.end - 1];
        let (mut deeper, mut ends) = ([None; N], [false; N]);
        for (at, key) in keys.iter().enumerate() {
            let Some(key) = *key else { continue };
            let wanted = key.parts[depth].text.as_bytes();
            let parts = written.split_at_checked(wanted.len());
            match parts.filter(|(start, _)| words::equal(start, wanted)) {
                Some((_, [])) if self.reached[at] > depth => return None,
                Some((_, [])) => self.reached[at] += 1,
                Some((_, [b'.' | b'[', ..])) if !key.is_pointer() => return None,
                _ => continue,
            }
            ends[at] = key.parts.len() == depth + 1;
            deeper[at] = (!ends[at]).then_some(key);
        }
        let end = match deeper.iter().any(Option::is_some) {
            true => self.value(value, deeper, depth + 1)?,
            false => scan::value(self.text, value, depth + 1).ok()?,
        };
        for at in (0..N).filter(|&at| ends[at]) {
            let (name, value) = (name.clone(), value..end);
            self.found[at] = Some(Member { name, value });
        }
        Some(end)
    }
}
