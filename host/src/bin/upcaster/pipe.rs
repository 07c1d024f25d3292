use std::io;
use std::path::PathBuf;

use upcaster::{Migrator, MigratorBuilder, Origin, Result, Version, Versioning};

use crate::Exit;
use crate::options::Running;
use crate::show::{self, Text};
use crate::terminal::Terminal;

/// Migrate JSON Lines from standard input to standard output
///
/// It needs no project file.
///
/// It is not atomic: the output ends before the first line that fails.
#[derive(clap::Args)]
pub struct Pipe {
    /// A plugin, or a folder of them
    #[arg(long, value_name = "PATH", required = true)]
    plugin: Vec<PathBuf>,

    /// The domain of the records
    #[arg(long)]
    domain: String,

    /// The version that the records are in
    #[arg(long, value_name = "VERSION", required_unless_present = "field")]
    from: Option<Version>,

    /// A JSON Pointer to each record's version; --from is for those without
    #[arg(long, value_name = "POINTER")]
    field: Option<String>,

    /// The version to reach [default: the latest that the plugins know]
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,

    #[command(flatten)]
    running: Running,
}

impl Pipe {
    pub fn run(self, terminal: &mut Terminal) -> Result<Exit> {
        terminal.output_is_data = true;
        let origin = match (self.field, self.from) {
            (None, Some(version)) => Origin::All(version),
            (field, missing) => {
                let field = Versioning::field(&field.unwrap_or_default())?;
                Origin::Each(missing.into_iter().fold(field, Versioning::missing))
            }
        };
        let builder = (self.plugin.into_iter()).fold(Migrator::builder(), MigratorBuilder::plugins);
        let migrator = self.running.apply(terminal.attach(builder))?.build()?;
        let (input, output) = (io::stdin().lock(), io::stdout().lock());
        let report = migrator.pipe(&self.domain, &origin, self.to.as_ref(), input, output)?;
        let has_printed = report.stores.iter().any(|store| !store.printed.is_empty());
        terminal.result(&report, || match report.counts() {
            counts if counts.lossy + counts.dropped > 0 || has_printed => {
                show::report::report(&report, true)
            }
            _ => Text::default(),
        });
        Ok(Exit::Done)
    }
}
