//! Records whose versions lie outside what steps get, or at several depths.
//!
//! A record goes round by round. Each round finds its sites again, so old values that a step
//! creates are upgraded too, and takes those that are due next through one hop: on the way up the
//! lowest `to_version`, innermost first, and on the way down the highest source, outermost first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Engine, STEP_OUTPUT_BYTES, Work};
use crate::batch::{Batch, FULL_RECORDS, Outcomes, Record, State};
use crate::error::Result;
use crate::limits::Bytes;
use crate::locate::{Site, Versioning};
use crate::report::FailureKind;
use crate::resolve::{Direction, Hop};
use crate::sandbox::Fault;

/// Only steps that turn two domains into each other for ever need more.
const MOST_ROUNDS: usize = 10_000;

/// A site that goes through a hop in this round.
struct Due {
    /// Its record's place in the outcomes.
    place: usize,
    site: Site,
    hop: Arc<Hop>,
    /// The due sites within it are those from here up to itself.
    first_within: usize,
    /// How many levels of them there are.
    height: usize,
    /// Absent until its hop is done, and again once it is part of an outer value.
    result: Option<Vec<u8>>,
}

struct Round<'a> {
    versioning: &'a Versioning,
    dues: Vec<Due>,
    /// The size of the results at the current height, for each record.
    sizes: Vec<usize>,
    produced: usize,
}

impl Engine {
    pub(super) fn run_rounds(&mut self, work: &mut Work, versioning: &Versioning) -> Result<()> {
        let mut places: Vec<usize> = (0..work.outcomes.states.len()).collect();
        for number in 1.. {
            let mut round = Round {
                versioning,
                dues: Vec::new(),
                sizes: Vec::new(),
                produced: 0,
            };
            let mut records = Vec::new();
            for &place in &places {
                let first = round.dues.len();
                match self.find_due(work, &mut round, place, number)? {
                    Err(cause) => work.fail(place, None, Fault::new(FailureKind::Version, cause)),
                    Ok(()) if round.dues.len() > first => {
                        records.push((place, first..round.dues.len()))
                    }
                    Ok(()) => {}
                }
            }
            if records.is_empty() {
                break;
            }
            self.run_round(work, &mut round)?;
            for (place, dues) in &records {
                round.finish(work, *place, dues.clone());
            }
            work.outcomes.compact_if_wasteful();
            places = records.into_iter().map(|(place, _)| place).collect();
        }
        Ok(())
    }

    /// The inner error fails the record.
    fn find_due(
        &mut self,
        work: &Work,
        round: &mut Round,
        place: usize,
        number: usize,
    ) -> Result<Result<(), String>> {
        let Some(body) = work.outcomes.body(work.batch, place) else {
            return Ok(Ok(()));
        };
        let course = work.task.course;
        self.sites.clear();
        if let Err(cause) = round.versioning.sites(body, course, &mut self.sites) {
            return Ok(Err(if number > 1 {
                format!("after a step, {cause}")
            } else {
                cause
            }));
        }
        let mut pending = Vec::new();
        for site in self.sites.drain(..) {
            match course.routes[site.route].next_hop(&site.version, &mut self.runners) {
                Ok(hop) => pending.extend(hop.map(|hop| (site, hop))),
                Err(error) if number > 1 && error.is_out_of_reach() => {
                    return Ok(Err(format!(
                        "a step made the value at {}: {}",
                        site.path,
                        error.message()
                    )));
                }
                Err(error) if work.task.leaves_newer && error.is_out_of_reach() => {
                    return Ok(Err(at_path(&site, error.message())));
                }
                Err(error) => return Err(error),
            }
        }
        if number > MOST_ROUNDS && !pending.is_empty() {
            return Ok(Err(
                "its steps keep making old values, and would never finish".into(),
            ));
        }
        let hops = pending.iter().map(|(_, hop)| hop);
        let next = match course.direction {
            Direction::Up => hops.min_by_key(|hop| &hop.to).cloned(),
            Direction::Down => hops.max_by_key(|hop| &hop.from).cloned(),
        };
        let is_next = |hop: &Hop| match (&next, course.direction) {
            (Some(next), Direction::Up) => hop.to == next.to,
            (Some(next), Direction::Down) => hop.from == next.from,
            (None, _) => false,
        };
        let first = round.dues.len();
        for (site, hop) in pending.into_iter().filter(|(_, hop)| is_next(hop)) {
            round.add(first, place, site, hop, course.direction);
        }
        Ok(Ok(()))
    }

    fn run_round(&mut self, work: &mut Work, round: &mut Round) -> Result<()> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (index, due) in round.dues.iter().enumerate() {
            let group = (due.height, due.site.route, due.hop.from.clone());
            groups.entry(group).or_default().push(index);
        }
        let (mut batch, mut outcomes) = (
            Batch::new(FULL_RECORDS, work.batch.record_limit()),
            Outcomes::default(),
        );
        let mut level = None;
        for ((height, ..), indexes) in groups {
            if level.replace(height) != Some(height) {
                round.sizes = vec![0; work.outcomes.states.len()];
            }
            let mut indexes = indexes.into_iter().peekable();
            while indexes.peek().is_some() {
                batch.clear();
                let mut members = Vec::new();
                while let Some(index) = indexes.next_if(|_| !batch.is_full()) {
                    members.extend(
                        round
                            .push(work, index, &mut batch, &mut self.scratch)
                            .then_some(index),
                    );
                }
                self.run_sites(work, round, &batch, &members, &mut outcomes)?;
            }
        }
        Ok(())
    }

    /// Takes a batch of sites, all at one version of one domain, through their hop.
    fn run_sites(
        &mut self,
        work: &mut Work,
        round: &mut Round,
        batch: &Batch,
        members: &[usize],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let mut first = 0;
        while let Some(&index) = members.get(first) {
            outcomes.reset(batch, first);
            let is_live = |at: &usize| {
                work.outcomes
                    .body(work.batch, round.dues[members[first + at]].place)
                    .is_some()
            };
            let live: Vec<usize> = (0..outcomes.states.len()).filter(is_live).collect();
            let task = work.task;
            let mut sites = Work {
                task,
                batch,
                outcomes,
                of_sites: true,
            };
            sites.fail_unreadable();
            self.hop(&mut sites, &Arc::clone(&round.dues[index].hop), &live)?;
            outcomes.put_in_order();
            round.collect(work, batch, &members[first..], outcomes);
            first = outcomes.end();
        }
        Ok(())
    }
}

impl Round<'_> {
    /// Sites come innermost first. `first` is where this record's begin.
    fn add(&mut self, first: usize, place: usize, site: Site, hop: Arc<Hop>, direction: Direction) {
        let (mut first_within, mut height) = (self.dues.len(), 0);
        while first_within > first
            && self.dues[first_within - 1].site.value.start > site.value.start
        {
            let inner = &self.dues[first_within - 1];
            (first_within, height) = (inner.first_within, height.max(inner.height + 1));
        }
        if direction == Direction::Down {
            // They wait for a later round, since this step may move them.
            self.dues.truncate(first_within);
            height = 0;
        }
        self.dues.push(Due {
            place,
            site,
            hop,
            first_within,
            height,
            result: None,
        });
    }

    /// Writes a span of the record to `out`, with the results of the outermost of these sites.
    fn compose(
        &mut self,
        record: &[u8],
        span: Range<usize>,
        dues: Range<usize>,
        out: &mut Vec<u8>,
    ) {
        let mut patches = Vec::new();
        let mut end = dues.end;
        while end > dues.start {
            let due = &mut self.dues[end - 1];
            patches.extend(
                due.result
                    .take()
                    .map(|result| (due.site.value.clone(), result)),
            );
            patches
                .extend((due.site.label.clone()).map(|label| (label, due.hop.to.to_json().into())));
            end = due.first_within;
        }
        patches.sort_unstable_by_key(|(span, _)| span.start);
        out.clear();
        let mut copied = span.start;
        for (span, bytes) in patches {
            out.extend_from_slice(&record[copied..span.start]);
            out.extend_from_slice(&bytes);
            copied = span.end;
        }
        out.extend_from_slice(&record[copied..span.end]);
    }

    /// Adds a site to the batch, unless its record is gone.
    fn push(&mut self, work: &Work, index: usize, batch: &mut Batch, body: &mut Vec<u8>) -> bool {
        let due = &self.dues[index];
        let (place, span, within) = (due.place, due.site.value.clone(), due.first_within..index);
        let Some(record) = work.outcomes.body(work.batch, place) else {
            return false;
        };
        self.compose(record, span, within, body);
        batch.push(Record {
            key: &work.key(place),
            body,
            address: self.dues[index].site.path.as_bytes(),
            tag: 0,
        });
        true
    }

    /// Moves what became of some sites to their records.
    fn collect(&mut self, work: &mut Work, batch: &Batch, members: &[usize], sites: &mut Outcomes) {
        for (at, loss) in std::mem::take(&mut sites.losses) {
            work.outcomes
                .losses
                .push((self.dues[members[at]].place, loss));
        }
        let skips = sites
            .skips
            .iter()
            .map(|(at, step)| (self.dues[members[*at]].place, *step));
        work.outcomes.skips.extend(skips);
        let printed = sites
            .printed
            .drain(..)
            .map(|(at, text)| (self.dues[members[at]].place, text));
        work.outcomes.printed.extend(printed);
        work.outcomes.matched.append(&mut sites.matched);
        let mut failures = std::mem::take(&mut sites.failures).into_iter();
        for (at, state) in sites.states.iter().enumerate() {
            let failure = (*state == State::Failed).then(|| failures.next()).flatten();
            let due = &mut self.dues[members[at]];
            let (place, domain) = (
                due.place,
                &work.task.course.routes[due.site.route].domain.name,
            );
            if work.outcomes.body(work.batch, place).is_none() {
                continue;
            }
            let mut result = Vec::new();
            let fault = match (sites.body(batch, at), failure) {
                (Some(body), _) => (self
                    .versioning
                    .stamp(body, domain, &due.hop.to, &mut result)
                    .err())
                .map(|cause| Fault::new(FailureKind::Version, cause)),
                (None, Some((_, mut failure))) => {
                    self.produced +=
                        usize::from(failure.kind == FailureKind::Timeout) * ROUND_OUTPUT_BYTES;
                    failure.cause = at_path(&due.site, failure.cause);
                    work.outcomes.states[place] = State::Failed;
                    work.outcomes.failures.push((place, failure));
                    None
                }
                (None, None) if due.site.path.is_empty() => {
                    work.outcomes.states[place] = State::Dropped;
                    None
                }
                (None, None) => {
                    let cause = "a step can drop only a whole record; remove the value in its parent's step";
                    Some(Fault::new(FailureKind::Error, cause))
                }
            };
            self.sizes[place] += result.len();
            self.produced += result.len();
            due.result = Some(result);
            let limit = work.batch.record_limit();
            let too_large = || (self.sizes[place] > limit).then(|| Fault::too_large(Bytes(limit)));
            if let Some(fault) = fault.or_else(too_large) {
                work.fail(
                    place,
                    None,
                    Fault::new(fault.kind, at_path(&due.site, fault.cause)),
                );
            }
            if self.produced >= ROUND_OUTPUT_BYTES {
                work.outcomes.states.truncate(place + 1);
                self.produced = 0;
            }
        }
    }

    fn finish(&mut self, work: &mut Work, place: usize, dues: Range<usize>) {
        if let Some(record) = work.outcomes.body(work.batch, place) {
            let mut body = Vec::new();
            self.compose(record, 0..record.len(), dues, &mut body);
            work.edited(place, Ok(()), &body, FailureKind::Version);
        }
    }
}

/// Once a round has produced this much, the rest of the batch waits for another turn.
const ROUND_OUTPUT_BYTES: usize = 16 * STEP_OUTPUT_BYTES;

fn at_path(site: &Site, cause: String) -> String {
    match site.path.is_empty() {
        true => cause,
        false => format!("at {}: {cause}", site.path),
    }
}
