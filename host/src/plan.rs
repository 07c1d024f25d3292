//! What a run would do, learned without changing anything.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::history::{Attempt, Stamp};
use crate::migrator::Migrator;
use crate::progress::Progress;
use crate::resolve::{Domain, Hop, StepId};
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
}

impl Plan {
    /// Whether a run would do anything.
    pub fn is_pending(&self) -> bool {
        self.stores.iter().any(|store| store.pending)
    }

    /// Fails with the first store's refusal, if there is one.
    pub fn unless_refused(self) -> Result<Self> {
        match self.stores.iter().find_map(|store| store.refusal.clone()) {
            Some(refusal) => Err(refusal),
            None => Ok(self),
        }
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
    /// The version that they are to reach.
    pub target: Version,
    /// Its stamp, if it has one.
    pub stamp: Option<Version>,
    /// The version that it was said to be in, if it has no stamp yet.
    pub adopted: Option<Version>,
    /// The versions that its records are in, lowest first. An empty store may have none.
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
}

/// The records that are at one version.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VersionPlan {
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
}

impl StorePlan {
    /// The number of records that a run would read.
    pub fn records(&self) -> u64 {
        self.unreadable + (self.versions.iter().filter_map(|group| group.records)).sum::<u64>()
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
        Ok(Plan { stores, absent })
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
        let domain = self.registry.domain(&job.domain)?;
        let mut plan = StorePlan {
            store: job.name.clone(),
            domain: job.domain.clone(),
            target: job.to.clone().unwrap_or_else(|| domain.current.clone()),
            stamp: None,
            adopted: None,
            versions: Vec::new(),
            unreadable: 0,
            pending: false,
            disk_bytes: 0,
            notes: Vec::new(),
            refusal: None,
        };
        for version in job.from.iter().chain(&job.to) {
            domain.check_kind(version).map_err(Error::usage)?;
        }
        let mut turn = Turn::begin(self, job, Access::Read)?;
        match self.fill_in(&mut plan, &mut turn, domain) {
            Err(error) if error.is_refusal() => plan.refusal = Some(error.in_store(&plan.store)),
            other => other?,
        }
        Ok(plan)
    }

    fn fill_in(&self, plan: &mut StorePlan, turn: &mut Turn, domain: &Domain) -> Result<()> {
        let stamped = turn.store().version_field().is_none();
        let mut version = None;
        if stamped {
            plan.stamp = turn.store().stamp()?.map(|stamp| stamp.version);
            plan.adopted = turn.job.from.clone().filter(|_| plan.stamp.is_none());
            version = turn.stamped_version(domain)?;
        } else if turn.job.from.is_some() {
            return Err(Error::usage(
                "its records carry their own version, so `--from` does not apply; \
                 for records without the member, set `missing` in its `version`",
            ));
        }
        if plan.stamp.as_ref() == Some(&plan.target) {
            plan.versions
                .push(VersionPlan::new(plan.target.clone(), None));
            return Ok(());
        }

        let store = &plan.store;
        self.observer().tell(Progress::Surveying { store });
        let found = survey(self, turn.store(), domain)?;
        let counted = found
            .versions
            .iter()
            .map(|(version, extent)| (version, extent.records));
        let whole = version.iter().map(|version| (version, found.all.records));
        let group =
            |(version, records): (&Version, _)| VersionPlan::new(version.clone(), Some(records));
        plan.versions = counted.chain(whole).map(group).collect();
        plan.unreadable = found.unreadable;
        if stamped && version.is_none() && found.all.records > 0 {
            return Err(ErrorKind::NoStamp.into());
        }
        // From the highest down, since newer data matters more than a gap.
        for group in plan.versions.iter_mut().rev() {
            let chain = domain.chain(&group.version, &plan.target)?;
            group.chain = chain.into_iter().map(|hop| self.planned(hop)).collect();
        }
        let behind = plan.versions.iter().any(|group| !group.chain.is_empty());
        plan.pending = stamped || behind || plan.unreadable > 0;
        if behind {
            plan.disk_bytes = disk_needed(&found, turn.store().record_kind(), &plan.target);
            plan.notes = self.notes(plan, turn, stamped)?;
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
            notes.push(format!(
                "The run will fail on {records} whose version cannot be read."
            ));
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
        }
    }
}

impl VersionPlan {
    fn new(version: Version, records: Option<u64>) -> Self {
        Self {
            version,
            records,
            chain: Vec::new(),
        }
    }
}

impl Turn<'_, '_> {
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

/// Taking results to be as large as records.
fn disk_needed(found: &Survey, kind: RecordKind, target: &Version) -> u64 {
    let current = found.versions.get(target).map_or(0, |extent| extent.bytes);
    match kind {
        RecordKind::Line => found.all.bytes + found.all.records,
        RecordKind::File => found.all.bytes - current,
        // The database's own journal, and the originals.
        RecordKind::Value => 2 * (found.all.bytes - current),
    }
}
