//! Results and allocations that the canonical ABI allows, and ones that it does not.

use upcaster::{FailureKind, Limits};

use super::compare::{Paths, TRAP, Verdict};
use super::guest::{END, Guest, record};
use super::state::with_resources;

const LIMIT: u32 = 1000;
/// What a loss counts towards the limit, beyond its text.
const LOSS_OVERHEAD: u32 = 32;
const TOO_LARGE: Verdict = Verdict::Failed(FailureKind::Size);

const RESULT: u32 = 0x100;
const LOSSES: u32 = RESULT + 24;
/// Letters, up to the limit and beyond.
const TEXT: u32 = 0x1000;
const NOT_UTF8: u32 = TEXT - 1;

/// A guest that copies the record, from its second word on, to `RESULT` and to the last bytes
/// of its memory, and returns the record's first word.
fn puppet() -> Paths {
    let guest = Guest {
        prepare: "
            (i32.store8 (i32.const 0xfff) (i32.const 0xff))
            (memory.fill (i32.const 0x1000) (i32.const 0x61) (i32.const 0x1000))",
        ..Guest::step(
            "(local.set $old (i32.add (local.get $old) (i32.const 4)))
             (memory.copy (i32.const 0x100) (local.get $old) (i32.sub (local.get $length) (i32.const 4)))
             (memory.copy (i32.const 0x1ffe8) (local.get $old) (i32.const 24))
             (return (local.get $a))",
        )
    };
    let limits = Limits {
        record_bytes: LIMIT as usize,
        ..Limits::default()
    };
    Paths::limited(guest, limits)
}

fn replaced(start: u32, length: u32) -> Vec<u8> {
    record([RESULT, 0, 1, start, length, 0, 0])
}

fn error(start: u32, length: u32) -> Vec<u8> {
    record([RESULT, 1, start, length, 0, 0, 0])
}

/// An empty record, with a list of losses at this place.
fn losses_at(start: u32, count: u32) -> Vec<u8> {
    record([RESULT, 0, 1, 0, 0, start, count])
}

/// A record of so many letters, with losses that each have a start and a length.
fn with_losses(length: u32, losses: &[[u32; 2]]) -> Vec<u8> {
    let mut bytes = record([RESULT, 0, 1, TEXT, length, LOSSES, losses.len() as u32]);
    bytes.extend(losses.as_flattened().iter().flat_map(|w| w.to_le_bytes()));
    bytes
}

fn letters(length: u32) -> String {
    "a".repeat(length as usize)
}

fn migrated(length: u32, losses: &[u32]) -> Verdict {
    let losses = losses.iter().copied().map(letters).collect();
    Verdict::Migrated(letters(length).into(), losses)
}

#[test]
fn every_outcome_arrives_with_its_losses() {
    // What a case does not use, and the padding of discriminants, may hold anything.
    let junk = 0xffff_ff00;
    let unchanged = record([RESULT, junk, junk, junk, junk, LOSSES, 1, TEXT, 2]);
    puppet().give([
        (
            unchanged.clone(),
            Verdict::Migrated(unchanged, vec![letters(2)]),
        ),
        (
            record([RESULT, 0, junk + 2, junk, junk, LOSSES, 1, TEXT, 3]),
            Verdict::Dropped(vec![letters(3)]),
        ),
        (
            record([RESULT, junk + 1, TEXT, 4, junk, junk, junk]),
            Verdict::Refused(letters(4)),
        ),
        (
            with_losses(5, &[[TEXT, 0], [END, 0], [TEXT, 7]]),
            migrated(5, &[0, 0, 7]),
        ),
    ]);
}

#[test]
fn records_of_every_length_come_out_whole() {
    let paths = Paths::of(Guest::step(
        "(return (call $replaced (local.get $old) (local.get $length)))",
    ));
    let records = (0..600).map(|length| Vec::from_iter((0..length).map(|n| (n % 251) as u8)));
    paths.give(records.map(|record| (record.clone(), Verdict::Migrated(record, Vec::new()))));
}

#[test]
fn large_records_and_results_span_several_calls_to_the_driver() {
    let guest = Guest {
        memory: Some("(memory 64)"),
        realloc: "(if (local.get $size) (then (return (i32.const 0x10000))))",
        ..Guest::step("(return (call $replaced (local.get $old) (local.get $a)))")
    };
    let sizes = [
        (16, 700_000),
        (300_000, 20),
        (16, 3 << 20),
        (99_999, 99_999),
    ];
    Paths::of(guest).give(sizes.repeat(3).into_iter().map(|(old, new)| {
        let mut bytes = record([new]);
        bytes.resize(old, 7);
        let old = bytes.clone();
        bytes.resize(new as usize, 0);
        (old, Verdict::Migrated(bytes, Vec::new()))
    }));
}

#[test]
fn a_result_must_be_aligned_and_within_the_visible_memory() {
    let at = |address| record([address, 0, 1, TEXT, 1, 0, 0]);
    let bad = [END - 20, END, END + 64, RESULT + 1, RESULT + 2, !3];
    let bad = bad.map(|address| (at(address), TRAP));
    puppet().give(bad.into_iter().chain([(at(END - 24), migrated(1, &[]))]));
}

#[test]
fn discriminants_must_name_a_case() {
    let bad = [[2, 0], [255, 0], [0, 3], [0, 4], [0, 255]];
    puppet()
        .give(bad.map(|[result, outcome]| (record([RESULT, result, outcome, 0, 0, 0, 0]), TRAP)));
}

#[test]
fn lists_and_strings_must_lie_within_the_visible_memory() {
    let mut cases = vec![
        (replaced(END, 0), migrated(0, &[])),
        (replaced(END - 4, 4), Verdict::words([0])),
        (error(END, 0), Verdict::Refused(String::new())),
        (losses_at(END, 0), migrated(0, &[])),
    ];
    for [start, length] in [[END - 3, 4], [END + 1, 0], [!0, 2], [2, !0], [0, END + 1]] {
        let loss = with_losses(0, &[[start, length]]);
        cases.extend([replaced(start, length), error(start, length), loss].map(|bad| (bad, TRAP)));
    }
    let lists = [[END - 4, 1], [END + 4, 0], [2, 0], [2, 1], [0, 1 << 29]];
    cases.extend(lists.map(|[start, count]| (losses_at(start, count), TRAP)));
    puppet().give(cases);
}

#[test]
fn strings_must_be_utf8() {
    puppet().give([
        (error(NOT_UTF8, 2), TRAP),
        (with_losses(1, &[[TEXT, 1], [NOT_UTF8, 1]]), TRAP),
        (replaced(NOT_UTF8, 1), Verdict::Migrated(vec![0xff], vec![])),
    ]);
}

#[test]
fn the_record_and_its_losses_share_one_limit() {
    let room = LIMIT - 100 - LOSS_OVERHEAD;
    let most = (LIMIT / LOSS_OVERHEAD) as usize;
    puppet().give([
        (replaced(TEXT, LIMIT), migrated(LIMIT, &[])),
        (replaced(TEXT, LIMIT + 1), TOO_LARGE),
        (error(TEXT, LIMIT), Verdict::Refused(letters(LIMIT))),
        (error(TEXT, LIMIT + 1), TOO_LARGE),
        (with_losses(100, &[[TEXT, room]]), migrated(100, &[room])),
        (with_losses(100, &[[TEXT, room + 1]]), TOO_LARGE),
        (losses_at(0x4000, most as u32), migrated(0, &vec![0; most])),
        (losses_at(0x4000, most as u32 + 1), TOO_LARGE),
        (with_losses(0, &[[TEXT, 500]; 100]), TOO_LARGE),
    ]);
}

#[test]
fn aliased_losses_cannot_multiply_the_memory() {
    // 8,192 losses, which all name the same bytes.
    let paths = Paths::of(Guest::step(
        "(loop $losses
           (i32.store offset=0x10004 (local.get $b) (local.get $a))
           (br_if $losses
             (i32.lt_u (local.tee $b (i32.add (local.get $b) (i32.const 8))) (i32.const 0x10000))))
         (drop (call $replaced (i32.const 0) (i32.const 0)))
         (i64.store (i32.const 0x8210) (i64.const 0x2000_0001_0000))
         (return (i32.const 0x8200))",
    ));
    paths.give([
        (record([30_000]), TOO_LARGE),
        (record([0]), migrated(0, &[0; 8192])),
    ]);
}

#[test]
fn a_result_with_two_faults_fails_alike_on_both_paths() {
    let verdicts = puppet().agree(&[
        with_losses(0, &[[NOT_UTF8, 1], [TEXT, LIMIT]]),
        with_losses(0, &[[TEXT, LIMIT - 30], [END, 1]]),
        with_losses(0, &[[END, 1]; 100]),
        with_losses(LIMIT, &[[NOT_UTF8, 1]]),
        losses_at(0x4001, 1000),
        error(NOT_UTF8, LIMIT + 1),
    ]);
    assert!(verdicts.iter().all(|v| [TRAP, TOO_LARGE].contains(v)));
}

#[test]
fn realloc_must_return_a_block_within_the_visible_memory() {
    let allocating_at = |address: u32| {
        // The parameters take two bytes, and an empty context none.
        let realloc = &format!(
            "(if (i32.gt_u (local.get $size) (i32.const 2)) (then (return (i32.const {address}))))"
        );
        Paths::of(Guest {
            realloc,
            ..Guest::default()
        })
    };
    let fits = |length, fits| (vec![1; length], if fits { migrated(0, &[]) } else { TRAP });
    let lengths = [3, 20, 21, 20, 129, 130, 1000];
    allocating_at(END - 20).give(lengths.map(|length| fits(length, length <= 20)));
    for address in [END, !0] {
        allocating_at(address).give(lengths.map(|length| fits(length, false)));
    }
}

#[test]
fn even_an_empty_block_must_begin_within_the_memory() {
    for (address, verdict) in [(END, migrated(0, &[])), (END + 1, TRAP), (!0, TRAP)] {
        let realloc =
            &format!("(if (i32.eqz (local.get $size)) (then (return (i32.const {address}))))");
        let paths = Paths::of(Guest {
            realloc,
            ..Guest::default()
        });
        paths.give([(vec![], verdict.clone()), (vec![1], verdict)]);
    }
}

#[test]
fn realloc_may_not_leave_the_instance() {
    let guest = Guest {
        realloc: "
            (if (i32.eq (local.get $size) (i32.const 3)) (then (drop (call $new (i32.const 0)))))
            (if (i32.eq (local.get $size) (i32.const 4)) (then (drop (call $rep (i32.const 1)))))
            (if (i32.eq (local.get $size) (i32.const 5))
              (then (table.set (i32.const 0) (ref.null func))))",
        ..with_resources("(call $emit (local.get $length))")
    };
    Paths::of(guest).give([
        (vec![0; 1], Verdict::words([1])),
        (vec![0; 3], TRAP),
        (vec![0; 4], Verdict::words([4])),
        (vec![0; 5], Verdict::words([5])),
    ]);
}
