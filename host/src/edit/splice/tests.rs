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
        (Splice::Json.apply(br#"{"a":1,"a":2}"#, br#"{"a":2,"b":3}"#, &mut Vec::new())).is_err()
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
