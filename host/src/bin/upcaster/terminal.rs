//! The person or script at the other end: results, diagnostics, questions and Ctrl-C.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use upcaster::{Error, ErrorKind, MigratorBuilder, Project, Result};

use crate::show::progress::Bar;
use crate::show::{self, Text};

pub struct Terminal {
    config: PathBuf,
    json: bool,
    /// Set while standard output carries records, so that results go to standard error.
    pub output_is_data: bool,
    bar: Arc<Bar>,
    interrupted: Arc<AtomicBool>,
}

impl Terminal {
    pub fn new(config: PathBuf, json: bool) -> Self {
        Self {
            config,
            json,
            output_is_data: false,
            bar: Arc::default(),
            interrupted: Arc::default(),
        }
    }

    pub fn config(&self) -> &Path {
        &self.config
    }

    pub fn project(&self) -> Result<Project> {
        Project::open(&self.config)?.configure(|builder| Ok(self.attach(builder)))
    }

    /// Connects a migrator to the progress bar and to Ctrl-C.
    pub fn attach(&self, builder: MigratorBuilder) -> MigratorBuilder {
        let bar = Arc::clone(&self.bar);
        builder
            .on_progress(move |event| bar.show(event))
            .cancellation(Arc::clone(&self.interrupted).into())
    }

    /// From now on, Ctrl-C and SIGTERM stop the work cleanly. A second one ends the process,
    /// which is as safe as any crash.
    pub fn catch_signals(&self) {
        for signal in [SIGINT, SIGTERM] {
            let _ = flag::register_conditional_default(signal, Arc::clone(&self.interrupted))
                .and_then(|_| flag::register(signal, Arc::clone(&self.interrupted)));
        }
    }

    /// Prints the command's result: `value` under `--json`, and otherwise `text`.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> Text) {
        let text = match self.json {
            true => json(value),
            false => text(),
        };
        self.print(&text, self.output_is_data);
    }

    /// Prints what leads up to the result. Under `--json` that is a diagnostic.
    pub fn explain(&self, text: &Text) {
        self.print(text, self.json);
    }

    pub fn fail(&self, error: &Error) {
        if !(self.json && self.output_is_data) {
            self.print(&show::error(error, !self.output_is_data), true);
        }
        if self.json {
            self.print(
                &json(&serde_json::json!({ "error": error })),
                self.output_is_data,
            );
        }
    }

    /// Goes on if `--yes` was given or the user says so, and then catches signals.
    pub fn approve(&self, question: &str, yes: bool) -> Result<()> {
        if !yes {
            if !io::stdin().is_terminal() {
                let problem = "there is no terminal to ask for approval; add `--yes` to give it";
                return Err(ErrorKind::Usage(problem.into()).into());
            }
            self.print(&Text::raw(format!("{question} [y/N] ")), true);
            let mut answer = String::new();
            let _ = io::stdin().read_line(&mut answer);
            if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
                return Err(ErrorKind::Cancelled.into());
            }
        }
        self.catch_signals();
        Ok(())
    }

    /// A reader that has gone away must not change the exit status, which says what happened
    /// to the data.
    fn print(&self, text: &Text, diagnostic: bool) {
        self.bar.clear();
        let _ = match diagnostic {
            true => write!(anstream::stderr(), "{text}"),
            false => write!(anstream::stdout(), "{text}"),
        };
    }
}

/// JSON escapes some control characters. This escapes the rest, which only strings can hold.
fn json(value: &impl Serialize) -> Text {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)
        .unwrap_or_default()
        .chars()
    {
        match c {
            '\u{7f}'..='\u{9f}' => text.push_str(&format!("\\u{:04x}", c as u32)),
            _ => text.push(c),
        }
    }
    Text::raw(text + "\n")
}
