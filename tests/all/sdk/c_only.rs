//! C's orders, which are whole records, and the parts of a C library that its header has.

use serde_json::json;

use super::workshop::Workshop;
use super::{builder, project, sources};

#[test]
fn a_step_has_all_that_the_contract_offers() {
    let orders = [
        ("context", "line 1 from 1"),
        ("print", "print"),
        ("id", "ab5bdac5ec112f82"),
        ("parameters", "eu"),
        ("count", "1"),
        ("count", "1"),
        ("package", "hello-world"),
        ("leak", "leak"),
        ("lose", "lose"),
        (
            "format",
            "-007|a  |  b|-9223372036854775808|FF|6|10.00|-0.750000|%",
        ),
        (
            r#"{"it":"}\"", "in" : {"a":[{"it":1}],"it":"\u00E9\t\ud83d\ude00\\"}}"#,
            "é\t😀\\",
        ),
        (r#"{"in":{"it":[1.0, "]"]}}"#, r#"[1.0, "]"]"#),
    ];
    let site = project("c", &[&orders.map(|(old, _)| old).join("\n"), "drop"]);
    (site.run("migrate --from 1 --yes --param refuse=closed")).says("refused: closed");
    let report = site.ok("migrate --from 1 --yes --json").json()["stores"][0].take();
    assert_eq!(
        site.read("data.jsonl"),
        orders.map(|(_, new)| new).join("\n") + "\n"
    );
    assert_eq!(report["counts"]["lossy"], 1);
    assert_eq!(report["losses"][0]["message"], "lost a thing");
    assert_eq!(
        report["printed"],
        json!([{ "key": "line 2", "text": "hello\n" }])
    );
}

#[test]
fn other_members_of_the_manifest_pass_through() {
    let migrator = builder(&["c"]).build().unwrap();
    let version: upcaster::Version = "1.2.0".parse().unwrap();
    let new = migrator.upcast("c-declared", version, br#"{"a":1,"b":2}"#);
    assert_eq!(new.unwrap().bytes, br#"{"b":2}"#);
    assert_eq!(migrator.upcast("c-more", 1, b"count").unwrap().bytes, b"1");
}

#[test]
fn a_failure_names_the_authors_line() {
    let expected = [
        ("error", "asked to fail", "asked to fail: é?"),
        ("crash", "crashes here", "an index is outside its array"),
        ("null", "\"null\"", "a null pointer was followed"),
        ("divide", "\"divide\"", "division by zero"),
        ("assert", "assert(", "assertion failed"),
    ];
    let site = project("c", &expected.map(|(order, ..)| order));
    let ran = site.run("migrate --from 1 --yes --json").exits(1);
    let failures = ran.says("so far").failures();
    assert_eq!(failures.len(), expected.len());
    let (_, source) = (sources("c").into_iter())
        .find(|(_, text)| text.contains("crashes here"))
        .unwrap();
    for (failure, (_, code, cause)) in failures.iter().zip(expected) {
        let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
        let found = failure["cause"].as_str().unwrap();
        assert!(
            found.contains(&format!("plugin.c:{line}: {cause}")),
            "{found}"
        );
    }
    let last = failures[4]["cause"].as_str().unwrap();
    assert!(last.ends_with("it had printed: last words"), "{last}");
}

#[test]
fn clocks_and_dice_do_not_compile() {
    let workshop = Workshop::new("c");
    let source =
        "#include <stdlib.h>\n#include <time.h>\nlong id(void) { return time(0) + rand(); }\n";
    std::fs::write(workshop.path("id.c"), source).unwrap();
    (workshop.run("build").says("id.c:3"))
        .says("a step has no clock; pass the value in the run's `parameters`")
        .says("a step has no randomness");
}
