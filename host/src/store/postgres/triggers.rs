//! The triggers of a table and its partitions: which would fire, and setting some aside.

use super::fault::Unable;
use super::session::Session;
use super::table::{Form, Table, family};
use crate::error::{Error, Result};
use crate::store::sql::triggers::{Choices, Event, Trigger, Triggers};

pub struct Definition {
    /// The oid of each trigger of this name, and the word that says when it is enabled.
    copies: Vec<(String, String)>,
    may_alter: bool,
    /// The source of its function.
    pub source: String,
}

/// Bits of `tgtype`. A `TRUNCATE` counts as deleting, but only SQL steps do that.
const EVENTS: [(i16, Event); 3] = [(4, Event::Insert), (8, Event::Delete), (16, Event::Update)];
const TRUNCATE: i16 = 32;

impl Triggers<Definition> {
    /// With no form, for SQL that may do anything.
    pub fn on(
        session: &Session,
        table: &Table,
        form: Option<Form>,
        choices: &Choices,
    ) -> Result<Self> {
        // Before version 15, the copies of a trigger on partitions are marked as internal.
        let sql = format!(
            "SELECT tgname::text, tgtype,
                    ARRAY(SELECT attname::text FROM pg_attribute
                          WHERE attrelid = tgrelid AND attnum = ANY (tgattr)),
                    g.oid::text,
                    CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' ELSE '' END,
                    pg_has_role(relowner, 'USAGE'), prosrc
             FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid JOIN pg_proc p ON p.oid = tgfoid
             WHERE tgrelid IN {}
               AND (NOT tgisinternal OR pronamespace <> 'pg_catalog'::regnamespace)
               AND tgenabled IN ('A', CASE current_setting('session_replication_role')
                                      WHEN 'replica' THEN 'R' ELSE 'O' END::\"char\")
             ORDER BY tgname, tgrelid",
            family("$1::oid")
        );
        let mut all: Vec<Trigger<Definition>> = Vec::new();
        session.rows(&sql, &[&table.oid], |row| {
            let (name, mut bits): (String, i16) = (row.try_get(0)?, row.try_get(1)?);
            let watched: Vec<&str> = row.try_get(2)?;
            // A generated column changes with those that it is computed from.
            let is_written = |name: &&str| {
                form.is_none_or(|form| table.written(form).any(|written| written == *name))
                    || (table.find(name)).is_some_and(|place| table.columns[place].is_generated)
            };
            if !watched.is_empty() && !watched.iter().any(is_written) {
                bits &= !EVENTS[2].0;
            }
            if form.is_none() && bits & TRUNCATE != 0 {
                bits |= EVENTS[1].0;
            }
            let mut trigger = all.pop_if(|last| last.name == name).unwrap_or(Trigger {
                choice: choices.get(&name).copied(),
                name,
                events: Vec::new(),
                definition: Definition {
                    copies: Vec::new(),
                    may_alter: true,
                    source: row.try_get(6)?,
                },
            });
            let events = EVENTS.iter().filter(|(bit, _)| bits & bit != 0);
            trigger.events.extend(events.map(|(_, event)| *event));
            (trigger.definition.copies).push((row.try_get(3)?, row.try_get(4)?));
            trigger.definition.may_alter &= row.try_get::<_, bool>(5)?;
            all.push(trigger);
            Ok(())
        })?;
        Ok(Self(all))
    }

    fn skipped(&self) -> impl Iterator<Item = &Trigger<Definition>> {
        (self.0.iter()).filter(|trigger| trigger.is_skipped() && !trigger.events.is_empty())
    }

    pub fn skips_any(&self) -> bool {
        self.skipped().next().is_some()
    }

    pub fn check_may_skip(&self) -> Result<()> {
        match self.skipped().find(|trigger| !trigger.definition.may_alter) {
            Some(Trigger { name, .. }) => Err(Error::refused(format!(
                "only the table's owner may skip the trigger `{name}`; connect as that role"
            ))),
            None => Ok(()),
        }
    }

    /// Nobody else sees them disabled, since they are enabled again before the commit.
    pub fn disable_skipped(&self, session: &Session) -> Result<()> {
        self.check_may_skip()?;
        self.alter(session, |_| "DISABLE".into())
    }

    pub fn enable_skipped(&self, session: &Session) -> Result<()> {
        self.alter(session, |mode| format!("ENABLE {mode}"))
    }

    fn alter(&self, session: &Session, action: fn(&str) -> String) -> Result<()> {
        if self.skips_any() {
            session.check_deferred()?;
        }
        // A SQL step may have renamed it, or dropped it.
        let sql =
            "SELECT format('ALTER TABLE ONLY %s %s TRIGGER %I', tgrelid::regclass, $2, tgname)
                   FROM pg_trigger WHERE oid = $1::oid";
        for Trigger {
            name, definition, ..
        } in self.skipped()
        {
            for (oid, mode) in &definition.copies {
                let found: Vec<String> =
                    session.rows(sql, &[oid, &action(mode)], |row| row.try_get(0))?;
                (session.run(&found.concat()))
                    .unable_to(format_args!("set the trigger `{name}` aside"))?;
            }
        }
        Ok(())
    }
}
