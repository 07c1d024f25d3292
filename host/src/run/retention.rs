//! Which files of a private folder or a vault are still wanted.

use std::collections::BTreeSet;
use std::io;

use cap_std::fs::Dir;
use serde::Serialize;

use super::{Job, Turn};
use crate::error::{Cannot, Error, Result};
use crate::history::{Attempt, in_effect};
use crate::migrator::Migrator;
use crate::store::{Access, PrivateFolder, Vault};

/// How the names of an attempt's files end, after its stem and a dot.
pub mod suffix {
    pub const ORIGINALS: &str = "originals";
    pub const SNAPSHOT: &str = "snapshot";
    pub const OLD_FILES: &str = "old";
    pub const REPORT: &str = "report.jsonl";
    pub const SAVED_RECORDS: &str = "saved.jsonl";
    pub const SAVED_FILES: &str = "saved";
    pub const UNAPPLIED_FILES: &str = "unapplied";
}

/// The reports of this many of the last attempts are kept.
const REPORTS: u64 = 10;

/// What [`Migrator::prune`] deleted, or would delete.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The store's name.
    pub store: String,
    /// The runs that can no longer be rolled back.
    pub runs: u64,
    /// The sets of records that a forced rollback or a recovery had saved.
    pub saves: u64,
    /// The reports of failures and losses.
    pub reports: u64,
    /// The size of it all.
    pub bytes: u64,
}

impl Pruned {
    /// Whether there was nothing to delete.
    pub fn is_empty(&self) -> bool {
        self.runs + self.saves + self.reports + self.bytes == 0
    }

    fn count(&mut self, item: &Item, bytes: u64) {
        self.runs += u64::from(item.suffix == suffix::ORIGINALS);
        self.reports += u64::from(item.suffix == suffix::REPORT);
        self.saves += u64::from(item.is_save());
        self.bytes += bytes;
    }
}

pub fn pruned(migration: &Attempt, place: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "the originals of run {} are gone from {place}; if the store was moved or renamed, \
         move it back, and otherwise restore a backup",
        migration.number
    ))
}

/// One of an attempt's files or folders.
struct Item {
    name: String,
    number: u64,
    stem: String,
    /// Whether it is from one of the many commits of a run.
    is_part: bool,
    suffix: String,
}

impl Item {
    fn parse(name: String) -> Option<Self> {
        let (stem, suffix) = name.split_once('.')?;
        let (number, rest) = stem.split_once('-')?;
        let (run, part) = rest.split_once('-').unzip();
        Some(Self {
            number: number.parse().ok()?,
            stem: format!("{number}-{}", run.unwrap_or(rest)),
            is_part: part.is_some(),
            suffix: suffix.to_owned(),
            name,
        })
    }

    fn is_original_outside(&self, kept: &BTreeSet<String>) -> bool {
        (self.is_part
            || [suffix::ORIGINALS, suffix::SNAPSHOT, suffix::OLD_FILES].contains(&&*self.suffix))
            && !kept.contains(&self.stem)
    }

    fn is_old_report(&self, last: u64) -> bool {
        self.suffix == suffix::REPORT && self.number + REPORTS <= last
    }

    fn is_save(&self) -> bool {
        [
            suffix::SAVED_RECORDS,
            suffix::SAVED_FILES,
            suffix::UNAPPLIED_FILES,
        ]
        .contains(&&*self.suffix)
    }
}

/// Calls `action` on each item that is `unwanted`.
fn sweep(
    private: &PrivateFolder,
    unwanted: impl Fn(&Item) -> bool,
    mut action: impl FnMut(&Dir, &Item) -> io::Result<()>,
) -> Result<()> {
    let Some(folder) = private.open()? else {
        return Ok(());
    };
    let mut sweep = || {
        let names = folder.entries()?.map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<io::Result<Vec<_>>>()?;
        let items = names
            .into_iter()
            .filter_map(|name| Item::parse(name.into_string().ok()?));
        (items.filter(&unwanted)).try_for_each(|item| action(&folder, &item))
    };
    sweep().cannot(format_args!("clear out {}", private.path().display()))
}

/// The items that are `unwanted`, with their sizes.
fn in_vault(vault: &mut dyn Vault, unwanted: impl Fn(&Item) -> bool) -> Result<Vec<(Item, u64)>> {
    let files = vault.list()?.into_iter();
    let items = files.filter_map(|(name, size)| Some((Item::parse(name)?, size)));
    Ok(items.filter(|(item, _)| unwanted(item)).collect())
}

fn remove(folder: &Dir, item: &Item) -> io::Result<()> {
    match folder.symlink_metadata(&item.name)?.is_dir() {
        true => folder.remove_dir_all(&item.name),
        false => folder.remove_file(&item.name),
    }
}

fn size(folder: &Dir, name: &std::ffi::OsStr) -> io::Result<u64> {
    let metadata = folder.symlink_metadata(name)?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    let inner = folder.open_dir(name)?;
    (inner
        .entries()?
        .map(|entry| size(&inner, &entry?.file_name())))
    .sum()
}

/// The stems of the last `keep` migrations in effect that changed data, and of any since.
fn kept(history: &[Attempt], keep: usize) -> BTreeSet<String> {
    let mut room = keep;
    let recent = in_effect(history)
        .into_iter()
        .rev()
        .take_while(|migration| {
            let wanted = room > 0;
            room -= usize::from(wanted && migration.counts.written() > 0);
            wanted
        });
    recent.map(Attempt::stem).collect()
}

/// Follows a commit. Files with later numbers are those of a process that has the lock by now.
pub fn tidy(folder: &PrivateFolder, history: &[Attempt], keep: usize) -> Result<()> {
    let (kept, last) = (
        kept(history, keep),
        history.last().map_or(0, |last| last.number),
    );
    let unwanted = |item: &Item| {
        item.number <= last && (item.is_original_outside(&kept) || item.is_old_report(last))
    };
    sweep(folder, unwanted, remove)
}

/// Precedes the commit of `attempt`, and is a part of it.
pub fn tidy_vault(job: &mut Job, history: &[Attempt], attempt: &Attempt) -> Result<()> {
    let Some(vault) = job.store.vault() else {
        return Ok(());
    };
    let kept = kept(&[history, std::slice::from_ref(attempt)].concat(), job.keep);
    let unwanted = in_vault(vault, |item| item.is_original_outside(&kept))?;
    (unwanted.iter()).try_for_each(|(item, _)| vault.remove(&item.name))
}

pub fn tidy_reports(folder: &PrivateFolder, last: u64) -> Result<()> {
    sweep(folder, |item| item.is_old_report(last), remove)
}

impl Migrator {
    /// Deletes the originals of all but the last `keep` runs, all reports, and all that forced
    /// rollbacks have saved. A dry run only says what would go.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// let jobs = &mut [Job::new("player", &mut players)];
    /// migrator.run(jobs, Mode::Commit)?;
    ///
    /// assert_eq!(migrator.prune(&mut jobs[0], 0, false)?.runs, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prune(&self, job: &mut Job, keep: usize, dry_run: bool) -> Result<Pruned> {
        let access = if dry_run { Access::Read } else { Access::Write };
        Turn::begin(self, job, access)?.within(|turn| {
            let mut pruned = Pruned {
                store: turn.job.name.clone(),
                ..Pruned::default()
            };
            let kept = kept(&turn.store().history()?, keep);
            let unwanted = |item: &Item| {
                item.is_original_outside(&kept) || item.is_save() || item.suffix == suffix::REPORT
            };
            if let Some(folder) = turn.store().private_folder() {
                sweep(&folder, unwanted, |folder, item| {
                    pruned.count(item, size(folder, item.name.as_ref())?);
                    if dry_run {
                        Ok(())
                    } else {
                        remove(folder, item)
                    }
                })?;
            }
            if let Some(vault) = turn.store().vault() {
                for (item, size) in in_vault(vault, unwanted)? {
                    pruned.count(&item, size);
                    (!dry_run).then(|| vault.remove(&item.name)).transpose()?;
                }
                if !dry_run && !pruned.is_empty() {
                    turn.store().commit()?;
                }
            }
            Ok(pruned)
        })
    }
}
