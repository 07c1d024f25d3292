//! Reads XML. Elements and attributes are entries, and an attribute's name starts with `@`.

use roxmltree::{Node as Element, ParsingOptions};

use super::file::fault;
use super::tree::{Document, Entry, Node, Parsed, Role, Span, Value};
use crate::text::Printable;

const MAX_DEPTH: usize = 128;

pub fn parse(text: &str) -> Result<Parsed, String> {
    let document = document(text).map_err(|error| format!("invalid XML: {}", Printable(error)))?;
    let comments = document.descendants().filter(Element::is_comment);
    let comments = comments.map(|comment| comment.range()).collect();
    let root = Node {
        entries: vec![element(text, document.root_element())],
        ..Node::new(Value::Map, 0..text.len())
    };
    Ok(Parsed {
        documents: vec![Document::new(0..text.len(), root)],
        comments,
    })
}

pub fn document(text: &str) -> Result<roxmltree::Document<'_>, String> {
    check_depth(text)?;
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    roxmltree::Document::parse_with_options(text, options).map_err(|error| error.to_string())
}

/// The parser recurses, and has no limit of its own.
fn check_depth(text: &str) -> Result<(), String> {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(start) = text[at..].find('<').map(|len| at + len) {
        let rest = &text[start..];
        let mut unparsed = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")].into_iter();
        at = start + 1;
        if let Some((_, close)) = unparsed.find(|(open, _)| rest.starts_with(open)) {
            at = rest.find(close).map_or(text.len(), |len| start + len);
        } else if rest.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if let Some(end) = tag_end(text, start) {
            at = end;
            depth += usize::from(!rest.starts_with("<!") && !text[..end].ends_with("/>"));
        } else {
            let cause = "there is markup within quotes; write `&lt;` for `<`, or expand the entity";
            return Err(fault(text, start, cause));
        }
        if depth > MAX_DEPTH {
            let cause = format!("elements nest deeper than the limit of {MAX_DEPTH} levels");
            return Err(fault(text, start, cause));
        }
    }
    Ok(())
}

/// The offset after the tag that starts at `start`, or `None` if it has a `<` within quotes.
fn tag_end(text: &str, start: usize) -> Option<usize> {
    let mut quote = None;
    for (at, byte) in text.bytes().enumerate().skip(start + 1) {
        match (quote, byte) {
            (_, b'<') => return quote.is_none().then_some(at),
            (None, b'>') => return Some(at + 1),
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
    }
    Some(text.len())
}

/// The name that starts at `start`.
fn name_at(text: &str, start: usize) -> Span {
    let len = text[start..].find([' ', '\t', '\r', '\n', '/', '>', '=']);
    start..len.map_or(text.len(), |len| start + len)
}

fn element(text: &str, element: Element) -> Entry {
    let span = element.range();
    let name = name_at(text, span.start + 1);
    let open_end = tag_end(text, span.start).unwrap_or(span.end);
    let close_start = text[open_end..span.end].rfind('<').map(|at| open_end + at);
    let attributes = element.attributes();
    let mut entries: Vec<_> = attributes.map(|a| attribute(text, &a)).collect();
    let attributes = entries.len();
    let mut content = String::new();
    for child in element.children() {
        if child.is_text() {
            content.extend(child.text());
        } else if child.is_element() {
            entries.push(self::element(text, child));
        }
    }
    let content = content.trim_ascii().to_owned();
    let inside = close_start.map_or(span.end - 2..span.end - 2, |end| open_end..end);
    let (text_span, interrupted) = text_span(text, element, inside.clone());
    let node = match entries.len() > attributes {
        true if content.is_empty() => Node::new(Value::Map, inside),
        false if content.is_empty() => Node::new(Value::Text(content), inside.start..inside.start),
        false if !interrupted => Node::new(Value::Text(content), text_span),
        _ => Node::new(Value::Opaque(content), inside),
    };
    let node = Node { entries, ..node };
    Entry {
        span,
        closing: close_start.map(|at| name_at(text, at + 2)),
        ..Entry::member(text[name.clone()].to_owned(), name, node)
    }
}

/// The content without the white space and comments around it, and whether one is left within.
fn text_span(text: &str, element: Element, inside: Span) -> (Span, bool) {
    let trim = |span: Span| {
        let rest = text[span.clone()].trim_ascii_start();
        let start = span.end - rest.len();
        start..start + rest.trim_ascii_end().len()
    };
    let others = || element.children().filter(|child| !child.is_text());
    let mut span = trim(inside);
    for other in others().map(|other| other.range()) {
        if other.start == span.start && !span.is_empty() {
            span = trim(other.end..span.end);
        }
    }
    for other in others().rev().map(|other| other.range()) {
        if other.end == span.end && !span.is_empty() {
            span = trim(span.start..other.start);
        }
    }
    let interrupted = others().any(|other| span.contains(&other.range().start));
    (span, interrupted)
}

fn attribute(text: &str, attribute: &roxmltree::Attribute) -> Entry {
    let span = attribute.range();
    let name = name_at(text, span.start);
    let quote = text[span.clone()].find(['"', '\'']).unwrap_or(0);
    let value = Value::Text(attribute.value().to_owned());
    let node = Node::new(value, span.start + quote + 1..span.end - 1);
    Entry {
        role: Role::Attribute,
        span,
        ..Entry::member(format!("@{}", &text[name.clone()]), name, node)
    }
}

pub fn text(text: &str, old: &str, in_attribute: bool) -> String {
    if old.starts_with("<![CDATA[") && !text.contains("]]>") {
        return format!("<![CDATA[{text}]]>");
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' if in_attribute => escaped.push_str("&quot;"),
            '\'' if in_attribute => escaped.push_str("&apos;"),
            ' '..='~' => escaped.push(c),
            // A reference means the same whichever encoding the file declares.
            _ => escaped.push_str(&format!("&#{};", u32::from(c))),
        }
    }
    escaped
}
