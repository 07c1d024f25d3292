use std::path::{Path, PathBuf};

use upcaster::{Count, Migrator, PluginSource, Result, Tested};

use crate::Exit;
use crate::options::Parameters;
use crate::show::{BAD, CAUTION, DIM, GOOD, PLAIN, Text, diff};
use crate::terminal::Terminal;

/// Run plugins' examples and golden files
///
/// In a project, also check that every version reaches its target.
#[derive(clap::Args)]
pub struct Test {
    /// A plugin or its source [default: the project, or else the source here]
    plugin: Option<PathBuf>,

    /// Take what the golden files now become as right
    #[arg(long)]
    bless: bool,

    #[command(flatten)]
    parameters: Parameters,
}

impl Test {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let builder = || self.parameters.apply(terminal.attach(Migrator::builder()));
        let tested = match self.plugin.as_deref() {
            None if terminal.config().exists() => {
                let project = terminal.project()?;
                (project.configure(|builder| self.parameters.apply(builder))?).test(self.bless)?
            }
            Some(file) if !file.is_dir() && PluginSource::around(file)?.is_none() => (builder()?
                .plugins(file))
            .test(file.parent().unwrap_or(Path::new(".")), self.bless)?,
            folder => PluginSource::open(folder.unwrap_or(Path::new(".")))?
                .test(&builder()?, self.bless)?,
        };
        terminal.result(&tested, || describe(&tested));
        Ok(if tested.failed() == 0 {
            Exit::Done
        } else {
            Exit::Failed
        })
    }
}

fn describe(tested: &Tested) -> Text {
    let mut text = Text::default();
    for test in &tested.tests {
        match (&test.problem, test.blessed) {
            (Some(_), _) => text.part(BAD, "FAILED  "),
            (None, true) => text.part(CAUTION, "blessed "),
            (None, false) => text.part(GOOD, "ok      "),
        };
        text.line(PLAIN, &test.name)
            .block(DIM, "  printed: ", &test.printed);
        for loss in &test.losses {
            text.line(CAUTION, format!("  loss: {loss}"));
        }
        text.block(PLAIN, "  ", test.problem.as_deref().unwrap_or(""));
        if let Some(mismatch) = &test.mismatch {
            diff::show(&mut text, &mismatch.expected, &mismatch.found);
        }
    }
    for step in &tested.untested {
        text.line(
            CAUTION,
            format!("No example or golden file goes through {step}."),
        );
    }
    let (all, failed) = (tested.tests.len() as u64, tested.failed() as u64);
    match failed {
        0 => text.line(GOOD, format!("{} passed.", Count(all, "test"))),
        _ => text.line(
            BAD,
            format!("{} of {} failed.", Count(failed, ""), Count(all, "test")),
        ),
    };
    text
}
