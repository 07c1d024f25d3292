//! What a run can ask of a store as a whole, between passes over its records.

use super::Stamp;
use crate::manifest::Step;
use crate::resolve::Hop;

/// One such thing. Reading starts again after it, and sees all that has been written.
#[derive(Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Operation<'a> {
    /// Run `sql`, unless that has been done under this `id`. A folder adds it as a changeset.
    Sql {
        id: &'a str,
        sql: &'a str,
        undo_sql: Option<&'a str>,
    },
    /// Add a file at `path` with this `content`.
    Create { path: &'a str, content: &'a str },
    /// Move a file, or a folder's files, `from` one path `to` another.
    Move { from: &'a str, to: &'a str },
    /// Have the project's `stitcher` command carry out a step.
    Stitch(Stitch<'a>),
    /// Write the new stamp, for a store that [keeps it among its records](super::Store::holds_its_stamp).
    Stamp(&'a Stamp),
}

/// A step that needs the project's `stitcher` command.
#[derive(Clone, Copy)]
pub struct Stitch<'a> {
    pub(crate) step: &'a Step,
    pub(crate) hop: &'a Hop,
    pub(crate) notes: &'a [String],
}

/// How an [`Operation`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Performed {
    /// It has been carried out.
    Done,
    /// The store was already as it would have left it.
    Skipped,
    /// None of the files that it is for exists.
    Unmatched,
    /// The stitcher has run, and left some of what it was to replace.
    Unfinished,
}
