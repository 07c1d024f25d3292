//! Development tasks, run as `cargo xtask TASK`.

mod bench;
mod chart;
mod checks;
mod demo;
mod packaging;
mod plugins;
mod python;
mod sdk_lints;
mod toolchain;

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::toolchain::root;

const USAGE: &str = "usage: cargo xtask TASK
  demo             migrate a generated save file through the player plugin
  test [ARGS]      run every test; with ARGS, only Rust's, and they go to `cargo test`
  python [ARGS]    build the Python wheel and test it; ARGS go to pytest
  lint             check formatting, lints and types in every language
  faults           inject every fault, not a sample
  packaging        install the command from git and from its package, and use it
  bench [PART...]  run the benchmarks
  chart            draw the chart of docs/performance.md from its first table
  plugins          build the example plugins into target/plugins";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments
        .split_first()
        .map(|(task, rest)| (task.as_str(), rest))
    {
        Some(("demo", [])) => demo::run(),
        Some(("test", rest)) => checks::test(rest),
        Some(("python", rest)) => plugins::build().and_then(|()| python::test(rest)),
        Some(("lint", [])) => checks::lint(),
        Some(("faults", [])) => checks::faults(),
        Some(("packaging", [])) => plugins::build().and_then(|()| packaging::check()),
        Some(("bench", rest)) => bench::run_parts(rest),
        Some(("chart", [])) => chart::draw(),
        Some(("plugins", [])) => plugins::build(),
        _ => bail!(USAGE),
    }
}

/// cargo at the root of the repository, with these arguments split at spaces.
fn cargo(arguments: &str) -> Command {
    let mut cargo = builder(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).args(arguments.split_whitespace());
    cargo
}

/// cargo, or a program that runs it.
fn builder(program: impl AsRef<OsStr>) -> Command {
    let mut cargo = Command::new(program);
    // These describe xtask. ring's build script watches them, so all that uses it would be
    // compiled again after each cargo command of one's own.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn run(command: &mut Command) -> Result<()> {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let line = words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ");
    let status = command
        .status()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed");
    Ok(())
}
