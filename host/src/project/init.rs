//! Writes a first project file from a look at the data.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write as _};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Project;
use crate::error::{Cannot, Error, Result};
#[cfg(feature = "redb")]
use crate::store::redb::discover as redb;
use crate::store::sql::documents::Documents;
use crate::store::sqlite::document_columns;
use crate::text::without_mark;
use crate::version::Version;

const SAMPLES: usize = 100;
const SAMPLE_BYTES: u64 = 16 << 20;
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
const PLUGINS: &str = "migrations";

/// Members that usually hold the version of a record's shape, the least ambiguous first.
const VERSION_NAMES: [&str; 9] = [
    "schema_version",
    "schemaVersion",
    "format_version",
    "formatVersion",
    "nbformat",
    "_version",
    "_v",
    "v",
    "version",
];

/// A store that was found: its settings as TOML, and some of its records.
struct Found {
    name: String,
    settings: String,
    samples: Vec<Vec<u8>>,
}

impl Project {
    /// Writes a project file for a database, a JSON Lines file or a folder, and makes a folder
    /// for plugins beside it. With no `data`, it takes the databases and JSON Lines files beside
    /// the project file. `data` may also be a PostgreSQL URL, whose password is left out.
    /// Returns what it wrote, and never replaces a file.
    pub fn init(file: &Path, data: Option<&Path>) -> Result<String> {
        let action = format!("write {}", file.display());
        if file.symlink_metadata().is_ok() {
            let file = file.display();
            return Err(Error::usage(format!(
                "{file} exists already; edit it, or remove it first"
            )));
        }
        let home = std::path::absolute(file).cannot(&action)?;
        let home = home
            .parent()
            .unwrap_or(&home)
            .canonicalize()
            .cannot(&action)?;
        let found = match data {
            Some(url) if url.to_string_lossy().contains("://") => {
                look_at_server(&url.to_string_lossy(), &home)?
            }
            Some(data) if !data.exists() => {
                return Err(Error::usage(format!(
                    "{} does not exist; check the path",
                    data.display()
                )));
            }
            Some(data) => look_at(data, &home)?,
            None => look_around(&home)?,
        };
        if found.is_empty() {
            return Err(Error::usage(
                "found no records; name a SQLite, PostgreSQL or redb database that holds JSON or \
                 blobs, a JSON Lines file or a folder: `upcaster init PATH`",
            ));
        }
        let text = render(&found);
        fs::create_dir_all(home.join(PLUGINS)).cannot(&action)?;
        (fs::File::create_new(file).and_then(|mut file| file.write_all(text.as_bytes())))
            .cannot(action)?;
        Ok(text)
    }
}

fn look_around(home: &Path) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for path in entries(home)?.iter().filter(|path| path.is_file()) {
        if is_database(path) || matches!(extension(path).as_deref(), Some("jsonl" | "ndjson")) {
            found.extend(look_at(path, home)?);
        }
    }
    Ok(found)
}

fn look_at(data: &Path, home: &Path) -> Result<Vec<Found>> {
    let action = format!("read {}", data.display());
    let real = data.canonicalize().cannot(&action)?;
    let relative = real.trim_prefix(home).to_string_lossy();
    let path = quoted(if relative.is_empty() { "." } else { &relative });
    let name = real
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    if real.is_dir() {
        return look_at_folder(&real, name, &path).map(Vec::from_iter);
    }
    #[cfg(feature = "redb")]
    if starts_with(&real, redb::MAGIC) {
        return look_at_redb(&real, &path);
    }
    if starts_with(&real, SQLITE_MAGIC) {
        let columns = document_columns(&real, SAMPLES)?;
        return Ok(stores_in(&format!("sqlite = {path}"), &columns, |table| {
            table
        }));
    }
    let lines =
        BufReader::new(fs::File::open(&real).cannot(&action)?.take(SAMPLE_BYTES)).split(b'\n');
    let lines = lines.filter(|line| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
    let samples: Vec<_> = lines
        .take(SAMPLES)
        .collect::<Result<_, _>>()
        .cannot(action)?;
    let is_one_document = |first: Value| first.is_array() && samples.len() == 1;
    if samples
        .first()
        .is_some_and(|line| parse(line).is_none_or(is_one_document))
    {
        return Err(Error::usage(format!(
            "{} is neither a SQLite or redb database nor JSON Lines; for files that are one \
             record each, name their folder",
            data.display()
        )));
    }
    let settings = format!("jsonl = {path}\n");
    Ok(vec![Found {
        name,
        settings,
        samples,
    }])
}

/// `place` is the setting that names the database, and `bare` takes the schema off a table.
fn stores_in(place: &str, columns: &[Documents], bare: fn(&str) -> &str) -> Vec<Found> {
    let in_table = |table: &str| columns.iter().filter(|(other, ..)| other == table).count();
    let found = columns.iter().map(|(table, column, samples)| Found {
        settings: format!(
            "{place}\ntable = {}\ncolumn = {}\n",
            quoted(table),
            quoted(column)
        ),
        name: match in_table(table) {
            1 => bare(table).to_owned(),
            _ => format!("{}_{column}", bare(table)),
        },
        samples: samples.clone(),
    });
    found.collect()
}

#[cfg(feature = "postgres")]
fn look_at_server(url: &str, home: &Path) -> Result<Vec<Found>> {
    use crate::store::postgres::discover;
    let place = format!(
        "# Give any password in PGPASSWORD, or use postgres_env = \"DATABASE_URL\" in place of this:\n\
         postgres = {}",
        quoted(&discover::without_password(url)?)
    );
    let columns = discover::document_columns(url, home, SAMPLES)?;
    Ok(stores_in(&place, &columns, |table| {
        table.rsplit('.').next().unwrap_or(table).trim_matches('"')
    }))
}

#[cfg(not(feature = "postgres"))]
fn look_at_server(_: &str, _: &Path) -> Result<Vec<Found>> {
    Err(super::stores::no_postgres())
}

/// Takes the tables of bytes, and those of strings that are JSON objects or lists.
#[cfg(feature = "redb")]
fn look_at_redb(file: &Path, path: &str) -> Result<Vec<Found>> {
    use crate::store::sql::documents::starts_as_json;
    let found = (redb::sample_tables(file, SAMPLES)?.into_iter())
        .filter(|sampled| {
            !sampled.holds_text || sampled.values.iter().all(|value| starts_as_json(value))
        })
        .map(|sampled| Found {
            settings: format!("redb = {path}\ntable = {}\n", quoted(&sampled.table)),
            name: sampled.table,
            samples: sampled.values,
        });
    Ok(found.collect())
}

/// Takes the commonest kind of file to be the records.
fn look_at_folder(folder: &Path, name: String, path: &str) -> Result<Option<Found>> {
    let mut by_extension = BTreeMap::<String, Vec<PathBuf>>::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for path in entries(&folder)?
            .into_iter()
            .filter(|path| !path.is_symlink())
        {
            match path.extension().and_then(|extension| extension.to_str()) {
                _ if path.is_dir() => folders.push(path),
                Some(extension) if path.is_file() => by_extension
                    .entry(extension.to_owned())
                    .or_default()
                    .push(path),
                _ => {}
            }
        }
    }
    let Some((extension, files)) = by_extension
        .into_iter()
        .max_by_key(|(_, files)| files.len())
    else {
        return Ok(None);
    };
    let small = files
        .iter()
        .filter(|file| file.metadata().is_ok_and(|file| file.len() <= SAMPLE_BYTES));
    let include = quoted(&format!("**/*.{}", globset::escape(&extension)));
    Ok(Some(Found {
        name,
        settings: format!("folder = {path}\ninclude = [{include}]\n"),
        samples: small
            .take(SAMPLES)
            .filter_map(|file| fs::read(file).ok())
            .collect(),
    }))
}

/// The entries that are not hidden, in order.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut entries = entries.cannot(format_args!("list {}", folder.display()))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

fn is_database(file: &Path) -> bool {
    #[cfg(feature = "redb")]
    if starts_with(file, redb::MAGIC) {
        return true;
    }
    starts_with(file, SQLITE_MAGIC)
}

fn starts_with(file: &Path, magic: &[u8]) -> bool {
    let mut header = vec![0; magic.len()];
    let read = fs::File::open(file).and_then(|mut file| file.read_exact(&mut header));
    read.is_ok() && header == magic
}

fn parse(record: &[u8]) -> Option<Value> {
    serde_json::from_slice(without_mark(record)).ok()
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A member in which every sample has a version.
fn version_member(samples: &[Vec<u8>]) -> Option<&'static str> {
    let records: Vec<_> = samples.iter().filter_map(|sample| parse(sample)).collect();
    let in_all = |name: &&str| {
        (records.iter())
            .all(|record| serde_json::from_value::<Version>(record[*name].clone()).is_ok())
    };
    VERSION_NAMES
        .into_iter()
        .find(in_all)
        .filter(|_| !records.is_empty())
}

fn render(found: &[Found]) -> String {
    let mut text =
        format!("plugins = [\"{PLUGINS}\"]  # .wasm and .json files, or folders of them\n");
    let mut names = Vec::new();
    for store in found {
        let plain = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        let base: String = store.name.chars().map(plain).collect();
        let mut name = if base.is_empty() {
            "records".to_owned()
        } else {
            base.clone()
        };
        for number in 2.. {
            if !names.contains(&name) {
                break;
            }
            name = format!("{base}_{number}");
        }
        let version = match version_member(&store.samples) {
            Some(member) => format!(
                "version = {{ field = \"/{member}\" }}  # check that this is each record's version"
            ),
            None => format!(
                "# The records hold no version. Say once which they are in:\n\
                 #   upcaster migrate {name} --from VERSION"
            ),
        };
        let _ = write!(
            text,
            "\n[stores.{name}]\ndomain = \"{name}\"  # as your plugin names these records\n{}{version}\n",
            store.settings
        );
        names.push(name);
    }
    text
}
