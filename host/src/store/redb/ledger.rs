//! The stamp and the history, in tables of the database itself.

use redb::{Error, ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction};

use crate::history::{Attempt, Stamp};

/// How the names of upcaster's own tables begin.
pub const PREFIX: &str = "upcaster_";

const STAMPS: TableDefinition<&str, &str> = TableDefinition::new("upcaster_stamps");
const HISTORY: TableDefinition<(&str, u64), &str> = TableDefinition::new("upcaster_history");

pub fn stamp(snapshot: &ReadTransaction, table: &str) -> Result<Option<String>, Error> {
    match snapshot.open_table(STAMPS) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        stamps => Ok(stamps?.get(table)?.map(|stamp| stamp.value().to_owned())),
    }
}

pub fn history(snapshot: &ReadTransaction, table: &str) -> Result<Vec<String>, Error> {
    match snapshot.open_table(HISTORY) {
        Err(TableError::TableDoesNotExist(_)) => Ok(Vec::new()),
        history => (history?.range((table, 0)..=(table, u64::MAX))?)
            .map(|entry| Ok(entry?.1.value().to_owned()))
            .collect(),
    }
}

pub fn record(
    writer: &WriteTransaction,
    table: &str,
    attempt: &Attempt,
    stamp: Option<&Stamp>,
) -> Result<(), Error> {
    (writer.open_table(HISTORY)?).insert((table, attempt.number), &*attempt.to_json())?;
    if let Some(stamp) = stamp {
        (writer.open_table(STAMPS)?).insert(table, &*stamp.to_json())?;
    }
    Ok(())
}
