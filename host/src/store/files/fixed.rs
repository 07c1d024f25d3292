//! A file of binary records, one after another, whose sizes follow from their versions.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::mem;

use super::buffer::Buffered;
use crate::batch::{Batch, Changes, FULL_BYTES, Record, State};
use crate::locate::Header;
use crate::sandbox::append;
use crate::text::Count;
use crate::version::Version;

/// How to tell where each record ends.
pub enum Sizes {
    /// The version is unknown, or the plugins give it no size.
    Unknown,
    All(usize),
    ByHeader(Header, BTreeMap<Version, usize>),
}

pub struct FixedReader<R> {
    pub input: Buffered<R>,
    pub sizes: Sizes,
    records: u64,
    offset: u64,
    /// Set after a record whose end is unknown, as nothing after it can be found.
    lost: bool,
}

impl<R: Read> FixedReader<R> {
    pub fn new(input: R, sizes: Sizes) -> Self {
        // No record need straddle two reads.
        let capacity = match sizes {
            Sizes::All(size @ ..=FULL_BYTES) => FULL_BYTES - FULL_BYTES % size,
            _ => FULL_BYTES,
        };
        Self {
            input: Buffered::new(input, capacity),
            sizes,
            records: 0,
            offset: 0,
            lost: false,
        }
    }

    pub fn read(&mut self, batch: &mut Batch) -> io::Result<()> {
        batch.numbered_from = Some(self.records + 1);
        while !self.lost && !batch.is_full() && !self.input.fill_buf()?.is_empty() {
            let start = batch.bytes.len();
            // Most records lie whole in the buffer, and are taken many at a time.
            if let Sizes::All(size) = self.sizes
                && size <= batch.record_limit().min(self.input.buffer().len())
                && batch.len() == 0
            {
                let count = batch.fill_evenly(size, self.input.buffer());
                self.input.consume(count * size);
                self.records += count as u64;
            } else if let Err(cause) = self.read_one(batch)? {
                batch.bytes.truncate(start);
                batch.push_unreadable("", format!("at byte {}: {cause}", self.offset));
                self.lost = true;
            } else {
                batch.push_in_place(Record::default(), start..batch.bytes.len());
                self.records += 1;
                if self.lost {
                    batch.push_unreadable("", "it follows a record of unknown size".into());
                }
            }
            self.offset += (batch.bytes.len() - start) as u64;
        }
        Ok(())
    }

    fn read_one(&mut self, batch: &mut Batch) -> io::Result<Result<(), String>> {
        let (start, limit) = (batch.bytes.len(), batch.record_limit());
        let mut fill = |bytes: &mut Vec<u8>, size: usize| {
            let missing = size.saturating_sub(bytes.len() - start);
            (&mut self.input).take(missing as u64).read_to_end(bytes)
        };
        let size = match &self.sizes {
            Sizes::Unknown => Err("the size of its records is unknown".to_owned()),
            Sizes::All(size) => Ok(*size),
            Sizes::ByHeader(header, sizes) => {
                fill(&mut batch.bytes, header.end())?;
                header.read(&batch.bytes[start..]).map(|version| {
                    // What the header says is kept, so that a newer record is refused as one.
                    let size = sizes.get(&version).filter(|size| **size >= header.end());
                    self.lost = size.is_none();
                    size.copied().unwrap_or(header.end())
                })
            }
        };
        let size = match size {
            Ok(size) if size > limit => {
                return Ok(Err("it is larger than `limits.record_bytes`".into()));
            }
            Ok(size) => size,
            Err(cause) => return Ok(Err(cause)),
        };
        fill(&mut batch.bytes, size)?;
        Ok(match batch.bytes.len() - start {
            read if read < size => Err(format!(
                "the file is cut short, with {} of this record's {size}; restore it, or remove those",
                Count(read as u64, "byte")
            )),
            _ => Ok(()),
        })
    }
}

/// Appends the records as they are to be.
pub fn render(changes: &Changes, out: &mut Vec<u8>) {
    let Changes { batch, outcomes } = changes;
    // Results that follow each other in their arena are copied at once.
    let mut run = 0..0;
    for (place, state) in outcomes.states.iter().enumerate() {
        match *state {
            State::Replaced { start, end, .. } if start == run.end => run.end = end,
            State::Replaced { start, end, .. } => {
                append(out, &outcomes.bodies[mem::replace(&mut run, start..end)]);
            }
            _ => {
                append(out, &outcomes.bodies[run.start..run.end]);
                run.start = run.end;
                append(out, outcomes.body(batch, place).unwrap_or_default());
            }
        }
    }
    append(out, &outcomes.bodies[run]);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::batch::Outcomes;

    #[test]
    fn records_pass_through_whole_however_reads_and_results_fall() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [1, 7, 12, 5000, FULL_BYTES + 1] {
            let count = 2 + 300_000 / size;
            let file: Vec<u8> = (0..count * size).map(|_| random.u8(..)).collect();
            let (first, second) = file.split_at(random.usize(..file.len()));
            let mut reader = FixedReader::new(first.chain(second), Sizes::All(size));
            let mut records = file.chunks(size).zip(1..);
            loop {
                let mut batch = Batch::new(random.usize(1..300), usize::MAX);
                reader.read(&mut batch).unwrap();
                if batch.is_end() {
                    break;
                }
                let (mut outcomes, mut expected) = (Outcomes::default(), Vec::<u8>::new());
                outcomes.reset(&batch, 0);
                for (place, (record, number)) in (0..batch.len()).zip(&mut records) {
                    assert_eq!(batch.key(place), format!("record {number}"));
                    assert_eq!(batch.record(place).body, record);
                    let new = vec![random.u8(..); random.usize(..20)];
                    for _ in 0..random.u8(..3) {
                        outcomes.replace(&batch, place, &new);
                    }
                    if random.u8(..8) == 0 {
                        outcomes.states[place] = State::Dropped;
                    }
                    expected.extend(outcomes.body(&batch, place).unwrap_or_default());
                }
                let (batch, mut out) = (Arc::new(batch), Vec::new());
                render(&Changes { batch, outcomes }, &mut out);
                assert_eq!(out, expected);
            }
            assert!(records.next().is_none());
        }
    }
}
