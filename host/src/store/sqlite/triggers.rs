//! The table's triggers: which would fire, and setting some aside for one transaction.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde::Deserialize;

use super::table::{Form, Table, quote, rows};
use super::words::words;
use crate::error::{Cannot, Error, ErrorKind, Result};
use crate::text::suggest;

/// What to do about a trigger that writing the records would set off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TriggerChoice {
    /// Let it run, as one that feeds a search index must.
    Fire,
    /// Leave it out, as one that records the time of an edit should be.
    Skip,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Update,
    Delete,
    Insert,
}

pub struct Trigger {
    pub name: String,
    pub choice: Option<TriggerChoice>,
    /// Absent if it watches only other columns.
    event: Option<Event>,
    temporary: bool,
    sql: String,
}

/// In the order in which they were created, which decides the order in which they fire.
pub struct Triggers(Vec<Trigger>);

impl Triggers {
    pub fn of(
        connection: &Connection,
        table: &Table,
        form: Form,
        choices: &BTreeMap<String, TriggerChoice>,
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
                    event: event(&sql, table, form),
                    name,
                    temporary,
                    sql,
                })
            },
        )?;
        Ok(Self(triggers))
    }

    /// Those that these events set off. Refuses if any is undecided.
    pub fn set_off_by(&self, events: &[Event]) -> Result<Vec<&Trigger>> {
        self.decided(|trigger| trigger.event.is_some_and(|e| events.contains(&e)))
    }

    /// Those that are wanted. Refuses if any is undecided.
    pub fn decided(&self, wanted: impl Fn(&Trigger) -> bool) -> Result<Vec<&Trigger>> {
        let triggers = self.0.iter().filter(|trigger| wanted(trigger));
        let undecided = triggers.clone().filter(|trigger| trigger.choice.is_none());
        let undecided: Vec<_> = undecided.map(|trigger| trigger.name.clone()).collect();
        if !undecided.is_empty() {
            return Err(ErrorKind::UndecidedTriggers(undecided).into());
        }
        Ok(triggers.collect())
    }

    /// Notes on choices that name no trigger. They are no error: one project file may serve
    /// databases of several ages.
    pub fn unknown<'a>(
        &'a self,
        choices: &'a BTreeMap<String, TriggerChoice>,
    ) -> impl Iterator<Item = String> + 'a {
        let names = || self.0.iter().map(|trigger| &trigger.name);
        let unknown =
            (choices.keys()).filter(move |key| !names().any(|n| n.eq_ignore_ascii_case(key)));
        unknown.map(move |key| {
            format!(
                "The table has no trigger `{key}`; {}",
                suggest(key, names())
            )
        })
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
            let schema = if trigger.temporary { "temp" } else { "main" };
            let drop = format!("DROP TRIGGER IF EXISTS {schema}.{}", quote(&trigger.name));
            connection.execute(&drop, []).cannot(&action)?;
            if wanted(trigger) {
                connection
                    .execute(&trigger.definition()?, [])
                    .cannot(&action)?;
            }
        }
        Ok(())
    }
}

impl Trigger {
    fn is_skipped(&self) -> bool {
        self.choice == Some(TriggerChoice::Skip)
    }

    /// SQLite stores a definition from the trigger's name on, after words of its own.
    fn definition(&self) -> Result<String> {
        let prefix = if self.temporary {
            "CREATE TEMP TRIGGER "
        } else {
            "CREATE TRIGGER main."
        };
        let rest = self.sql.strip_prefix("CREATE TRIGGER ").ok_or_else(|| {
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
