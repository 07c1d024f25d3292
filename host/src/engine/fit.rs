//! Makes a result suit the place where it is stored.

use crate::edit::json;
use crate::store::RecordKind;

/// If a result does not suit the place where it is stored, writes one that does to `out`.
#[inline]
pub fn fit(
    kind: RecordKind,
    old: &[u8],
    new: &[u8],
    out: &mut Vec<u8>,
) -> Option<Result<(), String>> {
    match kind {
        RecordKind::Line
            if memchr::memchr2(b'\n', b'\r', new).is_some() || new.trim_ascii().is_empty() =>
        {
            out.clear();
            Some(
                json::one_line(new, out)
                    .map_err(|error| format!("the result cannot be a line of JSON Lines: {error}")),
            )
        }
        // Line breaks in JSON are only layout, so a file can keep the kind that it had.
        RecordKind::File if uses_crlf(old) && !uses_crlf(new) && is_json(new) => {
            out.clear();
            for (index, line) in new.split(|&byte| byte == b'\n').enumerate() {
                out.extend_from_slice(if index > 0 { b"\r\n" } else { b"" });
                out.extend_from_slice(line.trim_suffix(b"\r"));
            }
            Some(Ok(()))
        }
        _ => None,
    }
}

fn uses_crlf(text: &[u8]) -> bool {
    let mut breaks = memchr::memchr_iter(b'\n', text).peekable();
    breaks.peek().is_some() && breaks.all(|at| text[..at].ends_with(b"\r"))
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}
