//! JavaScript and TypeScript: esbuild bundles the source, and jco joins it to StarlingMonkey.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::include_dir;

use super::{Compiled, Language};
use crate::author::tools::{Tools, prefer};
use crate::error::{Cannot, Result};

pub const JS: Language = Language {
    name: "js",
    entry: "plugin.js",
    kit: &include_dir!("$CARGO_MANIFEST_DIR/kits/js"),
    ignored: "/node_modules\n",
    compile: |tools| Toolchain::set_up(tools)?.compile(JS.entry),
};

pub const TS: Language = Language {
    name: "ts",
    entry: "plugin.ts",
    kit: &include_dir!("$CARGO_MANIFEST_DIR/kits/ts"),
    ignored: JS.ignored,
    compile: |tools| {
        let toolchain = Toolchain::set_up(tools)?;
        toolchain.check_types()?;
        toolchain.compile(TS.entry)
    },
};

/// The lock pins what jco depends on too, the engine above all. A new lock needs a new name.
const TOOLCHAIN: &str = "jco-1.43.0";
const PACKAGE: &str = include_str!("js/package.json");
const LOCK: &str = include_str!("js/package-lock.json");
const SCRIPTS: [(&str, &str); 2] = [
    ("build.mjs", include_str!("js/build.mjs")),
    ("bindings.mjs", include_str!("js/bindings.mjs")),
];

/// The oldest Node.js that is used, and the one that is installed where there is none.
const OLDEST_NODE: u64 = 26;
const PINNED_NODE: &str = "26.10.0";

/// With one of these, the author's own package manager looks after `node_modules`.
const OTHER_LOCKS: [&str; 3] = ["pnpm-lock.yaml", "yarn.lock", "bun.lock"];

struct Toolchain<'a> {
    node: Node<'a>,
    folder: PathBuf,
}

impl<'a> Toolchain<'a> {
    /// Installs the tools, and the packages that the plugin depends on.
    fn set_up(tools: &'a Tools) -> Result<Self> {
        let node = Node::find(tools)?;
        let folder = tools.installed(TOOLCHAIN, |folder| {
            fs::create_dir(folder)
                .and_then(|()| fs::write(folder.join("package.json"), PACKAGE))
                .and_then(|()| fs::write(folder.join("package-lock.json"), LOCK))
                .cannot(format_args!("write to {}", folder.display()))?;
            let doing = format!("installing {TOOLCHAIN} with npm");
            tools.run(&doing, node.npm("ci")?.current_dir(folder))
        })?;
        let has = |file: &str| tools.source.join(file).exists();
        if has("package.json") && !OTHER_LOCKS.into_iter().any(has) {
            tools.run("installing packages with npm", &mut node.npm("install")?)?;
        }
        Ok(Self { node, folder })
    }

    fn check_types(&self) -> Result<()> {
        let mut tsc = self.node.command("node")?;
        tsc.arg(self.folder.join("node_modules/typescript/bin/tsc"));
        tsc.args([
            "--project",
            "tsconfig.json",
            "--noEmit",
            "--pretty",
            "false",
        ]);
        self.node.tools.run("checking types with tsc", &mut tsc)
    }

    fn compile(&self, entry: &str) -> Result<Compiled> {
        let tools = self.node.tools;
        let [script, out] = ["build.mjs", "plugin.wasm"].map(|name| tools.scratch.join(name));
        for (name, text) in SCRIPTS {
            let file = tools.scratch.join(name);
            fs::write(&file, text).cannot(format_args!("write {}", file.display()))?;
        }
        let mut build = self.node.command("node")?;
        build.arg(script).arg(entry);
        build.args([&self.folder, &tools.scratch, &tools.wit(), &out]);
        tools.run("compiling with esbuild and jco", &mut build)?;
        tools.read(&out).map(Compiled::Component)
    }
}

struct Node<'a> {
    tools: &'a Tools,
    /// The folder of an installed one's programs, unless the machine's own will do.
    programs: Option<PathBuf>,
}

impl<'a> Node<'a> {
    fn find(tools: &'a Tools) -> Result<Self> {
        let version = |program| {
            let answer = tools.ask(tools.command(program).arg("--version"))?;
            semver::Version::parse(answer.trim_start_matches('v')).ok()
        };
        let will_do = version("node").is_some_and(|node| node.major >= OLDEST_NODE);
        let programs = match will_do && version("npm").is_some() {
            true => None,
            false => Some(tools.conda(
                &format!("node-{PINNED_NODE}"),
                &[&format!("nodejs={PINNED_NODE}")],
                &format!(
                    "Node.js {OLDEST_NODE} or later is needed, with npm; install it from nodejs.org"
                ),
            )?),
        };
        Ok(Self { tools, programs })
    }

    fn command(&self, program: &str) -> Result<Command> {
        let folder = self.programs.as_deref();
        let mut command = (self.tools).command(folder.unwrap_or(Path::new("")).join(program));
        folder.map_or(Ok(()), |folder| prefer(&mut command, folder))?;
        Ok(command)
    }

    /// No package's install script runs, and a lock names no registry, so it works behind any mirror.
    fn npm(&self, action: &str) -> Result<Command> {
        let mut npm = self.command("npm")?;
        npm.args([
            action,
            "--ignore-scripts",
            "--omit-lockfile-registry-resolved",
        ]);
        npm.args([
            "--include=dev",
            "--include=optional",
            "--no-audit",
            "--no-fund",
        ]);
        npm.args(["--no-update-notifier", "--loglevel=error", "--logs-max=0"]);
        Ok(npm)
    }
}
