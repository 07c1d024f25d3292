//! One recipe for each language. Its starting files, SDK included, are in `host/kits/`.

mod c;
mod go;
mod js;
mod python;
mod rust;

use include_dir::Dir;

use super::tools::Tools;
use crate::error::Result;

pub struct Language {
    /// As `--lang` takes it.
    pub name: &'static str,
    /// The file that shows a folder to be a plugin in this language.
    pub entry: &'static str,
    pub kit: &'static Dir<'static>,
    /// Lines for the new plugin's `.gitignore`.
    pub ignored: &'static str,
    pub compile: fn(&Tools) -> Result<Compiled>,
}

pub enum Compiled {
    Component(Vec<u8>),
    /// A core module that imports nothing, and exports the contract by the canonical ABI.
    Module(Vec<u8>),
    /// A core module for WASI preview 1, and the text of one that stands in for that and exports
    /// the contract and `crash-note`.
    Adapted {
        module: Vec<u8>,
        adapter: &'static str,
    },
}

#[rustfmt::skip]
pub static LANGUAGES: &[Language] = &[
    rust::RUST,
    python::PYTHON,
    js::JS,
    js::TS,
    go::GO,
    c::C,
];
