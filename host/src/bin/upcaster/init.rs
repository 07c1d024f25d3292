use std::path::PathBuf;

use upcaster::{Project, Result};

use crate::Exit;
use crate::show::{DIM, PLAIN, Text};
use crate::terminal::Terminal;

/// Write a project file from a look at a database, a JSON Lines file or a folder
#[derive(clap::Args)]
pub struct Init {
    /// The data, or a PostgreSQL URL [default: the databases and JSON Lines files beside the project file]
    path: Option<PathBuf>,
}

impl Init {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let content = Project::init(terminal.config(), self.path.as_deref())?;
        let file = terminal.config().display().to_string();
        terminal.result(
            &serde_json::json!({ "file": file, "content": content }),
            || {
                let mut text = Text::default();
                text.line(PLAIN, format!("Wrote {file}:")).blank();
                for line in content.lines() {
                    text.line(DIM, format!("  {line}").trim_end());
                }
                text.blank().line(
                    PLAIN,
                    "Put your plugins in migrations/, and run `upcaster plan`.",
                );
                text
            },
        );
        Ok(Exit::Done)
    }
}
