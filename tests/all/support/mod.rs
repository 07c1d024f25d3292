//! A folder with a project in it, and the real binary to run there.

pub mod notebook;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_upcaster");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// One of the examples or fixtures that `cargo xtask plugins` builds.
pub fn plugin(name: &str) -> PathBuf {
    let places = ["target/plugins", "target/plugins/fixtures"];
    let mut paths = places
        .iter()
        .map(|place| repository().join(format!("{place}/{name}.wasm")));
    (paths.find(|path| path.exists())).expect("run `cargo xtask plugins` first")
}

/// Shared by all tests, so that each plugin is compiled once.
pub fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// A folder of the reference data. Tests skip where it is absent, except in CI.
pub fn reference_data(name: &str) -> Option<PathBuf> {
    let folder = repository().join("../shared/data").join(name);
    if folder.is_dir() {
        return Some(folder);
    }
    assert!(
        std::env::var_os("CI").is_none(),
        "{} is missing",
        folder.display()
    );
    // Written directly, since the test harness hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped: {} is absent", folder.display());
    None
}

pub struct Site {
    folder: TempDir,
}

impl Site {
    /// An empty folder.
    pub fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        Self { folder }
    }

    /// A project with one plugin, whose file goes on with `settings`.
    pub fn new(plugin_name: &str, settings: &str) -> Self {
        let site = Self::empty();
        site.write(
            format!("migrations/{plugin_name}.wasm"),
            fs::read(plugin(plugin_name)).unwrap(),
        );
        site.configure(settings);
        site
    }

    pub fn configure(&self, settings: &str) {
        self.write(
            "upcaster.toml",
            format!("plugins = [\"migrations\"]\n{settings}\n"),
        );
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::File::create(&path).unwrap();
        std::io::Write::write_all(&mut file, content.as_ref()).unwrap();
        close(file, &path);
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file below `name`, by its path from there, leaving out `.upcaster/`.
    pub fn files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = self.all_files(name);
        files.retain(|path, _| !path.iter().any(|part| part == ".upcaster"));
        files
    }

    pub fn all_files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(name);
        let mut files = BTreeMap::new();
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, kind) = (entry.path(), entry.file_type().unwrap());
                if kind.is_dir() {
                    folders.push(path);
                } else if kind.is_file() {
                    files.insert(
                        path.strip_prefix(&root).unwrap().into(),
                        fs::read(path).unwrap(),
                    );
                }
            }
        }
        files
    }

    /// The database `data.db`.
    pub fn database(&self) -> Connection {
        Connection::open(self.path("data.db")).unwrap()
    }

    pub fn sql(&self, statements: &str) {
        self.database().execute_batch(statements).unwrap();
    }

    /// Each row as its values joined by `|`.
    pub fn rows(&self, query: &str) -> Vec<String> {
        let database = self.database();
        let mut statement = database.prepare(query).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            let values = (0..width).map(|column| match row.get_ref_unwrap(column) {
                ValueRef::Null => "NULL".to_owned(),
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => format!("{number:?}"),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    String::from_utf8_lossy(bytes).into()
                }
            });
            Ok(values.collect::<Vec<_>>().join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// Any program, set up to run here.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        command
            .env("UPCASTER_CACHE_DIR", cache())
            .env_remove("CLICOLOR_FORCE");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `upcaster` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs it, and requires success.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Ran {
        self.run(arguments).exits(0)
    }
}

#[derive(Debug)]
pub struct Ran {
    /// Absent if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Requires the text on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(text), "no `{text}` in:\n{all}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Stores for the `probe` plugin, whose step 1 to 2 renames `a` to `b`.
pub const TABLE: &str = "[stores.t]\ndomain = 'probe'\nsqlite = 'data.db'\ncolumn = 'doc'\n";
pub const LINES: &str = "[stores.lines]\ndomain = 'probe'\njsonl = 'data.jsonl'\n";
pub const FOLDER: &str = "[stores.files]\ndomain = 'probe'\nfolder = 'data'\n";
pub const TO_2: &str = "migrate --from 1 --to 2 --yes";

impl Site {
    /// The table `t`, made by these statements.
    pub fn table(statements: &str) -> Self {
        let site = Self::new("probe", TABLE);
        site.sql(statements);
        site
    }

    pub fn lines(content: impl AsRef<[u8]>) -> Self {
        let site = Self::new("probe", LINES);
        site.write("data.jsonl", content);
        site
    }

    pub fn folder(files: &[(&str, &str)]) -> Self {
        let site = Self::new("probe", FOLDER);
        for (name, content) in files {
            site.write(format!("data/{name}"), content);
        }
        site
    }

    pub fn docs(&self) -> Vec<String> {
        self.rows("SELECT doc FROM t")
    }

    /// Requires a command to end with this status and leave every file as it was.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, status: i32) -> Ran {
        let before = self.all_files("");
        let ran = self.run(arguments).exits(status);
        assert!(
            self.all_files("") == before,
            "`{arguments}` wrote something"
        );
        ran
    }
}

impl Ran {
    /// The lines of the report file of a failed run under `--json`.
    pub fn failures(&self) -> Vec<Value> {
        let file = &self.json()["error"]["details"]["stores"][0]["report_file"];
        let report = fs::read_to_string(file.as_str().unwrap()).unwrap();
        let lines = report
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line.get("cause").is_some()).collect()
    }
}

/// A plugin with any manifest. Its steps keep records that begin with `k`, drop those with `d`,
/// fail those with `e`, and append `!` to the rest.
pub fn plugin_with_manifest(manifest: &str) -> Vec<u8> {
    let text = include_str!("../../../host/src/store/conformance/plugin.wat");
    wat::parse_str(text.replace("MANIFEST\\", &format!("{}\\", manifest.escape_default()))).unwrap()
}

/// A manifest with these steps of generations.
pub fn manifest(name: &str, domain: &str, steps: &[(u64, u64)]) -> String {
    let step = |(from, to): &(u64, u64)| serde_json::json!({ "domain": domain, "from_version": from, "to_version": to });
    let steps: Vec<_> = steps.iter().map(step).collect();
    serde_json::json!({ "name": name, "compatibility": { "migration_steps": steps } }).to_string()
}

/// Appends a custom section to a component.
pub fn with_section(mut component: Vec<u8>, name: &str, data: &str) -> Vec<u8> {
    use wasm_encoder::ComponentSection;
    let (name, data) = (name.into(), data.as_bytes().into());
    wasm_encoder::CustomSection { name, data }.append_to_component(&mut component);
    component
}

/// Returns once no process has the file open for writing, which upcaster would refuse.
///
/// A child that another thread is starting holds a copy of every descriptor until it executes.
/// The lock goes with the last copy.
pub fn close(file: fs::File, path: &Path) {
    file.lock().unwrap();
    drop(file);
    let file = fs::File::open(path).unwrap();
    file.lock_shared().and_then(|()| file.unlock()).unwrap();
}
