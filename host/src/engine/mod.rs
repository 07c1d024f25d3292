//! Takes a batch of records to the target version. No I/O and no threads.

mod fit;
mod nested;
mod values;
mod work;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use self::work::Work;
use crate::batch::{Batch, Outcomes};
use crate::course::Course;
use crate::error::{Error, Result};
use crate::limits::Bytes;
use crate::locate::{Site, Versioning};
use crate::manifest::{Action, Step};
use crate::registry::Registry;
use crate::report::FailureKind;
use crate::resolve::{Direction, Hop, StepId};
use crate::route::Runners;
use crate::sandbox::{Calls, Fault, Outcome, Reply};
use crate::schema::Schema;
use crate::store::RecordKind;
use crate::text::Count;
use crate::version::Version;

/// Once one step has produced this much, the rest of the batch waits for another turn.
const STEP_OUTPUT_BYTES: usize = 4 << 20;

/// Where the versions of some records come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Origin {
    /// All are at this version.
    All(Version),
    /// Each holds its own.
    Each(Versioning),
}

impl Origin {
    pub(crate) fn versioning(&self) -> Option<&Versioning> {
        match self {
            Self::All(_) => None,
            Self::Each(versioning) => Some(versioning),
        }
    }
}

impl From<u64> for Origin {
    fn from(generation: u64) -> Self {
        Self::All(generation.into())
    }
}

impl From<Version> for Origin {
    fn from(version: Version) -> Self {
        Self::All(version)
    }
}

impl From<&Versioning> for Origin {
    fn from(versioning: &Versioning) -> Self {
        Self::Each(versioning.clone())
    }
}

/// What is to be done to every batch of a store.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub course: &'a Course,
    pub origin: &'a Origin,
    pub kind: RecordKind,
    /// Whether the records have keys to give a step that asks for its context.
    pub keyed: bool,
    /// Whether a version that cannot reach the target fails its record, and not the whole run.
    pub leaves_newer: bool,
    /// The hops that every record takes, if not those from its version to the target.
    pub hops: Option<&'a [Hop]>,
}

impl<'a> Task<'a> {
    pub fn new(course: &'a Course, origin: &'a Origin, kind: RecordKind) -> Self {
        Self {
            course,
            origin,
            kind,
            keyed: true,
            leaves_newer: false,
            hops: None,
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
    sites: Vec<Site>,
}

impl Engine {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self {
            runners: Runners::new(registry),
            calls: Calls::default(),
            called: Vec::new(),
            context: String::new(),
            scratch: Vec::new(),
            sites: Vec::new(),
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
        outcomes.reset(batch, first);
        let mut work = Work {
            task,
            batch,
            outcomes,
            of_sites: false,
        };
        work.fail_unreadable();
        match (task.origin, task.hops) {
            (_, Some(hops)) => {
                let places: Vec<_> = (0..work.outcomes.states.len()).collect();
                (hops.iter()).try_for_each(|hop| self.hop(&mut work, hop, &places))?
            }
            (Origin::Each(versioning), _) if !versioning.is_flat() => {
                self.run_rounds(&mut work, versioning)?
            }
            _ => self.run_flat(&mut work)?,
        }
        if matches!(task.kind, RecordKind::Line | RecordKind::File) {
            work.fit_results(&mut self.scratch);
        }
        outcomes.put_in_order();
        Ok(())
    }

    /// For records that have one version, and that steps get whole.
    fn run_flat(&mut self, work: &mut Work) -> Result<()> {
        let (task, route) = (work.task, work.task.course.root());
        let mut waiting = work.by_version(&mut self.sites);
        // Furthest first, so that records which reach a version join those already there.
        let pop = match task.course.direction {
            Direction::Up => BTreeMap::pop_first,
            Direction::Down => BTreeMap::pop_last,
        };
        while let Some((version, mut places)) = pop(&mut waiting) {
            let hop = match route.next_hop(&version, &mut self.runners) {
                Ok(Some(hop)) => hop,
                Ok(None) => continue,
                Err(error) if task.leaves_newer && error.is_out_of_reach() => {
                    let fault = Fault::new(FailureKind::Version, error.message());
                    (places.iter()).for_each(|&place| work.fail(place, None, fault.clone()));
                    continue;
                }
                Err(error) => return Err(error),
            };
            self.hop(work, &hop, &places)?;
            if let Origin::Each(versioning) = task.origin {
                work.stamp(versioning, &hop, &places, &mut self.scratch);
            }
            if hop.to != route.target {
                if let Some(others) = waiting.remove(&hop.to) {
                    places.extend(others);
                    places.sort();
                }
                waiting.insert(hop.to.clone(), places);
            }
        }
        Ok(())
    }

    fn hop(&mut self, work: &mut Work, hop: &Hop, places: &[usize]) -> Result<()> {
        let registry = Arc::clone(&self.runners.registry);
        for &step in &hop.steps {
            (work.task.origin.versioning().into_iter())
                .try_for_each(|versioning| versioning.admit(registry.step(step)))?;
            work.outcomes.compact_if_wasteful();
            self.gather(work, step, registry.step(step), hop, places);
            self.call(work, &registry, step)?;
        }
        Ok(())
    }

    fn gather(&mut self, work: &mut Work, id: StepId, step: &Step, hop: &Hop, places: &[usize]) {
        let (calls, context) = (&mut self.calls, &mut self.context);
        calls.clear();
        context.clear();
        let from = step.context.then(|| hop.from.to_json());
        let picks_files = step.picks_files() && work.task.kind == RecordKind::File;
        let is_function = matches!(step.action, Action::Function);
        let checks_only_size =
            !picks_files && !step.context && step.check.is_none() && step.old_schema.is_none();
        let (gathered, places) = places.split_at(match is_function && checks_only_size {
            true => gather_while_fit(calls, work.batch, work.outcomes, places, step.old_size),
            false => 0,
        });
        self.called.clear();
        self.called.extend_from_slice(gathered);
        for &place in places {
            if picks_files && !work.picks(id, step, place) {
                continue;
            }
            if is_function && step.check.is_some() && work.skips(id, step, place) {
                continue;
            }
            let Some(body) = work.outcomes.body(work.batch, place) else {
                continue;
            };
            if let Err(fault) = check("the record", body, step.old_size, step.old_schema.as_ref()) {
                work.fail(place, Some(step), fault);
                continue;
            }
            if let Some(from) = &from {
                if !work.task.keyed {
                    let cause = "the step needs the record's key; give one with the record";
                    work.fail(place, Some(step), Fault::new(FailureKind::Error, cause));
                    continue;
                }
                write_context(context, &work.context_key(place), from);
            }
            if is_function {
                calls.push(body, context);
            }
            self.called.push(place);
        }
    }

    fn call(&mut self, work: &mut Work, registry: &Registry, id: StepId) -> Result<()> {
        let (step, called, out) = (registry.step(id), &self.called, &mut self.scratch);
        let (limit, mut produced) = (work.batch.record_limit(), 0);
        let mut places = called.iter().copied();
        let _ = match &step.action {
            Action::Function => {
                let ran = self.runners.get(id.plugin)?.run(
                    id.index as u32,
                    &self.calls,
                    #[inline(always)]
                    |call, reply| work.take_reply(called[call], step, reply, &mut produced),
                );
                return ran.map_err(|stop| registry.plugins[id.plugin].source.stopped(stop));
            }
            Action::Derived(conversion) if conversion.is_identity => return Ok(()),
            Action::Derived(conversion) => places.try_for_each(|place| {
                let reply = if step.new_size > Some(limit) {
                    Err(Fault::too_large(Bytes(limit)))
                } else {
                    let losses = conversion.apply(work.subject(place).body, out);
                    let outcome = Outcome::Replaced(out);
                    Ok(Reply { outcome, losses })
                };
                work.take_reply(place, step, reply, &mut produced)
            }),
            Action::Edit(edit) => places.try_for_each(|place| {
                let reply = work.edit(id, step, edit, place, out);
                work.take_reply(place, step, reply, &mut produced)
            }),
            Action::Whole(_) => return Err(needs_stamp(step)),
        };
        Ok(())
    }
}

/// Makes calls of records until one is gone or has another size, and returns how many. On its own,
/// this loop is far quicker than the one that can do everything.
#[inline(never)]
fn gather_while_fit(
    calls: &mut Calls,
    batch: &Batch,
    outcomes: &Outcomes,
    places: &[usize],
    size: Option<usize>,
) -> usize {
    for (count, &place) in places.iter().enumerate() {
        match outcomes.body(batch, place) {
            Some(body) if size.is_none_or(|size| size == body.len()) => calls.push(body, ""),
            _ => return count,
        }
    }
    places.len()
}

/// For a step that acts on a store as a whole, where records go their own ways.
pub fn needs_stamp(step: &Step) -> Error {
    Error::refused(format!(
        "the step {} acts on a store as a whole, so it needs one with a single version: \
         a stamp, or for a folder `version = {{ file = ..., field = ... }}`",
        step.label()
    ))
}

/// Holds a reply to what its step declares.
#[inline(always)]
pub fn check_reply<'a, 'o>(
    step: &Step,
    old: impl FnOnce() -> &'o [u8],
    reply: Result<Reply<'a>, Fault>,
) -> Result<Reply<'a>, Fault> {
    let reply = reply?;
    let new = match reply.outcome {
        Outcome::Unchanged => old(),
        Outcome::Replaced(new) => new,
        Outcome::Dropped if step.drops => return Ok(reply),
        Outcome::Dropped => {
            let cause = "the step dropped it without declaring `drops` in its manifest";
            return Err(Fault::new(FailureKind::Error, cause));
        }
    };
    check("the result", new, step.new_size, step.new_schema.as_ref())?;
    Ok(reply)
}

#[inline(always)]
fn check(
    what: &str,
    body: &[u8],
    size: Option<usize>,
    schema: Option<&Schema>,
) -> Result<(), Fault> {
    match (size, schema) {
        (Some(declared), _) if declared != body.len() => {
            Err(wrong_size(what, body.len(), declared))
        }
        (_, Some(schema)) => (schema.check(body)).map_err(|cause| {
            Fault::new(
                FailureKind::Schema,
                format!("{what} breaks the step's schema: {cause}"),
            )
        }),
        _ => Ok(()),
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
