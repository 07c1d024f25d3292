//! Every integration test, in one binary, because each link pulls in wasmtime.
//!
//! Run them with `cargo xtask test`, which builds the plugins first.

mod cli;
mod conformance;
mod declarative;
mod each;
mod engine;
mod faults;
mod field_faults;
mod folders;
mod formats;
mod json_lines;
mod layouts;
mod library;
mod manual;
mod nested;
mod notebooks;
mod postgres;
mod processes;
mod projects;
mod redb_tables;
mod rollback;
mod rows;
mod sandbox;
mod sdk;
mod sql_steps;
mod sqlite;
mod support;
mod versions;
