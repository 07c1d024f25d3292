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
pub(super) fn token(text: &[u8], at: usize) -> (u8, usize) {
    match byte(text, at) {
        next @ b'!'.. => (next, at),
        _ => {
            let at = blanks(text, at);
            (byte(text, at), at)
        }
    }
}

/// Loops are kept in functions of their own. In a sandbox each turn of one looks at the clock,
/// which would cost every caller its registers.
#[inline(never)]
fn blanks(text: &[u8], mut at: usize) -> usize {
    while matches!(byte(text, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
        if let Some(word) = text.get(at..at + 8).and_then(<[u8]>::first_chunk) {
            at += words::leading_spaces(u64::from_le_bytes(*word));
        }
    }
    at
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
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        match words::first_special_of_16::<ASCII>(chunk) {
            16 => at += 16,
            index => return at + index,
        }
    }
    // The last block overlaps what has been passed already.
    if let (Some(last), Some(passed)) = (text.last_chunk(), (at + 16).checked_sub(text.len())) {
        return at + words::next_special_of_16::<ASCII>(last, passed.min(16)) - passed.min(16);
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
    let at = match window(text, at).and_then(short_string) {
        Some(size) => return Ok((at + size, false)),
        None => ascii_run(text, at + 1),
    };
    match byte(text, at) {
        b'"' => Ok((at + 1, false)),
        _ => rest_of_string(text, at),
    }
}

/// A string of up to 16 bytes with its quotes, and the two bytes after it.
type Window = [u8; 20];

/// The bytes from `at` on, for a token that can then be read with no check of bounds.
#[inline]
fn window(text: &[u8], at: usize) -> Option<&Window> {
    text.get(at..at + size_of::<Window>())?.first_chunk()
}

/// The size of a string, quotes and all, if it is plain ASCII and fits the window.
#[inline(always)]
fn short_string(window: &Window) -> Option<usize> {
    let length = words::first_special_of_16::<true>(window[1..].first_chunk()?).min(16);
    (window[1 + length] == b'"').then_some(length + 2)
}

#[inline(never)]
fn ascii_run(text: &[u8], at: usize) -> usize {
    plain_run::<true>(text, at)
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
fn digits(text: &[u8], at: usize) -> Result<usize, Error> {
    let word = text.get(at..at + 8).and_then(<[u8]>::first_chunk);
    match word.map(|word| words::leading_digits(u64::from_le_bytes(*word))) {
        Some(count @ 1..8) => Ok(at + count as usize),
        _ => any_digits(text, at),
    }
}

#[inline(never)]
fn any_digits(text: &[u8], mut at: usize) -> Result<usize, Error> {
    if !byte(text, at).is_ascii_digit() {
        return Err(expected("a digit", text, at));
    }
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
    if let Some(window @ [b'"', ..]) = window(text, at)
        && let Some(size) = short_string(window)
        && window[size] == b':'
    {
        let (end, escaped) = (at + size, false);
        let value = match window[size + 1] {
            b'!'.. => end + 1,
            _ => blanks(text, end + 1),
        };
        return Ok(Name {
            end,
            escaped,
            value,
        });
    }
    any_name(text, at)
}

#[inline(never)]
fn any_name(text: &[u8], at: usize) -> Result<Name, Error> {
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
    if let Some([b',', b'!'..=0xFF]) = text.get(at..at + 2) {
        return Ok(Next::Entry(at + 1));
    }
    match token(text, at) {
        (b',', at) => Ok(Next::Entry(token(text, at + 1).1)),
        (next, at) if next == close => Ok(Next::End(at + 1)),
        (_, at) if close == b'}' => Err(expected("',' or '}'", text, at)),
        (_, at) => Err(expected("',' or ']'", text, at)),
    }
}

#[inline(always)]
pub(super) fn is_bracket(byte: u8) -> bool {
    byte | 0x20 == b'{'
}

/// Takes the scalar's first byte too. A `match` would become a table of jumps, which is slower.
#[inline(always)]
fn scalar(text: &[u8], at: usize, first: u8) -> Result<usize, Error> {
    if first == b'"' {
        Ok(string(text, at)?.0)
    } else if first.wrapping_sub(b'-') <= b'9' - b'-' && first | 1 != b'/' {
        number(text, at)
    } else {
        word(text, at)
    }
}

#[inline(never)]
fn word(text: &[u8], at: usize) -> Result<usize, Error> {
    match byte(text, at) {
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
        first if is_bracket(first) => container(text, at, depth),
        first => scalar(text, at, first),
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
            first if !is_bracket(first) => next(text, scalar(text, at, first)?, closer(objects))?,
            _ if open == 64 => next(text, container(text, at, depth + open)?, closer(objects))?,
            bracket => {
                objects = objects << 1 | u64::from(bracket == b'{');
                open += 1;
                first(text, at, closer(objects), depth + open - 1)?
            }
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
