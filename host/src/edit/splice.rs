//! Puts a step's changes into the bytes of the old record.
//!
//! Most languages' JSON libraries respell numbers and strings, reorder members and drop the layout.
//! A step that asks for it has its result compared with its record by value, and only what differs
//! is written.

mod kin;
mod order;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::mem;

use serde::Deserialize;

use self::kin::{Features, Kin};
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
        let new =
            Document::parse(new).map_err(|error| format!("the result is not JSON: {error}"))?;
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

/// It may also find one within a string.
fn may_have_rounded(text: &[u8]) -> bool {
    let is_other = |byte: &u8| !matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
    text.split(is_other).any(is_rounded)
}

/// Whether it is a float that comes back from a double with other digits.
fn is_rounded(number: &[u8]) -> bool {
    let has = |wanted: &[u8]| number.iter().any(|byte| wanted.contains(byte));
    // The shortest are 1e-400 and, without an exponent, those of 16 digits.
    let may_be = number.len() >= 6 && (has(b"eE") || number.len() > 16 && has(b"."));
    let double = || str::from_utf8(number).ok()?.parse::<f64>().ok();
    may_be
        && double().is_some_and(|double| {
            double.is_finite() && digits_in(format!("{double:e}").as_bytes()) != digits_in(number)
        })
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

fn is_integer(number: &Value) -> bool {
    !(number.original().iter()).any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

fn float(number: &Value) -> Option<f64> {
    str::from_utf8(number.original()).ok()?.parse().ok()
}

/// The significant ones.
fn digits(number: &Value) -> String {
    digits_in(number.original())
}

fn digits_in(number: &[u8]) -> String {
    let mantissa = (number.iter()).take_while(|byte| !matches!(byte, b'e' | b'E'));
    let digits = mantissa.map(|&byte| char::from(byte));
    let digits: String = digits.filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

fn text<'a>(string: &'a Value) -> Option<Cow<'a, str>> {
    crate::locate::string(string.original())
}

fn hash(parts: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(parts)
}

fn as_float(number: &Value) -> u64 {
    hash((float(number).unwrap_or_default() + 0.0).to_bits())
}

/// Every language keeps large integers exact, and knows them from floats.
fn as_double(number: &Value) -> u64 {
    let is_large = is_integer(number) && float(number).unwrap_or_default().abs() >= 2_f64.powi(53);
    match is_large {
        true => as_digits(number),
        false => as_float(number),
    }
}

fn as_digits(number: &Value) -> u64 {
    hash((as_float(number), digits(number)))
}

fn as_typed(number: &Value) -> u64 {
    hash((as_digits(number), is_integer(number)))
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Splice;

    fn splice(numbers: Splice, old: &str, new: &str) -> String {
        let mut out = Vec::new();
        numbers
            .apply(old.as_bytes(), new.as_bytes(), &mut out)
            .unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn what_a_library_respelled_keeps_its_bytes() {
        let old = "{\r\n\t\"z\": 1.0,\r\n\t\"10\": [0.10000000000000000001, -0, 1E3],\r\n\t\"2\": \"\\u00e9<\",\r\n\t\"hp\": 75\r\n}\r\n";
        let new = r#"{"2":"é\u003c","10":[0.1,0,1000],"z":1,"hp":0.75,"shield":0}"#;
        let expected = old.replace("75", "0.75,\r\n\t\"shield\": 0");
        assert_eq!(splice(Splice::JsonDoubles, old, new), expected);
    }

    #[test]
    fn a_change_of_type_or_of_a_last_digit_is_a_change() {
        let (old, new) = ("[1.0, 2, 9007199254740993]", "[1,2.0,9007199254740992]");
        assert_eq!(splice(Splice::Json, old, new), "[1, 2.0, 9007199254740992]");
    }

    #[test]
    fn digits_beyond_a_double_can_be_changed() {
        let old = "[0.10000000000000000001, 0.20000000000000000001, 1.50, 1E3]";
        let new = "[0.10000000000000000002,0.2,1.5,1000.0]";
        let changed = old.replacen("01,", "02,", 1);
        assert_eq!(splice(Splice::Json, old, new), changed);
        let rounded = changed.replace("0.20000000000000000001", "0.2");
        assert_eq!(splice(Splice::JsonDecimals, old, new), rounded);
    }

    #[test]
    fn a_value_that_moves_takes_its_bytes_along() {
        for (old, new, expected) in [
            (
                r#"{"a": 1.50, "z": 1}"#,
                r#"{"z":1,"b":1.5}"#,
                r#"{"b": 1.50, "z": 1}"#,
            ),
            ("[1.50, 2.50, 3.50]", "[3.5,1.5]", "[3.50, 1.50]"),
            (
                r#"{"a":{"y":1.0,"x":2},"in":{}}"#,
                r#"{"in":{"b":{"x":2,"y":1}}}"#,
                r#"{"in":{"b":{"y":1.0,"x":2}}}"#,
            ),
            (
                r#"{"a":1.50}"#,
                r#"{"a":{"value":1.5}}"#,
                r#"{"a":{"value":1.50}}"#,
            ),
            (
                r#"{"a":1.0,"b":1,"c":1.000000000000000002}"#,
                r#"{"s":{"a":1,"b":1,"c":1}}"#,
                r#"{"s":{"a":1.0,"b":1,"c":1.000000000000000002}}"#,
            ),
            (
                "[9007199254740992, 9007199254740993]",
                "[9007199254740993]",
                "[9007199254740993]",
            ),
        ] {
            assert_eq!(splice(Splice::JsonDoubles, old, new), expected);
        }
    }

    fn refused(old: &str, new: &str, cause: &str) {
        let result = Splice::JsonDoubles.apply(old.as_bytes(), new.as_bytes(), &mut Vec::new());
        assert!(
            result.is_err_and(|error| error.contains(cause)),
            "{old} to {new}"
        );
    }

    #[test]
    fn an_integer_that_may_be_a_moved_float_fails_unless_that_was_recomputed() {
        for (old, new) in [
            (r#"{"a":1.0}"#, r#"{"b":1}"#),
            (r#"{"at":{"x":0.0}}"#, r#"{"x0":0}"#),
            (r#"{"a":1.0}"#, r#"{"a":[1]}"#),
            (r#"{"a":1e20}"#, r#"{"b":100000000000000000000}"#),
            (r#"{"a":{"x":1.0,"y":1.0}}"#, r#"{"x":1,"b":1}"#),
            (r#"{"a":0.5,"b":1.0}"#, r#"{"a":1}"#),
        ] {
            refused(old, new, "is new, or is the record's");
        }
        refused("[1.0, 1]", "[1]", "cannot tell");
        for (old, new, expected) in [
            (r#"{"w":2.0}"#, r#"{"w":6,"v":2}"#, r#"{"w":6,"v":2}"#),
            (
                r#"{"w":2.0}"#,
                r#"{"w":6,"was":{"w":2}}"#,
                r#"{"w":6,"was":{"w":2.0}}"#,
            ),
            (
                r#"{"x":1.0,"y":2.0}"#,
                r#"{"x":2,"y":1}"#,
                r#"{"x":2.0,"y":1.0}"#,
            ),
            (
                r#"{"a":{"x":0.0}}"#,
                r#"{"x":0,"n":0}"#,
                r#"{"x":0.0,"n":0}"#,
            ),
            (r#"{"a":-0.0}"#, r#"{"b":-0}"#, r#"{"b":-0.0}"#),
        ] {
            assert_eq!(splice(Splice::JsonDoubles, old, new), expected);
        }
    }

    #[test]
    fn a_copy_of_a_long_decimal_has_its_digits_or_fails() {
        let (pi, tenth) = ("3.14159265358979323846", "0.10000000000000000001");
        for (long, short, copy) in [
            (pi, "3.141592653589793", r#""b":#"#),
            (pi, "3.141592653589793", r#""b":[{"c":#}]"#),
            (tenth, "0.1", r#""b":{"a":#}"#),
            ("0.10000000000000001", "0.1", r#""b":#"#),
        ] {
            let [expected, new] =
                [long, short].map(|it| format!(r#"{{"a":#,{copy}}}"#).replace('#', it));
            let old = format!(r#"{{"a":{long}}}"#);
            assert_eq!(splice(Splice::JsonDoubles, &old, &new), expected);
        }
        refused(&format!("[{tenth}]"), "[0.1,0.1]", "is new, or");
        refused("[1e-400]", "[0,0]", "is new, or");
        refused(
            r#"{"a":12345678901234567890.5}"#,
            r#"{"b":12345678901234567000}"#,
            "is new, or",
        );
        let pair = |a: &str| format!(r#"{{"a":{a},"b":3.141592653589793"#);
        refused(
            &(pair(pi) + "}"),
            &(pair("3.141592653589793") + r#","c":3.141592653589793}"#),
            "cannot tell",
        );
    }

    #[test]
    fn an_object_that_moves_and_changes_keeps_the_order_of_integer_names() {
        for (old, new, expected) in [
            (
                r#"{"a":{"z":1,"10":2,"2":3}}"#,
                r#"{"b":{"2":4,"7":0,"10":2,"z":1}}"#,
                r#"{"b":{"z":1,"10":2,"2":4,"7":0}}"#,
            ),
            (
                r#"{"a":{"2":1,"1":2},"b":{"1":3,"2":4},"c":{}}"#,
                r#"{"c":{"1":2,"2":0},"d":[{"1":3,"2":0}]}"#,
                r#"{"c":{"2":0,"1":2},"d":[{"1":3,"2":0}]}"#,
            ),
            (
                r#"[{"1":1,"2":2},{"2":3,"1":4.0}]"#,
                r#"[{"1":4,"2":3,"n":0},{"1":1,"2":2,"n":0}]"#,
                r#"[{"2":3,"1":4.0,"n":0},{"1":1,"2":2,"n":0}]"#,
            ),
            (
                r#"[{"id":1,"v":1.0},{"id":2,"v":7.0},{"id":3,"v":1}]"#,
                r#"[{"id":2,"v":1},{"id":3,"v":7},{"id":4,"v":1}]"#,
                r#"[{"id":2,"v":1.0},{"id":3,"v":7.0},{"id":4,"v":1}]"#,
            ),
        ] {
            assert_eq!(splice(Splice::JsonDoubles, old, new), expected);
        }
        let old = r#"{"a":{"2":1,"1":2},"b":{"1":3,"2":4}}"#;
        refused(old, r#"{"c":{"1":0,"2":0}}"#, "which order");
    }

    #[test]
    fn moved_numbers_that_share_a_double_are_never_confused() {
        let (a, b) = ("0.10000000000000000001", "0.10000000000000000002");
        let (list, pair) = (format!("[{a},{b}]"), format!(r#"{{"a":{a},"b":{b}}}"#));
        for (old, new) in [
            (&*list, "[0.1]"),
            (&list, "[7,0.1,0.1]"),
            (&pair, r#"{"x":0.1,"y":0.1}"#),
            (&pair, r#"{"s":[0.1,0.1]}"#),
            (r#"{"old":1e-400}"#, r#"{"count":0}"#),
        ] {
            refused(old, new, "cannot tell");
        }
        assert_eq!(
            splice(Splice::JsonDoubles, &list, "[0.1,0.1,7]"),
            format!("[{a},{b},7]")
        );
        assert_eq!(splice(Splice::JsonDoubles, &list, "[]"), "[]");
        let last = format!("[{b}]");
        assert_eq!(splice(Splice::JsonDecimals, &list, &last), last);
    }

    #[test]
    fn a_repeated_member_is_never_lost_unseen() {
        assert!(
            (Splice::Json.apply(br#"{"a":1,"a":2}"#, br#"{"a":2,"b":3}"#, &mut Vec::new()))
                .is_err()
        );
    }

    #[test]
    fn a_name_that_is_no_text_fails() {
        let (old, new) = (br#"{"\ud800":0,"a":1}"#, br#"{"\ud800":0,"a":2}"#);
        assert!((Splice::Json.apply(old, new, &mut Vec::new())).is_err());
    }

    fn any_value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let size = random.usize(..4);
        match random.u32(..4 + 2 * depth.min(2)) {
            0 => json!(random.u8(..3)),
            1 => json!(f64::from(random.u8(..4)) / 2.0),
            2 => json!(["a", "é\n"][size % 2]),
            3 => json!([None, Some(true)][size % 2]),
            4 | 6 => (0..size).map(|_| any_value(random, depth - 1)).collect(),
            _ => (0..size)
                .map(|_| {
                    (
                        ["a", "b", "/c", "2", "10"][random.usize(..5)],
                        any_value(random, depth - 1),
                    )
                })
                .collect(),
        }
    }

    #[test]
    fn the_result_has_the_new_value_and_an_equal_value_changes_no_byte() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..5000 {
            let [old, new] = [(); 2].map(|()| any_value(&mut random, 3));
            let text = format!("{old:#}\n");
            let result = splice(Splice::Json, &text, &new.to_string());
            assert_eq!(
                serde_json::from_str::<Value>(&result).unwrap(),
                new,
                "from {old}"
            );
            assert_eq!(splice(Splice::Json, &text, &old.to_string()), text);

            let as_doubles = |text: &str| text.replace(".0", "");
            let (new, mut out) = (as_doubles(&new.to_string()), Vec::new());
            if (Splice::JsonDoubles.apply(text.as_bytes(), new.as_bytes(), &mut out)).is_ok() {
                let result = as_doubles(str::from_utf8(&out).unwrap());
                let [result, new] = [result, new].map(|it| it.parse::<Value>().unwrap());
                assert_eq!(result, new, "from {old}");
            }
            let same = as_doubles(&old.to_string());
            assert_eq!(splice(Splice::JsonDoubles, &text, &same), text);
        }
    }
}
