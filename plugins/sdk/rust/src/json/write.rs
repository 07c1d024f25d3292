//! A serde serializer for compact JSON. Unlike serde_json's it refuses NaN and infinity instead of
//! writing `null`.

use std::fmt::NumBuffer;
use std::num::NonZeroU64;

use serde::Serialize;
use serde::ser;

use super::error::Error;
use super::{scan, words};

/// With some features, serde_json's own types write themselves as structs with such a name, whose
/// one field is JSON text.
const VERBATIM: &str = "$serde_json::private::";

/// Up to this length, a string is copied a word at a time.
const SHORT_STRING: usize = 48;

/// Where the text goes.
pub(crate) trait Sink {
    fn put(&mut self, bytes: &[u8]);

    /// Puts the low `len` bytes of a little-endian word, whose other bytes are zero.
    fn put_word(&mut self, word: u64, len: usize);

    /// Puts a string, quoted and escaped.
    #[inline(always)]
    fn put_string(&mut self, text: &str)
    where
        Self: Sized,
    {
        string(text, self);
    }

    /// How many bytes have been put.
    fn offset(&self) -> usize;

    /// A member with this name comes next.
    #[inline(always)]
    fn member(&mut self, _name: &[u8], _is_first: bool) {}

    /// The struct that starts at this offset left out a field, by `skip_serializing_if`.
    fn omitted(&mut self, _object: usize, _name: &'static str) {}
}

impl Sink for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn put_word(&mut self, word: u64, len: usize) {
        let end = self.len() + len;
        self.extend_from_slice(&word.to_le_bytes());
        self.truncate(end);
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.len()
    }
}

#[inline]
pub(crate) fn to_sink<T: Serialize + ?Sized>(value: &T, sink: &mut impl Sink) -> Result<(), Error> {
    value.serialize(Writer(sink))
}

pub(crate) fn string(text: &str, sink: &mut impl Sink) {
    let mut rest = text.as_bytes();
    sink.put(b"\"");
    while rest.len() <= SHORT_STRING {
        let word = words::load(rest);
        match words::first_special::<false>(word) {
            8 => sink.put_word(word, 8),
            // The padding has been reached, and the closing quote takes its place.
            len if len == rest.len() => return sink.put_word(word | 0x22 << (8 * len), len + 1),
            _ => break,
        }
        rest = &rest[8..];
    }
    rest_of_string(rest, sink);
}

#[inline(never)]
fn rest_of_string(mut rest: &[u8], sink: &mut impl Sink) {
    loop {
        let (plain, special) = rest.split_at(scan::plain_run::<false>(rest, 0));
        sink.put(plain);
        let [byte, after @ ..] = special else {
            return sink.put(b"\"");
        };
        escape(*byte, sink);
        rest = after;
    }
}

#[cold]
fn escape(byte: u8, sink: &mut impl Sink) {
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    match byte {
        b'"' | b'\\' => sink.put(&[b'\\', byte]),
        0x08 => sink.put(b"\\b"),
        0x0C => sink.put(b"\\f"),
        b'\n' => sink.put(b"\\n"),
        b'\r' => sink.put(b"\\r"),
        b'\t' => sink.put(b"\\t"),
        _ => sink.put(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
    }
}

/// The text of a number such as a price: below 10,000, and with up to three decimals, all of which
/// fits a word. No shorter text can mean the same `f64`, which tells 15 digits apart.
#[inline(never)]
fn short_decimal(value: f64) -> Option<NonZeroU64> {
    let thousandths = (value * 1000.0 + 0.5) as u32;
    if thousandths >= 10_000_000 || (f64::from(thousandths) / 1000.0).to_bits() != value.to_bits() {
        return None;
    }
    let [whole, decimals] = [thousandths / 1000, thousandths % 1000].map(words::four_digits);
    let text = whole | (decimals & !0xff | u64::from(b'.')) << 32;
    // Zeros go from both ends, short of the digits beside the point.
    let values = text ^ words::ZEROS;
    let leading = values.trailing_zeros().min(24) & !7;
    let trailing = values.leading_zeros().min(16) & !7;
    NonZeroU64::new(text << trailing >> trailing >> leading)
}

#[inline(never)]
fn format_float<F: Serialize + Into<f64> + Copy>(
    value: F,
    buffer: &mut [u8; 32],
) -> Result<&[u8], Error> {
    if !value.into().is_finite() {
        let value = value.into();
        return Err(Error::new(format_args!("JSON has no number for {value}")));
    }
    let mut free = &mut buffer[..];
    serde_json::to_writer(&mut free, &value).map_err(Error::new)?;
    let unused = free.len();
    Ok(&buffer[..buffer.len() - unused])
}

struct Writer<'s, S>(&'s mut S);

impl<'s, S: Sink> Writer<'s, S> {
    #[inline(always)]
    fn put(self, text: &[u8]) -> Result<(), Error> {
        self.0.put(text);
        Ok(())
    }

    /// Takes one of up to four digits.
    #[inline(always)]
    fn small_integer(self, small: i32) -> Result<(), Error> {
        if small < 0 {
            self.0.put(b"-");
        }
        // The length does not wait for the digits, so that the processor can go on meanwhile.
        let magnitude = small.unsigned_abs();
        let len = 1 + [10, 100, 1000]
            .map(|least| usize::from(magnitude >= least))
            .iter()
            .sum::<usize>();
        self.0
            .put_word(words::four_digits(magnitude) >> (32 - 8 * len), len);
        Ok(())
    }

    /// The shortest text that reads back as the same float.
    #[inline(always)]
    fn float<F: Serialize + Into<f64> + Copy>(self, value: F) -> Result<(), Error> {
        self.put(format_float(value, &mut [0; 32])?)
    }

    #[inline(always)]
    fn open(self, open: &[u8], close: &'static [u8]) -> Result<Compound<'s, S>, Error> {
        let start = self.0.offset();
        self.0.put(open);
        Ok(Compound {
            sink: self.0,
            start,
            close,
            count: 0,
        })
    }

    /// Writes `{"variant":`.
    fn variant(self, variant: &str) -> Self {
        self.0.put(b"{");
        self.0.put_string(variant);
        self.0.put(b":");
        self
    }
}

macro_rules! integers {
    ($($method:ident $type:ty)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<(), Error> {
            match value.try_into() {
                Ok(small @ -9999..=9999) => self.small_integer(small),
                _ => self.put(value.format_into(&mut NumBuffer::new()).as_bytes()),
            }
        }
    )*};
}

impl<'s, S: Sink> ser::Serializer for Writer<'s, S> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'s, S>;
    type SerializeTuple = Compound<'s, S>;
    type SerializeTupleStruct = Compound<'s, S>;
    type SerializeTupleVariant = Compound<'s, S>;
    type SerializeMap = Compound<'s, S>;
    type SerializeStruct = Compound<'s, S>;
    type SerializeStructVariant = Compound<'s, S>;

    integers! {
        serialize_i8 i8 serialize_i16 i16 serialize_i32 i32 serialize_i64 i64 serialize_i128 i128
        serialize_u8 u8 serialize_u16 u16 serialize_u32 u32 serialize_u64 u64 serialize_u128 u128
    }

    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        if value {
            self.put(b"true")
        } else {
            self.put(b"false")
        }
    }

    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        self.float(value)
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        let Some(text) = short_decimal(value) else {
            return self.float(value);
        };
        self.0
            .put_word(text.get(), 8 - text.leading_zeros() as usize / 8);
        Ok(())
    }

    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), Error> {
        self.0.put_string(value);
        Ok(())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.put(b"null")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.put(b"null")
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<(), Error> {
        self.put(b"null")
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<(), Error> {
        let writer = self.variant(variant);
        to_sink(value, writer.0)?;
        writer.put(b"}")
    }

    #[inline(always)]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'s, S>, Error> {
        self.open(b"[", b"]")
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Result<Compound<'s, S>, Error> {
        self.open(b"[", b"]")
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Compound<'s, S>, Error> {
        self.open(b"[", b"]")
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound<'s, S>, Error> {
        self.variant(variant).open(b"[", b"]}")
    }

    #[inline(always)]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'s, S>, Error> {
        self.open(b"{", b"}")
    }

    #[inline(always)]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Compound<'s, S>, Error> {
        if name.starts_with(VERBATIM) {
            self.open(b"", b"")
        } else {
            self.open(b"{", b"}")
        }
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound<'s, S>, Error> {
        self.variant(variant).open(b"{", b"}}")
    }
}

struct Compound<'s, S> {
    sink: &'s mut S,
    start: usize,
    close: &'static [u8],
    count: usize,
}

impl<S: Sink> Compound<'_, S> {
    #[inline(always)]
    fn separate(&mut self) {
        if self.count > 0 {
            self.sink.put(b",");
        }
        self.count += 1;
    }

    /// Inlined, so that with a constant name this is a store or two of constants.
    #[inline(always)]
    fn field_name(&mut self, name: &'static str) {
        self.sink.member(name.as_bytes(), self.count == 0);
        let (bytes, len) = (name.as_bytes(), name.len());
        if len > 16 || !words::is_plain(words::ends(bytes)) {
            self.separate();
            self.sink.put_string(name);
            return self.sink.put(b":");
        }
        let before: &[u8] = if self.count == 0 { b"\"" } else { b",\"" };
        self.count += 1;
        // Put together in words. Bytes in memory would be stored one by one and read back.
        let (head, tail) = bytes.split_at(len.min(6));
        let (middle, tail) = tail.split_at(tail.len().saturating_sub(6));
        self.put_both(before, head);
        self.sink.put(middle);
        self.put_both(tail, b"\":");
    }

    /// Puts up to eight bytes.
    #[inline(always)]
    fn put_both(&mut self, first: &[u8], second: &[u8]) {
        let word = words::load(first) | words::load(second) << (8 * first.len());
        self.sink.put_word(word, first.len() + second.len());
    }

    #[inline(always)]
    fn close(self) -> Result<(), Error> {
        Writer(self.sink).put(self.close)
    }
}

macro_rules! arrays {
    ($($trait:ident $method:ident)*) => {$(
        impl<S: Sink> ser::$trait for Compound<'_, S> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                self.separate();
                to_sink(value, self.sink).map_err(|e| e.under(super::Key::Index(self.count - 1)))
            }

            #[inline(always)]
            fn end(self) -> Result<(), Error> {
                self.close()
            }
        }
    )*};
}

arrays! {
    SerializeSeq serialize_element
    SerializeTuple serialize_element
    SerializeTupleStruct serialize_field
    SerializeTupleVariant serialize_field
}

macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl<S: Sink> ser::$trait for Compound<'_, S> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result<(), Error> {
                if name.starts_with(VERBATIM) {
                    return verbatim(value, self.sink);
                }
                self.field_name(name);
                to_sink(value, self.sink).map_err(|error| error.under(super::Key::Name(name)))
            }

            #[inline(always)]
            fn skip_field(&mut self, name: &'static str) -> Result<(), Error> {
                self.sink.omitted(self.start, name);
                Ok(())
            }

            #[inline(always)]
            fn end(self) -> Result<(), Error> {
                self.close()
            }
        }
    )*};
}

structs!(SerializeStruct SerializeStructVariant);

#[cold]
fn verbatim<T: Serialize + ?Sized>(value: &T, sink: &mut impl Sink) -> Result<(), Error> {
    let text = serde_json::to_value(value).map_err(Error::new)?;
    let text = text.as_str().unwrap_or_default().as_bytes();
    // Whatever names it holds, they are the same only if the text is.
    sink.member(text, true);
    Writer(sink).put(&text[scan::whole(text)?])
}

impl<S: Sink> ser::SerializeMap for Compound<'_, S> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.separate();
        let mut text = Vec::with_capacity(32);
        to_sink(key, &mut text)?;
        self.sink.member(&text, self.count == 1);
        match scan::byte(&text, 0) {
            b'"' => self.sink.put(&text),
            b'{' | b'[' | b'n' => {
                return Err(Error::new(
                    "a map's keys must be strings, numbers or booleans",
                ));
            }
            _ => string(&String::from_utf8_lossy(&text), self.sink),
        }
        Writer(self.sink).put(b":")
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        to_sink(value, self.sink)
    }

    fn end(self) -> Result<(), Error> {
        self.close()
    }
}
