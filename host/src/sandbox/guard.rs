//! Holds one instance to the limits on time and memory.

use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use wasmtime::component::WasmList;
use wasmtime::{Engine, ResourceLimiter, Store, StoreHookState, UpdateDeadline};

use super::call::{Fault, word};
use super::rewrite::layout::{ADDED_MEMORY_MAX_PAGES, PAGE, batch};
use super::wasi::World;
use crate::cancel::Cancellation;
use crate::limits::{Bytes, Limits};
use crate::report::FailureKind;

const TICK: Duration = Duration::from_millis(10);

/// No gap between two ticks counts for more, so a suspended process does not time out on waking.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// Starting an interpreter may take longer than a strict limit on records.
const LEAST_START_TIME: Duration = Duration::from_secs(10);

const MOST_TABLE_ELEMENTS: usize = 1_000_000;
const MOST_MEMORIES: usize = 16;

/// Advances the engine's epoch, which makes running guests call [`on_tick`].
#[derive(Clone)]
pub struct Clock(SyncSender<()>);

impl Clock {
    /// The thread ticks quickly only while guests answer, and ends with the last clone.
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let (sender, requests) = sync_channel(1);
        let tick = move || {
            while requests.recv_timeout(LONGEST_GAP) != Err(RecvTimeoutError::Disconnected) {
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let name = "upcaster-clock".to_owned();
        thread::Builder::new().name(name).spawn(tick)?;
        Ok(Self(sender))
    }

    fn request_tick(&self) {
        // A full queue means that a tick is on its way.
        let _ = self.0.try_send(());
    }
}

/// The error with which a guest is stopped when the run is cancelled.
#[derive(Debug)]
pub struct Cancelled;

impl std::fmt::Display for Cancelled {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}

pub struct Guard {
    pub limits: Limits,
    /// The driver's view of its batch memory, which says which record is running.
    pub window: Option<WasmList<u8>>,
    pub world: World,
    clock: Clock,
    cancellation: Cancellation,
    rewritten: bool,
    memory: usize,
    table_elements: usize,
    /// How many calls to a step have begun; none while the instance starts.
    calls: u64,
    watch: Option<Watch>,
}

/// How long one record has been seen running.
struct Watch {
    record: (u64, usize),
    last_seen: Instant,
    spent: Duration,
}

impl Guard {
    pub fn store(sandbox: &super::Sandbox, rewritten: bool, world: World) -> Store<Self> {
        let guard = Self {
            limits: sandbox.limits,
            window: None,
            world,
            clock: sandbox.clock.clone(),
            cancellation: sandbox.cancellation.clone(),
            rewritten,
            memory: 0,
            table_elements: 0,
            calls: 0,
            watch: None,
        };
        let mut store = Store::new(&sandbox.engine, guard);
        store.limiter(|guard| guard);
        store.epoch_deadline_callback(on_tick);
        store.set_epoch_deadline(1);
        sandbox.clock.request_tick();
        store
    }

    pub fn begin_call(&mut self) {
        self.calls += 1;
        self.world.begin_step();
    }

    pub fn memory_pages(&self) -> usize {
        (self.limits.memory / PAGE).min(ADDED_MEMORY_MAX_PAGES as usize)
    }

    fn time_spent_on(&mut self, index: usize) -> Duration {
        let record = (self.calls, index);
        let now = Instant::now();
        let spent = match &self.watch {
            Some(watch) if watch.record == record => {
                watch.spent + (now - watch.last_seen).min(LONGEST_GAP)
            }
            _ => Duration::ZERO,
        };
        self.watch = Some(Watch {
            record,
            last_seen: now,
            spent,
        });
        spent
    }
}

fn on_tick(mut store: StoreHookState<Guard>) -> wasmtime::Result<UpdateDeadline> {
    let window = store.data().window.as_ref();
    let index = window.map_or(0, |w| word(w.as_le_slice(&store), batch::FINISHED));
    let guard = store.data_mut();
    if guard.cancellation.is_cancelled() {
        return Err(Cancelled.into());
    }
    let limit = match guard.calls {
        0 => guard.limits.record_time.max(LEAST_START_TIME),
        _ => guard.limits.record_time,
    };
    if guard.time_spent_on(index) >= limit {
        let seconds = limit.as_secs_f64();
        let cause = format!("it ran for more than {seconds} s (`limits.record_seconds`)");
        return Err(Fault::new(FailureKind::Timeout, cause).into());
    }
    guard.clock.request_tick();
    Ok(UpdateDeadline::Continue(1))
}

/// Passing a limit traps. A refusal that the guest could observe would let it carry on with
/// a result that depends on the settings.
impl ResourceLimiter for Guard {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let added_memory = (ADDED_MEMORY_MAX_PAGES as usize).checked_mul(PAGE);
        if self.rewritten && maximum == added_memory {
            return Ok(true);
        }
        // The plugin's own maximum is its own affair. 4 GiB is what an undeclared one reads as.
        if maximum.is_some_and(|maximum| desired > maximum && maximum < u32::MAX as usize) {
            return Ok(false);
        }
        self.memory = self.memory.saturating_add(desired - current);
        if self.memory > self.memory_pages() * PAGE {
            let limit = Bytes(self.limits.memory);
            let cause = format!("it needed more than {limit} of memory (`limits.memory`)");
            return Err(Fault::new(FailureKind::Memory, cause).into());
        }
        Ok(true)
    }

    /// The system's refusal is no more the guest's to handle than a limit is.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        let cause = format!("the system gave it no more memory: {error}");
        Err(Fault::new(FailureKind::Memory, cause).into())
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > MOST_TABLE_ELEMENTS {
            let cause = format!("it needed more than {MOST_TABLE_ELEMENTS} table elements");
            return Err(Fault::new(FailureKind::Memory, cause).into());
        }
        Ok(true)
    }

    fn memories(&self) -> usize {
        MOST_MEMORIES
    }
}
