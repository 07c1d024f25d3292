//! One connection and one transaction, shared by all the stores of a database.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use postgres::error::{Severity, SqlState};
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{ToSql, Type};
use postgres::{Client, Row};

use super::fault::{Fault, Outcome, Unable};
use super::settings::{Author, Settings, lock_timeout};
use super::tls::{self, Check};
use super::url::Server;
use super::watchdog::Watchdog;
use crate::error::{Error, Result};
use crate::store::{Access, Opening, sql};

/// The advisory lock of whoever is writing to the database. Unlike any lock on a table, it can be
/// taken before the schema `upcaster` exists.
const WRITER: i64 = i64::from_be_bytes(*b"upcaster");

/// Under [`Access::Each`], how long a transaction that only reads may keep others from altering
/// the table.
const STALE: Duration = Duration::from_millis(100);

/// No command puts constraints back to what they were declared as.
const CHECK_DEFERRED: &str = "
    SET CONSTRAINTS ALL IMMEDIATE;
    DO $$ DECLARE name text; BEGIN
      FOR name IN SELECT format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint
                  WHERE has_schema_privilege(connamespace, 'USAGE')
                    AND NOT pg_is_other_temp_schema(connamespace)
                  GROUP BY connamespace, conname HAVING every(condeferred) LOOP
        EXECUTE 'SET CONSTRAINTS ' || name || ' DEFERRED';
      END LOOP;
    END $$";

pub type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

enum Handle<'c> {
    Owned(Box<(Client, Server)>),
    Lent(&'c mut Client),
}

impl Handle<'_> {
    fn client(&mut self) -> &mut Client {
        match self {
            Self::Owned(owned) => &mut owned.0,
            Self::Lent(client) => client,
        }
    }
}

pub struct Session<'c> {
    handle: RefCell<Handle<'c>>,
    /// How many stores have begun and not yet ended.
    users: Cell<usize>,
    active: RefCell<Option<Active>>,
    phase: Cell<Phase>,
    /// How often a transaction has begun, or a store has said that tables may have changed.
    shape: Cell<u64>,
    /// Whether the transaction may have changed any of the application's tables.
    has_written: Cell<bool>,
    /// Whether the connection has failed, whatever the client thinks.
    is_broken: Cell<bool>,
    /// Whether the server may still be working on a commit that it never answered.
    is_in_doubt: Cell<bool>,
}

struct Active {
    opening: Opening,
    settings: Settings,
    watchdog: Watchdog,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Open(Instant),
    Committed,
}

impl Session<'static> {
    pub fn to(server: Server) -> Result<Self> {
        let owned = Box::new((server.connect()?, server));
        Ok(Self::new(Handle::Owned(owned)))
    }
}

impl<'c> Session<'c> {
    pub fn lent(client: &'c mut Client) -> Self {
        Self::new(Handle::Lent(client))
    }

    fn new(handle: Handle<'c>) -> Self {
        Self {
            handle: RefCell::new(handle),
            users: Cell::new(0),
            active: RefCell::default(),
            phase: Cell::new(Phase::Idle),
            shape: Cell::new(0),
            has_written: Cell::new(false),
            is_broken: Cell::new(false),
            is_in_doubt: Cell::new(false),
        }
    }

    /// Runs statements that a cancellation may interrupt.
    pub fn call<T>(
        &self,
        run: impl FnOnce(&mut Client) -> Result<T, postgres::Error>,
    ) -> Outcome<T> {
        let active = self.active.borrow();
        let Some(Active {
            opening, watchdog, ..
        }) = &*active
        else {
            return self.call_to_the_end(run);
        };
        let result = watchdog.over(|| self.call_to_the_end(run));
        result.map_err(|fault| match opening.cancellation.is_cancelled() {
            true => Fault::Cancelled,
            false => fault,
        })
    }

    fn call_to_the_end<T>(
        &self,
        run: impl FnOnce(&mut Client) -> Result<T, postgres::Error>,
    ) -> Outcome<T> {
        run(self.handle.borrow_mut().client()).map_err(|error| {
            let is_fatal = (error.as_db_error())
                .is_none_or(|error| error.parsed_severity() != Some(Severity::Error));
            self.is_broken.set(self.is_broken.get() || is_fatal);
            error.into()
        })
    }

    pub fn run(&self, statements: &str) -> Outcome<()> {
        self.call(|client| client.batch_execute(statements))
    }

    /// One statement, whose parameters are text.
    pub fn query(&self, sql: &str, parameters: &[&str]) -> Outcome<Vec<Row>> {
        let typed: Vec<_> = (parameters.iter())
            .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT))
            .collect();
        self.call(|client| client.query_typed(sql, &typed))
    }

    /// A query of the catalogue, or of upcaster's own tables.
    pub fn rows<T>(
        &self,
        sql: &str,
        parameters: &[&str],
        read: impl FnMut(&Row) -> Result<T, postgres::Error>,
    ) -> Result<Vec<T>> {
        let rows = self.query(sql, parameters);
        (rows.and_then(|rows| Ok(rows.iter().map(read).collect::<Result<_, _>>()?)))
            .unable_to("read the database")
    }

    /// Holds one row at a time. Returns how many the statement met.
    pub fn stream(
        &self,
        sql: &str,
        parameters: &Parameters,
        mut visit: impl FnMut(&Row) -> Result<(), postgres::Error>,
    ) -> Outcome<u64> {
        self.call(|client| {
            let mut rows = client.query_typed_raw(sql, parameters.iter().cloned())?;
            while let Some(row) = rows.next()? {
                visit(&row)?;
            }
            Ok(rows.rows_affected().unwrap_or(0))
        })
    }

    fn with_active<T>(&self, read: impl FnOnce(&Active) -> T) -> Result<T> {
        let active = self.active.borrow();
        let result = active.as_ref().map(read);
        result.ok_or_else(|| Error::usage("the store's transaction has not begun"))
    }

    pub fn opening(&self) -> Result<Opening> {
        self.with_active(|active| active.opening.clone())
    }

    /// Which database it is connected to, and as whom.
    pub fn identity(&self) -> Result<[String; 2]> {
        let sql =
            "SELECT (extract(epoch FROM pg_postmaster_start_time()), current_database())::text,
                          (current_user, current_schemas(false))::text";
        let mut found = self.rows(sql, &[], |row| Ok([row.try_get(0)?, row.try_get(1)?]))?;
        Ok(found.pop().unwrap_or_default())
    }

    /// Nothing, if the connection was lent.
    pub fn server(&self) -> Option<Server> {
        match &*self.handle.borrow() {
            Handle::Owned(owned) => Some(owned.1.clone()),
            Handle::Lent(_) => None,
        }
    }

    pub fn note_writing(&self) {
        self.has_written.set(true);
    }

    /// Whether any other connection sees the stores' tables as this one does.
    pub fn is_locked_and_unchanged(&self) -> bool {
        let access = self.with_active(|active| active.opening.access);
        matches!(access, Ok(Access::Write | Access::Rehearse)) && !self.has_written.get()
    }

    pub fn is_in_use(&self) -> bool {
        self.users.get() > 0
    }

    pub fn commits_each(&self) -> bool {
        (self.with_active(|active| active.opening.access == Access::Each)).unwrap_or(false)
    }

    /// Must be paired with [`Session::leave`], even if it fails.
    pub fn join(&self, opening: &Opening) -> Result<()> {
        if self.users.replace(self.users.get() + 1) > 0 {
            sql::check_same_commit(self.commits_each(), opening)?;
            return self.check_open();
        }
        let mut handle = self.handle.borrow_mut();
        let tls = match &mut *handle {
            Handle::Owned(owned) => {
                let (client, server) = &mut **owned;
                if self.is_broken.get() {
                    *client = server.connect()?;
                    self.is_broken.set(false);
                }
                server.tls.clone()
            }
            // A request to cancel holds no secret that lasts.
            Handle::Lent(_) => tls::connector(Check::Nothing, None)?,
        };
        let token = handle.client().cancel_token();
        drop(handle);
        let active = Active {
            settings: Settings::of(self, opening.lock_wait)?,
            watchdog: Watchdog::start(token, tls, opening.cancellation.clone())?,
            opening: opening.clone(),
        };
        self.active.replace(Some(active));
        self.begin_after("")?;
        let function = match opening.access {
            Access::Read if !self.is_in_doubt.get() => return Ok(()),
            Access::Each => "pg_try_advisory_lock",
            _ => "pg_try_advisory_xact_lock",
        };
        let sql = format!("SELECT {function}({WRITER})");
        opening
            .wait_for(|| Ok(self.rows(&sql, &[], |row| row.try_get::<_, bool>(0))? == [true]))?;
        self.is_in_doubt.set(false);
        Ok(())
    }

    fn begin_after(&self, ending: &str) -> Result<()> {
        let sql = self.with_active(|active| {
            let isolation = match active.opening.access {
                Access::Read => "REPEATABLE READ, READ ONLY",
                // So that it sees what was committed while it waited for its locks.
                _ => "READ COMMITTED",
            };
            let settings = active.settings.at_start();
            format!("{ending} BEGIN ISOLATION LEVEL {isolation}; {settings}")
        })?;
        self.phase.set(Phase::Open(Instant::now()));
        self.has_written.set(false);
        self.reshape();
        self.run(&sql).unable_to("begin a transaction")
    }

    /// Discards the transaction and begins another, unless it has other users.
    pub fn restart(&self) -> Result<()> {
        match self.users.get() {
            1 => self.begin_after("ROLLBACK;"),
            _ => Ok(()),
        }
    }

    pub fn restart_if_stale(&self) -> Result<()> {
        match self.phase.get() {
            Phase::Open(since) if since.elapsed() > STALE => self.restart(),
            _ => Ok(()),
        }
    }

    /// Repeats something that takes locks until it gets them all. In between it holds none, so
    /// that those who queued behind it can go on. No one wait lasts more than `longest`.
    pub fn contend<T>(
        &self,
        action: &str,
        longest: Duration,
        mut attempt: impl FnMut() -> Outcome<T>,
    ) -> Result<T> {
        let (opening, mut won) = (self.opening()?, None);
        let mut wait = Duration::from_millis(50);
        opening.wait_for(|| {
            let timeout = lock_timeout(wait.min(longest).min(opening.lock_wait));
            wait = (wait * 2).min(longest);
            (self.run(&format!("SAVEPOINT upcaster_lock; {timeout}"))).unable_to(action)?;
            let ending = match attempt() {
                Err(fault) if is_contention(&fault) => "ROLLBACK TO upcaster_lock;".to_owned(),
                other => {
                    won = Some(other.unable_to(action)?);
                    lock_timeout(opening.lock_wait)
                }
            };
            (self.run(&format!("{ending} RELEASE upcaster_lock"))).unable_to(action)?;
            Ok(won.is_some())
        })?;
        won.ok_or_else(|| Error::storage(format!("cannot {action}")))
    }

    /// Takes the table as SQL.
    pub fn lock_table(&self, table: &str, mode: &str) -> Result<()> {
        /// Autovacuum gives way only to one who has waited for `deadlock_timeout`, usually 1 s.
        const LONGEST: Duration = Duration::from_secs(3);
        let sql = format!("LOCK TABLE {table} IN {mode} MODE");
        self.contend(&format!("lock {table}"), LONGEST, || self.run(&sql))
    }

    /// The statements that set the server up for this author's SQL, and those that follow it.
    pub fn settings_for(&self, author: Author) -> Result<[String; 2]> {
        self.with_active(|Active { settings, .. }| match author {
            Author::Upcaster => Default::default(),
            Author::Triggers => [author, Author::Upcaster].map(|a| settings.for_author(a)),
            Author::User => [settings.for_author(author), settings.after_user()],
        })
    }

    /// Makes the checks that are pending, with which a table cannot be altered.
    pub fn check_deferred(&self) -> Result<()> {
        self.run(CHECK_DEFERRED).map_err(|fault| {
            let is_broken = fault.is_about_a_row();
            fault.into_error(|cause| match is_broken {
                true => Error::storage(format!(
                    "the migrated rows would break a deferred constraint: {cause}; \
                     change or delete the rows that stand in the way first"
                )),
                false => Error::storage(format!("cannot check the constraints: {cause}")),
            })
        })
    }

    /// Has every store describe its table again.
    pub fn reshape(&self) {
        self.shape.set(self.shape.get() + 1);
    }

    pub fn shape(&self) -> u64 {
        self.shape.get()
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }

    /// Any write outside the transaction would be committed at once.
    pub fn check_open(&self) -> Result<()> {
        match self.phase.get() {
            Phase::Open(_) => Ok(()),
            _ => Err(Error::storage("the store's transaction has ended")),
        }
    }

    /// The first store to ask commits for all.
    pub fn commit(&self) -> Result<()> {
        if self.phase.get() == Phase::Committed {
            return Ok(());
        }
        self.check_open()?;
        // Alone, `COMMIT` would roll a failed transaction back and report no error.
        let committed = self.call_to_the_end(|client| client.batch_execute("SELECT 1; COMMIT"));
        self.is_in_doubt.set(self.is_broken.get());
        committed.unable_to("commit")?;
        self.phase.set(Phase::Committed);
        // Outside a transaction, the connection's own timeouts would apply.
        match self.commits_each() {
            true => self.begin_after(""),
            false => Ok(()),
        }
    }

    pub fn leave(&self) {
        if self.users.replace(self.users.get() - 1) > 1 {
            return;
        }
        let mut ending = match self.phase.replace(Phase::Idle) {
            Phase::Open(_) => "ROLLBACK;".to_owned(),
            _ => String::new(),
        };
        if self.commits_each() {
            ending += &format!("SELECT pg_advisory_unlock({WRITER})");
        }
        self.active.take();
        // A request to cancel may arrive late, and meet the first try.
        let end = || self.call_to_the_end(|client| client.batch_execute(&ending));
        if !ending.is_empty() && end().is_err() {
            let _ = end();
        }
    }
}

fn is_contention(fault: &Fault) -> bool {
    matches!(
        fault.code(),
        Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED)
    )
}
