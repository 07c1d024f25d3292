use upcaster::Result;

use crate::options::Scope;
use crate::terminal::Terminal;
use crate::{Exit, show};

/// Show the steps that a migration would run, and on how many records
#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    scope: Scope,
}

impl Plan {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let plan = terminal.project()?.plan(&self.scope.into())?;
        terminal.result(&plan, || show::plan::plan(&plan));
        Ok(Exit::Done)
    }
}
