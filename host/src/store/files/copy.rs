//! Complete copies of a store, for `verify` and `--output`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::os;
use crate::store::in_use::is_open_database;
use crate::store::private;

/// Copies a file to a new path, with its permissions.
pub fn copy_file(from: &Dir, path: &Path, to: &Path) -> io::Result<()> {
    let mut source = from.open(path)?.into_std();
    let mut copy = fs::File::create_new(to)?;
    copy.set_permissions(source.metadata()?.permissions())?;
    // Only root can keep another user's ownership, and a copy is of use without it.
    let _ = os::copy_attributes(&source, &copy);
    io::copy(&mut source, &mut copy).map(drop)
}

/// Copies all of the folder at `base` into the empty folder `to`, but for `.upcaster/` and
/// databases that are in use.
pub fn copy_folder(root: &Dir, base: &Path, to: &Path) -> io::Result<()> {
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in root.read_dir(Path::new(".").join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let (metadata, copy) = (entry.metadata()?, to.join(&path));
            if metadata.is_symlink() {
                os::symlink(&link_target(root, base, &path)?, &copy)?;
            } else if metadata.is_file() && !is_open_database(&base.join(&path)) {
                copy_file(root, &path, &copy)?;
            } else if metadata.is_dir() && entry.file_name() != private::NAME {
                os::create_folder_like(&copy, &metadata)?;
                folders.push(path);
            }
        }
    }
    Ok(())
}

/// Within the copy, a link must not lead back to the source.
fn link_target(root: &Dir, base: &Path, link: &Path) -> io::Result<PathBuf> {
    let written = root.read_link_contents(link)?;
    if root.metadata(link).is_ok() {
        return Ok(written);
    }
    let Ok(target) = base.join(link).canonicalize() else {
        return Ok(written);
    };
    Ok(match target.strip_prefix(base) {
        Ok(inside) => {
            let up: PathBuf = link.iter().skip(1).map(|_| "..").collect();
            Path::new(".").join(up).join(inside)
        }
        Err(_) => target,
    })
}
