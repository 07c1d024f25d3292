//! componentize-py, which imports the plugin in CPython and keeps a snapshot of the interpreter.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::include_dir;

use super::{Compiled, Language};
use crate::author::tools::Tools;
use crate::error::{Cannot, Error, ErrorKind, Result};
use crate::store::private::found;

pub const PYTHON: Language = Language {
    name: "python",
    entry: "plugin.py",
    kit: &include_dir!("$CARGO_MANIFEST_DIR/kits/python"),
    ignored: "__pycache__/\n/.venv\n",
    compile,
};

const COMPONENTIZE_PY: &str = "0.26.0";
/// The Python that it embeds.
const GUEST: &str = "3.15";

const REQUIREMENTS: &str = "requirements.txt";

fn compile(tools: &Tools) -> Result<Compiled> {
    let python = toolchain(tools)?;
    let packages = packages(tools, &python)?;
    let own = tools.scratch.join("python");
    let [report, component] = ["report.txt", "plugin.wasm"].map(|name| own.join(name));
    let library = format!(
        "_interpreter.cpython-{}-wasm32-wasi.so",
        GUEST.replace('.', "")
    );
    let module = wat::parse_str(include_str!("python.wat")).cannot("assemble a library")?;
    (empty(&own).and_then(|()| fs::write(own.join(library), module)))
        .and_then(|()| fs::create_dir_all(own.join("lib/site-packages")))
        .cannot(format_args!("write to {}", own.display()))?;

    let mut command = isolated(tools, &python);
    command.args(["-c", "import componentize_py; componentize_py.script()"]);
    // The default, `wit`, is also the name of a package that a plugin might use.
    command.args(["--bindings-module", "wit_world"]);
    command.args(["--quiet", "--world", "plugin", "--wit-path"]);
    command.arg(tools.wit()).arg("componentize");
    // The SDK knows these by their order.
    for folder in [&tools.source, &packages, &own] {
        command.arg("--python-path").arg(folder);
    }
    command.args(["--stub-wasi", "upcaster_sdk._guest.exports", "--output"]);
    // Given no empty environment, it would add the packages of whichever is active.
    command.env("VIRTUAL_ENV", &own).env("RUST_BACKTRACE", "0");
    let ran = tools.run("compiling with componentize-py", command.arg(&component));
    match fs::read_to_string(report) {
        Ok(output) => Err(ErrorKind::Build {
            problem: "plugin.py cannot be imported".into(),
            output: output.trim_end().into(),
        }
        .into()),
        Err(_) => ran.and_then(|()| tools.read(&component).map(Compiled::Component)),
    }
}

/// The interpreter of an environment that has componentize-py.
fn toolchain(tools: &Tools) -> Result<PathBuf> {
    let name = format!("componentize-py-{COMPONENTIZE_PY}");
    let folder = tools.installed(&name, |folder| {
        let doing = format!("installing {name}");
        let mut create = isolated(tools, &host_python(tools)?);
        tools.run(&doing, create.args(["-m", "venv"]).arg(folder))?;
        let mut install = pip_install(tools, &folder.join("bin/python"));
        tools.run(
            &doing,
            install.arg(format!("componentize-py=={COMPONENTIZE_PY}")),
        )
    })?;
    Ok(folder.join("bin/python"))
}

fn host_python(tools: &Tools) -> Result<PathBuf> {
    let own = PathBuf::from("python3");
    let check = "import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 9))";
    if tools
        .ask(isolated(tools, &own).args(["-c", check]))
        .is_some()
    {
        return Ok(own);
    }
    let missing = "Python 3.9 or later is needed, as `python3` and with its `venv` module; \
                   install it (on Debian, `apt install python3-venv`)";
    let (name, package) = (format!("python-{GUEST}"), format!("python={GUEST}"));
    Ok(tools.conda(&name, &[&package], missing)?.join(own))
}

/// The folder of the plugin's packages, which are installed anew when their list has changed.
fn packages(tools: &Tools, python: &Path) -> Result<PathBuf> {
    let [folder, installed] = ["packages", REQUIREMENTS].map(|name| tools.scratch.join(name));
    let read = |file: &Path| found(fs::read(file)).cannot(format_args!("read {}", file.display()));
    let wanted = read(&tools.source.join(REQUIREMENTS))?;
    if wanted.is_some() && wanted == read(&installed)? && folder.is_dir() {
        return Ok(folder);
    }
    let action = format!("install packages in {}", folder.display());
    (found(fs::remove_file(&installed)).and_then(|_| empty(&folder))).cannot(&action)?;
    if let Some(wanted) = wanted {
        let mut install = pip_install(tools, python);
        install.args(["--platform=any", "--implementation=py", "--abi=none"]);
        install.args(["--python-version", GUEST, "--no-compile", "--target"]);
        install.arg(&folder).args(["--requirement", REQUIREMENTS]);
        let doing = format!("installing {REQUIREMENTS}");
        tools.run(&doing, &mut install).map_err(only_pure)?;
        fs::write(installed, wanted).cannot(action)?;
    }
    Ok(folder)
}

/// To pip, a package with native code just has no version that fits.
fn only_pure(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Build { output, .. } => ErrorKind::Build {
            problem: format!(
                "pip cannot install {REQUIREMENTS}; check each name and version, and that each \
                 package has a pure Python wheel (`py3-none-any`), since native code cannot run \
                 in a step"
            ),
            output: output.clone(),
        }
        .into(),
        _ => error,
    }
}

fn pip_install(tools: &Tools, python: &Path) -> Command {
    let mut pip = isolated(tools, python);
    pip.args(["-m", "pip", "install", "--quiet", "--only-binary=:all:"]);
    pip.args(["--disable-pip-version-check", "--no-input", "--no-user"]);
    pip
}

/// A Python that imports nothing from the plugin's folder or the user's.
fn isolated(tools: &Tools, python: &Path) -> Command {
    let mut command = tools.command(python);
    command.arg("-I");
    command
}

fn empty(folder: &Path) -> std::io::Result<()> {
    found(fs::remove_dir_all(folder)).and_then(|_| fs::create_dir(folder))
}
