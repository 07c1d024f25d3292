//! Each rule, with a few lines of WebAssembly text.

use upcaster::{Limits, Migrator};

use super::{DEPENDS, NO_CLOCK, NO_DICE, fails, outcome};
use crate::sandbox::compare::{Paths, TRAP, Verdict, builder};
use crate::sandbox::guest::{Guest, record, switch};
use crate::support::Site;

fn plugin(prepare: &str, step: &str) -> Vec<u8> {
    let guest = Guest {
        prepare,
        parts: include_str!("imports.wat"),
        arguments: r#"(with "wasi" (instance $wasi))"#,
        memory: Some(r#"(import "wasi" "memory" (memory 2))"#),
        imports: r#"
            (import "wasi" "block" (func $block (param i32)))
            (import "wasi" "read" (func $read (param i32 i64 i32)))
            (import "wasi" "write" (func $write (param i32 i32 i32 i32)))
            (import "wasi" "stdin" (func $stdin (result i32)))
            (import "wasi" "stderr" (func $stderr (result i32)))
            (import "wasi" "close" (func $close (param i32)))
            (import "wasi" "exit" (func $exit (param i32)))
            (import "wasi" "ticks" (func $ticks (result i64)))
            (import "wasi" "timer" (func $timer (param i64) (result i32)))
            (import "wasi" "now" (func $now (param i32)))
            (import "wasi" "number" (func $number (result i64)))
            (import "wasi" "bytes" (func $bytes (param i64 i32)))
            (import "wasi" "seed" (func $seed (param i32)))
            (import "wasi" "headers" (func $headers (result i32)))"#,
        items: r#"
            (data (i32.const 1024) "starting")
            (func $print (param $text i32) (param $length i32) (local $stream i32)
              (call $write
                (local.tee $stream (call $stderr)) (local.get $text) (local.get $length) (i32.const 0))
              (call $close (local.get $stream)))"#,
        ..Guest::step(step)
    };
    guest.bytes()
}

fn migrator(prepare: &str, step: &str) -> Migrator {
    builder(&plugin(prepare, step)).build().unwrap()
}

const NOW: &str = "(call $now (i32.const 64))";
const EMIT_TIME: &str = "(call $emit_i64 (i64.load (i32.const 64)))";
const KEYS: &str = "(call $bytes (i64.const 16) (i32.const 0))";
const EMIT_KEY: &str = "(call $emit_i64 (i64.load (i32.const 256)))";

#[test]
fn what_a_step_cannot_have_fails_the_record_by_name() {
    let twice = KEYS.repeat(2);
    let cases = [
        (NOW, NO_CLOCK),
        (
            "(drop (call $ticks)) (drop (call $stdin)) (call $now (i32.const 64))",
            NO_CLOCK,
        ),
        ("(drop (call $number))", NO_DICE),
        ("(call $bytes (i64.const 32) (i32.const 0))", NO_DICE),
        ("(call $bytes (i64.const -1) (i32.const 0))", NO_DICE),
        (&twice, NO_DICE),
        (
            "(call $block (call $timer (i64.const 1000001)))",
            "a step cannot wait",
        ),
        (
            "(loop (call $block (call $timer (i64.const 1))) (br 0))",
            "a step cannot wait",
        ),
        (
            "(call $exit (i32.const 0))",
            "`wasi:cli/exit#exit`, and a step cannot exit",
        ),
        (
            "(drop (call $headers))",
            "`wasi:http/types#[constructor]fields`, and a step has no network",
        ),
        ("(loop (drop (call $stdin)) (br 0))", "so many handles"),
    ];
    // What `prepare` last read is no excuse.
    let migrator = migrator("(drop (call $ticks))", &switch(cases.map(|case| case.0)));
    for (index, (_, cause)) in (0..).zip(cases) {
        fails(&migrator, record([index]), cause);
    }
    assert_eq!(outcome(&migrator, &record([99])), Ok(Vec::new()));
}

#[test]
fn the_monotonic_clock_and_the_hash_seed_are_constants_and_input_is_empty() {
    let step = "
        (call $read (call $stdin) (i64.const 10) (i32.const 0))
        (call $emit_i64 (i64.load (i32.const 0)))
        (call $emit_i64 (call $ticks))
        (call $block (call $timer (i64.const 1000000)))
        (call $emit_i64 (call $ticks))
        (call $seed (i32.const 0))
        (call $emit_v128 (v128.load (i32.const 0)))";
    let [first, second] = [1, 2].map(|n| outcome(&migrator("", step), &record([n])).unwrap());
    assert_eq!(first, second);
    assert_eq!(first[..8], [1, 0, 0, 0, 1, 0, 0, 0], "an error: closed");
    assert_eq!(first[8..16], first[16..24]);
}

#[test]
fn what_a_runtime_is_given_must_not_show_in_the_result() {
    let asks = format!("(drop (call $ticks)) {NOW} {KEYS}");
    let expired =
        "(if (i64.lt_u (i64.load (i32.const 64)) (i64.const 1800000000)) (then unreachable))";
    let coin = "(call $emit (i32.and (i32.load (i32.const 256)) (i32.const 1)))";
    let uses = switch([
        "(call $emit (i32.const 7))",
        EMIT_TIME,
        EMIT_KEY,
        expired,
        coin,
    ]);
    for migrator in [
        migrator(&asks, &uses),
        migrator("", &(asks.clone() + &uses)),
    ] {
        assert_eq!(outcome(&migrator, &record([0])), Ok(vec![7, 0, 0, 0]));
        for index in 1..=3 {
            fails(&migrator, record([index]), DEPENDS);
        }
        let caught = (0..64).filter(|&n| outcome(&migrator, &record([4, n])).is_err());
        assert!((16..=48).contains(&caught.count()));
    }
}

#[test]
fn records_that_call_wasi_leave_nothing_to_those_that_are_rewound() {
    let change = switch([
        "",
        "(call $emit (call $stdin))",
        "(call $seed (i32.const 256))",
        KEYS,
        &format!("{KEYS} {EMIT_KEY}"),
        PRINT_START,
        NOW,
        "(call $close (i32.const 1))",
        "(call $print (i32.const 0x20000) (i32.const 8))",
        "unreachable",
    ]);
    let step = format!("{EMIT_KEY} {change}");
    let verdict = |a| match a {
        1 => Verdict::words([0, 0, 2]),
        4 | 6 | 8 | 9 => TRAP,
        _ => Verdict::words([0, 0]),
    };
    let order = (1..10).flat_map(|a| [0, a, 0, 0, a, a, a]);
    let cases = Vec::from_iter(order.map(|a| (record([a]), verdict(a))));
    for more in ["", NOW] {
        let prepare = format!("(drop (call $stderr)) {more}");
        Paths::build(builder(&plugin(&prepare, &step))).give(cases.clone());
    }
}

const PRINT_START: &str = "(call $print (i32.const 1024) (i32.const 8))";

#[test]
fn what_is_printed_is_shown_with_its_record_even_after_a_trap() {
    let step = "
        (call $print (local.get $old) (local.get $length))
        (if (i32.eq (local.get $length) (i32.const 7)) (then unreachable))
        (if (i32.eq (local.get $length) (i32.const 9))
          (then (loop
            (call $print (local.get $old) (local.get $length))
            (br_if 0 (i32.lt_u (local.tee $a (i32.add (local.get $a) (i32.const 1))) (i32.const 20000))))))
        (return (call $replaced (local.get $old) (local.get $length)))";
    let site = Site::empty();
    site.write("migrations/plugin.wasm", plugin(PRINT_START, step));
    site.configure("[stores.guest]\njsonl = 'data.jsonl'");
    site.write("data.jsonl", "\"fine\"\n\"crash\"\n\"endless\"\n");
    let ran = site.run("migrate --from 1 --yes --json").exits(1);
    assert_eq!(ran.failures().len(), 1, "{ran:?}");
    for text in [r#"\"fine\""#, r#"\"crash\""#, r#"\"endless\"\"endless\""#] {
        assert!(ran.stdout.contains(&format!("\"{text}")), "{text}: {ran:?}");
    }
    assert!(ran.stdout.len() < 10_000 && !ran.stdout.contains("starting"));
}

#[test]
fn printing_is_no_part_of_the_result_s_size() {
    let limits = Limits {
        record_bytes: 64,
        ..Limits::default()
    };
    let plugin = plugin("", "(call $print (i32.const 1024) (i32.const 4096))");
    let migrator = builder(&plugin).limits(limits).build().unwrap();
    assert_eq!(outcome(&migrator, &record([0])), Ok(Vec::new()));
}

#[test]
fn a_failure_to_start_shows_what_was_printed() {
    let migrator = migrator(&format!("{PRINT_START} (call $exit (i32.const 1))"), "");
    let error = migrator.upcast("guest", 1, b"").unwrap_err().to_string();
    assert!(error.ends_with("it had printed: starting"), "{error}");
}

#[test]
fn inspect_shows_the_imports() {
    let site = Site::empty();
    site.write("plugin.wasm", plugin("", ""));
    (site.ok("inspect plugin.wasm"))
        .says("  imports wasi:cli@0.2.3: exit, stderr, stdin\n")
        .says("sandbox: rewind");
    let plugins = site.ok("inspect plugin.wasm --json").json();
    assert_eq!(plugins[0]["imports"][0], "wasi:cli/exit@0.2.3");
}

#[test]
fn only_wasi_0_2_may_be_imported() {
    for name in [
        "wasi:cli/exit@0.3.0",
        "wasi:cli/exit@0.2.0-rc-2023-11-10",
        "wasi:cli/exit",
        "wasi:keyvalue/store@0.2.0",
        "other:cli/exit@0.2.0",
    ] {
        let parts =
            &format!(r#"(import "wasi:io/poll@0.2.0" (instance)) (import "{name}" (instance))"#);
        let guest = Guest {
            parts,
            ..Guest::default()
        };
        let error = builder(&guest.bytes()).build().err().unwrap().to_string();
        assert!(
            error.contains(&format!("it imports `{name}`, and")),
            "{error}"
        );
    }
}
