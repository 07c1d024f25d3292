//! Guests that try to keep something for the next record, in each place that an instance has.

use super::compare::{Paths, TRAP, Verdict, run};
use super::guest::{END, Guest, PAGE, record, switch};

/// More records than cards stay dirty for.
const RECORDS: u32 = 70;

/// Requires that every record, whose `$a` counts up from 1, makes the guest emit these words.
#[track_caller]
fn always_emits<const N: usize>(guest: Guest, words: [u32; N]) {
    Paths::of(guest).give((1..=RECORDS).map(|a| (record([a]), Verdict::words(words))));
}

#[test]
fn data_and_zeroed_memory_are_restored() {
    let step = "
        (call $emit (i32.load (i32.const 0)))
        (call $emit (i32.load (i32.const 0x1fffc)))
        (i32.store (i32.const 0) (local.get $a))
        (i32.store (i32.const 0x1fffc) (local.get $a))";
    let items = r#"(data (i32.const 0) "\07")"#;
    let guest = Guest {
        items,
        ..Guest::step(step)
    };
    always_emits(guest, [7, 0]);
}

#[test]
fn the_shadow_stack_is_restored() {
    let items = "
        (global $stack (mut i32) (i32.const 0x8000))
        (func $descend (param $depth i32) (result i32) (local $frame i32)
          (global.set $stack (local.tee $frame (i32.sub (global.get $stack) (i32.const 48))))
          (i32.load offset=44 (local.get $frame))
          (i32.store offset=44 (local.get $frame) (i32.const 1))
          (if (result i32) (local.get $depth)
            (then (call $descend (i32.sub (local.get $depth) (i32.const 1))))
            (else (i32.const 0)))
          (i32.add))";
    let step = "(call $emit (global.get $stack)) (call $emit (call $descend (local.get $a)))";
    let guest = Guest {
        items,
        ..Guest::step(step)
    };
    always_emits(guest, [0x8000, 0]);
}

#[test]
fn the_heap_shows_nothing_of_earlier_records_or_contexts() {
    let guest = Guest {
        context: true,
        ..Guest::step(
            "(call $emit (local.get $old))
             (call $emit_checksum (i32.const 0x9000) (i32.const 0xa000))",
        )
    };
    // Each length takes its own way through the copying and the marking.
    let records = Vec::from_iter((0..700).map(|length| vec![0xab; length]));
    let verdicts = Paths::of(guest).agree(&records);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

#[test]
fn a_record_is_erased_from_wherever_realloc_put_it() {
    // Each length lands in cards of its own, which no other write marks.
    let guest = Guest {
        realloc: "(return (i32.mul (local.get $size) (i32.const 101)))",
        ..Guest::step("(call $emit_checksum (i32.const 0) (i32.const 0x8000))")
    };
    let records = Vec::from_iter((0..300).map(|length| vec![0xab; length]));
    let verdicts = Paths::of(guest).agree(&records);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

#[test]
fn what_realloc_changes_is_restored() {
    let guest = Guest {
        items: "(global $allocations (mut i32) (i32.const 0))",
        realloc: "
            (global.set $allocations (i32.add (global.get $allocations) (i32.const 1)))
            (i32.store (i32.const 300) (i32.add (i32.load (i32.const 300)) (i32.const 1)))
            (drop (memory.grow (i32.const 1)))",
        ..Guest::step(
            "(call $emit (global.get $allocations))
             (call $emit (i32.load (i32.const 300)))
             (call $emit (memory.size))",
        )
    };
    // For the parameters, the record and the empty context.
    always_emits(guest, [3, 3, 5]);
}

#[test]
fn globals_of_every_numeric_type_are_restored_bit_for_bit() {
    let guest = Guest {
        items: "
            (global $i32 (mut i32) (i32.const 1))
            (global $i64 (mut i64) (i64.const 0x3_0000_0002))
            (global $f32 (mut f32) (f32.const nan:0x4))
            (global $f64 (mut f64) (f64.const -nan:0x5))
            (global $v128 (mut v128) (v128.const i32x4 6 7 8 9))",
        ..Guest::step(
            "(call $emit (global.get $i32))
             (call $emit_i64 (global.get $i64))
             (call $emit (i32.reinterpret_f32 (global.get $f32)))
             (call $emit_i64 (i64.reinterpret_f64 (global.get $f64)))
             (call $emit_v128 (global.get $v128))
             (global.set $i32 (i32.const -1))
             (global.set $i64 (i64.const -1))
             (global.set $f32 (f32.const -1))
             (global.set $f64 (f64.const -1))
             (global.set $v128 (v128.const i64x2 -1 -1))",
        )
    };
    always_emits(guest, [1, 2, 3, 0x7f80_0004, 5, 0xfff0_0000, 6, 7, 8, 9]);
}

#[test]
fn a_global_that_holds_a_function_is_not_kept() {
    let guest = Guest {
        items: "(global $kept (mut funcref) (ref.null func)) (elem declare func $emit)",
        ..Guest::step(
            "(call $emit (ref.is_null (global.get $kept)))
             (global.set $kept (ref.func $emit))",
        )
    };
    always_emits(guest, [1]);
}

#[test]
fn globals_are_restored_in_every_instance_whoever_sets_them() {
    let guest = Guest {
        parts: r#"
            (core module $counter
              (global $own (mut i32) (i32.const 0))
              (global (export "lent") (mut i32) (i32.const 10))
              (func (export "count") (result i32)
                (global.set $own (i32.add (global.get $own) (i32.const 1)))
                (global.get $own)))
            (core instance $first (instantiate $counter))
            (core instance $second (instantiate $counter))
            (core instance $renamed (export "other" (global $second "lent")))"#,
        arguments: r#"
            (with "first" (instance $first))
            (with "second" (instance $second))
            (with "renamed" (instance $renamed))"#,
        imports: r#"
            (import "first" "count" (func $first (result i32)))
            (import "second" "count" (func $second (result i32)))
            (import "first" "lent" (global $lent (mut i32)))
            (import "second" "lent" (global $one_name (mut i32)))
            (import "renamed" "other" (global $other_name (mut i32)))"#,
        ..Guest::step(
            "(call $emit (call $first))
             (call $emit (i32.add (call $second) (call $second)))
             (call $emit (global.get $lent))
             (call $emit (global.get $one_name))
             (global.set $lent (local.get $a))
             (global.set $other_name (local.get $a))",
        )
    };
    always_emits(guest, [1, 3, 10, 10]);
}

#[test]
fn writes_by_every_module_that_shares_the_memory_are_restored() {
    let guest = Guest {
        parts: r#"
            (core module $owner
              (memory (export "memory") 2)
              (func (export "write") (i32.store (i32.const 1000) (i32.const 1))))
            (core instance $owner (instantiate $owner))
            (core module $library
              (import "owner" "memory" (memory 1))
              (func (export "write") (result i32)
                (i32.store (i32.const 2000) (i32.const 1))
                (memory.grow (i32.const 1))))
            (core instance $library (instantiate $library (with "owner" (instance $owner))))"#,
        arguments: r#"(with "owner" (instance $owner)) (with "library" (instance $library))"#,
        imports: r#"
            (import "owner" "write" (func $owner))
            (import "library" "write" (func $library (result i32)))"#,
        memory: Some(r#"(import "owner" "memory" (memory 1))"#),
        ..Guest::step(
            "(call $emit (i32.load (i32.const 1000)))
             (call $emit (i32.load (i32.const 2000)))
             (call $owner)
             (call $emit (call $library))
             (call $emit (memory.size))",
        )
    };
    always_emits(guest, [0, 0, 2, 3]);
}

#[test]
fn a_start_function_that_runs_again_is_undone() {
    let ways = [
        ("", "(call $start)"),
        ("(func $jump (return_call $start))", "(call $jump)"),
        (
            "(table funcref (elem $start))",
            "(call_indirect (i32.const 0))",
        ),
        (
            "(table 1 funcref) (elem (i32.const 0) funcref (ref.func $start))",
            "(call_indirect (i32.const 0))",
        ),
    ];
    for (more, call) in ways {
        let items = &format!(
            "(global $runs (mut i32) (i32.const 0))
             (func $start (global.set $runs (i32.add (global.get $runs) (i32.const 1))))
             (start $start) {more}"
        );
        let step = &format!("{call} (call $emit (global.get $runs))");
        let guest = Guest {
            items,
            ..Guest::step(step)
        };
        always_emits(guest, [2]);
    }
}

#[test]
fn a_start_function_that_another_module_calls_is_undone() {
    let guest = Guest {
        parts: r#"
            (core module $library
              (global $runs (export "runs") (mut i32) (i32.const 0))
              (func $start (export "start")
                (global.set $runs (i32.add (global.get $runs) (i32.const 1))))
              (start $start))
            (core instance $library (instantiate $library))"#,
        arguments: r#"(with "library" (instance $library))"#,
        imports: r#"
            (import "library" "start" (func $start))
            (import "library" "runs" (global $runs (mut i32)))"#,
        ..Guest::step("(call $start) (call $emit (global.get $runs))")
    };
    always_emits(guest, [2]);
}

#[test]
fn what_start_and_prepare_set_is_kept() {
    let guest = Guest {
        items: r#"
            (global $by_start (mut i32) (i32.const 0))
            (global $by_prepare (mut i32) (i32.const 0))
            (table 1 funcref)
            (elem declare func $emit)
            (func $start
              (global.set $by_start (i32.const 1))
              (i32.store (i32.const 4092) (i32.const 2)))
            (start $start)"#,
        prepare: "
            (global.set $by_prepare (i32.const 3))
            (drop (memory.grow (i32.const 1)))
            (i32.store (i32.const 0x2fffc) (i32.const 4))
            (table.set (i32.const 0) (ref.func $emit))",
        ..Guest::step(
            "(call $emit (global.get $by_start))
             (call $emit (i32.load (i32.const 4092)))
             (call $emit (global.get $by_prepare))
             (call $emit (i32.load (i32.const 0x2fffc)))
             (call_indirect (param i32) (memory.size) (i32.const 0))
             (global.set $by_prepare (i32.const 0))
             (i32.store (i32.const 4092) (i32.const 0))
             (i32.store (i32.const 0x2fffc) (i32.const 0))",
        )
    };
    always_emits(guest, [1, 2, 3, 4, 3]);
}

#[test]
fn grown_pages_are_gone_and_come_back_empty() {
    let paths = Paths::of(Guest::step(
        "(call $emit (memory.grow (local.get $a)))
         (call $emit (memory.size))
         (local.set $b (i32.sub (i32.shl (memory.size) (i32.const 16)) (i32.const 4)))
         (call $emit (i32.load (local.get $b)))
         (i32.store (local.get $b) (i32.const -1))",
    ));
    let pages = (0..RECORDS).map(|index| index % 5);
    paths.give(pages.map(|pages| (record([pages]), Verdict::words([2, 2 + pages, 0]))));
}

#[test]
fn a_page_that_one_record_grew_cannot_be_written_by_the_next() {
    let paths = Paths::of(Guest::step(
        "(drop (memory.grow (local.get $a)))
         (i32.store (local.get $b) (i32.const 1))
         (drop (memory.grow (local.get $c)))",
    ));
    paths.give([
        (record([1, END]), Verdict::words([])),
        (record([0, END]), TRAP),
        (record([2, END + PAGE]), Verdict::words([])),
        (record([1, END + PAGE]), TRAP),
        (record([0, END, 1]), TRAP),
    ]);
}

/// The one place where the paths give different bytes.
#[test]
fn a_read_beyond_the_memory_sees_nothing_of_other_records() {
    let paths = Paths::of(Guest::step(
        "(drop (memory.grow (local.get $a)))
         (call $emit (i32.load (i32.const 0x20000)))
         (if (local.get $a) (then (i32.store (i32.const 0x20000) (i32.const -1))))",
    ));
    let (records, zero) = ([record([1]), record([0])], Verdict::words([0]));
    assert_eq!(run(&paths.fresh, &records), [zero.clone(), TRAP]);
    assert_eq!(run(&paths.rewind, &records), [zero.clone(), zero]);
}

#[test]
fn changes_to_tables_and_segments_are_not_kept() {
    let changes = [
        "",
        "(table.set (i32.const 1) (ref.func $emit))",
        "(drop (table.grow (ref.null func) (i32.const 1)))",
        "(table.fill (i32.const 1) (ref.func $emit) (i32.const 1))",
        "(table.copy (i32.const 1) (i32.const 0) (i32.const 1))",
        "(table.init $functions (i32.const 1) (i32.const 0) (i32.const 1))",
        "(elem.drop $functions)",
        "(data.drop $bytes)",
        // These trap if the segment is gone.
        "(table.init $functions (i32.const 0) (i32.const 0) (i32.const 1))",
        "(memory.init $bytes (i32.const 0) (i32.const 0) (i32.const 1))",
    ];
    let step = &format!(
        "(call $emit (table.size)) (call $emit (ref.is_null (table.get (i32.const 1)))) {}",
        switch(changes)
    );
    let guest = Guest {
        items: r#"
            (table 2 funcref) (elem (i32.const 0) $emit)
            (elem $functions func $emit) (data $bytes "x")"#,
        ..Guest::step(step)
    };
    // Each change comes after a harmless record, so that its instance has a snapshot to go back to.
    let order = (1..8).flat_map(|change| [0, change, 8, 0, change, 9]);
    Paths::of(guest).give(order.map(|a| (record([a]), Verdict::words([2, 1]))));
}

#[test]
fn a_table_in_a_module_without_memory_is_not_kept() {
    let guest = Guest {
        parts: r#"
            (core module $tables
              (table 0 funcref)
              (func (export "grow") (result i32) (table.grow (ref.null func) (i32.const 1))))
            (core instance $tables (instantiate $tables))"#,
        arguments: r#"(with "tables" (instance $tables))"#,
        imports: r#"(import "tables" "grow" (func $grow (result i32)))"#,
        ..Guest::step("(call $emit (call $grow))")
    };
    always_emits(guest, [0]);
}

/// A guest with the three built-ins of a resource, and a handle that `prepare` made.
pub fn with_resources(step: &str) -> Guest<'_> {
    Guest {
        parts: r#"
            (type $thing (resource (rep i32)))
            (core func $new (canon resource.new $thing))
            (core func $rep (canon resource.rep $thing))
            (core func $drop (canon resource.drop $thing))
            (core instance $things
              (export "new" (func $new)) (export "rep" (func $rep)) (export "drop" (func $drop)))
            (core module $relay
              (import "things" "new" (func $new (param i32) (result i32)))
              (export "make" (func $new)))
            (core instance $relay (instantiate $relay (with "things" (instance $things))))"#,
        arguments: r#"(with "things" (instance $things)) (with "relay" (instance $relay))"#,
        imports: r#"
            (import "things" "new" (func $new (param i32) (result i32)))
            (import "things" "rep" (func $rep (param i32) (result i32)))
            (import "things" "drop" (func $drop (param i32)))
            (import "relay" "make" (func $make (param i32) (result i32)))"#,
        items: "(table funcref (elem $new))",
        prepare: "(drop (call $new (i32.const 77)))",
        ..Guest::step(step)
    }
}

#[test]
fn resource_handles_are_not_kept() {
    let step = switch([
        "(call $emit (call $rep (i32.const 1)))",
        "(call $emit (call $new (i32.const 0)))",
        "(call $emit (call $make (i32.const 0)))",
        "(call $emit (call_indirect (param i32) (result i32) (i32.const 0) (i32.const 0)))",
        "(call $drop (i32.const 1)) (call $emit (i32.const 2))",
    ]);
    let order = (1..5).flat_map(|change| [change, change, 0]);
    let verdict = |a| Verdict::words([if a == 0 { 77 } else { 2 }]);
    Paths::of(with_resources(&step)).give(order.map(|a| (record([a]), verdict(a))));
}

#[test]
fn records_that_dirty_little_and_a_great_deal_can_be_mixed() {
    let guest = Guest {
        memory: Some("(memory 600)"),
        ..Guest::step(
            "(local.set $b (i32.add (local.get $a) (i32.const 0xfffc)))
             (call $emit (i32.load (i32.const 0x10000)))
             (call $emit (i32.load (local.get $b)))
             (memory.fill (i32.const 0x10000) (i32.const 1) (local.get $a))",
        )
    };
    // Around the sizes at which cards stop staying dirty, and at which the instance is given up.
    let sizes = [4, 7 << 10, 8 << 10, 9 << 10, 31 << 20, 4, 33 << 20, 4];
    Paths::of(guest).give(sizes.map(|size| (record([size]), Verdict::words([0, 0]))));
}

#[test]
fn arithmetic_gives_the_canonical_nan() {
    let paths = Paths::of(Guest::step(
        "(call $emit (i32.reinterpret_f32
           (f32.div (f32.reinterpret_i32 (local.get $a)) (f32.reinterpret_i32 (local.get $a)))))
         (call $emit_i64 (i64.reinterpret_f64 (f64.sqrt (f64.convert_i32_s (local.get $b)))))
         (call $emit (i32x4.extract_lane 3 (f32x4.sqrt (i32x4.splat (local.get $b)))))",
    ));
    let canonical = Verdict::words([0x7fc0_0000, 0, 0x7ff8_0000, 0x7fc0_0000]);
    paths.give([0, 0xffc1_2345].map(|a| (record([a, 0xbf80_0000]), canonical.clone())));
}
