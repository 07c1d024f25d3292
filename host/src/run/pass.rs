//! One pass over a store's records: read, run the steps, write, and keep the originals.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::images;
use super::normal::normalise;
use super::snapshot::Snapshot;
use super::tally::Tally;
use crate::batch::{Batch, Changes, Outcomes, State};
use crate::engine::{Engine, Origin, Task};
use crate::error::Result;
use crate::migrator::Migrator;
use crate::originals::{Block, Writer};
use crate::pipeline::{Deliver, Ends};
use crate::plan::StorePlan;
use crate::progress::Progress;
use crate::store::{Receipt, RecordKind, Store};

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
        // A record that fails stays as it is.
        let stored = |place| match outcomes.states[place] {
            State::Failed => Some(batch.body(outcomes.first + place)),
            _ => outcomes.body(batch, place),
        };
        let highest = |place| (task.course.highest_in(migrated, stored(place)?)).ok()?;
        changes.outcomes.generations = (0..outcomes.states.len()).map(highest).collect();
    }
    changes
}

/// The store's own part of one pass over its records.
pub(super) struct Pass<'a> {
    pub migrator: &'a Migrator,
    pub store: &'a mut dyn Store,
    pub plan: &'a StorePlan,
    pub tally: Tally,
    pub originals: Option<Writer>,
    /// Present if the store is a table, and the run has SQL steps.
    pub snapshot: Option<Snapshot>,
    pub keeps_claims: bool,
}

type Piece = (Changes, Option<Block>);

impl Pass<'_> {
    pub fn run(&mut self, task: Task) -> Result<()> {
        let (migrator, kind, keeps_claims) = (self.migrator, task.kind, self.keeps_claims);
        self.tally.begin_pass();
        // Digests of such small records would outweigh them. The file's own hash serves.
        let digests =
            self.originals.is_some() && kind != RecordKind::Fixed && !images::has_rows(self.store);
        let normaliser = self.store.normaliser();
        self.tell_progress();
        migrator.pipeline().run(self, || {
            let mut engine = Engine::new(&migrator.registry);
            let mut buffer = Vec::new();
            move |batch: Batch, deliver: Deliver<Piece>| {
                migrate_batch(&mut engine, task, batch, deliver, |changes| {
                    let changes = normalise(changes, normaliser);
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
        self.migrator.observer().tell(Progress::Records {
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
            originals.spill(self.store)?;
        }
        self.tell_progress();
        Ok(flow)
    }
}
