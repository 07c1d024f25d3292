//! What a folder does as a whole: its own stamp, new and moved files, changesets and the stitcher.

use std::io;
use std::path::Path;

use super::draft::{Draft, read_whole};
use super::journal::{parent, staged_name};
use super::staging::Staging;
use super::{Open, Settings, copy, stitcher};
use crate::error::{Cannot, Error, Result};
use crate::history::Stamp;
use crate::store::private::found;
use crate::store::{Operation, Performed, RecordKind, Stitch};

pub fn check(settings: &Settings, operation: &Operation) -> Result<(), &'static str> {
    match operation {
        Operation::Sql { .. } if settings.kind != RecordKind::File => {
            Err("it is for a database, or for a project's folder")
        }
        _ if settings.kind != RecordKind::File => Err("it is for a folder"),
        Operation::Stitch(_) if settings.stitcher.is_none() => Err(
            "it needs the stitcher; name a command in the store's settings, \
             such as stitcher = [\"./tools/rewrite\"]",
        ),
        _ => Ok(()),
    }
}

impl Open {
    fn draft<'a>(&'a mut self, staging: &'a mut Staging) -> Result<Draft<'a>> {
        let (contents, root) = self.contents()?;
        let folder = contents
            .as_folder()
            .ok_or_else(|| Error::usage("it is not a folder"))?;
        Ok(Draft {
            root,
            folder,
            staging,
        })
    }

    pub(super) fn perform(
        &mut self,
        staging: &mut Staging,
        operation: &Operation,
    ) -> Result<Performed> {
        match *operation {
            Operation::Sql { id, sql, undo_sql } => {
                self.draft(staging)?.add_changeset(id, sql, undo_sql)
            }
            Operation::Create { path, content } => {
                self.draft(staging)?.create(path.as_ref(), content)
            }
            Operation::Move { from, .. }
                if let Some(file) = self
                    .settings
                    .stamp_file
                    .as_ref()
                    .filter(|file| file.path().starts_with(from)) =>
            {
                Err(Error::storage(format!(
                    "{} holds the store's `version`, so no step may move it; move it by hand",
                    file.path().display()
                )))
            }
            Operation::Move { from, to } => {
                self.draft(staging)?.move_files(from.as_ref(), to.as_ref())
            }
            Operation::Stitch(stitch) => self.stitch(staging, stitch),
            Operation::Stamp(stamp) => self.write_stamp(staging, stamp).map(|()| Performed::Done),
        }
    }

    fn stitch(&mut self, staging: &mut Staging, stitch: Stitch) -> Result<Performed> {
        let files = match stitcher::files_for(&self.draft(staging)?, stitch)? {
            Ok(files) => files,
            Err(nothing_to_do) => return Ok(nothing_to_do),
        };
        let copy = self
            .migrated_copy(staging)
            .cannot("copy it for the stitcher")?;
        let (command, cancellation) = (
            self.settings.stitcher.clone(),
            self.opening.cancellation.clone(),
        );
        stitcher::run(
            &mut self.draft(staging)?,
            stitch,
            &files,
            copy.path(),
            |task| {
                (command.iter())
                    .try_for_each(|command| command.run(None, copy.path(), task, &cancellation))
            },
        )
    }

    pub(super) fn read_stamp(&self) -> Result<Option<Stamp>> {
        let Some(file) = &self.settings.stamp_file else {
            return Ok(self.transaction.ledger.stamp.clone());
        };
        let opened = found(self.transaction.root.open(file.path()));
        match opened.cannot(format_args!("read {}", file.path().display()))? {
            Some(opened) => file.read(&read_whole(opened, file.path())?, &self.opening.domains),
            None => Ok(None),
        }
    }

    pub(super) fn write_stamp(&mut self, staging: &mut Staging, stamp: &Stamp) -> Result<()> {
        let Some(file) = self.settings.stamp_file.clone() else {
            return Ok(());
        };
        let mut draft = self.draft(staging)?;
        draft.check_way(file.path())?;
        let old = draft.read(file.path())?;
        let new = file.write(old.clone().unwrap_or_else(|| b"{}\n".to_vec()), stamp)?;
        match old.as_ref() == Some(&new) {
            true => Ok(()),
            false => draft.write(file.path(), &new[..], None),
        }
    }

    pub(super) fn copy_to(&self, folder: &Path) -> io::Result<()> {
        let (root, base) = (&self.transaction.root, &self.transaction.base);
        match self.settings.selection {
            Some(_) => copy::copy_folder(root, base, folder),
            None => copy::copy_file(root, &self.file, &folder.join(&self.file)),
        }
    }

    /// A complete copy, with all that has been staged.
    pub(super) fn migrated_copy(&self, staging: &Staging) -> io::Result<tempfile::TempDir> {
        let copy = self.transaction.scratch_folder()?;
        self.copy_to(copy.path())?;
        for (place, entry) in staging.entries.iter().enumerate() {
            let path = copy.path().join(&entry.path);
            found(std::fs::remove_file(&path))?;
            if let (Some(folder), Some(_)) = (&staging.folder, &entry.new) {
                std::fs::create_dir_all(parent(&path))?;
                copy::copy_file(folder, &staged_name(place), &path)?;
            }
        }
        Ok(copy)
    }
}
