//! Keeps compiled plugins and their manifests between processes.
//!
//! The cache only ever saves time: an entry that cannot be read, trusted or written is a miss.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::os;

/// The oldest entries are deleted beyond this.
const CAPACITY: u64 = 2 << 30;
const EXTENSION: &str = "upcaster-cache";

#[derive(Clone)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder }
    }

    pub fn default_folder() -> Option<PathBuf> {
        match std::env::var_os("UPCASTER_CACHE_DIR") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => dirs::cache_dir().map(|folder| folder.join("upcaster")),
        }
    }

    pub fn get(&self, key: &blake3::Hash) -> Option<Vec<u8>> {
        let mut file = fs::File::open(entry(self.folder.as_ref()?, key)).ok()?;
        // Entries are run as native code.
        if !os::only_we_can_write(&file.metadata().ok()?) {
            return None;
        }
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        let stored = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (checksum(key, &bytes) == stored[..]).then_some(bytes)
    }

    pub fn put(&self, key: &blake3::Hash, value: &[u8]) {
        if let Some(folder) = &self.folder {
            let _ = write(folder, key, value).and_then(|()| evict(folder));
        }
    }
}

fn entry(folder: &Path, key: &blake3::Hash) -> PathBuf {
    folder.join(format!("{key}.{EXTENSION}"))
}

/// Covers the key, so that one entry cannot pass for another.
fn checksum(key: &blake3::Hash, value: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(key.as_bytes(), value)
}

fn write(folder: &Path, key: &blake3::Hash, value: &[u8]) -> io::Result<()> {
    os::create_private_folders(folder)?;
    let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), folder)?;
    file.write_all(value)?;
    file.write_all(checksum(key, value).as_bytes())?;
    file.persist(entry(folder, key))?;
    Ok(())
}

fn evict(folder: &Path) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|found| found == EXTENSION) {
            let metadata = path.metadata()?;
            entries.push((metadata.modified()?, metadata.len(), path));
        }
    }
    entries.sort();
    let mut kept = 0;
    for (_, size, path) in entries.iter().rev() {
        kept += size;
        if kept > CAPACITY {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
