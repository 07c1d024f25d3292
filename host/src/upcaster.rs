//! The engine on every core, for records that the caller holds. Bindings are built on this.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use crate::batch::{Batch, Changes, FULL_RECORDS, Outcomes, Record, State};
use crate::course::{Aim, Course, Reach};
use crate::engine::{Origin, Task};
use crate::error::{Error, ErrorKind, Result};
use crate::migrator::Migrator;
use crate::pipeline::{Deliver, Ends};
use crate::plan::{PlannedHop, VersionPlan};
use crate::report::{Failure, FailureKind};
use crate::resolve::Hop;
use crate::run::migrate_batch;
use crate::run::tally::MOST_TIMEOUTS;
use crate::store::RecordKind;
use crate::survey;
use crate::upcast::{Fate, Upcast, tell};
use crate::version::Version;

/// Takes records of one domain to one target. Make it once, and use it from any thread.
///
/// ```
/// # use upcaster::*;
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let players = Upcaster::new(&migrator, "player", 1, None)?;
///
/// let mut migrated = Vec::new();
/// players.all([r#"{"hp":7}"#, r#"{"hp":9}"#].map(Held::new), |fate| {
///     if let Fate::Migrated(record, _) = fate {
///         migrated.push(record.to_vec());
///     }
/// })?;
/// assert_eq!(migrated, [br#"{"health":7}"#, br#"{"health":9}"#]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Upcaster<M> {
    migrator: M,
    course: Course,
    origin: Origin,
    keyed: bool,
    text: bool,
}

/// A record for an [`Upcaster`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Held<'a> {
    /// The record.
    pub body: &'a [u8],
    /// Names it in failures and, for an upcaster that is [`keyed`](Upcaster::keyed), to steps.
    pub key: &'a str,
    /// With [`Versioning::column`](crate::Versioning::column), its version, such as `3` or `1.4.0`.
    pub version: Option<&'a str>,
}

impl<'a> Held<'a> {
    /// A record with neither a key nor a version beside it.
    pub fn new(body: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            body: body.as_ref(),
            ..Self::default()
        }
    }
}

impl<M: Borrow<Migrator>> Upcaster<M> {
    /// Aims for the version `to`, or else the domain's current one. If all records are of one
    /// version, this refuses one that is newer or has no path. It compiles nothing.
    pub fn new(
        migrator: M,
        domain: &str,
        from: impl Into<Origin>,
        to: Option<Version>,
    ) -> Result<Self> {
        let origin = from.into();
        let aim = Aim::up_to(to);
        let reach = Reach::of(origin.versioning());
        let course = Course::new(&migrator.borrow().registry, &[domain], reach, &aim)?;
        if let Origin::All(version) = &origin {
            course.root().chain(version)?;
        }
        Ok(Self {
            migrator,
            course,
            origin,
            keyed: false,
            text: false,
        })
    }

    /// Says whether the records have keys. Without them, a step that asks for its `context` fails.
    pub fn keyed(self, keyed: bool) -> Self {
        Self { keyed, ..self }
    }

    /// Says whether the records are text, so that a result which is not UTF-8 fails its record.
    pub fn text(self, text: bool) -> Self {
        Self { text, ..self }
    }

    /// The version that records are taken to.
    pub fn target(&self) -> &Version {
        &self.course.root().target
    }

    /// Migrates one record on this thread, which needs 1 MiB of stack to spare.
    pub fn one(&self, record: Held) -> Result<Upcast> {
        let mut result = Ok(Upcast::default());
        self.here([record], |fate| result = fate.into_upcast())?;
        result
    }

    /// Migrates records on the migrator's [`jobs`](crate::MigratorBuilder::jobs), and calls `each`
    /// on this thread with their fates in order. The tenth record to run out of time ends the call.
    pub fn all<'a>(
        &self,
        records: impl IntoIterator<Item = Held<'a>>,
        each: impl FnMut(Fate),
    ) -> Result<()> {
        let migrator = self.migrator.borrow();
        let pipeline = migrator.pipeline();
        if pipeline.threads == 1 {
            return self.here(records, each);
        }
        let (task, text) = (self.task(), self.text);
        pipeline.run(&mut (self.feed(records), self.sink(each)), || {
            move |batch: Batch, deliver: Deliver<Changes>| {
                migrator.with_engine(|engine, _, _| {
                    migrate_batch(engine, task, batch, deliver, |mut changes| {
                        if text {
                            fail_unless_text(&changes.batch, &mut changes.outcomes);
                        }
                        changes
                    });
                });
            }
        })
    }

    /// Counts the records by version, and finds each version's steps. Refuses newer data and gaps,
    /// and runs no step. Records whose version cannot be read are left out: a run fails on them.
    pub fn plan<'a>(
        &self,
        records: impl IntoIterator<Item = Held<'a>>,
    ) -> Result<Vec<VersionPlan>> {
        let migrator = self.migrator.borrow();
        let mut counts = BTreeMap::<_, u64>::new();
        match &self.origin {
            Origin::All(version) => {
                let count = records.into_iter().count() as u64;
                counts.insert((self.course.root, version.clone()), count);
            }
            Origin::Each(versioning) => {
                let (mut feed, pipeline) = (self.feed(records), migrator.pipeline());
                let mut batch = Batch::new(FULL_RECORDS, pipeline.record_bytes);
                loop {
                    pipeline.cancellation.check()?;
                    batch.clear();
                    feed.fill(&mut batch);
                    if batch.is_end() {
                        break;
                    }
                    for (group, count) in survey::count(&batch, versioning, &self.course).versions {
                        *counts.entry(group).or_default() += count;
                    }
                }
            }
        }
        let planned = |hop: Hop| PlannedHop {
            steps: hop.steps.iter().map(|&id| migrator.step_info(id)).collect(),
            from: hop.from,
            to: hop.to,
        };
        // Highest first, because newer data matters more than a gap.
        let plans = counts.into_iter().rev().map(|((route, version), count)| {
            let route = &self.course.routes[route];
            Ok::<_, Error>(VersionPlan {
                domain: route.domain.name.clone(),
                chain: route.chain(&version)?.into_iter().map(planned).collect(),
                records: Some(count),
                version,
            })
        });
        let mut plans = plans.collect::<Result<Vec<_>>>()?;
        plans.reverse();
        Ok(plans)
    }

    fn here<'a>(
        &self,
        records: impl IntoIterator<Item = Held<'a>>,
        each: impl FnMut(Fate),
    ) -> Result<()> {
        let migrator = self.migrator.borrow();
        let (mut feed, mut sink) = (self.feed(records), self.sink(each));
        let accept = |batch: &Batch, outcomes: &mut Outcomes| {
            migrator.registry.compiler.settings.cancellation.check()?;
            if self.text {
                fail_unless_text(batch, outcomes);
            }
            sink.take(batch, outcomes)
        };
        migrator.run_here(self.task(), |batch| feed.fill(batch), accept)
    }

    fn task(&self) -> Task<'_> {
        Task {
            keyed: self.keyed,
            ..Task::new(&self.course, &self.origin, RecordKind::Value)
        }
    }

    fn has_column(&self) -> bool {
        (self.origin.versioning()).is_some_and(|versioning| versioning.column_name().is_some())
    }

    fn feed<I: IntoIterator>(&self, records: I) -> Feed<I::IntoIter> {
        Feed {
            records: records.into_iter(),
            labelled: self.has_column().then(Vec::new),
        }
    }

    fn sink<F>(&self, each: F) -> Sink<F> {
        Sink {
            each,
            has_column: self.has_column(),
            timeouts: 0,
        }
    }
}

struct Feed<I> {
    records: I,
    /// With a column of versions, a record as the engine takes it: after a line with its version.
    labelled: Option<Vec<u8>>,
}

impl<'a, I: Iterator<Item = Held<'a>>> Feed<I> {
    fn fill(&mut self, batch: &mut Batch) {
        for Held { body, key, version } in self.records.by_ref() {
            let body = match &mut self.labelled {
                None => body,
                Some(labelled) => {
                    labelled.clear();
                    let _ = serde_json::to_writer(&mut *labelled, &version);
                    labelled.push(b'\n');
                    labelled.extend_from_slice(body);
                    labelled
                }
            };
            batch.push(Record {
                key,
                body,
                ..Record::default()
            });
            if batch.is_full() {
                break;
            }
        }
    }
}

struct Sink<F> {
    each: F,
    has_column: bool,
    timeouts: u32,
}

impl<F: FnMut(Fate)> Sink<F> {
    fn take(&mut self, batch: &Batch, outcomes: &Outcomes) -> Result<()> {
        for (_, failure) in &outcomes.failures {
            self.timeouts += u32::from(failure.kind == FailureKind::Timeout);
            if self.timeouts == MOST_TIMEOUTS {
                return Err(ErrorKind::RecordFailed(failure.clone()).into());
            }
        }
        tell(batch, outcomes, &mut |fate| {
            (self.each)(match fate {
                Fate::Migrated(labelled, losses) if self.has_column => {
                    let start = memchr::memchr(b'\n', labelled).map_or(0, |end| end + 1);
                    Fate::Migrated(&labelled[start..], losses)
                }
                other => other,
            });
        });
        Ok(())
    }
}

impl<'a, I: Iterator<Item = Held<'a>>, F: FnMut(Fate)> Ends<Changes> for (Feed<I>, Sink<F>) {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.0.fill(batch);
        Ok(())
    }

    fn accept(&mut self, changes: Changes) -> Result<ControlFlow<()>> {
        (self.1.take(&changes.batch, &changes.outcomes)).map(ControlFlow::Continue)
    }
}

fn fail_unless_text(batch: &Batch, outcomes: &mut Outcomes) {
    let failed = outcomes.failures.len();
    for (place, state) in outcomes.states.iter_mut().enumerate() {
        if let State::Replaced { start, end, .. } = *state
            && let body = &outcomes.bodies[start..end]
            && !body.is_ascii()
            && str::from_utf8(body).is_err()
        {
            *state = State::Failed;
            let failure = Failure {
                key: batch.key(outcomes.first + place).into_owned(),
                step: None,
                kind: FailureKind::Store,
                cause: "the result is not UTF-8, and the record was given as text".into(),
                remedy: Some("give the records as bytes".into()),
            };
            outcomes.failures.push((place, failure));
        }
    }
    if outcomes.failures.len() > failed {
        outcomes.put_in_order();
    }
}
