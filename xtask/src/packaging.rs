//! Installs the command as users do, from a git URL and from its package, and puts it to work.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};

use crate::toolchain::root;
use crate::{cargo, run};

const PACKAGE: &str = concat!("upcaster-", env!("CARGO_PKG_VERSION"));

/// For each language, a file that `new` writes, and the one in `plugins/sdk` that a link leads to.
const LINKED: [(&str, &str, &str); 7] = [
    ("c", "upcaster.h", "c/upcaster.h"),
    ("go", "sdk/plugin.go", "go/plugin.go"),
    ("js", "sdk/upcaster.js", "js/src/upcaster.js"),
    (
        "python",
        "upcaster_sdk/_plugin.py",
        "python/upcaster_sdk/_plugin.py",
    ),
    ("rust", "sdk/src/json/mod.rs", "rust/src/json/mod.rs"),
    ("rust", "sdk/wit/plugin.wit", "rust/wit/plugin.wit"),
    ("ts", "sdk/upcaster.d.ts", "js/src/upcaster.d.ts"),
];

const OLD: &str = r#"{"v":1,"name":"Ada Lovelace","health":75}"#;
const NEW: &str = r#"{"v":3,"first_name":"Ada","last_name":"Lovelace","health":0.75,"shield":0}"#;

/// Needs the plugins.
pub fn check() -> Result<()> {
    let sources = root().join("target/packaging");
    make_empty(&sources)?;
    let url = format!("file://{}", snapshot(&sources)?);
    install_and_try(&sources, &["upcaster", "--git", &url])?;
    unpack(&sources)?;
    install_and_try(&sources, &["--path", PACKAGE])
}

/// A repository of the files as they are now, committed or not.
fn snapshot(sources: &Path) -> Result<String> {
    let repository = sources.join("upcaster.git");
    for arguments in [
        "init --quiet",
        "add --all",
        "-c user.name=xtask -c user.email= commit --quiet --message snapshot",
    ] {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).current_dir(root());
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", root());
        git.env("GIT_INDEX_FILE", repository.join("index"));
        run(git.env("GIT_CONFIG_GLOBAL", sources.join("no-settings")))?;
    }
    Ok(repository.display().to_string())
}

fn unpack(sources: &Path) -> Result<()> {
    run(
        cargo("package --locked --quiet --no-verify --allow-dirty --package upcaster")
            .arg("--target-dir")
            .arg(sources),
    )?;
    // With the package's own times, cargo would take an earlier build for current.
    run(Command::new("tar")
        .args(["-xmzf", &format!("package/{PACKAGE}.crate")])
        .current_dir(sources))
}

fn install_and_try(sources: &Path, from: &[&str]) -> Result<()> {
    let home = env::temp_dir().join(format!("upcaster-installed-{}", process::id()));
    make_empty(&home)?;
    // The dependencies are those of the tests, which needs the profile that a package lacks.
    let mut install = cargo("install --locked --quiet --debug --target-dir installed");
    install.arg("--config").arg(root().join("Cargo.toml"));
    install.env("CARGO_BUILD_BUILD_DIR", root().join("target"));
    // Quicker, and cargo then keeps these builds apart from the checkout's own.
    for setting in ["debug=false", "incremental=false"] {
        install.args([
            "--config",
            &format!("profile.dev.package.upcaster.{setting}"),
        ]);
    }
    run(install
        .args(from)
        .arg("--root")
        .arg(&home)
        .current_dir(sources))?;

    let described = format!("`cargo install {}`", from.join(" "));
    (try_out(&home)).with_context(|| format!("after {described}, in {}", home.display()))?;
    eprintln!("{described} gives a command that works");
    Ok(fs::remove_dir_all(home)?)
}

fn try_out(home: &Path) -> Result<()> {
    let upcaster = |arguments: &str| {
        run(Command::new(home.join("bin/upcaster"))
            .args(arguments.split(' '))
            .current_dir(home)
            .env("UPCASTER_CACHE_DIR", home.join("cache"))
            .stdout(Stdio::null()))
    };
    let database = rusqlite::Connection::open(home.join("game.db"))?;
    database.execute("CREATE TABLE player AS SELECT ?1 AS doc", [OLD])?;
    let expect = |wanted: &str| {
        let found: String = database.query_row("SELECT doc FROM player", [], |row| row.get(0))?;
        ensure!(found == wanted, "the record is {found}, and not {wanted}");
        Ok(())
    };
    upcaster("init game.db")?;
    let plugin = root().join("target/plugins/player.wasm");
    fs::copy(plugin, home.join("migrations/player.wasm"))?;
    upcaster("migrate --yes")?;
    expect(NEW)?;
    upcaster("rollback --yes")?;
    expect(OLD)?;

    for (language, written, original) in LINKED {
        let plugin = home.join(language);
        if !plugin.exists() {
            upcaster(&format!("new {language} --lang {language}"))?;
        }
        let original = fs::read(root().join("plugins/sdk").join(original))?;
        ensure!(
            fs::read(plugin.join(written)).is_ok_and(|written| written == original),
            "a new plugin in {language} lacks the SDK's {written}"
        );
    }
    Ok(())
}

fn make_empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}
