//! `new`, `build` and `test`, where they do not depend on the language.

use serde_json::json;

use crate::declarative::{manifest, step};
use crate::support::Site;

fn patch(versions: [u64; 2], patch: serde_json::Value) -> serde_json::Value {
    let mut step = step("json_patch", json!({ "patch": [patch] }));
    [step["from_version"], step["to_version"]] = versions.map(Into::into);
    step
}

#[test]
fn golden_files_fail_until_blessed_and_when_they_differ() {
    let site = Site::new("probe", "[stores.probe]\njsonl = 'absent.jsonl'");
    site.write("golden/probe/1/plain.json", "{\n  \"a\": 1\n}\n");
    site.write("golden/probe/1/gone.json", r#"{"do":"drop"}"#);
    site.run("test")
        .exits(1)
        .says("no result has been blessed")
        .says("+   \"b\": 1");
    site.ok("test --bless")
        .says("blessed golden/probe/1/plain.json");
    assert_eq!(
        site.read("golden/probe/1.expected/plain.json"),
        "{\n  \"b\": 1\n}\n"
    );
    site.ok("test")
        .says("ok      golden/probe/1/gone.json")
        .says("probe 1 reaches 3");

    site.write("golden/probe/1/gone.json", r#"{"a":2}"#);
    site.run("test")
        .exits(1)
        .says("- (dropped)")
        .says(r#"+ {"b":2}"#);
    site.write("golden/probe/1/gone.json", r#"{"do":"error"}"#);
    site.run("test --bless")
        .exits(1)
        .says("step probe 1 -> 2: asked to fail");

    std::fs::remove_file(site.path("golden/probe/1/gone.json")).unwrap();
    (site.run("test --bless").exits(1))
        .says("FAILED  golden/probe/1.expected/gone.json.dropped")
        .says("no golden file has this result")
        .says("ok      golden/probe/1/plain.json");
}

#[test]
fn down_must_undo_up_and_an_example_must_hold() {
    let site = Site::empty();
    let mut up = patch([1, 2], json!({ "op": "move", "from": "/a", "path": "/b" }));
    up["examples"] =
        json!([{ "old": { "a": 1 }, "new": { "b": 1 } }, { "old": { "a": 2 }, "new": { "b": 3 } }]);
    for (back, problems) in [("/a", 1), ("/c", 2)] {
        let down = patch([2, 1], json!({ "op": "move", "from": "/b", "path": back }));
        site.write("app.json", manifest(json!([up, down])));
        let ran = site
            .run("test app.json")
            .exits(1)
            .says("-   \"b\": 3")
            .says("+   \"b\": 2");
        assert_eq!(
            ran.stdout.contains("does not come back as it was"),
            problems == 2
        );
        ran.says(&format!("{problems} of 3 tests failed"));
    }
}

#[test]
fn in_a_project_every_known_version_must_reach_the_target() {
    let nothing = json!({ "op": "test", "path": "", "value": 0 });
    let steps = json!([patch([1, 2], nothing.clone()), patch([3, 4], nothing)]);
    let site = crate::declarative::site("jsonl = 'absent.jsonl'", steps);
    (site.run("test").exits(1))
        .says("FAILED  app 1 reaches 4")
        .says("a gap from 2 to 3")
        .says("ok      app 3 reaches 4")
        .says("No example or golden file goes through app 1 -> 2");
}

#[test]
fn new_overwrites_nothing_and_build_says_what_is_missing() {
    let site = Site::empty();
    site.refuses("build", 2)
        .says("start one with `upcaster new`");
    site.refuses("new 1st", 2).says("start with a letter");
    (site.refuses("new upcaster-sdk", 2)).says("the package that a plugin depends on");
    site.ok("new scores --lang rust");
    site.refuses("new scores", 2)
        .says("exists and is not empty");
    let ran = site
        .command("build scores")
        .env("PATH", "")
        .output()
        .unwrap();
    (crate::support::Ran::from(ran).exits(2)).says("rustup target add wasm32-unknown-unknown");
}

#[test]
fn a_plugin_starts_in_an_empty_repository_and_is_inspected_once_built() {
    let site = Site::empty();
    site.write("scores/.git/HEAD", "");
    let run = |arguments| {
        let ran = site
            .command(arguments)
            .current_dir(site.path("scores"))
            .output();
        crate::support::Ran::from(ran.unwrap())
    };
    (run("new . --lang js").exits(0)).says("in this folder. Next:\n  upcaster build");
    for arguments in ["inspect .", "inspect plugin.js"] {
        (run(arguments).exits(2)).says("plugin.js has not been built");
    }
    // Its package.json is no manifest.
    let probe = crate::support::repository().join("target/plugins/fixtures/probe.wasm");
    std::fs::copy(probe, site.path("scores/scores.wasm")).unwrap();
    run("inspect .").exits(0).says("sandbox: rewind");
}
