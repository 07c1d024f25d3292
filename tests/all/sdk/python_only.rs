//! What an interpreter with no system under it must still do, or refuse clearly.

use serde_json::{Value, json};

use super::workshop::Workshop;
use super::{builder, project};

/// Runs each piece of code in a step. It may edit `record`, or set `result`.
fn evaluate<'a>(codes: impl IntoIterator<Item = &'a str>) -> Vec<Result<Value, String>> {
    let migrator = builder(&["python"]).build().unwrap();
    let run = |code| {
        let record = json!({ "code": code }).to_string();
        let new = migrator.upcast("python-quirks", 1, record.as_bytes());
        new.map(|new| serde_json::from_slice(&new).unwrap())
            .map_err(|error| error.to_string())
    };
    codes.into_iter().map(run).collect()
}

/// Each piece of code must fail with a message that has its text.
fn refused(cases: &[(&str, &str)]) {
    let results = evaluate(cases.iter().map(|case| case.0));
    let wrong: Vec<_> = (cases.iter().zip(results))
        .filter(|((_, text), result)| !result.as_ref().is_err_and(|error| error.contains(text)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_leak_of_64_kib_a_record_survives_100_000_records() {
    let site = project("python", &[r#"{"do":"leak"}"#; 100_000]);
    let report = site.ok("migrate --from 1 --yes --json --jobs 1").json();
    assert_eq!(report["stores"][0]["counts"]["unchanged"], 100_000);
}

#[test]
fn what_python_loads_late_is_there() {
    let cases = [
        ("result = imports_late()", json!("1/2 slugify.__main__ a")),
        ("result = READ_EARLY", json!("python-slugify==10.0.1\n")),
        (
            "result = ['é'.encode(c).hex() for c in ('cp1252', 'utf-16-be', 'idna', 'gbk')]",
            json!(["e9", "00e9", "786e2d2d396361", "a8a6"]),
        ),
        (
            "result = datetime.strptime('3 May 2020 +0200', '%d %b %Y %z').strftime('%F %A')",
            json!("2020-05-03 Sunday"),
        ),
        (
            "import time; result = [datetime.fromtimestamp(86400).day, time.gmtime(0)[0], time.monotonic()]",
            json!([2, 1970, 0.0]),
        ),
        (
            "from collections import Counter; result = Counter('abb').most_common(1)",
            json!([["b", 2]]),
        ),
        (&format!("result = len('{}')", "[".repeat(600)), json!(600)),
        ("result = imports_lazily()", json!([0.0, 0.0, 1.0])),
        ("result = len(str(7 ** 20000))", json!(16902)),
        ("result = '\\N{DEGREE SIGN}'", json!("°")),
        (
            "import random; random.seed(1); result = [random.random() == random.Random(1).random()]",
            json!([true]),
        ),
        // With any other hash seed this has one chance in 40,320.
        ("result = ''.join(set('abcdefgh'))", json!("hcbagfed")),
    ];
    let results = evaluate(cases.iter().map(|case| case.0));
    assert_eq!(results, cases.map(|case| Ok(case.1)));
}

#[test]
fn what_needs_a_system_fails_the_record_and_never_traps() {
    let (files, too_deep) = ("cannot reach files", "RecursionError");
    refused(&[
        (
            "import wave",
            "No module named 'wave'; import it at the top",
        ),
        ("open('plugin.py')", files),
        ("import pathlib; pathlib.Path('a').exists()", files),
        ("import os; os.listdir()", files),
        ("result = True", "would replace the whole record"),
        ("import sys; sys.exit(3)", "quirks.py:16: SystemExit: 3"),
        ("input()", files),
        ("eval('(')", "SyntaxError"),
        ("b''.decode() + b'a'.decode('absent')", "unknown encoding"),
        ("raise ValueError('a\\nb\\0\\ud800')", r"a b\0\ud800"),
        ("def f(): f()\nf()", too_deep),
        ("def f(x): list(map(f, [x]))\nf(0)", too_deep),
        ("class A:\n def __getattr__(a, b): a.c\nA().c", too_deep),
        ("def f(x): sorted([x], key=f)\nf(0)", too_deep),
    ]);
}

#[test]
fn every_clock_and_unseeded_generator_is_refused() {
    let codes = [
        "TAKEN_EARLY['now']()",
        "TAKEN_EARLY['time']()",
        "TAKEN_EARLY['random']()",
        "datetime.today()",
        "import datetime; datetime.date.today()",
        "import time; time.strftime('%Y')",
        "import time; time.localtime()",
        "import uuid; uuid.uuid4()",
        "import uuid; uuid.uuid7()",
        "import random; random.shuffle([1, 2])",
        "import random; random.Random().randint(1, 6)",
        "import random; random.SystemRandom().random()",
    ];
    refused(&codes.map(|code| (code, "`parameters`, or derive")));
}

#[test]
fn logging_and_warnings_are_printed() {
    let code = "import logging, warnings; logging.warning('logged'); warnings.warn('warned')";
    let site = project("python", &[&json!({ "code": code }).to_string()]);
    site.configure("[stores.python-quirks]\njsonl = 'data.jsonl'");
    let report = site.ok("migrate --from 1 --yes --json").json();
    assert_eq!(
        report["stores"][0]["printed"][0]["text"],
        "WARNING:root:logged\n<string>:1: UserWarning: warned\n"
    );
}

#[test]
fn a_copied_value_is_exact_and_what_is_not_json_is_refused() {
    let migrator = builder(&["python"]).build().unwrap();
    let upcast = |domain, old: &[u8]| {
        let new = migrator.upcast(domain, 1, old);
        new.map(|new| String::from_utf8(new.bytes).unwrap())
            .map_err(|error| error.to_string())
    };
    let values = r#"[1e999,1e-999,-0,0.10000000000000000001,"\ud800"]"#;
    let code = "import decimal; record['b'] = [*record['a'], decimal.Decimal('1.10')]";
    let old = format!(r#"{{"code":"{code}","a":{values}"#);
    assert_eq!(
        upcast("python-quirks", format!("{old}}}").as_bytes()),
        Ok(format!(r#"{old},"b":{}}}"#, values.replace(']', ",1.10]")))
    );
    for (domain, old, cause) in [
        ("player-python", &b"{\"a\":\"\xff\"}"[..], "is not JSON"),
        ("player-python", b"{\"health\":NaN}", "is not JSON"),
        ("player-python", &[b'['; 100_000], "nested more than 512"),
        ("python-echo", b"", "the step returned `NoneType`"),
        (
            "python-lambda",
            br#"{"old":{"a":1},"b":2}"#,
            "write a `def`",
        ),
    ] {
        let error = upcast(domain, old).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(
        upcast("python-lambda", br#"{"b":2}"#).unwrap(),
        r#"{"b":2}"#
    );
    refused(&[
        ("record['a'] = [0, float('nan')]", "has nan at `/a/1`"),
        ("record['a'] = {1}", "type `set` at `/a`"),
        ("record['a'] = record", "contains itself"),
    ]);
}

#[test]
fn the_prepare_hook_can_refuse_and_a_declarative_step_follows_a_function() {
    let site = project("python", &["{}"]);
    site.configure("[stores.python-ids]\njsonl = 'data.jsonl'");
    let refused = site.run("migrate --from 1 --yes --param tenant=");
    refused.says("ValueError: the tenant is empty");
    site.ok("migrate --from 1 --yes");
    assert_eq!(
        site.read("data.jsonl"),
        r#"{"uuid":"ea7986e3-457c-5bab-8c53-42d4acfd4399"}"#
    );
}

#[test]
fn a_build_says_what_is_wrong_with_a_package_or_the_source() {
    let workshop = Workshop::new("python");
    let write = |name, text| std::fs::write(workshop.path(name), text).unwrap();
    write("requirements.txt", "numpy==2.3.4");
    (workshop.run("build").says("pure Python wheel")).says("numpy==2.3.4");

    write("requirements.txt", "");
    write("plugin.py", "import time\n\nBUILT = time.time()\n");
    let ran = (workshop.run("build").says("File \"plugin.py\", line 3")).says("has no clock");
    assert!(!format!("{ran:?}").contains("upcaster_sdk"), "{ran:?}");
    assert!(!workshop.path("upcaster_sdk/__pycache__").exists());
}
