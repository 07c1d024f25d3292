//! The store as a [`Relation`]: images of its rows, SQL steps and their `undo_sql`.

use super::ahead::Reading;
use super::effects::{self, Effects, Marks, Objects};
use super::fault::Unable;
use super::scan;
use super::session::Session;
use super::settings::Author;
use super::table::{Form, Table};
use super::{PostgresStore, guards, script};
use crate::error::{Error, ErrorKind, Result};
use crate::history::next_number;
use crate::store::sql::row::LeftOut;
use crate::store::sql::steps::{self, Standing, not_begun};
use crate::store::sql::triggers::{Choices, Event, Triggers};
use crate::store::{Batch, Performed, Record, Relation, Restore, SaveRow};

/// A run with SQL steps, from before its first step to after its last.
pub struct SqlRun {
    number: u64,
    /// As it was before the run.
    table: Table,
    /// Absent if there is to be no way back.
    effects: Option<Effects>,
    pub left_out: LeftOut,
    /// Whether any records have been through steps yet.
    pub has_passed: bool,
}

/// Runs scripts on behalf of one store.
struct Runner<'a, 'c> {
    session: &'a Session<'c>,
    table: &'a Table,
    choices: &'a Choices,
    /// All of these are told of each other table before it changes.
    effects: Vec<&'a mut Effects>,
}

impl Runner<'_, '_> {
    /// `what` names the script in errors.
    ///
    /// Only running a script shows which tables it changes. If there are any whose old content
    /// matters, it is taken back, and run again once they have been read.
    fn run(&mut self, what: &str, script: &str) -> Result<()> {
        let (session, own) = (self.session, &self.table.name);
        let statements = script::statements(script);
        for statement in &statements {
            script::check(statement).map_err(|cause| steps::failed_at(what, statement, cause))?;
        }
        guards::check_counting(session)?;
        session.check_deferred()?;
        session.note_writing();
        session.reshape();
        let Some(table) = Table::other(session, own)? else {
            return Err(steps::store_is_gone(what));
        };
        let triggers = Triggers::on(session, &table, None, self.choices)?;
        triggers.disable_skipped(session)?;
        let (objects, action) = (Objects::of(session)?, format!("run {what}"));
        loop {
            let before = Marks::of(session, own)?;
            (session.run("SAVEPOINT upcaster_script")).unable_to(&action)?;
            self.execute(what, &statements)?;
            let after = Marks::of(session, own)?;
            let mut events = before.events(&after);
            let truncates = script::names(script, "truncate") && script::names(script, &own.table);
            events.extend(truncates.then_some(Event::Delete));
            let set_off = triggers.set_off_by(&events)?;

            // As when records are written, the triggers that were told to fire keep their own books.
            let is_a_triggers = |table: &str| {
                let mut firing = set_off.iter().filter(|trigger| !trigger.is_skipped());
                firing.any(|trigger| script::names(&trigger.definition.source, table))
                    && !script::names(script, table)
            };
            let mut unread: Vec<_> = before.touched(&after).collect();
            unread.retain(|name| self.effects.iter().any(|effects| effects.lacks(name)));
            unread.retain(|name| !is_a_triggers(&name.table));
            if unread.is_empty() {
                (objects.check_nothing_slipped(&Objects::of(session)?, [&before, &after], script))
                    .map_err(|cause| Error::storage(format!("{what} failed: {cause}")))?;
                (session.run("RELEASE upcaster_script")).unable_to(&action)?;
                return triggers.enable_skipped(session);
            }
            (session.run("ROLLBACK TO upcaster_script; RELEASE upcaster_script"))
                .unable_to(&action)?;
            for effects in &mut self.effects {
                (unread.iter()).try_for_each(|table| effects.note(session, table))?;
            }
        }
    }

    fn execute(&self, what: &str, statements: &[&str]) -> Result<()> {
        let (session, action) = (self.session, format!("run {what}"));
        let [before, after] = session.settings_for(Author::User)?;
        session.run(&before).unable_to(&action)?;
        for statement in statements {
            let ran = session.stream(statement, &[], |_| Ok(()));
            ran.map_err(|fault| {
                fault.into_error(|cause| steps::failed_at(what, statement, cause))
            })?;
        }
        session.check_deferred()?;
        session.run(&after).unable_to(&action)
    }
}

impl PostgresStore<'_> {
    pub(super) fn run_sql_step(
        &mut self,
        id: &str,
        sql: &str,
        undo_sql: Option<&str>,
    ) -> Result<Performed> {
        self.stop_writing()?;
        let (choices, run) = (self.choices.clone(), self.sql_run()?.number);
        let standing = self.ledger()?.enter(run, id, sql, undo_sql)?;
        let (session, open) = self.parts()?;
        let (table, run) = (&open.table, open.sql.as_mut().ok_or_else(not_begun)?);
        if standing != Standing::Due {
            let name = &table.name.table;
            standing.check_order(id, name, run.has_passed && script::names(sql, name))?;
            return Ok(Performed::Skipped);
        }
        let mut runner = Runner {
            session,
            table,
            choices: &choices,
            effects: run.effects.iter_mut().collect(),
        };
        runner.run(&format!("the SQL step `{id}`"), sql)?;

        let column = table.column_name().to_owned();
        match self.parts() {
            Ok((_, open)) if open.table.column_name() == column => {
                let run = open.sql.as_mut().ok_or_else(not_begun)?;
                (run.left_out.0).retain(|name, _| open.table.find(name).is_some());
                Ok(Performed::Done)
            }
            Err(error) if !matches!(error.kind(), ErrorKind::Usage(_)) => Err(error),
            _ => Err(steps::store_is_gone(id)),
        }
    }

    fn sql_run(&mut self) -> Result<&mut SqlRun> {
        self.parts()?.1.sql.as_mut().ok_or_else(not_begun)
    }

    /// Runs a run's `undo_sql`, and has the rows put back.
    fn go_back(
        &mut self,
        number: u64,
        effects: Vec<&mut Effects>,
        restore: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.stop_writing()?;
        let (steps, choices) = (self.ledger()?.withdraw(number)?, self.choices.clone());
        let (session, open) = self.parts()?;
        let mut runner = Runner {
            session,
            table: &open.table,
            choices: &choices,
            effects,
        };
        for (id, undo_sql) in steps {
            runner.run(&format!("the `undo_sql` of `{id}`"), &undo_sql)?;
        }
        restore(self)?;
        self.stop_writing()?;
        self.session.check_deferred()
    }
}

impl Relation for PostgresStore<'_> {
    fn records_are_rows(&self) -> bool {
        self.column.is_none()
    }

    fn images_of(&mut self, records: &[Record], batch: &mut Batch) -> Result<()> {
        let (session, open) = self.parts()?;
        scan::read_again(session, &open.table, Form::Image, records, "", batch)
            .unable_to(format_args!("read `{}`", open.table.name.shown()))
    }

    fn show_images(&mut self, images: bool) -> Result<()> {
        self.stop_writing()?;
        let (_, open) = self.parts()?;
        open.reading = Reading::new(if images {
            Form::Image
        } else {
            open.table.form()
        });
        Ok(())
    }

    fn remains(&self, image: &[u8]) -> String {
        String::from_utf8_lossy(image).into_owned()
    }

    fn begin_sql(&mut self, undoable: bool) -> Result<()> {
        let number = next_number(&self.ledger()?.history()?);
        let (session, open) = self.parts()?;
        open.sql = Some(SqlRun {
            number,
            table: open.table.clone(),
            effects: (undoable.then(|| Effects::new(session, &open.table.name))).transpose()?,
            left_out: LeftOut::default(),
            has_passed: false,
        });
        Ok(())
    }

    fn end_sql(&mut self, restore: Option<Restore>) -> Result<()> {
        self.stop_writing()?;
        let (session, open) = self.parts()?;
        let run = open.sql.take().ok_or_else(not_begun)?;
        run.left_out.check_dropped()?;
        let Some((restore, mut effects)) = restore.zip(run.effects) else {
            return Ok(());
        };

        session.check_deferred()?;
        let mut undone = Effects::new(session, &open.table.name)?;
        (session.run("SAVEPOINT upcaster_rehearsal")).unable_to("rehearse the rollback")?;
        let mut restore_checked = |store: &mut Self| {
            steps::check_same_columns(&store.parts()?.1.table.shape(), &run.table.shape())?;
            restore(store)
        };
        let rehearsal = self
            .go_back(
                run.number,
                vec![&mut effects, &mut undone],
                &mut restore_checked,
            )
            .and_then(|()| effects.check_undone(&self.session));
        rehearsal.map_err(|error| match self.session.is_broken() {
            true => error,
            false => steps::no_way_back(error),
        })?;
        (self
            .session
            .run("ROLLBACK TO upcaster_rehearsal; RELEASE upcaster_rehearsal"))
        .unable_to("rehearse the rollback")?;
        self.session.reshape();
        self.ledger()?
            .set_other_tables(run.number, &undone.contents)
    }

    fn written_since(&mut self, number: u64, mut save: Option<SaveRow>) -> Result<Vec<String>> {
        let ledger = self.ledger()?;
        let tables = effects::changed(ledger.session, &ledger.other_tables(number)?)?;
        for table in &tables {
            if let Some(save) = &mut save {
                effects::each_row(ledger.session, table, &mut |row| {
                    save(&table.shown(), &String::from_utf8_lossy(row))
                })?;
            }
        }
        Ok(tables.iter().map(|table| table.shown()).collect())
    }

    fn undo_sql(&mut self, number: u64, restore: Restore) -> Result<()> {
        self.go_back(number, Vec::new(), &mut |store| restore(store))
    }
}
