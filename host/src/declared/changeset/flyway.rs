//! A versioned migration for Flyway: `V4__add_email.sql`.

use super::{Change, Files, Folder, increment, is_for_tests, only, split};
use crate::declared::bump::{build_uses, is_build_file};

const USUAL_FOLDER: &str = "src/main/resources/db/migration/";

struct Migration<'a> {
    path: &'a str,
    version: &'a str,
    description: &'a str,
    is_sql: bool,
}

impl<'a> Migration<'a> {
    /// `prefix` is `V`, or `U` for one that undoes.
    fn parse(path: &'a str, prefix: char) -> Option<Self> {
        let (stem, extension) = split(path).1.strip_prefix(prefix)?.rsplit_once('.')?;
        let (version, description) = stem.split_once("__")?;
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let is_migration = matches!(extension, "sql" | "java" | "kt");
        (is_migration && version.split(['.', '_']).all(is_number)).then_some(Self {
            path,
            version,
            description,
            is_sql: extension == "sql",
        })
    }

    /// Sorts as the numbers do, however long they are.
    fn order(&self) -> Vec<(usize, &'a str)> {
        let numbers = self.version.split(['.', '_']);
        let numbers = numbers.map(|number| number.trim_start_matches('0'));
        numbers.map(|number| (number.len(), number)).collect()
    }
}

pub struct Flyway<'a> {
    /// With those in code and those for tests, whose versions are taken too.
    migrations: Vec<Migration<'a>>,
    /// The build files and settings that name Flyway.
    users: Vec<&'a str>,
}

impl<'a> Flyway<'a> {
    pub fn find(folder: &mut Folder<'a, '_>) -> Result<Option<Self>, String> {
        let migrations = folder.paths.iter();
        let migrations = migrations.filter_map(|path| Migration::parse(path, 'V'));
        let (mut migrations, elsewhere): (Vec<_>, Vec<_>) =
            migrations.partition(|migration| migration.path.contains("db/migration/"));
        let mut users = Vec::new();
        if !migrations.iter().any(|m| m.is_sql && !is_for_tests(m.path)) {
            for path in folder.paths.clone() {
                if uses_flyway(path, folder).map_err(|cause| format!("{path}: {cause}"))? {
                    users.push(path);
                }
            }
            if users.is_empty() {
                return Ok(None);
            }
            migrations.extend(elsewhere);
        }
        Ok(Some(Self { migrations, users }))
    }

    pub fn evidence(&self) -> &str {
        let mut paths = (self.users.iter().copied()).chain(self.scripts().map(|m| m.path));
        paths.next().unwrap_or_default()
    }

    fn scripts(&self) -> impl Iterator<Item = &Migration<'a>> {
        (self.migrations.iter()).filter(|m| m.is_sql && !is_for_tests(m.path))
    }

    pub fn add(&self, change: &Change, folder: &mut Folder) -> Result<Files, String> {
        let mut places: Vec<_> = self.scripts().map(|m| split(m.path).0).collect();
        places.sort_unstable();
        places.dedup();
        let place = match places.is_empty() {
            true => self.first_place(folder)?,
            false => only(&places, "folders of Flyway migrations")?.to_owned(),
        };
        if let Some(same) = self.scripts().find(|m| m.description == change.name) {
            return change.found_in(same.path, &folder.text(same.path)?);
        }

        let latest = self.migrations.iter().max_by_key(|m| m.order());
        let version = increment(latest.map_or("", |latest| latest.version));
        // Only some editions run undo scripts, so they go only to a project that has some.
        let undoes = (folder.under(&place).iter()).any(|p| Migration::parse(p, 'U').is_some());
        let undo = change.undo_sql.filter(|_| undoes).map(|sql| ('U', sql));
        let mut files = Files::new();
        for (prefix, sql) in [('V', change.sql)].into_iter().chain(undo) {
            let path = format!("{place}{prefix}{version}__{}.sql", change.name);
            files.push((path.clone(), format!("{sql}\n").into()));
            // The step's SQL is literal, but Flyway would take `${` for a placeholder.
            if sql.contains("${") {
                files.push((path + ".conf", "placeholderReplacement=false\n".into()));
            }
        }
        Ok(files)
    }

    /// Where Flyway will look in a project that has no SQL migration yet.
    fn first_place(&self, folder: &mut Folder) -> Result<String, String> {
        for path in folder.paths.clone() {
            let is_settings = split(path).1.starts_with("application") && !is_for_tests(path);
            if is_settings || self.users.contains(&path) {
                let text = folder.text(path)?;
                if !is_settings && !is_build_file(path)
                    || text.contains("flyway") && text.contains("locations")
                {
                    return Err(format!(
                        "Flyway has no migration yet, and {path} may move its folder; create a \
                         first one there, such as V1__baseline.sql"
                    ));
                }
            }
        }
        // A parent's build may name Flyway only for its modules.
        let mut modules: Vec<_> = self.users.iter().map(|path| split(path).0).collect();
        modules.dedup();
        let has_sources = |module: &&str| !folder.under(&format!("{module}src/")).is_empty();
        if modules.iter().any(has_sources) {
            modules.retain(has_sources);
        }
        let places: Vec<_> = modules.iter().map(|m| [m, USUAL_FOLDER].concat()).collect();
        let places: Vec<_> = places.iter().map(String::as_str).collect();
        only(&places, "modules that use Flyway").map(str::to_owned)
    }
}

fn uses_flyway(path: &str, folder: &mut Folder) -> Result<bool, String> {
    if !is_build_file(path) || is_for_tests(path) {
        return Ok(matches!(split(path).1, "flyway.conf" | "flyway.toml"));
    }
    let text = folder.text(path)?;
    Ok(text.contains("flyway") && build_uses(path, &text, "flyway")?)
}
