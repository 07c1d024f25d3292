//! What a run would do, learned without changing anything.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::course::{Aim, Course, Reach};
use crate::error::{Error, ErrorKind, Result};
use crate::history::{Attempt, Stamp};
use crate::layout::{self, FieldChange, LayoutClass};
use crate::migrator::Migrator;
use crate::progress::Progress;
use crate::resolve::{Domain, Hop, StepId};
use crate::route::Route;
use crate::run::each::needs_versions;
use crate::run::{Job, Turn};
use crate::store::{Access, RecordKind};
use crate::survey::{Survey, survey};
use crate::text::Count;
use crate::version::Version;

/// The state of some stores, and what migrating them would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// Each store, whether or not it has anything to do.
    pub stores: Vec<StorePlan>,
    /// The optional stores that do not exist.
    pub absent: Vec<String>,
    /// [`Migrator::about`], for bug reports.
    pub about: String,
}

impl Plan {
    /// Whether a run would do anything.
    pub fn is_pending(&self) -> bool {
        self.stores.iter().any(|store| store.pending)
    }

    /// Fails with the first store's refusal, if there is one.
    pub fn unless_refused(self) -> Result<Self> {
        self.check_refusals().map(|()| self)
    }

    pub(crate) fn check_refusals(&self) -> Result<()> {
        let refusal = self.stores.iter().find_map(|store| store.refusal.clone());
        refusal.map_or(Ok(()), Err)
    }
}

/// The state of one store, and what migrating it would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StorePlan {
    /// The store's name.
    pub store: String,
    /// The domain of its records.
    pub domain: String,
    /// The version that they are to reach. With tags, the highest of any domain.
    pub target: Version,
    /// Its stamp, if it has one.
    pub stamp: Option<Version>,
    /// The version that it was said to be in, if it has no stamp yet.
    pub adopted: Option<Version>,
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

/// What a manifest says of one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepInfo {
    /// The domain and the versions, such as `player 1 -> 2`.
    pub step: String,
    /// The name of its plugin.
    pub plugin: String,
    /// What it does.
    pub summary: Option<String>,
    /// What its author wants known.
    pub notes: Vec<String>,
    /// What may go wrong.
    pub risks: Vec<String>,
    /// Whether it may delete records.
    pub drops: bool,
    /// The files of a folder that it is limited to.
    pub file: Option<String>,
    /// How much the layout changes, if both versions have one.
    pub layout: Option<LayoutClass>,
    /// What happens to each of its fields.
    pub fields: Vec<FieldChange>,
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

    fn steps(&self) -> impl Iterator<Item = &StepInfo> {
        let hops = self.versions.iter().flat_map(|group| &group.chain);
        hops.flat_map(|hop| &hop.steps)
    }
}

impl Migrator {
    /// Like [`Migrator::plan`], but a refusal is part of the result and not an error.
    pub fn status(&self, jobs: &mut [Job]) -> Result<Plan> {
        let plan = |job: &mut Job| {
            self.plan_store(job)
                .map_err(|error| error.in_store(&job.name))
        };
        let mut stores = jobs.iter_mut().map(plan).collect::<Result<Vec<_>>>()?;
        // A first run can commit some stores and not others. The same command finishes it.
        if stores.iter().any(|store| store.adopted.is_some()) {
            for (job, store) in jobs.iter_mut().zip(&mut stores) {
                if store.refusal.is_some() && self.was_adopted_as_told(job)? {
                    job.from = None;
                    *store = plan(job)?;
                }
            }
        }
        let absent = Vec::new();
        let about = self.about();
        Ok(Plan {
            stores,
            absent,
            about,
        })
    }

    fn was_adopted_as_told(&self, job: &mut Job) -> Result<bool> {
        let history = self.history(job)?;
        let first = history.iter().find(|attempt| attempt.failure.is_none());
        Ok(first.is_some_and(|first| job.from.is_some() && first.from == job.from.as_slice()))
    }

    /// Finds the versions in these stores and the chains to their targets. Refuses newer data,
    /// a gap, a missing stamp and whatever a store could not do. Compiles nothing.
    pub fn plan(&self, jobs: &mut [Job]) -> Result<Plan> {
        self.status(jobs)?.unless_refused()
    }

    fn plan_store(&self, job: &mut Job) -> Result<StorePlan> {
        let course = self.course(job, &job.aim)?;
        let mut plan = StorePlan {
            store: job.name.clone(),
            domain: job.domain.clone(),
            target: course.root().target.clone(),
            stamp: None,
            adopted: None,
            records: 0,
            versions: Vec::new(),
            unreadable: 0,
            pending: false,
            disk_bytes: 0,
            notes: Vec::new(),
            refusal: None,
            aim: job.aim.clone(),
        };
        (job.from
            .iter()
            .try_for_each(|version| course.root().domain.check_kind(version)))
        .map_err(Error::usage)?;
        let mut turn = Turn::begin(self, job, Access::Read)?;
        match self.fill_in(&mut plan, &mut turn, &course) {
            Err(error) if error.is_refusal() => plan.refusal = Some(error.in_store(&plan.store)),
            other => other?,
        }
        Ok(plan)
    }

    pub(crate) fn course(&self, job: &Job, aim: &Aim) -> Result<Course> {
        Course::new(
            &self.registry,
            &job.domain,
            Reach::of(job.store.versioning()),
            aim,
        )
    }

    fn fill_in(&self, plan: &mut StorePlan, turn: &mut Turn, course: &Course) -> Result<()> {
        let (root, stamped) = (course.root(), turn.store().versioning().is_none());
        let each = turn.job.commits_each;
        if each && (stamped || !turn.store().can_commit_each()) {
            return Err(needs_versions());
        }
        turn.check_claim(course)?;
        let mut version = None;
        if stamped {
            plan.stamp = turn.store().stamp()?.map(|stamp| stamp.version);
            plan.adopted = turn.job.from.clone().filter(|_| plan.stamp.is_none());
            version = turn.stamped_version(&root.domain)?;
        } else if turn.job.from.is_some() {
            return Err(Error::usage(
                "its records carry their own version, so `--from` does not apply; \
                 for records without the member, set `missing` in its `version`",
            ));
        }
        if let Some(version) = &version {
            plan.versions.push(VersionPlan::new(root, version, None));
            if root.chain(version)?.is_empty() && *version != plan.target {
                return Err(Error::usage(format!(
                    "it is at version {version}, below {}; use `upcaster migrate` to go up",
                    plan.target
                )));
            }
            if plan.stamp.as_ref() == Some(&plan.target) {
                return Ok(());
            }
        }

        let store = &plan.store;
        self.observer().tell(Progress::Surveying { store });
        let mut found = survey(self, turn.store(), course)?;
        found
            .versions
            .extend(version.map(|version| ((course.root, version), found.all.records)));
        (plan.records, plan.unreadable) = (found.all.records, found.unreadable);
        let group = |((route, version), count): (&(usize, Version), &u64)| {
            VersionPlan::new(&course.routes[*route], version, Some(*count))
        };
        plan.versions = found.versions.iter().map(group).collect();
        if stamped && plan.versions.is_empty() && found.all.records > 0 {
            return Err(ErrorKind::NoStamp.into());
        }
        let chains =
            (found.versions.keys()).map(|(route, version)| course.routes[*route].chain(version));
        let mut chains: Vec<_> = chains.collect();
        // Newer data matters more than a gap.
        let is_newer = |chain: &Result<_>| {
            chain
                .as_ref()
                .is_err_and(|error| matches!(error.kind(), ErrorKind::Newer { .. }))
        };
        let mut newer = 0;
        for (chain, count) in chains.iter_mut().zip(found.versions.values()).rev() {
            if is_newer(chain) {
                std::mem::replace(chain, Ok(Vec::new())).or_else(|error| match each {
                    true => Ok(Vec::new()),
                    false => Err(error),
                })?;
                newer += count;
            }
        }
        for (group, chain) in plan.versions.iter_mut().zip(chains) {
            group.chain = chain?.into_iter().map(|hop| self.planned(hop)).collect();
        }
        let behind = plan.versions.iter().any(|group| !group.chain.is_empty());
        plan.pending = stamped || behind || plan.unreadable + newer > 0;
        let kind = turn.store().record_kind();
        if kind == RecordKind::Fixed {
            self.check_sizes(plan, root)?;
        }
        if behind {
            plan.disk_bytes = disk_needed(&found, kind, root);
            plan.notes = self.notes(plan, turn, stamped)?;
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

    fn notes(&self, plan: &StorePlan, turn: &mut Turn, stamped: bool) -> Result<Vec<String>> {
        let mut notes = turn.store().preview(plan.steps().any(|step| step.drops))?;
        if stamped {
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
        if turn.store().private_folder().is_none() {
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
                !builds.any(|plugin| plugin.source.hash().to_hex().as_str() == *hash)
            })
        });
        let note = |name| {
            format!(
                "The plugin `{name}` has changed since it last ran here. Steps that have run are not run again."
            )
        };
        rebuilt.map(note).collect()
    }

    fn planned(&self, hop: Hop) -> PlannedHop {
        PlannedHop {
            from: hop.from,
            to: hop.to,
            steps: hop.steps.iter().map(|&id| self.step_info(id)).collect(),
        }
    }

    pub(crate) fn step_info(&self, id: StepId) -> StepInfo {
        let step = self.registry.step(id);
        StepInfo {
            step: step.label(),
            plugin: self.registry.plugins[id.plugin].manifest.name.clone(),
            summary: step.summary.clone(),
            notes: step.notes.clone(),
            risks: step.risks.clone(),
            drops: step.drops,
            file: step.file().map(str::to_owned),
            layout: (!step.changes.is_empty()).then(|| layout::class(&step.changes)),
            fields: step.changes.clone(),
        }
    }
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

    /// The version of a store whose records do not carry one: its stamp, or else what the job says.
    pub(crate) fn stamped_version(&mut self, domain: &Domain) -> Result<Option<Version>> {
        let Some(stamp) = self.store().stamp()? else {
            return Ok(self.job.from.clone());
        };
        let Stamp { version, .. } = &stamp;
        let problem = if stamp.domain != domain.name {
            format!(
                "its stamp is for the domain `{}`, not `{}`",
                stamp.domain, domain.name
            )
        } else if let Err(problem) = domain.check_kind(version) {
            format!("in its stamp, {problem}")
        } else if let Some(from) = self.job.from.as_ref().filter(|from| *from != version) {
            format!("its stamp says version {version}, not {from}; leave out `--from`")
        } else {
            self.store().check_stamp(&stamp)?;
            return Ok(Some(stamp.version));
        };
        Err(Error::refused(format!(
            "{problem}; if the stamp is wrong, correct it with `upcaster stamp`"
        )))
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
