//! Whether a document with nested versions takes time in proportion to its size.

use std::time::Instant;

use upcaster::{Migrator, Versioning};
use wasmtime::{Result, ensure};

use crate::Target::AtMost;
use crate::{LINEAR, judge, plugin};

const ROUNDS: usize = 15;

type Shape = fn(usize) -> String;

pub fn run() -> Result<()> {
    let migrator = Migrator::builder()
        .plugins(plugin("level"))
        .cache(None)
        .build()?;
    let envelope = Versioning::envelope("g", "v")?;
    let shapes: [(&str, Shape); 3] = [
        ("Wide: 2,000 and 20,000 nested values", |scale| {
            level(&vec![prefab("", ""); 2000 * scale].join(","))
        }),
        ("Large: 200 nested values of 1 and 10 kB", |scale| {
            level(&vec![prefab(&"x".repeat(1000 * scale), ""); 200].join(","))
        }),
        ("Deep: 15 and 150 levels of nested values", |scale| {
            level(&(0..15 * scale).fold(String::new(), |child, _| prefab("", &child)))
        }),
    ];
    for (name, shape) in shapes {
        println!("{name}");
        let documents = [1, 10].map(shape);
        let mut best = [f64::MAX; 2];
        for _ in 0..ROUNDS {
            for (document, best) in documents.iter().zip(&mut best) {
                let start = Instant::now();
                let migrated = migrator.upcast("Level", &envelope, document.as_bytes())?;
                *best = best.min(start.elapsed().as_secs_f64());
                ensure!(
                    !str::from_utf8(&migrated)?.contains(r#""g":1"#),
                    "a value was left"
                );
            }
        }
        for (document, time) in documents.iter().zip(best) {
            println!(
                "  {:<44} {:>9.2} ms",
                format!("{} bytes", document.len()),
                time * 1e3
            );
        }
        judge("larger / smaller", best[1] / best[0], AtMost(LINEAR));
    }
    Ok(())
}

pub fn level(prefabs: &str) -> String {
    format!(r#"{{"g":1,"v":{{"prefabs":[{prefabs}]}}}}"#)
}

pub fn prefab(note: &str, children: &str) -> String {
    format!(
        r#"{{"g":1,"v":{{"kind":"crate","x":1,"y":2,"note":"{note}","children":[{children}]}}}}"#
    )
}
