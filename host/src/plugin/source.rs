//! Where a plugin's bytes come from.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::OnceLock;

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use crate::error::{Error, Result};
use crate::limits::{Bytes, PLUGIN_BYTES};
use crate::manifest::Carrier;
use crate::sandbox::binary;
use crate::text::{plain_bytes, without_mark};

/// A smaller file is read at once in any case.
const WORTH_PUTTING_OFF: u64 = 1 << 20;

/// When a large component's code is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// At once, for a program that may run for longer than the file lasts.
    Early,
    /// When it is needed, so that having nothing to do costs the same whatever its size.
    Late,
}

/// A plugin's bytes, under the name by which messages refer to it.
pub struct Source {
    pub name: String,
    /// All of it, unless there is an `unread` file.
    outline: Cow<'static, [u8]>,
    unread: Option<File>,
    whole: OnceLock<Result<Vec<u8>>>,
    hash: OnceLock<blake3::Hash>,
}

impl Source {
    pub fn new(name: String, bytes: Cow<'static, [u8]>) -> Self {
        Self {
            name,
            outline: bytes,
            unread: None,
            whole: OnceLock::new(),
            hash: OnceLock::new(),
        }
    }

    /// Reads one plugin, or those directly within a folder.
    pub fn read(path: &Path, reading: Reading) -> Result<Vec<Self>> {
        let unreadable = |path: &Path, cause| {
            let path = path.display();
            Error::usage(format!("cannot read plugins from {path}: {cause}"))
        };
        let Ok(folder) = Dir::open_ambient_dir(path, ambient_authority()) else {
            let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
            return Ok(vec![Self::from_file(path, file, reading)?]);
        };
        let entries = (folder.entries()).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
        let mut names: Vec<_> = (entries.map_err(|cause| unreadable(path, cause))?.iter())
            .map(|entry| entry.file_name())
            .filter(|name| is_plugin(name.as_ref()))
            .collect();
        names.sort();
        let read = |name| {
            let path = path.join(name);
            let file = (folder.open(name)).map_err(|cause| unreadable(&path, cause))?;
            Self::from_file(&path, file.into_std(), reading)
        };
        names.iter().map(read).collect()
    }

    fn from_file(path: &Path, file: File, reading: Reading) -> Result<Self> {
        let name = path.display().to_string();
        let size = file.metadata().map_or(0, |file| file.len());
        if reading == Reading::Late
            && (WORTH_PUTTING_OFF..=PLUGIN_BYTES as u64).contains(&size)
            && let Some(outline) = binary::without_code(&file, size)
        {
            return Ok(Self {
                unread: Some(file),
                ..Self::new(name, outline.into())
            });
        }
        let bytes = read_whole(&name, &file)?;
        Ok(Self::new(name, bytes.into()))
    }

    /// Its bytes, but perhaps without the code of a component.
    pub fn outline(&self) -> &[u8] {
        &self.outline
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        let Some(file) = &self.unread else {
            return Ok(&self.outline);
        };
        let whole = self.whole.get_or_init(|| {
            let bytes = read_whole(&self.name, file)?;
            match binary::without_code(Cursor::new(&bytes), bytes.len() as u64) {
                Some(outline) if outline == *self.outline => Ok(bytes),
                _ => Err(self.error("it was overwritten after it had been loaded; run again")),
            }
        });
        whole.as_deref().map_err(Error::clone)
    }

    pub fn carrier(&self) -> Carrier {
        let is_object = without_mark(&self.outline)
            .trim_ascii_start()
            .starts_with(b"{");
        let extension = |extension| has_extension(self.name.as_ref(), extension);
        match extension("json") || (is_object && !extension("wasm")) {
            true => Carrier::Json,
            false => Carrier::Component,
        }
    }

    /// A manifest has the same one however its lines end.
    pub fn hash(&self) -> Result<&blake3::Hash> {
        let bytes = self.bytes()?;
        Ok(self.hash.get_or_init(|| match self.carrier() {
            Carrier::Component => blake3::hash(bytes),
            Carrier::Json => blake3::hash(&plain_bytes(bytes).collect::<Vec<_>>()),
        }))
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::plugin(&self.name, problem)
    }
}

fn read_whole(name: &str, mut file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match file.rewind() {
        Err(cause) if cause.kind() != io::ErrorKind::NotSeekable => Err(cause),
        _ => file.take(PLUGIN_BYTES as u64 + 1).read_to_end(&mut bytes),
    };
    let problem = match read {
        Err(cause) => format!("it cannot be read: {cause}"),
        Ok(size) if size > PLUGIN_BYTES => format!("it is larger than {}", Bytes(PLUGIN_BYTES)),
        Ok(_) => return Ok(bytes),
    };
    Err(Error::plugin(name, problem))
}

/// Whether a file in a folder of plugins is one. Hidden files include the `._NAME` companions
/// that macOS leaves in archives.
pub fn is_plugin(path: &Path) -> bool {
    let hidden = (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !hidden && (has_extension(path, "wasm") || has_extension(path, "json"))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    (path.extension()).is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
