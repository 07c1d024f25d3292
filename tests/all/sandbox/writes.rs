//! Every instruction that writes memory, at the edges of cards and of the memory.

use super::compare::{Paths, TRAP, Verdict};
use super::guest::{CARD, END, Guest, STORES, record, switch};

/// A guest that runs piece `$a`, and emits checksums of the memory from before and after.
fn paths(pieces: &[String]) -> Paths {
    let checksums = "
        (call $emit_checksum (i32.const 0) (i32.const 0x8000))
        (call $emit_checksum (i32.const 0x1fc00) (i32.const 0x20000))";
    let step = &format!("{checksums} {} {checksums}", switch(pieces));
    let items = &format!(r#"(data $bytes "{}")"#, "0123456789".repeat(70));
    Paths::of(Guest {
        items,
        prepare: "(call $scramble (i32.const 0) (i32.const 0x8000))",
        ..Guest::step(step)
    })
}

/// `$b`, once as the rewriter can follow it and once as it cannot.
const ADDRESSES: [&str; 2] = ["(local.get $b)", "(i32.or (local.get $b) (i32.const 0))"];

/// Card edges far enough apart that a record finds its cards clean.
fn edges() -> impl Iterator<Item = u32> {
    (1..48).map(|index| index * 5 * CARD).cycle()
}

/// Each store with each kind of address and offset, and how far past `$b` it starts and ends.
fn stores() -> (Vec<String>, Vec<(u32, u32)>) {
    let mut all = Vec::new();
    for store in STORES {
        for address in ADDRESSES {
            for offset in [0, 300] {
                let reach = (offset, offset + store.width);
                all.push((store.code(address, offset, ""), reach));
            }
        }
    }
    all.into_iter().unzip()
}

#[test]
fn stores_that_straddle_cards_are_undone() {
    let (pieces, reaches) = stores();
    let (mut records, mut edges) = (Vec::new(), edges());
    for (piece, (start, end)) in (0..).zip(reaches) {
        records.push(record([piece, 0]));
        for before_edge in start..=end {
            records.push(record([piece, edges.next().unwrap() - before_edge]));
        }
    }
    let verdicts = paths(&pieces).agree(&records);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

#[test]
fn stores_trap_exactly_beyond_the_visible_memory() {
    let (pieces, reaches) = stores();
    let mut records = Vec::new();
    for (piece, (start, end)) in (0..).zip(reaches) {
        let addresses = [END - end, END - end + 1, END - start, u32::MAX];
        records.extend(addresses.map(|address| record([piece, address])));
    }
    for verdicts in paths(&pieces).agree(&records).chunks(4) {
        assert!(verdicts[0].is_migrated());
        assert_eq!(verdicts[1..], [TRAP; 3]);
    }
}

#[test]
fn a_mark_is_shared_only_by_stores_that_it_covers() {
    let byte = |offset| STORES[0].code("(local.get $b)", offset, "");
    let (first, moved) = (
        byte(200),
        "(local.set $b (i32.add (local.get $b) (i32.const 256)))",
    );
    let mut pieces = vec![
        format!("{first} {moved} {first}"),
        STORES[0].code("(local.get $b)", 200, moved),
        format!("(if (local.get $d) (then {first})) {first}"),
        format!("(if (local.get $d) (then {first}) (else {first}))"),
        format!("(block (br_if 0 (local.get $c)) {first}) {first}"),
        format!(
            "(block (block (br_if 1 (local.get $c))) {first} (br_if 0 (local.get $c))) {first}"
        ),
        format!("(block (block (br_table 0 0 1 0 (local.get $c))) {first}) {first}"),
        format!("(block (block (br_table 0 1 (local.get $c))) {first}) {first}"),
        format!("(block (loop (br_if 1 (local.get $c)) {first})) {first}"),
        format!(
            "{first}
             (loop {first} {moved}
               (br_if 0 (local.tee $c (i32.sub (local.get $c) (i32.const 1)))))"
        ),
    ];
    // Before the first store's mark is made, and after.
    for between in ["", "(block)"] {
        let others = [71, 72, 183, 184, 201, 216, 217, 328, 329];
        pieces.extend(others.map(|offset| format!("{first} {between} {}", byte(offset))));
    }
    pieces.push([200, 329, 264].map(byte).concat());
    // Between two marks, and below them.
    for low in [55, 56, 71, 72, 73] {
        for third in [low - 17, low - 16, 55, 56, low + 1, 183] {
            pieces.push([200, low, third].map(byte).join("(block)"));
            pieces.push([low, 200, third].map(byte).join("(block)"));
        }
    }
    let (mut records, mut edges) = (Vec::new(), edges());
    for piece in 0..pieces.len() as u32 {
        for past_edge in [0, 1, 15, 16, 17, CARD - 2, CARD - 1] {
            records.push(record([piece, edges.next().unwrap() + past_edge - 200, 2]));
        }
    }
    let verdicts = paths(&pieces).agree(&records);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

#[test]
fn a_shared_mark_never_lies_before_the_start_of_the_memory() {
    let pieces = [0, 40].map(|plus| {
        let address = format!("(i32.add (local.get $b) (i32.const {plus}))");
        [60, 0]
            .map(|offset| STORES[0].code(&address, offset, ""))
            .concat()
    });
    let verdicts = paths(&pieces).agree(&[record([0, 0]), record([1, -40_i32 as u32])]);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

/// Around each size at which copying or marking changes its method.
const LENGTHS: [u32; 25] = [
    0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 31, 32, 33, 63, 64, 65, 127, 128, 129, 130, 257, 600,
];

/// Each bulk write to `$b`, with a constant length or with `$d`, and the length to give it.
/// Copies are from `$c`.
fn bulk_writes() -> (Vec<String>, Vec<(u32, u32)>) {
    let (mut pieces, mut cases) = (Vec::new(), Vec::new());
    for (name, source) in [
        ("memory.copy", "(local.get $c)"),
        ("memory.fill", "(i32.const 0xee)"),
        ("memory.init $bytes", "(i32.const 3)"),
    ] {
        cases.extend(LENGTHS.map(|length| (pieces.len() as u32, length)));
        pieces.push(format!("({name} (local.get $b) {source} (local.get $d))"));
        for length in LENGTHS {
            for address in ADDRESSES {
                cases.push((pieces.len() as u32, length));
                pieces.push(format!("({name} {address} {source} (i32.const {length}))"));
            }
        }
    }
    (pieces, cases)
}

#[test]
fn bulk_writes_are_undone_and_may_overlap() {
    let (pieces, cases) = bulk_writes();
    let (mut records, mut edges) = (Vec::new(), edges());
    for (piece, length) in cases {
        let half = length / 2;
        let places = [(0, 1), (1, -1), (half, half as i32), (length.max(1) - 1, 0)];
        for (before_edge, shift) in places {
            let to = edges.next().unwrap() - before_edge;
            records.push(record([piece, to, to.wrapping_add_signed(shift), length]));
        }
    }
    let verdicts = paths(&pieces).agree(&records);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

#[test]
fn bulk_writes_trap_exactly_beyond_the_visible_memory() {
    let (pieces, cases) = bulk_writes();
    let mut records = Vec::new();
    for (piece, length) in cases {
        let addresses = [END - length, END - length + 1, u32::MAX];
        records.extend(addresses.map(|to| record([piece, to, 0, length])));
    }
    for verdicts in paths(&pieces).agree(&records).chunks(3) {
        assert!(verdicts[0].is_migrated());
        assert_eq!(verdicts[1..], [TRAP; 2]);
    }
}

#[test]
fn tables_of_branches_go_where_they_did_with_their_stores_undone() {
    let mut pieces = Vec::new();
    for targets in [
        "",
        "$x",
        "$z $x",
        "$x $y $x $again",
        "$y $x $z $x $again $y",
    ] {
        pieces.push(format!(
            "(block $z (block $y (block $x (loop $again
               (i32.store offset=0x400 (local.get $a) (local.get $b))
               (local.set $b (i32.sub (local.get $b) (i32.const 1)))
               (br_table {targets} $z (local.get $b))))
               (i32.store8 (i32.const 0x1000) (i32.const 1)))
               (i32.store8 (i32.const 0x2000) (i32.const 2)))"
        ));
    }
    pieces.push(
        "(i32.store (i32.const 0x3000) (block $y (result i32) (i32.add (i32.const 1)
           (block $x (result i32) (br_table $x $y (i32.const 7) (local.get $b))))))"
            .into(),
    );
    let records = (0..pieces.len() as u32).flat_map(|a| (0..9).map(move |b| record([a, b])));
    let verdicts = paths(&pieces).agree(&Vec::from_iter(records));
    assert!(verdicts.iter().all(Verdict::is_migrated));
}
