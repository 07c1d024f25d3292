//! Choosing the run to undo, and undoing it in every store together.

use super::commit::conclude;
use super::undo::undo;
use super::{Job, Turn};
use crate::error::{Error, Result};
use crate::history::{Attempt, RunId, in_effect};
use crate::migrator::Migrator;
use crate::report::RolledBack;
use crate::store::Access;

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
                let problem = format!(
                    "run {number} kept no originals, so it cannot be rolled back; restore a backup instead"
                );
                return Err(Error::refused(problem).in_store(&job.name));
            }
        }
        Ok(entries)
    }

    /// Undoes a run that [`Migrator::last_run`] returned for these jobs. Needs no plugin.
    ///
    /// Refuses if any record was written since, unless `force` is set. Whatever a forced
    /// rollback overwrites or removes is saved first.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// let jobs = &mut [Job::new("player", &mut players)];
    /// migrator.run(jobs, Mode::Commit)?;
    ///
    /// let run = migrator.last_run(jobs)?;
    /// migrator.rollback(jobs, &run, false)?;
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
        // Last first, since a row that one store dropped may hold another's record.
        let mut last_first = turns.iter_mut().rev().zip(run.iter().flatten().rev());
        let prepared = last_first.try_for_each(|(turn, migration)| {
            results.insert(0, turn.within(|turn| undo(turn, &id, migration, force))?);
            Ok(())
        });
        conclude(&mut turns, prepared)?;
        Ok(results)
    }
}
