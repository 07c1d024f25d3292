//! A value of a document, and the ways to read it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::container::{Container, Entries};
use super::error::Error;
use super::path::{Key, Path};
use super::{escape, print, read, scan, words, write};

/// The six kinds of JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `null`
    Null,
    /// `true` or `false`
    Bool,
    /// A number of any size and precision
    Number,
    /// `"..."`
    String,
    /// `[...]`
    Array,
    /// `{...}`
    Object,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Null => "null",
            Kind::Bool => "a boolean",
            Kind::Number => "a number",
            Kind::String => "a string",
            Kind::Array => "an array",
            Kind::Object => "an object",
        })
    }
}

#[derive(Clone)]
pub(super) enum Buffer<'a> {
    /// Parsed text, which is written back as it is.
    Source(&'a [u8]),
    /// Text that a step made, which is laid out to suit the place where it ends up.
    Made(Rc<[u8]>),
    /// Such a text of up to eight bytes, as most numbers are.
    Short([u8; 8]),
}

/// A span of valid JSON.
#[derive(Clone)]
pub(super) struct Text<'a> {
    pub buffer: Buffer<'a>,
    pub span: Range<usize>,
}

impl Text<'_> {
    #[inline(always)]
    pub fn buffer(&self) -> &[u8] {
        match &self.buffer {
            Buffer::Source(bytes) => bytes,
            Buffer::Made(bytes) => bytes,
            Buffer::Short(bytes) => bytes,
        }
    }

    #[inline]
    pub fn with_span(&self, span: Range<usize>) -> Self {
        let buffer = self.buffer.clone();
        Self { buffer, span }
    }

    /// Gives an error about this text its place in the document.
    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        error.in_value(match self.buffer {
            Buffer::Source(source) => Some((source, self.span.start)),
            Buffer::Made(_) | Buffer::Short(_) => None,
        })
    }
}

/// A JSON value that remembers its text.
///
/// An array or object is split into entries when it is first looked into, so what a step does not
/// visit costs no memory. Methods name inner values by a [`Path`].
#[derive(Clone)]
pub struct Value<'a> {
    pub(super) text: Text<'a>,
    pub(super) opened: OnceCell<Box<Container<'a>>>,
}

/// What can be put in a document: anything that serde can write, or a [`Value`], which keeps its
/// bytes.
pub trait IntoValue<'a> {
    /// Fails for what JSON cannot hold, such as NaN and infinity.
    fn into_value(self) -> Result<Value<'a>, Error>;
}

impl<'a> IntoValue<'a> for Value<'a> {
    fn into_value(self) -> Result<Value<'a>, Error> {
        Ok(self)
    }
}

impl<'a, T: Serialize> IntoValue<'a> for T {
    #[inline]
    fn into_value(self) -> Result<Value<'a>, Error> {
        let mut text = Vec::with_capacity(32);
        write::to_sink(&self, &mut text)?;
        Ok(Value::made(&text))
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub(super) fn from_text(text: Text<'a>) -> Self {
        let opened = OnceCell::new();
        Self { text, opened }
    }

    /// Takes valid JSON with no whitespace around it.
    #[inline(always)]
    pub(crate) fn made(text: &[u8]) -> Self {
        Self::from_text(Text {
            buffer: match text.len() {
                ..=8 => Buffer::Short(words::load(text).to_le_bytes()),
                _ => Buffer::Made(text.into()),
            },
            span: 0..text.len(),
        })
    }

    /// Validates a JSON text, and returns its value without the whitespace around it.
    pub fn parse(text: &'a [u8]) -> Result<Self, Error> {
        Ok(Self::from_text(Text {
            buffer: Buffer::Source(text),
            span: scan::whole(text)?,
        }))
    }

    /// Validates and copies a JSON text. Its numbers and strings keep their bytes, but unlike a
    /// [`parse`](Self::parse)d value it takes the layout of the place where it is put.
    pub fn from_json(text: &[u8]) -> Result<Self, Error> {
        Ok(Self::made(&text[scan::whole(text)?]))
    }

    /// A new object with no members.
    pub fn object() -> Self {
        Self::made(b"{}")
    }

    /// A new array with no items.
    pub fn array() -> Self {
        Self::made(b"[]")
    }

    /// The text from before any edit inside the value.
    pub(crate) fn original(&self) -> &[u8] {
        &self.text.buffer()[self.text.span.clone()]
    }

    /// A copy of the value from before any edit inside it, made in constant time.
    pub(crate) fn unopened(&self) -> Self {
        Self::from_text(self.text.clone())
    }

    /// Where the value starts in the text that it came from.
    pub(crate) fn offset(&self) -> usize {
        self.text.span.start
    }

    pub(super) fn edited(&self) -> Option<&Container<'a>> {
        self.opened.get().map(Box::as_ref).filter(|c| c.edited)
    }

    /// Whether it is no container, and lies in none.
    #[inline(always)]
    pub(super) fn is_whole_scalar(&self) -> bool {
        self.offset() == 0 && !self.is_container()
    }

    #[inline(always)]
    fn is_container(&self) -> bool {
        scan::is_bracket(scan::byte(self.text.buffer(), self.offset()))
    }

    #[inline(always)]
    pub(super) fn is_object(&self) -> bool {
        scan::byte(self.text.buffer(), self.offset()) == b'{'
    }

    /// What kind of value this is.
    pub fn kind(&self) -> Kind {
        match scan::byte(self.text.buffer(), self.offset()) {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Bool,
            b'n' => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// The value's JSON text, with any edits.
    #[inline(always)]
    pub fn to_json(&self) -> Result<Cow<'_, [u8]>, Error> {
        match self.edited() {
            None => Ok(self.original().into()),
            Some(_) => self.printed().map(Cow::Owned),
        }
    }

    #[inline(never)]
    fn printed(&self) -> Result<Vec<u8>, Error> {
        let mut text = Vec::with_capacity(self.original().len());
        print::print(self, &mut text)?;
        Ok(text)
    }

    /// Converts the value to any type that serde can read. Floats are correctly rounded.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        read::from_slice(&self.to_json()?, &mut ()).map_err(|error| match self.edited() {
            None => self.text.blame(error),
            Some(_) => self.text.blame(error.in_value(None)),
        })
    }

    /// The text of a string, copied only if it holds an escape.
    pub fn as_str(&self) -> Result<Cow<'_, str>, Error> {
        match self.original() {
            [b'"', inside @ .., b'"'] if inside.contains(&b'\\') => escape::to_string(inside)
                .map(Cow::Owned)
                .map_err(|error| self.text.blame(error)),
            [b'"', inside @ .., b'"'] => Ok(escape::to_lossy(inside, false)),
            _ => Err(self.is_not(Kind::String)),
        }
    }

    #[cold]
    pub(super) fn is_not(&self, wanted: impl fmt::Display) -> Error {
        let found = self.kind();
        let error = Error::new(format_args!("expected {wanted}, found {found}"));
        self.text.blame(error)
    }

    /// Opens an array or object; `None` for other values.
    #[inline(always)]
    pub(super) fn container(&self) -> Result<Option<&Container<'a>>, Error> {
        if self.opened.get().is_none() {
            self.open()?;
        }
        Ok(self.opened.get().map(Box::as_ref))
    }

    #[inline(never)]
    fn open(&self) -> Result<(), Error> {
        if self.is_container() {
            let container = Container::open(self.text.buffer(), self.text.span.clone());
            let _ = self.opened.set(container.map_err(|e| e.in_value(None))?);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn position(&self, key: Key<'_>) -> Result<Option<usize>, Error> {
        let Some(container) = self.container()? else {
            return Ok(None);
        };
        container
            .position(self.text.buffer(), key)
            .map_err(|error| self.text.blame(error))
    }

    /// Follows `path` as far as it exists, and also returns how many keys that was.
    #[inline(always)]
    pub(super) fn nearest(&self, path: &impl Path) -> Result<(&Self, usize), Error> {
        let mut value = self;
        for level in 0..path.depth() {
            let position = value.position(path.key(level));
            let position = position.map_err(|error| error.under_path(path, level))?;
            match position.and_then(|position| value.opened.get()?.get(position)) {
                Some(child) => value = child.value(&value.text),
                None => return Ok((value, level)),
            }
        }
        Ok((value, path.depth()))
    }

    /// Says why this value, found at `level` of `path`, has no entry for the next key.
    #[cold]
    pub(super) fn lacks(&self, path: &dyn Path, level: usize) -> Error {
        let cause = match (self.kind(), path.key(level), self.opened.get()) {
            (Kind::Object, Key::Name(name), _) => format!("no member {name:?} in the object"),
            (Kind::Array, Key::Index(index), Some(items)) => {
                format!("no item {index} in the array of {}", items.len())
            }
            (Kind::Array, Key::Name(name), Some(items)) => {
                format!("no item {name:?} in the array of {}", items.len())
            }
            (_, Key::Name(_), _) => return self.is_not(Kind::Object).under_path(path, level),
            (_, Key::Index(_), _) => return self.is_not(Kind::Array).under_path(path, level),
        };
        self.text.blame(Error::new(cause)).under_path(path, level)
    }

    /// The value at `path`, if there is one.
    pub fn find(&self, path: impl Path) -> Result<Option<&Self>, Error> {
        let (value, depth) = self.nearest(&path)?;
        Ok((depth == path.depth()).then_some(value))
    }

    /// The value at `path`, which must exist.
    pub fn at(&self, path: impl Path) -> Result<&Self, Error> {
        match self.nearest(&path)? {
            (value, depth) if depth == path.depth() => Ok(value),
            (value, depth) => Err(value.lacks(&path, depth)),
        }
    }

    /// Whether there is a value at `path`.
    pub fn has(&self, path: impl Path) -> Result<bool, Error> {
        Ok(self.nearest(&path)?.1 == path.depth())
    }

    /// Reads the value at `path`, which must exist.
    pub fn get<T: DeserializeOwned>(&self, path: impl Path) -> Result<T, Error> {
        let value = self.at(&path)?.read();
        value.map_err(|error| error.under_path(&path, path.depth()))
    }

    /// Reads the value at `path`, if there is one.
    pub fn get_opt<T: DeserializeOwned>(&self, path: impl Path) -> Result<Option<T>, Error> {
        let value = self.find(&path)?.map(Self::read).transpose();
        value.map_err(|error| error.under_path(&path, path.depth()))
    }

    /// The number of members or items.
    pub fn len(&self) -> Result<usize, Error> {
        let len = self.container()?.map(Container::len);
        len.ok_or_else(|| self.is_not("an array or an object"))
    }

    /// Whether an array or object has no entries.
    pub fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.len()? == 0)
    }

    /// The names and values of an object, in order.
    pub fn members(&self) -> Result<impl Iterator<Item = (Cow<'_, str>, &Self)>, Error> {
        let Some(Entries::Members(members)) = self.container()?.map(|c| &c.entries) else {
            return Err(self.is_not(Kind::Object));
        };
        let text = self.text.buffer();
        Ok(members
            .iter()
            .map(move |member| (member.name(text), member.entry.value(&self.text))))
    }

    /// The items of an array, in order.
    pub fn items(&self) -> Result<impl Iterator<Item = &Self>, Error> {
        let Some(Entries::Items(items)) = self.container()?.map(|c| &c.entries) else {
            return Err(self.is_not(Kind::Array));
        };
        Ok(items.iter().map(|entry| entry.value(&self.text)))
    }
}

/// `null`, so that [`std::mem::take`] can move a value out of its place.
impl Default for Value<'_> {
    fn default() -> Self {
        Self::made(b"null")
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_json() {
            Ok(text) => f.write_str(&String::from_utf8_lossy(&text)),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}
