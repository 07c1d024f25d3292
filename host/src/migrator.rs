//! The library's front door: a set of plugins, and the settings that they run under.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::Serialize;
use serde_json::Value;

use crate::batch::{Batch, FULL_RECORDS, Outcomes};
use crate::cancel::Cancellation;
use crate::course::{Aim, Course, Reach};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::history::encode;
use crate::limits::Limits;
use crate::manifest::Carrier;
use crate::pipeline::Pipeline;
use crate::plan::StepInfo;
use crate::plugin::{Compiler, Plugin, Reading, Source};
use crate::progress::{Observer, Progress};
use crate::registry::Registry;
use crate::report::Report;
use crate::resolve::StepId;
use crate::route::Runners;
use crate::run::{Job, Mode};
use crate::sandbox::binary::CONTRACT;
use crate::sandbox::{Cache, Isolation, Settings};
use crate::sanity;
use crate::store::Store;
use crate::version::Version;

/// An engine that has taken more than this at once is not kept for the next call.
const MOST_IDLE_BYTES: usize = 16 << 20;

/// More threads than this only use up address space.
const MOST_JOBS: usize = 256;

/// Migrates records with a set of plugins. It is `Send + Sync`, and meant to be shared.
pub struct Migrator {
    pub(crate) registry: Arc<Registry>,
    /// To the current versions: for each domain alone and with those nested in it, and for tags.
    courses: BTreeMap<String, [OnceLock<Result<Course>>; 2]>,
    tagged: OnceLock<Result<Course>>,
    jobs: Option<NonZero<usize>>,
    pub(crate) notes: Vec<String>,
    /// Warm instances and buffers, for whichever thread comes next.
    idle: Mutex<Vec<Bench>>,
}

type Bench = Box<(Engine, Batch, Outcomes)>;

/// The plugins and settings of a [`Migrator`].
///
/// ```
/// # use upcaster::*;
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let migrator = Migrator::builder()
///     .plugins("migrations")
///     .parameter("tenant", "eu")
///     .jobs(2.try_into()?)
///     .cache(Some("cache".into()))
///     .build()?;
/// assert_eq!(*migrator.upcast("player", 1, br#"{"hp":75}"#)?, *br#"{"health":75}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct MigratorBuilder {
    paths: Vec<PathBuf>,
    embedded: Vec<(String, Cow<'static, [u8]>)>,
    parameters: BTreeMap<String, Value>,
    notes: Vec<String>,
    limits: Limits,
    jobs: Option<NonZero<usize>>,
    cache: Option<PathBuf>,
    always_fresh: bool,
    cancellation: Cancellation,
    pub(crate) observer: Observer,
    pub(crate) reading: Reading,
}

/// What a plugin is and does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PluginInfo {
    /// Its file, or the name that it was given under.
    pub source: String,
    /// The name in its manifest.
    pub name: String,
    /// The version in its manifest.
    pub version: Option<String>,
    /// Its size.
    pub bytes: usize,
    /// Its BLAKE3 hash.
    pub hash: String,
    /// How its records are kept apart. A `.json` plugin has no code to run.
    pub sandbox: Option<Isolation>,
    /// The WASI interfaces that it imports, such as `wasi:io/poll@0.2.6`, sorted.
    pub imports: Vec<String>,
    /// The domains that it speaks of, each with its default target.
    pub domains: BTreeMap<String, Version>,
    /// For each domain, the versions that its steps lead through, as paths that cover every hop.
    pub graph: BTreeMap<String, Vec<Vec<String>>>,
    /// Its steps, in the manifest's order.
    pub steps: Vec<StepInfo>,
}

impl fmt::Debug for Migrator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (f.debug_struct("Migrator")
            .field("domains", &self.courses.keys()))
        .finish_non_exhaustive()
    }
}

/// Without the parameters, which may be secret.
impl fmt::Debug for MigratorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (f.debug_struct("MigratorBuilder")
            .field("plugins", &self.paths))
        .finish_non_exhaustive()
    }
}

impl MigratorBuilder {
    /// Adds a `.wasm` component or a `.json` manifest, or all of those in a folder.
    pub fn plugins(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Adds a plugin from memory. Messages call it by `name`.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// // Or `include_bytes!("note.wasm")`.
    /// let plugin = br#"{ "name": "note", "compatibility": { "migration_steps": [
    ///     { "from_version": 1, "to_version": 2, "type": "json_patch",
    ///       "parameters": { "patch": [{ "op": "remove", "path": "/draft" }] } }
    /// ] } }"#;
    /// let migrator = Migrator::builder().plugin_bytes("notes", plugin).build()?;
    /// assert_eq!(*migrator.upcast("note", 1, br#"{"draft":true}"#)?, *b"{}");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn plugin_bytes(mut self, name: &str, bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        self.embedded.push((name.to_owned(), bytes.into()));
        self
    }

    /// Sets one of the parameters that every plugin's `prepare` receives.
    pub fn parameter(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.parameters.insert(name.to_owned(), value.into());
        self
    }

    /// Sets a parameter as a command line does. `NAME=TEXT` gives a string, unless the parameter
    /// already has a value of another type; `NAME:=JSON` gives any value.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let builder = Migrator::builder().parameter("retries", 3);
    /// assert!(builder.clone().parameter_assignment("retries=5").is_ok());
    /// assert!(builder.parameter_assignment("retries=many").is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn parameter_assignment(self, assignment: &str) -> Result<Self> {
        let wrong = |problem| Error::usage(format!("the parameter `{assignment}` {problem}"));
        let (name, text) = (assignment
            .split_once('=')
            .filter(|(name, _)| !name.is_empty()))
        .ok_or_else(|| wrong("must be written NAME=TEXT or NAME:=JSON"))?;
        let parsed = serde_json::from_str::<Value>(text).ok();
        let (name, value) = match (name.strip_suffix(':'), self.parameters.get(name)) {
            (Some(name), _) => (name, parsed.ok_or_else(|| wrong("is not JSON after `:=`"))?),
            (None, None | Some(Value::String(_))) => (name, text.into()),
            (None, Some(before)) => {
                let alike =
                    |new: &Value| std::mem::discriminant(new) == std::mem::discriminant(before);
                let unlike = || wrong("is not of the type that the project file gives it");
                (name, parsed.filter(alike).ok_or_else(unlike)?)
            }
        };
        Ok(self.parameter(name, value))
    }

    /// Adds a note to each task that a store's stitcher command gets.
    pub fn note(mut self, note: &str) -> Self {
        self.notes.push(note.to_owned());
        self
    }

    /// Sets the limits on each record.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let limits = Limits { record_bytes: 1024, ..Limits::default() };
    /// let migrator = Migrator::builder().plugins("migrations").limits(limits).build()?;
    /// let error = migrator.upcast("player", 1, &[b'7'; 1025]).unwrap_err();
    /// std::assert_matches!(error.kind(), ErrorKind::RecordFailed(f) if f.kind == FailureKind::Size);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets how many threads run steps. The default is one for each core.
    pub fn jobs(mut self, threads: NonZero<usize>) -> Self {
        self.jobs = Some(threads);
        self
    }

    /// Sets where compiled plugins are kept, or that they are not. The default is the folder in
    /// `UPCASTER_CACHE_DIR`, or else `upcaster` in the user's cache folder. One that cannot be
    /// written is still read.
    pub fn cache(mut self, folder: Option<PathBuf>) -> Self {
        self.cache = folder;
        self
    }

    /// Gives every record a new instance, in place of rewinding one. The results are the same.
    pub fn fresh_instances(mut self, always: bool) -> Self {
        self.always_fresh = always;
        self
    }

    /// Sets the means of stopping it.
    pub fn cancellation(mut self, cancellation: Cancellation) -> Self {
        self.cancellation = cancellation;
        self
    }

    /// Sets a function to call as work goes on.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let show = move |event: Progress| {
    ///     if let Progress::Records { done, total, .. } = event {
    ///         let _ = sender.send(format!("{done} of {total}"));
    ///     }
    /// };
    /// let migrator = Migrator::builder().plugins("migrations").on_progress(show).build()?;
    /// migrator.migrate("player", &mut FileStore::json_lines("players.jsonl"))?;
    /// assert_eq!(receiver.try_iter().last().unwrap(), "1 of 1");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.observer = Observer(Some(Arc::new(callback)));
        self
    }

    /// Reads the plugins' manifests, and refuses bad and duplicate ones.
    ///
    /// A plugin is compiled here only if its manifest is neither embedded in it nor cached.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let error = Migrator::builder().plugin_bytes("empty", b"{}").build().unwrap_err();
    /// std::assert_matches!(error.kind(), ErrorKind::Plugin { plugin, .. } if plugin == "empty");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build(self) -> Result<Migrator> {
        self.limits.validate()?;
        let mut sources = Vec::new();
        for path in &self.paths {
            sources.extend(Source::read(path, self.reading)?);
        }
        sources.extend((self.embedded.into_iter()).map(|(name, bytes)| Source::new(name, bytes)));
        let settings = Settings {
            limits: self.limits,
            parameters: encode(&self.parameters),
            cancellation: self.cancellation,
            cache: Cache::new(self.cache),
            always_fresh: self.always_fresh,
        };
        let registry = Registry::new(sources, Compiler::new(settings, self.observer))?;
        Ok(Migrator {
            courses: (registry.domains.keys())
                .map(|name| (name.clone(), Default::default()))
                .collect(),
            tagged: OnceLock::new(),
            registry: Arc::new(registry),
            jobs: self.jobs,
            notes: self.notes,
            idle: Mutex::default(),
        })
    }
}

impl Migrator {
    /// Starts with no plugins and the default settings.
    pub fn builder() -> MigratorBuilder {
        MigratorBuilder {
            paths: Vec::new(),
            reading: Reading::Early,
            embedded: Vec::new(),
            parameters: BTreeMap::new(),
            notes: Vec::new(),
            limits: Limits::default(),
            jobs: None,
            cache: Cache::default_folder(),
            always_fresh: false,
            cancellation: Cancellation::default(),
            observer: Observer::default(),
        }
    }

    /// Takes a store to the domain's current version, all or nothing. An empty store is stamped.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// assert_eq!(migrator.migrate("player", &mut players)?.counts().changed, 1);
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"health":75}"#);
    ///
    /// // At the next start-up there is nothing to do.
    /// assert!(migrator.migrate("player", &mut players)?.stores.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn migrate(&self, domain: &str, store: &mut dyn Store) -> Result<Report> {
        self.run(&mut [Job::new(domain, store)], Mode::Commit)
    }

    /// Like [`Migrator::migrate`], for a store that has records at version `from` and no stamp yet.
    /// A stamp that says otherwise is refused, so call it only on [`NoStamp`](crate::ErrorKind::NoStamp).
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// // Written before the application used upcaster, and so at version 1.
    /// fs::write("old.jsonl", r#"{"hp":75}"#)?;
    /// let mut old = FileStore::json_lines("old.jsonl");
    /// let report = match migrator.migrate("player", &mut old) {
    ///     Err(error) if matches!(error.kind(), ErrorKind::NoStamp) => {
    ///         migrator.adopt("player", &mut old, 1)?
    ///     }
    ///     other => other?,
    /// };
    /// assert_eq!(report.counts().changed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn adopt(
        &self,
        domain: &str,
        store: &mut dyn Store,
        from: impl Into<Version>,
    ) -> Result<Report> {
        self.run(&mut [Job::new(domain, store).from(from)], Mode::Commit)
    }

    /// Makes a [plan](Migrator::plan) for several stores and [applies](Migrator::apply) it.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let mut players = FileStore::json_lines("players.jsonl");
    /// let jobs = &mut [Job::new("player", &mut players)];
    /// let report = migrator.run(jobs, Mode::DryRun)?;
    /// assert_eq!(report.counts().changed, 1);
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(&self, jobs: &mut [Job], mode: Mode) -> Result<Report> {
        let plan = self.plan(jobs)?;
        self.apply(jobs, &plan, mode)
    }

    /// Compiles every plugin, and runs every step on its examples.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// migrator.check()?;
    ///
    /// let plugin = fs::read_to_string("migrations/player.json")?;
    /// let wrong = plugin.replace(r#""health": 1"#, r#""health": 2"#).into_bytes();
    /// assert!(Migrator::builder().plugin_bytes("wrong", wrong).build()?.check().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check(&self) -> Result<()> {
        let mut runners = Runners::new(&self.registry);
        for (place, plugin) in self.registry.plugins.iter().enumerate() {
            self.isolation(plugin)?;
            (self.steps_of(place)).try_for_each(|step| sanity::check(step, &mut runners))?;
        }
        Ok(())
    }

    /// Compiles a plugin, if it has code.
    fn isolation(&self, plugin: &Plugin) -> Result<Option<Isolation>> {
        let program = (plugin.source.carrier() == Carrier::Component)
            .then(|| plugin.program(&self.registry.compiler));
        Ok(program
            .transpose()?
            .map(|program| program.isolation.clone()))
    }

    /// Describes every plugin. This compiles them.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let plugins = migrator.inspect()?;
    /// assert_eq!(plugins[0].domains["player"], 2.into());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn inspect(&self) -> Result<Vec<PluginInfo>> {
        let registry = &self.registry;
        let describe = |(place, plugin): (usize, &Plugin)| {
            let manifest = &plugin.manifest;
            let names =
                (manifest.domains.keys()).chain(manifest.steps().iter().map(|step| &step.domain));
            let current =
                |name: &String| Some((name.clone(), registry.domains.get(name)?.current.clone()));
            Ok(PluginInfo {
                source: plugin.source.name.clone(),
                name: manifest.name.clone(),
                version: manifest.version.clone(),
                bytes: plugin.source.bytes()?.len(),
                hash: plugin.source.hash()?.to_string(),
                sandbox: self.isolation(plugin)?,
                imports: crate::sandbox::binary::imports(plugin.source.outline()),
                domains: names.filter_map(current).collect(),
                graph: manifest.graph(),
                steps: self
                    .steps_of(place)
                    .map(|step| self.step_info(step))
                    .collect(),
            })
        };
        registry.plugins.iter().enumerate().map(describe).collect()
    }

    pub(crate) fn steps_of(&self, plugin: usize) -> impl Iterator<Item = StepId> {
        let steps = self.registry.plugins[plugin].manifest.steps().len();
        (0..steps).map(move |index| StepId { plugin, index })
    }

    /// One labelled line for bug reports: upcaster's version, the contract's, and the highest
    /// generation that the plugins know.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// assert!(migrator.about().ends_with("highest known generation 2"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn about(&self) -> String {
        let highest = self.registry.highest_generation();
        format!(
            "upcaster {}, plugin contract {}, highest known generation {}",
            env!("CARGO_PKG_VERSION"),
            CONTRACT.rsplit('@').next().unwrap_or(CONTRACT),
            highest.map_or("none".to_owned(), |highest| highest.to_string())
        )
    }

    /// Each plugin's name and bytes, as [`plugin_bytes`](MigratorBuilder::plugin_bytes)
    /// takes them. With its parameters and limits, they make the same migrator on another machine.
    pub fn plugins(&self) -> Result<Vec<(&str, &[u8])>> {
        let sources = self.registry.plugins.iter().map(|plugin| &plugin.source);
        (sources.map(|source| Ok((&*source.name, source.bytes()?)))).collect()
    }

    /// The parameters, as a JSON object.
    pub fn parameters(&self) -> &str {
        &self.registry.compiler.settings.parameters
    }

    /// The limits on each record.
    pub fn limits(&self) -> Limits {
        self.registry.compiler.settings.limits
    }

    pub(crate) fn current_course(&self, domain: &str, reach: Reach) -> Result<&Course> {
        let course = match (reach, self.courses.get(domain)) {
            (Reach::All, _) => &self.tagged,
            (_, Some(courses)) => &courses[usize::from(reach == Reach::Nested)],
            (_, None) => return Err(self.registry.unknown(domain)),
        };
        let course =
            course.get_or_init(|| Course::new(&self.registry, &[domain], reach, &Aim::default()));
        course.as_ref().map_err(Error::clone)
    }

    pub(crate) fn parameters_hash(&self) -> String {
        blake3::hash(self.registry.compiler.settings.parameters.as_bytes()).to_string()
    }

    pub(crate) fn observer(&self) -> &Observer {
        &self.registry.compiler.observer
    }

    pub(crate) fn pipeline(&self) -> Pipeline<'_> {
        let settings = &self.registry.compiler.settings;
        let threads = self
            .jobs
            .or_else(|| std::thread::available_parallelism().ok());
        Pipeline {
            threads: threads.map_or(1, NonZero::get).min(MOST_JOBS),
            record_bytes: settings.limits.record_bytes,
            cancellation: &settings.cancellation,
        }
    }

    pub(crate) fn with_engine<T>(
        &self,
        work: impl FnOnce(&mut Engine, &mut Batch, &mut Outcomes) -> T,
    ) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let warm = idle().pop();
        let mut bench = warm.unwrap_or_else(|| {
            let record_bytes = self.registry.compiler.settings.limits.record_bytes;
            let batch = Batch::new(FULL_RECORDS, record_bytes);
            Box::new((Engine::new(&self.registry), batch, Outcomes::default()))
        });
        let (engine, batch, outcomes) = &mut *bench;
        let result = work(engine, batch, outcomes);
        // An application should not go on paying for one large record.
        if batch.bytes.capacity() <= MOST_IDLE_BYTES {
            idle().push(bench);
        }
        result
    }
}
