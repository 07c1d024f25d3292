//! Every command through every interface, on inputs of other shapes and sizes than the one that
//! upcaster was tuned on.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use serde_json::{Value, json};
use wasmtime::Result;

use crate::interfaces::{Action, Job};
use crate::stores::{Kind, Site};
use crate::{nested, players, plugin};

const RECORDS: u64 = 200_000;
const LINES: &str = "jsonl = 'data/players'";
const COLUMN: &str = "sqlite = 'data/players'\ncolumn = 'doc'";

type Shape = fn() -> Result<Job>;

const SHAPES: [(&str, Shape); 14] = [
    ("10 rows", || players_in(Kind::Sqlite, 10)),
    ("10 lines", || players_in(Kind::JsonLines, 10)),
    ("10 million lines", || {
        players_in(Kind::JsonLines, 10_000_000)
    }),
    ("200,000 rows", || players_in(Kind::Sqlite, RECORDS)),
    ("As whole rows", || whole_rows().map(stamped)),
    ("With a version in each", || versioned_rows("all")),
    ("That, under `each`", || versioned_rows("each")),
    ("200,000 values in redb", || players_in(Kind::Redb, RECORDS)),
    ("10,000 files", files),
    ("20,000 lines of 10 nested values", levels),
    ("8 lines of 30 MB", || {
        let log: Vec<_> = (0..128_000).map(players::json).collect();
        let large = format!(r#"{{"health":5,"log":[{}]}}"#, log.join(","));
        lines(8, |_| large.clone()).map(piped)
    }),
    ("200,000 lines that all fail", || {
        let failing = |id| players::json(id).replace(r#""health":"#, r#""health":"?","was":"#);
        Ok(Job {
            records_fail: true,
            ..piped(lines(RECORDS, failing)?)
        })
    }),
    ("200,000 lines, 50 renames", || renames(RECORDS, 1, 50)),
    ("10 lines, 200 plugins", || renames(10, 200, 1)),
];

pub fn run() -> Result<()> {
    let headings = ["plan", "dry run", "migrate", "rollback", "pipe", "MiB"];
    let headings = String::from_iter(headings.map(|heading| format!("{heading:>9}")));
    println!("{:<44}{headings}", "Seconds, once each");
    (SHAPES.iter()).try_for_each(|(what, job)| time_actions(what, &job()?))
}

fn time_actions(what: &str, job: &Job) -> Result<()> {
    use Action::{DryRun, Migrate, Pipe, Plan, Rollback};
    let actions = [
        Some(Plan),
        Some(DryRun),
        Some(Migrate),
        (!job.records_fail).then_some(Rollback),
        job.piped_through.map(|_| Pipe),
    ];
    let row = |actions: &[Option<Action>], time: &mut dyn FnMut(Action) -> Result<f64>| {
        let cell = |action: &Option<Action>| match action {
            Some(action) => Ok(format!("{:>9.3}", time(*action)?)),
            None => Ok(" ".repeat(9)),
        };
        actions.iter().map(cell).collect::<Result<String>>()
    };
    let mut peak_kib: f64 = 0.0;
    let cli = row(&actions, &mut |action| {
        let cost = job.through_cli(action)?;
        peak_kib = peak_kib.max(cost.peak_kib);
        Ok(cost.seconds)
    })?;
    println!("  {what:<34}{:>8}{cli}{:>9.0}", "CLI", peak_kib / 1024.0);
    let rust = row(&actions, &mut |action| job.through_rust(action))?;
    println!("{:>44}{rust}", "Rust");
    let python = row(&actions[..4], &mut |action| job.through_python(action))?;
    println!("{:>44}{python}", "Python");
    Ok(())
}

fn stamped(site: Site) -> Job {
    Job {
        site,
        from: Some(1),
        to: 2,
        piped_through: None,
        records_fail: false,
    }
}

fn piped(site: Site) -> Job {
    Job {
        piped_through: Some("player.wasm"),
        ..stamped(site)
    }
}

fn players_in(kind: Kind, count: u64) -> Result<Job> {
    Site::new(kind, count).map(match kind {
        Kind::JsonLines => piped,
        _ => stamped,
    })
}

fn versioned_rows(commit: &str) -> Result<Job> {
    let store = format!("{COLUMN}\nversion = {{ field = '/v' }}\ncommit = '{commit}'");
    let site = table(&store, "UPDATE player SET doc = json_set(doc, '$.v', 1)")?;
    Ok(Job {
        from: None,
        ..stamped(site)
    })
}

fn files() -> Result<Job> {
    let site = Site::of("folder = 'data'")?;
    for id in 0..10_000 {
        let folder = site.path(&format!("data/{}", id / 100));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{id}.json")), players::json(id))?;
    }
    Ok(stamped(site))
}

fn levels() -> Result<Job> {
    let level = nested::level(&vec![nested::prefab("", ""); 10].join(","));
    let site = lines(RECORDS / 10, |_| level.clone())?;
    fs::copy(plugin("level"), site.path("level.wasm"))?;
    let envelope = "version = { envelope = { version = 'g', value = 'v' } }";
    let project = format!("plugins = ['level.wasm']\n[stores.Level]\n{LINES}\n{envelope}\n");
    fs::write(site.path("upcaster.toml"), project)?;
    site.upcaster("inspect")?;
    Ok(Job {
        from: None,
        to: 4,
        ..stamped(site)
    })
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
fn renames(records: u64, plugins: u64, steps: u64) -> Result<Job> {
    let site = Site::new(Kind::JsonLines, records)?;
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
    fs::write(site.path("upcaster.toml"), project)?;
    Ok(Job {
        to: plugins * steps + 1,
        piped_through: Some("renames"),
        ..stamped(site)
    })
}
