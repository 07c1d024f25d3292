//! Interpreters and runtimes under rewind, beside plain wasmtime, and how soon they are ready.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;
use upcaster::{Migrator, PluginSource};
use wasmtime::{Result, ensure, format_err};

use crate::Target::{AtLeast, AtMost};
use crate::sandbox::{Case, Way, best_times, fresh, reused, upcaster};
use crate::{judge, players, plugin};

const RECORDS: u64 = 1000;

pub fn run() -> Result<()> {
    for language in ["python", "js", "go"] {
        println!("JSON of 233 bytes in {language}, per record on one thread");
        let (name, domain) = (
            format!("languages/{language}"),
            format!("player-{language}"),
        );
        let case = Case {
            step: build(language, &domain, &plugin(&name))?,
            plugin: &name,
            domain: &domain,
            records: (0..RECORDS).map(|id| players::json(id).into()).collect(),
        };
        let mut ways: Vec<(&str, Way)> = vec![
            ("upcaster, rewind", upcaster(&case, false)?),
            ("wasmtime, reused instance (not isolated)", reused(&case)?),
        ];
        if language == "python" {
            ways.push(("wasmtime, fresh instance from a pool", fresh(&case)?));
        }
        // Only upcaster splices the result into the old bytes, so it is compared by value.
        let times = best_times(&case, &mut ways, |record| {
            serde_json::from_slice::<serde_json::Value>(record).ok()
        })?;
        judge("rewind / reused instance", times[0] / times[1], AtMost(1.4));
        if let Some(fresh) = times.get(2) {
            judge("fresh instance / rewind", fresh / times[0], AtLeast(20.0));
            start_up(&case)?;
        }
    }
    Ok(())
}

/// Builds the language's conformance plugin, and returns the index of its step for players.
pub fn build(language: &str, domain: &str, out: &Path) -> Result<u32> {
    let folder = TempDir::new()?;
    let folder = folder.path().join(language);
    let source = PluginSource::create(&folder, language)?;
    let conformance = format!(
        "{}/../tests/conformance/{language}/.",
        env!("CARGO_MANIFEST_DIR")
    );
    ensure!(
        Command::new("cp")
            .args(["-R", &conformance])
            .arg(&folder)
            .status()?
            .success(),
        "cannot copy"
    );
    let steps = source
        .build(
            &Migrator::builder().cache(Some(folder.join("cache"))),
            Some(out),
        )?
        .plugin
        .steps;
    let step = steps.iter().position(|step| step.step.starts_with(domain));
    Ok(step.ok_or_else(|| format_err!("there is no step for {domain}"))? as u32)
}

/// The whole process, for one record: first with an empty compile cache, and then with that one.
fn start_up(case: &Case) -> Result<()> {
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("record"), &case.records[0])?;
    let time = || {
        let mut pipe = Command::new(env!("CARGO_BIN_EXE_upcaster"));
        pipe.args(["pipe", "--from", "1", "--domain", case.domain, "--plugin"])
            .arg(plugin(case.plugin));
        pipe.env("UPCASTER_CACHE_DIR", folder.path().join("cache"));
        pipe.stdin(std::fs::File::open(folder.path().join("record"))?)
            .stdout(Stdio::null());
        let start = Instant::now();
        ensure!(pipe.status()?.success(), "`upcaster pipe` failed");
        Ok(start.elapsed().as_secs_f64())
    };
    let cold: f64 = time()?;
    let warm = crate::stores::median((0..5).map(|_| time()).collect::<Result<_>>()?);
    println!("  {:<44} {cold:>9.2} s", "first record, cold cache");
    println!("  {:<44} {warm:>9.2} s", "first record, warm cache");
    judge("cold / warm", cold / warm, AtLeast(20.0));
    Ok(())
}
