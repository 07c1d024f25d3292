//! Saying which version a store is in, without touching its records.

use super::commit::conclude;
use super::{Job, Turn};
use crate::error::{Error, Result};
use crate::history::{Action, RunId, Stamp};
use crate::migrator::Migrator;
use crate::store::{Access, Store};
use crate::version::Version;

impl Migrator {
    /// Stamps a store with the version that its records are in, whatever its stamp said before.
    pub fn stamp(
        &self,
        domain: &str,
        store: &mut dyn Store,
        version: impl Into<Version>,
    ) -> Result<()> {
        self.stamp_job(&mut Job::new(domain, store), &version.into())
    }

    pub(crate) fn stamp_job(&self, job: &mut Job, version: &Version) -> Result<()> {
        let domain = self.registry.domain(&job.domain)?;
        domain.check_kind(version).map_err(Error::usage)?;
        if job.store.versioning().is_some() {
            let problem = "its records carry their own version, so it takes no stamp";
            return Err(Error::usage(problem).in_store(&job.name));
        }
        let mut turn = Turn::begin(self, job, Access::Write)?;
        let prepared = turn.within(|turn| {
            let before = turn.store().stamp()?.map(|stamp| stamp.version);
            let attempt = turn.attempt(&RunId::new(), Action::Stamp)?;
            attempt.from = Vec::from_iter(before);
            attempt.to = vec![version.clone()];
            turn.stamp = Some(Stamp::new(&domain.name, version));
            Ok(())
        });
        conclude(&mut [turn], prepared)
    }
}
