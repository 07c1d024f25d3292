use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use upcaster::{PluginSource, Result};

use crate::Exit;
use crate::show::{BOLD, PLAIN, Text};
use crate::terminal::Terminal;

/// Start a plugin: a folder with one working step, and the SDK
#[derive(clap::Args)]
pub struct New {
    /// The folder to make; its name is the plugin's, and its step's domain
    name: PathBuf,

    /// The SDK
    #[arg(long, value_parser = PossibleValuesParser::new(PluginSource::languages()), default_value = "rust")]
    lang: String,
}

impl New {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        PluginSource::create(&self.name, &self.lang)?;
        let folder = self.name.display().to_string();
        let result = serde_json::json!({ "folder": folder, "language": self.lang });
        terminal.result(&result, || {
            let place = match self.name == Path::new(".") {
                true => "this folder",
                false => &folder,
            };
            // That is where `init` has a project look for plugins.
            let out = match Path::new("migrations").is_dir() {
                true => " --out migrations",
                false => "",
            };
            let mut text = Text::one(PLAIN, format!("Wrote a plugin in {place}. Next:"));
            text.line(BOLD, format!("  upcaster build {folder}{out}"))
                .line(BOLD, format!("  upcaster test {folder}"))
                .line(
                    PLAIN,
                    "Its step is a sample; replace that with yours before you migrate.",
                );
            text
        });
        Ok(Exit::Done)
    }
}
