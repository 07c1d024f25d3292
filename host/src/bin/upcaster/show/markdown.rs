//! A plan for a pull request: Markdown, with a Mermaid graph of the versions.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use upcaster::{Bytes, Count, Infeasible, Plan, Printable, StepInfo, StorePlan};

use super::Text;
use super::plan::{SEAM_WARNING, field, files, group, steps, stitching};

pub fn plan(plan: &Plan) -> Text {
    let mut out = "## Migration plan\n".to_owned();
    if let Some(infeasible) = &plan.infeasible {
        refusal(&mut out, infeasible);
    }
    if !plan.is_pending() {
        out += "\nNothing to do.\n";
    }
    for store in &plan.stores {
        let _ = writeln!(out, "\n### {}\n", inline(&store.store));
        let _ = match &store.refusal {
            Some(refusal) => writeln!(out, "**Refused:** {}", inline(refusal.message())),
            None if store.pending => pending(&mut out, store),
            None => writeln!(out, "Up to date."),
        };
    }
    bullets(
        &mut out,
        "For the whole project",
        plan.notes.iter().map(inline),
    );
    let _ = writeln!(out, "\n<sub>{}</sub>", inline(&plan.about));
    Text::raw(out)
}

fn refusal(out: &mut String, infeasible: &Infeasible) {
    let heading = "Refused: these targets do not go together";
    bullets(out, heading, infeasible.broken.iter().map(inline));
    bullets(
        out,
        "The nearest that would work",
        infeasible.flags().map(inline),
    );
}

fn pending(out: &mut String, store: &StorePlan) -> std::fmt::Result {
    for found in &store.versions {
        let end = found
            .chain
            .last()
            .map_or("stays".to_owned(), |hop| format!("to {}", inline(&hop.to)));
        writeln!(out, "- {}: {end}", inline(group(store, found)))?;
    }
    if store.disk_bytes > 0 {
        writeln!(
            out,
            "- Disk needed: about {}",
            Bytes(store.disk_bytes as usize)
        )?;
    }
    let steps = steps(store);
    if steps.is_empty() {
        bullets(out, "Notes", store.notes.iter().map(inline));
        return writeln!(out, "\nNo step runs.");
    }
    graph(out, store)?;
    writeln!(
        out,
        "\n| # | Step | Type | Files | What it does |\n| --: | --- | --- | --- | --- |"
    )?;
    for (number, step) in (1..).zip(&steps) {
        let hop = step
            .step
            .strip_suffix(&format!(" {}", step.kind))
            .unwrap_or(&step.step);
        let files = files(step).into_iter().map(inline);
        let does = (step.summary.iter().chain(&step.effect).map(inline))
            .chain(step.fields.iter().map(field).map(inline));
        let [files, does] = [files.collect(), does.collect()].map(|cell: Vec<_>| cell.join("<br>"));
        writeln!(
            out,
            "| {number} | {} | `{}` | {files} | {does} |",
            inline(hop),
            step.kind
        )?;
    }
    let numbered = |lines: fn(&StepInfo) -> Vec<String>| {
        (1..).zip(&steps).flat_map(move |(number, step): (u32, _)| {
            lines(step)
                .into_iter()
                .map(move |line| format!("Step {number}: {}", inline(line)))
        })
    };
    bullets(
        out,
        "Needs the stitcher",
        numbered(|step| step.stitcher.iter().map(stitching).collect()),
    );
    let seams = |step: &StepInfo| {
        step.stitcher
            .iter()
            .flat_map(|stitcher| stitcher.seams.clone())
            .collect()
    };
    bullets(out, &format!("Seams, {SEAM_WARNING}"), numbered(seams));
    let drops =
        |step: &StepInfo| Vec::from_iter(step.drops.then(|| "It may delete records.".to_owned()));
    bullets(
        out,
        "Risks",
        numbered(drops).chain(numbered(|step| step.risks.clone())),
    );
    bullets(
        out,
        "Notes",
        numbered(|step| step.notes.clone()).chain(store.notes.iter().map(inline)),
    );
    for (number, step) in (1..).zip(&steps) {
        for (what, sql) in [("SQL of", &step.sql), ("SQL that undoes", &step.undo_sql)] {
            if let Some(sql) = sql {
                writeln!(out, "\n**{what} step {number}**\n\n{}", fenced(sql))?;
            }
        }
    }
    Ok(())
}

fn graph(out: &mut String, store: &StorePlan) -> std::fmt::Result {
    writeln!(out, "\n```mermaid\nflowchart LR")?;
    let (mut nodes, mut edges) = (Vec::new(), BTreeSet::new());
    for found in &store.versions {
        let mut node = |version, out: &mut String| {
            let node = (&found.domain, version);
            nodes
                .iter()
                .position(|other| *other == node)
                .unwrap_or_else(|| {
                    let _ = writeln!(
                        out,
                        "  v{}[\"{} {version}\"]",
                        nodes.len(),
                        label(&found.domain)
                    );
                    nodes.push(node);
                    nodes.len() - 1
                })
        };
        node(&found.version, out);
        for hop in &found.chain {
            let (from, to) = (node(&hop.from, out), node(&hop.to, out));
            let is_stitched = hop.steps.iter().any(|step| step.stitcher.is_some());
            let (arrow, how) = if is_stitched {
                ("==>", ", with the stitcher")
            } else {
                ("-->", "")
            };
            if edges.insert((from, to)) {
                writeln!(
                    out,
                    "  v{from} {arrow}|\"{}{how}\"| v{to}",
                    Count(hop.steps.len() as u64, "step")
                )?;
            }
        }
    }
    writeln!(out, "```")
}

fn bullets(out: &mut String, heading: &str, items: impl Iterator<Item = String>) {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    if !items.is_empty() {
        let _ = write!(out, "\n**{heading}**\n\n{items}");
    }
}

/// Text that stays text: no markup, no HTML, no new table cell and no mention of anyone.
fn inline(text: impl Display) -> String {
    let mut escaped = String::new();
    for c in Printable(text).to_string().chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' => {
                escaped.extend(['\\', c])
            }
            '@' => escaped.push_str("@&#8203;"),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Mermaid has entity codes of its own.
fn label(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || matches!(c, ' ' | '-' | '.') {
        true => c.to_string(),
        false => format!("#{};", c as u32),
    };
    text.chars().map(escape).collect()
}

/// The fence is longer than any run of backticks within.
fn fenced(sql: &str) -> String {
    let longest = sql.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let lines = sql
        .lines()
        .map(|line| format!("{}\n", Printable(line.replace('\t', "    "))));
    format!("{fence}sql\n{}{fence}", lines.collect::<String>())
}
