//! A plan, in brief and in full.

use std::collections::BTreeSet;

use upcaster::{
    Bytes, Count, FieldChange, Infeasible, Plan, StepInfo, Stitching, StorePlan, VersionPlan,
};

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
        groups.extend(untagged(store));
        text.part(BOLD, &store.store).part(PLAIN, ": ");
        match (groups.is_empty(), &store.refusal) {
            (true, Some(_)) => &mut text,
            (true, None) => text.part(PLAIN, "empty; "),
            (false, _) => text.part(PLAIN, groups.join(", ") + "; "),
        };
        match &store.refusal {
            Some(refusal) => text.line(BAD, format!("refused: {}", refusal.message())),
            None if store.pending => {
                let targets = targets(store);
                text.line(
                    CAUTION,
                    format!("pending to {}", targets.trim_prefix("version ")),
                )
            }
            None => text.line(GOOD, "up to date"),
        };
        (store.refusal.iter()).for_each(|refusal| super::way_out(&mut text, refusal));
    }
    absent(&mut text, plan);
    (plan.infeasible.iter()).for_each(|found| infeasible(&mut text, found));
    text.line(DIM, &plan.about);
    text
}

pub fn plan(plan: &Plan) -> Text {
    let mut text = Text::default();
    for store in plan.stores.iter().filter(|store| !store.pending) {
        text.part(BOLD, &store.store);
        match untagged(store) {
            Some(records) => text.line(
                CAUTION,
                format!(": {records}; check the `tag` in its `version`"),
            ),
            None => text.line(PLAIN, format!(": up to date at {}", targets(store))),
        };
    }
    absent(&mut text, plan);
    for store in plan.stores.iter().filter(|store| store.pending) {
        pending(text.paragraph(), store);
    }
    for note in &plan.notes {
        text.line(CAUTION, format!("note: {note}"));
    }
    if !plan.is_pending() {
        text.line(GOOD, "Nothing to do.");
    }
    text
}

/// Only with tags can a record have no version at all.
fn untagged(store: &StorePlan) -> Option<String> {
    let has_none = store.versions.is_empty() && store.unreadable == 0 && store.refusal.is_none();
    (has_none && store.records > 0).then(|| {
        format!(
            "{} with no tag that a plugin knows",
            Count(store.records, "record")
        )
    })
}

fn absent(text: &mut Text, plan: &Plan) {
    for store in &plan.absent {
        text.part(BOLD, store)
            .line(DIM, ": optional, and does not exist");
    }
}

pub fn group(store: &StorePlan, group: &VersionPlan) -> String {
    let alone = store
        .versions
        .iter()
        .all(|other| other.domain == store.domain);
    match group.records {
        _ if !store.domains.is_empty() => format!("{} at version {}", group.domain, group.version),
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

/// Such as `version 3`, or `keycloak 25.0.0, flyway 10.0.0`.
fn targets(store: &StorePlan) -> String {
    let each = store
        .domains
        .iter()
        .map(|domain| format!("{domain} {}", store.targets[domain]));
    match store.domains.is_empty() {
        true => format!("version {}", store.target),
        false => each.collect::<Vec<_>>().join(", "),
    }
}

/// In the order that they run. Chains meet and go on together, so each is given once.
pub fn steps(store: &StorePlan) -> Vec<&StepInfo> {
    let mut hops: Vec<_> = store
        .versions
        .iter()
        .flat_map(|group| &group.chain)
        .collect();
    if store.domains.is_empty() {
        hops.sort_by_key(|hop| (&hop.to, &hop.from));
        if hops.iter().any(|hop| hop.to < hop.from) {
            hops.reverse();
        }
    }
    let mut seen = BTreeSet::new();
    let steps = hops.iter().flat_map(|hop| &hop.steps);
    (steps.filter(|step| seen.insert((&step.step, &step.plugin, step.index)))).collect()
}

pub fn infeasible(text: &mut Text, infeasible: &Infeasible) {
    for rule in &infeasible.broken {
        text.line(BAD, &rule.problem);
        for (label, value) in [("reason", &rule.reason), ("source", &rule.source)] {
            (value.iter()).for_each(|value| _ = text.line(PLAIN, format!("  {label}: {value}")));
        }
        text.line(DIM, format!("  says the plugin {}", rule.plugin));
    }
    text.line(
        PLAIN,
        match infeasible.alternatives.is_empty() {
            true => {
                "No other targets that can be reached would work either; add the missing steps."
            }
            false => "The nearest targets that would work:",
        },
    );
    (infeasible.flags()).for_each(|flags| _ = text.line(GOOD, format!("  {flags}")));
}

fn pending(text: &mut Text, store: &StorePlan) {
    let StorePlan { domain, target, .. } = store;
    text.part(BOLD, &store.store);
    let is_at_target =
        |group: &VersionPlan| store.targets.get(&group.domain) == Some(&group.version);
    if store.unreadable == 0 && store.versions.iter().all(is_at_target) {
        let why = if store.versions.is_empty() {
            "is empty, and "
        } else {
            ""
        };
        let stamp = if store.domains.is_empty() {
            format!("{domain} {target}")
        } else {
            targets(store)
        };
        text.line(PLAIN, format!(": {why}gets the stamp {stamp}"));
        return;
    }
    text.line(
        PLAIN,
        match store.domains.is_empty() {
            true if *domain == store.store => format!(": to {}", targets(store)),
            true => format!(": {domain} to {}", targets(store)),
            false => format!(": {} to {}", Count(store.records, "file"), targets(store)),
        },
    );
    for at_version in &store.versions {
        let stops = at_version.chain.iter().map(|hop| format!(" -> {}", hop.to));
        let way = match stops.collect::<String>() {
            stops if stops.is_empty() => "stays".to_owned(),
            stops => format!("{}{stops}", at_version.version),
        };
        text.line(PLAIN, format!("  {}: {way}", group(store, at_version)));
    }
    let steps = steps(store);
    if !steps.is_empty() {
        text.line(PLAIN, "  steps:");
    }
    steps.into_iter().for_each(|info| step(text, info));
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

pub const SEAM_WARNING: &str = "where any edits of yours will be replaced";

pub fn stitching(stitcher: &Stitching) -> String {
    let who = match stitcher.sandboxed {
        true => "the plugin's function does it, in the sandbox",
        false => "the project's command does it, outside the sandbox",
    };
    format!("{}; {who}", stitcher.why)
}

/// Which files a step is limited to, and how many there are.
pub fn files(step: &StepInfo) -> Vec<String> {
    let count = step.files.map(|files| Count(files, "file").to_string());
    step.file.iter().cloned().chain(count).collect()
}

pub fn field(change: &FieldChange) -> String {
    format!("{}: {} ({})", change.field, change.change, change.class)
}

pub fn step(text: &mut Text, step: &StepInfo) {
    text.part(PLAIN, format!("    {}", step.step));
    let files = files(step);
    if !files.is_empty() {
        text.part(
            if step.files == Some(0) {
                CAUTION
            } else {
                PLAIN
            },
            format!(" ({})", files.join(", ")),
        );
    }
    let mut lines = step.summary.iter().chain(&step.effect);
    text.line(
        PLAIN,
        lines
            .next()
            .map_or(String::new(), |first| format!(": {first}")),
    );
    lines.for_each(|effect| _ = text.line(DIM, format!("      {effect}")));
    for (label, sql) in [("sql", &step.sql), ("undo_sql", &step.undo_sql)] {
        if let Some(sql) = sql {
            text.line(PLAIN, format!("      {label}:"))
                .block(DIM, "        ", sql);
        }
    }
    if let Some(stitcher) = &step.stitcher {
        text.line(CAUTION, format!("      stitcher: {}", stitching(stitcher)));
        if !stitcher.seams.is_empty() {
            text.line(
                CAUTION,
                format!("      seams, {SEAM_WARNING}: {}", stitcher.seams.join(", ")),
            );
        }
    }
    if let Some(class) = step.layout {
        text.line(PLAIN, format!("      layout: {class}"));
    }
    for change in &step.fields {
        text.line(PLAIN, format!("        {}", field(change)));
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
