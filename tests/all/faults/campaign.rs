//! Every kind of fault at every I/O call of every operation on every layout, or a sample of that.

use std::collections::HashSet;
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;

use super::call::{Call, Effect};
use super::checks::{Checked, STATUS, ending, panicked, require};
use super::effort::{announce, is_long, quick_or_long, random_for, sample};
use super::fault::{Fault, Injector, Kind};
use super::image::Image;
use super::power::{Cut, Event, Recording, Survivors};
use super::recorder::Recorder;
use super::scenario::{Operation, Recorded, Scenario};
use super::store::Side;
use super::tally::Tally;
use super::tracer::{self, Verdict};
use super::{layouts, store};
use crate::support::Ran;

const EVERY: usize = usize::MAX;
const RECOVERY: &str = "recovery";
const POWER_CUT: &str = "power cut";

#[test]
fn no_injected_fault_loses_anything() {
    if !tracer::is_available() {
        return;
    }
    let layouts = layouts::all().into_iter();
    let queue = layouts.flat_map(|layout| Operation::ALL.map(|each| (layout.clone(), each)));
    let queue = Mutex::new(queue);
    let work = || {
        std::iter::from_fn(|| queue.lock().unwrap().next())
            .map(|(layout, operation)| Campaign::run(Scenario::new(layout, operation)))
            .fold(Tally::default(), Tally::merge)
    };
    let tally = thread::scope(|scope| {
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let tallies = workers.into_iter().map(|worker| worker.join().unwrap());
        tallies.fold(Tally::default(), Tally::merge)
    });
    if is_long() {
        announce(format!("\n{tally}"));
    }
    tally.assert_nothing_broke();
    assert!(tally.total() >= quick_or_long(250, 10_000), "\n{tally}");
}

struct Campaign {
    scenario: Scenario,
    random: Rng,
    tally: Tally,
    /// The fingerprints of the states that power cuts have left.
    states: HashSet<u64>,
}

impl Campaign {
    fn run(scenario: Scenario) -> Tally {
        let Recorded {
            calls, recording, ..
        } = scenario.record();
        let mut campaign = Self {
            random: random_for(&scenario.name()),
            tally: Tally::default(),
            states: HashSet::new(),
            scenario,
        };
        let operation = campaign.scenario.operation.name();
        campaign.fail_calls(&calls);
        campaign.cut_power(operation, "", &recording, true, quick_or_long(4, EVERY));
        campaign.fail_syncs_and_cut_power(&calls);
        campaign.disturb_recoveries(&recording);
        campaign.tally
    }

    fn count(&mut self, operation: &'static str, kind: &'static str) {
        (self.tally).count((self.scenario.layout.family(), operation), kind);
    }

    fn note<T>(&mut self, fault: String, checked: Checked<T>) {
        (self.tally).note(format!("{}: {fault}", self.scenario.name()), checked);
    }

    /// Most calls only look, so a sample takes the others first.
    fn choose_faults(&mut self, calls: &[Call], most: usize) -> Vec<Fault> {
        let (looks, changes): (Vec<_>, Vec<_>) =
            Fault::all_in(calls).partition(|fault| calls[fault.place].effect == Effect::Look);
        let mut faults = sample(&mut self.random, changes, most - most / 3);
        let share = looks.len().div_ceil(self.scenario.layout.looks_per_fault);
        let room = share.min(most - faults.len());
        faults.extend(sample(&mut self.random, looks, room));
        faults
    }

    fn fail_calls(&mut self, calls: &[Call]) {
        let (operation, start) = (self.scenario.operation, self.scenario.start.clone());
        for fault in self.choose_faults(calls, quick_or_long(4, EVERY)) {
            if let (ran, Some(call)) = self.scenario.inject(&start, operation.command(), fault) {
                self.count(operation.name(), fault.kind.name());
                let checked = check_signal(&ran, fault).and(self.scenario.check_run(&ran));
                self.note(format!("{fault:?} at {call}"), checked);
            }
        }
    }

    /// Tries up to `most` states that have not been tried yet.
    fn cut_power(
        &mut self,
        operation: &'static str,
        prelude: &str,
        recording: &Recording,
        succeeded: bool,
        most: usize,
    ) {
        let mut cuts = recording.cuts(&mut self.random);
        // The first is at the very end, and loses all that it can. No sample should miss it.
        self.random.shuffle(&mut cuts[1..]);
        let mut tried = 0;
        for cut in cuts {
            let is_new = self.states.insert(recording.after(cut).fingerprint());
            if is_new {
                self.count(operation, POWER_CUT);
                tried += 1;
            }
            if is_new || (succeeded && cut.at == recording.end()) {
                let checked = self.scenario.check_cut(recording, cut, succeeded);
                self.note(format!("{prelude}{}", recording.describe(cut)), checked);
            }
            if tried == most {
                break;
            }
        }
    }

    /// Only a power cut shows that a failed sync was ignored. This counts as one fault.
    fn fail_syncs_and_cut_power(&mut self, calls: &[Call]) {
        let operation = self.scenario.operation;
        let syncs = (0..calls.len()).filter(|place| calls[*place].effect.is_sync());
        for place in sample(&mut self.random, syncs, quick_or_long(1, EVERY)) {
            let kind = Kind::ErrorOnce;
            let mut injector = Injector::new(Fault { kind, place });
            let recorder = Recorder::start(&self.scenario.start, &self.scenario.root);
            let Recorded { ran, recording, .. } =
                (self.scenario).record_with(recorder, operation.command(), |c| injector.decide(c));
            let Some(call) = injector.struck else {
                continue;
            };
            self.count(operation.name(), "EIO, then power cut");
            let (at, survivors) = (recording.end(), Survivors::None);
            let origin = self.scenario.all_at(operation.origin());
            let checked = (self.scenario)
                .check_image(&recording.after(Cut { at, survivors }))
                .and_then(|sides| self.scenario.check_exit(&ran, &origin, &sides));
            self.note(
                format!("EIO at {call} ({place}), then a power cut"),
                checked,
            );
        }
    }

    /// Kills the operation within its commit, and then injects faults into the next command.
    fn disturb_recoveries(&mut self, recording: &Recording) {
        let worst = self.first_change_to_a_store(recording);
        let others = (recording.start..recording.end()).filter(|&at| {
            matches!(recording.events[at], Event::Names(_) | Event::Sync(..))
                && recording.after_kill(at).is_mid_commit()
        });
        let again = self.scenario.operation.command();
        let mut plans = vec![(worst, STATUS, quick_or_long(1, EVERY))];
        for at in sample(&mut self.random, others, quick_or_long(1, EVERY)) {
            let command = [STATUS, again][self.random.usize(..2)];
            plans.push((at, command, quick_or_long(1, 4)));
        }
        for (at, command, most) in plans {
            let prelude = format!("killed after event {at}, and then in `{command}`, ");
            let crashed = recording.after_kill(at);
            let settled = match self.scenario.check_image(&crashed) {
                Ok(sides) => sides,
                broken => return self.note(format!("killed after event {at}"), broken),
            };
            let recorder = Recorder::resume(recording.until(at), &self.scenario.root);
            let recovery = (self.scenario).record_with(recorder, command, |_| Verdict::Allow);
            for fault in self.choose_faults(&recovery.calls, most) {
                if let (ran, Some(call)) = self.scenario.inject(&crashed, command, fault) {
                    self.count(RECOVERY, fault.kind.name());
                    let checked = self.check_recovery(command, &ran, &settled);
                    let checked = check_signal(&ran, fault).and(checked);
                    self.note(format!("{prelude}{fault:?} at {call}"), checked);
                }
            }
            // A command that finds nothing to do makes no promise about the killed one's writes.
            let goal = self.scenario.all_at(self.scenario.operation.goal());
            let succeeded = command == again && !settled.contains(&goal[0]);
            self.cut_power(RECOVERY, &prelude, &recovery.recording, succeeded, most);
        }
    }

    /// The moment just after the first file is replaced, or the first page is overwritten.
    fn first_change_to_a_store(&self, recording: &Recording) -> usize {
        let start = &self.scenario.start;
        let mut files = Vec::from([store::DATABASE, store::REDB].map(String::from));
        for store in &self.scenario.layout.stores {
            files.extend((0..=store.records.len()).map(|number| store.path(number)));
        }
        let changed = |image: Image| files.iter().any(|at| image.bytes(at) != start.bytes(at));
        let moments = Vec::from_iter(recording.start..recording.end());
        moments[moments.partition_point(|at| !changed(recording.after_kill(*at)))]
    }

    /// `settled` is where an undisturbed recovery leaves the stores.
    fn check_recovery(&mut self, command: &str, ran: &Ran, settled: &[Side]) -> Checked {
        let sides = self.scenario.check_image(&Image::of(&self.scenario.root))?;
        if command != STATUS {
            return self.scenario.check_exit(ran, settled, &sides);
        }
        require!(
            sides == settled && matches!(ran.status, None | Some(0 | 1)) && !panicked(ran),
            "the stores were to be {settled:?}, and are {sides:?}, with {}",
            ending(ran)
        );
        Ok(())
    }
}

fn check_signal(ran: &Ran, fault: Fault) -> Checked {
    let killed = fault.kind == Kind::Kill;
    require!(
        ran.status.is_none() == killed,
        "it ended with {}",
        ending(ran)
    );
    Ok(())
}
