//! Formatters, linters and type checkers for all that is not Rust: the SDKs, and the Python package.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::run;
use crate::toolchain::{conda_prefix, path_with, root};

/// As conda-forge names them. Each is pinned, because a newer linter finds more.
const PACKAGES: [&str; 8] = [
    "biome=2.4.10",
    "clang-19=19.1.7",
    "clang-format=19.1.7",
    "go-nocgo=1.26.3",
    "mypy=1.20.0",
    "python=3.14",
    "ruff=0.16.9",
    "typescript=5.9.3",
];

const PYPROJECT: &str = "plugins/sdk/python/pyproject.toml";
const PYTHON: &str = "plugins/sdk/python host/kits/python tests/conformance/python";
const PYTHON_SOURCE: &str = "plugins/sdk/python/upcaster_sdk host/kits/python/plugin.py";
const PACKAGE_PYPROJECT: &str = "host/python/pyproject.toml";
const PACKAGE: &str = "host/python tests/bench";
const GO: &str = "plugins/sdk/go host/kits/go tests/conformance/go";
const C: &str = "host/kits/c/plugin.c tests/conformance/c/plugin.c";
const MORE_C: &str =
    "plugins/sdk/c/upcaster.h tests/conformance/c/slug.h tests/conformance/c/slug.c";

pub fn check() -> Result<()> {
    let prefix = conda_prefix("linters", &PACKAGES)?;
    let path = path_with([prefix.join("bin")])?;
    let command = |line: &str| {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(root());
        command.env("PATH", &path).env("CONDA_PREFIX", &prefix);
        command
    };
    for line in [
        &format!("ruff format --no-cache --check --config {PYPROJECT} {PYTHON}"),
        &format!("ruff check --no-cache --config {PYPROJECT} {PYTHON}"),
        &format!("mypy --cache-dir target/mypy --config-file {PYPROJECT} {PYTHON_SOURCE}"),
        &format!("ruff format --no-cache --check --config {PACKAGE_PYPROJECT} {PACKAGE}"),
        &format!("ruff check --no-cache --config {PACKAGE_PYPROJECT} {PACKAGE}"),
        &format!(
            "mypy --cache-dir target/mypy --config-file {PACKAGE_PYPROJECT} host/python/upcaster"
        ),
        "biome ci --error-on-warnings .",
        "tsc -p plugins/sdk/js",
        &format!("clang-format --dry-run -Werror {C} {MORE_C}"),
        &format!("clang-19 @host/kits/c/compile_flags.txt -Iplugins/sdk/c -fsyntax-only {C}"),
    ] {
        run(&mut command(line))?;
    }
    let gofmt = command(&format!("gofmt -l {GO}")).output()?;
    let unformatted = String::from_utf8_lossy(&gofmt.stdout);
    ensure!(
        gofmt.status.success() && unformatted.is_empty(),
        "run `gofmt -w {GO}`:\n{unformatted}"
    );
    run(command("go vet . upcaster")
        .current_dir(root().join("host/kits/go"))
        .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]))
}
