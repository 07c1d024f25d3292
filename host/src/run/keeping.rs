//! Where a store's originals go: to its vault if it has one, and otherwise to its private folder.

use std::fs::File;
use std::path::Path;

use super::retention::pruned;
use crate::error::{Cannot, Error, Result};
use crate::history::Attempt;
use crate::originals::{Reader, Writer, deposit};
use crate::store::Store;
use crate::store::private::found;

pub fn has_place(store: &mut dyn Store) -> bool {
    store.vault().is_some() || store.private_folder().is_some()
}

/// Nothing, if the store has no place for it.
pub fn create(store: &mut dyn Store, name: String) -> Result<Option<Writer>> {
    if store.vault().is_some() {
        return Writer::for_vault(name).map(Some);
    }
    let folder = store.private_folder();
    (folder.map(|folder| Writer::create(folder.create()?, name))).transpose()
}

pub fn open(store: &mut dyn Store, migration: &Attempt, suffix: &str) -> Result<Reader> {
    let name = format!("{}.{suffix}", migration.stem());
    let file = if let Some(vault) = store.vault() {
        let mut copy = tempfile::tempfile().cannot("create a temporary file")?;
        let exists = vault.fetch(&name, &mut copy)?;
        (exists.then_some(copy)).ok_or_else(|| pruned(migration, vault.location()))?
    } else if let Some(folder) = store.private_folder() {
        let file = folder.open()?.map(|folder| found(folder.open(name)));
        let file = file.transpose().cannot("open the originals")?.flatten();
        (file.ok_or_else(|| pruned(migration, folder.path().display()))?).into_std()
    } else {
        return Err(Error::refused("it has no place for originals"));
    };
    Ok(Reader::new(file)?.ending_at(migration.batches.map(|batches| batches.originals_bytes)))
}

/// Copies a file into the store's vault, if it has one, and says where it is there.
pub fn copy_to_vault(store: &mut dyn Store, name: &str, file: &Path) -> Result<Option<String>> {
    let Some(vault) = store.vault() else {
        return Ok(None);
    };
    let file = File::open(file).cannot(format_args!("read {}", file.display()))?;
    deposit(vault, name, &file)?;
    Ok(Some(format!("{}, as `{name}`", vault.location())))
}
