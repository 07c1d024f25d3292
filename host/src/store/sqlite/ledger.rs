//! The stamp and the history, in tables of the database itself.

use rusqlite::{Connection, params};

use super::table::{Table, rows};
use crate::error::{Cannot, Result};
use crate::history::{Attempt, Stamp};

pub fn create_tables(connection: &Connection) -> Result<()> {
    let sql = "
        CREATE TABLE IF NOT EXISTS main.upcaster_stamps (
          table_name TEXT COLLATE NOCASE, column_name TEXT COLLATE NOCASE, stamp TEXT NOT NULL,
          PRIMARY KEY (table_name, column_name)) WITHOUT ROWID;
        CREATE TABLE IF NOT EXISTS main.upcaster_history (
          table_name TEXT COLLATE NOCASE, column_name TEXT COLLATE NOCASE, number INTEGER,
          attempt TEXT NOT NULL, PRIMARY KEY (table_name, column_name, number)) WITHOUT ROWID";
    connection
        .execute_batch(sql)
        .cannot("create upcaster's tables")
}

pub fn stamp(connection: &Connection, table: &Table) -> Result<Option<Stamp>> {
    let stamp = entries(connection, table, "upcaster_stamps", "stamp", "")?.pop();
    stamp.map(|text| Stamp::from_json(&text)).transpose()
}

pub fn history(connection: &Connection, table: &Table) -> Result<Vec<Attempt>> {
    let history = entries(
        connection,
        table,
        "upcaster_history",
        "attempt",
        "ORDER BY number",
    )?;
    history
        .iter()
        .map(|text| Attempt::from_json(text))
        .collect()
}

fn entries(
    connection: &Connection,
    table: &Table,
    ledger: &str,
    column: &str,
    order: &str,
) -> Result<Vec<Vec<u8>>> {
    let exists = "SELECT 1 FROM main.sqlite_master WHERE name = ?1";
    if rows(connection, exists, [ledger], |_| Ok(()))?.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "SELECT {column} FROM main.{ledger} WHERE table_name = ?1 AND column_name = ?2 {order}"
    );
    let store = [&*table.name, table.column_name()];
    rows(connection, &sql, store, |row| {
        Ok(row.get_ref(0)?.as_bytes()?.to_vec())
    })
}

pub fn record(
    connection: &Connection,
    table: &Table,
    attempt: &Attempt,
    stamp: Option<&Stamp>,
) -> Result<()> {
    create_tables(connection)?;
    let (name, column) = (&*table.name, table.column_name());
    let entry = params![name, column, attempt.number as i64, attempt.to_json()];
    (connection.execute(
        "INSERT OR REPLACE INTO main.upcaster_history VALUES (?1, ?2, ?3, ?4)",
        entry,
    ))
    .cannot("write the history")?;
    if let Some(stamp) = stamp {
        let sql = "INSERT OR REPLACE INTO main.upcaster_stamps VALUES (?1, ?2, ?3)";
        (connection.execute(sql, [name, column, &stamp.to_json()])).cannot("write the stamp")?;
    }
    Ok(())
}
