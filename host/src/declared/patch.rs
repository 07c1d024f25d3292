//! `json_patch`: RFC 6902, keeping every byte that no operation touches.

use std::fmt::{self, Display};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::subject::{Applied, Edited, Subject};
use crate::edit::json::{self, Document, Key, Kind, MAX_DEPTH, Path, Pointer, Value};
use crate::text::{Count, shorten, suggest};

/// JSON goes by many extensions, so those that are not JSON are the ones to list.
const NOT_JSON: [&str; 7] = ["yaml", "yml", "toml", "properties", "xml", "gradle", "kts"];

/// Applies a JSON Patch (RFC 6902).
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct JsonPatch {
    /// The operations, in order. If one fails, so does the record.
    #[cfg_attr(test, schemars(with = "Vec<PatchOperation>"))]
    patch: Vec<Operation>,
}

/// One operation of a JSON Patch. As RFC 6902 requires, other members are ignored.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PatchOperation {
    /// What to do.
    #[cfg_attr(test, schemars(extend("enum" = OPS)))]
    op: String,
    /// A JSON Pointer to the place to do it.
    path: String,
    /// For `move` and `copy`, a JSON Pointer to the value.
    from: Option<String>,
    /// For `add`, `replace` and `test`, the value.
    #[serde(default, deserialize_with = "crate::manifest::even_null")]
    #[cfg_attr(test, schemars(with = "Option<serde_json::Value>"))]
    value: Option<Box<RawValue>>,
}

const OPS: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

#[derive(Debug, Deserialize)]
#[serde(try_from = "PatchOperation")]
struct Operation {
    path: Pointer,
    action: Action,
}

#[derive(Debug)]
enum Action {
    Add(Box<RawValue>),
    Remove,
    Replace(Box<RawValue>),
    Move(Pointer),
    Copy(Pointer),
    Test(Box<RawValue>),
}

impl TryFrom<PatchOperation> for Operation {
    type Error = String;

    fn try_from(written: PatchOperation) -> Result<Self, String> {
        let op = written.op.as_str();
        let pointer = |text: &str| match Pointer::parse(text) {
            Ok(pointer) if pointer.depth() <= MAX_DEPTH => Ok(pointer),
            Ok(_) => Err(format!("a pointer can have {MAX_DEPTH} levels at most")),
            Err(error) => Err(error.to_string()),
        };
        let from = || pointer(&written.from.ok_or(format!("`{op}` needs a `from`"))?);
        let value = || {
            let value = written.value.ok_or(format!("`{op}` needs a `value`"))?;
            Value::parse(value.get().as_bytes()).map_err(|error| error.to_string())?;
            Ok::<_, String>(value)
        };
        let path = pointer(&written.path)?;
        let action = match op {
            "add" => Action::Add(value()?),
            "remove" => Action::Remove,
            "replace" => Action::Replace(value()?),
            "move" => Action::Move(from()?),
            "copy" => Action::Copy(from()?),
            "test" => Action::Test(value()?),
            _ => return Err(format!("unknown op `{op}`; {}", suggest(op, OPS))),
        };
        match &action {
            Action::Remove if path.depth() == 0 => {
                Err("cannot remove the whole record; name a member or an item".into())
            }
            Action::Move(from) if *from != path && path.tokens().starts_with(from.tokens()) => Err(
                format!("cannot move `{from}` into itself; move it aside first, then to `{path}`"),
            ),
            _ => Ok(Self { path, action }),
        }
    }
}

impl JsonPatch {
    /// `limit` bounds the bytes of the result, and of all that `copy` makes on the way.
    pub fn apply(&self, subject: Subject, out: &mut Vec<u8>, limit: usize) -> Edited {
        if let Some((_, extension)) = subject.path.and_then(|path| path.rsplit_once('.'))
            && NOT_JSON.iter().any(|e| e.eq_ignore_ascii_case(extension))
        {
            return Err(format!(
                "`json_patch` edits only JSON, and this is a .{extension} file; narrow the step's \
                 `file`, or use `config_rename` or `config_value_change`"
            ));
        }
        let mut document = Document::parse(subject.body)
            .map_err(|error| format!("{error}; correct the record"))?;
        let mut room = limit;
        for (index, operation) in self.patch.iter().enumerate() {
            operation
                .apply(&mut document, &mut room)
                .map_err(|failure| {
                    let cause = failure.explain(limit);
                    format!("operation {} ({operation}) failed: {cause}", index + 1)
                })?;
        }
        let start = out.len();
        document.write(out).map_err(|error| error.to_string())?;
        let result = match &out[start..] {
            new if new == subject.body => Ok(Applied::Untouched),
            new if new.len() > limit => Err(Failure::TooLarge.explain(limit)),
            _ => return Ok(Applied::Changed),
        };
        out.truncate(start);
        result
    }
}

enum Failure {
    Edit(json::Error),
    Differs { found: String, expected: String },
    TooLarge,
}

impl From<json::Error> for Failure {
    fn from(error: json::Error) -> Self {
        Self::Edit(error)
    }
}

impl Failure {
    fn explain(self, limit: usize) -> String {
        const REMEDY: &str = "correct the record or the patch";
        match self {
            Self::Edit(error) => format!("{error}; {REMEDY}"),
            Self::Differs { found, expected } => {
                let (found, expected) = (shorten(found, 80), shorten(expected, 80));
                format!("found {found}, not {expected}; {REMEDY}")
            }
            Self::TooLarge => format!(
                "the patch makes more than {}; raise `limits.record_bytes` if that is meant",
                Count(limit as u64, "byte")
            ),
        }
    }
}

impl Operation {
    fn apply(&self, root: &mut Value, room: &mut usize) -> Result<(), Failure> {
        let path = &self.path;
        let given = |value: &RawValue| Value::made(value.get().as_bytes());
        match &self.action {
            Action::Add(value) => add(root, path, given(value))?,
            Action::Remove => drop(take(root, path)?),
            Action::Replace(value) => root.at_mut(path)?.replace(given(value))?,
            Action::Move(from) => move_value(root, from, path)?,
            Action::Copy(from) => {
                let text = root.at(from)?.to_json()?;
                *room = room.checked_sub(text.len()).ok_or(Failure::TooLarge)?;
                let copy = Value::from_json(&text)?;
                add(root, path, copy)?;
            }
            Action::Test(value) => {
                let found = root.at(path)?;
                if !equal(found, &given(value))? {
                    return Err(Failure::Differs {
                        found: format!("{found:?}"),
                        expected: value.get().to_owned(),
                    });
                }
            }
        }
        Ok(())
    }
}

/// A pointer without its last token.
struct Parent<'p>(&'p Pointer);

impl Path for Parent<'_> {
    fn depth(&self) -> usize {
        self.0.depth().saturating_sub(1)
    }

    fn key(&self, level: usize) -> Key<'_> {
        self.0.key(level)
    }
}

fn add<'a>(root: &mut Value<'a>, path: &Pointer, value: Value<'a>) -> Result<(), json::Error> {
    // The editor would create an absent parent, which the RFC forbids.
    match root.at(Parent(path))?.kind() {
        Kind::Array if path.depth() > 0 => root.insert(path, value),
        _ => root.set(path, value),
    }
}

fn take<'a>(root: &mut Value<'a>, path: &Pointer) -> Result<Value<'a>, json::Error> {
    root.at(path)?;
    Ok(root.remove(path)?.unwrap_or_default())
}

fn move_value(root: &mut Value, from: &Pointer, to: &Pointer) -> Result<(), json::Error> {
    root.at(from)?;
    if from == to {
        return Ok(());
    }
    // A member that only changes its name keeps its place.
    if let ([old @ .., _], [new @ .., name]) = (from.tokens(), to.tokens())
        && old == new
        && root.at(Parent(to))?.kind() == Kind::Object
        && !root.has(to)?
    {
        return root.rename(from, name).map(drop);
    }
    let mut value = take(root, from)?;
    if from.depth() != to.depth() {
        // Its old indentation would be wrong at the new depth.
        value = Value::from_json(&value.to_json()?)?;
    }
    add(root, to, value)
}

/// Recurses no deeper than `expected` nests, which was checked when the patch was read.
fn equal(found: &Value, expected: &Value) -> Result<bool, json::Error> {
    let kind = expected.kind();
    if found.kind() != kind {
        return Ok(false);
    }
    match kind {
        Kind::Array | Kind::Object if found.len()? != expected.len()? => return Ok(false),
        Kind::Array => {
            for (found, expected) in found.items()?.zip(expected.items()?) {
                if !equal(found, expected)? {
                    return Ok(false);
                }
            }
        }
        Kind::Object => {
            for (name, _) in expected.members()? {
                // Looking the name up on both sides refuses a repeated one.
                match found.find(&name)? {
                    Some(found) if equal(found, expected.at(&name)?)? => {}
                    _ => return Ok(false),
                }
            }
        }
        _ if found.original() == expected.original() => {}
        Kind::String => return Ok(found.as_str()? == expected.as_str()?),
        Kind::Number => {
            let found = decimal(found.original());
            return Ok(found.is_some() && found == decimal(expected.original()));
        }
        Kind::Bool | Kind::Null => return Ok(false),
    }
    Ok(true)
}

/// A number's sign, significant digits and power of ten, which equal numbers share.
fn decimal(number: &[u8]) -> Option<(bool, String, i128)> {
    let number = str::from_utf8(number).ok()?;
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches(['-', '0']);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(Default::default());
    }
    let shift = (digits.len() - significant.len()) as i128 - fraction.len() as i128;
    let power = exponent.parse::<i128>().ok()?.checked_add(shift)?;
    Some((number.starts_with('-'), significant.to_owned(), power))
}

impl Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = |pointer: &Pointer| match pointer.depth() {
            0 => "the record".to_owned(),
            _ => pointer.to_string(),
        };
        let path = place(&self.path);
        match &self.action {
            Action::Add(_) => write!(f, "add {path}"),
            Action::Remove => write!(f, "remove {path}"),
            Action::Replace(_) => write!(f, "replace {path}"),
            Action::Move(from) => write!(f, "move {} to {path}", place(from)),
            Action::Copy(from) => write!(f, "copy {} to {path}", place(from)),
            Action::Test(_) => write!(f, "test {path}"),
        }
    }
}

impl Display for JsonPatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.patch.as_slice() {
            [] => f.write_str("change nothing"),
            [only] => write!(f, "{only}"),
            [first, second] => write!(f, "{first}, {second}"),
            [first, rest @ ..] => {
                let rest = Count(rest.len() as u64, "more operation");
                write!(f, "{first}, and {rest}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(operations: &str) -> Result<JsonPatch, String> {
        serde_json::from_str(&format!(r#"{{"patch": [{operations}]}}"#)).map_err(|e| e.to_string())
    }

    fn patched(body: &str, operations: &str) -> Result<String, String> {
        let subject = Subject {
            path: None,
            body: body.as_bytes(),
        };
        let mut out = b"earlier".to_vec();
        let applied = parse(operations)?.apply(subject, &mut out, 10_000);
        let new = out.strip_prefix(b"earlier").unwrap();
        assert_eq!(new.is_empty(), applied != Ok(Applied::Changed));
        applied.map(|_| String::from_utf8(new.to_vec()).unwrap())
    }

    #[test]
    fn only_the_edited_bytes_change() {
        let old = "{\r\n\t\"a\": [1.50,  2],\r\n\t\"b\" : 1e2\r\n}\r\n";
        let operations = r#"{"op": "move", "from": "/a", "path": "/z"},
            {"op": "add", "path": "/c", "value": { "n": 0.10, "o": null }}"#;
        let new = "{\r\n\t\"z\": [1.50,  2],\r\n\t\"b\" : 1e2,\r\n\t\"c\" : {\r\n\
            \t\t\"n\" : 0.10,\r\n\t\t\"o\" : null\r\n\t}\r\n}\r\n";
        assert_eq!(patched(old, operations).unwrap(), new);
    }

    #[test]
    fn a_moved_value_is_indented_for_its_new_place() {
        let old = "{\n  \"a\": {\n    \"b\": {\n      \"c\": 1\n    },\n    \"d\": 2\n  }\n}";
        let new = "{\n  \"a\": {\n    \"d\": 2\n  },\n  \"b\": {\n    \"c\": 1\n  }\n}";
        let operation = r#"{"op": "move", "from": "/a/b", "path": "/b"}"#;
        assert_eq!(patched(old, operation).unwrap(), new);
    }

    #[test]
    fn numbers_are_compared_exactly_by_value() {
        for (a, b, same) in [
            ("1", "1.0", true),
            ("-0.0", "0e5", true),
            ("1200", "0.012E+5", true),
            ("1e400", "10e399", true),
            ("9007199254740993", "9007199254740992", false),
            ("0.1", "0.10000000000000000001", false),
            ("-1", "1", false),
            ("10", "1", false),
            ("1", "\"1\"", false),
        ] {
            let test = format!(r#"{{"op": "test", "path": "", "value": [{b}]}}"#);
            assert_eq!(patched(&format!("[{a}]"), &test).is_ok(), same, "{a} {b}");
        }
    }

    #[test]
    fn repeated_copies_stop_at_the_limit() {
        let doubling = [r#"{"op": "copy", "from": "", "path": "/-"}"#; 80].join(",");
        let error = patched("[1]", &doubling).unwrap_err();
        assert!(error.contains("more than 10,000 bytes"), "{error}");
    }

    #[test]
    fn a_failure_names_the_operation_and_the_line() {
        let operations = r#"{"op": "test", "path": "/a", "value": {}},
            {"op": "add", "path": "/a/b/c", "value": 1}"#;
        assert_eq!(
            patched("{\n\"a\": {}}", operations).unwrap_err(),
            "operation 2 (add /a/b/c) failed: /a: no member \"b\" in the object at line 2, \
             column 6; correct the record or the patch"
        );
    }

    #[test]
    fn a_record_that_is_not_json_fails_with_its_place() {
        assert_eq!(
            patched("{a}", "").unwrap_err(),
            "invalid JSON: expected a name in double quotes, found 'a' at line 1, column 2; \
             correct the record"
        );
    }

    #[test]
    fn bad_operations_are_refused_when_read() {
        for (operation, cause) in [
            (r#"{"op": "ad", "path": ""}"#, "did you mean `add`?"),
            (r#"{"op": "add", "path": "/a"}"#, "needs a `value`"),
            (r#"{"op": "copy", "path": "/a"}"#, "needs a `from`"),
            (r#"{"op": "remove", "path": "a"}"#, "not a JSON Pointer"),
            (r#"{"op": "remove", "path": ""}"#, "the whole record"),
            (r#"{"op": "move", "from": "", "path": "/a"}"#, "itself"),
        ] {
            let error = parse(operation).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn other_formats_are_refused() {
        let subject = Subject {
            path: Some("a/b.YML"),
            body: b"{}",
        };
        let error = parse("").unwrap().apply(subject, &mut Vec::new(), 9);
        assert!(error.unwrap_err().contains("this is a .YML file"));
    }
}
