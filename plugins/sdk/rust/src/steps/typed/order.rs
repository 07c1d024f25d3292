//! A quick check that a typed step has not reordered members, as it does when the new struct
//! declares its fields in another order.

use crate::json::scan::{self, byte};
use crate::json::words;

/// Each added or removed member costs a search of its object. Beyond this many, merging is faster.
const MAX_SEARCHES: u32 = 16;

/// Whether members that both compact texts have are in the same order. It may say no when unsure.
pub fn is_kept(old: &[u8], new: &[u8]) -> bool {
    let mut walk = Walk {
        old,
        new,
        searches: 0,
    };
    walk.values(0, 0).is_some()
}

/// Offsets come in pairs, one in each text, and `None` means that the order may differ.
struct Walk<'t> {
    old: &'t [u8],
    new: &'t [u8],
    searches: u32,
}

#[inline(always)]
fn value_end(text: &[u8], at: usize) -> Option<usize> {
    scan::value(text, at, 0).ok()
}

/// Where the value starts of the member or item at `at`.
#[inline(always)]
fn value_start(text: &[u8], at: usize, close: u8) -> Option<usize> {
    match close {
        b'}' => Some(scan::string(text, at).ok()?.0 + 1),
        _ => Some(at),
    }
}

#[inline(always)]
fn after_comma(text: &[u8], at: usize) -> usize {
    at + usize::from(byte(text, at) == b',')
}

fn next_entry(text: &[u8], at: usize, close: u8) -> Option<usize> {
    let end = value_end(text, value_start(text, at, close)?)?;
    Some(after_comma(text, end))
}

fn container_end(text: &[u8], mut at: usize, close: u8) -> Option<usize> {
    while byte(text, at) != close {
        at = next_entry(text, at, close)?;
    }
    Some(at + 1)
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut at = 0;
    loop {
        let (a, b) = (&a[at..], &b[at..]);
        // Valid JSON holds no zero byte, so padding differs from any text.
        let difference = words::load(a) ^ words::load(b);
        if difference != 0 || a.len() <= 8 {
            return at + a.len().min(difference.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
}

impl Walk<'_> {
    /// Returns where the two values end.
    fn values(&mut self, a: usize, b: usize) -> Option<(usize, usize)> {
        match (byte(self.old, a), byte(self.new, b)) {
            (b'{', b'{') => self.entries(a + 1, b + 1, b'}'),
            (b'[', b'[') => self.entries(a + 1, b + 1, b']'),
            _ => Some((value_end(self.old, a)?, value_end(self.new, b)?)),
        }
    }

    fn entries(&mut self, first: usize, mut b: usize, close: u8) -> Option<(usize, usize)> {
        let (old, new) = (self.old, self.new);
        let mut a = first;
        while byte(old, a) != close && byte(new, b) != close {
            let same_until = a + common_prefix(old.get(a..)?, new.get(b..)?);
            let is_root = first == 1;
            if is_root && self.searches == 0 && same_until + 1 >= old.len() {
                // Every old member has been matched in turn, so only additions can follow.
                return Some((old.len(), new.len()));
            }
            // An entry that is the same in both texts, comma included, needs scanning in one.
            loop {
                let next = next_entry(old, a, close)?;
                if next > same_until || byte(old, next) == close {
                    break;
                }
                (a, b) = (next, b + next - a);
            }
            (a, b) = self.differing_entry(first, a, b, close)?;
        }
        while close == b'}' && byte(new, b) != close {
            (a, b) = self.differing_entry(first, a, b, close)?;
        }
        Some((container_end(old, a, close)?, container_end(new, b, close)?))
    }

    /// Gets past the new text's entry at `b`, and past its counterpart if it has one.
    fn differing_entry(
        &mut self,
        first: usize,
        mut a: usize,
        b: usize,
        close: u8,
    ) -> Option<(usize, usize)> {
        let (old, new) = (self.old, self.new);
        let name = new.get(b..value_start(new, b, close)?)?;
        let is_at = |at| {
            old.get(at..at + name.len())
                .is_some_and(|text| words::equal(text, name))
        };
        if !is_at(a) {
            self.searches += 1;
            if self.searches > MAX_SEARCHES {
                return None;
            }
            let mut at = first;
            while !is_at(at) {
                if byte(old, at) == close {
                    return Some((a, next_entry(new, b, close)?));
                }
                at = next_entry(old, at, close)?;
            }
            a = Some(at).filter(|&at| at > a)?;
        }
        let (a, b) = self.values(a + name.len(), b + name.len())?;
        Some((after_comma(old, a), after_comma(new, b)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(random: &mut fastrand::Rng, names: &[char]) -> String {
        let values = ["1", "12", r#""a,}""#, "[]", r#"[{"a":1},2]"#, r#"{"a":{}}"#];
        let member = |name| format!(r#""{name}":{}"#, values[random.usize(..values.len())]);
        format!(
            "{{{}}}",
            names.iter().map(member).collect::<Vec<_>>().join(",")
        )
    }

    #[test]
    fn it_notices_exactly_the_reorderings() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [old, new] = [(); 2].map(|()| {
                let mut names = ['a', 'b', 'c', 'd', 'e'];
                names.swap(random.usize(..5), random.usize(..5));
                names
                    .into_iter()
                    .filter(|_| random.u8(..4) > 0)
                    .collect::<Vec<_>>()
            });
            let old_shared = old.iter().filter(|name| new.contains(name));
            let kept = old_shared.eq(new.iter().filter(|name| old.contains(name)));
            let (old, new) = (object(&mut random, &old), object(&mut random, &new));
            assert_eq!(is_kept(old.as_bytes(), new.as_bytes()), kept, "{old} {new}");
            let nested = |text| format!(r#"{{"k":0,"o":[{text}]}}"#).into_bytes();
            assert_eq!(is_kept(&nested(&old), &nested(&new)), kept, "{old} {new}");
        }
    }
}
