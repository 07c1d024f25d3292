use std::path::PathBuf;

use upcaster::{Bytes, Count, Isolation, Migrator, PluginSource, Result};

use crate::Exit;
use crate::options::Parameters;
use crate::show::{CAUTION, GOOD, Text};
use crate::terminal::Terminal;

/// Compile a plugin, and run its sanity check
#[derive(clap::Args)]
pub struct Build {
    /// The folder with its source
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// The `.wasm` file to write, or its folder [default: beside the source]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,

    #[command(flatten)]
    parameters: Parameters,
}

impl Build {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let builder = self
            .parameters
            .apply(terminal.attach(Migrator::builder()))?;
        let built = PluginSource::open(&self.folder)?.build(&builder, self.out.as_deref())?;
        terminal.result(&built, || {
            let (size, steps) = (
                Bytes(built.plugin.bytes),
                Count(built.plugin.steps.len() as u64, "step"),
            );
            let mut text = Text::one(GOOD, format!("Built {}, {size}, with {steps}.", built.file));
            if let Some(Isolation::Fresh { reason }) = &built.plugin.sandbox {
                text.line(
                    CAUTION,
                    format!(
                        "It will be slow, with a fresh instance for each record, because {reason}."
                    ),
                );
            }
            text
        });
        Ok(Exit::Done)
    }
}
