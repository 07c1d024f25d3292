//! upcaster with its default settings, beside the tools that have no sandbox.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use wasmtime::{Result, ensure, format_err};

use crate::Target::{AtLeast, AtMost};
use crate::stores::{Kind, MIGRATE, ROUNDS, Site, median};
use crate::{judge, plugin};

const RECORDS: u64 = 1_000_000;
const NOTEBOOKS: usize = 5000;

/// Peers that take this many times as long need fewer rounds to be told apart.
const SLOW_ROUNDS: usize = 3;

/// A file of the Python environment in which `cargo xtask bench` installs the peers.
pub fn installed(pattern: &str) -> Result<PathBuf> {
    let find = "import glob, sys; print(*glob.glob(f'{sys.prefix}/{sys.argv[1]}'), end='')";
    let found = python()?.args(["-c", find, pattern]).output()?.stdout;
    ensure!(!found.is_empty(), "{pattern} is not installed");
    Ok(String::from_utf8(found)?.into())
}

pub fn python() -> Result<Command> {
    let python = std::env::var_os("UPCASTER_PYTHON");
    (python.map(Command::new)).ok_or_else(|| format_err!("run this with `cargo xtask bench`"))
}

fn name_and_version(name: &str, program: impl AsRef<OsStr>) -> Result<String> {
    let printed = String::from_utf8(Command::new(program).arg("--version").output()?.stdout)?;
    let version = (printed
        .split_whitespace()
        .map(|word| word.trim_start_matches('v')))
    .find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
    Ok(format!("{name} {}", version.unwrap_or_default()))
}

/// Unlike [`Site::upcaster`], this takes no processor time from the command to watch its memory.
pub fn seconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).status()?;
    ensure!(status.success(), "{command:?} failed");
    Ok(start.elapsed().as_secs_f64())
}

/// One tool's part in a race. It returns its time, and leaves its result in the store.
struct Runner<'a> {
    name: String,
    rounds: usize,
    run: &'a dyn Fn() -> Result<f64>,
}

/// Runs them in turns, checks that all give the same `result`, and returns their median times.
fn race<const N: usize>(
    reset: impl Fn() -> Result<()>,
    result: impl Fn() -> Result<blake3::Hash>,
    runners: [Runner; N],
) -> Result<[f64; N]> {
    let (mut times, mut results) = ([const { Vec::new() }; N], Vec::new());
    for round in 0..ROUNDS {
        for (runner, times) in runners.iter().zip(&mut times) {
            if round < runner.rounds {
                reset()?;
                times.push((runner.run)()?);
            }
            if round == 0 {
                results.push(result()?);
                ensure!(results.last() == results.first(), "{} differs", runner.name);
            }
        }
    }
    let times = times.map(median);
    for (runner, time) in runners.iter().zip(times) {
        println!("  {:<44} {time:>9.2} s", runner.name);
    }
    Ok(times)
}

/// Of their values, and not of how they are written.
fn digest(records: impl Iterator<Item = Result<Value>>) -> Result<blake3::Hash> {
    let mut digest = blake3::Hasher::new();
    for record in records {
        serde_json::to_writer(&mut digest, &record?)?;
    }
    Ok(digest.finalize())
}

pub fn sqlite() -> Result<()> {
    println!("A million rows of SQLite, median of {ROUNDS}");
    let site = Site::new(Kind::Sqlite, RECORDS)?;
    let (database, utils) = (site.path("data/players"), installed("bin/sqlite-utils")?);
    let update = "UPDATE player SET doc = json_set(doc, \
                  '$.health', (doc ->> 'health') / 100.0, '$.shield', 0)";
    let convert = "player = json.loads(value)\n\
                   player['health'] /= 100\n\
                   player.setdefault('shield', 0)\n\
                   return json.dumps(player, separators=(',', ':'))";
    let result = || {
        let database = rusqlite::Connection::open(&database)?;
        let mut all = database.prepare("SELECT doc FROM player ORDER BY id")?;
        let rows = all.query_map([], |row| row.get::<_, String>(0))?;
        digest(rows.map(|row| Ok(serde_json::from_str(&row?)?)))
    };
    let [migrate, json_set, converted] = race(
        || site.reset(),
        result,
        [
            Runner {
                name: "upcaster".into(),
                rounds: ROUNDS,
                run: &|| seconds(&mut site.command(MIGRATE)),
            },
            Runner {
                name: name_and_version("json_set in sqlite3", "sqlite3")?,
                rounds: ROUNDS,
                run: &|| seconds(Command::new("sqlite3").arg(&database).arg(update)),
            },
            Runner {
                name: name_and_version("convert in sqlite-utils", &utils)?,
                rounds: SLOW_ROUNDS,
                run: &|| {
                    let arguments = ["player", "doc", convert, "--import", "json", "--silent"];
                    seconds((Command::new(&utils).arg("convert").arg(&database)).args(arguments))
                },
            },
        ],
    )?;
    judge("json_set / upcaster", json_set / migrate, AtLeast(1.0));
    judge("sqlite-utils / upcaster", converted / migrate, AtLeast(4.0));
    Ok(())
}

pub fn json_lines() -> Result<()> {
    println!("A million JSON Lines, synced, median of {ROUNDS}");
    let site = Site::new(Kind::JsonLines, RECORDS)?;
    // The program itself, and not the Python script that starts it.
    let duckdb = installed("lib/*/site-packages/duckdb_cli/duckdb")?;
    let copy = "COPY (SELECT * REPLACE (health / 100 AS health), 0 AS shield \
                FROM read_ndjson('players')) TO 'new' (FORMAT json)";
    let synced = |command: &mut Command| {
        let start = Instant::now();
        seconds(command.current_dir(site.path("data")))?;
        File::open(site.path("data/new"))?.sync_all()?;
        let seconds = start.elapsed().as_secs_f64();
        fs::rename(site.path("data/new"), site.path("data/players"))?;
        Ok(seconds)
    };
    let result = || {
        let text = fs::read_to_string(site.path("data/players"))?;
        digest(text.lines().map(|line| Ok(serde_json::from_str(line)?)))
    };
    let [migrate, copied] = race(
        || site.reset(),
        result,
        [
            Runner {
                name: "upcaster".into(),
                rounds: ROUNDS,
                run: &|| seconds(&mut site.command(MIGRATE)),
            },
            Runner {
                name: name_and_version("DuckDB", &duckdb)?,
                rounds: ROUNDS,
                run: &|| synced(Command::new(&duckdb).args(["-c", copy])),
            },
        ],
    )?;
    judge("DuckDB / upcaster", copied / migrate, AtLeast(2.0));
    Ok(())
}

pub fn notebooks() -> Result<()> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let Ok(inputs) = fs::read_dir(repository.join("../shared/data/nbformat/input")) else {
        println!("Notebooks: skipped, as the reference data is absent");
        return Ok(());
    };
    println!("{NOTEBOOKS} notebooks in a folder, median of {ROUNDS}");
    let inputs = inputs.map(|input| Ok(input?.path()));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let site = Site::new(Kind::JsonLines, 0)?;
    fs::copy(plugin("notebook"), site.path("notebook.wasm"))?;
    let project = "plugins = ['notebook.wasm']\n[stores.notebook]\nfolder = 'data'\n\
                   include = ['**/*.ipynb']\nversion = { field = '/nbformat' }\n";
    fs::write(site.path("upcaster.toml"), project)?;
    site.upcaster("inspect")?;
    let file = |number: usize| site.path(&format!("data/{}/{number}.ipynb", number / 100));
    let reset = || {
        site.reset()?;
        for (number, input) in inputs.iter().cycle().take(NOTEBOOKS).enumerate() {
            fs::create_dir_all(file(number).with_file_name(""))?;
            fs::write(file(number), fs::read(input)?)?;
        }
        seconds(&mut Command::new("sync")).map(drop)
    };
    let read = |number| Ok(crate::notebook::comparable(&fs::read(file(number))?));
    let script = repository.join("tests/bench/peers/upgrade_notebooks.py");
    let [migrate, nbformat] = race(
        reset,
        || digest((0..NOTEBOOKS).map(read)),
        [
            Runner {
                name: "upcaster".into(),
                rounds: ROUNDS,
                run: &|| seconds(&mut site.command("migrate --yes")),
            },
            Runner {
                name: "nbformat, not synced, once".into(),
                rounds: 1,
                run: &|| {
                    let mut python = python()?;
                    seconds(
                        python
                            .arg(&script)
                            .arg(site.path("data"))
                            .stderr(Stdio::null()),
                    )
                },
            },
        ],
    )?;
    judge("nbformat / upcaster", nbformat / migrate, AtLeast(10.0));
    Ok(())
}

pub fn nothing_to_do() -> Result<()> {
    const RUNS: usize = 200;
    println!("Nothing to do in a stamped table of a million rows, median of {RUNS}");
    let site = Site::new(Kind::Sqlite, RECORDS)?;
    site.upcaster("stamp player --at 3 --yes")?;
    let query = || {
        let query = "SELECT doc FROM player WHERE id = 1";
        seconds(
            Command::new("sqlite3")
                .arg(site.path("data/players"))
                .arg(query),
        )
    };
    let migrate = || seconds(&mut site.command("migrate --yes"));
    // Built elsewhere, so it is not in the site's cache, and compiling it would take seconds.
    crate::languages::build("python", "player-python", &site.path("python.wasm"))?;
    for plugins in [&["player.wasm"][..], &["player.wasm", "python.wasm"]] {
        let sizes = (plugins.iter()).map(|plugin| Ok(site.path(plugin).metadata()?.len() as f64));
        let size = sizes.sum::<Result<f64>>()? / 1e6;
        let store = "sqlite = 'data/players'\ncolumn = 'doc'";
        let project = format!("plugins = {plugins:?}\n[stores.player]\n{store}\n");
        fs::write(site.path("upcaster.toml"), project)?;
        let rounds = (0..RUNS).map(|_| Ok((query()?, migrate()?)));
        let (queries, migrations) = rounds.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let [query, migrate] = [queries, migrations].map(|times| median(times) * 1e3);
        let what = format!("upcaster, with {size:.1} MB of plugins");
        println!("  {:<44} {query:>9.2} ms", "sqlite3, one query");
        println!("  {what:<44} {migrate:>9.2} ms");
        judge("upcaster / sqlite3", migrate / query, AtMost(3.0));
    }
    Ok(())
}
