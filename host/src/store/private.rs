//! The folder in which upcaster keeps a store's originals, journals and reports.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use crate::error::{Cannot, Result};
use crate::os;
use crate::run::retention::suffix;

pub(crate) const NAME: &str = ".upcaster";

/// A store's own folder within `.upcaster/`. It is created when first needed.
#[derive(Clone, Debug)]
pub struct PrivateFolder {
    base: PathBuf,
    relative: PathBuf,
    /// The data, whose owner is to own the folder.
    data: Option<PathBuf>,
}

impl PrivateFolder {
    /// The folder for the store with this `name` among those in `base`.
    pub fn new(base: impl Into<PathBuf>, name: &[impl AsRef<[u8]>]) -> Self {
        Self {
            base: base.into(),
            relative: Path::new(NAME).join(folder_name(name)),
            data: None,
        }
    }

    /// After a run by root, gives the folder to the owner of this file, who would otherwise be
    /// locked out of their own store.
    pub fn owned_like(mut self, data: &Path) -> Self {
        self.data = Some(data.to_owned());
        self
    }

    /// Reports stay root's, as they quote records that the owner may not be able to read.
    pub(crate) fn hand_over(&self) -> io::Result<()> {
        let Some(owner) = self.data.as_deref().and_then(os::Owner::if_we_are_root) else {
            return Ok(());
        };
        let base = Dir::open_ambient_dir(&self.base, ambient_authority())?;
        owner.take(&base, NAME.as_ref())?;
        owner.take(&base, &Path::new(NAME).join(".gitignore"))?;
        let mut folders = vec![self.relative.clone()];
        while let Some(folder) = folders.pop() {
            owner.take(&base, &folder)?;
            for entry in base.read_dir(&folder)? {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    folders.push(path);
                } else if folder == self.relative
                    && !path.to_string_lossy().ends_with(suffix::REPORT)
                {
                    owner.take(&base, &path)?;
                }
            }
        }
        Ok(())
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
