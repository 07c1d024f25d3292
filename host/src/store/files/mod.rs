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
mod open;
mod operations;
mod restore;
mod staging;
mod stamp_file;
mod stitcher;
mod stream;
mod transaction;
mod walk;

use std::path::{Path, PathBuf};

pub use self::claims::MinGeneration;
use self::command::Command;
use self::journal::Ending;
use self::open::{Contents, Open, changed_meanwhile};
use self::staging::refuse_if_open;
pub use self::stamp_file::StampFile;
use self::transaction::Transaction;
pub use self::walk::{Selection, Surroundings};
use super::{
    Batch, Changes, Claim, Extent, Opening, Operation, Performed, PrivateFolder, Receipt, Record,
    RecordKind, Stamp, Store,
};
use crate::cancel::Cancellation;
use crate::error::{Cannot, Error, Result};
use crate::history::{Action, Attempt};
use crate::locate::Versioning;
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
pub struct Settings {
    path: PathBuf,
    kind: RecordKind,
    /// Present for a folder.
    selection: Option<Selection>,
    versioning: Option<Versioning>,
    claims: Option<MinGeneration>,
    stamp_file: Option<StampFile>,
    verify: Option<Command>,
    stitcher: Option<Command>,
    surroundings: Surroundings,
}

impl FileStore {
    /// One record on each line of a file. Blank lines are kept, and are no records.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// migrator.migrate("player", &mut FileStore::json_lines("players.jsonl"))?;
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"health":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn json_lines(file: impl Into<PathBuf>) -> Self {
        Self::new(file.into(), RecordKind::Line, None)
    }

    /// Binary records end to end, of the size that the plugins give their version.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let plugin = br#"{ "name": "score", "domains": { "score": { "layouts": {
    ///     "1": { "size": 1, "fields": [{ "name": "points", "type": "u8", "offset": 0 }] },
    ///     "2": { "size": 2, "fields": [{ "name": "points", "type": "u16", "offset": 0 }] }
    /// } } } }"#;
    /// let migrator = Migrator::builder().plugin_bytes("score", plugin).build()?;
    /// fs::write("scores.bin", [7, 9])?;
    /// migrator.adopt("score", &mut FileStore::fixed("scores.bin"), 1)?;
    /// assert_eq!(fs::read("scores.bin")?, [7, 0, 9, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn fixed(file: impl Into<PathBuf>) -> Self {
        Self::new(file.into(), RecordKind::Fixed, None)
    }

    /// One record in each selected file of a folder.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// fs::create_dir("saves")?;
    /// fs::write("saves/ada.json", r#"{"hp":75}"#)?;
    /// fs::write("saves/index.json", "[]")?;
    /// let selection = Selection::new(&["*.json"], &["index.json"])?;
    /// let report = migrator.adopt("player", &mut FileStore::folder("saves", selection), 1)?;
    /// assert_eq!(report.counts().records(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn folder(folder: impl Into<PathBuf>, selection: Selection) -> Self {
        Self::new(folder.into(), RecordKind::File, Some(selection))
    }

    fn new(path: PathBuf, kind: RecordKind, selection: Option<Selection>) -> Self {
        let settings = Settings {
            path,
            selection,
            versioning: None,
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
    pub fn versioned_by(mut self, versioning: Versioning) -> Self {
        self.settings.versioning = Some(versioning);
        self
    }

    /// For a folder: refuses newer data by these files, and keeps them true. They are no records.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// fs::create_dir("saves")?;
    /// fs::write("saves/ada.json", "in a format of the future")?;
    /// fs::write("saves/meta.json", r#"{"needs":3}"#)?;
    /// let mut saves = FileStore::folder("saves", Selection::all())
    ///     .versioned_by(Versioning::field("/v")?)
    ///     .min_generation(MinGeneration::new("meta.json", "/needs")?);
    /// assert!(migrator.migrate("player", &mut saves).unwrap_err().is_refusal());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn min_generation(mut self, claims: MinGeneration) -> Self {
        self.settings.claims = Some(claims);
        self
    }

    /// For a folder: keeps the stamp in one of its own files, and not in `.upcaster/`.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// fs::create_dir("saves")?;
    /// fs::write("saves/ada.save", r#"{"hp":75}"#)?;
    /// fs::write("saves/meta.json", r#"{"format":1}"#)?;
    /// let mut saves = FileStore::folder("saves", Selection::new(&["*.save"], &["*.json"])?)
    ///     .stamped_in(StampFile::new("meta.json", "/format")?);
    /// migrator.migrate("player", &mut saves)?;
    /// assert_eq!(fs::read_to_string("saves/meta.json")?, r#"{"format":2}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let arguments = ["-q", "shield", "players.jsonl"].map(String::from);
    /// let mut players = FileStore::json_lines("players.jsonl").verify("grep", &arguments, ".".as_ref());
    /// let error = migrator.migrate("player", &mut players).unwrap_err();
    /// std::assert_matches!(error.kind(), ErrorKind::Verification { .. });
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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

impl Store for FileStore {
    fn name(&self) -> String {
        self.settings.path.display().to_string()
    }

    fn versioning(&self) -> Option<&Versioning> {
        self.settings.versioning.as_ref()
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
        let open = self.open()?;
        let cancellation = open.opening.cancellation.clone();
        let (contents, root) = open.contents()?;
        contents.extent(root, &cancellation)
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
        contents
            .as_folder()
            .map(|folder| folder.count(is_for))
            .transpose()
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

    /// Only a file that was not read has no address.
    fn hint(&self, record: Record) -> Option<&'static str> {
        (self.settings.kind == RecordKind::File && record.address.is_empty())
            .then_some("if no step is to touch such a file, add it to the store's `exclude`")
    }

    fn can_commit_each(&self) -> bool {
        self.settings.kind == RecordKind::File
    }

    fn read_again(&mut self, records: &[Record], batch: &mut Batch) -> Result<()> {
        let (contents, root) = self.open()?.contents()?;
        (records.iter()).for_each(|&record| contents.read_again(root, record, batch));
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
