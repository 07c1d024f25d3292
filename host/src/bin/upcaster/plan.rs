use std::path::PathBuf;

use upcaster::{Request, Result};

use crate::options::{Parameters, Scope};
use crate::show::{GOOD, Text};
use crate::terminal::Terminal;
use crate::{Exit, show};

/// Show the steps that would run, and on how many records
#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    scope: Scope,

    /// Also write the plan to this file, for `upcaster migrate --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Print it as Markdown with a graph of the versions, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// Plan to go down to the versions of `--to`
    #[arg(long, requires = "to")]
    downgrade: bool,

    #[command(flatten)]
    parameters: Parameters,
}

impl Plan {
    pub fn run(self, terminal: &Terminal) -> Result<Exit> {
        let project = terminal
            .project()?
            .configure(|builder| self.parameters.apply(builder))?;
        let request = Request {
            downgrade: self.downgrade,
            ..self.scope.into()
        };
        let plan = project.status(&request)?;
        // A reviewer wants to read of a refusal too.
        if self.markdown {
            terminal.explain(&show::markdown::plan(&plan));
        }
        let plan = plan.unless_refused()?;
        (self.out.iter()).try_for_each(|file| project.save_plan(&request, &plan, file))?;
        if !self.markdown {
            terminal.result(&plan, || {
                let mut text: Text = show::plan::plan(&plan);
                if let Some(file) = self.out.map(|file| file.display().to_string()) {
                    text.paragraph().line(
                        GOOD,
                        format!("Once it is approved, run `upcaster migrate --plan {file}`."),
                    );
                }
                text
            });
        }
        Ok(Exit::Done)
    }
}
