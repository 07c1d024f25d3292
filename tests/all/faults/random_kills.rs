//! SIGKILL at random moments, on stores of many batches, with no tracer to slow the process.

use std::time::Instant;

use super::effort::{announce, is_long, quick_or_long, random_for};
use super::layouts;
use super::scenario::{Operation, Scenario};
use super::tally::Tally;
use crate::support::Ran;

fn kill_at_random(layout: &str, size: usize) {
    let mut tally = Tally::default();
    for operation in [Operation::Migrate, Operation::Rollback] {
        let mut scenario = Scenario::new(layouts::named(layout).with_size(size), operation);
        let mut random = random_for(&scenario.name());
        let started = Instant::now();
        scenario.site.ok(operation.command());
        let mut span = started.elapsed();

        let enough = tally.total() + quick_or_long(2, 8);
        while tally.total() < enough {
            scenario.start.lay(&scenario.root);
            let mut child = scenario.site.command(operation.command()).spawn().unwrap();
            // Weighted towards the end, where the commit is.
            let delay = span.mul_f64(random.f64().sqrt());
            std::thread::sleep(delay);
            child.kill().unwrap();
            let ran = Ran::from(child.wait_with_output().unwrap());
            match ran.status {
                None => tally.count((scenario.layout.name, operation.name()), "random kill"),
                // It had finished, so aim earlier.
                Some(_) => span = delay,
            }
            let checked = scenario.check_run(&ran);
            tally.note(
                format!("{}: killed after {delay:?}", scenario.name()),
                checked,
            );
        }
    }
    if is_long() {
        announce(format!("{layout}: {} random kills", tally.total()));
    }
    tally.assert_nothing_broke();
}

/// In the long mode a table outgrows its database's cache, so pages are written before the commit.
fn rows() -> usize {
    quick_or_long(5_000, 120_000)
}

#[test]
fn a_table_survives() {
    kill_at_random("table", rows());
}

#[test]
fn a_wal_table_survives() {
    kill_at_random("WAL table with a field", rows());
}

#[test]
fn redb_tables_survive() {
    kill_at_random("redb tables", rows());
}

#[test]
fn lines_survive() {
    kill_at_random("lines", rows());
}

#[test]
fn a_folder_survives() {
    kill_at_random("folder", quick_or_long(200, 1_000));
}
