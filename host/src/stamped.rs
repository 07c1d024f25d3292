//! Where a store starts whose records do not carry their version.

use crate::course::Course;
use crate::error::{Error, ErrorKind, Result};
use crate::history::Versions;
use crate::resolve::Hop;
use crate::route::Route;
use crate::run::Turn;
use crate::text::list;
use crate::version::Version;

pub struct Start<'c> {
    course: &'c Course,
    /// All that its stamp says.
    pub stamp: Versions,
    /// The version of each of its own domains, by the stamp or else by the job, if either knows.
    pub at: Versions,
}

impl Turn<'_, '_> {
    pub(crate) fn start<'c>(&mut self, course: &'c Course) -> Result<Start<'c>> {
        let found = self.store().stamp()?;
        let stamp = found.iter().flat_map(|stamp| stamp.versions()).collect();
        let mut start = Start {
            course,
            stamp,
            at: Versions::new(),
        };
        start.settle(&self.job.from).map_err(|problem| {
            Error::refused(format!(
                "{problem}; if the stamp is wrong, correct it with `upcaster stamp`"
            ))
        })?;
        (found.iter()).try_for_each(|stamp| self.store().check_stamp(stamp))?;
        Ok(start)
    }
}

impl<'c> Start<'c> {
    fn settle(&mut self, told: &Versions) -> Result<(), String> {
        let is_stamped = |route: &Route| self.stamp.contains_key(&route.domain.name);
        if !self.stamp.is_empty() && !self.course.own().any(is_stamped) {
            let (theirs, ours) = (list(self.stamp.keys()), &self.course.root().domain.name);
            return Err(format!(
                "its stamp is for the domain `{theirs}`, not `{ours}`"
            ));
        }
        for Route { domain, .. } in self.course.own() {
            let (stamped, told) = (self.stamp.get(&domain.name), told.get(&domain.name));
            if let Some(version) = stamped {
                (domain.check_kind(version))
                    .map_err(|problem| format!("in its stamp, {problem}"))?;
                if let Some(told) = told.filter(|told| *told != version) {
                    return Err(format!(
                        "its stamp says version {version}, not {told}; leave out `--from`"
                    ));
                }
            }
            (self.at).extend(
                stamped
                    .or(told)
                    .map(|version| (domain.name.clone(), version.clone())),
            );
        }
        Ok(())
    }

    /// The domains whose version is known, in the order that they go.
    pub fn known(&self) -> impl Iterator<Item = (&'c Route, &Version)> {
        (self.course.own()).filter_map(|route| Some((route, self.at.get(&route.domain.name)?)))
    }

    /// The refusal for a store that has records, unless all their versions are known.
    pub fn unknown(&self) -> Option<Error> {
        let names = self.course.own().map(|route| &route.domain.name);
        let names: Vec<_> = names.filter(|name| !self.at.contains_key(*name)).collect();
        let first = names.first()?;
        Some(match self.course.own().count() {
            1 => ErrorKind::NoStamp.into(),
            _ => Error::refused(format!(
                "nothing says which version it has of {}; say it once for each, \
                 as in `--from {first}=VERSION`",
                list(names.iter().map(|name| format!("`{name}`")))
            )),
        })
    }

    /// Where each of its own domains will be. On the way down, one that is already lower stays.
    pub fn ends(&self) -> Versions {
        let end = |route: &Route| {
            let at = self.at.get(&route.domain.name);
            let past = at.filter(|at| self.course.direction.order(at, &route.target).is_gt());
            let past = past.filter(|at| route.chain(at).is_ok());
            (
                route.domain.name.clone(),
                past.unwrap_or(&route.target).clone(),
            )
        };
        self.course.own().map(end).collect()
    }

    /// Whether the stamp says so already.
    pub fn is_finished(&self) -> bool {
        (self.ends().iter()).all(|(domain, end)| self.stamp.get(domain) == Some(end))
    }

    /// Every hop, one domain after another.
    pub fn chain(&self) -> Result<Vec<Hop>> {
        let chains = self.known().map(|(route, version)| route.chain(version));
        Ok(chains.collect::<Result<Vec<_>>>()?.concat())
    }
}
