//! What a declarative step is given, and what it says that it did.

/// One record.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// Its path within a folder, which tells its format. Any other record is JSON.
    pub path: Option<&'a str>,
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    /// The new record has been appended to the output.
    Changed,
    /// There was nothing in it to change.
    Untouched,
    /// Its idempotency check holds.
    Skipped,
}

/// The error fails the record. It names the line, the cause and the remedy.
pub type Edited = Result<Applied, String>;
