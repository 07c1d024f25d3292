use serde::Serialize;
use upcaster::{Attempt, Result};

use crate::Exit;
use crate::show::{self, PLAIN, Text};
use crate::terminal::Terminal;

/// List every attempt to change the stores, newest first
#[derive(clap::Args)]
pub struct History {
    /// The stores, by name [default: all]
    #[arg(value_name = "STORE")]
    stores: Vec<String>,
}

#[derive(Serialize)]
struct Entry<'a> {
    store: &'a str,
    #[serde(flatten)]
    attempt: &'a Attempt,
}

impl History {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let history = terminal.project()?.history(&self.stores)?;
        let entries = history
            .iter()
            .map(|(store, attempt)| Entry { store, attempt });
        terminal.result(&entries.collect::<Vec<_>>(), || match history.is_empty() {
            true => Text::one(PLAIN, "Nothing has been attempted yet."),
            false => show::history::attempts(&history),
        });
        Ok(Exit::Done)
    }
}
