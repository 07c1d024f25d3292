//! Stores that are files: one file of lines or fixed-size records, or a folder of one file each.

mod buffer;
mod claims;
mod command;
mod copy;
mod draft;
mod exchange;
mod fixed;
mod folder;
mod journal;
mod ledger;
pub mod lines;
mod mark;
mod operations;
mod restore;
mod staging;
mod stamp_file;
mod stitcher;
mod stream;
mod transaction;
mod walk;

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

pub use self::claims::MinGeneration;
use self::command::Command;
use self::fixed::{FixedReader, Sizes};
use self::folder::Folder;
use self::journal::{Ending, Journal, parent};
use self::lines::LineReader;
use self::staging::{Staging, refuse_if_open};
pub use self::stamp_file::StampFile;
use self::stream::{Reader, Stream};
use self::transaction::Transaction;
use self::walk::Walk;
pub use self::walk::{Selection, Surroundings};
use super::private::found;
use super::{
    Access, Batch, Changes, Claim, Extent, Opening, Operation, Performed, PrivateFolder, Receipt,
    Record, RecordKind, Stamp, Store,
};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::history::{Action, Attempt};
use crate::locate::{Form, Versioning};
use crate::text::escape_invalid;

/// Records in a JSON Lines file, in a binary file, or in the files of a folder.
///
/// The stamp, the history and the old files are kept in `.upcaster/`, beside the file or within
/// the folder.
pub struct FileStore {
    settings: Settings,
    open: Option<Open>,
}

#[derive(Clone)]
struct Settings {
    path: PathBuf,
    kind: RecordKind,
    /// Present for a folder.
    selection: Option<Selection>,
    field: Option<Versioning>,
    claims: Option<MinGeneration>,
    stamp_file: Option<StampFile>,
    verify: Option<Command>,
    stitcher: Option<Command>,
    surroundings: Surroundings,
}

/// What differs between the two shapes.
trait Contents {
    fn as_folder(&mut self) -> Option<&mut Folder> {
        None
    }

    fn extent(&self) -> Option<Extent> {
        None
    }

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

struct Open {
    settings: Settings,
    opening: Opening,
    /// The name of the one file within the transaction's root, unless it is a folder.
    file: PathBuf,
    contents: Option<Box<dyn Contents>>,
    staging: Option<Staging>,
    journal: Option<Journal>,
    overtaken: Vec<PathBuf>,
    /// Whether the run reads what it has staged.
    rereads: bool,
    transaction: Transaction,
}

impl FileStore {
    /// One record on each line of a file. Blank lines are kept, and are no records.
    pub fn json_lines(file: impl Into<PathBuf>) -> Self {
        Self::new(file.into(), RecordKind::Line, None)
    }

    /// Binary records end to end, of the size that the plugins give their version.
    pub fn fixed(file: impl Into<PathBuf>) -> Self {
        Self::new(file.into(), RecordKind::Fixed, None)
    }

    /// One record in each selected file of a folder.
    pub fn folder(folder: impl Into<PathBuf>, selection: Selection) -> Self {
        Self::new(folder.into(), RecordKind::File, Some(selection))
    }

    fn new(path: PathBuf, kind: RecordKind, selection: Option<Selection>) -> Self {
        let settings = Settings {
            path,
            selection,
            field: None,
            claims: None,
            kind,
            stamp_file: None,
            verify: None,
            stitcher: None,
            surroundings: Surroundings::default(),
        };
        let open = None;
        Self { settings, open }
    }

    /// Reads and writes a version in each record, in place of a stamp.
    pub fn versioned_by(mut self, field: Versioning) -> Self {
        self.settings.field = Some(field);
        self
    }

    /// For a folder: refuses newer data by these files, and keeps them true. They are no records.
    pub fn min_generation(mut self, claims: MinGeneration) -> Self {
        self.settings.claims = Some(claims);
        self
    }

    /// For a folder: keeps the stamp in one of its own files, and not in `.upcaster/`.
    pub fn stamped_in(mut self, file: StampFile) -> Self {
        self.settings.stamp_file = Some(file);
        self
    }

    /// For a folder: the command that carries out the steps of `.json` plugins which need the
    /// stitcher. It runs in a complete copy, outside the sandbox, with its task on standard input.
    /// A program with a relative path is looked for in `home`.
    pub fn stitcher(mut self, program: &str, arguments: &[String], home: &Path) -> Self {
        self.settings.stitcher = Some(Command::new("stitcher", program, arguments, home));
        self
    }

    /// A command that must succeed in a complete copy of the migrated store before the commit.
    /// A program with a relative path is looked for in that copy, and then in `home`.
    pub fn verify(mut self, program: &str, arguments: &[String], home: &Path) -> Self {
        self.settings.verify = Some(Command::new("verify", program, arguments, home));
        self
    }

    pub(crate) fn within(mut self, surroundings: Surroundings) -> Self {
        self.settings.surroundings = surroundings;
        self
    }

    /// Copies the store, which must have begun, into a new folder. Returns the copy.
    pub(crate) fn copy_to(&mut self, folder: &Path) -> Result<Self> {
        let open = self.open()?;
        open.contents()?;
        (open.transaction.root.dir_metadata())
            .and_then(|like| crate::os::create_folder_like(folder, &like))
            .and_then(|()| open.copy_to(folder))
            .cannot(format_args!("copy it to {}", folder.display()))?;
        open.check_untouched()?;
        let settings = Settings {
            path: folder.join(&open.file),
            surroundings: open
                .settings
                .surroundings
                .moved(&open.transaction.base, folder),
            ..open.settings.clone()
        };
        let open = None;
        Ok(Self { settings, open })
    }

    fn open(&mut self) -> Result<&mut Open> {
        (self.open.as_mut()).ok_or_else(|| Error::usage("the store's transaction has not begun"))
    }
}

impl Open {
    fn begin(settings: &Settings, opening: &Opening) -> Result<Self> {
        match (
            settings.field.as_ref().map(|field| &*field.form),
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
            && (settings.field.is_some() || settings.selection.is_none())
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
        let real = found(settings.path.canonicalize()).cannot(format_args!("open {shown}"))?;
        let real = real.ok_or_else(|| super::missing(&settings.path))?;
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
    fn contents(&mut self) -> Result<(&mut dyn Contents, &Dir)> {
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
        match (self.settings.field.as_ref().map(|field| &*field.form), size) {
            (Some(Form::Header(header)), _) => {
                Sizes::ByHeader(*header, sizes.cloned().unwrap_or_default())
            }
            (None, Some(&size @ 1..)) => Sizes::All(size),
            _ => Sizes::Unknown,
        }
    }

    /// Runs `action` with the staging area, which is set up on first use.
    fn staged<T>(
        &mut self,
        action: impl FnOnce(&mut Self, &mut Staging) -> Result<T>,
    ) -> Result<T> {
        let mut staging = self.take_staging()?;
        let result = action(self, &mut staging);
        self.staging = Some(staging);
        result
    }

    fn with_folder(&mut self, action: impl FnOnce(&mut Folder, &Dir, &Staging)) -> Result<()> {
        self.staged(|open, staging| {
            let (contents, root) = open.contents()?;
            if let Some(folder) = contents.as_folder() {
                action(folder, root, staging);
            }
            Ok(())
        })
    }

    fn take_staging(&mut self) -> Result<Staging> {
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

    fn check_untouched(&self) -> Result<()> {
        let Some(contents) = self.contents.as_ref().filter(|_| !self.is_live()) else {
            return Ok(());
        };
        match contents.changed_file(&self.transaction.root)? {
            Some(path) => Err(changed_meanwhile(&path.display().to_string())),
            None => Ok(()),
        }
    }
}

fn changed_meanwhile(what: &str) -> Error {
    Error::storage(format!(
        "{what} changed during the run; stop whatever writes there, and run again"
    ))
}

impl Store for FileStore {
    fn name(&self) -> String {
        self.settings.path.display().to_string()
    }

    fn versioning(&self) -> Option<&Versioning> {
        self.settings.field.as_ref()
    }

    fn record_kind(&self) -> RecordKind {
        self.settings.kind
    }

    fn begin(&mut self, opening: &Opening) -> Result<()> {
        self.open = Some(Open::begin(&self.settings, opening)?);
        Ok(())
    }

    fn stamp(&mut self) -> Result<Option<Stamp>> {
        self.open()?.read_stamp()
    }

    fn holds_its_stamp(&self) -> bool {
        self.settings.stamp_file.is_some()
    }

    fn check_stamp(&mut self, stamp: &Stamp) -> Result<()> {
        // A stamp among the files is restored with them.
        if self.holds_its_stamp() {
            return Ok(());
        }
        let open = self.open()?;
        let (ledger, selection) = (&open.transaction.ledger, &open.settings.selection);
        (open.transaction.site())
            .map_or(Ok(()), |site| ledger.check(site, stamp, selection.as_ref()))
    }

    fn scope(&self) -> Option<String> {
        self.settings.selection.as_ref().map(Selection::to_string)
    }

    fn history(&mut self) -> Result<Vec<Attempt>> {
        Ok(self.open()?.transaction.ledger.history.clone())
    }

    fn claim(&mut self, known: u64) -> Result<Option<Claim>> {
        if self.settings.claims.is_none() {
            return Ok(None);
        }
        let (contents, root) = self.open()?.contents()?;
        contents.claim(root, known)
    }

    fn extent(&mut self) -> Result<Option<Extent>> {
        Ok(self.open()?.contents()?.0.extent())
    }

    fn preview(&mut self, _drops: bool) -> Result<Vec<String>> {
        Ok(self.open()?.contents()?.0.notes())
    }

    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        let open = self.open()?;
        if !open.rereads {
            let (contents, root) = open.contents()?;
            return contents.read(root, batch);
        }
        open.with_folder(|folder, root, staging| {
            folder.read_through(|path| staging.open(root, path), batch)
        })
    }

    fn count_files(&mut self, is_for: &dyn Fn(&str) -> bool) -> Result<Option<u64>> {
        let (contents, _) = self.open()?.contents()?;
        Ok(contents.as_folder().map(|folder| folder.count(is_for)))
    }

    fn check_operation(&self, operation: &Operation) -> Result<(), &'static str> {
        operations::check(&self.settings, operation)
    }

    fn perform(&mut self, operation: &Operation) -> Result<Performed> {
        (self.open()?).staged(|open, staging| open.perform(staging, operation))
    }

    fn rewind(&mut self) -> Result<()> {
        let open = self.open()?;
        open.rereads = true;
        open.with_folder(|folder, _, staging| folder.rewind(staging))
    }

    fn has_written(&self, record: Record) -> bool {
        let staging = self.open.as_ref().and_then(|open| open.staging.as_ref());
        staging.is_some_and(|staging| {
            staging.has(&crate::os::path_from_bytes(record.address.to_vec()))
        })
    }

    fn write(&mut self, changes: &Changes, receipt: &mut Receipt) -> Result<()> {
        self.open()?.staged(|open, staging| {
            let (contents, root) = open.contents()?;
            contents.write(root, staging, changes, receipt)
        })
    }

    fn can_commit_each(&self) -> bool {
        self.settings.kind == RecordKind::File
    }

    fn read_again(&mut self, record: Record, batch: &mut Batch) -> Result<()> {
        let (contents, root) = self.open()?.contents()?;
        contents.read_again(root, record, batch);
        Ok(())
    }

    fn overtaken(&mut self) -> Vec<String> {
        let paths = self
            .open
            .iter_mut()
            .flat_map(|open| open.overtaken.drain(..));
        let key = |path: PathBuf| escape_invalid(path.as_os_str().as_encoded_bytes()).to_string();
        paths.map(key).collect()
    }

    fn reinsert(&mut self, key: &str, _remains: &str) -> Result<Option<String>> {
        let cause = format!("they hold {key} as a row, and this store is of files");
        Err(crate::history::damaged("the originals", cause))
    }

    fn restore_files(&mut self, migration: &Attempt) -> Result<Vec<String>> {
        (self.open()?).staged(|open, staging| restore::stage(&open.transaction, staging, migration))
    }

    fn settle(&mut self) -> Result<()> {
        let open = self.open()?;
        if let (Some(contents), Some(staging)) = (&mut open.contents, &mut open.staging) {
            contents.settle(&open.transaction.root, staging)?;
        }
        Ok(())
    }

    fn has_checks(&self) -> bool {
        self.settings.verify.is_some()
    }

    fn verify(&mut self, cancellation: &Cancellation) -> Result<()> {
        let Some(verify) = self.settings.verify.clone() else {
            return Ok(());
        };
        self.open()?.staged(|open, staging| {
            let copy = open.migrated_copy(staging).cannot("copy it for `verify`")?;
            verify.run(Some(&open.transaction.base), copy.path(), b"", cancellation)
        })
    }

    fn stage(&mut self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()> {
        let open = self.open()?;
        // Before any store of the run commits. `commit` looks again.
        open.check_untouched()?;
        let mut staging = open.take_staging()?;
        // A migration has written such a stamp by now, and a rollback restores its file.
        if let (Action::Stamp, Some(stamp)) = (attempt.action, stamp) {
            open.write_stamp(&mut staging, stamp)?;
        }
        let stamp = stamp.filter(|_| open.settings.stamp_file.is_none());
        if let (Action::Stamp, Some(stamp), Some(site)) =
            (attempt.action, stamp, open.transaction.site())
        {
            let may_grow = open.settings.selection.is_none();
            let overruled = open
                .transaction
                .ledger
                .contradictions(site, stamp, may_grow)?;
            (open.transaction.ledger.overruled)
                .extend(overruled.into_values().flat_map(|suspicion| suspicion.runs));
        }
        let Transaction { root, ledger, .. } = &mut open.transaction;
        ledger.history.pop_if(|last| last.number == attempt.number);
        ledger.history.push(attempt.clone());
        if let Some(stamp) = stamp {
            ledger.stamp = Some(stamp.clone());
            if attempt.action != Action::Rollback {
                ledger.selection.clone_from(&open.settings.selection);
            }
        }
        open.journal =
            (staging.seal(root, attempt, ledger)).cannot("make the new files durable")?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let open = self.open()?;
        let journal = open.journal.take();
        let whole = journal.iter().filter(|journal| !journal.live);
        for entry in whole.flat_map(|journal| &journal.files) {
            refuse_if_open(&open.transaction.root, &entry.path)?;
        }
        open.check_untouched()?;
        match open.transaction.commit(journal)? {
            Ending::Discarded => return Err(changed_meanwhile("a file")),
            Ending::Left(paths) => open.overtaken = paths,
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self) {
        self.open = None;
    }

    fn private_folder(&self) -> Option<PrivateFolder> {
        Some(self.open.as_ref()?.transaction.private_folder.clone())
    }
}
