use std::path::PathBuf;

use upcaster::{Mode, Report, Request, Result};

use crate::options::{Running, Scope};
use crate::terminal::Terminal;
use crate::{Exit, show};

/// Take the records to their target version, all or nothing
#[derive(clap::Args)]
pub struct Migrate {
    #[command(flatten)]
    scope: Scope,

    /// Approve the plan without being asked
    #[arg(long, short)]
    yes: bool,

    /// Run just what `plan --out` wrote to this file, without being asked
    #[arg(long, value_name = "FILE", conflicts_with_all = ["stores", "from", "to"])]
    plan: Option<PathBuf>,

    /// Something for the stitcher command to know
    #[arg(long, value_name = "TEXT")]
    note: Vec<String>,

    /// Run every record and check, show sample changes, and commit nothing
    #[arg(long)]
    dry_run: bool,

    /// Leave a file store alone, and write a migrated copy to this new folder
    #[arg(long, value_name = "DIR", conflicts_with = "dry_run")]
    output: Option<PathBuf>,

    /// Keep no originals, so that the run cannot be rolled back
    #[arg(long)]
    no_rollback: bool,

    #[command(flatten)]
    running: Running,
}

impl Migrate {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        self.run_as(terminal, "Migrate", |request| request)
    }

    pub fn run_as(
        self,
        terminal: &Terminal,
        verb: &str,
        adjust: fn(Request) -> Request,
    ) -> Result<Exit> {
        let project = terminal.project()?.configure(|builder| {
            let builder = self
                .note
                .iter()
                .fold(builder, |builder, note| builder.note(note));
            self.running.apply(builder)
        })?;
        let plan = match &self.plan {
            Some(file) => project.approved_plan(file)?,
            None => project.plan(&adjust(self.scope.into()))?,
        };
        if !plan.is_pending() && self.output.is_none() {
            let mut nothing = Report::default();
            nothing.dry_run = self.dry_run;
            terminal.result(&nothing, || show::plan::plan(&plan));
            return Ok(Exit::Done);
        }
        terminal.explain(show::plan::plan(&plan).blank());

        let harmless = self.dry_run || self.output.is_some();
        let (mode, warning) = match (self.dry_run, self.no_rollback) {
            (true, false) => (Mode::DryRun, ""),
            (true, true) => (Mode::DryRunNoRollback, ""),
            (_, true) => (Mode::NoRollback, ", with no way back"),
            _ => (Mode::Commit, ""),
        };
        terminal.approve(
            &format!("{verb}{warning}?"),
            self.yes || self.plan.is_some() || harmless,
        )?;
        let report = match &self.output {
            Some(folder) => project.apply_to_copy(&plan, folder)?,
            None => project.apply(&plan, mode)?,
        };
        terminal.result(&report, || {
            let ending = match &self.output {
                Some(folder) => format!("The migrated copy is in {}.", folder.display()),
                None if self.dry_run => "This was a dry run. Nothing was changed.".to_owned(),
                None if report.stores.is_empty() => {
                    "Another process has done it already.".to_owned()
                }
                None => "Done.".to_owned(),
            };
            let mut text = show::report::report(&report, true);
            text.line(show::GOOD, ending);
            text
        });
        Ok(Exit::Done)
    }
}
