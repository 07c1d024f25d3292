//! What a run did, or would have done.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::batch::{Changes, State};
use crate::manifest::Step;
use crate::text::{Count, Printable, list};
use crate::version::Version;

/// The outcome of a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether it was only a rehearsal.
    pub dry_run: bool,
    /// The stores that had something to do.
    pub stores: Vec<StoreReport>,
}

impl Report {
    pub(crate) fn of(store: StoreReport) -> Self {
        Self {
            dry_run: false,
            stores: vec![store],
        }
    }

    /// The counts of all stores together.
    pub fn counts(&self) -> Counts {
        let sum = |count: fn(&Counts) -> u64| self.stores.iter().map(|s| count(&s.counts)).sum();
        Counts {
            changed: sum(|counts| counts.changed),
            unchanged: sum(|counts| counts.unchanged),
            dropped: sum(|counts| counts.dropped),
            failed: sum(|counts| counts.failed),
            lossy: sum(|counts| counts.lossy),
            skipped: sum(|counts| counts.skipped),
        }
    }
}

/// What a run did to one store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoreReport {
    /// The store's name.
    pub store: String,
    /// The domain of its records.
    pub domain: String,
    /// The version that they were taken to.
    pub target: Version,
    /// How many records met each fate.
    pub counts: Counts,
    /// The first ten failures. The report file has all.
    pub failures: Vec<Failure>,
    /// The commonest ten kinds of loss. The report file has all.
    pub losses: Vec<LossCount>,
    /// The steps that had less to do than one might think.
    pub steps: Vec<StepReport>,
    /// The first ten things that steps printed.
    pub printed: Vec<Printed>,
    /// A few changed records, in a dry run.
    pub samples: Vec<Sample>,
    /// A private JSON Lines file with every failure and loss, if there were any.
    #[serde(serialize_with = "lossy_path")]
    pub report_file: Option<PathBuf>,
    /// Whether repeated time-outs ended the run before every record was tried.
    pub partial: bool,
    /// How long the records took.
    pub seconds: f64,
}

/// Why a step did nothing to some records, or to any.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The step, such as `player 1 -> 2 config_rename`.
    pub step: String,
    /// The files that it is for.
    pub file: Option<String>,
    /// How often it was skipped, as having been done already.
    pub skipped: u64,
    /// Why else it may have done less than was meant.
    pub shortfall: Option<Shortfall>,
}

/// See [`StepReport::shortfall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shortfall {
    /// None of the files that it is for exists.
    NoFile,
    /// No record had anything for it to change.
    NothingFound,
    /// The stitcher left its `old_pattern` in a file.
    PatternLeft,
}

/// A step that has failed, or that may be why a check has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Suspect {
    /// The step.
    pub step: String,
    /// Its advice.
    pub remedy: Option<String>,
}

impl Suspect {
    pub(crate) fn of(step: &Step) -> Self {
        Self {
            step: step.label(),
            remedy: step.remedy.clone(),
        }
    }
}

/// How many records met each fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Replaced by other bytes.
    pub changed: u64,
    /// Right as they were, and not written.
    pub unchanged: u64,
    /// Deleted by a step.
    pub dropped: u64,
    /// Could not be migrated.
    pub failed: u64,
    /// Those of the changed, unchanged and dropped for which a step reported a loss.
    pub lossy: u64,
    /// Places that hold no record, such as SQL's `NULL`. They are kept.
    pub skipped: u64,
}

impl Counts {
    /// All records, whatever their fate.
    pub fn records(&self) -> u64 {
        self.written() + self.unchanged + self.failed
    }

    pub(crate) fn add(&mut self, changes: &Changes) {
        let outcomes = &changes.outcomes;
        self.skipped += changes.skipped().len() as u64;
        for state in &outcomes.states {
            *match state {
                State::Unchanged => &mut self.unchanged,
                State::Replaced { .. } => &mut self.changed,
                State::Dropped => &mut self.dropped,
                State::Failed => &mut self.failed,
            } += 1;
        }
        self.lossy += outcomes.losses.chunk_by(|a, b| a.0 == b.0).count() as u64;
    }

    pub(crate) fn written(&self) -> u64 {
        self.changed + self.dropped
    }
}

/// Such as `2,500 changed, 0 unchanged, 3 lossy`.
impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let always = [(self.changed, "changed"), (self.unchanged, "unchanged")];
        let if_any = [
            (self.dropped, "dropped"),
            (self.failed, "failed"),
            (self.lossy, "lossy"),
            (self.skipped, "NULL"),
        ];
        let shown = (always.iter()).chain(if_any.iter().filter(|(count, _)| *count > 0));
        let shown = shown.map(|(count, fate)| format!("{} {fate}", Count(*count, "")));
        f.write_str(&list(shown))
    }
}

/// Why one record could not be migrated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The record: its primary key, its line or its file.
    pub key: String,
    /// The step that was running, such as `player 1 -> 2`.
    pub step: Option<String>,
    /// The sort of failure.
    pub kind: FailureKind,
    /// What happened.
    pub cause: String,
    /// The step's advice.
    pub remedy: Option<String>,
}

/// One line, safe to print.
impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.key.is_empty() {
            write!(f, "{}: ", Printable(&self.key))?;
        }
        if let Some(step) = &self.step {
            write!(f, "step {}: ", Printable(step))?;
        }
        write!(f, "{}", Printable(&self.cause))
    }
}

/// The sorts of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The step returned an error.
    Error,
    /// The step crashed.
    Trap,
    /// The step ran out of time.
    Timeout,
    /// The step ran out of memory.
    Memory,
    /// The record or its result is too large, or not of the size that the step declares.
    Size,
    /// The record or its result breaks the step's schema.
    Schema,
    /// The record's version cannot be read or written.
    Version,
    /// The store cannot read the record, or would not hold the result as it is.
    Store,
}

/// A value that a step lost, or replaced by a guess.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// The step that reported it.
    pub step: String,
    /// The step's words.
    pub message: String,
}

/// What a step printed while it worked on one record.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Printed {
    /// The record.
    pub key: String,
    /// The text, cut short if it is long.
    pub text: String,
}

/// How often one kind of loss was reported. A step's losses that differ only in their numbers are
/// of one kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LossCount {
    /// The loss, with `N` for each number that varies.
    #[serde(flatten)]
    pub loss: Loss,
    /// The number of times.
    pub count: u64,
}

/// One record before and after, as text or else as lines of hex. Long ones are cut short.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// The record's key.
    pub key: String,
    /// As it is.
    pub old: String,
    /// As it would be. Empty if it would be dropped.
    pub new: String,
}

/// The records that were written after a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Conflicts {
    /// How many there are.
    pub count: u64,
    /// The first ten, each as its key and what happened, such as `edited`, `added` or `deleted`.
    pub first: Vec<(String, &'static str)>,
}

impl Conflicts {
    pub(crate) fn add(&mut self, key: &str, what: &'static str) {
        self.count += 1;
        if self.first.len() < SHOWN {
            self.first.push((key.to_owned(), what));
        }
    }
}

impl Display for Conflicts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let named = self.first.iter();
        let named = named.map(|(key, what)| format!("{} ({what})", Printable(key)));
        f.write_str(&list(named))?;
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(f, " and {} more", Count(more, "")),
        }
    }
}

/// What a rollback did to one store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RolledBack {
    /// The store's name.
    pub store: String,
    /// The history entry that was undone.
    pub undone: crate::Attempt,
    /// The later writes that `force` overrode.
    pub conflicts: Conflicts,
    /// Those among them that could not be put back, and stay as they are.
    pub left: Conflicts,
    /// Where the overwritten and removed records were saved.
    #[serde(serialize_with = "lossy_path")]
    pub saved: Option<PathBuf>,
    /// Where the store itself keeps them, if it does. `saved` is then a temporary copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_in_store: Option<String>,
}

/// How many failures, losses or conflicts a summary names.
pub(crate) const SHOWN: usize = 10;

/// serde refuses a path that is not UTF-8.
fn lossy_path<S: serde::Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    let text = path.as_ref().map(|path| path.to_string_lossy());
    text.serialize(out)
}
