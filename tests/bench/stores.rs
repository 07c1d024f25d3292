//! The real binary on large stores: its peak memory, and what a way back costs.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use wasmtime::{Result, ensure};

use crate::Target::AtMost;
use crate::{judge, players, plugin};

pub const MIGRATE: &str = "migrate --from 1 --to 2 --yes";
pub const ROUNDS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Sqlite,
    Redb,
    JsonLines,
    Fixed,
}

pub fn memory() -> Result<()> {
    for kind in [Kind::Sqlite, Kind::Redb, Kind::JsonLines] {
        println!("Peak memory, {kind:?}");
        let mut peaks = Vec::new();
        for rows in [300_000, 3_000_000] {
            let cost = Site::new(kind, rows)?.upcaster(MIGRATE)?;
            let what = format!("{rows} rows, in {:.2} s", cost.seconds);
            println!("  {what:<44} {:>9.1} MiB", cost.peak_kib / 1024.0);
            peaks.push(cost.peak_kib);
        }
        judge(
            "larger / smaller",
            (peaks[1] / peaks[0]).max(peaks[0] / peaks[1]),
            AtMost(1.25),
        );
    }
    Ok(())
}

pub fn rollback() -> Result<()> {
    for kind in [Kind::Sqlite, Kind::Redb, Kind::JsonLines] {
        println!("A million rows, {kind:?}, median of {ROUNDS}");
        let site = Site::new(kind, 1_000_000)?;
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            times[0].push(site.upcaster(&format!("{MIGRATE} --no-rollback"))?.seconds);
            site.reset()?;
            times[1].push(site.upcaster(MIGRATE)?.seconds);
            times[2].push(site.upcaster("rollback --yes")?.seconds);
            site.reset()?;
        }
        let times = times.map(median);
        for (name, time) in ["migrate --no-rollback", "migrate", "rollback"]
            .iter()
            .zip(times)
        {
            println!("  {name:<44} {time:>9.2} s");
        }
        judge(
            "migrate / migrate --no-rollback",
            times[1] / times[0],
            AtMost(1.25),
        );
        judge("rollback / migrate", times[2] / times[1], AtMost(1.0));
    }
    Ok(())
}

pub fn fixed() -> Result<()> {
    println!("20 million records of 8 to 12 bytes, median of {ROUNDS}");
    let site = Site::new(Kind::Fixed, 20_000_000)?;
    let [old, new] = ["data/players", "data/native"].map(|name| site.0.path().join(name));
    let mut times = [const { Vec::new() }; 2];
    for _ in 0..ROUNDS {
        let start = Instant::now();
        convert_natively(&old, &new)?;
        times[0].push(start.elapsed().as_secs_f64());
        times[1].push(site.upcaster(MIGRATE)?.seconds);
        ensure!(fs::read(&old)? == fs::read(&new)?, "the results differ");
        site.reset()?;
    }
    let [native, migrate] = times.map(median);
    println!("  {:<44} {native:>9.2} s", "native loop");
    println!("  {:<44} {migrate:>9.2} s", "migrate");
    judge("migrate / native loop", migrate / native, AtMost(4.0));
    Ok(())
}

fn convert_natively(old: &Path, new: &Path) -> Result<()> {
    let (old, mut new) = (File::open(old)?, File::create(new)?);
    let (mut input, mut output) = (Vec::new(), Vec::new());
    while (&old).take(1 << 20).read_to_end(&mut input)? > 0 {
        for &[a, b, c, d, mana @ ..] in input.as_chunks::<8>().0 {
            let health = i32::from_le_bytes([a, b, c, d]) as f32 / 100.0;
            output.extend_from_slice([health.to_le_bytes(), mana, [0; 4]].as_flattened());
        }
        new.write_all(&output)?;
        input.clear();
        output.clear();
    }
    Ok(new.sync_all()?)
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub struct Site(TempDir);

pub struct Cost {
    pub seconds: f64,
    pub peak_kib: f64,
}

impl Site {
    pub fn new(kind: Kind, rows: u64) -> Result<Self> {
        let site = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?);
        let folder = site.0.path();
        let store = match kind {
            Kind::Sqlite => {
                write_database(&folder.join("pristine"), rows)?;
                "sqlite = 'data/players'\ncolumn = 'doc'"
            }
            Kind::Redb => {
                write_redb(&folder.join("pristine"), rows)?;
                "redb = 'data/players'"
            }
            Kind::JsonLines => {
                let mut file = BufWriter::new(File::create(folder.join("pristine"))?);
                (0..rows).try_for_each(|id| writeln!(file, "{}", players::json(id)))?;
                file.flush()?;
                "jsonl = 'data/players'"
            }
            Kind::Fixed => {
                fs::write(
                    folder.join("pristine"),
                    Vec::from_iter((0..rows).flat_map(players::stats)),
                )?;
                "fixed = 'data/players'\ndomain = 'stats'"
            }
        };
        fs::create_dir(folder.join("data"))?;
        site.reset()?;
        site.configure(store)
    }

    /// For a store that is not in the folder.
    pub fn of(store: &str) -> Result<Self> {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?).configure(store)
    }

    pub fn configure(self, store: &str) -> Result<Self> {
        fs::copy(plugin("player"), self.path("player.wasm"))?;
        let project = format!("plugins = ['player.wasm']\n[stores.player]\n{store}\n");
        fs::write(self.path("upcaster.toml"), project)?;
        // Warms the compile cache.
        self.upcaster("inspect")?;
        Ok(self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn reset(&self) -> Result<()> {
        let data = self.0.path().join("data");
        fs::remove_dir_all(&data)?;
        fs::create_dir(&data)?;
        fs::copy(self.0.path().join("pristine"), data.join("players"))?;
        ensure!(Command::new("sync").status()?.success(), "cannot sync");
        Ok(())
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upcaster"));
        command
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env("UPCASTER_CACHE_DIR", self.0.path().join("cache"))
            .stdout(Stdio::null());
        command
    }

    pub fn upcaster(&self, arguments: &str) -> Result<Cost> {
        Cost::of(self.command(arguments), 0)
    }
}

impl Cost {
    /// Runs a command, which must end with the `expected` status.
    pub fn of(mut command: Command, expected: i32) -> Result<Self> {
        if expected != 0 {
            command.stderr(Stdio::null());
        }
        let start = Instant::now();
        let mut child = command.spawn()?;
        // A child's `ru_maxrss` begins at its parent's size, so the kernel's own mark is read.
        let status_file = format!("/proc/{}/status", child.id());
        let mut peak_kib = f64::NAN;
        let status = loop {
            peak_kib = high_water_mark(&status_file).unwrap_or(peak_kib);
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        };
        ensure!(status.code() == Some(expected), "{command:?} gave {status}");
        let seconds = start.elapsed().as_secs_f64();
        Ok(Self { seconds, peak_kib })
    }
}

fn high_water_mark(status_file: &str) -> Option<f64> {
    let status = fs::read_to_string(status_file).ok()?;
    status
        .split("VmHWM:")
        .nth(1)?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

fn write_redb(file: &Path, rows: u64) -> Result<()> {
    let database = redb::Database::create(file)?;
    let writer = database.begin_write()?;
    let mut table = writer.open_table(redb::TableDefinition::<u64, &str>::new("player"))?;
    for id in 0..rows {
        table.insert(id, &*players::json(id))?;
    }
    drop(table);
    Ok(writer.commit()?)
}

fn write_database(file: &Path, rows: u64) -> Result<()> {
    let database = rusqlite::Connection::open(file)?;
    database.execute_batch("CREATE TABLE player (id INTEGER PRIMARY KEY, doc TEXT); BEGIN")?;
    let mut insert = database.prepare("INSERT INTO player VALUES (?1, ?2)")?;
    for id in 0..rows {
        insert.execute((id as i64, players::json(id)))?;
    }
    Ok(database.execute_batch("COMMIT")?)
}
