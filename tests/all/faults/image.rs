//! Everything in a folder at one moment, held in memory.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::store::REDB;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Image(pub BTreeMap<PathBuf, Entry>);

#[derive(Clone, PartialEq, Eq)]
pub enum Entry {
    Folder,
    File {
        mode: u32,
        bytes: Vec<u8>,
    },
    /// Another name for a file whose path sorts earlier.
    HardLink(PathBuf),
}

impl Image {
    pub fn of(root: &Path) -> Self {
        let mut first_names = HashMap::new();
        let entries = walk(root).into_iter().map(|(path, metadata)| {
            let entry = match first_names.entry(metadata.ino()).or_insert(path.clone()) {
                _ if metadata.is_dir() => Entry::Folder,
                first if *first != path => Entry::HardLink(first.clone()),
                _ => Entry::File {
                    mode: mode(&metadata),
                    bytes: fs::read(root.join(&path)).unwrap(),
                },
            };
            (path, entry)
        });
        Self(entries.collect())
    }

    /// Makes `root` hold this and nothing else.
    pub fn lay(&self, root: &Path) {
        fs::remove_dir_all(root).unwrap();
        fs::create_dir(root).unwrap();
        for (path, entry) in &self.0 {
            let path = root.join(path);
            match entry {
                Entry::Folder => fs::create_dir(path).unwrap(),
                Entry::File { mode, bytes } => write_file(&path, *mode, bytes),
                Entry::HardLink(first) => fs::hard_link(root.join(first), path).unwrap(),
            }
        }
    }

    pub fn bytes(&self, path: impl AsRef<Path>) -> Option<&[u8]> {
        match self.0.get(path.as_ref())? {
            Entry::Folder => None,
            Entry::File { bytes, .. } => Some(bytes),
            Entry::HardLink(first) => self.bytes(first),
        }
    }

    /// Whether `text` is in some file whose path has all these parts in it.
    pub fn holds(&self, parts: &[&str], text: &str) -> bool {
        let has = |path: &Path, part: &str| path.to_string_lossy().contains(part);
        let paths = (self.0.keys()).filter(|path| parts.iter().all(|part| has(path, part)));
        (paths.filter_map(|path| self.bytes(path)))
            .any(|bytes| String::from_utf8_lossy(bytes).contains(text))
    }

    /// Whether whoever opens the stores next has a journal to deal with, or a repair.
    pub fn is_mid_commit(&self) -> bool {
        // The flag that redb sets in its header while a writer has the file open.
        let needs_repair = self.bytes(REDB).is_some_and(|file| file[9] & 2 != 0);
        needs_repair
            || self.0.keys().any(|path| {
                let name = path.to_string_lossy();
                let journals = ["/pending/journal", "-journal", "-wal"];
                journals.iter().any(|end| name.ends_with(end)) && self.bytes(path) != Some(&[])
            })
    }
}

/// Everything below `root`, by its path from there.
pub fn walk(root: &Path) -> BTreeMap<PathBuf, Metadata> {
    let mut found = BTreeMap::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).unwrap() {
            let entry = entry.unwrap();
            let (path, metadata) = (folder.join(entry.file_name()), entry.metadata().unwrap());
            if metadata.is_dir() {
                folders.push(path.clone());
            }
            found.insert(path, metadata);
        }
    }
    found
}

pub fn mode(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o777
}

pub fn write_file(path: &Path, mode: u32, bytes: &[u8]) {
    let mut file = File::create(path).unwrap();
    file.write_all(bytes).unwrap();
    file.set_permissions(Permissions::from_mode(mode)).unwrap();
    crate::support::close(file, path);
}
