//! The small file beside the records of a folder that says which generation they need.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::journal::parent;
use super::mark::Mark;
use super::staging::{Staging, open_to_replace};
use crate::edit::json::{self, Pointer};
use crate::error::{Cannot, Error, Result};
use crate::limits::MANIFEST_BYTES;
use crate::store::Claim;
use crate::store::private::found;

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

    /// The highest claim beside these records. It opens none of them.
    pub(super) fn highest<'a>(
        &self,
        root: &Dir,
        records: impl Iterator<Item = &'a Path>,
    ) -> Result<Claim> {
        let folders: std::collections::BTreeSet<_> = records.map(parent).collect();
        let mut highest = Claim::default();
        for path in folders.into_iter().map(|folder| folder.join(&self.file)) {
            let Some(text) = self.content(root, &path)? else {
                continue;
            };
            let span = json::find(&text, &self.field).map_err(|error| self.wrong(&path, error))?;
            let generation = match span.map(|span| String::from_utf8_lossy(&text[span])) {
                Some(value) if value != "-1" => {
                    Some(value.parse().map_err(|error| self.wrong(&path, error))?)
                }
                _ => None,
            };
            if generation > highest.generation {
                let place = path.display().to_string();
                highest = Claim { generation, place };
            }
        }
        Ok(highest)
    }

    /// Stages the file of each folder in which a record was written.
    pub(super) fn stage(
        &self,
        root: &Dir,
        staging: &mut Staging,
        folders: &BTreeMap<PathBuf, Needs>,
    ) -> Result<()> {
        for (folder, needs) in folders {
            let Some(written) = &needs.written else {
                continue;
            };
            let path = folder.join(&self.file);
            let old = self.content(root, &path)?;
            let value = needs
                .generation
                .map_or("-1".to_owned(), |generation| generation.to_string());
            let mut new = Vec::new();
            (json::set_raw(
                old.as_deref().unwrap_or(b"{}\n"),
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
    pub generation: Option<u64>,
    /// One of them that the run wrote.
    pub written: Option<PathBuf>,
}
