//! Counts the faults that were injected, and gathers what they broke.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use super::checks::Checked;
use super::effort;

const MOST_SHOWN: usize = 40;

/// A family of stores, and an operation.
pub type Row = (&'static str, &'static str);

#[derive(Default)]
pub struct Tally {
    counts: BTreeMap<(Row, &'static str), usize>,
    violations: Vec<String>,
}

impl Tally {
    pub fn count(&mut self, row: Row, kind: &'static str) {
        *self.counts.entry((row, kind)).or_default() += 1;
    }

    pub fn note<T>(&mut self, circumstances: impl Display, checked: Checked<T>) {
        if let Err(broken) = checked {
            self.violations
                .push(format!("{circumstances}:\n    {broken}"));
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (key, count) in other.counts {
            *self.counts.entry(key).or_default() += count;
        }
        self.violations.extend(other.violations);
        self
    }

    fn sum(&self, wanted: impl Fn(Row, &str) -> bool) -> usize {
        let counts = self.counts.iter();
        let counts = counts.filter(|((row, kind), _)| wanted(*row, kind));
        counts.map(|(_, count)| count).sum()
    }

    pub fn total(&self) -> usize {
        self.sum(|_, _| true)
    }

    #[track_caller]
    pub fn assert_nothing_broke(&self) {
        let shown = &self.violations[..self.violations.len().min(MOST_SHOWN)];
        assert!(
            shown.is_empty(),
            "{} violations with UPCASTER_SEED={}:\n{}",
            self.violations.len(),
            effort::seed(),
            shown.join("\n")
        );
    }
}

/// A table in Markdown.
impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (rows, kinds): (BTreeSet<_>, BTreeSet<_>) = self.counts.keys().copied().unzip();
        let headings = Vec::from_iter(kinds.iter().copied()).join(" | ");
        writeln!(f, "| Store | Operation | {headings} | Total |")?;
        writeln!(f, "| --- | --- |{}", " ---: |".repeat(kinds.len() + 1))?;
        for only in rows.into_iter().map(Some).chain([None]) {
            let (family, operation) = only.unwrap_or(("Total", ""));
            write!(f, "| {family} | {operation} |")?;
            let in_row = |row| only.is_none_or(|only| only == row);
            for column in &kinds {
                let count = self.sum(|row, kind| in_row(row) && kind == *column);
                write!(f, " {count} |")?;
            }
            writeln!(f, " {} |", self.sum(|row, _| in_row(row)))?;
        }
        Ok(())
    }
}
