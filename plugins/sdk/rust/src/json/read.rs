//! A serde deserializer on the editor's scanner. Unlike serde_json's with default features it
//! rounds floats correctly, and it can tell which values a type did not look at.

use std::marker::PhantomData;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};
use serde::forward_to_deserialize_any;

use super::error::Error;
use super::escape;
use super::path::Key;
use super::scan::{self, Next};
use super::words;

/// Hears of values, by their offsets, that the type being read may not have kept.
pub(crate) trait Observer {
    /// The type ignored this value.
    fn skipped(&mut self, _offset: usize) {}

    /// The type took this value without saying what it expected, as serde does when it buffers
    /// for `flatten` and for tagged and untagged enums.
    fn buffered(&mut self, _offset: usize) {}
}

impl Observer for () {}

/// Validates and reads a whole text. An error's place is a byte offset.
#[inline]
pub(crate) fn from_slice<'de, T: Deserialize<'de>>(
    bytes: &'de [u8],
    observer: &mut impl Observer,
) -> Result<T, Error> {
    let text = str::from_utf8(bytes).map_err(|error| scan::invalid_utf8(error.valid_up_to()))?;
    let start = scan::start(bytes);
    let mut reader = Reader {
        text,
        at: start,
        depth: 0,
        observer,
    };
    let value = T::deserialize(&mut reader).map_err(|error| error.at(start))?;
    scan::finish(bytes, reader.at)?;
    Ok(value)
}

struct Reader<'de, 'o, O> {
    text: &'de str,
    /// The first byte of the value to read; afterwards, the byte after it.
    at: usize,
    depth: usize,
    observer: &'o mut O,
}

impl<'de, O: Observer> Reader<'de, '_, O> {
    #[inline(always)]
    fn bytes(&self) -> &'de [u8] {
        self.text.as_bytes()
    }

    #[inline(always)]
    fn peek(&self) -> u8 {
        scan::byte(self.bytes(), self.at)
    }

    fn literal(&mut self, word: &str) -> Result<(), Error> {
        self.at = scan::literal(self.bytes(), self.at, word)?;
        Ok(())
    }

    /// Reads whatever is there. A visitor that wanted something else makes the error.
    #[inline(never)]
    fn any<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        match self.peek() {
            b'"' => self.string(visitor),
            b'{' => self.object(visitor),
            b'[' => self.array(visitor),
            b'-' | b'0'..=b'9' => self.number(visitor),
            b't' => self.literal("true").and_then(|()| visitor.visit_bool(true)),
            b'f' => self
                .literal("false")
                .and_then(|()| visitor.visit_bool(false)),
            b'n' => self.literal("null").and_then(|()| visitor.visit_unit()),
            _ => Err(scan::expected("a value", self.bytes(), self.at)),
        }
    }

    #[inline(always)]
    fn string<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        let (end, escaped) = scan::string(self.bytes(), self.at)?;
        let inside = &self.text[self.at + 1..end - 1];
        self.at = end;
        Quoted { inside, escaped }.visit(visitor)
    }

    fn number_text(&mut self) -> Result<&'de str, Error> {
        let start = self.at;
        self.at = scan::number(self.bytes(), start)?;
        Ok(&self.text[start..self.at])
    }

    /// Reads an integer of up to seven digits, or leaves the position alone.
    #[inline(always)]
    fn small_integer(&mut self) -> Option<i64> {
        let word = words::load(self.bytes().get(self.at..)?);
        let negative = word as u8 == b'-';
        let word = if negative { word >> 8 } else { word };
        let (magnitude, len) = words::leading_number(word);
        let size = len + usize::from(negative);
        if len == 0 || size == 8 {
            return None;
        }
        let (first, after) = (word as u8, (word >> (8 * len)) as u8);
        if after == b'.' || after | 0x20 == b'e' || (first == b'0' && len > 1) {
            return None;
        }
        self.at += size;
        Some(i64::from(magnitude) * if negative { -1 } else { 1 })
    }

    #[inline(always)]
    fn integer<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        match self.small_integer() {
            Some(integer @ 0..) => visitor.visit_u64(integer.unsigned_abs()),
            Some(integer) => visitor.visit_i64(integer),
            None => self.any(visitor),
        }
    }

    #[inline(always)]
    fn double(&mut self) -> Result<f64, Error> {
        // The sign of `-0` would be lost in an integer.
        let sign = if self.peek() == b'-' { -1.0 } else { 1.0 };
        match self.small_integer() {
            Some(integer) => Ok((integer as f64).copysign(sign)),
            None => float(self.number_text()?),
        }
    }

    fn number<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        let text = self.number_text()?;
        if let Ok(integer) = text.parse() {
            visitor.visit_u64(integer)
        } else if let Ok(integer @ ..0) = text.parse() {
            visitor.visit_i64(integer)
        } else {
            visitor.visit_f64(float(text)?)
        }
    }

    #[inline]
    fn array<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        let mut entries = Entries::enter(self, b']')?;
        let value = visitor.visit_seq(&mut entries)?;
        entries.leave().map(|()| value)
    }

    #[inline]
    fn object<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        let mut entries = Entries::enter(self, b'}')?;
        let value = visitor.visit_map(&mut entries)?;
        entries.leave().map(|()| value)
    }
}

fn float<F: std::str::FromStr + Into<f64> + Copy>(text: &str) -> Result<F, Error> {
    let value = text.parse::<F>().ok();
    value.filter(|&f| f.into().is_finite()).ok_or_else(|| {
        let float = std::any::type_name::<F>();
        Error::new(format_args!("the number is too large for {float}"))
    })
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.integer(visitor)
        }
    )*};
}

/// Methods that expect a value starting with `$first`, and otherwise let the visitor decide.
macro_rules! expecting {
    ($(
        $method:ident($($unused:ty),*): $first:pat => |$reader:ident, $visitor:ident| $read:expr;
    )*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* $visitor: V) -> Result<V::Value, Error> {
            let $reader = self;
            match $reader.peek() {
                $first => $read,
                _ => $reader.any($visitor),
            }
        }
    )*};
}

impl<'de, O: Observer> de::Deserializer<'de> for &mut Reader<'de, '_, O> {
    type Error = Error;

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    expecting! {
        deserialize_bool(): b't' => |r, v| r.literal("true").and_then(|()| v.visit_bool(true));
        deserialize_f32(): b'-' | b'0'..=b'9' => |r, v| v.visit_f32(float(r.number_text()?)?);
        deserialize_f64(): b'-' | b'0'..=b'9' => |r, v| v.visit_f64(r.double()?);
        deserialize_i128(): b'-' | b'0'..=b'9' => |r, v| {
            v.visit_i128(r.number_text()?.parse().map_err(|_| Error::new("expected i128"))?)
        };
        deserialize_u128(): b'-' | b'0'..=b'9' => |r, v| {
            v.visit_u128(r.number_text()?.parse().map_err(|_| Error::new("expected u128"))?)
        };
        deserialize_char(): b'"' => |r, v| r.string(v);
        deserialize_str(): b'"' => |r, v| r.string(v);
        deserialize_string(): b'"' => |r, v| r.string(v);
        deserialize_identifier(): b'"' => |r, v| r.string(v);
        deserialize_bytes(): b'"' => |r, v| r.string(v);
        deserialize_byte_buf(): b'"' => |r, v| r.string(v);
        deserialize_unit(): b'n' => |r, v| r.literal("null").and_then(|()| v.visit_unit());
        deserialize_unit_struct(&'static str): b'n' => |r, v| r.deserialize_unit(v);
        deserialize_seq(): b'[' => |r, v| r.array(v);
        deserialize_tuple(usize): b'[' => |r, v| r.array(v);
        deserialize_tuple_struct(&'static str, usize): b'[' => |r, v| r.array(v);
        deserialize_map(): b'{' => |r, v| r.object(v);
        deserialize_struct(&'static str, &'static [&'static str]): b'{' => |r, v| r.object(v);
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.observer.buffered(self.at);
        self.any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.observer.skipped(self.at);
        self.at = scan::value(self.bytes(), self.at, self.depth)?;
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.peek() {
            b'n' => self.literal("null").and_then(|()| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.peek() {
            b'"' => self.string(UnitVariant(visitor)),
            b'{' => {
                let mut entries = Entries::enter(self, b'}')?;
                let variant = de::value::MapAccessDeserializer::new(&mut entries);
                let value = visitor.visit_enum(variant)?;
                entries.leave().map(|()| value)
            }
            _ => self.any(visitor),
        }
    }
}

/// Gives a string to an enum's visitor as the name of a variant.
struct UnitVariant<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for UnitVariant<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.expecting(f)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<V::Value, E> {
        self.0.visit_enum(de::value::StrDeserializer::new(name))
    }

    fn visit_borrowed_str<E: de::Error>(self, name: &'de str) -> Result<V::Value, E> {
        self.0.visit_enum(BorrowedStrDeserializer::new(name))
    }
}

struct Entries<'r, 'de, 'o, O> {
    reader: &'r mut Reader<'de, 'o, O>,
    close: u8,
    next: Next,
    /// For errors: the index of the next item, or the offset of the current member.
    mark: usize,
}

impl<'r, 'de, 'o, O: Observer> Entries<'r, 'de, 'o, O> {
    #[inline(always)]
    fn enter(reader: &'r mut Reader<'de, 'o, O>, close: u8) -> Result<Self, Error> {
        let next = scan::first(reader.bytes(), reader.at, close, reader.depth)?;
        reader.depth += 1;
        Ok(Self {
            reader,
            close,
            next,
            mark: 0,
        })
    }

    #[inline(always)]
    fn leave(self) -> Result<(), Error> {
        match self.next {
            Next::End(end) => {
                self.reader.at = end;
                self.reader.depth -= 1;
                Ok(())
            }
            Next::Entry(at) => Err(Error::new("more entries than the type holds").at(at)),
        }
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<(), Error> {
        self.next = scan::next(self.reader.bytes(), self.reader.at, self.close)?;
        Ok(())
    }
}

#[cold]
fn under_member(error: Error, text: &[u8], member: usize) -> Error {
    match scan::string(text, member) {
        Ok((end, escaped)) => {
            let name = escape::to_lossy(&text[member + 1..end - 1], escaped);
            error.under(Key::Name(&name))
        }
        Err(_) => error,
    }
}

// On the reference, and with the provided methods spelled out, so that all is inlined in the
// visitor and the entries stay in registers. In a sandbox, every write to memory is tracked.
impl<'de, O: Observer> de::SeqAccess<'de> for &mut Entries<'_, 'de, '_, O> {
    type Error = Error;

    #[inline(always)]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        self.next_element_seed(PhantomData)
    }

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Next::Entry(start) = self.next else {
            return Ok(None);
        };
        self.reader.at = start;
        let item = seed.deserialize(&mut *self.reader);
        let item = item.map_err(|error| error.at(start).under(Key::Index(self.mark)))?;
        self.mark += 1;
        self.advance()?;
        Ok(Some(item))
    }
}

impl<'de, O: Observer> de::MapAccess<'de> for &mut Entries<'_, 'de, '_, O> {
    type Error = Error;

    #[inline(always)]
    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>, Error> {
        self.next_key_seed(PhantomData)
    }

    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V, Error> {
        self.next_value_seed(PhantomData)
    }

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Next::Entry(start) = self.next else {
            return Ok(None);
        };
        let name = scan::name(self.reader.bytes(), start)?;
        self.mark = start;
        self.reader.at = name.value;
        let key = seed.deserialize(Quoted {
            inside: &self.reader.text[start + 1..name.end - 1],
            escaped: name.escaped,
        });
        key.map(Some).map_err(|error| error.at(start))
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let start = self.reader.at;
        let value = seed.deserialize(&mut *self.reader);
        let value =
            value.map_err(|error| under_member(error.at(start), self.reader.bytes(), self.mark))?;
        self.advance()?;
        Ok(value)
    }
}

/// A string, or a member's name, which a map may want as a number or a boolean.
struct Quoted<'de> {
    inside: &'de str,
    escaped: bool,
}

impl<'de> Quoted<'de> {
    #[inline(always)]
    fn visit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.escaped {
            visitor.visit_string(escape::to_string(self.inside.as_bytes())?)
        } else {
            visitor.visit_borrowed_str(self.inside)
        }
    }
}

macro_rules! parsed_names {
    ($($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.inside.parse() {
                Ok(value) => visitor.$visit(value),
                Err(_) => self.visit(visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Quoted<'de> {
    type Error = Error;

    parsed_names! {
        deserialize_bool visit_bool
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
        deserialize_i64 visit_i64 deserialize_i128 visit_i128
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32
        deserialize_u64 visit_u64 deserialize_u128 visit_u128
    }

    forward_to_deserialize_any! {
        f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map
        struct ignored_any
    }

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor)
    }

    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.visit(UnitVariant(visitor))
    }
}
