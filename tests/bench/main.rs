//! `cargo xtask bench [PART...]`. Each comparison is measured side by side, in this one run.

mod declarative;
mod extism;
mod interfaces;
mod languages;
mod nested;
#[path = "../all/support/notebook.rs"]
mod notebook;
mod peers;
mod players;
mod postgres;
mod python;
mod sandbox;
mod stores;
mod wide;

use std::path::{Path, PathBuf};

use wasmtime::Result;

/// Ten times the work, and half as much again for the processor's caches.
const LINEAR: f64 = 15.0;

type Part = fn() -> Result<()>;

fn main() -> Result<()> {
    let parts: [(&str, Part); _] = [
        ("sqlite", peers::sqlite),
        ("lines", peers::json_lines),
        ("extism", extism::run),
        ("notebooks", peers::notebooks),
        ("idle", peers::nothing_to_do),
        ("sandbox", sandbox::run),
        ("nested", nested::run),
        ("fixed", stores::fixed),
        ("rename", declarative::lines),
        ("files", declarative::files),
        ("languages", languages::run),
        ("postgres", postgres::run),
        ("python", python::calls),
        ("spark", python::spark),
        ("memory", stores::memory),
        ("rollback", stores::rollback),
        ("wide", wide::run),
    ];
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|a| !a.starts_with('-'))
        .collect();
    for name in wanted
        .iter()
        .filter(|name| parts.iter().all(|(part, _)| part != name))
    {
        let parts = parts.map(|(part, _)| part).join(", ");
        println!("There is no part `{name}`; the parts are {parts}.");
    }
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run()?;
        }
    }
    Ok(())
}

fn plugin(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../target/plugins/{name}.wasm"))
}

enum Target {
    AtLeast(f64),
    AtMost(f64),
}

fn judge(what: &str, ratio: f64, target: Target) {
    let (bound, met) = match target {
        Target::AtLeast(least) => (format!("at least {least}"), ratio >= least),
        Target::AtMost(most) => (format!("at most {most}"), ratio <= most),
    };
    let verdict = if met { "met" } else { "MISSED" };
    println!("  {what:<44} {ratio:>9.2}x   target {bound}: {verdict}");
}
