//! What a run would do, learned without changing anything.

mod feasibility;
mod planner;
mod steps;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::feasibility::{BrokenRule, Infeasible};
pub use self::steps::{StepInfo, Stitching};
use crate::course::{Aim, Course};
use crate::error::{Error, ErrorKind, Result};
use crate::history::Versions;
use crate::route::Route;
use crate::version::Version;

/// The state of some stores, and what migrating them would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// Each store, whether or not it has anything to do.
    pub stores: Vec<StorePlan>,
    /// The optional stores that do not exist.
    pub absent: Vec<String>,
    /// Present if the targets together break a plugin's rules, so that a run would be refused.
    pub infeasible: Option<Infeasible>,
    /// What to know of the whole before approving.
    pub notes: Vec<String>,
    /// [`Migrator::about`](crate::Migrator::about), for bug reports.
    pub about: String,
}

impl Plan {
    /// Whether a run would do anything.
    pub fn is_pending(&self) -> bool {
        self.stores.iter().any(|store| store.pending)
    }

    /// Fails if a run would be refused.
    pub fn unless_refused(self) -> Result<Self> {
        self.check_refusals().map(|()| self)
    }

    /// Whether a run would be refused.
    pub fn is_refused(&self) -> bool {
        self.check_refusals().is_err()
    }

    pub(crate) fn check_refusals(&self) -> Result<()> {
        let refusal = self.stores.iter().find_map(|store| store.refusal.clone());
        let infeasible = || Some(ErrorKind::Infeasible(self.infeasible.clone()?).into());
        refusal.or_else(infeasible).map_or(Ok(()), Err)
    }
}

/// The state of one store, and what migrating it would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StorePlan {
    /// The store's name.
    pub store: String,
    /// The domain of its records, or the first of several.
    pub domain: String,
    /// The version that they are to reach. With tags, the highest of any domain.
    pub target: Version,
    /// If it has several domains of its own, those, in the order that they go.
    pub domains: Vec<String>,
    /// The version that each of its domains is to reach, nested ones included.
    pub targets: BTreeMap<String, Version>,
    /// Its stamp, if it has one.
    pub stamp: Option<Version>,
    /// The versions that it was said to be in, by domain, where it has no stamp yet.
    pub adopted: BTreeMap<String, Version>,
    /// How many records it has. A stamped store that is up to date is not counted.
    pub records: u64,
    /// The versions in its records, by domain and lowest first. An empty store may have none.
    pub versions: Vec<VersionPlan>,
    /// The records whose version cannot be read. A run would fail on them.
    pub unreadable: u64,
    /// Whether a run would do anything.
    pub pending: bool,
    /// Roughly how much free disk a run needs.
    pub disk_bytes: u64,
    /// What to know before approving.
    pub notes: Vec<String>,
    /// Why a run would be refused.
    pub refusal: Option<Error>,
    #[serde(skip)]
    pub(crate) aim: Aim,
    /// Whether it was read from a file, and must be carried out from just these versions.
    #[serde(skip)]
    pub(crate) is_approved: bool,
}

/// The records, or the values within them, that are at one version.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VersionPlan {
    /// Their domain.
    pub domain: String,
    /// The version.
    pub version: Version,
    /// How many there are. A stamped store that is up to date is not counted.
    pub records: Option<u64>,
    /// The hops from there to the target.
    pub chain: Vec<PlannedHop>,
}

/// The steps from one version to the next. Compatible versions need none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedHop {
    /// The version before.
    pub from: Version,
    /// The version after.
    pub to: Version,
    /// The steps, in the order that they run.
    pub steps: Vec<StepInfo>,
}

impl StorePlan {
    /// The versions that have a way to go, each with its domain's route.
    pub(crate) fn moves<'a>(
        &'a self,
        course: &'a Course,
    ) -> impl Iterator<Item = (&'a Route, &'a Version)> {
        (self.versions.iter().filter(|group| !group.chain.is_empty()))
            .filter_map(|group| Some((&course.routes[course.find(&group.domain)?], &group.version)))
    }

    /// For a stamped store, the version of each domain.
    pub(crate) fn origins(&self) -> Versions {
        (self
            .versions
            .iter()
            .map(|group| (group.domain.clone(), group.version.clone())))
        .collect()
    }
}
