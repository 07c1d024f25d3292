//! Counts a store's records, by version if they carry one.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use crate::batch::Batch;
use crate::course::Course;
use crate::error::{Error, Result};
use crate::locate::Versioning;
use crate::migrator::Migrator;
use crate::pipeline::{Deliver, Ends};
use crate::store::{Extent, Store};
use crate::version::Version;

/// Beyond this, the field is surely not a version.
const MOST_VERSIONS: usize = 1000;

#[derive(Default)]
pub struct Survey {
    pub all: Extent,
    /// The records with anything that is not at its target.
    pub due: Extent,
    /// How many values there are of each domain, by its place in the course, and version.
    pub versions: BTreeMap<(usize, Version), u64>,
    pub unreadable: u64,
}

pub fn survey(migrator: &Migrator, store: &mut dyn Store, course: &Course) -> Result<Survey> {
    let versioning = store.versioning().cloned();
    let mut total = Survey::default();
    if versioning.is_none()
        && let Some(extent) = store.extent()?
    {
        (total.all, total.due) = (extent, extent);
        return Ok(total);
    }
    let mut ends = Adder { store, total };
    migrator.pipeline().run(&mut ends, || {
        |batch: Batch, deliver: Deliver<Survey>| {
            let _ = deliver(Ok(count(&batch, versioning.as_ref(), course)));
        }
    })?;
    Ok(ends.total)
}

fn count(batch: &Batch, versioning: Option<&Versioning>, course: &Course) -> Survey {
    let mut survey = Survey::default();
    let mut sites = Vec::new();
    for index in 0..batch.len() {
        let body = batch.body(index);
        let one = Extent {
            records: 1,
            bytes: body.len() as u64,
        };
        survey.all += one;
        sites.clear();
        if versioning.is_some_and(|versioning| versioning.sites(body, course, &mut sites).is_err())
        {
            survey.unreadable += 1;
            continue;
        }
        if versioning.is_none()
            || sites
                .iter()
                .any(|site| site.version != course.routes[site.route].target)
        {
            survey.due += one;
        }
        for site in sites.drain(..) {
            *survey
                .versions
                .entry((site.route, site.version))
                .or_default() += 1;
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
        self.total.due += part.due;
        self.total.unreadable += part.unreadable;
        for (version, count) in part.versions {
            *self.total.versions.entry(version).or_default() += count;
        }
        if self.total.versions.len() > MOST_VERSIONS {
            return Err(Error::refused(format!(
                "its records have more than {MOST_VERSIONS} different versions; \
                 check that its `version` names the right place"
            )));
        }
        Ok(ControlFlow::Continue(()))
    }
}
