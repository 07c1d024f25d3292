//! Decides which values of the old, base and new texts are the same thing.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::json::{Error, Kind, Value};

/// Whether `written` is just how the SDK spells the scalar `old`.
pub fn same_scalar(old: &Value<'_>, written: &Value<'_>) -> bool {
    let is_float = |text: &[u8]| text.iter().any(|byte| matches!(byte, b'.' | b'e'));
    let both = |same: fn(&Value<'_>, &Value<'_>) -> Result<bool, Error>| {
        same(old, written).unwrap_or(false)
    };
    match (old.kind(), written.kind()) {
        _ if old.original() == written.original() => true,
        (Kind::String, Kind::String) => both(|a, b| Ok(a.as_str()? == b.as_str()?)),
        (Kind::Number, Kind::Number) if is_float(written.original()) => {
            both(|a, b| Ok(a.read::<f64>()? == b.read::<f64>()?))
                || both(|a, b| Ok(a.read::<f32>()? == b.read::<f32>()?))
        }
        _ => old.original() == b"-0" && written.original() == b"0",
    }
}

/// Whether `base` can be what the old type made of `old`. A set type, for one, shuffles items.
pub fn corresponds<'a>(old: &Value<'a>, base: &Value<'a>) -> Result<bool, Error> {
    match (old.kind(), base.kind()) {
        _ if old.original() == base.original() => {}
        (Kind::Object, Kind::Object) => {
            for (name, old) in old.members()? {
                if let Some(base) = base.find(&name)?
                    && !corresponds(old, base)?
                {
                    return Ok(false);
                }
            }
        }
        (Kind::Array, Kind::Array) => {}
        _ => return Ok(same_scalar(old, base)),
    }
    Ok(true)
}

/// Whether two arrays hold the same items in any order.
pub fn same_items<'a>(a: &Value<'a>, b: &Value<'a>) -> Result<bool, Error> {
    /// A string's meaning, or else the item's text.
    type Item<'v> = (Option<Cow<'v, str>>, &'v [u8]);

    fn sorted<'v>(array: &'v Value<'_>) -> Result<Vec<Item<'v>>, Error> {
        let identity = |item: &'v Value<'_>| match item.kind() {
            Kind::String if let Ok(text) = item.as_str() => (Some(text), &[][..]),
            _ => (None, item.original()),
        };
        let mut items: Vec<_> = array.items()?.map(identity).collect();
        items.sort_unstable();
        Ok(items)
    }
    Ok(sorted(a)? == sorted(b)?)
}

/// A name, and the text of its value.
type Member<'v> = (Cow<'v, str>, &'v [u8]);

/// Recognises the items of an array after a step has changed them, by members that tell them
/// apart, such as an id. Position alone proves nothing: the step may have sorted the array.
pub struct Identities<'v> {
    /// For each name and value, the text of the items that hold it; `None` if they differ.
    holders: HashMap<Member<'v>, Option<&'v [u8]>>,
    all_alike: bool,
}

impl<'v> Identities<'v> {
    pub fn of(base: &'v Value<'_>, new: &Value<'_>) -> Result<Self, Error> {
        let mut holders = HashMap::new();
        let mut all_alike = base.len()? == new.len()?;
        for item in base.items()? {
            all_alike &= item.original() == base.at(0)?.original();
            if item.kind() != Kind::Object {
                continue;
            }
            for (name, value) in item.members()? {
                let holder = holders.entry((name, value.original()));
                let holder = holder.or_insert(Some(item.original()));
                *holder = holder.filter(|&text| text == item.original());
            }
        }
        Ok(Self { holders, all_alike })
    }

    /// Whether `new` is more like `base` than like the other items.
    pub fn is_same_item(&self, base: &Value<'_>, new: &'v Value<'_>) -> Result<bool, Error> {
        if self.all_alike || new.kind() != Kind::Object {
            return Ok(self.all_alike);
        }
        let mut evidence = 0;
        for (name, value) in new.members()? {
            if let Some(&Some(holder)) = self.holders.get(&(name, value.original())) {
                evidence += if holder == base.original() { 1 } else { -1 };
            }
        }
        Ok(evidence > 0)
    }
}
