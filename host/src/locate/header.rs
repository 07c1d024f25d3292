//! A version that is an integer inside a binary record.

use crate::error::{Error, Result};
use crate::text::{Count, suggest};
use crate::version::Version;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    offset: usize,
    width: usize,
    signed: bool,
    big_endian: bool,
}

const TYPES: [&str; 14] = [
    "u8", "u16le", "u16be", "u32le", "u32be", "u64le", "u64be", "i8", "i16le", "i16be", "i32le",
    "i32be", "i64le", "i64be",
];

impl Header {
    pub(super) fn new(offset: usize, integer: &str) -> Result<Self> {
        let bits = integer.trim_matches(char::is_alphabetic).parse::<usize>();
        match bits.ok().filter(|_| TYPES.contains(&integer)) {
            Some(bits) if offset < crate::limits::LARGEST_RECORD => Ok(Self {
                offset,
                width: bits / 8,
                signed: integer.starts_with('i'),
                big_endian: integer.ends_with("be"),
            }),
            Some(_) => Err(Error::usage("the header's `offset` is beyond any record")),
            None => Err(Error::usage(format!(
                "a header cannot be of type `{integer}`; {}",
                suggest(integer, TYPES)
            ))),
        }
    }

    /// How much of a record must be read to learn its version.
    pub fn end(&self) -> usize {
        self.offset + self.width
    }

    pub fn span(&self) -> std::ops::Range<usize> {
        self.offset..self.end()
    }

    fn largest(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.width + usize::from(self.signed))
    }

    fn too_short(&self, what: &str, bytes: &[u8]) -> String {
        let (size, start, last) = (
            Count(bytes.len() as u64, "byte"),
            self.offset,
            self.end() - 1,
        );
        format!("{what} has only {size}, and its version belongs in bytes {start} to {last}")
    }

    pub fn read(&self, record: &[u8]) -> Result<Version, String> {
        let bytes =
            (record.get(self.offset..self.end())).ok_or_else(|| self.too_short("it", record))?;
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        let number = match self.big_endian {
            true => bytes.iter().fold(0, push),
            false => bytes.iter().rev().fold(0, push),
        };
        if number > self.largest() {
            return Err(format!("its version, at byte {}, is negative", self.offset));
        }
        Ok(number.into())
    }

    pub(super) fn stamp(
        &self,
        result: &[u8],
        version: &Version,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let number = match *version {
            Version::Generation(number) if number <= self.largest() => number,
            _ => return Err(format!("the version {version} does not fit its header")),
        };
        let start = out.len();
        out.extend_from_slice(result);
        let header = out[start..].get_mut(self.offset..self.end());
        let header = header.ok_or_else(|| self.too_short("the result", result))?;
        header.copy_from_slice(&number.to_le_bytes()[..self.width]);
        if self.big_endian {
            header.reverse();
        }
        Ok(())
    }
}
