//! A whole row exactly as it is stored, for a rollback.
//!
//! Names and values alternate. They are in the order of the names, since a column that is dropped
//! and added again moves to the end. A hidden rowid comes before them, and is no part of the content.

use rusqlite::types::ValueRef;

use super::table::Table;
use super::values::{Saved, address_parts, push_address_part};
use crate::history::encode;

/// Appends the image for the values of [`Table::stored`], and returns where its content begins.
pub fn write<'a>(
    table: &Table,
    values: impl Iterator<Item = ValueRef<'a>>,
    out: &mut Vec<u8>,
) -> u8 {
    let mut content = 0;
    for (name, value) in table.stored().zip(values) {
        push_address_part(out, ValueRef::Text(name.as_bytes()));
        push_address_part(out, value);
        if table.hidden_rowid == Some(name) {
            content = out.len() as u8;
        }
    }
    content
}

fn columns(image: &[u8]) -> impl Iterator<Item = (&str, ValueRef<'_>)> {
    let mut parts = address_parts(image);
    std::iter::from_fn(move || Some((parts.next()?.as_str().ok()?, parts.next()?)))
}

/// The row as a JSON list of names and values.
pub fn readable(image: &[u8]) -> String {
    let row = columns(image).map(|(name, value)| (name, Saved::new(value)));
    encode(&row.collect::<Vec<_>>())
}

/// What takes a row from the content of one image to that of another, by the columns' places.
pub fn edits<'a>(
    table: &Table,
    now: &[u8],
    wanted: &'a [u8],
) -> Result<Vec<(usize, ValueRef<'a>)>, String> {
    let (mut now, mut edits) = (columns(now), Vec::new());
    for (name, value) in columns(wanted) {
        let found = now.find(|(other, _)| *other == name);
        let Some(((_, current), place)) = found.zip(table.find(name)) else {
            return Err(format!("the table no longer has the column `{name}`"));
        };
        let is_same = match (current, value) {
            (ValueRef::Real(a), ValueRef::Real(b)) => a.to_bits() == b.to_bits(),
            _ => current == value,
        };
        if !is_same {
            edits.push((place, value));
        }
    }
    Ok(edits)
}
