//! Reads a table in the order that it is stored, a page at a time.
//!
//! No query stays open between pages, because it is undefined whether one sees later updates.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};

use super::table::{Form, Table, quote};
use super::values::{as_record, bind_address, class, frame, push_address_part, push_literal};
use super::{image, row};
use crate::batch::{Batch, Record};
use crate::text::list;

/// The first version with `octet_length`, which does not load the value.
const OCTET_LENGTH: i32 = 3_043_000;

pub struct Scan {
    pub form: Form,
    /// The address of the last row that was read; empty before the first.
    last: Vec<u8>,
    key: String,
    row: Vec<u8>,
    framed: Vec<u8>,
}

impl Scan {
    pub fn new(form: Form) -> Self {
        Self {
            form,
            last: Vec::new(),
            key: String::new(),
            row: Vec::new(),
            framed: Vec::new(),
        }
    }

    pub fn read(
        &mut self,
        connection: &Connection,
        table: &Table,
        batch: &mut Batch,
    ) -> rusqlite::Result<()> {
        // After (a, b) come the rows with that a and a later b, and then those with a later a.
        // Each of these is one range of the index, whichever way each column is sorted.
        let parts = if self.last.is_empty() {
            0..=0
        } else {
            1..=table.address.len()
        };
        for parts in parts.rev() {
            let sql = self.query(table, batch.record_limit(), &after(table, parts));
            let mut statement = connection.prepare(&sql)?;
            bind_address(&mut statement, &self.last, parts)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                self.add(table, row, batch)?;
                if batch.is_full() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub fn has_begun(&self) -> bool {
        !self.last.is_empty()
    }

    /// Adds each of these records as it is now, unless it is gone.
    pub fn read_again(
        &mut self,
        connection: &Connection,
        table: &Table,
        records: &[Record],
        batch: &mut Batch,
    ) -> rusqlite::Result<()> {
        let sql = self.query(table, batch.record_limit(), &table.at_address());
        let mut statement = connection.prepare(&sql)?;
        for record in records {
            bind_address(&mut statement, record.address, table.address.len())?;
            match statement.raw_query().next()? {
                Some(row) if row.get(HAS_RECORD)? => self.add(table, row, batch)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, table: &Table, row: &Row, batch: &mut Batch) -> rusqlite::Result<()> {
        self.last.clear();
        for part in 0..table.address.len() {
            push_address_part(&mut self.last, row.get_ref(FIRST_ADDRESS_COLUMN + part)?);
        }
        self.write_key(table, row)?;
        let first = FIRST_ADDRESS_COLUMN
            + table.address.len()
            + table
                .hidden_rowid
                .map_or(0, |_| table.primary_key().count());
        let values = (first..).map_while(|place| row.get_ref(place).ok());
        self.row.clear();
        let (tag, body) = match self.form {
            Form::Column(_) => match as_record(row.get_ref(first)?) {
                (class::NULL, _) => {
                    match row.get(HAS_RECORD)? {
                        true => batch.push_too_large(&self.key),
                        false => batch.skip(&self.key),
                    }
                    return Ok(());
                }
                record => record,
            },
            Form::Row => match row::write(table, values, &mut self.row) {
                Ok(()) => (class::TEXT, self.row.as_slice().into()),
                Err(cause) => {
                    batch.push_unreadable(&self.key, cause);
                    return Ok(());
                }
            },
            Form::Image => (
                image::write(table, values, &mut self.row),
                self.row.as_slice().into(),
            ),
        };
        batch.push(Record {
            key: &self.key,
            body: match table.version_column().filter(|_| self.form != Form::Image) {
                Some(column) => frame(
                    column.as_written(row.get_ref(VERSION)?),
                    &body,
                    &mut self.framed,
                ),
                None => &body,
            },
            address: &self.last,
            tag,
        });
        Ok(())
    }

    /// A record in a column is not loaded if it is larger than `limit`.
    fn query(&self, table: &Table, limit: usize, condition: &str) -> String {
        let (has_record, values): (_, Vec<_>) = match self.form {
            Form::Column(_) => {
                let record = quote(table.column_name());
                let length = length_in_bytes(&record);
                let value = format!("CASE WHEN {length} <= {limit} THEN {record} END");
                (format!("{record} IS NOT NULL"), vec![value])
            }
            Form::Row => (
                "1".into(),
                table.members().map(|(_, c)| quote(&c.name)).collect(),
            ),
            Form::Image => ("1".into(), table.stored().map(quote).collect()),
        };
        let version = (table.version_column()).map_or("NULL".into(), |column| quote(&column.name));
        let columns = list(
            [has_record, version]
                .into_iter()
                .chain(locators(table))
                .chain(values),
        );
        format!("SELECT {columns} FROM {} WHERE {condition}", table.sql())
    }

    /// The primary key, or else the rowid. A lone integer or text stands bare; anything else is
    /// a list of SQL literals, so that no two rows have the same key.
    fn write_key(&mut self, table: &Table, row: &Row) -> rusqlite::Result<()> {
        let width = table.primary_key().count();
        let first = FIRST_ADDRESS_COLUMN + usize::from(table.hidden_rowid.is_some() && width > 0);
        let is_text = || table.primary_key().all(|column| column.is_text());
        self.key.clear();
        match row.get_ref(first)? {
            number @ ValueRef::Integer(_) if width <= 1 => push_literal(&mut self.key, number),
            ValueRef::Text(bytes)
                if width == 1
                    && is_text()
                    && !bytes.starts_with(b"(")
                    && let Ok(text) = str::from_utf8(bytes) =>
            {
                self.key.push_str(text);
            }
            _ => {
                let mut has_null = false;
                for part in 0..width {
                    let value = row.get_ref(first + part)?;
                    self.key.push_str(if part == 0 { "(" } else { ", " });
                    push_literal(&mut self.key, value);
                    has_null |= value == ValueRef::Null;
                }
                // SQLite lets any number of rows have NULL in a primary key.
                if has_null {
                    self.key.push_str(", rowid ");
                    push_literal(&mut self.key, row.get_ref(FIRST_ADDRESS_COLUMN)?);
                }
                self.key.push(')');
            }
        }
        Ok(())
    }
}

/// SQL for the size of a column's value.
pub fn length_in_bytes(column: &str) -> String {
    match rusqlite::version_number() {
        OCTET_LENGTH.. => format!("octet_length({column})"),
        _ => format!("length(CAST({column} AS BLOB))"),
    }
}

/// The first columns of a query. After them come the [`locators`], and then the record's values.
const HAS_RECORD: usize = 0;
const VERSION: usize = 1;
const FIRST_ADDRESS_COLUMN: usize = 2;

/// A row's address, and then its primary key if that is something else.
fn locators(table: &Table) -> impl Iterator<Item = String> {
    let key = table.primary_key().filter(|_| table.hidden_rowid.is_some());
    (table.address.iter().map(|part| part.sql.clone())).chain(key.map(|column| quote(&column.name)))
}

/// The rows that match the last address in its first `parts - 1` parts and are past it in the next.
fn after(table: &Table, parts: usize) -> String {
    let mut conditions = vec!["1".to_owned()];
    let mut order = Vec::new();
    for (n, part) in (1..).zip(&table.address) {
        let (past, direction) = if part.descending {
            ("<", "DESC")
        } else {
            (">", "ASC")
        };
        if n <= parts {
            let operator = if n < parts { "=" } else { past };
            conditions.push(format!("{} {operator} ?{n}", part.sql));
        }
        if n >= parts {
            order.push(format!("{} {direction}", part.sql));
        }
    }
    format!("{} ORDER BY {}", conditions.join(" AND "), order.join(", "))
}
