//! Spreads batches over threads, and hands back their results in order.
//!
//! The calling thread reads and writes, since a database connection is one thread's. What is in
//! flight is bounded in bytes: a worker with a result to deliver waits for its turn.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use crate::batch::{Batch, FULL_RECORDS};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Result};

/// Batches start small and grow, so that a few slow records are shared out too.
const FIRST_BATCH_RECORDS: usize = 16;

/// Reading pauses at this much, which only very large records reach.
const BYTES_IN_FLIGHT: usize = 128 << 20;

/// Wasm takes its stack from the thread's.
const WORKER_STACK: usize = 4 << 20;

/// The calling thread's part.
pub trait Ends<T> {
    fn read(&mut self, batch: &mut Batch) -> Result<()>;
    fn accept(&mut self, result: T) -> Result<ControlFlow<()>>;
}

/// Takes one of a batch's results, and says whether more are wanted.
pub type Deliver<'a, T> = &'a mut dyn FnMut(Result<T>) -> ControlFlow<()>;

pub struct Pipeline<'a> {
    pub threads: usize,
    pub record_bytes: usize,
    pub cancellation: &'a Cancellation,
}

type Job<T> = (Batch, Sender<Result<T>>);

impl Pipeline<'_> {
    /// `new_worker` runs once on each thread, and its result on each batch that the thread gets.
    pub fn run<T: Send, W: FnMut(Batch, Deliver<T>)>(
        &self,
        ends: &mut impl Ends<T>,
        new_worker: impl Fn() -> W + Sync,
    ) -> Result<()> {
        let (jobs, queue) = unbounded::<Job<T>>();
        let work = || {
            let mut worker = new_worker();
            for (batch, results) in &queue {
                worker(batch, &mut |result| match results.send(result) {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => ControlFlow::Break(()),
                });
            }
        };
        thread::scope(|scope| {
            let mut started = 0;
            let fed = self.feed(ends, |job| {
                if started < self.threads {
                    let builder = thread::Builder::new().name("upcaster-worker".into());
                    (builder.stack_size(WORKER_STACK).spawn_scoped(scope, work))
                        .cannot("start a thread")?;
                    started += 1;
                }
                let _ = jobs.send(job);
                Ok(())
            });
            drop(jobs);
            queue.try_iter().for_each(drop);
            fed
        })
    }

    fn feed<T>(
        &self,
        ends: &mut impl Ends<T>,
        mut submit: impl FnMut(Job<T>) -> Result<()>,
    ) -> Result<()> {
        let mut in_flight = VecDeque::<(usize, Receiver<Result<T>>)>::new();
        let mut bytes = 0;
        let mut capacity = FIRST_BATCH_RECORDS;
        let mut more = true;
        loop {
            self.cancellation.check()?;
            if more && in_flight.len() < 4 * self.threads + 2 && bytes < BYTES_IN_FLIGHT {
                let mut batch = Batch::new(capacity, self.record_bytes);
                ends.read(&mut batch)?;
                more = !batch.is_end();
                if more {
                    capacity = (capacity + capacity / 2).min(FULL_RECORDS);
                    let (sender, results) = bounded(1);
                    bytes += batch.size();
                    in_flight.push_back((batch.size(), results));
                    submit((batch, sender))?;
                }
                continue;
            }
            let Some((size, results)) = in_flight.pop_front() else {
                return Ok(());
            };
            for result in results {
                if ends.accept(result?)?.is_break() {
                    return Ok(());
                }
            }
            bytes -= size;
        }
    }
}
