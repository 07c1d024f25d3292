//! Versions in `package.json`.

use super::{Dependency, Fault, Site};
use crate::edit::json::{Document, Kind};

/// An override counts, because one that stayed behind would undo the bump.
const SECTIONS: [&[&str]; 7] = [
    &["dependencies"],
    &["devDependencies"],
    &["peerDependencies"],
    &["optionalDependencies"],
    &["overrides"],
    &["resolutions"],
    &["pnpm", "overrides"],
];

pub fn sites(text: &str, dependency: &Dependency) -> Result<Vec<Site>, Fault> {
    // The editor's errors name the format and the line.
    let syntax = |error| Fault {
        offset: None,
        cause: format!("{error}; correct the file"),
    };
    let document = Document::parse(text.as_bytes()).map_err(syntax)?;
    let mut sites = Vec::new();
    for section in SECTIONS {
        let section = document.find(section).map_err(syntax)?;
        let Some(section) = section.filter(|section| section.kind() == Kind::Object) else {
            continue;
        };
        let mut members: Vec<_> = section.members().map_err(syntax)?.collect();
        while let Some((path, value)) = members.pop() {
            let name = last_package(&path);
            if value.kind() == Kind::Object {
                members.extend(value.members().map_err(syntax)?);
            }
            // An override with children gives its own version as ".".
            let value = value.find(".").map_err(syntax)?.unwrap_or(value);
            if value.kind() != Kind::String {
                continue;
            }
            let (at, spec) = (value.offset(), value.as_str().map_err(syntax)?);
            let aliased = spec.strip_prefix("npm:").and_then(|to| to.rsplit_once('@'));
            let is_alias = aliased.is_some_and(|(name, _)| dependency.is_package(name));
            // An override of `$name` follows the dependency by itself.
            if !is_alias && !dependency.is_package(name) || spec.starts_with('$') {
                continue;
            }
            if spec.contains([':', '/']) {
                let cause = format!(
                    "`{name}` is `{spec}`, not a version from the registry; write a version there, \
                     or leave this file out of the step's `file`"
                );
                return Err(Fault::new(at, cause));
            }
            sites.push(Site::new(at + 1..at + value.original().len() - 1, None));
        }
    }
    Ok(sites)
}

/// The package that an override is of, as in `**/@scope/name` and `parent>name`.
fn last_package(path: &str) -> &str {
    let path = path.rsplit('>').next().unwrap_or(path);
    let parent = path.rsplit_once('/').map(|(parent, _)| parent);
    let scope = parent.map(|parent| parent.rfind('/').map_or(0, |slash| slash + 1));
    match (parent, scope) {
        (_, Some(scope)) if path[scope..].starts_with('@') => &path[scope..],
        (Some(parent), _) => &path[parent.len() + 1..],
        _ => path,
    }
}
