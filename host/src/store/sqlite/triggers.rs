//! The table's triggers: which would fire, and setting some aside for one transaction.

use rusqlite::Connection;

use super::table::{Form, Table, quote, rows};
use super::words::words;
use crate::error::{Cannot, Error, Result};
use crate::store::sql::triggers::{self, Choices, Event};

pub struct Definition {
    temporary: bool,
    sql: String,
}

type Trigger = triggers::Trigger<Definition>;

/// In the order in which they were created, which decides the order in which they fire.
pub type Triggers = triggers::Triggers<Definition>;

impl Triggers {
    pub fn of(
        connection: &Connection,
        table: &Table,
        form: Form,
        choices: &Choices,
    ) -> Result<Self> {
        let choice = |name: &str| {
            let mut choices = choices.iter();
            choices.find_map(|(key, choice)| key.eq_ignore_ascii_case(name).then_some(*choice))
        };
        let triggers = rows(
            connection,
            "SELECT name, sql, temporary FROM (
               SELECT rowid AS place, *, 0 AS temporary FROM main.sqlite_master UNION ALL
               SELECT rowid, *, 1 FROM sqlite_temp_master)
             WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE ORDER BY temporary, place",
            [&table.name],
            |row| {
                let (name, sql, temporary): (String, String, bool) = row.try_into()?;
                Ok(Trigger {
                    choice: choice(&name),
                    events: Vec::from_iter(event(&sql, table, form)),
                    name,
                    definition: Definition { temporary, sql },
                })
            },
        )?;
        Ok(Self(triggers))
    }

    /// A trigger cannot be turned off alone, so it is dropped within the transaction. Those after
    /// it go and come back with it, to keep their order.
    pub fn set_aside(&self, connection: &Connection) -> Result<()> {
        self.recreate(connection, |trigger| !trigger.is_skipped())
    }

    pub fn put_back(&self, connection: &Connection) -> Result<()> {
        self.recreate(connection, |_| true)
    }

    fn recreate(&self, connection: &Connection, wanted: fn(&Trigger) -> bool) -> Result<()> {
        for trigger in self.0.iter().skip_while(|trigger| !trigger.is_skipped()) {
            let action = format!("set the trigger `{}` aside", trigger.name);
            let schema = if trigger.definition.temporary {
                "temp"
            } else {
                "main"
            };
            let drop = format!("DROP TRIGGER IF EXISTS {schema}.{}", quote(&trigger.name));
            connection.execute(&drop, []).cannot(&action)?;
            if wanted(trigger) {
                connection
                    .execute(&trigger.creation()?, [])
                    .cannot(&action)?;
            }
        }
        Ok(())
    }
}

impl Trigger {
    /// SQLite stores a definition from the trigger's name on, after words of its own.
    fn creation(&self) -> Result<String> {
        let prefix = if self.definition.temporary {
            "CREATE TEMP TRIGGER "
        } else {
            "CREATE TRIGGER main."
        };
        let rest = self
            .definition
            .sql
            .strip_prefix("CREATE TRIGGER ")
            .ok_or_else(|| {
                let name = &self.name;
                Error::refused(format!(
                    "the definition of the trigger `{name}` cannot be read"
                ))
            })?;
        Ok(format!("{prefix}{rest}"))
    }
}

/// Reads `CREATE TRIGGER name [BEFORE | AFTER] event [OF columns] ON`. The three events are
/// reserved words, so the first that is not quoted is the one.
fn event(sql: &str, table: &Table, form: Form) -> Option<Event> {
    let mut words = words(sql);
    while let Some(word) = words.next() {
        if word.is("DELETE") {
            return Some(Event::Delete);
        } else if word.is("INSERT") {
            return Some(Event::Insert);
        } else if word.is("UPDATE") {
            let watched: Vec<_> = words.take_while(|word| !word.is("ON")).skip(1).collect();
            let names_it = watched.iter().any(|word| {
                table
                    .written(form)
                    .any(|column| word.text.eq_ignore_ascii_case(&column.name))
            });
            return (watched.is_empty() || names_it).then_some(Event::Update);
        }
    }
    Some(Event::Update)
}
