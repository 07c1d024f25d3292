//! A JSON editor that keeps every byte it does not touch.
//!
//! A [`Document`] is read and edited through its [`Value`]s. Number text, escapes, member order
//! and whitespace survive, and new members take the layout of their siblings. [`find`],
//! [`set_raw`] and [`one_line`] work on the text directly.
//!
//! Input is strict RFC 8259 in UTF-8, nested at most [`MAX_DEPTH`] deep. A byte order mark and
//! surrounding whitespace are accepted and kept. Names match after unescaping. An object may
//! repeat a name, but looking that name up is an error.

// The host compiles this folder too, so it names nothing outside itself.

mod container;
mod document;
mod edit;
mod error;
mod escape;
mod items;
mod layout;
mod members;
mod path;
mod pointer;
mod print;
pub(crate) mod read;
pub(crate) mod scan;
mod splice;
mod value;
mod walk;
pub(crate) mod words;
pub(crate) mod write;

pub use self::document::Document;
pub use self::error::Error;
pub use self::path::{Key, Path};
pub use self::pointer::Pointer;
pub use self::scan::MAX_DEPTH;
pub use self::splice::{find, one_line, set_raw};
pub use self::value::{IntoValue, Kind, Value};
pub use self::walk::Walker;
