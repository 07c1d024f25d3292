//! A store that is one file of records, and is replaced as a whole.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use cap_std::fs::Dir;

use super::Contents;
use super::fixed::{self, FixedReader, Sizes};
use super::lines::{self, LineReader};
use super::mark::Marking;
use super::staging::{StagedFile, Staging, open_to_replace};
use crate::batch::{Batch, Change, Changes};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Result};
use crate::os::Signature;
use crate::store::{Extent, Receipt};

pub enum Reader {
    Lines(LineReader<Marking<File>>),
    Fixed(FixedReader<Marking<File>>),
}

pub struct Stream {
    name: PathBuf,
    signature: Signature,
    reader: Reader,
    staged: Option<StagedFile>,
    changed: bool,
    buffer: Vec<u8>,
}

impl Stream {
    pub fn open(
        root: &Dir,
        name: PathBuf,
        reader: impl FnOnce(Marking<File>) -> Reader,
    ) -> Result<Self> {
        let open = || {
            let file = root.open(&name)?;
            std::io::Result::Ok((Signature::of(&file.metadata()?), file.into_std()))
        };
        let (signature, file) = open().cannot(format_args!("open {}", name.display()))?;
        Ok(Self {
            name,
            signature,
            reader: reader(Marking::new(file)),
            staged: None,
            changed: false,
            buffer: Vec::new(),
        })
    }
}

impl Contents for Stream {
    fn read(&mut self, _: &Dir, batch: &mut Batch) -> Result<()> {
        let read = match &mut self.reader {
            Reader::Lines(lines) => lines.read(batch),
            Reader::Fixed(records) => records.read(batch),
        };
        read.cannot(format_args!("read {}", self.name.display()))
    }

    fn write(
        &mut self,
        root: &Dir,
        staging: &mut Staging,
        changes: &Changes,
        _: &mut Receipt,
    ) -> Result<()> {
        let action = format!("write the new {}", self.name.display());
        let staged = match &mut self.staged {
            Some(staged) => staged,
            None => {
                let staged = staging
                    .create(&open_to_replace(root, &self.name)?)
                    .cannot(&action)?;
                self.staged.insert(staged)
            }
        };
        self.changed = self.changed || changes.iter().any(|(_, change)| change != Change::Keep);
        self.buffer.clear();
        match self.reader {
            Reader::Lines(_) => lines::render(changes, usize::MAX, &mut self.buffer),
            Reader::Fixed(_) => fixed::render(changes, &mut self.buffer),
        }
        staged.write_all(&self.buffer).cannot(action)
    }

    fn settle(&mut self, _: &Dir, staging: &mut Staging) -> Result<()> {
        // Only its journal tells a rollback whether a fixed-size file was written since.
        let (input, wanted) = match &self.reader {
            Reader::Lines(lines) => (&lines.input, self.changed),
            Reader::Fixed(records) => (&records.input, true),
        };
        if let Some(staged) = self.staged.take().filter(|_| wanted) {
            staging.add(
                &self.name,
                Some(input.inner.marker.finish()),
                Some(staged.marker.finish()),
            );
        }
        Ok(())
    }

    fn extent(&self, root: &Dir, cancellation: &Cancellation) -> Result<Option<Extent>> {
        let bytes = self.signature.size;
        Ok(match self.reader {
            Reader::Fixed(FixedReader {
                sizes: Sizes::All(size),
                ..
            }) => Some(Extent {
                records: bytes.div_ceil(size as u64),
                bytes,
            }),
            Reader::Fixed(_) => None,
            Reader::Lines(_) => {
                let action = format!("read {}", self.name.display());
                let mut lines = LineReader::new(root.open(&self.name).cannot(&action)?);
                let mut records = 0;
                while let Some(more) = lines.count().cannot(&action)? {
                    cancellation.check()?;
                    records += more;
                }
                let bytes = bytes.saturating_sub(records);
                Some(Extent { records, bytes })
            }
        })
    }

    fn changed_file(&self, root: &Dir) -> Result<Option<PathBuf>> {
        let now = root.metadata(&self.name).map(|file| Signature::of(&file));
        let now = now.cannot(format_args!("read {}", self.name.display()))?;
        Ok((now != self.signature).then(|| self.name.clone()))
    }
}
