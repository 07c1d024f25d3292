//! Reads JSON, which in a file may have comments and trailing commas.

use super::file::next_break;
use super::json::{Error, Walker};
use super::tree::{Document, Entry, Node, Parsed, Span, Value};

pub fn parse(text: &str, is_file: bool) -> Result<Parsed, String> {
    let mut strict = text.as_bytes().to_vec();
    let comments = match is_file {
        true => blank_extensions(text, &mut strict),
        false => Vec::new(),
    };
    let mut documents = Vec::new();
    Walker::whole(&strict, |walker| {
        documents.push(Document::new(0..text.len(), node(&strict, walker)?));
        Ok(())
    })
    .map_err(|error: Error| error.to_string())?;
    Ok(Parsed {
        documents,
        comments,
    })
}

/// Turns comments and trailing commas into spaces, which keeps every offset.
fn blank_extensions(text: &str, strict: &mut [u8]) -> Vec<Span> {
    let bytes = text.as_bytes();
    let mut comments = Vec::new();
    let (mut at, mut comma, mut previous) = (0, None, b'[');
    while let Some(&byte) = bytes.get(at) {
        let comment_end = match bytes[at..] {
            [b'/', b'/', ..] => Some(next_break(text, at)),
            [b'/', b'*', ..] => match text[at + 2..].find("*/") {
                Some(len) => Some(at + len + 4),
                None => break,
            },
            _ => None,
        };
        if let Some(end) = comment_end {
            let kept_for_line_numbers = |byte: &&mut u8| **byte != b'\n';
            let comment = strict[at..end].iter_mut().filter(kept_for_line_numbers);
            comment.for_each(|byte| *byte = b' ');
            comments.push(at..end);
            at = end;
            continue;
        }
        if !byte.is_ascii_whitespace() {
            if let (Some(comma), b']' | b'}') = (comma, byte) {
                strict[comma] = b' ';
            }
            comma = (byte == b',' && !b"[{".contains(&previous)).then_some(at);
            previous = byte;
        }
        at += 1;
        while byte == b'"' && at < bytes.len() {
            let inside = bytes[at];
            at += if inside == b'\\' { 2 } else { 1 };
            if inside == b'"' {
                break;
            }
        }
    }
    comments
}

fn node(text: &[u8], walker: &mut Walker) -> Result<Node, Error> {
    let start = walker.offset();
    let mut entries: Vec<Entry> = Vec::new();
    let value = match walker.first() {
        b'{' => {
            walker.members(|walker, name| {
                let previous = entries.last().map_or(start, |entry| entry.span.end);
                let span = quoted(text, previous..walker.offset());
                entries.push(Entry::member(name.into(), span, node(text, walker)?));
                Ok::<_, Error>(())
            })?;
            Value::Map
        }
        b'[' => {
            walker.items(|walker| {
                let (index, start) = (entries.len(), walker.offset());
                entries.push(Entry::item(index, start, node(text, walker)?));
                Ok::<_, Error>(())
            })?;
            Value::List
        }
        _ => scalar(&text[walker.skip()?]),
    };
    Ok(Node {
        entries,
        bracketed: value.is_collection(),
        ..Node::new(value, start..walker.offset())
    })
}

fn scalar(text: &[u8]) -> Value {
    let written = || String::from_utf8_lossy(text).into_owned();
    if !text.starts_with(b"\"") {
        return Value::Bare(written());
    }
    // Half a surrogate pair is valid JSON, but no Rust string.
    serde_json::from_slice(text).map_or_else(|_| Value::Opaque(written()), Value::Text)
}

/// The one string in a gap between values.
fn quoted(text: &[u8], gap: Span) -> Span {
    let mut quotes = memchr::memchr_iter(b'"', &text[gap.clone()]);
    let (first, last) = (quotes.next(), quotes.next_back());
    gap.start + first.unwrap_or(0)..gap.start + last.map_or(0, |last| last + 1)
}

pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
