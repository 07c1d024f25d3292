//! Migrates a game's saved data: players, which are JSON, and their stats, which are binary.

use bytemuck::{Pod, Zeroable};
use upcaster_sdk::{Document, Result};

// The plugin's manifest comes from this list. `upcaster plan` shows the summaries, the examples
// are checked before a step first runs, and a remedy is shown with each record that fails.
upcaster_sdk::plugin! {
    name: "player",
    steps: [
        document(health_to_ratio) {
            from: 1,
            to: 2,
            summary: "health becomes a ratio, and players get a shield",
            remedy: "give the player a numeric `health`, where 100 is full",
            examples: [{ old: {"health": 75}, new: {"health": 0.75, "shield": 0} }],
        },
        document(split_name) {
            from: 2,
            to: 3,
            summary: "name splits into first_name and last_name",
            remedy: "give the player a string `name`, and no `first_name` or `last_name`",
            examples: [
                {
                    old: {"name": "Ada King Lovelace"},
                    new: {"first_name": "Ada", "last_name": "King Lovelace"},
                },
                { old: {"name": "Ada"}, new: {"first_name": "Ada", "last_name": ""} },
            ],
        },
        plain(widen_stats) {
            domain: "stats",
            from: 1,
            to: 2,
            summary: "health becomes a ratio, and stats get a shield",
            remedy: "stats of version 1 are two little-endian 32-bit integers",
            examples: [{ old_hex: "4b000000c8000000", new_hex: "0000403fc800000000000000" }],
        },
    ],
}

/// A `document` step edits JSON in place. What it does not touch keeps its bytes.
fn health_to_ratio(player: &mut Document) -> Result<()> {
    let health: f64 = player.get("health")?;
    player.set("health", health / 100.0)?;
    // A player who somehow has a shield already keeps it.
    if !player.has("shield")? {
        player.set("shield", 0)?;
    }
    Ok(())
}

fn split_name(player: &mut Document) -> Result<()> {
    let name: String = player.get("name")?;
    let name = name.trim();
    let (first, last) = name.split_once(char::is_whitespace).unwrap_or((name, ""));
    player.rename("name", "first_name")?;
    player.set("first_name", first)?;
    player.insert_after("first_name", "last_name", last.trim_start())?;
    Ok(())
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StatsV1 {
    health: i32,
    mana: i32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StatsV2 {
    health: f32,
    mana: i32,
    shield: i32,
}

/// A `plain` step maps one fixed-size struct to another. The manifest gets their sizes.
fn widen_stats(old: StatsV1) -> Result<StatsV2> {
    Ok(StatsV2 {
        health: old.health as f32 / 100.0,
        mana: old.mana,
        shield: 0,
    })
}

#[cfg(test)]
mod tests {
    use upcaster_sdk::testing::Runner;

    use super::Plugin;

    #[test]
    fn examples_hold() -> Result<(), String> {
        Runner::new(Plugin).check_examples()
    }

    #[test]
    fn a_player_goes_from_1_to_3() -> Result<(), String> {
        let old = r#"{"name": "Ada Lovelace", "health": 75, "gold": 1.50}"#;
        let new = Runner::new(Plugin).chain(&["health_to_ratio", "split_name"], old)?;
        assert_eq!(
            new.text(),
            r#"{"first_name": "Ada", "last_name": "Lovelace", "health": 0.75, "gold": 1.50, "shield": 0}"#
        );
        Ok(())
    }

    #[test]
    fn a_bad_record_says_what_and_where() {
        let error = Runner::new(Plugin).run("health_to_ratio", r#"{"health": "full"}"#);
        assert_eq!(
            error.unwrap_err(),
            r#"/health: invalid type: string "full", expected f64 at line 1, column 12"#
        );
    }
}
