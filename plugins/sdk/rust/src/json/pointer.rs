//! JSON Pointers (RFC 6901).

use std::fmt;

use super::error::Error;
use super::path::{Key, Path};

/// The place of a value in a document, such as `/cells/0/source`. The empty pointer is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pointer {
    tokens: Vec<String>,
}

impl Pointer {
    /// Reads a pointer, in which `~1` stands for `/` and `~0` for `~`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let Some(tokens) = text.strip_prefix('/') else {
            return Err(Error::new(format_args!(
                "{text:?} is not a JSON Pointer: start it with a slash, as in \"/{text}\""
            )));
        };
        let mut after_tildes = tokens.split('~').skip(1);
        if !after_tildes.all(|rest| rest.starts_with(['0', '1'])) {
            return Err(Error::new(format_args!(
                "{text:?} is not a JSON Pointer: write `~0` for a tilde and `~1` for a slash"
            )));
        }
        let unescape = |token: &str| token.replace("~1", "/").replace("~0", "~");
        Ok(Self {
            tokens: tokens.split('/').map(unescape).collect(),
        })
    }

    /// The names and indexes on the way to the value, unescaped.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }
}

impl Path for Pointer {
    fn depth(&self) -> usize {
        self.tokens.len()
    }

    fn key(&self, level: usize) -> Key<'_> {
        Key::Name(&self.tokens[level])
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tokens
            .iter()
            .try_for_each(|token| Key::Name(token).fmt(f))
    }
}
