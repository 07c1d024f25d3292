//! What only JavaScript and TypeScript can get wrong.

use std::fs;
use std::process::Command;

use super::workshop::Workshop;
use super::{builder, failures, project};
use crate::support::{Ran, repository};

#[test]
fn the_sdks_own_tests_pass() {
    let mut node = Command::new("node");
    node.arg(repository().join("plugins/sdk/js/test/sdk.test.js"));
    Ran::from(node.output().unwrap()).exits(0);
}

#[test]
fn what_cannot_work_in_a_step_says_why_and_where() {
    let (orders, expected): (Vec<_>, Vec<_>) = [
        ("date", "a Date of now reads the clock"),
        ("uuid", "randomUUID() needs randomness"),
        ("fetch", "fetch() needs the network"),
        ("timer", "setTimeout() would finish after the step"),
        (r#"await","items":[{}],"":""#, "an async function"),
    ]
    .into_iter()
    .unzip();
    for (cause, expected) in failures("js", &orders).iter().zip(expected) {
        assert!(
            cause.contains("plugin.js:") && cause.contains(expected),
            "{cause}"
        );
    }
    let cause = &failures("js", &["divide"])[0];
    assert!(cause.contains("the result has NaN at /ratio"), "{cause}");
}

#[test]
fn a_given_date_and_an_id_from_the_key_work() {
    let site = project("js", &[r#"{"do":"id"}"#, r#"{"do":"date","at":0}"#]);
    site.ok("migrate --from 1 --yes");
    let expected = [
        r#"{"do":"id","id":"c65aa684-eca2-5d13-82f9-435e20d9f18a"}"#,
        r#"{"do":"date","at":0,"date":"1970-01-01T00:00:00.000Z"}"#,
    ];
    assert_eq!(site.read("data.jsonl"), expected.join("\n"));
}

#[test]
fn deep_and_odd_records_keep_their_bytes() {
    let migrator = builder(&["js"]).build().unwrap();
    for (inner, depth) in [
        (r#""\ud800""#, 500),
        ("9007199254740993", 500),
        (r#""\ud800€",-9007199254740993,"\" 9007199254740993""#, 1),
    ] {
        let deep = format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        let old = format!(r#"{{"deep":{deep},"health":50}}"#);
        let new = migrator.upcast("player-js", 1, old.as_bytes()).unwrap();
        let expected = format!(r#"{{"deep":{deep},"health":0.5,"shield":0}}"#);
        assert_eq!(str::from_utf8(&new).unwrap(), expected);
    }
}

#[test]
fn what_javascript_rounds_or_sorts_comes_back_or_fails() {
    let inner = r#"{"z":3.14159265358979323846,"10":2.0,"2":"#;
    let site = project("js", &[&format!(r#"{{"do":"nest","a":{inner}1}}}}"#)]);
    site.ok("migrate --from 1 --yes");
    let expected = format!(r#"{{"do":"nest","b":[{inner}2}}],"c":3.14159265358979323846}}"#);
    assert_eq!(site.read("data.jsonl"), expected);

    let cause = &failures("js", &[r#"rename","a":1.0,"":""#])[0];
    assert!(cause.contains("is new, or is the record's 1.0"), "{cause}");
}

#[test]
fn a_record_may_outgrow_the_stock_engines_heap() {
    let record = format!(r#"{{"do":"keep","lists":[{}0]}}"#, "[],".repeat(1_000_000));
    let site = project("js", &[&record]);
    let settings = site.read("upcaster.toml") + "\n[limits]\nrecord_seconds = 600\n";
    site.write("upcaster.toml", settings);
    site.ok("migrate --from 1 --yes").says("1 unchanged");
}

/// None of these builds gets as far as compiling a component.
#[test]
fn a_mistake_in_the_source_stops_the_build_at_its_line() {
    let workshop = Workshop::new("ts");
    let folder = workshop.path("");
    for (source, expected) in [
        ("const a: number = '';", "plugin.ts(2,7): error TS2322"),
        ("// @ts-ignore\nimport 'node:fs';", "none of Node's modules"),
        ("Date.now();", "plugin.ts:2: now() reads the clock"),
    ] {
        fs::write(
            workshop.path("plugin.ts"),
            format!("export default {{}};\n{source}"),
        )
        .unwrap();
        let ran = workshop.run("build").says(expected);
        assert!(ran.status != Some(0), "{ran:?}");
        assert!(!ran.stderr.contains(folder.to_str().unwrap()), "{ran:?}");
    }
}
