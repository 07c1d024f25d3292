//! What a plugin says of itself.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::edit::json::Pointer;
use crate::layout::{Conversion, FieldChange, Layout};
use crate::limits::{Bytes, MANIFEST_BYTES};
use crate::locate::Nesting;
use crate::schema::Schema;
use crate::text::{parse_hex, with_suggestion};
use crate::version::{Version, VersionSet};

const MANIFEST_VERSION: u64 = 1;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default, rename = "manifest_version")]
    _format: de::IgnoredAny,
    pub name: String,
    pub version: Option<String>,
    #[serde(default)]
    pub domains: BTreeMap<String, DomainSettings>,
    #[serde(default)]
    compatibility: Compatibility,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Compatibility {
    #[serde(default)]
    migration_steps: Vec<Step>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DomainSettings {
    pub current: Option<Version>,
    #[serde(default)]
    pub compatible: Vec<VersionSet>,
    #[serde(default, deserialize_with = "nestings")]
    pub nested: Vec<Nesting>,
    #[serde(default)]
    pub layouts: BTreeMap<u64, Layout>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The manifest's name, unless given.
    #[serde(default)]
    pub domain: String,
    pub from_version: VersionSet,
    pub to_version: Version,
    #[serde(default, rename = "type")]
    _kind: StepKind,
    pub summary: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub notes: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub risks: Vec<String>,
    pub remedy: Option<String>,
    #[serde(default)]
    pub drops: bool,
    #[serde(default)]
    pub context: bool,
    #[serde(default)]
    pub examples: Vec<Example>,
    pub old_size: Option<usize>,
    pub new_size: Option<usize>,
    pub zero_check: Option<bool>,
    pub old_schema: Option<Schema>,
    pub new_schema: Option<Schema>,
    /// What happens to each field, if both versions have a layout.
    #[serde(skip)]
    pub changes: Vec<FieldChange>,
    /// Present if the host runs the step itself.
    #[serde(skip)]
    pub conversion: Option<Conversion>,
    #[serde(default)]
    pub parameters: StepParameters,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StepKind {
    #[default]
    Function,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepParameters {
    #[serde(default, deserialize_with = "file_glob")]
    pub file: Option<GlobMatcher>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenExample")]
pub struct Example {
    pub old: Vec<u8>,
    /// Absent if the step drops this record.
    pub new: Option<Vec<u8>>,
    /// Whether `new` is compared as JSON, rather than byte for byte.
    pub is_json: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenExample {
    #[serde(default, deserialize_with = "even_null")]
    old: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "even_null")]
    new: Option<Box<RawValue>>,
    old_hex: Option<String>,
    new_hex: Option<String>,
}

impl Manifest {
    /// The error completes a sentence about the plugin.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        if text.len() > MANIFEST_BYTES {
            let limit = Bytes(MANIFEST_BYTES);
            return Err(format!("its manifest is larger than {limit}"));
        }
        check_format(text)?;
        let mut reader = serde_json::Deserializer::from_slice(text);
        let mut manifest: Self =
            serde_path_to_error::deserialize(&mut reader).map_err(|error| {
                let problem = with_suggestion(&error.inner().to_string());
                format!("its manifest is wrong at `{}`: {problem}", error.path())
            })?;
        if manifest.name.is_empty() {
            return Err("its manifest has an empty `name`".into());
        }
        for (index, step) in (manifest.compatibility.migration_steps.iter_mut()).enumerate() {
            if step.domain.is_empty() {
                step.domain.clone_from(&manifest.name);
            }
            step.validate().map_err(|problem| {
                format!(
                    "its manifest is wrong at `compatibility.migration_steps[{index}]`: {problem}"
                )
            })?;
        }
        Ok(manifest)
    }

    pub fn steps(&self) -> &[Step] {
        &self.compatibility.migration_steps
    }

    pub fn steps_mut(&mut self) -> &mut Vec<Step> {
        &mut self.compatibility.migration_steps
    }
}

/// Read first and alone, since a later format would otherwise fail on its unknown members.
fn check_format(text: &[u8]) -> Result<(), String> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object")]
    struct Format {
        manifest_version: Option<u64>,
    }
    let format: Format = serde_json::from_slice(text)
        .map_err(|error| format!("its manifest cannot be read as JSON: {error}"))?;
    match format.manifest_version {
        None | Some(MANIFEST_VERSION) => Ok(()),
        Some(other) => Err(format!(
            "its manifest has `manifest_version` {other}, and this upcaster reads \
             {MANIFEST_VERSION}; update upcaster"
        )),
    }
}

impl Step {
    pub fn derived(
        domain: &str,
        [from, to]: [Version; 2],
        sizes: [usize; 2],
        changes: Vec<FieldChange>,
        conversion: Conversion,
    ) -> Self {
        Self {
            domain: domain.to_owned(),
            from_version: VersionSet::Exact(from),
            to_version: to,
            _kind: StepKind::Function,
            summary: Some("derived from the layouts".to_owned()),
            notes: Vec::new(),
            risks: Vec::new(),
            remedy: None,
            drops: false,
            context: false,
            examples: Vec::new(),
            old_size: Some(sizes[0]),
            new_size: Some(sizes[1]),
            zero_check: None,
            old_schema: None,
            new_schema: None,
            changes,
            conversion: Some(conversion),
            parameters: StepParameters::default(),
        }
    }

    /// Such as `player 1 -> 2`.
    pub fn label(&self) -> String {
        let (from, to) = (&self.from_version, &self.to_version);
        format!("{} {from} -> {to}", self.domain)
    }

    pub fn goes_up(&self) -> bool {
        let lowest = self.from_version.lowest();
        lowest.is_some_and(|lowest| lowest < self.to_version)
    }

    pub fn file(&self) -> Option<&str> {
        let file = self.parameters.file.as_ref();
        file.map(|matcher| matcher.glob().glob())
    }

    fn validate(&self) -> Result<(), &'static str> {
        if self.from_version.is_generation() != self.to_version.is_generation() {
            Err("`from_version` and `to_version` must both be generations or both be strings")
        } else if self.from_version == VersionSet::Exact(self.to_version.clone()) {
            Err("`from_version` and `to_version` are the same; a step must change the version")
        } else if self.from_version.lowest().is_none() {
            Err("no version is in the range `from_version`")
        } else if !self.drops && self.examples.iter().any(|example| example.new.is_none()) {
            Err("an example has no `new` or `new_hex`, and the step does not declare `drops`")
        } else {
            Ok(())
        }
    }
}

impl TryFrom<WrittenExample> for Example {
    type Error = &'static str;

    fn try_from(written: WrittenExample) -> Result<Self, Self::Error> {
        let side = |json: Option<Box<RawValue>>, hex: Option<String>| match (json, hex) {
            (Some(_), Some(_)) => Err("give each side as JSON or as hex, not both"),
            (Some(json), None) => Ok(Some(json.get().as_bytes().to_vec())),
            (None, Some(hex)) => {
                (parse_hex(&hex).map(Some)).ok_or("hex must be pairs of the digits 0-9 and a-f")
            }
            (None, None) => Ok(None),
        };
        Ok(Self {
            is_json: written.new.is_some(),
            old: side(written.old, written.old_hex)?.ok_or("`old` or `old_hex` is missing")?,
            new: side(written.new, written.new_hex)?,
        })
    }
}

fn nestings<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<Nesting>, D::Error> {
    let nesting = |(pointer, domain): (String, String)| {
        let pointer = Pointer::parse(&pointer).map_err(de::Error::custom)?;
        Ok(Nesting { pointer, domain })
    };
    // Backwards, so that a name is tried before a `*` in its place.
    BTreeMap::deserialize(reader)?
        .into_iter()
        .rev()
        .map(nesting)
        .collect()
}

fn even_null<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(reader).map(Some)
}

/// A list of strings, or a lone string for a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Lines {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Lines::deserialize(reader)? {
        Lines::One(line) => vec![line],
        Lines::Many(lines) => lines,
    })
}

/// A pattern for paths within a folder. `*` stays within one name, and `**` crosses folders.
pub fn glob(pattern: &str) -> Result<globset::Glob, globset::Error> {
    let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
    GlobBuilder::new(pattern).literal_separator(true).build()
}

fn file_glob<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<GlobMatcher>, D::Error> {
    let glob = glob(&String::deserialize(reader)?).map_err(de::Error::custom)?;
    Ok(Some(glob.compile_matcher()))
}
