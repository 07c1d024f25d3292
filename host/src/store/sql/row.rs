//! What a step's result changes in a row that it was given as a JSON object.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Role;
use crate::edit::json::{Document, Kind, Value};
use crate::error::{Error, Result};
use crate::text::{shorten, suggest};

/// A table's columns, by their places.
pub trait Members {
    /// A value as the database takes it.
    type Held;

    /// How many places there are.
    fn width(&self) -> usize;

    /// The columns that steps see, in the order of the object's members.
    fn roles(&self) -> impl Iterator<Item = (usize, &str, Role)>;

    fn member(&self, name: &str) -> Option<usize>;

    /// What to write for a member whose text has changed, unless it means the same.
    /// An error is the remedy for a value that the column cannot hold.
    fn change(&self, place: usize, was: &Value, now: &Value) -> Result<Option<Self::Held>, String>;
}

/// What a result does to a row.
pub struct Edits<'t, H> {
    pub changed: Vec<(usize, H)>,
    /// Columns that have a value, and no member in the result.
    left_out: Vec<&'t str>,
}

pub fn edits<'t, T: Members>(
    table: &'t T,
    old: &[u8],
    new: &[u8],
) -> Result<Edits<'t, T::Held>, String> {
    let no_row = |error| format!("the result is no row: {error}");
    let (old, new) = (Document::parse(old), Document::parse(new).map_err(no_row)?);
    let mut results = vec![None; table.width()];
    // Most results keep the order of the members, which spares a search for each.
    let mut expected = table.roles();
    for (name, value) in new.members().map_err(no_row)? {
        let in_order = expected.next().filter(|(_, own, _)| *own == name);
        let Some(place) = (in_order.map(|(place, ..)| place)).or_else(|| table.member(&name))
        else {
            return Err(format!(
                "the result has the member `{}`, and the table has no such column; {}",
                shorten(name.to_string(), 80),
                suggest(&name, table.roles().map(|(_, name, _)| name))
            ));
        };
        if results[place].replace(value).is_some() {
            return Err(format!("the result has the member `{name}` twice"));
        }
    }

    let (old, mut changed, mut left_out) = (old.map_err(no_row)?, Vec::new(), Vec::new());
    for ((place, name, role), (_, was)) in table.roles().zip(old.members().map_err(no_row)?) {
        let Some(value) = results[place] else {
            if role == Role::Writable && was.kind() != Kind::Null {
                left_out.push(name);
            }
            continue;
        };
        if value.original() == was.original() {
            continue;
        }
        let held = table.change(place, was, value).map_err(|problem| {
            let shown = shorten(String::from_utf8_lossy(value.original()).into_owned(), 80);
            format!("the column `{name}` cannot hold {shown}; {problem}")
        })?;
        match (held, role) {
            (None, _) => {}
            (Some(held), Role::Writable) => changed.push((place, held)),
            (_, Role::Generated) => {
                return Err(format!(
                    "the result changes `{name}`, which is generated; leave it as it is"
                ));
            }
            (_, Role::Key) => {
                return Err(format!(
                    "the result changes `{name}`, and a record cannot change its primary key"
                ));
            }
        }
    }
    Ok(Edits { changed, left_out })
}

impl<H> Edits<'_, H> {
    /// `pending` is absent if no SQL step could yet drop a column.
    pub fn note_left_out(&self, key: &str, pending: Option<&mut LeftOut>) -> Result<(), String> {
        let Some(pending) = pending else {
            return self
                .left_out
                .first()
                .map_or(Ok(()), |name| Err(stays(name)));
        };
        for &name in &self.left_out {
            if !pending.0.contains_key(name) {
                pending.0.insert(name.to_owned(), key.to_owned());
            }
        }
        Ok(())
    }
}

/// Columns that results had no member for, each with the key of the first such row.
#[derive(Default)]
pub struct LeftOut(pub BTreeMap<String, String>);

impl LeftOut {
    /// Follows the last SQL step.
    pub fn check_dropped(&self) -> Result<()> {
        match self.0.first_key_value() {
            Some((column, key)) => Err(Error::storage(format!("{key}: {}", stays(column)))),
            None => Ok(()),
        }
    }
}

/// To clear the column could lose data, and to keep it could be wrong.
fn stays(column: &str) -> String {
    format!(
        "the result has no member `{column}`, and the column stays; keep the member, \
         set it to null, or drop the column in a later SQL step"
    )
}

pub fn blob(member: &str) -> Result<Vec<u8>, String> {
    (BASE64_STANDARD.decode(member)).map_err(|_| "write a blob in base64, with padding".into())
}

/// The version and the record, as [`Versioning::column`](crate::Versioning::column) joins them.
pub fn unframe(framed: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = memchr::memchr(b'\n', framed)?;
    Some((&framed[..end], &framed[end + 1..]))
}
