//! Guests that take too long or too much, or fail every time.

use std::assert_matches;
use std::thread;
use std::time::Duration;

use upcaster::{Cancellation, ErrorKind, FailureKind, Limits};

use super::compare::{Paths, TRAP, Verdict, builder, run};
use super::guest::{DOMAIN, END, Guest, PAGE, record, switch};

const TIMEOUT: Verdict = Verdict::Failed(FailureKind::Timeout);
const NO_MEMORY: Verdict = Verdict::Failed(FailureKind::Memory);
const HANG: &str = "(loop $forever (br $forever))";

/// Long enough that a busy machine does not time out a quick record.
const RECORD_TIME: Duration = Duration::from_millis(400);

fn strict() -> Limits {
    Limits {
        record_time: RECORD_TIME,
        memory: 10 * PAGE as usize,
        ..Limits::default()
    }
}

#[test]
fn a_hang_fails_only_its_own_record() {
    let step = &switch(["(call $emit (local.get $b))", HANG]);
    let paths = Paths::limited(Guest::step(step), strict());
    let records = [[0, 1], [1, 0], [0, 2], [0, 3], [1, 0]].map(record);
    let quick = |b| Verdict::words([b]);
    for migrator in paths.both() {
        let expected = [quick(1), TIMEOUT, quick(2), quick(3), TIMEOUT];
        assert_eq!(run(migrator, &records), expected);
    }
}

#[test]
fn the_time_limit_is_for_a_record_and_not_for_a_batch() {
    // Each turn waits for a division, so a full batch takes over a second on any processor.
    let step = "
        (loop $turns
          (local.set $b (i32.div_u (i32.const -1) (i32.or (local.get $b) (i32.const 3))))
          (br_if $turns (local.tee $a (i32.sub (local.get $a) (i32.const 1)))))
        (call $emit (local.get $b))";
    let paths = Paths::limited(Guest::step(step), strict());
    let verdicts = run(&paths.rewind, &vec![record([500_000]); 1024]);
    assert!(verdicts.iter().all(Verdict::is_migrated));
}

#[test]
fn cancelling_ends_a_hang() {
    for fresh in [true, false] {
        let cancellation = Cancellation::default();
        let migrator = builder(&Guest::step(HANG).bytes())
            .fresh_instances(fresh)
            .cancellation(cancellation.clone());
        let migrator = migrator.build().unwrap();
        migrator.check().unwrap();
        let error = thread::scope(|scope| {
            let hanging = scope.spawn(|| migrator.upcast(DOMAIN, 1, b""));
            thread::sleep(Duration::from_millis(100));
            cancellation.cancel();
            hanging.join().unwrap().unwrap_err()
        });
        assert_matches!(error.kind(), ErrorKind::Cancelled, "{error}");
    }
}

#[test]
fn no_step_runs_once_cancelled() {
    let cancellation = Cancellation::default();
    let paths = Paths::build(builder(&Guest::default().bytes()).cancellation(cancellation.clone()));
    paths.give([(record([]), Verdict::words([]))]);
    cancellation.cancel();
    for migrator in paths.both() {
        let error = migrator.upcast(DOMAIN, 1, b"").unwrap_err();
        assert_matches!(error.kind(), ErrorKind::Cancelled, "{error}");
    }
}

const GROW_TWICE: &str = "
    (call $emit (memory.grow (local.get $a)))
    (call $emit (memory.grow (local.get $b)))
    (call $emit (memory.size))";

#[test]
fn growing_beyond_the_limit_fails_the_record() {
    Paths::limited(Guest::step(GROW_TWICE), strict()).give([
        (record([8, 0]), Verdict::words([2, 10, 10])),
        (record([3, 5]), Verdict::words([2, 5, 10])),
        (record([9, 0]), NO_MEMORY),
        (record([4, 5]), NO_MEMORY),
        (record([1 << 16, 0]), NO_MEMORY),
        (record([1, !0]), NO_MEMORY),
    ]);
}

#[test]
fn growing_beyond_a_declared_maximum_is_refused_to_the_guest() {
    let paths = |memory| {
        let guest = Guest {
            memory: Some(memory),
            ..Guest::step(GROW_TWICE)
        };
        Paths::limited(guest, strict())
    };
    paths("(memory 2 5)").give([
        (record([3, 1]), Verdict::words([2, !0, 5])),
        (record([4, 1]), Verdict::words([!0, 2, 3])),
        (record([100, !0]), Verdict::words([!0, !0, 2])),
    ]);
    paths("(memory 2 20)").give([
        (record([19, 8]), Verdict::words([!0, 2, 10])),
        (record([18, 0]), NO_MEMORY),
    ]);
}

#[test]
fn the_largest_memory_can_be_used_to_its_end() {
    let guest = Guest::step(
        "(drop (memory.grow (i32.const 65533)))
         (call $emit (i32.load (local.get $a)))
         (i32.store (local.get $a) (i32.const -1))",
    );
    let limits = Limits {
        memory: 1 << 32,
        ..Limits::default()
    };
    Paths::limited(guest, limits).give([
        (record([0xfffe_fffc]), Verdict::words([0])),
        (record([0x7fff_fffe]), Verdict::words([0])),
        (record([0xfffe_fffd]), TRAP),
    ]);
}

#[test]
fn tables_have_a_limit_that_each_record_gets_anew() {
    let guest = Guest {
        items: "(table $open 0 funcref) (table $closed 0 4 funcref)",
        ..Guest::step(
            "(call $emit (table.grow $open (ref.null func) (local.get $a)))
             (call $emit (table.grow $closed (ref.null func) (local.get $b)))",
        )
    };
    Paths::of(guest).give([
        (record([600_000, 4]), Verdict::words([0, 0])),
        (record([600_000, 5]), Verdict::words([0, !0])),
        (record([1_000_001, 0]), NO_MEMORY),
    ]);
}

#[test]
fn a_write_beyond_the_memory_is_a_trap_whatever_follows_it() {
    let afterwards = [
        "(drop (memory.grow (i32.const 100)))",
        "(drop (table.grow (ref.null func) (i32.const 2000000)))",
        HANG,
    ];
    let step =
        &switch(afterwards.map(|next| format!("(i32.store (local.get $b) (i32.const 1)) {next}")));
    let guest = Guest {
        items: "(table 0 funcref)",
        ..Guest::step(step)
    };
    let records = [[0, 0], [1, 0], [0, END], [1, END], [2, END]].map(record);
    for migrator in Paths::limited(guest, strict()).both() {
        let expected = [NO_MEMORY, NO_MEMORY, TRAP, TRAP, TRAP];
        assert_eq!(run(migrator, &records), expected);
    }
}

#[test]
fn endless_recursion_is_a_trap() {
    let guest = Guest {
        items: "(func $recur (call $recur) (i32.store (i32.const 0) (i32.const 1)))",
        ..Guest::step("(if (local.get $a) (then (call $recur)))")
    };
    Paths::of(guest).give([(record([1]), TRAP), (record([0]), Verdict::words([]))]);
}

#[test]
fn thousands_of_records_may_trap_or_taint() {
    let step = &format!(
        "(call $emit (table.size)) (call $emit (i32.load (i32.const 0)))
         (i32.store (i32.const 0) (i32.const 0)) {}",
        switch([
            "",
            "(unreachable)",
            "(drop (table.grow (ref.null func) (i32.const 1)))"
        ])
    );
    // An instance without a snapshot would lose the 9, if it were used twice.
    let guest = Guest {
        items: r#"(table 0 funcref) (data (i32.const 0) "\09")"#,
        ..Guest::step(step)
    };
    let runs = [(1, 1500), (0, 5), (2, 1500), (0, 5)].into_iter();
    let kinds = runs.flat_map(|(a, count)| vec![a; count]);
    let (records, expected): (Vec<_>, Vec<_>) = kinds
        .map(|a| {
            (
                record([a]),
                if a == 1 { TRAP } else { Verdict::words([0, 9]) },
            )
        })
        .unzip();
    assert!(run(&Paths::of(guest).rewind, &records) == expected);
}
