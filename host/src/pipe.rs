//! The engine between two streams of JSON Lines, with no store.

use std::io::{Read, Write};
use std::ops::ControlFlow;

use crate::batch::{Batch, Changes};
use crate::course::{Aim, Course, Reach};
use crate::engine::{Engine, Origin, Task};
use crate::error::{Cannot, ErrorKind, Result};
use crate::migrator::Migrator;
use crate::pipeline::{Deliver, Ends};
use crate::report::Report;
use crate::run::log::Log;
use crate::run::migrate_batch;
use crate::run::tally::Tally;
use crate::store::RecordKind;
use crate::store::files::lines::{LineReader, render};
use crate::version::Version;

impl Migrator {
    /// Migrates JSON Lines from `input` to `output`, to the domain's current version unless
    /// `to` is given.
    ///
    /// This is not atomic. The output ends before the first line that fails, and the rest of the
    /// input is still tried, so that the report lists every failure.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let (input, mut output) = ("{\"hp\":1}\n{\"hp\":2}\n", Vec::new());
    /// migrator.pipe("player", &Origin::from(1), None, input.as_bytes(), &mut output)?;
    /// assert_eq!(output, b"{\"health\":1}\n{\"health\":2}\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pipe(
        &self,
        domain: &str,
        from: &Origin,
        to: Option<&Version>,
        input: impl Read,
        output: impl Write,
    ) -> Result<Report> {
        let aim = Aim::up_to(to.cloned());
        let course = Course::new(
            &self.registry,
            &[domain],
            Reach::of(from.versioning()),
            &aim,
        )?;
        let route = course.root();
        if let Origin::All(version) = from {
            self.with_engine(|engine, _, _| route.next_hop(version, &mut engine.runners))?;
        }
        let task = Task::new(&course, from, RecordKind::Line);
        let mut streams = Streams {
            input: LineReader::new(input),
            output,
            tally: Tally::new("pipe", domain, &route.target, Log::new(None), false),
            buffer: Vec::new(),
        };
        self.pipeline().run(&mut streams, || {
            let mut engine = Engine::new(&self.registry);
            move |batch: Batch, deliver: Deliver<Changes>| {
                migrate_batch(&mut engine, task, batch, deliver, |changes| changes);
            }
        })?;
        streams.output.flush().cannot("write the output")?;
        let report = Report::of(streams.tally.finish(&self.registry)?);
        match report.counts().failed {
            0 => Ok(report),
            _ => Err(ErrorKind::RecordsFailed(report).into()),
        }
    }
}

struct Streams<R, W> {
    input: LineReader<R>,
    output: W,
    tally: Tally,
    buffer: Vec<u8>,
}

impl<R: Read, W: Write> Ends<Changes> for Streams<R, W> {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        self.input.read(batch).cannot("read the input")
    }

    fn accept(&mut self, changes: Changes) -> Result<ControlFlow<()>> {
        if self.tally.counts().failed == 0 {
            let first_failure = changes.outcomes.failures.first();
            let until = first_failure.map_or(usize::MAX, |(place, _)| *place);
            self.buffer.clear();
            render(&changes, until, &mut self.buffer);
            self.output
                .write_all(&self.buffer)
                .cannot("write the output")?;
        }
        self.tally.add(&changes)
    }
}
