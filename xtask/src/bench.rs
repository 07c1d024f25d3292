//! Runs the benchmarks, once what their parts need is installed.

use std::fs;

use anyhow::Result;

use crate::toolchain::{self, TARGET, Tool, root, with_postgres, with_tools};
use crate::{cargo, plugins, python, run};

const JQ: Tool = Tool {
    program: "jq",
    version: "jq-1.8",
    package: "jq=1.8",
};

/// Its JSON functions are much quicker than those of the versions that systems come with.
const SQLITE: Tool = Tool {
    program: "sqlite3",
    version: "3.53.",
    package: "sqlite=3.53",
};

pub fn run_parts(parts: &[String]) -> Result<()> {
    let wants = |any: &[&str]| parts.is_empty() || parts.iter().any(|part| any.contains(&&**part));
    let (mut bench, mut tools) = (cargo("bench --locked --bench bench --"), Vec::new());
    plugins::build()?;
    if wants(&["sqlite", "lines", "extism", "notebooks", "postgres"]) {
        python::add("tests/bench/peers/requirements.txt")?;
    }
    if wants(&["sqlite", "idle"]) {
        tools.push(SQLITE);
    }
    if wants(&["rename"]) {
        tools.push(JQ);
    }
    if wants(&["extism"]) {
        build_extism_plugin()?;
    }
    if wants(&["python", "spark", "wide"]) {
        python::install("release")?;
    }
    if wants(&["spark"]) {
        tools.push(python::JAVA);
    }
    if wants(&["postgres"]) {
        with_postgres(&mut bench)?;
    }
    run(with_tools(&mut bench, &tools)?
        .env("UPCASTER_PYTHON", python::interpreter())
        .args(parts))
}

fn build_extism_plugin() -> Result<()> {
    let (target, peers) = (
        root().join("target/wasm"),
        root().join("target/plugins/peers"),
    );
    run(toolchain::wasm_cargo()?
        // For the same processor features as our own plugins get.
        .current_dir(root().join("plugins"))
        .args(["build", "--release", "--locked", "--target", TARGET])
        .args(["--manifest-path", "../tests/bench/peers/extism/Cargo.toml"])
        .arg("--target-dir")
        .arg(&target))?;
    fs::create_dir_all(&peers)?;
    let built = target.join(TARGET).join("release/extism_player.wasm");
    fs::copy(built, peers.join("extism.wasm"))?;
    Ok(())
}
