//! One plugin: its manifest at once, its compiled code only when a step is due.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::{Bytes, PLUGIN_BYTES};
use crate::manifest::{Carrier, Manifest};
use crate::progress::{Observer, Progress};
use crate::sandbox::{Program, Sandbox, Settings, Stop, binary};
use crate::text::{plain_bytes, without_mark};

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

/// A plugin's bytes, under the name by which messages refer to it.
pub struct Source {
    pub name: String,
    pub bytes: Cow<'static, [u8]>,
    hash: OnceLock<blake3::Hash>,
}

impl Source {
    pub fn new(name: String, bytes: Cow<'static, [u8]>) -> Self {
        let hash = OnceLock::new();
        Self { name, bytes, hash }
    }

    /// Reads one plugin, or those directly within a folder.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let unreadable = |path: &Path, cause| {
            let path = path.display();
            Error::usage(format!("cannot read plugins from {path}: {cause}"))
        };
        let Ok(folder) = Dir::open_ambient_dir(path, ambient_authority()) else {
            let file = std::fs::File::open(path).map_err(|cause| unreadable(path, cause))?;
            return Ok(vec![Self::from_file(path, file)?]);
        };
        let entries = (folder.entries()).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
        let mut names: Vec<_> = (entries.map_err(|cause| unreadable(path, cause))?.iter())
            .map(|entry| entry.file_name())
            .filter(|name| is_plugin(name.as_ref()))
            .collect();
        names.sort();
        let read = |name| {
            let path = path.join(name);
            let file = (folder.open(name)).map_err(|cause| unreadable(&path, cause))?;
            Self::from_file(&path, file)
        };
        names.iter().map(read).collect()
    }

    fn from_file(path: &Path, file: impl Read) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let problem = match file.take(PLUGIN_BYTES as u64 + 1).read_to_end(&mut bytes) {
            Err(cause) => format!("it cannot be read: {cause}"),
            Ok(size) if size > PLUGIN_BYTES => format!("it is larger than {}", Bytes(PLUGIN_BYTES)),
            Ok(_) => return Ok(Self::new(name, bytes.into())),
        };
        Err(Error::plugin(&name, problem))
    }

    pub fn carrier(&self) -> Carrier {
        let is_object = without_mark(&self.bytes)
            .trim_ascii_start()
            .starts_with(b"{");
        let extension = |extension| has_extension(self.name.as_ref(), extension);
        match extension("json") || (is_object && !extension("wasm")) {
            true => Carrier::Json,
            false => Carrier::Component,
        }
    }

    /// A manifest has the same one however its lines end.
    pub fn hash(&self) -> &blake3::Hash {
        self.hash.get_or_init(|| match self.carrier() {
            Carrier::Component => blake3::hash(&self.bytes),
            Carrier::Json => blake3::hash(&plain_bytes(&self.bytes).collect::<Vec<_>>()),
        })
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::plugin(&self.name, problem)
    }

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
        let program = match self
            .bytes
            .strip_suffix(&binary::manifest_section(manifest)[..])
        {
            Some(code) => compiler
                .sandbox()?
                .load(code, &blake3::hash(code), announce),
            None => compiler.sandbox()?.load(&self.bytes, self.hash(), announce),
        };
        let program = program.map_err(|problem| self.error(problem))?;
        let manifest = program.describe().map_err(|stop| self.stopped(stop))?;
        Ok((Arc::new(program), manifest))
    }
}

/// Whether a file in a folder of plugins is one. Hidden files include the `._NAME` companions
/// that macOS leaves in archives.
pub fn is_plugin(path: &Path) -> bool {
    let hidden = (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !hidden && (has_extension(path, "wasm") || has_extension(path, "json"))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    (path.extension()).is_some_and(|found| found.eq_ignore_ascii_case(extension))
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
                binary::examine(&source.bytes).map_err(|problem| source.error(problem))?
            }
            Carrier::Json => Some(without_mark(&source.bytes)),
        };
        let cache = &compiler.settings.cache;
        let key = || blake3::keyed_hash(source.hash().as_bytes(), b"manifest");
        let program = OnceLock::new();
        let manifest_text = match embedded.map(<[u8]>::to_vec).or_else(|| cache.get(&key())) {
            Some(text) => text,
            None => {
                let (compiled, text) = source.compile(compiler, b"")?;
                program.get_or_init(|| Ok(compiled));
                cache.put(&key(), text.as_bytes());
                text.into_bytes()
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
