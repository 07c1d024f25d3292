//! The user's `verify_sql`: queries that must find nothing in the migrated database.

use postgres::SimpleQueryMessage;

use super::fault::{Outcome, Unable};
use super::session::Session;
use super::settings::Author;
use crate::error::Result;
use crate::report::SHOWN;
use crate::store::sql::{NOT_A_QUERY, expect_no_rows, wrong_verify_sql};
use crate::text::{list, shorten};

/// Opens a cursor, which nothing but a query can have, in a savepoint that cannot write.
fn with_cursor<T>(session: &Session, sql: &str, read: impl FnOnce() -> Outcome<T>) -> Result<T> {
    let action = format!("run the `verify_sql` entry \"{sql}\"");
    let [settings, _] = session.settings_for(Author::User)?;
    let start = format!(
        "SAVEPOINT upcaster_verify; {settings} SET LOCAL transaction_read_only = on;
         SET LOCAL cursor_tuple_fraction = 1"
    );
    session.run(&start).unable_to(&action)?;
    let is_query = session.call(|client| client.prepare(sql).map(|s| !s.columns().is_empty()));
    let declare = format!("DECLARE upcaster_verify NO SCROLL CURSOR FOR {sql}");
    match is_query {
        Ok(true) if session.query(&declare, &[]).is_ok() => {}
        Ok(_) if !session.is_broken() => return Err(wrong_verify_sql(sql, NOT_A_QUERY)),
        Err(fault) if !session.is_broken() => {
            return Err(fault.into_error(|cause| wrong_verify_sql(sql, cause)));
        }
        other => drop(other.unable_to(&action)?),
    }
    let result = read().unable_to(&action)?;
    (session.run("ROLLBACK TO upcaster_verify; RELEASE upcaster_verify")).unable_to(&action)?;
    Ok(result)
}

pub fn check(session: &Session, sql: &str) -> Result<()> {
    with_cursor(session, sql, || Ok(()))
}

pub fn run(session: &Session, sql: &str) -> Result<()> {
    let fetch = format!("FETCH {SHOWN} FROM upcaster_verify");
    let messages = with_cursor(session, sql, || {
        session.call(|client| client.simple_query(&fetch))
    })?;
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            let values = (0..row.len()).map(|n| row.get(n).unwrap_or("NULL"));
            Some(shorten(list(values), 200))
        }
        _ => None,
    });
    expect_no_rows(sql, &rows.collect::<Vec<_>>())
}
