//! Runs one of the project's commands, `verify` or `stitcher`, in a copy of the store.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cancel::Cancellation;
use crate::error::{Cannot, ErrorKind, Result};

/// How much of the end of its output is shown.
const OUTPUT_BYTES: u64 = 4000;

#[derive(Clone)]
pub struct Command {
    /// Its key in the project file.
    key: &'static str,
    program: String,
    arguments: Vec<String>,
    /// Where to look for a program with a relative path, if the store does not have it.
    home: PathBuf,
}

impl Command {
    pub fn new(key: &'static str, program: &str, arguments: &[String], home: &Path) -> Self {
        Self {
            key,
            program: program.to_owned(),
            arguments: arguments.to_vec(),
            home: home.to_owned(),
        }
    }

    /// `base` is the store's own folder, if the program may be one of its files.
    pub fn run(
        &self,
        base: Option<&Path>,
        copy: &Path,
        input: &[u8],
        cancellation: &Cancellation,
    ) -> Result<()> {
        let action = format!("run the `{}` command `{}`", self.key, self.program);
        let mut output = tempfile::tempfile().cannot(&action)?;
        let start = || {
            // A file, so that a command which does not read it cannot block us.
            let mut stdin = tempfile::tempfile()?;
            stdin.write_all(input).and_then(|()| stdin.rewind())?;
            std::process::Command::new(self.program_path(base, copy)?)
                .args(&self.arguments)
                .current_dir(copy)
                .stdin(stdin)
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?)
                .spawn()
        };
        let mut child = start().cannot(&action)?;
        let status = loop {
            let status = child.try_wait().cannot(&action)?;
            if cancellation.is_cancelled() {
                let _ = child.kill().and_then(|()| child.wait());
                return Err(ErrorKind::Cancelled.into());
            }
            match status {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        if status.success() {
            return Ok(());
        }
        Err(ErrorKind::Verification {
            problem: format!("`{}` failed on the migrated copy ({status})", self.program),
            output: tail(&mut output).cannot(&action)?,
            suspects: Vec::new(),
        }
        .into())
    }

    /// A file that only a step has put there never stands in for the project's own program.
    fn program_path(&self, base: Option<&Path>, copy: &Path) -> io::Result<PathBuf> {
        if !self.program.contains('/') {
            return Ok(PathBuf::from(&self.program));
        }
        let has_it = |folder: &Path| folder.join(&self.program).exists();
        let is_within = base.is_some_and(has_it) && has_it(copy);
        std::path::absolute(if is_within { copy } else { &self.home }.join(&self.program))
    }
}

fn tail(file: &mut std::fs::File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(OUTPUT_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
