//! The functions that work on text directly.

use upcaster_sdk::json::{Pointer, find, one_line, set_raw};

fn set(text: &str, pointer: &str, value: &str) -> Result<String, String> {
    let mut out = b"before".to_vec();
    let pointer = Pointer::parse(pointer).unwrap();
    let result = set_raw(text.as_bytes(), &pointer, value.as_bytes(), &mut out);
    let added = String::from_utf8(out.strip_prefix(b"before").unwrap().to_vec()).unwrap();
    assert_eq!(result.is_err(), added.is_empty());
    result.map(|()| added).map_err(|error| error.to_string())
}

#[test]
fn pointers_follow_rfc_6901() {
    let pointer = Pointer::parse("/a~1b//~01").unwrap();
    assert_eq!(pointer.tokens(), ["a/b", "", "~1"]);
    assert_eq!(pointer.to_string(), "/a~1b//~01");
    for bad in ["a", "/~", "/~2", "/~~0"] {
        assert!(Pointer::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn find_tells_absent_from_invalid() {
    let at = |text: &str, pointer| find(text.as_bytes(), &Pointer::parse(pointer).unwrap());
    assert_eq!(at("\u{FEFF} [0, 12] ", "/1").unwrap(), Some(8..10));
    for absent in ["/2", "/-", "/01", "/+1", "/x", "/0/0"] {
        assert_eq!(at("[0, 12]", absent).unwrap(), None, "{absent}");
    }
    assert!(at(r#"{"v":1,"rest":[}"#, "/v").is_err());
    assert!(at(r#"{"v":1,"\u0076":1}"#, "/v").is_err());
    assert!(at(r#"{"v":1,"w":1,"w":1}"#, "/v").is_ok());
    assert!(
        at(&"[".repeat(600), &"/0".repeat(600))
            .unwrap_err()
            .to_string()
            .contains("512")
    );
}

#[test]
fn set_raw_adds_absent_members_and_parents() {
    assert_eq!(
        set(r#"{"a": 1}"#, "/v", "2.0").unwrap(),
        r#"{"a": 1, "v": 2.0}"#
    );
    assert_eq!(
        set("{\r\n  \"a\": 1\r\n}\r\n", "/m/v", "2").unwrap(),
        "{\r\n  \"a\": 1,\r\n  \"m\": {\r\n    \"v\": 2\r\n  }\r\n}\r\n"
    );
}

#[test]
fn set_raw_writes_nothing_on_error() {
    assert_eq!(
        set(r#"{"m": 1}"#, "/m/v", "2").unwrap_err(),
        "/m: expected an object, found a number at line 1, column 7"
    );
    assert!(set("[]", "/v", "2").is_err());
    assert!(set(r#"{"v": 1,}"#, "/v", "2").is_err());
    assert!(set(r#"{"v": 1}"#, "/v", "two").is_err());
}

#[test]
fn one_line_keeps_other_blanks() {
    let mut out = Vec::new();
    one_line(
        b"{ \r\n\t\"a b\": [1,  2],\n\n  \"c\": \" \\n \"\r}\n",
        &mut out,
    )
    .unwrap();
    assert_eq!(out, br#"{"a b": [1,  2],"c": " \n "}"#);
}
