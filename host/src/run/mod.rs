//! Operations that change stores: lock them all, stage, verify, and only then commit.

mod commit;
pub mod each;
mod images;
pub mod keeping;
mod legs;
pub mod log;
mod losses;
mod matcher;
mod migrate;
mod normal;
mod pass;
pub mod retention;
mod rollback;
mod snapshot;
mod stamp;
pub mod tally;
mod undo;

use std::time::Duration;

pub use self::migrate::Mode;
pub use self::pass::migrate_batch;
use crate::cancel::Cancellation;
use crate::course::{Aim, DomainVersion};
use crate::error::{Error, Result};
use crate::history::{Action, Attempt, RunId, Stamp, Versions};
use crate::migrator::Migrator;
use crate::originals::Writer;
use crate::resolve::{Direction, StepId};
use crate::stamped::Start;
use crate::store::{Access, Opening, Store};
use crate::version::Version;

/// How many runs' originals are kept, unless the job says otherwise.
pub const DEFAULT_KEEP: usize = 3;

/// One store's part in an operation.
///
/// ```
/// # use {std::fs, upcaster::*};
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let mut players = FileStore::json_lines("players.jsonl");
/// fs::write("guests.jsonl", r#"{"hp":50}"#)?;
/// let mut guests = FileStore::json_lines("guests.jsonl");
/// let jobs = &mut [
///     Job::new("player", &mut players).keep(1),
///     Job::new("player", &mut guests).named("guests").from(1).to(2),
/// ];
/// let report = migrator.run(jobs, Mode::Commit)?;
/// assert_eq!((report.counts().changed, &*report.stores[1].store), (2, "guests"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Job<'a> {
    pub(crate) name: String,
    pub(crate) domain: String,
    /// All of them, the first included, if it was given a list.
    pub(crate) listed: Vec<String>,
    pub(crate) store: &'a mut dyn Store,
    pub(crate) from: Versions,
    pub(crate) aim: Aim,
    pub(crate) keep: usize,
    pub(crate) commits_each: bool,
    /// Whether the store is a copy that is thrown away on failure, with its private folder.
    pub(crate) disposable: bool,
}

impl<'a> Job<'a> {
    /// A store whose records are of this domain.
    pub fn new(domain: &str, store: &'a mut dyn Store) -> Self {
        Self {
            name: store.name(),
            domain: domain.to_owned(),
            store,
            listed: Vec::new(),
            from: Versions::new(),
            aim: Aim::default(),
            keep: DEFAULT_KEEP,
            commits_each: false,
            disposable: false,
        }
    }

    /// A stamped store, such as a project's folder, that has a version of each of these domains.
    /// Their chains run one after another, in this order, and commit together.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let theme = br#"{ "name": "theme", "compatibility": { "migration_steps": [
    ///     { "from_version": 4, "to_version": 5, "type": "file_create",
    ///       "parameters": { "path": "theme.txt", "content": "dark" } }
    /// ] } }"#;
    /// let migrator = Migrator::builder().plugins("migrations").plugin_bytes("theme", theme).build()?;
    /// fs::create_dir("save")?;
    /// fs::write("save/ada.json", r#"{"hp":75}"#)?;
    ///
    /// let mut save = FileStore::folder("save", Selection::all());
    /// let job = Job::with_domains(&["player", "theme"], &mut save);
    /// migrator.run(&mut [job.domain_from("player", 1).domain_from("theme", 4)], Mode::Commit)?;
    /// assert_eq!(fs::read_to_string("save/ada.json")?, r#"{"health":75}"#);
    /// assert_eq!(fs::read_to_string("save/theme.txt")?, "dark");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_domains(domains: &[&str], store: &'a mut dyn Store) -> Self {
        Self {
            listed: domains.iter().map(|domain| domain.to_string()).collect(),
            ..Self::new(domains.first().unwrap_or(&""), store)
        }
    }

    pub(crate) fn domains(&self) -> Vec<String> {
        match self.listed.is_empty() {
            true => vec![self.domain.clone()],
            false => self.listed.clone(),
        }
    }

    /// What to call the store in plans, reports and errors.
    pub fn named(mut self, name: &str) -> Self {
        name.clone_into(&mut self.name);
        self
    }

    /// The version of a store that has no stamp yet. A stamp that says otherwise is refused.
    pub fn from(mut self, version: impl Into<Version>) -> Self {
        self.from.insert(self.domain.clone(), version.into());
        self
    }

    /// Like [`Job::from`], for one of several domains.
    pub fn domain_from(mut self, domain: &str, version: impl Into<Version>) -> Self {
        self.from.insert(domain.to_owned(), version.into());
        self
    }

    /// The version to reach, in place of the domain's current one. Nested domains go to the
    /// versions that they had by then, as if all came from one counter.
    pub fn to(mut self, version: impl Into<Version>) -> Self {
        let (domain, version) = (None, version.into());
        self.aim.targets.push(DomainVersion { domain, version });
        self
    }

    /// The version that one of the store's domains is to reach.
    pub fn domain_to(mut self, domain: &str, version: impl Into<Version>) -> Self {
        let (domain, version) = (Some(domain.to_owned()), version.into());
        self.aim.targets.push(DomainVersion { domain, version });
        self
    }

    /// Goes down to the targets, through down steps. Whatever has no target stays as it is.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// migrator.migrate("player", &mut players)?;
    ///
    /// migrator.run(&mut [Job::new("player", &mut players).to(1).downgrade()], Mode::Commit)?;
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn downgrade(mut self) -> Self {
        self.aim.direction = Direction::Down;
        self
    }

    /// How many of the last runs that changed data keep their originals. The default is 3.
    pub fn keep(mut self, runs: usize) -> Self {
        self.keep = runs;
        self
    }

    /// Gives up all or nothing: commits a few records at a time while the application goes on
    /// writing, and leaves failing and newer ones as they are. The records must carry their version.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// fs::create_dir("saves")?;
    /// fs::write("saves/ada.json", r#"{"v":1,"hp":75}"#)?;
    /// fs::write("saves/bob.json", r#"{"v":1}"#)?;
    /// let mut saves = FileStore::folder("saves", Selection::all()).versioned_by(Versioning::field("/v")?);
    ///
    /// let ran = migrator.run(&mut [Job::new("player", &mut saves).commit_each()], Mode::Commit);
    /// std::assert_matches!(ran.unwrap_err().kind(), ErrorKind::LeftBehind(_));
    /// assert_eq!(fs::read_to_string("saves/ada.json")?, r#"{"v":2,"health":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn commit_each(mut self) -> Self {
        self.commits_each = true;
        self
    }
}

/// A store from `begin` to `end`, and what is to be committed to it.
pub(crate) struct Turn<'j, 'a> {
    pub job: &'j mut Job<'a>,
    opening: Opening,
    /// As it stood at the beginning. Read only by [`Turn::attempt`].
    history: Vec<Attempt>,
    /// Absent if the store has nothing to commit.
    attempt: Option<Attempt>,
    stamp: Option<Stamp>,
    /// Those of a migration, in order.
    steps: Vec<StepId>,
    /// The files that a rollback of it will need.
    originals: Vec<Writer>,
}

impl<'j, 'a> Turn<'j, 'a> {
    pub fn begin(migrator: &Migrator, job: &'j mut Job<'a>, access: Access) -> Result<Self> {
        let opening = migrator.opening(job, access);
        let mut turn = Self {
            job,
            opening,
            history: Vec::new(),
            attempt: None,
            stamp: None,
            steps: Vec::new(),
            originals: Vec::new(),
        };
        turn.within(|turn| turn.job.store.begin(&turn.opening))?;
        Ok(turn)
    }

    pub fn store(&mut self) -> &mut dyn Store {
        self.job.store
    }

    /// Refuses a table of no known version whose columns depend on that, even if it is empty.
    pub fn check_columns_known(&mut self, start: &Start) -> Result<()> {
        if self.opening.has_sql_steps
            && self.store().relation().is_some()
            && start.unknown().is_some()
        {
            let store = &self.job.name;
            return Err(Error::refused(format!(
                "it has no stamp, and SQL steps change its columns, so even an empty table needs \
                 its version; say it once with `upcaster migrate {store} --from VERSION` or \
                 `upcaster stamp {store} --at VERSION`"
            )));
        }
        Ok(())
    }

    /// Names the store in any error.
    fn within<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        action(self).map_err(|error| error.in_store(&self.job.name))
    }

    /// Starts the history entry that this turn will commit.
    fn attempt(&mut self, run: &RunId, action: Action) -> Result<&mut Attempt> {
        self.history = self.job.store.history()?;
        let mut attempt = run.attempt(&self.history, action, &self.job.domain);
        attempt.scope = self.job.store.scope();
        Ok(self.attempt.insert(attempt))
    }

    /// A brief second transaction, for after the first has ended badly. It cannot be cancelled.
    fn again<T>(
        &mut self,
        access: Access,
        action: impl FnOnce(&mut dyn Store) -> Result<T>,
    ) -> Result<T> {
        let opening = Opening {
            access,
            lock_wait: self.opening.lock_wait.min(Duration::from_secs(5)),
            cancellation: Cancellation::default(),
            ..self.opening.clone()
        };
        let result = (self.store().begin(&opening)).and_then(|()| action(self.store()));
        self.end();
        result
    }

    fn end(&mut self) {
        let folder = self.job.store.private_folder();
        self.job.store.end();
        if let Some(folder) = folder.filter(|_| self.opening.access.commits()) {
            let _ = folder.hand_over();
        }
    }
}

impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        self.end();
    }
}

impl Migrator {
    pub(crate) fn opening(&self, job: &Job, access: Access) -> Opening {
        let settings = &self.registry.compiler.settings;
        let known = self.registry.domains.get(&job.domain);
        let mut edges = known.iter().flat_map(|domain| &domain.edges);
        Opening {
            access,
            domain: job.domain.clone(),
            store: job.name.clone(),
            domains: job.domains(),
            lists_domains: !job.listed.is_empty(),
            adopted: job.from.get(&job.domain).cloned(),
            commits_each: job.commits_each,
            has_sql_steps: edges.any(|edge| self.registry.step(edge.step).sql().is_some()),
            known: known.cloned(),
            lock_wait: settings.limits.lock_wait,
            cancellation: settings.cancellation.clone(),
            observer: self.observer().clone(),
        }
    }

    /// Every attempt to change the store, oldest first.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// migrator.migrate("player", &mut players)?;
    ///
    /// let history = migrator.history(&mut Job::new("player", &mut players))?;
    /// assert!(history.iter().map(|attempt| attempt.action).eq([Action::Stamp, Action::Migrate]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn history(&self, job: &mut Job) -> Result<Vec<Attempt>> {
        Turn::begin(self, job, Access::Read)?.within(|turn| turn.store().history())
    }
}
