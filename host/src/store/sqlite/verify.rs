//! The user's `verify_sql`: queries that must find nothing in the migrated database.

use rusqlite::{Connection, Statement};

use super::values::push_literal;
use crate::error::{Cannot, Result};
use crate::report::SHOWN;
use crate::store::sql::{NOT_A_QUERY, expect_no_rows, wrong_verify_sql};
use crate::text::shorten;

/// Only a query will do: SQLite counts `COMMIT` and `ATTACH` as read-only too, but they
/// return no columns.
pub fn prepare<'c>(connection: &'c Connection, sql: &str) -> Result<Statement<'c>> {
    match connection.prepare(sql) {
        Ok(query) if query.readonly() && query.column_count() > 0 => Ok(query),
        Ok(_) => Err(wrong_verify_sql(sql, NOT_A_QUERY)),
        Err(error) => Err(wrong_verify_sql(sql, error)),
    }
}

pub fn run(connection: &Connection, sql: &str) -> Result<()> {
    let mut query = prepare(connection, sql)?;
    let width = query.column_count();
    let rows = query.query_map([], |row| {
        let mut line = String::new();
        for column in 0..width {
            line.push_str(if column > 0 { ", " } else { "" });
            push_literal(&mut line, row.get_ref(column)?);
        }
        Ok(shorten(line, 200))
    });
    let rows = rows.and_then(|rows| rows.take(SHOWN).collect::<Result<Vec<_>, _>>());
    let rows = rows.cannot(format_args!("run the `verify_sql` entry \"{sql}\""))?;
    expect_no_rows(sql, &rows)
}
