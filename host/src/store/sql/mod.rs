//! What the stores in SQL databases have in common, apart from any dialect.

#[cfg(feature = "sqlite")]
pub mod documents;
pub mod row;
pub mod steps;
pub mod triggers;

use std::fmt::Display;

use super::{Access, Opening, Operation};
use crate::error::{Error, ErrorKind, Result};
use crate::locate::{Form, Versioning};

/// An identifier, as SQL.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Why a column may not be written, if it may not.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writable,
    Generated,
    Key,
}

impl Role {
    /// Requires that the column can hold records, or their versions.
    pub fn check_writable(self, name: &str) -> Result<()> {
        Err(Error::usage(match self {
            Self::Writable => return Ok(()),
            Self::Generated => {
                format!(
                    "the column `{name}` is generated; name the column that it is computed from"
                )
            }
            Self::Key => format!(
                "the column `{name}` is part of the primary key, which upcaster never changes"
            ),
        }))
    }
}

pub fn no_column(table: &str, name: &str, known: impl Iterator<Item = impl AsRef<str>>) -> Error {
    let remedy = crate::text::suggest(name, known);
    Error::usage(format!(
        "the table `{table}` has no column `{name}`; {remedy}"
    ))
}

/// Takes the places of the columns of the records and of their versions.
pub fn check_apart(records: Option<usize>, versions: Option<usize>) -> Result<()> {
    match versions.is_some() && versions == records {
        true => Err(Error::usage(
            "the `version` must be in a column other than the records'",
        )),
        false => Ok(()),
    }
}

/// Refuses settings that contradict each other.
pub fn check_settings(
    opening: &Opening,
    has_column: bool,
    versioning: Option<&Versioning>,
    verify_sql: &[String],
) -> Result<()> {
    if opening.access == Access::Each && !verify_sql.is_empty() {
        return Err(Error::usage(
            "`verify_sql` checks a whole migration before it is committed, which \
             `commit = \"each\"` rules out; remove one of the two",
        ));
    }
    if !has_column && matches!(versioning.map(|v| &*v.form), Some(Form::Header(_))) {
        return Err(Error::usage(
            "a row has no `header`; add `column`, naming the column that holds the records",
        ));
    }
    Ok(())
}

/// For a store that joins the transaction of another.
pub fn check_same_commit(others_commit_each: bool, opening: &Opening) -> Result<()> {
    match others_commit_each == (opening.access == Access::Each) {
        true => Ok(()),
        false => Err(Error::usage(
            "it shares its database with a store that commits in another way; \
             give both the same `commit`, or migrate them one at a time",
        )),
    }
}

pub fn check_operation(operation: &Operation) -> Result<(), &'static str> {
    match operation {
        Operation::Sql { .. } => Ok(()),
        _ => Err("it is for a folder"),
    }
}

pub fn within_a_transaction() -> Error {
    Error::usage("the connection is within a transaction; finish that first")
}

/// Under `commit = "each"`.
pub fn changed_meanwhile(change: &str, table: &str) -> Error {
    Error::storage(format!(
        "during the run, another process {change} `{table}`; run again to migrate the rest"
    ))
}

pub const NOT_A_QUERY: &str = "it must be a query that changes nothing";
pub const NOT_UTF8: &str = "the column holds text, and the result is not UTF-8";
pub const SWALLOWED: &str = "a trigger swallowed the change; \"skip\" that trigger";
pub const TRIGGER_WRITES: &str =
    "a trigger would write records of this table too; \"skip\" that trigger";

pub fn foreign_key_action(child: &str) -> String {
    format!(
        "a foreign key action would change rows of `{child}`, which no rollback could restore; \
         change or delete those rows first"
    )
}

pub fn wrong_verify_sql(sql: &str, problem: impl Display) -> Error {
    Error::usage(format!(
        "the `verify_sql` entry \"{sql}\" is wrong: {problem}"
    ))
}

/// Takes the first rows that a `verify_sql` entry returned.
pub fn expect_no_rows(sql: &str, rows: &[String]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    Err(ErrorKind::Verification {
        problem: format!("\"{sql}\" must return no rows after the migration, and returned"),
        output: rows.join("\n"),
        suspects: Vec::new(),
    }
    .into())
}
