//! Decodes the escapes of strings that the scanner has validated.

use std::borrow::Cow;

use super::error::Error;
use super::words;

/// Calls `emit` with each piece of the text between a string's quotes, unescaped. JSON allows half
/// a surrogate pair, which becomes bytes that are not UTF-8 and so equal no Rust string.
fn decode(mut rest: &[u8], mut emit: impl FnMut(&[u8])) {
    while let Some(at) = memchr::memchr(b'\\', rest) {
        emit(&rest[..at]);
        rest = &rest[at..];
        let Some(mut code) = code_unit(rest) else {
            emit(&[match rest[1] {
                b'b' => 0x08,
                b'f' => 0x0C,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                itself => itself,
            }]);
            rest = &rest[2..];
            continue;
        };
        rest = &rest[6..];
        if let (0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) = (code, code_unit(rest)) {
            code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
            rest = &rest[6..];
        }
        match char::from_u32(code) {
            Some(character) => emit(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => emit(&[0xFF, (code >> 8) as u8, code as u8]),
        }
    }
    emit(rest);
}

fn code_unit(text: &[u8]) -> Option<u32> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |code, &digit| {
        Some(code << 4 | char::from(digit).to_digit(16)?)
    })
}

pub(super) fn to_bytes(inside: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(inside.len());
    decode(inside, |piece| bytes.extend_from_slice(piece));
    bytes
}

pub(super) fn to_string(inside: &[u8]) -> Result<String, Error> {
    String::from_utf8(to_bytes(inside))
        .map_err(|_| Error::new("half of a surrogate pair cannot be read as text, in the string"))
}

pub(super) fn to_lossy(inside: &[u8], escaped: bool) -> Cow<'_, str> {
    if escaped {
        String::from_utf8_lossy(&to_bytes(inside))
            .into_owned()
            .into()
    } else {
        // The scanner has checked it, and this is the faster way to say so.
        str::from_utf8(inside).unwrap_or_default().into()
    }
}

/// Whether the text between a string's quotes means `wanted`.
#[inline(always)]
pub(super) fn means(inside: &[u8], escaped: bool, wanted: &str) -> bool {
    if escaped {
        escaped_means(inside, wanted)
    } else {
        words::equal(inside, wanted.as_bytes())
    }
}

#[cold]
fn escaped_means(inside: &[u8], wanted: &str) -> bool {
    let mut rest = Some(wanted.as_bytes());
    decode(inside, |piece| {
        rest = rest.and_then(|rest| rest.strip_prefix(piece));
    });
    rest.is_some_and(<[u8]>::is_empty)
}
