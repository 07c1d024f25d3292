//! What a run did.

use upcaster::{Count, LossCount, Report, Shortfall, StoreReport};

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
    for LossCount { loss, count, .. } in &store.losses {
        let times = Count(*count, "time");
        text.line(
            CAUTION,
            format!("  loss in {}, {times}: {}", loss.step, loss.message),
        );
    }
}

/// The first item of each `kind`, with the later ones of that kind.
fn alike<T, K: PartialEq>(items: &[T], kind: impl Fn(&T) -> K) -> Vec<(&T, Vec<&T>)> {
    let mut groups: Vec<(&T, Vec<&T>)> = Vec::new();
    for item in items {
        match (groups.iter_mut()).find(|(first, _)| kind(first) == kind(item)) {
            Some((_, others)) => others.push(item),
            None => groups.push((item, Vec::new())),
        }
    }
    groups
}

fn failures(text: &mut Text, store: &StoreReport) {
    let causes = alike(&store.failures, |one| {
        (one.step.clone(), one.cause.clone(), one.remedy.clone())
    });
    for with_remedy in causes.chunk_by(|a, b| a.0.remedy == b.0.remedy) {
        for (first, others) in with_remedy {
            text.part(BAD, "  failed ").line(PLAIN, first);
            if !others.is_empty() {
                let keys: Vec<_> = others.iter().map(|other| other.key.as_str()).collect();
                text.line(PLAIN, format!("    and likewise {}", keys.join(", ")));
            }
        }
        if let Some(remedy) = &with_remedy[0].0.remedy {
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
