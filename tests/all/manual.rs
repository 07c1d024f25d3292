//! The manual: its commands and its Rust are run word for word, and its links are followed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use redb::{Database, TableDefinition};
use regex_lite::Regex;
use upcaster::{
    Cancellation, ErrorKind, FileStore, Migrator, Progress, Project, RedbStore, SqliteStore,
    Versioning,
};

use crate::support::{BINARY, Ran, Site, repository};

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(page)).unwrap()
}

/// The fenced blocks of a page, each with its language.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .map(|block| block.split_once('\n').unwrap())
        .collect()
}

/// Runs the `sh` blocks of a page in one folder, and returns all that they print. A `text` block
/// after one has lines that it must print, in order, where `...` stands for the rest of a line.
/// It must fail if one of those is an error, and otherwise succeed.
fn follow(page: &str, site: &Site) -> String {
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{binaries}:{}", env::var("PATH").unwrap());
    let (page, mut all) = (read(page), String::new());
    let mut blocks = blocks(&page).into_iter().peekable();
    while let Some((language, script)) = blocks.next() {
        // `cargo xtask test` checks the installation.
        if language != "sh" || script.starts_with("cargo install") {
            continue;
        }
        let shown = blocks.next_if(|(language, _)| *language == "text");
        let shown = shown.map_or("", |(_, lines)| lines);
        let mut shell = site.program("sh");
        shell.args(["-ec", &format!("exec 2>&1\n{script}")]);
        shell.env("PATH", &path);
        shell.env("UPCASTER_TOOLS_DIR", repository().join("target/tools"));
        let Ran { status, stdout, .. } = shell.output().unwrap().into();
        let fails = shown.lines().any(|line| line.starts_with("error: "));
        assert_eq!(status != Some(0), fails, "{script}\n{stdout}");
        let mut printed = stdout.lines();
        for line in shown.lines() {
            let found = printed.any(|printed| match line.strip_suffix("...") {
                Some(start) => printed.starts_with(start),
                None => printed == line,
            });
            assert!(found, "{script}\ndid not print `{line}`, but:\n{stdout}");
        }
        all += &stdout;
    }
    all
}

#[test]
fn the_readme_gets_a_user_running() {
    if env::var_os(WITHIN).is_some() {
        return readme_start_up().unwrap();
    }
    let site = Site::empty();
    let printed = follow("README.md", &site);
    let records = |text: &str, before: &str| -> Vec<String> {
        let record = Regex::new(&format!(r"(?m){before}(\{{.*)$")).unwrap();
        let found = record.captures_iter(text);
        found.map(|found| found[1].to_owned()).collect()
    };
    let promised = records(&read("README.md"), "^cat .*# ");
    assert_eq!(promised.len(), 2);
    assert_eq!(records(&printed, "^"), promised);

    site.configure("[stores.players]\nsqlite = 'data.db'\ncolumn = 'doc'");
    site.sql(r#"CREATE TABLE players AS SELECT '{"hp":1}' AS doc"#);
    site.ok("stamp players --at 1 --yes");
    run_within(&site, "the_readme_gets_a_user_running");
    assert_eq!(site.rows("SELECT doc FROM players"), [r#"{"health":1}"#]);
}

#[rustfmt::skip]
fn readme_start_up() -> Result<(), Box<dyn Error>> {
    let mut connection = rusqlite::Connection::open("data.db")?;
    let migrator = Migrator::builder().plugins("migrations").build()?;
    migrator.migrate("players", &mut SqliteStore::new(&mut connection, "players", "doc"))?;
    Ok(())
}

#[test]
fn the_tutorial_can_be_followed() {
    if env::var_os(WITHIN).is_some() {
        return tutorial_start_up().unwrap();
    }
    let site = Site::empty();
    follow("docs/tutorial.md", &site);
    assert!(!site.read("players.jsonl").contains("0.75"));
    run_within(&site, "the_tutorial_can_be_followed");
    assert!(site.read("players.jsonl").contains("0.75"));
}

#[rustfmt::skip]
fn tutorial_start_up() -> Result<(), Box<dyn Error>> {
    let migrator = Migrator::builder().plugins("migrations").build()?;
    migrator.migrate("players", &mut FileStore::json_lines("players.jsonl"))?;
    Ok(())
}

/// The Markdown files in a folder of the repository, and below it.
fn pages(folder: &str) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(repository().join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.file_type().unwrap().is_dir() {
            pages.extend(self::pages(&path));
        } else if path.ends_with(".md") {
            pages.push(path.into());
        }
    }
    pages
}

fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

/// As GitHub makes them from headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
        words.replace(dropped, "").replace(' ', "-")
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

#[test]
fn every_relative_link_leads_somewhere() {
    let link = Regex::new(r"`[^`]*`|\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let (mut followed, mut broken) = (0, Vec::new());
    let top = ["README.md", "CHANGELOG.md"].map(PathBuf::from);
    for page in [top.to_vec(), pages("docs"), pages("examples")].concat() {
        let prose = prose(&page);
        let outside_code = (link.captures_iter(&prose)).filter(|found| found.get(1).is_some());
        for found in outside_code {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let leads = repository().join(&target).exists()
                && (found.get(2))
                    .is_none_or(|name| anchors(&target).contains(&name.as_str().into()));
            followed += 1;
            if !leads {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(followed > 100 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    let (_, table) = readme.split_once("## Documentation").unwrap();
    let mut missing = pages("docs");
    missing.retain(|page| !table.contains(&format!("]({})", page.display())));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_example_is_here() {
    let words = |code: &str| code.split_whitespace().collect::<Vec<_>>().join(" ");
    let here = words(include_str!("manual.rs"));
    for page in ["README.md", "docs/tutorial.md", "docs/library.md"] {
        let text = read(page);
        let mut examples = blocks(&text);
        examples.retain(|(language, _)| *language == "rust");
        assert!(!examples.is_empty());
        for (_, code) in examples {
            assert!(
                here.contains(&words(code)),
                "add this from {page} to {}:\n{code}",
                file!()
            );
        }
    }
}

const WITHIN: &str = "UPCASTER_TEST_MANUAL";

/// Examples name files in the working directory, so their test runs again in a process of its own.
fn run_within(site: &Site, test: &str) {
    let mut process = site.program(env::current_exe().unwrap());
    process.args(["--exact", &format!("manual::{test}")]);
    Ran::from(process.env(WITHIN, "").output().unwrap()).exits(0);
}

#[test]
fn the_examples_run() {
    if env::var_os(WITHIN).is_some() {
        return examples().unwrap();
    }
    let site = Site::new("player", "[stores.player]\njsonl = 'players.jsonl'");
    site.write("players.jsonl", OLD);
    site.ok("stamp player --at 1 --yes");
    run_within(&site, "the_examples_run");
    assert_eq!(site.read("players.jsonl"), NEW);
}

const OLD: &str = r#"{"name":"Ada Lovelace","health":75}"#;
const NEW: &str = r#"{"first_name":"Ada","last_name":"Lovelace","health":0.75,"shield":0}"#;

#[derive(serde::Deserialize)]
struct Player {
    health: f64,
}

#[rustfmt::skip]
fn examples() -> Result<(), Box<dyn Error>> {
    let mut connection = rusqlite::Connection::open("game.db")?;
    connection.execute("CREATE TABLE players AS SELECT ?1 AS doc", [OLD])?;
    let doc = |connection: &rusqlite::Connection| {
        connection.query_row("SELECT doc FROM players", [], |row| row.get::<_, String>(0))
    };

    let stop = Cancellation::default();
    let migrator = Migrator::builder()
        .plugins("migrations")            // or .plugin_bytes("player", include_bytes!("player.wasm"))
        .cancellation(stop.clone())       // for `stop.cancel()`, from any thread
        .on_progress(|event| {
            if let Progress::Records { done, total, .. } = event {
                println!("{done} of {total}");
            }
        })
        .build()?;

    let mut players = SqliteStore::new(&mut connection, "players", "doc");
    let report = match migrator.migrate("player", &mut players) {
        Err(error) if matches!(error.kind(), ErrorKind::NoStamp) => migrator.adopt("player", &mut players, 1)?,
        other => other?,
    };
    drop(players);
    assert_eq!((report.counts().changed, doc(&connection)?), (1, NEW.into()));

    let (bytes, versioned) = (OLD.as_bytes(), OLD.replace('{', r#"{"v":1,"#).into_bytes());
    let record = migrator.upcast("player", 1, bytes)?;
    let player: Player = migrator.upcast("player", &Versioning::field("/v")?, &versioned)?.parse()?;
    assert_eq!((&*record, player.health), (NEW.as_bytes(), 0.75));

    let database = Database::create("game.redb")?;
    const PLAYERS: TableDefinition<u64, &str> = TableDefinition::new("players");
    migrator.migrate("player", &mut RedbStore::new(&database, "game.redb", PLAYERS)?)?;
    let mut store = RedbStore::new(&database, "game.redb", PLAYERS)?;
    assert_eq!(migrator.history(&mut upcaster::Job::new("player", &mut store))?.len(), 1);

    Project::open("upcaster.toml")?.migrate()?;
    Ok(())
}
