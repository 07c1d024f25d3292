//! The rules of SQL steps: when one is due, and what its `undo_sql` must bring back.

use std::collections::BTreeMap;
use std::fmt::Display;

use xxhash_rust::xxh3::xxh3_128;

use super::Role;
use crate::error::{Error, ErrorKind, Result};
use crate::history::{Attempt, in_effect};
use crate::text::shorten;

pub fn checksum(sql: &str) -> String {
    blake3::hash(sql.replace("\r\n", "\n").trim_end().as_bytes()).to_string()
}

/// A run in effect that has come to a step: the step's checksum, whether it ran then, and the
/// run's number if it was this store's.
pub type Visit = (String, bool, Option<i64>);

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Due,
    RanForThisStore,
    RanForAnother,
}

impl Standing {
    pub fn of(
        id: &str,
        checksum: &str,
        earlier: &[Visit],
        history: impl FnOnce() -> Result<Vec<Attempt>>,
    ) -> Result<Self> {
        if earlier.iter().any(|(other, ..)| other != checksum) {
            return Err(Error::refused(format!(
                "the SQL step `{id}` has already run on this database, with other SQL; \
                 put its SQL back, and give the new SQL an `id` of its own"
            )));
        }
        let runs = earlier.iter().filter(|(_, ran, _)| *ran).count();
        let own: Vec<_> = earlier.iter().filter_map(|(.., number)| *number).collect();
        Ok(match own.last().filter(|_| own.len() >= runs) {
            Some(&last) if has_turned_back(&history()?, last as u64) => Self::Due,
            Some(_) => Self::RanForThisStore,
            None if runs == 0 => Self::Due,
            None => Self::RanForAnother,
        })
    }

    /// `too_late` is whether the step names the table, and its rows have been through steps.
    pub fn check_order(self, id: &str, table: &str, too_late: bool) -> Result<()> {
        match self == Self::RanForAnother && too_late {
            true => Err(Error::refused(format!(
                "the SQL step `{id}` ran for another store before the rows of `{table}` had been \
                 through the steps that precede it; give each table a domain of its own"
            ))),
            false => Ok(()),
        }
    }
}

/// Whether SQL has since taken the store the other way, as a downgrade does after an upgrade.
fn has_turned_back(history: &[Attempt], number: u64) -> bool {
    let goes_up = |attempt: &Attempt| attempt.from < attempt.to;
    let mut since = (in_effect(history).into_iter()).skip_while(|attempt| attempt.number != number);
    (since.next()).is_some_and(|then| {
        since.any(|later| !later.sql.is_empty() && goes_up(later) != goes_up(then))
    })
}

pub fn relied_on(id: &str, table: &str) -> Error {
    Error::refused(format!(
        "a store in the table `{table}` relies on the SQL step `{id}` too; \
         roll that store back first"
    ))
}

pub fn not_begun() -> Error {
    Error::usage("the store was not told to expect SQL steps")
}

/// `what` names the script.
pub fn failed_at(what: &str, statement: &str, cause: impl Display) -> Error {
    let shown = statement.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown = shorten(shown, 200);
    Error::storage(format!("{what} failed at \"{shown}\": {cause}"))
}

/// The stamp, the history and the originals go by the names of the table and its column.
pub fn store_is_gone(id: &str) -> Error {
    Error::storage(format!(
        "the SQL step `{id}` removes or renames the store's table or its `column`; \
         it must leave them under the same names"
    ))
}

pub fn slipped(table: &str, kind: &str, name: &str) -> String {
    format!(
        "it rebuilds `{table}` and loses the {kind} `{name}`; create that again, or drop it by name"
    )
}

pub fn would_not_come_back(kind: &str, name: &str) -> Error {
    Error::refused(format!("the {kind} `{name}` would not come back"))
}

/// Takes the other tables that differ after a rehearsal of the rollback.
pub fn check_none_changed(tables: &[String]) -> Result<()> {
    match tables.first() {
        Some(table) => Err(Error::refused(format!(
            "`{table}` would not be as it was, and only the store's own table has originals"
        ))),
        None => Ok(()),
    }
}

/// What an error in that rehearsal means for the run.
pub fn no_way_back(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Cancelled | ErrorKind::UndecidedTriggers(_) => error,
        _ => Error::refused(format!(
            "the run could not be rolled back: {}; correct the `undo_sql`, or migrate with \
             `--no-rollback`",
            error.message()
        )),
    }
}

/// Each column's name, type, role and place in the key.
pub type Shape<'a> = Vec<(&'a str, &'a str, Role, usize)>;

/// Their order does not matter, and nor do constraints: a column is added only at the end, and
/// with `NOT NULL` only if it has a default.
pub fn check_same_columns(now: &Shape, before: &Shape) -> Result<()> {
    for column @ &(name, declared, ..) in before {
        let problem = match now.iter().find(|(other, ..)| *other == name) {
            None => return Err(would_not_come_back("column", name)),
            Some(now) if now.1 != declared => format!("would not get its type `{declared}` back"),
            Some(now) if now != column => {
                "would differ in being generated or in the primary key".into()
            }
            Some(_) => continue,
        };
        return Err(Error::refused(format!("the column `{name}` {problem}")));
    }
    match (now.iter()).find(|(name, ..)| before.iter().all(|(other, ..)| other != name)) {
        Some((name, ..)) => Err(Error::refused(format!(
            "the new column `{name}` would stay"
        ))),
        None => Ok(()),
    }
}

/// A hash of each table's content, by its name.
pub type Fingerprints = BTreeMap<String, String>;

pub type VisitRow<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// The same for any order of the rows. `each_row` returns the names of the columns.
pub fn fingerprint(each_row: impl FnOnce(VisitRow) -> Result<Vec<String>>) -> Result<String> {
    let mut sum = 0_u128;
    let names = each_row(&mut |row| {
        sum = sum.wrapping_add(xxh3_128(row));
        Ok(())
    })?;
    let hash = sum ^ xxh3_128(names.join("\0").as_bytes());
    Ok(format!("{hash:032x}"))
}
