//! Builds the manifest. Each key of `plugin!` calls the method of that name, so the compiler
//! rejects unknown keys and values of the wrong type.

#![allow(missing_docs, reason = "`plugin!` documents the keys")]

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The version of a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Version {
    /// An integer that counts up.
    Generation(u64),
    /// A semantic version such as `2.1.0`; as a step's `from`, also a range of them.
    Semantic(String),
}

impl From<u64> for Version {
    fn from(generation: u64) -> Self {
        Self::Generation(generation)
    }
}

impl From<&str> for Version {
    fn from(version: &str) -> Self {
        Self::Semantic(version.to_owned())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generation(generation) => generation.fmt(f),
            Self::Semantic(version) => version.fmt(f),
        }
    }
}

pub struct Manifest {
    pub name: &'static str,
    pub version: &'static str,
    pub domains: Vec<(&'static str, Domain)>,
    pub rules: Vec<(&'static str, Value)>,
    pub steps: Vec<Step>,
}

impl Manifest {
    pub(crate) fn to_json(&self) -> String {
        let steps: Vec<_> = self.steps.iter().map(|step| &step.members).collect();
        let mut manifest = json!({
            "name": self.name,
            "version": self.version,
            "compatibility": { "migration_steps": steps },
        });
        for (name, rules) in &self.rules {
            manifest["compatibility"][name] = rules.clone();
        }
        if !self.domains.is_empty() {
            let domains = self.domains.iter().map(|(name, d)| (name, &d.members));
            manifest["domains"] = json!(domains.collect::<BTreeMap<_, _>>());
        }
        manifest.to_string()
    }
}

macro_rules! setters {
    ($($key:ident($type:ty);)*) => {$(
        pub fn $key(self, value: $type) -> Self {
            self.with(stringify!($key), json!(value))
        }
    )*};
}

#[derive(Default)]
pub struct Domain {
    members: Map<String, Value>,
}

impl Domain {
    fn with(mut self, name: &str, value: Value) -> Self {
        self.members.insert(name.to_owned(), value);
        self
    }

    pub fn current(self, version: impl Into<Version>) -> Self {
        self.with("current", json!(version.into()))
    }

    pub fn nested(self, domains: &[(&str, &str)]) -> Self {
        self.with("nested", domains.iter().copied().collect())
    }

    pub fn layout(mut self, version: impl Into<Version>, size: usize, fields: Vec<Field>) -> Self {
        let fields: Value = fields.into_iter().map(|field| field.0).collect();
        let layouts = self.members.entry("layouts").or_insert(json!({}));
        layouts[version.into().to_string()] = json!({ "size": size, "fields": fields });
        self
    }

    setters! {
        compatible(&[&str]);
    }
}

pub struct Field(Value);

impl Field {
    pub fn new(name: &str, kind: &str, offset: usize) -> Self {
        Self(json!({ "name": name, "type": kind, "offset": offset }))
    }

    pub fn with_default(mut self, value: Value) -> Self {
        self.0["default"] = value;
        self
    }
}

#[derive(Default)]
pub struct Example {
    members: Map<String, Value>,
}

impl Example {
    fn with(mut self, name: &str, value: Value) -> Self {
        self.members.insert(name.to_owned(), value);
        self
    }

    pub fn old(self, record: Value) -> Self {
        self.with("old", record)
    }

    pub fn new(self, record: Value) -> Self {
        self.with("new", record)
    }

    setters! {
        old_hex(&str);
        new_hex(&str);
    }
}

pub struct Step {
    /// Empty if the step is declarative.
    pub(crate) function: &'static str,
    pub(crate) members: Map<String, Value>,
}

impl Step {
    pub fn new(function: &'static str) -> Self {
        let members = Map::new();
        Self { function, members }
    }

    pub(crate) fn with(mut self, name: &str, value: Value) -> Self {
        self.members.insert(name.to_owned(), value);
        self
    }

    pub fn from(self, version: impl Into<Version>) -> Self {
        self.with("from_version", json!(version.into()))
    }

    pub fn to(self, version: impl Into<Version>) -> Self {
        self.with("to_version", json!(version.into()))
    }

    pub fn file(self, glob: &str) -> Self {
        self.parameters(json!({ "file": glob }))
    }

    pub fn parameters(mut self, mut more: Value) -> Self {
        let earlier = self.members.remove("parameters");
        if let (Some(Value::Object(earlier)), Some(all)) = (earlier, more.as_object_mut()) {
            all.extend(earlier);
        }
        self.with("parameters", more)
    }

    pub fn of_type(self, name: &str) -> Self {
        self.with("type", json!(name))
    }

    /// Its type stands where its function would.
    pub fn declarative(mut self) -> Self {
        let name = std::mem::take(&mut self.function);
        self.of_type(name)
    }

    pub fn examples(self, examples: Vec<Example>) -> Self {
        let examples = examples.into_iter().map(|example| example.members);
        self.with("examples", examples.collect())
    }

    setters! {
        domain(&str);
        summary(&str);
        notes(&[&str]);
        risks(&[&str]);
        remedy(&str);
        drops(bool);
        context(bool);
        ignores_nested(bool);
        zero_check(bool);
        requires_stitcher(bool);
        old_schema(Value);
        new_schema(Value);
    }
}
