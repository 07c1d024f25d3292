//! Saying which version a store is in, without touching its records.

use super::commit::conclude;
use super::{Job, Turn};
use crate::error::{Error, Result};
use crate::history::{Action, RunId, Stamp, Versions};
use crate::migrator::Migrator;
use crate::store::{Access, Store};
use crate::version::Version;

impl Migrator {
    /// Stamps a store with the version that its records are in, whatever its stamp said before.
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// // Saved by this build, and so current.
    /// fs::write("new.jsonl", r#"{"health":75}"#)?;
    /// let mut new = FileStore::json_lines("new.jsonl");
    /// migrator.stamp("player", &mut new, 2)?;
    /// assert!(migrator.migrate("player", &mut new)?.stores.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stamp(
        &self,
        domain: &str,
        store: &mut dyn Store,
        version: impl Into<Version>,
    ) -> Result<()> {
        let (job, version) = (&mut Job::new(domain, store), version.into());
        self.stamp_job(job, Versions::from([(domain.to_owned(), version)]))
    }

    pub(crate) fn stamp_job(&self, job: &mut Job, versions: Versions) -> Result<()> {
        for (domain, version) in &versions {
            (self.registry.domain(domain)?.check_kind(version)).map_err(Error::usage)?;
        }
        if job.store.versioning().is_some() {
            let problem = "its records carry their own version, so it takes no stamp";
            return Err(Error::usage(problem).in_store(&job.name));
        }
        let domains = job.domains();
        let mut turn = Turn::begin(self, job, Access::Write)?;
        let prepared = turn.within(|turn| {
            let before = turn.store().stamp()?.map(|stamp| stamp.versions());
            let mut before = before.unwrap_or_default();
            (turn.attempt(&RunId::new(), Action::Stamp)?).set_moves(&domains, &before, &versions);
            before.retain(|domain, _| domains.contains(domain));
            turn.stamp = Stamp::of(before.into_iter().chain(versions).collect());
            Ok(())
        });
        conclude(&mut [turn], prepared)
    }
}
