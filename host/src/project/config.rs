//! The project file, as it is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::StampFile;
use crate::course::DomainVersion;
use crate::error::{Error, Result};
use crate::limits::{Bytes, Limits};
use crate::locate::Versioning;
use crate::manifest::one_or_many;
use crate::text::with_suggestion;
use crate::version::{NumberOrText, Version};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "one_or_many")]
    pub plugins: Vec<String>,
    pub keep: Option<usize>,
    #[serde(default)]
    pub parameters: BTreeMap<String, Parameter>,
    #[serde(default)]
    limits: WrittenLimits,
    #[serde(default)]
    pub stores: BTreeMap<String, StoreConfig>,
    /// The same, uninterpreted.
    #[serde(skip)]
    pub written_stores: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLimits {
    record_seconds: Option<Seconds>,
    record_bytes: Option<Size>,
    memory: Option<Size>,
    lock_wait_seconds: Option<Seconds>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreConfig {
    domain: Option<String>,
    #[serde(default)]
    pub domains: Vec<String>,
    target: Option<Target>,
    version: Option<Located>,
    #[serde(default)]
    pub optional: bool,
    pub keep: Option<usize>,
    #[serde(default)]
    pub commit: Commit,

    sqlite: Option<PathBuf>,
    redb: Option<PathBuf>,
    postgres: Option<String>,
    postgres_env: Option<String>,
    table: Option<String>,
    column: Option<String>,
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub triggers: Option<BTreeMap<String, crate::TriggerChoice>>,
    #[cfg(not(any(feature = "postgres", feature = "sqlite")))]
    triggers: Option<de::IgnoredAny>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub verify_sql: Vec<String>,

    jsonl: Option<PathBuf>,
    fixed: Option<PathBuf>,
    folder: Option<PathBuf>,
    pub min_generation: Option<WrittenClaims>,
    include: Option<Patterns>,
    exclude: Option<Patterns>,
    #[serde(default)]
    pub verify: Vec<String>,
    #[serde(default)]
    pub stitcher: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Commit {
    #[default]
    All,
    Each,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a version such as 3 or \"1.4.0\", or a table of them by domain"
)]
enum Target {
    Own(Version),
    ByDomain(BTreeMap<String, Version>),
}

#[derive(Deserialize)]
struct Patterns(#[serde(deserialize_with = "one_or_many")] Vec<String>);

/// Where a store's records are, with its path as written.
pub enum Place<'a> {
    Sqlite {
        file: &'a Path,
        table: &'a str,
        column: Option<&'a str>,
    },
    Redb {
        file: &'a Path,
        table: &'a str,
    },
    Postgres {
        url: Url<'a>,
        table: &'a str,
        column: Option<&'a str>,
    },
    JsonLines(&'a Path),
    Fixed(&'a Path),
    Folder(&'a Path, crate::Selection),
}

#[derive(Clone, Copy)]
pub enum Url<'a> {
    Written(&'a str),
    InVariable(&'a str),
}

impl Url<'_> {
    pub fn read(self) -> Result<String> {
        match self {
            Self::Written(url) => Ok(url.to_owned()),
            Self::InVariable(name) => {
                let url = std::env::var(name).ok().filter(|url| !url.is_empty());
                url.ok_or_else(|| {
                    Error::usage(format!(
                        "the environment variable `{name}` is not set; set it to the database's URL"
                    ))
                })
            }
        }
    }
}

impl Place<'_> {
    /// Nothing, for a server.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Sqlite { file: path, .. }
            | Self::Redb { file: path, .. }
            | Self::JsonLines(path)
            | Self::Fixed(path)
            | Self::Folder(path, _) => Some(path),
            Self::Postgres { .. } => None,
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let text = std::fs::read_to_string(path).map_err(|cause| {
            let remedy = match cause.kind() {
                std::io::ErrorKind::NotFound => {
                    "; write one with `upcaster init`, or name it with `--config`"
                }
                std::io::ErrorKind::InvalidData => "; save it as UTF-8",
                _ => "",
            };
            Error::usage(format!(
                "cannot read the project file {shown}: {cause}{remedy}"
            ))
        })?;
        let wrong = |error: toml::de::Error, remedy: &str| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or("").matches('\n').count() + 1;
            let problem = with_suggestion(error.message().trim_end());
            Error::usage(format!("{shown}, line {line}: {problem}{remedy}"))
        };
        let mut written = text.parse::<toml::Table>().map_err(|error| {
            let sides = (error.span()).and_then(|span| text.split_at_checked(span.start));
            let (before, after) = sides.unwrap_or_default();
            let mut near = before
                .chars()
                .last()
                .into_iter()
                .chain(after.chars().next());
            wrong(error, &near.find_map(look_alike).unwrap_or_default())
        })?;
        let mut config: Self = toml::from_str(&text).map_err(|error| wrong(error, ""))?;
        config.written_stores = (written.remove("stores"))
            .and_then(|stores| stores.try_into().ok())
            .unwrap_or_default();
        let in_file = |error: Error| Error::usage(format!("{shown}: {error}"));
        config.limits().validate().map_err(in_file)?;
        for (name, store) in &config.stores {
            store
                .place(name)
                .map_err(|error| in_file(error.in_store(name)))?;
        }
        Ok(config)
    }

    pub fn limits(&self) -> Limits {
        let (written, default) = (&self.limits, Limits::default());
        let seconds = |value: &Option<Seconds>| value.as_ref().map(|seconds| seconds.0);
        let size = |value: &Option<Size>| value.as_ref().map(|size| size.0);
        Limits {
            record_time: seconds(&written.record_seconds).unwrap_or(default.record_time),
            record_bytes: size(&written.record_bytes).unwrap_or(default.record_bytes),
            memory: size(&written.memory).unwrap_or(default.memory),
            lock_wait: seconds(&written.lock_wait_seconds).unwrap_or(default.lock_wait),
        }
    }
}

/// Text that is pasted from a web page or a word processor has these.
fn look_alike(found: char) -> Option<String> {
    let meant = match found {
        '‘' | '’' | '“' | '”' | '„' => "quote",
        _ if found.is_whitespace() && !found.is_ascii() => "space",
        _ => return None,
    };
    let code = u32::from(found);
    Some(format!(
        "; U+{code:04X} there only looks like a {meant}, so type a plain one"
    ))
}

impl StoreConfig {
    /// Its domain, or the first of them. The default is the store's name.
    pub fn domain<'a>(&'a self, name: &'a str) -> &'a str {
        (self.domain.as_ref().or(self.domains.first())).map_or(name, String::as_str)
    }

    pub fn targets(&self) -> Vec<DomainVersion> {
        let target = |domain: Option<&String>, version: &Version| DomainVersion {
            domain: domain.cloned(),
            version: version.clone(),
        };
        match &self.target {
            None => Vec::new(),
            Some(Target::Own(version)) => vec![target(None, version)],
            Some(Target::ByDomain(all)) => all
                .iter()
                .map(|(domain, version)| target(Some(domain), version))
                .collect(),
        }
    }

    pub fn versioning(&self) -> Option<Versioning> {
        match &self.version {
            Some(Located::Records(versioning)) => Some(versioning.clone()),
            _ => None,
        }
    }

    pub fn stamp_file(&self) -> Option<StampFile> {
        match &self.version {
            Some(Located::File(file)) => Some(file.clone()),
            _ => None,
        }
    }

    fn check_domains(&self) -> Result<()> {
        let domains = &self.domains;
        let problem = if self.domain.is_some() && !domains.is_empty() {
            "give `domain` or `domains`, and not both"
        } else if domains.iter().collect::<BTreeSet<_>>().len() < domains.len() {
            "a name is in `domains` twice; remove one"
        } else if domains.len() > 1 && matches!(self.target, Some(Target::Own(_))) {
            "with several `domains`, write `target = { DOMAIN = VERSION }`"
        } else {
            return Ok(());
        };
        Err(Error::usage(problem))
    }

    fn selection(&self) -> Result<crate::Selection> {
        let all = ["**".to_owned()];
        let include = self.include.as_ref().map_or(&all[..], |given| &given.0);
        let exclude = self.exclude.as_ref().map_or(&[][..], |given| &given.0);
        crate::Selection::new(include, exclude)
    }

    /// The table defaults to the store's name.
    pub fn place<'a>(&'a self, name: &'a str) -> Result<Place<'a>> {
        let table = self.table.as_deref().unwrap_or(name);
        let column = self.column.as_deref();
        let server = |url| Place::Postgres { url, table, column };
        let folder =
            (self.folder.as_deref()).map(|folder| Ok(Place::Folder(folder, self.selection()?)));
        let places = [
            (
                "sqlite",
                (self.sqlite.as_deref()).map(|file| Place::Sqlite {
                    file,
                    table,
                    column,
                }),
            ),
            (
                "postgres",
                self.postgres.as_deref().map(Url::Written).map(server),
            ),
            (
                "postgres",
                self.postgres_env
                    .as_deref()
                    .map(Url::InVariable)
                    .map(server),
            ),
            (
                "redb",
                (self.redb.as_deref()).map(|file| Place::Redb { file, table }),
            ),
            ("jsonl", self.jsonl.as_deref().map(Place::JsonLines)),
            ("fixed", self.fixed.as_deref().map(Place::Fixed)),
            ("folder", Option::<Result<_>>::transpose(folder)?),
        ];
        let mut given = places
            .into_iter()
            .filter_map(|(kind, place)| Some((kind, place?)));
        let (Some((kind, place)), None) = (given.next(), given.next()) else {
            return Err(Error::usage(
                "give exactly one of `sqlite`, `postgres`, `postgres_env`, `redb`, `jsonl`, \
                 `fixed` and `folder`",
            ));
        };
        // A later message would show it, password and all.
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if place
            .path()
            .is_some_and(|path| path.to_string_lossy().contains("://"))
            || self
                .postgres_env
                .as_deref()
                .is_some_and(|name| !is_name(name))
        {
            return Err(Error::usage(
                "a URL goes in `postgres`, and the bare name of a variable in `postgres_env`",
            ));
        }
        self.check_domains()?;
        let keys: [(_, _, &[&str]); _] = [
            ("domains", !self.domains.is_empty(), &["folder"]),
            ("stitcher", !self.stitcher.is_empty(), &["folder"]),
            ("version.file", self.stamp_file().is_some(), &["folder"]),
            ("min_generation", self.min_generation.is_some(), &["folder"]),
            (
                "table",
                self.table.is_some(),
                &["sqlite", "postgres", "redb"],
            ),
            ("column", self.column.is_some(), &["sqlite", "postgres"]),
            ("triggers", self.triggers.is_some(), &["sqlite", "postgres"]),
            (
                "verify_sql",
                !self.verify_sql.is_empty(),
                &["sqlite", "postgres"],
            ),
            ("include", self.include.is_some(), &["folder"]),
            ("exclude", self.exclude.is_some(), &["folder"]),
            (
                "verify",
                !self.verify.is_empty(),
                &["jsonl", "fixed", "folder"],
            ),
        ];
        match keys
            .iter()
            .find(|(_, given, kinds)| *given && !kinds.contains(&kind))
        {
            Some((key, ..)) => Err(Error::usage(format!(
                "`{key}` does not go with `{kind}`; remove it"
            ))),
            None => Ok(place),
        }
    }
}

/// A store's `version` key.
enum Located {
    Records(Versioning),
    File(StampFile),
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let written = WrittenVersion::deserialize(reader)?;
        if let Some(file) = &written.file {
            return match &written {
                WrittenVersion {
                    field: Some(field),
                    column: None,
                    envelope: None,
                    tag: None,
                    header: None,
                    missing: None,
                    ..
                } => StampFile::new(file, field)
                    .map(Self::File)
                    .map_err(de::Error::custom),
                _ => Err(de::Error::custom(
                    "`file` goes with `field`, and with nothing else",
                )),
            };
        }
        let forms = [
            (written.field.as_deref()).map(Versioning::field),
            (written.column.as_deref()).map(|name| Ok(Versioning::column(name))),
            (written.envelope.as_ref()).map(|e| Versioning::envelope(&e.version, &e.value)),
            (written.tag.as_deref()).map(Versioning::tag),
            (written.header.as_ref())
                .map(|header| Versioning::header(header.offset, &header.integer)),
        ];
        let mut forms = forms.into_iter().flatten();
        let (Some(versioning), None) = (forms.next(), forms.next()) else {
            return Err(de::Error::custom(
                "give exactly one of `field`, `column`, `envelope`, `tag` and `header`",
            ));
        };
        if written.missing.is_some() && written.field.is_none() && written.column.is_none() {
            return Err(de::Error::custom(
                "`missing` goes only with `field` or `column`",
            ));
        }
        let versioning = versioning.map_err(de::Error::custom)?;
        Ok(Self::Records(
            written
                .missing
                .into_iter()
                .fold(versioning, Versioning::missing),
        ))
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "where each record holds its version, such as { field = \"/version\" }"
)]
struct WrittenVersion {
    file: Option<String>,
    field: Option<String>,
    column: Option<String>,
    envelope: Option<WrittenEnvelope>,
    tag: Option<String>,
    header: Option<WrittenHeader>,
    missing: Option<Version>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenEnvelope {
    version: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenHeader {
    offset: usize,
    #[serde(rename = "type")]
    integer: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenClaims {
    pub file: String,
    pub field: String,
}

struct Seconds(Duration);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let seconds = f64::deserialize(reader).ok();
        let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        (duration.map(Self))
            .ok_or_else(|| de::Error::custom("expected a number of seconds, such as 10"))
    }
}

struct Size(usize);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        Ok(Self(match NumberOrText::deserialize(reader)? {
            NumberOrText::Number(bytes) => usize::try_from(bytes).unwrap_or(usize::MAX),
            NumberOrText::Text(text) => text.parse::<Bytes>().map_err(de::Error::custom)?.0,
        }))
    }
}

/// A TOML value as JSON. Dates and times become strings.
pub struct Parameter(pub Value);

impl<'de> Deserialize<'de> for Parameter {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let value = to_json(toml::Value::deserialize(reader)?);
        (value.map(Self))
            .ok_or_else(|| de::Error::custom("parameters are JSON, which has no nan or inf"))
    }
}

fn to_json(value: toml::Value) -> Option<Value> {
    Some(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => serde_json::Number::from_f64(number)?.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Option<_>>()?,
        toml::Value::Table(table) => {
            let members = table
                .into_iter()
                .map(|(name, value)| Some((name, to_json(value)?)));
            Value::Object(members.collect::<Option<_>>()?)
        }
    })
}
