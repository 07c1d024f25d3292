//! The folder in which upcaster keeps a store's originals, journals and reports.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use crate::error::{Cannot, Result};
use crate::os;

pub(crate) const NAME: &str = ".upcaster";

/// A store's own folder within `.upcaster/`. It is created when first needed.
#[derive(Clone, Debug)]
pub struct PrivateFolder {
    base: PathBuf,
    relative: PathBuf,
}

impl PrivateFolder {
    /// The folder for the store with this `name` among those in `base`.
    pub fn new(base: impl Into<PathBuf>, name: &[impl AsRef<[u8]>]) -> Self {
        Self {
            base: base.into(),
            relative: Path::new(NAME).join(folder_name(name)),
        }
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.base.join(&self.relative)
    }

    pub(crate) fn open(&self) -> Result<Option<Dir>> {
        let base = Dir::open_ambient_dir(&self.base, ambient_authority());
        found(base.and_then(|base| base.open_dir(&self.relative)))
            .cannot(format_args!("open {}", self.path().display()))
    }

    pub(crate) fn create(&self) -> Result<Dir> {
        let create = || {
            let base = Dir::open_ambient_dir(&self.base, ambient_authority())?;
            os::create_private_folders_in(&base, &self.relative)?;
            let ignore = Path::new(NAME).join(".gitignore");
            if !base.metadata(&ignore).is_ok_and(|file| file.len() > 0) {
                os::create_private_file(&base, ignore)?.write_all(b"*\n")?;
            }
            // Even if they were there: whoever made them may have died before this point.
            os::sync_folder(&base, NAME)?;
            os::sync_folder(&base, "")?;
            base.open_dir(&self.relative)
        };
        create().cannot(format_args!("create {}", self.path().display()))
    }
}

/// Readable, safe on any file system, and different for different names.
fn folder_name(parts: &[impl AsRef<[u8]>]) -> String {
    let parts: Vec<&[u8]> = parts.iter().map(AsRef::as_ref).collect();
    let safe = |&byte: &u8| match byte {
        b'.' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte),
        _ => '_',
    };
    let readable: String = parts.join(&b'.').iter().take(80).map(safe).collect();
    let hash = xxhash_rust::xxh3::xxh3_64(&parts.join(&0)) as u32;
    format!("{readable}-{hash:08x}")
}

/// Turns "no such file" into `None`.
pub(crate) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
