//! A file store that has begun: its contents, and the files that are staged for it.

use std::path::PathBuf;

use cap_std::fs::Dir;

use super::Settings;
use super::fixed::{FixedReader, Sizes};
use super::folder::Folder;
use super::journal::{Journal, parent};
use super::lines::LineReader;
use super::staging::Staging;
use super::stream::{Reader, Stream};
use super::transaction::Transaction;
use super::walk::Walk;
use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::locate::Form;
use crate::store::{
    Access, Batch, Changes, Claim, Extent, Opening, PrivateFolder, Receipt, Record, RecordKind,
};

/// What differs between the two shapes.
pub trait Contents {
    fn as_folder(&mut self) -> Option<&mut Folder> {
        None
    }

    fn extent(&self, root: &Dir, cancellation: &Cancellation) -> Result<Option<Extent>>;

    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    fn read(&mut self, root: &Dir, batch: &mut Batch) -> Result<()>;

    fn write(
        &mut self,
        root: &Dir,
        staging: &mut Staging,
        changes: &Changes,
        receipt: &mut Receipt,
    ) -> Result<()>;

    fn settle(&mut self, root: &Dir, staging: &mut Staging) -> Result<()>;

    fn read_again(&mut self, _root: &Dir, _record: Record, _batch: &mut Batch) {}

    fn claim(&mut self, _root: &Dir, _known: u64) -> Result<Option<Claim>> {
        Ok(None)
    }

    /// A file that has been written, added or removed since the contents were opened.
    fn changed_file(&self, root: &Dir) -> Result<Option<PathBuf>>;
}

pub struct Open {
    pub settings: Settings,
    pub opening: Opening,
    /// The name of the one file within the transaction's root, unless it is a folder.
    pub file: PathBuf,
    pub contents: Option<Box<dyn Contents>>,
    pub staging: Option<Staging>,
    pub journal: Option<Journal>,
    pub overtaken: Vec<PathBuf>,
    /// Whether the run reads what it has staged.
    pub rereads: bool,
    pub transaction: Transaction,
}

impl Open {
    pub fn begin(settings: &Settings, opening: &Opening) -> Result<Self> {
        match (
            settings
                .versioning
                .as_ref()
                .map(|versioning| &*versioning.form),
            settings.kind,
        ) {
            (Some(Form::Header(_)) | None, _) => {}
            (Some(Form::Column(_)), _) => {
                return Err(Error::usage(
                    "only a table has a `column` for its `version`",
                ));
            }
            (Some(_), RecordKind::Fixed) => {
                return Err(Error::usage(
                    "a fixed-size record can hold its version only in a `header`",
                ));
            }
            _ => {}
        }
        if settings.stamp_file.is_some()
            && (settings.versioning.is_some() || settings.selection.is_none())
        {
            return Err(Error::usage(
                "only a folder whose records hold no version can have its `version` in a `file`",
            ));
        }
        if opening.commits_each && settings.verify.is_some() {
            return Err(Error::usage(
                "`verify` needs all records migrated before any is committed; \
                 remove it, or remove `commit = \"each\"`",
            ));
        }
        let shown = settings.path.display();
        // Through a link, so that the link survives and its target is what gets migrated.
        let real = crate::store::real_path(&settings.path)?;
        let kind = real.metadata().cannot(format_args!("open {shown}"))?;
        // A list of domains may grow or be reordered, and its history must stay with it.
        let domain = if opening.lists_domains {
            ""
        } else {
            &opening.domain
        };
        let (base, file, name) = match (&settings.selection, real.file_name()) {
            (Some(_), _) if kind.is_dir() => (&*real, "".as_ref(), domain.as_bytes()),
            (None, Some(name)) if kind.is_file() => (parent(&real), name, name.as_encoded_bytes()),
            (Some(_), _) => return Err(Error::usage(format!("{shown} is not a folder"))),
            (None, _) => return Err(Error::usage(format!("{shown} is not a regular file"))),
        };
        let shape: &[u8] = if file.is_empty() { b"folder" } else { b"file" };
        let private = PrivateFolder::new(base, &[shape, name]).owned_like(&real);
        Ok(Self {
            settings: settings.clone(),
            opening: opening.clone(),
            file: file.into(),
            contents: None,
            staging: None,
            journal: None,
            overtaken: Vec::new(),
            rereads: false,
            transaction: Transaction::begin(base, private, opening)?,
        })
    }

    /// Opened late, so that the history can be read whatever state the files are in.
    pub fn contents(&mut self) -> Result<(&mut dyn Contents, &Dir)> {
        let Transaction { root, base, .. } = &self.transaction;
        let contents = match (self.contents.take(), &self.settings.selection) {
            (Some(contents), _) => contents,
            (None, Some(selection)) => {
                let walk = Walk::new(base, selection, &self.settings.surroundings)?;
                let claims = self.settings.claims.clone();
                Box::new(Folder::open(root, walk, claims, self.opening.commits_each)?)
            }
            (None, None) => {
                let sizes = self.sizes();
                Box::new(Stream::open(root, self.file.clone(), |file| {
                    match self.settings.kind {
                        RecordKind::Fixed => Reader::Fixed(FixedReader::new(file, sizes)),
                        _ => Reader::Lines(LineReader::new(file)),
                    }
                })?)
            }
        };
        Ok((&mut **self.contents.insert(contents), root))
    }

    fn sizes(&self) -> Sizes {
        let sizes = self
            .opening
            .known
            .as_ref()
            .map(|domain| &domain.shapes.sizes);
        let stamp = self
            .transaction
            .ledger
            .stamp
            .as_ref()
            .map(|stamp| &stamp.version);
        let size = stamp
            .or(self.opening.adopted.as_ref())
            .and_then(|version| sizes?.get(version));
        match (
            self.settings
                .versioning
                .as_ref()
                .map(|versioning| &*versioning.form),
            size,
        ) {
            (Some(Form::Header(header)), _) => {
                Sizes::ByHeader(*header, sizes.cloned().unwrap_or_default())
            }
            (None, Some(&size @ 1..)) => Sizes::All(size),
            _ => Sizes::Unknown,
        }
    }

    /// Runs `action` with the staging area, which is set up on first use.
    pub fn staged<T>(
        &mut self,
        action: impl FnOnce(&mut Self, &mut Staging) -> Result<T>,
    ) -> Result<T> {
        let mut staging = self.take_staging()?;
        let result = action(self, &mut staging);
        self.staging = Some(staging);
        result
    }

    pub fn with_folder(&mut self, action: impl FnOnce(&mut Folder, &Dir, &Staging)) -> Result<()> {
        self.staged(|open, staging| {
            let (contents, root) = open.contents()?;
            if let Some(folder) = contents.as_folder() {
                action(folder, root, staging);
            }
            Ok(())
        })
    }

    pub fn take_staging(&mut self) -> Result<Staging> {
        match self.staging.take() {
            Some(staging) => Ok(staging),
            None => {
                (self.transaction).start_staging(self.rereads || self.settings.verify.is_some())
            }
        }
    }

    /// Whether the application may go on writing.
    fn is_live(&self) -> bool {
        self.opening.access == Access::Each
    }

    pub fn check_untouched(&self) -> Result<()> {
        let Some(contents) = self.contents.as_ref().filter(|_| !self.is_live()) else {
            return Ok(());
        };
        match contents.changed_file(&self.transaction.root)? {
            Some(path) => Err(changed_meanwhile(&path.display().to_string())),
            None => Ok(()),
        }
    }
}

pub fn changed_meanwhile(what: &str) -> Error {
    Error::storage(format!(
        "{what} changed during the run; stop whatever writes there, and run again"
    ))
}
