//! One plugin: its manifest at once, its compiled code only when a step is due.

mod source;

use std::sync::{Arc, OnceLock};

pub use self::source::{Reading, Source, is_plugin};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{Carrier, Manifest};
use crate::progress::{Observer, Progress};
use crate::sandbox::{Program, Sandbox, Settings, Stop, binary};
use crate::text::without_mark;

/// Starts the sandbox on first need, so that having nothing to do costs nothing.
pub struct Compiler {
    pub settings: Settings,
    pub observer: Observer,
    sandbox: OnceLock<Result<Arc<Sandbox>, String>>,
}

impl Compiler {
    pub fn new(settings: Settings, observer: Observer) -> Self {
        Self {
            settings,
            observer,
            sandbox: OnceLock::new(),
        }
    }

    fn sandbox(&self) -> Result<&Arc<Sandbox>> {
        let sandbox = (self.sandbox).get_or_init(|| Sandbox::new(self.settings.clone()));
        (sandbox.as_ref())
            .map_err(|cause| Error::storage(format!("cannot start the sandbox: {cause}")))
    }
}

impl Source {
    pub fn stopped(&self, stop: Stop) -> Error {
        match stop {
            Stop::Cancelled => ErrorKind::Cancelled.into(),
            Stop::Unusable(problem) => self.error(problem.replacen('\0', "; it had printed: ", 1)),
        }
    }

    /// The program, and what its `describe` returns. A `manifest` that was appended to it is left
    /// off, so that a plugin which has just been built is not compiled a second time.
    fn compile(&self, compiler: &Compiler, manifest: &[u8]) -> Result<(Arc<Program>, String)> {
        let plugin = &self.name;
        let announce = || compiler.observer.tell(Progress::Compiling { plugin });
        let (bytes, sandbox) = (self.bytes()?, compiler.sandbox()?);
        let program = match bytes.strip_suffix(&binary::manifest_section(manifest)[..]) {
            Some(code) => sandbox.load(code, &blake3::hash(code), announce),
            None => sandbox.load(bytes, self.hash()?, announce),
        };
        let program = program.map_err(|problem| self.error(problem))?;
        let manifest = program.describe().map_err(|stop| self.stopped(stop))?;
        Ok((Arc::new(program), manifest))
    }
}

pub struct Plugin {
    pub source: Source,
    pub manifest: Manifest,
    pub manifest_text: Vec<u8>,
    program: OnceLock<Result<Arc<Program>>>,
}

impl Plugin {
    pub fn load(source: Source, compiler: &Compiler) -> Result<Self> {
        let embedded = match source.carrier() {
            Carrier::Component => {
                binary::examine(source.outline()).map_err(|problem| source.error(problem))?
            }
            Carrier::Json => Some(without_mark(source.outline())),
        };
        let cache = &compiler.settings.cache;
        let program = OnceLock::new();
        let manifest_text = match embedded {
            Some(text) => text.to_vec(),
            None => {
                let key = blake3::keyed_hash(source.hash()?.as_bytes(), b"manifest");
                match cache.get(&key) {
                    Some(text) => text,
                    None => {
                        let (compiled, text) = source.compile(compiler, b"")?;
                        program.get_or_init(|| Ok(compiled));
                        cache.put(&key, text.as_bytes());
                        text.into_bytes()
                    }
                }
            }
        };
        Ok(Self {
            manifest: Manifest::parse(&manifest_text, source.carrier())
                .map_err(|problem| source.error(problem))?,
            manifest_text,
            source,
            program,
        })
    }

    pub fn program(&self, compiler: &Compiler) -> Result<&Arc<Program>> {
        let compile = || {
            let (program, described) = self.source.compile(compiler, &self.manifest_text)?;
            let value = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
            if value(described.as_bytes()) != value(&self.manifest_text) {
                return Err(self.source.error(
                    "the manifest embedded in it differs from what `describe` returns; build it again",
                ));
            }
            Ok(program)
        };
        (self.program.get_or_init(compile).as_ref()).map_err(Error::clone)
    }
}
