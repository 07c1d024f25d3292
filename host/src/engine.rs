//! Takes a batch of records to the target version. No I/O and no threads.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::batch::{Batch, Outcomes, State};
use crate::edit::json;
use crate::error::Result;
use crate::limits::Bytes;
use crate::locate::VersionField;
use crate::manifest::Step;
use crate::registry::Registry;
use crate::report::{Failure, FailureKind, Loss};
use crate::resolve::{Hop, StepId};
use crate::route::{Route, Runners};
use crate::sandbox::{Calls, Fault, Outcome, Reply};
use crate::store::RecordKind;
use crate::text::{Count, shorten};
use crate::version::Version;

/// Once one step has produced this much, the rest of the batch waits for another turn.
const STEP_OUTPUT_BYTES: usize = 4 << 20;

/// The longest error or loss that is kept whole.
const MESSAGE_BYTES: usize = 2000;

/// Where the versions of some records come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Origin {
    /// All are at this version.
    All(Version),
    /// Each holds its own.
    Each(VersionField),
}

/// What is to be done to every batch of a store.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub route: &'a Route,
    pub origin: &'a Origin,
    pub kind: RecordKind,
    /// Whether the records have keys to give a step that asks for its context.
    pub keyed: bool,
}

impl<'a> Task<'a> {
    pub fn new(route: &'a Route, origin: &'a Origin, kind: RecordKind) -> Self {
        Self {
            route,
            origin,
            kind,
            keyed: true,
        }
    }
}

/// One thread's sandboxes and buffers.
pub struct Engine {
    pub runners: Runners,
    calls: Calls,
    /// For each call, the record's place in the outcomes.
    called: Vec<usize>,
    context: String,
    scratch: Vec<u8>,
}

/// The records being worked on.
struct Work<'a> {
    task: Task<'a>,
    batch: &'a Batch,
    outcomes: &'a mut Outcomes,
}

impl Engine {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self {
            runners: Runners::new(registry),
            calls: Calls::default(),
            called: Vec::new(),
            context: String::new(),
            scratch: Vec::new(),
        }
    }

    /// Migrates the batch's records from `first` on. It stops early, after at least one record,
    /// when the results grow large or a record times out; `outcomes` says how far it got.
    pub fn run(
        &mut self,
        task: Task,
        batch: &Batch,
        first: usize,
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let registry = Arc::clone(&self.runners.registry);
        outcomes.reset(batch, first);
        let mut work = Work {
            task,
            batch,
            outcomes,
        };
        let mut compact_at = STEP_OUTPUT_BYTES;
        // Lowest first, so that records which reach a version join those already there.
        let mut waiting = work.by_version();
        while let Some((version, mut places)) = waiting.pop_first() {
            let Some(hop) = task.route.next_hop(&version, &mut self.runners)? else {
                continue;
            };
            for &step in &hop.steps {
                if work.outcomes.bodies.len() > compact_at {
                    work.outcomes.compact();
                    compact_at = STEP_OUTPUT_BYTES + 2 * work.outcomes.bodies.len();
                }
                self.gather(&mut work, registry.step(step), &hop, &places);
                self.call(&mut work, &registry, step)?;
            }
            if let Origin::Each(field) = task.origin {
                work.stamp(field, &hop, &places, &mut self.scratch);
            }
            if hop.to != task.route.target {
                if let Some(others) = waiting.remove(&hop.to) {
                    places.extend(others);
                    places.sort();
                }
                waiting.insert(hop.to.clone(), places);
            }
        }
        if task.kind != RecordKind::Value {
            work.fit_results(&mut self.scratch);
        }
        outcomes.put_in_order();
        Ok(())
    }

    fn gather(&mut self, work: &mut Work, step: &Step, hop: &Hop, places: &[usize]) {
        let (calls, context) = (&mut self.calls, &mut self.context);
        calls.clear();
        context.clear();
        let from = step.context.then(|| hop.from.to_json());
        let files = (step.parameters.file.as_ref()).filter(|_| work.task.kind == RecordKind::File);
        places.clone_into(&mut self.called);
        self.called.retain(|&place| {
            let Some(body) = work.outcomes.body(work.batch, place) else {
                return false;
            };
            if files.is_some_and(|files| !files.is_match(work.key(place))) {
                return false;
            }
            let fault = match (step.old_size, &from) {
                (Some(declared), _) if declared != body.len() => {
                    wrong_size("the record", body.len(), declared)
                }
                (_, Some(_)) if !work.task.keyed => {
                    let cause = "the step needs the record's key; give it to `upcast_each`";
                    Fault::new(FailureKind::Error, cause)
                }
                _ => {
                    if let Some(from) = &from {
                        write_context(context, work.key(place), from);
                    }
                    calls.push(body, context);
                    return true;
                }
            };
            work.fail(place, Some(step), fault);
            false
        });
    }

    fn call(&mut self, work: &mut Work, registry: &Registry, id: StepId) -> Result<()> {
        let step = registry.step(id);
        let called = &self.called;
        let mut produced = 0;
        let runner = self.runners.get(id.plugin)?;
        let ran = runner.run(
            id.index as u32,
            &self.calls,
            #[inline(always)]
            |call, reply| {
                let place = called[call];
                let old_size = || work.outcomes.body(work.batch, place).map_or(0, <[u8]>::len);
                match check_reply(step, old_size, reply) {
                    Ok(reply) => produced += work.accept(place, step, reply),
                    Err(fault) => {
                        // The run counts time-outs, and must hear of each before the next.
                        produced += match fault.kind {
                            FailureKind::Timeout => STEP_OUTPUT_BYTES,
                            _ => 0,
                        };
                        work.fail(place, Some(step), fault);
                    }
                }
                if produced < STEP_OUTPUT_BYTES {
                    return ControlFlow::Continue(());
                }
                work.outcomes.states.truncate(place + 1);
                ControlFlow::Break(())
            },
        );
        ran.map_err(|stop| registry.plugins[id.plugin].source.stopped(stop))
    }
}

impl Work<'_> {
    fn key(&self, place: usize) -> &str {
        self.batch.record(self.outcomes.first + place).key
    }

    /// The places of the records at each version.
    fn by_version(&mut self) -> BTreeMap<Version, Vec<usize>> {
        let (batch, first) = (self.batch, self.outcomes.first);
        for (index, fault) in batch.faults.iter().filter(|(index, _)| *index >= first) {
            self.fail(index - first, None, fault.clone());
        }
        let places = 0..self.outcomes.states.len();
        let field = match self.task.origin {
            Origin::All(version) => return BTreeMap::from([(version.clone(), places.collect())]),
            Origin::Each(field) => field,
        };
        let mut waiting = BTreeMap::<Version, Vec<usize>>::new();
        for place in places {
            let body = self.outcomes.body(batch, place);
            match body.map(|body| field.read(body, &self.task.route.domain)) {
                Some(Ok(version)) => waiting.entry(version).or_default().push(place),
                Some(Err(cause)) => self.fail(place, None, Fault::new(FailureKind::Version, cause)),
                None => {}
            }
        }
        waiting
    }

    /// Returns about how much memory that took.
    #[inline(always)]
    fn accept(&mut self, place: usize, step: &Step, reply: Reply) -> usize {
        let mut size = 0;
        for message in reply.losses {
            size += self.lose(place, step, message);
        }
        match reply.outcome {
            Outcome::Unchanged => {}
            Outcome::Dropped => self.outcomes.states[place] = State::Dropped,
            Outcome::Replaced(body) => {
                self.outcomes.replace(self.batch, place, body);
                size += body.len();
            }
        }
        size
    }

    #[cold]
    fn lose(&mut self, place: usize, step: &Step, message: &str) -> usize {
        let loss = Loss {
            step: step.label(),
            message: shorten(message.to_owned(), MESSAGE_BYTES),
        };
        let size = size_of::<Loss>() + loss.step.len() + loss.message.len();
        self.outcomes.losses.push((place, loss));
        size
    }

    #[cold]
    fn fail(&mut self, place: usize, step: Option<&Step>, fault: Fault) {
        let failure = Failure {
            key: self.key(place).to_owned(),
            step: step.map(Step::label),
            kind: fault.kind,
            cause: shorten(fault.cause, MESSAGE_BYTES),
            remedy: step.and_then(|step| step.remedy.clone()),
        };
        self.outcomes.states[place] = State::Failed;
        self.outcomes.failures.push((place, failure));
    }

    /// Done after every hop, so that a step sees the same record however the chain is split.
    fn stamp(&mut self, field: &VersionField, hop: &Hop, places: &[usize], out: &mut Vec<u8>) {
        let version = hop.to.to_json();
        for &place in places {
            if let Some(body) = self.outcomes.body(self.batch, place) {
                out.clear();
                let stamped = field.stamp(body, &version, out);
                self.edited(place, stamped, out, FailureKind::Version);
            }
        }
    }

    /// Takes the result of one of the host's own edits.
    fn edited(&mut self, place: usize, edit: Result<(), String>, body: &[u8], kind: FailureKind) {
        let limit = self.batch.record_limit();
        match edit {
            Err(cause) => self.fail(place, None, Fault::new(kind, cause)),
            Ok(()) if body.len() > limit => self.fail(place, None, Fault::too_large(Bytes(limit))),
            Ok(()) => self.outcomes.replace(self.batch, place, body),
        }
    }

    fn fit_results(&mut self, out: &mut Vec<u8>) {
        for place in 0..self.outcomes.states.len() {
            let old = self.batch.body(self.outcomes.first + place);
            if let State::Replaced { start, end, .. } = self.outcomes.states[place]
                && let Some(fitted) =
                    fit(self.task.kind, old, &self.outcomes.bodies[start..end], out)
            {
                self.edited(place, fitted, out, FailureKind::Store);
            }
        }
    }
}

/// If a result does not suit the place where it is stored, writes one that does to `out`.
#[inline]
fn fit(kind: RecordKind, old: &[u8], new: &[u8], out: &mut Vec<u8>) -> Option<Result<(), String>> {
    match kind {
        RecordKind::Line
            if memchr::memchr2(b'\n', b'\r', new).is_some() || new.trim_ascii().is_empty() =>
        {
            out.clear();
            Some(
                json::one_line(new, out)
                    .map_err(|error| format!("the result cannot be a line of JSON Lines: {error}")),
            )
        }
        // Line breaks in JSON are only layout, so a file can keep the kind that it had.
        RecordKind::File if uses_crlf(old) && !uses_crlf(new) && is_json(new) => {
            out.clear();
            for (index, line) in new.split(|&byte| byte == b'\n').enumerate() {
                out.extend_from_slice(if index > 0 { b"\r\n" } else { b"" });
                out.extend_from_slice(line.strip_suffix(b"\r").unwrap_or(line));
            }
            Some(Ok(()))
        }
        _ => None,
    }
}

fn uses_crlf(text: &[u8]) -> bool {
    let mut breaks = memchr::memchr_iter(b'\n', text).peekable();
    breaks.peek().is_some() && breaks.all(|at| text[..at].ends_with(b"\r"))
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

/// Holds a reply to what its step declares.
#[inline(always)]
pub fn check_reply<'a>(
    step: &Step,
    old_size: impl FnOnce() -> usize,
    reply: Result<Reply<'a>, Fault>,
) -> Result<Reply<'a>, Fault> {
    let reply = reply?;
    let new_size = match reply.outcome {
        Outcome::Unchanged => old_size(),
        Outcome::Replaced(new) => new.len(),
        Outcome::Dropped if step.drops => return Ok(reply),
        Outcome::Dropped => {
            let cause = "the step dropped it without declaring `drops` in its manifest";
            return Err(Fault::new(FailureKind::Error, cause));
        }
    };
    match step.new_size.filter(|declared| *declared != new_size) {
        Some(declared) => Err(wrong_size("the result", new_size, declared)),
        None => Ok(reply),
    }
}

#[cold]
fn wrong_size(what: &str, size: usize, declared: usize) -> Fault {
    let size = Count(size as u64, "byte");
    let cause = format!("{what} has {size}, and the step declares {declared}");
    Fault::new(FailureKind::Size, cause)
}

/// `from_version` is JSON already.
pub fn write_context(context: &mut String, key: &str, from_version: &str) {
    let key = serde_json::Value::from(key);
    context.clear();
    let _ = write!(context, r#"{{"key":{key},"from_version":{from_version}}}"#);
}
