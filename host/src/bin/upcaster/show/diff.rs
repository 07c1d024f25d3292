//! A few lines that show how one record changes.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::{BAD, DIM, GOOD, Text};

const MOST_LINES: usize = 24;
const LINE_CHARACTERS: usize = 300;
/// How much of a long line is shown before its first difference.
const LEAD_CHARACTERS: usize = 40;

pub fn show(text: &mut Text, old: &str, new: &str) {
    let diff = (TextDiff::configure().timeout(Duration::from_millis(200))).diff_lines(old, new);
    let hunks = diff.grouped_ops(1);
    let mut changes = hunks.iter().flatten().flat_map(|op| diff.iter_changes(op));
    let same = match old.lines().count() {
        1 => (old.chars().zip(new.chars()))
            .take_while(|(a, b)| a == b)
            .count(),
        _ => 0,
    };
    let skip = if same > LINE_CHARACTERS / 2 {
        same - LEAD_CHARACTERS
    } else {
        0
    };
    // Otherwise both sides would look the same.
    let only_spacing = old != new && old.split_whitespace().eq(new.split_whitespace());
    if only_spacing {
        text.line(DIM, "  only white space or line ends differ:");
    }
    for change in changes.by_ref().take(MOST_LINES) {
        let (style, sign) = match change.tag() {
            ChangeTag::Delete => (BAD, '-'),
            ChangeTag::Insert => (GOOD, '+'),
            ChangeTag::Equal => (DIM, ' '),
        };
        let line = match only_spacing {
            true => change.value().to_owned(),
            false => (change.value().trim_end_matches(['\r', '\n'])).replace('\t', "    "),
        };
        let mut rest = line.chars().skip(skip);
        let shown: String = rest.by_ref().take(LINE_CHARACTERS).collect();
        let [before, after] =
            [skip > 0, rest.next().is_some()].map(|cut| if cut { "..." } else { "" });
        text.line(style, format!("  {sign} {before}{shown}{after}"));
    }
    if changes.next().is_some() {
        text.line(DIM, "  ...");
    }
}
