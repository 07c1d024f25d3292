//! Versions in `Cargo.toml`.

use super::toml::{self, Item, entries, get, get_str};
use super::{Dependency, Fault, Site};

const SECTIONS: [&str; 5] = [
    "dependencies",
    "dev-dependencies",
    "dev_dependencies",
    "build-dependencies",
    "build_dependencies",
];

pub fn sites(text: &str, dependency: &Dependency) -> Result<Vec<Site>, Fault> {
    let root = toml::parse(text)?;
    let targets = entries(&root, "target").map(|(_, target)| target);
    let mut sites = Vec::new();
    for owner in targets.chain([&root]).chain(get(&root, "workspace")) {
        for section in SECTIONS {
            let mut uses = entries(owner, section).filter(|(key, entry)| {
                dependency.is_package(get_str(entry, "package").unwrap_or(key))
                    && get(entry, "workspace").is_none()
            });
            let Some((key, entry)) = uses.next() else {
                continue;
            };
            if let Some((other, entry)) = uses.next() {
                let cause = format!(
                    "`{key}` and `{other}` are two versions of `{dependency}`, which Cargo \
                     would refuse as one; remove one of them"
                );
                return Err(Fault::new(entry.span().start, cause));
            }
            sites.push(Site::new(toml::inside(text, version(key, entry)?)?, None));
        }
    }
    Ok(sites)
}

fn version<'t, 'a>(key: &str, entry: &'t Item<'a>) -> Result<&'t Item<'a>, Fault> {
    for source in ["path", "git"] {
        if let Some(place) = get(entry, source) {
            let cause = format!(
                "`{key}` comes from its `{source}`, which a new version would not change; take it \
                 from a registry, or leave this file out of the step's `file`"
            );
            return Err(Fault::new(place.span().start, cause));
        }
    }
    Ok(get(entry, "version").unwrap_or(entry))
}
