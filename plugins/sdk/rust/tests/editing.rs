//! `Document`: layout, errors and limits.

use serde_json::json;
use upcaster_sdk::json::{Document, Error, MAX_DEPTH, Pointer, Value};

fn edited<T>(text: &str, edit: impl FnOnce(&mut Document) -> Result<T, Error>) -> String {
    let mut document = Document::parse(text.as_bytes()).unwrap();
    edit(&mut document).unwrap();
    String::from_utf8(document.to_vec().unwrap()).unwrap()
}

/// The error of an edit, which must have changed nothing.
fn refusal<T>(text: &str, edit: impl FnOnce(&mut Document) -> Result<T, Error>) -> String {
    let mut document = Document::parse(text.as_bytes()).unwrap();
    let error = edit(&mut document).err().unwrap();
    assert_eq!(document.changes().unwrap(), None);
    error.to_string()
}

#[test]
fn new_members_follow_their_siblings() {
    for (old, new) in [
        ("{}", r#"{"n":{"x":[1,2]}}"#),
        (r#"{"a":1}"#, r#"{"a":1,"n":{"x":[1,2]}}"#),
        (r#"{ "a": 1 }"#, r#"{ "a": 1, "n": {"x": [1, 2]} }"#),
        (
            "\u{FEFF}{\r\n\t\"a\" : 1\r\n}\r\n",
            "\u{FEFF}{\r\n\t\"a\" : 1,\r\n\t\"n\" : {\r\n\t\t\"x\" : [\r\n\t\t\t1,\r\n\t\t\t2\r\n\t\t]\r\n\t}\r\n}\r\n",
        ),
        (
            "{\n \"n\": {}\n}",
            "{\n \"n\": {\n  \"x\": [\n   1,\n   2\n  ]\n }\n}",
        ),
        (
            "{\n \"n\": {\"w\": 0}\n}",
            "{\n \"n\": {\"w\": 0, \"x\": [1, 2]}\n}",
        ),
    ] {
        assert_eq!(edited(old, |d| d.set(["n", "x"], [1, 2])), new);
    }
    assert_eq!(edited("{\n}", |d| d.set("a", 1)), "{\n  \"a\": 1\n}");
    assert_eq!(edited("[\n  1\n]", |d| d.push(2)), "[\n  1,\n  2\n]");
    assert_eq!(edited("[1, 2]", |d| d.insert(0, 0)), "[0, 1, 2]");
}

#[test]
fn removing_takes_one_separator_along() {
    let old = "{\n  \"a\": 1,\n  \"b\": [ 2 ]\n}";
    assert_eq!(
        edited(old, |d| d.remove("a").map(drop)),
        "{\n  \"b\": [ 2 ]\n}"
    );
    assert_eq!(edited(old, |d| d.remove("b").map(drop)), "{\n  \"a\": 1\n}");
    assert_eq!(
        edited(old, |d| d.remove(("b", 0)).map(drop)),
        "{\n  \"a\": 1,\n  \"b\": []\n}"
    );
    assert_eq!(edited(old, |d| d.remove(["c", "d"]).map(drop)), old);
}

#[test]
fn moved_and_renamed_values_keep_their_bytes() {
    let old = r#"{"\u0061":[1.50 ,"\/"],"z":{}}"#;
    assert_eq!(
        edited(old, |d| d.rename("a", "b")),
        r#"{"b":[1.50 ,"\/"],"z":{}}"#
    );
    assert_eq!(
        edited(old, |d| d.move_to("a", ["z", "y"])),
        r#"{"z":{"y":[1.50 ,"\/"]}}"#
    );
}

#[test]
fn errors_name_cause_and_place() {
    let text = "{\"é\": 1, \"a\": [],\n \"o\": {\"k\": 1, \"\\u006b\": 2, \"s\": [\"x\"]}}";
    let errors = [
        refusal(text, |d| d.get::<u8>(["o", "z"])),
        refusal(text, |d| d.get::<Vec<u8>>(["o", "s"])),
        refusal(text, |d| d.set(["o", "k"], 3)),
        refusal(text, |d| d.set(["é", "x"], 3)),
        refusal(text, |d| d.set(("a", 1), 3)),
        refusal(text, |d| d.set("f", [0.0, f64::NAN])),
        refusal(text, |d| d.rename("é", "a")),
        refusal(text, |d| d.move_to("é", ("a", 1))),
        refusal(text, |d| d.move_to(("o", "s", 0), "a")),
        refusal(text, |d| d.push(1)),
    ];
    assert_eq!(
        errors,
        [
            r#"/o: no member "z" in the object at line 2, column 7"#,
            r#"/o/s/0: invalid type: string "x", expected u8 at line 2, column 35"#,
            r#"/o: the name "k" is ambiguous: remove all but one of its members from the object at line 2, column 7"#,
            "/é: expected an object, found a number at line 1, column 7",
            "/a: no item 1 in the array of 0 at line 1, column 15",
            "/f/1: JSON has no number for NaN",
            r#"the member "a" would be overwritten: remove it first from the object at line 1, column 1"#,
            "/a: no item 1 in the array of 0 at line 1, column 15",
            r#"the member "a" would be overwritten: remove it first from the object at line 1, column 1"#,
            "expected an array, found an object at line 1, column 1",
        ]
    );
}

#[test]
fn syntax_errors_name_cause_and_place() {
    for (text, cause) in [
        (
            &b""[..],
            "expected a value, found the end of the text at line 1, column 1",
        ),
        (
            b"[1,\n 2,]",
            "expected a value, found ']' at line 2, column 4",
        ),
        (
            b"{\"a\":01}",
            "expected ',' or '}', found '1' at line 1, column 7",
        ),
        (b"[\"\xC3\xA9\xFF\"]", "invalid UTF-8 at line 1, column 4"),
        (
            b"{} {}",
            "expected nothing after the value, found '{' at line 1, column 4",
        ),
    ] {
        let error = Document::parse(text).unwrap_err();
        assert_eq!(error.to_string(), format!("invalid JSON: {cause}"));
    }
}

#[test]
fn half_a_surrogate_pair_is_kept_but_not_read() {
    let text = r#"{"\ud800":"\udc00","a":"\ud800x"}"#;
    assert_eq!(
        edited(text, |d| d.set("b", 1)),
        text.replace('}', r#","b":1}"#)
    );
    assert!(refusal(text, |d| d.get::<String>("a")).contains("surrogate"));
}

#[test]
fn nesting_is_limited() {
    let nested = |pairs: usize| r#"[{"a":"#.repeat(pairs) + "0" + &"}]".repeat(pairs);
    let deepest = nested(MAX_DEPTH / 2);
    Document::parse(deepest.as_bytes())
        .unwrap()
        .read::<serde_json::Value>()
        .unwrap();
    for text in [format!("[{deepest}]"), nested(100_000)] {
        let error = Document::parse(text.as_bytes()).unwrap_err();
        assert!(error.to_string().contains("limit of 512"), "{error}");
    }
    let innermost = Pointer::parse(&"/0/a".repeat(MAX_DEPTH / 2)).unwrap();
    assert!(edited(&deepest, |d| d.set(innermost, 1)) == deepest.replace('0', "1"));
    let crossed = deepest.replacen("}]", "]}", 1);
    assert!(Value::parse(crossed.as_bytes()).is_err());
}

#[test]
fn every_entry_of_a_huge_document_can_be_edited() {
    const COUNT: usize = 100_000;
    let members: Vec<_> = (0..COUNT).map(|n| format!("\"{n}\":{n}")).collect();
    let items = json!((0..COUNT).collect::<Vec<_>>());
    let old = format!(r#"{{"o":{{{}}},"a":{items}}}"#, members.join(","));
    let new = edited(&old, |document| {
        for n in 0..COUNT {
            document.insert_after(("o", n.to_string()), &format!("+{n}"), n)?;
            document.remove(("o", n.to_string()))?;
            document.insert(("a", 2 * n + 1), "new")?;
        }
        (0..COUNT).try_for_each(|n| document.remove(("a", n + 1)).map(drop))
    });
    assert!(
        new == old
            .replace(",\"", ",\"+")
            .replace("\"+a", "\"a")
            .replace("{\"0", "{\"+0")
    );
}
