//! The editor reads and writes serde's data model as serde_json does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use upcaster_sdk::json::{IntoValue, Value};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(u8),
    Tuple(i8, bool),
    Struct { side: Option<char> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wrapper(String);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    #[serde(rename = "needs \"escapes\"")]
    text: Wrapper,
    integers: (i64, u64, i128, u128),
    floats: (f32, f64),
    unit: (),
    shapes: Vec<Shape>,
    by_number: BTreeMap<i16, bool>,
    by_variant: BTreeMap<Shape, Option<u8>>,
}

#[test]
fn every_type_round_trips() {
    let everything = Everything {
        text: Wrapper((0..0x100).filter_map(char::from_u32).collect()),
        integers: (i64::MIN, u64::MAX, i128::MIN, u128::MAX),
        floats: (0.1, -f64::MIN_POSITIVE),
        unit: (),
        shapes: vec![
            Shape::Unit,
            Shape::Newtype(1),
            Shape::Tuple(-1, false),
            Shape::Struct { side: Some('é') },
        ],
        by_number: [(-1, true), (2, false)].into(),
        by_variant: [(Shape::Unit, None)].into(),
    };
    let value = (&everything).into_value().unwrap();
    assert_eq!(
        value.to_json().unwrap(),
        serde_json::to_vec(&everything).unwrap()
    );
    let pretty = serde_json::to_vec_pretty(&everything).unwrap();
    assert_eq!(
        Value::parse(&pretty).unwrap().read::<Everything>().unwrap(),
        everything
    );
}

#[test]
fn values_that_do_not_fit_are_errors() {
    let value = |text: &'static str| Value::parse(text.as_bytes()).unwrap();
    assert!(value("256").read::<u8>().is_err());
    assert!(value("1.0").read::<i64>().is_err());
    assert!(value("18446744073709551616").read::<u64>().is_err());
    assert!(value("1e39").read::<f32>().is_err());
    assert!(value("1e309").read::<f64>().is_err());
    assert!(value("[1, 2, 3]").read::<(u8, u8)>().is_err());
    assert!(
        value(r#"{"Newtype": 1, "Unit": null}"#)
            .read::<Shape>()
            .is_err()
    );
    assert!(value("{}").read::<Shape>().is_err());
    assert!(
        BTreeMap::from([(Shape::Newtype(1), 1)])
            .into_value()
            .is_err()
    );
    assert_eq!(value("-0").read::<u8>().unwrap(), 0);
}

#[test]
fn strings_of_every_length_are_escaped_wherever_needed() {
    for len in 0..60 {
        for special in ["", "\"", "\\", "\0", "é"] {
            for at in 0..=len {
                let text = format!("{}{special}{}", "a".repeat(at), "z".repeat(len - at));
                let value = (&text).into_value().unwrap();
                assert_eq!(value.to_json().unwrap(), serde_json::to_vec(&text).unwrap());
            }
        }
    }
}

#[test]
fn integers_of_every_length_agree_with_the_standard_library() {
    let powers = (0..19).map(|exponent| 10i64.pow(exponent));
    let edges = powers.flat_map(|power| [power - 1, power, power / 7, 1 - power, -power]);
    for integer in (-11_000..11_000).chain(edges) {
        let text = integer.to_string();
        let value = integer.into_value().unwrap();
        assert_eq!(value.to_json().unwrap(), text.as_bytes());
        let read = |text: String| Value::parse(text.as_bytes()).and_then(|v| v.read::<Vec<i64>>());
        assert_eq!(read(format!("[{text},{text} ]")).unwrap(), [integer; 2]);
        for fraction in [".0", "e0", "E0"] {
            assert!(read(format!("[{text}{fraction}]")).is_err());
        }
    }
}

#[test]
fn short_decimals_and_their_neighbours_are_written_as_serde_json_writes_them() {
    let thousandths = (0..12_000)
        .chain((0..10_100_000).step_by(997))
        .chain(9_999_990..10_000_010);
    for short in thousandths.map(|thousandths| f64::from(thousandths) / 1000.0) {
        for float in [
            short,
            -short,
            short.next_up(),
            short.next_down(),
            short / 10.0,
        ] {
            let value = float.into_value().unwrap();
            assert_eq!(
                value.to_json().unwrap(),
                serde_json::to_vec(&float).unwrap()
            );
        }
    }
}
