//! A migration: every record of every store through the engine, and then one decision.

use std::collections::BTreeSet;

use super::commit::conclude;
use super::log::Log;
use super::pass::Pass;
use super::retention::suffix;
use super::snapshot::Snapshot;
use super::tally::Tally;
use super::{Job, Turn, keeping};
use crate::batch::{Batch, FULL_RECORDS};
use crate::course::Course;
use crate::engine::{Origin, Task};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{Action, Attempt, RunId, Stamp};
use crate::legs::{self, Leg};
use crate::manifest::Step;
use crate::migrator::Migrator;
use crate::originals::Writer;
use crate::plan::{Plan, StorePlan};
use crate::progress::Progress;
use crate::report::{Report, StoreReport, Suspect};
use crate::resolve::Hop;
use crate::route::Route;
use crate::store::{Access, RecordKind, Store};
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
    /// The same, without requiring that SQL steps could be undone.
    DryRunNoRollback,
}

impl Mode {
    fn is_dry(self) -> bool {
        matches!(self, Self::DryRun | Self::DryRunNoRollback)
    }
}

pub(super) struct Run<'m> {
    pub migrator: &'m Migrator,
    pub id: RunId,
    mode: Mode,
    pub report: Report,
}

/// A store that has something to do.
type Due<'d, 'a> = (&'d mut Job<'a>, &'d StorePlan, Course);

impl Migrator {
    /// Carries out a plan that was made for these jobs. Every store is locked, and its version
    /// read again, before any is touched; none commits unless all records of all have succeeded.
    /// Those that [commit each record](Job::commit_each) follow, one by one.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// let jobs = &mut [Job::new("player", &mut players)];
    /// let plan = migrator.plan(jobs)?;
    /// // Show it to the user, and then:
    /// migrator.apply(jobs, &plan, Mode::Commit)?;
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"health":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn apply(&self, jobs: &mut [Job], plan: &Plan, mode: Mode) -> Result<Report> {
        let names = plan.stores.iter().map(|store| &store.store);
        if !names.eq(jobs.iter().map(|job| &job.name)) {
            return Err(Error::usage("the plan was made for other stores"));
        }
        plan.check_refusals()?;
        let (mut together, mut one_by_one) = (Vec::new(), Vec::new());
        for (job, plan) in (jobs.iter_mut().zip(&plan.stores)).filter(|(_, plan)| plan.pending) {
            let course = self.checked_course(job, plan)?;
            match job.commits_each && !mode.is_dry() {
                true => one_by_one.push((job, plan, course)),
                false => together.push((job, plan, course)),
            }
        }
        let mut run = Run {
            migrator: self,
            id: RunId::new(),
            mode,
            report: Report::default(),
        };
        run.report.dry_run = mode.is_dry();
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
        self.prepare(plan.moves(&course))?;
        Ok(course)
    }

    fn prepare<'a>(&self, mut moves: impl Iterator<Item = (&'a Route, &'a Version)>) -> Result<()> {
        self.with_engine(|engine, _, _| {
            moves.try_for_each(|(route, version)| {
                route.next_hop(version, &mut engine.runners).map(drop)
            })
        })
    }
}

impl Run<'_> {
    fn migrate_together(&mut self, due: &mut [Due]) -> Result<()> {
        let access = match self.mode.is_dry() {
            true => Access::Rehearse,
            false => Access::Write,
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
        match self.mode.is_dry() {
            true => prepared,
            false => conclude(&mut turns, prepared),
        }
    }

    fn migrate(&mut self, turn: &mut Turn, plan: &StorePlan, course: &Course) -> Result<()> {
        let keeps_claims = turn.check_claim(course)?;
        let (origin, legs) = match turn.store().versioning().map(Origin::from) {
            Some(origin) => self
                .describe_mixed(turn, plan, course)
                .map(|()| (origin, None))?,
            None => match self.describe_stamped(turn, plan, course)? {
                Some(legs) => (Origin::All(plan.target.clone()), Some(legs)),
                None => return Ok(()),
            },
        };
        let task = Task {
            leaves_newer: turn.job.commits_each,
            ..Task::new(course, &origin, turn.store().record_kind())
        };
        let (tally, originals) = self.open_files(turn, plan)?;
        let snapshot = self.take_snapshot(turn, originals.is_some())?;
        let own_stamp = (turn.stamp.as_ref()).filter(|_| turn.job.store.holds_its_stamp());
        let mut pass = Pass {
            migrator: self.migrator,
            store: turn.job.store,
            plan,
            tally,
            originals,
            snapshot,
            keeps_claims,
        };
        match legs {
            Some(legs) => pass.run_legs(task, &legs, own_stamp)?,
            None => pass.run(task)?,
        }
        let Pass {
            originals,
            snapshot,
            tally,
            ..
        } = pass;
        let snapshot = snapshot.filter(|_| originals.is_some());
        turn.originals
            .extend(snapshot.map(|snapshot| snapshot.file));
        self.keep(turn, tally.finish(&self.migrator.registry)?, originals);
        turn.store().settle()
    }

    /// Starts the history entry of a store whose records carry their versions.
    pub fn describe_mixed(&self, turn: &mut Turn, plan: &StorePlan, course: &Course) -> Result<()> {
        let chains = plan
            .moves(course)
            .map(|(route, version)| route.chain(version));
        let mut hops = chains.collect::<Result<Vec<_>>>()?.concat();
        hops.sort_by(|a, b| course.direction.order(&a.to, &b.to));
        let from: BTreeSet<_> = plan
            .moves(course)
            .map(|(_, version)| version.clone())
            .collect();
        let attempt = self.describe(turn, &hops)?;
        (attempt.from, attempt.to) = (from.into_iter().collect(), vec![plan.target.clone()]);
        Ok(())
    }

    /// Reads the stamp again, and starts the history entry. Returns the legs, if it has any way to go.
    fn describe_stamped(
        &mut self,
        turn: &mut Turn,
        plan: &StorePlan,
        course: &Course,
    ) -> Result<Option<Vec<Leg>>> {
        let start = turn.start(course)?;
        let (chain, ends) = (start.chain()?, start.ends());
        if plan.is_approved && start.at != plan.origins() {
            return Err(Error::refused(
                "its version has just changed; make a new plan, and have that approved",
            ));
        }
        // Another process got here first.
        if start.is_finished() {
            return Ok(None);
        }
        if let Some(refusal) = start.unknown()
            && (!chain.is_empty() || has_records(turn.store())?)
        {
            return Err(refusal);
        }
        turn.stamp = Stamp::of(
            start
                .stamp
                .clone()
                .into_iter()
                .chain(ends.clone())
                .collect(),
        );
        let domains = turn.job.domains();
        if chain.is_empty() {
            (turn.attempt(&self.id, Action::Stamp)?).set_moves(&domains, &start.stamp, &ends);
            let tally = Tally::new(
                &plan.store,
                &plan.domain,
                &plan.target,
                Log::new(None),
                false,
            );
            self.report
                .stores
                .push(tally.finish(&self.migrator.registry)?);
            return Ok(None);
        }
        self.migrator.check_steps(turn, &chain)?;
        self.check_way_back(turn, &chain)?;
        self.migrator.prepare(start.known())?;
        (self.describe(turn, &chain)?).set_moves(&domains, &start.at, &ends);
        Ok(Some(legs::split(&self.migrator.registry, chain)))
    }

    fn check_way_back(&self, turn: &mut Turn, chain: &[Hop]) -> Result<()> {
        match self
            .migrator
            .irreversible(turn.store().record_kind(), chain)
        {
            Some(step) if self.mode == Mode::Commit && turn.job.keep > 0 => {
                Err(Error::refused(format!(
                    "the step {step} has no `undo_sql`, so the run could not be rolled back; \
                 add that to it, or accept this with `--no-rollback`"
                )))
            }
            _ => Ok(()),
        }
    }

    fn describe<'t>(&self, turn: &'t mut Turn, hops: &[Hop]) -> Result<&'t mut Attempt> {
        let registry = &self.migrator.registry;
        let mut seen = BTreeSet::new();
        turn.steps = hops.iter().flat_map(|hop| &hop.steps).copied().collect();
        turn.steps.retain(|step| seen.insert(*step));
        let steps = turn.steps.clone();
        let attempt = turn.attempt(&self.id, Action::Migrate)?;
        for step in steps {
            let plugin = &registry.plugins[step.plugin];
            attempt.steps.push(registry.step(step).label());
            (attempt.plugins).insert(
                plugin.manifest.name.clone(),
                plugin.source.hash()?.to_string(),
            );
        }
        attempt.parameters = self.migrator.parameters_hash();
        Ok(attempt)
    }

    /// The report and the originals of the turn's attempt.
    pub fn open_files(&self, turn: &mut Turn, plan: &StorePlan) -> Result<(Tally, Option<Writer>)> {
        let (folder, dry_run) = (turn.store().private_folder(), self.mode.is_dry());
        let stem = turn.attempt.as_ref().map(Attempt::stem).unwrap_or_default();
        let lasting = folder.filter(|_| !dry_run && !turn.job.disposable);
        let log = Log::new(lasting.map(|folder| (folder, format!("{stem}.{}", suffix::REPORT))));
        let originals = (self.mode == Mode::Commit && turn.job.keep > 0)
            .then(|| keeping::create(turn.store(), format!("{stem}.{}", suffix::ORIGINALS)));
        let mut tally = Tally::new(&plan.store, &plan.domain, &plan.target, log, dry_run);
        let is_folder = turn.store().record_kind() == RecordKind::File;
        (turn.steps.iter())
            .for_each(|&id| tally.expect(id, self.migrator.registry.step(id), is_folder));
        Ok((tally, originals.transpose()?.flatten()))
    }

    /// Nothing, unless the store is a table and some of the turn's steps are SQL.
    fn take_snapshot(&self, turn: &mut Turn, is_kept: bool) -> Result<Option<Snapshot>> {
        let steps = turn
            .steps
            .iter()
            .map(|&step| self.migrator.registry.step(step));
        let sql: Vec<_> = steps.filter_map(Step::sql).collect();
        let (store, attempt) = (&mut *turn.job.store, turn.attempt.as_mut());
        let Some(attempt) = attempt.filter(|_| !sql.is_empty() && store.relation().is_some())
        else {
            return Ok(None);
        };
        attempt.sql = sql.iter().map(|sql| sql.id.0.clone()).collect();
        let would_be_kept = self.mode == Mode::DryRun
            && keeping::has_place(store)
            && turn.job.keep > 0
            && sql.iter().all(|sql| sql.undo_sql.is_some());
        let name = format!("{}.{}", attempt.stem(), suffix::SNAPSHOT);
        let kept = is_kept.then(|| keeping::create(store, name)).transpose()?;
        let file = kept.flatten().map_or_else(Writer::nameless, Ok)?;
        Snapshot::take(
            store,
            file,
            is_kept || would_be_kept,
            &turn.opening.cancellation,
        )
        .map(Some)
    }

    fn keep(&mut self, turn: &mut Turn, report: StoreReport, originals: Option<Writer>) {
        // The records carry their versions, and another process has migrated them all.
        if turn.stamp.is_none() && report.counts.written() + report.counts.failed == 0 {
            turn.attempt = None;
        }
        if let Some(attempt) = &mut turn.attempt {
            attempt.counts = report.counts;
            attempt.reversible = originals.is_some();
            turn.originals.extend(originals);
            self.report.stores.push(report);
        }
    }

    /// The steps that the stitcher did or, if there are none, all of them.
    fn suspects(&self, turn: &Turn) -> Vec<Suspect> {
        let steps = turn
            .steps
            .iter()
            .map(|&step| self.migrator.registry.step(step));
        let any_stitched = steps.clone().any(Step::needs_stitcher);
        let steps = steps.filter(|step| step.needs_stitcher() || !any_stitched);
        steps.map(Suspect::of).collect()
    }

    /// Everything between the last record and the commit.
    fn finish(&mut self, turns: &mut [Turn]) -> Result<()> {
        if self.report.counts().failed > 0 {
            return Err(ErrorKind::RecordsFailed(self.report.clone()).into());
        }
        for turn in turns.iter_mut().filter(|turn| turn.attempt.is_some()) {
            let store = &turn.job.name;
            self.migrator.observer().tell(Progress::Finishing { store });
            turn.within(|turn| turn.job.store.verify(&turn.opening.cancellation))
                .map_err(|error| error.suspecting(&self.suspects(turn)))?;
        }
        for turn in turns.iter_mut() {
            turn.within(|turn| {
                (turn.originals.iter_mut()).try_for_each(|file| file.finish(turn.job.store))
            })?;
        }
        (turns.iter_mut().flat_map(|turn| &mut turn.originals)).for_each(Writer::persist);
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
