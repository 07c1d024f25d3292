//! One operation on a project, in a process of its own. `_project.py` says why.
//!
//! The call is a line of JSON on standard input, and anything after it cancels. Each line of
//! standard output is an object with a `progress`, a `result` or an `error`.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::thread;

use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use upcaster::{Cancellation, DomainVersion, Mode, Project, Report, Request, Result};

use crate::settings::{Settings, event};
use crate::{from_json, usage};

#[derive(Deserialize)]
struct Call {
    file: PathBuf,
    settings: Settings,
    operation: Operation,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Status(Scope),
    Plan {
        scope: Scope,
        out: Vec<PathBuf>,
    },
    Migrate {
        approval: Approval,
        dry_run: bool,
        keep_originals: bool,
        output: Option<PathBuf>,
        notes: Vec<String>,
    },
    Stamp {
        store: String,
        at: Vec<String>,
    },
    History(Vec<String>),
    Rollback {
        stores: Vec<String>,
        force: bool,
    },
    Prune {
        stores: Vec<String>,
        keep: usize,
        dry_run: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Approval {
    Scope(Scope),
    Plan(PathBuf),
}

#[derive(Deserialize)]
struct Scope {
    stores: Vec<String>,
    from: Vec<String>,
    to: Vec<String>,
    downgrade: bool,
}

impl Scope {
    fn request(self) -> Result<Request> {
        Ok(Request {
            stores: self.stores,
            from: versions(&self.from)?,
            to: versions(&self.to)?,
            downgrade: self.downgrade,
        })
    }
}

fn versions(texts: &[String]) -> Result<Vec<DomainVersion>> {
    let parsed = texts.iter().map(|text| text.parse());
    parsed.collect::<Result<_, String>>().map_err(usage)
}

#[pyfunction]
pub fn serve() -> io::Result<()> {
    let mut call = String::new();
    io::stdin().read_line(&mut call)?;
    let cancellation = Cancellation::default();
    let watched = cancellation.clone();
    thread::Builder::new().spawn(move || {
        // The input also ends if the caller dies.
        let _ = io::stdin().read(&mut [0]);
        watched.cancel();
    })?;
    match from_json(&call).and_then(|call| perform(call, cancellation)) {
        Ok(result) => say("result", result),
        Err(error) => say("error", error),
    }
    Ok(())
}

/// A caller that has gone away must not stop a commit.
fn say(kind: &str, content: impl Serialize) {
    let _ = writeln!(io::stdout(), "{}", json!({ kind: content }));
}

fn perform(call: Call, cancellation: Cancellation) -> Result<Value> {
    let project = Project::open(call.file)?.configure(|builder| {
        let builder = builder.cancellation(cancellation).on_progress(|progress| {
            event(progress)
                .into_iter()
                .for_each(|event| say("progress", event));
        });
        call.settings.apply(builder)
    })?;
    Ok(match call.operation {
        Operation::Status(scope) => json!(project.status(&scope.request()?)?),
        Operation::Plan { scope, out } => {
            let request = scope.request()?;
            let plan = project.plan(&request)?;
            (out.iter()).try_for_each(|file| project.save_plan(&request, &plan, file))?;
            json!(plan)
        }
        Operation::Migrate {
            approval,
            dry_run,
            keep_originals,
            output,
            notes,
        } => {
            let project = project.configure(|builder| {
                Ok(notes
                    .iter()
                    .fold(builder, |builder, note| builder.note(note)))
            })?;
            let plan = match approval {
                Approval::Scope(scope) => project.plan(&scope.request()?)?,
                Approval::Plan(file) => project.approved_plan(&file)?,
            };
            let mode = match (dry_run, keep_originals) {
                (false, true) => Mode::Commit,
                (false, false) => Mode::NoRollback,
                (true, true) => Mode::DryRun,
                (true, false) => Mode::DryRunNoRollback,
            };
            let mut report = match output {
                Some(folder) => project.apply_to_copy(&plan, &folder)?,
                None if plan.is_pending() => project.apply(&plan, mode)?,
                None => Report::default(),
            };
            report.dry_run = dry_run;
            json!(report)
        }
        Operation::Stamp { store, at } => json!(project.stamp(&store, &versions(&at)?)?),
        Operation::History(stores) => json!(project.history(&stores)?),
        Operation::Rollback { stores, force } => {
            json!(project.rollback(&project.last_run(&stores)?, force)?)
        }
        Operation::Prune {
            stores,
            keep,
            dry_run,
        } => json!(project.prune(&stores, keep, dry_run)?),
    })
}
