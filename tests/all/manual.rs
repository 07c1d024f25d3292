//! The Rust in the README and in the library's manual, word for word, compiled and run.

use std::error::Error;
use std::{env, fs};

use redb::{Database, TableDefinition};
use upcaster::{
    Cancellation, ErrorKind, Migrator, Progress, Project, RedbStore, SqliteStore, Versioning,
};

use crate::support::{Ran, Site, repository};

#[test]
fn every_example_is_here() {
    let words = |code: &str| code.split_whitespace().collect::<Vec<_>>().join(" ");
    let here = words(include_str!("manual.rs"));
    for page in ["README.md", "docs/library.md"] {
        let text = fs::read_to_string(repository().join(page)).unwrap();
        let examples: Vec<_> = text.split("```rust").skip(1).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let (code, _) = example.split_once("```").unwrap();
            assert!(
                here.contains(&words(code)),
                "add this from {page} to {}:{code}",
                file!()
            );
        }
    }
}

/// They name files in the working directory, so they get a process of their own.
#[test]
fn the_examples_run() {
    const WITHIN: &str = "UPCASTER_TEST_MANUAL";
    if env::var_os(WITHIN).is_some() {
        return examples().unwrap();
    }
    let site = Site::new("player", "[stores.player]\njsonl = 'players.jsonl'");
    site.write("players.jsonl", OLD);
    site.ok("stamp player --at 1 --yes");
    let mut process = site.program(env::current_exe().unwrap());
    process
        .args(["--exact", "manual::the_examples_run"])
        .env(WITHIN, "");
    Ran::from(process.output().unwrap()).exits(0);
    assert_eq!(site.read("players.jsonl"), NEW);
}

const OLD: &str = r#"{"name":"Ada Lovelace","health":75}"#;
const NEW: &str = r#"{"first_name":"Ada","last_name":"Lovelace","health":0.75,"shield":0}"#;

#[derive(serde::Deserialize)]
struct Player {
    health: f64,
}

#[rustfmt::skip]
fn examples() -> Result<(), Box<dyn Error>> {
    let mut connection = rusqlite::Connection::open("game.db")?;
    connection.execute("CREATE TABLE players AS SELECT ?1 AS doc", [OLD])?;
    let doc = |connection: &rusqlite::Connection| {
        connection.query_row("SELECT doc FROM players", [], |row| row.get::<_, String>(0))
    };

    let stop = Cancellation::default();
    let migrator = Migrator::builder()
        .plugins("migrations")            // or .plugin_bytes("player", include_bytes!("player.wasm"))
        .cancellation(stop.clone())       // for `stop.cancel()`, from any thread
        .on_progress(|event| {
            if let Progress::Records { done, total, .. } = event {
                println!("{done} of {total}");
            }
        })
        .build()?;

    let mut players = SqliteStore::new(&mut connection, "players", "doc");
    let report = match migrator.migrate("player", &mut players) {
        Err(error) if matches!(error.kind(), ErrorKind::NoStamp) => migrator.adopt("player", &mut players, 1)?,
        other => other?,
    };
    drop(players);
    assert_eq!((report.counts().changed, doc(&connection)?), (1, NEW.into()));

    let (bytes, versioned) = (OLD.as_bytes(), OLD.replace('{', r#"{"v":1,"#).into_bytes());
    let record = migrator.upcast("player", 1, bytes)?;
    let player: Player = migrator.upcast("player", &Versioning::field("/v")?, &versioned)?.parse()?;
    assert_eq!((&*record, player.health), (NEW.as_bytes(), 0.75));

    connection.execute("UPDATE players SET doc = ?1", [OLD])?;
    migrator.stamp("player", &mut SqliteStore::new(&mut connection, "players", "doc"), 1)?;
    let migrator = Migrator::builder().plugins("migrations").build()?;
    migrator.migrate("player", &mut SqliteStore::new(&mut connection, "players", "doc"))?;
    assert_eq!(doc(&connection)?, NEW);

    let database = Database::create("game.redb")?;
    const PLAYERS: TableDefinition<u64, &str> = TableDefinition::new("players");
    migrator.migrate("player", &mut RedbStore::new(&database, "game.redb", PLAYERS)?)?;
    let mut store = RedbStore::new(&database, "game.redb", PLAYERS)?;
    assert_eq!(migrator.history(&mut upcaster::Job::new("player", &mut store))?.len(), 1);

    Project::open("upcaster.toml")?.migrate()?;
    Ok(())
}
