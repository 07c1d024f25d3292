//! The progress bar, on standard error when that is a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressState, ProgressStyle};
use upcaster::{Printable, Progress};

const SPINNER: &str = "{spinner} {msg} ({elapsed})";
const BAR: &str = "{msg} [{wide_bar}] {human_pos}/{human_len}  {rate}  {eta} left";

#[derive(Default)]
pub struct Bar(Mutex<Option<(String, ProgressBar)>>);

impl Bar {
    pub fn show(&self, event: Progress) {
        let (label, count) = match event {
            Progress::Compiling { plugin } => (format!("Compiling {plugin}"), None),
            Progress::Building { doing } => (format!("{doing}..."), None),
            Progress::Waiting { store } => (
                format!("Waiting for another process to release {store}"),
                None,
            ),
            Progress::Surveying { store } => (format!("Counting {store}"), None),
            Progress::Finishing { store } => (format!("Finishing {store}"), None),
            Progress::Records { store, done, total } => (store.to_owned(), Some((done, total))),
            Progress::Recovered { store } => {
                self.clear();
                return note(&format!("{store}: recovered from an interrupted commit"));
            }
            _ => return,
        };
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, earlier)) = current.take_if(|(shown, _)| *shown != label) {
            earlier.finish_and_clear();
        }
        let (_, bar) = current.get_or_insert_with(|| {
            // A log should say why nothing seems to be happening.
            if matches!(event, Progress::Waiting { .. }) && !io::stderr().is_terminal() {
                note(&label);
            }
            let bar = start(&label, count.is_some());
            (label, bar)
        });
        if let Some((done, total)) = count {
            bar.set_length(total.max(done));
            bar.set_position(done);
        }
    }

    pub fn clear(&self) {
        if let Some((_, bar)) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }
}

fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", Printable(text));
}

fn start(label: &str, counts: bool) -> ProgressBar {
    let style = ProgressStyle::with_template(if counts { BAR } else { SPINNER });
    let (Ok(style), true) = (style, io::stderr().is_terminal()) else {
        return ProgressBar::hidden();
    };
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{}/s", HumanCount(state.per_sec() as u64));
    };
    let style = style.with_key("rate", rate).progress_chars("=> ");
    let bar = ProgressBar::new(0).with_style(style);
    let bar = bar.with_message(Printable(label).to_string());
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
