//! Opens the stores that a project file describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Project;
use super::config::{Commit, Place, StoreConfig, Url};
use crate::course::Aim;
use crate::error::{Cannot, Error, Result};
use crate::history::Versions;
use crate::plugin::is_plugin;
use crate::run::{DEFAULT_KEEP, Job};
use crate::store::files::Surroundings;
use crate::store::private::found;
use crate::store::{Store, missing};
use crate::text::suggest;
use crate::{FileStore, MinGeneration};

pub enum AnyStore {
    Files(Box<FileStore>),
    #[cfg(feature = "postgres")]
    Postgres(Box<crate::PostgresStore<'static>>),
    #[cfg(feature = "redb")]
    Redb(Box<crate::RedbStore<'static>>),
    #[cfg(feature = "sqlite")]
    Sqlite(Box<crate::SqliteStore<'static>>),
}

pub struct Opened {
    pub name: String,
    pub domain: String,
    pub listed: Vec<String>,
    pub store: AnyStore,
    pub from: Versions,
    pub aim: Aim,
    pub keep: usize,
    pub commits_each: bool,
    pub disposable: bool,
    /// The real path of its file or folder. Empty for a server.
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Stores {
    /// In the order of their names, which is therefore the order in which they are locked.
    pub opened: Vec<Opened>,
    pub absent: Vec<String>,
}

impl Opened {
    pub fn job(&mut self) -> Job<'_> {
        let store: &mut dyn Store = match &mut self.store {
            AnyStore::Files(store) => &mut **store,
            #[cfg(feature = "postgres")]
            AnyStore::Postgres(store) => &mut **store,
            #[cfg(feature = "redb")]
            AnyStore::Redb(store) => &mut **store,
            #[cfg(feature = "sqlite")]
            AnyStore::Sqlite(store) => &mut **store,
        };
        Job {
            name: self.name.clone(),
            domain: self.domain.clone(),
            listed: self.listed.clone(),
            store,
            from: self.from.clone(),
            aim: self.aim.clone(),
            keep: self.keep,
            commits_each: self.commits_each,
            disposable: self.disposable,
        }
    }
}

impl Stores {
    pub fn jobs(&mut self) -> Vec<Job<'_>> {
        self.opened.iter_mut().map(Opened::job).collect()
    }
}

impl Project {
    /// The stores with these names, or all of them if there are none.
    pub(super) fn open_stores(&self, names: &[String]) -> Result<Stores> {
        let known = &self.config.stores;
        if let Some(name) = names.iter().find(|name| !known.contains_key(*name)) {
            let remedy = suggest(name, known.keys());
            return Err(Error::usage(format!(
                "the project has no store `{name}`; {remedy}"
            )));
        }
        if known.is_empty() {
            return Err(Error::usage(
                "the project file has no stores; add a [stores.NAME] table",
            ));
        }
        let located = self.locate(names)?;
        let mut stores = Stores::default();
        for name in known
            .keys()
            .filter(|name| names.is_empty() || names.contains(name))
        {
            let opened = self.open_store(name, &located, &stores.opened);
            match opened.map_err(|error| error.in_store(name))? {
                Some(opened) => stores.opened.push(opened),
                None => stores.absent.push(name.clone()),
            }
        }
        Ok(stores)
    }

    /// The real path of every store that exists. Refuses two that would share their stamp.
    fn locate(&self, wanted: &[String]) -> Result<BTreeMap<&str, (PathBuf, Place<'_>)>> {
        let (mut located, mut owners) = (BTreeMap::new(), BTreeMap::new());
        for (name, config) in &self.config.stores {
            let place = config.place(name)?;
            let Some(path) = place.path().map(|path| self.home.join(path)) else {
                continue;
            };
            let real = found(path.canonicalize()).cannot(format_args!("open {}", path.display()));
            let real = match real {
                Ok(Some(real)) => real,
                Err(error) if wanted.is_empty() || wanted.contains(name) => {
                    return Err(error.in_store(name));
                }
                _ => continue,
            };
            let part = match place {
                Place::Sqlite { table, column, .. } => {
                    format!("{table}\0{}", column.unwrap_or_default()).to_ascii_lowercase()
                }
                Place::Redb { table, .. } | Place::Postgres { table, .. } => table.to_owned(),
                Place::JsonLines(_) | Place::Fixed(_) => String::new(),
                Place::Folder(..) if config.domains.is_empty() => config.domain(name).to_owned(),
                Place::Folder(..) => String::new(),
            };
            if let Some(other) = owners.insert((real.clone(), part), name) {
                return Err(in_the_same_place(other, name));
            }
            located.insert(name.as_str(), (real, place));
        }
        Ok(located)
    }

    fn open_store(
        &self,
        name: &str,
        located: &BTreeMap<&str, (PathBuf, Place)>,
        others: &[Opened],
    ) -> Result<Option<Opened>> {
        let config = &self.config.stores[name];
        let place = config.place(name)?;
        let path = self.home.join(place.path().unwrap_or(Path::new("")));
        let real = match located.get(name) {
            Some((real, _)) => real,
            None if place.path().is_none() => Path::new(""),
            None if config.optional => return Ok(None),
            None => return Err(missing(&path)),
        };
        let store = match &place {
            Place::Postgres { url, table, column } => {
                self.postgres(name, *url, table, *column, others)?
            }
            Place::Sqlite { table, column, .. } => sqlite(real, table, *column, config, others)?,
            Place::Redb { table, .. } => redb(real, table, config, others)?,
            Place::JsonLines(_) => Some(self.files(FileStore::json_lines(path), config)),
            Place::Fixed(_) => Some(self.files(FileStore::fixed(path), config)),
            Place::Folder(_, selection) => {
                let claims = (config.min_generation.as_ref())
                    .map(|claims| MinGeneration::new(&claims.file, &claims.field));
                let store = FileStore::folder(path, selection.clone());
                let store = claims
                    .transpose()?
                    .into_iter()
                    .fold(store, FileStore::min_generation);
                Some(self.files(store.within(self.surroundings(name, located)), config))
            }
        };
        Ok(store.map(|store| Opened {
            name: name.to_owned(),
            domain: config.domain(name).to_owned(),
            listed: config.domains.clone(),
            store,
            from: Versions::new(),
            aim: Aim {
                targets: config.targets(),
                ..Aim::default()
            },
            keep: config.keep.or(self.config.keep).unwrap_or(DEFAULT_KEEP),
            commits_each: config.commit == Commit::Each,
            disposable: false,
            path: real.to_owned(),
        }))
    }

    /// Absent if the store is optional and its table does not exist.
    #[cfg(feature = "postgres")]
    fn postgres(
        &self,
        name: &str,
        url: Url,
        table: &str,
        column: Option<&str>,
        others: &[Opened],
    ) -> Result<Option<AnyStore>> {
        use crate::PostgresStore;
        let (config, mut servers) = (&self.config.stores[name], Vec::new());
        for other in others {
            if let AnyStore::Postgres(store) = &other.store {
                servers.push((&other.name, &**store));
            }
        }
        let store = PostgresStore::open_from(&url.read()?, &self.home, table)?;
        let store = store.among(servers.iter().map(|(_, store)| *store))?;
        let store = column.into_iter().fold(store, PostgresStore::column);
        let place = store.place()?;
        if config.optional && place.is_none() {
            return Ok(None);
        }
        for (other, store) in servers {
            if place.is_some() && store.place()? == place {
                return Err(in_the_same_place(other, name));
            }
        }
        let store = (config.versioning().into_iter()).fold(store, PostgresStore::versioned_by);
        let triggers = config.triggers.iter().flatten();
        let store = triggers.fold(store, |store, (name, choice)| store.trigger(name, *choice));
        let store = (config.verify_sql.iter()).fold(store, |store, query| store.verify_sql(query));
        Ok(Some(AnyStore::Postgres(Box::new(store))))
    }

    #[cfg(not(feature = "postgres"))]
    fn postgres(
        &self,
        _: &str,
        url: Url,
        _: &str,
        _: Option<&str>,
        _: &[Opened],
    ) -> Result<Option<AnyStore>> {
        url.read()?;
        Err(no_postgres())
    }

    fn surroundings(
        &self,
        store: &str,
        located: &BTreeMap<&str, (PathBuf, Place)>,
    ) -> Surroundings {
        let plugins = self.config.plugins.iter().map(|path| self.home.join(path));
        let plugins = plugins.flat_map(|path| {
            let within = path.read_dir().into_iter().flatten().flatten();
            let within = within
                .map(|entry| entry.path())
                .filter(|file| is_plugin(file));
            within.chain([path]).collect::<Vec<_>>()
        });
        let others = located.iter().filter(|(name, _)| **name != store);
        let others = others.map(|(name, (real, place))| match place {
            Place::Folder(_, selection) => {
                (name.to_string(), real.clone(), Some(selection.clone()))
            }
            _ => (name.to_string(), real.clone(), None),
        });
        Surroundings {
            reserved: (plugins.chain([self.file.clone()]))
                .filter_map(|path| path.canonicalize().ok())
                .collect(),
            stores: others.collect(),
        }
    }

    fn files(&self, store: FileStore, config: &StoreConfig) -> AnyStore {
        let store = config
            .versioning()
            .into_iter()
            .fold(store, FileStore::versioned_by);
        let store = config
            .stamp_file()
            .into_iter()
            .fold(store, FileStore::stamped_in);
        let store = match config.stitcher.split_first() {
            Some((program, arguments)) => store.stitcher(program, arguments, &self.home),
            None => store,
        };
        AnyStore::Files(Box::new(match config.verify.split_first() {
            Some((program, arguments)) => store.verify(program, arguments, &self.home),
            None => store,
        }))
    }
}

#[cfg(not(feature = "postgres"))]
pub fn no_postgres() -> Error {
    Error::usage("this build has no PostgreSQL; turn on upcaster's `postgres` feature")
}

fn in_the_same_place(one: &str, other: &str) -> Error {
    Error::usage(format!(
        "the stores `{one}` and `{other}` are in the same place; make them one store"
    ))
}

/// Absent if the store is optional and its table does not exist.
#[cfg(feature = "sqlite")]
fn sqlite(
    file: &Path,
    table: &str,
    column: Option<&str>,
    config: &StoreConfig,
    others: &[Opened],
) -> Result<Option<AnyStore>> {
    use crate::SqliteStore;
    let sibling = others.iter().find_map(|other| match &other.store {
        AnyStore::Sqlite(store) if other.path == file => Some(store.sibling_rows(table)),
        _ => None,
    });
    let store = sibling.map_or_else(|| SqliteStore::open_rows(file, table), Ok)?;
    let store = column.into_iter().fold(store, SqliteStore::column);
    if config.optional && store.lacks_table() {
        return Ok(None);
    }
    let store = config
        .versioning()
        .into_iter()
        .fold(store, SqliteStore::versioned_by);
    let triggers = config.triggers.iter().flatten();
    let store = triggers.fold(store, |store, (name, choice)| store.trigger(name, *choice));
    let store = (config.verify_sql.iter()).fold(store, |store, query| store.verify_sql(query));
    Ok(Some(AnyStore::Sqlite(Box::new(store))))
}

#[cfg(not(feature = "sqlite"))]
fn sqlite(
    _: &Path,
    _: &str,
    _: Option<&str>,
    _: &StoreConfig,
    _: &[Opened],
) -> Result<Option<AnyStore>> {
    Err(Error::usage(
        "this build has no SQLite; turn on upcaster's `sqlite` feature",
    ))
}

/// Absent if the store is optional and its table does not exist.
#[cfg(feature = "redb")]
fn redb(
    file: &Path,
    table: &str,
    config: &StoreConfig,
    others: &[Opened],
) -> Result<Option<AnyStore>> {
    use crate::RedbStore;
    let sibling = others.iter().find_map(|other| match &other.store {
        AnyStore::Redb(store) if other.path == file => Some(store.sibling_named(table)),
        _ => None,
    });
    let store = sibling.map_or_else(|| RedbStore::open(file, table), Ok)?;
    let store = (config.versioning().into_iter()).fold(store, RedbStore::versioned_by);
    let is_absent = config.optional && store.lacks_table();
    Ok((!is_absent).then(|| AnyStore::Redb(Box::new(store))))
}

#[cfg(not(feature = "redb"))]
fn redb(_: &Path, _: &str, _: &StoreConfig, _: &[Opened]) -> Result<Option<AnyStore>> {
    Err(Error::usage(
        "this build has no redb; turn on upcaster's `redb` feature",
    ))
}
