//! Declarative steps: the parameters of each type, and the edits that the host makes for them.

pub mod bump;
pub mod changeset;
mod patch;
mod subject;
pub mod whole;

use std::fmt;

pub use self::bump::Bump;
pub use self::patch::JsonPatch;
pub use self::subject::{Applied, Edited, Subject};
pub use self::whole::{InnerPath, Seam, Whole};

/// A step that the host applies to each record.
#[derive(Debug)]
pub enum Edit {
    Bump(Bump),
    Patch(JsonPatch),
}

impl Edit {
    /// Whether it goes to this file of a folder, if the step has no `file`.
    pub fn is_for(&self, path: &str) -> bool {
        !matches!(self, Self::Bump(_)) || bump::is_build_file(path)
    }

    /// `limit` is the size beyond which a result is of no use.
    pub fn apply(
        &self,
        subject: Subject,
        check: Option<&Check>,
        limit: usize,
        out: &mut Vec<u8>,
    ) -> Edited {
        match self {
            _ if check.map(|check| check.holds(subject)).transpose()? == Some(true) => {
                Ok(Applied::Skipped)
            }
            Self::Bump(bump) => bump.apply(subject, out),
            Self::Patch(patch) => patch.apply(subject, out, limit),
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bump(bump) => bump.fmt(f),
            Self::Patch(patch) => patch.fmt(f),
        }
    }
}

#[derive(Debug, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Checksum,
}

impl Check {
    pub fn holds(&self, _: Subject) -> Result<bool, String> {
        Ok(false)
    }
}
