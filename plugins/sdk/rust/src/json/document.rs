//! A whole JSON text.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};

use super::container::Container;
use super::error::Error;
use super::layout::Layout;
use super::value::{Buffer, Text, Value};
use super::{print, scan};

/// A JSON text under edit. It dereferences to its root [`Value`], which has the methods.
#[derive(Clone)]
pub struct Document<'a> {
    source: &'a [u8],
    /// Where the root is in `source`, between any byte order mark and whitespace.
    span: Range<usize>,
    root: Value<'a>,
    touched: bool,
    indent: Option<&'a str>,
}

impl<'a> Document<'a> {
    /// Validates `source`, and splits its top level in the same pass.
    #[inline(always)]
    pub fn parse(source: &'a [u8]) -> Result<Self, Error> {
        let start = scan::start(source);
        let root = match scan::byte(source, start) {
            b'{' | b'[' => Self::open_root(source, start).map_err(|e| e.in_lines_of(source))?,
            _ => Value::parse(source)?,
        };
        Ok(Self {
            source,
            span: root.text.span.clone(),
            root,
            touched: false,
            indent: None,
        })
    }

    #[inline(always)]
    fn open_root(source: &'a [u8], start: usize) -> Result<Value<'a>, Error> {
        let container = Container::open(source, start..source.len())?;
        scan::finish(source, container.end())?;
        Ok(Value {
            text: Text {
                buffer: Buffer::Source(source),
                span: start..container.end(),
            },
            opened: container.into(),
        })
    }

    /// Lays the whole document out afresh when it is written: one entry on each line, indented by
    /// `unit`, which is spaces or tabs. For after values have moved to other depths. Numbers,
    /// strings and the kind of line end stay as they are.
    pub fn reindent(&mut self, unit: &'a str) -> Result<(), Error> {
        if !unit.bytes().all(|byte| byte == b' ' || byte == b'\t') {
            return Err(Error::new(format_args!(
                "cannot indent with {unit:?}: use spaces or tabs"
            )));
        }
        self.touched = true;
        self.indent = Some(unit);
        Ok(())
    }

    /// Appends the text to `out`. After an error `out` is as it was.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        let len = out.len();
        print::put_gap(&self.source[..self.span.start], out);
        let written = match self.indent {
            None => print::print(&self.root, out),
            Some(unit) => self.write_indented(unit, out),
        };
        written.inspect_err(|_| out.truncate(len))?;
        print::put_gap(&self.source[self.span.end..], out);
        Ok(())
    }

    #[inline(never)]
    fn write_indented(&self, unit: &str, out: &mut Vec<u8>) -> Result<(), Error> {
        let line_break: &[u8] = match memchr::memchr(b'\n', self.source) {
            Some(feed) if self.source[..feed].ends_with(b"\r") => b"\r\n",
            _ => b"\n",
        };
        Layout::indented(line_break, unit.as_bytes()).apply(&self.root.to_json()?, out);
        Ok(())
    }

    /// The text, with any edits.
    #[inline(always)]
    pub fn to_vec(&self) -> Result<Vec<u8>, Error> {
        let mut text = Vec::with_capacity(self.source.len() + self.source.len() / 8 + 64);
        self.write(&mut text)?;
        Ok(text)
    }

    /// The text if it differs from what was parsed.
    #[inline(always)]
    pub fn changes(&self) -> Result<Option<Vec<u8>>, Error> {
        if !self.touched {
            return Ok(None);
        }
        Ok(Some(self.to_vec()?).filter(|text| text != self.source))
    }
}

impl<'a> Deref for Document<'a> {
    type Target = Value<'a>;

    fn deref(&self) -> &Value<'a> {
        &self.root
    }
}

impl DerefMut for Document<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.touched = true;
        &mut self.root
    }
}

impl fmt::Debug for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}
