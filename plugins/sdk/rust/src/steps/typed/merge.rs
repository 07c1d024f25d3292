//! Applies the difference between the base and the new text to the old record.
//!
//! A member that the old type did not name is *unnamed*. It stays where it is, or moves with an
//! object that was renamed as a whole; if neither is certain, the record fails.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;

use super::alignment::{Identities, corresponds, same_items, same_scalar};
use super::traces::{Reading, Writing, any_inside};
use crate::json::{Document, Key, Kind, Value};
use crate::{Error, Result};

pub fn merge(old: &[u8], reading: &Reading, base: &Writing, new: &Writing) -> Result<Vec<u8>> {
    let mut document = Document::parse(old)?;
    let old_root = Value::clone(&document);
    let (base_root, new_root) = (Document::parse(&base.text)?, Document::parse(&new.text)?);
    let mut merge = Merge {
        root: &old_root,
        reading,
        base,
        new,
        displaced: Vec::new(),
        originals: HashMap::new(),
        owed: Vec::new(),
        kept: HashSet::new(),
    };
    let mut merged = merge.value(&old_root, &base_root, &new_root)?;
    // Only now is it known which values left their places, and so may have turned up elsewhere.
    if merge.index_displaced()? {
        merged = merge.value(&old_root, &base_root, &new_root)?;
    }
    if let Some(&lost) = merge.owed.iter().find(|at| !merge.kept.contains(at)) {
        return Err(merge.unnamed(lost, "the step moved or removed what held it"));
    }
    if let Some(merged) = merged {
        *document = merged;
    }
    Ok(document.to_vec()?)
}

/// A value of the old record that is no longer in its place.
#[derive(Clone, Copy)]
struct Displaced<'v, 'a> {
    old: &'v Value<'a>,
    base: &'v Value<'a>,
    /// Whether an equal value elsewhere is surely this one, and may take its unnamed members.
    traceable: bool,
}

struct Merge<'v, 'a> {
    root: &'v Value<'a>,
    reading: &'v Reading,
    base: &'v Writing,
    new: &'v Writing,
    displaced: Vec<Displaced<'v, 'a>>,
    /// Displaced values and all that is inside them, by their base text, in order.
    originals: HashMap<&'v [u8], VecDeque<Displaced<'v, 'a>>>,
    /// The offsets of unnamed members in displaced values.
    owed: Vec<usize>,
    /// The offsets of unnamed members that are in the result.
    kept: HashSet<usize>,
}

/// The merged value, or `None` if the old one stands.
type Merged<'a> = Option<Value<'a>>;

fn texts<'v, 'a: 'v>(values: impl Iterator<Item = &'v Value<'a>>) -> HashSet<&'v [u8]> {
    values.map(Value::original).collect()
}

impl<'v, 'a> Merge<'v, 'a> {
    fn value(
        &mut self,
        old: &'v Value<'a>,
        base: &'v Value<'a>,
        new: &'v Value<'a>,
    ) -> Result<Merged<'a>> {
        let unchanged = base.original() == new.original();
        match (old.kind(), base.kind(), new.kind()) {
            _ if unchanged && same_scalar(old, base) => Ok(None),
            (Kind::Object, Kind::Object, Kind::Object) => self.object(old, base, new).map(Some),
            (Kind::Array, Kind::Array, Kind::Array) if old.len()? == base.len()? => {
                if unchanged && same_items(old, base)? {
                    return Ok(None);
                }
                self.array(old, base, new).map(Some)
            }
            _ => self.replace(old, Some(base), new),
        }
    }

    fn replace(
        &mut self,
        old: &'v Value<'a>,
        base: Option<&'v Value<'a>>,
        new: &'v Value<'a>,
    ) -> Result<Merged<'a>> {
        self.displace(old, base, false)?;
        self.arrival(new).map(Some)
    }

    fn object(
        &mut self,
        old: &'v Value<'a>,
        base: &'v Value<'a>,
        new: &'v Value<'a>,
    ) -> Result<Value<'a>> {
        let mut out = old.unopened();
        let mut removed = Vec::new();
        let mut siblings = None;
        let mut shared = 0;
        for (name, member) in old.members()? {
            let after = new.find(&name)?;
            shared += usize::from(after.is_some());
            let merged = match (base.find(&name)?, after) {
                (_, after) if self.is_unnamed(&name, member, Some(base))? => {
                    self.unnamed_member(old, base, member, after)?
                }
                (Some(before), Some(after)) => {
                    // Values that traded places must not trade their unnamed members.
                    let traded = before.original() != after.original()
                        && self.holds_unnamed(member, before)?
                        && match &mut siblings {
                            Some(siblings) => siblings,
                            none => none.insert(texts(base.members()?.map(|(_, value)| value))),
                        }
                        .contains(after.original());
                    if traded {
                        self.replace(member, Some(before), after)?
                    } else {
                        self.value(member, before, after)?
                    }
                }
                (None, Some(after)) if same_scalar(member, after) => None,
                (None, Some(after)) => self.replace(member, None, after)?,
                // Any other value may have been left out by the two types for different reasons.
                (None, None)
                    if is_empty(member)
                        && self.base.omits(base, &name)
                        && self.new.omits(new, &name) =>
                {
                    None
                }
                (before, None) => {
                    self.displace(member, before, true)?;
                    removed.push(name);
                    continue;
                }
            };
            if let Some(merged) = merged {
                out.set(&name, merged)?;
            }
        }
        self.add_members(&mut out, old, new, shared, removed.is_empty())?;
        for name in removed {
            out.remove(name)?;
        }
        Ok(out)
    }

    /// Puts each new member after the one that precedes it in the new type, so that a renamed one
    /// stays in its place. With `append`, those that come last in the type go last in the object.
    fn add_members(
        &mut self,
        out: &mut Value<'a>,
        old: &'v Value<'a>,
        new: &'v Value<'a>,
        mut shared_left: usize,
        append: bool,
    ) -> Result<()> {
        let mut previous = None;
        for (name, member) in new.members()? {
            if old.has(&name)? {
                shared_left -= 1;
            } else {
                let member = self.arrival(member)?;
                match (&previous, old.members()?.next()) {
                    _ if append && shared_left == 0 => out.insert(&name, member)?,
                    (Some(previous), _) => out.insert_after(previous, &name, member)?,
                    (None, Some((first, _))) if old.has(&first).is_ok() => {
                        out.insert_before(first, &name, member)?;
                    }
                    (None, _) => out.insert(&name, member)?,
                }
            }
            previous = Some(name);
        }
        Ok(())
    }

    /// `after` is the new value of the same name, if any.
    fn unnamed_member(
        &mut self,
        object: &'v Value<'a>,
        base: &'v Value<'a>,
        member: &'v Value<'a>,
        after: Option<&'v Value<'a>>,
    ) -> Result<Merged<'a>> {
        if !self.reading.was_skipped(member) {
            // Behind serde's buffer, a field that was omitted for being empty or read under an
            // alias looks just like an unnamed member.
            if let Some(after) = after.filter(|_| is_empty(member)) {
                return self.arrival(after).map(Some);
            }
            for (name, value) in base.members()? {
                if !object.has(&name)? && value.kind() != Kind::Null && corresponds(member, value)?
                {
                    let reason = format!("it may or may not be an alias of {name:?}");
                    return Err(self.unnamed(member.offset(), &reason));
                }
            }
        }
        if after.is_some_and(|after| !same_scalar(member, after)) {
            return Err(self.unnamed(member.offset(), "the step would overwrite it"));
        }
        self.kept.insert(member.offset());
        Ok(None)
    }

    fn array(
        &mut self,
        old: &'v Value<'a>,
        base: &'v Value<'a>,
        new: &'v Value<'a>,
    ) -> Result<Value<'a>> {
        let mut out = old.unopened();
        let (mut all_texts, mut identities) = (None, None);
        for (index, (item, before)) in old.items()?.zip(base.items()?).enumerate() {
            let Some(after) = new.find(index)? else {
                self.displace(item, Some(before), false)?;
                out.remove(new.len()?)?;
                continue;
            };
            let changed = before.original() != after.original();
            let in_place = if self.holds_unnamed(item, before)? {
                corresponds(item, before)?
                    && (!changed
                        || match &mut identities {
                            Some(identities) => identities,
                            none => none.insert(Identities::of(base, new)?),
                        }
                        .is_same_item(before, after)?)
            } else if changed && matches!(item.kind(), Kind::Object | Kind::Array) {
                let (befores, afters) = match &mut all_texts {
                    Some(texts) => texts,
                    none => none.insert((texts(base.items()?), texts(new.items()?))),
                };
                !befores.contains(after.original()) && !afters.contains(before.original())
            } else {
                true
            };
            let merged = if in_place {
                self.value(item, before, after)?
            } else {
                self.displace(item, Some(before), false)?;
                Some(self.arrival(after)?)
            };
            if let Some(merged) = merged {
                out.set(index, merged)?;
            }
        }
        for added in new.items()?.skip(old.len()?) {
            out.push(self.arrival(added)?)?;
        }
        Ok(out)
    }

    /// A value that is new in its place. What it shares with displaced values gets their bytes.
    fn arrival(&mut self, new: &'v Value<'a>) -> Result<Value<'a>> {
        if let Some(Displaced { old, base, .. }) = self.claim(new) {
            let merged = self.value(old, base, new)?;
            return Ok(merged.unwrap_or_else(|| old.unopened()));
        }
        let mut out = Value::made(new.original());
        match new.kind() {
            _ if self.originals.is_empty() => {}
            Kind::Object => {
                for ((_, slot), (_, member)) in out.members_mut()?.zip(new.members()?) {
                    *slot = self.arrival(member)?;
                }
            }
            Kind::Array => {
                for (slot, item) in out.items_mut()?.zip(new.items()?) {
                    *slot = self.arrival(item)?;
                }
            }
            _ => {}
        }
        Ok(out)
    }

    /// Equal values are handed out in order. The last one stays, as the step may have copied it.
    fn claim(&mut self, new: &Value<'a>) -> Option<Displaced<'v, 'a>> {
        let candidates = self.originals.get_mut(new.original())?;
        match candidates.len() {
            1 => candidates.front().copied(),
            _ => candidates.pop_front(),
        }
    }

    fn displace(
        &mut self,
        old: &'v Value<'a>,
        base: Option<&'v Value<'a>>,
        traceable: bool,
    ) -> Result<()> {
        let mut owed = mem::take(&mut self.owed);
        self.list_unnamed(old, base, &mut owed)?;
        self.owed = owed;
        self.displaced.extend(base.map(|base| Displaced {
            old,
            base,
            traceable,
        }));
        Ok(())
    }

    /// Fills `originals`, and tells whether they can improve on the new text.
    fn index_displaced(&mut self) -> Result<bool> {
        let mut pending = mem::take(&mut self.displaced);
        if pending
            .iter()
            .all(|d| d.old.original() == d.base.original())
        {
            return Ok(false);
        }
        pending.reverse();
        while let Some(displaced) = pending.pop() {
            let Displaced { old, base, .. } = displaced;
            let first_child = pending.len();
            match (old.kind(), base.kind()) {
                (Kind::Object, Kind::Object) => {
                    for (name, old) in old.members()? {
                        let child = |base| Displaced {
                            old,
                            base,
                            ..displaced
                        };
                        pending.extend(base.find(name)?.map(child));
                    }
                }
                (Kind::Array, Kind::Array) if old.len()? == base.len()? => {
                    let traceable = false;
                    let child = |(old, base)| Displaced {
                        old,
                        base,
                        traceable,
                    };
                    pending.extend(old.items()?.zip(base.items()?).map(child));
                }
                _ if same_scalar(old, base) => {}
                _ => continue,
            }
            pending[first_child..].reverse();
            let equals = self.originals.entry(base.original()).or_default();
            equals.push_back(displaced);
        }
        self.owed.sort_unstable();
        self.originals.retain(|_, equals| {
            let unique = equals.len() == 1;
            equals.retain(|d| unique && d.traceable || !any_inside(&self.owed, d.old));
            !equals.is_empty()
        });
        Ok(true)
    }

    /// `base` is the base of the object that holds the member, if that is known.
    fn is_unnamed(&self, name: &str, member: &Value<'a>, base: Option<&Value<'a>>) -> Result<bool> {
        if !self.reading.was_buffered(member) {
            return Ok(self.reading.was_skipped(member));
        }
        // There is no seeing what became of a buffered value, except that it comes out again.
        Ok(match base {
            Some(base) => !base.has(name)? && !self.base.omits(base, name),
            None => true,
        })
    }

    fn holds_unnamed(&self, old: &Value<'a>, base: &Value<'a>) -> Result<bool> {
        let mut unnamed = Vec::new();
        self.list_unnamed(old, Some(base), &mut unnamed)?;
        Ok(!unnamed.is_empty())
    }

    fn list_unnamed(
        &self,
        old: &Value<'a>,
        base: Option<&Value<'a>>,
        offsets: &mut Vec<usize>,
    ) -> Result<()> {
        if !self.reading.has_doubts_inside(old) {
            return Ok(());
        }
        let base = base.filter(|base| base.kind() == old.kind());
        if old.kind() == Kind::Array {
            let base = base.filter(|base| base.len().ok() == old.len().ok());
            for (index, item) in old.items()?.enumerate() {
                self.list_unnamed(item, base.map(|base| base.at(index)).transpose()?, offsets)?;
            }
            return Ok(());
        }
        for (name, member) in old.members()? {
            if self.is_unnamed(&name, member, base)? {
                offsets.push(member.offset());
            } else {
                let base = base.map(|base| base.find(&name)).transpose()?;
                self.list_unnamed(member, base.flatten(), offsets)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn unnamed(&self, offset: usize, reason: &str) -> Error {
        let pointer = pointer_to(self.root, offset);
        format!(
            "{pointer}: the step's old type does not name this member, and {reason}: \
             add it to the type, or write the step on a Document"
        )
        .into()
    }
}

/// The JSON Pointer of the value that starts at `offset`.
fn pointer_to(mut value: &Value<'_>, offset: usize) -> String {
    let mut pointer = String::new();
    while value.offset() != offset {
        let members = value.members().into_iter().flatten();
        let members = members.map(|(name, member)| (Key::Name(&name).to_string(), member));
        let items = value.items().into_iter().flatten().enumerate();
        let items = items.map(|(index, item)| (Key::Index(index).to_string(), item));
        let before = members
            .chain(items)
            .take_while(|(_, child)| child.offset() <= offset);
        let Some((key, child)) = before.last() else {
            break;
        };
        pointer += &key;
        value = child;
    }
    pointer
}

fn is_empty(value: &Value<'_>) -> bool {
    matches!(value.original(), b"null" | b"[]" | b"{}" | b"\"\"")
}
