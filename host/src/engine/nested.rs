//! Records whose versions lie outside what steps get, or at several depths.
//!
//! A record goes round by round. Each round finds its sites again, so old values that a step
//! creates are upgraded too, and takes those that are due next through one hop: on the way up the
//! lowest `to_version`, innermost first, and on the way down the highest source, outermost first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::values::Values;
use super::{Engine, STEP_OUTPUT_BYTES, Work};
use crate::batch::{Batch, FULL_RECORDS, Outcomes, Record, State};
use crate::error::Result;
use crate::limits::Bytes;
use crate::locate::{Site, Versioning};
use crate::report::{Failure, FailureKind};
use crate::resolve::{Direction, Hop};
use crate::sandbox::Fault;

/// Only steps that turn two domains into each other for ever need more.
const MOST_ROUNDS: usize = 10_000;

/// Once a round has produced this much, the rest of the batch waits for another turn.
const ROUND_OUTPUT_BYTES: usize = 16 * STEP_OUTPUT_BYTES;

struct Round<'a> {
    versioning: &'a Versioning,
    values: Values,
    /// For each record, the size of the results that are held: those at the current height, and
    /// all that have stand-ins.
    sizes: Vec<[usize; 2]>,
    produced: usize,
}

impl Engine {
    pub(super) fn run_rounds(&mut self, work: &mut Work, versioning: &Versioning) -> Result<()> {
        let mut places: Vec<usize> = (0..work.outcomes.states.len()).collect();
        for number in 1.. {
            let mut round = Round {
                versioning,
                values: Values::default(),
                sizes: vec![[0; 2]; work.outcomes.states.len()],
                produced: 0,
            };
            let mut records = Vec::new();
            for &place in &places {
                let first = round.values.0.len();
                match self.find_due(work, &mut round, place, number)? {
                    Err(cause) => work.fail(place, None, Fault::new(FailureKind::Version, cause)),
                    Ok(()) if round.values.0.len() > first => {
                        records.push((place, first..round.values.0.len()))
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
                Ok(hop) => pending.push((site, hop)),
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
        let hops = pending.iter().filter_map(|(_, hop)| hop.as_ref());
        if number > MOST_ROUNDS && hops.clone().next().is_some() {
            return Ok(Err(
                "its steps keep making old values, and would never finish".into(),
            ));
        }
        let next = match course.direction {
            Direction::Up => hops.min_by_key(|hop| &hop.to).cloned(),
            Direction::Down => hops.max_by_key(|hop| &hop.from).cloned(),
        };
        let is_next = |hop: &Hop| match (&next, course.direction) {
            (Some(next), Direction::Up) => hop.to == next.to,
            (Some(next), Direction::Down) => hop.from == next.from,
            (None, _) => false,
        };
        (pending.iter_mut()).for_each(|(_, hop)| _ = hop.take_if(|hop| !is_next(hop)));
        let registry = &self.runners.registry;
        let ignores_nested = |hop: &Option<Arc<Hop>>| {
            (hop.as_ref()).is_some_and(|hop| {
                hop.steps
                    .iter()
                    .all(|&step| registry.step(step).ignores_nested)
            })
        };
        // Such a step is kept from every value within its own, whether or not that is due.
        let takes_all = pending.iter().any(|(_, hop)| ignores_nested(hop));
        let first = round.values.0.len();
        for (site, hop) in pending
            .into_iter()
            .filter(|(_, hop)| takes_all || hop.is_some())
        {
            let has_stand_ins = ignores_nested(&hop);
            (round.values).add(first, (place, site), hop, has_stand_ins, course.direction);
        }
        Ok(Ok(()))
    }

    fn run_round(&mut self, work: &mut Work, round: &mut Round) -> Result<()> {
        let mut groups = BTreeMap::new();
        for (index, value) in round.values.0.iter().enumerate() {
            if let Some(hop) = &value.hop {
                let group = groups.entry((value.height, value.site.route, hop.from.clone()));
                group
                    .or_insert_with(|| (Arc::clone(hop), Vec::new()))
                    .1
                    .push(index);
            }
        }
        let (mut batch, mut outcomes) = (
            Batch::new(FULL_RECORDS, work.batch.record_limit()),
            Outcomes::default(),
        );
        let mut level = None;
        for ((height, ..), (hop, indexes)) in groups {
            if level.replace(height) != Some(height) {
                round.sizes.iter_mut().for_each(|sizes| sizes[0] = 0);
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
                self.run_sites(work, round, &hop, &batch, &members, &mut outcomes)?;
            }
        }
        Ok(())
    }

    /// Takes a batch of sites, all at one version of one domain, through their hop.
    fn run_sites(
        &mut self,
        work: &mut Work,
        round: &mut Round,
        hop: &Hop,
        batch: &Batch,
        members: &[usize],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let mut first = 0;
        while first < members.len() {
            outcomes.reset(batch, first);
            let is_live = |at: &usize| {
                work.outcomes
                    .body(work.batch, round.values.0[members[first + at]].place)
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
            self.hop(&mut sites, hop, &live)?;
            outcomes.put_in_order();
            round.collect(work, hop, batch, &members[first..], outcomes);
            first = outcomes.end();
        }
        Ok(())
    }
}

impl Round<'_> {
    /// Adds a site to the batch, unless its record is gone.
    fn push(&mut self, work: &Work, index: usize, batch: &mut Batch, body: &mut Vec<u8>) -> bool {
        let place = self.values.0[index].place;
        let Some(record) = work.outcomes.body(work.batch, place) else {
            return false;
        };
        self.values.write_input(record, index, body);
        batch.push(Record {
            key: &work.key(place),
            body,
            address: self.values.0[index].site.path.as_bytes(),
            tag: 0,
        });
        true
    }

    /// Moves what became of some sites to their records.
    fn collect(
        &mut self,
        work: &mut Work,
        hop: &Hop,
        batch: &Batch,
        members: &[usize],
        sites: &mut Outcomes,
    ) {
        let record_of = |at: usize| self.values.0[members[at]].place;
        move_to_records(&mut sites.losses, &mut work.outcomes.losses, record_of);
        move_to_records(&mut sites.skips, &mut work.outcomes.skips, record_of);
        move_to_records(&mut sites.printed, &mut work.outcomes.printed, record_of);
        work.outcomes.matched.append(&mut sites.matched);
        let mut failures = std::mem::take(&mut sites.failures).into_iter();
        for (at, (state, &index)) in sites.states.iter().zip(members).enumerate() {
            let failure = (*state == State::Failed).then(|| failures.next()).flatten();
            let place = self.values.0[index].place;
            if work.outcomes.body(work.batch, place).is_none() {
                continue;
            }
            let taken = match sites.body(batch, at) {
                Some(body) => self.keep_result(work, hop, index, body),
                None => self.give_up(work, index, failure.map(|(_, failure)| failure)),
            };
            if let Err(Fault { kind, cause }) = taken {
                let cause = at_path(&self.values.0[index].site, cause);
                work.fail(place, None, Fault::new(kind, cause));
            }
            if self.produced >= ROUND_OUTPUT_BYTES {
                work.outcomes.states.truncate(place + 1);
                self.produced = 0;
            }
        }
    }

    /// Holds a step's result, with its new version, until the round is over.
    fn keep_result(
        &mut self,
        work: &Work,
        hop: &Hop,
        index: usize,
        body: &[u8],
    ) -> Result<(), Fault> {
        if !self.values.is_whole(index, body) {
            let cause =
                "the step removed, copied or changed a nested value; take `ignores_nested` off it";
            return Err(Fault::new(FailureKind::Error, cause));
        }
        let due = &mut self.values.0[index];
        let domain = &work.task.course.routes[due.site.route].domain.name;
        let result = due.result.insert(Vec::new());
        (self.versioning.stamp(body, domain, &hop.to, result))
            .map_err(|cause| Fault::new(FailureKind::Version, cause))?;
        let held = &mut self.sizes[due.place][usize::from(due.has_stand_ins)];
        *held += result.len();
        self.produced += result.len();
        match work.batch.record_limit() {
            limit if *held > limit => Err(Fault::too_large(Bytes(limit))),
            _ => Ok(()),
        }
    }

    /// For a site that failed or, with no failure, was dropped. Its record goes the same way.
    fn give_up(
        &mut self,
        work: &mut Work,
        index: usize,
        failure: Option<Failure>,
    ) -> Result<(), Fault> {
        let (place, site) = (self.values.0[index].place, &self.values.0[index].site);
        work.outcomes.states[place] = match failure {
            Some(mut failure) => {
                self.produced +=
                    usize::from(failure.kind == FailureKind::Timeout) * ROUND_OUTPUT_BYTES;
                failure.cause = at_path(site, failure.cause);
                work.outcomes.failures.push((place, failure));
                State::Failed
            }
            None if site.path.is_empty() => State::Dropped,
            None => {
                let cause =
                    "a step can drop only a whole record; remove the value in its parent's step";
                return Err(Fault::new(FailureKind::Error, cause));
            }
        };
        Ok(())
    }

    fn finish(&mut self, work: &mut Work, place: usize, dues: Range<usize>) {
        if let Some(record) = work.outcomes.body(work.batch, place) {
            let mut body = Vec::new();
            self.values.write(record, 0..record.len(), dues, &mut body);
            work.edited(place, Ok(()), &body, FailureKind::Version);
        }
    }
}

fn move_to_records<T>(
    of_sites: &mut Vec<(usize, T)>,
    of_records: &mut Vec<(usize, T)>,
    record_of: impl Fn(usize) -> usize,
) {
    of_records.extend(of_sites.drain(..).map(|(at, note)| (record_of(at), note)));
}

fn at_path(site: &Site, cause: String) -> String {
    match site.path.is_empty() {
        true => cause,
        false => format!("at {}: {cause}", site.path),
    }
}
