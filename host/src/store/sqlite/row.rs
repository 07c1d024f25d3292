//! A row as a JSON object, and what a step's result changes in it.
//!
//! The column's declared type decides what a member means. Its content never does.

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::types::ValueRef;

use super::table::{Column, Kind, Table};
use super::values::{Held, Saved, is_same_number};
use crate::edit::json::{self, Value};
use crate::store::sql::Role;
use crate::store::sql::row::{Members, blob};
use crate::text::hex;

/// Appends the object for the values of [`Table::members`].
pub fn write<'a>(
    table: &Table,
    values: impl Iterator<Item = ValueRef<'a>>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    out.push(b'{');
    for (n, ((_, column), value)) in table.members().zip(values).enumerate() {
        if n > 0 {
            out.push(b',');
        }
        let _ = serde_json::to_writer(&mut *out, &column.name);
        out.push(b':');
        write_value(column.kind, value, out).map_err(|problem| {
            format!(
                "the column `{}` is declared as JSON, and {problem}",
                column.name
            )
        })?;
    }
    out.push(b'}');
    Ok(())
}

fn write_value(kind: Kind, value: ValueRef, out: &mut Vec<u8>) -> Result<(), String> {
    let _ = match (kind, value) {
        (Kind::Boolean, ValueRef::Integer(flag @ 0..=1)) => {
            serde_json::to_writer(out, &(flag == 1))
        }
        (_, ValueRef::Real(real)) if real.is_finite() => serde_json::to_writer(out, &real),
        (Kind::Json, ValueRef::Text(text)) => {
            let nested = Value::parse(text).map_err(|error| {
                format!("holds other text ({error}); correct the value, or set it to NULL")
            })?;
            out.extend_from_slice(nested.original());
            Ok(())
        }
        (Kind::Json, ValueRef::Real(_)) => return Err("holds an infinity; correct it".into()),
        (Kind::Json, ValueRef::Blob(_)) => {
            return Err(
                "holds a blob; convert it to text first, with json() if it is JSONB".into(),
            );
        }
        (Kind::Blob, ValueRef::Blob(blob)) => {
            serde_json::to_writer(out, &BASE64_STANDARD.encode(blob))
        }
        (Kind::Blob, ValueRef::Text(text)) => serde_json::to_writer(
            out,
            &Saved::InvalidText {
                text_hex: hex(text),
            },
        ),
        (_, ValueRef::Text(text)) if let Ok(text) = str::from_utf8(text) => {
            serde_json::to_writer(out, text)
        }
        _ => serde_json::to_writer(out, &Saved::new(value)),
    };
    Ok(())
}

impl Members for Table {
    type Held = Held;

    fn width(&self) -> usize {
        self.columns.len()
    }

    fn roles(&self) -> impl Iterator<Item = (usize, &str, Role)> {
        (self.members()).map(|(place, column)| (place, &*column.name, column.role()))
    }

    fn member(&self, name: &str) -> Option<usize> {
        self.find(name)
            .filter(|&place| self.versions != Some(place))
    }

    fn change(&self, place: usize, was: &Value, now: &Value) -> Result<Option<Held>, String> {
        let column = &self.columns[place];
        let held = read_value(column, now)?;
        let is_kept = read_value(column, was).is_ok_and(|was| is_same(column, &was, &held));
        Ok((!is_kept).then_some(held))
    }
}

/// 1 and 1.0 differ only in a column that would keep them apart.
fn is_same(column: &Column, a: &Held, b: &Held) -> bool {
    a == b || (!column.takes_anything() && is_same_number(a.as_ref(), b.as_ref()))
}

fn read_value(column: &Column, value: &Value) -> Result<Held, String> {
    use json::Kind::{Array, Bool, Null, Number, Object, String};
    let text = || value.as_str().map_err(|error| error.to_string());
    match (column.kind, value.kind()) {
        (_, Null) => Ok(Held::Null),
        (Kind::Json, Number) if !column.is_text() => number(value.original()),
        (Kind::Json, _) => Ok(Held::Text(value.original().to_vec())),
        (_, Number) => number(value.original()),
        (Kind::Boolean, Bool) => Ok(Held::Integer((value.original() == b"true").into())),
        (_, Bool) => Err("write 1 or 0, or declare the column as BOOLEAN".into()),
        (Kind::Blob, String) => blob(&text()?).map(Held::Blob),
        (_, String) => Ok(Held::Text(text()?.into_owned().into())),
        (_, Object | Array) => (serde_json::from_slice(value.original()).ok())
            .filter(|_| value.kind() == Object && value.len().ok() == Some(1))
            .and_then(Saved::into_held)
            .ok_or_else(|| "write it as a string, or declare the column as JSON".into()),
    }
}

/// A number is refused unless every digit of it is true of what would be stored.
fn number(text: &[u8]) -> Result<Held, String> {
    /// No double has more.
    const MOST_DIGITS: usize = 767;
    let text = String::from_utf8_lossy(text);
    if let Ok(integer) = text.parse() {
        return Ok(Held::Integer(integer));
    }
    let digits = |text: &str| {
        let mantissa = text.chars().take_while(|c| !matches!(c, 'e' | 'E'));
        let digits: String = mantissa.filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    let (real, wanted) = (text.parse().unwrap_or(f64::NAN), digits(&text));
    let precision = wanted.len().clamp(1, MOST_DIGITS) - 1;
    let is_exact = (wanted.len() <= f64::DIGITS as usize && real.is_normal())
        || digits(&format!("{real:e}")) == wanted
        || digits(&format!("{real:.precision$e}")) == wanted;
    match real.is_finite() && is_exact {
        true => Ok(Held::Real(real)),
        false => Err("SQLite's numbers have 64 bits, so round it, or keep it as text".into()),
    }
}
