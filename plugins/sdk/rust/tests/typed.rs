//! Typed steps neither lose nor damage what they do not touch.

use std::collections::{BTreeMap, HashMap, HashSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use upcaster_sdk::json::MAX_DEPTH;
use upcaster_sdk::testing::Runner;
use upcaster_sdk::{Call, Result};

use crate::generate;

/// Runs `$function` as the only step of a plugin.
macro_rules! step {
    ($old:ty => $new:ty, $function:expr) => {{
        fn step(old: $old) -> Result<$new> {
            let function: fn($old) -> $new = $function;
            Ok(function(old))
        }
        upcaster_sdk::plugin! { name: "test", steps: [typed(step) { from: 1, to: 2 }] }
        |old: &str| {
            Runner::new(Plugin)
                .run("step", old)
                .map(|new| new.text().to_owned())
        }
    }};
}

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Serialize, Deserialize)]
        $item
    )*};
}

types! {
    struct Point { x: f64 }
    struct Item { id: u32, price: f64 }
    struct Old { hp: i32, at: Point }
    struct Shielded { hp: i32, at: Point, shield: u8 }
    struct Renamed { hp: i32, place: Point }
}

#[track_caller]
fn assert_names(result: std::result::Result<String, String>, pointer: &str) {
    let error = result.unwrap_err();
    let start = format!("{pointer}: the step's old type does not name this member");
    assert!(error.starts_with(&start), "{error}");
}

#[test]
fn unnamed_members_and_untouched_bytes_stay() {
    let run = step!(Old => Shielded, |o| Shielded { hp: o.hp + 1, at: o.at, shield: 0 });
    for (old, new) in [
        (
            r#"{"hp":1,"at":{"x":1.5}}"#,
            r#"{"hp":2,"at":{"x":1.5},"shield":0}"#,
        ),
        (
            r#"{"at":{"y":[ 1E3 ],"x":9007199254740993},"hp":1,"u":1,"u":2}"#,
            r#"{"at":{"y":[ 1E3 ],"x":9007199254740993},"hp":2,"u":1,"u":2,"shield":0}"#,
        ),
        (
            "\u{FEFF}{\r\n \"\\u0068p\": 1,\r\n \"at\": { \"x\": 1.50 }\r\n}\n",
            "\u{FEFF}{\r\n \"\\u0068p\": 2,\r\n \"at\": { \"x\": 1.50 },\r\n \"shield\": 0\r\n}\n",
        ),
    ] {
        assert_eq!(run(old).unwrap(), new);
    }
    assert_names(run(r#"{"hp":1,"at":{"x":1},"shield":9}"#), "/shield");
    assert_eq!(
        run("{\"hp\":1,\n\"at\":{}}").unwrap_err(),
        "/at: missing field `x` at line 2, column 6"
    );
}

#[test]
fn member_order_is_the_records_and_not_the_new_types() {
    types! {
        struct Reversed { at: Point, hp: i32 }
        struct Cheap { price: f64, id: u32 }
    }
    let run = step!(Old => Reversed, |o| Reversed { at: o.at, hp: 7 });
    assert_eq!(
        run(r#"{"hp":1,"at":{"x":1.5}}"#).unwrap(),
        r#"{"hp":7,"at":{"x":1.5}}"#
    );
    let run = step!([Item; 1] => [Cheap; 1], |[o]| [Cheap { price: 0.5, id: o.id }]);
    assert_eq!(
        run(r#"[{"id":1,"price":1.5}]"#).unwrap(),
        r#"[{"id":1,"price":0.5}]"#
    );
}

#[test]
fn a_renamed_value_takes_its_bytes_and_unnamed_members_along() {
    let old = r#"{"at":{"x":1.50,"y":2},"hp":1}"#;
    let rename = step!(Old => Renamed, |o| Renamed { hp: o.hp, place: o.at });
    assert_eq!(rename(old).unwrap(), r#"{"hp":1,"place":{"x":1.50,"y":2}}"#);
    let change = step!(Old => Renamed, |o| Renamed { hp: o.hp, place: Point { x: -o.at.x } });
    assert_names(change(old), "/at/y");
    let flatten = step!(Old => Point, |o| o.at);
    assert_names(flatten(r#"{"at":{"x":1,"y":2},"hp":1}"#), "/at/y");
    assert_eq!(
        flatten(r#"{"hp":1,"at":{"x":1.50},"u":0}"#).unwrap(),
        r#"{"x":1.50,"u":0}"#
    );
}

#[test]
fn swapped_values_do_not_swap_unnamed_members() {
    types! { struct Line { from: Point, to: Point } }
    let run = step!(Line => Line, |o| Line { from: o.to, to: o.from });
    assert_eq!(
        run(r#"{"from":{"x":1.50},"to":{"x":2}}"#).unwrap(),
        r#"{"from":{"x":2},"to":{"x":1.50}}"#
    );
    assert_names(run(r#"{"from":{"x":1,"y":1},"to":{"x":2}}"#), "/from/y");
}

#[test]
fn items_keep_unnamed_members_only_while_they_are_recognisable() {
    let double = step!(Vec<Item> => Vec<Item>, |items| {
        items.into_iter().map(|o| Item { price: o.price * 2.0, ..o }).collect()
    });
    let sort = step!(Vec<Item> => Vec<Item>, |items| {
        items.into_iter().rev().map(|o| Item { price: 0.0, ..o }).collect()
    });
    let filter = step!(Vec<Item> => Vec<Item>, |items| items.into_iter().skip(1).collect());
    let old = r#"[{"id":1,"price":1,"u":"a"},{"price":5.50,"id":2}]"#;
    assert_eq!(
        double(old).unwrap(),
        r#"[{"id":1,"price":2.0,"u":"a"},{"price":11.0,"id":2}]"#
    );
    assert_names(sort(old), "/0/u");
    assert_names(filter(old), "/0/u");
    assert_eq!(
        filter(&old.replace(r#","u":"a""#, "")).unwrap(),
        r#"[{"price":5.50,"id":2}]"#
    );
}

#[test]
fn members_hidden_by_serdes_buffering_are_safe() {
    types! {
        struct Flat { hp: i32, #[serde(flatten)] at: Point }
        #[serde(tag = "type")]
        enum Tagged { Dot { x: f64 }, Nothing }
        #[serde(untagged)]
        enum Untagged { Number(u8), Dot(Point) }
    }
    let flat = step!(Flat => Flat, |o| Flat { hp: 2, ..o });
    assert_eq!(
        flat(r#"{"hp":1,"u":0,"x":1.50}"#).unwrap(),
        r#"{"hp":2,"u":0,"x":1.50}"#
    );
    let tagged = step!(Tagged => Tagged, |_| Tagged::Nothing);
    assert_eq!(
        tagged(r#"{"type":"Dot","x":1,"u":0}"#).unwrap(),
        r#"{"type":"Nothing","u":0}"#
    );
    let untagged = step!(Untagged => Untagged, |_| Untagged::Number(1));
    assert_eq!(untagged(r#"{"x":1}"#).unwrap(), "1");
    assert_names(untagged(r#"{"x":1,"u":0}"#), "/u");
}

#[test]
fn aliases_defaults_and_conversions_take_effect() {
    fn parse<'de, D: serde::Deserializer<'de>>(text: D) -> std::result::Result<u8, D::Error> {
        String::deserialize(text)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
    types! {
        struct Lenient {
            #[serde(alias = "hp")] health: u8,
            #[serde(default)] mana: u8,
            #[serde(deserialize_with = "parse")] level: u8,
            #[serde(skip_serializing_if = "Option::is_none")] guild: Option<u8>,
        }
        struct Buffered { #[serde(flatten)] inner: Lenient }
    }
    let old = r#"{"hp":1,"level":"3","guild":null}"#;
    let run = step!(Lenient => Lenient, |o| o);
    assert_eq!(
        run(old).unwrap(),
        r#"{"health":1,"mana":0,"level":3,"guild":null}"#
    );
    let buffered = step!(Buffered => Buffered, |o| o);
    assert_names(buffered(old), "/hp");
}

#[test]
fn hash_maps_and_sets_keep_the_records_order() {
    type Sets = HashMap<String, HashSet<u8>>;
    let run = step!(Sets => Sets, |o| o);
    let old = r#"{"z":[5,1,4,2,3],"a":[],"m":[],"b":[],"y":[]}"#;
    assert_eq!(run(old).unwrap(), old);
    let lossy = step!(BTreeMap<String, u8> => BTreeMap<String, u8>, |o| o);
    assert!(lossy(r#"{"a":1,"a":2}"#).unwrap_err().contains("ambiguous"));
}

#[test]
fn not_a_number_is_an_error() {
    let run = step!(Point => Point, |o| Point { x: o.x / 0.0 });
    assert_eq!(
        run(r#"{"x":1}"#).unwrap_err(),
        "/x: JSON has no number for inf"
    );
}

fn become_parameter(_: Value, call: &mut Call) -> Result<Value> {
    Ok(call.parameters().get("new")?.unwrap_or_default())
}

fn ignore(_: Value) -> Result<upcaster_sdk::Outcome<()>> {
    Ok(upcaster_sdk::Outcome::Unchanged)
}

upcaster_sdk::plugin! {
    name: "any",
    steps: [typed(become_parameter) { from: 1, to: 2 }, typed(ignore) { from: 2, to: 3 }],
}

/// Whether a typed step can read this text.
pub fn can_read(text: &[u8]) -> bool {
    Runner::new(Plugin).run("ignore", text).is_ok()
}

#[test]
fn the_result_always_means_what_the_step_returned() {
    let mut random = Rng::with_seed(6);
    for _ in 0..1500 {
        let mut old = generate::text(&mut random);
        let mut new: Value = serde_json::from_str(&old).unwrap();
        if random.bool() {
            old = new.to_string();
        }
        let edits = random.u8(..3);
        for _ in 0..edits {
            let paths = generate::pointers(&new);
            let [from, to] = [(); 2].map(|()| &paths[random.usize(..paths.len())]);
            let moved = new.pointer_mut(from).unwrap().take();
            match new.pointer_mut(to) {
                Some(Value::Array(items)) => items.insert(0, moved),
                Some(Value::Object(members)) => drop(members.insert("moved".into(), moved)),
                Some(scalar) => *scalar = moved,
                None => {}
            }
        }
        let runner = Runner::with_parameters(Plugin, &json!({"new": new}).to_string()).unwrap();
        let migrated = runner.run("become_parameter", &old).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(migrated.text()).unwrap(),
            new,
            "{old}"
        );
        assert!(edits > 0 || !migrated.changed, "{old}");
    }
}

#[test]
fn the_deepest_record_can_be_merged() {
    let run = step!(Value => Value, |mut value| {
        *value.pointer_mut(&"/a".repeat(MAX_DEPTH)).unwrap() = 1.into();
        value
    });
    let old = r#"{"a": "#.repeat(MAX_DEPTH) + "0" + &"}".repeat(MAX_DEPTH);
    assert!(run(&old).unwrap() == old.replace('0', "1"));
}

#[test]
fn a_value_that_both_types_leave_out_is_not_left_stale() {
    fn is<const N: u8>(n: &u8) -> bool {
        *n == N
    }
    types! {
        struct Old { #[serde(skip_serializing_if = "is::<0>")] n: u8 }
        struct New { #[serde(skip_serializing_if = "is::<5>")] n: u8 }
    }
    let run = step!(Old => New, |old| New { n: old.n + 5 });
    assert_eq!(run(r#"{"n":0}"#).unwrap(), "{}");
}

#[test]
fn strings_of_every_length_are_kept_or_rewritten_whole() {
    types! {
        struct Texts { kept: String, a_long_named_one: String, a_longer_named_one: String }
    }
    let run = step!(Texts => Texts, |o| Texts { a_long_named_one: o.kept.repeat(2), ..o });
    let record = |kept: &str, second: &str| {
        format!(
            r#"{{"kept":"{kept}","a_long_named_one":"{second}","a_longer_named_one":"{kept}"}}"#
        )
    };
    for len in 0..50 {
        let letters: String = ('a'..='z').cycle().take(len).collect();
        for at in 0..=len {
            let text = |special| format!("{}{special}{}", &letters[..at], &letters[at..]);
            let plain = ["", "\\\"", "\\\\", "\\n", "é"].map(|special| (special, special));
            for (stored, written) in plain.into_iter().chain([("\\/", "/")]) {
                let new = run(&record(&text(stored), "-")).unwrap();
                assert_eq!(new, record(&text(stored), &text(written).repeat(2)));
            }
        }
    }
}

#[test]
fn malformed_integers_are_refused() {
    let run = step!(Item => Item, |item| item);
    for id in ["01", "-01", "00000001", "-", "+1", "1x", "1:", "/"] {
        assert!(
            run(&format!(r#"{{"id":{id},"price":1.0}}"#)).is_err(),
            "{id}"
        );
    }
}
