//! What a step does with a record.

/// What becomes of a record. A step that always replaces it can return the new record alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<T = ()> {
    /// The record is right as it is for the target version.
    Unchanged,
    /// The record at the target version.
    Replaced(T),
    /// Delete the record. The step must declare `drops: true`.
    Dropped,
}

impl Outcome {
    /// For a `document` step: the record is the document as the step left it.
    pub const EDITED: Self = Self::Replaced(());
}

impl<T> Outcome<T> {
    #[inline(always)]
    pub(crate) fn and_then<U, E>(
        self,
        finish: impl FnOnce(T) -> Result<Outcome<U>, E>,
    ) -> Result<Outcome<U>, E> {
        match self {
            Self::Unchanged => Ok(Outcome::Unchanged),
            Self::Replaced(new) => finish(new),
            Self::Dropped => Ok(Outcome::Dropped),
        }
    }
}

impl<T> From<T> for Outcome<T> {
    #[inline(always)]
    fn from(new: T) -> Self {
        Self::Replaced(new)
    }
}
