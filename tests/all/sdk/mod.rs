//! One suite for every language's SDK. `tests/conformance/README.md` describes the plugin.

mod authoring;
mod c_only;
mod go_only;
mod js_only;
mod python_only;
pub mod workshop;

use std::fs;

use serde_json::Value;
use upcaster::{Migrator, MigratorBuilder};

use self::workshop::made;
use crate::support::{Ran, Site, cache, repository};

macro_rules! conforms {
    ($language:ident: $($check:ident)*) => {
        mod $language {$(
            #[test]
            fn $check() {
                super::$check(stringify!($language));
            }
        )*}
    };
    ($language:ident with json) => {
        conforms!($language:
            starts_builds_and_tests its_guide_is_tested_code binary_records_convert
            what_a_step_leaves_alone_keeps_its_bytes a_step_has_all_that_the_contract_offers
            a_failure_names_the_authors_line clocks_and_dice_fail_clearly
        );
    };
}

conforms!(rust with json);
conforms!(go with json);
conforms!(c: starts_builds_and_tests its_guide_is_tested_code binary_records_convert);
conforms!(python with json);
conforms!(js with json);
conforms!(ts with json);

fn builder(languages: &[&'static str]) -> MigratorBuilder {
    (languages.iter()).fold(
        Migrator::builder().cache(Some(cache())),
        |builder, language| builder.plugin_bytes(language, &made(language).conformance[..]),
    )
}

/// A project with the language's plugin, and these lines at version 1 of its domain.
fn project(language: &'static str, lines: &[&str]) -> Site {
    let site = Site::empty();
    site.write("migrations/plugin.wasm", &made(language).conformance);
    site.configure(&format!(
        "[parameters]\ntenant = 'eu'\n[stores.{language}]\njsonl = 'data.jsonl'"
    ));
    site.write("data.jsonl", lines.join("\n"));
    site
}

fn failures(language: &'static str, orders: &[&str]) -> Vec<String> {
    let lines: Vec<_> = orders
        .iter()
        .map(|order| format!(r#"{{"do":"{order}"}}"#))
        .collect();
    let site = project(
        language,
        &lines.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let failures = site
        .run("migrate --from 1 --yes --json")
        .exits(1)
        .failures();
    assert_eq!(failures.len(), orders.len(), "{failures:?}");
    (failures
        .iter()
        .map(|failure| failure["cause"].as_str().unwrap().to_owned()))
    .collect()
}

/// The text of every file of the language's conformance plugin, and of its kit, by name.
fn sources(language: &str) -> Vec<(String, String)> {
    let site = Site::empty();
    site.ok(&format!("new scores --lang {language}"));
    let own = repository().join("tests/conformance").join(language);
    let files = site
        .all_files(own.to_str().unwrap())
        .into_iter()
        .chain(site.all_files("scores"));
    (files.map(|(path, text)| (path.display().to_string(), String::from_utf8(text).unwrap())))
        .collect()
}

fn starts_builds_and_tests(language: &'static str) {
    let made = made(language);
    let passed = |ran: &Ran, text: &str| {
        assert!(
            ran.status == Some(0) && ran.stdout.contains(text),
            "{ran:?}"
        )
    };
    passed(&made.built, &format!("Built {language}.wasm"));
    passed(&made.tested, "example 1");
    let site = project(language, &[]);
    let plugin = &site.ok("inspect --json").json()[0];
    assert_eq!(plugin["sandbox"]["path"], "rewind", "{plugin}");
}

/// Each block of the language's code in its guide is, but for indentation, from what these tests build.
fn its_guide_is_tested_code(language: &'static str) {
    let name = if language == "ts" { "js" } else { language };
    let guide = fs::read_to_string(repository().join(format!("docs/sdk/{name}.md"))).unwrap();
    let flat = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let sources: Vec<_> = sources(language)
        .iter()
        .map(|(_, text)| flat(text))
        .collect();
    let blocks: Vec<_> = guide.split(&format!("```{language}\n")).skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks
        .iter()
        .map(|rest| flat(rest.split("```").next().unwrap()))
    {
        assert!(
            sources.iter().any(|source| source.contains(&block)),
            "nothing builds:\n{block}"
        );
    }
}

fn binary_records_convert(language: &'static str) {
    let migrator = builder(&[language]).build().unwrap();
    let old = [75, 200].map(i32::to_le_bytes).concat();
    let new = migrator
        .upcast(&format!("{language}-stats"), 1, &old)
        .unwrap();
    assert_eq!(
        *new,
        [0.75_f32.to_le_bytes(), 200_i32.to_le_bytes(), [0; 4]].concat()
    );
}

fn what_a_step_leaves_alone_keeps_its_bytes(language: &'static str) {
    let migrator = builder(&[language]).build().unwrap();
    let fragile = r#""z": 9007199254740993, "10": [1.0, 0.10000000000000000001, -0.0, 1E3, 1e999, -0],
      "2": "é<\u00e9\/\ud83d\ude00", "wide": 123456789012345678901234567890, "__proto__": {"": null}"#;
    for (old, new) in [
        (
            format!(r#"{{"health":75,{fragile}}}"#),
            format!(r#"{{"health":0.75,{fragile},"shield":0}}"#),
        ),
        (
            "{\r\n\t\"health\": 33\r\n}\r\n".into(),
            "{\r\n\t\"health\": 0.33,\r\n\t\"shield\": 0\r\n}\r\n".into(),
        ),
    ] {
        let migrated = migrator
            .upcast(&format!("player-{language}"), 1, old.as_bytes())
            .unwrap();
        // The new member takes the spacing of its neighbour.
        let migrated = String::from_utf8(migrated.bytes)
            .unwrap()
            .replace(", \"shield\": 0", ",\"shield\":0");
        assert_eq!(migrated, new);
    }
    let moved = format!(r#"{{"a": {{{fragile}}}, "do": "rename"}}"#).replace('\n', "");
    let site = project(language, &[&moved, r#"{"do":"add","id":9007199254740992}"#]);
    site.ok("migrate --from 1 --yes");
    let added = r#"{"do":"add","id":9007199254740993}"#;
    assert_eq!(
        site.read("data.jsonl"),
        format!("{}\n{added}", moved.replace("\"a\"", "\"b\""))
    );
}

fn a_step_has_all_that_the_contract_offers(language: &'static str) {
    let orders = [
        ("context", r#","key":"line 1","from":1"#),
        ("parameters", r#","tenant":"eu""#),
        ("count", r#","calls":1"#),
        ("count", r#","calls":1"#),
        ("package", r#","slug":"hello-world""#),
        ("leak", ""),
        ("keep", ""),
        ("lose", ""),
        ("print", ""),
    ];
    let [old, new] = [false, true].map(|is_new| {
        orders
            .map(|(order, added)| {
                format!(r#"{{"do":"{order}"{}}}"#, if is_new { added } else { "" })
            })
            .join("\n")
    });
    let site = project(language, &[&old, r#"{"do":"drop"}"#]);
    let report: Value = site.ok("migrate --from 1 --yes --json").json()["stores"][0].take();
    assert_eq!(site.read("data.jsonl"), new + "\n");
    assert_eq!(
        (&report["counts"]["dropped"], &report["counts"]["lossy"]),
        (&1.into(), &1.into())
    );
    assert_eq!(report["losses"][0]["message"], "lost a thing");
    assert_eq!(
        report["printed"],
        serde_json::json!([{ "key": "line 9", "text": "hello\n" }])
    );
}

fn a_failure_names_the_authors_line(language: &'static str) {
    let causes = failures(language, &["error", "crash"]);
    let place = sources(language).into_iter().find_map(|(name, text)| {
        let line = text
            .lines()
            .position(|line| line.ends_with("crashes here"))?;
        Some(format!("{name}:{}", line + 1))
    });
    assert!(
        causes[0].contains("asked to fail") && causes[1].contains(&place.unwrap()),
        "{causes:?}"
    );
}

fn clocks_and_dice_fail_clearly(language: &'static str) {
    // Rust's standard library has no generator.
    let orders = if language == "rust" {
        &["clock"][..]
    } else {
        &["clock", "random"]
    };
    for cause in failures(language, orders) {
        assert!(
            cause.contains("parameters") && cause.contains("context"),
            "{cause}"
        );
    }
}

#[test]
fn one_chain_crosses_every_language() {
    let migrator = builder(&["rust", "python", "js", "go", "ts"])
        .build()
        .unwrap();
    let record = |via: &str| format!("{{ \"n\": [1.0, 9007199254740993], \"via\": [{via}] }}\n");
    let migrated = migrator
        .upcast("relay", 1, record(r#""a", "b""#).as_bytes())
        .unwrap();
    let expected = record(r#""a", "b", "rust", "python", "js", "go", "ts""#);
    assert_eq!(String::from_utf8_lossy(&migrated), expected);
}

#[test]
fn in_rust_an_id_follows_from_the_key() {
    let site = project("rust", &[r#"{"do":"id"}"#]);
    site.ok("migrate --from 1 --yes");
    assert!(
        site.read("data.jsonl")
            .contains("46738cee-0007-5ba0-8c48-c3ad7be5d99b")
    );
}

#[test]
fn in_rust_a_panic_shows_what_was_printed() {
    let cause = &failures("rust", &["panic"])[0];
    assert!(
        cause.ends_with("giving up; it had printed: so far"),
        "{cause}"
    );
}
