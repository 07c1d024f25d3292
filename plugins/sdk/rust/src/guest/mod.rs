//! What only a compiled component needs.

#[cfg(any(target_arch = "wasm32", test))]
mod arena;
#[cfg(any(target_arch = "wasm32", test))]
mod crash_note;
#[cfg(target_arch = "wasm32")]
pub mod exports;

#[cfg(all(target_arch = "wasm32", target_feature = "atomics"))]
compile_error!("upcaster plugins are single-threaded: build without the `atomics` feature");
