//! How a step fails.

use std::fmt;

/// What a step returns.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a step failed a record.
///
/// `?` and `.into()` make one from anything that implements `Display`, strings included. That is
/// why it cannot implement `Display` itself.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    /// The text that the run's report shows.
    pub fn into_message(self) -> String {
        self.0
    }
}

impl<E: fmt::Display> From<E> for Error {
    #[cold]
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
