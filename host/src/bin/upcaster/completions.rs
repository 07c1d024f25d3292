use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Arguments, Exit};

/// Print a shell script that completes commands and flags
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Exit {
        // The generator panics if it cannot write, as when a pipe is closed early.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut Arguments::command(),
            "upcaster",
            &mut script,
        );
        match std::io::stdout().write_all(&script) {
            Ok(()) => Exit::Done,
            Err(_) => Exit::Failed,
        }
    }
}
