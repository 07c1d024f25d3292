//! The compile cache saves compiling, and gives back nothing that it cannot trust.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempDir;
use upcaster::{Isolation, Progress};

use super::compare::{Verdict, builder, isolation, run};
use super::guest::{Guest, record};

/// Runs a guest that emits `number`, and returns whether it had to be compiled.
#[track_caller]
fn compiles(cache: &Path, number: u32, fresh: bool) -> bool {
    let compiled = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&compiled);
    let plugin = Guest::step(&format!("(call $emit (i32.const {number}))")).bytes();
    let migrator = builder(&plugin)
        .cache(Some(cache.to_owned()))
        .fresh_instances(fresh)
        .on_progress(move |event| {
            flag.fetch_or(
                matches!(event, Progress::Compiling { .. }),
                Ordering::Relaxed,
            );
        });
    let migrator = migrator.build().unwrap();
    assert_eq!(run(&migrator, &[record([])]), [Verdict::words([number])]);
    assert_eq!(isolation(&migrator) != Isolation::Rewind, fresh);
    compiled.load(Ordering::Relaxed)
}

/// A cache that holds the guest that emits `number`, and the entry with its code.
fn warm(number: u32) -> (TempDir, PathBuf) {
    let cache = TempDir::new().unwrap();
    assert!(compiles(cache.path(), number, false));
    let entries = fs::read_dir(&cache).unwrap().map(|e| e.unwrap().path());
    let code = entries.max_by_key(|path| path.metadata().unwrap().len());
    (cache, code.unwrap())
}

/// Requires that the damage causes one miss, which repairs the entry.
#[track_caller]
fn is_a_miss(damage: impl FnOnce(&Path)) {
    let (cache, entry) = warm(1);
    damage(&entry);
    assert!(compiles(cache.path(), 1, false));
    assert!(!compiles(cache.path(), 1, false));
}

#[test]
fn each_plugin_is_compiled_once_for_each_path() {
    let cache = TempDir::new().unwrap();
    for cold in [true, false] {
        for (number, fresh) in [(1, false), (1, true), (2, false)] {
            assert_eq!(compiles(cache.path(), number, fresh), cold);
        }
    }
}

#[test]
fn a_corrupted_entry_is_a_miss() {
    for thirds in 0..=3 {
        is_a_miss(|entry| {
            let mut bytes = fs::read(entry).unwrap();
            let place = (bytes.len() - 1) * thirds / 3;
            bytes[place] ^= 1;
            fs::write(entry, bytes).unwrap();
        });
    }
}

#[test]
fn a_truncated_entry_is_a_miss() {
    for length in [0, 31, 32, 4096] {
        is_a_miss(|entry| fs::write(entry, &fs::read(entry).unwrap()[..length]).unwrap());
    }
}

#[test]
fn another_plugins_entry_is_a_miss() {
    let (_cache, other) = warm(2);
    is_a_miss(|entry| fs::write(entry, fs::read(other).unwrap()).unwrap());
}

#[cfg(unix)]
#[test]
fn an_entry_that_others_can_write_is_a_miss() {
    use std::os::unix::fs::PermissionsExt;
    for mode in [0o602, 0o620] {
        is_a_miss(|entry| fs::set_permissions(entry, fs::Permissions::from_mode(mode)).unwrap());
    }
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    for _ in 0..2 {
        assert!(compiles(not_a_folder.path(), 1, false));
    }
}
