//! A changeset for Liquibase. It is in formatted SQL, which a changelog of any format can include.

use std::collections::HashSet;

use super::changelog::{Entry, Format, comment, line_end};
use super::{Change, Files, Folder, increment, is_for_tests, only, split};

const AUTHOR: &str = "upcaster";

/// The starts of comments that formatted SQL takes as orders, in lower case.
const DIRECTIVES: [&str; 9] = [
    "changeset",
    "rollback",
    "precondition",
    "comment",
    "validchecksum",
    "ignorelines",
    "property",
    "include",
    "liquibase",
];

/// Any other attribute of an `includeAll` could keep a new file from running, or from running last.
const PLAIN_ATTRIBUTES: [&str; 3] = ["path", "relativeToChangelogFile", "errorIfMissingOrEmpty"];

struct Changelog<'a> {
    path: &'a str,
    format: Format,
    text: String,
    is_utf8: bool,
    entries: Vec<Entry>,
}

pub struct Liquibase<'a> {
    changelogs: Vec<Changelog<'a>>,
    included_files: HashSet<String>,
    included_folders: Vec<String>,
}

impl<'a> Liquibase<'a> {
    pub fn find(folder: &mut Folder<'a, '_>) -> Result<Option<Self>, String> {
        let mut changelogs = Vec::new();
        for path in folder.paths.clone() {
            let lower = format!("/{}", path.to_lowercase());
            let hints = ["changelog", "liquibase", "/db/", "/resources/"];
            let is_likely = hints.iter().any(|hint| lower.contains(hint)) && !is_for_tests(path);
            let Some(format) = Format::of(path).filter(|_| is_likely) else {
                continue;
            };
            let bytes = (folder.read)(path)?;
            let text = String::from_utf8_lossy(&bytes);
            let entries = format.read(&text);
            let entries = entries.map_err(|error| format!("{path}: {error}; correct the file"))?;
            changelogs.extend(entries.map(|entries| Changelog {
                path,
                format,
                is_utf8: text.as_bytes() == bytes,
                text: text.into_owned(),
                entries,
            }));
        }
        let included = |kind| {
            let each = changelogs.iter();
            each.flat_map(|changelog| changelog.included(kind, folder))
                .collect::<Vec<_>>()
        };
        Ok((!changelogs.is_empty()).then_some(Self {
            included_files: included("include").into_iter().collect(),
            included_folders: included("includeAll"),
            changelogs,
        }))
    }

    pub fn evidence(&self) -> &str {
        self.changelogs[0].path
    }

    fn is_included(&self, path: &str) -> bool {
        let mut folders = self.included_folders.iter();
        self.included_files.contains(path) || folders.any(|folder| path.starts_with(folder))
    }

    /// The changelog that no other includes.
    fn master(&self) -> Result<&Changelog<'a>, String> {
        let mut roots: Vec<_> = self.changelogs.iter().map(|c| c.path).collect();
        if roots.iter().any(|path| !self.is_included(path)) {
            roots.retain(|path| !self.is_included(path));
        }
        let is_named = |path: &&str| ["master", "root"].iter().any(|n| split(path).1.contains(n));
        if roots.iter().any(is_named) {
            roots.retain(is_named);
        }
        let path = only(&roots, "Liquibase changelogs")?;
        Ok(&self.changelogs[self.changelogs.partition_point(|c| c.path < path)])
    }

    pub fn add(&self, change: &Change, folder: &Folder) -> Result<Files, String> {
        let master = self.master()?;
        for changelog in self.changelogs.iter().filter(|c| c.format == Format::Sql) {
            let Some(sql) = sql_of(&changelog.text, &change.name) else {
                continue;
            };
            if changelog.path != master.path && !self.is_included(changelog.path) {
                return Err(format!(
                    "{} has the changeset `{}`, but {} does not include it; include it or delete it",
                    changelog.path, change.id, master.path
                ));
            }
            return change.found_in(changelog.path, &sql);
        }

        let changeset = render(change)?;
        if master.format == Format::Sql {
            let (text, line_end) = (&master.text, line_end(&master.text));
            let gap = if text.ends_with('\n') { "" } else { line_end };
            let changeset = changeset.replace('\n', line_end);
            return master.replaced(Some(format!("{text}{gap}{line_end}{changeset}")));
        }
        let script = format!("--liquibase formatted sql\n\n{changeset}").into_bytes();
        if let Some(place) = master.last_folder(folder) {
            let is_changelog = |path: &&&str| Format::of(path).is_some();
            let last = folder.under(&place).iter().rfind(is_changelog);
            let path = match last {
                Some(last) => after(last, &change.name),
                None => format!("{place}001-{}.sql", change.name),
            };
            return Ok(vec![(path, script)]);
        }

        let home = split(master.path).0;
        let last = master.included("include", folder).pop();
        let path = match last.filter(|last| last.starts_with(home)) {
            Some(last) => numbered_after(&last, &change.name)
                .unwrap_or_else(|| format!("{}{}.sql", split(&last).0, change.name)),
            None => format!("{home}{}.sql", change.name),
        };
        if folder.has(&path) || self.is_included(&path) {
            return Err(format!(
                "the changeset would go to {path}, which exists or is included already; give the \
                 step another `id`, or end {} with an `includeAll` for new changesets",
                master.path
            ));
        }
        let mut files =
            master.replaced(master.format.include(&master.text, &path[home.len()..]))?;
        files.push((path, script));
        Ok(files)
    }
}

impl Changelog<'_> {
    fn replaced(&self, text: Option<String>) -> Result<Files, String> {
        let path = self.path;
        match text {
            _ if !self.is_utf8 => Err(format!("{path} is not UTF-8; save it as UTF-8")),
            Some(text) => Ok(vec![(path.to_owned(), text.into())]),
            None => Err(format!(
                "cannot add an `include` to {path}; make the file end with the entries of its \
                 `databaseChangeLog`, each on lines of its own"
            )),
        }
    }

    /// The files that it names in an `include`, or the folders in an `includeAll`.
    fn included(&self, kind: &str, folder: &Folder) -> Vec<String> {
        let entries = self.entries.iter().filter(|entry| entry.kind == kind);
        entries.filter_map(|e| self.target(e, folder)).collect()
    }

    /// The folder whose files run last, if it ends by including all of one. A changeset added
    /// after that would run later than files that are written later.
    fn last_folder(&self, folder: &Folder) -> Option<String> {
        let runs = |entry: &&Entry| matches!(&*entry.kind, "include" | "includeAll" | "changeSet");
        let last = self.entries.iter().rfind(runs)?;
        let is_plain = last.attributes.iter().all(|(name, value)| {
            PLAIN_ATTRIBUTES.contains(&name.as_str())
                || name == "endsWithFilter" && ".sql".ends_with(value.as_str())
        });
        (last.kind == "includeAll" && is_plain).then(|| self.target(last, folder))?
    }

    /// The file or folder that an entry names.
    fn target(&self, entry: &Entry, folder: &Folder) -> Option<String> {
        let (written, slash) = match entry.kind.as_str() {
            "include" => (entry.get("file")?, ""),
            _ => (entry.get("path")?, "/"),
        };
        // What follows `classpath:` or the like.
        let written = written.rsplit(':').next().filter(|w| !w.contains("${"))?;
        let home = split(self.path).0;
        if entry.get("relativeToChangelogFile") == Some("true") {
            return join(home, written, slash);
        }
        // It starts at the root of the class path, which is one of the folders above.
        let ends = home.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]);
        let roots = ends.map(|end| &home[..end]);
        let holds = |root: &&str, path, slash| {
            join(root, path, slash).is_some_and(|path| !folder.under(&path).is_empty())
        };
        let first = written.split('/').find(|name| !name.is_empty())?;
        let root = (roots.clone().find(|root| holds(root, written, slash)))
            .or_else(|| roots.clone().find(|root| holds(root, first, "/")))?;
        join(root, written, slash)
    }
}

/// `None` if the path leaves the project.
fn join(folder: &str, path: &str, slash: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split(['/', '\\'])) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
    }
    Some(names.join("/") + if names.is_empty() { "" } else { slash })
}

/// Continues the numbering of `last`: after `v1.4-users.xml` comes `v1.5-NAME.sql`.
fn numbered_after(last: &str, name: &str) -> Option<String> {
    let (folder, file) = split(last);
    let start = file.find(|c: char| c.is_ascii_digit())?;
    let len = file[start..].find(|c: char| !c.is_ascii_digit() && !".-_".contains(c))?;
    let number = file[..start + len].trim_end_matches(['.', '-', '_']);
    Some(format!("{folder}{}-{name}.sql", increment(number)))
}

/// A path that sorts after `last`, since `includeAll` goes by the alphabet.
fn after(last: &str, name: &str) -> String {
    let stem = last.rsplit_once('.').map_or(last, |(stem, _)| stem);
    let numbered = numbered_after(last, name).filter(|path| path.as_str() > last);
    numbered.unwrap_or_else(|| format!("{stem}_001-{name}.sql"))
}

fn directive(line: &str) -> Option<&'static str> {
    let comment = comment(line)?.to_lowercase();
    DIRECTIVES.into_iter().find(|d| comment.starts_with(d))
}

/// The SQL of the changeset that an earlier run gave this name.
fn sql_of(text: &str, name: &str) -> Option<String> {
    let label = format!("{AUTHOR}:{name}");
    let starts = |line: &str| directive(line) == Some("changeset");
    let mut lines = text.lines();
    lines.find(|line| starts(line) && line.split_whitespace().any(|word| word == label))?;
    let own = lines.take_while(|line| !starts(line));
    let sql: Vec<_> = own.filter(|line| directive(line).is_none()).collect();
    Some(sql.join("\n"))
}

fn render(change: &Change) -> Result<String, String> {
    let undo_sql = change.undo_sql.unwrap_or_default();
    for line in change.sql.lines().chain(undo_sql.lines()) {
        let line = line.trim();
        if directive(line).is_some() || line.starts_with("/* liquibase") {
            return Err(format!(
                "Liquibase would take the SQL comment `{line}` as an order; reword it"
            ));
        }
        if line.contains("${") {
            return Err(format!(
                "Liquibase would take `${{` in `{line}` for a property; join it from two strings"
            ));
        }
    }
    let mut text = format!("--changeset {AUTHOR}:{}", change.name);
    // Liquibase would split a function's body at its semicolons.
    if has_dollar_quote(change.sql) {
        text.push_str(" splitStatements:false");
    }
    if has_dollar_quote(undo_sql) {
        text.push_str(" rollbackSplitStatements:false");
    }
    text.push('\n');
    text.extend(change.sql.lines().flat_map(|line| [line, "\n"]));
    text.extend(
        undo_sql
            .lines()
            .flat_map(|line| ["--rollback ", line, "\n"]),
    );
    Ok(text)
}

/// Whether there is a `$$` or a `$tag$` that starts a word, as PostgreSQL quotes a body.
fn has_dollar_quote(sql: &str) -> bool {
    let mut words = sql.split_whitespace();
    words.any(|word| {
        let tag = word.strip_prefix('$').and_then(|rest| rest.split_once('$'));
        tag.is_some_and(|(tag, _)| tag.chars().all(|c| c.is_alphanumeric() || c == '_'))
    })
}
