//! Finds or installs what the tasks need: Rust for WebAssembly, and other programs.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

pub const TARGET: &str = "wasm32-unknown-unknown";

const CONDA_RUST: &str = "1.100";

/// Behind some firewalls rustup waits for minutes; the download itself is about 20 MB.
const RUSTUP_PATIENCE: Duration = Duration::from_secs(90);

/// What an outer cargo or rustup sets, and would lead another toolchain back to theirs.
const OUTER_TOOLCHAIN: [&str; 7] = [
    "CARGO",
    "RUSTC",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTDOC",
    "RUSTUP_TOOLCHAIN",
    "LD_LIBRARY_PATH",
    "DYLD_FALLBACK_LIBRARY_PATH",
];

/// The root of the repository.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A cargo that can build for [`TARGET`], installing one under `target/tools` if need be.
pub fn wasm_cargo() -> Result<Command> {
    let current_rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let current_cargo = || Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    if has_target(&current_rustc) {
        return Ok(current_cargo());
    }
    // An earlier run only installed this because rustup could not help, so it is not asked again.
    let prefix = root().join("target/tools/rust");
    let bin = conda_bin(&prefix);
    let conda_rustc = bin.join("rustc").into_os_string();
    if has_target(&conda_rustc) {
        return cargo_in(&bin);
    }
    if add_with_rustup() && has_target(&current_rustc) {
        return Ok(current_cargo());
    }
    let packages = [
        format!("rust={CONDA_RUST}"),
        format!("rust-std-{TARGET}={CONDA_RUST}"),
    ];
    if create_with_micromamba(&prefix, &[&packages[0], &packages[1]]) && has_target(&conda_rustc) {
        return cargo_in(&bin);
    }
    bail!(
        "no Rust toolchain here can build for {TARGET}: run `rustup target add {TARGET}`, or put \
         micromamba on PATH so that one can be installed from conda-forge"
    )
}

fn has_target(rustc: &OsString) -> bool {
    Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .env_remove("LD_LIBRARY_PATH")
        .output()
        .is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

fn add_with_rustup() -> bool {
    eprintln!("Trying to add the {TARGET} target with rustup");
    let rustup = Command::new("rustup")
        .args(["target", "add", TARGET])
        .env("RUSTUP_MAX_RETRIES", "0")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let Ok(mut rustup) = rustup else {
        return false;
    };
    let deadline = Instant::now() + RUSTUP_PATIENCE;
    while matches!(rustup.try_wait(), Ok(None)) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(50));
    }
    // Killing fails only if it has already ended, which `wait` then reports.
    let _ = rustup.kill();
    rustup.wait().is_ok_and(|status| status.success())
}

fn create_with_micromamba(prefix: &Path, packages: &[&str]) -> bool {
    eprintln!(
        "Trying to install {} from conda-forge with micromamba",
        packages.join(" ")
    );
    Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .args(packages)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .is_ok_and(|status| status.success())
}

/// A program that tests, lints or benchmarks need.
pub struct Tool {
    pub program: &'static str,
    /// What `--version` must print, in part.
    pub version: &'static str,
    /// As conda-forge names it.
    pub package: &'static str,
}

pub const NODE: Tool = Tool {
    program: "node",
    version: "v26.",
    package: "nodejs=26",
};

/// Has a command find these tools, installing under `target/tools` those that the machine lacks.
pub fn with_tools<'c>(command: &'c mut Command, tools: &[Tool]) -> Result<&'c mut Command> {
    let mut folders = Vec::new();
    for tool in tools {
        let found = Command::new(tool.program).arg("--version").output();
        if !found.is_ok_and(|found| String::from_utf8_lossy(&found.stdout).contains(tool.version)) {
            let prefix = conda_prefix(&tool.package.replace('=', "-"), &[tool.package])?;
            folders.push(conda_bin(&prefix));
        }
    }
    Ok(command
        .env("PATH", path_with(folders)?)
        .env("UPCASTER_TOOLS_DIR", root().join("target/tools")))
}

/// Has a command find a PostgreSQL server: the one that is named, Debian's, or else conda-forge's.
pub fn with_postgres(command: &mut Command) -> Result<&mut Command> {
    const VARIABLE: &str = "UPCASTER_POSTGRES_BIN";
    let mut debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    if env::var_os(VARIABLE).is_some() || debian.any(|one| one.path().join("bin/initdb").exists()) {
        return Ok(command);
    }
    let prefix = conda_prefix("postgresql", &["postgresql"])?;
    Ok(command.env(VARIABLE, conda_bin(&prefix)))
}

/// A folder under `target/tools` that holds these packages of conda-forge.
pub fn conda_prefix(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = root().join("target/tools").join(name);
    let (receipt, wanted) = (prefix.join("packages.txt"), packages.join(" "));
    if !fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted) {
        ensure!(
            create_with_micromamba(&prefix, packages),
            "cannot install {wanted} from conda-forge: put micromamba on PATH"
        );
        fs::write(receipt, wanted)?;
    }
    Ok(prefix)
}

/// `PATH`, with these folders first.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::join_paths(folders.into_iter().chain(env::split_paths(&path)))
        .context("the repository's path cannot go on PATH")
}

fn conda_bin(prefix: &Path) -> PathBuf {
    prefix.join(if cfg!(windows) { "Library/bin" } else { "bin" })
}

fn cargo_in(bin: &Path) -> Result<Command> {
    let mut cargo = Command::new(bin.join("cargo"));
    for variable in OUTER_TOOLCHAIN {
        cargo.env_remove(variable);
    }
    cargo.env("PATH", path_with([bin.to_owned()])?);
    Ok(cargo)
}
