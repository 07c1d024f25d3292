//! What a plugin says of itself.

mod example;
#[cfg(test)]
mod json_schema;
mod step;

use std::collections::BTreeMap;

use globset::GlobBuilder;
use serde::{Deserialize, Deserializer, de};

pub use self::example::Example;
pub use self::step::{Action, Step, StepType};
use crate::edit::json::Pointer;
use crate::layout::Layout;
use crate::limits::{Bytes, MANIFEST_BYTES};
use crate::locate::Nesting;
use crate::text::with_suggestion;
use crate::version::{Version, VersionSet};

const MANIFEST_VERSION: u64 = 1;

/// The steps of an upcaster plugin, and what it knows of their domains.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The format of the manifest itself: 1.
    #[serde(rename = "manifest_version")]
    _format: Option<u64>,
    /// The plugin's name, and the domain of steps that name none.
    pub name: String,
    /// The plugin's own version.
    pub version: Option<String>,
    #[serde(default)]
    pub domains: BTreeMap<String, DomainSettings>,
    #[serde(default)]
    pub compatibility: Compatibility,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Compatibility {
    /// Steps between the same versions run in this order.
    #[serde(default)]
    migration_steps: Vec<Step>,
    /// Where `when` holds, `domain` must not be at any of `versions`.
    #[serde(default)]
    pub incompatible: Vec<Rule>,
    /// Where `when` holds, `domain` must be at one of `versions`.
    #[serde(default)]
    pub requires: Vec<Rule>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The rule applies if each of these domains is at one of these versions.
    #[serde(default)]
    pub when: BTreeMap<String, VersionSet>,
    pub domain: String,
    pub versions: VersionSet,
    /// Why, for the person whose run is refused.
    pub reason: Option<String>,
    /// Where that is documented.
    pub source: Option<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct DomainSettings {
    /// The default target. Without it, that is the highest `to_version`.
    pub current: Option<Version>,
    /// Ranges of semantic versions within which no step is needed.
    #[serde(default)]
    pub compatible: Vec<VersionSet>,
    /// The domains of values within this one, by JSON Pointer. `*` is every item or member.
    #[serde(default, deserialize_with = "nestings")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
    pub nested: Vec<Nesting>,
    /// Fixed-size binary records, by generation.
    #[serde(default)]
    pub layouts: BTreeMap<u64, Layout>,
}

/// What kind of file a manifest comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Component,
    Json,
}

impl Manifest {
    /// The error completes a sentence about the plugin.
    pub fn parse(text: &[u8], carrier: Carrier) -> Result<Self, String> {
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
            step.complete(carrier).map_err(|(member, problem)| {
                format!(
                    "its manifest is wrong at `compatibility.migration_steps[{index}]{member}`: {problem}"
                )
            })?;
        }
        Ok(manifest)
    }

    pub fn steps(&self) -> &[Step] {
        &self.compatibility.migration_steps
    }

    /// For each domain, paths of versions that together take each hop once, and never turn round.
    pub fn graph(&self) -> BTreeMap<String, Vec<Vec<String>>> {
        let hop = |step: &'_ Step| {
            let ends = [step.from_version.lowest(), Some(step.to_version.clone())];
            (
                step.domain.clone(),
                step.goes_up(),
                ends,
                step.from_version.to_string(),
            )
        };
        let mut steps: Vec<_> = self.steps().iter().collect();
        steps.sort_by_cached_key(|step| hop(step));
        steps.dedup_by_key(|step| hop(step));
        let (up, down): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.goes_up());
        let mut paths = Vec::<(&Step, Vec<String>)>::new();
        for step in up.into_iter().chain(down.into_iter().rev()) {
            let leads_here = |(last, _): &&mut (&Step, _)| {
                (&last.domain, last.goes_up()) == (&step.domain, step.goes_up())
                    && step.from_version.contains(&last.to_version)
            };
            match paths.iter_mut().find(leads_here) {
                Some((last, path)) => {
                    path.push(step.to_version.to_string());
                    *last = step;
                }
                None => paths.push((
                    step,
                    vec![step.from_version.to_string(), step.to_version.to_string()],
                )),
            }
        }
        let mut graph = BTreeMap::<_, Vec<_>>::new();
        (paths.into_iter())
            .for_each(|(last, path)| graph.entry(last.domain.clone()).or_default().push(path));
        graph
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

/// A list of strings, or a lone string for a list of one.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum Lines {
    One(String),
    Many(Vec<String>),
}

pub fn one_or_many<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<String>, D::Error> {
    Ok(match Lines::deserialize(reader)? {
        Lines::One(line) => vec![line],
        Lines::Many(lines) => lines,
    })
}

/// `null` is a value too.
pub fn even_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    reader: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(reader).map(Some)
}

/// A pattern for paths within a folder. `*` stays within one name, and `**` crosses folders.
pub fn glob(pattern: &str) -> Result<globset::Glob, globset::Error> {
    let pattern = pattern.trim_prefix("./");
    GlobBuilder::new(pattern).literal_separator(true).build()
}
