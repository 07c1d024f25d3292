//! Tells what a system call is about to do, and to which file.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Opens, reads, lists, examines or locks.
    Look,
    /// Makes a file, a folder or a link.
    Create,
    /// Without an offset, at the end of the file.
    Write {
        size: u64,
        offset: Option<u64>,
    },
    /// Sets a file's length, in one step.
    Resize,
    /// Changes a file in any other way.
    Alter,
    Rename,
    Remove,
    Sync,
    SyncEverything,
}

impl Effect {
    pub fn is_sync(self) -> bool {
        matches!(self, Self::Sync | Self::SyncEverything)
    }

    /// Syncs are among these, since file systems put off finding room for data until then.
    pub fn needs_space(self) -> bool {
        !matches!(self, Self::Look | Self::Remove)
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    name: &'static str,
    pub effect: Effect,
    /// From the watched folder. For a rename, a link or a copy, this is the destination.
    pub path: PathBuf,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ./{}", self.name, self.path.display())
    }
}

/// Which arguments name the file.
enum Target {
    Descriptor(usize),
    Path(usize),
    /// A folder's descriptor, and after it a path.
    Within(usize),
}

/// Looks into one stopped process.
pub struct Decoder<'a> {
    process: PathBuf,
    memory: File,
    watched: &'a Path,
}

impl<'a> Decoder<'a> {
    pub fn new(pid: libc::pid_t, watched: &'a Path) -> Self {
        let process = PathBuf::from(format!("/proc/{pid}"));
        Self {
            memory: File::open(process.join("mem")).unwrap(),
            process,
            watched,
        }
    }

    /// Nothing unless the call is I/O within the watched folder.
    pub fn decode(&self, number: i64, arguments: [u64; 5]) -> Option<Call> {
        let (name, effect, target) = self.classify(number, arguments)?;
        let path = match target {
            Target::Descriptor(at) => self.descriptor(arguments[at])?,
            Target::Path(at) => self.resolve(libc::AT_FDCWD as u64, arguments[at])?,
            Target::Within(at) => self.resolve(arguments[at], arguments[at + 1])?,
        };
        let path = path.strip_prefix(self.watched).ok()?.components().collect();
        Some(Call { name, effect, path })
    }

    fn classify(&self, number: i64, arguments: [u64; 5]) -> Option<(&'static str, Effect, Target)> {
        use Effect::*;
        use Target::*;
        let open = |flags: u64| match flags as i32 & (libc::O_CREAT | libc::O_TRUNC) {
            0 => Look,
            _ => Create,
        };
        let size = arguments[2];
        let write = |offset| Write { size, offset };
        Some(match number {
            libc::SYS_open => ("open", open(arguments[1]), Path(0)),
            libc::SYS_openat => ("open", open(arguments[2]), Within(0)),
            libc::SYS_openat2 => ("open", open(self.word(arguments[2])?), Within(0)),
            libc::SYS_read | libc::SYS_pread64 | libc::SYS_readv => ("read", Look, Descriptor(0)),
            libc::SYS_getdents64 => ("list", Look, Descriptor(0)),
            libc::SYS_stat | libc::SYS_lstat => ("stat", Look, Path(0)),
            libc::SYS_fstat | libc::SYS_fstatfs => ("stat", Look, Descriptor(0)),
            libc::SYS_newfstatat | libc::SYS_statx => ("stat", Look, Within(0)),
            libc::SYS_access => ("access", Look, Path(0)),
            libc::SYS_faccessat | libc::SYS_faccessat2 => ("access", Look, Within(0)),
            libc::SYS_readlink => ("readlink", Look, Path(0)),
            libc::SYS_readlinkat => ("readlink", Look, Within(0)),
            libc::SYS_flistxattr | libc::SYS_fgetxattr => ("getxattr", Look, Descriptor(0)),
            libc::SYS_flock => ("flock", Look, Descriptor(0)),
            libc::SYS_mmap => ("mmap", Look, Descriptor(4)),
            libc::SYS_mkdir => ("mkdir", Create, Path(0)),
            libc::SYS_mkdirat => ("mkdir", Create, Within(0)),
            libc::SYS_linkat => ("link", Create, Within(2)),
            libc::SYS_write => ("write", write(None), Descriptor(0)),
            libc::SYS_pwrite64 => ("write", write(Some(arguments[3])), Descriptor(0)),
            libc::SYS_writev | libc::SYS_sendfile => ("write", Alter, Descriptor(0)),
            libc::SYS_copy_file_range => ("copy", Alter, Descriptor(2)),
            libc::SYS_ftruncate => ("resize", Resize, Descriptor(0)),
            libc::SYS_fallocate => ("allocate", Alter, Descriptor(0)),
            libc::SYS_fchmod => ("chmod", Alter, Descriptor(0)),
            libc::SYS_fchown => ("chown", Alter, Descriptor(0)),
            libc::SYS_fsetxattr | libc::SYS_fremovexattr => ("setxattr", Alter, Descriptor(0)),
            libc::SYS_rename => ("rename", Rename, Path(1)),
            libc::SYS_renameat | libc::SYS_renameat2 => ("rename", Rename, Within(2)),
            libc::SYS_unlink | libc::SYS_rmdir => ("remove", Remove, Path(0)),
            libc::SYS_unlinkat => ("remove", Remove, Within(0)),
            libc::SYS_fsync | libc::SYS_fdatasync => ("fsync", Sync, Descriptor(0)),
            libc::SYS_syncfs => ("syncfs", SyncEverything, Descriptor(0)),
            _ => return None,
        })
    }

    fn descriptor(&self, number: u64) -> Option<PathBuf> {
        let link = match number as i32 {
            libc::AT_FDCWD => "cwd".to_owned(),
            ..0 => return None,
            number => format!("fd/{number}"),
        };
        fs::read_link(self.process.join(link)).ok()
    }

    fn resolve(&self, folder: u64, address: u64) -> Option<PathBuf> {
        let mut text = [0; 1024];
        let size = self.memory.read_at(&mut text, address).ok()?;
        let text = text[..size].split(|&byte| byte == 0).next()?;
        match Path::new(OsStr::from_bytes(text)) {
            path if path.is_absolute() => Some(path.to_owned()),
            path => Some(self.descriptor(folder)?.join(path)),
        }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address).ok()?;
        Some(u64::from_ne_bytes(bytes))
    }
}
