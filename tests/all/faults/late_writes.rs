//! The application writes to a file between a crash and the recovery. That is never lost.

use std::fs;

use super::checks::{Checked, STATUS, check_version, ending, require};
use super::effort::{quick_or_long, random_for, sample};
use super::image::{Image, write_file};
use super::power::Event;
use super::scenario::{Operation, Scenario};
use super::store::{MODE, Shape, Side};
use super::tally::Tally;
use super::{layouts, tracer};

const LATE: &str = "{\"v\":3,\"b\":\"written-late\"}\n";

#[derive(Clone, Copy, Debug)]
enum Manner {
    /// To the same file, under all its names.
    Append,
    /// As an editor does, by renaming a longer file over it.
    Replace,
}

#[test]
fn lines_stay_whole_and_keep_the_write() {
    write_after_each_crash("lines", &[0], quick_or_long(8, usize::MAX));
    write_after_each_crash("lines with a field", &[0], quick_or_long(2, usize::MAX));
}

/// Records 0 and 3 change, 1 does not, and 2 is dropped.
#[test]
fn a_folder_keeps_both_and_says_so() {
    write_after_each_crash("folder", &[0, 1, 2, 3], quick_or_long(12, usize::MAX));
    write_after_each_crash("folder with a field", &[0, 2], quick_or_long(4, usize::MAX));
}

fn write_after_each_crash(layout: &str, records: &[usize], most: usize) {
    if !tracer::is_available() {
        return;
    }
    let mut tally = Tally::default();
    for operation in [Operation::Migrate, Operation::Rollback] {
        let mut scenario = Scenario::new(layouts::named(layout), operation);
        let recording = scenario.record().recording;
        let mut cases = Vec::new();
        for at in recording.start..recording.end() {
            if matches!(recording.events[at], Event::Names(_))
                && recording.after_kill(at).is_mid_commit()
            {
                let manners = |&record| [Manner::Append, Manner::Replace].map(|m| (at, record, m));
                cases.extend(records.iter().flat_map(manners));
            }
        }
        assert!(!cases.is_empty());
        for (at, record, manner) in sample(&mut random_for(&scenario.name()), cases, most) {
            let path = scenario.layout.stores[0].path(record);
            let checked =
                write_and_recover(&mut scenario, &recording.after_kill(at), &path, manner);
            let name = scenario.name();
            tally.note(
                format!("{name}: {manner:?} {path} after event {at}"),
                checked,
            );
        }
    }
    tally.assert_nothing_broke();
}

fn write_and_recover(
    scenario: &mut Scenario,
    crashed: &Image,
    path: &str,
    manner: Manner,
) -> Checked {
    crashed.lay(&scenario.root);
    let before = String::from_utf8_lossy(crashed.bytes(path).unwrap_or_default());
    let written = format!("{before}{LATE}");
    let file = scenario.root.join(path);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    if let Manner::Replace = manner {
        _ = fs::remove_file(&file);
    }
    write_file(&file, MODE, written.as_bytes());

    let recovery = scenario.site.run(STATUS);
    let status = scenario.succeed(STATUS)?.json();
    scenario.check_nothing_pending()?;
    let is_kept = || fs::read(&file).is_ok_and(|bytes| bytes == written.as_bytes());
    require!(is_kept(), "the recovery lost the write");

    // The rest of the store, without the write, must be on one side.
    let (store, expected) = (&scenario.layout.stores[0], &scenario.expected[0]);
    let mut found = store.read(&scenario.root)?;
    let own = (!before.is_empty()).then(|| format!("{MODE:o} {before}"));
    let sides = [(Side::Old, &expected.old), (Side::New, &expected.new)];
    let whole = sides.into_iter().find(|(_, wanted)| {
        let stand_in = match store.shape {
            Shape::Folder => wanted.get(path),
            _ => own.as_ref(),
        };
        found.remove(path);
        found.extend(stand_in.map(|text| (path.to_owned(), text.clone())));
        found == **wanted
    });
    let (side, wanted) = whole.ok_or("the rest of the store is neither old nor new")?;
    if store.stamped {
        check_version(&status, store, side)?;
    }

    // Did the commit go on without this file?
    let passed_over = side == scenario.operation.goal() && own.as_ref() != wanted.get(path);
    let name = path.trim_start_matches("notes/");
    let reported = recovery.status == Some(3) && recovery.stderr.contains(name);
    require!(
        if passed_over {
            reported
        } else {
            matches!(recovery.status, Some(0 | 3))
        },
        "the store is {side:?}, and the recovery ended with {}",
        ending(&recovery)
    );
    if let Some(text) = wanted.get(path).filter(|_| passed_over) {
        let (_mode, text) = text.split_once(' ').unwrap();
        require!(
            Image::of(&scenario.root).holds(&[".unapplied"], text),
            "what the commit held for the file is gone"
        );
    }

    let rollback = scenario.site.run(Operation::Rollback.command());
    require!(
        rollback.status == Some(3) && is_kept(),
        "a rollback did not refuse to overwrite the write: {}",
        ending(&rollback)
    );
    Ok(())
}
