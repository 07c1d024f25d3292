//! Editors that find a span in a document and splice it.
//!
//! Each format's reader turns a [`file::File`] into the same [`tree`]. A [`key::Key`] leads to
//! [`place`]s in it, and an [`editor::Editor`] changes those and checks the result.

pub mod editor;
mod entries;
pub mod file;
pub mod format;
// A link to the Rust SDK's editor, of which the host needs only a part.
#[allow(dead_code, unused_imports)]
pub mod json;
mod jsonc;
pub mod key;
pub mod literal;
pub mod place;
pub mod probe;
mod properties;
mod relocate;
pub mod splice;
mod toml;
pub mod tree;
mod values;
pub mod xml;
mod yaml;
