//! The engine on the caller's own thread and bytes, for migrating on read.

use std::ops::Deref;

use crate::batch::{Batch, Outcomes, Record, State};
use crate::course::Reach;
use crate::edit::json;
use crate::engine::{Origin, Task};
use crate::error::{ErrorKind, Result};
use crate::migrator::Migrator;
use crate::report::FailureKind;
use crate::report::{Failure, Loss};
use crate::store::RecordKind;

/// A record at its domain's current version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upcast {
    /// The record.
    pub bytes: Vec<u8>,
    /// What the steps lost on the way.
    pub losses: Vec<Loss>,
}

impl Upcast {
    /// The record as a typed value, if it is JSON.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// #[derive(serde::Deserialize)]
    /// struct Player {
    ///     health: u32,
    /// }
    ///
    /// let player: Player = migrator.upcast("player", 1, br#"{"hp":75}"#)?.parse()?;
    /// assert_eq!(player.health, 75);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn parse<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T> {
        json::read::from_slice(&self.bytes, &mut ()).map_err(|error| {
            failed(
                FailureKind::Schema,
                error.in_lines_of(&self.bytes).to_string(),
            )
        })
    }
}

fn failed(kind: FailureKind, cause: String) -> crate::Error {
    ErrorKind::RecordFailed(Failure {
        key: String::new(),
        step: None,
        kind,
        cause,
        remedy: None,
    })
    .into()
}

impl Deref for Upcast {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// What became of one of the records given to [`Migrator::upcast_each`].
#[derive(Clone, Copy, Debug)]
pub enum Fate<'a> {
    /// It is at the current version, with these losses.
    Migrated(&'a [u8], &'a [Loss]),
    /// A step deleted it, with these losses.
    Dropped(&'a [Loss]),
    /// It could not be migrated.
    Failed(&'a Failure),
}

impl Fate<'_> {
    #[inline]
    pub(crate) fn into_upcast(self) -> Result<Upcast> {
        match self {
            Self::Migrated(bytes, losses) => Ok(Upcast {
                bytes: bytes.to_vec(),
                losses: losses.to_vec(),
            }),
            Self::Dropped(_) => Err(ErrorKind::Dropped.into()),
            Self::Failed(failure) => Err(ErrorKind::RecordFailed(failure.clone()).into()),
        }
    }
}

impl Migrator {
    /// Takes one record to the domain's current version, from a version or from wherever a
    /// [`Versioning`](crate::Versioning) says that it holds its own. Any number of threads may
    /// call this at once; each needs 1 MiB of stack to spare.
    ///
    /// The record has no key, so a step that asks for its `context` fails it. Use
    /// [`Migrator::upcast_each`] for those.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let record = migrator.upcast("player", 1, br#"{"hp": 75.0}"#)?;
    /// assert_eq!(*record, *br#"{"health": 75.0}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upcast(&self, domain: &str, from: impl Into<Origin>, record: &[u8]) -> Result<Upcast> {
        let mut result = Ok(Upcast::default());
        self.upcast_batches(domain, from.into(), false, [("", record)], |fate| {
            result = fate.into_upcast();
        })?;
        result
    }

    /// Takes many records, each with its key, from one version to the domain's current one, and
    /// calls `each` with their fates in order. Far quicker than one at a time for small records.
    /// An [`Upcaster`](crate::Upcaster) does this on every core.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let records: [(&str, &[u8]); _] = [("ada", br#"{"hp":75}"#), ("bob", b"{}")];
    /// let mut failed = Vec::new();
    /// migrator.upcast_each("player", 1, records, |fate| match fate {
    ///     Fate::Migrated(record, _) => assert_eq!(record, br#"{"health":75}"#),
    ///     Fate::Dropped(_) => {}
    ///     Fate::Failed(failure) => failed.push(failure.key.clone()),
    /// })?;
    /// assert_eq!(failed, ["bob"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upcast_each<'a>(
        &self,
        domain: &str,
        from: impl Into<Origin>,
        records: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        each: impl FnMut(Fate),
    ) -> Result<()> {
        self.upcast_batches(domain, from.into(), true, records, each)
    }

    /// The highest generation that a record uses at any depth, which an application that is saving
    /// it writes to its `min_generation` file; -1 if it uses none.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let save = br#"{"g":2,"v":{"health":75}}"#;
    /// assert_eq!(migrator.min_generation("player", &Versioning::envelope("g", "v")?, save)?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn min_generation(
        &self,
        domain: &str,
        versioning: &crate::Versioning,
        record: &[u8],
    ) -> Result<i64> {
        let course = self.current_course(domain, Reach::of(Some(versioning)))?;
        let highest = course
            .highest_in(&versioning.into(), record)
            .map_err(|cause| failed(FailureKind::Version, cause))?;
        Ok(highest.map_or(-1, |highest| highest.try_into().unwrap_or(i64::MAX)))
    }

    fn upcast_batches<'a>(
        &self,
        domain: &str,
        origin: Origin,
        keyed: bool,
        records: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        mut each: impl FnMut(Fate),
    ) -> Result<()> {
        let course = self.current_course(domain, Reach::of(origin.versioning()))?;
        let task = Task {
            keyed,
            ..Task::new(course, &origin, RecordKind::Value)
        };
        let mut records = records.into_iter();
        let fill = |batch: &mut Batch| {
            for (key, body) in records.by_ref() {
                batch.push(Record {
                    key,
                    body,
                    ..Record::default()
                });
                if batch.is_full() {
                    break;
                }
            }
        };
        self.run_here(task, fill, |batch, outcomes| {
            tell(batch, outcomes, &mut each);
            Ok(())
        })
    }

    /// Runs batches on this thread, until `fill` leaves one with room to spare.
    #[inline(always)]
    pub(crate) fn run_here(
        &self,
        task: Task,
        mut fill: impl FnMut(&mut Batch),
        mut accept: impl FnMut(&Batch, &mut Outcomes) -> Result<()>,
    ) -> Result<()> {
        self.with_engine(|engine, batch, outcomes| {
            loop {
                batch.clear();
                fill(batch);
                let mut first = 0;
                while first < batch.len() {
                    engine.run(task, batch, first, outcomes)?;
                    first = outcomes.end();
                    accept(batch, outcomes)?;
                }
                if !batch.is_full() {
                    return Ok(());
                }
            }
        })
    }
}

#[inline(always)]
pub(crate) fn tell(batch: &Batch, outcomes: &Outcomes, each: &mut impl FnMut(Fate)) {
    let mut failures = outcomes.failures.iter().map(|(_, failure)| failure);
    let (places, all_losses): (Vec<usize>, Vec<Loss>) = outcomes.losses.iter().cloned().unzip();
    let mut told = 0;
    for (place, state) in outcomes.states.iter().enumerate() {
        let count = places[told..].iter().take_while(|at| **at == place).count();
        let losses = &all_losses[told..told + count];
        told += count;
        each(match outcomes.body(batch, place) {
            Some(body) => Fate::Migrated(body, losses),
            None if *state == State::Failed
                && let Some(failure) = failures.next() =>
            {
                Fate::Failed(failure)
            }
            None => Fate::Dropped(losses),
        });
    }
}
