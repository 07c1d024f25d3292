//! Every command, on inputs of other shapes and sizes than the one that upcaster was tuned on.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use serde_json::{Value, json};
use wasmtime::Result;

use crate::players;
use crate::stores::{Kind, Site};

const RECORDS: u64 = 200_000;
const LINES: &str = "jsonl = 'data/players'";
const COLUMN: &str = "sqlite = 'data/players'\ncolumn = 'doc'";
const IN_EACH: &str = "version = { field = '/v' }";
const STAMPED: &str = "--from 1 --to 2";

pub fn run() -> Result<()> {
    println!(
        "{:<36}{:>9}{:>9}{:>9}{:>9}{:>9}",
        "Seconds, once each", "plan", "dry run", "migrate", "rollback", "MiB"
    );
    let time = |what, site: Result<Site>| time_commands(what, &site?, STAMPED);
    time("10 rows", Site::new(Kind::Sqlite, 10))?;
    time("10 lines", Site::new(Kind::JsonLines, 10))?;
    time("200,000 rows", Site::new(Kind::Sqlite, RECORDS))?;
    time("10 million lines", Site::new(Kind::JsonLines, 10_000_000))?;
    time("200,000 whole rows", whole_rows())?;

    let versioned = "UPDATE player SET doc = json_set(doc, '$.v', 1)";
    for (what, commit) in [("their own version", "all"), ("that, under `each`", "each")] {
        let store = format!("{COLUMN}\n{IN_EACH}\ncommit = '{commit}'");
        time_commands(
            &format!("200,000 rows, {what}"),
            &table(&store, versioned)?,
            "--to 2",
        )?;
    }

    let log: Vec<_> = (0..128_000).map(players::json).collect();
    let large = format!(r#"{{"health":5,"log":[{}]}}"#, log.join(","));
    time("8 lines of 30 MB", lines(8, |_| large.clone()))?;
    let failing = |id| players::json(id).replace(r#""health":"#, r#""health":"?","was":"#);
    time("200,000 lines that all fail", lines(RECORDS, failing))?;

    for (what, records, plugins, steps) in [
        ("200,000 lines, 50 renames", RECORDS, 1, 50),
        ("10 lines, 200 plugins", 10, 200, 1),
    ] {
        let site = Site::new(Kind::JsonLines, records)?;
        add_renames(&site, plugins, steps)?;
        time_commands(what, &site, "--from 1")?;
    }
    Ok(())
}

fn time_commands(what: &str, site: &Site, versions: &str) -> Result<()> {
    let must_fail = what.ends_with("fail");
    let mut costs = vec![site.upcaster(&format!("plan {versions}"))?];
    for command in ["migrate --dry-run", "migrate --yes"] {
        costs.push(site.exiting(&format!("{command} {versions}"), must_fail.into())?);
    }
    if !must_fail {
        costs.push(site.upcaster("rollback --yes")?);
    }
    let times = costs.iter().map(|cost| format!("{:>9.3}", cost.seconds));
    let peak = costs.iter().map(|cost| cost.peak_kib).fold(0.0, f64::max);
    println!(
        "  {what:<34}{:<36}{:>9.0}",
        String::from_iter(times),
        peak / 1024.0
    );
    Ok(())
}

fn lines(count: u64, record: impl Fn(u64) -> String) -> Result<Site> {
    let site = Site::new(Kind::JsonLines, 0)?;
    let mut file = BufWriter::new(File::create(site.path("pristine"))?);
    (0..count).try_for_each(|id| writeln!(file, "{}", record(id)))?;
    file.flush()?;
    site.reset().map(|()| site)
}

fn table(store: &str, reshape: &str) -> Result<Site> {
    let site = Site::new(Kind::Sqlite, RECORDS)?;
    rusqlite::Connection::open(site.path("pristine"))?.execute_batch(reshape)?;
    site.reset()?;
    site.configure(store)
}

fn whole_rows() -> Result<Site> {
    table(
        "sqlite = 'data/players'",
        "ALTER TABLE player RENAME TO old;
         CREATE TABLE player (id INTEGER PRIMARY KEY, name TEXT, email TEXT, health REAL,
                              shield INTEGER, position JSON);
         INSERT INTO player SELECT id, doc ->> 'name', doc ->> 'email', doc ->> 'health', 0,
                                   doc -> 'position' FROM old;
         DROP TABLE old",
    )
}

/// One chain, in which each step renames what the last one did.
fn add_renames(site: &Site, plugins: u64, steps: u64) -> Result<()> {
    let name = |version| format!("guild{}", "s".repeat(version as usize - 1));
    let step = |from: u64| {
        let to = name(from + 1);
        let parameters =
            json!({ "from": name(from), "to": to, "idempotency_check": { "exists": to } });
        json!({ "domain": "player", "from_version": from, "to_version": from + 1,
                "type": "config_rename", "parameters": parameters })
    };
    fs::create_dir(site.path("renames"))?;
    for plugin in 0..plugins {
        let steps: Value = (1..=steps).map(|n| step(plugin * steps + n)).collect();
        let manifest =
            json!({ "name": format!("p{plugin}"), "compatibility": { "migration_steps": steps } });
        fs::write(
            site.path(&format!("renames/{plugin}.json")),
            manifest.to_string(),
        )?;
    }
    let project = format!("plugins = ['renames']\n[stores.player]\n{LINES}\n");
    Ok(fs::write(site.path("upcaster.toml"), project)?)
}
