use std::collections::BTreeMap;
use std::path::PathBuf;

use upcaster::{Bytes, Isolation, Migrator, PluginInfo, PluginSource, Result};

use crate::Exit;
use crate::show::{self, BOLD, CAUTION, PLAIN, Text};
use crate::terminal::Terminal;

/// Show a plugin's steps, and how the sandbox runs it
#[derive(clap::Args)]
pub struct Inspect {
    /// Plugins, or folders of them [default: the project's]
    #[arg(value_name = "PLUGIN")]
    plugins: Vec<PathBuf>,
}

impl Inspect {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let mut plugins = Vec::new();
        if self.plugins.is_empty() {
            plugins = terminal.project()?.migrator()?.inspect()?;
        }
        // One at a time, so that two builds of a plugin can be compared.
        for path in self.plugins {
            let files = match PluginSource::around(&path)? {
                Some(source) => source.components()?,
                None => vec![path],
            };
            for file in files {
                let migrator = terminal.attach(Migrator::builder()).plugins(file).build()?;
                plugins.extend(migrator.inspect()?);
            }
        }
        terminal.result(&plugins, || describe(&plugins));
        Ok(Exit::Done)
    }
}

/// `wasi:io/poll@0.2.6` is `poll` in `wasi:io@0.2.6`.
fn by_package(imports: &[String]) -> BTreeMap<String, Vec<&str>> {
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for import in imports {
        let (package, rest) = import.split_once('/').unwrap_or_default();
        let (interface, version) = rest.split_once('@').unwrap_or_default();
        let package = format!("{package}@{version}");
        packages.entry(package).or_default().push(interface);
    }
    packages
}

fn describe(plugins: &[PluginInfo]) -> Text {
    if plugins.is_empty() {
        return Text::one(PLAIN, "There are no plugins.");
    }
    let mut text = Text::default();
    for plugin in plugins {
        let version = plugin.version.as_deref().unwrap_or("(no version)");
        text.paragraph()
            .part(BOLD, &plugin.name)
            .line(PLAIN, format!(" {version}"));
        text.line(
            PLAIN,
            format!("  file: {}, {}", plugin.source, Bytes(plugin.bytes)),
        );
        text.line(PLAIN, format!("  hash: {}", plugin.hash));
        match &plugin.sandbox {
            None => text.line(PLAIN, "  sandbox: none needed, as it has no code"),
            Some(Isolation::Rewind) => text.line(PLAIN, "  sandbox: rewind"),
            Some(Isolation::Fresh { reason }) => text.line(
                CAUTION,
                format!(
                    "  sandbox: a fresh instance for each record, which is slow, because {reason}"
                ),
            ),
        };
        if plugin.sandbox.is_some() && plugin.imports.is_empty() {
            text.line(PLAIN, "  imports: nothing");
        }
        for (package, interfaces) in by_package(&plugin.imports) {
            let interfaces = interfaces.join(", ");
            text.line(PLAIN, format!("  imports {package}: {interfaces}"));
        }
        for (domain, current) in &plugin.domains {
            text.line(
                PLAIN,
                format!("  domain {domain}: current version {current}"),
            );
            for way in plugin.graph.get(domain).into_iter().flatten() {
                text.line(PLAIN, format!("    {}", way.join(" -> ")));
            }
        }
        text.line(PLAIN, "  steps:");
        for step in &plugin.steps {
            show::plan::step(&mut text, step);
        }
    }
    text
}
