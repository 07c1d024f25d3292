//! A plan, in brief and in full.

use upcaster::{Bytes, Count, Plan, StepInfo, StorePlan, VersionPlan};

use super::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Text};

/// A line for each store.
pub fn status(plan: &Plan) -> Text {
    let mut text = Text::default();
    for store in &plan.stores {
        let mut groups: Vec<_> = store
            .versions
            .iter()
            .map(|found| group(store, found))
            .collect();
        if store.unreadable > 0 {
            groups.push(format!(
                "{} of unknown version",
                Count(store.unreadable, "record")
            ));
        }
        text.part(BOLD, &store.store).part(PLAIN, ": ");
        match (groups.is_empty(), &store.refusal) {
            (true, Some(_)) => &mut text,
            (true, None) => text.part(PLAIN, "empty; "),
            (false, _) => text.part(PLAIN, groups.join(", ") + "; "),
        };
        match &store.refusal {
            Some(refusal) => text.line(BAD, format!("refused: {}", refusal.message())),
            None if store.pending => text.line(CAUTION, format!("pending to {}", store.target)),
            None => text.line(GOOD, "up to date"),
        };
    }
    absent(&mut text, plan);
    text.line(DIM, &plan.about);
    text
}

pub fn plan(plan: &Plan) -> Text {
    let mut text = Text::default();
    for store in plan.stores.iter().filter(|store| !store.pending) {
        let state = format!(": up to date at version {}", store.target);
        text.part(BOLD, &store.store).line(PLAIN, state);
    }
    absent(&mut text, plan);
    for store in plan.stores.iter().filter(|store| store.pending) {
        pending(text.paragraph(), store);
    }
    if !plan.is_pending() {
        text.line(GOOD, "Nothing to do.");
    }
    text
}

fn absent(text: &mut Text, plan: &Plan) {
    for store in &plan.absent {
        text.part(BOLD, store)
            .line(DIM, ": optional, and does not exist");
    }
}

fn group(store: &StorePlan, group: &VersionPlan) -> String {
    let alone = store
        .versions
        .iter()
        .all(|other| other.domain == store.domain);
    match group.records {
        Some(values) if !alone => format!(
            "{} {} at version {}",
            Count(values, ""),
            group.domain,
            group.version
        ),
        Some(records) => format!("{} at version {}", Count(records, "record"), group.version),
        None => format!("at version {}", group.version),
    }
}

fn pending(text: &mut Text, store: &StorePlan) {
    let StorePlan { domain, target, .. } = store;
    text.part(BOLD, &store.store);
    let is_at_target = |group: &VersionPlan| group.domain == *domain && group.version == *target;
    if store.unreadable == 0 && store.notes.is_empty() && store.versions.iter().all(is_at_target) {
        let why = if store.versions.is_empty() {
            "is empty, and "
        } else {
            ""
        };
        text.line(PLAIN, format!(": {why}gets the stamp {domain} {target}"));
        return;
    }
    text.line(PLAIN, format!(": {domain} to version {target}"));
    // Chains meet and go on together, so each hop is explained once.
    let mut hops = Vec::new();
    for at_version in &store.versions {
        let stops = at_version.chain.iter().map(|hop| format!(" -> {}", hop.to));
        let way = match stops.collect::<String>() {
            stops if stops.is_empty() => "stays".to_owned(),
            stops => format!("{}{stops}", at_version.version),
        };
        text.line(PLAIN, format!("  {}: {way}", group(store, at_version)));
        hops.extend(&at_version.chain);
    }
    hops.sort_by_key(|hop| (&hop.to, &hop.from));
    let mut shown = Vec::new();
    for info in hops.iter().flat_map(|hop| &hop.steps) {
        if !shown.contains(&(&info.step, &info.file)) {
            if shown.is_empty() {
                text.line(PLAIN, "  steps:");
            }
            shown.push((&info.step, &info.file));
            step(text, info);
        }
    }
    if store.disk_bytes > 0 {
        text.line(
            PLAIN,
            format!("  disk needed: about {}", Bytes(store.disk_bytes as usize)),
        );
    }
    for note in &store.notes {
        text.line(CAUTION, format!("  note: {note}"));
    }
}

pub fn step(text: &mut Text, step: &StepInfo) {
    text.part(PLAIN, format!("    {}", step.step));
    if let Some(file) = &step.file {
        text.part(PLAIN, format!(" ({file})"));
    }
    let summary = step.summary.iter().map(|summary| format!(": {summary}"));
    text.line(PLAIN, summary.collect::<String>());
    if let Some(class) = step.layout {
        text.line(PLAIN, format!("      layout: {class}"));
    }
    for field in &step.fields {
        text.line(
            PLAIN,
            format!(
                "        {}: {} ({})",
                field.field, field.change, field.class
            ),
        );
    }
    if step.drops {
        text.line(CAUTION, "      may delete records");
    }
    for note in &step.notes {
        text.line(PLAIN, format!("      note: {note}"));
    }
    for risk in &step.risks {
        text.line(CAUTION, format!("      risk: {risk}"));
    }
}
