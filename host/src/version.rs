//! Versions, and the sets of them that a step starts from.

use std::fmt;
use std::str::FromStr;

use semver::{BuildMetadata, Comparator, Op, VersionReq};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The version of a record. Each domain uses one of the two kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// A whole number, written in JSON as an integer. Gaps are allowed.
    Generation(u64),
    /// A semantic version, written in JSON as a string. Build metadata is not kept.
    Semantic(Box<semver::Version>),
}

impl Version {
    pub(crate) fn semantic(text: &str) -> Result<Self, String> {
        let mut version = semver::Version::parse(text)
            .map_err(|_| format!("\"{text}\" is not a semantic version such as \"1.4.0\""))?;
        version.build = BuildMetadata::EMPTY;
        Ok(Self::Semantic(Box::new(version)))
    }

    pub(crate) fn is_generation(&self) -> bool {
        matches!(self, Self::Generation(_))
    }

    /// The number, if it is a generation.
    pub fn generation(&self) -> Option<u64> {
        match self {
            Self::Generation(number) => Some(*number),
            Self::Semantic(_) => None,
        }
    }

    /// The name of this version's kind, in the plural.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Generation(_) => "generations (whole numbers such as 3)",
            Self::Semantic(_) => "semantic versions (strings such as \"1.4.0\")",
        }
    }

    /// A semantic version needs no escapes.
    pub(crate) fn to_json(&self) -> String {
        match self {
            Self::Generation(number) => number.to_string(),
            Self::Semantic(version) => format!("\"{version}\""),
        }
    }
}

impl From<u64> for Version {
    fn from(generation: u64) -> Self {
        Self::Generation(generation)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.parse().map(Self::Generation))
            .or_else(|_| Self::semantic(text))
            .map_err(|_| format!("`{text}` is not a version; write one like 3 or 1.4.0"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Generation(number) => number.fmt(f),
            Self::Semantic(version) => version.fmt(f),
        }
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Generation(number) => serializer.serialize_u64(*number),
            Self::Semantic(version) => serializer.collect_str(version),
        }
    }
}

/// A generation or a string, as versions, ranges and sizes are all written.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a string")]
pub(crate) enum NumberOrText {
    Number(u64),
    Text(String),
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match NumberOrText::deserialize(deserializer)? {
            NumberOrText::Number(number) => Ok(Self::Generation(number)),
            NumberOrText::Text(text) => Self::semantic(&text).map_err(de::Error::custom),
        }
    }
}

/// The versions that a step starts from: one, or a range of semantic versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VersionSet {
    Exact(Version),
    /// Alternatives, each with its comparators in order, so that spellings compare equal.
    Range(Vec<VersionReq>),
}

impl VersionSet {
    /// Accepts commas or spaces between comparators, and `||` between alternatives.
    /// As in npm, and unlike Cargo, a bare version means just that version.
    fn parse(text: &str) -> Result<Self, String> {
        if let Ok(version) = Version::semantic(text.trim().trim_start_matches('=').trim()) {
            return Ok(Self::Exact(version));
        }
        if text.trim().parse::<u64>().is_ok() {
            return Err(format!(
                "\"{text}\" is ambiguous; write a generation without quotes, or a range as \"{text}.x\""
            ));
        }
        let alternatives = text.split("||").map(conjunction);
        let alternatives = alternatives.collect::<Option<_>>().ok_or_else(|| {
            format!("\"{text}\" is not a version or a range such as \">=3.2.0, <3.3.0\"")
        })?;
        Ok(Self::Range(alternatives))
    }

    pub fn contains(&self, version: &Version) -> bool {
        match (self, version) {
            (Self::Exact(exact), _) => exact == version,
            (Self::Range(any), Version::Semantic(version)) => {
                any.iter().any(|range| range.matches(version))
            }
            (Self::Range(_), Version::Generation(_)) => false,
        }
    }

    pub fn is_generation(&self) -> bool {
        matches!(self, Self::Exact(version) if version.is_generation())
    }

    /// The lowest member, unless the set is empty.
    pub fn lowest(&self) -> Option<Version> {
        match self {
            Self::Exact(version) => Some(version.clone()),
            Self::Range(any) => (any.iter().flat_map(|range| &range.comparators))
                .map(lowest_allowed)
                .chain([semver::Version::new(0, 0, 0)])
                .map(|version| Version::Semantic(Box::new(version)))
                .filter(|version| self.contains(version))
                .min(),
        }
    }
}

fn conjunction(text: &str) -> Option<VersionReq> {
    let mut words = text.split([',', ' ']).filter(|word| !word.is_empty());
    words.clone().next()?;
    let mut comparators = Vec::new();
    while let Some(word) = words.next() {
        let comparator = match word {
            "*" | "x" => continue,
            ">" | ">=" | "<" | "<=" | "=" | "~" | "^" => format!("{word}{}", words.next()?),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => format!("={word}"),
            _ => word.to_owned(),
        };
        comparators.push(Comparator::parse(&comparator).ok()?);
    }
    comparators.sort_by_cached_key(lowest_allowed);
    Some(VersionReq { comparators })
}

/// For a comparator that sets a lower bound, the first version within it.
fn lowest_allowed(bound: &Comparator) -> semver::Version {
    let (minor, patch) = (bound.minor.unwrap_or(0), bound.patch.unwrap_or(0));
    let named = semver::Version::new(bound.major, minor, patch);
    match (bound.op, bound.minor, bound.patch) {
        (Op::Greater, None, _) => semver::Version::new(bound.major.saturating_add(1), 0, 0),
        (Op::Greater, _, None) => semver::Version::new(bound.major, minor.saturating_add(1), 0),
        (Op::Greater, ..) if bound.pre.is_empty() => semver::Version {
            patch: patch.saturating_add(1),
            ..named
        },
        (Op::Greater, ..) => named,
        _ => semver::Version {
            pre: bound.pre.clone(),
            ..named
        },
    }
}

impl fmt::Display for VersionSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(version) => version.fmt(f),
            Self::Range(any) => {
                let any: Vec<_> = any.iter().map(VersionReq::to_string).collect();
                f.write_str(&any.join(" || "))
            }
        }
    }
}

impl<'de> Deserialize<'de> for VersionSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match NumberOrText::deserialize(deserializer)? {
            NumberOrText::Number(number) => Ok(Self::Exact(number.into())),
            NumberOrText::Text(text) => Self::parse(&text).map_err(de::Error::custom),
        }
    }
}
