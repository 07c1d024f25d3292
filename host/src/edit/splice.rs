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
            splicer.assign(&mut document, &new)?;
            // Only now is it known which values left their places, and may have turned up elsewhere.
            if splicer.index_displaced()? {
                document = Document::parse(old)?;
                splicer.assign(&mut document, &new)?;
            }
            document.write(out)
        };
        splice().map_err(|error| error.to_string())
    }
}

struct Splicer<'a> {
    numbers: Splice,
    displaced: Vec<Value<'a>>,
    /// Displaced values and all within them, by fingerprint.
    originals: HashMap<u64, Value<'a>>,
}

impl<'a> Splicer<'a> {
    fn assign(&mut self, old: &mut Value<'a>, new: &Value<'a>) -> Result<(), Error> {
        match (old.kind(), new.kind()) {
            _ if old.original() == new.original() => {}
            (Kind::Object, Kind::Object) => self.object(old, new)?,
            (Kind::Array, Kind::Array) => self.array(old, new)?,
            (Kind::String, Kind::String) if text(old).is_some_and(|old| Some(old) == text(new)) => {
            }
            (Kind::Number, Kind::Number) if self.is_same_number(old, new) => {}
            _ => {
                let arrival = self.arrival(new)?;
                self.displace(mem::replace(old, arrival));
            }
        }
        Ok(())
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
        let mut gone = HashMap::<u64, VecDeque<String>>::new();
        for (name, member) in old.members()? {
            if !new.has(Key::Name(&name))? {
                (gone.entry(fingerprint(member)?).or_default()).push_back(name.into_owned());
            }
        }
        for (name, member) in new.members()? {
            let key = Key::Name(&name);
            if !gone.is_empty()
                && !old.has(key)?
                && let Some(former) = gone
                    .get_mut(&fingerprint(member)?)
                    .and_then(VecDeque::pop_front)
            {
                old.rename(Key::Name(&former), &name)?;
            }
            match old.find_mut(key)? {
                Some(slot) => self.assign(slot, member)?,
                None => old.insert(key, self.arrival(member)?)?,
            }
        }
        let mut gone: Vec<_> = gone.into_values().flatten().collect();
        gone.sort();
        for name in gone {
            (old.remove(Key::Name(&name))?.into_iter()).for_each(|value| self.displace(value));
        }
        Ok(())
    }

    /// Each item comes from an equal old one if there is any, and otherwise from the next one left.
    fn array(&mut self, old: &mut Value<'a>, new: &Value<'a>) -> Result<(), Error> {
        let mut places = HashMap::<u64, VecDeque<usize>>::new();
        for (place, item) in old.items()?.enumerate() {
            places
                .entry(fingerprint(item)?)
                .or_default()
                .push_back(place);
        }
        let mut items: Vec<_> = old.items_mut()?.map(|item| Some(mem::take(item))).collect();
        let mut sources = Vec::new();
        for item in new.items()? {
            let place = places
                .get_mut(&fingerprint(item)?)
                .and_then(VecDeque::pop_front);
            sources.push(place.and_then(|place| items[place].take()));
        }
        let (length, mut left) = (items.len(), items.into_iter().flatten());
        for (place, (item, source)) in new.items()?.zip(sources).enumerate() {
            let value = match source.or_else(|| left.next()) {
                Some(mut source) => self.assign(&mut source, item).map(|()| source)?,
                None => self.arrival(item)?,
            };
            match place < length {
                true => old.set(place, value)?,
                false => old.push(value)?,
            }
        }
        left.for_each(|value| self.displace(value));
        (new.len()?..length)
            .rev()
            .try_for_each(|place| old.remove(place).map(drop))
    }

    /// A value that is new in its place. What it shares with displaced values gets their bytes.
    fn arrival(&mut self, new: &Value<'a>) -> Result<Value<'a>, Error> {
        let mut value = Value::made(new.original());
        if self.originals.is_empty() {
            return Ok(value);
        }
        if let Some((print, original)) = self.originals.remove_entry(&fingerprint(new)?) {
            value = original.clone();
            self.assign(&mut value, new)?;
            self.originals.insert(print, original);
        } else if new.kind() == Kind::Object {
            for ((_, slot), (_, member)) in value.members_mut()?.zip(new.members()?) {
                *slot = self.arrival(member)?;
            }
        } else if new.kind() == Kind::Array {
            for (slot, item) in value.items_mut()?.zip(new.items()?) {
                *slot = self.arrival(item)?;
            }
        }
        Ok(value)
    }

    fn displace(&mut self, value: Value<'a>) {
        let has_one_spelling = match value.kind() {
            Kind::Object | Kind::Array => false,
            Kind::Number => is_integer(&value),
            Kind::String => value
                .original()
                .iter()
                .all(|&byte| byte != b'\\' && byte.is_ascii()),
            _ => true,
        };
        self.displaced.extend((!has_one_spelling).then_some(value));
    }

    /// Returns whether there are any.
    fn index_displaced(&mut self) -> Result<bool, Error> {
        while let Some(value) = self.displaced.pop() {
            match value.kind() {
                Kind::Object => value
                    .members()?
                    .for_each(|(_, member)| self.displace(member.clone())),
                Kind::Array => value.items()?.for_each(|item| self.displace(item.clone())),
                _ => {}
            }
            self.originals.insert(fingerprint(&value)?, value);
        }
        Ok(!self.originals.is_empty())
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

/// The same for equal values, however they are spelled. A chance match costs only a spelling.
fn fingerprint(value: &Value) -> Result<u64, Error> {
    fn hash(parts: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(parts)
    }
    Ok(match value.kind() {
        Kind::Object => value.members()?.try_fold(0_u64, |sum, (name, member)| {
            fingerprint(member).map(|member| sum.wrapping_add(hash((name, member))))
        })?,
        Kind::Array => (value.items()?).try_fold(1, |before, item| {
            fingerprint(item).map(|item| hash((before, item)))
        })?,
        Kind::Number => hash(float(value).map(|number| (number + 0.0).to_bits())),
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
                r#"{"a":1.0}"#,
                r#"{"a":{"value":1}}"#,
                r#"{"a":{"value":1.0}}"#,
            ),
        ] {
            assert_eq!(splice(Splice::JsonDoubles, old, new), expected);
        }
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
