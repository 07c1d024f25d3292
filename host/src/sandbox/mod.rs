//! Runs plugins so that no record can affect another. Knows bytes, not versions or stores.

pub mod binary;
mod cache;
mod call;
mod fresh;
mod guard;
mod guest;
mod rewind;
mod rewrite;
mod wasi;

use std::hash::{Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};
use wasmtime::{Config, Engine, ProfilingStrategy};

pub use self::cache::Cache;
pub use self::call::{Calls, Fault, Outcome, Reply, Stop, append};
use self::guard::{Clock, Guard};
use self::rewind::Rewinder;
use self::rewrite::Unsupported;
use self::rewrite::layout::{BEGIN_EXPORT, MARKS_EXPORT, RUN_EXPORT};
use crate::cancel::Cancellation;
use crate::limits::Limits;

/// How a plugin's records are kept apart. Both ways give the same results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "path", rename_all = "snake_case")]
pub enum Isolation {
    /// One instance serves many records, and each record's writes are undone.
    Rewind,
    /// Each record gets a new instance, which is much slower.
    Fresh {
        /// Why the plugin is not rewound.
        reason: String,
    },
}

/// What every plugin of a migrator runs under.
#[derive(Clone)]
pub struct Settings {
    pub limits: Limits,
    /// A JSON object.
    pub parameters: String,
    pub cancellation: Cancellation,
    pub cache: Cache,
    pub always_fresh: bool,
}

pub struct Sandbox {
    engine: Engine,
    clock: Clock,
    limits: Limits,
    parameters: String,
    cancellation: Cancellation,
    cache: Cache,
    always_fresh: bool,
}

impl Sandbox {
    pub fn new(settings: Settings) -> Result<Arc<Self>, String> {
        // The compiler's threads are shared by a process, and a forked one would wait for them for ever.
        static HAS_THE_THREADS: LazyLock<u32> = LazyLock::new(std::process::id);
        let mut config = Config::new();
        config
            .parallel_compilation(*HAS_THE_THREADS == std::process::id())
            .epoch_interruption(true)
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .wasm_wide_arithmetic(true)
            // The rewriter hints that cards are dirty already, which moves marking out of line.
            .wasm_branch_hinting(true)
            .wasm_backtrace_max_frames(None);
        if std::env::var_os("UPCASTER_PERF_MAP").is_some() {
            config.profiler(ProfilingStrategy::PerfMap);
        }
        let engine = Engine::new(&config).map_err(|error| format!("{error:#}"))?;
        Ok(Arc::new(Self {
            clock: Clock::start(engine.clone()).map_err(|error| error.to_string())?,
            engine,
            limits: settings.limits,
            parameters: settings.parameters,
            cancellation: settings.cancellation,
            cache: settings.cache,
            always_fresh: settings.always_fresh,
        }))
    }

    /// Compiles a component whose bytes have this hash, or takes it from the cache.
    /// `on_miss` is called before any compiling.
    pub fn load(
        self: &Arc<Self>,
        bytes: &[u8],
        hash: &blake3::Hash,
        on_miss: impl FnOnce(),
    ) -> Result<Program, String> {
        let key = self.cache_key(hash);
        let (component, isolation) = match self.cached(&key) {
            Some(found) => found,
            None => {
                on_miss();
                let (component, isolation) = self.compile(bytes)?;
                self.save(&key, &component, &isolation);
                (component, isolation)
            }
        };
        self.link(&component, isolation)
    }

    fn link(
        self: &Arc<Self>,
        component: &Component,
        isolation: Isolation,
    ) -> Result<Program, String> {
        Ok(Program {
            exports: Exports::of(component, &isolation)?,
            linked: wasi::linker(component)
                .and_then(|linker| linker.instantiate_pre(component))
                .map_err(|error| format!("{error:#}"))?,
            isolation,
            sandbox: Arc::clone(self),
        })
    }

    fn compile(self: &Arc<Self>, bytes: &[u8]) -> Result<(Component, Isolation), String> {
        let as_it_is = |reason: String| {
            let component = Component::from_binary(&self.engine, bytes)
                .map_err(|error| format!("it cannot be compiled: {error:#}"))?;
            Ok((component, Isolation::Fresh { reason }))
        };
        if self.always_fresh {
            return as_it_is("the fresh path was asked for".into());
        }
        let rewritten = match rewrite::rewrite(bytes) {
            Ok(rewritten) => rewritten,
            Err(Unsupported(reason)) => return as_it_is(reason),
        };
        // Such a runtime tends to taint every record, which costs more than never rewinding.
        if !binary::imports(bytes).is_empty() {
            let (component, isolation) = as_it_is("its runtime calls WASI".into())?;
            let program = self.link(&component, isolation)?;
            if matches!(guest::Guest::calls_wasi_unasked(&program), Ok(true)) {
                return Ok((component, program.isolation));
            }
        }
        match Component::from_binary(&self.engine, &rewritten) {
            Ok(component) => Ok((component, Isolation::Rewind)),
            Err(error) => as_it_is(format!("it does not compile once rewritten: {error:#}")),
        }
    }

    fn cache_key(&self, plugin: &blake3::Hash) -> blake3::Hash {
        let mut host = xxhash_rust::xxh3::Xxh3::new();
        self.engine.precompile_compatibility_hash().hash(&mut host);
        (rewrite::REVISION, self.always_fresh).hash(&mut host);
        blake3::keyed_hash(plugin.as_bytes(), &host.finish().to_le_bytes())
    }

    /// An entry is the compiled code, a line break, and the isolation as JSON.
    fn save(&self, key: &blake3::Hash, component: &Component, isolation: &Isolation) {
        if let Ok(mut entry) = component.serialize() {
            entry.push(b'\n');
            if serde_json::to_writer(&mut entry, isolation).is_ok() {
                self.cache.put(key, &entry);
            }
        }
    }

    #[allow(unsafe_code)]
    fn cached(&self, key: &blake3::Hash) -> Option<(Component, Isolation)> {
        let entry = self.cache.get(key)?;
        let (code, isolation) = entry.split_at(memchr::memrchr(b'\n', &entry)?);
        // SAFETY: `save` wrote these bytes. The cache returns only entries that no other user
        // could have written and whose checksum holds.
        let component = unsafe { Component::deserialize(&self.engine, code) }.ok()?;
        Some((component, serde_json::from_slice(isolation).ok()?))
    }
}

/// A compiled plugin.
pub struct Program {
    sandbox: Arc<Sandbox>,
    linked: InstancePre<Guard>,
    exports: Exports,
    pub isolation: Isolation,
}

impl Program {
    pub fn describe(&self) -> Result<String, Stop> {
        guest::Guest::describe(self)
    }
}

struct Exports {
    describe: ComponentExportIndex,
    prepare: ComponentExportIndex,
    migrate: ComponentExportIndex,
    crash_note: Option<ComponentExportIndex>,
    driver: Option<DriverExports>,
}

#[derive(Clone, Copy)]
struct DriverExports {
    begin: ComponentExportIndex,
    run: ComponentExportIndex,
    marks: ComponentExportIndex,
}

impl Exports {
    fn of(component: &Component, isolation: &Isolation) -> Result<Self, String> {
        let find = |within: Option<&ComponentExportIndex>, name: &str| {
            component.get_export_index(within, name).ok_or_else(|| {
                format!("it does not export `{name}`; build it against the current plugin.wit")
            })
        };
        let contract = find(None, binary::CONTRACT)?;
        Ok(Self {
            describe: find(Some(&contract), "describe")?,
            prepare: find(Some(&contract), "prepare")?,
            migrate: find(Some(&contract), "migrate")?,
            crash_note: find(None, "crash-note").ok(),
            driver: match isolation {
                Isolation::Rewind => Some(DriverExports {
                    begin: find(None, BEGIN_EXPORT)?,
                    run: find(None, RUN_EXPORT)?,
                    marks: find(None, MARKS_EXPORT)?,
                }),
                Isolation::Fresh { .. } => None,
            },
        })
    }
}

/// Receives the result of each call, in order, and can stop the rest.
trait Listener: FnMut(usize, Result<Reply<'_>, Fault>) -> ControlFlow<()> {}

impl<F: FnMut(usize, Result<Reply<'_>, Fault>) -> ControlFlow<()>> Listener for F {}

/// One thread's means of calling a program.
pub struct Runner {
    program: Arc<Program>,
    rewinder: Rewinder,
}

impl Runner {
    pub fn new(program: Arc<Program>) -> Self {
        let rewinder = Rewinder::default();
        Self { program, rewinder }
    }

    /// Finds out whether the plugin starts and accepts the parameters.
    pub fn start(&mut self) -> Result<(), Stop> {
        match self.program.exports.driver {
            Some(driver) => self.rewinder.start(&self.program, driver),
            None => guest::Guest::prepared(&self.program).map(drop),
        }
    }

    pub fn run(
        &mut self,
        step: u32,
        calls: &Calls,
        listener: impl FnMut(usize, Result<Reply<'_>, Fault>) -> ControlFlow<()>,
    ) -> Result<(), Stop> {
        let program = &self.program;
        // A guest hears of it only at a tick, which a short call never meets.
        if program.sandbox.cancellation.is_cancelled() {
            return Err(Stop::Cancelled);
        }
        match program.exports.driver {
            Some(driver) => self.rewinder.run(program, driver, step, calls, listener),
            None => fresh::run(program, step, calls, listener),
        }
    }
}
