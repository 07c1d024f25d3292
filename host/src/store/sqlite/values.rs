//! SQLite's values as addresses, keys, records and saved rows.

use std::borrow::Cow;
use std::fmt::{NumBuffer, Write};

use rusqlite::Statement;
use rusqlite::types::ValueRef;
use serde::{Deserialize, Serialize};

use crate::text::{hex, parse_hex};

/// Storage classes. They are a record's tag, and so part of the format of originals.
pub mod class {
    pub const NULL: u8 = 0;
    pub const INTEGER: u8 = 1;
    pub const REAL: u8 = 2;
    pub const TEXT: u8 = 3;
    pub const BLOB: u8 = 4;
    /// Text that is not UTF-8, which SQLite stores all the same.
    pub const INVALID_TEXT: u8 = 5;
}

pub fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || str::from_utf8(bytes).is_ok()
}

/// A value's class, and its bytes as a step sees them. Numbers are their exact text.
pub fn as_record(value: ValueRef<'_>) -> (u8, Cow<'_, [u8]>) {
    match value {
        ValueRef::Null => (class::NULL, Cow::default()),
        ValueRef::Integer(number) => (class::INTEGER, number.to_string().into_bytes().into()),
        ValueRef::Real(number) => (class::REAL, format!("{number:?}").into_bytes().into()),
        ValueRef::Text(bytes) if is_utf8(bytes) => (class::TEXT, bytes.into()),
        ValueRef::Text(bytes) => (class::INVALID_TEXT, bytes.into()),
        ValueRef::Blob(bytes) => (class::BLOB, bytes.into()),
    }
}

/// The value to store for a record that had this class. A number stays one if it still is one.
pub fn from_record(class: u8, body: &[u8]) -> ValueRef<'_> {
    let number = || {
        let text = str::from_utf8(body).ok()?;
        let integer = text.parse().map(ValueRef::Integer);
        let number = integer.or_else(|_| text.parse().map(ValueRef::Real)).ok()?;
        (as_record(number).1 == body && text != "NaN").then_some(number)
    };
    match class {
        class::NULL => ValueRef::Null,
        class::BLOB => ValueRef::Blob(body),
        class::INTEGER | class::REAL => number().unwrap_or(ValueRef::Text(body)),
        _ => ValueRef::Text(body),
    }
}

/// Appends a class, eight bytes that are the number or the length, and any content.
pub fn push_address_part(address: &mut Vec<u8>, value: ValueRef) {
    let (class, word, content): (_, _, &[u8]) = match value {
        ValueRef::Null => (class::NULL, 0, b""),
        ValueRef::Integer(number) => (class::INTEGER, number as u64, b""),
        ValueRef::Real(number) => (class::REAL, number.to_bits(), b""),
        ValueRef::Text(bytes) => (class::TEXT, bytes.len() as u64, bytes),
        ValueRef::Blob(bytes) => (class::BLOB, bytes.len() as u64, bytes),
    };
    address.push(class);
    address.extend_from_slice(&word.to_le_bytes());
    address.extend_from_slice(content);
}

pub fn address_parts(mut address: &[u8]) -> impl Iterator<Item = ValueRef<'_>> {
    std::iter::from_fn(move || {
        let class = *address.split_off_first()?;
        let word = u64::from_le_bytes(address.split_off(..8)?.try_into().ok()?);
        Some(match class {
            class::INTEGER => ValueRef::Integer(word as i64),
            class::REAL => ValueRef::Real(f64::from_bits(word)),
            class::TEXT | class::BLOB => from_record(class, address.split_off(..word as usize)?),
            _ => ValueRef::Null,
        })
    })
}

/// Binds the first `parts` parts of an address, from parameter 1 on.
pub fn bind_address(
    statement: &mut Statement,
    address: &[u8],
    parts: usize,
) -> rusqlite::Result<()> {
    (1..=parts)
        .zip(address_parts(address))
        .try_for_each(|(parameter, part)| statement.raw_bind_parameter(parameter, part))
}

/// Appends the value as SQL would write it.
pub fn push_literal(out: &mut String, value: ValueRef) {
    let _ = match value {
        ValueRef::Null => out.write_str("NULL"),
        ValueRef::Integer(number) => out.write_str(number.format_into(&mut NumBuffer::new())),
        ValueRef::Real(number) => write!(out, "{number:?}"),
        ValueRef::Blob(bytes) => write!(out, "x'{}'", hex(bytes)),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => write!(out, "'{}'", text.replace('\'', "''")),
            Err(_) => write!(out, "CAST(x'{}' AS TEXT)", hex(bytes)),
        },
    };
}

/// A value that owns its bytes. Unlike rusqlite's, its text need not be UTF-8.
#[derive(PartialEq)]
pub enum Held {
    Null,
    Integer(i64),
    Real(f64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl Held {
    pub fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(bytes) => ValueRef::Text(bytes),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }
}

/// Whether one is an integer, and the other a real of exactly its value.
pub fn is_same_number(a: ValueRef, b: ValueRef) -> bool {
    match (a, b) {
        (ValueRef::Integer(integer), ValueRef::Real(real))
        | (ValueRef::Real(real), ValueRef::Integer(integer)) => {
            real.fract() == 0.0 && real as i128 == i128::from(integer)
        }
        _ => false,
    }
}

/// A value of a dropped row, exactly and readably.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Saved {
    Null,
    Integer(i64),
    Text(String),
    Real { real: String },
    Blob { blob_hex: String },
    InvalidText { text_hex: String },
}

impl Saved {
    pub fn new(value: ValueRef) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real {
                real: format!("{number:?}"),
            },
            ValueRef::Blob(bytes) => Self::Blob {
                blob_hex: hex(bytes),
            },
            ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Self::Text(text.to_owned()),
                Err(_) => Self::InvalidText {
                    text_hex: hex(bytes),
                },
            },
        }
    }

    pub fn into_held(self) -> Option<Held> {
        Some(match self {
            Self::Null => Held::Null,
            Self::Integer(number) => Held::Integer(number),
            Self::Text(text) => Held::Text(text.into()),
            Self::Real { real } => Held::Real(real.parse().ok().filter(|n: &f64| !n.is_nan())?),
            Self::Blob { blob_hex } => Held::Blob(parse_hex(&blob_hex)?),
            Self::InvalidText { text_hex } => Held::Text(parse_hex(&text_hex)?),
        })
    }
}

/// A record after its version, as [`Versioning::column`](crate::Versioning::column) describes.
/// One record then stands for both columns, in digests and originals too.
pub fn frame<'a>(version: ValueRef, body: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    let _ = match version {
        ValueRef::Real(number) if number.is_finite() => serde_json::to_writer(&mut *out, &number),
        other => serde_json::to_writer(&mut *out, &Saved::new(other)),
    };
    out.push(b'\n');
    out.extend_from_slice(body);
    out
}

/// The version and the record.
pub fn unframe(framed: &[u8]) -> Option<(Held, &[u8])> {
    let (version, body) = crate::store::sql::row::unframe(framed)?;
    let version = match serde_json::from_slice::<Saved>(version) {
        Ok(saved) => saved.into_held()?,
        Err(_) => Held::Real(str::from_utf8(version).ok()?.parse().ok()?),
    };
    Some((version, body))
}

/// Whether a blob has the header of a JSONB object or array of just its size.
pub fn looks_like_jsonb(blob: &[u8]) -> bool {
    let Some((&header, rest)) = blob.split_first() else {
        return false;
    };
    let (size_bytes, inline_size) = match header >> 4 {
        size @ 0..=11 => (0, u64::from(size)),
        width => (1 << (width - 12), 0),
    };
    let Some((size, payload)) = rest.split_at_checked(size_bytes) else {
        return false;
    };
    let size = (size.iter()).fold(inline_size, |size, &byte| size << 8 | u64::from(byte));
    matches!(header & 0xf, 11 | 12) && size == payload.len() as u64
}
