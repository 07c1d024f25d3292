//! Makes a store's plan.

use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, PlannedHop, StorePlan, VersionPlan};
use crate::course::{Aim, Course, Reach};
use crate::error::{Error, ErrorKind, Result};
use crate::history::Attempt;
use crate::migrator::Migrator;
use crate::progress::Progress;
use crate::resolve::Hop;
use crate::route::Route;
use crate::run::each::needs_versions;
use crate::run::{Job, Turn};
use crate::stamped::Start;
use crate::store::{Access, RecordKind};
use crate::survey::{Survey, survey};
use crate::text::Count;
use crate::version::Version;

impl Migrator {
    /// Like [`Migrator::plan`], but a refusal is part of the result and not an error.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// migrator.stamp("player", &mut players, 9)?;
    /// let status = migrator.status(&mut [Job::new("player", &mut players)])?;
    /// assert_eq!(status.stores[0].stamp, Some(9.into()));
    /// assert!(status.is_refused());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn status(&self, jobs: &mut [Job]) -> Result<Plan> {
        let plan = |job: &mut Job| {
            self.plan_store(job)
                .map_err(|error| error.in_store(&job.name))
        };
        let mut stores = jobs.iter_mut().map(plan).collect::<Result<Vec<_>>>()?;
        // A first run can commit some stores and not others. The same command finishes it.
        if stores.iter().any(|store| !store.adopted.is_empty()) {
            for (job, store) in jobs.iter_mut().zip(&mut stores) {
                if store.refusal.is_some() && self.was_adopted_as_told(job)? {
                    job.from.clear();
                    *store = plan(job)?;
                }
            }
        }
        let mut plan = Plan {
            stores,
            about: self.about(),
            ..Plan::default()
        };
        plan.judge(&self.registry, &[]);
        Ok(plan)
    }

    fn was_adopted_as_told(&self, job: &mut Job) -> Result<bool> {
        let history = self.history(job)?;
        let first = history.iter().find(|attempt| attempt.failure.is_none());
        let [origins, _] = first.map(Attempt::moves).unwrap_or_default();
        Ok(!job.from.is_empty()
            && job
                .from
                .iter()
                .all(|(domain, told)| origins.get(domain) == Some(told)))
    }

    /// Finds the versions in these stores and the chains to their targets. Refuses newer data,
    /// a gap, a missing stamp and whatever a store could not do. Compiles nothing.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// let plan = migrator.plan(&mut [Job::new("player", &mut players)])?;
    /// assert!(plan.is_pending());
    /// assert_eq!((plan.stores[0].records, &plan.stores[0].target), (1, &2.into()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn plan(&self, jobs: &mut [Job]) -> Result<Plan> {
        self.status(jobs)?.unless_refused()
    }

    fn plan_store(&self, job: &mut Job) -> Result<StorePlan> {
        let course = self.course(job, &job.aim)?;
        let mut plan = StorePlan {
            store: job.name.clone(),
            domain: job.domain.clone(),
            target: course.root().target.clone(),
            domains: (course.own().map(|route| route.domain.name.clone()))
                .filter(|_| job.listed.len() > 1)
                .collect(),
            targets: (course
                .routes
                .iter()
                .map(|route| (route.domain.name.clone(), route.target.clone())))
            .collect(),
            stamp: None,
            adopted: BTreeMap::new(),
            records: 0,
            versions: Vec::new(),
            unreadable: 0,
            pending: false,
            disk_bytes: 0,
            notes: Vec::new(),
            refusal: None,
            aim: job.aim.clone(),
            is_approved: false,
        };
        for (domain, version) in &job.from {
            let route = course
                .find(domain)
                .map_or(course.root(), |place| &course.routes[place]);
            route.domain.check_kind(version).map_err(Error::usage)?;
        }
        let mut turn = Turn::begin(self, job, Access::Read)?;
        match self.fill_in(&mut plan, &mut turn, &course) {
            Err(error) if error.is_refusal() => plan.refusal = Some(error.in_store(&plan.store)),
            other => other?,
        }
        Ok(plan)
    }

    pub(crate) fn course(&self, job: &Job, aim: &Aim) -> Result<Course> {
        let domains = job.domains();
        let domains: Vec<_> = domains.iter().map(String::as_str).collect();
        Course::new(
            &self.registry,
            &domains,
            Reach::of(job.store.versioning()),
            aim,
        )
    }

    fn fill_in(&self, plan: &mut StorePlan, turn: &mut Turn, course: &Course) -> Result<()> {
        turn.check_settings()?;
        turn.check_claim(course)?;
        let stamped = turn.store().versioning().is_none();
        // Before any refusal, so that `status` still shows it.
        let stamp = turn.store().stamp()?.filter(|_| stamped);
        plan.stamp = stamp.and_then(|stamp| stamp.versions().remove(&plan.domain));
        let start = stamped.then(|| turn.start(course)).transpose()?;
        if let Some(start) = &start {
            note_start(plan, start)?;
            if start.is_finished() {
                return Ok(());
            }
        }

        let store = &plan.store;
        self.observer().tell(Progress::Surveying { store });
        let found = survey(self, turn.store(), course)?;
        (plan.records, plan.unreadable) = (found.all.records, found.unreadable);
        let groups: Vec<_> = match &start {
            Some(start) => start
                .known()
                .map(|(route, version)| (route, version, plan.records))
                .collect(),
            None => (found.versions.iter())
                .map(|((route, version), count)| (&course.routes[*route], version, *count))
                .collect(),
        };
        plan.versions = (groups
            .iter()
            .map(|&(route, version, count)| VersionPlan::new(route, version, Some(count))))
        .collect();
        if let Some(refusal) = start
            .as_ref()
            .and_then(Start::unknown)
            .filter(|_| plan.records > 0)
        {
            return Err(refusal);
        }
        (start.iter()).try_for_each(|start| turn.check_columns_known(start))?;
        // Newer data matters more than a gap.
        let mut newer = 0;
        let mut chains: Vec<_> = groups
            .iter()
            .map(|&(route, version, _)| {
                let group = course
                    .find(&route.domain.name)
                    .map(|place| (place, version.clone()));
                (route.chain(version))
                    .map_err(|error| error.at(group.and_then(|group| found.places.get(&group))))
            })
            .collect();
        for (chain, (.., count)) in chains.iter_mut().zip(&groups).rev() {
            if let Err(error) = chain
                && let ErrorKind::Newer { .. } = error.kind()
            {
                if !turn.job.commits_each {
                    return Err(error.clone());
                }
                (*chain, newer) = (Ok(Vec::new()), newer + count);
            }
        }
        let mut hops = Vec::new();
        for (group, chain) in plan.versions.iter_mut().zip(chains) {
            let chain = chain?;
            group.chain = chain
                .iter()
                .map(|hop| self.planned(turn, hop))
                .collect::<Result<_>>()?;
            hops.extend(chain);
        }
        plan.pending = stamped || !hops.is_empty() || plan.unreadable + newer > 0;
        self.check_steps(turn, &hops)?;
        let kind = turn.store().record_kind();
        if kind == RecordKind::Fixed {
            self.check_sizes(plan, course.root())?;
        }
        if !hops.is_empty() {
            plan.disk_bytes = disk_needed(&found, kind, course.root());
            plan.notes = self.notes(plan, turn, &hops)?;
        }
        if newer > 0 {
            let values = Count(newer, "value");
            (plan.notes).push(format!(
                "What is newer than the target stays as it is: {values}."
            ));
        }
        Ok(())
    }

    /// Records that lie end to end can be found again only if each has its version's size.
    fn check_sizes(&self, plan: &StorePlan, route: &Route) -> Result<()> {
        let sizes = &route.domain.shapes.sizes;
        for group in &plan.versions {
            let chain = route.chain(&group.version)?;
            let last = chain.last().and_then(|hop| hop.steps.last());
            let declared = last.is_none_or(|&step| {
                self.registry
                    .step(step)
                    .new_size
                    .is_some_and(|size| sizes.get(&route.target) == Some(&size))
            });
            let unknown = if sizes.get(&group.version).is_none_or(|size| *size == 0) {
                &group.version
            } else if !declared {
                &route.target
            } else {
                continue;
            };
            return Err(Error::refused(format!(
                "the size of a `{}` record at version {unknown} is unknown; give its plugin a \
                 layout, or its steps `old_size` and `new_size`",
                plan.domain
            )));
        }
        Ok(())
    }

    fn notes(&self, plan: &StorePlan, turn: &mut Turn, hops: &[Hop]) -> Result<Vec<String>> {
        let mut steps = hops.iter().flat_map(|hop| &hop.steps);
        let mut notes = turn
            .store()
            .preview(steps.any(|&step| self.registry.step(step).drops))?;
        if let Some(step) = self.irreversible(turn.store().record_kind(), hops) {
            notes.push(format!(
                "The step {step} has no `undo_sql`, so the run needs `--no-rollback`."
            ));
        }
        if turn.store().versioning().is_none() && !turn.store().holds_its_stamp() {
            notes.push(
                "Stop whatever writes to it first: a stamp cannot tell an old program's \
                 records from new ones."
                    .to_owned(),
            );
        }
        if plan.unreadable > 0 {
            let records = Count(plan.unreadable, "record");
            let fate = if turn.job.commits_each {
                "leave"
            } else {
                "fail on"
            };
            notes.push(format!(
                "The run will {fate} {records} whose version cannot be read."
            ));
        }
        if turn.job.commits_each {
            notes.push(
                "It commits a few records at a time: a run that fails or is stopped keeps what it \
                 has done, and the next goes on from there."
                    .to_owned(),
            );
        }
        if !crate::run::keeping::has_place(turn.store()) {
            notes.push("It has no place for originals, so the run cannot be rolled back.".into());
        }
        notes.extend(self.rebuilt_plugins(&turn.store().history()?));
        Ok(notes)
    }

    /// Only mentioned, since some toolchains never build the same bytes twice.
    fn rebuilt_plugins(&self, history: &[Attempt]) -> Vec<String> {
        let succeeded = history.iter().filter(|attempt| attempt.failure.is_none());
        let last_used: BTreeMap<_, _> = succeeded.flat_map(|attempt| &attempt.plugins).collect();
        let names: BTreeSet<_> = self
            .registry
            .plugins
            .iter()
            .map(|p| &p.manifest.name)
            .collect();
        let rebuilt = names.into_iter().filter(|name| {
            let mut builds = (self.registry.plugins.iter()).filter(|p| p.manifest.name == **name);
            (last_used.get(name)).is_some_and(|hash| {
                !builds
                    .any(|plugin| (plugin.source.hash()).is_ok_and(|own| own.to_string() == **hash))
            })
        });
        let note = |name| {
            format!(
                "The plugin `{name}` has changed since it last ran here. Steps that have run are not run again."
            )
        };
        rebuilt.map(note).collect()
    }

    fn planned(&self, turn: &mut Turn, hop: &Hop) -> Result<PlannedHop> {
        let info = |&id| {
            let (step, mut info) = (self.registry.step(id), self.step_info(id));
            if step.picks_files() {
                info.files = turn.store().count_files(&|path| step.is_for(path))?;
            }
            Ok(info)
        };
        Ok(PlannedHop {
            from: hop.from.clone(),
            to: hop.to.clone(),
            steps: hop.steps.iter().map(info).collect::<Result<_>>()?,
        })
    }
}

/// Notes what a stamp says, before any record is counted.
fn note_start(plan: &mut StorePlan, start: &Start) -> Result<()> {
    plan.adopted.clone_from(&start.at);
    (plan.adopted).retain(|domain, _| !start.stamp.contains_key(domain));
    plan.versions = start
        .known()
        .map(|(route, version)| VersionPlan::new(route, version, None))
        .collect();
    for (route, version) in start.known() {
        let is_aimed =
            plan.domains.is_empty() || plan.aim.target(Some(&route.domain.name)).is_some();
        if route.chain(version)?.is_empty() && *version != route.target && is_aimed {
            return Err(Error::usage(format!(
                "it is at version {version}, below {}; use `upcaster migrate` to go up",
                route.target
            )));
        }
    }
    plan.targets.extend(start.ends());
    plan.target = plan
        .targets
        .get(&plan.domain)
        .unwrap_or(&plan.target)
        .clone();
    Ok(())
}

impl VersionPlan {
    fn new(route: &Route, version: &Version, records: Option<u64>) -> Self {
        Self {
            domain: route.domain.name.clone(),
            version: version.clone(),
            records,
            chain: Vec::new(),
        }
    }
}

impl Turn<'_, '_> {
    fn check_settings(&mut self) -> Result<()> {
        let stamped = self.store().versioning().is_none();
        if self.job.commits_each && (stamped || !self.store().can_commit_each()) {
            Err(needs_versions())
        } else if !stamped && !self.job.from.is_empty() {
            Err(Error::usage(
                "its records carry their own version, so `--from` does not apply; \
                 for records without the member, set `missing` in its `version`",
            ))
        } else if !stamped && self.job.listed.len() > 1 {
            Err(Error::usage(
                "its records cannot carry the versions of several `domains`; \
                 keep those in a file, with `version = { file = ..., field = ... }`",
            ))
        } else {
            Ok(())
        }
    }

    /// Refuses on a claim of newer data, before any record is opened. Returns whether the store
    /// keeps claims.
    pub(crate) fn check_claim(&mut self, course: &Course) -> Result<bool> {
        let known = course.highest_known().unwrap_or(0);
        let Some(claim) = self.store().claim(known)? else {
            return Ok(false);
        };
        match claim.generation {
            Some(needed) if needed > known => Err(Error::refused(format!(
                "{} says that the `{}` data beside it needs generation {needed}, which is newer \
                 than the highest known, {known}; update the application or its plugins",
                claim.place, self.job.domain
            ))),
            _ => Ok(true),
        }
    }
}

/// Taking results to be as large as records, where their size is not known.
fn disk_needed(found: &Survey, kind: RecordKind, route: &Route) -> u64 {
    match kind {
        RecordKind::Line => found.all.bytes + found.all.records,
        RecordKind::Fixed => (route.domain.shapes.sizes.get(&route.target))
            .map_or(found.all.bytes, |&size| {
                found.all.records.saturating_mul(size as u64)
            }),
        RecordKind::File => found.due.bytes,
        // The database's own journal, and the originals.
        RecordKind::Value => 2 * found.due.bytes,
    }
}
