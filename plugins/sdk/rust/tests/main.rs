//! The SDK's tests, in one binary.

mod editing;
mod generate;
mod manifest;
mod plugin;
mod properties;
mod serde_types;
mod splicing;
mod typed;
