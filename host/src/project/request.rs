//! The versions that a command names, and which stores each is for.

use std::collections::BTreeSet;

use super::stores::Opened;
use crate::course::{Aim, DomainVersion};
use crate::error::{Error, Result};
use crate::history::Versions;
use crate::migrator::Migrator;
use crate::resolve::Direction;
use crate::text::{list, suggest};

/// Which stores to migrate, and between which versions.
///
/// ```
/// # use {std::fs, upcaster::*};
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let project = Project::open("upcaster.toml")?;
/// project.migrate()?;
///
/// let request = Request { to: vec![1.into()], downgrade: true, ..Request::default() };
/// project.apply(&project.plan(&request)?, Mode::Commit)?;
/// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Request {
    /// The names of the stores. None means all.
    pub stores: Vec<String>,
    /// The versions of stores that have no stamp yet.
    pub from: Vec<DomainVersion>,
    /// Targets, in place of the project file's and the plugins'.
    pub to: Vec<DomainVersion>,
    /// Whether to go down to them, through down steps. Stores with no target are left out.
    pub downgrade: bool,
}

/// Refuses a version that is for none of these domains, or that says nothing of which.
pub fn check_domains(
    flag: &str,
    versions: &[DomainVersion],
    own: &BTreeSet<String>,
    all: &BTreeSet<String>,
) -> Result<()> {
    let mut seen = BTreeSet::new();
    for DomainVersion { domain, version } in versions.iter().filter(|_| !own.is_empty()) {
        if domain
            .as_ref()
            .map_or(own.len() > 1, |domain| !all.contains(domain))
        {
            return Err(Error::usage(format!(
                "write `{flag} DOMAIN={version}`, with one of these domains: {}",
                list(all)
            )));
        }
        if !seen.insert(domain) {
            return Err(Error::usage(format!(
                "`{flag}` is given twice for one domain"
            )));
        }
    }
    Ok(())
}

pub fn assign_origins(from: &[DomainVersion], stores: &mut [Opened]) -> Result<()> {
    let is_stamped = |store: &mut Opened| store.job().store.versioning().is_none();
    // `--from` on stores that all carry their versions is for the plan to explain.
    let any_stamped = stores.iter_mut().any(is_stamped);
    let mut stores: Vec<_> = stores.iter_mut().collect();
    stores.retain_mut(|store| !any_stamped || is_stamped(store));
    let domains = stores
        .iter_mut()
        .flat_map(|store| store.job().domains())
        .collect();
    check_domains("--from", from, &domains, &domains)?;
    for store in stores {
        store.from = versions_of(&store.job().domains(), from);
    }
    Ok(())
}

pub fn versions_of(domains: &[String], given: &[DomainVersion]) -> Versions {
    let version = |domain: &String| {
        let mut given = given.iter();
        let one = given.find(|one| one.domain.as_ref().is_none_or(|name| name == domain))?;
        Some((domain.clone(), one.version.clone()))
    };
    domains.iter().filter_map(version).collect()
}

pub fn assign_targets(
    request: &Request,
    stores: &mut Vec<Opened>,
    migrator: &Migrator,
) -> Result<()> {
    let mut all = BTreeSet::new();
    let mut aimed_at = Vec::new();
    let own = stores
        .iter_mut()
        .flat_map(|store| store.job().domains())
        .collect();
    for store in stores.iter_mut() {
        let course = migrator
            .course(&store.job(), &Aim::default())
            .map_err(|error| error.in_store(&store.name))?;
        all.extend(course.routes.iter().map(|route| route.domain.name.clone()));
        let is_foreign = |domain: &&String| course.find(domain).is_none();
        if let Some(domain) = store
            .aim
            .targets
            .iter()
            .filter_map(|to| to.domain.as_ref())
            .find(is_foreign)
        {
            let remedy = suggest(domain, course.routes.iter().map(|route| &route.domain.name));
            let problem =
                format!("its `target` names `{domain}`, which it does not hold; {remedy}");
            return Err(Error::usage(problem).in_store(&store.name));
        }
        let applies = |to: &DomainVersion| {
            to.domain
                .as_ref()
                .is_none_or(|domain| course.find(domain).is_some())
        };
        aimed_at.push(request.to.iter().any(applies));
        if request.downgrade {
            store.aim = Aim {
                direction: Direction::Down,
                targets: Vec::new(),
            };
        }
        store.aim.targets.extend_from_slice(&request.to);
    }
    check_domains("--to", &request.to, &own, &all)?;
    let mut aimed_at = aimed_at.into_iter();
    stores.retain(|_| aimed_at.next() == Some(true) || !request.downgrade);
    Ok(())
}
