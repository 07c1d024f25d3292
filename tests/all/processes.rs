//! Signals, locks and terminals.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BINARY, LINES, Ran, Site, TABLE, TO_2};

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

/// Starts a run that hangs in its step, and returns once it holds the lock.
fn hanging_run(site: &Site) -> Child {
    site.configure(&format!("[limits]\nrecord_seconds = 600\n{LINES}"));
    let child = site.command(TO_2).spawn().unwrap();
    let has_begun = || {
        let folders = std::fs::read_dir(site.path(".upcaster"))
            .into_iter()
            .flatten()
            .flatten();
        let mut files = folders.flat_map(|folder| {
            std::fs::read_dir(folder.path())
                .into_iter()
                .flatten()
                .flatten()
        });
        files.any(|file| file.file_name().to_string_lossy().ends_with(".originals"))
    };
    while !has_begun() {
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

#[test]
fn a_signal_cancels_even_a_hanging_step() {
    for signal in [Signal::INT, Signal::TERM] {
        let content = "{\"a\":1}\n{\"do\":\"hang\"}\n";
        let site = Site::lines(content);
        let child = hanging_run(&site);
        kill_process(Pid::from_child(&child), signal).unwrap();
        finish(child).exits(1).says("cancelled");
        assert_eq!(site.read("data.jsonl"), content);
        let kept = site.all_files(".upcaster").into_keys();
        let kept: Vec<_> = kept
            .map(|path| path.file_name().unwrap().to_owned())
            .collect();
        assert_eq!(kept, [".gitignore", "ledger.json", "lock"]);
        site.ok("history").says("cancelled");
    }
}

#[test]
fn waiting_for_a_file_store_ends_at_the_limit() {
    let site = Site::lines("{\"do\":\"hang\"}\n");
    let mut holder = hanging_run(&site);
    site.configure(&format!("[limits]\nlock_wait_seconds = 0.1\n{LINES}"));
    let ran = site.run(TO_2);
    holder.kill().unwrap();
    holder.wait().unwrap();
    ran.exits(1).says("`limits.lock_wait_seconds`");
}

#[test]
fn a_run_waits_for_the_database_and_then_sees_what_was_written() {
    let site = Site::table(r#"CREATE TABLE t (doc); INSERT INTO t VALUES ('{"a":1}')"#);
    let writer = site.database();
    writer
        .execute_batch(r#"BEGIN IMMEDIATE; INSERT INTO t VALUES ('{"a":2}')"#)
        .unwrap();
    site.configure(&format!("[limits]\nlock_wait_seconds = 0.1\n{TABLE}"));
    site.run(TO_2).exits(1).says("kept it locked");

    site.configure(TABLE);
    let mut child = site.command(TO_2).spawn().unwrap();
    let mut diagnostics = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(diagnostics.next().unwrap().unwrap().contains("Waiting"));
    writer.execute_batch("COMMIT").unwrap();
    finish(child).exits(0);
    assert_eq!(site.docs(), [r#"{"b":1}"#, r#"{"b":2}"#]);
}

/// Runs the binary under a pseudo-terminal, answers its question, and returns the screen's text.
#[cfg(target_os = "linux")]
fn at_a_terminal(site: &Site, arguments: &str, answer: &str) -> String {
    let mut script = site.program("script");
    script.args([
        "-qec",
        &format!("stty cols 120; '{BINARY}' {arguments}"),
        "/dev/null",
    ]);
    script
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .env_remove("CI");
    let mut child = script.stdin(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    keys.write_all(answer.as_bytes()).unwrap();
    let mut text = String::new();
    screen.read_to_string(&mut text).unwrap();
    child.wait().unwrap();
    text
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_it_asks_and_shows_progress_and_colour() {
    let site = Site::lines("{\"a\":1}\n".repeat(20_000));
    for answer in ["\n", "no\n"] {
        assert!(at_a_terminal(&site, "migrate --from 1", answer).contains("Migrate? [y/N]"));
        assert!(!site.path(".upcaster").exists());
    }
    let screen = at_a_terminal(&site, "migrate --from 1 --dry-run", "");
    assert!(
        screen.contains("\x1b[31m  - {\"a\":1}") && screen.contains("\x1b[32m  + {\"b\":1}"),
        "{screen:?}"
    );

    let screen = at_a_terminal(&site, "migrate --from 1", "y\n");
    assert!(
        ["/20,000", "/s", " left", "Done."]
            .iter()
            .all(|part| screen.contains(part)),
        "{screen:?}"
    );
    assert_eq!(site.read("data.jsonl"), "{\"b\":1}\n".repeat(20_000));
}

#[test]
fn a_closed_output_does_not_change_the_outcome() {
    let site = Site::lines("{\"a\":1}\n");
    let mut child = site.command(TO_2).spawn().unwrap();
    drop(child.stdout.take());
    finish(child).exits(0);
    assert_eq!(site.read("data.jsonl"), "{\"b\":1}\n");
}
