//! A store as its application writes and reads it, without upcaster.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use rusqlite::{Connection, OpenFlags};

use super::image::{self, write_file};

pub const DATABASE: &str = "data.db";
pub const REDB: &str = "data.redb";
/// Not what a new file gets by default, so that losing it shows.
pub const MODE: u32 = 0o640;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Sqlite,
    SqliteWal,
    Redb,
    Lines,
    Folder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// At version 1.
    Old,
    /// At version 3.
    New,
}

#[derive(Clone)]
pub struct Record {
    pub old: String,
    /// Absent if the migration drops it.
    pub new: Option<String>,
}

/// The text of each record, by its number.
pub type Texts = BTreeMap<usize, String>;

/// Each row by its key, or each file's mode and text by its path.
pub type Contents = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Store {
    pub name: &'static str,
    pub shape: Shape,
    /// Otherwise each record has its version in `v`.
    pub stamped: bool,
    pub records: Vec<Record>,
}

impl Store {
    pub fn is_table(&self) -> bool {
        matches!(self.shape, Shape::Sqlite | Shape::SqliteWal | Shape::Redb)
    }

    pub fn settings(&self, root: &Path) -> String {
        let (name, root) = (self.name, root.display());
        let place = match self.shape {
            Shape::Lines => format!("jsonl = '{root}/{name}.jsonl'"),
            Shape::Folder => format!("folder = '{root}/{name}'"),
            Shape::Redb => format!("redb = '{root}/{REDB}'"),
            _ => format!("sqlite = '{root}/{DATABASE}'\ntable = '{name}'\ncolumn = 'doc'"),
        };
        let version = match self.stamped {
            true => "",
            false => "version = { field = '/v' }",
        };
        format!("[stores.{name}]\ndomain = 'probe'\n{place}\n{version}\n")
    }

    pub fn texts(&self, side: Side) -> Texts {
        let text = |(number, record): (usize, &Record)| match side {
            Side::Old => Some((number, record.old.clone())),
            Side::New => Some((number, record.new.clone()?)),
        };
        self.records.iter().enumerate().filter_map(text).collect()
    }

    /// The file that holds a record, in a store of files.
    pub fn path(&self, number: usize) -> String {
        let dropped = (self.records.get(number)).is_some_and(|record| record.new.is_none());
        // A commit goes by the order of paths, so some begin with a removal and some end with one.
        let folder = match (dropped, self.stamped) {
            (true, true) => "gone/deep/",
            (true, false) => "0-gone/deep/",
            (false, _) => ["", "a/", "a/b/", "c/"][number % 4],
        };
        match self.shape {
            Shape::Lines => format!("{}.jsonl", self.name),
            _ => format!("{}/{folder}{number}.json", self.name),
        }
    }

    fn files(&self, texts: &Texts) -> BTreeMap<String, String> {
        let mut files = BTreeMap::<_, String>::new();
        for (number, text) in texts {
            let file = files.entry(self.path(*number)).or_default();
            file.extend([text, "\n"]);
        }
        files
    }

    /// What [`Store::read`] gives when the store has these records.
    pub fn contents(&self, texts: &Texts) -> Contents {
        if self.shape == Shape::Redb {
            let entry = |(key, text): (&usize, &String)| (key.to_string(), text.clone());
            return texts.iter().map(entry).collect();
        }
        if self.is_table() {
            let row = |(id, text)| (format!("{id}"), format!("note {id} {text}"));
            return texts.iter().map(row).collect();
        }
        let file = |(path, text)| (path, format!("{MODE:o} {text}"));
        self.files(texts).into_iter().map(file).collect()
    }

    pub fn write(&self, root: &Path, texts: &Texts) {
        if self.shape == Shape::Redb {
            return self.write_entries(root, texts).unwrap();
        }
        if self.is_table() {
            return self.write_rows(root, texts).unwrap();
        }
        for (path, text) in self.files(texts) {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            write_file(&path, MODE, text.as_bytes());
        }
    }

    fn write_rows(&self, root: &Path, texts: &Texts) -> rusqlite::Result<()> {
        let database = Connection::open(root.join(DATABASE))?;
        let name = self.name;
        let journal = match self.shape {
            Shape::SqliteWal => "wal",
            _ => "delete",
        };
        // Small pages, so that a few rows fill more than one.
        database.execute_batch(&format!(
            "PRAGMA page_size = 2048; PRAGMA journal_mode = {journal}; BEGIN;
             CREATE TABLE IF NOT EXISTS {name} (id INTEGER PRIMARY KEY, note TEXT, doc TEXT)"
        ))?;
        let insert = format!("REPLACE INTO {name} VALUES (?1, 'note ' || ?1, ?2)");
        let mut insert = database.prepare(&insert)?;
        for (id, text) in texts {
            insert.execute((*id as i64, text))?;
        }
        database.execute_batch("COMMIT")
    }

    fn write_entries(&self, root: &Path, texts: &Texts) -> Result<(), redb::Error> {
        let database = redb::Database::create(root.join(REDB))?;
        let writer = database.begin_write()?;
        let mut table = writer.open_table(TableDefinition::<u64, &str>::new(self.name))?;
        for (key, text) in texts {
            table.insert(*key as u64, &**text)?;
        }
        drop(table);
        Ok(writer.commit()?)
    }

    fn read_entries(&self, root: &Path) -> Result<Contents, redb::Error> {
        let mut builder = redb::Builder::new();
        let database = (builder.set_check_integrity_on_open(true)).open(root.join(REDB))?;
        let table = TableDefinition::<u64, &str>::new(self.name);
        let table = database.begin_read()?.open_table(table)?;
        let entries = table.iter()?.map(|entry| {
            entry.map(|(key, text)| (key.value().to_string(), text.value().to_owned()))
        });
        Ok(entries.collect::<Result<_, _>>()?)
    }

    /// For a table, this has SQLite or redb recover the database.
    pub fn read(&self, root: &Path) -> Result<Contents, String> {
        let paths = match self.shape {
            Shape::Lines => vec![self.path(0)],
            Shape::Folder => (image::walk(&root.join(self.name)).into_iter())
                .filter(|(path, metadata)| metadata.is_file() && !path.starts_with(".upcaster"))
                .map(|(path, _)| format!("{}/{}", self.name, path.display()))
                .collect(),
            Shape::Redb => return self.read_entries(root).map_err(|error| error.to_string()),
            _ => return self.read_rows(root).map_err(|error| error.to_string()),
        };
        let read = |path: &str| {
            let path = root.join(path);
            let mode = image::mode(&path.metadata()?);
            let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
            std::io::Result::Ok(format!("{mode:o} {text}"))
        };
        let file = |path: String| match read(&path) {
            Ok(content) => Ok((path, content)),
            Err(error) => Err(format!("{path}: {error}")),
        };
        paths.into_iter().map(file).collect()
    }

    fn read_rows(&self, root: &Path) -> Result<Contents, Box<dyn std::error::Error>> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
        let database = Connection::open_with_flags(root.join(DATABASE), flags)?;
        let verdict: String = database.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(format!("the database is malformed: {verdict}").into());
        }
        let query = format!("SELECT '' || id, note || ' ' || doc FROM {}", self.name);
        let mut query = database.prepare(&query)?;
        let rows = query.query_map([], |row| row.try_into())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
