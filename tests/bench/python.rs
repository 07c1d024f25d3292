//! The Python package: beside the same calls in Rust, and on Spark beside a Python UDF.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use upcaster::{Fate, Held, Migrator, Upcaster};
use wasmtime::error::Context;
use wasmtime::{Result, ensure};

use crate::Target::{AtLeast, AtMost};
use crate::peers::python;
use crate::stores::median;
use crate::{judge, players, plugin};

const BATCH: usize = 1_000_000;
const SINGLES: usize = 100_000;
const ROUNDS: usize = 7;
const SPARK_ROWS: usize = 2_000_000;

/// One of the scripts beside this file, with the plugin and a file of these records.
fn script(name: &str, folder: &Path, records: &[String]) -> Result<Command> {
    fs::write(folder.join("old.txt"), records.join("\n"))?;
    let mut command = python()?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/bench");
    command
        .arg("-I")
        .arg(script.join(name))
        .arg(plugin("player"));
    command.current_dir(folder).stdout(Stdio::piped());
    Ok(command)
}

fn records(count: usize) -> Vec<String> {
    (0..count as u64).map(players::json).collect()
}

pub fn calls() -> Result<()> {
    println!("A million records from Python and from Rust, median of {ROUNDS}");
    let (folder, records) = (tempfile::tempdir()?, records(BATCH));
    let mut python = script("python_calls.py", folder.path(), &records)?;
    let mut python = (python.arg(SINGLES.to_string()).stdin(Stdio::piped())).spawn()?;
    let mut turns = python.stdin.take().context("no input")?;
    let mut replies = BufReader::new(python.stdout.take().context("no output")?).lines();
    let migrator = Migrator::builder().plugins(plugin("player")).build()?;
    let upcaster = Upcaster::new(&migrator, "player", 1, Some(2.into()))?.text(true);
    // In one arena, as Arrow has them.
    let arena = records.concat();
    let held = || arena.as_bytes().chunks(records[0].len()).map(Held::new);

    let mut times = [const { Vec::new() }; 4];
    let mut results = Vec::new();
    for _ in 0..ROUNDS {
        writeln!(turns)?;
        let reply: [f64; 2] = serde_json::from_str(&replies.next().context("Python failed")??)?;
        (times.iter_mut().zip(reply)).for_each(|(times, seconds)| times.push(seconds));

        drop(results);
        let start = Instant::now();
        results = Vec::with_capacity(arena.len() * 5 / 4);
        let mut ends = Vec::with_capacity(BATCH);
        upcaster.all(held(), |fate| {
            if let Fate::Migrated(record, _) = fate {
                results.extend_from_slice(record);
                ends.push(results.len());
            }
        })?;
        times[2].push(start.elapsed().as_secs_f64());
        ensure!(ends.len() == BATCH, "records failed");

        let start = Instant::now();
        (held().take(SINGLES)).try_for_each(|record| upcaster.one(record).map(drop))?;
        times[3].push(start.elapsed().as_secs_f64());
    }
    drop(turns);
    ensure!(python.wait()?.success(), "Python failed");
    let agree = fs::read(folder.path().join("new.txt"))? == results;
    ensure!(agree, "the results differ");

    let [python_batch, python_one, rust_batch, rust_one] = times.map(median);
    for (name, seconds, count) in [
        ("Rust, Upcaster::all", rust_batch, BATCH),
        ("Python, upcast_batch", python_batch, BATCH),
        ("Rust, Upcaster::one", rust_one, SINGLES),
        ("Python, upcast", python_one, SINGLES),
    ] {
        println!(
            "  {name:<44} {:>9.0} ns a record",
            seconds * 1e9 / count as f64
        );
    }
    judge(
        "Python batch / Rust batch",
        python_batch / rust_batch,
        AtMost(1.2),
    );
    Ok(())
}

pub fn spark() -> Result<()> {
    println!("Two million rows of Parquet on Spark, medians");
    let folder = tempfile::tempdir()?;
    let mut python = script("python_spark.py", folder.path(), &records(SPARK_ROWS))?;
    let output = python.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "Python failed");
    let times: Vec<(String, Vec<f64>)> = serde_json::from_slice(&output.stdout)?;
    let mut medians = Vec::new();
    for (name, seconds) in times {
        let seconds = median(seconds);
        println!("  {name:<44} {seconds:>9.2} s");
        medians.push(seconds);
    }
    let udf = medians[1].min(medians[2]);
    judge("the quicker UDF / upcast", udf / medians[0], AtLeast(3.0));
    Ok(())
}
