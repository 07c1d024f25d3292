//! Tests and lints, over both workspaces.

use std::{env, panic, thread};

use anyhow::Result;

use crate::toolchain::{self, NODE, TARGET, Tool, root, with_postgres, with_tools};
use crate::{cargo, packaging, plugins, python, run, sdk_lints};

const PLUGINS: &str = "--manifest-path plugins/Cargo.toml";
const PLUGINS_TARGET_DIR: &str = "--target-dir target/wasm";

const JAVA: Tool = Tool {
    program: "javac",
    version: "javac",
    package: "openjdk=17",
};

pub fn test(arguments: &[String]) -> Result<()> {
    together(
        || run(&mut cargo("test --locked --no-run")),
        || {
            if arguments.is_empty() {
                python::create_environment()?;
            }
            test_plugins(arguments)
        },
    )?;
    together(
        || test_host(arguments),
        || match arguments {
            [] => packaging::check().and_then(|()| python::test(&[])),
            _ => Ok(()),
        },
    )
}

fn test_plugins(arguments: &[String]) -> Result<()> {
    plugins::build()?;
    run(cargo(&format!(
        "test --locked --workspace {PLUGINS} {PLUGINS_TARGET_DIR}"
    ))
    .args(arguments))
}

fn test_host(arguments: &[String]) -> Result<()> {
    let mut test = cargo("test --locked");
    // Many tests wait: for a download, a sync, or the plugin that another is building.
    if env::var_os("RUST_TEST_THREADS").is_none() {
        let threads = 2 * thread::available_parallelism()?.get();
        test.env("RUST_TEST_THREADS", threads.to_string());
    }
    run(with_postgres(with_tools(&mut test, &[JAVA, NODE])?)?.args(arguments))
}

/// One fills the cores that the other leaves idle, while it downloads or compiles its last crate.
fn together(
    one: impl FnOnce() -> Result<()>,
    other: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        one().and(
            other
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause)),
        )
    })
}

pub fn faults() -> Result<()> {
    plugins::build()?;
    run(
        cargo("test --locked --release --test all faults:: -- --skip field_faults --nocapture")
            .env("UPCASTER_FAULTS", "long"),
    )
}

pub fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo(&format!("fmt --all --check {PLUGINS}")))?;
    together(lint_host, lint_plugins)
}

fn clippy(scope: &str) -> Result<()> {
    run(&mut cargo(&format!(
        "clippy --locked {scope} -- -D warnings"
    )))
}

fn lint_host() -> Result<()> {
    clippy("--workspace --all-targets")?;
    // For the whole workspace too, so that the dependencies are not checked again.
    run(cargo("doc --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    // `like-tests` saves compiling every procedural macro again.
    for store in ["", "postgres", "redb", "sqlite"] {
        clippy(&format!(
            "--lib --no-default-features --features like-tests,{store}"
        ))?;
    }
    Ok(())
}

fn lint_plugins() -> Result<()> {
    sdk_lints::check()?;
    clippy(&format!(
        "--workspace --all-targets {PLUGINS} {PLUGINS_TARGET_DIR}"
    ))?;
    // Parts of the SDK exist only in a component.
    run(toolchain::wasm_cargo()?
        .current_dir(root().join("plugins"))
        .args(["clippy", "--locked", "--workspace", "--target", TARGET])
        .args(["--target-dir", "../target/wasm", "--", "-D", "warnings"]))
}
