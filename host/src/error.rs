//! The one error type.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use crate::history::Diagnosis;
use crate::plan::Infeasible;
use crate::report::{Conflicts, Report, Suspect};
use crate::text::{Count, Printable, list};
use crate::version::Version;

/// The result of anything that upcaster does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation did not happen. Its message names the cause, the place and the remedy.
///
/// ```
/// # use upcaster::*;
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let error = migrator.upcast("player", 3, b"{}").unwrap_err();
/// let ErrorKind::Newer { version, target, .. } = error.kind() else { panic!("{error}") };
/// assert_eq!((version, target), (&3.into(), &2.into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    kind: ErrorKind,
    store: Option<String>,
    /// The first record that it is about.
    place: Option<String>,
}

/// The kinds of [`Error`]. After every kind but `PartlyDone` and `LeftBehind`, no record has changed.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "details", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum ErrorKind {
    /// A setting, an argument or the project file is wrong.
    Usage(String),
    /// The file or name `plugin` is no usable plugin, or fails its sanity check.
    Plugin { plugin: String, problem: String },
    /// Two `plugins` have the same `step`.
    Duplicate { step: String, plugins: [String; 2] },
    /// The data is at a `version` above the `target`.
    Newer {
        domain: String,
        version: Version,
        target: Version,
    },
    /// No chain leads `from` a version to the `target`. Only the versions in `reachable` can be
    /// reached, and steps are missing between the two versions of `gap`.
    NoPath {
        domain: String,
        from: Version,
        target: Version,
        reachable: Vec<Version>,
        gap: [Version; 2],
    },
    /// The targets together break the plugins' `requires` or `incompatible` rules.
    Infeasible(Infeasible),
    /// The store has records, and nothing says which version they are in. Say it once, with
    /// [`Migrator::adopt`](crate::Migrator::adopt) or [`Migrator::stamp`](crate::Migrator::stamp).
    NoStamp,
    /// Triggers with these names would fire, and nothing says whether they should.
    UndecidedTriggers(Vec<String>),
    /// Records were written after the run that was to be rolled back.
    Conflicts(Conflicts),
    /// Going on could damage the store.
    Refused(String),
    /// Some records failed. The report lists them.
    RecordsFailed(Report),
    /// A run that commits a few records at a time has migrated all but those that the report
    /// lists as failed.
    LeftBehind(Report),
    /// The record given to [`Migrator::upcast`](crate::Migrator::upcast) failed.
    RecordFailed(crate::Failure),
    /// A step deleted the record given to [`Migrator::upcast`](crate::Migrator::upcast).
    Dropped,
    /// The migrated data did not pass the store's `verify` or `verify_sql`. `output` is the end
    /// of what the command printed, or the first rows that the query returned. `suspects` are
    /// the steps that needed the stitcher or, if none did, all steps.
    Verification {
        problem: String,
        output: String,
        suspects: Vec<Suspect>,
    },
    /// A step that acts on the store as a whole, the `suspect`, had a `problem`. `output` is the
    /// end of what the stitcher printed.
    StepFailed {
        suspect: Suspect,
        problem: String,
        output: String,
    },
    /// A plugin's toolchain had a `problem`, and printed this `output`.
    Build { problem: String, output: String },
    /// A file or database could not be read or written.
    Storage(String),
    /// The operation was cancelled.
    Cancelled,
    /// The stores in `committed` have changed, and then `cause` stopped the work.
    /// Running again finishes it.
    PartlyDone {
        committed: Vec<String>,
        cause: Error,
    },
}

impl Error {
    /// What went wrong, with its data.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The store that it concerns, if it concerns one.
    pub fn store(&self) -> Option<&str> {
        self.0.store.as_deref()
    }

    /// Whether upcaster declined to start, rather than failed on the way.
    pub fn is_refusal(&self) -> bool {
        use ErrorKind::*;
        matches!(
            self.kind(),
            Plugin { .. }
                | Duplicate { .. }
                | Newer { .. }
                | NoPath { .. }
                | Infeasible(_)
                | NoStamp
                | UndecidedTriggers(_)
                | Conflicts(_)
                | Refused(_)
        )
    }

    /// The steps that it points to, and what a command printed.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        let (suspects, output) = match self.kind().clone() {
            ErrorKind::Verification {
                suspects, output, ..
            } => (suspects, output),
            ErrorKind::StepFailed {
                suspect, output, ..
            } => (vec![suspect], output),
            ErrorKind::RecordsFailed(report) => {
                let first = report
                    .stores
                    .into_iter()
                    .flat_map(|store| store.failures)
                    .next()?;
                let (step, remedy) = (first.step?, first.remedy);
                (vec![Suspect { step, remedy }], String::new())
            }
            _ => return None,
        };
        Some(Diagnosis { suspects, output })
    }

    pub(crate) fn suspecting(mut self, steps: &[Suspect]) -> Self {
        if let ErrorKind::Verification { suspects, .. } = &mut self.0.kind {
            *suspects = steps.to_vec();
        }
        self
    }

    /// Whether it is only that a version cannot reach the target.
    pub(crate) fn is_out_of_reach(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::Newer { .. } | ErrorKind::NoPath { .. }
        )
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        ErrorKind::Usage(message.into()).into()
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        ErrorKind::Refused(message.into()).into()
    }

    pub(crate) fn storage(message: impl Into<String>) -> Self {
        ErrorKind::Storage(message.into()).into()
    }

    pub(crate) fn plugin(plugin: &str, problem: impl Into<String>) -> Self {
        let (plugin, problem) = (plugin.to_owned(), problem.into());
        ErrorKind::Plugin { plugin, problem }.into()
    }

    pub(crate) fn in_store(mut self, store: &str) -> Self {
        self.0.store.get_or_insert_with(|| store.to_owned());
        self
    }

    pub(crate) fn at(mut self, place: Option<&String>) -> Self {
        self.0.place = place.cloned();
        self
    }

    /// The message without the store's name. Unlike `Display`, it is not escaped for a terminal.
    pub fn message(&self) -> String {
        match &self.0.place {
            Some(place) => format!("{place}: {}", self.cause()),
            None => self.cause(),
        }
    }

    fn cause(&self) -> String {
        match self.kind() {
            ErrorKind::Usage(message)
            | ErrorKind::Refused(message)
            | ErrorKind::Storage(message) => message.clone(),
            ErrorKind::Verification {
                problem, output, ..
            } => with_last_line(problem, output),
            ErrorKind::StepFailed {
                suspect,
                problem,
                output,
            } => {
                format!("step {}: {}", suspect.step, with_last_line(problem, output))
            }
            ErrorKind::Build { problem, .. } => problem.clone(),
            ErrorKind::Plugin { plugin, problem } => format!("plugin {plugin}: {problem}"),
            ErrorKind::Duplicate {
                step,
                plugins: [first, second],
            } => format!("the step {step} is in both {first} and {second}; remove one of them"),
            ErrorKind::Newer {
                domain,
                version,
                target,
            } => format!(
                "`{domain}` data is at version {version}, which is newer than the target, \
                 {target}; update the application or its plugins, or aim for a later target"
            ),
            ErrorKind::NoPath {
                domain,
                from,
                target,
                reachable,
                gap: [before, after],
            } => {
                let other = match reachable.as_slice() {
                    [] => String::new(),
                    versions => format!(", or aim for a version within reach: {}", list(versions)),
                };
                format!(
                    "no steps take `{domain}` from version {from} to {target}: there is a gap \
                     from {before} to {after}; add a plugin with that step{other}"
                )
            }
            ErrorKind::Infeasible(infeasible) => {
                let remedy = match infeasible.flags().next() {
                    Some(flags) => format!("the nearest that would work is `{flags}`"),
                    None => {
                        "no other that can be reached would work either, so add the missing steps"
                            .into()
                    }
                };
                let broken: Vec<_> = infeasible
                    .broken
                    .iter()
                    .map(|rule| rule.to_string())
                    .collect();
                format!(
                    "the set of targets is refused: {}; {remedy}",
                    broken.join("; ")
                )
            }
            ErrorKind::NoStamp => {
                "it has records but no stamp; say once which version they are in".to_owned()
            }
            ErrorKind::UndecidedTriggers(names) => {
                let quoted = |name: &String| serde_json::Value::from(name.as_str());
                format!(
                    "writing would set off {}: {}. One that feeds a search index must \"fire\"; \
                     one that records the time of an edit should \"skip\". Decide each in the \
                     store's settings: triggers = {{ {} }}",
                    Count(names.len() as u64, "trigger"),
                    list(names),
                    list(
                        names
                            .iter()
                            .map(|name| format!("{} = \"fire\"", quoted(name)))
                    )
                )
            }
            ErrorKind::Conflicts(conflicts) => format!(
                "{} changed after the run: {conflicts}. Rolling back would destroy that; \
                 `--force` saves those records first",
                Count(conflicts.count, "record")
            ),
            ErrorKind::RecordsFailed(report) | ErrorKind::LeftBehind(report) => {
                let failed = report.stores.iter().map(|store| store.counts.failed).sum();
                let first = report
                    .stores
                    .iter()
                    .find_map(|store| store.failures.first());
                let first = first.map(|first| format!("; the first is {first}"));
                let first = first.unwrap_or_default();
                let rest = match self.kind() {
                    ErrorKind::LeftBehind(_) => ", and the rest are migrated",
                    _ => "",
                };
                format!("{} failed{rest}{first}", Count(failed, "record"))
            }
            ErrorKind::RecordFailed(failure) => failure.to_string(),
            ErrorKind::Dropped => "a step dropped the record".to_owned(),
            ErrorKind::Cancelled => "cancelled".to_owned(),
            ErrorKind::PartlyDone { committed, cause } => format!(
                "partly done: committing began for {}, and then: {cause}. Run again to finish",
                list(committed)
            ),
        }
    }
}

fn with_last_line(problem: &str, output: &str) -> String {
    match output.lines().last() {
        Some(line) => format!("{problem}: {line}"),
        None => problem.to_owned(),
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Inner {
            kind,
            store: None,
            place: None,
        }))
    }
}

/// One line, safe to print: text from records and plugins is escaped.
impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(store) = self.store() {
            write!(f, "store `{}`: ", Printable(store))?;
        }
        write!(f, "{}", Printable(self.message()))
    }
}

impl std::error::Error for Error {}

/// An object with `kind`, `details`, `store` and `message`.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Written<'a> {
            message: String,
            store: Option<&'a str>,
            #[serde(flatten)]
            kind: &'a ErrorKind,
        }
        let written = Written {
            message: self.message(),
            store: self.store(),
            kind: self.kind(),
        };
        written.serialize(serializer)
    }
}

/// Turns a failed file or database operation into an [`ErrorKind::Storage`].
pub(crate) trait Cannot<T> {
    /// `action` completes "cannot ...".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> Cannot<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| {
            let remedy = remedy(&cause);
            Error::storage(format!("cannot {action}: {cause}{remedy}"))
        })
    }
}

fn remedy(cause: &(dyn std::error::Error + 'static)) -> &'static str {
    use std::io::ErrorKind::*;
    match cause.downcast_ref().map(std::io::Error::kind) {
        Some(StorageFull | QuotaExceeded) => "; free some space and run again",
        Some(PermissionDenied) => "; run as a user who may, or correct the permissions",
        Some(ReadOnlyFilesystem) => "; migrate a copy in a place that can be written",
        _ => "",
    }
}
