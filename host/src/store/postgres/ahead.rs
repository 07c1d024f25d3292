//! Reads a large table on a second connection, so that the first does nothing but write.
//!
//! The first one's lock keeps all other writers out, and its own writes, which the second cannot
//! see, all lie behind the reading. If anything goes wrong with the second, the first goes on alone.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::fault::Outcome;
use super::scan::{PAGE_BATCHES, Scan};
use super::session::Session;
use super::table::{Form, Table};
use crate::batch::{Batch, FULL_RECORDS};
use crate::store::{Access, Opening};

/// A page that had to wait shows that writing is the slower part. The next write then gets this long
/// to reach the server before the next query, with which it may have to share a core.
const HEAD_START: Duration = Duration::from_millis(3);

struct Ahead {
    /// Takes the scan once the connection is ready. Nobody waits for that: a pooler may have none.
    start: Option<Sender<Scan>>,
    /// Each with the scan as it stands afterwards.
    pages: Option<Receiver<(Batch, Scan)>>,
    thread: Option<JoinHandle<Option<()>>>,
}

impl Ahead {
    /// Nothing, on a connection that was lent.
    fn connect(session: &Session, table: &Table, record_limit: usize) -> Option<Self> {
        let (server, table) = (session.server()?, table.clone());
        let [database, _] = session.identity().ok()?;
        let opening = Opening {
            access: Access::Read,
            ..session.opening().ok()?
        };
        let ((start, started), (sender, pages)) = (bounded::<Scan>(0), bounded(0));
        let read = move || {
            let session = Session::to(server).ok()?;
            let read = || {
                session.join(&opening).ok()?;
                take_up(&session, &table, &database)?;
                let mut scan = started.recv().ok()?;
                loop {
                    let mut batch = Batch::new(PAGE_BATCHES * FULL_RECORDS, record_limit);
                    scan.read(&session, &table, &mut batch).ok()?;
                    if batch.is_end() {
                        return Some(());
                    }
                    if let Err(waiting) = sender.try_send((batch, scan.clone())) {
                        sender.send(waiting.into_inner()).ok()?;
                        thread::sleep(HEAD_START);
                    }
                    wake_log_writer(&session)?;
                    take_up(&session, &table, &database)?;
                }
            };
            let ended = read();
            session.leave();
            ended
        };
        let thread = thread::Builder::new().name("upcaster-reader".into());
        Some(Self {
            thread: Some(thread.spawn(read).ok()?),
            start: Some(start),
            pages: Some(pages),
        })
    }

    /// Returns whether it had a page to give.
    fn read(&mut self, scan: &mut Scan, batch: &mut Batch) -> bool {
        self.start
            .take_if(|start| start.try_send(scan.clone()).is_ok());
        let pages = self.pages.as_ref().filter(|_| self.start.is_none());
        let page = pages.and_then(|pages| pages.recv().ok());
        page.map(|page| (*batch, *scan) = page).is_some()
    }
}

/// Readies a transaction of the second connection for reading the table.
fn take_up(session: &Session, table: &Table, database: &str) -> Option<()> {
    // A URL may lead to more than one server, and a standby could be behind.
    (session.identity().ok()?[0] == database).then_some(())?;
    // To queue for the lock could be to wait for someone who waits for the run.
    let lock = format!("LOCK {} IN ACCESS SHARE MODE NOWAIT", table.name.sql());
    session.run(&lock).ok()?;
    // This also finds the key's operators.
    Table::describe(session, &table.name, None, None).ok()?;
    Some(())
}

/// Ends a transaction that has an id, which wakes the server's log writer, and begins another.
/// Unwoken, that sleeps while the log's buffers fill, and the first connection then waits for the disk.
fn wake_log_writer(session: &Session) -> Option<()> {
    // Reading is still worth it to a role that may not ask.
    let _ = session.run("SELECT txid_current()");
    session.restart().ok()
}

/// Its lock would keep a SQL step from altering the table.
impl Drop for Ahead {
    fn drop(&mut self) {
        self.pages = None;
        if let (None, Some(thread)) = (self.start.take(), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

/// A smaller table is not worth a connection.
const WORTHWHILE: usize = 4096;

/// One pass over a table, on whichever connection.
pub struct Reading {
    pub scan: Scan,
    /// How many more records come before a second connection, if there is to be one.
    countdown: Option<usize>,
    ahead: Option<Ahead>,
}

impl Reading {
    pub fn new(form: Form) -> Self {
        Self {
            scan: Scan::new(form),
            countdown: Some(WORTHWHILE),
            ahead: None,
        }
    }

    pub fn read(&mut self, session: &Session, table: &Table, batch: &mut Batch) -> Outcome<()> {
        if !self.scan.has_begun() && !session.is_locked_and_unchanged() {
            self.countdown = None;
        }
        if (self.ahead.as_mut()).is_some_and(|ahead| ahead.read(&mut self.scan, batch)) {
            return Ok(());
        }
        self.scan.read(session, table, batch)?;
        self.countdown = (self.countdown).map(|left| left.saturating_sub(batch.len()));
        if batch.is_end() {
            self.ahead = None;
        } else if self.countdown.take_if(|left| *left == 0).is_some() {
            self.ahead = Ahead::connect(session, table, batch.record_limit());
        }
        Ok(())
    }
}
