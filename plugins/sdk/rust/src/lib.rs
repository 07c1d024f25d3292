//! Write upcaster migration steps as plain functions, and list them in one [`plugin!`].
//!
//! ```
//! use upcaster_sdk::{Document, Result, testing::Runner};
//!
//! fn health_to_ratio(player: &mut Document) -> Result<()> {
//!     let health: f64 = player.get("health")?;
//!     player.set("health", health / 100.0)?;
//!     Ok(())
//! }
//!
//! upcaster_sdk::plugin! {
//!     name: "player",
//!     steps: [
//!         document(health_to_ratio) { from: 1, to: 2, summary: "health becomes a ratio" },
//!     ],
//! }
//!
//! let migrated = Runner::new(Plugin).run("health_to_ratio", r#"{"health": 75, "x": 1.50}"#)?;
//! assert_eq!(migrated.text(), r#"{"health": 0.75, "x": 1.50}"#);
//! # Ok::<(), String>(())
//! ```
//!
//! The [`json`] editor also works on its own:
//!
//! ```
//! use upcaster_sdk::Document;
//!
//! let mut order = Document::parse(br#"{"qty": 2, "lines": [{"price": 9.90}]}"#)?;
//! order.rename("qty", "quantity")?;
//! for line in order.at_mut("lines")?.items_mut()? {
//!     line.move_to("price", ["price", "amount"])?;
//! }
//! assert_eq!(
//!     order.to_vec()?,
//!     br#"{"quantity": 2, "lines": [{"price": {"amount": 9.90}}]}"#
//! );
//! # Ok::<(), upcaster_sdk::json::Error>(())
//! ```

#![deny(missing_docs)]

mod call;
mod error;
mod guest;
pub mod json;
mod manifest;
mod outcome;
mod plugin;
mod print;
mod steps;
pub mod testing;

pub use call::{Call, Context, Parameters};
pub use error::{Error, Result};
pub use json::Document;
pub use manifest::Version;
pub use outcome::Outcome;
pub use plugin::Steps;

/// What [`plugin!`] expands to. Not for use by hand.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_arch = "wasm32")]
    pub use crate::guest::exports::{Component, bindings};
    pub use crate::manifest::{Domain, Example, Field, Manifest, Step};
    pub use crate::plugin::{no_such_step, not_a_function};
    pub use crate::print::print_line;
    pub use crate::steps::{bytes, document, plain, typed};
    pub use serde_json::json;
}
