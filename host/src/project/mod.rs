//! A project file, and every operation of the command line on its stores.

mod approval;
mod config;
#[cfg(feature = "sqlite")]
mod init;
mod output;
mod request;
mod stores;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use self::config::{Commit, Config};
pub use self::request::Request;
use self::request::{assign_origins, assign_targets, check_domains, versions_of};
use self::stores::{Opened, Stores};
use crate::course::{DomainVersion, Reach};
use crate::error::{Error, Result};
use crate::history::Attempt;
use crate::migrator::{Migrator, MigratorBuilder};
use crate::plan::{Plan, StorePlan};
use crate::plugin::Reading;
use crate::report::{Report, RolledBack};
use crate::run::Mode;
use crate::run::retention::Pruned;
use crate::text::suggest;

/// The plugins and stores of one `upcaster.toml`.
///
/// Wherever a method takes the names of stores, none means all.
///
/// ```
/// # use {std::fs, upcaster::*};
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// Project::open("upcaster.toml")?.migrate()?;
/// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"health":75}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Project {
    file: PathBuf,
    /// The folder that the file's paths are relative to.
    home: PathBuf,
    config: Config,
    /// Without the plugins, which history, rollback and pruning can do without.
    builder: MigratorBuilder,
    migrator: OnceLock<Result<Migrator>>,
}

/// Without its settings, which may hold a password.
impl fmt::Debug for Project {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (f.debug_struct("Project").field("file", &self.file)).finish_non_exhaustive()
    }
}

impl Project {
    /// Reads a project file. Its plugins and stores are opened when they are needed.
    pub fn open(file: impl AsRef<Path>) -> Result<Self> {
        let config = Config::read(file.as_ref())?;
        let mut builder = (config.parameters.iter()).fold(
            Migrator::builder().limits(config.limits()),
            |builder, (name, value)| builder.parameter(name, value.0.clone()),
        );
        builder.reading = Reading::Late;
        let home = file.as_ref().parent().unwrap_or(Path::new(""));
        Ok(Self {
            file: file.as_ref().to_owned(),
            home: home.trim_prefix(".").to_owned(),
            config,
            builder,
            migrator: OnceLock::new(),
        })
    }

    /// Adds to the file's settings, or overrides them.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// let stop = Cancellation::default();
    /// let project = project.configure(|builder| Ok(builder.cancellation(stop.clone())))?;
    /// stop.cancel();
    /// std::assert_matches!(project.migrate().unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn configure(
        self,
        change: impl FnOnce(MigratorBuilder) -> Result<MigratorBuilder>,
    ) -> Result<Self> {
        Ok(Self {
            builder: change(self.builder)?,
            migrator: OnceLock::new(),
            ..self
        })
    }

    /// The migrator with the project's plugins and settings.
    pub fn migrator(&self) -> Result<&Migrator> {
        let migrator = self.migrator.get_or_init(|| self.with_plugins().build());
        migrator.as_ref().map_err(Error::clone)
    }

    fn with_plugins(&self) -> MigratorBuilder {
        let paths = self.config.plugins.iter().map(|path| self.home.join(path));
        paths.fold(self.builder.clone(), MigratorBuilder::plugins)
    }

    /// Takes every store to its target, all or nothing.
    pub fn migrate(&self) -> Result<Report> {
        self.apply(&self.plan(&Request::default())?, Mode::Commit)
    }

    /// See [`Migrator::status`].
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// assert!(project.status(&Request::default())?.is_pending());
    /// project.migrate()?;
    /// assert!(!project.status(&Request::default())?.is_pending());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn status(&self, request: &Request) -> Result<Plan> {
        let mut stores = self.open_stores(&request.stores)?;
        assign_origins(&request.from, &mut stores.opened)?;
        (stores.opened.iter()).try_for_each(|store| self.check_domain_is_known(&store.name))?;
        assign_targets(request, &mut stores.opened, self.migrator()?)?;
        let mut plan = self.migrator()?.status(&mut stores.jobs())?;
        let bystanders = self.bystanders(&plan, &stores.absent)?;
        if !bystanders.is_empty() {
            plan.judge(&self.migrator()?.registry, &bystanders);
        }
        plan.absent = stores.absent;
        Ok(plan)
    }

    /// The migrator refuses such a store too, but knows nothing of the project file's keys.
    fn check_domain_is_known(&self, name: &str) -> Result<()> {
        let (store, known) = (
            &self.config.stores[name],
            &self.migrator()?.registry.domains,
        );
        let domain = store.domain(name);
        let needs_it =
            store.domains.is_empty() && Reach::of(store.versioning().as_ref()) != Reach::All;
        if !needs_it || known.is_empty() || known.contains_key(domain) {
            return Ok(());
        }
        let problem = format!(
            "no plugin has the domain `{domain}`, so set the store's `domain`, which defaults \
             to its name; {}",
            suggest(domain, known.keys())
        );
        Err(Error::refused(problem).in_store(name))
    }

    /// The stores that take no part in a plan, and whose versions a rule is about.
    fn bystanders(&self, plan: &Plan, absent: &[String]) -> Result<Vec<StorePlan>> {
        let migrator = self.migrator()?;
        let others = self.config.stores.iter().filter(|(name, config)| {
            let domains = config.domains.iter().map(String::as_str);
            plan.is_pending()
                && !absent.contains(name)
                && plan.stores.iter().all(|store| store.store != **name)
                && (domains.chain([config.domain(name)]))
                    .any(|domain| migrator.registry.has_rule_on(domain))
        });
        match others.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            names if names.is_empty() => Ok(Vec::new()),
            names => Ok(migrator
                .status(&mut self.open_stores(&names)?.jobs())?
                .stores),
        }
    }

    fn commits_each(&self, store: &str) -> bool {
        (self.config.stores.get(store)).is_some_and(|store| store.commit == Commit::Each)
    }

    /// See [`Migrator::plan`].
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        self.status(request)?.unless_refused()
    }

    /// See [`Migrator::apply`].
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// let plan = project.plan(&Request::default())?;
    /// assert_eq!(project.apply(&plan, Mode::DryRun)?.counts().changed, 1);
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn apply(&self, plan: &Plan, mode: Mode) -> Result<Report> {
        (self.migrator()?).apply(&mut self.planned_stores(plan)?.jobs(), plan, mode)
    }

    fn planned_stores(&self, plan: &Plan) -> Result<Stores> {
        let names: Vec<_> = plan
            .stores
            .iter()
            .map(|store| store.store.clone())
            .collect();
        if names.is_empty() {
            return Ok(Stores::default());
        }
        let mut stores = self.open_stores(&names)?;
        for (store, plan) in stores.opened.iter_mut().zip(&plan.stores) {
            store.from.clone_from(&plan.adopted);
            store.aim.clone_from(&plan.aim);
        }
        Ok(stores)
    }

    /// See [`Migrator::stamp`]. A store with several domains keeps the versions that are not given.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// project.stamp("players", &[2.into()])?;
    /// assert_eq!(project.status(&Request::default())?.stores[0].stamp, Some(2.into()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stamp(&self, store: &str, versions: &[DomainVersion]) -> Result<()> {
        match &mut self.open_stores(&[store.to_owned()])?.jobs()[..] {
            [job] => {
                self.check_domain_is_known(store)?;
                let domains = BTreeSet::from_iter(job.domains());
                check_domains("--at", versions, &domains, &domains)?;
                self.migrator()?
                    .stamp_job(job, versions_of(&job.domains(), versions))
            }
            _ => Err(Error::usage("it does not exist yet").in_store(store)),
        }
    }

    /// [Tests](MigratorBuilder::test) the project's plugins, and checks that every known version
    /// of its stores' domains reaches the target. It opens no store.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// let tested = project.test(false)?;
    /// assert!(!tested.tests.is_empty() && tested.failed() == 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "author")]
    pub fn test(&self, bless: bool) -> Result<crate::Tested> {
        let mut targets = crate::history::Versions::new();
        for (name, store) in &self.config.stores {
            self.check_domain_is_known(name)?;
            let own = store.domains.iter().map(String::as_str);
            let own: Vec<_> = [store.domain(name)].into_iter().chain(own).collect();
            let aim = crate::course::Aim {
                targets: store.targets(),
                ..Default::default()
            };
            let reach = Reach::of(store.versioning().as_ref());
            let course = crate::course::Course::new(&self.migrator()?.registry, &own, reach, &aim);
            let routes = course.map_err(|error| error.in_store(name))?.routes;
            targets.extend(
                routes
                    .into_iter()
                    .map(|route| (route.domain.name.clone(), route.target)),
            );
        }
        self.with_plugins()
            .test_towards(&targets, &self.home, bless)
    }

    /// Every attempt on these stores, each with its store's name, newest first.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// project.migrate()?;
    /// let (store, newest) = &project.history(&[])?[0];
    /// assert_eq!((store.as_str(), newest.action), ("players", Action::Migrate));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn history(&self, stores: &[String]) -> Result<Vec<(String, Attempt)>> {
        let migrator = self.builder.clone().build()?;
        let mut all = Vec::new();
        for mut job in self.open_stores(stores)?.jobs() {
            let history = migrator.history(&mut job)?.into_iter().rev();
            all.extend(history.map(|attempt| (job.name.clone(), attempt)));
        }
        all.sort_by(|(_, a), (_, b)| b.at.cmp(&a.at));
        Ok(all)
    }

    /// The last run among these stores that is still in effect, as the name and the history
    /// entry of each that took part.
    pub fn last_run(&self, stores: &[String]) -> Result<Vec<(String, Attempt)>> {
        let mut stores = self.open_stores(stores)?;
        let entries = self.builder.clone().build()?.last_run(&mut stores.jobs())?;
        let entries = stores.opened.into_iter().zip(entries);
        Ok(entries
            .filter_map(|(store, entry)| Some((store.name, entry?)))
            .collect())
    }

    /// Undoes what [`Project::last_run`] returned. See [`Migrator::rollback`].
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// project.migrate()?;
    /// project.rollback(&project.last_run(&[])?, false)?;
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rollback(&self, run: &[(String, Attempt)], force: bool) -> Result<Vec<RolledBack>> {
        let names: Vec<_> = run.iter().map(|(name, _)| name.clone()).collect();
        let mut stores = self.open_stores(&names)?;
        let entry =
            |store: &Opened| Some(run.iter().find(|(name, _)| *name == store.name)?.1.clone());
        let entries: Vec<_> = stores.opened.iter().map(entry).collect();
        (self.builder.clone().build()?).rollback(&mut stores.jobs(), &entries, force)
    }

    /// See [`Migrator::prune`]. Stores with nothing to delete are left out.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// project.migrate()?;
    /// assert_eq!(project.prune(&[], 0, false)?[0].runs, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prune(&self, stores: &[String], keep: usize, dry_run: bool) -> Result<Vec<Pruned>> {
        let migrator = self.builder.clone().build()?;
        let mut all = Vec::new();
        for mut job in self.open_stores(stores)?.jobs() {
            match migrator.prune(&mut job, keep, true)? {
                found if found.is_empty() => {}
                found if dry_run => all.push(found),
                _ => all.push(migrator.prune(&mut job, keep, false)?),
            }
        }
        Ok(all)
    }
}
