//! Everything that is particular to Unix.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{Access, AtFlags, RenameFlags};

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

pub fn create_private_folders(path: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    builder.recursive(true).mode(PRIVATE_FOLDER).create(path)
}

/// Creates the folder and those above it, as far as they are missing.
pub fn create_private_folders_in(parent: &Dir, path: &Path) -> io::Result<()> {
    parent.create_dir_with(path, DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER))
}

/// Creates a folder that admits others as `like` does, and that its owner can fill.
pub fn create_folder_like(path: &Path, like: &cap_std::fs::Metadata) -> io::Result<()> {
    let mode = MetadataExt::mode(like) | PRIVATE_FOLDER;
    std::fs::DirBuilder::new().mode(mode).create(path)
}

/// A folder within `parent`, or else the system's place for them, that is removed when dropped.
pub fn private_temporary_folder(parent: Option<&Path>) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(".upcaster-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(PRIVATE_FOLDER))
        .tempdir_in(parent.map_or_else(std::env::temp_dir, Path::to_owned))
}

/// Opens a file for writing, empty, and for its owner alone if it is new.
pub fn create_private_file(folder: &Dir, path: impl AsRef<Path>) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true);
    Ok(folder
        .open_with(path, options.mode(PRIVATE_FILE))?
        .into_std())
}

/// Whether no user but this one and root can have written the file.
pub fn only_we_can_write(file: &Metadata) -> bool {
    let owners = [0, rustix::process::geteuid().as_raw()];
    owners.contains(&file.uid()) && file.mode() & 0o022 == 0
}

/// A user other than root, and their group.
pub struct Owner(u32, u32);

impl Owner {
    pub fn if_we_are_root(file: &Path) -> Option<Self> {
        let file = rustix::process::geteuid()
            .is_root()
            .then(|| file.metadata().ok())??;
        (file.uid() != 0).then(|| Self(file.uid(), file.gid()))
    }

    /// Takes a file or folder of root's. A link, or a file with a second name, may have been
    /// planted, and is left alone.
    pub fn take(&self, base: &Dir, path: &Path) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = base.open_with(path, &options)?.into_std();
        let found = file.metadata()?;
        if found.uid() == 0 && (found.is_dir() || found.nlink() == 1) {
            std::os::unix::fs::fchown(&file, Some(self.0), Some(self.1))?;
        }
        Ok(())
    }
}

pub fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Gives each of two files the other's name, in one step.
pub fn exchange(a: &Dir, a_path: &Path, b: &Dir, b_path: &Path) -> io::Result<()> {
    rename_with(RenameFlags::EXCHANGE, (a, a_path), (b, b_path))
}

/// Renames a file, and fails if the new name is taken.
pub fn move_new(from: &Dir, from_path: &Path, to: &Dir, to_path: &Path) -> io::Result<()> {
    rename_with(RenameFlags::NOREPLACE, (from, from_path), (to, to_path))
}

fn rename_with(flags: RenameFlags, from: (&Dir, &Path), to: (&Dir, &Path)) -> io::Result<()> {
    // Through cap-std as far as the last name, so that no link leads out of the folder.
    let near = |(root, path): (&Dir, &Path)| {
        let folder = Path::new(".").join(path.parent().unwrap_or(path));
        io::Result::Ok((
            root.open_dir(folder)?,
            path.file_name().unwrap_or_default().to_owned(),
        ))
    };
    let (from, to) = (near(from)?, near(to)?);
    Ok(rustix::fs::renameat_with(
        from.0, from.1, to.0, to.1, flags,
    )?)
}

/// Makes a folder's entries durable. The empty path is `root` itself.
pub fn sync_folder(root: &Dir, path: impl AsRef<Path>) -> io::Result<()> {
    // A `Dir` may be a handle that cannot be synced, so the folder is opened again.
    root.open(Path::new(".").join(path))?.sync_all()
}

/// Makes everything on the folder's file system durable, if the system has a call for that.
pub fn sync_file_system(folder: &Dir) -> Option<io::Result<()>> {
    #[cfg(target_os = "linux")]
    return Some((folder.open(".")).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)));
    #[cfg(not(target_os = "linux"))]
    None
}

/// A file that starts on its way to the disk while it is written, so that its sync has little left
/// to wait for.
pub struct WrittenEarly {
    file: File,
    size: u64,
}

impl WrittenEarly {
    pub fn new(file: File) -> Self {
        Self { file, size: 0 }
    }
}

impl io::Write for WrittenEarly {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let added = self.file.write(bytes)?;
        if is_time_to_write(self.size, added) {
            start_writeback(&self.file);
        }
        self.size += added as u64;
        Ok(added)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Whether an early write or sync is due, for a file that had this `size` before some bytes were `added`.
pub fn is_time_to_write(size: u64, added: usize) -> bool {
    const MOST_WAITING_BYTES: u64 = 2 << 20;
    size % MOST_WAITING_BYTES + added as u64 >= MOST_WAITING_BYTES
}

/// Only a hint. It waits for no result, so an error of the disk's is left for the sync to report.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn start_writeback(file: &File) {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
    // SAFETY: the descriptor stays open while `file` is borrowed, and the rest are integers.
    unsafe { libc::sync_file_range(descriptor, 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn start_writeback(_: &File) {}

/// Whether entries can be added to and removed from the folder.
pub fn check_writable(root: &Dir, folder: &Path) -> io::Result<()> {
    let folder = root.open_dir(Path::new(".").join(folder))?;
    let access = Access::WRITE_OK | Access::EXEC_OK;
    Ok(rustix::fs::accessat(folder, ".", access, AtFlags::EACCESS)?)
}

/// Changes whenever a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    pub size: u64,
    pub device: u64,
    inode: u64,
    modified: (i64, i64),
}

impl Signature {
    pub fn of(file: &cap_std::fs::Metadata) -> Self {
        Self {
            size: file.len(),
            device: file.dev(),
            inode: file.ino(),
            modified: (file.mtime(), file.mtime_nsec()),
        }
    }
}

pub fn mode(file: &cap_std::fs::Metadata) -> u32 {
    MetadataExt::mode(file) & 0o7777
}

/// Creates a folder unless it is there, with at most these permissions beyond its owner's.
pub fn create_folder_in(root: &Dir, path: &Path, mode: u32) -> io::Result<()> {
    root.create_dir_with(
        path,
        DirBuilder::new()
            .recursive(true)
            .mode(mode | PRIVATE_FOLDER),
    )
}

pub fn hard_links(file: &Metadata) -> u64 {
    file.nlink()
}

/// Gives `new` the owner, mode and extended attributes (access lists among them) of `old`.
pub fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let (wanted, present) = (old.metadata()?, new.metadata()?);
    if (wanted.uid(), wanted.gid()) != (present.uid(), present.gid()) {
        std::os::unix::fs::fchown(new, Some(wanted.uid()), Some(wanted.gid()))?;
    }
    #[cfg(target_os = "linux")]
    copy_extended_attributes(old, new)?;
    new.set_permissions(wanted.permissions())
}

/// Gives a new file the owner of a folder, if we may, and lets those read and write it who can there.
pub fn suit_folder(folder: &cap_std::fs::Metadata, new: &File) -> io::Result<()> {
    let _ = std::os::unix::fs::fchown(new, Some(folder.uid()), Some(folder.gid()));
    let mode = MetadataExt::mode(folder) & 0o664;
    new.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(
        mode | PRIVATE_FILE,
    ))
}

#[cfg(target_os = "linux")]
fn copy_extended_attributes(old: &File, new: &File) -> io::Result<()> {
    use rustix::buffer::{SpareCapacity, spare_capacity};
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    use rustix::io::{Errno, Result};

    /// Linux's limit on one value, and on the list of names.
    const MOST_BYTES: usize = 64 << 10;

    fn fetch(get: impl Fn(SpareCapacity<u8>) -> Result<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(MOST_BYTES);
        match get(spare_capacity(&mut bytes)) {
            Ok(_) | Err(Errno::NOTSUP | Errno::NODATA) => Ok(bytes),
            Err(error) => Err(error),
        }
    }

    // An access list inherited from the folder would admit people whom `old` did not.
    let _ = fremovexattr(new, "system.posix_acl_access");
    let names = fetch(|buffer| flistxattr(old, buffer))?;
    for name in names
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let value = fetch(|buffer| fgetxattr(old, name, buffer))?;
        // A security label may be ours to inherit and not ours to set.
        if value.is_empty() || fetch(|buffer| fgetxattr(new, name, buffer))? != value {
            fsetxattr(new, name, &value, XattrFlags::empty())?;
        }
    }
    Ok(())
}

/// Whether some process has the file open for writing. False where the system cannot tell.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn is_open_for_writing(file: &File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let control = |command, argument: libc::c_int| {
        // SAFETY: the descriptor stays open while `file` is borrowed, and each of these
        // commands takes an integer.
        unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, argument) == 0 }
    };
    // A writer that arrives during the lease raises a signal. SIGURG is ignored by default,
    // where the usual SIGIO would end the process.
    if !control(F_SETSIG, libc::SIGURG) {
        return false;
    }
    if control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return false;
    }
    let refused = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
    // Network file systems refuse leases for reasons of their own.
    const NETWORK: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    refused && rustix::fs::fstatfs(file).is_ok_and(|fs| !NETWORK.contains(&(fs.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn is_open_for_writing(_: &File) -> bool {
    false
}
