//! Undoing a migration, without destroying anything that was written after it.

use std::sync::Arc;

use serde_json::json;

use super::commit::conclude;
use super::log::Log;
use super::matcher::{Match, Matcher};
use super::retention::{pruned, suffix};
use super::{Job, Turn};
use crate::batch::{Batch, Change, Changes, FULL_RECORDS, Outcomes, Record, State};
use crate::error::{Cannot, Error, ErrorKind, Result};
use crate::history::{Action, Attempt, RunId, Stamp, in_effect};
use crate::limits::LARGEST_RECORD;
use crate::migrator::Migrator;
use crate::originals::{Fate, Reader, digest};
use crate::progress::Progress;
use crate::report::{Conflicts, Counts, RolledBack};
use crate::store::private::found;
use crate::store::{Access, PrivateFolder, Receipt, RecordKind, Store};
use crate::text::hex;

impl Migrator {
    /// The last run among these stores that is still in effect: for each store, its entry for
    /// that run, unless it took no part. Refuses if there is none, or if it kept no originals.
    pub fn last_run(&self, jobs: &mut [Job]) -> Result<Vec<Option<Attempt>>> {
        let last = |job: &mut Job| Ok(in_effect(&self.history(job)?).pop().cloned());
        let mut entries = jobs.iter_mut().map(last).collect::<Result<Vec<_>>>()?;
        let newest = entries.iter().flatten().max_by_key(|attempt| &attempt.at);
        let Some(run) = newest.map(|attempt| attempt.run.clone()) else {
            return Err(Error::refused("there is no run to roll back"));
        };
        for (entry, job) in entries.iter_mut().zip(jobs) {
            entry.take_if(|attempt| attempt.run != run);
            if let Some(attempt) = entry.as_ref().filter(|attempt| !attempt.reversible) {
                let number = attempt.number;
                let problem =
                    format!("run {number} kept no originals, so it cannot be rolled back");
                return Err(Error::refused(problem).in_store(&job.name));
            }
        }
        Ok(entries)
    }

    /// Undoes a run that [`Migrator::last_run`] returned for these jobs. Needs no plugin.
    ///
    /// Refuses if any record was written since, unless `force` is set. Whatever a forced
    /// rollback overwrites or removes is saved first.
    pub fn rollback(
        &self,
        jobs: &mut [Job],
        run: &[Option<Attempt>],
        force: bool,
    ) -> Result<Vec<RolledBack>> {
        let due = (jobs.iter_mut().zip(run)).filter(|(_, entry)| entry.is_some());
        let turns = due.map(|(job, _)| Turn::begin(self, job, Access::Write));
        let mut turns = turns.collect::<Result<Vec<_>>>()?;
        let id = RunId::new();
        let mut results = Vec::new();
        let prepared =
            (turns.iter_mut().zip(run.iter().flatten())).try_for_each(|(turn, migration)| {
                results.push(turn.within(|turn| undo(turn, &id, migration, force))?);
                Ok(())
            });
        conclude(&mut turns, prepared)?;
        Ok(results)
    }
}

fn undo(turn: &mut Turn, id: &RunId, migration: &Attempt, force: bool) -> Result<RolledBack> {
    let attempt = turn.attempt(id, Action::Rollback)?;
    attempt.from.clone_from(&migration.to);
    attempt.to.clone_from(&migration.from);
    let stem = attempt.stem();
    if in_effect(&turn.history).last() != Some(&migration) {
        return Err(Error::refused(
            "another process has just migrated it or rolled it back; see `upcaster history`",
        ));
    }
    if let (Some(_), [version]) = (turn.store().stamp()?, &migration.from[..]) {
        turn.stamp = Some(Stamp::new(&migration.domain, version));
    }
    let folder = turn
        .store()
        .private_folder()
        .ok_or_else(|| pruned(migration))?;
    let (kind, renumbered) = (
        turn.store().record_kind(),
        turn.store().key_epoch()? != migration.key_epoch,
    );
    let mut undoing = Undoing {
        matcher: Matcher::new(open_originals(&folder, migration)?, kind),
        saves: Log::new(Some((
            folder.clone(),
            format!("{stem}.{}", suffix::SAVED_RECORDS),
        ))),
        store: turn.job.store,
        migration,
        kind,
        force: force && !renumbered,
        conflicts: Conflicts::default(),
        left: Conflicts::default(),

        retries: Vec::new(),
        counts: Counts::default(),
    };
    let (store, total) = (&turn.job.name, migration.counts.records());
    let mut done = 0;
    while let Some(records) = undoing.restore_batch()? {
        turn.opening.cancellation.check()?;
        done += records;
        (turn.opening.observer).tell(Progress::Records { store, done, total });
    }
    undoing.find_deleted()?;
    turn.opening.observer.tell(Progress::Finishing { store });
    let saves_files = undoing.may_write() && undoing.restore_rest()?;
    match undoing.may_write() {
        true => undoing.store.settle()?,
        false if renumbered => return Err(keys_renumbered(&undoing.conflicts)),
        false => return Err(ErrorKind::Conflicts(undoing.conflicts).into()),
    }

    let saved_files = saves_files.then(|| {
        folder
            .path()
            .join(format!("{stem}.{}", suffix::SAVED_FILES))
    });
    if let Some(attempt) = &mut turn.attempt {
        attempt.counts = undoing.counts;
    }
    Ok(RolledBack {
        store: turn.job.name.clone(),
        undone: migration.clone(),
        conflicts: undoing.conflicts,
        left: undoing.left,
        saved: undoing.saves.finish()?.or(saved_files),
    })
}

fn open_originals(folder: &PrivateFolder, migration: &Attempt) -> Result<Reader> {
    let name = format!("{}.{}", migration.stem(), suffix::ORIGINALS);
    let file = folder.open()?.map(|folder| found(folder.open(name)));
    let file = file.transpose().cannot("open the originals")?.flatten();
    Reader::new(file.ok_or_else(|| pruned(migration))?.into_std())
}

fn keys_renumbered(conflicts: &Conflicts) -> Error {
    Error::refused(format!(
        "these rows differ from what the run left: {conflicts}. The table has no primary key, \
         and VACUUM may have renumbered it since, so originals could land in the wrong rows; \
         not even `--force` allows that. Restore a backup instead"
    ))
}

struct Undoing<'a> {
    store: &'a mut dyn Store,
    migration: &'a Attempt,
    kind: RecordKind,
    force: bool,
    matcher: Matcher,
    conflicts: Conflicts,
    left: Conflicts,
    saves: Log,
    /// Changes that the store rejected.
    retries: Vec<Changes>,
    counts: Counts,
}

impl Undoing<'_> {
    fn may_write(&self) -> bool {
        self.force || self.conflicts.count == 0
    }

    /// Returns how many records were read, or nothing at the end.
    fn restore_batch(&mut self) -> Result<Option<u64>> {
        let mut batch = Batch::new(FULL_RECORDS, LARGEST_RECORD);
        self.store.read(&mut batch)?;
        if batch.is_end() {
            return Ok(None);
        }
        if let Some((index, fault)) = batch.faults.first() {
            return Err(Error::storage(format!(
                "{}: {fault}",
                batch.record(*index).key
            )));
        }
        let mut outcomes = Outcomes::default();
        outcomes.reset(&batch, 0);
        for place in 0..batch.len() {
            self.decide(batch.record(place), place, &mut outcomes)?;
        }
        let records = batch.len() as u64;
        if self.may_write() && self.kind != RecordKind::Line {
            let batch = Arc::new(batch);
            let changes = Changes { batch, outcomes };
            for (place, _) in self.write(&changes)? {
                self.retries.push(changes.only(place));
            }
        }
        Ok(Some(records))
    }

    fn decide(&mut self, record: Record, place: usize, outcomes: &mut Outcomes) -> Result<()> {
        let now = digest(record.body);
        let (conflict, undone) = match self.matcher.find(record.key, now)? {
            Match::At(position) => {
                let original = self.matcher.get(position)?;
                let changed = original.fate == Fate::Changed;
                if changed && self.kind == RecordKind::Value {
                    outcomes.replace_tagged(place, original.body, original.tag);
                }
                self.counts.changed += u64::from(changed);
                self.counts.unchanged += u64::from(!changed);
                ((original.digest != now).then_some("edited"), changed)
            }
            Match::Skipped => (Some("edited"), false),
            Match::None if self.kind == RecordKind::Line => {
                (Some("added or edited"), self.migration.counts.written() > 0)
            }
            Match::None => {
                outcomes.states[place] = State::Dropped;
                self.counts.dropped += 1;
                (Some("added"), true)
            }
        };
        let Some(conflict) = conflict else {
            return Ok(());
        };
        self.note(record.key, conflict, undone);
        if undone && self.force && self.kind == RecordKind::Value {
            self.saves.add(&match str::from_utf8(record.body) {
                Ok(text) => json!({ "key": record.key, "was": conflict, "record": text }),
                Err(_) => {
                    json!({ "key": record.key, "was": conflict, "record_hex": hex(record.body) })
                }
            })?;
        }
        Ok(())
    }

    fn note(&mut self, key: &str, conflict: &'static str, undone: bool) {
        self.conflicts.add(key, conflict);
        if !undone {
            self.left.add(key, conflict);
        }
    }

    /// Returns what the store rejected.
    fn write(&mut self, changes: &Changes) -> Result<Vec<(usize, String)>> {
        let mut receipt = Receipt::default();
        if changes.iter().any(|(_, change)| change != Change::Keep) {
            self.store.write(changes, &mut receipt)?;
        }
        for (place, remains) in receipt.remains {
            let row = serde_json::from_str(&remains).unwrap_or(json!(remains));
            (self.saves).add(&json!({ "key": changes.record(place).key, "row": row }))?;
        }
        Ok(receipt.rejected)
    }

    fn find_deleted(&mut self) -> Result<()> {
        for position in self.matcher.unmatched()? {
            let original = self.matcher.get(position)?;
            let key = String::from_utf8_lossy(original.key).into_owned();
            let changed = original.fate == Fate::Changed;
            match self.kind {
                RecordKind::Line => self.note(&key, "deleted", self.migration.counts.written() > 0),
                RecordKind::File => self.note(&key, "deleted", changed),
                // The rest of its row went with it.
                RecordKind::Value => self.note(&key, "deleted", false),
            }
        }
        Ok(())
    }

    /// Returns whether the store will save files that were changed since.
    fn restore_rest(&mut self) -> Result<bool> {
        // A unique value that one row gave up may have been taken by a later one. Backwards is
        // the order in which each is free again.
        while let Some(changes) = self.retries.pop() {
            if let Some((_, cause)) = self.write(&changes)?.pop() {
                let key = changes.record(0).key;
                return Err(Error::storage(format!("cannot restore {key}: {cause}")));
            }
        }
        for position in std::mem::take(&mut self.matcher.dropped) {
            let original = self.matcher.get(position)?;
            let [key, remains] = [original.key, original.body].map(String::from_utf8_lossy);
            self.store.reinsert(&key, &remains)?;
        }
        self.counts.changed += self.migration.counts.dropped;
        if self.kind == RecordKind::Value {
            return Ok(false);
        }
        let changed_since = self.store.restore_files(self.migration)?;
        if changed_since && self.conflicts.count == 0 {
            self.conflicts
                .add(&self.store.name(), "its order or layout changed");
        }
        Ok(changed_since || self.counts.dropped > 0)
    }
}
