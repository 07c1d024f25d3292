//! Breaks the real binary's disk, power and process, and checks that nothing is lost.
//!
//! `docs/fault-testing.md` says what is injected and what is assumed of a disk.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

// What is tested, and what must hold.
mod checks;
mod effort;
mod layouts;
mod scenario;
mod store;

// How faults are made.
mod call;
mod fault;
mod fingerprint;
mod image;
mod power;
mod recorder;
mod tally;
mod tracer;

// The tests.
mod campaign;
mod field_reports;
mod late_writes;
mod missing_syncs;
mod other_runs;
mod races;
mod random_kills;
mod regressions;
