//! For plugin authors: starting a plugin, building it with its language's toolchain, and testing it.

mod component;
mod golden;
mod languages;
mod testing;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry};
use serde::Serialize;

use self::component::wrap;
use self::languages::{Compiled, LANGUAGES, Language};
pub use self::testing::{Mismatch, TestResult, Tested};
use self::tools::Tools;
use crate::error::{Cannot, Error, Result};
use crate::migrator::{MigratorBuilder, PluginInfo};
use crate::sandbox::binary;
use crate::text::{list, suggest};

/// What stands for the plugin's name in a kit's files.
const NAME: &str = "PLUGIN_NAME";
/// The package that the SDKs are.
const SDK: &str = "upcaster-sdk";

/// A folder with the source of one plugin.
pub struct PluginSource {
    folder: PathBuf,
    language: &'static Language,
}

/// A plugin that has been built, and has passed its sanity check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Built {
    /// The component's file.
    pub file: String,
    /// The language of its source.
    pub language: &'static str,
    /// What it is and does.
    pub plugin: PluginInfo,
}

impl PluginSource {
    /// The names of the languages that there is an SDK for.
    pub fn languages() -> impl Iterator<Item = &'static str> {
        LANGUAGES.iter().map(|language| language.name)
    }

    /// Writes a small working plugin, with its SDK, to a new or empty folder, and names it after that.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let source = PluginSource::create("scores".as_ref(), "python")?;
    /// assert!(source.entry().ends_with("plugin.py") && source.entry().is_file());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn create(folder: &Path, language: &str) -> Result<Self> {
        let Some(language) = LANGUAGES.iter().find(|known| known.name == language) else {
            let remedy = suggest(language, Self::languages());
            return Err(Error::usage(format!(
                "there is no SDK for `{language}`; {remedy}"
            )));
        };
        let shown = folder.display();
        let name = std::path::absolute(folder).cannot(format_args!("create {shown}"))?;
        let name = name.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_plain) {
            return Err(Error::usage(format!(
                "`{name}` cannot name a package in every language; \
                 start with a letter, and use only letters, digits, `-` and `_`"
            )));
        }
        if name == SDK {
            return Err(Error::usage(format!(
                "`{SDK}` is the name of the package that a plugin depends on; choose another"
            )));
        }
        if folder.is_file()
            || folder
                .read_dir()
                .is_ok_and(|entries| entries.flatten().any(|entry| entry.file_name() != ".git"))
        {
            return Err(Error::usage(format!(
                "{shown} exists and is not empty; choose another name"
            )));
        }
        (unpack(language.kit, folder, &name))
            .and_then(|()| {
                fs::write(
                    folder.join(".gitignore"),
                    format!("/*.wasm\n{}", language.ignored),
                )
            })
            .cannot(format_args!("write to {shown}"))?;
        let folder = folder.to_owned();
        Ok(Self { folder, language })
    }

    /// The plugin in a folder, if one of its files shows a language.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let mut found = LANGUAGES
            .iter()
            .filter(|language| folder.join(language.entry).is_file());
        match (found.next(), found.next()) {
            (Some(one), Some(other)) => Err(Error::usage(format!(
                "{} has both {} and {}; keep each plugin in a folder of its own",
                folder.display(),
                one.entry,
                other.entry
            ))),
            (language, _) => Ok(language.map(|language| Self {
                folder: folder.to_owned(),
                language,
            })),
        }
    }

    /// The plugin in a folder, or the one whose [entry](PluginSource::entry) this file is.
    pub fn around(path: &Path) -> Result<Option<Self>> {
        if !path.is_file() {
            return Self::find(path);
        }
        if !(LANGUAGES.iter()).any(|language| path.ends_with(language.entry)) {
            return Ok(None);
        }
        let folder = path.parent().filter(|folder| !folder.is_empty());
        Self::find(folder.unwrap_or(Path::new(".")))
    }

    /// The components that have been built in its folder, of which there must be one.
    pub fn components(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder.display();
        let entries = (self.folder.read_dir()).cannot(format_args!("list {folder}"))?;
        let mut files: Vec<_> = (entries.flatten().map(|entry| entry.path()))
            .filter(|file| is_component(file))
            .collect();
        files.sort();
        match files.is_empty() {
            true => Err(Error::usage(format!(
                "{} has not been built in its folder; run `upcaster build` there, \
                 or name the `.wasm` file",
                self.label()
            ))),
            false => Ok(files),
        }
    }

    /// Like [`PluginSource::around`], where there must be one.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::around(folder)?.ok_or_else(|| {
            Error::usage(format!(
                "there is no plugin's source in {}: it has none of {}; start one with `upcaster new`",
                folder.display(),
                list(LANGUAGES.iter().map(|language| language.entry))
            ))
        })
    }

    /// The file to start reading or editing at.
    pub fn entry(&self) -> PathBuf {
        self.folder.join(self.language.entry)
    }

    /// Runs the language's toolchain, installing it if need be, and returns the component with its
    /// manifest embedded. `builder` has the settings under which to ask it for that.
    pub fn compile(&self, builder: &MigratorBuilder) -> Result<Vec<u8>> {
        let tools = Tools::new(&self.folder, builder)?;
        let mut component = match (self.language.compile)(&tools)? {
            Compiled::Component(bytes) => bytes,
            Compiled::Module(bytes) => wrap(bytes, None)?,
            Compiled::Adapted { module, adapter } => wrap(module, Some(adapter))?,
        };
        let migrator = (builder
            .clone()
            .plugin_bytes(&self.label(), component.clone()))
        .build()?;
        for plugin in &migrator.registry.plugins {
            component.extend(binary::manifest_section(&plugin.manifest_text));
        }
        Ok(component)
    }

    /// Compiles it, runs the sanity check, and only then writes it: to `out`, or else to
    /// `NAME.wasm` in its folder.
    pub fn build(&self, builder: &MigratorBuilder, out: Option<&Path>) -> Result<Built> {
        let component = self.compile(builder)?;
        let migrator = (builder
            .clone()
            .plugin_bytes(&self.label(), component.clone()))
        .build()?;
        migrator.check()?;
        let mut plugin = migrator.inspect()?.remove(0);
        let name = plugin.name.replace(|c| !is_plain(c), "_") + ".wasm";
        let file = match out {
            Some(out) if is_component(out) => out.to_owned(),
            Some(folder) => folder.join(name),
            None => self.folder.join(name),
        };
        // Renamed into place, so that a run meanwhile never reads half a plugin.
        let draft = file.with_extension(format!("{}.partial", std::process::id()));
        (file.parent().into_iter().try_for_each(fs::create_dir_all))
            .and_then(|()| fs::write(&draft, component))
            .and_then(|()| fs::rename(&draft, &file))
            .cannot(format_args!("write {}", file.display()))?;
        plugin.source = without_dot(&file).display().to_string();
        Ok(Built {
            file: plugin.source.clone(),
            language: self.language.name,
            plugin,
        })
    }

    /// Compiles it and [tests](MigratorBuilder::test) it, with the golden files in its folder.
    pub fn test(&self, builder: &MigratorBuilder, bless: bool) -> Result<Tested> {
        let builder = (builder.clone()).plugin_bytes(&self.label(), self.compile(builder)?);
        builder.test(&self.folder, bless)
    }

    fn label(&self) -> String {
        without_dot(&self.entry()).display().to_string()
    }
}

/// A path as it is shown, with no `./` before it.
fn without_dot(path: &Path) -> &Path {
    path.trim_prefix(".")
}

fn is_component(file: &Path) -> bool {
    file.extension().is_some_and(|end| end == "wasm")
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

/// A kit's `Cargo.toml` is named `Cargo.toml.in`, or packaging would leave its folder out.
fn unpack(kit: &Dir, folder: &Path, name: &str) -> std::io::Result<()> {
    fs::create_dir_all(folder.join(kit.path()))?;
    for entry in kit
        .entries()
        .iter()
        .filter(|entry| !entry.path().ends_with("__pycache__"))
    {
        match entry {
            DirEntry::Dir(inner) => unpack(inner, folder, name)?,
            DirEntry::File(file) => {
                let path = file.path().to_string_lossy();
                let text = String::from_utf8_lossy(file.contents()).replace(NAME, name);
                fs::write(folder.join(path.trim_suffix(".in")), text)?;
            }
        }
    }
    Ok(())
}
