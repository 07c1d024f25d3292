//! The host's side of the rewind path: feeds the driver and reads its replies.

use wasmtime::Trap;
use wasmtime::component::{TypedFunc, WasmList};

use super::call::{Calls, Fault, Outcome, Reply, Stop, word};
use super::guest::Guest;
use super::rewrite::layout::{CARDS_PER_PAGE_SHIFT, batch, marks, reply};
use super::{DriverExports, Listener, Program, fresh};
use crate::report::FailureKind;

/// How much input goes into the driver at once. A trap means sending the rest of it again.
const CALL_BYTES: usize = 256 << 10;

/// After this many instances in a row were lost to their first record, snapshots stop paying.
const LOSSES_BEFORE_SINGLE_USE: u32 = 2;

#[derive(Default)]
pub struct Rewinder {
    instance: Option<Instance>,
    lost_in_a_row: u32,
}

struct Instance {
    guest: Guest,
    run: TypedFunc<(u32, &'static [u8]), (bool,)>,
    /// The bookkeeping memory.
    marks: WasmList<u8>,
    /// Whether the snapshot holds a made-up time or seed.
    made_up: bool,
}

impl Rewinder {
    pub fn start(&mut self, program: &Program, driver: DriverExports) -> Result<(), Stop> {
        if self.instance.is_none() {
            self.instance = Some(Instance::start(program, driver, true)?);
            self.lost_in_a_row = 0;
        }
        Ok(())
    }

    pub fn run(
        &mut self,
        program: &Program,
        driver: DriverExports,
        step: u32,
        calls: &Calls,
        mut listener: impl Listener,
    ) -> Result<(), Stop> {
        let (mut waiting, mut next) = (calls.frames(), 0);
        while !waiting.0.is_empty() {
            let single_use = self.lost_in_a_row >= LOSSES_BEFORE_SINGLE_USE;
            let instance = match &mut self.instance {
                Some(instance) => instance,
                None => (self.instance).insert(Instance::start(program, driver, !single_use)?),
            };
            let ending =
                instance.call(step, waiting.first(if single_use { 0 } else { CALL_BYTES }));
            // Set aside before any listener runs, so that not even a panic can leave it in use.
            let fit = matches!(ending, Ok(true));
            let spent = self.instance.take_if(|_| !fit || single_use);
            let Some(instance) = spent.as_ref().or(self.instance.as_ref()) else {
                break;
            };

            // A cancellation can come before the driver has cleared the last call's replies.
            let fault = ending
                .err()
                .map(|error| instance.fault(error))
                .transpose()?;
            let window = instance.window();
            let finished = word(window, batch::FINISHED);
            let served = finished + usize::from(fault.is_some());
            self.lost_in_a_row = if fit || served > 1 {
                0
            } else {
                self.lost_in_a_row.saturating_add(1)
            };
            let standing = instance.standing(served);
            let mut replies = &window[batch::REPLIES..];
            let mut losses = Vec::new();
            for index in next..next + finished.min(standing) {
                // The usual reply has a call of its own, for which the listener's code is simpler.
                let flow = if let Some(body) = read_plain_replacement(&mut replies) {
                    let (outcome, losses) = (Outcome::Replaced(body), &[][..]);
                    listener(index, Ok(Reply { outcome, losses }))
                } else if let Some(reply) = read_reply(&mut replies, &mut losses) {
                    listener(index, reply)
                } else {
                    let (record, context) = waiting.clone().nth(index - next).unwrap_or_default();
                    let result = fresh::call(program, step, record, context)?;
                    listener(index, fresh::reply(&result))
                };
                if flow.is_break() {
                    return Ok(());
                }
            }
            let again = waiting.clone().enumerate().skip(standing);
            for (place, (record, context)) in again.take(finished.saturating_sub(standing)) {
                let result = fresh::call(program, step, record, context)?;
                if listener(next + place, fresh::reply(&result)).is_break() {
                    return Ok(());
                }
            }
            waiting.0 = &waiting.0[word(window, batch::CONSUMED)..];
            next += served;
            if let Some(fault) = fault {
                let (record, context) = waiting.next().unwrap_or_default();
                let result = if standing == served || fault.kind == FailureKind::Timeout {
                    Err(fault)
                } else {
                    fresh::call(program, step, record, context)?
                };
                if listener(next - 1, fresh::reply(&result)).is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Instance {
    fn start(program: &Program, driver: DriverExports, snapshot: bool) -> Result<Self, Stop> {
        let mut guest = Guest::prepared(program)?;
        let begin: TypedFunc<(u32, u32, bool), (WasmList<u8>,)> = guest.function(driver.begin)?;
        let run = guest.function(driver.run)?;
        let guard = guest.store.data();
        let (pages, output) = (guard.memory_pages(), guard.limits.record_bytes);
        // These lists are only views, and the driver enforces the limit on output itself.
        guest.store.set_hostcall_fuel(usize::MAX);
        let (window,) = (begin.call(&mut guest.store, (pages as u32, output as u32, snapshot)))
            .map_err(|error| guest.failed_in("reserving its memory", error))?;
        guest.store.data_mut().window = Some(window);
        let (marks,) = (guest.function(driver.marks)?.call(&mut guest.store, ()))
            .map_err(|error| guest.failed_in("starting", error))?;
        guest.limit_lifting();
        let made_up = guest.world().made_up;
        Ok(Self {
            guest,
            run,
            marks,
            made_up,
        })
    }

    /// Returns whether the instance is fit for another record.
    fn call(&mut self, step: u32, frames: &[u8]) -> wasmtime::Result<bool> {
        self.guest.store.data_mut().begin_call();
        let run: TypedFunc<(u32, &[u8]), (bool,)> = self.run;
        Ok(run.call(&mut self.guest.store, (step, frames))?.0)
    }

    /// How many of the results just served stand. The fresh path judges those that WASI had a
    /// part in. A call to it taints, so only the last record can have made one.
    fn standing(&self, served: usize) -> usize {
        match self.made_up {
            true => 0,
            false => served - usize::from(self.guest.world().was_called()),
        }
    }

    /// A write beyond the visible memory is noticed late. A fresh instance would have trapped
    /// there, before whatever else ended the record.
    fn fault(&self, error: wasmtime::Error) -> Result<Fault, Stop> {
        let fault = self.guest.fault(error)?;
        let memory = self.marks.as_le_slice(&self.guest.store);
        let [checked, end, pages] = [marks::LOG_CHECKED, marks::LOG_END, marks::VISIBLE_PAGES]
            .map(|address| word(memory, address as usize));
        let mut cards = (checked..end).step_by(4).map(|entry| word(memory, entry));
        if cards.any(|card| card >> CARDS_PER_PAGE_SHIFT >= pages) {
            let cause = Trap::MemoryOutOfBounds.to_string();
            return Ok(Fault::new(FailureKind::Trap, cause));
        }
        Ok(fault)
    }

    fn window(&self) -> &[u8] {
        let window = self.guest.store.data().window.as_ref();
        window.map_or(&[], |window| window.as_le_slice(&self.guest.store))
    }
}

/// The next reply's record, if it has one and no losses.
#[inline(always)]
fn read_plain_replacement<'w>(replies: &mut &'w [u8]) -> Option<&'w [u8]> {
    let (header, mut rest) = replies.split_at_checked(batch::REPLY_HEADER)?;
    if word(header, 0) != reply::REPLACED as usize || word(header, 8) != 0 {
        return None;
    }
    let body = rest.split_off(..word(header, 4))?;
    *replies = rest;
    Some(body)
}

/// Nothing, if the fresh path must judge the call.
#[inline(always)]
fn read_reply<'a, 'w: 'a>(
    replies: &mut &'w [u8],
    texts: &'a mut Vec<String>,
) -> Option<Result<Reply<'a>, Fault>> {
    let (header, rest) = replies.split_at(batch::REPLY_HEADER);
    let (payload, rest) = rest.split_at(word(header, 4));
    let (losses, rest) = rest.split_at(word(header, 8));
    *replies = rest;
    let outcome = match word(header, 0) as u32 {
        reply::UNCHANGED => Outcome::Unchanged,
        reply::REPLACED => Outcome::Replaced(payload),
        reply::DROPPED => Outcome::Dropped,
        reply::ERROR => return Some(Err(Fault::new(FailureKind::Error, text(payload)?))),
        _ => return None,
    };
    let losses = match losses {
        [] => &[][..],
        frames => {
            *texts = read_losses(frames)?;
            texts
        }
    };
    Some(Ok(Reply { outcome, losses }))
}

fn read_losses(mut frames: &[u8]) -> Option<Vec<String>> {
    let mut losses = Vec::new();
    while !frames.is_empty() {
        let (loss, rest) = frames[4..].split_at(word(frames, 0));
        losses.push(text(loss)?);
        frames = rest;
    }
    Some(losses)
}

fn text(bytes: &[u8]) -> Option<String> {
    String::from_utf8(bytes.to_vec()).ok()
}
