//! Takes one store through passes over its records and operations on the whole, in turn.

use std::sync::Arc;

use super::pass::Pass;
use crate::batch::{Batch, Changes, FULL_RECORDS, Outcomes};
use crate::engine::Task;
use crate::error::{Error, ErrorKind, Result};
use crate::history::Stamp;
use crate::legs::{Leg, operation};
use crate::manifest::Step;
use crate::originals::Block;
use crate::report::Suspect;
use crate::store::{Operation, RecordKind};

impl Pass<'_> {
    /// `stamp` is given if the store keeps it among its records.
    pub fn run_legs(&mut self, task: Task, legs: &[Leg], stamp: Option<&Stamp>) -> Result<()> {
        match (legs, stamp) {
            ([], None) => {
                return self.run(Task {
                    hops: Some(&[]),
                    ..task
                });
            }
            ([Leg::Records(hops)], None) => {
                return self.run(Task {
                    hops: Some(hops),
                    ..task
                });
            }
            _ => {}
        }
        // No single pass sees what the run leaves, so the originals get one of their own.
        let originals = self.originals.take();
        let migrator = self.migrator;
        for leg in legs {
            migrator.registry.compiler.settings.cancellation.check()?;
            self.store.rewind()?;
            match leg {
                Leg::Records(hops) => self.run(Task {
                    hops: Some(hops),
                    ..task
                })?,
                Leg::Whole(id, hop) => {
                    let step = migrator.registry.step(*id);
                    if let Some(operation) =
                        operation(&migrator.registry, *id, hop, &migrator.notes)
                    {
                        let performed = self.store.perform(&operation);
                        (self.tally)
                            .add_operation(*id, performed.map_err(|error| blame(error, step))?);
                    }
                }
            }
            if self.tally.counts().failed > 0 {
                return Ok(());
            }
        }
        if let Some(snapshot) = &self.snapshot {
            self.originals = originals;
            return snapshot.conclude(self.store, self.originals.as_mut(), self.tally.counts_mut());
        }
        if let Some(stamp) = stamp {
            self.store.rewind()?;
            self.store.perform(&Operation::Stamp(stamp))?;
        }
        self.originals = originals.filter(|_| task.kind == RecordKind::File);
        self.take_stock()
    }

    /// Counts each record once, and keeps its digest, as the legs have left it.
    fn take_stock(&mut self) -> Result<()> {
        self.store.rewind()?;
        self.tally.begin_pass();
        let settings = &self.migrator.registry.compiler.settings;
        let mut buffer = Vec::new();
        loop {
            settings.cancellation.check()?;
            let mut batch = Batch::new(FULL_RECORDS, settings.limits.record_bytes);
            self.store.read(&mut batch)?;
            if batch.is_end() {
                return Ok(());
            }
            let mut outcomes = Outcomes::default();
            outcomes.reset(&batch, 0);
            for place in 0..batch.len() {
                let record = batch.record(place);
                if self.store.has_written(record) {
                    outcomes.replace_tagged(place, record.body, record.tag);
                }
            }
            let unreadable = batch
                .faults
                .iter()
                .map(|(place, fault)| (*place, fault.cause.clone()));
            let unreadable = unreadable.collect();
            let batch = Arc::new(batch);
            let mut changes = Changes { batch, outcomes };
            changes.reject(unreadable);
            self.tally.add_without_samples(&changes)?;
            if let Some(originals) = &mut self.originals {
                originals.append(&Block::of_changes(&changes, false, &mut buffer))?;
            }
        }
    }
}

/// Makes a store's failure that of the step which asked for the operation.
fn blame(error: Error, step: &Step) -> Error {
    let (problem, output) = match error.kind() {
        ErrorKind::Storage(problem) => (problem.clone(), String::new()),
        ErrorKind::Verification {
            problem, output, ..
        } => (problem.clone(), output.clone()),
        _ => return error,
    };
    let suspect = Suspect::of(step);
    ErrorKind::StepFailed {
        suspect,
        problem,
        output,
    }
    .into()
}
