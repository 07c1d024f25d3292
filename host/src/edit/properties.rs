//! Reads Java's .properties, with Spring's `#---` between documents.

use std::fmt::Write;
use std::mem;

use super::file::{after_break, fault, next_break};
use super::tree::{Document, Entry, Node, Parsed, Span, Value};

const SPACES: [char; 3] = [' ', '\t', '\x0c'];

pub fn parse(text: &str) -> Result<Parsed, String> {
    let mut parsed = Parsed::default();
    let mut reader = Reader { text, at: 0 };
    let (mut start, mut entries) = (0, Vec::new());
    let mut previous_mark = None;
    while reader.at < text.len() {
        let line = reader.at;
        reader.skip_spaces();
        let mark = text[reader.at..].chars().next();
        match mark {
            None | Some('\r' | '\n') => {}
            Some(mark @ ('#' | '!')) => {
                let comment = reader.at..next_break(text, reader.at);
                reader.at = comment.end;
                let next_line = &text[after_break(text, comment.end).unwrap_or(comment.end)..];
                // Among other comments, Spring takes it for a comment too.
                if comment.start == line
                    && text[line + 1..comment.end].trim_end() == "---"
                    && previous_mark != Some(mark)
                    && !next_line.starts_with(mark)
                {
                    let before = document(start..line, mem::take(&mut entries));
                    parsed.documents.push(before);
                    start = line;
                } else {
                    parsed.comments.push(comment);
                }
            }
            Some(_) => entries.push(reader.entry()?),
        }
        previous_mark = mark;
        reader.at = after_break(text, reader.at).unwrap_or(text.len());
    }
    parsed.documents.push(document(start..text.len(), entries));
    Ok(parsed)
}

fn document(span: Span, entries: Vec<Entry>) -> Document {
    let root = Node {
        entries,
        ..Node::new(Value::Map, span.clone())
    };
    Document::new(span, root)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn entry(&mut self) -> Result<Entry, String> {
        let (name, name_span) = self.read(|c| SPACES.contains(&c) || c == '=' || c == ':')?;
        self.skip_spaces();
        if self.text[self.at..].starts_with(['=', ':']) {
            self.at += 1;
            self.skip_spaces();
        }
        let (value, span) = self.read(|_| false)?;
        let node = Node::new(Value::Text(value), span);
        Ok(Entry::member(name, name_span, node))
    }

    fn skip_blanks(&mut self) {
        self.at = self.text.len() - self.text[self.at..].trim_start_matches(SPACES).len();
    }

    /// Passes over a backslash that ends a line, and the next line's indentation.
    fn continues(&mut self) -> bool {
        let next = match &self.text[self.at..] {
            "\\" => Some(self.text.len()),
            rest if rest.starts_with('\\') => after_break(self.text, self.at + 1),
            _ => None,
        };
        if let Some(next) = next {
            self.at = next;
            self.skip_blanks();
        }
        next.is_some()
    }

    fn skip_spaces(&mut self) {
        self.skip_blanks();
        while self.continues() {}
    }

    /// Reads to the end of the logical line, or to an unescaped character that `ends` it.
    fn read(&mut self, ends: impl Fn(char) -> bool) -> Result<(String, Span), String> {
        let mut units = Vec::new();
        let mut span = self.at..self.at;
        loop {
            while self.continues() {}
            let mut rest = self.text[self.at..].chars();
            let (character, len) = match (rest.next(), rest.next()) {
                (Some('\\'), Some('u')) => {
                    units.push(self.code_unit()?);
                    span.end = self.at;
                    continue;
                }
                (Some('\\'), Some('t')) => ('\t', 2),
                (Some('\\'), Some('n')) => ('\n', 2),
                (Some('\\'), Some('r')) => ('\r', 2),
                (Some('\\'), Some('f')) => ('\x0c', 2),
                (Some('\\'), Some(c)) => (c, 1 + c.len_utf8()),
                (Some(c), _) if c != '\r' && c != '\n' && !ends(c) => (c, c.len_utf8()),
                _ => return Ok((String::from_utf16_lossy(&units), span)),
            };
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
            self.at += len;
            span.end = self.at;
        }
    }

    fn code_unit(&mut self) -> Result<u16, String> {
        let mut unit = 0;
        self.at += 2;
        for _ in 0..4 {
            while self.continues() {}
            let digit = self.text[self.at..].chars().next();
            let Some(digit) = digit.and_then(|c| c.to_digit(16)) else {
                let cause = "`\\u` needs four hexadecimal digits; write `\\\\` for a backslash";
                return Err(fault(self.text, self.at, cause));
            };
            unit = unit << 4 | digit as u16;
            self.at += 1;
        }
        Ok(unit)
    }
}

pub fn name(text: &str) -> String {
    escape(text, " =:#!", " =:")
}

pub fn value(text: &str) -> String {
    escape(text, " =:", "")
}

/// The result is ASCII, which means the same whichever encoding the file is read in.
fn escape(text: &str, special_first: &str, special: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '\\' | '\t' | '\n' | '\r' => escaped.extend(c.escape_default()),
            _ if if at == 0 { special_first } else { special }.contains(c) => {
                escaped.extend(['\\', c]);
            }
            ' '..='~' => escaped.push(c),
            _ => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(escaped, "\\u{unit:04X}");
                }
            }
        }
    }
    escaped
}
