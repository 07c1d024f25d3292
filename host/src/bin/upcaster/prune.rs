use upcaster::{Bytes, Count, Pruned, Result};

use crate::Exit;
use crate::show::{BOLD, GOOD, PLAIN, Text};
use crate::terminal::Terminal;

/// Delete originals, reports, and what forced rollbacks have saved
#[derive(clap::Args)]
pub struct Prune {
    /// The stores, by name [default: all]
    #[arg(value_name = "STORE")]
    stores: Vec<String>,

    /// Keep the originals of this many of the last runs
    #[arg(long, value_name = "N", default_value_t = 0)]
    keep: usize,

    /// Approve without being asked
    #[arg(long, short)]
    yes: bool,
}

impl Prune {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let project = terminal.project()?;
        let found = project.prune(&self.stores, self.keep, true)?;
        if found.is_empty() {
            terminal.result(&found, || Text::one(PLAIN, "There is nothing to prune."));
            return Ok(Exit::Done);
        }
        terminal.explain(&describe(&found));
        terminal.approve("Delete these for good?", self.yes)?;
        let pruned = project.prune(&self.stores, self.keep, false)?;
        let freed = Bytes(pruned.iter().map(|store| store.bytes as usize).sum());
        terminal.result(&pruned, || Text::one(GOOD, format!("Deleted {freed}.")));
        Ok(Exit::Done)
    }
}

fn describe(found: &[Pruned]) -> Text {
    let mut text = Text::default();
    for store in found {
        text.line(BOLD, &store.store);
        for (count, before, noun, after) in [
            (
                store.runs,
                "the originals of ",
                "run",
                ", and with them the way back",
            ),
            (
                store.saves,
                "",
                "save",
                " of records that were written after a run",
            ),
            (store.reports, "", "report", " of failures and losses"),
        ] {
            if count > 0 {
                text.line(PLAIN, format!("  {before}{}{after}", Count(count, noun)));
            }
        }
    }
    text
}
