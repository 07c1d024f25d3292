//! The number of threads changes no result.

use std::num::NonZero;
use std::thread;

use upcaster::Origin;

use super::compare::{Paths, builder, run};
use super::guest::{DOMAIN, Guest};

/// Returns the record with its first three bytes raised by counters in a global, in memory and
/// in the size of memory. A record that ends in `77` also taints its instance.
fn counter() -> Guest<'static> {
    Guest {
        items: "(global $count (mut i32) (i32.const 0)) (table 0 funcref)",
        step: "
        (global.set $count (i32.add (global.get $count) (i32.const 1)))
        (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 0x100)))
        (local.set $a (i32.add (global.get $count) (i32.load (i32.const 0))))
        (local.set $a (i32.add (local.get $a) (i32.shl (memory.grow (i32.const 1)) (i32.const 16))))
        (local.set $a (i32.add (local.get $a) (table.size)))
        (i32.store (local.get $old) (i32.add (i32.load (local.get $old)) (local.get $a)))
        (local.set $b (i32.sub (i32.add (local.get $old) (local.get $length)) (i32.const 2)))
        (if (i32.eq (i32.load16_u (local.get $b)) (i32.const 0x3737))
          (then (drop (table.grow (ref.null func) (i32.const 1)))))
        (return (call $replaced (local.get $old) (local.get $length)))",
        ..Guest::default()
    }
}

#[test]
fn a_pipe_gives_the_same_lines_for_any_number_of_jobs() {
    let lines = |start| String::from_iter((0..5000).map(|number| format!("{start}{number}\n")));
    for (fresh, jobs) in [(true, 2), (false, 1), (false, 2), (false, 7)] {
        let migrator = builder(&counter().bytes())
            .fresh_instances(fresh)
            .jobs(NonZero::new(jobs).unwrap());
        let (migrator, from, mut output) =
            (migrator.build().unwrap(), Origin::All(1.into()), vec![]);
        (migrator.pipe(DOMAIN, &from, None, lines("111").as_bytes(), &mut output)).unwrap();
        assert!(output == lines("223").as_bytes(), "with {jobs} jobs");
    }
}

#[test]
fn threads_may_share_a_migrator() {
    let paths = Paths::of(counter());
    let records = Vec::from_iter((0..300).map(|number| format!("111{number}").into_bytes()));
    let expected = run(&paths.fresh, &records);
    assert!(expected.iter().all(|verdict| verdict.is_migrated()));
    thread::scope(|scope| {
        for size in [1, 2, 7, 300] {
            let (paths, records, expected) = (&paths, &records, &expected);
            scope.spawn(move || {
                for (records, expected) in records.chunks(size).zip(expected.chunks(size)) {
                    assert_eq!(run(&paths.rewind, records), expected);
                }
            });
        }
    });
}
