//! JSON Lines as people save them.

use std::fs;
use std::io::Write;

use crate::support::{LINES, Site, TO_2};

#[test]
fn everything_between_the_records_is_kept() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..20 {
        let mut old = String::from(["", "\u{feff}"][round % 2]);
        let mut new = old.clone();
        let count = random.usize(1..120);
        for n in 1..=count {
            let ends = ["\n", "\r\n", ""];
            let end = ends[random.usize(..if n == count { 3 } else { 2 })];
            let (before, after) = match random.u8(..6) {
                0 => (" \t".to_owned(), Some(" \t".to_owned())),
                1 => (String::new(), Some(String::new())),
                2 => (r#"{"do":"drop"}"#.to_owned(), None),
                3 => (
                    r#"{"do":"keep"}"#.to_owned(),
                    Some(r#"{"do":"keep"}"#.to_owned()),
                ),
                _ => (
                    format!(r#" {{"a": {n}}} "#),
                    Some(format!(r#" {{"b": {n}}} "#)),
                ),
            };
            old += &(before + end);
            new.extend(after.map(|line| line + end));
        }
        let site = Site::lines(&old);
        site.ok(TO_2);
        assert_eq!(site.read("data.jsonl"), new);
        site.ok("rollback --yes");
        assert_eq!(site.read("data.jsonl"), old);
    }
}

#[test]
fn a_result_with_line_breaks_goes_back_on_one_line() {
    let site = Site::lines("{\"do\":\"lines\",\"a\":[1.50,\"x y\"]}\n");
    site.ok(TO_2);
    assert_eq!(
        site.read("data.jsonl"),
        "{\"do\": \"lines\",\"a\": [1.50,\"x y\"]}\n"
    );

    for text in ["two\\nlines", "", " "] {
        let site = Site::lines(format!(r#"{{"do":"text","text":"{text}"}}"#));
        site.run(TO_2)
            .exits(1)
            .says("cannot be a line of JSON Lines");
    }
}

#[test]
fn a_file_in_which_nothing_changes_is_not_replaced() {
    let site = Site::lines("{\"do\":\"keep\"}\n");
    let modified = || {
        fs::metadata(site.path("data.jsonl"))
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = modified();
    site.ok(TO_2);
    assert_eq!(modified(), before);
    site.ok("status").says("at version 2");
}

#[test]
fn a_wrong_encoding_or_line_end_is_named_as_the_cause() {
    Site::lines("{}\r{}\r")
        .refuses(TO_2, 1)
        .says("end in CR alone");
    let text = "\u{feff}{\"a\":1}\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    Site::lines(text.collect::<Vec<_>>())
        .refuses(TO_2, 1)
        .says("save it as UTF-8");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_open_for_writing_is_refused() {
    let site = Site::lines("{\"a\":1}\n");
    let mut log = fs::File::options()
        .append(true)
        .open(site.path("data.jsonl"))
        .unwrap();
    site.run(TO_2).exits(3).says("open for writing");
    log.write_all(b"{\"a\":2}\n").unwrap();
    assert_eq!(site.read("data.jsonl"), "{\"a\":1}\n{\"a\":2}\n");
}

#[test]
fn a_file_that_changes_during_the_run_fails_it() {
    let site = Site::lines("{\"a\":1}\n");
    let append = format!("echo '{{}}' >> {}", site.path("data.jsonl").display());
    site.configure(&format!("{LINES}verify = ['sh', '-c', \"{append}\"]"));
    site.run(TO_2)
        .exits(1)
        .says("data.jsonl changed during the run");
    assert_eq!(site.read("data.jsonl"), "{\"a\":1}\n{}\n");
    site.refuses("migrate --yes", 3).says("no stamp");
}

#[test]
fn a_file_restored_without_its_stamp_is_refused() {
    let site = Site::lines("{\"n\":1}\n");
    site.ok("migrate --from 2 --yes");
    site.write("data.jsonl", "{\"n\":2}\n{\"n\":7}\n");
    site.ok("status --check");
    for restored in ["{\"n\":1}\n", "{\"n\":1}\n{\"appended\":1}\n"] {
        site.write("data.jsonl", restored);
        site.refuses("migrate --yes", 3)
            .says("what it held at version 2");
    }
    site.ok("stamp lines --at 2 --yes");
    site.ok("migrate --yes");
    let migrated = site.read("data.jsonl");

    // The other way round would migrate it twice.
    site.ok("rollback --yes");
    site.write("data.jsonl", migrated);
    site.refuses("migrate --yes", 3)
        .says("what it held at version 3");
}

#[test]
fn output_writes_a_stamped_copy_and_leaves_the_file_alone() {
    let site = Site::lines("{\"a\":1}\n");
    site.ok("migrate --from 1 --output out/new");
    assert_eq!(
        (site.read("data.jsonl"), site.read("out/new/data.jsonl")),
        ("{\"a\":1}\n".into(), "{\"b\":1}\n".into())
    );
    assert!(!site.path(".upcaster").exists());
    site.refuses("migrate --from 1 --output out/new", 2)
        .says("is not empty");
    site.configure(&LINES.replace("data.jsonl", "out/new/data.jsonl"));
    site.ok("status --check");
}

#[test]
fn neither_a_later_run_nor_a_needless_stamp_hides_a_restored_file() {
    for between in [
        ["rollback --yes", "migrate --to 2 --yes"],
        ["stamp lines --at 3 --yes", "rollback --yes"],
    ] {
        let site = Site::lines("{\"a\":1,\"cents\":3}\n");
        site.ok("migrate --from 1 --yes");
        let migrated = site.read("data.jsonl");
        between.iter().for_each(|command| drop(site.ok(command)));
        site.ok("plan");
        site.write("data.jsonl", migrated);
        site.refuses("migrate --yes", 3)
            .says("what it held at version 3");
    }
}
