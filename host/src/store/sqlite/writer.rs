//! Changes rows in place, and makes sure that the database did just what it was told.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Statement};

use super::session::Session;
use super::stretch::Stretch;
use super::table::{Form, Table, quote};
use super::values::{
    Held, Saved, address_parts, as_record, bind_address, class, from_record, is_same_number,
    is_utf8, push_literal, unframe,
};
use super::{guards, image};
use crate::batch::{Change, Changes, Record};
use crate::error::{Cannot, Result};
use crate::history::{damaged, encode};
use crate::store::Receipt;
use crate::store::sql::row::{self, LeftOut};
use crate::store::sql::{NOT_UTF8, SWALLOWED};
use crate::text::{list, shorten};

/// How many sets of columns keep their prepared statements.
const MOST_STATEMENTS: usize = 64;

/// A change, with its record and its place.
type Placed<'c> = (usize, (Record<'c>, Change<'c>));

/// Why one row was not written.
enum Problem {
    Database(rusqlite::Error),
    Rejected(String),
    /// No row could be.
    Table(rusqlite::Error),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self::Rejected(cause)
    }
}

pub struct Writer<'a> {
    session: &'a Session<'a>,
    table: &'a Table,
    form: Form,
    /// Runs before each write, if triggers fire.
    allow: Option<Statement<'a>>,
    /// Absent if no SQL step could yet drop those columns.
    left_out: Option<&'a mut LeftOut>,
    /// By the places of the columns that they set.
    updates: Vec<(Vec<usize>, Statement<'a>)>,
    /// By the place of the column that they read.
    selects: BTreeMap<usize, Statement<'a>>,
}

impl<'a> Writer<'a> {
    pub fn new(
        session: &'a Session<'a>,
        table: &'a Table,
        form: Form,
        triggers_fire: bool,
        left_out: Option<&'a mut LeftOut>,
    ) -> Result<Self> {
        let allow = triggers_fire.then(|| session.prepare(guards::ALLOW_ONE));
        Ok(Self {
            session,
            table,
            form,
            allow: allow.transpose().cannot("watch the triggers")?,
            left_out,
            updates: Vec::new(),
            selects: BTreeMap::new(),
        })
    }

    pub fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        // With SQL steps, a pass may rewrite pages that a savepoint would then have to copy.
        let is_plain = self.allow.is_none() && self.left_out.is_none();
        if !is_plain || !matches!(self.form, Form::Column(_)) || !Stretch::suits(self.table) {
            return self.write_singly(changes.iter().enumerate(), receipt);
        }
        let rows = changes.outcomes.states.len();
        let mut stretch = Stretch::with_room(rows, changes.outcomes.bodies.len());
        let mut waiting = Vec::with_capacity(rows);
        for (place, (record, change)) in changes.iter().enumerate() {
            let is_added = self.add_to(&mut stretch, record, change).is_some();
            if is_added {
                waiting.push((place, (record, change)));
            } else {
                self.write_stretch(mem::take(&mut stretch), waiting.drain(..), receipt)?;
                self.write_singly([(place, (record, change))], receipt)?;
            }
        }
        self.write_stretch(stretch, waiting, receipt)
    }

    /// Adds a change only if nothing about it needs checking afterwards.
    fn add_to(&self, stretch: &mut Stretch, record: Record, change: Change) -> Option<()> {
        let (Form::Column(place), Change::Replace { body, tag }) = (self.form, change) else {
            return None;
        };
        let ValueRef::Integer(address) = address_parts(record.address).next()? else {
            return None;
        };
        let (version, body) = match self.table.versions {
            None => (None, body),
            Some(_) => unframe(body).map(|(version, body)| (Some(version), body))?,
        };
        let may_convert = self.table.columns[place].may_convert(from_record(tag, body));
        (suits_class(tag, body) && !may_convert).then(|| stretch.push(address, tag, body, version))
    }

    fn write_stretch<'c>(
        &mut self,
        stretch: Stretch,
        rows: impl IntoIterator<Item = Placed<'c>>,
        receipt: &mut Receipt,
    ) -> Result<()> {
        let written = stretch.write(self.session, self.table);
        match written.cannot(format_args!("write `{}`", self.table.name))? {
            true => Ok(()),
            false => self.write_singly(rows, receipt),
        }
    }

    fn write_singly<'c>(
        &mut self,
        rows: impl IntoIterator<Item = Placed<'c>>,
        receipt: &mut Receipt,
    ) -> Result<()> {
        // Where the others are committed all the same, a rejected write must leave no trace.
        let (session, alone) = (self.session, self.session.commits_each());
        let savepoint = |action| match alone {
            true => {
                (session.execute_batch(&format!("{action} upcaster_row"))).cannot("write a row")
            }
            false => Ok(()),
        };
        for (place, (record, change)) in rows {
            if change == Change::Keep {
                continue;
            }
            savepoint("SAVEPOINT")?;
            let written = match change {
                Change::Replace { body, tag } => self.replace(record, body, tag),
                _ => self.delete(record).map(|row| receipt.dropped(place, row)),
            };
            if let Err(problem) = written {
                receipt.reject(place, explain(session, record.key, problem)?);
                savepoint("ROLLBACK TO")?;
            }
            savepoint("RELEASE")?;
        }
        Ok(())
    }

    fn replace(&mut self, record: Record, body: &[u8], tag: u8) -> Result<(), Problem> {
        if self.form == Form::Image {
            let wanted = body.get(tag.into()..).unwrap_or_default();
            let edits = image::edits(self.table, record.body, wanted)?;
            return self.update(record.address, edits.iter().copied());
        }
        let (version, old, body) = match self.table.versions {
            None => (None, record.body, body),
            Some(place) => match unframe(record.body).zip(unframe(body)) {
                Some(((_, old), (version, body))) => (Some((place, version)), old, body),
                None => return rejected("its version is damaged"),
            },
        };
        match self.form {
            Form::Column(place) => self.replace_column(record.address, place, body, tag, &version),
            _ => self.replace_row(
                Record {
                    body: old,
                    ..record
                },
                body,
                &version,
            ),
        }
    }

    fn replace_column(
        &mut self,
        address: &[u8],
        place: usize,
        body: &[u8],
        class: u8,
        version: &Option<(usize, Held)>,
    ) -> Result<(), Problem> {
        if !suits_class(class, body) {
            return rejected(NOT_UTF8);
        }
        let value = from_record(class, body);
        self.update(
            address,
            [(place, value)]
                .into_iter()
                .chain(version.iter().map(borrow)),
        )?;
        let is_exact = |stored: ValueRef| stored != ValueRef::Null && as_record(stored).1 == body;
        let Some(stored) = self.converted(address, place, value, is_exact)? else {
            return Ok(());
        };
        let body = shorten(String::from_utf8_lossy(body).into_owned(), 80);
        rejected(format!(
            "the database would store {body} as {stored}, because of the column's type"
        ))
    }

    fn replace_row(
        &mut self,
        record: Record,
        body: &[u8],
        version: &Option<(usize, Held)>,
    ) -> Result<(), Problem> {
        let table = self.table;
        let edits = row::edits(table, record.body, body)?;
        edits.note_left_out(record.key, self.left_out.as_deref_mut())?;
        self.update(
            record.address,
            edits.changed.iter().chain(version).map(borrow),
        )?;
        for (place, value) in edits.changed.iter().map(borrow) {
            let is_exact = |stored: ValueRef| stored == value || is_same_number(stored, value);
            if let Some(stored) = self.converted(record.address, place, value, is_exact)? {
                return rejected(format!(
                    "the database would store {} as {stored}, because of the type of `{}`",
                    shown(value),
                    table.columns[place].name
                ));
            }
        }
        Ok(())
    }

    /// Sets the columns at these places.
    fn update<'v>(
        &mut self,
        address: &[u8],
        values: impl Iterator<Item = (usize, ValueRef<'v>)> + Clone,
    ) -> Result<(), Problem> {
        let (table, places) = (self.table, values.clone().map(|(place, _)| place));
        let first = table.address.len() + 1;
        if places.clone().next().is_none() {
            return Ok(());
        }
        let mut known = self.updates.iter();
        let found = match known.position(|(set, _)| places.clone().eq(set.iter().copied())) {
            Some(found) => found,
            None => {
                let set = (places.clone().zip(first..))
                    .map(|(place, n)| format!("{} = ?{n}", quote(&table.columns[place].name)));
                let (name, row) = (table.sql(), table.at_address());
                let sql = format!(
                    "UPDATE {} {name} SET {} WHERE {row}",
                    table.policy(),
                    list(set)
                );
                let statement = self.session.prepare(&sql).map_err(Problem::Table)?;
                self.updates.truncate(MOST_STATEMENTS - 1);
                self.updates.push((places.collect(), statement));
                self.updates.len() - 1
            }
        };
        let statement = &mut self.updates[found].1;
        bind_address(statement, address, table.address.len())?;
        for (parameter, (_, value)) in (first..).zip(values) {
            statement.raw_bind_parameter(parameter, value)?;
        }
        execute(&mut self.allow, statement)
    }

    /// What the column's affinity made of a value that was just written, unless that is exact.
    fn converted(
        &mut self,
        address: &[u8],
        place: usize,
        value: ValueRef,
        is_exact: impl Fn(ValueRef) -> bool,
    ) -> rusqlite::Result<Option<String>> {
        let (table, column) = (self.table, &self.table.columns[place]);
        if !column.may_convert(value) {
            return Ok(None);
        }
        let select = match self.selects.entry(place) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(
                self.session
                    .prepare(&at_row(table, &format!("SELECT {}", quote(&column.name))))?,
            ),
        };
        bind_address(select, address, table.address.len())?;
        let mut rows = select.raw_query();
        let stored = rows
            .next()?
            .map_or(Ok(ValueRef::Null), |row| row.get_ref(0))?;
        Ok((!is_exact(stored)).then(|| shown(stored)))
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
            let mut statement = session.prepare(&at_row(table, &action))?;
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
            && (self.session.prepare(&at_row(self.table, "SELECT 1"))?).exists([rowid])?
        {
            row.retain(|(column, _)| column != name);
        }
        let columns: Vec<_> = row.iter().map(|(name, _)| quote(name)).collect();
        let mut statement = self.session.prepare(&format!(
            "INSERT {} INTO {} ({}) VALUES ({})",
            self.table.policy(),
            self.table.sql(),
            columns.join(", "),
            vec!["?"; row.len()].join(", ")
        ))?;
        for (parameter, (_, value)) in (1..).zip(row) {
            let Some(value) = value.into_held() else {
                return rejected("its saved row is damaged");
            };
            statement.raw_bind_parameter(parameter, value.as_ref())?;
        }
        execute(&mut self.allow, &mut statement)
    }
}

fn suits_class(class: u8, body: &[u8]) -> bool {
    matches!(class, class::BLOB | class::INVALID_TEXT) || is_utf8(body)
}

fn rejected(cause: impl Into<String>) -> Result<(), Problem> {
    Err(Problem::Rejected(cause.into()))
}

/// Runs a statement that must change exactly one row.
fn execute(allow: &mut Option<Statement>, statement: &mut Statement) -> Result<(), Problem> {
    allow.as_mut().map(Statement::raw_execute).transpose()?;
    match statement.raw_execute()? {
        1 => Ok(()),
        _ => rejected(SWALLOWED),
    }
}

/// A statement about the row whose address is bound.
fn at_row(table: &Table, action: &str) -> String {
    format!("{action} FROM {} WHERE {}", table.sql(), table.at_address())
}

fn borrow((place, value): &(usize, Held)) -> (usize, ValueRef<'_>) {
    (*place, value.as_ref())
}

fn shown(value: ValueRef) -> String {
    let mut literal = String::new();
    push_literal(&mut literal, value);
    shorten(literal, 80)
}

/// The cause, if the problem is one row's. Any other ends the run.
fn explain(session: &Session, key: &str, problem: Problem) -> Result<String> {
    let error = match problem {
        Problem::Rejected(cause) => return Ok(cause),
        Problem::Table(error) => return Err(error).cannot("update the table"),
        Problem::Database(error) => error,
    };
    match may_concern_one_row(&error) && session.check_open().is_ok() {
        true => Ok(format!("the database refused it: {error}")),
        false => Err(error).cannot(format_args!("write the row {key}")),
    }
}

pub fn may_concern_one_row(error: &rusqlite::Error) -> bool {
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch, Unknown};
    // `Unknown` is SQLite's plain error, as from malformed JSON under an index.
    matches!(
        error.sqlite_error_code(),
        Some(ConstraintViolation | TooBig | TypeMismatch | Unknown)
    )
}
