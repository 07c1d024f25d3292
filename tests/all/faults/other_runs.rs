//! Faults in runs that stage or commit differently from those of the campaign.

use std::collections::HashSet;

use serde_json::json;

use super::checks::{Checked, STATUS, ending, panicked, require};
use super::effort::{announce, is_long, quick_or_long, random_for, sample};
use super::fault::{Fault, Kind};
use super::image::{Image, write_file};
use super::scenario::{Operation, Recorded, Scenario};
use super::store::{Contents, MODE};
use super::tally::Tally;
use super::{layouts, tracer};
use crate::declarative::{in_files, manifest, rename, step};

const EACH: &str = "commit = 'each'";

/// One of the campaign's stores, with more settings.
fn with_settings(layout: &str, more: &str) -> Scenario {
    let scenario = Scenario::new(layouts::named(layout), Operation::Migrate);
    let settings = scenario.site.read("upcaster.toml");
    scenario.site.write("upcaster.toml", settings + more);
    scenario
}

fn use_only(scenario: &Scenario, manifest: String) {
    std::fs::remove_file(scenario.site.path("migrations/probe.wasm")).unwrap();
    scenario.site.write("migrations/app.json", manifest);
}

#[test]
fn committing_each_row() {
    withstand("each row", with_settings("table with a field", EACH), false);
}

#[test]
fn committing_each_file() {
    withstand(
        "each file",
        with_settings("folder with a field", EACH),
        false,
    );
}

#[test]
fn a_folder_with_claims() {
    let claims = "min_generation = { file = 'meta', field = '/min' }";
    withstand("claims", with_settings("folder with a field", claims), true);
}

#[test]
fn a_folder_in_several_legs_with_its_own_version() {
    let scenario = with_settings("folder with a field", "");
    let steps = json!([
        step(
            "file_create",
            json!({ "path": "new/deep/made.json", "content": "{\"a\":1}" })
        ),
        step("file_move", json!({ "from": "a", "to": "moved" })),
        in_files("**/*.json", rename("a", "b")),
    ]);
    let folder = scenario.root.join("notes");
    use_only(&scenario, manifest(steps));
    (scenario.site).configure(&format!(
        "[stores.app]\nfolder = {folder:?}\nversion = {{ file = 'spec', field = '/v' }}"
    ));
    write_file(&folder.join("spec"), MODE, br#"{"v":1}"#);
    withstand("legs", scenario, true);
}

#[test]
fn a_file_of_fixed_size_records() {
    let scenario = with_settings("lines with a field", "");
    let layout = |size, kind| json!({ "size": size, "fields": [{ "name": "n", "type": kind, "offset": 0 }] });
    let plugin = json!({ "name": "app", "domains": { "app": { "layouts": { "1": layout(1, "u8"), "2": layout(2, "u16") } } } });
    let file = scenario.root.join("events.jsonl");
    use_only(&scenario, plugin.to_string());
    scenario
        .site
        .configure(&format!("[stores.app]\nfixed = {file:?}"));
    scenario.site.ok("stamp app --at 1 --yes");
    withstand("fixed", scenario, true);
}

struct Run {
    scenario: Scenario,
    old: Contents,
    new: Contents,
    /// Otherwise only each record must be whole.
    is_atomic: bool,
}

fn withstand(name: &'static str, mut scenario: Scenario, is_atomic: bool) {
    if !tracer::is_available() {
        return;
    }
    let read = |scenario: &Scenario| scenario.layout.stores[0].read(&scenario.root).unwrap();
    scenario.start = Image::of(&scenario.root);
    let old = read(&scenario);
    let Recorded {
        calls, recording, ..
    } = scenario.record();
    let run = Run {
        new: read(&scenario),
        scenario,
        old,
        is_atomic,
    };
    assert!(run.old != run.new);

    let (mut random, mut tally) = (random_for(name), Tally::default());
    // Never left to the sample: after one of these syncs fails, a journal is in place.
    let (always, others): (Vec<_>, _) = Fault::all_in(&calls).partition(|fault| {
        let call = calls[fault.place].to_string();
        matches!(fault.kind, Kind::ErrorOnwards)
            && call.starts_with("fsync")
            && call.ends_with("/pending")
    });
    let sampled = sample(&mut random, others, quick_or_long(6, usize::MAX));
    for fault in always.into_iter().chain(sampled) {
        let command = Operation::Migrate.command();
        if let (ran, Some(call)) = run.scenario.inject(&run.scenario.start, command, fault) {
            tally.count((name, "migrate"), fault.kind.name());
            let promised = match ran.status {
                Some(0) => Some(&run.new),
                Some(1) => Some(&run.old),
                _ => None,
            };
            let checked = run
                .check(promised)
                .map_err(|broken| format!("{broken}, after {}", ending(&ran)));
            assert!(!panicked(&ran), "{}", ending(&ran));
            tally.note(format!("{name}: {fault:?} at {call}"), checked);
        }
    }
    let (mut cuts, mut states) = (recording.cuts(&mut random), HashSet::new());
    // The first is at the very end, and loses all that it can.
    random.shuffle(&mut cuts[1..]);
    let cuts = cuts
        .into_iter()
        .filter(|&cut| states.insert(recording.after(cut).fingerprint()));
    for cut in cuts.take(quick_or_long(6, usize::MAX)) {
        tally.count((name, "migrate"), "power cut");
        recording.after(cut).lay(&run.scenario.root);
        let checked = run.check((cut.at == recording.end()).then_some(&run.new));
        tally.note(format!("{name}: {}", recording.describe(cut)), checked);
    }
    if is_long() {
        announce(format!("{name}: {} faults", tally.total()));
    }
    tally.assert_nothing_broke();
}

impl Run {
    fn read(&self) -> Checked<Contents> {
        self.scenario.layout.stores[0].read(&self.scenario.root)
    }

    /// The store is sound, the next run finishes, and rollbacks lead all the way back.
    fn check(&self, promised: Option<&Contents>) -> Checked {
        self.scenario.succeed(STATUS)?;
        let (found, sides) = (self.read()?, [&self.old, &self.new]);
        let mut keys = self.old.keys().chain(found.keys());
        let is_sound = match (promised, self.is_atomic) {
            (Some(promised), _) => found == *promised,
            (None, true) => sides.contains(&&found),
            (None, false) => {
                keys.all(|key| sides.iter().any(|side| side.get(key) == found.get(key)))
            }
        };
        require!(is_sound, "it holds {found:?}");
        self.scenario.succeed(Operation::Migrate.command())?;
        require!(self.read()? == self.new, "the next run did not finish it");
        let rollback = || self.scenario.site.run(Operation::Rollback.command());
        let last = std::iter::repeat_with(rollback).find(|ran| ran.status != Some(0));
        require!(self.read()? == self.old, "it did not roll back: {last:?}");
        self.scenario.check_nothing_pending()
    }
}
