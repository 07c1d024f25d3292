//! Attempts, and undoing them.

use upcaster::{Action, Attempt, RolledBack, Version};

use super::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Text};

pub fn attempts(attempts: &[(String, Attempt)]) -> Text {
    let mut text = Text::default();
    for (store, attempt) in attempts {
        let way = each_domain(attempt, |from, to| format!("{from} -> {to}"));
        let what = match attempt.action {
            Action::Stamp => format!("stamp {}", each_domain(attempt, |_, to| to)),
            Action::Rollback => format!("rollback {way}"),
            _ if attempt.from.last() > attempt.to.last()
                && attempt.from.first() >= attempt.to.first() =>
            {
                format!("downgrade {way}")
            }
            _ => format!("migrate {way}"),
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
            None => text.line(PLAIN, format!(", {}", attempt.counts)),
        };
        (attempt.diagnosis.iter()).for_each(|found| super::diagnosis(&mut text, found));
    }
    text
}

pub fn rolled_back(results: &[RolledBack]) -> Text {
    let mut text = Text::default();
    for result in results {
        let mixed = result.undone.domains.is_empty() && result.undone.from.len() > 1;
        let state = format!(
            ": back at {} {}",
            if mixed { "versions" } else { "version" },
            each_domain(&result.undone, |from, _| from)
        );
        text.part(BOLD, &result.store).line(PLAIN, state);
        if result.conflicts.count > 0 {
            text.line(
                CAUTION,
                format!("  written after the run: {}", result.conflicts),
            );
        }
        let copy = result.saved.iter().map(|file| file.display().to_string());
        for (place, how) in (result.saved_in_store.clone().into_iter().chain(copy))
            .zip(["saved in", "with a copy in"])
        {
            text.line(PLAIN, format!("  {how} {place}"));
        }
        if result.left.count > 0 {
            text.line(CAUTION, format!("  not restored: {}", result.left));
        }
    }
    text.line(GOOD, "Done.");
    text
}

/// `show` gets the versions before and after.
fn each_domain(attempt: &Attempt, show: fn(String, String) -> String) -> String {
    let each = (attempt.domains.iter()).map(|one| {
        let shown = show(versions(one.from.as_slice()), one.to.to_string());
        format!("{} {shown}", one.domain)
    });
    match attempt.domains.is_empty() {
        true => show(versions(&attempt.from), versions(&attempt.to)),
        false => each.collect::<Vec<_>>().join(", "),
    }
}

fn versions(versions: &[Version]) -> String {
    let versions: Vec<_> = versions.iter().map(Version::to_string).collect();
    match versions.as_slice() {
        [] => "?".to_owned(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}
