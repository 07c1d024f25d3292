//! The few members that a result sets in a `jsonb` object. The server merges those into the stored
//! value sooner than it would parse the whole result.

use crate::edit::json::scan::{self, byte};

/// Takes two values in the server's form, and returns `d` such that `old || d` is `new`. Nothing,
/// if there is none, or if it would not be much smaller than `new`.
pub fn between(old: &[u8], new: &str) -> Option<String> {
    let (mut old, mut rest) = (old.strip_prefix(b"{")?, new.strip_prefix('{')?);
    let mut set = String::with_capacity(64);
    set.push('{');
    while rest != "}" {
        let name = scan::string(rest.as_bytes(), 0).ok()?.0 + ": ".len();
        let member;
        (member, rest) = rest.split_at_checked(scan::value(rest.as_bytes(), name, 1).ok()?)?;
        rest = rest.trim_prefix(", ");
        let is_kept =
            old.starts_with(member.as_bytes()) && matches!(byte(old, member.len()), b',' | b'}');
        if is_kept {
            old = &old[member.len()..];
        } else {
            if old.starts_with(&member.as_bytes()[..name]) {
                old = &old[scan::value(old, name, 1).ok()?..];
            }
            set.extend((set.len() > 1).then_some(','));
            set.push_str(member);
        }
        old = old.trim_prefix(b", ");
    }
    set.push('}');
    // Members are in one order in both, so any that is left of the old ones has been removed.
    (old == b"}" && set.len() <= new.len() / 3).then_some(set)
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::super::jsonb::normalise;
    use super::*;

    fn normal(object: &Map<String, Value>) -> String {
        let mut text = Vec::new();
        normalise(&serde_json::to_vec(object).unwrap(), usize::MAX, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn a_difference_is_just_the_members_that_are_set() {
        let names = ["", "a", "b", "ab", "a\"", "a\": 1", "é", "zzz"];
        let values = json!([1, 12, 1.5, null, "", "}", "\", \"b\": 1", [], [1], {}, {"a": 1}]);
        let values = values.as_array().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = 0;
        for _ in 0..5000 {
            let mut old = Map::from_iter([("aa".into(), "x".repeat(500).into())]);
            let mut new = old.clone();
            for name in names {
                let [first, second] = [(); 2].map(|()| random.choice(values).unwrap());
                let (was, is) = match random.u8(..16) {
                    0 => (Some(first), None),
                    1..3 => (None, Some(first)),
                    3..6 => (Some(first), Some(second)),
                    6..12 => (Some(first), Some(first)),
                    _ => (None, None),
                };
                old.extend(was.map(|value| (name.into(), value.clone())));
                new.extend(is.map(|value| (name.into(), value.clone())));
            }
            let set = (new.clone().into_iter()).filter(|(name, is)| old.get(name) != Some(is));
            let expected = (old.keys().all(|name| new.contains_key(name))).then(|| set.collect());
            let difference = between(normal(&old).as_bytes(), &normal(&new));
            let difference = difference.map(|text| serde_json::from_str(&text).unwrap());
            assert_eq!(
                difference,
                expected.map(Value::Object),
                "{old:?} to {new:?}"
            );
            found += usize::from(difference.is_some());
        }
        assert!(found > 2000);
    }

    #[test]
    fn only_objects_with_little_that_is_new_have_a_difference() {
        for (old, new) in [("[1]", "[1, 2]"), ("1", "{}"), ("{}", r#"{"a": 1}"#)] {
            assert_eq!(between(old.as_bytes(), new), None);
        }
    }
}
