//! Counts a store's records, by version if they carry one.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use crate::batch::{Batch, FULL_RECORDS};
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
    /// Where the first of each is.
    pub places: BTreeMap<(usize, Version), String>,
    pub unreadable: u64,
}

pub fn survey(migrator: &Migrator, store: &mut dyn Store, course: &Course) -> Result<Survey> {
    let Some(versioning) = store.versioning().cloned() else {
        let all = measure(migrator, store)?;
        return Ok(Survey {
            all,
            due: all,
            ..Survey::default()
        });
    };
    let total = Survey::default();
    let mut ends = Adder { store, total };
    migrator.pipeline().run(&mut ends, || {
        |batch: Batch, deliver: Deliver<Survey>| {
            let _ = deliver(Ok(count(&batch, &versioning, course)));
        }
    })?;
    Ok(ends.total)
}

/// With no versions to read, there is no work to share out, and one batch can stay in the cache.
fn measure(migrator: &Migrator, store: &mut dyn Store) -> Result<Extent> {
    if let Some(extent) = store.extent()? {
        return Ok(extent);
    }
    let pipeline = migrator.pipeline();
    let mut batch = Batch::new(FULL_RECORDS, pipeline.record_bytes);
    let mut extent = Extent::default();
    loop {
        pipeline.cancellation.check()?;
        batch.clear();
        store.read(&mut batch)?;
        if batch.is_end() {
            return Ok(extent);
        }
        extent += Extent {
            records: batch.len() as u64,
            bytes: (0..batch.len())
                .map(|index| batch.span(index).len() as u64)
                .sum(),
        };
    }
}

pub fn count(batch: &Batch, versioning: &Versioning, course: &Course) -> Survey {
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
        if versioning.sites(body, course, &mut sites).is_err() {
            survey.unreadable += 1;
            continue;
        }
        if sites
            .iter()
            .any(|site| site.version != course.routes[site.route].target)
        {
            survey.due += one;
        }
        for site in sites.drain(..) {
            let group = (site.route, site.version);
            let count = survey.versions.entry(group.clone()).or_default();
            *count += 1;
            if *count == 1 {
                let at = if site.path.is_empty() { "" } else { ", at " };
                survey
                    .places
                    .insert(group, format!("{}{at}{}", batch.key(index), site.path));
            }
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
        for (version, place) in part.places {
            self.total.places.entry(version).or_insert(place);
        }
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
