//! The stamp and history of a file store, and the check that the files still agree with them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::folder::Selection;
use super::journal::{Journal, Site};
use super::mark::Mark;
use crate::error::{Cannot, Result};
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
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            format: FORMAT,
            stamp: None,
            selection: None,
            history: Vec::new(),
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

    /// A file that is, byte for byte, what it was at some version other than the stamp's, as
    /// happens when files are restored from a backup or from version control without the stamp.
    pub fn contradiction(
        &self,
        site: Site,
        stamp: &Version,
        may_grow: bool,
    ) -> Result<Option<(PathBuf, Version)>> {
        let in_effect = in_effect(&self.history);
        let succeeded = (self.history.iter()).filter(|attempt| attempt.failure.is_none());
        let mut migrations: Vec<_> = (succeeded.rev())
            .take_while(|attempt| attempt.action != Action::Stamp)
            .filter(|attempt| attempt.action == Action::Migrate)
            .collect();
        migrations.reverse();

        let mut suspects = BTreeMap::new();
        for migration in migrations {
            let ([from], [to]) = (&migration.from[..], &migration.to[..]) else {
                continue;
            };
            let undone = !in_effect.contains(&migration);
            if undone && stamp > from {
                continue;
            }
            let journal = Journal::finished(site.private, &migration.stem())?;
            for entry in journal.into_iter().flat_map(|journal| journal.files) {
                let has = |side: &Option<Mark>| match side {
                    Some(mark) => (mark.describes(site.root, &entry.path, may_grow))
                        .map(|found| found.then_some(mark.size))
                        .cannot(format_args!("read {}", entry.path.display())),
                    None => Ok(None),
                };
                let (wrong, right, version) = match undone {
                    false => (&entry.old, &entry.new, from),
                    true => (&entry.new, &entry.old, to),
                };
                let wrong = has(wrong)?;
                if wrong.is_none() && !suspects.contains_key(&entry.path) {
                    continue;
                }
                // One side can be the beginning of the other. The longer match counts.
                match has(right)? {
                    right if wrong > right => suspects.insert(entry.path, version.clone()),
                    Some(_) => suspects.remove(&entry.path),
                    None => None,
                };
            }
        }
        Ok(suspects.pop_first())
    }
}
