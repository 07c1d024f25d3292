//! Adds up what becomes of a store's records. Failures and losses stream to the report file.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Instant;

use serde_json::json;

use super::log::Log;
use super::losses::Losses;
use crate::batch::{Change, Changes, Met};
use crate::error::Result;
use crate::manifest::{Action, Step};
use crate::registry::Registry;
use crate::report::{Counts, FailureKind, SHOWN, Sample, Shortfall, StepReport, StoreReport};
use crate::resolve::StepId;
use crate::store::Performed;
use crate::text::{hex, side_by_side};
use crate::version::Version;

/// Each time-out costs the whole limit, so this many end the run.
pub const MOST_TIMEOUTS: u32 = 10;

const DUMPED_BYTES: usize = 64;
const SAMPLES: usize = 3;

pub struct Tally {
    report: StoreReport,
    log: Log,
    losses: Losses,
    /// For some steps: how often they were skipped, and why else they may have done too little.
    steps: BTreeMap<StepId, (u64, Option<Shortfall>)>,
    edits: Vec<StepId>,
    timeouts: u32,
    repeated: u64,
    /// Present once later passes have begun, which meet again all that needs nothing.
    first_pass: Option<Counts>,
    sampling: bool,
    start: Instant,
}

impl Tally {
    pub fn new(store: &str, domain: &str, target: &Version, log: Log, sampling: bool) -> Self {
        let report = StoreReport {
            store: store.to_owned(),
            domain: domain.to_owned(),
            target: target.clone(),
            counts: Counts::default(),
            failures: Vec::new(),
            losses: Vec::new(),
            steps: Vec::new(),
            printed: Vec::new(),
            samples: Vec::new(),
            report_file: None,
            partial: false,
            seconds: 0.0,
        };
        Self {
            report,
            log,
            losses: Losses::default(),
            steps: BTreeMap::new(),
            edits: Vec::new(),
            timeouts: 0,
            repeated: 0,
            first_pass: None,
            sampling,
            start: Instant::now(),
        }
    }

    pub fn counts(&self) -> Counts {
        let mut counts = self.report.counts;
        (counts.unchanged, counts.skipped) = match self.first_pass {
            Some(first) => (first.unchanged, first.skipped),
            None => (
                counts.unchanged.saturating_sub(self.repeated),
                counts.skipped,
            ),
        };
        counts
    }

    /// From now on, only the records that are written or that fail add to the counts.
    pub fn end_first_pass(&mut self) {
        self.first_pass = Some(self.counts());
    }

    pub fn counts_mut(&mut self) -> &mut Counts {
        &mut self.report.counts
    }

    /// Some records are added as unchanged, and will be added again with their real fate.
    pub fn expect_again(&mut self, records: usize) {
        self.repeated += records as u64;
    }

    /// Forgets the records that another pass will count again.
    pub fn begin_pass(&mut self) {
        let counts = &mut self.report.counts;
        (counts.changed, counts.unchanged, counts.skipped) = (0, 0, 0);
    }

    /// So that the step is reported if it meets no file that it is for, or nothing to edit.
    pub fn expect(&mut self, id: StepId, step: &Step, is_folder: bool) {
        let is_edit = matches!(step.action, Action::Edit(_));
        let no_file = (is_folder && step.picks_files()).then_some(Shortfall::NoFile);
        self.steps.insert(
            id,
            (0, no_file.or(is_edit.then_some(Shortfall::NothingFound))),
        );
        self.edits.extend(is_edit.then_some(id));
    }

    pub fn add_operation(&mut self, step: StepId, performed: Performed) {
        let shortfall = match performed {
            Performed::Unmatched => Some(Shortfall::NoFile),
            Performed::Unfinished => Some(Shortfall::PatternLeft),
            Performed::Done | Performed::Skipped => None,
        };
        (self.steps).insert(
            step,
            (u64::from(performed == Performed::Skipped), shortfall),
        );
    }

    pub fn add(&mut self, changes: &Changes) -> Result<ControlFlow<()>> {
        self.add_without_samples(changes)?;
        if self.sampling {
            self.sample(changes);
        }
        Ok(self.flow())
    }

    pub fn add_without_samples(&mut self, changes: &Changes) -> Result<()> {
        let outcomes = &changes.outcomes;
        (outcomes.skips.iter()).for_each(|(_, step)| self.steps.entry(*step).or_default().0 += 1);
        for (step, met) in &outcomes.matched {
            let shortfall = &mut self.steps.entry(*step).or_default().1;
            let is_edit = self.edits.contains(step);
            *shortfall =
                shortfall.and((*met == Met::File && is_edit).then_some(Shortfall::NothingFound));
        }
        self.report.counts.add(changes);
        for (place, failure) in &outcomes.failures {
            let body = changes.record(*place).body;
            let mut line = json!(failure);
            line["first_bytes"] = hex(&body[..body.len().min(DUMPED_BYTES)]).into();
            self.log.add(&line)?;
            self.timeouts += u32::from(failure.kind == FailureKind::Timeout);
            if self.report.failures.len() < SHOWN {
                self.report.failures.push(failure.clone());
            }
        }
        for (place, loss) in &outcomes.losses {
            let key = changes.key(*place);
            (self.log).add(&json!({ "key": key, "step": loss.step, "loss": loss.message }))?;
            self.losses.add(loss);
        }
        let room = SHOWN - self.report.printed.len();
        (self.report.printed).extend(
            outcomes
                .printed
                .iter()
                .take(room)
                .map(|(_, printed)| printed.clone()),
        );
        self.report.partial = self.timeouts >= MOST_TIMEOUTS;
        Ok(())
    }

    /// Whether the run is to go on.
    pub fn flow(&self) -> ControlFlow<()> {
        match self.report.partial {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn sample(&mut self, changes: &Changes) {
        let samples = changes
            .iter()
            .enumerate()
            .filter_map(|(place, (record, change))| {
                let new: &[u8] = match change {
                    Change::Keep => return None,
                    Change::Replace { body, .. } => body,
                    Change::Drop => b"",
                };
                let [old, new] = side_by_side(record.body, new);
                Some(Sample {
                    key: changes.key(place).into_owned(),
                    old,
                    new,
                })
            });
        let room = SAMPLES - self.report.samples.len();
        self.report.samples.extend(samples.take(room));
    }

    pub fn finish(mut self, registry: &Registry) -> Result<StoreReport> {
        let notable = self
            .steps
            .iter()
            .filter(|(_, (skipped, shortfall))| *skipped > 0 || shortfall.is_some());
        let notable = notable.map(|(&id, &(skipped, shortfall))| StepReport {
            step: registry.step(id).label(),
            file: registry.step(id).file().map(str::to_owned),
            skipped,
            shortfall: shortfall.filter(|_| skipped == 0),
        });
        self.report.steps = notable.collect();
        self.report.counts = self.counts();
        self.report.losses = self.losses.commonest();
        self.report.report_file = self.log.finish()?;
        self.report.seconds = self.start.elapsed().as_secs_f64();
        Ok(self.report)
    }
}
