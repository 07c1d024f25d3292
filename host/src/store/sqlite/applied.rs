//! The table `upcaster_sql`: each SQL step that a run in effect has come to, and its way back.

use rusqlite::{Connection, params};

use super::ledger;
use super::table::{Table, rows};
use crate::error::{Cannot, Result};
use crate::history::{damaged, encode};
use crate::store::sql::steps::{Fingerprints, Standing, Visit, checksum, relied_on};

const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS main.upcaster_sql (
      place INTEGER PRIMARY KEY, table_name TEXT COLLATE NOCASE, column_name TEXT COLLATE NOCASE,
      number INTEGER NOT NULL, id TEXT NOT NULL, checksum TEXT NOT NULL, ran INTEGER NOT NULL,
      undo_sql TEXT, other_tables TEXT)";

const OF_RUN: &str = "table_name = ?1 AND column_name = ?2 AND number = ?3";

/// One store's run, by its number in the history.
pub struct Applied<'a> {
    pub connection: &'a Connection,
    pub table: &'a Table,
    pub number: u64,
}

impl Applied<'_> {
    fn run(&self) -> (&str, &str, i64) {
        (
            &self.table.name,
            self.table.column_name(),
            self.number as i64,
        )
    }

    /// Records that the run has come to a step.
    pub fn enter(&self, id: &str, sql: &str, undo_sql: Option<&str>) -> Result<Standing> {
        let (connection, (table, column, number)) = (self.connection, self.run());
        (connection.execute_batch(CREATE)).cannot("create upcaster's tables")?;
        let checksum = checksum(sql);
        let earlier: Vec<Visit> = rows(
            connection,
            "SELECT checksum, ran, iif(table_name = ?1 AND column_name = ?2, number, NULL)
             FROM main.upcaster_sql WHERE id = ?3 ORDER BY place",
            [table, column, id],
            |row| row.try_into(),
        )?;
        let history = || ledger::history(connection, self.table);
        let standing = Standing::of(id, &checksum, &earlier, history)?;
        let is_due = standing == Standing::Due;
        let insert =
            "INSERT INTO main.upcaster_sql VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL)";
        let entry = params![table, column, number, id, checksum, is_due, undo_sql];
        connection
            .execute(insert, entry)
            .cannot("record the SQL step")?;
        Ok(standing)
    }

    /// Removes the run's entries. Returns the id and `undo_sql` of those that it ran, last first.
    pub fn remove(&self) -> Result<Vec<(String, String)>> {
        let connection = self.connection;
        let ran = format!(
            "SELECT id, undo_sql FROM main.upcaster_sql WHERE {OF_RUN} AND ran ORDER BY place DESC"
        );
        let ran: Vec<(String, String)> = rows(connection, &ran, self.run(), |row| row.try_into())?;
        let delete = format!("DELETE FROM main.upcaster_sql WHERE {OF_RUN}");
        if connection
            .execute(&delete, self.run())
            .cannot("record the rollback")?
            == 0
        {
            return Err(damaged("the table `upcaster_sql`", "the run is not in it"));
        }
        let relying = "SELECT table_name FROM main.upcaster_sql WHERE id = ?1
                       GROUP BY table_name, column_name
                       HAVING count(*) > (SELECT total(ran) FROM main.upcaster_sql WHERE id = ?1)";
        for (id, _) in &ran {
            let relying = rows(connection, relying, [id], |row| row.get::<_, String>(0))?;
            if let Some(other) = relying.first() {
                return Err(relied_on(id, other));
            }
        }
        Ok(ran)
    }

    /// Notes how the run leaves the other tables that its `undo_sql` would change.
    pub fn set_other_tables(&self, tables: &Fingerprints) -> Result<()> {
        let (table, column, number) = self.run();
        let sql = format!("UPDATE main.upcaster_sql SET other_tables = ?4 WHERE {OF_RUN}");
        let updated =
            (self.connection).execute(&sql, params![table, column, number, encode(tables)]);
        updated.map(drop).cannot("record the SQL step")
    }

    pub fn other_tables(&self) -> Result<Fingerprints> {
        let sql = format!("SELECT other_tables FROM main.upcaster_sql WHERE {OF_RUN} LIMIT 1");
        let tables = rows(self.connection, &sql, self.run(), |row| {
            row.get::<_, String>(0)
        })?;
        serde_json::from_str(&tables.concat())
            .map_err(|error| damaged("the table `upcaster_sql`", error))
    }
}
