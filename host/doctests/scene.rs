// Where the examples in the reference run: a new working directory with the files that the crate's
// front page describes. Each example is a process of its own.
{
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    std::fs::create_dir("migrations")?;
    std::fs::write(
        "migrations/player.json",
        r#"{ "name": "player", "compatibility": { "migration_steps": [
            { "from_version": 1, "to_version": 2, "type": "json_patch",
              "parameters": { "patch": [{ "op": "move", "from": "/hp", "path": "/health" }] },
              "examples": [{ "old": { "hp": 1 }, "new": { "health": 1 } }] },
            { "from_version": 2, "to_version": 1, "type": "json_patch",
              "parameters": { "patch": [{ "op": "move", "from": "/health", "path": "/hp" }] } }
        ] } }"#,
    )?;
    std::fs::write("players.jsonl", r#"{"hp":75}"#)?;
    std::fs::write(
        "upcaster.toml",
        "plugins = ['migrations']\n[stores.players]\ndomain = 'player'\njsonl = 'players.jsonl'",
    )?;
    let migrator = upcaster::Migrator::builder().plugins("migrations").build()?;
    migrator.stamp("player", &mut upcaster::FileStore::json_lines("players.jsonl"), 1)?;
    (folder, migrator)
}
