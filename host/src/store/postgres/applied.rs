//! The table `upcaster.sql`: each SQL step that a run in effect has come to, and its way back.

use super::fault::Unable;
use super::ledger::{Ledger, OF_STORE};
use crate::error::Result;
use crate::history::{damaged, encode};
use crate::store::sql::steps::{Fingerprints, Standing, Visit, checksum, relied_on};

const WHAT: &str = "the table `upcaster.sql`";

/// A run is known by its number in the store's history.
impl Ledger<'_, '_> {
    /// Records that the run has come to a step.
    pub fn enter(&self, run: u64, id: &str, sql: &str, undo_sql: Option<&str>) -> Result<Standing> {
        let checksum = checksum(sql);
        let earlier = format!(
            "SELECT checksum, ran, CASE WHEN {OF_STORE} THEN number END
             FROM upcaster.sql WHERE id = $4 ORDER BY place"
        );
        let earlier: Vec<Visit> = self.session.rows(&earlier, &self.store_and(&[id]), |row| {
            Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))
        })?;
        let standing = Standing::of(id, &checksum, &earlier, || self.history())?;
        let insert = "INSERT INTO upcaster.sql
                      SELECT $1, $2, $3, $4::bigint, coalesce(max(place), 0) + 1, $5, $6, $7::boolean,
                             $8::json #>> '{}' FROM upcaster.sql";
        let (run, ran) = (run.to_string(), (standing == Standing::Due).to_string());
        let entry = [&*run, id, &checksum, &ran, &encode(&undo_sql)];
        (self.session.query(insert, &self.store_and(&entry))).unable_to("record the SQL step")?;
        Ok(standing)
    }

    /// Removes the run's entries. Returns the id and `undo_sql` of those that it ran, last first.
    pub fn withdraw(&self, run: u64) -> Result<Vec<(String, String)>> {
        let sql = format!(
            "WITH gone AS (DELETE FROM upcaster.sql WHERE {OF_STORE} AND number = $4::bigint RETURNING *)
             SELECT id, coalesce(undo_sql, ''), ran FROM gone ORDER BY place DESC"
        );
        let steps: Vec<(String, String, bool)> =
            (self.session).rows(&sql, &self.store_and(&[&run.to_string()]), |row| {
                Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))
            })?;
        if steps.is_empty() {
            return Err(damaged(WHAT, "the run is not in it"));
        }
        let relying = "SELECT table_name FROM upcaster.sql WHERE id = $1
                       GROUP BY schema_name, table_name, column_name
                       HAVING count(*) > (SELECT count(*) FROM upcaster.sql WHERE id = $1 AND ran)";
        let ran = steps.into_iter().filter(|(.., ran)| *ran);
        ran.map(|(id, undo_sql, _)| {
            let relying: Vec<String> = self.session.rows(relying, &[&id], |row| row.try_get(0))?;
            match relying.first() {
                Some(other) => Err(relied_on(&id, other)),
                None => Ok((id, undo_sql)),
            }
        })
        .collect()
    }

    /// Notes how the run leaves the other tables that its `undo_sql` would change.
    pub fn set_other_tables(&self, run: u64, tables: &Fingerprints) -> Result<()> {
        let sql = format!(
            "UPDATE upcaster.sql SET other_tables = $5 WHERE {OF_STORE} AND number = $4::bigint"
        );
        let (run, tables) = (run.to_string(), encode(tables));
        (self
            .session
            .query(&sql, &self.store_and(&[&run, &tables]))
            .map(drop))
        .unable_to("record the SQL step")
    }

    pub fn other_tables(&self, run: u64) -> Result<Fingerprints> {
        let sql = format!(
            "SELECT other_tables FROM upcaster.sql WHERE {OF_STORE} AND number = $4::bigint LIMIT 1"
        );
        let run = run.to_string();
        let tables: Vec<String> =
            (self.session).rows(&sql, &self.store_and(&[&run]), |row| row.try_get(0))?;
        serde_json::from_str(&tables.concat()).map_err(|error| damaged(WHAT, error))
    }
}
