//! What the package's arguments become.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use upcaster::{Bytes, Limits, MigratorBuilder, Origin, Progress, Result, Version, Versioning};

use crate::usage;

#[derive(Deserialize)]
pub struct Settings {
    parameters: BTreeMap<String, Value>,
    jobs: Option<NonZero<usize>>,
    cache: Cache,
    limits: Option<WrittenLimits>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Cache {
    Default(bool),
    Folder(PathBuf),
}

#[derive(Deserialize)]
struct WrittenLimits {
    record_seconds: Option<f64>,
    record_bytes: Option<String>,
    memory: Option<String>,
}

impl Settings {
    pub fn apply(self, builder: MigratorBuilder) -> Result<MigratorBuilder> {
        let builder = (self.parameters.into_iter()).fold(builder, |builder, (name, value)| {
            builder.parameter(&name, value)
        });
        let builder = self.jobs.into_iter().fold(builder, MigratorBuilder::jobs);
        let limits = self.limits.map(WrittenLimits::read).transpose()?;
        let builder = limits.into_iter().fold(builder, MigratorBuilder::limits);
        Ok(match self.cache {
            Cache::Default(true) => builder,
            Cache::Default(false) => builder.cache(None),
            Cache::Folder(folder) => builder.cache(Some(folder)),
        })
    }
}

impl WrittenLimits {
    fn read(self) -> Result<Limits> {
        let mut limits = Limits::default();
        if let Some(seconds) = self.record_seconds {
            // The library refuses zero, and names the limit.
            limits.record_time = Duration::try_from_secs_f64(seconds.max(0.0)).map_err(usage)?;
        }
        for (limit, size) in [
            (&mut limits.record_bytes, self.record_bytes),
            (&mut limits.memory, self.memory),
        ] {
            if let Some(size) = size {
                *limit = size.parse::<Bytes>().map_err(usage)?.0;
            }
        }
        Ok(limits)
    }
}

/// A version as a command line has it, so that `3`, `"3"` and `"1.4.0"` all read.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct WrittenVersion(pub Version);

impl TryFrom<String> for WrittenVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

/// Each variant but the first is a class of the package.
#[derive(Deserialize)]
pub enum WrittenOrigin {
    All(WrittenVersion),
    Field {
        pointer: String,
        missing: Option<WrittenVersion>,
    },
    Column {
        name: String,
        missing: Option<WrittenVersion>,
    },
    Header {
        offset: usize,
        r#type: String,
    },
    Envelope {
        version: String,
        value: String,
    },
    Tag {
        member: String,
    },
}

impl WrittenOrigin {
    pub fn read(self) -> Result<Origin> {
        let (versioning, missing) = match self {
            Self::All(version) => return Ok(Origin::All(version.0)),
            Self::Field { pointer, missing } => (Versioning::field(&pointer)?, missing),
            Self::Column { name, missing } => (Versioning::column(&name), missing),
            Self::Header { offset, r#type } => (Versioning::header(offset, &r#type)?, None),
            Self::Envelope { version, value } => (Versioning::envelope(&version, &value)?, None),
            Self::Tag { member } => (Versioning::tag(&member)?, None),
        };
        let missing = missing.into_iter().map(|version| version.0);
        Ok(Origin::Each(missing.fold(versioning, Versioning::missing)))
    }
}

/// The fields of the package's `Progress`.
pub fn event(progress: Progress) -> Option<Value> {
    let (stage, subject) = match progress {
        Progress::Records { store, done, total } => {
            return Some(
                json!({"stage": "records", "subject": store, "done": done, "total": total}),
            );
        }
        Progress::Compiling { plugin } => ("compiling", plugin),
        Progress::Waiting { store } => ("waiting", store),
        Progress::Recovered { store } => ("recovered", store),
        Progress::Surveying { store } => ("surveying", store),
        Progress::Finishing { store } => ("finishing", store),
        _ => return None,
    };
    Some(json!({"stage": stage, "subject": subject}))
}
