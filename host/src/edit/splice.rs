//! Puts a step's changes into the bytes of the old record.
//!
//! Most languages' JSON libraries respell numbers and strings, reorder members and drop the layout.
//! A step that asks for it has its result compared with its record by value, and only what differs
//! is written.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::mem;

use serde::Deserialize;

use super::json::{Document, Error, Key, Kind, Value};
use crate::text::shorten;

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
                originals: HashMap::new(),
            };
            let mut document = Document::parse(old)?;
            splicer.assign(None, &mut document, &new)?;
            // Only now is it known which values left their places, and may have turned up elsewhere.
            if splicer.index_displaced()? {
                document = Document::parse(old)?;
                splicer.assign(None, &mut document, &new)?;
            }
            document.write(out)
        };
        splice().map_err(|error| error.to_string())
    }
}

struct Splicer<'a> {
    numbers: Splice,
    displaced: Vec<(Name, Value<'a>)>,
    /// Displaced values and all within them, by fingerprint: under their name, and under none.
    originals: HashMap<(u64, Name), Original<'a>>,
}

/// The hash of a member's name. An item has none.
type Name = Option<u64>;

struct Original<'a> {
    value: Value<'a>,
    /// Whether another has the same fingerprint, and other digits.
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

    fn meet(&mut self, other: &Value<'a>) -> Result<(), Error> {
        if self.value.original() != other.original() {
            self.is_ambiguous |= fingerprint(&self.value, true)? != fingerprint(other, true)?;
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

fn ambiguous(value: &Value) -> Error {
    let text = shorten(String::from_utf8_lossy(value.original()).into_owned(), 60);
    Error::new(format_args!(
        "the step's language cannot tell {text} from another value whose digits differ, and one of \
         them has moved; move it with a declarative step, or a step on bytes"
    ))
}

impl<'a> Splicer<'a> {
    fn assign(&mut self, name: Name, old: &mut Value<'a>, new: &Value<'a>) -> Result<(), Error> {
        match (old.kind(), new.kind()) {
            _ if old.original() == new.original() => {}
            (Kind::Object, Kind::Object) => self.object(old, new)?,
            (Kind::Array, Kind::Array) => self.array(old, new)?,
            _ if self.is_same_scalar(old, new) => {}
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

    /// Whether a value that turns up under another name may be taken for this old one. An integer
    /// may as well be new, and must not become a float by chance.
    fn may_descend(&self, old: &Value, new: &Value) -> Result<bool, Error> {
        let is_in_doubt = self.numbers == Splice::JsonDoubles
            && (old.kind(), new.kind()) == (Kind::Number, Kind::Number)
            && is_integer(new)
            && !is_integer(old);
        match is_in_doubt && digits(old) != digits(new) {
            true => Err(ambiguous(old)),
            false => Ok(!is_in_doubt),
        }
    }

    fn fingerprint(&self, value: &Value) -> Result<u64, Error> {
        fingerprint(value, self.numbers == Splice::JsonDecimals)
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
        alike.first.meet(value)
    }

    fn is_same_number(&self, old: &Value, new: &Value) -> bool {
        let comparable = match (is_integer(old), is_integer(new)) {
            (true, true) => old.original() == b"-0",
            (true, false) => false,
            (false, true) => self.numbers == Splice::JsonDoubles,
            (false, false) => true,
        };
        // A double is never printed with more digits than this, so a longer number was meant.
        let may_be_rounded = || self.numbers != Splice::JsonDecimals && digits(new).len() <= 17;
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
            return members.try_for_each(|(name, member)| {
                old.insert(Key::Name(&name), self.arrival(Some(hash(&name)), member)?)
            });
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
        for (name, member) in new.members()? {
            let key = Key::Name(&name);
            if !gone.is_empty()
                && !old.has(key)?
                && let Some(alike) = gone.get_mut(&self.fingerprint(member)?)
                && let Some(former) = alike.places.pop_front()
            {
                alike.first.unambiguous()?;
                old.rename(Key::Name(&former), &name)?;
                if !self.may_descend(old.at(key)?, member)? {
                    old.set(key, Value::made(member.original()))?;
                }
            }
            let name = || Some(hash(&name));
            match old.find_mut(key)? {
                Some(slot) if slot.original() == member.original() => {}
                Some(slot) => self.assign(name(), slot, member)?,
                None => old.insert(key, self.arrival(name(), member)?)?,
            }
        }
        let mut gone: Vec<_> = gone.into_values().flat_map(|alike| alike.places).collect();
        gone.sort();
        for name in gone {
            let value = old.remove(Key::Name(&name))?;
            self.displaced
                .extend(value.map(|value| (Some(hash(&name)), value)));
        }
        Ok(())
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
        if self.originals.is_empty() {
            return Ok(value);
        }
        match (self.original(name, new)?, new.kind()) {
            (Some(mut original), Kind::Object | Kind::Array) if original.kind() == new.kind() => {
                self.assign(name, &mut original, new)?;
                return Ok(original);
            }
            (Some(original), _) if self.is_same_scalar(&original, new) => return Ok(original),
            (_, Kind::Object) => {
                for ((_, slot), (name, member)) in value.members_mut()?.zip(new.members()?) {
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

    /// The displaced value that this one was, by preference one of the same name.
    fn original(&self, name: Name, new: &Value) -> Result<Option<Value<'a>>, Error> {
        let print = self.fingerprint(new)?;
        if let Some(namesake) = name.and_then(|_| self.originals.get(&(print, name))) {
            return namesake.unambiguous().cloned().map(Some);
        }
        let Some(original) = self.originals.get(&(print, None)) else {
            return Ok(None);
        };
        let original = original.unambiguous()?;
        Ok(self.may_descend(original, new)?.then(|| original.clone()))
    }

    /// Returns whether any has a spelling to keep.
    fn index_displaced(&mut self) -> Result<bool, Error> {
        if (self.displaced.iter()).all(|(_, value)| has_one_spelling(value)) {
            return Ok(false);
        }
        while let Some((name, value)) = self.displaced.pop() {
            match value.kind() {
                Kind::Object => self.displaced.extend(
                    (value.members()?).map(|(name, member)| (Some(hash(name)), member.clone())),
                ),
                Kind::Array => {
                    (self.displaced).extend(value.items()?.map(|item| (None, item.clone())))
                }
                _ => {}
            }
            let print = self.fingerprint(&value)?;
            for name in [name, None] {
                let original = self.originals.entry((print, name));
                original
                    .or_insert_with(|| Original::new(&value))
                    .meet(&value)?;
            }
        }
        Ok(true)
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

fn is_integer(number: &Value) -> bool {
    !(number.original().iter()).any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

fn float(number: &Value) -> Option<f64> {
    str::from_utf8(number.original()).ok()?.parse().ok()
}

/// The significant ones.
fn digits(number: &Value) -> String {
    let mantissa = (number.original().iter()).take_while(|byte| !matches!(byte, b'e' | b'E'));
    let digits = mantissa.map(|&byte| char::from(byte));
    let digits: String = digits.filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

fn text<'a>(string: &'a Value) -> Option<std::borrow::Cow<'a, str>> {
    crate::locate::string(string.original())
}

fn hash(parts: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(parts)
}

/// The same for equal values, however they are spelled. Unless `exact`, floats count as doubles.
fn fingerprint(value: &Value, exact: bool) -> Result<u64, Error> {
    Ok(match value.kind() {
        Kind::Object => value.members()?.try_fold(0_u64, |sum, (name, member)| {
            fingerprint(member, exact).map(|member| sum.wrapping_add(hash((name, member))))
        })?,
        Kind::Array => (value.items()?).try_fold(1, |before, item| {
            fingerprint(item, exact).map(|item| hash((before, item)))
        })?,
        Kind::Number => {
            let double = float(value).unwrap_or_default() + 0.0;
            // Every language keeps large integers exact, and knows them from floats.
            let is_large = is_integer(value) && double.abs() >= 2_f64.powi(53);
            hash((double.to_bits(), (exact || is_large).then(|| digits(value))))
        }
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

    #[test]
    fn a_new_integer_never_becomes_a_float() {
        for (old, new) in [
            (r#"{"w":2.0}"#, r#"{"w":6,"version":2}"#),
            (r#"{"old":0.0}"#, r#"{"count":0}"#),
            (r#"{"old":{"x":0.0}}"#, r#"{"count":0}"#),
        ] {
            assert_eq!(splice(Splice::JsonDoubles, old, new), new);
        }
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
            let result = Splice::JsonDoubles.apply(old.as_bytes(), new.as_bytes(), &mut Vec::new());
            assert!(
                result.is_err_and(|cause| cause.contains("cannot tell")),
                "{old} to {new}"
            );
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
                        ["a", "b", "/c", "0"][random.usize(..4)],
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
        }
    }
}
