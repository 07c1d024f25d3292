//! Tests, lints and benchmarks, over both workspaces.

use anyhow::Result;

use crate::toolchain::{self, TARGET, Tool, root, with_tools};
use crate::{cargo, plugins, run, sdk_lints};

const PLUGINS: &str = "--manifest-path plugins/Cargo.toml";
const PLUGINS_TARGET_DIR: &str = "--target-dir target/wasm";

const JAVA: Tool = Tool {
    program: "javac",
    version: "javac",
    package: "openjdk=17",
};
const JQ: Tool = Tool {
    program: "jq",
    version: "jq-1.8",
    package: "jq=1.8",
};

pub fn test(arguments: &[String]) -> Result<()> {
    plugins::build()?;
    run(cargo(&format!(
        "test --locked --workspace {PLUGINS} {PLUGINS_TARGET_DIR}"
    ))
    .args(arguments))?;
    run(with_tools(&mut cargo("test --locked"), &[JAVA])?.args(arguments))
}

pub fn faults() -> Result<()> {
    plugins::build()?;
    run(
        cargo("test --locked --release --test all faults:: -- --skip field_faults --nocapture")
            .env("UPCASTER_FAULTS", "long"),
    )
}

pub fn bench(parts: &[String]) -> Result<()> {
    plugins::build()?;
    run(with_tools(&mut cargo("bench --locked --bench bench --"), &[JQ])?.args(parts))
}

pub fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo(&format!("fmt --all --check {PLUGINS}")))?;
    sdk_lints::check()?;
    for scope in [
        "--workspace --all-targets",
        "--lib --no-default-features",
        "--lib --no-default-features --features redb",
        &format!("--workspace --all-targets {PLUGINS} {PLUGINS_TARGET_DIR}"),
    ] {
        run(&mut cargo(&format!(
            "clippy --locked {scope} -- -D warnings"
        )))?;
    }
    // Parts of the SDK exist only in a component.
    run(toolchain::wasm_cargo()?
        .current_dir(root().join("plugins"))
        .args(["clippy", "--locked", "--workspace", "--target", TARGET])
        .args(["--target-dir", "../target/wasm", "--", "-D", "warnings"]))?;
    run(cargo("doc --locked --no-deps").env("RUSTDOCFLAGS", "-D warnings"))
}
