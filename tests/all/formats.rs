//! What a release leaves on disk must open in every later one, and damage to it must never do harm.
//!
//! `tests/formats/N/` holds stores as format `N` left them. They are never made again.

use std::fs;
use std::path::Path;

use upcaster::{MigratorBuilder, Project};

use crate::support::{Site, cache, plugin, repository};

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        match entry.file_type().unwrap().is_dir() {
            true => copy(&entry.path(), &target),
            false => drop(fs::copy(entry.path(), target).unwrap()),
        }
    }
}

/// A table, a JSON Lines file and a folder that were migrated from 1 to 2, and a second folder
/// whose commit was cut off after the first of its two files.
fn sample() -> Site {
    let site = Site::empty();
    copy(&repository().join("tests/formats/1"), &site.path(""));
    site.write("migrations/probe.wasm", fs::read(plugin("probe")).unwrap());
    site
}

const OLD: [&str; 3] = [r#"{"a":1}"#, r#"{"do":"keep"}"#, r#"{"do":"drop"}"#];

fn is_rolled_back(site: &Site, store: &str) -> bool {
    match store {
        "t" => {
            site.rows("SELECT doc, note FROM t")
                == [
                    &format!("{}|1.5", OLD[0]),
                    &format!("{}|x", OLD[1]),
                    &format!("{}|y", OLD[2]),
                    "NULL|z",
                ]
        }
        "lines" => site.read("data.jsonl") == OLD.join("\n") + "\n",
        _ => site.files("data").into_values().eq(OLD.map(str::as_bytes)),
    }
}

#[test]
fn format_1_opens_and_rolls_back() {
    let site = sample();
    site.ok("status")
        .says("cut: recovered from an interrupted commit");
    assert_eq!(
        [site.read("cut/1"), site.read("cut/2")],
        [r#"{"b":1}"#, r#"{"b":2}"#]
    );
    for store in site.ok("status --json").json()["stores"]
        .as_array()
        .unwrap()
    {
        assert_eq!(store["stamp"], 2);
    }
    let history = site.ok("history t --json").json();
    assert_eq!(history[0]["steps"][0], "probe 1 -> 2");
    assert_eq!(history[0]["counts"]["dropped"], 1);

    site.ok("rollback cut --yes");
    assert_eq!(
        [site.read("cut/1"), site.read("cut/2")],
        [r#"{"a":1}"#, r#"{"a":2}"#]
    );
    site.ok("rollback --yes");
    assert!(
        ["t", "lines", "files"]
            .iter()
            .all(|store| is_rolled_back(&site, store))
    );
    site.ok("migrate --yes");
}

#[test]
fn a_later_format_is_refused_with_the_advice_to_update() {
    let site = sample();
    site.ok("status");
    site.sql("UPDATE upcaster_stamps SET stamp = json_set(stamp, '$.format', 2)");
    site.refuses("migrate t --yes", 3)
        .says("is in format 2")
        .says("update upcaster");
    for (path, mut content) in site.all_files("") {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("originals") if path.starts_with("data") => content[12] = 2,
            Some("journal") => content[r#"{"format":"#.len()] = b'2',
            _ => continue,
        }
        site.write(path, content);
    }
    for store in ["files", "lines"] {
        site.refuses(&format!("rollback {store} --yes"), 3)
            .says("is in format 2");
    }
}

fn mutate(random: &mut fastrand::Rng, bytes: &mut Vec<u8>) {
    let at = random.usize(..bytes.len());
    let until = (at + random.usize(1..40)).min(bytes.len());
    match random.u8(..6) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..until)),
        2 => bytes[at..until].fill([0, 0xff, b'9'][random.usize(..3)]),
        3 => drop(bytes.splice(at..at, bytes[at..until].to_vec())),
        4 => drop(bytes.splice(at..at, *b"../")),
        _ => bytes[at] ^= 1 << random.u8(..8),
    }
}

/// A rollback from damaged files restores exactly, or changes nothing.
#[test]
fn damaged_originals_journals_and_ledgers_do_no_harm() {
    let rounds = if std::env::var_os("UPCASTER_FUZZ").is_some() {
        20_000
    } else {
        600
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..rounds {
        let site = sample();
        let stores = [
            ("t", ".upcaster/data.db"),
            ("lines", ".upcaster/file"),
            ("files", "data/."),
            ("cut", "cut/."),
        ];
        let (store, prefix) = stores[random.usize(..4)];
        let mut files = site.all_files("");
        files.retain(|path, content| {
            path.to_str().unwrap().starts_with(prefix) && !content.is_empty()
        });
        let (path, mut content) = random.choice(files).unwrap();
        mutate(&mut random, &mut content);
        site.write(&path, content);

        let before = site.files("");
        let project = Project::open(site.path("upcaster.toml")).unwrap();
        let project = project
            .configure(|builder: MigratorBuilder| Ok(builder.cache(Some(cache()))))
            .unwrap();
        let result = project
            .last_run(&[store.to_owned()])
            .and_then(|run| project.rollback(&run, false));
        refused += u32::from(result.is_err());
        let outside = |mut files: std::collections::BTreeMap<std::path::PathBuf, _>| {
            files.retain(|path, _| !path.starts_with("cut"));
            files
        };
        let sound = match (store, &result) {
            ("cut", _) => {
                let is_whole = |n| {
                    [format!(r#"{{"a":{n}}}"#), format!(r#"{{"b":{n}}}"#)]
                        .contains(&site.read(format!("cut/{n}")))
                };
                is_whole(1) && is_whole(2) && outside(site.files("")) == outside(before)
            }
            (_, Ok(_)) => is_rolled_back(&site, store),
            (_, Err(_)) => site.files("") == before,
        };
        assert!(sound, "after damage to {}: {result:?}", path.display());
    }
    assert!(refused > rounds / 2, "only {refused} were noticed");
}
