//! The records that the engine is working on, and what each reply and failure does to them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use super::fit::fit;
use super::{Origin, STEP_OUTPUT_BYTES, Task, check_reply};
use crate::batch::{Batch, Met, Outcomes, State};
use crate::declared::{Applied, Edit, Subject};
use crate::edit::splice::Splice;
use crate::limits::Bytes;
use crate::locate::{Site, Versioning};
use crate::manifest::Step;
use crate::report::{Failure, FailureKind, Loss, Printed};
use crate::resolve::{Hop, StepId};
use crate::sandbox::{Fault, Outcome, Reply};
use crate::store::RecordKind;
use crate::text::shorten;
use crate::version::Version;

/// The longest error or loss that is kept whole.
const MESSAGE_BYTES: usize = 2000;

static SKIPPED_WORK: LazyLock<[String; 1]> = LazyLock::new(|| {
    [
        "its `idempotency_check` holds, so it was skipped, though it would have changed the record"
            .into(),
    ]
});

const PRINTED_BYTES: usize = 4000;

/// The records being worked on.
pub struct Work<'a> {
    pub task: Task<'a>,
    pub batch: &'a Batch,
    pub outcomes: &'a mut Outcomes,
    /// Whether they are values within records, with their paths for addresses.
    pub of_sites: bool,
}

impl Work<'_> {
    pub fn key(&self, place: usize) -> Cow<'_, str> {
        self.batch.key(self.outcomes.first + place)
    }

    #[inline]
    pub fn subject(&self, place: usize) -> Subject<'_> {
        let is_file = self.task.kind == RecordKind::File && !self.of_sites;
        Subject {
            path: is_file.then(|| self.batch.record(self.outcomes.first + place).key),
            body: self.outcomes.body(self.batch, place).unwrap_or_default(),
        }
    }

    /// Whether a step that is for only some files is for this one.
    pub fn picks(&mut self, id: StepId, step: &Step, place: usize) -> bool {
        let is_for =
            self.outcomes.body(self.batch, place).is_some() && step.is_for(&self.key(place));
        if is_for {
            self.outcomes.note(id, Met::File);
        }
        is_for
    }

    /// Whether a function's idempotency check keeps this record from it.
    pub fn skips(&mut self, id: StepId, step: &Step, place: usize) -> bool {
        let is_gone = self.outcomes.body(self.batch, place).is_none();
        match (!is_gone).then(|| step.is_done(self.subject(place))) {
            Some(Ok(false)) => return false,
            Some(Ok(true)) => self.outcomes.skips.push((place, id)),
            Some(Err(cause)) => self.fail(place, Some(step), Fault::new(FailureKind::Error, cause)),
            None => {}
        }
        true
    }

    #[inline]
    pub fn edit<'o>(
        &mut self,
        id: StepId,
        step: &Step,
        edit: &Edit,
        place: usize,
        out: &'o mut Vec<u8>,
    ) -> Result<Reply<'o>, Fault> {
        let limit = self.batch.record_limit();
        out.clear();
        let applied = edit.apply(self.subject(place), step.check.as_ref(), limit, out);
        let mut losses: &[String] = &[];
        let outcome = match applied.map_err(|cause| Fault::new(FailureKind::Error, cause))? {
            Applied::Changed if out.len() > limit => return Err(Fault::too_large(Bytes(limit))),
            Applied::Changed => {
                self.outcomes.note(id, Met::Work);
                Outcome::Replaced(out)
            }
            Applied::Untouched => Outcome::Unchanged,
            Applied::Skipped => {
                self.outcomes.skips.push((place, id));
                if edit.has_work(self.subject(place), limit, out) {
                    losses = &*SKIPPED_WORK;
                }
                Outcome::Unchanged
            }
        };
        Ok(Reply { outcome, losses })
    }

    /// A nested value's key is its record's, a `#`, and its JSON Pointer.
    pub fn context_key(&self, place: usize) -> Cow<'_, str> {
        match self.batch.record(self.outcomes.first + place).address {
            path @ [_, ..] if self.of_sites => {
                format!("{}#{}", self.key(place), String::from_utf8_lossy(path)).into()
            }
            _ => self.key(place),
        }
    }

    pub fn fail_unreadable(&mut self) {
        let (batch, first) = (self.batch, self.outcomes.first);
        for (index, fault) in batch.faults.iter().filter(|(index, _)| *index >= first) {
            self.fail(index - first, None, fault.clone());
        }
    }

    /// The places of the records at each version.
    pub fn by_version(&mut self, sites: &mut Vec<Site>) -> BTreeMap<Version, Vec<usize>> {
        let places = 0..self.outcomes.states.len();
        let versioning = match self.task.origin {
            Origin::All(version) => return BTreeMap::from([(version.clone(), places.collect())]),
            Origin::Each(versioning) => versioning,
        };
        let mut waiting = BTreeMap::<Version, Vec<usize>>::new();
        sites.clear();
        for place in places {
            let body = self.outcomes.body(self.batch, place);
            if let Some(Err(cause)) =
                body.map(|body| versioning.sites(body, self.task.course, sites))
            {
                self.fail(place, None, Fault::new(FailureKind::Version, cause));
            } else if let Some(site) = sites.pop() {
                waiting.entry(site.version).or_default().push(place);
            }
        }
        waiting
    }

    #[inline(always)]
    pub fn take_reply(
        &mut self,
        place: usize,
        step: &Step,
        reply: Result<Reply, Fault>,
        produced: &mut usize,
    ) -> ControlFlow<()> {
        let old = || self.outcomes.body(self.batch, place).unwrap_or_default();
        match check_reply(step, old, reply) {
            Ok(reply) => *produced += self.accept(place, step, reply),
            Err(fault) => {
                // The run counts time-outs, and must hear of each before the next.
                *produced += usize::from(fault.kind == FailureKind::Timeout) * STEP_OUTPUT_BYTES;
                self.fail(place, Some(step), fault);
            }
        }
        if *produced < STEP_OUTPUT_BYTES {
            return ControlFlow::Continue(());
        }
        self.outcomes.states.truncate(place + 1);
        ControlFlow::Break(())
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
            Outcome::Replaced(body) if let Some(splice) = step.splice => {
                size += self.splice(place, step, splice, body);
            }
            Outcome::Replaced(body) => {
                self.outcomes.replace(self.batch, place, body);
                size += body.len();
            }
        }
        size
    }

    #[cold]
    fn lose(&mut self, place: usize, step: &Step, message: &str) -> usize {
        if let Some(printed) = message.strip_prefix('\0') {
            return self.print(place, printed);
        }
        let loss = Loss {
            step: step.label(),
            message: shorten(message.to_owned(), MESSAGE_BYTES),
        };
        let size = size_of::<Loss>() + loss.step.len() + loss.message.len();
        self.outcomes.losses.push((place, loss));
        size
    }

    #[cold]
    pub fn fail(&mut self, place: usize, step: Option<&Step>, mut fault: Fault) {
        if let Some(end) = fault.cause.find('\0').filter(|_| step.is_some()) {
            self.print(place, &fault.cause.split_off(end)[1..]);
        }
        let failure = Failure {
            key: self.key(place).into_owned(),
            step: step.map(Step::label),
            kind: fault.kind,
            cause: shorten(fault.cause, MESSAGE_BYTES),
            remedy: step.and_then(|step| step.remedy.clone()),
        };
        self.outcomes.states[place] = State::Failed;
        self.outcomes.failures.push((place, failure));
    }

    /// Done after every hop, so that a step sees the same record however the chain is split.
    pub fn stamp(
        &mut self,
        versioning: &Versioning,
        hop: &Hop,
        places: &[usize],
        out: &mut Vec<u8>,
    ) {
        let domain = &self.task.course.root().domain.name;
        for &place in places {
            if let Some(body) = self.outcomes.body(self.batch, place) {
                out.clear();
                let stamped = versioning.stamp(body, domain, &hop.to, out);
                self.edited(place, stamped, out, FailureKind::Version);
            }
        }
    }

    /// Takes the result of one of the host's own edits.
    pub fn edited(
        &mut self,
        place: usize,
        edit: Result<(), String>,
        body: &[u8],
        kind: FailureKind,
    ) {
        let limit = self.batch.record_limit();
        match edit {
            Err(cause) => self.fail(place, None, Fault::new(kind, cause)),
            Ok(()) if body.len() > limit => self.fail(place, None, Fault::too_large(Bytes(limit))),
            Ok(()) => self.outcomes.replace(self.batch, place, body),
        }
    }

    pub fn fit_results(&mut self, out: &mut Vec<u8>) {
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

    /// Returns about how much memory that took.
    #[inline(never)]
    fn splice(&mut self, place: usize, step: &Step, splice: Splice, new: &[u8]) -> usize {
        let old = self.outcomes.body(self.batch, place).unwrap_or_default();
        let mut spliced = Vec::new();
        match splice.apply(old, new, &mut spliced) {
            Ok(()) => self.edited(place, Ok(()), &spliced, FailureKind::Size),
            Err(cause) => self.fail(place, Some(step), Fault::new(FailureKind::Error, cause)),
        }
        spliced.len()
    }

    /// Returns about how much memory that took.
    #[cold]
    fn print(&mut self, place: usize, text: &str) -> usize {
        let (key, text) = (
            self.key(place).into_owned(),
            shorten(text.to_owned(), PRINTED_BYTES),
        );
        let size = size_of::<Printed>() + key.len() + text.len();
        self.outcomes.printed.push((place, Printed { key, text }));
        size
    }
}
