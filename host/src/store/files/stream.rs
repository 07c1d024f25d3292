//! A store that is one file of lines, and is replaced as a whole.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use cap_std::fs::Dir;

use super::Contents;
use super::lines::{LineReader, render};
use super::mark::Marking;
use super::staging::{StagedFile, Staging, open_to_replace};
use crate::batch::{Batch, Change, Changes};
use crate::error::{Cannot, Result};
use crate::os::Signature;
use crate::store::Receipt;

pub struct Stream {
    name: PathBuf,
    signature: Signature,
    reader: LineReader<Marking<File>>,
    staged: Option<StagedFile>,
    changed: bool,
    buffer: Vec<u8>,
}

impl Stream {
    pub fn open(root: &Dir, name: PathBuf) -> Result<Self> {
        let open = || {
            let file = root.open(&name)?;
            std::io::Result::Ok((Signature::of(&file.metadata()?), file.into_std()))
        };
        let (signature, file) = open().cannot(format_args!("open {}", name.display()))?;
        Ok(Self {
            name,
            signature,
            reader: LineReader::new(Marking::new(file)),
            staged: None,
            changed: false,
            buffer: Vec::new(),
        })
    }
}

impl Contents for Stream {
    fn read(&mut self, _: &Dir, batch: &mut Batch) -> Result<()> {
        (self.reader.read(batch)).cannot(format_args!("read {}", self.name.display()))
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
        self.changed |= changes.iter().any(|(_, change)| change != Change::Keep);
        self.buffer.clear();
        render(changes, usize::MAX, &mut self.buffer);
        staged.write_all(&self.buffer).cannot(action)
    }

    fn settle(&mut self, staging: &mut Staging) {
        if let Some(staged) = self.staged.take().filter(|_| self.changed) {
            let old = self.reader.input.get_ref().marker.finish();
            staging.add(&self.name, Some(old), Some(staged.marker.finish()));
        }
    }

    fn changed_file(&self, root: &Dir) -> Result<Option<PathBuf>> {
        let now = root.metadata(&self.name).map(|file| Signature::of(&file));
        let now = now.cannot(format_args!("read {}", self.name.display()))?;
        Ok((now != self.signature).then(|| self.name.clone()))
    }
}
