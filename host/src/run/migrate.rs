//! A migration: every record of every store through the engine, and then one decision.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::commit::conclude;
use super::log::Log;
use super::retention::suffix;
use super::tally::Tally;
use super::{Job, Turn};
use crate::batch::{Batch, Changes, FULL_RECORDS, Outcomes};
use crate::course::Course;
use crate::engine::{Engine, Origin, Task};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{Action, Attempt, RunId, Stamp};
use crate::migrator::Migrator;
use crate::originals::{Block, Writer};
use crate::pipeline::{Deliver, Ends};
use crate::plan::{Plan, StorePlan};
use crate::progress::{Observer, Progress};
use crate::report::{Report, StoreReport};
use crate::route::Route;
use crate::store::{Access, Receipt, RecordKind, Store};
use crate::version::Version;

/// How a plan is carried out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Commit, keeping the originals for a rollback.
    #[default]
    Commit,
    /// Commit without keeping originals.
    NoRollback,
    /// Run every record and every check of the store's, and commit nothing.
    DryRun,
}

struct Run<'m> {
    migrator: &'m Migrator,
    id: RunId,
    mode: Mode,
    report: Report,
    originals: Vec<Writer>,
}

impl Migrator {
    /// Carries out a plan that was made for these jobs. Every store is locked, and its version
    /// read again, before any is touched; none commits unless all records of all have succeeded.
    pub fn apply(&self, jobs: &mut [Job], plan: &Plan, mode: Mode) -> Result<Report> {
        let names = plan.stores.iter().map(|store| &store.store);
        if !names.eq(jobs.iter().map(|job| &job.name)) {
            return Err(Error::usage("the plan was made for other stores"));
        }
        plan.check_refusals()?;
        let pending: Vec<_> = plan.stores.iter().filter(|store| store.pending).collect();
        let due = (jobs.iter().zip(&plan.stores)).filter(|(_, store)| store.pending);
        let courses = due.map(|(job, store)| self.checked_course(job, store));
        let courses = courses.collect::<Result<Vec<_>>>()?;

        let access = if mode == Mode::DryRun {
            Access::Rehearse
        } else {
            Access::Write
        };
        let due = (jobs.iter_mut().zip(&plan.stores)).filter(|(_, store)| store.pending);
        let turns = due.map(|(job, _)| Turn::begin(self, job, access));
        let mut turns = turns.collect::<Result<Vec<_>>>()?;

        let mut run = Run {
            migrator: self,
            id: RunId::new(),
            mode,
            report: Report::default(),
            originals: Vec::new(),
        };
        run.report.dry_run = mode == Mode::DryRun;
        let prepared = (turns.iter_mut().zip(pending).zip(&courses))
            .try_for_each(|((turn, plan), course)| {
                turn.within(|turn| run.migrate(turn, plan, course))
            })
            .and_then(|()| run.finish(&mut turns));
        match mode {
            Mode::DryRun => prepared?,
            _ => conclude(&mut turns, prepared)?,
        }
        Ok(run.report)
    }

    /// Compiles and checks the plan's steps now, so that no lock is held meanwhile.
    fn checked_course(&self, job: &Job, plan: &StorePlan) -> Result<Course> {
        let course = self.course(job, &plan.aim)?;
        self.with_engine(|engine, _, _| {
            (planned(plan, &course)).try_for_each(|(route, version)| {
                route.next_hop(version, &mut engine.runners).map(drop)
            })
        })?;
        Ok(course)
    }
}

/// The versions that a plan found, each with its domain's route.
fn planned<'a>(
    plan: &'a StorePlan,
    course: &'a Course,
) -> impl Iterator<Item = (&'a Route, &'a Version)> {
    (plan.versions.iter())
        .filter_map(|group| Some((&course.routes[course.find(&group.domain)?], &group.version)))
}

impl Run<'_> {
    fn migrate(&mut self, turn: &mut Turn, plan: &StorePlan, course: &Course) -> Result<()> {
        let (root, target) = (course.root(), &course.root().target);
        let keeps_claims = turn.check_claim(course)?;
        let origin = match turn.store().versioning() {
            Some(versioning) => Origin::from(versioning),
            None => {
                turn.stamp = Some(Stamp::new(&plan.domain, target));
                match turn.stamped_version(&root.domain)? {
                    Some(version) if !root.chain(&version)?.is_empty() => Origin::All(version),
                    // Another process got here first.
                    Some(_) if turn.store().stamp()?.is_some() => return Ok(()),
                    adopted => return self.stamp_only(turn, plan, adopted.is_some()),
                }
            }
        };
        let from = match &origin {
            Origin::All(version) => vec![(root, version)],
            Origin::Each(_) => planned(plan, course).collect(),
        };
        let (folder, disposable) = (turn.store().private_folder(), turn.job.disposable);
        let reversible = self.mode == Mode::Commit && turn.job.keep > 0;
        let attempt = turn.attempt(&self.id, Action::Migrate)?;
        self.describe(attempt, &from, target)?;
        let file_name = |suffix| format!("{}.{suffix}", attempt.stem());

        let lasting = folder
            .clone()
            .filter(|_| self.mode != Mode::DryRun && !disposable);
        let log = Log::new(lasting.map(|folder| (folder, file_name(suffix::REPORT))));
        let originals = (folder.filter(|_| reversible))
            .map(|folder| Writer::create(folder.create()?, file_name(suffix::ORIGINALS)));
        let mut pass = Pass {
            originals: originals.transpose()?,
            tally: Tally::new(
                &plan.store,
                &plan.domain,
                target,
                log,
                self.mode == Mode::DryRun,
            ),
            store: turn.job.store,
            observer: self.migrator.observer(),
            plan,
        };
        pass.run(self.migrator, course, &origin, keeps_claims)?;
        let Pass {
            originals, tally, ..
        } = pass;
        self.keep(turn, tally.finish()?, originals);
        turn.store().settle()
    }

    /// For a store that is empty, or was said to be at the target.
    fn stamp_only(&mut self, turn: &mut Turn, plan: &StorePlan, adopted: bool) -> Result<()> {
        if !adopted && has_records(turn.store())? {
            return Err(ErrorKind::NoStamp.into());
        }
        turn.attempt(&self.id, Action::Stamp)?.to = vec![plan.target.clone()];
        let tally = Tally::new(
            &plan.store,
            &plan.domain,
            &plan.target,
            Log::new(None),
            false,
        );
        self.report.stores.push(tally.finish()?);
        Ok(())
    }

    fn describe(
        &self,
        attempt: &mut Attempt,
        from: &[(&Route, &Version)],
        target: &Version,
    ) -> Result<()> {
        let registry = &self.migrator.registry;
        let mut steps = BTreeSet::new();
        let mut moved = BTreeSet::new();
        for (route, version) in from {
            for hop in route.chain(version)? {
                moved.insert((*version).clone());
                steps.extend(hop.steps.iter().map(|&step| (hop.to.clone(), step)));
            }
        }
        for (_, step) in steps {
            let plugin = &registry.plugins[step.plugin];
            attempt.steps.push(registry.step(step).label());
            (attempt.plugins).insert(
                plugin.manifest.name.clone(),
                plugin.source.hash().to_string(),
            );
        }
        attempt.parameters =
            blake3::hash(registry.compiler.settings.parameters.as_bytes()).to_string();
        attempt.from = moved.into_iter().collect();
        attempt.to = vec![target.clone()];
        Ok(())
    }

    fn keep(&mut self, turn: &mut Turn, report: StoreReport, originals: Option<Writer>) {
        // The records carry their versions, and another process has migrated them all.
        if turn.stamp.is_none() && report.counts.written() + report.counts.failed == 0 {
            turn.attempt = None;
        }
        if let Some(attempt) = &mut turn.attempt {
            attempt.counts = report.counts;
            attempt.reversible = originals.is_some();
            self.originals.extend(originals);
            self.report.stores.push(report);
        }
    }

    /// Everything between the last record and the commit.
    fn finish(&mut self, turns: &mut [Turn]) -> Result<()> {
        if self.report.counts().failed > 0 {
            return Err(ErrorKind::RecordsFailed(self.report.clone()).into());
        }
        for turn in turns.iter_mut().filter(|turn| turn.attempt.is_some()) {
            let store = &turn.job.name;
            self.migrator.observer().tell(Progress::Finishing { store });
            turn.within(|turn| turn.job.store.verify(&turn.opening.cancellation))?;
        }
        self.originals.iter_mut().try_for_each(Writer::finish)?;
        self.originals.drain(..).for_each(Writer::persist);
        Ok(())
    }
}

fn has_records(store: &mut dyn Store) -> Result<bool> {
    loop {
        let mut batch = Batch::new(FULL_RECORDS, 0);
        store.read(&mut batch)?;
        if batch.len() > 0 || batch.is_end() {
            return Ok(batch.len() > 0);
        }
    }
}

/// A worker's part: runs a batch through the engine, and delivers it in one or more pieces.
pub fn migrate_batch<T>(
    engine: &mut Engine,
    task: Task,
    batch: Batch,
    deliver: Deliver<T>,
    mut finish: impl FnMut(Changes) -> T,
) {
    let batch = Arc::new(batch);
    let mut first = 0;
    loop {
        let mut outcomes = Outcomes::default();
        let ran = engine.run(task, &batch, first, &mut outcomes);
        first = outcomes.end();
        let last = ran.is_err() || first == batch.len();
        let batch = Arc::clone(&batch);
        if deliver(ran.map(|()| finish(Changes { batch, outcomes }))).is_break() || last {
            return;
        }
    }
}

/// The store's own part of one pass over its records.
struct Pass<'a> {
    store: &'a mut dyn Store,
    plan: &'a StorePlan,
    tally: Tally,
    originals: Option<Writer>,
    observer: &'a Observer,
}

type Piece = (Changes, Option<Block>);

impl Pass<'_> {
    fn run(
        &mut self,
        migrator: &Migrator,
        course: &Course,
        origin: &Origin,
        keeps_claims: bool,
    ) -> Result<()> {
        let kind = self.store.record_kind();
        let task = Task::new(course, origin, kind);
        // Digests of such small records would outweigh them. The file's own hash serves.
        let digests = self.originals.is_some() && kind != RecordKind::Fixed;
        let migrated = match origin {
            Origin::All(_) => &Origin::All(course.root().target.clone()),
            each => each,
        };
        self.tell_progress();
        migrator.pipeline().run(self, || {
            let mut engine = Engine::new(&migrator.registry);
            let mut buffer = Vec::new();
            move |batch: Batch, deliver: Deliver<Piece>| {
                migrate_batch(&mut engine, task, batch, deliver, |mut changes| {
                    if keeps_claims {
                        let Changes { batch, outcomes } = &changes;
                        let highest = |place| {
                            course
                                .highest_in(migrated, outcomes.body(batch, place)?)
                                .ok()?
                        };
                        changes.outcomes.generations =
                            (0..outcomes.states.len()).map(highest).collect();
                    }
                    let block =
                        || Block::of_changes(&changes, kind == RecordKind::Value, &mut buffer);
                    let block = digests.then(block);
                    (changes, block)
                });
            }
        })
    }

    fn tell_progress(&self) {
        self.observer.tell(Progress::Records {
            store: &self.plan.store,
            done: self.tally.counts().records(),
            total: self.plan.records,
        });
    }
}

impl Ends<Piece> for Pass<'_> {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.store.read(batch)
    }

    fn accept(&mut self, (mut changes, block): Piece) -> Result<ControlFlow<()>> {
        let mut receipt = Receipt::default();
        self.store.write(&changes, &mut receipt)?;
        changes.add_hints(|record| self.store.hint(record));
        changes.reject(receipt.rejected);
        let flow = self.tally.add(&changes)?;

        if self.tally.counts().failed > 0 {
            self.originals = None;
        }
        if let (Some(originals), Some(block)) = (&mut self.originals, block) {
            originals.append(&block)?;
            let dropped = receipt.remains.iter();
            let dropped = dropped.map(|(place, remains)| (changes.record(*place).key, &**remains));
            originals.append(&Block::of_dropped(dropped))?;
        }
        self.tell_progress();
        Ok(flow)
    }
}
