use upcaster::Result;

use crate::options::Scope;
use crate::terminal::Terminal;
use crate::{Exit, show};

/// Show each store's versions, and what is pending
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    scope: Scope,

    /// Exit with 1 if anything is pending, or 3 if a run would be refused
    #[arg(long)]
    check: bool,
}

impl Status {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let status = terminal.project()?.status(&self.scope.into())?;
        terminal.result(&status, || show::plan::status(&status));
        Ok(match self.check {
            true if status.is_refused() => Exit::Refused,
            true if status.is_pending() => Exit::Failed,
            _ => Exit::Done,
        })
    }
}
