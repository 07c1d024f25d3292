//! Replaces files that an application may be writing at this very moment.
//!
//! No lock keeps the application out, and a look before a rename can be out of date by the time
//! of it. So the two files are exchanged, and the look comes afterwards, at the one that came out:
//! nothing can open that any more. If it was written, or still may be, it goes back.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;

use super::journal::{Entry, Site};
use super::mark::Mark;
use crate::os;
use crate::store::private::found;

/// Makes one entry's change unless its file has been written, and returns whether it has been made.
/// Called again after a crash, it goes on from wherever it was cut off.
pub fn change_if_untouched(site: Site, staged: &Path, entry: &Entry) -> io::Result<bool> {
    let Entry { path, old, new } = entry;
    let Site { root, private } = site;
    let swap = || match (old, new) {
        (Some(_), Some(_)) => os::exchange(private, staged, root, path),
        (Some(_), None) if !private.try_exists(staged)? => {
            os::move_new(root, path, private, staged)
        }
        _ => os::move_new(private, staged, root, path),
    };
    // The application may also have removed the file, or made one of that name.
    let swapped = || match swap() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        other => found(other).map(|done| done.is_some()),
    };
    if is_quietly(private, staged, new)? && !(is_quietly(root, path, old)? && swapped()?) {
        return Ok(false);
    }
    if is_quietly(private, staged, old)? {
        return Ok(true);
    }
    // Whatever has reached the new file in this moment is the later write, and stays.
    if is_quietly(root, path, new)? && swapped()? && !is_quietly(private, staged, new)? {
        swapped()?;
    }
    Ok(false)
}

/// Whether a file has this content or is likewise absent, and nobody has it open for writing.
fn is_quietly(folder: &Dir, path: &Path, mark: &Option<Mark>) -> io::Result<bool> {
    let file = found(folder.open(path))?.map(cap_std::fs::File::into_std);
    Ok(
        !file.as_ref().is_some_and(os::is_open_for_writing)
            && Mark::of_file(folder, path)? == *mark,
    )
}
