//! A migration that commits a few records at a time, while the application goes on writing.
//!
//! Steps run with no lock held. Under the lock, each record that is to change is read again, and
//! one that the application has written meanwhile goes through its steps again, as it is now.
//! A table is then read once more, for old records that were written behind the run.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::migrate::Run;
use super::normal::normalise;
use super::pass::{migrate_batch, note_generations};
use super::tally::Tally;
use super::{Job, Turn, images, retention};
use crate::batch::{Batch, Change, Changes, Record, State};
use crate::course::Course;
use crate::engine::{Engine, Origin, Task};
use crate::error::{Cannot, Error, ErrorKind, Result};
use crate::history::{Attempt, Batches};
use crate::migrator::Migrator;
use crate::originals::{Block, Writer};
use crate::os;
use crate::pipeline::{Deliver, Ends};
use crate::plan::StorePlan;
use crate::progress::Progress;
use crate::store::{Access, Receipt, RecordKind};

/// Results are committed once there are this many, of this size, or they have waited this long.
const COMMIT_RECORDS: usize = 4096;
const COMMIT_BYTES: usize = 4 << 20;
const COMMIT_WAIT: Duration = Duration::from_millis(100);

/// How often a record is tried whose file is written just as it is to be replaced.
const MOST_TRIES: usize = 8;

/// An old program that never stops writing must not keep the run from ending, so this pass
/// leaves behind whatever it still finds.
const LAST_PASS: usize = 5;
const OUTPACED: &str = "a program keeps writing records in an old version; \
    run again once it has stopped";

const LOCK: &str = "each.lock";

impl Run<'_> {
    /// Adds the store's report to the run's, and its name to `committed` once it has changed.
    pub(super) fn migrate_each(
        &mut self,
        job: &mut Job,
        plan: &StorePlan,
        course: &Course,
        committed: &mut Vec<String>,
    ) -> Result<()> {
        let mut turn = Turn::begin(self.migrator, job, Access::Each)?;
        let _alone = turn.within(Turn::exclude_other_runs)?;
        let ran = turn.within(|turn| self.commit_in_batches(turn, plan, course));
        if (turn.attempt.as_ref()).is_some_and(|attempt| attempt.batches.is_some()) {
            committed.push(plan.store.clone());
            let entry = turn.attempt.clone();
            turn.tidy();
            turn.attempt = entry.map(Attempt::without_effect);
        } else if let (Ok(()), Some(report)) = (&ran, self.report.stores.last())
            && report.store == plan.store
        {
            turn.end();
            let report = crate::Report::of(report.clone());
            turn.record_failure(&ErrorKind::RecordsFailed(report).into());
        }
        if let Err(error) = &ran {
            turn.end();
            turn.record_failure(error);
        }
        ran
    }

    fn commit_in_batches(
        &mut self,
        turn: &mut Turn,
        plan: &StorePlan,
        course: &Course,
    ) -> Result<()> {
        let keeps_claims = turn.check_claim(course)?;
        let origin = Origin::Each(
            turn.store()
                .versioning()
                .cloned()
                .ok_or_else(needs_versions)?,
        );
        let task = Task {
            leaves_newer: true,
            ..Task::new(course, &origin, turn.store().record_kind())
        };
        self.describe_mixed(turn, plan, course)?;
        let (tally, originals) = self.open_files(turn, plan)?;
        let normaliser = turn.store().normaliser();
        let mut each = Each {
            migrator: self.migrator,
            turn,
            plan,
            task,
            keeps_claims,
            tally,
            originals,
            waiting: Vec::new(),
            since: Instant::now(),
            next_lock: Instant::now(),
            pass: 1,
            first_pass_bytes: None,
        };
        let registry = &self.migrator.registry;
        loop {
            let written = each.tally.counts().written();
            self.migrator.pipeline().run(&mut each, || {
                let mut engine = Engine::new(registry);
                move |batch: Batch, deliver: Deliver<Changes>| {
                    migrate_batch(&mut engine, task, batch, deliver, |changes| {
                        note_generations(normalise(changes, normaliser), task, keeps_claims)
                    });
                }
            })?;
            let _ = each.flush()?;
            // After a failure there must be another run anyway.
            let counts = each.tally.counts();
            let is_last = counts.written() == written || counts.failed > 0;
            if is_last || each.turn.store().relation().is_none() {
                break;
            }
            each.begin_next_pass()?;
        }
        each.record_final_counts()?;
        let report = each.tally.finish(registry)?;
        // Otherwise another process has migrated them all.
        if report.counts.written() + report.counts.failed > 0 {
            self.report.stores.push(report);
        }
        Ok(())
    }
}

pub fn needs_versions() -> Error {
    Error::usage(
        "`commit = \"each\"` is for tables and folders whose records carry their version; \
         set the store's `version`, or remove `commit`",
    )
}

impl Turn<'_, '_> {
    /// A database is locked only batch by batch, which would let two runs take turns.
    fn exclude_other_runs(&mut self) -> Result<Option<File>> {
        let Some(folder) = self.store().private_folder() else {
            return Ok(None);
        };
        let action = format!("lock {}", folder.path().display());
        let file = os::create_private_file(&folder.create()?, LOCK).cannot(&action)?;
        self.opening.wait_for_file(&action, || file.try_lock())?;
        Ok(Some(file))
    }
}

struct Each<'a, 't, 's> {
    migrator: &'a Migrator,
    turn: &'a mut Turn<'t, 's>,
    plan: &'a StorePlan,
    task: Task<'a>,
    keeps_claims: bool,
    tally: Tally,
    originals: Option<Writer>,
    /// Results that are not yet committed, and when the first of them came.
    waiting: Vec<Changes>,
    since: Instant,
    next_lock: Instant,
    pass: usize,
    /// See [`Batches::first_pass_bytes`].
    first_pass_bytes: Option<u64>,
}

impl Ends<Changes> for Each<'_, '_, '_> {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.turn.store().read(batch)
    }

    fn accept(&mut self, mut changes: Changes) -> Result<ControlFlow<()>> {
        if self.pass == LAST_PASS {
            let old = due(&changes).map(|(place, _)| (place, OUTPACED.into()));
            changes.reject(old.collect());
        }
        if self.pass > 1 && (changes.outcomes.states.iter()).all(|state| *state == State::Unchanged)
        {
            return Ok(ControlFlow::Continue(()));
        }
        if self.waiting.is_empty() {
            self.since = Instant::now();
        }
        self.waiting.push(changes);
        let sum = |size: fn(&Changes) -> usize| self.waiting.iter().map(size).sum::<usize>();
        let is_due = sum(|changes| changes.outcomes.states.len()) >= COMMIT_RECORDS
            || sum(|changes| changes.batch.size() + changes.outcomes.bodies.len()) >= COMMIT_BYTES
            || self.since.elapsed() >= COMMIT_WAIT;
        match is_due {
            true => self.flush(),
            false => Ok(ControlFlow::Continue(())),
        }
    }
}

/// The places and records that are to be replaced or dropped.
fn due(changes: &Changes) -> impl Iterator<Item = (usize, Record<'_>)> {
    let all = changes.iter().enumerate();
    all.filter_map(|(place, (record, change))| (change != Change::Keep).then_some((place, record)))
}

impl Each<'_, '_, '_> {
    fn begin_next_pass(&mut self) -> Result<()> {
        if self.pass == 1 {
            let batches = (self.turn.attempt.as_ref()).and_then(|attempt| attempt.batches);
            self.first_pass_bytes = batches.map(|batches| batches.originals_bytes);
            self.tally.end_first_pass();
        }
        self.pass += 1;
        // A store rewinds only within a transaction.
        self.lock()?;
        self.turn.store().rewind()?;
        self.turn.store().commit()
    }

    fn flush(&mut self) -> Result<ControlFlow<()>> {
        let mut pieces = std::mem::take(&mut self.waiting);
        for tries in 1.. {
            let overtaken = self.commit(&mut pieces)?;
            let mut again = Vec::new();
            for mut changes in pieces {
                let late = due(&changes).filter(|(_, record)| overtaken.contains(record.key));
                let late: Vec<_> = late.map(|(place, _)| place).collect();
                if tries < MOST_TRIES {
                    again.extend(late.iter().map(|&place| withdraw(&mut changes, place)));
                    self.tally.expect_again(late.len());
                } else {
                    let cause = "the application keeps writing it; run again when it is quieter";
                    changes.reject(late.iter().map(|&place| (place, cause.into())).collect());
                }
                let _ = self.tally.add(&changes)?;
            }
            if again.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1 << tries));
            pieces = again;
        }
        self.migrator.observer().tell(Progress::Records {
            store: &self.plan.store,
            done: self.tally.counts().records(),
            total: self.plan.records,
        });
        Ok(self.tally.flow())
    }

    /// One transaction. Returns the keys of the records that it had to leave out after all.
    fn commit(&mut self, pieces: &mut Vec<Changes>) -> Result<HashSet<String>> {
        let records: Vec<_> = (pieces.iter().flat_map(due).map(|(_, record)| record)).collect();
        let locked = (!records.is_empty()).then(|| self.lock()).transpose()?;
        let mut now = Batch::new(records.len(), self.migrator.pipeline().record_bytes);
        if locked.is_some() {
            self.turn.store().read_again(&records, &mut now)?;
        }
        let places = (0..now.len()).map(|index| (now.record(index).key, index));
        let (places, mut redone) = (places.collect(), Vec::new());
        for changes in pieces.iter_mut() {
            self.redo_stale(changes, &now, &places, &mut redone)?;
        }
        pieces.append(&mut redone);
        for changes in pieces.iter_mut() {
            self.write(changes)?;
        }
        let Some(locked) = locked else {
            return Ok(HashSet::new());
        };
        let store = &mut *self.turn.job.store;
        store.settle()?;
        store.verify(&self.turn.opening.cancellation)?;
        self.stage_and_commit(pieces)?;
        // A database hands its lock to whoever asks at the right moment, and not in turn.
        if self.task.kind == RecordKind::Value {
            self.next_lock = Instant::now() + locked.elapsed().min(COMMIT_WAIT) / 2;
        }
        Ok(self.turn.store().overtaken().into_iter().collect())
    }

    fn lock(&mut self) -> Result<Instant> {
        std::thread::sleep(self.next_lock.saturating_duration_since(Instant::now()));
        self.turn.store().lock()?;
        let ours = (self.turn.attempt.as_ref()).filter(|attempt| attempt.batches.is_some());
        let expected = ours.or(self.turn.history.last());
        if self.turn.job.store.history()?.last() != expected {
            return Err(Error::storage(
                "another process has migrated it or rolled it back meanwhile; see `upcaster history`",
            ));
        }
        Ok(Instant::now())
    }

    /// Takes out the records that have been written since they were read, and migrates them anew.
    /// `places` says where in `now` each key is.
    fn redo_stale(
        &mut self,
        changes: &mut Changes,
        now: &Batch,
        places: &HashMap<&str, usize>,
        redone: &mut Vec<Changes>,
    ) -> Result<()> {
        let mut stale = Vec::new();
        for (place, then) in due(changes) {
            let is_same = |&index: &usize| {
                let record = now.record(index);
                (record.body, record.tag) == (then.body, then.tag) && now.fault(index).is_none()
            };
            let index = places.get(then.key);
            if !index.is_some_and(is_same) {
                stale.push((place, index.map(|&index| now.only(index))));
            }
        }
        let (task, keeps_claims) = (self.task, self.keeps_claims);
        for (place, batch) in stale {
            withdraw(changes, place);
            self.tally.expect_again(1);
            if let Some(batch) = batch {
                let outcomes = self.migrator.with_engine(|engine, _, outcomes| {
                    (engine.run(task, &batch, 0, outcomes)).map(|()| std::mem::take(outcomes))
                })?;
                let batch = Arc::new(batch);
                let changes = Changes { batch, outcomes };
                let changes = normalise(changes, self.turn.store().normaliser());
                redone.push(note_generations(changes, task, keeps_claims));
            }
        }
        Ok(())
    }

    fn write(&mut self, changes: &mut Changes) -> Result<()> {
        let (store, mut receipt) = (&mut *self.turn.job.store, Receipt::default());
        let rows = match self.originals.is_some() && images::has_rows(store) {
            true => Some(images::write(store, changes, &mut receipt, false)?),
            false => store.write(changes, &mut receipt).map(|()| None)?,
        };
        changes.add_hints(|record| store.hint(record));
        changes.reject(receipt.rejected);
        // A folder keeps its old files itself.
        if let (Some(originals), RecordKind::Value) = (&mut self.originals, self.task.kind) {
            originals.append(&rows.unwrap_or_else(|| Block::of_replaced(changes)))?;
            originals.append(&Block::of_dropped(changes, &receipt.remains))?;
        }
        Ok(())
    }

    /// The turn's entry becomes this one only if the commit may have happened.
    fn stage_and_commit(&mut self, uncounted: &[Changes]) -> Result<()> {
        let Some(mut attempt) = self.turn.attempt.clone() else {
            return Ok(());
        };
        attempt.counts = self.tally.counts();
        (uncounted.iter()).for_each(|changes| attempt.counts.add(changes));
        attempt.reversible = self.originals.is_some();
        attempt.key_epoch = self.turn.store().key_epoch()?;
        attempt.batches = Some(Batches {
            commits: attempt.batches.map_or(0, |batches| batches.commits) + 1,
            originals_bytes: (self.originals.as_mut())
                .map_or(Ok(0), |file| file.sync_so_far(self.turn.job.store))?,
            first_pass_bytes: self.first_pass_bytes,
        });
        if (self.turn.attempt.as_ref()).is_some_and(|before| before.counts.written() == 0) {
            retention::tidy_vault(self.turn.job, &self.turn.history, &attempt)?;
        }
        self.turn.store().stage(&attempt, None)?;
        self.turn.attempt = Some(attempt);
        self.turn.store().commit()
    }

    /// The records after the last that was written belong in the history too, and in the claims.
    fn record_final_counts(&mut self) -> Result<()> {
        let attempt = self.turn.attempt.as_ref();
        if attempt.is_some_and(|a| a.batches.is_some() && a.counts != self.tally.counts()) {
            self.lock()?;
            self.turn.store().settle()?;
            self.stage_and_commit(&[])?;
        }
        Ok(())
    }
}

/// Leaves a record as it is, and returns what was to become of it.
fn withdraw(changes: &mut Changes, place: usize) -> Changes {
    let mut alone = changes.only(place);
    let outcomes = &mut changes.outcomes;
    let losses = outcomes.losses.extract_if(.., |(at, _)| *at == place);
    alone.outcomes.losses = losses.map(|(_, loss)| (0, loss)).collect();
    let generation = outcomes.generations.get_mut(place);
    alone
        .outcomes
        .generations
        .extend(generation.map(Option::take));
    outcomes.states[place] = State::Unchanged;
    alone
}
