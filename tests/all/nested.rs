//! Records with versions at several depths: envelopes and tags, up and down.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use upcaster::{ErrorKind, Migrator, Versioning};

use crate::support::{Site, cache, plugin, plugin_with_manifest, reference_data};

const ENVELOPE: &str = "version = { envelope = { version = 'g', value = 'v' } }";
const TIMELINES: &str = "[stores.timelines]\nfolder = 'data'\nversion = { tag = 'OTIO_SCHEMA' }";

fn levels(place: &str) -> Site {
    Site::new("level", &format!("[stores.Level]\n{place}\n{ENVELOPE}"))
}

fn prefab(random: &mut fastrand::Rng, depth: usize, newest: usize) -> Value {
    let children: Vec<_> = (0..random.usize(..=depth.min(3)))
        .map(|_| prefab(random, depth - 1, newest))
        .collect();
    let (x, y) = (random.u8(..), random.u8(..));
    match random.usize(..=newest) {
        0 => json!({"g": 1, "v": {"kind": "crate", "x": x, "y": y, "children": children}}),
        _ => json!({"v": {"kind": "teleporter", "position": [x, y], "children": children}, "g": 3}),
    }
}

fn random_levels(count: usize, newest: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let level = |_| {
        let prefabs: Vec<_> = (0..random.usize(..5))
            .map(|_| prefab(&mut random, 4, newest))
            .collect();
        let mut level = json!({"prefabs": prefabs, "settings": {"g": 1, "v": {"grav": 9.8}}});
        if newest > 0 && random.bool() {
            level["spawn"] = json!([1, 2]);
        }
        json!({"g": 1, "v": level}).to_string() + "\n"
    };
    (0..count).map(level).collect()
}

#[test]
fn a_parent_sees_its_children_as_they_were_and_the_old_ones_it_makes_are_upgraded() {
    let site = levels("jsonl = 'data.jsonl'");
    let level = |inner: [&str; 4]| {
        let [generation, prefabs, settings, end] = inner;
        format!(
            r#"{{"v": {{"id":1.50,"prefabs":[{prefabs}],"settings":{settings}{end}}}, "g": {generation}}}"#
        )
    };
    let old = r#"{"g":1,"v":{"kind":"teleporter","x":7,"y":1,"children":[{"g":3,"v":{"kind":"a","position":[9,9]}},null]}}"#;
    site.write(
        "data.jsonl",
        level(["1", old, r#"{"g":1,"v":{"grav":2}}"#, r#","spawn":[3,4]"#]),
    );
    site.ok("migrate --yes")
        .says("1 time: a teleporter became a door");
    let new = r#"{"g":6,"v":{"kind":"door","at":[7,1],"children":[{"g":6,"v":{"kind":"a","at":[9,9]}},null]}},{"g":6,"v":{"kind":"spawn","at":[3,4]}}"#;
    assert_eq!(
        site.read("data.jsonl"),
        level(["4", new, r#"{"g":2,"v":{"gravity":2}}"#, r#","width":7"#])
    );
}

#[test]
fn in_stages_equals_at_once_and_a_second_run_changes_nothing() {
    let (site, old) = (levels("jsonl = 'data.jsonl'"), random_levels(300, 1));
    site.write("data.jsonl", &old);
    site.ok("migrate --yes");
    let at_once = site.read("data.jsonl");
    assert!(!at_once.contains(r#""g":1"#) && !at_once.contains(r#""g":3"#));
    site.refuses("migrate --yes", 0).says("Nothing to do");
    site.ok("rollback --yes");
    assert!(site.read("data.jsonl") == old);
    for stages in [&[4][..], &[1, 4]] {
        site.write("data.jsonl", &old);
        for stage in stages {
            site.ok(&format!("migrate --to {stage} --yes --jobs 1"));
            assert!(!site.read("data.jsonl").contains(r#""g":6"#));
        }
        site.ok("migrate --yes --fresh-instances");
        assert!(site.read("data.jsonl") == at_once, "{stages:?}");
    }
}

#[test]
fn down_undoes_up_at_every_depth() {
    let (site, old) = (levels("jsonl = 'data.jsonl'"), random_levels(100, 0));
    site.write("data.jsonl", &old);
    site.ok("migrate --yes");
    site.ok("downgrade --to Prefab=3 --yes");
    assert!(
        site.read("data.jsonl").contains(r#""width""#)
            && !site.read("data.jsonl").contains(r#""at""#)
    );
    site.ok("downgrade --to 1 --yes");
    let values = |text: &str| {
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    assert!(values(&site.read("data.jsonl")) == values(&old));
}

#[test]
fn results_that_outgrow_a_round_lose_nothing() {
    let site = levels("jsonl = 'data.jsonl'");
    let chain = |[open, close]: [&str; 2], end: &str| {
        format!(
            "{}\"{}\"{}{end}",
            open.repeat(60),
            "x".repeat(60_000),
            close.repeat(60)
        )
    };
    let level = |generation, prefab: String| {
        format!(
            r#"{{"g":4,"v":{{"prefabs":[{}]}}}}"#,
            prefab
                .replace(
                    "[\"x",
                    &format!("[{{\"g\":{generation},\"v\":{{\"pad\":\"x")
                )
                .replace("x\"]", "x\"}}]")
        ) + "\n"
    };
    site.write(
        "data.jsonl",
        level(
            6,
            chain(
                [r#"{"g":3,"v":{"kind":"a","position":0,"children":["#, "]}}"],
                "",
            ),
        )
        .repeat(40),
    );
    site.ok("migrate --yes");
    assert!(
        site.read("data.jsonl")
            == level(
                6,
                chain([r#"{"g":6,"v":{"kind":"a","at":0,"children":["#, "]}}"], "")
            )
            .repeat(40)
    );
}

#[test]
fn a_nested_step_can_neither_break_out_nor_drop_and_gets_its_path_as_key() {
    let site = Site::new(
        "probe",
        &format!("[stores.outer]\njsonl = 'data.jsonl'\n{ENVELOPE}"),
    );
    let outer =
        json!({"name": "outer", "domains": {"outer": {"current": 1, "nested": {"/*": "probe"}}}});
    site.write(
        "migrations/outer.wasm",
        plugin_with_manifest(&outer.to_string()),
    );
    let record = |inner: Value| json!({"g": 1, "v": {"a/b": {"g": 1, "v": inner}}}).to_string();
    for (inner, message) in [
        (
            json!({"do": "text", "text": "1,\"g\":9"}),
            "at /v/a~1b: in the result: invalid JSON",
        ),
        (
            json!({"do": "drop"}),
            "at /v/a~1b: a step can drop only a whole record",
        ),
        (
            json!({"do": "panic"}),
            "step probe 1 -> 2: at /v/a~1b: panicked",
        ),
    ] {
        site.write("data.jsonl", record(inner));
        site.run("migrate --yes").exits(1).says(message);
    }
    site.write("data.jsonl", record(json!({"do": "context"})));
    site.ok("migrate --yes");
    assert!(
        site.read("data.jsonl")
            .contains(r#""key":"line 1#/v/a~1b""#)
    );
}

#[test]
fn min_generation_refuses_unopened_records_and_follows_each_write() {
    let site = levels("folder = 'data'\nmin_generation = { file = 'meta.json', field = '/min' }");
    site.write(
        "data/one/level.json",
        random_levels(4, 0)
            .lines()
            .max_by_key(|line| line.len())
            .unwrap(),
    );
    site.write("data/one/meta.json", "{ \"title\": \"One\", \"min\": -1 }");
    site.write("data/two/level.json", r#"{"g":1,"v":{"prefabs":[]}}"#);
    let before = site.files("data");
    site.ok("migrate --yes").says("2 changed");
    assert_eq!(
        site.read("data/one/meta.json"),
        "{ \"title\": \"One\", \"min\": 6 }"
    );
    assert_eq!(site.read("data/two/meta.json"), "{\"min\":4}\n");
    site.ok("downgrade --to 1 --yes");
    assert!(site.read("data/one/meta.json").contains("\"min\": 1"));
    site.ok("rollback --yes");
    site.ok("rollback --yes");
    assert_eq!(site.files("data"), before);

    // Opening it would give another error.
    site.write("data/two/level.json", "a format from the future");
    site.write("data/two/meta.json", r#"{"min": 7}"#);
    site.refuses("migrate --yes", 3)
        .says("two/meta.json says")
        .says("generation 7")
        .says("known, 6; update");
}

#[test]
fn upcast_reads_any_form_and_gives_typed_results() {
    #[derive(serde::Deserialize)]
    struct Envelope<T> {
        g: u64,
        v: T,
    }
    #[derive(serde::Deserialize)]
    struct Level {
        width: u32,
    }
    let builder = Migrator::builder()
        .plugins(plugin("level"))
        .plugins(plugin("otio"));
    let migrator = builder
        .plugins(plugin("probe"))
        .cache(Some(cache()))
        .build()
        .unwrap();
    let envelope = Versioning::envelope("g", "v").unwrap();
    let old = br#"{"g":1,"v":{"prefabs":[{"g":1,"v":{"kind":"a","x":5,"y":0}}]}}"#;
    let new = migrator.upcast("Level", &envelope, old).unwrap();
    let level: Envelope<Level> = new.parse().unwrap();
    assert_eq!((level.g, level.v.width), (4, 5));
    assert!(new.parse::<Vec<u8>>().is_err());
    assert_eq!(
        [&old[..], &new].map(|record| migrator.min_generation("Level", &envelope, record).unwrap()),
        [1, 6]
    );

    let newer = migrator.upcast(
        "Level",
        &envelope,
        br#"{"g":1,"v":{"prefabs":[{"g":7,"v":{}}]}}"#,
    );
    assert!(
        matches!(newer.unwrap_err().kind(), ErrorKind::Newer { domain, .. } if domain == "Prefab")
    );
    let tagged = migrator.upcast(
        "",
        &Versioning::tag("$").unwrap(),
        br#"[{"$":"Marker.1","range":1},{"$":"Other.9"}]"#,
    );
    assert_eq!(
        *tagged.unwrap(),
        *br#"[{"$":"Marker.2","marked_range":1},{"$":"Other.9"}]"#
    );
    assert_eq!(
        *migrator
            .upcast(
                "probe",
                &Versioning::field("/v").unwrap(),
                br#"{"v":2,"n":1}"#
            )
            .unwrap(),
        *br#"{"v":3,"n":2}"#
    );
    assert_eq!(
        *migrator
            .upcast("raw", &Versioning::header(1, "u16be").unwrap(), b"x\0\x01y")
            .unwrap(),
        *b"x\0\x02y!"
    );
    assert_eq!(
        migrator.about(),
        format!(
            "upcaster {}, plugin contract 1.0.0, highest known generation 6",
            env!("CARGO_PKG_VERSION")
        )
    );
}

/// The reference data's rule: the library also fills in defaults, and writes numbers as floats.
fn matches_reference(result: &Value, expected: &Value) -> bool {
    match (result, expected) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| matches_reference(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let defaults = json!({
                "color": null, "available_image_bounds": null, "available_range": null, "global_start_time": null,
                "enabled": true, "metadata": {}, "name": "", "comment": "",
            });
            let tagged = b.contains_key("OTIO_SCHEMA");
            let member_matches = |(name, expected): (&String, &Value)| match a.get(name) {
                Some(Value::Null) if tagged && name == "name" && expected == "" => true,
                Some(result) => matches_reference(result, expected),
                None => tagged && defaults.get(name) == Some(expected),
            };
            a.keys().all(|name| b.contains_key(name)) && b.iter().all(member_matches)
        }
        _ => result == expected,
    }
}

#[test]
fn all_ten_timelines_match_the_reference_library() {
    let Some(data) = reference_data("otio") else {
        return;
    };
    let site = Site::new("otio", TIMELINES);
    let mut expected = Vec::new();
    for folder in [data.clone(), data.join("made")] {
        for file in fs::read_dir(folder.join("input"))
            .unwrap()
            .map(Result::unwrap)
        {
            let name = Path::new("data").join(file.file_name());
            site.write(&name, fs::read(file.path()).unwrap());
            expected.push((
                name,
                fs::read(folder.join("expected").join(file.file_name())).unwrap(),
            ));
        }
    }
    let matching = || {
        let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        let matches = |(name, expected): &&(_, Vec<u8>)| {
            matches_reference(&parse(site.read(name).as_bytes()), &parse(expected))
        };
        expected.iter().filter(matches).count()
    };
    assert_eq!(matching(), 0);

    let not_json = data.join("not-json/big_int.otio");
    site.write("data/big_int.otio", fs::read(not_json).unwrap());
    let before = site.files("data");
    site.run("migrate --yes")
        .exits(1)
        .says("1 of 11 records failed")
        .says("big_int.otio");
    assert!(site.files("data") == before);
    fs::remove_file(site.path("data/big_int.otio")).unwrap();

    site.ok("migrate --yes");
    assert_eq!(matching(), 10);
    site.refuses("migrate --yes", 0).says("Nothing to do");
    site.ok("downgrade --to Clip=1 --yes");
    assert!(
        site.files("data")
            .values()
            .all(|file| !String::from_utf8_lossy(file).contains("Clip.2"))
    );
    site.ok("migrate --yes");
    assert_eq!(matching(), 10);
}

fn tagged(patch: Value, ignores_nested: bool) -> Migrator {
    let mut step = crate::declarative::step("json_patch", json!({ "patch": [patch] }));
    step["ignores_nested"] = ignores_nested.into();
    let manifest = crate::declarative::manifest(json!([step]));
    (Migrator::builder()
        .plugin_bytes("app", manifest.into_bytes())
        .build())
    .unwrap()
}

fn tree(random: &mut fastrand::Rng, depth: usize) -> Value {
    let children: Vec<_> = (0..random.usize(..=depth.min(3)))
        .map(|_| tree(random, depth - 1))
        .collect();
    let note = ["", "upcaster-nested-value-0"][usize::from(random.u8(..) < 20)];
    json!({ "$": (["app.1", "app.1", "app.2", "other.1"][random.usize(..4)]), "a": children, "note": note })
}

#[test]
fn keeping_nested_values_from_a_step_changes_no_result() {
    let (tag, mut random) = (Versioning::tag("$").unwrap(), fastrand::Rng::with_seed(2));
    let migrators = [false, true]
        .map(|ignores| tagged(json!({ "op": "move", "from": "/a", "path": "/b" }), ignores));
    for _ in 0..300 {
        let old = tree(&mut random, 5).to_string();
        let [seen, kept] = migrators
            .each_ref()
            .map(|migrator| migrator.upcast("", &tag, old.as_bytes()).unwrap());
        assert!(
            seen == kept && !String::from_utf8_lossy(&kept).contains("app.1"),
            "{old}"
        );
    }
}

#[test]
fn a_step_that_says_it_ignores_nested_values_cannot_lose_or_double_one() {
    let (tag, old) = (
        Versioning::tag("$").unwrap(),
        br#"{"$":"app.1","a":{"$":"app.2"}}"#,
    );
    for patch in [
        json!({ "op": "remove", "path": "/a" }),
        json!({ "op": "copy", "from": "/a", "path": "/b" }),
    ] {
        assert!(tagged(patch.clone(), false).upcast("", &tag, old).is_ok());
        let error = tagged(patch, true).upcast("", &tag, old).unwrap_err();
        assert!(
            error.to_string().contains("take `ignores_nested` off it"),
            "{error}"
        );
    }
}

#[test]
fn a_generation_of_a_nested_domain_is_a_target_for_all() {
    let site = levels("jsonl = 'data.jsonl'");
    site.write(
        "data.jsonl",
        r#"{"g":4,"v":{"width":1,"prefabs":[{"g":6,"v":{"at":[1,2]}}]}}"#,
    );
    site.ok("downgrade --to 3 --yes");
    assert_eq!(
        site.read("data.jsonl"),
        r#"{"g":1,"v":{"prefabs":[{"g":3,"v":{"position":[1,2]}}]}}"#
    );
}

#[test]
fn records_without_a_known_tag_are_not_called_empty() {
    let site = Site::new("otio", TIMELINES);
    site.write("data/one", r#"{"schema":"Clip.1"}"#);
    site.ok("status")
        .says("1 record with no tag that a plugin knows");
}
