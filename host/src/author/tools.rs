//! What a language's recipe works with: the plugin's folder, installed tools, and running them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Cannot, Error, ErrorKind, Result};
use crate::migrator::MigratorBuilder;
use crate::progress::{Observer, Progress};
use crate::store::private::{self, found};
use crate::text::shorten;

pub const WIT: &str = include_str!("plugin.wit");

/// The first errors are the ones to read.
const OUTPUT_BYTES: usize = 20_000;

pub struct Tools {
    /// The real path of the plugin's folder.
    pub source: PathBuf,
    /// For what a build makes on the way. It lasts from one build to the next.
    pub scratch: PathBuf,
    installs: PathBuf,
    observer: Observer,
    /// Two builds of one folder would share the scratch folder.
    _lock: File,
}

impl Tools {
    pub fn new(folder: &Path, builder: &MigratorBuilder) -> Result<Self> {
        let set_up = || {
            let source = folder.canonicalize()?;
            let own = source.join(private::NAME);
            let scratch = own.join("build");
            fs::create_dir_all(scratch.join("wit"))?;
            let lock = lock(&own.join("build.lock"))?;
            fs::write(own.join(".gitignore"), "*\n")?;
            fs::write(scratch.join("wit/plugin.wit"), WIT)?;
            let shared = std::env::var_os("UPCASTER_TOOLS_DIR").filter(|folder| !folder.is_empty());
            io::Result::Ok(Self {
                installs: std::path::absolute(shared.map_or(own.join("tools"), PathBuf::from))?,
                observer: builder.observer.clone(),
                _lock: lock,
                scratch,
                source,
            })
        };
        set_up().cannot(format_args!("prepare {} for building", folder.display()))
    }

    /// A folder that holds `plugin.wit`.
    pub fn wit(&self) -> PathBuf {
        self.scratch.join("wit")
    }

    /// A program, to run in the plugin's folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.source).stdin(Stdio::null());
        command
    }

    /// What a command prints, if it exists and succeeds.
    pub fn ask(&self, command: &mut Command) -> Option<String> {
        let output = command
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// `doing` is for the progress display and the error, such as `compiling with cargo`.
    pub fn run(&self, doing: &str, command: &mut Command) -> Result<()> {
        self.observer.tell(Progress::Building { doing });
        let mut run = || {
            let mut log = tempfile::tempfile()?;
            let status = command
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .status()?;
            let mut output = Vec::new();
            log.rewind()?;
            log.take(OUTPUT_BYTES as u64 + 1).read_to_end(&mut output)?;
            io::Result::Ok((status, String::from_utf8_lossy(&output).trim().to_owned()))
        };
        match run().cannot(format_args!("start {doing}"))? {
            (status, _) if status.success() => Ok(()),
            (status, output) => Err(ErrorKind::Build {
                problem: format!("{doing} failed ({status})"),
                output: shorten(output, OUTPUT_BYTES),
            }
            .into()),
        }
    }

    /// The folder of a tool, whose `name` includes its version. The first time, `install` is
    /// given that folder's path, where nothing is yet.
    pub fn installed(
        &self,
        name: &str,
        install: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let action = format!("install {name} in {}", self.installs.display());
        let installs = fs::create_dir_all(&self.installs)
            .and_then(|()| self.installs.canonicalize())
            .cannot(&action)?;
        let [folder, done, busy] =
            ["", ".done", ".lock"].map(|end| installs.join(format!("{name}{end}")));
        let _lock = lock(&busy).cannot(&action)?;
        // Many tools know where they were installed, so one that has been moved is installed again.
        let place = folder.as_os_str().as_encoded_bytes();
        if fs::read(&done).ok().as_deref() != Some(place) || !folder.exists() {
            (found(fs::remove_file(&done)).and_then(|_| found(fs::remove_dir_all(&folder))))
                .cannot(&action)?;
            install(&folder)?;
            fs::write(done, place).cannot(action)?;
        }
        Ok(folder)
    }

    /// Installs packages from conda-forge, and returns the folder of their programs. Without
    /// micromamba it fails with `missing`, which says what is needed and how else to get it.
    pub fn conda(&self, name: &str, packages: &[&str], missing: &str) -> Result<PathBuf> {
        let folder = self.installed(name, |folder| {
            if self.ask(self.command("micromamba").arg("--version")).is_none() {
                return Err(Error::usage(format!(
                    "{missing}, or put micromamba on PATH so that it can be installed from conda-forge"
                )));
            }
            let mut create = self.command("micromamba");
            create.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
            self.run(&format!("installing {name}"), create.arg(folder).args(packages))
        })?;
        Ok(folder.join("bin"))
    }

    /// Reads what a compiler wrote.
    pub fn read(&self, file: &Path) -> Result<Vec<u8>> {
        fs::read(file).cannot(format_args!("read {}", file.display()))
    }
}

/// Has a command look for programs in this folder first.
pub fn prefer(command: &mut Command, programs: &Path) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = [programs.to_owned()]
        .into_iter()
        .chain(std::env::split_paths(&path));
    let path =
        std::env::join_paths(path).cannot(format_args!("put {} on PATH", programs.display()))?;
    command.env("PATH", path);
    Ok(())
}

fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock().map(|()| file)
}
