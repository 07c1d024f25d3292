//! Declarative steps: the parameters of each type, and the edits that the host makes for them.

pub mod bump;
pub mod changeset;
mod check;
mod flag;
mod patch;
mod rename;
mod subject;
#[cfg(test)]
mod tests {
    mod config;
}
mod value;
pub mod whole;

use std::fmt;

pub use self::bump::Bump;
pub use self::check::Check;
pub use self::flag::FlagChange;
pub use self::patch::JsonPatch;
pub use self::rename::Rename;
pub use self::subject::{Applied, Edited, Subject};
pub use self::value::ValueChange;
pub use self::whole::{InnerPath, Seam, Whole};

/// A step that the host applies to each record.
#[derive(Debug)]
pub enum Edit {
    Rename(Rename),
    Value(ValueChange),
    Flag(FlagChange),
    Bump(Bump),
    Patch(JsonPatch),
}

impl Edit {
    /// Whether it goes to this file of a folder, if the step has no `file`.
    pub fn is_for(&self, path: &str) -> bool {
        !matches!(self, Self::Bump(_)) || bump::is_build_file(path)
    }

    /// Whether it would change a record but for its check. A patch always would.
    pub fn has_work(&self, subject: Subject, limit: usize, scratch: &mut Vec<u8>) -> bool {
        !matches!(self, Self::Patch(_))
            && self.apply(subject, None, limit, scratch) == Ok(Applied::Changed)
    }

    /// `limit` is the size beyond which a result is of no use.
    pub fn apply(
        &self,
        subject: Subject,
        check: Option<&Check>,
        limit: usize,
        out: &mut Vec<u8>,
    ) -> Edited {
        // A checksum never holds for a record, so it stands for no check.
        let check = check.unwrap_or(&Check::Checksum);
        match self {
            // These judge each document of a file alone, and look for conflicts first.
            Self::Rename(rename) => rename.apply(subject, check, out),
            Self::Value(change) => change.apply(subject, check, out),
            Self::Flag(change) => change.apply(subject, check, out),
            _ if check.holds(subject)? => Ok(Applied::Skipped),
            Self::Bump(bump) => bump.apply(subject, out),
            Self::Patch(patch) => patch.apply(subject, out, limit),
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rename(rename) => rename.fmt(f),
            Self::Value(change) => change.fmt(f),
            Self::Flag(change) => change.fmt(f),
            Self::Bump(bump) => bump.fmt(f),
            Self::Patch(patch) => patch.fmt(f),
        }
    }
}
