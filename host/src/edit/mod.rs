//! Editors that find a span in a document and splice it.

// A link to the Rust SDK's editor, of which the host needs only a part.
#[allow(dead_code, unused_imports)]
pub mod json;
