//! Records in a PostgreSQL table.

mod ahead;
mod applied;
mod column;
mod difference;
// `init` comes with SQLite.
#[cfg(feature = "sqlite")]
pub mod discover;
mod edit;
mod effects;
mod fault;
mod guards;
mod jsonb;
mod ledger;
mod scan;
mod script;
mod session;
mod settings;
mod steps;
mod table;
mod tls;
mod triggers;
mod url;
mod verify;
mod watchdog;
mod writer;

use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use postgres::Client;

use self::ahead::Reading;
use self::column::Kind;
use self::fault::Unable;
use self::guards::Guards;
use self::ledger::Ledger;
use self::session::Session;
use self::settings::Author;
use self::steps::SqlRun;
use self::table::{Form, Name, Table};
use self::url::Server;
use self::writer::Writer;
use super::sql::triggers::{Choices, Event, TriggerChoice, Triggers, events_of};
use super::sql::{changed_meanwhile, check_settings};
use super::{
    Access, Batch, Changes, Extent, Normaliser, Opening, Operation, Performed, PrivateFolder,
    Receipt, Record, Relation, Stamp, Store, Vault,
};
use crate::cancel::Cancellation;
use crate::error::{Error, Result};
use crate::history::Attempt;
use crate::locate::Versioning;

/// Under [`Access::Each`], the longest wait for a row while others are held. It is well below the
/// usual `deadlock_timeout`, so that in a deadlock upcaster gives way, and not the application.
const ROW_WAIT: Duration = Duration::from_millis(100);

/// Records in a PostgreSQL table: the values of one column, or whole rows.
///
/// Rows are updated in place, in one transaction with the stamp, the history and the originals,
/// which live in the schema `upcaster`. Others can read the table meanwhile, and not write it.
///
/// ```no_run
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use upcaster::{Migrator, PostgresStore};
///
/// let mut client = postgres::Client::connect(&std::env::var("DATABASE_URL")?, postgres::NoTls)?;
/// let migrator = Migrator::builder().plugins("migrations").build()?;
/// migrator.migrate("player", &mut PostgresStore::new(&mut client, "game.players", "doc"))?;
/// # Ok(())
/// # }
/// ```
pub struct PostgresStore<'c> {
    session: Rc<Session<'c>>,
    table: String,
    /// Absent if the records are rows.
    column: Option<String>,
    field: Option<Versioning>,
    choices: Choices,
    verify_sql: Vec<String>,
    /// Other connections of this process to the database, for whose lock this one would wait.
    rivals: Vec<Rc<Session<'c>>>,
    joined: bool,
    open: Option<Open>,
}

struct Open {
    table: Table,
    /// The session's shape, when `table` was last known to be true.
    shape: u64,
    reading: Reading,
    sql: Option<SqlRun>,
    writing: Option<Writing>,
}

/// What was set up for writing, and must be taken down before the commit.
struct Writing {
    triggers: Triggers<triggers::Definition>,
    guards: Guards,
}

impl PostgresStore<'static> {
    /// Connects to a `postgres://` URL, with libpq's `sslmode`, for the records in one column.
    pub fn open(url: &str, table: &str, column: &str) -> Result<Self> {
        Ok(Self::open_rows(url, table)?.column(column))
    }

    /// As [`PostgresStore::open`], but each row is a record, as a JSON object.
    pub fn open_rows(url: &str, table: &str) -> Result<Self> {
        Self::open_from(url, Path::new(""), table)?.among(std::iter::empty())
    }

    /// The URL's files are relative to `home`.
    pub(crate) fn open_from<'t>(url: &str, home: &Path, table: &'t str) -> Result<Unconnected<'t>> {
        let server = Server::new(url, home)?;
        Ok(Unconnected { server, table })
    }
}

/// A store that may yet share another's connection.
pub(crate) struct Unconnected<'t> {
    server: Server,
    table: &'t str,
}

impl Unconnected<'_> {
    /// Shares the connection of another store that is in the same database as the same role,
    /// however its URL was spelled.
    pub(crate) fn among<'a>(
        self,
        others: impl Iterator<Item = &'a PostgresStore<'static>> + Clone,
    ) -> Result<PostgresStore<'static>> {
        // The role may be allowed only one.
        let has_same_url = |other: &&PostgresStore| {
            (other.session.server()).is_some_and(|server| server.shown == self.server.shown)
        };
        if let Some(other) = others.clone().find(has_same_url) {
            return Ok(other.sibling_rows(self.table));
        }
        let mut store = PostgresStore::in_session(Rc::new(Session::to(self.server)?), self.table);
        for other in others {
            let own = store.session.identity()?;
            match other.session.identity()? {
                same if same == own => return Ok(other.sibling_rows(self.table)),
                [database, _] if database == own[0] => store.rivals.push(Rc::clone(&other.session)),
                _ => {}
            }
        }
        Ok(store)
    }
}

impl<'c> PostgresStore<'c> {
    /// Uses the application's own connection, which must not be within a transaction, for the
    /// records in one column. The table may be written as `schema.table`.
    pub fn new(client: &'c mut Client, table: &str, column: &str) -> Self {
        Self::rows(client, table).column(column)
    }

    /// As [`PostgresStore::new`], but each row is a record, as a JSON object.
    pub fn rows(client: &'c mut Client, table: &str) -> Self {
        Self::in_session(Rc::new(Session::lent(client)), table)
    }

    /// Another store in the same database. When they are in one run, they commit together.
    pub fn sibling(&self, table: &str, column: &str) -> Self {
        self.sibling_rows(table).column(column)
    }

    /// As [`PostgresStore::sibling`], but each row is a record, as a JSON object.
    pub fn sibling_rows(&self, table: &str) -> Self {
        Self {
            rivals: self.rivals.clone(),
            ..Self::in_session(Rc::clone(&self.session), table)
        }
    }

    fn in_session(session: Rc<Session<'c>>, table: &str) -> Self {
        Self {
            session,
            table: table.to_owned(),
            column: None,
            field: None,
            choices: Choices::new(),
            verify_sql: Vec::new(),
            rivals: Vec::new(),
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
    pub fn trigger(mut self, name: &str, choice: TriggerChoice) -> Self {
        self.choices.insert(name.to_owned(), choice);
        self
    }

    /// Adds a query that must return no rows once the records are migrated, before the commit.
    pub fn verify_sql(mut self, query: &str) -> Self {
        self.verify_sql.push(query.to_owned());
        self
    }

    /// What no other store may share with it. Nothing, if the table does not exist.
    pub(crate) fn place(&self) -> Result<Option<String>> {
        let Some(name) = Name::find(&self.session, &self.table)? else {
            return Ok(None);
        };
        let column = self.column.as_deref().unwrap_or_default();
        let column =
            Table::other(&self.session, &name)?.and_then(|table| table.find_written(column));
        let [database, _] = self.session.identity()?;
        Ok(Some(format!("{database} {} {column:?}", name.sql())))
    }

    fn describe(&self, name: &Name) -> Result<Table> {
        let versions = self.field.as_ref().and_then(Versioning::column_name);
        Table::describe(&self.session, name, self.column.as_deref(), versions)
    }

    /// Describes the table again if it may have changed.
    fn parts(&mut self) -> Result<(&Session<'c>, &mut Open)> {
        self.session.check_open()?;
        let (session, shape) = (&*self.session, self.session.shape());
        let stale = self.open.as_ref().filter(|open| open.shape != shape);
        let table = stale.map(|open| {
            if !session.commits_each() {
                return self.describe(&open.table.name);
            }
            let name = &open.table.name;
            session.lock_table(&name.sql(), "ACCESS SHARE")?;
            match self.describe(name) {
                Ok(table) if table != open.table => Err(changed_meanwhile(
                    "changed the columns or the key of",
                    &name.shown(),
                )),
                other => other,
            }
        });
        let table = table.transpose()?;
        let open = self.open.as_mut();
        let open = open.ok_or_else(|| Error::usage("the store's transaction has not begun"))?;
        if let Some(table) = table {
            if !session.commits_each() {
                open.reading = Reading::new(table.form());
            }
            (open.table, open.shape) = (table, shape);
        }
        Ok((session, open))
    }

    fn ledger(&mut self) -> Result<Ledger<'_, 'c>> {
        let (session, Open { table, .. }) = self.parts()?;
        Ok(Ledger { session, table })
    }

    fn triggers(&mut self) -> Result<Triggers<triggers::Definition>> {
        let choices = self.choices.clone();
        let (session, open) = self.parts()?;
        Triggers::on(session, &open.table, Some(open.reading.scan.form), &choices)
    }

    /// Gets ready for these kinds of write.
    fn writer(&mut self, events: &[Event]) -> Result<Writer<'_, 'c>> {
        let writing = match self.parts()?.1.writing.take() {
            Some(writing) => writing,
            None => {
                let triggers = self.triggers()?;
                let (session, open) = self.parts()?;
                triggers.disable_skipped(session)?;
                let guards = Guards::of(session, &open.table)?;
                Writing { triggers, guards }
            }
        };
        let (session, open) = self.parts()?;
        let writing = open.writing.insert(writing);
        for event in events {
            open.table.require(match event {
                Event::Update => "UPDATE",
                Event::Delete => "DELETE",
                Event::Insert => "INSERT",
            })?;
        }
        session.note_writing();
        let set_off = writing.triggers.set_off_by(events)?;
        Ok(Writer {
            session,
            table: &open.table,
            form: open.reading.scan.form,
            guards: &writing.guards,
            triggers_fire: set_off.iter().any(|trigger| !trigger.is_skipped()),
            left_out: open.sql.as_mut().map(|run| &mut run.left_out),
        })
    }

    /// Takes down what writing needed.
    fn stop_writing(&mut self) -> Result<()> {
        let (session, open) = self.parts()?;
        (open.writing.take()).map_or(Ok(()), |writing| writing.triggers.enable_skipped(session))
    }
}

impl Store for PostgresStore<'_> {
    fn name(&self) -> String {
        self.table.clone()
    }

    fn versioning(&self) -> Option<&Versioning> {
        self.field.as_ref()
    }

    fn begin(&mut self, opening: &Opening) -> Result<()> {
        let (session, access) = (&*self.session, opening.access);
        check_settings(
            opening,
            self.column.is_some(),
            self.versioning(),
            &self.verify_sql,
        )?;
        if access != Access::Read && self.rivals.iter().any(|rival| rival.is_in_use()) {
            return Err(Error::usage(
                "it shares its database with a store that connects as another role, or with \
                 another search path; give both the same URL, or migrate them one at a time",
            ));
        }
        self.joined = true;
        session.join(opening)?;
        let name = Name::require(session, &self.table)?;
        // Before the lock, whose own errors would say less.
        let table = self.describe(&name)?;
        if access != Access::Read {
            table.require("UPDATE")?;
        }
        // A snapshot from before the lock could show a table that has been rewritten as empty.
        if access == Access::Read {
            session.restart()?;
        }
        let writes_all = matches!(access, Access::Write | Access::Rehearse);
        session.lock_table(
            &name.sql(),
            if writes_all {
                "EXCLUSIVE"
            } else {
                "ACCESS SHARE"
            },
        )?;
        let table = self.describe(&name)?;
        if writes_all {
            let table = &table;
            Ledger { session, table }.prepare()?;
        }
        self.open = Some(Open {
            reading: Reading::new(table.form()),
            shape: session.shape(),
            table,
            sql: None,
            writing: None,
        });
        Ok(())
    }

    fn stamp(&mut self) -> Result<Option<Stamp>> {
        self.ledger()?.stamp()
    }

    fn history(&mut self) -> Result<Vec<Attempt>> {
        self.ledger()?.history()
    }

    fn extent(&mut self) -> Result<Option<Extent>> {
        let (session, Open { table, .. }) = self.parts()?;
        let record = match table.form() {
            Form::Column(place) => table.columns[place].sql(),
            _ => "1".to_owned(),
        };
        // An update writes the whole row anew.
        let sql = format!(
            "SELECT count({record}), (SELECT sum(pg_table_size(oid))::bigint FROM {} c(oid)) FROM {} t",
            table::family("$1::oid"),
            table.name.sql()
        );
        let [settings, _] = session.settings_for(Author::User)?;
        (session.run(&format!("SAVEPOINT upcaster_count; {settings}"))).unable_to("count")?;
        let extent = session.rows(&sql, &[&table.oid], |row| {
            Ok(Extent {
                records: row.try_get::<_, i64>(0)? as u64,
                bytes: row.try_get::<_, i64>(1)? as u64,
            })
        })?;
        (session.run("ROLLBACK TO upcaster_count; RELEASE upcaster_count")).unable_to("count")?;
        Ok(extent.into_iter().next())
    }

    fn preview(&mut self, drops: bool) -> Result<Vec<String>> {
        // After SQL steps, a query may name what does not exist yet.
        if !self.session.opening()?.has_sql_steps {
            (self.verify_sql.iter()).try_for_each(|sql| verify::check(&self.session, sql))?;
        }
        let triggers = self.triggers()?;
        let mut notes = triggers.preview(drops, &self.choices, |a, b| a == b)?;
        let table = &self.parts()?.1.table;
        // A role that can only read may still plan.
        match table.require("UPDATE") {
            Err(_) => {
                notes.push("This role may not update the table, so another must migrate it.".into())
            }
            Ok(()) => {
                triggers.check_may_skip()?;
                drops.then(|| table.require("DELETE")).transpose()?;
            }
        }
        Ok(notes)
    }

    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        if self.session.commits_each() {
            self.session.restart_if_stale()?;
        }
        let (session, open) = self.parts()?;
        (open.reading.read(session, &open.table, batch))
            .unable_to(format_args!("read `{}`", open.table.name.shown()))
    }

    fn normaliser(&self) -> Option<Normaliser> {
        let table = &self.open.as_ref()?.table;
        match table.form() {
            Form::Column(place) if table.columns[place].kind == Kind::Jsonb => Some(
                table
                    .versions
                    .map_or(jsonb::normalise, |_| jsonb::normalise_framed),
            ),
            _ => None,
        }
    }

    fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        if let Some(run) = self.open.as_mut().and_then(|open| open.sql.as_mut()) {
            run.has_passed = true;
        }
        match &events_of(changes)[..] {
            [] => Ok(()),
            events => self.writer(events)?.write(changes, receipt),
        }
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
        // Skipping a trigger keeps all writers out. To ask for that with rows held invites a deadlock.
        let mode = match self.triggers()?.skips_any() {
            true => "SHARE ROW EXCLUSIVE",
            false => "ROW EXCLUSIVE",
        };
        let ledger = self.ledger()?;
        ledger.session.lock_table(&ledger.table.name.sql(), mode)?;
        ledger.prepare()
    }

    fn read_again(&mut self, records: &[Record], batch: &mut Batch) -> Result<()> {
        let (session, Open { table, reading, .. }) = self.parts()?;
        let locking = "FOR NO KEY UPDATE OF t";
        session.contend("lock the rows", ROW_WAIT, || {
            batch.clear();
            scan::read_again(session, table, reading.scan.form, records, locking, batch)
        })
    }

    fn relation(&mut self) -> Option<&mut dyn Relation> {
        Some(self)
    }

    fn reinsert(&mut self, _: &str, remains: &str) -> Result<Option<String>> {
        self.writer(&[Event::Insert])?.reinsert(remains)
    }

    fn settle(&mut self) -> Result<()> {
        self.stop_writing()
    }

    fn has_checks(&self) -> bool {
        !self.verify_sql.is_empty()
    }

    fn verify(&mut self, _: &Cancellation) -> Result<()> {
        self.parts()?.0.check_deferred()?;
        (self.verify_sql.iter()).try_for_each(|sql| verify::run(&self.session, sql))
    }

    fn stage(&mut self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()> {
        self.ledger()?.record(attempt, stamp)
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
        None
    }

    fn vault(&mut self) -> Option<&mut dyn Vault> {
        Some(self)
    }
}

impl Vault for PostgresStore<'_> {
    fn location(&self) -> String {
        let table = self
            .open
            .as_ref()
            .map(|open| ledger::originals_of(&open.table));
        format!("the table upcaster.{}", table.unwrap_or_default())
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.ledger()?.append(name, bytes)
    }

    fn fetch(&mut self, name: &str, out: &mut dyn Write) -> Result<bool> {
        self.ledger()?.fetch(name, out)
    }

    fn list(&mut self) -> Result<Vec<(String, u64)>> {
        self.ledger()?.list()
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.ledger()?.remove(name)
    }
}
