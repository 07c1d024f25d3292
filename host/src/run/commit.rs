//! The end of every operation: commit to all stores, or record why not.

use super::{Turn, retention};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{Attempt, next_number};
use crate::store::Access;

/// Commits what the turns have staged if `prepared` is no error, and otherwise records it.
pub fn conclude(turns: &mut [Turn], prepared: Result<()>) -> Result<()> {
    if let Err(error) = prepared.and_then(|()| stage(turns)) {
        end_all(turns);
        turns
            .iter_mut()
            .for_each(|turn| turn.record_failure(&error));
        return Err(error);
    }
    for place in 0..turns.len() {
        if turns[place].attempt.is_some()
            && let Err(error) = turns[place].within(|turn| turn.store().commit())
        {
            return Err(after_failed_commit(turns, place, error));
        }
    }
    turns.iter_mut().for_each(Turn::tidy);
    Ok(())
}

fn stage(turns: &mut [Turn]) -> Result<()> {
    for turn in turns.iter_mut() {
        turn.within(|turn| match &mut turn.attempt {
            Some(attempt) => {
                attempt.key_epoch = turn.job.store.key_epoch()?;
                retention::tidy_vault(turn.job, &turn.history, attempt)?;
                turn.job.store.stage(attempt, turn.stamp.as_ref())
            }
            None => Ok(()),
        })?;
    }
    // The last moment at which stopping changes nothing.
    (turns.iter()).try_for_each(|turn| turn.opening.cancellation.check())
}

fn end_all(turns: &mut [Turn]) {
    turns.iter_mut().for_each(Turn::end);
}

/// A commit that reports an error may have happened all the same, and one store's commit may
/// have carried another's, so each store is asked.
fn after_failed_commit(turns: &mut [Turn], failed: usize, mut cause: Error) -> Error {
    end_all(turns);
    let mut committed = Vec::new();
    for (place, turn) in turns.iter_mut().enumerate() {
        let Some(attempt) = turn.attempt.clone() else {
            continue;
        };
        let mut in_history = || {
            turn.again(Access::Read, |store| {
                Ok(store.history()?.contains(&attempt))
            })
        };
        let happened = place < failed
            || in_history().unwrap_or_else(|error| {
                // Recovery ran, and has more to say than the first error.
                if error.is_refusal() && place == failed {
                    cause = error;
                }
                place == failed
            });
        if happened {
            committed.push(turn.job.name.clone());
        } else {
            turn.record_failure(&cause);
        }
    }
    match committed.is_empty() {
        true => cause,
        false => ErrorKind::PartlyDone { committed, cause }.into(),
    }
}

impl Turn<'_, '_> {
    /// If this fails too, the first error is still the one to report.
    pub(super) fn record_failure(&mut self, error: &Error) {
        let Some(attempt) = self.attempt.take().filter(|_| !error.is_refusal()) else {
            return;
        };
        let _ = self.again(Access::Write, |store| {
            let number = next_number(&store.history()?);
            let failed = Attempt {
                number,
                failure: Some(error.to_string()),
                diagnosis: error.diagnosis(),
                reversible: false,
                ..attempt
            };
            store.stage(&failed, None)?;
            store.commit()?;
            (store.private_folder().iter())
                .try_for_each(|folder| retention::tidy_reports(folder, number))
        });
    }

    /// Follows a turn's last commit, which stands whether or not old originals can be deleted.
    pub(super) fn tidy(&mut self) {
        let Some(attempt) = self.attempt.take() else {
            return;
        };
        let Attempt { action, counts, .. } = &attempt;
        tracing::info!(store = self.job.name, ?action, ?counts, "committed");
        if let Some(folder) = self.job.store.private_folder() {
            self.history.push(attempt);
            let _ = retention::tidy(&folder, &self.history, self.job.keep);
        }
    }
}
