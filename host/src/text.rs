//! Small pieces of the messages that people read.

use std::fmt::{self, Display, Write};

/// Shows text from a record, a file name or a plugin so that it cannot steer a terminal:
/// control characters, line breaks and direction overrides appear as escapes.
pub struct Printable<T>(pub T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut shown = String::new();
        for c in self.0.to_string().chars() {
            let steers = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || steers {
                shown.extend(c.escape_default());
            } else {
                shown.push(c);
            }
        }
        f.pad(&shown)
    }
}

/// A number with its noun: `1 record`, `2,500 records`.
pub struct Count<'a>(pub u64, pub &'a str);

impl Display for Count<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = self.0.to_string();
        for (at, digit) in digits.char_indices() {
            if at > 0 && (digits.len() - at).is_multiple_of(3) {
                f.write_char(',')?;
            }
            f.write_char(digit)?;
        }
        match self {
            Self(_, "") => Ok(()),
            Self(1, noun) => write!(f, " {noun}"),
            Self(_, noun) => write!(f, " {noun}s"),
        }
    }
}

/// The items, separated by commas.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// The remedy for a name that is not one of `known`: the likely one, or else all of them.
pub(crate) fn suggest(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let known = || known.iter().map(AsRef::as_ref);
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    match known().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(best) if likeness(best) > 0.8 => format!("did you mean `{best}`?"),
        Some(_) => format!(
            "expected one of {}",
            list(known().map(|k| format!("`{k}`")))
        ),
        None => "there are none".to_owned(),
    }
}

/// Shortens serde's message for an unknown member to a suggestion.
pub(crate) fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(name) if message.starts_with("unknown field") => {
            format!("unknown key `{name}`; {}", suggest(name, quoted))
        }
        _ => message.to_owned(),
    }
}

/// Cuts text from a plugin or a record down to about `bytes`.
pub(crate) fn shorten(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str("...");
        text.shrink_to_fit();
    }
    text
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// White space is ignored.
pub(crate) fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let digits = text.chars().filter(|c| !c.is_whitespace());
    let digits: Vec<u32> = digits.map(|c| c.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else {
        return None;
    };
    Some(pairs.iter().map(|[a, b]| (a * 16 + b) as u8).collect())
}

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) fn without_mark(text: &[u8]) -> &[u8] {
    text.trim_prefix(BYTE_ORDER_MARK)
}

/// What follows a byte order mark, unless a file is binary and only begins like one.
pub(crate) fn after_mark(file: &[u8]) -> Option<&[u8]> {
    (file.strip_prefix(BYTE_ORDER_MARK)).filter(|rest| is_text(rest))
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

/// Text without what depends on where it was saved: a byte order mark and carriage returns.
pub(crate) fn plain_bytes(text: &[u8]) -> impl Iterator<Item = u8> {
    (without_mark(text).iter().copied()).filter(|&byte| byte != b'\r')
}

/// Bytes as text, with those that are not UTF-8 written as `\xNN`.
pub(crate) fn escape_invalid(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.fold(String::new(), |mut text, chunk| {
        let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
        text
    })
}

/// Two records, to be compared by eye: both as text, or else both as lines of hex.
pub(crate) fn side_by_side(a: &[u8], b: &[u8]) -> [String; 2] {
    const MOST_BYTES: usize = 256 << 10;
    let line = |bytes: &[u8]| bytes.chunks(4).map(hex).collect::<Vec<_>>().join(" ");
    let as_text = [a, b].into_iter().all(is_text);
    [a, b].map(|bytes| {
        let bytes = &bytes[..bytes.len().min(MOST_BYTES + 1)];
        let text = match as_text {
            true => String::from_utf8_lossy(bytes).into_owned(),
            false => bytes.chunks(16).map(line).collect::<Vec<_>>().join("\n"),
        };
        shorten(text, MOST_BYTES)
    })
}
