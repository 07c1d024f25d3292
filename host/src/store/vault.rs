//! A place for originals within a store itself, so that they commit with its records.

use std::io::Write;

use crate::error::Result;

/// Named files that are written and removed within the store's transaction.
///
/// They hold old records, so nobody may read them who may not read the store.
pub trait Vault {
    /// Where it is, for messages.
    fn location(&self) -> String;

    /// Adds bytes to the end of a file, which need not exist yet.
    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()>;

    /// Copies a file out. Returns whether there is one.
    fn fetch(&mut self, name: &str, out: &mut dyn Write) -> Result<bool>;

    /// The name and size of each file.
    fn list(&mut self) -> Result<Vec<(String, u64)>>;

    /// Deletes a file.
    fn remove(&mut self, name: &str) -> Result<()>;
}
