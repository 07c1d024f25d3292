//! Columns of records in, and columns of results, failures and losses out.

use std::borrow::Borrow;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::prelude::*;
use upcaster::{Fate, Held, Migrator, Result, Upcaster};

use crate::column::{Builder, Built, Chunk, Memory};

/// The records, their keys and their versions. All have the same length, and the last two are text.
#[derive(FromPyObject)]
pub struct Input(Vec<Chunk>, Vec<Chunk>, Vec<Chunk>);

/// In the order of the package's `FATES`.
enum Code {
    Changed,
    Unchanged,
    Dropped,
    Failed,
    Skipped,
}

#[derive(IntoPyObject)]
pub struct Output {
    /// A chunk for each that was given.
    records: Vec<Built>,
    fates: Memory,
    failures: (Memory, [Built; 4]),
    losses: (Memory, [Built; 2]),
}

/// Rows of text, each with the index of its record.
struct Table<const N: usize>(Vec<u8>, [Builder; N]);

impl<const N: usize> Table<N> {
    fn new() -> Self {
        Self(Vec::new(), std::array::from_fn(|_| Builder::default()))
    }

    fn push(&mut self, index: usize, row: [Option<&str>; N]) {
        self.0.extend_from_slice(&(index as i64).to_ne_bytes());
        for (column, value) in self.1.iter_mut().zip(row) {
            column.push(value.map(str::as_bytes));
        }
    }

    fn finish(self) -> (Memory, [Built; N]) {
        (self.0.into(), self.1.map(Builder::finish))
    }
}

fn values(chunks: &[Chunk]) -> impl Iterator<Item = Option<&[u8]>> {
    chunks.iter().flat_map(Chunk::values)
}

fn texts(chunks: &[Chunk]) -> impl Iterator<Item = Option<&str>> {
    values(chunks).map(|value| str::from_utf8(value?).ok())
}

impl Input {
    /// Nulls are no records.
    pub fn held(&self) -> impl Iterator<Item = Held<'_>> {
        let (mut keys, mut versions) = (texts(&self.1), texts(&self.2));
        values(&self.0).filter_map(move |body| {
            let (key, version) = (keys.next().flatten(), versions.next().flatten());
            Some(Held {
                body: body?,
                key: key.unwrap_or_default(),
                version,
            })
        })
    }

    pub fn migrate(
        &self,
        upcaster: &Upcaster<impl Borrow<Migrator>>,
        done: &AtomicUsize,
    ) -> Result<Output> {
        let mut rows = Rows::new(&self.0);
        let (mut failures, mut losses) = (Table::new(), Table::new());
        let mut given = values(&self.0);
        upcaster.all(self.held(), |fate| {
            let old = given.find_map(|old| {
                if old.is_none() {
                    rows.push(Code::Skipped, None);
                }
                old
            });
            let index = rows.fates.len();
            let (code, new, lost) = match fate {
                Fate::Migrated(new, lost) if Some(new) == old => (Code::Unchanged, old, lost),
                Fate::Migrated(new, lost) => (Code::Changed, Some(new), lost),
                Fate::Dropped(lost) => (Code::Dropped, None, lost),
                Fate::Failed(failure) => {
                    let (step, remedy) = (failure.step.as_deref(), failure.remedy.as_deref());
                    let kind = serde_json::json!(failure.kind);
                    failures.push(index, [step, kind.as_str(), Some(&failure.cause), remedy]);
                    (Code::Failed, None, &[][..])
                }
            };
            for loss in lost {
                losses.push(index, [Some(&loss.step), Some(&loss.message)]);
            }
            rows.push(code, new);
            done.store(index + 1, Ordering::Relaxed);
        })?;
        given.for_each(|_| rows.push(Code::Skipped, None));
        Ok(Output {
            records: rows.chunks.into_iter().map(Builder::finish).collect(),
            fates: rows.fates.into(),
            failures: failures.finish(),
            losses: losses.finish(),
        })
    }
}

/// The results, in chunks as long as those given.
struct Rows<'a> {
    given: &'a [Chunk],
    chunks: Vec<Builder>,
    current: usize,
    fates: Vec<u8>,
}

impl<'a> Rows<'a> {
    fn new(given: &'a [Chunk]) -> Self {
        // Records tend to grow a little. What stays unused is given back.
        let builder =
            |chunk: &Chunk| Builder::with_capacity(chunk.len(), chunk.data_size() * 5 / 4);
        Self {
            given,
            chunks: given.iter().map(builder).collect(),
            current: 0,
            fates: Vec::new(),
        }
    }

    #[inline]
    fn push(&mut self, code: Code, record: Option<&[u8]>) {
        while self.chunks[self.current].length == self.given[self.current].len() {
            self.current += 1;
        }
        self.chunks[self.current].push(record);
        self.fates.push(code as u8);
    }
}
