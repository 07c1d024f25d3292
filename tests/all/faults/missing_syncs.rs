//! The power cuts bite: with one of upcaster's syncs taken out, they find what it was for.

use super::effort::random_for;
use super::power::{Cut, Event, Recording, Survivors};
use super::scenario::{Operation, Scenario};
use super::{layouts, tracer};

#[track_caller]
fn is_missed(layout: &str, operation: Operation, is_removed: fn(&str) -> bool, harm: &str) {
    if !tracer::is_available() {
        return;
    }
    let mut scenario = Scenario::new(layouts::named(layout), operation);
    let recording = scenario.record().recording;
    let weakened = without(&recording, is_removed);
    let mut cuts = weakened.cuts(&mut random_for(layout));
    // The greatest losses are the likeliest to show.
    cuts.sort_by_key(|cut| !matches!(cut.survivors, Survivors::None));
    let harmful = cuts.into_iter().find(|&cut| {
        weakened.after(cut) != recording.after(cut)
            && (scenario.check_cut(&weakened, cut, true)).is_err_and(|broken| broken.contains(harm))
    });
    let cut = harmful.expect("no power cut showed that the sync is missing");
    // With the sync, the same cut does no harm.
    scenario.check_cut(&recording, cut, true).unwrap();
}

/// Takes out the last command's syncs that `is_removed` picks by their description.
fn without(recording: &Recording, is_removed: fn(&str) -> bool) -> Recording {
    let mut weakened = recording.clone();
    for event in &mut weakened.events[recording.start..] {
        if matches!(event, Event::Sync(_, call) if is_removed(call)) {
            *event = Event::Nothing;
        }
    }
    weakened
}

#[test]
fn the_sync_of_a_database() {
    let removed = |call: &str| call.ends_with("data.db");
    is_missed("table", Operation::Migrate, removed, "success was undone");
}

#[test]
fn the_sync_of_a_database_journal() {
    let removed = |call: &str| call.ends_with("data.db-journal");
    is_missed("table", Operation::Rollback, removed, "neither old");
}

#[test]
fn the_sync_of_a_checkpoint() {
    let removed = |call: &str| call.ends_with("data.db");
    is_missed(
        "WAL table",
        Operation::Migrate,
        removed,
        "success was undone",
    );
}

#[test]
fn the_syncs_of_a_redb_database() {
    let removed = |call: &str| call.ends_with("data.redb");
    is_missed(
        "redb tables",
        Operation::Migrate,
        removed,
        "success was undone",
    );
}

#[test]
fn the_sync_of_the_originals() {
    let removed = |call: &str| call.ends_with(".originals");
    is_missed("table", Operation::Migrate, removed, "originals is damaged");
}

#[test]
fn the_sync_of_saved_rows() {
    let removed = |call: &str| call.ends_with(".saved.jsonl");
    is_missed("table", Operation::ForcedRollback, removed, "has lost");
}

#[test]
fn the_sync_of_new_lines() {
    let removed = |call: &str| call.ends_with("pending/new/0");
    is_missed("lines", Operation::Migrate, removed, "neither old");
}

#[test]
fn the_sync_of_the_folder_that_holds_the_lines() {
    let removed = |call: &str| call == "fsync ./";
    is_missed(
        "lines",
        Operation::Rollback,
        removed,
        "is New, but has stamp 1",
    );
}

#[test]
fn the_sync_of_one_new_file() {
    let removed = |call: &str| call.ends_with("pending/new/1");
    is_missed("folder", Operation::Migrate, removed, "neither old");
}

#[test]
fn the_sync_of_a_subfolder() {
    let removed = |call: &str| call == "fsync ./notes/c";
    is_missed("folder", Operation::Migrate, removed, "neither old");
}

#[test]
fn the_sync_of_many_new_files() {
    let removed = |call: &str| call.starts_with("syncfs");
    is_missed("large folder", Operation::Migrate, removed, "neither old");
}

/// The old file is the only way back, or the only save, even if its writer never synced it.
#[test]
fn the_sync_of_an_old_file() {
    if !tracer::is_available() {
        return;
    }
    for (operation, harm) in [
        (Operation::Migrate, "is damaged"),
        (Operation::ForcedRollback, "has lost"),
    ] {
        let mut scenario = Scenario::new(layouts::named("lines"), operation);
        let mut recording = scenario.record().recording;
        recording.leave_unsynced("events.jsonl");
        let (at, survivors) = (recording.end(), Survivors::None);
        let mut cut = |recording| scenario.check_cut(recording, Cut { at, survivors }, true);
        cut(&recording).unwrap();
        let weakened = without(&recording, |call| call.ends_with("old/events.jsonl"));
        let broken = cut(&weakened).unwrap_err();
        assert!(broken.contains(harm), "{broken}");
    }
}
