//! Counts a store's records, by version if they carry one.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::locate::VersionField;
use crate::migrator::Migrator;
use crate::pipeline::{Deliver, Ends};
use crate::resolve::Domain;
use crate::store::{Extent, Store};
use crate::version::Version;

/// Beyond this, the field is surely not a version.
const MOST_VERSIONS: usize = 1000;

#[derive(Default)]
pub struct Survey {
    pub all: Extent,
    pub versions: BTreeMap<Version, Extent>,
    pub unreadable: u64,
}

pub fn survey(migrator: &Migrator, store: &mut dyn Store, domain: &Domain) -> Result<Survey> {
    let field = store.version_field().cloned();
    let mut total = Survey::default();
    if field.is_none()
        && let Some(extent) = store.extent()?
    {
        total.all = extent;
        return Ok(total);
    }
    let mut ends = Adder { store, total };
    migrator.pipeline().run(&mut ends, || {
        |batch: Batch, deliver: Deliver<Survey>| {
            let _ = deliver(Ok(count(&batch, field.as_ref(), domain)));
        }
    })?;
    Ok(ends.total)
}

fn count(batch: &Batch, field: Option<&VersionField>, domain: &Domain) -> Survey {
    let mut survey = Survey::default();
    for index in 0..batch.len() {
        let body = batch.body(index);
        let one = Extent {
            records: 1,
            bytes: body.len() as u64,
        };
        survey.all += one;
        match field.map(|field| field.read(body, domain)) {
            Some(Ok(version)) => *survey.versions.entry(version).or_default() += one,
            Some(Err(_)) => survey.unreadable += 1,
            None => {}
        }
    }
    survey
}

struct Adder<'a> {
    store: &'a mut dyn Store,
    total: Survey,
}

impl Ends<Survey> for Adder<'_> {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.store.read(batch)
    }

    fn accept(&mut self, part: Survey) -> Result<ControlFlow<()>> {
        self.total.all += part.all;
        self.total.unreadable += part.unreadable;
        for (version, extent) in part.versions {
            *self.total.versions.entry(version).or_default() += extent;
        }
        if self.total.versions.len() > MOST_VERSIONS {
            return Err(Error::refused(format!(
                "its records have more than {MOST_VERSIONS} different versions; \
                 check that `field` in its `version` names the right member"
            )));
        }
        Ok(ControlFlow::Continue(()))
    }
}
