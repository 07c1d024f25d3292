//! The domains that one store's records hold, and where each is to go.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::engine::Origin;
use crate::error::{Error, Result};
use crate::locate::{Form, Versioning};
use crate::registry::Registry;
use crate::resolve::{Direction, Domain};
use crate::route::Route;
use crate::version::Version;

/// A version for one domain, written `DOMAIN=VERSION`, or just `VERSION` for a store's own.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct DomainVersion {
    /// The domain.
    pub domain: Option<String>,
    /// The version.
    pub version: Version,
}

/// A generation of a store's own domain.
impl From<u64> for DomainVersion {
    fn from(generation: u64) -> Self {
        let (domain, version) = (None, generation.into());
        Self { domain, version }
    }
}

impl FromStr for DomainVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (domain, version) = match text.rsplit_once('=') {
            Some((domain, version)) => (Some(domain.to_owned()), version.parse()?),
            None => (None, text.parse()?),
        };
        Ok(Self { domain, version })
    }
}

impl fmt::Display for DomainVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (self.domain.iter()).try_for_each(|domain| write!(f, "{domain}="))?;
        self.version.fmt(f)
    }
}

/// Which way to go, and how far. Later targets override earlier ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Aim {
    pub direction: Direction,
    pub targets: Vec<DomainVersion>,
}

impl Aim {
    /// Up to this version of the store's own domain, or else to the current one.
    pub fn up_to(version: Option<Version>) -> Self {
        let own = |version| DomainVersion {
            domain: None,
            version,
        };
        Self {
            direction: Direction::Up,
            targets: Vec::from_iter(version.map(own)),
        }
    }

    pub fn target(&self, domain: Option<&str>) -> Option<&Version> {
        let mut targets = self.targets.iter().rev();
        targets.find_map(|target| (target.domain.as_deref() == domain).then_some(&target.version))
    }
}

/// Which domains a store's records can hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Own,
    Nested,
    All,
}

impl Reach {
    pub fn of(versioning: Option<&Versioning>) -> Self {
        match versioning.map(|versioning| &*versioning.form) {
            Some(Form::Envelope { .. }) => Self::Nested,
            Some(Form::Tag(..)) => Self::All,
            _ => Self::Own,
        }
    }
}

pub(crate) struct Course {
    /// In the order of their domains' names; at least one.
    pub routes: Vec<Route>,
    own: Vec<usize>,
    /// The first of the store's own domains. With tags, where it has none, the one that goes highest.
    pub root: usize,
    pub direction: Direction,
}

impl Course {
    /// `domains` are the store's own, in the order that they go up.
    pub fn new(registry: &Registry, domains: &[&str], reach: Reach, aim: &Aim) -> Result<Self> {
        let is_own = |name: &str| reach != Reach::All && domains.contains(&name);
        let names = names(registry, domains, reach)?;
        let knows = |name: &str, version| {
            (registry.domains.get(name)).is_some_and(|domain| domain.versions().contains(version))
        };
        // A generation of a nested domain is one of the counter that they all share.
        let is_anothers = |name: &str| {
            (aim.target(None)).is_some_and(|bare| {
                !knows(name, bare) && names.iter().any(|other| knows(other, bare))
            })
        };
        let route = |name: &&str| {
            route(
                registry.domain(name)?,
                is_own(name) && !is_anothers(name),
                aim,
            )
        };
        let routes = names.iter().map(route);
        let routes = routes.collect::<Result<Vec<_>>>()?;
        let place = |name: &&str| routes.iter().position(|route| route.domain.name == *name);
        let mut own: Vec<_> = domains
            .iter()
            .filter(|name| is_own(name))
            .filter_map(place)
            .collect();
        let highest = || (0..routes.len()).max_by_key(|&place| &routes[place].target);
        let root = own.first().copied().or_else(highest);
        if aim.direction == Direction::Down {
            own.reverse();
        }
        Ok(Self {
            root: root.ok_or_else(|| registry.unknown(&domains.concat()))?,
            own,
            routes,
            direction: aim.direction,
        })
    }

    /// The store's own domains, in the order that they go.
    pub fn own(&self) -> impl Iterator<Item = &Route> {
        self.own.iter().map(|&place| &self.routes[place])
    }

    pub fn root(&self) -> &Route {
        &self.routes[self.root]
    }

    pub fn find(&self, domain: &str) -> Option<usize> {
        (self
            .routes
            .binary_search_by(|route| route.domain.name.as_str().cmp(domain)))
        .ok()
    }

    /// The highest generation that the plugins know of these domains.
    pub fn highest_known(&self) -> Option<u64> {
        (self
            .routes
            .iter()
            .filter_map(|route| route.domain.current.generation()))
        .max()
    }

    /// The highest generation that a record uses, if it uses any.
    pub fn highest_in(&self, origin: &Origin, record: &[u8]) -> Result<Option<u64>, String> {
        let mut sites = Vec::new();
        match origin {
            Origin::All(version) => return Ok(version.generation()),
            Origin::Each(versioning) => versioning.sites(record, self, &mut sites)?,
        }
        Ok(sites
            .iter()
            .filter_map(|site| site.version.generation())
            .max())
    }
}

fn names<'a>(registry: &'a Registry, own: &[&'a str], reach: Reach) -> Result<BTreeSet<&'a str>> {
    if reach == Reach::All {
        let domains = registry
            .domains
            .values()
            .filter(|domain| domain.current.is_generation());
        return Ok(domains.map(|domain| domain.name.as_str()).collect());
    }
    let (mut names, mut queue) = (BTreeSet::new(), own.to_vec());
    while let Some(name) = queue.pop() {
        if names.insert(name) && reach == Reach::Nested {
            queue.extend(
                registry
                    .domain(name)?
                    .nested
                    .iter()
                    .map(|nesting| nesting.domain.as_str()),
            );
        }
    }
    Ok(names)
}

/// A bare target is the store's own. It holds other domains to the versions that they had by
/// then, as if all came from one counter, so that migrating in stages equals migrating at once.
fn route(domain: &std::sync::Arc<Domain>, is_own: bool, aim: &Aim) -> Result<Route> {
    let (bare, current) = (aim.target(None), &domain.current);
    let named = aim.target(Some(&domain.name)).or(bare.filter(|_| is_own));
    named
        .map(|version| domain.check_kind(version))
        .transpose()
        .map_err(Error::usage)?;
    let bound = bare.filter(|bare| domain.check_kind(bare).is_ok() && *bare < current);
    let then = bound.and_then(|bound| {
        let known = domain.versions();
        let lowest = known.first().filter(|_| aim.direction == Direction::Up);
        known.range(..=bound).next_back().or(lowest).cloned()
    });
    let target = named.or(then.as_ref()).unwrap_or(current);
    let newest = match aim.direction {
        Direction::Up => named.unwrap_or(current),
        Direction::Down => domain.newest_to_go_down(),
    };
    Ok(Route::new(
        domain,
        aim.direction,
        target.clone(),
        newest.clone(),
    ))
}
