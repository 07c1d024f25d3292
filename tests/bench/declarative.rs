//! A declarative rename: beside jq on a million lines, and over folders of two sizes.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use wasmtime::{Result, ensure};

use crate::Target::{AtLeast, AtMost};
use crate::stores::{Kind, MIGRATE, ROUNDS, Site, median};
use crate::{LINEAR, judge};

fn rename(site: &Site, from: &str, to: &str) -> Result<()> {
    let parameters =
        serde_json::json!({ "from": from, "to": to, "idempotency_check": { "exists": to } });
    let step = serde_json::json!({ "from_version": 1, "to_version": 2, "type": "config_rename", "parameters": parameters });
    let manifest =
        serde_json::json!({ "name": "player", "compatibility": { "migration_steps": [step] } });
    Ok(fs::write(site.path("rename.json"), manifest.to_string())?)
}

fn configure(site: &Site, store: &str) -> Result<()> {
    let project = format!("plugins = ['rename.json']\n[stores.player]\n{store}\n");
    Ok(fs::write(site.path("upcaster.toml"), project)?)
}

pub fn lines() -> Result<()> {
    let version = Command::new("jq").arg("--version").output()?.stdout;
    let version = String::from_utf8(version)?.trim().to_owned();
    ensure!(
        version.starts_with("jq-1.8"),
        "the target is set against jq 1.8, and this is {version}"
    );
    println!("A rename in a million JSON Lines, median of {ROUNDS}");
    let site = Site::new(Kind::JsonLines, 1_000_000)?;
    rename(&site, "guild", "clan")?;
    configure(&site, "jsonl = 'data/players'")?;
    let mut times = [const { Vec::new() }; 2];
    for round in 0..ROUNDS {
        // jq's quickest way to rename, which moves the member to the end. Its output is not synced.
        let mut jq = Command::new("jq");
        jq.args(["-c", ".clan = .guild | del(.guild)"])
            .arg(site.path("pristine"));
        let start = Instant::now();
        ensure!(
            jq.stdout(File::create(site.path("jq.out"))?)
                .status()?
                .success(),
            "jq failed"
        );
        times[0].push(start.elapsed().as_secs_f64());
        site.reset()?;
        times[1].push(site.upcaster(MIGRATE)?.seconds);
        ensure!(
            round > 0 || agree(&site.path("jq.out"), &site.path("data/players"))?,
            "the results differ"
        );
    }
    let [jq, migrate] = times.map(median);
    println!("  {version:<44} {jq:>9.2} s");
    println!("  {:<44} {migrate:>9.2} s", "migrate");
    judge("jq / migrate", jq / migrate, AtLeast(10.0));
    Ok(())
}

fn agree(a: &Path, b: &Path) -> Result<bool> {
    let (a, b) = (fs::read_to_string(a)?, fs::read_to_string(b)?);
    let value = |line| serde_json::from_str::<serde_json::Value>(line).ok();
    Ok(a.lines().map(value).eq(b.lines().map(value)))
}

pub fn files() -> Result<()> {
    println!("A rename in every YAML file of a folder");
    let mut times = Vec::new();
    for files in [10_000, 100_000] {
        let site = Site::new(Kind::JsonLines, 0)?;
        rename(&site, "server.port", "server.listen")?;
        configure(&site, "folder = 'files'")?;
        for number in 0..files {
            let folder = site.path(&format!("files/{}", number / 100));
            fs::create_dir_all(&folder)?;
            let text =
                format!("# service {number}\nserver:\n  port: {number}\n  host: example.com\n");
            fs::write(folder.join(format!("{number}.yml")), text)?;
        }
        site.reset()?;
        let seconds = site.upcaster(MIGRATE)?.seconds;
        ensure!(
            fs::read_to_string(site.path("files/0/7.yml"))?.contains("listen: 7"),
            "nothing was renamed"
        );
        println!("  {:<44} {seconds:>9.2} s", format!("{files} files"));
        times.push(seconds);
    }
    judge("larger / smaller", times[1] / times[0], AtMost(LINEAR));
    Ok(())
}
