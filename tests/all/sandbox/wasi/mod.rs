//! Components that import WASI reach nothing, and are not failed for what their runtime does.

mod rules;
mod stock;

use upcaster::{Fate, Migrator};

use super::guest::DOMAIN;

const DEPENDS: &str = "its result depends on the clock or on randomness; pass the value in";
const NO_CLOCK: &str = "a step has no clock; pass the value in the run's `parameters`";
const NO_DICE: &str = "a step has no randomness; pass the value in the run's `parameters`";

/// The new record, or the cause of the failure.
fn outcome(migrator: &Migrator, record: &[u8]) -> Result<Vec<u8>, String> {
    let mut outcome = None;
    let note = |fate: Fate| {
        outcome = Some(match fate {
            Fate::Migrated(bytes, _) => Ok(bytes.to_vec()),
            Fate::Failed(failure) => Err(failure.cause.clone()),
            Fate::Dropped(_) => panic!("dropped"),
        });
    };
    (migrator.upcast_each(DOMAIN, 1, [("key", record)], note)).unwrap();
    outcome.unwrap()
}

#[track_caller]
fn fails(migrator: &Migrator, record: impl AsRef<[u8]>, cause: &str) {
    let (outcome, record) = (outcome(migrator, record.as_ref()), record.as_ref());
    assert!(
        outcome.as_ref().is_err_and(|found| found.contains(cause)),
        "{}: {outcome:?} lacks {cause:?}",
        record.escape_ascii()
    );
}
