//! A parsed file, and its lines.

use std::fmt::Display;

use super::format::Format;
use super::tree::{Document, Parsed, Span};

const BOM: &[u8] = b"\xEF\xBB\xBF";
pub const BLANKS: [char; 2] = [' ', '\t'];
pub const BREAKS: [char; 2] = ['\r', '\n'];

pub struct File {
    pub format: Format,
    /// It always ends in a line break, so that the last line is like any other.
    pub text: String,
    pub documents: Vec<Document>,
    comments: Vec<Span>,
    pub(super) newline: &'static str,
    stored: Stored,
}

/// How the bytes differ from the text.
#[derive(Clone, Copy)]
struct Stored {
    is_file: bool,
    bom: bool,
    latin1: bool,
    final_break: bool,
}

impl File {
    pub fn parse(path: Option<&str>, body: &[u8]) -> Result<Self, String> {
        Self::decode(path, body).map_err(|error| match path.map(Format::named_by) {
            Some(None) => format!(
                "{error}; keys can be edited only in JSON and in .yml, .yaml, .toml, \
                 .properties and .xml files, so narrow the step's `file`"
            ),
            _ => error,
        })
    }

    fn decode(path: Option<&str>, body: &[u8]) -> Result<Self, String> {
        let format = Format::of(path);
        let bytes = body.trim_prefix(BOM);
        let not_text = |at: usize| {
            let line = line_of(bytes, at);
            format!("line {line}: this is not UTF-8 text; save it as UTF-8")
        };
        // UTF-16 would otherwise pass for ISO-8859-1.
        if let Some(at) = memchr::memchr(0, bytes) {
            return Err(not_text(at));
        }
        let (text, latin1) = match str::from_utf8(bytes) {
            Ok(text) => (text.to_owned(), false),
            Err(_) if format == Format::Properties => {
                (bytes.iter().copied().map(char::from).collect(), true)
            }
            Err(error) => return Err(not_text(error.valid_up_to())),
        };
        let stored = Stored {
            is_file: path.is_some(),
            bom: bytes.len() < body.len(),
            latin1,
            final_break: text.ends_with(BREAKS),
        };
        Self::new(format, text, stored)
    }

    fn new(format: Format, mut text: String, stored: Stored) -> Result<Self, String> {
        let Parsed {
            documents,
            comments,
        } = format.parse(&text, stored.is_file)?;
        let newline = match text.find(BREAKS).map(|at| &text.as_bytes()[at..]) {
            Some([b'\r', b'\n', ..]) => "\r\n",
            Some([b'\r', ..]) => "\r",
            _ => "\n",
        };
        if !stored.final_break {
            text.push_str(newline);
        }
        Ok(Self {
            format,
            text,
            documents,
            comments,
            newline,
            stored,
        })
    }

    /// The file with an edited copy of its text.
    pub(super) fn with_text(&self, mut text: String) -> Result<Self, String> {
        if !self.stored.final_break {
            text.truncate(text.trim_end_matches(BREAKS).len());
        }
        Self::new(self.format, text, self.stored)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let text = match self.stored.final_break {
            true => &self.text,
            false => without_break(&self.text),
        };
        if self.stored.bom {
            out.extend_from_slice(BOM);
        }
        if self.stored.latin1 {
            // New text in a .properties file is ASCII.
            out.extend(text.chars().map(|c| c as u8));
        } else {
            out.extend_from_slice(text.as_bytes());
        }
    }

    pub fn line(&self, at: usize) -> usize {
        line_of(self.text.as_bytes(), at)
    }

    /// A message about the line that holds `at`.
    pub fn fault(&self, at: usize, message: impl Display) -> String {
        fault(&self.text, at, message)
    }

    pub fn slice(&self, span: &Span) -> &str {
        &self.text[span.clone()]
    }

    pub(super) fn comments_in(&self, span: &Span) -> &[Span] {
        let before = |at: usize| self.comments.partition_point(|comment| comment.start < at);
        &self.comments[before(span.start)..before(span.end)]
    }

    /// Where the blanks that end at `at` start.
    pub(super) fn before_blanks(&self, at: usize) -> usize {
        self.text[..at].trim_end_matches(BLANKS).len()
    }

    /// The start of the line, if only blanks stand before `at` on it.
    pub(super) fn line_start(&self, at: usize) -> Option<usize> {
        let start = self.before_blanks(at);
        (start == 0 || self.text[..start].ends_with(BREAKS)).then_some(start)
    }

    /// The first offset from `at` that is neither in a comment nor one of `spaces`.
    pub(super) fn skip(&self, mut at: usize, spaces: &[char]) -> usize {
        loop {
            at = self.text.len() - self.text[at..].trim_start_matches(spaces).len();
            match self.comments_in(&(at..at + 1)) {
                [comment, ..] => at = comment.end,
                [] => return at,
            }
        }
    }

    /// The start of the next line, if only blanks and comments stand after `at` on this one.
    pub(super) fn line_end(&self, at: usize) -> Option<usize> {
        let at = self.skip(at, &BLANKS);
        after_break(&self.text, at).or((at == self.text.len()).then_some(at))
    }

    /// The start of the comment lines directly above the line that starts at `start`.
    pub(super) fn comments_above(&self, mut start: usize) -> usize {
        for comment in self.comments_in(&(0..start)).iter().rev() {
            match self.line_start(comment.start) {
                Some(above) if self.line_end(comment.end) == Some(start) => start = above,
                _ => break,
            }
        }
        start
    }
}

/// The offset after the line break at `at`, if there is one.
pub(super) fn after_break(text: &str, at: usize) -> Option<usize> {
    match text.as_bytes()[at..] {
        [b'\r', b'\n', ..] => Some(at + 2),
        [b'\r' | b'\n', ..] => Some(at + 1),
        _ => None,
    }
}

/// The offset of the first line break from `at`, or the end.
pub(super) fn next_break(text: &str, at: usize) -> usize {
    memchr::memchr2(b'\r', b'\n', &text.as_bytes()[at..]).map_or(text.len(), |len| at + len)
}

pub(super) fn without_break(text: &str) -> &str {
    let text = text.trim_suffix('\n');
    text.trim_suffix('\r')
}

fn line_of(text: &[u8], at: usize) -> usize {
    let breaks = memchr::memchr2_iter(b'\r', b'\n', &text[..at.min(text.len())]);
    1 + breaks
        .filter(|&at| !text[at..].starts_with(b"\r\n"))
        .count()
}

pub(super) fn fault(text: &str, at: usize, message: impl Display) -> String {
    format!("line {}: {message}", line_of(text.as_bytes(), at))
}
