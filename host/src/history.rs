//! A store's own account of itself: its stamp, and every attempt to change it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::report::{Counts, Suspect};
use crate::version::Version;

/// The format of stamps, history entries, journals and originals.
pub(crate) const FORMAT: u32 = 1;

/// The version of a store whose records do not carry their own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stamp {
    format: u32,
    /// The domain of the records.
    pub domain: String,
    /// Their version.
    pub version: Version,
    /// The further domains of a folder that has several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    others: Versions,
}

/// A version for each of some domains.
pub(crate) type Versions = BTreeMap<String, Version>;

impl Stamp {
    pub(crate) fn of(mut versions: Versions) -> Option<Self> {
        let (domain, version) = versions.pop_first()?;
        Some(Self {
            format: FORMAT,
            domain,
            version,
            others: versions,
        })
    }

    /// The version of each domain that it speaks for.
    pub fn versions(&self) -> BTreeMap<String, Version> {
        let mut versions = self.others.clone();
        versions.insert(self.domain.clone(), self.version.clone());
        versions
    }

    /// The form in which to store it.
    pub fn to_json(&self) -> String {
        encode(self)
    }

    /// Reads what [`Stamp::to_json`] gave, in this release or an earlier one.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        decode(text, "the stamp")
    }
}

/// One entry of a store's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    pub(crate) format: u32,
    /// Its place in the store's history, from 1.
    pub number: u64,
    /// The same for all stores that took part in one run.
    pub run: String,
    /// When it began, in RFC 3339.
    pub at: String,
    /// What was attempted.
    pub action: Action,
    /// Why it failed. Absent if it succeeded.
    pub failure: Option<String>,
    /// What else is known of the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// For a folder with several domains, what became of each. The next three members are then
    /// those of the first that moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<DomainMove>,
    /// The domain of the records.
    pub domain: String,
    /// The versions that the records were in.
    pub from: Vec<Version>,
    /// The versions that they were taken to. Only a rollback can have several.
    pub to: Vec<Version>,
    /// The steps that were used.
    pub steps: Vec<String>,
    /// The BLAKE3 hash of each plugin that was used, by its name.
    pub plugins: BTreeMap<String, String>,
    /// The BLAKE3 hash of the run's parameters.
    pub parameters: String,
    /// What became of the records.
    pub counts: Counts,
    /// Whether originals were kept. They may have been pruned since.
    pub reversible: bool,
    /// The store's [`scope`](crate::store::Store::scope).
    pub(crate) scope: Option<String>,
    /// The store's [`key_epoch`](crate::store::Store::key_epoch) at the end.
    pub(crate) key_epoch: Option<i64>,
    /// The ids of its SQL steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
    /// Present if it committed a few records at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) batches: Option<Batches>,
}

/// One of the domains of an [`Attempt`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DomainMove {
    /// The domain.
    pub domain: String,
    /// Its version before, if that was known.
    pub from: Option<Version>,
    /// Its version after.
    pub to: Version,
}

/// What a failure points to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The step that failed or, if a check of the whole did, those that may be at fault.
    pub suspects: Vec<Suspect>,
    /// The end of what a command printed.
    pub output: String,
}

/// How far a run has got that commits a few records at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Batches {
    pub commits: u64,
    /// How much of the file of originals those commits cover.
    pub originals_bytes: u64,
    /// Where in that file the entries of later passes begin, which may repeat a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_pass_bytes: Option<u64>,
}

/// What an [`Attempt`] set out to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Take the records to a version.
    Migrate,
    /// Say which version they are in, without touching them.
    Stamp,
    /// Undo the last migration that had not been undone.
    Rollback,
}

/// What the attempts of one run have in common.
pub(crate) struct RunId {
    id: String,
    at: String,
}

impl RunId {
    pub fn new() -> Self {
        let now = jiff::Timestamp::now();
        Self {
            id: format!("{:08x}", RandomState::new().hash_one(now) as u32),
            at: format!("{now:.6}"),
        }
    }

    /// The entry that follows `history`, as yet without details.
    pub fn attempt(&self, history: &[Attempt], action: Action, domain: &str) -> Attempt {
        Attempt {
            format: FORMAT,
            number: next_number(history),
            run: self.id.clone(),
            at: self.at.clone(),
            action,
            failure: None,
            diagnosis: None,
            domains: Vec::new(),
            domain: domain.to_owned(),
            from: Vec::new(),
            to: Vec::new(),
            steps: Vec::new(),
            plugins: BTreeMap::new(),
            parameters: String::new(),
            counts: Counts::default(),
            reversible: false,
            scope: None,
            key_epoch: None,
            sql: Vec::new(),
            batches: None,
        }
    }
}

impl Attempt {
    /// The form in which to store it.
    pub fn to_json(&self) -> String {
        encode(self)
    }

    /// Reads what [`Attempt::to_json`] gave, in this release or an earlier one.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        decode(text, "the history")
    }

    /// How the names of its files in the private folder begin. The run's id keeps them apart
    /// from those of an attempt that crashed, or of another copy of the store.
    pub(crate) fn stem(&self) -> String {
        format!("{}-{}", self.number, self.run)
    }

    /// The stems of what each of its commits left there, in order.
    pub(crate) fn commit_stems(&self) -> impl DoubleEndedIterator<Item = String> {
        let commits = self.batches.map(|batches| batches.commits);
        (1..=commits.unwrap_or(1)).map(move |commit| match commits {
            Some(_) => format!("{}-{commit}", self.stem()),
            None => self.stem(),
        })
    }

    /// Says between which versions it takes a stamped store. `order` has the store's domains.
    pub(crate) fn set_moves(&mut self, order: &[String], from: &Versions, to: &Versions) {
        let moves = order.iter().filter_map(|domain| {
            Some(DomainMove {
                from: from.get(domain).cloned(),
                to: to.get(domain)?.clone(),
                domain: domain.clone(),
            })
        });
        self.domains = moves.collect();
        let mut moved = self
            .domains
            .iter()
            .filter(|one| one.from.as_ref() != Some(&one.to));
        if let Some(DomainMove { domain, from, to }) =
            moved.next().or(self.domains.first()).cloned()
        {
            (self.domain, self.from, self.to) = (domain, Vec::from_iter(from), vec![to]);
        }
        self.domains.retain(|_| order.len() > 1);
    }

    /// For a stamped store, the version of each domain before it and after it.
    pub(crate) fn moves(&self) -> [Versions; 2] {
        let side = |own: &[Version], of_one: fn(&DomainMove) -> Option<&Version>| {
            let own = own
                .iter()
                .map(|version| (self.domain.clone(), version.clone()));
            let each = |one: &DomainMove| Some((one.domain.clone(), of_one(one)?.clone()));
            own.chain(self.domains.iter().filter_map(each)).collect()
        };
        [
            side(&self.from, |one| one.from.as_ref()),
            side(&self.to, |one| Some(&one.to)),
        ]
    }

    /// The same attempt, as one that changed nothing.
    pub(crate) fn without_effect(self) -> Self {
        Self {
            counts: Counts::default(),
            batches: None,
            ..self
        }
    }
}

pub(crate) fn next_number(history: &[Attempt]) -> u64 {
    history.last().map_or(1, |last| last.number + 1)
}

/// The migrations that are in effect, oldest first. A rollback undoes the last.
pub(crate) fn in_effect(history: &[Attempt]) -> Vec<&Attempt> {
    let mut migrations = Vec::new();
    for attempt in history.iter().filter(|attempt| attempt.failure.is_none()) {
        match attempt.action {
            Action::Migrate => migrations.push(attempt),
            Action::Rollback => drop(migrations.pop()),
            Action::Stamp => {}
        }
    }
    migrations
}

/// Only for types that JSON can always hold.
pub(crate) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Reads a JSON object that has a `format` member.
pub(crate) fn decode<T: DeserializeOwned>(text: &[u8], what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    let unreadable = |error| damaged(what, error);
    let Format { format } = serde_json::from_slice(text).map_err(unreadable)?;
    check_format(format, what)?;
    serde_json::from_slice(text).map_err(unreadable)
}

pub(crate) fn check_format(format: u32, what: &str) -> Result<()> {
    if format == FORMAT {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{what} is in format {format}, and this upcaster reads format {FORMAT}; update upcaster"
    )))
}

pub(crate) fn damaged(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "{what} is damaged ({cause}); restore it from a backup"
    ))
}
