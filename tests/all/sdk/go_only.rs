//! What is particular to Go: its runtime, and the SDK's JSON values.

use super::workshop::Workshop;
use super::{failures, project};

fn migrated(lines: &[&str], options: &str) -> String {
    let site = project("go", lines);
    site.ok(&format!("migrate --from 1 --yes{options}"));
    site.read("data.jsonl")
}

#[test]
fn the_runtimes_own_clock_and_seeds_fail_no_record_and_agree_on_both_paths() {
    let orders = ["map", "collect", "goroutine", "seeded", "log", "id", "map"];
    let lines = orders.map(|order| format!(r#"{{"do":"{order}"}}"#));
    let lines = lines.each_ref().map(String::as_str);
    let rewound = migrated(&lines, "");
    assert_eq!(rewound, migrated(&lines, " --fresh-instances"));
    assert_eq!(rewound.lines().next(), rewound.lines().last());
    for member in [
        r#""collected":true"#,
        r#""answer":42"#,
        r#""roll":81"#,
        r#""order":"#,
    ] {
        assert!(rewound.contains(member), "{rewound}");
    }
}

#[test]
fn every_generator_fails_and_so_does_a_crash_of_the_runtime_with_its_cause() {
    let expected = [
        ("old-random", "a step has no randomness"),
        ("crypto", "a step has no randomness"),
        ("nan", "unsupported value: NaN"),
        ("deadlock", "deadlock! at migration/go/go_only.go:"),
        ("stray", "panic: astray at migration/go/go_only.go:"),
        ("exit", "giving up"),
    ];
    let causes = failures("go", &expected.map(|(order, _)| order));
    for (cause, (_, text)) in causes.iter().zip(expected) {
        assert!(cause.contains(text), "{cause}");
    }
    assert!(causes[5].ends_with("giving up"), "{causes:?}");
    let site = project("go", &["{}"]);
    (site.run("migrate --from 1 --yes --param refuse=yes")).says("asked to refuse");
}

#[test]
fn edits_keep_what_go_cannot_hold() {
    let wide = |name: &str| -> String { (0..40).map(|n| format!(r#""{name}{n}":{n},"#)).collect() };
    let list = |items: &str| format!(r#"{{"do":"reverse","list":[{items}]}}"#);
    let inner = |members: &str| format!(r#"{{"do":"upper","in":[{{{members}}},1.0]}}"#);
    let by_value = r#"{"do":"big","a":99999999999999999999}"#;
    let old = [
        list(r#""\ud800",1e999,"\ufffd\\",{"]":"\""}"#),
        list(""),
        inner(&(wide("a") + r#""gone":null,"z":"\udc00""#)),
        inner(r#""gone":null"#),
        r#"{"z":-0,"do":"add","id":99999999999999999999}"#.into(),
        by_value.into(),
    ];
    let new = [
        list(r#"{"]":"\""},"\ufffd\\",1e999,"\ud800""#),
        list(""),
        inner(&(wide("A") + r#""Z":"\udc00""#)),
        inner(""),
        r#"{"z":-0,"do":"add","id":100000000000000000000}"#.into(),
        by_value.into(),
    ];
    let old = old.each_ref().map(String::as_str);
    assert_eq!(migrated(&old, ""), new.join("\n"));
}

#[test]
fn what_encoding_json_would_drop_or_patch_fails() {
    let site = project("go", &[]);
    for (record, cause) in [
        (
            &br#"{"do":"struct","a":{"X":1,"Y":2}}"#[..],
            r#"unknown field "Y""#,
        ),
        (br#"{"do":"struct","a":null}"#, "`/a` is null"),
        (br#"{"do":"struct","a":{"X":null}}"#, "`/a/X` is null"),
        (br#"{"do":"struct","a":{"x":1}}"#, "`/a/x` would be lost"),
        (br#"{"do":"fields","a":{"Pair":[1,2,3]}}"#, "has 3 items"),
        (
            br#"{"do":"fields","a":{"F":9007199254740993}}"#,
            "would round",
        ),
        (br#"{"do":"text","a":"\ud800"}"#, "half of a surrogate pair"),
        (br#"{"do":"text","a":"\u00e9"}"#, "not UTF-8"),
        (br#"{"do":"text","a":1}"#, "`/a` is a number, not a string"),
        (br#"{"do":"rename","a":1,"b":2}"#, r#"has both "a" and "b""#),
        (br#"{"do":"rename","a":1,"a":2}"#, "more than once"),
        (b"{\"do\":\"keep\",\"a\":\"\xff\"}", "not UTF-8"),
        (b"{", "not JSON"),
    ] {
        site.write("data.jsonl", record);
        site.run("migrate --from 1 --yes").exits(1).says(cause);
    }
}

#[test]
fn a_failure_while_starting_names_its_line() {
    let workshop = Workshop::new("go");
    let source = "package main\n\nimport \"time\"\n\nvar started = time.Now()\n";
    std::fs::write(workshop.path("early.go"), source).unwrap();
    (workshop.run("build").says("a step has no clock")).says("early.go:5");
}
