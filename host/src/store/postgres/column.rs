//! One column: how its values are read and written, as text, and what they are in a row's JSON.
//!
//! The column's type decides what a member means. Its content never does.

use postgres::types::Type;

use super::jsonb::{self, Decimal};
use crate::edit::json::{Kind as Json, Value};
use crate::limits::LARGEST_RECORD;
use crate::store::sql::row::blob;
use crate::store::sql::{Role, quote};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Json,
    Jsonb,
    Bytes,
    Text,
    Integer,
    Number,
    Boolean,
    Time,
    /// An array, or a composite type.
    Nested,
    Other,
}

impl Kind {
    /// Takes a type that is no domain, and its `typcategory`.
    pub fn of(oid: u32, category: &str) -> Self {
        match (Type::from_oid(oid), category) {
            (Some(Type::JSON), _) => Self::Json,
            (Some(Type::JSONB), _) => Self::Jsonb,
            (Some(Type::BYTEA), _) => Self::Bytes,
            (Some(Type::INT2 | Type::INT4 | Type::INT8), _) => Self::Integer,
            (Some(Type::NUMERIC | Type::FLOAT4 | Type::FLOAT8), _) => Self::Number,
            (Some(Type::BOOL), _) => Self::Boolean,
            (Some(Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ), _) => Self::Time,
            (_, "S") => Self::Text,
            (_, "A" | "C") => Self::Nested,
            _ => Self::Other,
        }
    }
}

/// The text that stands for a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    /// The server's own, which is exact for any type.
    Plain,
    /// The same, but bytes are in base64.
    Record,
    /// As for a record, but times and what is nested are JSON.
    Member,
}

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub declared: String,
    /// Its type as SQL, with no domain and no size. A cast to those would cut a value short,
    /// where an assignment raises an error.
    pub base: String,
    pub kind: Kind,
    /// Whether the server computes it.
    pub is_generated: bool,
    /// Whether only the server may number it.
    pub is_identity: bool,
    /// Its place in the key, from 1; otherwise 0.
    pub key_place: usize,
}

/// A member's new value.
pub struct Held {
    /// In [`Notation::Member`].
    pub text: Option<String>,
    pub json: Vec<u8>,
}

impl Column {
    pub fn role(&self) -> Role {
        match self.key_place {
            0 if self.is_generated || self.is_identity => Role::Generated,
            0 => Role::Writable,
            _ => Role::Key,
        }
    }

    /// Its value in the row `t`. Some domains have no operators of their own.
    pub fn sql(&self) -> String {
        match self.declared == self.base {
            true => format!("t.{}", quote(&self.name)),
            false => format!("t.{}::{}", quote(&self.name), self.base),
        }
    }

    /// SQL for that value as text.
    pub fn reading(&self, notation: Notation) -> String {
        let value = self.sql();
        match (self.kind, notation) {
            (Kind::Bytes, Notation::Record | Notation::Member) => {
                format!("replace(encode({value}, 'base64'), chr(10), '')")
            }
            (Kind::Time | Kind::Nested, Notation::Member) => format!("to_json({value})::text"),
            _ => format!("{value}::text"),
        }
    }

    /// SQL for the value that such text stands for.
    pub fn writing(&self, notation: Notation, text: &str) -> String {
        let base = &self.base;
        match (self.kind, notation) {
            (Kind::Bytes, Notation::Record | Notation::Member) => {
                format!("decode({text}, 'base64')")
            }
            (Kind::Nested, Notation::Member) => format!(
                r#"(SELECT v FROM json_to_record(('{{"v":' || {text} || '}}')::json) AS j(v {base}))"#
            ),
            // So that 2.0 is 2.
            (Kind::Integer, Notation::Member) => format!("{text}::numeric"),
            _ => format!("{text}::{base}"),
        }
    }

    /// Takes text in [`Notation::Member`].
    pub fn push_member(&self, text: Option<&str>, out: &mut Vec<u8>) {
        use Kind::*;
        match (self.kind, text) {
            (Integer | Boolean | Json | Jsonb | Time | Nested, Some(json)) => {
                out.extend_from_slice(json.as_bytes());
            }
            (Number, Some(number)) if !is_special(number) => {
                out.extend_from_slice(number.as_bytes())
            }
            _ => drop(serde_json::to_writer(out, &text)),
        }
    }

    /// An error is the remedy.
    pub fn hold(&self, value: &Value) -> Result<Held, String> {
        let json = value.original();
        let string = || value.as_str().map_err(|error| error.to_string());
        let text = match (self.kind, value.kind()) {
            (_, Json::Null) => None,
            (Kind::Jsonb, _) => {
                jsonb::normalise(json, LARGEST_RECORD, &mut Vec::new())?;
                Some(String::from_utf8_lossy(json))
            }
            (Kind::Json, _)
            | (Kind::Nested, Json::Array | Json::Object)
            | (Kind::Integer | Kind::Number, Json::Number)
            | (Kind::Boolean, Json::Bool) => Some(String::from_utf8_lossy(json)),
            (Kind::Number, Json::String) if is_special(&string()?) => Some(string()?),
            (Kind::Bytes, Json::String) => Some(blob(&string()?).and_then(|_| string())?),
            (Kind::Text | Kind::Time | Kind::Other, Json::String) => Some(string()?),
            (kind, _) => {
                let wanted = match kind {
                    Kind::Integer | Kind::Number => "a number",
                    Kind::Boolean => "true or false",
                    Kind::Nested => "a list or an object",
                    _ => "a string",
                };
                return Err(format!("its type is {}, so write {wanted}", self.declared));
            }
        };
        Ok(Held {
            text: text.map(Into::into),
            json: json.to_vec(),
        })
    }

    /// Whether two members stand for the same value of this column.
    pub fn is_same(&self, a: &Value, b: &Value) -> bool {
        if a.original() == b.original() || self.kind == Kind::Json {
            return a.original() == b.original();
        }
        if self.kind == Kind::Jsonb {
            let [a, b] = [a.original(), b.original()].map(|json| {
                let mut normal = Vec::new();
                jsonb::normalise(json, LARGEST_RECORD, &mut normal).map(|()| normal)
            });
            return a.is_ok() && a == b;
        }
        if let (Ok(a), Ok(b)) = (a.as_str(), b.as_str()) {
            return a == b || self.is_same_text(&a, &b);
        }
        if a.kind() != b.kind() || a.len().ok() != b.len().ok() {
            return false;
        }
        if let (Ok(a), Ok(b)) = (a.items(), b.items()) {
            return a.zip(b).all(|(a, b)| self.is_same(a, b));
        }
        if let (Ok(a), Ok(b)) = (a.members(), b.members()) {
            let (mut a, mut b) = (Vec::from_iter(a), Vec::from_iter(b));
            a.sort_by(|(x, _), (y, _)| x.cmp(y));
            b.sort_by(|(x, _), (y, _)| x.cmp(y));
            return (a.iter().zip(b)).all(|((x, a), (y, b))| *x == y && self.is_same(a, b));
        }
        let numbers = Decimal::of(a.original()).zip(Decimal::of(b.original()));
        a.kind() == Json::Number && numbers.is_some_and(|(a, b)| a.value() == b.value())
    }

    fn is_same_text(&self, a: &str, b: &str) -> bool {
        fn both<T: std::str::FromStr + PartialEq>(a: &str, b: &str) -> Option<bool> {
            Some(a.parse::<T>().ok()? == b.parse::<T>().ok()?)
        }
        let has_offset = |text: &str| text.parse::<jiff::Timestamp>().is_ok();
        match self.base.trim_end_matches("[]") {
            "timestamp with time zone" => both::<jiff::Timestamp>(a, b),
            // The server would ignore an offset.
            "timestamp without time zone" if !has_offset(a) && !has_offset(b) => {
                both::<jiff::civil::DateTime>(a, b)
            }
            "uuid" => Some(a.eq_ignore_ascii_case(b)),
            "bpchar" => Some(a.trim_end_matches(' ') == b.trim_end_matches(' ')),
            _ => None,
        }
        .unwrap_or(false)
    }
}

/// A number that JSON cannot write.
fn is_special(number: &str) -> bool {
    matches!(number, "NaN" | "Infinity" | "-Infinity")
}
