//! Reads TOML as it is written: each header is an entry of the root, holding the keys under it.

use std::collections::HashMap;
use std::iter::Peekable;
use std::vec;

use toml_parser::parser::{Event, EventKind, parse_document};
use toml_parser::{Raw, Source};

use super::file::fault;
use super::jsonc;
use super::key::{self, Joint, Part};
use super::tree::{Document, Entry, Node, Parsed, Role, Span, Value};
use crate::text::Printable;

pub fn parse(text: &str) -> Result<Parsed, String> {
    // The events alone show neither a table that is defined twice nor nesting that is too deep.
    if let Err(error) = ::toml::de::DeTable::parse(text) {
        let cause = format!("invalid TOML: {}", Printable(error.message()));
        return Err(fault(text, error.span().map_or(0, |at| at.start), cause));
    }
    let mut events: Vec<Event> = Vec::new();
    parse_document(&Source::new(text).lex().into_vec(), &mut events, &mut ());
    let comments = events.iter().filter(|e| e.kind() == EventKind::Comment);
    let comments = comments.map(span).collect();
    events.retain(|event| {
        use EventKind::{Comment, KeySep, Newline, ValueSep, Whitespace};
        !matches!(
            event.kind(),
            Comment | KeySep | Newline | ValueSep | Whitespace
        )
    });
    let mut reader = Reader {
        text,
        events: events.into_iter().peekable(),
        lengths: HashMap::new(),
    };
    let mut root = Node::new(Value::Map, 0..text.len());
    root.entries = reader.members();
    while let Some(section) = reader.section() {
        root.entries.push(section);
    }
    Ok(Parsed {
        documents: vec![Document::new(0..text.len(), root)],
        comments,
    })
}

fn span(event: &Event) -> Span {
    event.span().start()..event.span().end()
}

struct Reader<'a> {
    text: &'a str,
    events: Peekable<vec::IntoIter<Event>>,
    /// Of each array of tables so far.
    lengths: HashMap<Vec<Part<String>>, usize>,
}

impl<'a> Reader<'a> {
    fn raw(&self, event: &Event) -> Raw<'a> {
        Raw::new_unchecked(&self.text[span(event)], event.encoding(), event.span())
    }

    fn key(&mut self) -> Option<(Vec<Part<String>>, Span)> {
        let mut names = Vec::new();
        let mut whole = span(self.events.peek()?);
        while let Some(event) = self.events.next_if(|e| e.kind() == EventKind::SimpleKey) {
            let mut name = String::new();
            self.raw(&event).decode_key(&mut name, &mut ());
            names.push(Part::name(name));
            whole.end = event.span().end();
        }
        (!names.is_empty()).then_some((names, whole))
    }

    fn members(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        while let Some((names, name)) = self.key()
            && let Some(_equals) = self.events.next()
            && let Some(node) = self.node()
        {
            entries.push(Entry::new(Role::Member, names, name, node));
        }
        entries
    }

    fn section(&mut self) -> Option<Entry> {
        let open = self.events.next()?;
        let (written, name) = self.key()?;
        let header_end = self.events.next()?.span().end();
        let (mut names, last) = (Vec::new(), written.len() - 1);
        for (at, part) in written.into_iter().enumerate() {
            names.push(part);
            if at == last && open.kind() == EventKind::ArrayTableOpen {
                *self.lengths.entry(names.clone()).or_default() += 1;
            }
            names.extend(self.lengths.get(&names).map(|len| Part::item(len - 1)));
        }
        let entries = self.members();
        let end = entries.last().map_or(header_end, |entry| entry.span.end);
        let node = Node {
            entries,
            ..Node::new(Value::Map, header_end..end)
        };
        Some(Entry {
            span: open.span().start()..end,
            ..Entry::new(Role::Section, names, name, node)
        })
    }

    fn node(&mut self) -> Option<Node> {
        let first = self.events.next_if(|e| e.kind() != EventKind::ArrayClose)?;
        let (value, entries) = match first.kind() {
            EventKind::InlineTableOpen => (Value::Map, self.members()),
            EventKind::ArrayOpen => {
                let mut items = Vec::new();
                while let Some(item) = self.node() {
                    items.push(Entry::item(items.len(), item.span.start, item));
                }
                (Value::List, items)
            }
            _ => return Some(Node::new(self.scalar(&first), span(&first))),
        };
        let span = first.span().start()..self.events.next()?.span().end();
        Some(Node {
            entries,
            bracketed: true,
            ..Node::new(value, span)
        })
    }

    fn scalar(&self, event: &Event) -> Value {
        let raw = self.raw(event);
        if event.encoding().is_none() {
            return Value::Bare(raw.as_str().replace('_', ""));
        }
        let mut text = String::new();
        let _ = raw.decode_scalar(&mut text, &mut ());
        Value::Text(match raw.as_str().contains("\r\n") {
            true => text.replace("\r\n", "\n"),
            false => text,
        })
    }
}

/// A dotted key. Parts that were within one pair of quotes stay so.
pub fn name(parts: &[Part<&str>], old: &str) -> String {
    let names = parts.chunk_by(|_, next| !matches!(next.joint, Joint::Name | Joint::Item));
    let names: Vec<_> = names.filter(|name| name[0].joint != Joint::Item).collect();
    let quoted = names.len() == 1 && old.starts_with(['"', '\'']) && !old.contains('.');
    let spell = |name: &&[Part<&str>]| match key::join(name) {
        name if quoted || name.is_empty() || !name.chars().all(is_bare) => string(&name, old),
        name => name,
    };
    names.iter().map(spell).collect::<Vec<_>>().join(".")
}

fn is_bare(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub fn string(text: &str, old: &str) -> String {
    if old.starts_with('\'') && !text.contains(|c: char| c == '\'' || c.is_control()) {
        format!("'{text}'")
    } else {
        jsonc::string(text).replace('\x7f', "\\u007F")
    }
}
