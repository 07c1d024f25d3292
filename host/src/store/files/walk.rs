//! Which files of a folder are its records.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use globset::{GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use crate::error::{Cannot, Error, Result};
use crate::os::Signature;
use crate::plugin::is_plugin;
use crate::store::in_use::{belongs_to_database, is_open_database};
use crate::store::private::{self, found};

/// Which files of a folder are records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    include: Vec<String>,
    exclude: Vec<String>,
}

impl Selection {
    /// The files that match a pattern of `include` and none of `exclude`, by their path within
    /// the folder. `*` stays within one name, and `**` crosses folders.
    pub fn new(include: &[impl AsRef<str>], exclude: &[impl AsRef<str>]) -> Result<Self> {
        fn sorted(patterns: &[impl AsRef<str>]) -> Result<Vec<String>> {
            let mut patterns: Vec<_> = patterns.iter().map(|p| p.as_ref().to_owned()).collect();
            patterns.sort();
            patterns.dedup();
            compile(&patterns).map(|_| patterns)
        }
        Ok(Self {
            include: sorted(include)?,
            exclude: sorted(exclude)?,
        })
    }

    /// Every file, at any depth.
    pub fn all() -> Self {
        Self {
            include: vec!["**".to_owned()],
            exclude: Vec::new(),
        }
    }
}

impl std::fmt::Display for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "include = {:?}", self.include)?;
        match self.exclude.is_empty() {
            true => Ok(()),
            false => write!(f, ", exclude = {:?}", self.exclude),
        }
    }
}

fn compile(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
            return Err(Error::usage(format!(
                "the pattern \"{pattern}\" leads outside the folder; write it relative to the folder"
            )));
        }
        set.add(crate::manifest::glob(pattern).map_err(|error| Error::usage(error.to_string()))?);
    }
    set.build().map_err(|error| Error::usage(error.to_string()))
}

/// What else of its project may lie within a folder. All paths are real.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The project file and the plugins, which are never records.
    pub reserved: Vec<PathBuf>,
    /// The other stores: each one's name, its path, and its selection if it is a folder.
    pub stores: Vec<(String, PathBuf, Option<Selection>)>,
}

impl Surroundings {
    /// The same, around a copy of the folder `from`.
    pub(super) fn moved(&self, from: &Path, to: &Path) -> Self {
        let reserved = self
            .reserved
            .iter()
            .filter_map(|path| Some(to.join(path.strip_prefix(from).ok()?)));
        Self {
            reserved: reserved.collect(),
            stores: Vec::new(),
        }
    }
}

struct Patterns {
    include: GlobSet,
    exclude: GlobSet,
}

impl Patterns {
    fn new(selection: &Selection) -> Result<Self> {
        Ok(Self {
            include: compile(&selection.include)?,
            exclude: compile(&selection.exclude)?,
        })
    }

    fn excludes(&self, file: &Path) -> bool {
        file.ancestors().any(|path| self.exclude.is_match(path))
    }
}

pub struct Walk {
    /// The folder's real path.
    base: PathBuf,
    patterns: Patterns,
    reserved: Vec<PathBuf>,
    reserved_name: Option<OsString>,
    others: Vec<(String, PathBuf, Option<Patterns>)>,
}

#[derive(Default)]
pub struct Listing {
    pub files: BTreeMap<PathBuf, Signature>,
    /// Links to folders, and links that lead nowhere.
    pub unfollowed: Vec<PathBuf>,
    /// Links to files, each with the path under which its file is listed.
    pub links: Vec<[PathBuf; 2]>,
}

impl Walk {
    pub fn new(base: &Path, selection: &Selection, surroundings: &Surroundings) -> Result<Self> {
        let near = surroundings
            .stores
            .iter()
            .filter(|(_, path, _)| path.starts_with(base) || base.starts_with(path));
        let others = near.map(|(name, path, selection)| {
            Ok((
                name.clone(),
                path.clone(),
                selection.as_ref().map(Patterns::new).transpose()?,
            ))
        });
        Ok(Self {
            base: base.to_owned(),
            patterns: Patterns::new(selection)?,
            reserved: surroundings.reserved.clone(),
            reserved_name: None,
            others: others.collect::<Result<_>>()?,
        })
    }

    /// Leaves out the files with this name.
    pub fn without(mut self, name: Option<&OsStr>) -> Self {
        self.reserved_name = name.map(OsStr::to_owned);
        self
    }

    pub fn excludes(&self, path: &Path) -> bool {
        is_reserved(path) || self.patterns.excludes(path)
    }

    /// Whether a file at this path would be one of the store's.
    pub fn selects(&self, file: &Path) -> bool {
        let real = self.base.join(file);
        let is_plugin = |folder: &PathBuf| real.parent() == Some(folder) && is_plugin(file);
        self.patterns.include.is_match(file)
            && !self.excludes(file)
            && !self.is_set_apart(&real)
            && !self.reserved.iter().any(is_plugin)
            && self.owner(&real).is_none()
    }

    fn is_set_apart(&self, real: &PathBuf) -> bool {
        self.reserved.contains(real) || real.file_name() == self.reserved_name.as_deref()
    }

    /// The other store that a file belongs to.
    fn owner(&self, real: &Path) -> Option<&str> {
        let owner = self
            .others
            .iter()
            .find(|(_, path, patterns)| match patterns {
                Some(patterns) => (real.strip_prefix(path))
                    .is_ok_and(|file| patterns.include.is_match(file) && !patterns.excludes(file)),
                None => belongs_to_database(real, path),
            });
        owner.map(|(name, ..)| name.as_str())
    }

    /// Two stores with one file would each take it through their chain.
    fn add(&self, file: PathBuf, signature: Signature, listing: &mut Listing) -> Result<()> {
        let real = self.base.join(&file);
        if self.is_set_apart(&real) {
            return Ok(());
        }
        let what = match self.owner(&real) {
            Some(name) => format!("belongs to the store `{name}` too"),
            None if is_open_database(&real) => "belongs to a database that is in use".to_owned(),
            None => {
                listing.files.insert(file, signature);
                return Ok(());
            }
        };
        Err(Error::usage(format!(
            "{} {what}; add it to `exclude`",
            file.display()
        )))
    }

    pub fn list(&self, root: &Dir) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let action = format!("list {}", self.base.join(&folder).display());
            for entry in root
                .read_dir(Path::new(".").join(&folder))
                .cannot(&action)?
            {
                let entry = entry.cannot(&action)?;
                let path = folder.join(entry.file_name());
                if is_reserved(&path) || self.patterns.exclude.is_match(&path) {
                    continue;
                }
                let Some(metadata) = found(entry.metadata()).cannot(&action)? else {
                    continue;
                };
                if metadata.is_dir() {
                    folders.push(path);
                } else if metadata.is_symlink() {
                    self.follow(root, path, &mut listing)?;
                } else if metadata.is_file() && self.patterns.include.is_match(&path) {
                    self.add(path, Signature::of(&metadata), &mut listing)?;
                }
            }
        }
        Ok(listing)
    }

    /// A link to a file stands for that file, which is then listed once under its own path.
    fn follow(&self, root: &Dir, link: PathBuf, listing: &mut Listing) -> Result<()> {
        let target = self.base.join(&link).canonicalize().ok();
        let Some(target) = target.filter(|target| target.is_file()) else {
            listing.unfollowed.push(link);
            return Ok(());
        };
        if !self.patterns.include.is_match(&link) {
            return Ok(());
        }
        let inside = target.strip_prefix(&self.base).ok();
        let Some(inside) = inside.filter(|path| !is_reserved(path)) else {
            return Err(Error::refused(format!(
                "{} is a link to {}, outside the store; add it to `exclude`, or move the file in",
                link.display(),
                target.display()
            )));
        };
        if !self.patterns.excludes(inside) {
            let metadata =
                (root.metadata(inside)).cannot(format_args!("read {}", link.display()))?;
            self.add(inside.to_owned(), Signature::of(&metadata), listing)?;
            listing.links.push([link, inside.to_owned()]);
        }
        Ok(())
    }
}

fn is_reserved(path: &Path) -> bool {
    (path.iter()).any(|name| name == private::NAME || name == ".git")
}
