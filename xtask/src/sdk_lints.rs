//! Formatters, linters and type checkers for all that is not Rust: the SDKs, and the Python package.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::toolchain::{NODE, conda_prefix, path_with, root, with_tools};
use crate::{python, run};

/// As conda-forge names them. Each is pinned, because a newer linter finds more.
const PACKAGES: [&str; 3] = ["clang-19=19.1.7", "clang-format=19.1.7", "go-nocgo=1.26.3"];

/// Their makers' own packages, which are newer than conda-forge's.
const NPX: &str = "npx --yes --ignore-scripts --package @biomejs/biome@2.6.13 \
    --package typescript@7.1.2 --";

const MYPY: &str = "mypy --cache-dir target/mypy --no-site-packages";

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
    // ruff and mypy are there.
    python::create_environment()?;
    let path = path_with([python::environment(), prefix.clone()].map(|folder| folder.join("bin")))?;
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
        &format!("{MYPY} --config-file {PYPROJECT} {PYTHON_SOURCE}"),
        &format!("ruff format --no-cache --check --config {PACKAGE_PYPROJECT} {PACKAGE}"),
        &format!("ruff check --no-cache --config {PACKAGE_PYPROJECT} {PACKAGE}"),
        &format!("{MYPY} --config-file {PACKAGE_PYPROJECT} host/python/upcaster"),
        &format!("clang-format --dry-run -Werror {C} {MORE_C}"),
        &format!("clang-19 @host/kits/c/compile_flags.txt -Iplugins/sdk/c -fsyntax-only {C}"),
    ] {
        run(&mut command(line))?;
    }
    for line in ["biome ci --error-on-warnings .", "tsc -p plugins/sdk/js"] {
        run(with_tools(&mut command(&format!("{NPX} {line}")), &[NODE])?)?;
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
