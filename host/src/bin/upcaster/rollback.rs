use upcaster::Result;

use crate::terminal::Terminal;
use crate::{Exit, show};

/// Undo the last run; repeat it to undo earlier ones
#[derive(clap::Args)]
pub struct Rollback {
    /// The stores, by name [default: all that took part in the last run]
    #[arg(value_name = "STORE")]
    stores: Vec<String>,

    /// Go on even if records were written since, having first saved those
    #[arg(long)]
    force: bool,

    /// Approve without being asked
    #[arg(long, short)]
    yes: bool,
}

impl Rollback {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let project = terminal.project()?;
        let run = project.last_run(&self.stores)?;
        terminal.explain(show::history::attempts(&run).blank());
        terminal.approve("Roll this run back?", self.yes)?;
        let results = project.rollback(&run, self.force)?;
        terminal.result(&results, || show::history::rolled_back(&results));
        Ok(Exit::Done)
    }
}
