//! Finds the old files of a migration, for a rollback.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::path::PathBuf;

use super::journal::Journal;
use super::staging::Staging;
use super::transaction::Transaction;
use crate::error::{Cannot, Result};
use crate::history::Attempt;
use crate::run::retention::{pruned, suffix};

/// Returns the files that have changed since.
pub fn stage(
    transaction: &Transaction,
    staging: &mut Staging,
    migration: &Attempt,
) -> Result<Vec<String>> {
    let gone = || pruned(migration, transaction.private_folder.path().display());
    let site = transaction.site().ok_or_else(gone)?;
    let exists = |path: &PathBuf| site.private.try_exists(path).cannot("open the originals");
    let mut files = BTreeMap::new();
    for stem in migration.commit_stems() {
        let journal = match Journal::finished(site.private, &stem)? {
            Some(journal) => journal,
            // A commit may have had no file to replace.
            None if migration.batches.is_some() || migration.counts.written() == 0 => continue,
            None => return Err(gone()),
        };
        let kept = PathBuf::from(format!("{stem}.{}", suffix::OLD_FILES));
        staging.folders.extend(journal.folders);
        for entry in journal.files {
            if entry.old.is_some() && !exists(&kept.join(&entry.path))? {
                match journal.live {
                    // The application got to it first, and the commit left it alone.
                    true => continue,
                    false => return Err(gone()),
                }
            }
            match files.entry(entry.path.clone()) {
                Vacant(place) => _ = place.insert((entry, kept.clone())),
                Occupied(first) => first.into_mut().0.new = entry.new,
            }
        }
    }
    staging.restore(site, files.into_values())
}
