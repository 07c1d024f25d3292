//! Looks for a few keys in strict JSON, in one validating pass that allocates nothing.

use std::borrow::Cow;

use super::json::{self, Walker};
use super::key::Key;
use super::tree::Span;

/// A member's name, with its quotes, and its value.
#[derive(Clone)]
pub struct Member {
    pub name: Span,
    pub value: Span,
}

/// The text takes a closer look: it is invalid, or a key meets a list, a flat or escaped name,
/// or the same name twice.
struct Unusual;

impl From<json::Error> for Unusual {
    fn from(_: json::Error) -> Self {
        Self
    }
}

/// The member at each key, or `None` if the text takes a closer look.
pub fn probe<const N: usize>(text: &[u8], keys: [Option<&Key>; N]) -> Option<[Option<Member>; N]> {
    let mut probe = Probe {
        text,
        reached: [0; N],
        found: [const { None }; N],
    };
    Walker::whole(text, |walker| probe.value(walker, keys, 0)).ok()?;
    Some(probe.found)
}

/// The last name of `to` as JSON, if `to` and `from` differ in nothing else.
pub fn sibling_name(from: &Key, to: &Key) -> Option<String> {
    let ((_, parent), (name, new_parent)) = (from.parts.split_last()?, to.parts.split_last()?);
    (parent == new_parent && !name.is_position()).then(|| super::jsonc::string(&name.text))
}

struct Probe<'a, const N: usize> {
    text: &'a [u8],
    /// How many of each key's names have been met.
    reached: [usize; N],
    found: [Option<Member>; N],
}

impl<const N: usize> Probe<'_, N> {
    /// `keys` are those that lead into this value.
    fn value(
        &mut self,
        walker: &mut Walker,
        keys: [Option<&Key>; N],
        depth: usize,
    ) -> Result<(), Unusual> {
        match walker.first() {
            b'{' => {}
            b'[' => return Err(Unusual),
            _ => return Ok(walker.skip().map(drop)?),
        }
        let wanted = keys.map(|key| key.map(|key| key.parts[depth].text.as_bytes()));
        walker.members(|walker, name| {
            let concerns = |wanted: &[u8]| {
                // Most names differ at once, which is quicker to see than to call `memcmp`.
                wanted
                    .first()
                    .is_none_or(|first| name.as_bytes().first() == Some(first))
                    && name.as_bytes().starts_with(wanted)
            };
            let concerned = wanted.map(|wanted| wanted.is_some_and(concerns));
            if concerned == [false; N] {
                return Ok(walker.skip().map(drop)?);
            }
            let Cow::Borrowed(name) = name else {
                return Err(Unusual);
            };
            let keys = std::array::from_fn(|at| keys[at].filter(|_| concerned[at]));
            self.member(walker, name, keys, depth)
        })
    }

    /// `name` starts with the next name of each of `keys`.
    fn member(
        &mut self,
        walker: &mut Walker,
        name: &str,
        keys: [Option<&Key>; N],
        depth: usize,
    ) -> Result<(), Unusual> {
        let (mut deeper, mut ends) = ([None; N], [false; N]);
        for (at, key) in keys.into_iter().enumerate() {
            let Some(key) = key else { continue };
            match name.as_bytes().get(key.parts[depth].text.len()) {
                None if self.reached[at] > depth => return Err(Unusual),
                None => self.reached[at] += 1,
                Some(b'.' | b'[') if !key.is_pointer() => return Err(Unusual),
                Some(_) => continue,
            }
            ends[at] = key.parts.len() == depth + 1;
            deeper[at] = Some(key).filter(|_| !ends[at]);
        }
        let start = walker.offset();
        if deeper.iter().any(Option::is_some) {
            self.value(walker, deeper, depth + 1)?;
        } else {
            walker.skip()?;
        }
        let inside = name.as_ptr().addr() - self.text.as_ptr().addr();
        for at in (0..N).filter(|&at| ends[at]) {
            self.found[at] = Some(Member {
                name: inside - 1..inside + name.len() + 1,
                value: start..walker.offset(),
            });
        }
        Ok(())
    }
}
