//! The small file beside the records of a folder that says which generation they need.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::mark::Mark;
use super::staging::{Staging, open_to_replace};
use crate::batch::Change;
use crate::edit::json::{self, Pointer};
use crate::error::{Cannot, Error, Result};
use crate::limits::MANIFEST_BYTES;
use crate::store::Claim;
use crate::store::private::found;

const EMPTY: &[u8] = b"{}\n";

/// Where, beside each record, a small JSON file holds the highest generation that the record
/// uses, or -1 for no claim. Records in one folder share it.
#[derive(Clone, Debug)]
pub struct MinGeneration {
    file: String,
    field: Pointer,
}

impl MinGeneration {
    /// The file with this name, at this JSON Pointer.
    pub fn new(file: &str, field: &str) -> Result<Self> {
        match Pointer::parse(field) {
            Ok(pointer)
                if !field.is_empty() && Path::new(file).file_name() == Some(file.as_ref()) =>
            {
                Ok(Self {
                    file: file.to_owned(),
                    field: pointer,
                })
            }
            _ => Err(Error::usage(
                "`min_generation` needs a plain file name and a JSON Pointer, \
                 such as { file = \"meta.json\", field = \"/min_generation\" }",
            )),
        }
    }

    pub(super) fn name(&self) -> &OsStr {
        self.file.as_ref()
    }

    fn content(&self, root: &Dir, path: &Path) -> Result<Option<Vec<u8>>> {
        let read = |file: cap_std::fs::File| {
            let mut bytes = Vec::new();
            file.take(MANIFEST_BYTES as u64)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
        };
        found(root.open(path).and_then(read)).cannot(format_args!("read {}", path.display()))
    }

    fn wrong(&self, path: &Path, cause: impl std::fmt::Display) -> Error {
        let (field, path) = (&self.field, path.display());
        Error::refused(format!(
            "`{field}` in {path} must be a generation or -1 ({cause}); correct it"
        ))
    }

    /// The claim in one folder. It opens no record.
    pub(super) fn of(&self, root: &Dir, folder: &Path) -> Result<Claim> {
        let path = folder.join(&self.file);
        let text = self.content(root, &path)?.unwrap_or_else(|| EMPTY.to_vec());
        let span = json::find(&text, &self.field).map_err(|error| self.wrong(&path, error))?;
        let generation = match span.map(|span| String::from_utf8_lossy(&text[span])) {
            Some(value) if value != "-1" => {
                Some(value.parse().map_err(|error| self.wrong(&path, error))?)
            }
            _ => None,
        };
        let place = path.display().to_string();
        Ok(Claim { generation, place })
    }

    /// Stages the file of each folder in which a record was written.
    pub(super) fn stage(
        &self,
        root: &Dir,
        staging: &mut Staging,
        folders: &mut BTreeMap<PathBuf, Needs>,
    ) -> Result<()> {
        for (folder, needs) in folders {
            let is_stale = std::mem::take(&mut needs.is_stale);
            let Some(written) = needs.written.as_ref().filter(|_| is_stale) else {
                continue;
            };
            let path = folder.join(&self.file);
            let old = self.content(root, &path)?;
            let floor = (needs.unknown > 0)
                .then(|| self.of(root, folder))
                .transpose()?;
            let generation = needs
                .generation
                .max(floor.and_then(|claim| claim.generation));
            let value = generation.map_or("-1".to_owned(), |generation| generation.to_string());
            let mut new = Vec::new();
            (json::set_raw(
                old.as_deref().unwrap_or(EMPTY),
                &self.field,
                value.as_bytes(),
                &mut new,
            ))
            .map_err(|error| self.wrong(&path, error))?;
            if old.as_ref() != Some(&new) {
                let like = open_to_replace(root, if old.is_some() { &path } else { written })?;
                (staging
                    .create(&like)
                    .and_then(|mut file| file.write_all(&new)))
                .cannot(format_args!("write the new {}", path.display()))?;
                staging.add(
                    &path,
                    old.map(|old| Mark::of(&[&old])),
                    Some(Mark::of(&[&new])),
                );
            }
        }
        Ok(())
    }
}

/// What the records of one folder come to.
#[derive(Default)]
pub struct Needs {
    generation: Option<u64>,
    /// How many of them have failed or are still to come. While any are, the claim cannot fall.
    pub unknown: usize,
    /// One of them that the run wrote.
    written: Option<PathBuf>,
    /// Whether any has been added since the claim was last staged.
    is_stale: bool,
}

impl Needs {
    pub fn add(&mut self, record: &Path, change: Change, generation: Option<u64>) {
        self.generation = self.generation.max(generation);
        let is_known = generation.is_some() || change != Change::Keep;
        self.unknown = self.unknown.saturating_sub(is_known.into());
        self.is_stale = true;
        if change != Change::Keep {
            self.written = Some(record.to_owned());
        }
    }
}
