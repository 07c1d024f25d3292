//! Cargo, for `wasm32-unknown-unknown`.

use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::include_dir;

use super::{Compiled, Language};
use crate::author::tools::{Tools, prefer};
use crate::error::{Error, Result};

pub const RUST: Language = Language {
    name: "rust",
    entry: "Cargo.toml",
    kit: &include_dir!("$CARGO_MANIFEST_DIR/kits/rust"),
    ignored: "/target\n",
    compile,
};

const TARGET: &str = "wasm32-unknown-unknown";

/// The oldest that the SDK compiles with, and the one that is installed where there is none.
const OLDEST: (u64, u64) = (1, 100);
const PINNED: &str = "1.100";

/// What an outer cargo or rustup sets, and would lead another toolchain back to theirs.
const OUTER: [&str; 5] = [
    "CARGO",
    "RUSTC",
    "RUSTDOC",
    "RUSTUP_TOOLCHAIN",
    "LD_LIBRARY_PATH",
];

fn compile(tools: &Tools) -> Result<Compiled> {
    let build = |cargo: &mut Command| {
        cargo.args(["build", "--release", "--quiet", "--lib", "--target", TARGET]);
        // Flags meant for native code would replace these.
        cargo
            .env_remove("RUSTFLAGS")
            .env("CARGO_ENCODED_RUSTFLAGS", flags().join("\x1f"));
        cargo.arg("--target-dir").arg(tools.scratch.join("cargo"));
    };
    let programs = toolchain(tools)?;
    let cargo = || -> Result<Command> {
        let mut cargo = tools.command(
            programs
                .as_ref()
                .map_or("cargo".into(), |bin| bin.join("cargo")),
        );
        if let Some(programs) = &programs {
            OUTER
                .iter()
                .for_each(|variable| _ = cargo.env_remove(variable));
            prefer(&mut cargo, programs)?;
        }
        build(&mut cargo);
        Ok(cargo)
    };
    tools.run("compiling with cargo", &mut cargo()?)?;
    // Nothing is left to compile, and this time cargo says what it made.
    let messages = tools
        .ask(cargo()?.arg("--message-format=json"))
        .unwrap_or_default();
    let module = messages.lines().rev().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"]
            .as_array()?
            .iter()
            .filter_map(|file| file.as_str());
        files
            .find(|file| file.ends_with(".wasm"))
            .map(PathBuf::from)
    });
    let module = module.ok_or_else(|| {
        Error::usage("cargo made no WebAssembly module; under [lib] in Cargo.toml, set crate-type = [\"cdylib\"]")
    })?;
    tools.read(&module).map(Compiled::Module)
}

/// Panic messages name source files, and should not name the builder's own folders.
fn flags() -> Vec<String> {
    let home = dirs::home_dir().map(|home| format!("--remap-path-prefix={}=~", home.display()));
    let cargo = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let sources = cargo.or(dirs::home_dir().map(|home| home.join(".cargo")));
    let sources = sources.and_then(|cargo| cargo.join("registry/src").read_dir().ok());
    let sources = (sources.into_iter().flatten().flatten())
        .map(|source| format!("--remap-path-prefix={}=crates", source.path().display()));
    let features = "-Ctarget-feature=+simd128,+bulk-memory".to_owned();
    [features].into_iter().chain(home).chain(sources).collect()
}

/// The folder of an installed toolchain's programs, unless the machine's own will do.
fn toolchain(tools: &Tools) -> Result<Option<PathBuf>> {
    let rustc = |arguments: &[&str]| tools.ask(tools.command("rustc").args(arguments));
    let version =
        rustc(&["--version"]).and_then(|line| semver::Version::parse(line.split(' ').nth(1)?).ok());
    let has_target = || {
        rustc(&["--print", "target-libdir", "--target", TARGET])
            .is_some_and(|dir| Path::new(&dir).is_dir())
    };
    if version.is_some_and(|version| (version.major, version.minor) >= OLDEST) && has_target() {
        return Ok(None);
    }
    let missing = format!(
        "Rust {}.{} or later with the target {TARGET} is needed; install it with rustup and \
         run `rustup target add {TARGET}`",
        OLDEST.0, OLDEST.1
    );
    let packages = [
        format!("rust={PINNED}"),
        format!("rust-std-{TARGET}={PINNED}"),
    ];
    (tools.conda(
        &format!("rust-{PINNED}"),
        &[&packages[0], &packages[1]],
        &missing,
    ))
    .map(Some)
}
