//! `dependency_version_bump`. Each format finds where the version is written, and this module
//! decides whether to replace it.

mod cargo;
mod catalog;
mod gradle;
mod maven;
mod npm;
mod script;
#[cfg(test)]
mod tests;
mod toml;
mod version;

use std::fmt::{self, Display};
use std::ops::Range;

use serde::Deserialize;

use self::version::Requirement;
use super::subject::{Applied, Edited, Subject};

/// Raises the version of a dependency in Maven, Gradle, npm and Cargo build files.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Bump {
    /// `group:artifact`, or the name of an artifact, a Gradle plugin, a package or a crate.
    #[cfg_attr(test, schemars(with = "String"))]
    dependency: Dependency,
    /// The new version. For npm and Cargo it may start with `^`, `~`, `=` or `>=`; otherwise the
    /// file's own operator stays.
    #[cfg_attr(test, schemars(with = "String"))]
    version: Requirement,
    /// Also replaces a version that is higher. A down step always does.
    #[serde(default)]
    pub allow_downgrade: bool,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Dependency {
    group: Option<String>,
    name: String,
}

impl TryFrom<String> for Dependency {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (group, name) = match text.split_once(':') {
            Some((group, name)) => (Some(group), name),
            None => (None, text.as_str()),
        };
        let fits = |c: char| c.is_alphanumeric() || "._-@/~".contains(c);
        let is_name = |part: &str| !part.is_empty() && part.chars().all(fits);
        if !is_name(name) || !group.is_none_or(is_name) {
            return Err(format!(
                "`{text}` does not name a dependency; write `group:artifact` or a name, with no \
                 version"
            ));
        }
        Ok(Self {
            group: group.map(str::to_owned),
            name: name.to_owned(),
        })
    }
}

impl Dependency {
    /// Whether this is the artifact written at `at`. Fails if a variable leaves that open.
    fn is_artifact(&self, group: &str, name: &str, at: usize) -> Result<bool, Fault> {
        let wanted_group = self.group.as_deref().unwrap_or(group);
        if (wanted_group, self.name.as_str()) == (group, name) {
            return Ok(true);
        }
        // A name that is all variable, in any group, could be anything and would stop every bump.
        let may_be = |written: &str, wanted: &str| match written.split_once('$') {
            Some((start, _)) => wanted.starts_with(start),
            None => written == wanted,
        };
        if may_be(group, wanted_group)
            && may_be(name, &self.name)
            && (!name.starts_with('$') || self.group.as_deref() == Some(group))
        {
            let cause = format!("cannot tell whether `{group}:{name}` is `{self}`; write it out");
            return Err(Fault::new(at, cause));
        }
        Ok(false)
    }

    /// A Gradle plugin goes by its id, or by its marker artifact.
    fn is_plugin(&self, id: &str) -> bool {
        match &self.group {
            Some(group) => group == id && self.name.strip_suffix(".gradle.plugin") == Some(id),
            None => self.name == id,
        }
    }

    fn is_package(&self, name: &str) -> bool {
        self.group.is_none() && self.name == name
    }
}

/// A place where the dependency's version is written.
struct Site {
    span: Range<usize>,
    /// The artifact's group, since a bare name may be in several.
    group: Option<String>,
    /// An unrelated artifact that takes its version from here too.
    shared_with: Option<String>,
}

impl Site {
    fn new(span: Range<usize>, group: Option<&str>) -> Self {
        Self {
            span,
            group: group.map(str::to_owned),
            shared_with: None,
        }
    }
}

/// Whether two groups or plugin ids are of one project, and so are released together.
fn related(a: &str, b: &str) -> bool {
    a.split('.').take(3).eq(b.split('.').take(3))
}

struct Fault {
    offset: Option<usize>,
    cause: String,
}

impl Fault {
    fn new(offset: usize, cause: impl Into<String>) -> Self {
        Self {
            offset: Some(offset),
            cause: cause.into(),
        }
    }

    /// The parser's error gives the line.
    fn syntax(format: &str, error: impl Display) -> Self {
        Self {
            offset: None,
            cause: format!("not valid {format}: {error}; correct the file"),
        }
    }

    fn explain(self, body: &[u8]) -> String {
        let Some(offset) = self.offset else {
            return self.cause;
        };
        let line = memchr::memchr_iter(b'\n', &body[..offset]).count() + 1;
        format!("line {line}: {}", self.cause)
    }
}

#[derive(Clone, Copy)]
enum Format {
    Maven,
    Gradle(script::Language),
    Catalog,
    Npm,
    Cargo,
}

impl Format {
    fn of(path: &str) -> Option<Self> {
        match path.rsplit('/').next()? {
            "pom.xml" => Some(Self::Maven),
            "package.json" => Some(Self::Npm),
            "Cargo.toml" => Some(Self::Cargo),
            name if name.ends_with(".gradle") => Some(Self::Gradle(script::Language::Groovy)),
            name if name.ends_with(".gradle.kts") => Some(Self::Gradle(script::Language::Kotlin)),
            name if name.ends_with(".versions.toml") => Some(Self::Catalog),
            _ => None,
        }
    }

    fn is_semver(self) -> bool {
        matches!(self, Self::Npm | Self::Cargo)
    }
}

/// Whether a step without `file` goes to this file. Installed and packaged copies are left out.
pub fn is_build_file(path: &str) -> bool {
    let copies = ["/node_modules/", "/target/classes/", "/target/package/"];
    Format::of(path).is_some() && {
        let rooted = format!("/{path}");
        !copies.iter().any(|folder| rooted.contains(folder))
    }
}

/// Whether a Maven or Gradle build uses something with `word` in its name. Comments do not count.
pub(super) fn build_uses(path: &str, text: &str, word: &str) -> Result<bool, String> {
    let uses = match Format::of(path) {
        Some(Format::Maven) => maven::uses(text, word),
        Some(Format::Gradle(language)) => gradle::uses(text, language, word),
        _ => Ok(false),
    };
    uses.map_err(|fault| fault.explain(text.as_bytes()))
}

impl Bump {
    pub fn apply(&self, subject: Subject, out: &mut Vec<u8>) -> Edited {
        let format = subject.path.map_or(Some(Format::Npm), Format::of).ok_or(
            "not a build file; narrow the step's `file` to pom.xml, *.gradle, *.gradle.kts, \
             *.versions.toml, package.json or Cargo.toml",
        )?;
        let body = subject.body;
        let spans = self.outdated(format, body).map_err(|e| e.explain(body))?;
        if spans.is_empty() {
            return Ok(Applied::Untouched);
        }
        let mut copied = 0;
        for span in spans {
            out.extend_from_slice(&body[copied..span.start]);
            out.extend_from_slice(self.version.as_str().as_bytes());
            copied = span.end;
        }
        out.extend_from_slice(&body[copied..]);
        Ok(Applied::Changed)
    }

    /// The spans that the new version replaces, in order.
    fn outdated(&self, format: Format, body: &[u8]) -> Result<Vec<Range<usize>>, Fault> {
        let text = str::from_utf8(body)
            .map_err(|error| Fault::new(error.valid_up_to(), "not UTF-8; save it as UTF-8"))?;
        let dependency = &self.dependency;
        let mut sites = match format {
            Format::Maven => maven::sites(text, dependency),
            Format::Gradle(language) => gradle::sites(text, language, dependency),
            Format::Catalog => catalog::sites(text, dependency),
            Format::Npm => npm::sites(text, dependency),
            Format::Cargo => cargo::sites(text, dependency),
        }?;
        sites.sort_by_key(|site| site.span.start);

        let mut groups = (sites.iter()).filter_map(|site| Some((site.group.as_ref()?, &site.span)));
        if let Some((first, _)) = groups.next()
            && let Some((other, span)) = groups.find(|(group, _)| *group != first)
        {
            let cause = format!(
                "`{dependency}` is in both `{first}` and `{other}`; write the step's `dependency` \
                 as `group:artifact`"
            );
            return Err(Fault::new(span.start, cause));
        }

        let mut spans = Vec::new();
        for site in sites {
            let replaced = self.replaced(format, text, &site);
            spans.extend(replaced.map_err(|cause| Fault::new(site.span.start, cause))?);
        }
        spans.dedup();
        Ok(spans)
    }

    fn replaced(
        &self,
        format: Format,
        text: &str,
        site: &Site,
    ) -> Result<Option<Range<usize>>, String> {
        let (dependency, new) = (&self.dependency, &self.version);
        if new.has_operator() && !format.is_semver() {
            return Err(format!(
                "Maven and Gradle cannot read `{new}`; drop the operator from the step's `version`"
            ));
        }
        let written = &text[site.span.clone()];
        let Some(old) = Requirement::parse(written) else {
            return Err(format!(
                "`{dependency}` is at `{written}`, which is not one plain version; write one there"
            ));
        };
        let kept = match new.has_operator() {
            true => 0,
            false => old.operator_len(),
        };
        let is_higher = old.compare(new, format.is_semver()).is_gt();
        if written[kept..] == *new.as_str() || is_higher && !self.allow_downgrade {
            return Ok(None);
        }
        match &site.shared_with {
            Some(other) => Err(format!(
                "`{dependency}` shares this version with `{other}`, which would change too; give \
                 each a version of its own"
            )),
            None => Ok(Some(site.span.start + kept..site.span.end)),
        }
    }
}

impl Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.group {
            Some(group) => write!(f, "{group}:{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl Display for Bump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = if self.allow_downgrade { "set" } else { "raise" };
        write!(f, "{verb} {} to {}", self.dependency, self.version)
    }
}
