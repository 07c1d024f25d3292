//! Records in a SQLite table.

mod applied;
mod discover;
mod effects;
mod fence;
mod guards;
mod image;
mod ledger;
mod row;
mod scan;
mod session;
mod steps;
mod stretch;
mod table;
mod triggers;
mod values;
mod verify;
mod words;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use rusqlite::{Connection, OpenFlags};

pub use self::discover::document_columns;
use self::scan::Scan;
use self::session::{Handle, Session};
use self::steps::SqlRun;
use self::table::{Form, Table, quote};
use self::triggers::Triggers;
use self::writer::Writer;
use super::sql::check_settings;
use super::sql::triggers::{Event, TriggerChoice, events_of};
use super::{
    Batch, Changes, Extent, Opening, Operation, Performed, PrivateFolder, Receipt, Record,
    Relation, Stamp, Store,
};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::history::Attempt;
use crate::locate::Versioning;

/// Records in a SQLite table: the values of one column, or whole rows.
///
/// Rows are updated in place, in one transaction with the stamp and the history, which live in
/// the tables `upcaster_stamps` and `upcaster_history`. Originals go to `.upcaster/` beside the
/// database. The connection's pragmas are set for the run and then put back.
///
/// ```
/// # use upcaster::*;
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let mut connection = rusqlite::Connection::open("game.db")?;
/// connection.execute_batch(r#"CREATE TABLE players AS SELECT '{"hp":75}' AS doc"#)?;
///
/// migrator.adopt("player", &mut SqliteStore::new(&mut connection, "players", "doc"), 1)?;
/// let doc: String = connection.query_row("SELECT doc FROM players", [], |row| row.get(0))?;
/// assert_eq!(doc, r#"{"health":75}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SqliteStore<'c> {
    session: Rc<Session<'c>>,
    table: String,
    /// Absent if the records are rows.
    column: Option<String>,
    field: Option<Versioning>,
    choices: BTreeMap<String, TriggerChoice>,
    verify_sql: Vec<String>,
    has_sql_steps: bool,
    joined: bool,
    open: Option<Open>,
}

struct Open {
    table: Table,
    /// The schema's version, when `table` was last known to be true.
    schema: i64,
    /// The session's shape, likewise.
    shape: u64,
    scan: Scan,
    sql: Option<SqlRun>,
    writing: Option<Writing>,
}

/// What was set up for writing, and must be taken down before the commit.
struct Writing {
    triggers: Triggers,
    remove_guards: String,
    triggers_fire: bool,
}

impl SqliteStore<'static> {
    /// Opens a database file, which must exist, for the records in one column.
    pub fn open(file: impl AsRef<Path>, table: &str, column: &str) -> Result<Self> {
        Ok(Self::open_rows(file, table)?.column(column))
    }

    /// Opens a database file, which must exist. Each row is a record, as a JSON object.
    pub fn open_rows(file: impl AsRef<Path>, table: &str) -> Result<Self> {
        let (file, action) = (file.as_ref(), format!("open {}", file.as_ref().display()));
        // An absolute path cannot be mistaken for a URI or for `:memory:`.
        let real = super::real_path(file)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(real, flags).cannot(action)?;
        let session = Session::new(Handle::Owned(connection));
        Ok(Self::in_session(Rc::new(session), table))
    }
}

impl<'c> SqliteStore<'c> {
    /// Uses the application's own connection, which must not be within a transaction, for the
    /// records in one column.
    pub fn new(connection: &'c mut Connection, table: &str, column: &str) -> Self {
        Self::rows(connection, table).column(column)
    }

    /// As [`SqliteStore::new`], but each row is a record, as a JSON object.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut connection = rusqlite::Connection::open("game.db")?;
    /// connection.execute_batch("CREATE TABLE players AS SELECT 2 AS v, 75 AS health")?;
    ///
    /// let mut players = SqliteStore::rows(&mut connection, "players").versioned_by(Versioning::column("v"));
    /// let plan = migrator.plan(&mut [Job::new("player", &mut players)])?;
    /// assert_eq!(plan.stores[0].versions[0].version, 2.into());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rows(connection: &'c mut Connection, table: &str) -> Self {
        let session = Session::new(Handle::Borrowed(connection));
        Self::in_session(Rc::new(session), table)
    }

    /// Another store in the same database. When they are in one run, they commit together.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut connection = rusqlite::Connection::open("game.db")?;
    /// connection.execute_batch(r#"CREATE TABLE players AS SELECT '{"hp":75}' AS doc"#)?;
    /// connection.execute_batch("CREATE TABLE guests AS SELECT * FROM players")?;
    ///
    /// let mut players = SqliteStore::open("game.db", "players", "doc")?;
    /// let mut guests = players.sibling("guests", "doc");
    /// let jobs = &mut [&mut players, &mut guests].map(|store| Job::new("player", store).from(1));
    /// assert_eq!(migrator.run(jobs, Mode::Commit)?.counts().changed, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sibling(&self, table: &str, column: &str) -> Self {
        self.sibling_rows(table).column(column)
    }

    /// As [`SqliteStore::sibling`], but each row is a record, as a JSON object.
    pub fn sibling_rows(&self, table: &str) -> Self {
        Self::in_session(Rc::clone(&self.session), table)
    }

    fn in_session(session: Rc<Session<'c>>, table: &str) -> Self {
        Self {
            session,
            table: table.to_owned(),
            column: None,
            field: None,
            choices: BTreeMap::new(),
            verify_sql: Vec::new(),
            has_sql_steps: false,
            joined: false,
            open: None,
        }
    }

    pub(crate) fn column(mut self, column: &str) -> Self {
        self.column = Some(column.to_owned());
        self
    }

    /// Reads and writes a version in each record, in place of a stamp.
    pub fn versioned_by(mut self, field: Versioning) -> Self {
        self.field = Some(field);
        self
    }

    /// Decides about one trigger. A run is refused while one that would fire is undecided.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut connection = rusqlite::Connection::open("game.db")?;
    /// connection.execute_batch(r#"CREATE TABLE players AS SELECT '{"hp":75}' AS doc"#)?;
    /// connection.execute_batch("CREATE TRIGGER touch AFTER UPDATE ON players BEGIN SELECT 1; END")?;
    ///
    /// let mut players = SqliteStore::new(&mut connection, "players", "doc");
    /// assert!(migrator.adopt("player", &mut players, 1).unwrap_err().is_refusal());
    /// migrator.adopt("player", &mut players.trigger("touch", TriggerChoice::Skip), 1)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn trigger(mut self, name: &str, choice: TriggerChoice) -> Self {
        self.choices.insert(name.to_owned(), choice);
        self
    }

    /// Adds a query that must return no rows once the records are migrated, before the commit.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut connection = rusqlite::Connection::open("game.db")?;
    /// connection.execute_batch(r#"CREATE TABLE players AS SELECT '{"hp":75}' AS doc"#)?;
    ///
    /// let mut players = SqliteStore::new(&mut connection, "players", "doc")
    ///     .verify_sql("SELECT doc FROM players WHERE doc ->> 'health' > 1");
    /// let error = migrator.adopt("player", &mut players, 1).unwrap_err();
    /// std::assert_matches!(error.kind(), ErrorKind::Verification { .. });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify_sql(mut self, query: &str) -> Self {
        self.verify_sql.push(query.to_owned());
        self
    }

    /// False if that cannot be learned, so that the real cause is reported later.
    pub(crate) fn lacks_table(&self) -> bool {
        let sql = "SELECT count(*) = 0 FROM main.sqlite_master WHERE name = ?1 COLLATE NOCASE";
        (self.session.query_row(sql, [&self.table], |row| row.get(0))).unwrap_or(false)
    }

    fn parts(&mut self) -> Result<(&Session<'c>, &mut Open)> {
        self.session.check_open()?;
        let shape = self.session.shape();
        let is_stale = self.open.as_ref().is_some_and(|open| open.shape != shape);
        let table = is_stale.then(|| self.describe()).transpose()?;
        let open = self.open.as_mut();
        let open = open.ok_or_else(|| Error::usage("the store's transaction has not begun"))?;
        if let Some(table) = table {
            (open.scan, open.shape) = (Scan::new(table.form()), shape);
            open.table = table;
        }
        Ok((&self.session, open))
    }

    fn describe(&self) -> Result<Table> {
        let versions = self.field.as_ref().and_then(Versioning::column_name);
        Table::describe(&self.session, &self.table, self.column.as_deref(), versions)
    }

    /// Does something that only reads, in a brief transaction if none is open.
    fn reading<T>(&mut self, read: impl FnOnce(&Session, &mut Open) -> Result<T>) -> Result<T> {
        let brief = self.session.is_unlocked();
        let attempt = || {
            if brief {
                self.session.lock_for_reading()?;
            }
            if brief || self.open.is_none() {
                self.catch_up()?;
            }
            let (session, open) = self.parts()?;
            read(session, open)
        };
        let result = attempt();
        if brief {
            self.session.unlock();
        }
        result
    }

    /// Describes the table at the start of a transaction. It must be as it was in the last.
    fn catch_up(&mut self) -> Result<()> {
        self.session.check_open()?;
        let schema = self.session.schema_version()?;
        if self.open.as_ref().is_some_and(|open| open.schema == schema) {
            return Ok(());
        }
        let table = self.describe();
        let Some(open) = &mut self.open else {
            let table = table?;
            self.open = Some(Open {
                scan: Scan::new(table.form()),
                table,
                schema,
                shape: self.session.shape(),
                sql: None,
                writing: None,
            });
            return Ok(());
        };
        let change = if !table.is_ok_and(|table| table == open.table) {
            "changed the columns or the key of"
        } else if open.scan.has_begun() && open.table.primary_key().next().is_none() {
            "changed the schema or ran VACUUM, which may have renumbered the rows of"
        } else {
            open.schema = schema;
            return Ok(());
        };
        Err(super::sql::changed_meanwhile(change, &open.table.name))
    }

    fn read_again_as(&mut self, form: Form, records: &[Record], batch: &mut Batch) -> Result<()> {
        let (session, Open { table, .. }) = self.parts()?;
        (Scan::new(form).read_again(session, table, records, batch))
            .cannot(format_args!("read `{}`", table.name))
    }

    /// Takes down what writing needed.
    fn stop_writing(&mut self) -> Result<()> {
        let (session, open) = self.parts()?;
        if let Some(writing) = open.writing.take() {
            (session.execute_batch(&writing.remove_guards))
                .cannot("remove the temporary triggers")?;
            writing.triggers.put_back(session)?;
        }
        Ok(())
    }

    /// Gets ready for these kinds of write.
    fn writer(&mut self, events: &[Event]) -> Result<Writer<'_>> {
        let choices = self.choices.clone();
        let (session, open) = self.parts()?;
        let writing = match open.writing.take() {
            Some(writing) => writing,
            None => Writing::start(session, &open.table, open.scan.form, &choices)?,
        };
        let writing = open.writing.insert(writing);
        writing.triggers.set_off_by(events)?;
        Writer::new(
            session,
            &open.table,
            open.scan.form,
            writing.triggers_fire,
            open.sql.as_mut().map(|run| &mut run.left_out),
        )
    }
}

impl Writing {
    fn start(
        session: &Session,
        table: &Table,
        form: Form,
        choices: &BTreeMap<String, TriggerChoice>,
    ) -> Result<Self> {
        let triggers = Triggers::of(session, table, form, choices)?;
        triggers.set_aside(session)?;
        let mut remove_guards = guards::against_foreign_key_actions(session, table)?;
        let triggers_fire = choices
            .values()
            .any(|choice| *choice == TriggerChoice::Fire);
        if triggers_fire {
            remove_guards += &guards::against_triggers(session, table)?;
        }
        Ok(Self {
            triggers,
            triggers_fire,
            remove_guards,
        })
    }
}

impl Store for SqliteStore<'_> {
    fn name(&self) -> String {
        self.table.clone()
    }

    fn versioning(&self) -> Option<&Versioning> {
        self.field.as_ref()
    }

    fn begin(&mut self, opening: &Opening) -> Result<()> {
        (self.joined, self.has_sql_steps) = (true, opening.has_sql_steps);
        self.session.join(opening)?;
        let has_column = self.column.is_some();
        check_settings(opening, has_column, self.versioning(), &self.verify_sql)?;
        self.reading(|_, _| Ok(()))
    }

    fn stamp(&mut self) -> Result<Option<Stamp>> {
        self.reading(|session, open| ledger::stamp(session, &open.table))
    }

    fn history(&mut self) -> Result<Vec<Attempt>> {
        self.reading(|session, open| ledger::history(session, &open.table))
    }

    fn extent(&mut self) -> Result<Option<Extent>> {
        let keeps_rows = self.has_sql_steps || self.column.is_none();
        self.reading(|session, Open { table, .. }| {
            let length = |name: &str| scan::length_in_bytes(&quote(name));
            let record = match table.form() {
                Form::Column(_) => length(table.column_name()),
                _ => "1".to_owned(),
            };
            // SQLite limits the depth of an expression, and the first columns will do.
            let row = (table.stored().take(100)).fold("0".to_owned(), |sum, name| {
                format!("{sum} + ifnull({}, 0)", length(name))
            });
            let size = if keeps_rows { &row } else { &record };
            let sql = format!("SELECT count({record}), total({size}) FROM {}", table.sql());
            let (records, bytes): (i64, f64) =
                (session.query_row(&sql, [], |row| row.try_into())).cannot("count the rows")?;
            Ok(Some(Extent {
                records: records as u64,
                bytes: bytes as u64,
            }))
        })
    }

    fn preview(&mut self, drops: bool) -> Result<Vec<String>> {
        // After SQL steps, a query may name what does not exist yet.
        for sql in self.verify_sql.iter().filter(|_| !self.has_sql_steps) {
            verify::prepare(&self.session, sql)?;
        }
        let choices = self.choices.clone();
        let triggers = self.reading(|session, open| {
            Triggers::of(session, &open.table, open.scan.form, &choices)
        })?;
        triggers.preview(drops, &choices, str::eq_ignore_ascii_case)
    }

    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.reading(|session, open| {
            (open.scan.read(session, &open.table, batch))
                .cannot(format_args!("read `{}`", open.table.name))
        })
    }

    fn check_operation(&self, operation: &Operation) -> Result<(), &'static str> {
        super::sql::check_operation(operation)
    }

    fn perform(&mut self, operation: &Operation) -> Result<Performed> {
        match *operation {
            Operation::Sql { id, sql, undo_sql } => self.run_sql_step(id, sql, undo_sql),
            _ => Err(Error::usage("a table takes no operation but SQL")),
        }
    }

    fn rewind(&mut self) -> Result<()> {
        self.show_images(false)
    }

    fn can_commit_each(&self) -> bool {
        true
    }

    fn lock(&mut self) -> Result<()> {
        if self.session.is_unlocked() {
            self.session.lock()?;
        }
        self.catch_up()
    }

    fn read_again(&mut self, records: &[Record], batch: &mut Batch) -> Result<()> {
        let form = self.parts()?.1.scan.form;
        self.read_again_as(form, records, batch)
    }

    fn relation(&mut self) -> Option<&mut dyn Relation> {
        Some(self)
    }

    fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        if let Some(run) = self.open.as_mut().and_then(|open| open.sql.as_mut()) {
            run.has_passed = true;
        }
        let events = events_of(changes);
        if events.is_empty() {
            return Ok(());
        }
        self.writer(&events)?.write(changes, receipt)?;
        self.session.wrote(changes.outcomes.bodies.len());
        Ok(())
    }

    fn hint(&self, record: Record) -> Option<&'static str> {
        (record.tag == values::class::BLOB && values::looks_like_jsonb(record.body)).then_some(
            "it looks like SQLite's binary JSONB, which is not JSON text; convert the column \
             with json() before the migration, and with jsonb() after it",
        )
    }

    fn reinsert(&mut self, key: &str, remains: &str) -> Result<Option<String>> {
        self.writer(&[Event::Insert])?.reinsert(key, remains)
    }

    fn settle(&mut self) -> Result<()> {
        self.stop_writing()?;
        let (session, open) = self.parts()?;
        // Now, so that the key epoch is read after the last change to the schema.
        ledger::create_tables(session)?;
        open.schema = session.schema_version()?;
        Ok(())
    }

    fn has_checks(&self) -> bool {
        !self.verify_sql.is_empty()
    }

    fn verify(&mut self, _: &Cancellation) -> Result<()> {
        if self.parts()?.0.breaks_foreign_keys() {
            return Err(Error::storage(
                "the migrated rows would break a deferred foreign key; \
                 change or delete the rows that refer to them first",
            ));
        }
        (self.verify_sql.iter()).try_for_each(|sql| verify::run(&self.session, sql))
    }

    /// `VACUUM` may renumber rowids that are not a column, and it changes the schema's version.
    fn key_epoch(&mut self) -> Result<Option<i64>> {
        self.reading(|session, Open { table, .. }| {
            let keyless = table.primary_key().next().is_none();
            keyless.then(|| session.schema_version()).transpose()
        })
    }

    fn stage(&mut self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()> {
        let (session, open) = self.parts()?;
        ledger::record(session, &open.table, attempt, stamp)?;
        open.schema = session.schema_version()?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.session.commit()
    }

    fn end(&mut self) {
        self.open = None;
        if std::mem::take(&mut self.joined) {
            self.session.leave();
        }
    }

    fn private_folder(&self) -> Option<PrivateFolder> {
        let (file, table) = (self.session.file()?, &self.open.as_ref()?.table);
        let name = [
            file.file_name()?.as_encoded_bytes(),
            table.name.as_bytes(),
            table.column_name().as_bytes(),
        ];
        Some(PrivateFolder::new(file.parent()?, &name).owned_like(file))
    }
}
