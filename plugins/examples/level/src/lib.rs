//! Migrates a game's levels, in stores with
//! `version = { envelope = { version = "g", value = "v" } }`.
//!
//! A level, its settings and each prefab are wrapped as `{"g": GENERATION, "v": VALUE}`. All three
//! domains take their generations from one counter, so each has gaps, and a step finds its
//! children as they were when it was written. A prefab's steps never look at its children, and say
//! so, which keeps deep levels quick.

use serde_json::json;
use upcaster_sdk::{Call, Document, Result};

upcaster_sdk::plugin! {
    name: "level",
    domains: {
        "Level": { current: 4, nested: { "/settings": "LevelSettings", "/prefabs/*": "Prefab" } },
        "LevelSettings": { current: 2 },
        "Prefab": { current: 6, nested: { "/children/*": "Prefab" } },
    },
    steps: [
        document(grav_to_gravity) {
            domain: "LevelSettings",
            from: 1,
            to: 2,
            summary: "grav becomes gravity",
            examples: [{ old: {"grav": 9.8}, new: {"gravity": 9.8} }],
        },
        document(gravity_to_grav) {
            domain: "LevelSettings",
            from: 2,
            to: 1,
            summary: "gravity becomes grav",
            examples: [{ old: {"gravity": 9.8}, new: {"grav": 9.8} }],
        },
        document(join_position) {
            domain: "Prefab",
            from: 1,
            to: 3,
            ignores_nested: true,
            summary: "x and y become position",
            examples: [{ old: {"x": 1, "y": 2}, new: {"position": [1, 2]} }],
        },
        document(split_position) {
            domain: "Prefab",
            from: 3,
            to: 1,
            ignores_nested: true,
            summary: "position becomes x and y",
            examples: [{ old: {"position": [1, 2]}, new: {"x": 1, "y": 2} }],
        },
        document(add_width_and_spawn) {
            domain: "Level",
            from: 1,
            to: 4,
            summary: "levels get a width, and spawn becomes a prefab",
            examples: [
                { old: {"prefabs": []}, new: {"prefabs": [], "width": 0} },
                {
                    old: {"prefabs": [{"g": 3, "v": {"position": [7, 2]}}], "spawn": [9, 1]},
                    new: {
                        "prefabs": [
                            {"g": 3, "v": {"position": [7, 2]}},
                            {"g": 1, "v": {"kind": "spawn", "x": 9, "y": 1}},
                        ],
                        "width": 7,
                    },
                },
            ],
        },
        document(remove_width) {
            domain: "Level",
            from: 4,
            to: 1,
            summary: "levels lose their width",
            examples: [{ old: {"prefabs": [], "width": 0}, new: {"prefabs": []} }],
        },
        document(position_to_at) {
            domain: "Prefab",
            from: 3,
            to: 6,
            ignores_nested: true,
            summary: "position becomes at, and teleporters become doors",
            risks: ["a downgrade does not turn doors back into teleporters"],
            examples: [{
                old: {"kind": "teleporter", "position": [1, 2]},
                new: {"kind": "door", "at": [1, 2]},
            }],
        },
        document(at_to_position) {
            domain: "Prefab",
            from: 6,
            to: 3,
            ignores_nested: true,
            summary: "at becomes position",
            examples: [{ old: {"at": [1, 2]}, new: {"position": [1, 2]} }],
        },
    ],
}

fn grav_to_gravity(settings: &mut Document) -> Result<()> {
    settings.rename("grav", "gravity")?;
    Ok(())
}

fn gravity_to_grav(settings: &mut Document) -> Result<()> {
    settings.rename("gravity", "grav")?;
    Ok(())
}

fn join_position(prefab: &mut Document) -> Result<()> {
    let position: [i64; 2] = [prefab.get("x")?, prefab.get("y")?];
    prefab.rename("x", "position")?;
    prefab.set("position", position)?;
    prefab.remove("y")?;
    Ok(())
}

fn split_position(prefab: &mut Document) -> Result<()> {
    let [x, y]: [i64; 2] = prefab.get("position")?;
    prefab.rename("position", "x")?;
    prefab.set("x", x)?;
    prefab.insert_after("x", "y", y)?;
    Ok(())
}

fn add_width_and_spawn(level: &mut Document) -> Result<()> {
    // Generation 4 comes between 3 and 6, so prefabs have a `position`, not `x` or `at`.
    let mut width: Option<i64> = None;
    for prefab in level.at("prefabs")?.items()? {
        width = width.max(Some(prefab.get(("v", "position", 0))?));
    }
    level.insert("width", width.unwrap_or(0))?;

    if let Some([x, y]) = level.get_opt::<[i64; 2]>("spawn")? {
        level.remove("spawn")?;
        // A step may write a child at any generation: the host upgrades it with the others.
        let spawn = json!({"g": 1, "v": {"kind": "spawn", "x": x, "y": y}});
        level.at_mut("prefabs")?.push(spawn)?;
    }
    Ok(())
}

fn remove_width(level: &mut Document) -> Result<()> {
    level.remove("width")?;
    Ok(())
}

fn position_to_at(prefab: &mut Document, call: &mut Call) -> Result<()> {
    prefab.rename("position", "at")?;
    if prefab.get_opt::<String>("kind")?.as_deref() == Some("teleporter") {
        prefab.set("kind", "door")?;
        call.report_loss("a teleporter became a door");
    }
    Ok(())
}

fn at_to_position(prefab: &mut Document) -> Result<()> {
    prefab.rename("at", "position")?;
    Ok(())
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
    fn a_prefab_goes_up_and_comes_back_as_it_was() -> Result<(), String> {
        let runner = Runner::new(Plugin);
        let old = r#"{"kind":"crate","x":1,"y":2,"children":[]}"#;
        let new = runner.chain(&["join_position", "position_to_at"], old)?;
        assert_eq!(new.text(), r#"{"kind":"crate","at":[1,2],"children":[]}"#);
        assert!(new.losses.is_empty());
        let back = runner.chain(&["at_to_position", "split_position"], new.text())?;
        assert_eq!(back.text(), old);
        Ok(())
    }

    #[test]
    fn a_teleporter_is_a_loss() -> Result<(), String> {
        let old = r#"{"kind":"teleporter","position":[1,2]}"#;
        let new = Runner::new(Plugin).run("position_to_at", old)?;
        assert_eq!(new.losses, ["a teleporter became a door"]);
        Ok(())
    }

    #[test]
    fn the_width_is_that_of_the_rightmost_prefab() -> Result<(), String> {
        let prefabs = [3, 8, 5].map(|x| format!(r#"{{"g":3,"v":{{"position":[{x},9]}}}}"#));
        let prefabs = prefabs.join(",");
        let old = format!(r#"{{"prefabs":[{prefabs}]}}"#);
        let new = Runner::new(Plugin).run("add_width_and_spawn", old)?;
        assert_eq!(
            new.text(),
            format!(r#"{{"prefabs":[{prefabs}],"width":8}}"#)
        );
        Ok(())
    }
}
