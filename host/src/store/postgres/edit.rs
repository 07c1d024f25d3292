//! From a record's new body to the values of its columns.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::column::{Column, Kind};
use super::scan::parse_image;
use super::table::{Form, Table};
use crate::batch::Record;
use crate::edit::json::Value;
use crate::store::sql::NOT_UTF8;
use crate::store::sql::row::{self, LeftOut, unframe};
use crate::text::shorten;

/// What one column of a row is set to.
pub struct Cell<'a> {
    pub place: usize,
    /// In the form's notation.
    pub text: Option<Cow<'a, str>>,
    /// The member that it came from, if any.
    member: Option<Vec<u8>>,
}

impl<'a> Cell<'a> {
    fn new(place: usize, text: Option<Cow<'a, str>>) -> Self {
        let member = None;
        Self {
            place,
            text,
            member,
        }
    }

    /// Takes the text that the column has afterwards.
    pub fn check(&self, column: &Column, stored: Option<&str>) -> Result<(), String> {
        let (mut json, text) = (Vec::new(), self.text.as_deref());
        let jsonb = text
            .filter(|_| column.kind == Kind::Jsonb)
            .map(str::as_bytes);
        let (given, stored) = match self.member.as_deref().or(jsonb) {
            None if text == stored => return Ok(()),
            None => (text, stored),
            Some(member) => {
                column.push_member(stored, &mut json);
                match (Value::parse(member), Value::parse(&json)) {
                    (Ok(given), Ok(stored)) if column.is_same(&given, &stored) => return Ok(()),
                    _ => (str::from_utf8(member).ok(), str::from_utf8(&json).ok()),
                }
            }
        };
        let [given, stored] =
            [given, stored].map(|text| shorten(text.unwrap_or("NULL").into(), 80));
        Err(format!(
            "the database would store {given} as {stored}, because of a trigger or the type of `{}`",
            column.name
        ))
    }
}

/// In the order of their places.
pub fn cells<'a>(
    table: &Table,
    form: Form,
    record: Record,
    body: &'a [u8],
    left_out: Option<&mut LeftOut>,
) -> Result<Vec<Cell<'a>>, String> {
    let (mut cells, mut old, mut new) = (Vec::new(), record.body, body);
    if let Some(place) = table.versions.filter(|_| form != Form::Image) {
        let damaged = "its version is damaged";
        let version;
        ((_, old), (version, new)) = unframe(old).zip(unframe(new)).ok_or(damaged)?;
        let text = serde_json::from_slice::<Option<String>>(version);
        let text = text.map_or_else(
            |_| Some(String::from_utf8_lossy(version)),
            |t| t.map(Cow::from),
        );
        cells.push(Cell::new(place, text));
    }
    match form {
        // An untouched value keeps its place in storage, and sets off no `UPDATE OF`.
        Form::Column(_) if old == new && !cells.is_empty() => {}
        Form::Column(place) => {
            let text = match table.columns[place].kind {
                Kind::Bytes => BASE64_STANDARD.encode(new).into(),
                _ => str::from_utf8(new).map_err(|_| NOT_UTF8)?.into(),
            };
            cells.push(Cell::new(place, Some(text)));
        }
        Form::Row => {
            let edits = row::edits(table, old, new)?;
            edits.note_left_out(record.key, left_out)?;
            cells.extend(edits.changed.into_iter().map(|(place, held)| Cell {
                place,
                text: held.text.map(Cow::from),
                member: Some(held.json),
            }));
        }
        Form::Image => {
            let mut now = parse_image(old)?.into_iter();
            for (name, wanted) in parse_image(new)? {
                let found = now.find(|(other, _)| *other == name).zip(table.find(&name));
                let Some(((_, current), place)) = found else {
                    return Err(format!("the table no longer has the column `{name}`"));
                };
                if current != wanted {
                    cells.push(Cell::new(place, wanted.map(Cow::from)));
                }
            }
        }
    }
    cells.sort_by_key(|cell| cell.place);
    Ok(cells)
}
