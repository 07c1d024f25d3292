//! Every integration test, in one binary, because each link pulls in wasmtime.
//!
//! Run them with `cargo xtask test`, which builds the plugins first.

mod support;
