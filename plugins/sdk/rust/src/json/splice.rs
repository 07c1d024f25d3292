//! Finding and replacing one value in a single pass, without building a document.

use std::ops::Range;

use super::document::Document;
use super::error::Error;
use super::escape;
use super::path::Key;
use super::pointer::Pointer;
use super::scan::{self, Next};
use super::value::Value;

/// Validates the whole of `text` and returns the span of the value at `pointer`, if there is one.
/// It allocates nothing unless it fails.
pub fn find(text: &[u8], pointer: &Pointer) -> Result<Option<Range<usize>>, Error> {
    let mut found = None;
    search(text, scan::start(text), 0, pointer.tokens(), &mut found)
        .and_then(|end| scan::finish(text, end))
        .map_err(|error| error.in_lines_of(text))?;
    Ok(found)
}

/// Scans the value at `start`. It recurses only along the pointer, and within the nesting limit.
fn search(
    text: &[u8],
    start: usize,
    depth: usize,
    tokens: &[String],
    found: &mut Option<Range<usize>>,
) -> Result<usize, Error> {
    let Some((token, deeper)) = tokens.split_first() else {
        let end = scan::value(text, start, depth)?;
        *found = Some(start..end);
        return Ok(end);
    };
    match scan::byte(text, start) {
        b'{' => {
            let mut seen = false;
            let mut next = scan::first(text, start, b'}', depth)?;
            loop {
                let at = match next {
                    Next::Entry(at) => at,
                    Next::End(end) => return Ok(end),
                };
                let name = scan::name(text, at)?;
                let end = if !escape::means(&text[at + 1..name.end - 1], name.escaped, token) {
                    scan::value(text, name.value, depth + 1)?
                } else if seen {
                    return Err(Error::repeated(token).at(start));
                } else {
                    seen = true;
                    search(text, name.value, depth + 1, deeper, found)?
                };
                next = scan::next(text, end, b'}')?;
            }
        }
        b'[' => {
            let wanted = Key::Name(token).index(usize::MAX);
            let mut index = 0;
            let mut next = scan::first(text, start, b']', depth)?;
            loop {
                let end = match next {
                    Next::Entry(at) if wanted == Some(index) => {
                        search(text, at, depth + 1, deeper, found)?
                    }
                    Next::Entry(at) => scan::value(text, at, depth + 1)?,
                    Next::End(end) => return Ok(end),
                };
                index += 1;
                next = scan::next(text, end, b']')?;
            }
        }
        _ => scan::value(text, start, depth),
    }
}

/// Appends `text` to `out` with the JSON `value` at `pointer`.
///
/// An absent member becomes the last of its object, in the layout of its siblings, and absent
/// parent objects are created. After an error `out` is as it was.
pub fn set_raw(
    text: &[u8],
    pointer: &Pointer,
    value: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let value = Value::parse(value)?;
    let Some(span) = find(text, pointer)? else {
        let mut document = Document::parse(text)?;
        document.set(pointer, value)?;
        return document.write(out);
    };
    out.reserve(text.len() - span.len() + value.original().len());
    out.extend_from_slice(&text[..span.start]);
    out.extend_from_slice(value.original());
    out.extend_from_slice(&text[span.end..]);
    Ok(())
}

/// Validates `text` and appends it to `out` without its line breaks and the blanks around them.
pub fn one_line(text: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    scan::whole(text)?;
    // A string cannot hold a raw line break, so the blanks beside one are never inside a string.
    let mut rest = text;
    while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
        out.extend_from_slice(rest[..at].trim_ascii_end());
        rest = rest[at..].trim_ascii_start();
    }
    out.extend_from_slice(rest);
    Ok(())
}
