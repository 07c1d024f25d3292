//! Reads YAML.

use std::collections::HashMap;
use std::mem;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

use super::file::{BLANKS, fault, next_break};
use super::jsonc;
use super::tree::{Document, Entry, Node, Parsed, Role, Span, Value};
use crate::text::Printable;

pub fn parse(text: &str) -> Result<Parsed, String> {
    let mut reader = Reader {
        text,
        parsed: Parsed::default(),
        open: Vec::new(),
        anchors: HashMap::new(),
        end: 0,
    };
    let options = granit_parser::options! { max_buffered_comment_events: usize::MAX };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| {
            let (line, cause) = (error.marker().line(), Printable(error.info()));
            format!("line {line}: invalid YAML: {cause}")
        })?;
        reader.event(event, span.byte_range().unwrap_or(0..0))?;
    }
    reader.parsed.comments.sort_by_key(|comment| comment.start);
    Ok(reader.parsed)
}

struct Reader<'a> {
    text: &'a str,
    parsed: Parsed,
    open: Vec<Open>,
    anchors: HashMap<usize, Rc<Node>>,
    /// The end of the last token that is accounted for.
    end: usize,
}

/// A collection whose end is yet to come.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Rc<Node>>,
    /// The dash of the item that is being read.
    dash: Option<usize>,
}

impl Reader<'_> {
    fn event(&mut self, event: Event, span: Span) -> Result<(), String> {
        let (mut node, anchor, tag) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                self.find_dash();
                (self.scalar(&value, style, span), anchor_id, tag)
            }
            Event::Alias { anchor_id, .. } => {
                self.find_dash();
                let Some(target) = self.anchors.get(&anchor_id) else {
                    let cause = "an alias stands inside its own anchor; write the value out";
                    return Err(fault(self.text, span.start, cause));
                };
                let text = target.value.text().map(str::to_owned);
                (Node::new(Value::Alias(anchor_id, text), span), 0, None)
            }
            Event::MappingStart {
                style,
                anchor_id,
                tag,
                ..
            } => (self.collection(Value::Map, style, span), anchor_id, tag),
            Event::SequenceStart {
                style,
                anchor_id,
                tag,
                ..
            } => (self.collection(Value::List, style, span), anchor_id, tag),
            other => {
                self.boundary(&other, span);
                return Ok(());
            }
        };
        node.anchored = anchor != 0;
        node.tag = tag.map(|tag| tag.to_string());
        if node.value.is_collection() {
            self.open.push(Open {
                node,
                anchor,
                key: None,
                dash: None,
            });
        } else {
            self.add(node, anchor);
        }
        Ok(())
    }

    fn boundary(&mut self, event: &Event, span: Span) {
        match event {
            Event::Comment { .. } => self.parsed.comments.push(span),
            Event::DocumentStart { explicit: true, .. } => {
                if let Some(previous) = self.parsed.documents.last_mut() {
                    previous.span.end = span.start;
                }
                self.end = span.end;
            }
            Event::DocumentEnd { .. } => {
                if let Some(document) = self.parsed.documents.last_mut() {
                    document.span.end = span.end.max(document.span.start);
                }
                self.end = self.end.max(span.end);
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let Some(Open {
                    mut node, anchor, ..
                }) = self.open.pop()
                else {
                    return;
                };
                if node.bracketed {
                    node.span.end = span.end;
                } else if let (Some(first), Some(last)) =
                    (node.entries.first(), node.entries.last())
                {
                    node.span = first.span.start..last.span.end;
                }
                self.add(node, anchor);
            }
            _ => {}
        }
    }

    fn collection(&mut self, value: Value, style: StructureStyle, span: Span) -> Node {
        self.find_dash();
        // The pair in `[a: 1]` is a flow mapping without brackets.
        let bracketed = matches!(style, StructureStyle::Flow) && !span.is_empty();
        if bracketed {
            self.end = span.end;
        }
        Node {
            bracketed,
            ..Node::new(value, span)
        }
    }

    /// The parser's spans leave out a block scalar's header and a missing value's colon.
    fn scalar(&self, text: &str, style: ScalarStyle, span: Span) -> Node {
        match style {
            ScalarStyle::Plain { implicit: true, .. } => {
                let after = self.text[self.end..].trim_start_matches(BLANKS);
                let at = match after.strip_prefix(':') {
                    Some(after) => self.text.len() - after.len(),
                    None => self.end,
                };
                Node::new(plain(""), at..at)
            }
            ScalarStyle::Plain { .. } => Node::new(plain(text), span),
            ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => {
                let start = self.find(b"|>").unwrap_or(span.start);
                let end = match self.text[span.clone()].trim_ascii_end().len() {
                    0 => self.text[start..]
                        .find(char::is_whitespace)
                        .map(|len| start + len),
                    len => Some(next_break(self.text, span.start + len)),
                };
                let span = start..end.unwrap_or(self.text.len());
                Node::new(Value::Text(text.to_owned()), span)
            }
            _ => Node::new(Value::Text(text.to_owned()), span),
        }
    }

    /// The next of these indicators, outside comments, anchors and tags.
    fn find(&self, indicators: &[u8]) -> Option<usize> {
        let mut at = self.end;
        loop {
            at = match self.text.as_bytes().get(at)? {
                b'#' => next_break(self.text, at),
                b'&' | b'!' => at + self.text[at..].find([' ', '\t', '\r', '\n'])?,
                byte if indicators.contains(byte) => return Some(at),
                _ => at + 1,
            };
        }
    }

    fn find_dash(&mut self) {
        let in_block_list = |open: &Open| open.node.value == Value::List && !open.node.bracketed;
        if self.open.last().is_some_and(in_block_list)
            && let Some(dash) = self.find(b"-")
            && let Some(list) = self.open.last_mut()
        {
            (list.dash, self.end) = (Some(dash), dash + 1);
        }
    }

    fn add(&mut self, node: Node, anchor: usize) {
        self.end = self.end.max(node.span.end);
        let node = Rc::new(node);
        if node.anchored {
            self.anchors.insert(anchor, node.clone());
        }
        let Some(open) = self.open.last_mut() else {
            let start = self.parsed.documents.last().map_or(0, |last| last.span.end);
            return self.parsed.documents.push(Document {
                anchors: mem::take(&mut self.anchors),
                ..Document::new(start..self.text.len(), node)
            });
        };
        let entry = if open.node.value == Value::List {
            let start = open.dash.take().unwrap_or(node.span.start);
            Entry::item(open.node.entries.len(), start, node)
        } else if let Some(key) = open.key.take() {
            let written = &self.text[key.span.clone()];
            let name = match &key.value {
                Value::Text(name) | Value::Alias(_, Some(name)) => name,
                _ => written,
            };
            let mut entry = Entry::member(name.to_owned(), key.span.clone(), node);
            if written == "<<" {
                entry.role = Role::Merge;
            }
            entry
        } else {
            open.key = Some(node);
            return;
        };
        open.node.entries.push(entry);
    }
}

/// What a scalar without quotes means in the core schema.
fn plain(text: &str) -> Value {
    let unsigned = text.trim_prefix(['+', '-']);
    let in_radix = |prefix: &str, radix: u32| {
        let digits = text.strip_prefix(prefix).unwrap_or_default();
        !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix))
    };
    let is_number = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && (text.parse::<f64>().is_ok()
            || in_radix("0x", 16)
            || in_radix("0o", 8)
            || [".inf", ".nan"].contains(&unsigned.to_lowercase().as_str()));
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Bare("null".to_owned()),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Value::Bare(text.to_lowercase()),
        _ if is_number => Value::Bare(text.to_owned()),
        _ => Value::Text(text.to_owned()),
    }
}

/// Whether YAML 1.1, which many programs still read, takes it for a boolean, a number or a date.
fn is_typed_in_old_yaml(text: &str) -> bool {
    let numeric = |c: char| c.is_ascii_digit() || "_:.+-TZ ".contains(c);
    ["yes", "no", "on", "off"].contains(&text.to_lowercase().as_str())
        || text.starts_with("0b")
        || text.contains(|c: char| c.is_ascii_digit())
            && text.chars().all(numeric)
            && text.matches('.').count() < 2
}

/// The text in the quotes that `old` has, or in those that it needs.
pub fn string(text: &str, old: &str, bracketed: bool) -> String {
    let one_line = !text.contains(char::is_control);
    let first = text.trim_start_matches('-');
    let has_syntax = text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || bracketed && text.contains([',', '[', ']', '{', '}']);
    let is_typed = !matches!(plain(text), Value::Text(_)) || is_typed_in_old_yaml(text);
    let starts_plainly = first.starts_with(|c: char| c.is_alphanumeric() || "_/.$(+^".contains(c));
    let needs_none = one_line && starts_plainly && !has_syntax && !is_typed;
    if old.starts_with('\'') && one_line {
        format!("'{}'", text.replace('\'', "''"))
    } else if needs_none && !old.starts_with('"') {
        text.to_owned()
    } else {
        jsonc::string(text)
    }
}
