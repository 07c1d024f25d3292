//! Finding and replacing one value in a single pass, without building a document.

use std::ops::Range;

use super::document::Document;
use super::error::Error;
use super::escape;
use super::path::Key;
use super::pointer::Pointer;
use super::scan::{self, MAX_DEPTH, Next};
use super::value::Value;

/// Validates the whole of `text` and returns the span of the value at `pointer`, if there is one.
/// It allocates nothing unless it fails.
pub fn find(text: &[u8], pointer: &Pointer) -> Result<Option<Range<usize>>, Error> {
    search(text, pointer.tokens()).map_err(|error| error.in_lines_of(text))
}

/// Goes down along the pointer, then finishes each container on the way back up.
fn search(text: &[u8], tokens: &[String]) -> Result<Option<Range<usize>>, Error> {
    // One bit for each container that has been entered, set for an object.
    let mut objects = [0u64; MAX_DEPTH / 64];
    let mut depth = 0;
    let mut start = scan::start(text);
    let (found, mut end) = loop {
        let (Some(token), bracket @ (b'{' | b'[')) = (tokens.get(depth), scan::byte(text, start))
        else {
            let end = scan::value(text, start, depth)?;
            break ((depth == tokens.len()).then_some(start..end), end);
        };
        let next = if bracket == b'{' {
            let first = scan::first(text, start, b'}', depth)?;
            objects[depth / 64] |= 1 << (depth % 64);
            seek_member(text, first, depth, token)?
        } else {
            let first = scan::first(text, start, b']', depth)?;
            seek_item(text, first, depth, Key::Name(token).index(usize::MAX))?
        };
        match next {
            Next::Entry(value) => (start, depth) = (value, depth + 1),
            Next::End(end) => break (None, end),
        }
    };
    for (depth, token) in tokens[..depth].iter().enumerate().rev() {
        let next = if objects[depth / 64] >> (depth % 64) & 1 == 1 {
            seek_member(text, scan::next(text, end, b'}')?, depth, token)?
        } else {
            seek_item(text, scan::next(text, end, b']')?, depth, None)?
        };
        end = match next {
            Next::Entry(again) => return Err(Error::repeated(token).at(again)),
            Next::End(end) => end,
        };
    }
    scan::finish(text, end).map(|()| found)
}

/// Scans on to the value of the next member with this name, or else to the object's end.
#[inline(always)]
fn seek_member(text: &[u8], mut next: Next, depth: usize, wanted: &str) -> Result<Next, Error> {
    while let Next::Entry(at) = next {
        let name = scan::name(text, at)?;
        if escape::means(&text[at + 1..name.end - 1], name.escaped, wanted) {
            return Ok(Next::Entry(name.value));
        }
        next = scan::next(text, scan::value(text, name.value, depth + 1)?, b'}')?;
    }
    Ok(next)
}

/// Scans past `skip` items, or else to the array's end.
fn seek_item(
    text: &[u8],
    mut next: Next,
    depth: usize,
    skip: Option<usize>,
) -> Result<Next, Error> {
    for _ in 0..skip.unwrap_or(usize::MAX) {
        let Next::Entry(at) = next else { break };
        next = scan::next(text, scan::value(text, at, depth + 1)?, b']')?;
    }
    Ok(next)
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
