//! A private JSON Lines file that is created when it gets its first line, and removed unless
//! it is finished.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use serde::Serialize;

use crate::error::{Cannot, Result};
use crate::os;
use crate::store::PrivateFolder;

pub struct Log {
    /// Without one, the file goes to the system's temporary folder.
    place: Option<(PrivateFolder, String)>,
    open: Option<(PathBuf, BufWriter<File>)>,
}

impl Log {
    pub fn new(place: Option<(PrivateFolder, String)>) -> Self {
        Self { place, open: None }
    }

    pub fn add(&mut self, line: &impl Serialize) -> Result<()> {
        let (path, file) = match &mut self.open {
            Some(open) => open,
            None => {
                let (path, file) = self.create()?;
                self.open.insert((path, BufWriter::new(file)))
            }
        };
        (serde_json::to_writer(&mut *file, line).map_err(io::Error::from))
            .and_then(|()| file.write_all(b"\n"))
            .cannot(format_args!("write {}", path.display()))
    }

    fn create(&self) -> Result<(PathBuf, File)> {
        let Some((folder, name)) = &self.place else {
            let mut builder = tempfile::Builder::new();
            let file = builder
                .prefix("upcaster-report-")
                .suffix(".jsonl")
                .tempfile();
            let (file, path) =
                (file.and_then(|file| Ok(file.keep()?))).cannot("create a report file")?;
            return Ok((path, file));
        };
        let (path, folder) = (folder.path().join(name), folder.create()?);
        let file = os::create_private_file(&folder, name)
            .and_then(|file| os::sync_folder(&folder, "").map(|()| file))
            .cannot(format_args!("create {}", path.display()))?;
        Ok((path, file))
    }

    /// Makes the file durable, and returns its path if it has any lines.
    pub fn finish(mut self) -> Result<Option<PathBuf>> {
        let Some((path, mut file)) = self.open.take() else {
            return Ok(None);
        };
        (file.flush().and_then(|()| file.get_ref().sync_all()))
            .cannot(format_args!("write {}", path.display()))?;
        Ok(Some(path))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Some((path, _)) = self.open.take() {
            let _ = std::fs::remove_file(path);
        }
    }
}
