//! Migrating a copy of file stores, and leaving the stores themselves alone.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::Project;
use super::stores::{AnyStore, Opened};
use crate::error::{Cannot, Error, Result};
use crate::migrator::Migrator;
use crate::os;
use crate::plan::Plan;
use crate::report::Report;
use crate::run::Mode;
use crate::store::private::found;
use crate::store::{Access, Store};

impl Project {
    /// Writes a migrated copy of each of the plan's stores to `folder`, which must be empty or
    /// absent. It appears whole or not at all. One store is copied into the folder itself;
    /// several each get a folder within it, under their names.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// project.apply_to_copy(&project.plan(&Request::default())?, "copy".as_ref())?;
    /// assert_eq!(fs::read_to_string("copy/players.jsonl")?, r#"{"health":75}"#);
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn apply_to_copy(&self, plan: &Plan, folder: &Path) -> Result<Report> {
        let (migrator, mut stores) = (self.migrator()?, self.planned_stores(plan)?);
        let action = format!("write to {}", folder.display());
        let folder = destination(folder, &stores.opened)?;
        let parent = folder.parent().unwrap_or(&folder);
        let draft = os::private_temporary_folder(Some(parent)).cannot(&action)?;
        let copy = draft.path().join("copy");
        let alone = stores.opened.len() == 1;
        if !alone {
            fs::create_dir(&copy).cannot(&action)?;
        }
        for (store, plan) in stores.opened.iter_mut().zip(&plan.stores) {
            let place = if alone {
                copy.clone()
            } else {
                copy.join(store.name.replace(['/', '.'], "_"))
            };
            replace_with_copy(migrator, store, &place)
                .map_err(|error| error.in_store(&plan.store))?;
        }
        let report = migrator.run(&mut stores.jobs(), Mode::NoRollback)?;
        (sync_tree(&copy).and_then(|()| fs::rename(&copy, &folder)))
            .and_then(|()| fs::File::open(parent)?.sync_all())
            .cannot(action)?;
        Ok(report)
    }
}

/// The folder's real path. Those above it are created.
fn destination(folder: &Path, stores: &[Opened]) -> Result<PathBuf> {
    let (shown, action) = (folder.display(), format!("write to {}", folder.display()));
    if let Some(store) = stores
        .iter()
        .find(|store| !matches!(store.store, AnyStore::Files(_)))
    {
        let problem =
            "`--output` is for JSON Lines and folders; copy the database and migrate the copy";
        return Err(Error::usage(problem).in_store(&store.name));
    }
    if folder.is_file()
        || found(fs::read_dir(folder))
            .cannot(&action)?
            .is_some_and(|mut entries| entries.next().is_some())
    {
        return Err(Error::usage(format!(
            "{shown} is not empty; name a new folder for `--output`"
        )));
    }
    let absolute = std::path::absolute(folder).cannot(&action)?;
    let real = absolute.ancestors().find_map(|existing| {
        Some(
            existing
                .canonicalize()
                .ok()?
                .join(absolute.strip_prefix(existing).ok()?),
        )
    });
    let real: PathBuf = real.unwrap_or(absolute).components().collect();
    if real.components().any(|part| part == Component::ParentDir) {
        return Err(Error::usage(format!(
            "{shown} leads through a folder that does not exist; write it without `..`"
        )));
    }
    if let Some(store) = stores.iter().find(|store| real.starts_with(&store.path)) {
        let problem = format!("{shown} is within it; name a folder elsewhere for `--output`");
        return Err(Error::usage(problem).in_store(&store.name));
    }
    (real.parent().into_iter().try_for_each(fs::create_dir_all)).cannot(action)?;
    Ok(real)
}

/// Makes `opened` stand for a copy, which is said to be at the version of the source.
fn replace_with_copy(migrator: &Migrator, opened: &mut Opened, place: &Path) -> Result<()> {
    let opening = migrator.opening(&opened.job(), Access::Read);
    #[allow(irrefutable_let_patterns, reason = "in a build with no database")]
    if let AnyStore::Files(store) = &mut opened.store {
        store.begin(&opening)?;
        // The plan has checked the stamp. Read again, it goes with the files that are copied.
        let stamp = store.stamp()?.filter(|_| store.versioning().is_none());
        (opened.from).extend(stamp.iter().flat_map(|stamp| stamp.versions()));
        **store = store.copy_to(place)?;
        (opened.disposable, opened.commits_each) = (true, false);
    }
    Ok(())
}

fn sync_tree(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => sync_tree(&entry.path())?,
            kind if kind.is_file() => fs::File::open(entry.path())?.sync_all()?,
            _ => {}
        }
    }
    fs::File::open(path)?.sync_all()
}
