//! One step of a manifest, and who carries it out.

use std::collections::BTreeMap;
use std::fmt;

use globset::GlobMatcher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Carrier, Example, glob, one_or_many};
use crate::declared::whole::Sql;
use crate::declared::{Bump, Check, Edit, Seam, Subject, Whole};
use crate::edit::splice::Splice;
use crate::history::encode;
use crate::layout::{Conversion, FieldChange};
use crate::schema::Schema;
use crate::text::with_suggestion;
use crate::version::{Version, VersionSet};

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The manifest's name, unless given.
    #[serde(default)]
    pub domain: String,
    pub from_version: VersionSet,
    pub to_version: Version,
    #[serde(default, rename = "type")]
    pub kind: StepType,
    /// Whether a function or the project's `stitcher` must do it, with `verify` as the judge.
    requires_stitcher: Option<bool>,
    /// What it does, for the plan.
    pub summary: Option<String>,
    /// What to know before approving it.
    #[serde(default, deserialize_with = "one_or_many")]
    #[cfg_attr(test, schemars(with = "Option<super::Lines>"))]
    pub notes: Vec<String>,
    /// What may go wrong.
    #[serde(default, deserialize_with = "one_or_many")]
    #[cfg_attr(test, schemars(with = "Option<super::Lines>"))]
    pub risks: Vec<String>,
    /// What to do if it fails.
    pub remedy: Option<String>,
    /// Whether its function may delete records.
    #[serde(default)]
    pub drops: bool,
    /// Whether its function is told each record's key and version.
    #[serde(default)]
    pub context: bool,
    /// Whether it neither reads nor changes the values of other versions within its own.
    #[serde(default)]
    pub ignores_nested: bool,
    /// Has only the values that its function changes written into the old JSON record.
    pub splice: Option<Splice>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<super::example::WrittenExample>"))]
    pub examples: Vec<Example>,
    /// The size in bytes of every record before it.
    pub old_size: Option<usize>,
    /// The size in bytes of every record after it.
    pub new_size: Option<usize>,
    /// If false, the sanity check does not try `old_size` zero bytes.
    pub zero_check: Option<bool>,
    /// A JSON Schema that every record must meet before it.
    #[cfg_attr(test, schemars(with = "Option<serde_json::Value>"))]
    pub old_schema: Option<Schema>,
    /// A JSON Schema that every record must meet after it.
    #[cfg_attr(test, schemars(with = "Option<serde_json::Value>"))]
    pub new_schema: Option<Schema>,
    /// Those of its `type`.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, serde_json::Value>"))]
    pub parameters: BTreeMap<String, Box<RawValue>>,

    #[serde(skip)]
    pub action: Action,
    #[serde(skip)]
    file: Option<GlobMatcher>,
    #[serde(skip)]
    pub check: Option<Check>,
    #[serde(skip)]
    pub seam: Option<Seam>,
    /// What happens to each field, if both versions have a layout.
    #[serde(skip)]
    pub changes: Vec<FieldChange>,
}

/// The kinds of step. All but `Function` are declarative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepType {
    /// Code in a component, or a conversion between two layouts.
    #[default]
    Function,
    /// Renames a key.
    ConfigRename,
    /// Changes a key's value.
    ConfigValueChange,
    /// Sets a dependency's version in build files.
    DependencyVersionBump,
    /// Replaces a flag in a stored command line.
    ScaffolderFlagChange,
    /// Runs SQL in a database, or adds a changeset to a folder.
    SchemaMigration,
    /// Adapts code to a changed API, through the stitcher.
    ApiBreakingChange,
    /// Replaces generated seams, through the stitcher.
    SeamContractChange,
    /// Applies a JSON Patch.
    JsonPatch,
    /// Adds a file to a folder.
    FileCreate,
    /// Moves files within a folder.
    FileMove,
}

/// As a manifest spells it.
impl fmt::Display for StepType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(encode(self).trim_matches('"'))
    }
}

impl StepType {
    pub(super) fn needs_check(self) -> bool {
        !matches!(
            self,
            Self::Function | Self::JsonPatch | Self::FileCreate | Self::FileMove
        )
    }

    pub(super) fn is_seam(self) -> bool {
        matches!(self, Self::ApiBreakingChange | Self::SeamContractChange)
    }
}

#[derive(Debug, Default)]
pub enum Action {
    /// The sandbox runs it on each record.
    #[default]
    Function,
    /// The host converts each record between two layouts.
    Derived(Conversion),
    /// The host edits each record.
    Edit(Edit),
    /// The store carries it out, once.
    Whole(Whole),
}

/// The member of the step that is wrong, as a path from there, and what is wrong with it.
type Wrong = (String, String);

fn wrong<T>(member: &str, problem: impl Into<String>) -> Result<T, Wrong> {
    Err((member.to_owned(), problem.into()))
}

const FILE: &str = "file";
const CHECK: &str = "idempotency_check";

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
            kind: StepType::Function,
            requires_stitcher: None,
            summary: Some("derived from the layouts".to_owned()),
            notes: Vec::new(),
            risks: Vec::new(),
            remedy: None,
            drops: false,
            context: false,
            ignores_nested: false,
            splice: None,
            examples: Vec::new(),
            old_size: Some(sizes[0]),
            new_size: Some(sizes[1]),
            zero_check: None,
            old_schema: None,
            new_schema: None,
            parameters: BTreeMap::new(),
            action: Action::Derived(conversion),
            file: None,
            check: None,
            seam: None,
            changes,
        }
    }

    /// Such as `player 1 -> 2`, with its type if it is declarative.
    pub fn label(&self) -> String {
        match self.kind {
            StepType::Function => self.hop_label(),
            kind => format!("{} {kind}", self.hop_label()),
        }
    }

    pub fn hop_label(&self) -> String {
        let (from, to) = (&self.from_version, &self.to_version);
        format!("{} {from} -> {to}", self.domain)
    }

    pub fn goes_up(&self) -> bool {
        let lowest = self.from_version.lowest();
        lowest.is_some_and(|lowest| lowest < self.to_version)
    }

    pub fn needs_stitcher(&self) -> bool {
        self.requires_stitcher.unwrap_or(self.kind.is_seam())
    }

    pub fn file(&self) -> Option<&str> {
        self.file.as_ref().map(|matcher| matcher.glob().glob())
    }

    /// Whether it is for only some files of a folder.
    pub fn picks_files(&self) -> bool {
        self.file.is_some() || matches!(self.action, Action::Edit(Edit::Bump(_)))
    }

    pub fn sql(&self) -> Option<&Sql> {
        match &self.action {
            Action::Whole(Whole::Sql(sql)) => Some(sql),
            _ => None,
        }
    }

    pub fn is_for(&self, path: &str) -> bool {
        match (&self.file, &self.action) {
            (Some(file), _) => file.is_match(path),
            (None, Action::Edit(edit)) => edit.is_for(path),
            (None, _) => true,
        }
    }

    /// Whether a record needs nothing of a function or the stitcher. A check that holds never
    /// hides code that is still to be replaced.
    pub fn is_done(&self, subject: Subject) -> Result<bool, String> {
        let is_left = |seam: &Seam| seam.is_left_in(subject.body);
        match &self.check {
            Some(check) if !self.seam.as_ref().is_some_and(is_left) => check.holds(subject),
            _ => Ok(false),
        }
    }

    /// Checks what its members say together, and reads its parameters.
    pub(super) fn complete(&mut self, carrier: Carrier) -> Result<(), Wrong> {
        self.check_versions()
            .or_else(|problem| wrong("", problem))?;
        let file = self.common::<String>(FILE)?.map(|pattern| glob(&pattern));
        self.file = (file.transpose())
            .or_else(|error| wrong(".parameters.file", error.to_string()))?
            .map(|glob| glob.compile_matcher());
        self.check = self.common(CHECK)?;
        if self.kind.is_seam() {
            self.seam = Some(self.own_parameters()?);
        }
        self.action = self.read_action(carrier)?;
        if self.check.is_none() && self.kind.needs_check() {
            let problem = format!(
                "a `{}` needs an `{CHECK}`, such as {{\"exists\": KEY}}, {{\"absent\": KEY}}, \
                 {{\"equals\": [KEY, VALUE]}}, {{\"contains\": TEXT}} or \"checksum\"",
                self.kind
            );
            return wrong(".parameters", problem);
        }
        Ok(())
    }

    fn check_versions(&self) -> Result<(), &'static str> {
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

    fn read_action(&self, carrier: Carrier) -> Result<Action, Wrong> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct NoParameters {}

        use StepType::*;
        let edit = match self.kind {
            _ if self.needs_stitcher() => {
                return Ok(match carrier {
                    Carrier::Component => Action::Function,
                    Carrier::Json => Action::Whole(Whole::Stitch),
                });
            }
            ApiBreakingChange | SeamContractChange => {
                let problem = format!("every `{}` needs it; remove this member", self.kind);
                return wrong(".requires_stitcher", problem);
            }
            Function if carrier == Carrier::Json => {
                let problem = "a step with no `type` is a function, which only a `.wasm` \
                               component can hold; give it a type such as \"config_rename\"";
                return wrong("", problem);
            }
            Function => {
                return self
                    .own_parameters()
                    .map(|NoParameters {}| Action::Function);
            }
            SchemaMigration => return Ok(Action::Whole(Whole::Sql(self.own_parameters()?))),
            FileCreate => return Ok(Action::Whole(Whole::Create(self.own_parameters()?))),
            FileMove => return Ok(Action::Whole(Whole::Move(self.own_parameters()?))),
            ConfigRename => Edit::Rename(self.own_parameters()?),
            ConfigValueChange => Edit::Value(self.own_parameters()?),
            ScaffolderFlagChange => Edit::Flag(self.own_parameters()?),
            DependencyVersionBump => {
                let mut bump: Bump = self.own_parameters()?;
                bump.allow_downgrade |= !self.goes_up();
                Edit::Bump(bump)
            }
            JsonPatch => Edit::Patch(self.own_parameters()?),
        };
        Ok(Action::Edit(edit))
    }

    /// One of the parameters that any type may have.
    fn common<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Wrong> {
        let value = self.parameters.get(name);
        (value.map(|value| read(value.get(), &format!(".parameters.{name}")))).transpose()
    }

    fn own_parameters<T: DeserializeOwned>(&self) -> Result<T, Wrong> {
        let own = self
            .parameters
            .iter()
            .filter(|(name, _)| ![FILE, CHECK].contains(&name.as_str()));
        read(&encode(&own.collect::<BTreeMap<_, _>>()), ".parameters")
    }
}

fn read<T: DeserializeOwned>(json: &str, member: &str) -> Result<T, Wrong> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let member = match error.path().iter().next() {
            Some(_) => format!("{member}.{}", error.path()),
            None => member.to_owned(),
        };
        // Its line and column are within this fragment, and not within the manifest.
        let problem = error.inner().to_string();
        let problem = problem
            .rsplit_once(" at line ")
            .map_or(&*problem, |(problem, _)| problem);
        let problem = match problem.strip_suffix(", there are no fields") {
            Some(unknown) => format!("{unknown}, expected `{FILE}` or `{CHECK}`"),
            None => problem.to_owned(),
        };
        (member, with_suggestion(&problem))
    })
}
