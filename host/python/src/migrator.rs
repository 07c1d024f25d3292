//! A migrator in the caller's process. Every call releases the GIL.
//!
//! A cancelled migrator stays so, and a forked one has lost the thread that enforces its time
//! limit. Both raise [`Stale`], and the package repeats the call on a new one: steps are pure.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;
use upcaster::{Cancellation, ErrorKind, Held, MigratorBuilder, Project};

use crate::batch::{Input, Output};
use crate::settings::{Settings, WrittenOrigin, WrittenVersion, event};
use crate::{Stale, exception, from_json, os, to_json};

/// How often a long call looks for signals, and reports its progress.
const TICK: Duration = Duration::from_millis(50);

/// Wasm takes its stack from the thread's.
const STACK: usize = 4 << 20;

/// What `on_progress` raised, on its way to the call that this cancelled.
#[derive(Clone, Default)]
struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    fn keep(&self, error: PyErr) {
        if let Ok(mut first) = self.0.lock() {
            first.get_or_insert(error);
        }
    }

    fn raise(&self) -> PyResult<()> {
        let first = self.0.lock().ok().and_then(|mut first| first.take());
        first.map_or(Ok(()), Err)
    }
}

#[derive(Clone)]
struct Live {
    migrator: Arc<upcaster::Migrator>,
    cancellation: Cancellation,
    raised: Raised,
    forks: usize,
}

impl Live {
    fn is_forked(&self) -> bool {
        self.forks != os::forks()
    }

    fn call<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce() -> upcaster::Result<T> + Send,
    ) -> PyResult<T> {
        if self.is_forked() || self.cancellation.is_cancelled() {
            return Err(Stale::new_err(()));
        }
        let result = py.detach(work);
        if !self.cancellation.is_cancelled() {
            return result.map_err(exception);
        }
        self.raised.raise()?;
        result.map_err(|_| Stale::new_err(()))
    }

    /// Works on another thread, so that this one can run signal handlers and `tick`. An exception
    /// from either cancels the work.
    fn call_watched<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce() -> upcaster::Result<T> + Send,
        tick: impl Fn(Python) -> PyResult<()> + Sync,
    ) -> PyResult<T> {
        let mut interruption = None;
        let result = self.call(py, || {
            thread::scope(|scope| {
                let (working, finished) = mpsc::channel::<()>();
                let worker = thread::Builder::new().stack_size(STACK);
                let worker = worker.spawn_scoped(scope, move || {
                    let _working = working;
                    work()
                });
                let worker = worker.map_err(|cause| {
                    ErrorKind::Storage(format!("cannot start a thread: {cause}"))
                })?;
                while finished.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let ticked =
                        Python::try_attach(|py| py.check_signals().and_then(|()| tick(py)));
                    if let Some(Err(error)) = ticked {
                        self.cancellation.cancel();
                        interruption = Some(error);
                        break;
                    }
                }
                (worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        });
        interruption.map_or(result, Err)
    }
}

impl Drop for Live {
    /// Its locks may be held by threads that only the parent has.
    fn drop(&mut self) {
        if self.is_forked() {
            std::mem::forget(Arc::clone(&self.migrator));
        }
    }
}

#[pyclass(frozen, module = "upcaster._native")]
pub struct Migrator(Live);

#[pymethods]
impl Migrator {
    #[new]
    fn new(
        py: Python,
        paths: Vec<PathBuf>,
        plugins: Vec<(String, Bound<PyBytes>)>,
        settings: &str,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let cancellation = Cancellation::default();
        let mut builder = upcaster::Migrator::builder().cancellation(cancellation.clone());
        builder = paths.into_iter().fold(builder, MigratorBuilder::plugins);
        for (name, bytes) in plugins {
            builder = builder.plugin_bytes(&name, bytes.as_bytes().to_vec());
        }
        let raised = Raised::default();
        let (kept, stop) = (raised.clone(), cancellation.clone());
        builder = builder.on_progress(move |progress| {
            Python::try_attach(|py| {
                if let Some(event) = event(progress)
                    && let Err(error) = on_progress.call1(py, (event.to_string(),))
                {
                    kept.keep(error);
                    stop.cancel();
                }
            });
        });
        let migrator = py.detach(|| from_json::<Settings>(settings)?.apply(builder)?.build());
        raised.raise()?;
        Ok(Self(Live {
            migrator: Arc::new(migrator.map_err(exception)?),
            cancellation,
            raised,
            forks: os::forks(),
        }))
    }

    fn plugins(&self) -> PyResult<Vec<(&str, &[u8])>> {
        self.0.migrator.plugins().map_err(exception)
    }

    /// The plugins of a project, and its parameters and limits as JSON.
    #[staticmethod]
    fn of_project<'py>(
        py: Python<'py>,
        file: PathBuf,
        settings: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let project = py.detach(|| {
            let settings = from_json::<Settings>(settings)?;
            let project = Project::open(file)?.configure(|builder| settings.apply(builder))?;
            project.migrator()?;
            Ok(project)
        });
        let project = project.map_err(exception)?;
        let migrator = project.migrator().map_err(exception)?;
        let limits = migrator.limits();
        let limits = json!([
            limits.record_time.as_secs_f64(),
            limits.record_bytes,
            limits.memory
        ]);
        let plugins = migrator.plugins().map_err(exception)?;
        let parts = (plugins, migrator.parameters(), limits.to_string());
        Ok(parts.into_pyobject(py)?.into_any())
    }

    fn about(&self) -> String {
        self.0.migrator.about()
    }

    fn check(&self, py: Python) -> PyResult<()> {
        (self.0).call_watched(py, || self.0.migrator.check(), |_| Ok(()))
    }

    fn upcaster(
        &self,
        py: Python,
        domain: &str,
        origin: &str,
        to: &str,
        keyed: bool,
        text: bool,
    ) -> PyResult<Upcaster> {
        let upcaster = self.0.call(py, || {
            let origin = from_json::<WrittenOrigin>(origin)?.read()?;
            let to = from_json::<Option<WrittenVersion>>(to)?.map(|to| to.0);
            upcaster::Upcaster::new(Arc::clone(&self.0.migrator), domain, origin, to)
        })?;
        Ok(Upcaster {
            upcaster: upcaster.keyed(keyed).text(text),
            live: self.0.clone(),
        })
    }
}

#[pyclass(frozen, module = "upcaster._native")]
pub struct Upcaster {
    upcaster: upcaster::Upcaster<Arc<upcaster::Migrator>>,
    live: Live,
}

type Losses = Vec<(String, String)>;

#[pymethods]
impl Upcaster {
    fn target(&self) -> PyResult<String> {
        to_json(self.upcaster.target())
    }

    fn one(&self, py: Python, body: &[u8], key: &str) -> PyResult<(Vec<u8>, Losses)> {
        let record = Held {
            key,
            ..Held::new(body)
        };
        let upcast = self.live.call(py, || self.upcaster.one(record))?;
        let losses = upcast.losses.into_iter();
        let losses = losses.map(|loss| (loss.step, loss.message)).collect();
        Ok((upcast.bytes, losses))
    }

    fn all(&self, py: Python, input: Input, on_progress: Py<PyAny>) -> PyResult<Output> {
        let done = Apart::default();
        let tick =
            |py: Python| (on_progress.call1(py, (done.0.load(Ordering::Relaxed),))).map(drop);
        (self.live).call_watched(py, || input.migrate(&self.upcaster, &done.0), tick)
    }

    fn plan(&self, py: Python, input: Input) -> PyResult<String> {
        let plan = || self.upcaster.plan(input.held());
        to_json(&self.live.call_watched(py, plan, |_| Ok(()))?)
    }
}

/// A counter on a cache line of its own, since it is written for every record.
#[derive(Default)]
#[repr(align(128))]
struct Apart(AtomicUsize);
