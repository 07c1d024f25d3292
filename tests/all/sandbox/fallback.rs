//! Components that cannot be rewound get fresh instances, and `inspect` says why.

use std::assert_matches;

use upcaster::{ErrorKind, Isolation};
use wasm_encoder::{ComponentBuilder, ComponentExportKind};

use super::compare::{Verdict, builder, isolation, run};
use super::guest::{Guest, record};

/// Requires the fresh path for this reason, and that the guest, which counts, always emits 1.
#[track_caller]
fn plugin_falls_back(plugin: &[u8], because: &str) {
    let migrator = builder(plugin).build().unwrap();
    match isolation(&migrator) {
        Isolation::Fresh { reason } => assert!(reason.contains(because), "{reason}"),
        Isolation::Rewind => panic!("it is rewound"),
    }
    let verdicts = run(&migrator, &vec![record([]); 3]);
    assert_eq!(verdicts, vec![Verdict::words([1]); 3]);
}

#[track_caller]
fn falls_back(guest: Guest, because: &str) {
    plugin_falls_back(&guest.bytes(), because);
}

const COUNT: &str = "
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (call $emit (i32.load (i32.const 0)))";

/// A guest that emits what the export `count` of the core instance `$counter` returns.
fn counting_in(parts: &str) -> Guest<'_> {
    Guest {
        parts,
        arguments: r#"(with "counter" (instance $counter))"#,
        imports: r#"(import "counter" "count" (func $count (result i32)))"#,
        ..Guest::step("(call $emit (call $count))")
    }
}

/// The core instance `$counter`, which counts in a memory with this type of address.
fn counter(address: &str) -> String {
    format!(
        r#"(core module $counter
             (memory {address} 1)
             (func (export "count") (result i32)
               (i32.store ({address}.const 0) (i32.add (i32.load ({address}.const 0)) (i32.const 1)))
               (i32.load ({address}.const 0))))
           (core instance $counter (instantiate $counter))"#
    )
}

#[test]
fn memories_in_two_modules() {
    falls_back(counting_in(&counter("i32")), "several memories");
}

#[test]
fn two_memories_in_one_module() {
    let guest = Guest {
        items: "(memory $other 1)",
        ..Guest::step(
            "(i32.store $other (i32.const 0) (i32.add (i32.load $other (i32.const 0)) (i32.const 1)))
             (call $emit (i32.load $other (i32.const 0)))",
        )
    };
    falls_back(guest, "multiple memories");
}

#[test]
fn a_64_bit_memory() {
    falls_back(counting_in(&counter("i64")), "memory64");
}

#[test]
fn a_memory_that_looks_like_the_sandboxs_own() {
    let guest = Guest {
        memory: Some("(memory 2 65535)"),
        ..Guest::step(COUNT)
    };
    falls_back(guest, "maximum size");
}

#[test]
fn garbage_collected_types() {
    let guest = Guest {
        items: "
            (type $cell (struct (field (mut i32))))
            (global $cell (ref $cell) (struct.new_default $cell))",
        ..Guest::step(
            "(struct.set $cell 0 (global.get $cell)
               (i32.add (struct.get $cell 0 (global.get $cell)) (i32.const 1)))
             (call $emit (struct.get $cell 0 (global.get $cell)))",
        )
    };
    falls_back(guest, "gc");
}

#[test]
fn exceptions() {
    let step = &format!("(block $caught (try_table (catch_all $caught) {COUNT} (throw $thrown)))");
    let guest = Guest {
        items: "(tag $thrown)",
        ..Guest::step(step)
    };
    falls_back(guest, "exceptions");
}

#[test]
fn a_nested_component_with_its_own_module() {
    let contract = "upcaster:plugin/migrations@1.0.0";
    let mut outer = ComponentBuilder::default();
    let nested = outer.component_raw(None, &Guest::step(COUNT).bytes());
    let nested = outer.instantiate(None, nested, Vec::<(&str, _, _)>::new());
    let migrations = outer.alias_export(nested, contract, ComponentExportKind::Instance);
    outer.export(contract, ComponentExportKind::Instance, migrations, None);
    plugin_falls_back(&outer.finish(), "nested component");
}

#[test]
fn strings_in_utf16() {
    let guest = Guest {
        options: "string-encoding=utf16",
        ..Guest::step(COUNT)
    };
    falls_back(guest, "UTF-8");
}

#[test]
fn names_that_the_rewriter_adds() {
    let export = Guest {
        items: r#"(export "upcaster:global0" (global $emitted))"#,
        ..Guest::step(COUNT)
    };
    falls_back(export, "upcaster:global0");
    let import = Guest {
        parts: r#"
            (core module $own (func (export "mark_range") (param i32 i32)))
            (core instance $own (instantiate $own))"#,
        arguments: r#"(with "upcaster:marks" (instance $own))"#,
        imports: r#"(import "upcaster:marks" "mark_range" (func (param i32 i32)))"#,
        ..Guest::step(COUNT)
    };
    falls_back(import, "upcaster:marks");
}

#[test]
fn a_shared_memory_is_refused() {
    let guest = Guest {
        items: "(memory 1 1 shared)",
        ..Guest::default()
    };
    let error = builder(&guest.bytes()).build().err().unwrap();
    assert_matches!(error.kind(), ErrorKind::Plugin { .. }, "{error}");
    assert!(error.to_string().contains("shared memor"), "{error}");
}

#[test]
fn an_interface_that_only_defines_types_is_no_import() {
    let point = r#"(type $p (record (field "x" u32))) (export "point" (type (eq $p)))"#;
    let importing = |more: &str| {
        let parts = format!(
            r#"(import "some:tool/types" (instance $types {point}))
               (alias export $types "point" (type $point))
               (import "point" (type (eq $point)))
               (import "some:tool/more" (instance {point} {more}))
               (type (instance {point}))"#
        );
        let guest = Guest {
            parts: &parts,
            ..Guest::step(COUNT)
        };
        builder(&guest.bytes()).build()
    };
    let migrator = importing("").unwrap();
    assert_eq!(isolation(&migrator), Isolation::Rewind);
    assert!(migrator.inspect().unwrap()[0].imports.is_empty());
    let verdicts = run(&migrator, &vec![record([]); 3]);
    assert_eq!(verdicts, vec![Verdict::words([1]); 3]);

    for more in [
        r#"(export "now" (func))"#,
        r#"(export "file" (type (sub resource)))"#,
        r#"(export "inner" (instance (export "now" (func))))"#,
    ] {
        let error = importing(more).unwrap_err().to_string();
        assert!(error.contains("it imports `some:tool/more`,"), "{error}");
    }
}
