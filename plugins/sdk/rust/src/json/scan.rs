//! The validating scanner. Each function takes the offset where something starts and returns the
//! offset after it, so that the position stays in a register.

use std::ops::Range;

use super::error::Error;
use super::words;

/// The deepest nesting of arrays and objects that is accepted.
pub const MAX_DEPTH: usize = 512;

pub(super) const BOM: &[u8] = b"\xEF\xBB\xBF";

#[cold]
pub(super) fn expected(what: &str, text: &[u8], at: usize) -> Error {
    let rest = text.get(at..).unwrap_or_default();
    let first = rest[..rest.len().min(4)].utf8_chunks().next();
    let found = match first.map(|chunk| chunk.valid().chars().next()) {
        None => "the end of the text".to_owned(),
        Some(None) => "invalid UTF-8".to_owned(),
        Some(Some(character)) => format!("{character:?}"),
    };
    Error::new(format_args!("invalid JSON: expected {what}, found {found}")).at(at)
}

#[cold]
pub(super) fn invalid_utf8(at: usize) -> Error {
    Error::new("invalid JSON: invalid UTF-8").at(at)
}

#[cold]
pub(super) fn too_deep() -> Error {
    Error::new(format_args!(
        "arrays and objects nest deeper than the limit of {MAX_DEPTH} levels"
    ))
}

/// The byte at `at`, or past the end a NUL, which is valid nowhere in JSON.
#[inline(always)]
pub(crate) fn byte(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

/// The next byte that is not whitespace, and its offset.
#[inline(always)]
pub(super) fn token(text: &[u8], mut at: usize) -> (u8, usize) {
    let mut next = byte(text, at);
    // In a sandbox, each turn of a loop looks at the clock. Most tokens need not enter this one.
    if next <= b' ' {
        while matches!(next, b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
            next = byte(text, at);
        }
    }
    (next, at)
}

/// Where a whole text's value starts.
#[inline]
pub(super) fn start(text: &[u8]) -> usize {
    token(text, if text.starts_with(BOM) { BOM.len() } else { 0 }).1
}

/// Checks that only whitespace follows a whole text's value.
#[inline]
pub(super) fn finish(text: &[u8], at: usize) -> Result<(), Error> {
    match token(text, at).1 {
        at if at == text.len() => Ok(()),
        at => Err(expected("nothing after the value", text, at)),
    }
}

/// Validates a whole text and returns the span of its value.
pub(super) fn whole(text: &[u8]) -> Result<Range<usize>, Error> {
    let start = start(text);
    value(text, start, 0)
        .and_then(|end| finish(text, end).map(|()| start..end))
        .map_err(|error| error.in_lines_of(text))
}

/// Skips to the next quote, backslash or control character; with `ASCII`, also to the next byte
/// that is not ASCII.
#[inline(always)]
pub(super) fn plain_run<const ASCII: bool>(text: &[u8], mut at: usize) -> usize {
    #[cfg(target_feature = "simd128")]
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        match words::first_special_of_16::<ASCII>(chunk) {
            16 => at += 16,
            index => return at + index,
        }
    }
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        match words::first_special::<ASCII>(u64::from_le_bytes(*chunk)) {
            8 => at += 8,
            index => return at + index,
        }
    }
    while is_plain(byte(text, at)) && (!ASCII || byte(text, at).is_ascii()) {
        at += 1;
    }
    at
}

/// Whether a byte stands for itself inside a string.
#[inline(always)]
pub(super) fn is_plain(byte: u8) -> bool {
    byte >= b' ' && byte != b'"' && byte != b'\\'
}

/// Scans the string whose quote is at `at`, and also tells whether it holds an escape.
#[inline(always)]
pub(crate) fn string(text: &[u8], at: usize) -> Result<(usize, bool), Error> {
    #[cfg(not(target_feature = "simd128"))]
    let at = plain_run::<true>(text, at + 1);
    // Most strings are short, and a loop here would cost every caller its registers.
    #[cfg(target_feature = "simd128")]
    let at = match text.get(at + 1..).and_then(<[u8]>::first_chunk) {
        Some(chunk) => at + 1 + words::first_special_of_16::<true>(chunk),
        None => at + 1,
    };
    if byte(text, at) == b'"' {
        Ok((at + 1, false))
    } else {
        rest_of_string(text, at)
    }
}

#[inline(never)]
fn rest_of_string(text: &[u8], mut at: usize) -> Result<(usize, bool), Error> {
    let mut escaped = false;
    loop {
        at = plain_run::<true>(text, at);
        match byte(text, at) {
            b'"' => return Ok((at + 1, escaped)),
            b'\\' => {
                escaped = true;
                at = escape(text, at + 1)?;
            }
            0x80.. => {
                let end = plain_run::<false>(text, at);
                if let Err(error) = str::from_utf8(&text[at..end]) {
                    return Err(invalid_utf8(at + error.valid_up_to()));
                }
                at = end;
            }
            _ if at >= text.len() => return Err(expected("a closing quote", text, at)),
            _ => return Err(expected("a closing quote or an escape", text, at)),
        }
    }
}

fn escape(text: &[u8], at: usize) -> Result<usize, Error> {
    match byte(text, at) {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Ok(at + 1),
        b'u' => match (at + 1..at + 5).find(|&at| !byte(text, at).is_ascii_hexdigit()) {
            None => Ok(at + 5),
            Some(at) => Err(expected("a hexadecimal digit", text, at)),
        },
        _ => Err(expected("one of `\"\\/bfnrtu` after a backslash", text, at)),
    }
}

#[inline(always)]
fn digits(text: &[u8], mut at: usize) -> Result<usize, Error> {
    if !byte(text, at).is_ascii_digit() {
        return Err(expected("a digit", text, at));
    }
    at += 1;
    while byte(text, at).is_ascii_digit() {
        at += 1;
    }
    Ok(at)
}

#[inline(always)]
pub(super) fn number(text: &[u8], mut at: usize) -> Result<usize, Error> {
    at += usize::from(byte(text, at) == b'-');
    at = match byte(text, at) {
        b'0' => at + 1,
        _ => digits(text, at)?,
    };
    if byte(text, at) == b'.' {
        at = digits(text, at + 1)?;
    }
    if byte(text, at) | 0x20 == b'e' {
        let sign = usize::from(matches!(byte(text, at + 1), b'+' | b'-'));
        at = digits(text, at + 1 + sign)?;
    }
    Ok(at)
}

#[inline(always)]
pub(super) fn literal(text: &[u8], at: usize, word: &str) -> Result<usize, Error> {
    if text.get(at..at + word.len()) == Some(word.as_bytes()) {
        return Ok(at + word.len());
    }
    let right = (at..).zip(word.bytes());
    let right = right.take_while(|&(at, wanted)| byte(text, at) == wanted);
    Err(expected(word, text, at + right.count()))
}

/// A member's name and colon.
pub(super) struct Name {
    /// After the closing quote.
    pub end: usize,
    pub escaped: bool,
    /// Where the member's value starts.
    pub value: usize,
}

#[inline(always)]
pub(super) fn name(text: &[u8], at: usize) -> Result<Name, Error> {
    if byte(text, at) != b'"' {
        return Err(expected("a name in double quotes", text, at));
    }
    let (end, escaped) = string(text, at)?;
    match token(text, end) {
        (b':', colon) => Ok(Name {
            end,
            escaped,
            value: token(text, colon + 1).1,
        }),
        (_, at) => Err(expected("':'", text, at)),
    }
}

/// What comes next inside an array or object.
pub(super) enum Next {
    /// A member or item starts here.
    Entry(usize),
    /// The container has ended; this is after its bracket.
    End(usize),
}

/// Enters the container whose bracket is at `at`, and which `depth` others enclose.
#[inline(always)]
pub(super) fn first(text: &[u8], at: usize, close: u8, depth: usize) -> Result<Next, Error> {
    if depth >= MAX_DEPTH {
        return Err(too_deep().at(at));
    }
    Ok(match token(text, at + 1) {
        (next, at) if next == close => Next::End(at + 1),
        (_, at) => Next::Entry(at),
    })
}

/// Goes on from the end of an entry.
#[inline(always)]
pub(super) fn next(text: &[u8], at: usize, close: u8) -> Result<Next, Error> {
    match token(text, at) {
        (b',', at) => Ok(Next::Entry(token(text, at + 1).1)),
        (next, at) if next == close => Ok(Next::End(at + 1)),
        (_, at) if close == b'}' => Err(expected("',' or '}'", text, at)),
        (_, at) => Err(expected("',' or ']'", text, at)),
    }
}

#[inline(always)]
fn scalar(text: &[u8], at: usize) -> Result<usize, Error> {
    match byte(text, at) {
        b'"' => Ok(string(text, at)?.0),
        b'-' | b'0'..=b'9' => number(text, at),
        b't' => literal(text, at, "true"),
        b'f' => literal(text, at, "false"),
        b'n' => literal(text, at, "null"),
        _ => Err(expected("a value", text, at)),
    }
}

/// Scans the value that starts exactly at `at`, and which `depth` containers enclose.
#[inline(always)]
pub(crate) fn value(text: &[u8], at: usize, depth: usize) -> Result<usize, Error> {
    match byte(text, at) {
        b'{' | b'[' => container(text, at, depth),
        _ => scalar(text, at),
    }
}

/// The open containers are the bits of one word, 1 for an object, so nothing is written to
/// memory. Only every 64th level recurses.
#[inline(never)]
fn container(text: &[u8], mut at: usize, depth: usize) -> Result<usize, Error> {
    let closer = |objects: u64| if objects & 1 == 1 { b'}' } else { b']' };
    let mut objects = 0u64;
    let mut open = 0;
    loop {
        let mut step = match byte(text, at) {
            b'{' | b'[' if open == 64 => {
                next(text, container(text, at, depth + open)?, closer(objects))?
            }
            bracket @ (b'{' | b'[') => {
                objects = objects << 1 | u64::from(bracket == b'{');
                open += 1;
                first(text, at, closer(objects), depth + open - 1)?
            }
            _ => next(text, scalar(text, at)?, closer(objects))?,
        };
        at = loop {
            match step {
                Next::Entry(at) if objects & 1 == 1 => break name(text, at)?.value,
                Next::Entry(at) => break at,
                Next::End(at) if open == 1 => return Ok(at),
                Next::End(at) => {
                    objects >>= 1;
                    open -= 1;
                    step = next(text, at, closer(objects))?;
                }
            }
        };
    }
}
