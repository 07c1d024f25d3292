//! Clang and wasm-ld, with no C library.

use std::fs;
use std::path::{Path, PathBuf};

use include_dir::include_dir;

use super::{Compiled, Language};
use crate::author::tools::Tools;
use crate::error::{Cannot, Result};

pub const C: Language = Language {
    name: "c",
    entry: "plugin.c",
    kit: &include_dir!("$CARGO_MANIFEST_DIR/kits/c"),
    ignored: "",
    compile,
};

const CLANG: &str = "clang-19";
const PINNED: &str = "19.1.7";
const TARGET: &str = "--target=wasm32-unknown-unknown";

/// The author's own flags, in the file where editors look for them.
const OWN_FLAGS: &str = "compile_flags.txt";

const FLAGS: &[&str] = &[
    TARGET,
    "-O2",
    "-mbulk-memory",
    "-nostdlib",
    "-nostdlibinc",
    // `upcaster.h` has a handler for each of these.
    "-fsanitize=null,array-bounds,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
    // With the stack first, overflowing it traps, and does not overwrite the data.
    "-Wl,--no-entry,--stack-first,-z,stack-size=1048576,--strip-debug",
];

/// Each leads to `upcaster.h`, so that a library compiles if it needs no more than that has.
const HEADERS: [&str; 5] = ["assert.h", "stdio.h", "stdlib.h", "string.h", "time.h"];

fn compile(tools: &Tools) -> Result<Compiled> {
    let mut clang = tools.command(toolchain(tools)?);
    let headers = tools.scratch.join("include");
    let write = |name| fs::write(headers.join(name), "#include \"../../../upcaster.h\"\n");
    (fs::create_dir_all(&headers).and_then(|()| HEADERS.into_iter().try_for_each(write)))
        .cannot(format_args!("write to {}", headers.display()))?;
    // Relative paths keep the builder's folders out of `__FILE__`.
    let headers = headers.trim_prefix(&tools.source);
    clang.args(FLAGS).arg("-I").arg(headers);
    if tools.source.join(OWN_FLAGS).is_file() {
        clang.arg(format!("@{OWN_FLAGS}"));
    }
    let module = tools.scratch.join("c.wasm");
    clang.arg("-o").arg(&module).args(sources(&tools.source)?);
    tools.run("compiling with clang", &mut clang)?;
    tools.read(&module).map(Compiled::Module)
}

fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = || format!("list {}", folder.display());
    let mut sources = Vec::new();
    for entry in folder.read_dir().cannot(listing())? {
        let name = entry.cannot(listing())?.file_name();
        let bytes = name.as_encoded_bytes();
        if bytes.ends_with(b".c") && !bytes.starts_with(b".") {
            sources.push(Path::new(".").join(name));
        }
    }
    sources.sort();
    Ok(sources)
}

fn toolchain(tools: &Tools) -> Result<PathBuf> {
    let linker = tools.ask(
        tools
            .command(CLANG)
            .args([TARGET, "-print-prog-name=wasm-ld"]),
    );
    if linker.is_some_and(|linker| tools.ask(tools.command(linker).arg("--version")).is_some()) {
        return Ok(CLANG.into());
    }
    let missing = "clang-19 and wasm-ld are needed; install the packages clang-19 and lld-19";
    let packages = [format!("{CLANG}={PINNED}"), format!("lld={PINNED}")];
    let programs = tools.conda(
        &format!("clang-{PINNED}"),
        &[&packages[0], &packages[1]],
        missing,
    )?;
    Ok(programs.join(CLANG))
}
