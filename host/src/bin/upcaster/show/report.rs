//! What a run did.

use upcaster::{Count, Report, Shortfall, StoreReport};

use super::{BAD, BOLD, CAUTION, DIM, PLAIN, Text, diff};

/// Unless the run was `committed`, only its failures are of interest.
pub fn report(report: &Report, committed: bool) -> Text {
    let mut text = Text::default();
    let failed = !committed;
    let worth_showing = |store: &&StoreReport| report.dry_run || !failed || store.counts.failed > 0;
    for store in report.stores.iter().filter(worth_showing) {
        for printed in &store.printed {
            text.block(DIM, &format!("{} printed: ", printed.key), &printed.text);
        }
        for sample in &store.samples {
            text.line(BOLD, format!("{}, {}", store.store, sample.key));
            diff::show(&mut text, &sample.old, &sample.new);
            text.blank();
        }
        let (counts, seconds) = (store.counts, store.seconds);
        let summary = match counts.records() + counts.skipped {
            0 => format!("stamped at version {}", store.target),
            _ if report.dry_run => counts.to_string(),
            _ if failed => format!(
                "{} of {} failed",
                Count(counts.failed, ""),
                Count(counts.records(), "record")
            ),
            _ => format!("{counts} ({seconds:.1} s)"),
        };
        text.part(BOLD, &store.store)
            .line(PLAIN, format!(": {summary}"));
        if report.dry_run || !failed {
            steps(&mut text, store);
            losses(&mut text, store);
        }
        failures(&mut text, store);
    }
    text
}

fn steps(text: &mut Text, store: &StoreReport) {
    for step in &store.steps {
        let (style, what) = match (step.shortfall, &step.file) {
            (None, _) => (
                PLAIN,
                format!(
                    "was skipped {}, as done already",
                    Count(step.skipped, "time")
                ),
            ),
            (Some(Shortfall::NoFile), Some(file)) => {
                (CAUTION, format!("found no file that matches {file}"))
            }
            (Some(Shortfall::NoFile), None) => (CAUTION, "found no file that it is for".into()),
            (Some(Shortfall::PatternLeft), _) => {
                (CAUTION, "left its `old_pattern` in some files".into())
            }
            (Some(_), _) => (CAUTION, "found nothing to change".into()),
        };
        text.line(style, format!("  {} {what}", step.step));
    }
}

fn losses(text: &mut Text, store: &StoreReport) {
    for loss in &store.losses {
        let (times, loss) = (Count(loss.count, "time"), &loss.loss);
        text.line(
            CAUTION,
            format!("  loss in {}, {times}: {}", loss.step, loss.message),
        );
    }
}

fn failures(text: &mut Text, store: &StoreReport) {
    for alike in store.failures.chunk_by(|a, b| a.remedy == b.remedy) {
        for failure in alike {
            text.part(BAD, "  failed ").line(PLAIN, failure);
        }
        if let Some(remedy) = &alike[0].remedy {
            text.line(PLAIN, format!("  remedy: {remedy}"));
        }
    }
    let unlisted = store.counts.failed - store.failures.len() as u64;
    if unlisted > 0 {
        text.line(PLAIN, format!("  and {} more", Count(unlisted, "")));
    }
    if store.partial {
        text.line(
            CAUTION,
            "  Repeated time-outs ended the run early, so this list is partial.",
        );
    }
    if let Some(file) = &store.report_file {
        text.line(DIM, format!("  full report: {}", file.display()));
    }
}
