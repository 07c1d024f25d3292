use upcaster::{Printable, Result, Version};

use crate::Exit;
use crate::show::{GOOD, Text};
use crate::terminal::Terminal;

/// Say which version a store's records are in, without touching them
#[derive(clap::Args)]
pub struct Stamp {
    /// The store, by name
    store: String,

    /// The version
    #[arg(long, value_name = "VERSION")]
    at: Version,

    /// Approve without being asked
    #[arg(long, short)]
    yes: bool,
}

impl Stamp {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let Self { store, at, yes } = self;
        let project = terminal.project()?;
        let question = format!(
            "Steps will treat every record of `{}` as version {at}. Stamp it?",
            Printable(&store)
        );
        terminal.approve(&question, yes)?;
        project.stamp(&store, &at)?;
        terminal.result(&serde_json::json!({ "store": store, "stamp": at }), || {
            Text::one(GOOD, format!("Stamped {store} at version {at}."))
        });
        Ok(Exit::Done)
    }
}
