//! Versions in a Gradle version catalog, such as `libs.versions.toml`.

use super::toml::{self, Item, entries, get, get_str};
use super::{Dependency, Fault, Site, related};

/// A library, or a plugin, whose id is its `group`.
struct Entry<'t, 'a> {
    alias: &'t str,
    item: &'t Item<'a>,
    group: &'t str,
    artifact: Option<&'t str>,
}

impl<'t, 'a> Entry<'t, 'a> {
    fn library((alias, item): (&'t str, &'t Item<'a>)) -> Option<Self> {
        let (group, artifact) = match item.get_ref().as_str().or(get_str(item, "module")) {
            Some(coordinates) => {
                let mut parts = coordinates.split(':');
                (parts.next()?, parts.next()?)
            }
            None => (get_str(item, "group")?, get_str(item, "name")?),
        };
        Some(Self {
            alias,
            item,
            group,
            artifact: Some(artifact),
        })
    }

    fn plugin((alias, item): (&'t str, &'t Item<'a>)) -> Option<Self> {
        let id = item.get_ref().as_str().or(get_str(item, "id"))?;
        Some(Self {
            alias,
            item,
            group: id.split(':').next()?,
            artifact: None,
        })
    }

    fn reference(&self) -> Option<&'t str> {
        get_str(get(self.item, "version")?, "ref")
    }
}

pub fn sites(text: &str, dependency: &Dependency) -> Result<Vec<Site>, Fault> {
    let root = toml::parse(text)?;
    let libraries = entries(&root, "libraries").filter_map(Entry::library);
    let plugins = entries(&root, "plugins").filter_map(Entry::plugin);
    let all: Vec<_> = libraries.chain(plugins).collect();
    let mut sites = Vec::new();
    for entry in &all {
        let at = entry.item.span().start;
        let (is_wanted, colons) = match entry.artifact {
            Some(artifact) => (dependency.is_artifact(entry.group, artifact, at)?, 2),
            None => (dependency.is_plugin(entry.group), 1),
        };
        if !is_wanted {
            continue;
        }
        let site = |span| Site::new(span, entry.artifact.and(Some(entry.group)));
        if let Some(name) = entry.reference() {
            let version = get(&root, "versions").and_then(|versions| get(versions, name));
            let undefined = || Fault::new(at, format!("`{name}` is not in [versions]; add it"));
            let stranger = (all.iter()).find(|other| {
                other.reference() == Some(name) && !related(other.group, entry.group)
            });
            sites.push(Site {
                shared_with: stranger.map(|other| other.alias.to_owned()),
                ..site(toml::inside(text, version.ok_or_else(undefined)?)?)
            });
        } else if let Some(version) = get(entry.item, "version") {
            sites.push(site(toml::inside(text, version)?));
        } else if entry.item.get_ref().is_str() {
            let span = toml::inside(text, entry.item)?;
            let version = text[span.clone()].splitn(colons + 1, ':').nth(colons);
            sites.extend(version.map(|version| site(span.end - version.len()..span.end)));
        }
    }
    Ok(sites)
}
