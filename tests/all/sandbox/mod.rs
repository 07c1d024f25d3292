//! Every record gets the result that a fresh instance would give it alone.
//!
//! Most of these tests run one guest on both paths and compare. `UPCASTER_FUZZ=long` multiplies
//! the generated cases, and `UPCASTER_SEED` picks other ones.

mod abi;
mod cache;
mod compare;
mod compiled;
mod effort;
mod fallback;
mod generated;
mod guest;
mod limits;
mod state;
mod threads;
mod wasi;
mod writes;
