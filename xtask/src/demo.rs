//! Builds upcaster and the player plugin, and migrates a generated save file.

use std::fs;

use anyhow::Result;

use crate::toolchain::root;
use crate::{cargo, plugins};

const PROJECT: &str = r#"plugins = ["migrations"]

[stores.players]
domain = "player"
sqlite = "game.db"
column = "doc"
version = { field = "/v" }
"#;

const SAVE_FILE: &str = "
    CREATE TABLE players (id INTEGER PRIMARY KEY, doc TEXT);
    WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 100000)
    INSERT INTO players
    SELECT id, json_object('v', 1, 'name', 'Player ' || id, 'health', (id * 75) % 101, 'gold', id % 997)
    FROM ids";

pub fn run() -> Result<()> {
    plugins::build()?;
    crate::run(&mut cargo("build --locked --release"))?;

    let folder = root().join("target/demo");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(folder.join("migrations"))?;
    fs::copy(
        root().join("target/plugins/player.wasm"),
        folder.join("migrations/player.wasm"),
    )?;
    fs::write(folder.join("upcaster.toml"), PROJECT)?;
    let database = rusqlite::Connection::open(folder.join("game.db"))?;
    database.execute_batch(SAVE_FILE)?;
    let first_player = || -> rusqlite::Result<String> {
        database.query_row("SELECT doc FROM players WHERE id = 1", [], |row| row.get(0))
    };

    println!(
        "\nThe save file target/demo/game.db has players like\n  {}",
        first_player()?
    );
    for arguments in ["status", "migrate --yes", "status"] {
        println!("\n$ upcaster {arguments}");
        crate::run(
            cargo("run --locked --release --quiet -- --config target/demo/upcaster.toml")
                .args(arguments.split(' '))
                .env("UPCASTER_CACHE_DIR", folder.join("cache")),
        )?;
    }
    println!("\nThat player is now\n  {}", first_player()?);
    println!("\nTo go back: target/release/upcaster --config target/demo/upcaster.toml rollback");
    Ok(())
}
