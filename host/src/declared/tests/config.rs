//! The steps that edit keys. Each edit is also made twice, and with other line ends.

#[path = "config_generated.rs"]
mod generated;
#[path = "config_rename.rs"]
mod rename;
#[path = "config_values.rs"]
mod values;

use serde_json::json;

use crate::declared::check::Check;
use crate::declared::flag::FlagChange;
use crate::declared::rename::Rename;
use crate::declared::subject::{Applied, Subject};
use crate::declared::value::ValueChange;

const NEVER: &str = r#""checksum""#;

enum Step {
    Rename(Rename),
    Value(ValueChange),
    Flag(FlagChange),
}

fn rename(from: &str, to: &str) -> Step {
    Step::Rename(serde_json::from_str(&json!({"from": from, "to": to}).to_string()).unwrap())
}

fn value(parameters: &str) -> Step {
    Step::Value(serde_json::from_str(parameters).unwrap())
}

fn flag(key: &str, from: &str, to: &str) -> Step {
    let parameters = json!({"key": key, "from": from, "to": to});
    Step::Flag(serde_json::from_str(&parameters.to_string()).unwrap())
}

impl Step {
    /// An empty extension stands for a record with no path.
    fn run(&self, extension: &str, check: &str, body: &[u8]) -> Result<(Applied, Vec<u8>), String> {
        let (path, check) = (
            format!("a/b.{extension}"),
            serde_json::from_str(check).unwrap(),
        );
        let path = (!extension.is_empty()).then_some(path.as_str());
        let (subject, mut out) = (Subject { path, body }, b"earlier".to_vec());
        let applied = match self {
            Self::Rename(step) => step.apply(subject, &check, &mut out),
            Self::Value(step) => step.apply(subject, &check, &mut out),
            Self::Flag(step) => step.apply(subject, &check, &mut out),
        };
        let new = out.strip_prefix(b"earlier").unwrap().to_vec();
        assert_eq!(new.is_empty(), applied != Ok(Applied::Changed));
        Ok((applied?, if new.is_empty() { body.to_vec() } else { new }))
    }

    fn text(&self, extension: &str, check: &str, old: &str) -> Result<(Applied, String), String> {
        let (applied, new) = self.run(extension, check, old.as_bytes())?;
        Ok((applied, String::from_utf8(new).unwrap()))
    }

    #[track_caller]
    fn turns(&self, extension: &str, old: &str, new: &str) {
        let forms: [fn(&str) -> String; 4] = [
            str::to_owned,
            |text| text.replace('\n', "\r\n"),
            |text| text.trim_suffix('\n').to_owned(),
            |text| format!("\u{feff}{text}"),
        ];
        for form in forms {
            let (old, new) = (form(old), form(new));
            assert_eq!(
                self.text(extension, NEVER, &old),
                Ok((Applied::Changed, new.clone()))
            );
            self.leaves(extension, &new);
        }
    }

    #[track_caller]
    fn leaves(&self, extension: &str, text: &str) {
        assert_eq!(
            self.text(extension, NEVER, text),
            Ok((Applied::Untouched, text.into()))
        );
    }

    #[track_caller]
    fn refuses(&self, extension: &str, text: &str, message: &str) {
        let error = self.text(extension, NEVER, text).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

fn holds(check: &str, path: &str, body: &str) -> bool {
    let (path, body) = (Some(path), body.as_bytes());
    let check: Check = serde_json::from_str(check).unwrap();
    check.holds(Subject { path, body }).unwrap()
}

#[test]
fn checks_see_every_spelling() {
    for (path, body) in [
        ("a.json", r#"{"a": {"b": 1}}"#),
        ("a.json", r#"{"a.b": 1}"#),
        ("a.YML", "a:\n  b: 1\n"),
        ("a.yml", "x: &x {b: 1}\na: *x\n"),
        ("a.yml", "x: &x 1\na.b: *x\n"),
        ("a.yml", "x: &x {b: 2}\na:\n  <<: [*x]\n  b: 1\n"),
        ("a.toml", "[a]\nb = 1\n"),
        ("a.properties", "a.b=2\na.b : 1\n"),
        ("a.xml", "<a><b> 1 </b></a>"),
    ] {
        for (check, expected) in [
            (r#"{"exists": "a.b"}"#, true),
            (r#"{"exists": "a"}"#, true),
            (r#"{"exists": "a.bc"}"#, false),
            (r#"{"absent": "a.b"}"#, false),
            (r#"{"absent": "a.b.c"}"#, true),
            (r#"{"equals": ["a.b", 1]}"#, true),
            (r#"{"equals": ["a.b", 2]}"#, false),
            (r#"{"equals": ["a.c", 1]}"#, false),
            (r#"{"contains": "1"}"#, true),
            (r#"{"contains": "3"}"#, false),
            (NEVER, false),
        ] {
            assert_eq!(holds(check, path, body), expected, "{check} in {body}");
        }
    }
    assert!(!holds(r#"{"equals": ["a", "1"]}"#, "a.yml", "a: 1"));
    assert!(!holds(r#"{"exists": "/a/b"}"#, "a.yml", "a.b: 1"));
    assert!(holds(
        r#"{"equals": ["a", [1, {"b": "x"}]]}"#,
        "a.yml",
        "a:\n- 1\n- b: x"
    ));
    assert!(holds(
        r#"{"equals": ["a", [1, 2]]}"#,
        "a.properties",
        "a[1]=2\na[0]=1"
    ));
    assert!(holds(r#"{"contains": "a\nb"}"#, "build.gradle", "a\r\nb"));
    assert!(!holds(r#"{"exists": "a"}"#, "a.yml", "a: 1\n---\nb: 1\n"));
    assert!(holds(r#"{"exists": "a"}"#, "a.yml", "a: 1\n---\n"));
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let step = rename("a", "b");
    step.refuses(
        "ini",
        "a = 1",
        "only in JSON and in .yml, .yaml, .toml, .properties and .xml",
    );
    step.refuses("", "{\"a\": 1} // no", "invalid JSON");
    step.refuses("json", "{\n/* x\n*/ \"a\": }", "at line 3");
    for text in [
        r#"{"a":1,}"#,
        r#"{"a" 1}"#,
        r#"{"a":1 "k":2}"#,
        r#"{"a":1"#,
        r#"{"a":1}}"#,
        "",
    ] {
        step.refuses("", text, "invalid JSON");
    }
    step.refuses("json", "[,]", "invalid JSON");
    step.refuses("yml", "a: 1\nb: [\n", "invalid YAML");
    step.refuses("toml", "a = 1\na = 2\n", "line 2: invalid TOML");
    step.refuses("xml", "<a>\n</b>", "invalid XML");
    step.refuses(
        "xml",
        "<!DOCTYPE r [<!ENTITY e '<a/>'>]><r>&e;</r>",
        "markup within quotes",
    );
    step.refuses(
        "properties",
        "a=1\nb=c:\\users\n",
        "line 2: `\\u` needs four",
    );
    step.refuses("properties", "a\0=\x001\0", "line 1: this is not UTF-8");
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    let step = rename("a", "b");
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + &close.repeat(depth);
    step.refuses("json", &nested("[", "]", 100_000), "deeper than the limit");
    step.refuses("yml", &nested("[", "]", 100_000), "invalid YAML");
    step.refuses("yml", &"- ".repeat(100_000), "invalid YAML");
    step.refuses(
        "toml",
        &format!("a = {}", nested("[", "]", 100_000)),
        "invalid TOML",
    );
    step.refuses(
        "xml",
        &nested("<a x='/>'>", "</a>", 100_000),
        "deeper than the limit",
    );
    let deepest = nested("[", "]", 511);
    step.turns(
        "json",
        &format!("{{\"\\u0061\": {deepest}}}"),
        &format!("{{\"b\": {deepest}}}"),
    );
    let deepest = nested("<c>", "</c>", 127);
    step.turns(
        "xml",
        &format!("<a>{deepest}</a>"),
        &format!("<b>{deepest}</b>"),
    );
}

#[test]
fn aliases_are_not_expanded() {
    let mut text = "x0: &x0 {k: 1}\n".to_owned();
    for level in 1..2000 {
        text += &format!("x{level}: &x{level} {{<<: [*x{0}, *x{0}]}}\n", level - 1);
    }
    assert!(holds(r#"{"exists": "x1999.k"}"#, "a.yml", &text));
}

#[test]
fn bad_parameters_are_refused() {
    #[track_caller]
    fn refused<T: serde::de::DeserializeOwned + std::fmt::Debug>(json: &str, message: &str) {
        let error = serde_json::from_str::<T>(json).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    refused::<Rename>(r#"{"from": "a", "to": "a"}"#, "both `a`");
    refused::<Rename>(r#"{"from": "a", "to": "/b"}"#, "both as pointers");
    refused::<Rename>(r#"{"from": "a..b", "to": "b"}"#, "empty name");
    refused::<Rename>(r#"{"from": "/a~", "to": "/b"}"#, "not a JSON Pointer");
    refused::<Rename>(r#"{"from": "a", "to": "b", "too": 1}"#, "unknown field");
    refused::<ValueChange>(r#"{"key": "a"}"#, "give either");
    refused::<ValueChange>(
        r#"{"key": "a", "map": {"x": 1}, "value": null}"#,
        "give either",
    );
    refused::<ValueChange>(r#"{"key": "a", "map": {"x": 1, "1": 2}}"#, "a second run");
    refused::<ValueChange>(r#"{"key": "a", "map": {"x": [1]}}"#, "use `value`");
    refused::<ValueChange>(
        r#"{"key": "a", "value": 1, "allowed": [2]}"#,
        "not in `allowed`",
    );
    refused::<FlagChange>(r#"{"key": "a", "from": " ", "to": "b"}"#, "`from` is empty");
    refused::<FlagChange>(
        r#"{"key": "a", "from": "-a", "to": "-b -a"}"#,
        "a second run",
    );
    refused::<Check>(r#"{"contains": ""}"#, "always holds");
}

#[test]
fn steps_describe_themselves() {
    let said = |step| match step {
        Step::Rename(step) => step.to_string(),
        Step::Value(step) => step.to_string(),
        Step::Flag(step) => step.to_string(),
    };
    assert_eq!(said(rename("a.b", "a\n")), "rename `a.b` to `a\\n`");
    assert_eq!(
        said(value(r#"{"key": "a", "value": 1.10}"#)),
        "set `a` to 1.10"
    );
    assert_eq!(
        said(value(r#"{"key": "a", "map": {"x": "y"}}"#)),
        r#"change `a` from "x" to "y""#
    );
    assert_eq!(said(flag("a", "-x", "-y")), "replace `-x` with `-y` in `a`");
    assert_eq!(said(flag("a", "-x", "")), "remove `-x` from `a`");
}

#[test]
fn schemas_describe_the_parameters() {
    let schema = schemars::schema_for!(ValueChange).to_value();
    assert_eq!(schema["required"], json!(["key"]), "{schema}");
    assert_eq!(schema["additionalProperties"], json!(false));
}
