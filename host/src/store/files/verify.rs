//! Runs the user's `verify` command in a copy of the migrated store.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::cancel::Cancellation;
use crate::error::{Cannot, ErrorKind, Result};

/// How much of the end of its output is shown.
const OUTPUT_BYTES: u64 = 4000;

#[derive(Clone)]
pub struct Verify {
    pub program: String,
    pub arguments: Vec<String>,
    /// Where to look for a program with a relative path, if the copy does not have it.
    pub home: PathBuf,
}

impl Verify {
    pub fn run(&self, copy: &Path, cancellation: &Cancellation) -> Result<()> {
        let action = format!("run the `verify` command `{}`", self.program);
        let mut output = tempfile::tempfile().cannot(&action)?;
        let start = || {
            Command::new(self.program_path(copy)?)
                .args(&self.arguments)
                .current_dir(copy)
                .stdin(Stdio::null())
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
        }
        .into())
    }

    fn program_path(&self, copy: &Path) -> io::Result<PathBuf> {
        if !self.program.contains('/') {
            return Ok(PathBuf::from(&self.program));
        }
        let within = Some(copy.join(&self.program)).filter(|path| path.exists());
        std::path::absolute(within.unwrap_or_else(|| self.home.join(&self.program)))
    }
}

fn tail(file: &mut std::fs::File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(OUTPUT_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
