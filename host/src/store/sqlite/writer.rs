//! Changes rows in place, and makes sure that the database did just what it was told.

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Statement};

use super::guards;
use super::session::Session;
use super::table::{Table, quote};
use super::values::{
    Saved, as_record, bind_address, class, from_record, is_utf8, push_literal, unframe,
};
use crate::batch::{Change, Changes, Record};
use crate::error::{Cannot, Result};
use crate::history::{damaged, encode};
use crate::store::Receipt;
use crate::text::{list, shorten};

/// Why one row was not written.
enum Problem {
    Database(rusqlite::Error),
    Rejected(String),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

pub struct Writer<'a> {
    session: &'a Session<'a>,
    table: &'a Table,
    /// Runs before each write, if triggers fire.
    allow: Option<Statement<'a>>,
    converts_numbers: bool,
    update: Statement<'a>,
    select: Statement<'a>,
}

/// `OR ABORT` stops a schema's `ON CONFLICT REPLACE` from deleting another row. It also overrides
/// the statements of triggers, so it is used only where it is needed.
fn policy(table: &Table) -> &'static str {
    if table.has_conflict_clause {
        "OR ABORT"
    } else {
        ""
    }
}

impl<'a> Writer<'a> {
    pub fn new(session: &'a Session<'a>, table: &'a Table, triggers_fire: bool) -> Result<Self> {
        let (name, column, row) = (table.sql(), quote(&table.column().name), table.at_address());
        let (policy, value) = (policy(table), table.address.len() + 1);
        let set = (table.written().zip(value..))
            .map(|(column, n)| format!("{} = ?{n}", quote(&column.name)));
        let update = format!("UPDATE {policy} {name} SET {} WHERE {row}", list(set));
        let select = format!("SELECT {column} FROM {name} WHERE {row}");
        let prepare =
            |sql: &str| (session.prepare(sql)).cannot(format_args!("update `{}`", table.name));
        Ok(Self {
            session,
            table,
            allow: triggers_fire
                .then(|| prepare(guards::ALLOW_ONE))
                .transpose()?,
            converts_numbers: !table.column().is_text(),
            update: prepare(&update)?,
            select: prepare(&select)?,
        })
    }

    pub fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        for (place, (record, change)) in changes.iter().enumerate() {
            let written = match change {
                Change::Keep => continue,
                Change::Replace { body, tag } => self.replace(record, body, tag),
                Change::Drop => self.delete(record).map(|row| receipt.dropped(place, row)),
            };
            if let Err(problem) = written {
                receipt.reject(place, explain(self.session, record.key, problem)?);
            }
        }
        Ok(())
    }

    fn replace(&mut self, record: Record, mut body: &[u8], class: u8) -> Result<(), Problem> {
        let parts = self.table.address.len();
        if self.table.version_column().is_some() {
            let Some((class, version, rest)) = unframe(body) else {
                return rejected("its version is damaged");
            };
            self.update
                .raw_bind_parameter(parts + 2, from_record(class, &version))?;
            body = rest;
        }
        let value = from_record(class, body);
        if !matches!(class, class::BLOB | class::INVALID_TEXT) && !is_utf8(body) {
            return rejected("the column holds text, and the result is not UTF-8");
        }

        bind_address(&mut self.update, record.address, parts)?;
        self.update.raw_bind_parameter(parts + 1, value)?;
        execute(&mut self.allow, &mut self.update)?;

        let may_convert = matches!(value, ValueRef::Integer(_) | ValueRef::Real(_))
            || (self.converts_numbers && class != class::BLOB && may_be_number(body));
        if may_convert && let Some(stored) = self.differs(record.address, body)? {
            let body = shorten(String::from_utf8_lossy(body).into_owned(), 80);
            return rejected(format!(
                "the database would store {body} as {stored}, because of the column's type"
            ));
        }
        Ok(())
    }

    /// What the row holds, unless that is `expected`.
    fn differs(&mut self, address: &[u8], expected: &[u8]) -> rusqlite::Result<Option<String>> {
        bind_address(&mut self.select, address, self.table.address.len())?;
        let mut rows = self.select.raw_query();
        let stored = rows
            .next()?
            .map_or(Ok(ValueRef::Null), |row| row.get_ref(0))?;
        if stored != ValueRef::Null && as_record(stored).1 == expected {
            return Ok(None);
        }
        let mut shown = String::new();
        push_literal(&mut shown, stored);
        Ok(Some(shorten(shown, 80)))
    }

    /// Returns the whole row, as a JSON list of names and values.
    fn delete(&mut self, record: Record) -> Result<String, Problem> {
        let (session, table) = (self.session, self.table);
        let stored = table.columns.iter().filter(|column| !column.generated);
        let names = table
            .hidden_rowid
            .into_iter()
            .chain(stored.map(|column| &*column.name));
        let columns: Vec<_> = names.clone().map(quote).collect();
        let at_row = |action: String| -> rusqlite::Result<_> {
            let sql = format!("{action} FROM {} WHERE {}", table.sql(), table.at_address());
            let mut statement = session.prepare(&sql)?;
            bind_address(&mut statement, record.address, table.address.len())?;
            Ok(statement)
        };
        let mut saved = Vec::new();
        if let Some(row) = at_row(format!("SELECT {}", columns.join(", ")))?
            .raw_query()
            .next()?
        {
            for (place, name) in names.enumerate() {
                saved.push((name, Saved::new(row.get_ref(place)?)));
            }
        }
        execute(&mut self.allow, &mut at_row("DELETE".to_owned())?)?;
        Ok(encode(&saved))
    }

    /// Returns the cause if the database will not have the row.
    pub fn reinsert(&mut self, key: &str, row: &str) -> Result<Option<String>> {
        let row = serde_json::from_str(row).map_err(|error| damaged("the originals", error))?;
        let problem = self.insert(row).err();
        problem
            .map(|problem| explain(self.session, key, problem))
            .transpose()
    }

    fn insert(&mut self, mut row: Vec<(String, Saved)>) -> Result<(), Problem> {
        // Where there is a primary key, the rowid means nothing, and may have been reused.
        if let (Some(name), Some((_, Saved::Integer(rowid)))) =
            (self.table.hidden_rowid, row.first())
            && self.table.primary_key().next().is_some()
            && self.select.exists([rowid])?
        {
            row.retain(|(column, _)| column != name);
        }
        let columns: Vec<_> = row.iter().map(|(name, _)| quote(name)).collect();
        let mut statement = self.session.prepare(&format!(
            "INSERT {} INTO {} ({}) VALUES ({})",
            policy(self.table),
            self.table.sql(),
            columns.join(", "),
            vec!["?"; row.len()].join(", ")
        ))?;
        for (parameter, (_, value)) in (1..).zip(row) {
            let Some((class, body)) = value.into_record() else {
                return rejected("its saved row is damaged");
            };
            statement.raw_bind_parameter(parameter, from_record(class, &body))?;
        }
        execute(&mut self.allow, &mut statement)
    }
}

fn rejected(cause: impl Into<String>) -> Result<(), Problem> {
    Err(Problem::Rejected(cause.into()))
}

/// Runs a statement that must change exactly one row.
fn execute(allow: &mut Option<Statement>, statement: &mut Statement) -> Result<(), Problem> {
    allow.as_mut().map(Statement::raw_execute).transpose()?;
    match statement.raw_execute()? {
        1 => Ok(()),
        _ => rejected("a trigger swallowed the change; \"skip\" that trigger"),
    }
}

fn may_be_number(text: &[u8]) -> bool {
    matches!(
        text.trim_ascii_start(),
        [b'0'..=b'9' | b'+' | b'-' | b'.', ..]
    )
}

/// The cause, if the problem is one row's. Any other ends the run.
fn explain(session: &Session, key: &str, problem: Problem) -> Result<String> {
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch, Unknown};
    let error = match problem {
        Problem::Rejected(cause) => return Ok(cause),
        Problem::Database(error) => error,
    };
    match error.sqlite_error_code() {
        // `Unknown` is SQLite's plain error, as from malformed JSON under an index.
        Some(ConstraintViolation | TooBig | TypeMismatch | Unknown)
            if session.check_open().is_ok() =>
        {
            Ok(format!("the database refused it: {error}"))
        }
        _ => Err(error).cannot(format_args!("write the row {key}")),
    }
}
