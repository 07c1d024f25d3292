use std::path::PathBuf;

use upcaster::{Project, Result};

use crate::Exit;
use crate::show::{BOLD, DIM, PLAIN, Text};
use crate::terminal::Terminal;

/// Write a project file for a database, JSON Lines file or folder
#[derive(clap::Args)]
pub struct Init {
    /// The data, or a PostgreSQL URL [default: the data files here]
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
                next_steps(text.blank(), &content);
                text
            },
        );
        Ok(Exit::Done)
    }
}

/// The commands that take one store of the new project file to its first dry run.
fn next_steps(text: &mut Text, content: &str) -> Option<()> {
    let project: toml::Table = content.parse().ok()?;
    let (name, store) = project.get("stores")?.as_table()?.iter().next()?;
    let from = match store.get("version") {
        Some(_) => "",
        None => " --from 1",
    };
    let commands = format!(
        "upcaster new plugins/{name} --lang rust  # or python, js, ts, go, c
upcaster build plugins/{name} --out migrations
upcaster migrate {name}{from} --dry-run"
    );
    text.line(PLAIN, "Next, write a step, and try it:")
        .block(BOLD, "  ", &commands)
        .line(
            PLAIN,
            "A step with no code is just a .json file in migrations/.",
        );
    Some(())
}
