//! Results as text for people.

pub mod diff;
pub mod history;
pub mod markdown;
pub mod plan;
pub mod progress;
pub mod report;

use std::fmt::{self, Display, Write};

use anstyle::{AnsiColor, Style};
use upcaster::{Count, Diagnosis, Error, ErrorKind, Printable};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Styled lines. All that goes in is escaped, so no record or plugin can steer the terminal.
#[derive(Default)]
pub struct Text(String);

impl Text {
    /// For text that is known to be safe.
    pub fn raw(text: String) -> Self {
        Self(text)
    }

    pub fn one(style: Style, line: impl Display) -> Self {
        let mut text = Self::default();
        text.line(style, line);
        text
    }

    pub fn part(&mut self, style: Style, part: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", Printable(part));
        self
    }

    pub fn line(&mut self, style: Style, rest: impl Display) -> &mut Self {
        self.part(style, rest).blank()
    }

    /// Text of several lines, each after `indent`.
    pub fn block(&mut self, style: Style, indent: &str, lines: &str) -> &mut Self {
        for line in lines.lines() {
            self.line(
                style,
                format!("{indent}{}", line.replace('\t', "    ")).trim_end(),
            );
        }
        self
    }

    pub fn blank(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    /// Leaves a blank line, unless this is the beginning.
    pub fn paragraph(&mut self) -> &mut Self {
        if self.0.is_empty() {
            self
        } else {
            self.blank()
        }
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn diagnosis(text: &mut Text, diagnosis: &Diagnosis) {
    text.block(DIM, "  ", &diagnosis.output);
    let label = if diagnosis.suspects.len() > 1 {
        "perhaps step"
    } else {
        "step"
    };
    for suspect in &diagnosis.suspects {
        text.line(PLAIN, format!("  {label}: {}", suspect.step));
        if let Some(remedy) = &suspect.remedy {
            text.line(PLAIN, format!("  remedy: {remedy}"));
        }
    }
}

/// Failed records leave everything as it was, if the run was `atomic`.
pub fn error(error: &Error, atomic: bool) -> Text {
    let (mut text, mut message) = (Text::default(), error.to_string());
    match error.kind() {
        ErrorKind::RecordsFailed(failed) => {
            text = report::report(failed, false);
            let outcome = if atomic {
                "nothing was changed"
            } else {
                "the output is incomplete"
            };
            message = format!(
                "{} failed, so {outcome}",
                Count(failed.counts().failed, "record")
            );
        }
        ErrorKind::LeftBehind(partial) => {
            text = report::report(partial, true);
            let records = Count(partial.counts().failed, "record");
            message =
                format!("partly done, with {records} left behind; see to that, and run again");
        }
        ErrorKind::Verification { .. } | ErrorKind::StepFailed { .. } => {
            (error.diagnosis().iter()).for_each(|found| diagnosis(&mut text, found));
        }
        ErrorKind::Build { output, .. } => _ = text.block(PLAIN, "", output),
        ErrorKind::Infeasible(infeasible) => {
            plan::infeasible(&mut text, infeasible);
            message = "these targets do not go together, so nothing was changed".to_owned();
        }
        _ => {}
    }
    text.part(BAD.bold(), "error: ").line(PLAIN, message);
    way_out(&mut text, error);
    text
}

/// The commands that settle a refusal, where the library's message cannot name them.
pub fn way_out(text: &mut Text, error: &Error) {
    if let ErrorKind::NoStamp = error.kind() {
        let store = error.store().unwrap_or("STORE");
        text.line(PLAIN, "  add `--from VERSION` to `plan` or `migrate`,");
        text.line(
            PLAIN,
            format!("  or run `upcaster stamp {store} --at VERSION`"),
        );
    }
}
