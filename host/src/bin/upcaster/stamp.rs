use upcaster::{DomainVersion, Printable, Result};

use crate::Exit;
use crate::show::{GOOD, Text};
use crate::terminal::Terminal;

/// Say which version a store's records are in, without touching them
#[derive(clap::Args)]
pub struct Stamp {
    /// The store, by name
    store: String,

    /// The version; repeat it for a store with several domains
    #[arg(long, value_name = "[DOMAIN=]VERSION", required = true)]
    at: Vec<DomainVersion>,

    /// Approve without being asked
    #[arg(long, short)]
    yes: bool,
}

impl Stamp {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let Self { store, at, yes } = self;
        let project = terminal.project()?;
        let shown = at
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let question =
            format!("Steps will treat every record of `{store}` as version {shown}. Stamp it?");
        terminal.approve(&Printable(question).to_string(), yes)?;
        project.stamp(&store, &at)?;
        terminal.result(&serde_json::json!({ "store": store, "stamp": at }), || {
            Text::one(GOOD, format!("Stamped {store} at version {shown}."))
        });
        Ok(Exit::Done)
    }
}
