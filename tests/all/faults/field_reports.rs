//! Faults that users of other migration tools have reported.

use std::fs;

use super::call::{Call, Effect};
use super::fault::{Fault, Kind};
use super::layouts;
use super::power::{Cut, Survivors};
use super::scenario::{Operation, Recorded, Scenario};
use super::store::{DATABASE, Side};
use super::tracer::{self, Verdict};

const MIGRATE: &str = "migrate --yes";
const THREE_STORES: [&str; 3] = ["table", "lines", "folder"];

fn scenario(layout: &str, operation: Operation, records: &[(&str, &str)]) -> Scenario {
    let records = records.iter().map(|&(old, new)| (old.into(), new.into()));
    Scenario::new(layouts::named(layout).with_records(records), operation)
}

/// Injects one kind of fault at each call that `is_chosen`, of which there must be some.
fn strike_each(scenario: &mut Scenario, kind: Kind, is_chosen: impl Fn(&Call) -> bool) {
    let (calls, start) = (scenario.record().calls, scenario.start.clone());
    assert!(calls.iter().any(&is_chosen));
    for place in (0..calls.len()).filter(|place| is_chosen(&calls[*place])) {
        let (ran, struck) = scenario.inject(&start, MIGRATE, Fault { kind, place });
        assert!(struck.is_some_and(|call| is_chosen(&call)));
        assert_ne!(ran.status, Some(0), "at {}", calls[place]);
        scenario.check_run(&ran).unwrap();
    }
}

fn is_write(call: &Call) -> bool {
    matches!(call.effect, Effect::Write { .. })
}

fn place_of(calls: &[Call], effect: Effect, path: &str) -> usize {
    let is_it = |call: &Call| call.effect == effect && call.path.ends_with(path);
    (calls.iter().position(is_it)).unwrap_or_else(|| panic!("no {effect:?} of {path}"))
}

/// <https://github.com/indexzero/nconf/issues/184>
#[test]
fn a_file_is_never_rewritten_in_place() {
    if !tracer::is_available() {
        return;
    }
    let mut scenario = scenario(
        "folder",
        Operation::Migrate,
        &[(r#"{"a":1}"#, r#"{"b":1}"#)],
    );
    strike_each(&mut scenario, Kind::Kill, is_write);

    let calls = scenario.record().calls;
    let (file, staged) = ("notes/0.json", "pending/new/0");
    let writes = |call: &Call, path| is_write(call) && call.path.ends_with(path);
    assert!(!calls.iter().any(|call| writes(call, file)));
    let written = calls.iter().rposition(|call| writes(call, staged)).unwrap();
    let synced = place_of(&calls, Effect::Sync, staged);
    assert!(written < synced && synced < place_of(&calls, Effect::Rename, file));
}

/// <https://github.com/benbjohnson/litestream/issues/1342>
#[test]
fn a_rollback_syncs_the_folder_before_it_reports_success() {
    if !tracer::is_available() {
        return;
    }
    let mut scenario = scenario(
        "lines",
        Operation::Rollback,
        &[(r#"{"a":1}"#, r#"{"b":1}"#)],
    );
    let Recorded {
        calls, recording, ..
    } = scenario.record();
    let mut later = calls[place_of(&calls, Effect::Rename, "events.jsonl")..].iter();
    assert!(later.any(|call| call.effect == Effect::Sync && call.path.is_empty()));

    let (at, survivors) = (recording.end(), Survivors::None);
    (scenario.check_cut(&recording, Cut { at, survivors }, true)).unwrap();
}

/// <https://github.com/xbapps/xbvr/issues/1902>
#[test]
fn a_disk_that_fills_late_changes_nothing() {
    if !tracer::is_available() {
        return;
    }
    let old = r#"{"a":1,"do":"grow","bytes":4096}"#;
    let new = old.replace('}', &format!(r#","pad":"{}"}}"#, "x".repeat(4096)));
    for layout in THREE_STORES.into_iter().chain(["WAL table"]) {
        let mut scenario = scenario(layout, Operation::Migrate, &[(old, new.as_str()); 1000]);
        let mut room: u64 = 1 << 20;
        let ran = scenario.trace(MIGRATE, |call| {
            let Effect::Write { size, offset } = call.effect else {
                return Verdict::Allow;
            };
            let length = fs::metadata(scenario.root.join(call.path)).unwrap().len();
            let growth = (offset.unwrap_or(length) + size).saturating_sub(length);
            match room.checked_sub(growth) {
                Some(left) => room = left,
                None => return Verdict::Fail(libc::ENOSPC),
            }
            Verdict::Allow
        });
        let ran = ran.exits(1).says(match scenario.layout.family() {
            "SQLite" => "disk is full",
            _ => "No space left",
        });
        scenario.check_nothing_pending().unwrap();
        assert_eq!(scenario.check_run(&ran).unwrap(), [Side::Old]);
    }
}

/// <https://github.com/rt2zz/redux-persist/issues/608>
#[test]
fn data_and_version_change_together() {
    if !tracer::is_available() {
        return;
    }
    for layout in THREE_STORES {
        let records = [(r#"{"cents":3}"#, r#"{"cents":300}"#)];
        let mut scenario = scenario(layout, Operation::Migrate, &records);
        strike_each(&mut scenario, Kind::ErrorOnce, |call| {
            let holds_version = call.path.ends_with("ledger.json") || call.path.ends_with(DATABASE);
            holds_version && (is_write(call) || call.effect == Effect::Rename)
        });
    }
}

/// <https://github.com/pubkey/rxdb/pull/8871>
#[test]
fn a_run_that_was_cut_off_does_not_trip_the_next() {
    if !tracer::is_available() {
        return;
    }
    let record = |n| (format!(r#"{{"a":{n}}}"#), format!(r#"{{"b":{n}}}"#));
    let layout = layouts::named("folder").with_records((1..=5).map(record));
    let mut scenario = Scenario::new(layout, Operation::Migrate);
    let is_staged = |call: &Call| is_write(call) && call.path.ends_with("pending/new/3");
    let is_committed = |call: &Call| call.effect == Effect::Rename && call.path.ends_with("2.json");
    // Each is the fourth of the five, in the order of their paths.
    strike_each(&mut scenario, Kind::Kill, is_staged);
    strike_each(&mut scenario, Kind::Kill, is_committed);
}

/// <https://github.com/ulsklyc/yuvomi/issues/1331>
#[test]
fn the_loser_of_a_race_reads_the_version_again() {
    if !tracer::is_available() {
        return;
    }
    for layout in THREE_STORES {
        let mut scenario = scenario(layout, Operation::Migrate, &[(r#"{"n":1}"#, r#"{"n":2}"#)]);
        // The winner runs once the loser has its plan, and is opening the store again to write.
        let (mut openings, mut winner) = (0, None);
        let loser = scenario.trace(MIGRATE, |call| {
            openings += usize::from(call.to_string() == format!("open ./{DATABASE}"));
            if winner.is_none() && (openings == 2 || call.effect == Effect::Create) {
                winner = Some(scenario.site.run(MIGRATE));
            }
            Verdict::Allow
        });
        winner.unwrap().exits(0).says("1 changed");
        let loser = loser.exits(0).says("Another process has done it");
        scenario.check_run(&loser).unwrap();
    }
}
