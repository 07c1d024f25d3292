//! `schema_migration` in a folder: a changeset for the tool that migrates the project's database.

mod changelog;
mod flyway;
mod liquibase;
#[cfg(test)]
mod tests;

use self::flyway::Flyway;
use self::liquibase::Liquibase;
use crate::text::list;

/// Leaves room in a file name, and in the column where Flyway keeps descriptions.
const LONGEST_ID: usize = 100;

/// Paths with their new contents.
type Files = Vec<(String, Vec<u8>)>;

/// The files to create or replace so that the project runs `sql`; none if it does already.
/// `paths` are all the files of the folder, sorted, with `/`.
pub fn changeset(
    id: &str,
    sql: &str,
    undo_sql: Option<&str>,
    paths: &[&str],
    read: &mut dyn FnMut(&str) -> Result<Vec<u8>, String>,
) -> Result<Files, String> {
    let change = Change::new(id, sql, undo_sql)?;
    let paths = paths.iter().copied().filter(|path| is_source(path));
    let mut folder = Folder {
        paths: paths.collect(),
        read,
    };
    match (Flyway::find(&mut folder)?, Liquibase::find(&mut folder)?) {
        (Some(flyway), None) => flyway.add(&change, &mut folder),
        (None, Some(liquibase)) => liquibase.add(&change, &folder),
        (Some(flyway), Some(liquibase)) => Err(format!(
            "the project has both Flyway ({}) and Liquibase ({}); remove the one that it no \
             longer uses",
            flyway.evidence(),
            liquibase.evidence()
        )),
        (None, None) => Err(
            "the project has neither Flyway migrations nor a Liquibase changelog to add the SQL \
             to; add Flyway to its build, or create db/changelog/db.changelog-master.yaml"
                .into(),
        ),
    }
}

struct Change<'a> {
    id: &'a str,
    /// The id's ASCII letters and digits, joined by `_`: safe in a comment, and in any file system.
    name: String,
    sql: &'a str,
    undo_sql: Option<&'a str>,
}

impl<'a> Change<'a> {
    fn new(id: &'a str, sql: &'a str, undo_sql: Option<&'a str>) -> Result<Self, String> {
        let words = id.split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let name = words.join("_");
        if name.is_empty() || name.len() > LONGEST_ID {
            return Err(format!(
                "the `id` cannot name a file; give it ASCII letters or digits, {LONGEST_ID} at most"
            ));
        }
        Ok(Self {
            id,
            name,
            sql: sql.trim(),
            undo_sql: undo_sql.map(str::trim).filter(|sql| !sql.is_empty()),
        })
    }

    /// The outcome when `path` has this id already, with `sql`.
    fn found_in(&self, path: &str, sql: &str) -> Result<Files, String> {
        let found = sql.trim_start_matches('\u{feff}').trim();
        if found.lines().eq(self.sql.lines()) {
            return Ok(Files::new());
        }
        Err(format!(
            "{path} has the changeset `{}` already, with other SQL; a database may have run it, so \
             give the new SQL a new `id`",
            self.id
        ))
    }
}

struct Folder<'a, 'r> {
    paths: Vec<&'a str>,
    read: &'r mut dyn FnMut(&str) -> Result<Vec<u8>, String>,
}

impl<'a> Folder<'a, '_> {
    /// For looking at only: bytes that are not UTF-8 are replaced.
    fn text(&mut self, path: &str) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&(self.read)(path)?).into_owned())
    }

    /// The paths that start with `prefix`.
    fn under(&self, prefix: &str) -> &[&'a str] {
        let rest = &self.paths[self.paths.partition_point(|path| *path < prefix)..];
        &rest[..rest.partition_point(|path| path.starts_with(prefix))]
    }

    fn has(&self, path: &str) -> bool {
        self.under(path).first() == Some(&path)
    }
}

/// Builds copy resources into their output. Below `src`, these names are ordinary.
fn is_source(path: &str) -> bool {
    let is_output = |name| matches!(name, "target" | "build" | "out" | "bin");
    let mut folders = split(path).0.split('/');
    !folders.clone().any(|name| name == "node_modules")
        && (folders.clone().any(|name| name == "src") || !folders.any(is_output))
}

fn is_for_tests(path: &str) -> bool {
    path.starts_with("src/test/") || path.contains("/src/test/")
}

/// A path's folder, which is empty or ends in `/`, and its file name.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The one place that the changeset can go.
fn only<'a>(places: &[&'a str], what: &str) -> Result<&'a str, String> {
    match places {
        [only] => Ok(only),
        _ => Err(format!(
            "the changeset could go to several {what} ({}); set the store's `folder` to the part \
             of the project that has one, or add the SQL by hand and drop the step",
            list(places.iter().take(5))
        )),
    }
}

/// Adds one to the number that ends `text`, keeping its leading zeros.
fn increment(text: &str) -> String {
    let kept = text.trim_end_matches('9');
    let zeros = "0".repeat(text.len() - kept.len());
    match kept.bytes().last() {
        Some(digit @ b'0'..=b'8') => {
            format!("{}{}{zeros}", &kept[..kept.len() - 1], digit - b'0' + 1)
        }
        _ => format!("{kept}1{zeros}"),
    }
}
