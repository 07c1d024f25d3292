//! Builds the Python package, and installs the wheel for its tests and benchmarks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::toolchain::{Tool, root, with_tools};
use crate::{builder, cargo, run};

/// The oldest that the package supports.
const PYTHON: Tool = Tool {
    program: "python3",
    version: "Python 3.11.",
    package: "python=3.11",
};

/// Spark runs on only some versions.
pub const JAVA: Tool = Tool {
    program: "java",
    version: " 17.",
    package: "openjdk=17",
};

const REQUIREMENTS: &str = "host/python/requirements-dev.txt";
const PIP_INSTALL: &str = "-m pip install --quiet --disable-pip-version-check --no-deps";

/// `arguments` go to pytest.
pub fn test(arguments: &[String]) -> Result<()> {
    // The tests compare with the command line, which this builds as `cargo test` does.
    run(&mut cargo("test --locked --test all --no-run"))?;
    let wheel = install("dev")?;
    run(with_tools(&mut python("-I -m pytest"), &[JAVA])?
        .current_dir(root().join("host/python"))
        .env("UPCASTER_WHEEL", wheel)
        .args(arguments))
}

/// Builds the wheel with one of Cargo's profiles, and installs it for [`interpreter`].
pub fn install(profile: &str) -> Result<PathBuf> {
    create_environment()?;
    let wheels = root().join("target/wheels").join(profile);
    if wheels.exists() {
        fs::remove_dir_all(&wheels)?;
    }
    run(builder(environment().join("bin/maturin"))
        .current_dir(root().join("host/python"))
        .args(["build", "--locked", "--features", "like-tests"])
        .args(["--auditwheel", "skip", "--compression-method", "stored"])
        .args(["--profile", profile, "--interpreter"])
        .arg(interpreter())
        .arg("--out")
        .arg(&wheels))?;
    let wheel = fs::read_dir(&wheels)?.next();
    let wheel = wheel.context("maturin wrote no wheel")??.path();
    run(python(PIP_INSTALL).arg("--force-reinstall").arg(&wheel))?;
    Ok(wheel)
}

/// Installs what a file of requirements names, and what that needs.
pub fn add(requirements: &str) -> Result<()> {
    create_environment()?;
    let install = PIP_INSTALL.trim_end_matches(" --no-deps");
    run(python(install).arg("-r").arg(root().join(requirements)))
}

pub fn interpreter() -> PathBuf {
    environment().join("bin/python")
}

pub fn environment() -> PathBuf {
    root().join("target/python")
}

pub fn create_environment() -> Result<()> {
    let (requirements, receipt) = (
        root().join(REQUIREMENTS),
        environment().join("installed.txt"),
    );
    let read = |file: &Path| fs::read(file).ok();
    if interpreter().exists() && read(&receipt) == read(&requirements) {
        return Ok(());
    }
    run(with_tools(&mut Command::new(PYTHON.program), &[PYTHON])?
        .args(["-m", "venv", "--clear"])
        .arg(environment()))?;
    run(python(PIP_INSTALL)
        .args(["--no-compile", "--requirement"])
        .arg(&requirements))?;
    fs::copy(requirements, receipt)?;
    Ok(())
}

fn python(arguments: &str) -> Command {
    let mut python = Command::new(interpreter());
    python.args(arguments.split_whitespace());
    python
}
