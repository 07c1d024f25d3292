//! The whitespace that new entries and new values get.

use super::container::Gaps;
use super::scan;

/// How the entries of one array or object are set out.
#[derive(Clone, Copy)]
pub(super) struct Layout<'t> {
    pub colon: &'t [u8],
    /// Between entries that share a line.
    comma: &'t [u8],
    /// `None` if the entries share a line.
    line: Option<Line<'t>>,
}

/// The whitespace before an entry on a line of its own: `start`, then `levels` times `unit`.
#[derive(Clone, Copy)]
struct Line<'t> {
    start: &'t [u8],
    unit: &'t [u8],
    levels: usize,
}

/// The last line break in `gap`, with the indentation that follows it.
fn line_start(gap: &[u8]) -> Option<&[u8]> {
    let feed = gap.iter().rposition(|&byte| byte == b'\n')?;
    let start = feed - usize::from(gap[..feed].ends_with(b"\r"));
    gap[start..].split(|&byte| byte == b',').next()
}

impl<'t> Layout<'t> {
    pub const COMPACT: Self = Self {
        colon: b":",
        comma: b",",
        line: None,
    };

    /// For a top-level value with one entry on each line.
    pub fn indented(line_break: &'t [u8], unit: &'t [u8]) -> Self {
        Self {
            colon: b": ",
            comma: b", ",
            line: Some(Line {
                start: line_break,
                unit,
                levels: 1,
            }),
        }
    }

    /// The layout of a container in `text` that has entries, with what it does not show taken
    /// from this one.
    pub fn observe(self, text: &'t [u8], gaps: &Gaps) -> Self {
        let [open, close, separator, colon] =
            [&gaps.open, &gaps.close, &gaps.separator, &gaps.colon].map(|gap| &text[gap.clone()]);
        let line = line_start(if separator.is_empty() {
            open
        } else {
            separator
        });
        let colon = match colon {
            [] if separator == b", " => b": ",
            [] => self.colon,
            colon => colon,
        };
        let comma: &[u8] = match separator {
            [_, ..] if line.is_none() => separator,
            _ if colon.ends_with(b" ") => b", ",
            _ => b",",
        };
        let line = line.map(|start| Line {
            start,
            unit: line_start(close)
                .and_then(|outer| start.strip_prefix(outer))
                .or(self.line.map(|line| line.unit))
                .unwrap_or(b"  "),
            levels: 0,
        });
        Self { colon, comma, line }
    }

    /// The layout for an empty container with `inside` between its brackets.
    pub fn observe_empty(self, inside: &'t [u8]) -> Self {
        match (self.line, line_start(inside)) {
            (None, Some(start)) => Self::indented(start, b"  "),
            _ => self,
        }
    }

    /// The layout for a new container that is an entry of this one.
    pub fn nested(mut self) -> Self {
        if let Some(line) = &mut self.line {
            line.levels += 1;
        }
        self
    }

    fn outer(mut self) -> Self {
        if let Some(line) = &mut self.line {
            line.levels = line.levels.saturating_sub(1);
        }
        self
    }

    pub fn before_first(self, out: &mut Vec<u8>) {
        if let Some(line) = self.line {
            out.extend_from_slice(line.start);
            (0..line.levels).for_each(|_| out.extend_from_slice(line.unit));
        }
    }

    pub fn between(self, out: &mut Vec<u8>) {
        match self.line {
            Some(_) => out.push(b','),
            None => out.extend_from_slice(self.comma),
        }
        self.before_first(out);
    }

    pub fn after_last(self, out: &mut Vec<u8>) {
        self.outer().before_first(out);
    }

    /// Appends a valid JSON value with all its whitespace replaced by this layout's.
    pub fn apply(self, value: &[u8], out: &mut Vec<u8>) {
        let mut layout = self.outer();
        let mut at = 0;
        while at < value.len() {
            let (byte, start) = scan::token(value, at);
            at = start + 1;
            match byte {
                b'{' | b'[' => {
                    out.push(byte);
                    if let (close @ (b'}' | b']'), end) = scan::token(value, at) {
                        out.push(close);
                        at = end + 1;
                    } else {
                        layout = layout.nested();
                        layout.before_first(out);
                    }
                }
                b'}' | b']' => {
                    layout.after_last(out);
                    layout = layout.outer();
                    out.push(byte);
                }
                b',' => layout.between(out),
                b':' => out.extend_from_slice(layout.colon),
                _ => {
                    at = scan::value(value, start, 0).unwrap_or(value.len());
                    out.extend_from_slice(&value[start..at]);
                }
            }
        }
    }
}
