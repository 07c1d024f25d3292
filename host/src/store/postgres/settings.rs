//! The server's settings during a run. Each is `SET LOCAL`, and so ends with the transaction.

use std::fmt::Write;
use std::time::Duration;

use postgres::SimpleQueryMessage;
use postgres::error::SqlState;

use super::fault::{Fault, Unable};
use super::session::Session;
use crate::error::{Error, Result};
use crate::store::sql::within_a_transaction;

const OLDEST_SERVER: u32 = 12;

/// Whose SQL is about to run.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Upcaster,
    /// upcaster's, setting off the application's triggers.
    Triggers,
    /// A SQL step or `verify_sql`, or a query that is best planned as theirs are.
    User,
}

/// Each name, upcaster's value unless it has none, and who gets the connection's own instead.
const SETTINGS: [(&str, Option<&str>, &[Author]); 18] = {
    use Author::{Triggers, User};
    [
        // An error, in place of fewer rows.
        ("row_security", Some("off"), &[Triggers]),
        // Keys and images are text, which must be exact, and the same from any connection.
        // Unlike UTC, GMT needs no time zone files on the server.
        ("TimeZone", Some("GMT"), &[Triggers, User]),
        ("DateStyle", Some("ISO, MDY"), &[User]),
        ("IntervalStyle", Some("postgres"), &[User]),
        ("extra_float_digits", Some("3"), &[]),
        ("bytea_output", Some("hex"), &[]),
        ("array_nulls", Some("on"), &[]),
        ("xmloption", Some("content"), &[]),
        ("standard_conforming_strings", Some("on"), &[]),
        // Whatever the statistics say, rows are found by the key's index, and written in order.
        ("enable_seqscan", Some("off"), &[User]),
        ("enable_bitmapscan", Some("off"), &[User]),
        ("enable_hashjoin", Some("off"), &[User]),
        ("enable_mergejoin", Some("off"), &[User]),
        ("enable_indexscan", Some("on"), &[User]),
        ("max_parallel_workers_per_gather", Some("0"), &[User]),
        ("jit", Some("off"), &[User]),
        // A plan for the very values would hold copies of them, and they are whole batches.
        (
            "plan_cache_mode",
            Some("force_generic_plan"),
            &[Triggers, User],
        ),
        ("search_path", None, &[]),
    ]
};

pub struct Settings {
    inherited: Vec<String>,
    always: String,
}

/// Text, as SQL under any settings.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

impl Settings {
    /// Refuses a connection that is within a transaction.
    pub fn of(session: &Session, lock_wait: Duration) -> Result<Self> {
        let names = ["server_version_num", "synchronous_commit"].into_iter();
        let mut sql = "SELECT now() = statement_timestamp()".to_owned();
        for name in names.chain(SETTINGS.map(|(name, ..)| name)) {
            let _ = write!(sql, ", current_setting('{name}')");
        }
        let messages = session.call(|client| client.simple_query(&sql));
        let has_failed = |fault: &Fault| fault.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION);
        if messages.as_ref().is_err_and(has_failed) {
            return Err(within_a_transaction());
        }
        let mut values = Vec::new();
        for message in messages.unable_to("read the connection's settings")? {
            if let SimpleQueryMessage::Row(row) = message {
                values.extend((0..row.len()).map(|n| row.get(n).unwrap_or("").to_owned()));
            }
        }
        let [is_first, version, commits, inherited @ ..] = &values[..] else {
            return Err(Error::storage("the server did not give its settings"));
        };
        if is_first != "t" {
            return Err(within_a_transaction());
        }
        let version = version.parse().unwrap_or(0_u32) / 10_000;
        if version < OLDEST_SERVER {
            return Err(Error::refused(format!(
                "the server is PostgreSQL {version}; update it to {OLDEST_SERVER} or later"
            )));
        }
        let mut always = format!(
            "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; {}",
            lock_timeout(lock_wait)
        );
        if version >= 17 {
            always += "SET LOCAL transaction_timeout = 0;";
        }
        if commits == "off" {
            always += "SET LOCAL synchronous_commit = on;";
        }
        let inherited = inherited.to_vec();
        Ok(Self { inherited, always })
    }

    /// These take no snapshot.
    pub fn at_start(&self) -> String {
        self.always.clone() + &self.for_author(Author::Upcaster)
    }

    /// Also undoes a `SET LOCAL` of the user's.
    pub fn after_user(&self) -> String {
        let path = self.inherited.last().map_or("", String::as_str);
        let path = literal(path);
        format!(
            "{}SELECT set_config('search_path', {path}, true);",
            self.at_start()
        )
    }

    pub fn for_author(&self, author: Author) -> String {
        let mut sql = String::new();
        for ((name, ours, exempt), inherited) in SETTINGS.iter().zip(&self.inherited) {
            let Some(ours) = ours else { continue };
            let value = if exempt.contains(&author) {
                &**inherited
            } else {
                ours
            };
            let _ = write!(sql, "SET LOCAL {name} = {};", literal(value));
        }
        sql
    }
}

/// To the server, 0 is for ever.
pub fn lock_timeout(wait: Duration) -> String {
    let milliseconds = wait.as_millis().clamp(1, i32::MAX as u128);
    format!("SET LOCAL lock_timeout = {milliseconds};")
}
