//! One command on one store, through the command line, the Rust library or the Python package.

use std::fs::File;
use std::io;
use std::time::Instant;

use upcaster::{DomainVersion, ErrorKind, Mode, Origin, Project, Request};
use wasmtime::{Result, bail, ensure};

use crate::peers::python;
use crate::stores::{Cost, Site};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Plan,
    DryRun,
    Migrate,
    Rollback,
    Pipe,
}

pub struct Job {
    pub site: Site,
    /// Absent if the records hold their versions.
    pub from: Option<u64>,
    pub to: u64,
    /// The plugins for `pipe`, if the store is JSON Lines with a stamp.
    pub piped_through: Option<&'static str>,
    pub records_fail: bool,
}

impl Job {
    fn fails_in(&self, action: Action) -> bool {
        self.records_fail && action != Action::Plan
    }

    fn versions(&self) -> String {
        let from = self.from.map(|from| format!(" --from {from}"));
        format!("--to {}{}", self.to, from.unwrap_or_default())
    }

    pub fn through_cli(&self, action: Action) -> Result<Cost> {
        let (versions, plugins) = (self.versions(), self.piped_through.unwrap_or_default());
        let mut command = self.site.command(&match action {
            Action::Plan => format!("plan {versions}"),
            Action::DryRun => format!("migrate --dry-run {versions}"),
            Action::Migrate => format!("migrate --yes {versions}"),
            Action::Rollback => "rollback --yes".to_owned(),
            Action::Pipe => format!("pipe --domain player --plugin {plugins} {versions}"),
        });
        if action == Action::Pipe {
            command.stdin(File::open(self.site.path("data/players"))?);
        }
        Cost::of(command, self.fails_in(action).into())
    }

    /// In this process, from the project file on.
    pub fn through_rust(&self, action: Action) -> Result<f64> {
        let start = Instant::now();
        let project = Project::open(self.site.path("upcaster.toml"))?
            .configure(|builder| Ok(builder.cache(Some(self.site.path("cache")))))?;
        let request = Request {
            from: Vec::from_iter(self.from.map(DomainVersion::from)),
            to: vec![self.to.into()],
            ..Request::default()
        };
        let outcome = match action {
            Action::Plan => project.plan(&request).map(drop),
            Action::DryRun => (project.apply(&project.plan(&request)?, Mode::DryRun)).map(drop),
            Action::Migrate => (project.apply(&project.plan(&request)?, Mode::Commit)).map(drop),
            Action::Rollback => (project.rollback(&project.last_run(&[])?, false)).map(drop),
            Action::Pipe => {
                let (from, to) = (Origin::from(self.from.unwrap_or(1)), self.to.into());
                let input = File::open(self.site.path("data/players"))?;
                (project.migrator()?)
                    .pipe("player", &from, Some(&to), input, io::sink())
                    .map(drop)
            }
        };
        let seconds = start.elapsed().as_secs_f64();
        match (outcome, self.fails_in(action)) {
            (Ok(()), false) => Ok(seconds),
            (Err(error), true) if matches!(error.kind(), ErrorKind::RecordsFailed(_)) => {
                Ok(seconds)
            }
            (outcome, _) => bail!("{action:?} gave {outcome:?}"),
        }
    }

    /// Within a running interpreter. The package has no `pipe`.
    pub fn through_python(&self, action: Action) -> Result<f64> {
        let script = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../tests/bench/python_project.py"
        );
        let call = serde_json::json!([format!("{action:?}"), self.from, self.to]);
        let output = (python()?.args(["-I", script, &call.to_string()]))
            .current_dir(self.site.path(""))
            .output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "Python failed: {complaint}");
        let (seconds, failed): (f64, bool) = serde_json::from_slice(&output.stdout)?;
        ensure!(failed == self.fails_in(action), "{action:?} differs");
        Ok(seconds)
    }
}
