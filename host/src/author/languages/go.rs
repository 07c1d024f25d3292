//! The Go toolchain, for `wasip1`, with `go.wat` in place of WASI.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::include_dir;
use serde_json::{Map, json};

use super::{Compiled, Language};
use crate::author::tools::Tools;
use crate::error::{Cannot, Error, Result};

pub const GO: Language = Language {
    name: "go",
    entry: "go.mod",
    kit: &include_dir!("$CARGO_MANIFEST_DIR/kits/go"),
    ignored: "",
    compile,
};

/// The patches and the adapter are for this release of the standard library.
const RELEASE: &str = "1.26";
const PINNED: &str = "1.26.3";

fn compile(tools: &Tools) -> Result<Compiled> {
    let (program, root) = toolchain(tools)?;
    let module = tools.scratch.join("go.wasm");
    let mut build = go(tools, &program);
    build.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    build.args(["build", "-buildmode=c-shared", "-buildvcs=false"]);
    build.args(["-trimpath", "-ldflags=-s", "-overlay"]);
    build.arg(overlay(tools, &root)?).arg("-o").arg(&module);
    tools.run("compiling with go", &mut build)?;
    let mut module = tools.read(&module)?;
    put_off_start(&mut module);
    let adapter = include_str!("go.wat");
    Ok(Compiled::Adapted { module, adapter })
}

fn go(tools: &Tools, program: &Path) -> Command {
    let mut go = tools.command(program);
    // A toolchain that Go downloads for itself lies in the module cache, and cannot be overlaid.
    go.env("GOTOOLCHAIN", "local").env_remove("GOROOT");
    go
}

/// The `go` program, and its `GOROOT`.
fn toolchain(tools: &Tools) -> Result<(PathBuf, PathBuf)> {
    let suitable = |program: PathBuf| {
        let settings = tools.ask(go(tools, &program).args(["env", "GOVERSION", "GOROOT"]))?;
        let (version, root) = settings.split_once('\n')?;
        (version.starts_with(&format!("go{RELEASE}."))).then(|| (program, root.into()))
    };
    if let Some(own) = suitable("go".into()) {
        return Ok(own);
    }
    let missing = format!("Go {RELEASE} is needed; install it from https://go.dev/dl");
    let package = format!("go-nocgo={PINNED}");
    let programs = tools.conda(&format!("go-{PINNED}"), &[&package], &missing)?;
    suitable(programs.join("go")).ok_or_else(|| {
        let programs = programs.display();
        Error::usage(format!("`go env` fails in {programs}; run it to see why"))
    })
}

/// Makes the standard library refuse the clock and the default generators. The adapter cannot:
/// the collector reads the same clock, and `math/rand` shares its generator with maps.
fn overlay(tools: &Tools, root: &Path) -> Result<PathBuf> {
    let refuse = |what: &str| {
        format!(
            "panic(\"a step has no {what}; pass the value in the run's `parameters`, \
             or derive it from the key in its `context`\")"
        )
    };
    let (no_clock, no_dice) = (refuse("clock"), refuse("randomness"));
    let now = "func Now() Time {";
    let entropy = "func RandomGet(b []byte) error {";
    let generator = "//go:linkname runtime_rand runtime.rand\nfunc runtime_rand() uint64";
    let no_generator = format!("\nfunc runtime_rand() uint64 {{ {no_dice} }}");
    let patches = [
        ("time/time.go", now, format!("{now} {no_clock}")),
        (
            "syscall/fs_wasip1.go",
            entropy,
            format!("{entropy} {no_dice}"),
        ),
        ("math/rand/rand.go", generator, no_generator.clone()),
        ("math/rand/v2/rand.go", generator, no_generator),
        // Logging is printing, and should not fail for want of a timestamp.
        ("log/log.go", "time.Now()", "time.Time{}".into()),
        ("log/slog/logger.go", "time.Now()", "time.Time{}".into()),
    ];
    let write = |name: &str, text: String| {
        let file = tools.scratch.join(name);
        (fs::write(&file, text).cannot(format_args!("write {}", file.display()))).map(|()| file)
    };
    let mut replacements = Map::new();
    for (name, old, new) in patches {
        let original = root.join("src").join(name);
        let shown = original.display().to_string();
        let text = fs::read_to_string(&original).cannot(format_args!("read {shown}"))?;
        if !text.contains(old) {
            return Err(Error::usage(format!(
                "{shown} is not as it is in Go {PINNED}; build with that version"
            )));
        }
        let patched = write(&name.replace('/', "-"), text.replace(old, &new))?;
        replacements.insert(shown, patched.to_string_lossy().into());
    }
    write(
        "overlay.json",
        json!({ "Replace": replacements }).to_string(),
    )
}

/// An export named `_initialize` would run on instantiation, before the host has the crash note.
fn put_off_start(module: &mut [u8]) {
    let mut payloads = wasmparser::Parser::new(0).parse_all(module).flatten();
    let place = payloads.find_map(|payload| match payload {
        wasmparser::Payload::ExportSection(exports) => (exports.into_iter_with_offsets().flatten())
            .find_map(|(place, export)| (export.name == "_initialize").then_some(place)),
        _ => None,
    });
    drop(payloads);
    if let Some(place) = place {
        // After the name's length, which stays the same.
        module[place as usize + 1..][..11].copy_from_slice(b"start_later");
    }
}
