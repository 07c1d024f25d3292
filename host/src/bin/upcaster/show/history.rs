//! Attempts, and undoing them.

use upcaster::{Action, Attempt, RolledBack, Version};

use super::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Text};

pub fn attempts(attempts: &[(String, Attempt)]) -> Text {
    let mut text = Text::default();
    for (store, attempt) in attempts {
        let (from, to, counts) = (
            versions(&attempt.from),
            versions(&attempt.to),
            attempt.counts,
        );
        let what = match attempt.action {
            Action::Stamp => format!("stamp {to}"),
            Action::Rollback => format!("rollback {from} -> {to}"),
            _ => format!("migrate {from} -> {to}"),
        };
        let to_the_second = attempt.at.split('.').next().unwrap_or_default();
        text.part(DIM, format!("{} UTC  ", to_the_second.replace('T', " ")));
        text.part(BOLD, store)
            .part(PLAIN, format!(" run {}: {what}", attempt.number));
        match &attempt.failure {
            Some(failure) => text
                .line(BAD, ", failed")
                .line(PLAIN, format!("  {failure}")),
            None if attempt.action == Action::Stamp => text.blank(),
            None => text.line(PLAIN, format!(", {counts}")),
        };
    }
    text
}

pub fn rolled_back(results: &[RolledBack]) -> Text {
    let mut text = Text::default();
    for result in results {
        let state = format!(": back at version {}", versions(&result.undone.from));
        text.part(BOLD, &result.store).line(PLAIN, state);
        if result.conflicts.count > 0 {
            text.line(
                CAUTION,
                format!("  written after the run: {}", result.conflicts),
            );
        }
        if let Some(saved) = &result.saved {
            text.line(PLAIN, format!("  saved in {}", saved.display()));
        }
        if result.left.count > 0 {
            text.line(CAUTION, format!("  not restored: {}", result.left));
        }
    }
    text.line(GOOD, "Done.");
    text
}

fn versions(versions: &[Version]) -> String {
    let versions: Vec<_> = versions.iter().map(Version::to_string).collect();
    if versions.is_empty() {
        "?".to_owned()
    } else {
        versions.join("/")
    }
}
