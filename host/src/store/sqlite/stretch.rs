//! Writes a stretch of neighbouring rows with one statement, which spares SQLite a search for each.
//!
//! It is only a short cut. Whatever goes wrong with it is undone, and left for the writer to find
//! again row by row.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, Error, Result};

use super::table::{Table, quote};
use super::values::{Held, from_record};
use super::writer::may_concern_one_row;

/// Fewer rows do not repay setting up.
const LEAST_ROWS: usize = 48;

/// Gives the statement each row's record and version.
const FUNCTION: &str = "upcaster_new";

/// New records for rows that follow each other, apart from any whose record is `NULL`.
#[derive(Default)]
pub struct Stretch {
    bodies: Vec<u8>,
    rows: Vec<Row>,
}

struct Row {
    address: i64,
    body: Range<usize>,
    class: u8,
    version: Option<Held>,
}

/// One of a row's two values.
struct Value {
    stretch: Arc<Stretch>,
    row: usize,
    is_version: bool,
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> Result<()> {
        let row = &self.stretch.rows[self.row];
        match row.version.as_ref().filter(|_| self.is_version) {
            Some(version) => version.as_ref().to_sql(to),
            None => from_record(row.class, &self.stretch.bodies[row.body.clone()]).to_sql(to),
        }
    }
}

impl Stretch {
    /// Whether a table's rows can be written this way, as far as their addresses are integers.
    pub fn suits(table: &Table) -> bool {
        matches!(&table.address[..], [part] if !part.descending)
    }

    pub fn with_room(rows: usize, bytes: usize) -> Self {
        Self {
            bodies: Vec::with_capacity(bytes),
            rows: Vec::with_capacity(rows),
        }
    }

    pub fn push(&mut self, address: i64, class: u8, body: &[u8], version: Option<Held>) {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.rows.push(Row {
            address,
            body: start..self.bodies.len(),
            class,
            version,
        });
    }

    /// Writes all of the rows and returns true, or none and returns false. An error ends the run.
    pub fn write(self, connection: &Connection, table: &Table) -> Result<bool> {
        let count = self.rows.len();
        if count < LEAST_ROWS {
            return Ok(false);
        }
        let ends = [0, count - 1].map(|row| self.rows[row].address);
        let (address, record) = (&table.address[0].sql, quote(table.column_name()));
        let (policy, name) = (table.policy(), table.sql());
        let version = (table.version_column())
            .map(|column| format!(", {} = {FUNCTION}({address}, 1)", quote(&column.name)));
        let sql = format!(
            "UPDATE {policy} {name} SET {record} = {FUNCTION}({address}){} \
             WHERE {address} BETWEEN ?1 AND ?2 AND +{record} IS NOT NULL",
            version.unwrap_or_default()
        );
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY;
        connection.create_scalar_function(FUNCTION, -1, flags, self.into_function())?;
        let written = connection.execute_batch("SAVEPOINT upcaster_stretch");
        let written = written.and_then(|()| match connection.execute(&sql, ends) {
            Ok(changed) if changed == count => Ok(true),
            Err(error) if connection.is_autocommit() || !may_concern_one_row(&error) => Err(error),
            _ => (connection.execute_batch("ROLLBACK TO upcaster_stretch")).map(|()| false),
        });
        connection.remove_function(FUNCTION, -1)?;
        written.and_then(|all| (connection.execute_batch("RELEASE upcaster_stretch")).map(|()| all))
    }

    fn into_function(self) -> impl Fn(&mut Context) -> Result<Value> {
        let (stretch, current) = (Arc::new(self), Cell::new(0));
        move |call| {
            let is_at = |row: &usize| {
                let address = stretch.rows.get(*row).map(|row| row.address);
                address.map(ValueRef::Integer) == Some(call.get_raw(0))
            };
            let row = [current.get() + 1, current.get()].into_iter().find(is_at);
            current.set(row.ok_or(Error::QueryReturnedNoRows)?);
            Ok(Value {
                stretch: Arc::clone(&stretch),
                row: current.get(),
                is_version: call.len() > 1,
            })
        }
    }
}
