//! The store as a [`Relation`]: images of its rows, SQL steps and their `undo_sql`.
//!
//! Foreign keys are off while SQL runs, and checked afterwards. Otherwise dropping a table to rebuild
//! it would delete the rows that refer to it.

use super::applied::Applied;
use super::effects::{self, Effects, Schema};
use super::fence::{Fence, statements};
use super::scan::Scan;
use super::session::Session;
use super::table::{Form, Table, rows};
use super::triggers::Triggers;
use super::words::words;
use super::{SqliteStore, image, ledger};
use crate::error::{Cannot, Error, Result};
use crate::history::next_number;
use crate::store::sql::row::LeftOut;
use crate::store::sql::steps::{self, Standing, not_begun};
use crate::store::sql::triggers::Choices;
use crate::store::{Batch, Performed, Record, Relation, Restore, SaveRow};

/// A run with SQL steps, from before its first step to after its last.
pub struct SqlRun {
    number: u64,
    /// As it was before the run.
    table: Table,
    effects: Effects,
    pub left_out: LeftOut,
    /// Whether any records have been through steps yet.
    pub has_passed: bool,
}

/// Runs scripts on behalf of one store.
struct Runner<'a> {
    session: &'a Session<'a>,
    table: &'a Table,
    choices: &'a Choices,
    /// All of these are told of each table before it changes.
    effects: Vec<&'a mut Effects>,
    left_out: &'a mut LeftOut,
}

impl Runner<'_> {
    /// `what` names the script in errors.
    fn run(&mut self, what: &str, script: &str) -> Result<()> {
        let session = self.session;
        let failed = |cause: String| Error::storage(format!("{what} failed: {cause}"));
        let (mut fence, before) = (
            Fence::new(session, &session.cancellation())?,
            Schema::of(session)?,
        );
        for statement in statements(script) {
            let failed = |cause| steps::failed_at(what, statement, cause);
            let result = self.run_one(&mut fence, statement, failed);
            session.cancellation().check().and(result)?;
        }
        (before.check_nothing_slipped(&Schema::of(session)?, script)).map_err(failed)
    }

    fn run_one(
        &mut self,
        fence: &mut Fence,
        statement: &str,
        failed: impl Fn(String) -> Error,
    ) -> Result<()> {
        let (session, own) = (self.session, self.table.name.to_ascii_lowercase());
        let reach = fence.inspect(statement).map_err(&failed)?;
        let triggers = Triggers::of(session, self.table, self.table.form(), self.choices)?;
        let set_off = triggers.decided(|trigger| reach.accessors.contains(&trigger.name))?;
        for (table, trigger) in &reach.writes {
            // As when records are written, the triggers that were told to fire keep their own books.
            let is_chosen = set_off
                .iter()
                .any(|own| Some(&own.name) == trigger.as_ref());
            for effects in &mut self.effects {
                effects.note_references(session, table)?;
                if *table != own && !is_chosen {
                    effects.note_content(session, table)?;
                }
            }
        }
        let skips = (set_off.iter()).any(|trigger| trigger.is_skipped());
        skips.then(|| triggers.set_aside(session)).transpose()?;
        session.reshape();
        fence.run(statement).map_err(&failed)?;
        session.check_open()?;
        skips.then(|| triggers.put_back(session)).transpose()?;

        if !self.left_out.0.is_empty() {
            let sql = "SELECT name FROM pragma_table_info(?1, 'main')";
            let columns: Vec<String> = rows(session, sql, [&own], |row| row.get(0))?;
            self.left_out.0.retain(|name, _| columns.contains(name));
        }
        Ok(())
    }
}

impl SqliteStore<'_> {
    pub(super) fn run_sql_step(
        &mut self,
        id: &str,
        sql: &str,
        undo_sql: Option<&str>,
    ) -> Result<Performed> {
        self.stop_writing()?;
        let choices = self.choices.clone();
        let (session, open) = self.parts()?;
        let (table, run) = (&open.table, open.sql.as_mut().ok_or_else(not_begun)?);
        let applied = Applied {
            connection: session,
            table,
            number: run.number,
        };
        session.reshape();
        let standing = applied.enter(id, sql, undo_sql)?;
        if standing != Standing::Due {
            let is_named = words(sql).any(|word| word.text.eq_ignore_ascii_case(&table.name));
            standing.check_order(id, &table.name, run.has_passed && is_named)?;
            return Ok(Performed::Skipped);
        }
        let mut runner = Runner {
            session,
            table,
            choices: &choices,
            effects: vec![&mut run.effects],
            left_out: &mut run.left_out,
        };
        session.enforce_foreign_keys(false)?;
        runner.run(&format!("the SQL step `{id}`"), sql)?;
        session.enforce_foreign_keys(true)?;

        let names = |table: &Table| (table.name.clone(), table.column_name().to_owned());
        let before = names(table);
        match self
            .parts()
            .is_ok_and(|(_, open)| names(&open.table) == before)
        {
            true => Ok(Performed::Done),
            false => Err(steps::store_is_gone(id)),
        }
    }

    fn applied(&mut self, number: u64) -> Result<Applied<'_>> {
        let (session, open) = self.parts()?;
        Ok(Applied {
            connection: session,
            table: &open.table,
            number,
        })
    }

    /// Runs a run's `undo_sql`, and has the rows put back. In a rehearsal, `forward` has the
    /// effects of the run itself.
    fn go_back(
        &mut self,
        number: u64,
        effects: &mut Effects,
        forward: Option<&mut Effects>,
        restore: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.stop_writing()?;
        let (steps, choices) = (self.applied(number)?.remove()?, self.choices.clone());
        let (session, open) = self.parts()?;
        effects.note_references(session, &open.table.name.to_ascii_lowercase())?;
        let mut runner = Runner {
            session,
            table: &open.table,
            choices: &choices,
            effects: forward.into_iter().chain([&mut *effects]).collect(),
            left_out: &mut LeftOut::default(),
        };
        session.enforce_foreign_keys(false)?;
        for (id, undo_sql) in steps {
            runner.run(&format!("the `undo_sql` of `{id}`"), &undo_sql)?;
        }
        restore(self)?;
        self.stop_writing()?;
        self.session.enforce_foreign_keys(true)?;
        effects.check_references(&self.session)
    }
}

impl Relation for SqliteStore<'_> {
    fn records_are_rows(&self) -> bool {
        self.column.is_none()
    }

    fn images_of(&mut self, records: &[Record], batch: &mut Batch) -> Result<()> {
        self.read_again_as(Form::Image, records, batch)
    }

    fn show_images(&mut self, images: bool) -> Result<()> {
        self.stop_writing()?;
        let (_, open) = self.parts()?;
        open.scan = Scan::new(if images {
            Form::Image
        } else {
            open.table.form()
        });
        Ok(())
    }

    fn remains(&self, image: &[u8]) -> String {
        image::readable(image)
    }

    fn begin_sql(&mut self, undoable: bool) -> Result<()> {
        let (session, open) = self.parts()?;
        open.sql = Some(SqlRun {
            number: next_number(&ledger::history(session, &open.table)?),
            table: open.table.clone(),
            effects: Effects::new(session, undoable)?,
            left_out: LeftOut::default(),
            has_passed: false,
        });
        Ok(())
    }

    fn end_sql(&mut self, restore: Option<Restore>) -> Result<()> {
        self.stop_writing()?;
        let (session, open) = self.parts()?;
        let mut run = open.sql.take().ok_or_else(not_begun)?;
        run.left_out.check_dropped()?;
        run.effects.check_references(session)?;
        let Some(restore) = restore else {
            return Ok(());
        };

        let mut undone = Effects::new(session, true)?;
        (session.execute_batch("SAVEPOINT upcaster_rehearsal")).cannot("rehearse the rollback")?;
        let mut restore_checked = |store: &mut Self| {
            let (_, open) = store.parts()?;
            steps::check_same_columns(&open.table.shape(), &run.table.shape())?;
            restore(store)
        };
        let rehearsal = self
            .go_back(
                run.number,
                &mut undone,
                Some(&mut run.effects),
                &mut restore_checked,
            )
            .and_then(|()| run.effects.check_undone(&self.session));
        rehearsal.map_err(|error| match self.session.check_open() {
            Ok(()) => steps::no_way_back(error),
            Err(_) => error,
        })?;
        (self
            .session
            .execute_batch("ROLLBACK TO upcaster_rehearsal; RELEASE upcaster_rehearsal"))
        .cannot("rehearse the rollback")?;
        self.session.reshape();
        self.applied(run.number)?
            .set_other_tables(&undone.contents.unwrap_or_default())
    }

    fn written_since(&mut self, number: u64, save: Option<SaveRow>) -> Result<Vec<String>> {
        let applied = self.applied(number)?;
        let tables = effects::changed(applied.connection, applied.other_tables()?.iter())?;
        if let Some(save) = save {
            for table in &tables {
                effects::each_row(applied.connection, table, &mut |row| {
                    save(table, &image::readable(row))
                })?;
            }
        }
        Ok(tables)
    }

    fn undo_sql(&mut self, number: u64, restore: Restore) -> Result<()> {
        let mut effects = Effects::new(&self.session, false)?;
        self.go_back(number, &mut effects, None, &mut |store| restore(store))
    }
}
