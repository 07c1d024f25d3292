//! What the long mode has found, and a sample of faults would usually miss.

use super::call::{Call, Effect};
use super::checks::STATUS;
use super::effort::random_for;
use super::fault::{Fault, Kind};
use super::image::Image;
use super::layouts;
use super::power::{Event, Survivors};
use super::recorder::Recorder;
use super::scenario::{Operation, Scenario};
use super::store::{DATABASE, Side};
use super::tracer::{self, Verdict};

/// If the rename outlives the new folder, the file is nowhere, and seems to have been restored.
#[test]
fn a_file_is_not_restored_into_a_folder_that_may_vanish() {
    if !tracer::is_available() {
        return;
    }
    let mut scenario = Scenario::new(layouts::named("folder"), Operation::Rollback);
    let recording = scenario.record().recording;
    let makes_folder = |place: usize| match &recording.events[place] {
        Event::Names(changes) => changes.iter().any(|((_, name), _)| name == "deep"),
        _ => false,
    };
    let mut cuts = recording.cuts(&mut random_for("restored"));
    cuts.retain(|cut| matches!(cut.survivors, Survivors::AllBut(place) if makes_folder(place)));
    assert!(!cuts.is_empty());
    for cut in cuts {
        scenario.check_cut(&recording, cut, true).unwrap();
    }
}

/// If the removal of `pending/` outlives the rename that took the journal out, rollback has none.
#[test]
fn a_killed_run_is_not_cleared_away_before_its_journal_is_safe() {
    if !tracer::is_available() {
        return;
    }
    let mut scenario = Scenario::new(layouts::named("lines"), Operation::Migrate);
    let recording = scenario.record().recording;
    let mut moments = recording.start..recording.end();
    let filing = moments.rfind(|at| recording.after_kill(*at).is_mid_commit());
    let recorder = Recorder::resume(recording.until(filing.unwrap() + 1), &scenario.root);
    let recovery = scenario.record_with(recorder, STATUS, |_| Verdict::Allow);
    for cut in recovery.recording.cuts(&mut random_for("cleared")) {
        scenario.check_cut(&recovery.recording, cut, false).unwrap();
    }
}

/// A connection that never managed to read its write-ahead log can delete it as it closes.
#[test]
fn a_full_disk_does_not_cost_a_database_its_log() {
    if !tracer::is_available() {
        return;
    }
    let mut scenario = Scenario::new(layouts::named("WAL table"), Operation::Migrate);
    let start = scenario.start.clone();
    scenario.trace(Operation::Migrate.command(), |call| match call.effect {
        Effect::Write { .. } if call.path.ends_with(DATABASE) => Verdict::Kill,
        _ => Verdict::Allow,
    });
    let crashed = Image::of(&scenario.root);
    assert!(crashed.bytes(DATABASE) == start.bytes(DATABASE) && crashed.is_mid_commit());

    let recorder = Recorder::start(&crashed, &scenario.root);
    let calls = (scenario.record_with(recorder, STATUS, |_| Verdict::Allow)).calls;
    let resizes_index = |call: &Call| call.to_string() == format!("resize ./{DATABASE}-shm");
    let place = calls.iter().position(resizes_index).unwrap();
    let kind = Kind::FullOnwards;
    let (ran, _) = scenario.inject(&crashed, STATUS, Fault { kind, place });
    ran.exits(1);
    let sides = scenario.check_image(&Image::of(&scenario.root));
    assert_eq!(sides.unwrap(), [Side::New]);
}

/// Exit statuses 2 and 3 would send the user to correct a project that has nothing wrong with it.
#[test]
fn a_failing_disk_is_not_blamed_on_the_project() {
    if !tracer::is_available() {
        return;
    }
    for (layout, chosen) in [
        ("lines", "stat ./events.jsonl"),
        ("lines", "readlink ./events.jsonl"),
        ("lines", "access ./"),
        ("folder", "stat ./notes"),
    ] {
        let scenario = Scenario::new(layouts::named(layout), Operation::Migrate);
        let mut failure = Some(Verdict::Fail(libc::EIO));
        let ran = scenario.trace(Operation::Migrate.command(), |call| {
            let verdict = failure.take_if(|_| call.to_string() == chosen);
            verdict.unwrap_or(Verdict::Allow)
        });
        ran.exits(1).says("Input/output error");
    }
}
