//! The editor's one error type.

use std::fmt;

use super::path::{Key, Path};

/// Counting lines costs a pass over the text. A step may ignore a failed lookup for every item of
/// a large array, so beyond this offset such errors give a byte offset instead.
const CHEAP_TO_COUNT: usize = 64 * 1024;

/// What went wrong with a JSON text or an edit, and where.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: String,
    pointer: String,
    place: Place,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Unknown,
    Byte(usize),
    Line { line: usize, column: usize },
}

impl Error {
    #[cold]
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            cause: cause.to_string(),
            pointer: String::new(),
            place: Place::Unknown,
        }))
    }

    #[cold]
    pub(super) fn repeated(name: &str) -> Self {
        Self::new(format_args!(
            "the name {name:?} is ambiguous: remove all but one of its members from the object"
        ))
    }

    /// Records the offset, unless a more precise one is known.
    #[cold]
    pub(super) fn at(mut self, offset: usize) -> Self {
        if let Place::Unknown = self.0.place {
            self.0.place = Place::Byte(offset);
        }
        self
    }

    /// Turns the offset into a line and a column of `text`, both counted from 1.
    #[cold]
    pub(crate) fn in_lines_of(mut self, text: &[u8]) -> Self {
        if let Place::Byte(offset) = self.0.place {
            let before = text.get(..offset).unwrap_or(text);
            let before = before.trim_prefix(super::scan::BOM);
            let line_start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
            let characters = before[line_start..].iter().filter(|&&b| b & 0xC0 != 0x80);
            self.0.place = Place::Line {
                line: memchr::memchr_iter(b'\n', before).count() + 1,
                column: characters.count() + 1,
            };
        }
        self
    }

    /// Places an error about the value at `start` of `source`; `None` if a step made the value.
    #[cold]
    pub(super) fn in_value(mut self, origin: Option<(&[u8], usize)>) -> Self {
        let Some((source, start)) = origin else {
            self.0.place = Place::Unknown;
            return self;
        };
        let offset = match self.0.place {
            Place::Byte(inside) => start + inside,
            _ => start,
        };
        self.0.place = Place::Byte(offset);
        if offset <= CHEAP_TO_COUNT {
            self.in_lines_of(source)
        } else {
            self
        }
    }

    /// Says that the error lies under this key.
    #[cold]
    pub(super) fn under(mut self, key: Key<'_>) -> Self {
        self.0.pointer.insert_str(0, &key.to_string());
        self
    }

    /// Says that the error lies under the first `depth` keys of `path`.
    #[cold]
    pub(super) fn under_path(self, path: &dyn Path, depth: usize) -> Self {
        (0..depth)
            .rev()
            .fold(self, |error, level| error.under(path.key(level)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.pointer.is_empty() {
            write!(f, "{}: ", self.0.pointer)?;
        }
        f.write_str(&self.0.cause)?;
        match self.0.place {
            Place::Unknown => Ok(()),
            Place::Byte(offset) => write!(f, " at byte {offset}"),
            Place::Line { line, column } => write!(f, " at line {line}, column {column}"),
        }
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}
