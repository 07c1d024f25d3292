//! Steps as the binary runs them: isolation, order, failures, limits and versions in records.

use std::fs;

use serde_json::json;

use crate::support::{LINES, Site, TABLE, TO_2, manifest, plugin_with_manifest, reference_data};

fn lines_of(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

const WAYS: [&str; 4] = ["--jobs 1", "--jobs 2", "--jobs 7", "--fresh-instances"];

#[test]
fn hidden_state_never_reaches_another_record() {
    for way in WAYS {
        let site = Site::lines(lines_of(3000, |n| format!(r#"{{"do":"count","n":{n}}}"#)));
        site.ok(&format!("{TO_2} {way}"));
        let alone = lines_of(3000, |n| format!(r#"{{"do":"count","n":{n},"calls":1}}"#));
        assert!(site.read("data.jsonl") == alone, "{way}");
    }
}

#[test]
fn a_plugin_without_the_sdk_is_isolated_too() {
    for way in WAYS {
        let site = Site::new("bare", "[stores.bare]\njsonl = 'data.jsonl'");
        site.write("data.jsonl", lines_of(3000, |n| n.to_string()));
        site.ok("inspect").says("sandbox: rewind");
        site.ok(&format!("{TO_2} {way}"));
        assert!(
            site.read("data.jsonl") == lines_of(3000, |n| format!("{n}:1:0")),
            "{way}"
        );
    }
}

#[test]
fn every_kind_of_failure_is_listed_and_nothing_changes() {
    let orders = [
        ("error", "error"),
        ("panic", "trap"),
        ("hang", "timeout"),
        ("hog", "memory"),
    ];
    let order = |n: usize| (n % 100 == 37).then(|| orders[n / 100 % 4]);
    for way in ["", "--fresh-instances"] {
        let site = Site::new(
            "probe",
            &format!("[limits]\nrecord_seconds = 1\nmemory = '16 MiB'\n{TABLE}"),
        );
        let rows = (0..800).map(|n| match order(n) {
            Some((order, _)) => format!(r#"({n}, '{{"do":"{order}"}}')"#),
            None => format!(r#"({n}, '{{"a":{n}}}')"#),
        });
        let rows = rows.collect::<Vec<_>>().join(",");
        site.sql(&format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, doc); INSERT INTO t VALUES {rows}"
        ));
        let before = site.docs();

        let ran = site
            .run(&format!("{TO_2} --json {way}"))
            .exits(1)
            .says("asked to panic");
        let listed: Vec<_> = ran
            .failures()
            .iter()
            .map(|f| json!([f["key"], f["kind"]]))
            .collect();
        let expected = (0..800).filter_map(|n| Some(json!([n.to_string(), order(n)?.1])));
        assert_eq!(listed, expected.collect::<Vec<_>>());
        assert_eq!(
            ran.failures()[0]["first_bytes"],
            "7b22646f223a226572726f72227d"
        );
        assert_eq!(site.docs(), before);
    }
}

#[test]
fn thousands_of_traps_are_all_listed() {
    let site = Site::lines(lines_of(3000, |_| r#"{"do":"panic"}"#.into()));
    let ran = site
        .run(&format!("{TO_2} --json"))
        .exits(1)
        .says("and 2,990 more");
    assert_eq!(ran.failures().len(), 3000);
}

#[test]
fn repeated_time_outs_end_the_run_early() {
    let site = Site::new(
        "probe",
        &format!("[limits]\nrecord_seconds = 0.02\n{LINES}"),
    );
    site.write("data.jsonl", lines_of(5000, |_| r#"{"do":"hang"}"#.into()));
    let ran = site
        .run(&format!("{TO_2} --json"))
        .exits(1)
        .says("this list is partial");
    assert_eq!(ran.failures().len(), 10);
}

#[test]
fn records_and_results_past_the_size_limit_fail() {
    let site = Site::new("probe", &format!("[limits]\nrecord_bytes = 1000\n{LINES}"));
    let sized = |size: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(size - 8));
    let grows = r#"{"do":"grow","bytes":990}"#;
    site.write(
        "data.jsonl",
        [
            &sized(1000),
            &sized(1001),
            grows,
            &sized(900_000),
            "{\"a\":1}",
        ]
        .join("\r\n"),
    );
    let failures = site.run(&format!("{TO_2} --json")).exits(1).failures();
    let listed: Vec<_> = failures
        .iter()
        .map(|f| json!([f["key"], f["kind"]]))
        .collect();
    assert_eq!(
        listed,
        [2, 3, 4].map(|line| json!([format!("line {line}"), "size"]))
    );
}

#[test]
fn nesting_past_the_limit_fails_cleanly() {
    let site = Site::new("probe", &format!("{LINES}version = {{ field = '/v' }}"));
    site.write(
        "data.jsonl",
        format!(r#"{{"v":1,"a":{}"#, "[".repeat(1_000_000)),
    );
    site.run("migrate --yes")
        .exits(1)
        .says("deeper than the limit of 512");
}

#[test]
fn results_that_outgrow_their_batch_stay_in_order() {
    let line = |n: usize| match n % 7 {
        3 => format!(r#"{{"do":"grow","bytes":1500000,"n":{n}"#),
        5 => r#"{"do":"drop""#.to_owned(),
        _ => format!(r#"{{"do":"keep","n":{n}"#),
    };
    let site = Site::lines(lines_of(150, |n| line(n) + "}\n"));
    site.ok("migrate --from 1 --yes");
    let pad = format!(r#","pad":"{}""#, "x".repeat(1_500_000));
    let expected = lines_of(150, |n| {
        let counted = line(n).replace(&format!("\"n\":{n}"), &format!("\"n\":{}", n + 1));
        match n % 7 {
            3 => counted + &pad + "}\n",
            5 => String::new(),
            _ => counted + "}\n",
        }
    });
    assert!(site.read("data.jsonl") == expected);
}

#[test]
fn steps_get_parameters_and_context() {
    let parameters = "[parameters]\nn = 1\nday = 2020-02-03\nzip = '1'\n";
    let site = Site::new("probe", &format!("{parameters}{LINES}"));
    site.write(
        "data.jsonl",
        "{\"do\":\"parameters\"}\n\n{\"do\":\"context\"}\n",
    );
    site.refuses(&format!("{TO_2} --param refuse=1"), 3)
        .says("asked to refuse");
    site.ok(&format!(
        "{TO_2} --param n=2 --param zip=007 --param list:=[1] --param text=true"
    ));
    let parameters = r#"{"day":"2020-02-03","list":[1],"n":2,"text":"true","zip":"007"}"#;
    let context = r#"{"key":"line 3","from_version":1}"#;
    assert_eq!(
        site.read("data.jsonl"),
        format!(
            "{{\"do\":\"parameters\",\"parameters\":{parameters}}}\n\n{{\"do\":\"context\",\"context\":{context}}}\n"
        )
    );
}

#[test]
fn every_loss_is_in_the_report_file() {
    let site = Site::lines(lines_of(2000, |n| {
        format!(r#"{{"do":"{}"}}"#, ["lose", "keep"][n % 2])
    }));
    let report = &site.ok(&format!("{TO_2} --json")).json()["stores"][0];
    assert_eq!(report["counts"]["lossy"], 1000);
    assert_eq!(
        report["losses"],
        json!([{"step": "probe 1 -> 2", "message": "lost a thing", "count": 1000}])
    );
    let file = fs::read_to_string(report["report_file"].as_str().unwrap()).unwrap();
    assert_eq!(file.lines().count(), 1000);
    assert!(file.lines().last().unwrap().contains("line 1999"));
}

#[test]
fn mixed_versions_at_once_equal_one_hop_at_a_time() {
    let mut random = fastrand::Rng::with_seed(1);
    let versions: Vec<_> = (0..4000).map(|_| random.usize(..4)).collect();
    let old = lines_of(4000, |n| match versions[n] {
        0 => format!(r#"{{"a":{n},"n":0}}"#),
        version => format!(r#"{{"a":{n},"n":0,"meta":{{"v":{version}}}}}"#),
    });
    let new = lines_of(4000, |n| {
        let (name, count) = [("b", 1), ("b", 1), ("a", 1), ("a", 0)][versions[n]];
        format!(r#"{{"{name}":{n},"n":{count},"meta":{{"v":3}}}}"#)
    });
    let site = Site::new(
        "probe",
        &format!("{LINES}version = {{ field = '/meta/v', missing = 1 }}"),
    );
    site.write("data.jsonl", &old);
    site.ok("migrate --yes");
    assert!(site.read("data.jsonl") == new);
    site.refuses("migrate --yes", 0).says("Nothing to do");

    let behind = |text: &str| -> Vec<String> {
        let lines = text
            .lines()
            .zip(&versions)
            .filter(|(_, version)| **version < 3);
        lines.map(|(line, _)| line.to_owned()).collect()
    };
    site.write("data.jsonl", behind(&old).join("\n"));
    site.ok("migrate --yes --to 2");
    site.ok("migrate --yes");
    assert!(site.read("data.jsonl") == behind(&new).join("\n"));
}

#[test]
fn steps_of_one_hop_pick_their_files() {
    let site = Site::folder(&[("a.json", "x"), ("sub/b.json", "x"), ("c.txt", "x")]);
    let step = |file| json!({"from_version": 1, "to_version": 2, "parameters": {"file": file}});
    let steps = json!({"name": "probe", "compatibility": {"migration_steps": [step("*.json"), step("**/*.json")]}});
    site.write(
        "migrations/probe.wasm",
        plugin_with_manifest(&steps.to_string()),
    );
    site.ok(TO_2);
    assert_eq!(
        ["a.json", "sub/b.json", "c.txt"].map(|name| site.read(format!("data/{name}"))),
        ["x!!", "x!", "x"]
    );
}

#[test]
fn a_chain_crosses_many_plugins() {
    let site = Site::empty();
    site.configure("[stores.long]\njsonl = 'data.jsonl'");
    for from in 0..70 {
        let manifest = manifest(&format!("part{from}"), "long", &[(from, from + 1)]);
        site.write(
            format!("migrations/{from}.wasm"),
            plugin_with_manifest(&manifest),
        );
    }
    site.write("data.jsonl", lines_of(100, |n| n.to_string()));
    site.ok("migrate --from 0 --yes");
    assert_eq!(
        site.read("data.jsonl"),
        lines_of(100, |n| format!("{n}{}", "!".repeat(70)))
    );
}

#[test]
fn an_undeclared_drop_fails_the_record() {
    let site = Site::lines("drop me\n");
    site.write(
        "migrations/probe.wasm",
        plugin_with_manifest(&manifest("p", "probe", &[(1, 2)])),
    );
    site.run(TO_2).exits(1).says("without declaring `drops`");
    assert_eq!(site.read("data.jsonl"), "drop me\n");
}

#[test]
fn every_json_text_that_must_be_accepted_keeps_its_bytes() {
    let Some(data) = reference_data("json-accept") else {
        return;
    };
    let site = Site::new(
        "probe",
        "[stores.probe]\nfolder = 'data'\nversion = { field = '/v' }",
    );
    let record =
        |text: &[u8], end: &str| [b"{\"kept\":", text, b", \"a\":", text, end.as_bytes()].concat();
    let mut expected = std::collections::BTreeMap::new();
    for file in fs::read_dir(data).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().starts_with("y_") {
            let text = fs::read(file.path()).unwrap();
            site.write(
                site.path("data").join(file.file_name()),
                record(&text, ",\"n\":1,\"v\":2}"),
            );
            expected.insert(file.file_name().into(), record(&text, ",\"n\":2,\"v\":3}"));
        }
    }
    assert_eq!(expected.len(), 95);
    site.ok("migrate --yes");
    assert!(site.files("data") == expected);
}

#[test]
fn text_from_records_cannot_steer_the_terminal() {
    let name = "evil\u{1b}[2J\n\u{9b}\u{202e}.json";
    let site = Site::folder(&[
        (name, "{\"do\":\"\u{9b}\\u001b]0;x\\u0007\"}"),
        ("b", "{\"a\":\"\u{9b}\"}"),
    ]);
    for command in [
        TO_2,
        "migrate --from 1 --dry-run",
        "history",
        "history --json",
        &format!("{TO_2} --json"),
    ] {
        let ran = site.run(command).says("evil");
        let all = ran.stdout + &ran.stderr;
        assert!(
            !all.contains(['\u{1b}', '\u{9b}', '\u{7}']) && !all.contains("[2J\n"),
            "{all:?}"
        );
    }
}

/// Only in a component does the scanner use SIMD, and its blocks overlap at the end of a text.
#[test]
fn a_components_scanner_takes_just_what_is_json() {
    const PIECES: [&[u8]; 14] = [
        b"\"",
        b"\\",
        b"\\n",
        b"\xc3\xa9",
        b"\xc3",
        b"\x01",
        b",",
        b":",
        b" ",
        b"}",
        b"]",
        b"0",
        b".",
        b"e",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let records = (0..20_000).map(|_| {
        let [name, text, last] = [20, 40, 20].map(|most| "x".repeat(random.usize(..most)));
        let (number, gap) = (
            random.u64(..) >> random.u32(..64),
            " ".repeat(random.usize(..12)),
        );
        let record = format!(r#"{{"{name}":["{text}",{gap}{number}],"y{name}":{gap}"{last}"}}"#);
        let mut record = record.into_bytes();
        let at = random.usize(..=record.len());
        record.splice(at..at, PIECES[random.usize(..PIECES.len())].iter().copied());
        record
    });
    let records: Vec<_> = records.collect();
    let mut taken = Vec::new();
    let migrator = crate::library::builder("probe").build().unwrap();
    let keyed = records.iter().map(|record| ("", &record[..]));
    let take = |fate: upcaster::Fate| taken.push(matches!(fate, upcaster::Fate::Migrated(..)));
    migrator.upcast_each("probe", 2, keyed, take).unwrap();
    for (record, taken) in records.iter().zip(&taken) {
        let is_json = serde_json::from_slice::<&serde_json::value::RawValue>(record).is_ok();
        assert_eq!(*taken, is_json, "{}", String::from_utf8_lossy(record));
    }
    assert!(taken.len() == records.len() && taken.contains(&true) && taken.contains(&false));
}
