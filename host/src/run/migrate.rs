//! A migration: every record of every store through the engine, and then one decision.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::commit::conclude;
use super::log::Log;
use super::retention::suffix;
use super::tally::Tally;
use super::{Job, Turn, images};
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

pub(super) struct Run<'m> {
    pub migrator: &'m Migrator,
    pub id: RunId,
    mode: Mode,
    pub report: Report,
    originals: Vec<Writer>,
}

/// A store that has something to do.
type Due<'d, 'a> = (&'d mut Job<'a>, &'d StorePlan, Course);

impl Migrator {
    /// Carries out a plan that was made for these jobs. Every store is locked, and its version
    /// read again, before any is touched; none commits unless all records of all have succeeded.
    /// Those that [commit each record](Job::commit_each) follow, one by one.
    pub fn apply(&self, jobs: &mut [Job], plan: &Plan, mode: Mode) -> Result<Report> {
        let names = plan.stores.iter().map(|store| &store.store);
        if !names.eq(jobs.iter().map(|job| &job.name)) {
            return Err(Error::usage("the plan was made for other stores"));
        }
        plan.check_refusals()?;
        let (mut together, mut one_by_one) = (Vec::new(), Vec::new());
        for (job, plan) in (jobs.iter_mut().zip(&plan.stores)).filter(|(_, plan)| plan.pending) {
            let course = self.checked_course(job, plan)?;
            match job.commits_each && mode != Mode::DryRun {
                true => one_by_one.push((job, plan, course)),
                false => together.push((job, plan, course)),
            }
        }
        let mut run = Run {
            migrator: self,
            id: RunId::new(),
            mode,
            report: Report::default(),
            originals: Vec::new(),
        };
        run.report.dry_run = mode == Mode::DryRun;
        run.migrate_together(&mut together)?;

        let mut committed: Vec<_> = run.report.stores.iter().map(|s| s.store.clone()).collect();
        for (job, plan, course) in one_by_one {
            match run.migrate_each(job, plan, &course, &mut committed) {
                Err(cause) if !committed.is_empty() => {
                    return Err(ErrorKind::PartlyDone { committed, cause }.into());
                }
                other => other?,
            }
        }
        match run.report.counts().failed {
            0 => Ok(run.report),
            _ => Err(ErrorKind::LeftBehind(run.report).into()),
        }
    }

    /// Compiles and checks the plan's steps now, so that no lock is held meanwhile.
    fn checked_course(&self, job: &Job, plan: &StorePlan) -> Result<Course> {
        let course = self.course(job, &plan.aim)?;
        self.with_engine(|engine, _, _| {
            (plan.moves(&course)).try_for_each(|(route, version)| {
                route.next_hop(version, &mut engine.runners).map(drop)
            })
        })?;
        Ok(course)
    }

    /// Fills in a history entry for records that start at these versions.
    pub(super) fn describe<'a>(
        &self,
        attempt: &mut Attempt,
        moves: impl Iterator<Item = (&'a Route, &'a Version)>,
    ) {
        let mut steps = BTreeSet::new();
        let mut moved = BTreeSet::new();
        for (route, version) in moves {
            for hop in route.chain(version).unwrap_or_default() {
                moved.insert(version.clone());
                steps.extend(hop.steps.iter().map(|&step| (hop.to.clone(), step)));
            }
        }
        for (_, step) in steps {
            let plugin = &self.registry.plugins[step.plugin];
            attempt.steps.push(self.registry.step(step).label());
            (attempt.plugins).insert(
                plugin.manifest.name.clone(),
                plugin.source.hash().to_string(),
            );
        }
        attempt.steps.dedup();
        attempt.parameters = self.parameters_hash();
        attempt.from = moved.into_iter().collect();
    }
}

impl Run<'_> {
    fn migrate_together(&mut self, due: &mut [Due]) -> Result<()> {
        let access = match self.mode {
            Mode::DryRun => Access::Rehearse,
            _ => Access::Write,
        };
        let (mut turns, mut tasks) = (Vec::new(), Vec::new());
        for (job, plan, course) in due {
            turns.push(Turn::begin(self.migrator, job, access)?);
            tasks.push((*plan, &*course));
        }
        let prepared = (turns.iter_mut().zip(tasks))
            .try_for_each(|(turn, (plan, course))| {
                turn.within(|turn| self.migrate(turn, plan, course))
            })
            .and_then(|()| self.finish(&mut turns));
        match self.mode {
            Mode::DryRun => prepared,
            _ => conclude(&mut turns, prepared),
        }
    }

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
            Origin::Each(_) => plan.moves(course).collect(),
        };
        let attempt = turn.attempt(&self.id, Action::Migrate)?;
        self.migrator.describe(attempt, from.into_iter());
        let task = Task {
            leaves_newer: turn.job.commits_each,
            ..Task::new(course, &origin, turn.store().record_kind())
        };
        let (tally, originals) = self.open_files(turn, plan)?;
        let mut pass = Pass {
            originals,
            tally,
            store: turn.job.store,
            observer: self.migrator.observer(),
            plan,
        };
        pass.run(self.migrator, task, keeps_claims)?;
        let Pass {
            originals, tally, ..
        } = pass;
        self.keep(turn, tally.finish()?, originals);
        turn.store().settle()
    }

    /// The report and the originals of the turn's attempt.
    pub fn open_files(&self, turn: &mut Turn, plan: &StorePlan) -> Result<(Tally, Option<Writer>)> {
        let (folder, dry_run) = (turn.store().private_folder(), self.mode == Mode::DryRun);
        let stem = turn.attempt.as_mut().map_or_else(String::new, |attempt| {
            attempt.to = vec![plan.target.clone()];
            attempt.stem()
        });
        let lasting = folder.clone().filter(|_| !dry_run && !turn.job.disposable);
        let log = Log::new(lasting.map(|folder| (folder, format!("{stem}.{}", suffix::REPORT))));
        let originals =
            (folder.filter(|_| self.mode == Mode::Commit && turn.job.keep > 0)).map(|folder| {
                Writer::create(folder.create()?, format!("{stem}.{}", suffix::ORIGINALS))
            });
        let tally = Tally::new(&plan.store, &plan.domain, &plan.target, log, dry_run);
        Ok((tally, originals.transpose()?))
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

/// Adds the highest generation in each result, if the store keeps claims.
pub(super) fn note_generations(mut changes: Changes, task: Task, keeps_claims: bool) -> Changes {
    if keeps_claims {
        let migrated = match task.origin {
            Origin::All(_) => &Origin::All(task.course.root().target.clone()),
            each => each,
        };
        let Changes { batch, outcomes } = &changes;
        let highest = |place| {
            (task
                .course
                .highest_in(migrated, outcomes.body(batch, place)?))
            .ok()?
        };
        changes.outcomes.generations = (0..outcomes.states.len()).map(highest).collect();
    }
    changes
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
    fn run(&mut self, migrator: &Migrator, task: Task, keeps_claims: bool) -> Result<()> {
        let kind = task.kind;
        // Digests of such small records would outweigh them. The file's own hash serves.
        let digests =
            self.originals.is_some() && kind != RecordKind::Fixed && !images::has_rows(self.store);
        self.tell_progress();
        migrator.pipeline().run(self, || {
            let mut engine = Engine::new(&migrator.registry);
            let mut buffer = Vec::new();
            move |batch: Batch, deliver: Deliver<Piece>| {
                migrate_batch(&mut engine, task, batch, deliver, |changes| {
                    let changes = note_generations(changes, task, keeps_claims);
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

    fn accept(&mut self, (mut changes, mut block): Piece) -> Result<ControlFlow<()>> {
        let mut receipt = Receipt::default();
        match self.originals.is_some() && images::has_rows(self.store) {
            true => block = Some(images::write(self.store, &changes, &mut receipt, true)?),
            false => self.store.write(&changes, &mut receipt)?,
        }
        changes.add_hints(|record| self.store.hint(record));
        changes.reject(receipt.rejected);
        let flow = self.tally.add(&changes)?;

        if self.tally.counts().failed > 0 {
            self.originals = None;
        }
        if let (Some(originals), Some(block)) = (&mut self.originals, block) {
            originals.append(&block)?;
            originals.append(&Block::of_dropped(&changes, &receipt.remains))?;
        }
        self.tell_progress();
        Ok(flow)
    }
}
