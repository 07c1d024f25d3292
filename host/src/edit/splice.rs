//! Puts a step's changes into the bytes of the old record.
//!
//! Most languages' JSON libraries respell numbers and strings, reorder members and drop the layout.
//! A step that asks for it has its result compared with its record by value, and only what differs
//! is written.

mod kin;
mod number;
mod order;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::mem;

use serde::Deserialize;

use self::kin::{Features, Kin};
use self::number::{
    as_digits, as_double, as_float, as_typed, digits, float, is_integer, is_rounded,
    may_have_rounded,
};
use self::order::Orders;
use super::json::{Document, Error, Key, Kind, Value};
use crate::text::shorten;

/// A double is never printed with more digits than this.
const DOUBLE_DIGITS: usize = 17;
/// A number with more digits than this does not equal another by chance.
const CHANCE_DIGITS: usize = 10;

/// How a step's language reads numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Splice {
    /// It tells integers from floats, so `1.0` to `1` is a change.
    Json,
    /// It does not, as JavaScript does not.
    JsonDoubles,
    /// It tells them apart, and never rounds a number that it only passes on.
    JsonDecimals,
}

impl Splice {
    /// Appends `old` to `out`, changed just enough to have the value of `new`.
    pub fn apply(self, old: &[u8], new: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let new = Document::parse(new).map_err(|error| format!("in the result: {error}"))?;
        let mut splice = || {
            let mut splicer = Splicer {
                numbers: self,
                displaced: Vec::new(),
                recomputed: Vec::new(),
                originals: HashMap::new(),
                recomputed_floats: HashMap::new(),
                rounded: HashMap::new(),
                orders: Orders::default(),
                doubts: BTreeMap::new(),
            };
            let mut document = Document::parse(old)?;
            splicer.assign(None, &mut document, &new)?;
            // Only now is it known which values left their places, and may have turned up elsewhere.
            let has_moved = splicer.index_displaced()?;
            let has_rounded = self != Self::JsonDecimals && may_have_rounded(old);
            let has_sorted = self == Self::JsonDoubles && order::may_have_index(new.original());
            if has_moved || has_rounded || has_sorted {
                document = Document::parse(old)?;
                if has_rounded {
                    splicer.index_rounded(&document)?;
                }
                if has_sorted {
                    splicer.orders = Orders::of(&document)?;
                }
                splicer.assign(None, &mut document, &new)?;
                splicer.settle_doubts(old, &document)?;
            }
            document.write(out)
        };
        splice().map_err(|error| error.to_string())
    }
}

struct Splicer<'a> {
    numbers: Splice,
    displaced: Vec<(Name, Value<'a>)>,
    /// Whole floats that other numbers replaced, in a language that writes them as integers.
    recomputed: Vec<(Name, Value<'a>)>,
    /// Displaced values and all within them, by fingerprint: under their name, and under none.
    originals: Originals<'a>,
    recomputed_floats: HashMap<u64, Value<'a>>,
    /// The same for all numbers that the language rounds, by their double, since any may be copied.
    rounded: Originals<'a>,
    orders: Orders,
    /// By fingerprint, displaced whole floats that a new integer equals, and the error if one is lost.
    doubts: BTreeMap<u64, Error>,
}

type Originals<'a> = HashMap<(u64, Name), Original<'a>>;

/// The hash of a member's name. An item has none.
type Name = Option<u64>;

struct Original<'a> {
    value: Value<'a>,
    /// Whether another has the same fingerprint, and other digits or another type.
    is_ambiguous: bool,
}

/// The members or items that have one fingerprint, in order.
struct Alike<'a, T> {
    places: VecDeque<T>,
    first: Original<'a>,
}

impl<'a> Original<'a> {
    fn new(value: &Value<'a>) -> Self {
        Self {
            value: value.clone(),
            is_ambiguous: false,
        }
    }

    fn meet(&mut self, other: &Value<'a>, numbers: Splice) -> Result<(), Error> {
        if self.value.original() != other.original() {
            let exact = match numbers {
                Splice::JsonDoubles => as_typed,
                _ => as_digits,
            };
            self.is_ambiguous |= fingerprint(&self.value, exact)? != fingerprint(other, exact)?;
            if other.kind() == Kind::Number && is_integer(other) {
                self.value = other.clone();
            }
        }
        Ok(())
    }

    fn unambiguous(&self) -> Result<&Value<'a>, Error> {
        match self.is_ambiguous {
            true => Err(ambiguous(&self.value)),
            false => Ok(&self.value),
        }
    }
}

fn shown(value: &Value) -> String {
    shorten(String::from_utf8_lossy(value.original()).into_owned(), 60)
}

fn ambiguous(value: &Value) -> Error {
    Error::new(format_args!(
        "the step's language cannot tell {} from another value whose digits differ, and one of \
         them has moved; move it with a declarative step, or a step on bytes",
        shown(value)
    ))
}

fn moved_or_new(old: &Value, new: &Value) -> Error {
    Error::new(format_args!(
        "the step's language cannot tell whether the {} in its result is new, or is the record's {}; \
         move or copy that with a declarative step, or add a new number in a step of its own",
        shown(new),
        shown(old)
    ))
}

impl<'a> Splicer<'a> {
    fn assign(&mut self, name: Name, old: &mut Value<'a>, new: &Value<'a>) -> Result<(), Error> {
        match (old.kind(), new.kind()) {
            _ if old.original() == new.original() => {}
            (Kind::Object, Kind::Object) => self.object(old, new)?,
            (Kind::Array, Kind::Array) => self.array(old, new)?,
            _ if self.is_same_scalar(old, new) => {}
            (Kind::Number, Kind::Number) if self.is_taken_for_integer(old) => {
                // It may have swapped places with another such.
                let arrival = match self.recomputed_floats.get(&as_double(new)) {
                    Some(float) if is_integer(new) => float.clone(),
                    _ => self.arrival(name, new)?,
                };
                self.recomputed.push((name, mem::replace(old, arrival)));
            }
            _ => {
                let arrival = self.arrival(name, new)?;
                self.displaced.push((name, mem::replace(old, arrival)));
            }
        }
        Ok(())
    }

    fn is_same_scalar(&self, old: &Value, new: &Value) -> bool {
        match (old.kind(), new.kind()) {
            (Kind::String, Kind::String) => text(old).is_some_and(|old| Some(old) == text(new)),
            (Kind::Number, Kind::Number) => self.is_same_number(old, new),
            _ => false,
        }
    }

    fn is_taken_for_integer(&self, number: &Value) -> bool {
        self.numbers == Splice::JsonDoubles
            && !is_integer(number)
            && float(number).is_some_and(|double| double.fract() == 0.0)
            && !is_rounded(number.original())
    }

    /// Fails unless a value that turns up under another name may be taken for this old one. An
    /// integer may as well be new, and must not become a float by chance.
    fn check_descent(&self, old: &Value, new: &Value) -> Result<(), Error> {
        let is_in_doubt = self.numbers == Splice::JsonDoubles
            && (old.kind(), new.kind()) == (Kind::Number, Kind::Number)
            && is_integer(new)
            && !is_integer(old)
            && new.original() != b"-0";
        match is_in_doubt {
            true => Err(moved_or_new(old, new)),
            false => Ok(()),
        }
    }

    fn fingerprint(&self, value: &Value) -> Result<u64, Error> {
        match self.numbers {
            Splice::JsonDecimals => fingerprint(value, as_digits),
            _ => fingerprint(value, as_double),
        }
    }

    fn group<T>(
        &self,
        groups: &mut HashMap<u64, Alike<'a, T>>,
        place: T,
        value: &Value<'a>,
    ) -> Result<(), Error> {
        let alike = groups
            .entry(self.fingerprint(value)?)
            .or_insert_with(|| Alike {
                places: VecDeque::new(),
                first: Original::new(value),
            });
        alike.places.push_back(place);
        alike.first.meet(value, self.numbers)
    }

    fn is_same_number(&self, old: &Value, new: &Value) -> bool {
        let comparable = match (is_integer(old), is_integer(new)) {
            (true, true) => old.original() == b"-0",
            (true, false) => false,
            (false, true) => self.numbers == Splice::JsonDoubles,
            (false, false) => true,
        };
        // A longer number was meant.
        let may_be_rounded =
            || self.numbers != Splice::JsonDecimals && digits(new).len() <= DOUBLE_DIGITS;
        comparable && float(old) == float(new) && (may_be_rounded() || digits(old) == digits(new))
    }

    /// Members keep their places. A new one takes that of a gone one with its value, or goes last.
    fn object(&mut self, old: &mut Value<'a>, new: &Value<'a>) -> Result<(), Error> {
        if only_appends(old, new)? {
            let mut members = new.members()?;
            for ((name, slot), (_, member)) in old.members_mut()?.zip(&mut members) {
                if slot.original() != member.original() {
                    self.assign(Some(hash(name)), slot, member)?;
                }
            }
            return self.append(old, new, members.collect());
        }
        // Such a name is given with a replacement character, and is then not found.
        for object in [&*old, new] {
            for (name, _) in object
                .members()?
                .filter(|(name, _)| name.contains('\u{fffd}'))
            {
                if !object.has(Key::Name(&name))? {
                    return Err(Error::new(format_args!(
                        "the name {name:?} has half of a surrogate pair, and cannot be matched; correct it"
                    )));
                }
            }
        }
        let mut gone = HashMap::new();
        for (name, member) in old.members()? {
            if !new.has(Key::Name(&name))? {
                self.group(&mut gone, name.into_owned(), member)?;
            }
        }
        let mut arrivals = Vec::new();
        for (name, member) in new.members()? {
            let key = Key::Name(&name);
            if !gone.is_empty()
                && !old.has(key)?
                && let Some(alike) = gone.get_mut(&self.fingerprint(member)?)
                && let Some(former) = alike.places.pop_front()
            {
                alike.first.unambiguous()?;
                old.rename(Key::Name(&former), &name)?;
                self.check_descent(old.at(key)?, member)?;
            }
            match old.find_mut(key)? {
                Some(slot) if slot.original() == member.original() => {}
                Some(slot) => self.assign(Some(hash(&name)), slot, member)?,
                None => arrivals.push((name, member)),
            }
        }
        self.append(old, new, arrivals)?;
        let mut gone: Vec<_> = gone.into_values().flat_map(|alike| alike.places).collect();
        gone.sort();
        for name in gone {
            let value = old.remove(Key::Name(&name))?;
            self.displaced
                .extend(value.map(|value| (Some(hash(&name)), value)));
        }
        Ok(())
    }

    /// Adds these of the members of `new`.
    fn append(
        &mut self,
        old: &mut Value<'a>,
        new: &Value<'a>,
        mut members: Vec<(Cow<str>, &Value<'a>)>,
    ) -> Result<(), Error> {
        self.orders.restore(new, &mut members)?;
        members.into_iter().try_for_each(|(name, member)| {
            old.insert(Key::Name(&name), self.arrival(Some(hash(&name)), member)?)
        })
    }

    /// Each item comes from an equal old one if there is any, and otherwise from the next one left.
    fn array(&mut self, old: &mut Value<'a>, new: &Value<'a>) -> Result<(), Error> {
        let mut groups = HashMap::new();
        for (place, item) in old.items()?.enumerate() {
            self.group(&mut groups, place, item)?;
        }
        let mut items: Vec<_> = old.items_mut()?.map(|item| Some(mem::take(item))).collect();
        let mut sources = Vec::new();
        let mut used = Vec::new();
        for (place, item) in new.items()?.enumerate() {
            let print = self.fingerprint(item)?;
            let alike = groups.get_mut(&print);
            let found = alike.and_then(|alike| Some((alike.places.pop_front()?, &alike.first)));
            if let Some((source, first)) = found.filter(|(_, first)| first.is_ambiguous) {
                used.push(print);
                if source != place {
                    return Err(ambiguous(&first.value));
                }
            }
            sources.push(found.and_then(|(source, _)| items[source].take()));
        }
        // Nothing tells which of them have stayed.
        if let Some(alike) = used
            .iter()
            .map(|print| &groups[print])
            .find(|alike| !alike.places.is_empty())
        {
            return Err(ambiguous(&alike.first.value));
        }
        if self.numbers == Splice::JsonDoubles {
            pair_edited(&mut items, new, &mut sources)?;
        }
        let (length, mut left) = (items.len(), items.into_iter().flatten());
        for (place, (item, source)) in new.items()?.zip(sources).enumerate() {
            let value = match source.or_else(|| left.next()) {
                Some(mut source) => self.assign(None, &mut source, item).map(|()| source)?,
                None => self.arrival(None, item)?,
            };
            match place < length {
                true => old.set(place, value)?,
                false => old.push(value)?,
            }
        }
        self.displaced.extend(left.map(|value| (None, value)));
        (new.len()?..length)
            .rev()
            .try_for_each(|place| old.remove(place).map(drop))
    }

    /// A value that is new in its place. What it shares with displaced values gets their bytes.
    fn arrival(&mut self, name: Name, new: &Value<'a>) -> Result<Value<'a>, Error> {
        let mut value = Value::made(new.original());
        if self.originals.is_empty() && self.rounded.is_empty() && self.orders.is_empty() {
            return Ok(value);
        }
        match (self.original(name, new)?, new.kind()) {
            (Some(mut original), Kind::Object | Kind::Array) if original.kind() == new.kind() => {
                self.assign(name, &mut original, new)?;
                return Ok(original);
            }
            (Some(original), _) if self.is_same_scalar(&original, new) => return Ok(original),
            (_, Kind::Object) => {
                let mut members: Vec<_> = new.members()?.collect();
                self.orders.restore(new, &mut members)?;
                let names = new.members()?.map(|(name, _)| name);
                if !names.eq(members.iter().map(|(name, _)| name.as_ref())) {
                    value = Value::object();
                    return self.append(&mut value, new, members).map(|()| value);
                }
                for ((_, slot), (name, member)) in value.members_mut()?.zip(members) {
                    *slot = self.arrival(Some(hash(name)), member)?;
                }
            }
            (_, Kind::Array) => {
                for (slot, item) in value.items_mut()?.zip(new.items()?) {
                    *slot = self.arrival(None, item)?;
                }
            }
            _ => {}
        }
        Ok(value)
    }

    /// The displaced or rounded value that this one was, by preference one of the same name.
    fn original(&mut self, name: Name, new: &Value) -> Result<Option<Value<'a>>, Error> {
        let mut print = self.fingerprint(new)?;
        // JavaScript writes even 1e20 as an integer.
        if (self.numbers, new.kind()) == (Splice::JsonDoubles, Kind::Number)
            && !self.originals.contains_key(&(print, None))
        {
            print = as_float(new);
        }
        let double = (new.kind() == Kind::Number && digits(new).len() <= DOUBLE_DIGITS)
            .then(|| as_float(new));
        let displaced = |name| self.originals.get(&(print, name));
        let rounded = |name| self.rounded.get(&(double?, name));
        if let Some(namesake) = name.and_then(|_| displaced(name).or(rounded(name))) {
            return namesake.unambiguous().cloned().map(Some);
        }
        let Some(original) = displaced(None).or(rounded(None)) else {
            return Ok(None);
        };
        let original = original.unambiguous()?;
        if let Err(doubt) = self.check_descent(original, new) {
            if is_rounded(original.original()) {
                return Err(doubt);
            }
            self.doubts.insert(print, doubt);
            return Ok(None);
        }
        let is_in_doubt = displaced(None).is_none()
            && digits(original).len() > DOUBLE_DIGITS
            && digits(new).len() <= CHANCE_DIGITS;
        match is_in_doubt {
            true => Err(moved_or_new(original, new)),
            false => Ok(Some(original.clone())),
        }
    }

    /// An integer is new if all the floats that equal it are still there.
    fn settle_doubts(&mut self, old: &[u8], spliced: &Value) -> Result<(), Error> {
        if self.doubts.is_empty() {
            return Ok(());
        }
        let mut lost = HashMap::<u64, i64>::new();
        for (text, change) in [(old, 1), (&spliced.to_json()?, -1)] {
            each_within(None, &*Document::parse(text)?, &mut |_, value| {
                if value.kind() == Kind::Number && !is_integer(value) {
                    *lost.entry(as_double(value)).or_default() += change;
                }
                Ok(())
            })?;
        }
        let mut doubts = mem::take(&mut self.doubts).into_iter();
        let doubt = doubts.find(|(print, _)| lost.get(print).is_some_and(|&count| count > 0));
        doubt.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Returns whether any has a spelling to keep.
    fn index_displaced(&mut self) -> Result<bool, Error> {
        let (displaced, recomputed) = (
            mem::take(&mut self.displaced),
            mem::take(&mut self.recomputed),
        );
        if recomputed.is_empty() && displaced.iter().all(|(_, value)| has_one_spelling(value)) {
            return Ok(false);
        }
        let mut originals = Originals::new();
        let mut index = |names: &[Name], value: &Value<'a>| {
            let print = self.fingerprint(value)?;
            names.iter().try_for_each(|&name| {
                let original = originals.entry((print, name));
                (original.or_insert_with(|| Original::new(value))).meet(value, self.numbers)
            })
        };
        for (name, value) in displaced.iter().rev() {
            each_within(*name, value, &mut |name, value| index(&[name, None], value))?;
        }
        // Any arithmetic displaces these, so they cast no doubt on integers of other names.
        for (name, value) in recomputed.iter().filter(|(name, _)| name.is_some()) {
            index(&[*name], value)?;
        }
        let floats = recomputed
            .into_iter()
            .map(|(_, value)| (as_double(&value), value));
        (self.originals, self.recomputed_floats) = (originals, floats.collect());
        Ok(true)
    }

    fn index_rounded(&mut self, record: &Value<'a>) -> Result<(), Error> {
        // The second time, each meets all the numbers that the language cannot tell it from.
        for is_first in [true, false] {
            each_within(None, record, &mut |name, value| {
                if value.kind() != Kind::Number || is_first && !is_rounded(value.original()) {
                    return Ok(());
                }
                for key in [name, None].map(|name| (as_float(value), name)) {
                    match self.rounded.get_mut(&key) {
                        Some(original) => original.meet(value, self.numbers)?,
                        None if is_first => _ = self.rounded.insert(key, Original::new(value)),
                        None => {}
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Gives an edited object that has moved within its array the old item that it was.
fn pair_edited<'a>(
    items: &mut [Option<Value<'a>>],
    new: &Value,
    sources: &mut [Option<Value<'a>>],
) -> Result<(), Error> {
    let mut kin = Kin::default();
    for (place, item) in (0..).zip(&*items) {
        if let Some(item) = item.as_ref().filter(|item| item.kind() == Kind::Object) {
            kin.add(place, &Features::of(item)?);
        }
    }
    for ((place, item), source) in (0..).zip(new.items()?).zip(sources) {
        if source.is_none() && item.kind() == Kind::Object {
            let features = Features::of(item)?;
            // In a tie, it has stayed where it was.
            let best = (kin.closest(&features)).and_then(|closest| {
                [closest, place]
                    .into_iter()
                    .max_by_key(|&it| kin.in_common(it, &features))
            });
            *source = best.and_then(|best| items.get_mut(best as usize)?.take());
        }
    }
    Ok(())
}

/// Visits a value, and then all within it.
fn each_within<'a>(
    name: Name,
    value: &Value<'a>,
    visit: &mut impl FnMut(Name, &Value<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    visit(name, value)?;
    match value.kind() {
        Kind::Object => (value.members()?)
            .try_for_each(|(name, member)| each_within(Some(hash(name)), member, visit)),
        Kind::Array => (value.items()?).try_for_each(|item| each_within(None, item, visit)),
        _ => Ok(()),
    }
}

/// Whether the new object has the old one's names first and in order, as it mostly does.
fn only_appends(old: &Value, new: &Value) -> Result<bool, Error> {
    let mut names = old.members()?.map(|(name, _)| name);
    let agree = (new.members()?)
        .all(|(name, _)| !name.contains('\u{fffd}') && names.next().is_none_or(|old| old == name));
    Ok(agree && names.next().is_none())
}

fn has_one_spelling(value: &Value) -> bool {
    match value.kind() {
        Kind::Object | Kind::Array => false,
        Kind::Number => is_integer(value),
        Kind::String => (value.original().iter()).all(|&byte| byte != b'\\' && byte.is_ascii()),
        _ => true,
    }
}

fn text<'a>(string: &'a Value) -> Option<Cow<'a, str>> {
    crate::locate::string(string.original())
}

fn hash(parts: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(parts)
}

/// The same for equal values, however they are spelled. `numbers` says which of those are equal.
fn fingerprint(value: &Value, numbers: fn(&Value) -> u64) -> Result<u64, Error> {
    Ok(match value.kind() {
        Kind::Object => value.members()?.try_fold(0_u64, |sum, (name, member)| {
            fingerprint(member, numbers).map(|member| sum.wrapping_add(hash((name, member))))
        })?,
        Kind::Array => (value.items()?).try_fold(1, |before, item| {
            fingerprint(item, numbers).map(|item| hash((before, item)))
        })?,
        Kind::Number => numbers(value),
        Kind::String => hash(text(value)),
        _ => hash(value.original()),
    })
}
