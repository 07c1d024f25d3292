use upcaster::{Request, Result};

use crate::Exit;
use crate::migrate::Migrate;
use crate::terminal::Terminal;

/// Take the records to an earlier version, through down steps
#[derive(clap::Args)]
#[command(mut_arg("to", |to| to.required_unless_present("plan").help("The version to go down to")))]
pub struct Downgrade {
    #[command(flatten)]
    migrate: Migrate,
}

impl Downgrade {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        self.migrate
            .run_as(terminal, "Downgrade", |request| Request {
                downgrade: true,
                ..request
            })
    }
}
