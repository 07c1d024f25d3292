//! The stamp and history of a file store, and the check that the files still agree with them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::journal::{Entry, Journal, Site};
use super::mark::Mark;
use super::walk::Selection;
use crate::error::{Cannot, Error, Result};
use crate::history::{Action, Attempt, FORMAT, Stamp, decode, encode, in_effect};
use crate::os;
use crate::store::private::found;
use crate::version::Version;

pub const LEDGER: &str = "ledger.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    pub stamp: Option<Stamp>,
    /// The files of a folder that the stamp speaks for.
    pub selection: Option<Selection>,
    pub history: Vec<Attempt>,
    /// The stems of runs whose hashes a later `stamp` went against.
    pub overruled: BTreeSet<String>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            format: FORMAT,
            stamp: None,
            selection: None,
            history: Vec::new(),
            overruled: BTreeSet::new(),
        }
    }
}

impl Ledger {
    pub fn read(private: &Dir, shown: &Path) -> Result<Self> {
        let shown = shown.join(LEDGER).display().to_string();
        match found(private.read(LEDGER)).cannot(format_args!("read {shown}"))? {
            Some(text) => decode(&text, &shown),
            None => Ok(Self::default()),
        }
    }

    pub fn write(&self, pending: &Dir) -> io::Result<()> {
        let mut file = os::create_private_file(pending, LEDGER)?;
        file.write_all(encode(self).as_bytes())?;
        file.sync_all()
    }

    /// Refuses a stamp that is for other files than the store now selects, or for other content.
    pub fn check(&self, site: Site, stamp: &Stamp, selection: Option<&Selection>) -> Result<()> {
        let remedy = "say which version the files are in with `upcaster stamp`";
        if let (Some(then), Some(now)) = (&self.selection, selection)
            && then != now
        {
            return Err(Error::refused(format!(
                "its stamp is for the files with {then}, and it now has {now}; \
                 change that back, or {remedy}"
            )));
        }
        match self
            .contradictions(site, stamp, selection.is_none())?
            .pop_first()
        {
            Some((file, Suspicion { stamp, version, .. })) => Err(Error::refused(format!(
                "its stamp says version {stamp}, but {} holds what it held at version {version}, \
                 as if restored without the stamp; {remedy}",
                file.display()
            ))),
            None => Ok(()),
        }
    }

    /// The files that are, byte for byte, what they were at a version other than the stamp's, as
    /// happens when files are restored from a backup or from version control without the stamp.
    pub fn contradictions(
        &self,
        site: Site,
        stamp: &Stamp,
        may_grow: bool,
    ) -> Result<BTreeMap<PathBuf, Suspicion>> {
        let in_effect = in_effect(&self.history);
        let mut suspects = BTreeMap::<PathBuf, Suspicion>::new();
        let versions = stamp.versions();
        for migration in &self.history {
            let (Some(stamp), Action::Migrate, None, [from], [to]) = (
                versions.get(&migration.domain),
                migration.action,
                &migration.failure,
                &migration.from[..],
                &migration.to[..],
            ) else {
                continue;
            };
            let (run, passed) = (
                migration.stem(),
                if from < to { stamp >= to } else { stamp <= to },
            );
            // A run that was undone may have been wrong to change a file.
            if self.overruled.contains(&run) || (passed && !in_effect.contains(&migration)) {
                continue;
            }
            let journal = Journal::finished(site.private, &run)?;
            for Entry { path, old, new } in journal.into_iter().flat_map(|journal| journal.files) {
                let has = |side: &Option<Mark>| match side {
                    Some(mark) => (mark.describes(site.root, &path, may_grow))
                        .map(|found| found.then_some(mark.size))
                        .cannot(format_args!("read {}", path.display())),
                    None => Ok(None),
                };
                let (wrong, right, version) = if passed {
                    (old, new, from)
                } else {
                    (new, old, to)
                };
                let wrong = has(&wrong)?;
                if wrong.is_none() && !suspects.contains_key(&path) {
                    continue;
                }
                // One side can be the beginning of the other. The longer match counts.
                match has(&right)? {
                    right if wrong > right => {
                        let earlier = suspects.remove(&path).map(|earlier| earlier.runs);
                        let runs = [earlier.unwrap_or_default(), vec![run.clone()]].concat();
                        let version = version.clone();
                        suspects.insert(
                            path,
                            Suspicion {
                                stamp: stamp.clone(),
                                version,
                                runs,
                            },
                        );
                    }
                    Some(_) if passed || stamp == from => drop(suspects.remove(&path)),
                    _ => {}
                }
            }
        }
        Ok(suspects)
    }
}

/// The version that a file seems to be in, and the stems of the runs that say so.
pub struct Suspicion {
    /// What the stamp says instead.
    pub stamp: Version,
    pub version: Version,
    pub runs: Vec<String>,
}
