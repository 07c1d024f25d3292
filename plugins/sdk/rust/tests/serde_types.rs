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
