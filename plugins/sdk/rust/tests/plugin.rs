//! The macro, the manifest, and what a step can do through its `Call`.

use serde_json::{Value, json};
use upcaster_sdk::testing::Runner;
use upcaster_sdk::{Call, Document, Outcome, Parameters, Result};

const REMEDY: &str = "pay up";

upcaster_sdk::plugin! {
    name: "shop",
    version: "1.4.0",
    prepare: read_rate,
    domains: {
        "shop": { current: 3 },
        "app": { current: "2.1.0", compatible: [">=2.0.0, <3.0.0"] },
    },
    steps: [
        document(convert) {
            from: 1,
            to: 2,
            summary: "converts",
            notes: ["a", "b"],
            risks: [],
            remedy: (REMEDY.trim()),
            drops: true,
            context: true,
            file: "**/*.json",
            examples: [{ old: {"n": -2}, new: {"n": -2, "from": "test@1"} }],
        },
        bytes(undeclared) { domain: "app", from: "<2.0.0", to: "2.0.0" },
        plain(halve) {
            from: 2,
            to: 3,
            zero_check: true,
            examples: [{ old_hex: "0400", new_hex: "02" }],
        },
    ],
}

fn read_rate(parameters: &Parameters) -> Result<i64> {
    Ok(parameters.get("rate")?.unwrap_or(1))
}

fn convert(record: &mut Document, call: &mut Call) -> Result<Outcome> {
    let Some(n) = record.get_opt::<i64>("n")? else {
        return Ok(Outcome::EDITED);
    };
    if n == 0 {
        call.report_loss("an empty order");
        return Ok(Outcome::Dropped);
    }
    let context = call.context()?;
    record.set("n", n * call.prepared::<i64>()?)?;
    record.set("from", format!("{}@{}", context.key, context.from_version))?;
    Ok(Outcome::EDITED)
}

fn undeclared(old: &[u8], call: &mut Call) -> Result<Outcome<Vec<u8>>> {
    match old {
        b"context" => drop(call.context()?),
        b"prepared" => drop(call.prepared::<u8>()?.to_string()),
        _ => {}
    }
    Ok(Outcome::Dropped)
}

fn halve(old: u16) -> Result<u8> {
    match old {
        0 => Err("nothing to halve".into()),
        _ => Ok(u8::try_from(old / 2)?),
    }
}

#[test]
fn the_manifest_follows_from_the_macro() {
    let manifest: Value = serde_json::from_str(&Runner::new(Plugin).manifest()).unwrap();
    let steps = json!([
        {"from_version": 1, "to_version": 2, "summary": "converts", "notes": ["a", "b"],
         "risks": [], "remedy": "pay up", "drops": true, "context": true,
         "parameters": {"file": "**/*.json"},
         "examples": [{"old": {"n": -2}, "new": {"n": -2, "from": "test@1"}}]},
        {"domain": "app", "from_version": "<2.0.0", "to_version": "2.0.0"},
        {"from_version": 2, "to_version": 3, "old_size": 2, "new_size": 1, "zero_check": true,
         "examples": [{"old_hex": "0400", "new_hex": "02"}]},
    ]);
    let domains = json!({
        "shop": {"current": 3},
        "app": {"current": "2.1.0", "compatible": [">=2.0.0, <3.0.0"]},
    });
    assert_eq!(
        manifest,
        json!({"name": "shop", "version": "1.4.0", "domains": domains,
               "compatibility": {"migration_steps": steps}})
    );
}

#[test]
fn steps_see_parameters_and_context() {
    let runner = Runner::with_parameters(Plugin, r#"{"rate": 3}"#).unwrap();
    let new = runner
        .with_context("k", "1.2.0")
        .run("convert", r#"{"n":2}"#);
    assert_eq!(new.unwrap().text(), r#"{"n":6,"from":"k@1.2.0"}"#);
    assert_eq!(
        Runner::with_parameters(Plugin, r#"{"rate": "x"}"#)
            .err()
            .unwrap(),
        r#"bad parameter: /rate: invalid type: string "x", expected i64 at line 1, column 10"#
    );
    assert!(Runner::with_parameters(Plugin, "[]").is_err());
}

#[test]
fn records_can_be_kept_or_dropped() {
    let runner = Runner::new(Plugin);
    assert!(!runner.run("convert", "{ }").unwrap().changed);
    let dropped = runner.chain(&["convert", "halve"], r#"{"n":0}"#).unwrap();
    assert_eq!(dropped.record, None);
    assert_eq!(dropped.losses, ["an empty order"]);
}

#[test]
fn what_was_not_declared_is_refused() {
    let error = |old| Runner::new(Plugin).run("undeclared", old).unwrap_err();
    assert!(error("context").contains("declare `context: true`"));
    assert!(error("prepared").starts_with("no u8 was prepared"));
    assert!(error("drop").contains("declare `drops: true`"));
}

#[test]
fn plain_records_must_have_their_size() {
    assert_eq!(
        Runner::new(Plugin).run("halve", [1, 2, 3]).unwrap_err(),
        "the record has 3 bytes, but u16 has 2: check the record's version"
    );
}

#[test]
fn the_sanity_check_finds_wrong_examples_and_failures_on_zeros() {
    assert_eq!(
        Runner::new(Plugin).check_examples().unwrap_err(),
        "`halve` on 2 zero bytes: nothing to halve"
    );
    let runner = Runner::with_parameters(Plugin, r#"{"rate": 2}"#).unwrap();
    assert_eq!(
        runner.check_examples().unwrap_err(),
        r#"example 1 of `convert`: expected {"from":"test@1","n":-2}, found {"from":"test@1","n":-4}"#
    );
}
