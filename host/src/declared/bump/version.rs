//! Versions as build files write them, and their order.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use serde::Deserialize;

/// One version, perhaps after an operator such as `^`. It needs no escape in any build file.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Requirement {
    text: String,
    operator_len: usize,
}

impl TryFrom<String> for Requirement {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| {
            format!("`{text}` is not one version; write it like `3.4.0`, `2.1.Final` or `^1.2.0`")
        })
    }
}

/// What follows a version's numbers, lowest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Alpha,
    Beta,
    Milestone,
    Candidate,
    Preview,
    Release,
    Variant,
}

/// A run of digits, which sorts by its length first, or of letters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Number(usize, String),
    Word(String),
}

impl Requirement {
    pub fn parse(text: &str) -> Option<Self> {
        let mut operators = ["^", "~", "=", ">="].into_iter();
        let version = operators.find_map(|operator| text.strip_prefix(operator));
        let version = version.map_or(text, |version| version.trim_start_matches(' '));
        let numbered = version.trim_prefix('v');
        let is_plain = numbered.starts_with(|c: char| c.is_ascii_digit())
            && numbered.ends_with(|c: char| c.is_ascii_alphanumeric())
            && (numbered.chars()).all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
            && !numbered.split('.').take(3).any(|p| p == "x" || p == "X");
        is_plain.then(|| Self {
            text: text.to_owned(),
            operator_len: text.len() - version.len(),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn operator_len(&self) -> usize {
        self.operator_len
    }

    pub fn has_operator(&self) -> bool {
        self.operator_len > 0
    }

    /// Orders by semantic versioning, or else by Maven's qualifiers. Operators do not count.
    pub fn compare(&self, other: &Self, semver: bool) -> Ordering {
        self.key(semver).cmp(&other.key(semver))
    }

    fn key(&self, semver: bool) -> (Vec<Part>, Stage, Vec<Part>) {
        let mut version = self.text[self.operator_len..].trim_start_matches('v');
        if semver {
            version = version.split_once('+').map_or(version, |(own, _)| own);
        }
        let end = version.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (numbers, qualifier) = version.split_at(end.unwrap_or(version.len()));
        let (mut numbers, mut qualifier) = (parts(numbers), parts(qualifier));
        while matches!(numbers.last(), Some(Part::Number(0, _))) {
            numbers.pop();
        }
        let stage = match qualifier.first() {
            None => Stage::Release,
            Some(_) if semver => Stage::Preview,
            Some(Part::Number(..)) => Stage::Variant,
            Some(Part::Word(word)) => match word.as_str() {
                "alpha" | "a" => Stage::Alpha,
                "beta" | "b" => Stage::Beta,
                "milestone" | "m" => Stage::Milestone,
                "rc" | "cr" => Stage::Candidate,
                "snapshot" => Stage::Preview,
                "final" | "ga" | "release" => Stage::Release,
                _ => Stage::Variant,
            },
        };
        if !semver && stage != Stage::Variant && !qualifier.is_empty() {
            // The stage stands for the word, whichever way that is spelt.
            qualifier.remove(0);
        }
        (numbers, stage, qualifier)
    }
}

fn parts(text: &str) -> Vec<Part> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let runs = text.as_bytes().chunk_by(|a, b| class(a) == class(b));
    runs.filter_map(|run| {
        let text = String::from_utf8_lossy(run).to_lowercase();
        let digits = text.trim_start_matches('0');
        match class(&run[0]) {
            (true, _) => Some(Part::Number(digits.len(), digits.to_owned())),
            (_, true) => Some(Part::Word(text)),
            _ => None,
        }
    })
    .collect()
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
