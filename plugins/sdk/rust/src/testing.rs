//! Runs a plugin's steps natively, through the code that the component runs.

use serde_json::{Value, json};

use crate::call::Prepared;
use crate::manifest::{Manifest, Step};
use crate::{Call, Context, Error, Outcome, Steps, Version};

/// Stands in for the host under `cargo test`. Steps go by their function's name, as written in
/// [`plugin!`](crate::plugin).
///
/// Unlike the host, it does not reset statics between records.
pub struct Runner {
    manifest: Manifest,
    prepared: Prepared,
    context: Option<Context>,
    migrate: Migrate,
}

type Migrate = fn(u32, &[u8], &mut Call<'_>) -> crate::Result<Outcome<Vec<u8>>>;

/// A record after one or more steps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migrated {
    /// The record's bytes, or `None` if a step dropped it.
    pub record: Option<Vec<u8>>,
    /// Whether any step replaced or dropped the record.
    pub changed: bool,
    /// What the steps reported.
    pub losses: Vec<String>,
}

impl Migrated {
    /// The record as text.
    ///
    /// # Panics
    ///
    /// If the record was dropped or is not UTF-8.
    #[track_caller]
    pub fn text(&self) -> &str {
        let record = self.record.as_deref().expect("the record was dropped");
        str::from_utf8(record).expect("the record is not UTF-8")
    }
}

impl Runner {
    /// Prepares the plugin with no parameters.
    ///
    /// # Panics
    ///
    /// If the plugin's `prepare` fails.
    #[track_caller]
    pub fn new(plugin: impl Steps) -> Self {
        Self::with_parameters(plugin, "{}").expect("the plugin needs parameters")
    }

    /// Prepares the plugin with a JSON object of parameters.
    pub fn with_parameters<P: Steps>(_plugin: P, parameters: &str) -> Result<Self, String> {
        Ok(Self {
            manifest: P::manifest(),
            prepared: Prepared::new::<P>(parameters.to_owned()).map_err(Error::into_message)?,
            context: None,
            migrate: P::migrate,
        })
    }

    /// Sets the context for steps that declare it. By default the key is `"test"` and the version
    /// is the step's `from`.
    pub fn with_context(mut self, key: &str, from_version: impl Into<Version>) -> Self {
        self.context = Some(Context {
            key: key.to_owned(),
            from_version: from_version.into(),
        });
        self
    }

    /// The manifest, as the component's `describe` returns it.
    pub fn manifest(&self) -> String {
        self.manifest.to_json()
    }

    /// Runs one step.
    pub fn run(&self, step: &str, old: impl AsRef<[u8]>) -> Result<Migrated, String> {
        self.chain(&[step], old)
    }

    /// Runs steps one after another, until one drops the record.
    pub fn chain(&self, steps: &[&str], old: impl AsRef<[u8]>) -> Result<Migrated, String> {
        let mut migrated = unmigrated(old.as_ref());
        for name in steps {
            let index = self.manifest.steps.iter().position(|s| s.function == *name);
            let index = index.ok_or_else(|| format!("`plugin!` lists no step `{name}`"))?;
            self.apply(index, &mut migrated)?;
        }
        Ok(migrated)
    }

    fn apply(&self, index: usize, migrated: &mut Migrated) -> Result<(), String> {
        let step = &self.manifest.steps[index];
        let Some(old) = &migrated.record else {
            return Ok(());
        };
        let context = match &self.context {
            _ if flag(step, "context") != Some(true) => String::new(),
            Some(context) => json!(context).to_string(),
            None => {
                json!({"key": "test", "from_version": step.members["from_version"]}).to_string()
            }
        };
        let mut call = Call::new(&self.prepared, &context);
        let outcome = (self.migrate)(index as u32, old, &mut call).map_err(Error::into_message)?;
        migrated.losses.append(&mut call.losses);
        migrated.changed |= outcome != Outcome::Unchanged;
        match outcome {
            Outcome::Unchanged => {}
            Outcome::Replaced(new) => migrated.record = Some(new),
            Outcome::Dropped if flag(step, "drops") == Some(true) => migrated.record = None,
            Outcome::Dropped => {
                return Err(
                    "the step dropped a record: declare `drops: true` for it in `plugin!`".into(),
                );
            }
        }
        Ok(())
    }

    /// Does the host's sanity check: each step on its examples, and a `plain` step on zero bytes.
    pub fn check_examples(&self) -> Result<(), String> {
        for (index, step) in self.manifest.steps.iter().enumerate() {
            let name = step.function;
            if name.is_empty() {
                continue;
            }
            let examples = step.members.get("examples").and_then(Value::as_array);
            for (number, example) in (1..).zip(examples.into_iter().flatten()) {
                self.check_example(index, example)
                    .map_err(|error| format!("example {number} of `{name}`: {error}"))?;
            }
            if let Some(size) = step.members.get("old_size").and_then(Value::as_u64)
                && flag(step, "zero_check") != Some(false)
            {
                self.apply(index, &mut unmigrated(&vec![0; size as usize]))
                    .map_err(|error| format!("`{name}` on {size} zero bytes: {error}"))?;
            }
        }
        Ok(())
    }

    fn check_example(&self, index: usize, example: &Value) -> Result<(), String> {
        let mut migrated = unmigrated(&example_bytes(example, "old")?);
        self.apply(index, &mut migrated)?;
        let found = migrated.record.ok_or("the record was dropped")?;
        let expected = example_bytes(example, "new")?;
        let show = |record: &[u8]| match example.get("new") {
            Some(_) => crate::json::Value::parse(record)
                .and_then(|value| value.read::<Value>())
                .map_or_else(|error| error.to_string(), |value| value.to_string()),
            None => record.iter().map(|byte| format!("{byte:02x}")).collect(),
        };
        match (show(&expected), show(&found)) {
            (expected, found) if expected == found => Ok(()),
            (expected, found) => Err(format!("expected {expected}, found {found}")),
        }
    }
}

fn unmigrated(old: &[u8]) -> Migrated {
    Migrated {
        record: Some(old.to_vec()),
        changed: false,
        losses: Vec::new(),
    }
}

fn flag(step: &Step, name: &str) -> Option<bool> {
    step.members.get(name)?.as_bool()
}

/// `side` is `old` or `new`.
fn example_bytes(example: &Value, side: &str) -> Result<Vec<u8>, String> {
    if let Some(record) = example.get(side) {
        return Ok(record.to_string().into_bytes());
    }
    let Some(hex) = example[format!("{side}_hex")].as_str() else {
        return Err(format!("it needs `{side}` or `{side}_hex`"));
    };
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
    let bytes: Option<_> = hex.as_bytes().chunks(2).map(byte).collect();
    bytes.ok_or_else(|| format!("`{side}_hex` must be pairs of hexadecimal digits"))
}
