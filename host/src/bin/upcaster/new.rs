use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use upcaster::{PluginSource, Result};

use crate::Exit;
use crate::show::{BOLD, PLAIN, Text};
use crate::terminal::Terminal;

/// Start a plugin: a folder with one working step, its example, and the SDK
#[derive(clap::Args)]
pub struct New {
    /// The folder to make, whose name is the plugin's
    name: PathBuf,

    /// The language
    #[arg(long, value_parser = PossibleValuesParser::new(PluginSource::languages()), default_value = "rust")]
    lang: String,
}

impl New {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        PluginSource::create(&self.name, &self.lang)?;
        let folder = self.name.display().to_string();
        let result = serde_json::json!({ "folder": folder, "language": self.lang });
        terminal.result(&result, || {
            let (place, way) = match self.name == Path::new(".") {
                true => ("this folder", String::new()),
                false => (folder.as_str(), format!("cd {folder} && ")),
            };
            let mut text = Text::one(PLAIN, format!("Wrote a plugin in {place}. Next:"));
            text.line(BOLD, format!("  {way}upcaster build && upcaster test"));
            text
        });
        Ok(Exit::Done)
    }
}
