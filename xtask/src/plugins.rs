//! Builds the example and fixture plugins into components.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};
use wit_component::ComponentEncoder;

use crate::toolchain::{self, TARGET, root};

/// Each folder of packages under `plugins`, and where its components go.
const GROUPS: [(&str, &str); 2] = [
    ("examples", "target/plugins"),
    ("fixtures", "target/plugins/fixtures"),
];

/// Writes `target/plugins/NAME.wasm` and `target/plugins/fixtures/NAME.wasm`.
pub fn build() -> Result<()> {
    let target_dir = root().join("target/wasm");
    compile(&target_dir)?;
    let modules = target_dir.join(TARGET).join("release");
    for (group, destination) in GROUPS {
        let destination = root().join(destination);
        fs::create_dir_all(&destination)
            .with_context(|| format!("cannot create {}", destination.display()))?;
        for name in package_names(&root().join("plugins").join(group))? {
            let module = modules.join(format!("{}.wasm", name.replace('-', "_")));
            wrap(&module, &destination.join(format!("{name}.wasm")))
                .with_context(|| format!("cannot make a component of {}", module.display()))?;
        }
    }
    Ok(())
}

fn compile(target_dir: &Path) -> Result<()> {
    let status = toolchain::wasm_cargo()?
        // Cargo finds `plugins/.cargo/config.toml` from the working directory.
        .current_dir(root().join("plugins"))
        .args(["build", "--release", "--locked", "--workspace"])
        .args(["--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args(["--config", &path_remapping()])
        // Flags meant for native code, which would also replace the configured ones.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the plugins did not compile");
    Ok(())
}

/// Panic messages name source files. This keeps the builder's own folders out of them.
fn path_remapping() -> String {
    let home_of = |variable, default| {
        let configured = env::var_os(variable).map(PathBuf::from);
        configured.or_else(|| Some(env::home_dir()?.join(default)))
    };
    let flags: Vec<_> = [
        (Some(root().to_owned()), "upcaster"),
        (home_of("CARGO_HOME", ".cargo"), "cargo"),
        (home_of("RUSTUP_HOME", ".rustup"), "rustup"),
    ]
    .into_iter()
    .chain(registry_sources(home_of("CARGO_HOME", ".cargo")).map(|path| (Some(path), "crates")))
    .filter_map(|(path, name)| Some(format!("--remap-path-prefix={}={name}", path?.display())))
    .collect();
    format!("target.{TARGET}.rustflags={flags:?}")
}

/// These folders are named after the host of a registry or of its mirror.
fn registry_sources(cargo_home: Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let entries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let entries = entries.into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries.map(|entry| entry.path()).collect();
    folders.sort();
    folders.into_iter()
}

/// Each package is named after its folder.
fn package_names(group: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(group).with_context(|| format!("cannot list {}", group.display()))? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").is_file() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(names)
}

fn wrap(module: &Path, destination: &Path) -> Result<()> {
    let component = ComponentEncoder::default()
        .validate(true)
        .module(&fs::read(module)?)?
        .encode()?;
    if fs::read(destination).is_ok_and(|current| current == component) {
        return Ok(());
    }
    // Renamed into place, so that a test running meanwhile never reads half a file.
    let partial = destination.with_extension(format!("{}.partial", process::id()));
    fs::write(&partial, component)?;
    fs::rename(&partial, destination)
        .with_context(|| format!("cannot write {}", destination.display()))
}
