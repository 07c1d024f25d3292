//! What SQL steps do to the rest of the database, which no originals cover.

use std::collections::BTreeMap;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};

use super::table::{quote, rows};
use super::values::push_address_part;
use super::words::words;
use crate::error::{Cannot, Error, Result};
use crate::store::sql::steps::{self, Fingerprints, VisitRow};
use crate::text::Count;

/// A table, index, view or trigger.
struct Object {
    kind: String,
    /// In lower case, like the name that it goes by.
    table: String,
    sql: String,
}

pub struct Schema(BTreeMap<(String, bool), Object>);

impl Schema {
    pub fn of(connection: &Connection) -> Result<Self> {
        // Triggers have names of their own.
        let sql = "SELECT lower(name), type = 'trigger', type, lower(tbl_name), sql
                   FROM main.sqlite_master WHERE name NOT GLOB 'sqlite_*' AND name NOT GLOB 'upcaster_*'";
        let objects = rows(connection, sql, [], |row| {
            let (name, is_trigger, kind, table, sql) = row.try_into()?;
            Ok(((name, is_trigger), Object { kind, table, sql }))
        })?;
        Ok(Self(objects.into_iter().collect()))
    }

    fn table(&self, name: &str) -> Option<&Object> {
        (self.0.get(&(name.to_owned(), false))).filter(|object| object.kind == "table")
    }

    fn tables(&self) -> impl Iterator<Item = &str> {
        let tables = self.0.values().filter(|object| object.kind == "table");
        tables.map(|object| &*object.table)
    }

    fn missing_from<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = (&'a str, &'a Object)> {
        let missing = self.0.iter().filter(|(key, _)| !later.0.contains_key(key));
        missing.map(|((name, _), object)| (&**name, object))
    }

    /// Rebuilding a table takes its triggers and indexes with it. The script must name them.
    pub fn check_nothing_slipped(&self, later: &Self, script: &str) -> Result<(), String> {
        let is_named = |name| words(script).any(|word| word.text.eq_ignore_ascii_case(name));
        let mut missing = self.missing_from(later);
        match missing.find(|(name, object)| later.table(&object.table).is_some() && !is_named(name))
        {
            Some((name, Object { kind, table, .. })) => Err(steps::slipped(table, kind, name)),
            None => Ok(()),
        }
    }

    /// Whether this is a full-text index with no content of its own.
    fn is_mere_index(&self, table: &str) -> bool {
        let words: Vec<_> = (self.table(table).iter())
            .flat_map(|object| words(&object.sql))
            .collect();
        (words.windows(2))
            .any(|pair| pair[0].is("USING") && (pair[1].is("FTS4") || pair[1].is("FTS5")))
            && self.table(&format!("{table}_content")).is_none()
    }
}

/// The database as it was, as far as the SQL has touched it.
pub struct Effects {
    schema: Schema,
    /// How many rows of each table broke a foreign key already. Absent where that is unknown.
    orphans: BTreeMap<String, Option<u64>>,
    /// By names in lower case. Absent if there is to be no way back.
    pub contents: Option<Fingerprints>,
}

impl Effects {
    pub fn new(connection: &Connection, with_contents: bool) -> Result<Self> {
        Ok(Self {
            schema: Schema::of(connection)?,
            orphans: BTreeMap::new(),
            contents: with_contents.then(BTreeMap::new),
        })
    }

    /// Comes before a table is changed while foreign keys are off.
    pub fn note_references(&mut self, connection: &Connection, table: &str) -> Result<()> {
        let sql = r#"SELECT lower(child.name)
                     FROM main.sqlite_master child, pragma_foreign_key_list(child.name, 'main') part
                     WHERE child.type = 'table' AND child.rootpage > 0 AND lower(part."table") = ?1
                     UNION SELECT ?1"#;
        for child in rows(connection, sql, [table], |row| row.get::<_, String>(0))? {
            if self.schema.table(&child).is_some() && !self.orphans.contains_key(&child) {
                let count = match orphans(connection, &child) {
                    // The schema has a key that refers to nothing unique.
                    Err(error) if error.sqlite_error_code() == Some(ErrorCode::Unknown) => None,
                    count => Some(count.cannot("check the foreign keys")?),
                };
                self.orphans.insert(child, count);
            }
        }
        Ok(())
    }

    /// Comes before a table other than the store's is changed.
    pub fn note_content(&mut self, connection: &Connection, table: &str) -> Result<()> {
        if let Some(contents) = &mut self.contents
            && !contents.contains_key(table)
            && self.schema.table(table).is_some()
            && !self.schema.is_mere_index(table)
        {
            contents.insert(table.to_owned(), fingerprint(connection, table)?);
        }
        Ok(())
    }

    pub fn check_references(&self, connection: &Connection) -> Result<()> {
        for table in Schema::of(connection)?.tables() {
            let is_new = self.schema.table(table).is_none();
            let Some(before) = (self.orphans.get(table).copied().flatten()).or(is_new.then_some(0))
            else {
                continue;
            };
            let now = orphans(connection, table).cannot("check the foreign keys")?;
            if now > before {
                return Err(Error::storage(format!(
                    "{} of `{table}` would refer to a row that is not there; SQL steps and their \
                     rollback set off no foreign key actions, so change or delete such rows first",
                    Count(now - before, "row")
                )));
            }
        }
        Ok(())
    }

    /// Requires every object to be there again, and every table that was touched to be as it was.
    pub fn check_undone(&self, connection: &Connection) -> Result<()> {
        if let Some((name, object)) = self.schema.missing_from(&Schema::of(connection)?).next() {
            return Err(steps::would_not_come_back(&object.kind, name));
        }
        steps::check_none_changed(&changed(connection, self.contents.iter().flatten())?)
    }
}

fn orphans(connection: &Connection, table: &str) -> rusqlite::Result<u64> {
    let sql = "SELECT count(*) FROM pragma_foreign_key_check(?1, 'main')";
    connection.query_row(sql, [table], |row| {
        row.get(0).map(|count: i64| count as u64)
    })
}

/// The tables that exist, and no longer have these fingerprints.
pub fn changed<'a>(
    connection: &Connection,
    fingerprints: impl Iterator<Item = (&'a String, &'a String)>,
) -> Result<Vec<String>> {
    let (schema, mut changed) = (Schema::of(connection)?, Vec::new());
    for (table, then) in fingerprints {
        if schema.table(table).is_some() && fingerprint(connection, table)? != *then {
            changed.push(table.clone());
        }
    }
    Ok(changed)
}

/// The same for any order of the rows and of the columns.
fn fingerprint(connection: &Connection, table: &str) -> Result<String> {
    steps::fingerprint(|visit| each_row(connection, table, visit))
}

/// Gives each row of any table in the form of an image, and returns the names of its columns.
pub fn each_row(connection: &Connection, table: &str, visit: VisitRow) -> Result<Vec<String>> {
    let action = format!("read `{table}`");
    let sql = format!("SELECT * FROM main.{}", quote(table));
    let mut statement = connection.prepare(&sql).cannot(&action)?;
    let mut columns: Vec<_> = (statement.column_names().map(str::to_owned))
        .zip(0_usize..)
        .collect();
    columns.sort();
    let (mut rows, mut image) = (statement.raw_query(), Vec::new());
    while let Some(row) = rows.next().cannot(&action)? {
        image.clear();
        for (name, place) in &columns {
            push_address_part(&mut image, ValueRef::Text(name.as_bytes()));
            push_address_part(&mut image, row.get_ref(*place).cannot(&action)?);
        }
        visit(&image)?;
    }
    Ok(columns.into_iter().map(|(name, _)| name).collect())
}
