//! Changes many rows with one statement, and makes sure that the server did just what it was told.
//!
//! If it objects, they are tried again in halves, until each row that it objects to stands alone.

use postgres::types::Type;

use super::column::{Kind, Notation};
use super::difference;
use super::edit::{self, Cell};
use super::fault::{Fault, Outcome, Unable, describe};
use super::guards::{self, Guards, Watch};
use super::scan::{self, parse_image, typed};
use super::session::Session;
use super::settings::Author;
use super::table::{Form, Table};
use crate::batch::{Batch, Change, Changes, Record};
use crate::error::Result;
use crate::history::damaged;
use crate::limits::LARGEST_RECORD;
use crate::store::Receipt;
use crate::store::sql::row::{LeftOut, unframe};
use crate::store::sql::{SWALLOWED, quote};
use crate::text::list;

const KEY_MOVES: &str = "a trigger or a generated column would give its row another key, which no \
    rollback could find; skip the trigger, or keep what the key is computed from";

/// One row's change.
struct Write<'a> {
    place: usize,
    record: Record<'a>,
    /// Absent if it is to be deleted.
    cells: Option<Vec<Cell<'a>>>,
}

impl Write<'_> {
    fn places(&self) -> impl Iterator<Item = usize> {
        self.cells.iter().flatten().map(|cell| cell.place)
    }
}

/// Why rows were not written.
enum Problem {
    Database(Fault),
    Rejected(String),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Database(fault)
    }
}

pub struct Writer<'a, 'c> {
    pub session: &'a Session<'c>,
    pub table: &'a Table,
    pub form: Form,
    pub guards: &'a Guards,
    pub triggers_fire: bool,
    /// Absent if no SQL step could yet drop those columns.
    pub left_out: Option<&'a mut LeftOut>,
}

impl Writer<'_, '_> {
    pub fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        let mut writes = Vec::new();
        for (place, (record, change)) in changes.iter().enumerate() {
            let cells = match change {
                Change::Keep => continue,
                Change::Drop => Ok(None),
                Change::Replace { body, .. } => {
                    let left_out = self.left_out.as_deref_mut();
                    edit::cells(self.table, self.form, record, body, left_out).map(Some)
                }
            };
            match cells {
                Err(cause) => receipt.reject(place, cause),
                Ok(Some(cells)) if cells.is_empty() => {}
                Ok(cells) => writes.push(Write {
                    place,
                    record,
                    cells,
                }),
            }
        }
        self.write_all(&writes, receipt)?;
        receipt.rejected.sort_by_key(|(place, _)| *place);
        Ok(())
    }

    fn write_all(&self, writes: &[Write], receipt: &mut Receipt) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let (drops, updates): (Vec<_>, Vec<_>) = writes.iter().partition(|w| w.cells.is_none());
        // A rollback puts rows back one by one, so they must be able to go in that way.
        let cause = match writes.len() > 1 && !drops.is_empty() && self.guards.refers_to_itself() {
            true => Some(String::new()),
            false => self.try_together(&drops, &updates, receipt)?,
        };
        match (cause, writes) {
            (None, _) => {}
            (Some(cause), [alone]) => receipt.reject(alone.place, cause),
            _ => {
                self.session.opening()?.cancellation.check()?;
                let (first, second) = writes.split_at(writes.len() / 2);
                self.write_all(first, receipt)?;
                self.write_all(second, receipt)?;
            }
        }
        Ok(())
    }

    /// Returns the cause if the server will not have them all, and then nothing is written.
    fn try_together(
        &self,
        drops: &[&Write],
        updates: &[&Write],
        receipt: &mut Receipt,
    ) -> Result<Option<String>> {
        let mut images = Batch::new(drops.len(), LARGEST_RECORD);
        if !drops.is_empty() {
            let records: Vec<_> = drops.iter().map(|write| write.record).collect();
            scan::read_again(
                self.session,
                self.table,
                Form::Image,
                &records,
                "",
                &mut images,
            )
            .unable_to("read the rows to be dropped")?;
        }
        let (rows, deletes) = ((drops.len() + updates.len()) as u64, !drops.is_empty());
        let (columns, fire) = (self.places(updates), self.triggers_fire);
        let watches = (self.guards).watches(self.table, rows, deletes, &columns, fire);
        let cause = self.attempt(&watches, || {
            if images.len() != drops.len() || !images.faults.is_empty() {
                return Err(Problem::Rejected("its row cannot be kept".into()));
            }
            self.delete(drops)?;
            // A trigger with `UPDATE OF` fires for every row of a statement that names its column.
            let together = |a: &&Write, b: &&Write| !fire || a.places().eq(b.places());
            (updates.chunk_by(together)).try_for_each(|writes| self.update(writes))
        })?;
        for (n, write) in drops.iter().enumerate().filter(|_| cause.is_none()) {
            receipt.dropped(write.place, String::from_utf8_lossy(images.body(n)).into());
        }
        Ok(cause)
    }

    /// Those of the columns that any of them sets.
    fn places(&self, writes: &[&Write]) -> Vec<usize> {
        let mut is_set = vec![false; self.table.columns.len()];
        (writes.iter().flat_map(|write| write.places())).for_each(|place| is_set[place] = true);
        (0..is_set.len()).filter(|&place| is_set[place]).collect()
    }

    /// Returns the cause, if the problem is some row's. Any other ends the run.
    fn attempt(
        &self,
        watches: &[Watch],
        write: impl FnOnce() -> Result<(), Problem>,
    ) -> Result<Option<String>> {
        let session = self.session;
        let author = if self.triggers_fire {
            Author::Triggers
        } else {
            Author::Upcaster
        };
        let [before, after] = session.settings_for(author)?;
        if !watches.is_empty() {
            guards::check_counting(session)?;
        }
        let attempt = || -> Outcome<_> {
            let counts = guards::count(session, watches)?;
            session.run(&format!("SAVEPOINT upcaster_rows; {before}"))?;
            let cause = match write() {
                Ok(()) => guards::trespass(session, watches, &counts)?,
                Err(Problem::Rejected(cause)) => Some(cause),
                Err(Problem::Database(fault)) => match &fault {
                    Fault::Database(error) if fault.is_about_a_row() => {
                        Some(format!("the database refused it: {}", describe(error)))
                    }
                    _ => return Err(fault),
                },
            };
            let ending = cause
                .as_ref()
                .map_or(&*after, |_| "ROLLBACK TO upcaster_rows;");
            session.run(&format!("{ending} RELEASE upcaster_rows"))?;
            Ok(cause)
        };
        attempt().unable_to(format_args!("write to `{}`", self.table.name.shown()))
    }

    fn delete(&self, writes: &[&Write]) -> Result<(), Problem> {
        if writes.is_empty() {
            return Ok(());
        }
        let keys = scan::keys(self.table, writes.iter().map(|write| write.record));
        let ([wanted, pairing], name) = (self.table.join(keys.len()), self.table.name.sql());
        let sql = format!("DELETE FROM {name} t USING {wanted} WHERE {pairing}");
        let count = (self.session).stream(&sql, &typed(&keys, &Type::TEXT_ARRAY), |_| Ok(()))?;
        expect(count, writes.len())
    }

    fn update(&self, writes: &[&Write]) -> Result<(), Problem> {
        let (table, notation) = (self.table, self.form.notation());
        let differences = self.differences(writes);
        let mut arrays = scan::keys(table, writes.iter().map(|write| write.record));
        let (mut settings, mut checked) = (Vec::new(), Vec::new());
        for place in self.places(writes) {
            let column = &table.columns[place];
            if let Some(objects) =
                (differences.as_ref()).filter(|_| self.form == Form::Column(place))
            {
                arrays.push(objects.iter().map(|object| Some(&**object)).collect());
                let (name, n) = (quote(&column.name), arrays.len());
                settings.push(format!("{name} = t.{name} || u.c{n}::jsonb"));
                continue;
            }
            let cells = writes.iter().map(|write| cell_at(write, place));
            arrays.push(cells.clone().map(|cell| cell?.text.as_deref()).collect());
            let (name, n) = (quote(&column.name), arrays.len());
            let mut value = column.writing(notation, &format!("u.c{n}"));
            if cells.clone().any(|cell| cell.is_none()) {
                arrays.push(cells.map(|cell| cell.map(|_| "")).collect());
                value = format!(
                    "CASE WHEN u.c{} IS NULL THEN t.{name} ELSE {value} END",
                    n + 1
                );
            }
            settings.push(format!("{name} = {value}"));
            let is_exact = column.declared == column.base
                && (matches!(column.kind, Kind::Json | Kind::Jsonb | Kind::Bytes)
                    || matches!(&*column.base, "text" | "character varying"));
            // An image is what the server gave, and what a chosen trigger does to it is its own affair.
            if self.form != Form::Image && (self.triggers_fire || !is_exact) {
                checked.push(place);
            }
        }
        let [wanted, pairing] = table.join(arrays.len());
        let (name, settings) = (table.name.sql(), list(settings));
        let mut sql = format!("UPDATE {name} t SET {settings} FROM {wanted} WHERE {pairing}");
        // A row under another key might be read again, and would not meet its original.
        let may_move = self.triggers_fire || table.key().any(|column| column.is_generated);
        if may_move || !checked.is_empty() {
            let stored = checked.iter().map(|&n| table.columns[n].reading(notation));
            let returned = ["u.n".to_owned(), table.has_same_key()].into_iter();
            sql += &format!(" RETURNING {}", list(returned.chain(stored)));
        }
        let mut verdict = Ok(());
        let count = (self.session).stream(&sql, &typed(&arrays, &Type::TEXT_ARRAY), |row| {
            let write = writes.get(row.try_get::<_, i32>(0)? as usize - 1);
            if row.try_get::<_, Option<bool>>(1)? != Some(true) {
                verdict = Err(KEY_MOVES.to_owned());
            }
            for (&place, n) in checked.iter().zip(2..) {
                if let (Some(cell), Ok(())) = (write.and_then(|w| cell_at(w, place)), &verdict) {
                    verdict = cell.check(&table.columns[place], row.try_get(n)?);
                }
            }
            Ok(())
        })?;
        verdict.map_err(Problem::Rejected)?;
        expect(count, writes.len())
    }

    /// Nothing, unless every one of these records can be written as a difference. That needs each
    /// row to be as it was read: locks keep other writers out, but a trigger might write it.
    fn differences(&self, writes: &[&Write]) -> Option<Vec<String>> {
        let Form::Column(place) = self.form else {
            return None;
        };
        if self.table.columns[place].declared != "jsonb" || self.triggers_fire {
            return None;
        }
        let difference = |write: &&Write| {
            let old = match self.table.versions {
                Some(_) => unframe(write.record.body)?.1,
                None => write.record.body,
            };
            difference::between(old, cell_at(write, place)?.text.as_deref()?)
        };
        writes.iter().map(difference).collect()
    }

    /// Returns the cause if the database will not have the row.
    pub fn reinsert(&self, image: &str) -> Result<Option<String>> {
        let row = parse_image(image.as_bytes()).map_err(|cause| damaged("the originals", cause))?;
        let (names, texts): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        let mut values = Vec::new();
        for (name, n) in names.iter().zip(1..) {
            let Some(place) = self.table.find(name) else {
                return Ok(Some(format!("the table no longer has the column `{name}`")));
            };
            values.push(self.table.columns[place].writing(Notation::Plain, &format!("${n}")));
        }
        let sql = format!(
            "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ({})",
            self.table.name.sql(),
            list(names.iter().map(|name| quote(name))),
            list(values)
        );
        let watches = (self.guards).watches(self.table, 1, false, &[], self.triggers_fire);
        self.attempt(&watches, || {
            let count = (self.session).stream(&sql, &typed(&texts, &Type::TEXT), |_| Ok(()))?;
            expect(count, 1)
        })
    }
}

fn cell_at<'w>(write: &'w Write, place: usize) -> Option<&'w Cell<'w>> {
    let cells = write.cells.as_ref()?;
    cells.get(cells.binary_search_by_key(&place, |cell| cell.place).ok()?)
}

fn expect(written: u64, wanted: usize) -> Result<(), Problem> {
    match written == wanted as u64 {
        true => Ok(()),
        false => Err(Problem::Rejected(SWALLOWED.into())),
    }
}
