//! Notices a write that changes rows which a rollback could not restore.
//!
//! The server counts the rows that a transaction writes in each table, whatever wrote them.
//! Reading those counts needs no privilege, and no trigger of upcaster's own.

use super::fault::Outcome;
use super::session::Session;
use super::table::{Table, family};
use crate::error::{Error, Result};
use crate::store::sql::{TRIGGER_WRITES, foreign_key_action};

/// SQL for how many rows this transaction has inserted, updated and deleted in the table `c`.
pub const COUNTS: [&str; 3] = [
    "pg_stat_get_xact_tuples_inserted(c.oid)",
    "pg_stat_get_xact_tuples_updated(c.oid)",
    "pg_stat_get_xact_tuples_deleted(c.oid)",
];

/// A foreign key that refers to the table.
struct Reference {
    oid: String,
    name: String,
    is_own: bool,
    acts_on_delete: bool,
    /// The columns whose update it acts on.
    acts_on: Vec<String>,
}

pub struct Guards(Vec<Reference>);

/// A table, how many rows may be written in it, and the cause if there are more.
pub struct Watch<'a> {
    oid: &'a str,
    allowed: u64,
    cause: String,
}

impl Guards {
    pub fn of(session: &Session, table: &Table) -> Result<Self> {
        let sql = format!(
            "SELECT conrelid::text, conrelid::regclass::text, conrelid IN {0},
                    confdeltype NOT IN ('a', 'r'),
                    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid
                          AND attnum = ANY (confkey) AND confupdtype NOT IN ('a', 'r'))
             FROM pg_constraint WHERE contype = 'f' AND confrelid IN {0} ORDER BY 2",
            family("$1::oid")
        );
        let references = session.rows(&sql, &[&table.oid], |row| {
            Ok(Reference {
                oid: row.try_get(0)?,
                name: row.try_get(1)?,
                is_own: row.try_get(2)?,
                acts_on_delete: row.try_get(3)?,
                acts_on: row.try_get(4)?,
            })
        });
        references.map(Self)
    }

    /// Whether rows of the table may refer to each other, so that the order of deletes matters.
    pub fn refers_to_itself(&self) -> bool {
        self.0.iter().any(|reference| reference.is_own)
    }

    /// What to watch while so many `rows` are written: some deleted, or with these columns set.
    pub fn watches<'a>(
        &'a self,
        table: &'a Table,
        rows: u64,
        deletes: bool,
        columns: &[usize],
        triggers_fire: bool,
    ) -> Vec<Watch<'a>> {
        let may_change = |name: &String| {
            (table.find(name)).is_some_and(|place| {
                let is_derived = triggers_fire || table.columns[place].is_generated;
                columns.contains(&place) || (is_derived && !columns.is_empty())
            })
        };
        let acting = self.0.iter().filter(|reference| {
            (deletes && reference.acts_on_delete)
                || (reference.acts_on.iter())
                    .any(|name| may_change(name) && table.key().all(|column| column.name != *name))
        });
        let own = |cause| Watch {
            oid: &table.oid,
            allowed: rows,
            cause,
        };
        let watches = acting.map(|reference| match foreign_key_action(&reference.name) {
            cause if reference.is_own => own(cause),
            cause => Watch {
                oid: &reference.oid,
                allowed: 0,
                cause,
            },
        });
        (watches.chain(triggers_fire.then(|| own(TRIGGER_WRITES.into())))).collect()
    }
}

pub fn check_counting(session: &Session) -> Result<()> {
    let sql = "SELECT current_setting('track_counts')::boolean";
    match session.rows(sql, &[], |row| row.try_get(0))?[..] {
        [true] => Ok(()),
        _ => Err(Error::refused(
            "the server has `track_counts` off, so nothing would tell what triggers, foreign keys \
             or SQL steps write; turn it on",
        )),
    }
}

pub fn count(session: &Session, watches: &[Watch]) -> Outcome<Vec<u64>> {
    let sum = |watch: &Watch| {
        let (counts, tables) = (COUNTS.join(" + "), family("$1::oid"));
        let sql = format!("SELECT sum({counts})::bigint FROM {tables} c(oid)");
        let rows = session.query(&sql, &[watch.oid])?;
        Ok(rows.first().map_or(Ok(0_i64), |row| row.try_get(0))? as u64)
    };
    watches.iter().map(sum).collect()
}

/// The cause, if too much has been written since those counts.
pub fn trespass(session: &Session, watches: &[Watch], before: &[u64]) -> Outcome<Option<String>> {
    let after = count(session, watches)?;
    let mut all = watches.iter().zip(before.iter().zip(after));
    let found = all.find(|(watch, (before, after))| *after > *before + watch.allowed);
    Ok(found.map(|(watch, _)| watch.cause.clone()))
}
