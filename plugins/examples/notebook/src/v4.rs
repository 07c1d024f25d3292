//! Format 3 to 4: the notebook and its cells.

use std::borrow::Cow;
use std::mem;

use upcaster_sdk::json::Value;
use upcaster_sdk::{Call, Document, Result};

use crate::losses::Losses;
use crate::v3::ensure_metadata;
use crate::{lines, outputs};

pub fn upgrade(notebook: &mut Document, call: &mut Call) -> Result<()> {
    let place = "the notebook".to_owned();
    let mut losses = Losses { call, place };
    losses.remove(notebook.at_mut("metadata")?, "name")?;
    losses.remove(notebook, "cells")?;
    // The rest is bookkeeping, and the signature would no longer match.
    notebook.remove(["metadata", "signature"])?;
    for name in ["orig_nbformat", "orig_nbformat_minor"] {
        notebook.remove(name)?;
        notebook.remove(["metadata", name])?;
    }

    let mut cells = Value::array();
    for (number, worksheet) in (1..).zip(notebook.at_mut("worksheets")?.items_mut()?) {
        for cell in worksheet.at_mut("cells")?.items_mut()? {
            let index = cells.len()?;
            losses.place = format!("cell {}", index + 1);
            upgrade_cell(cell, index, &mut losses)?;
            cells.push(mem::take(cell))?;
        }
        losses.place = format!("worksheet {number}");
        for (name, value) in worksheet.members()?.filter(|(name, _)| name != "cells") {
            losses.report(&name, value)?;
        }
    }
    notebook.rename("worksheets", "cells")?;
    notebook.set("cells", cells)?;
    notebook.set("nbformat", 4)?;
    if !notebook.has("nbformat_minor")? {
        notebook.insert_after("nbformat", "nbformat_minor", 0)?;
    }
    notebook.set("nbformat_minor", 5)?;
    // The cells are two levels shallower now.
    notebook.reindent(" ")?;
    Ok(())
}

/// Some writers of format 3 kept each line's break, and some did not.
fn join(lines: &[Cow<str>]) -> String {
    match lines.first() {
        Some(first) if first.ends_with(['\n', '\r']) => lines.concat(),
        _ => lines.join("\n"),
    }
}

fn upgrade_cell(cell: &mut Value, index: usize, losses: &mut Losses) -> Result<()> {
    lines::join_cell(cell, join)?;
    ensure_metadata(cell)?;
    cell.remove("trusted")?;
    cell.remove(["metadata", "trusted"])?;
    losses.remove(cell, "id")?;
    cell.insert_after("cell_type", "id", format!("cell-{index}"))?;
    match cell.get::<String>("cell_type")?.as_str() {
        "code" => upgrade_code(cell, losses)?,
        "heading" => upgrade_heading(cell)?,
        "html" => cell.set("cell_type", "markdown")?,
        _ => {}
    }
    cell.find_mut("source")?.map_or(Ok(()), lines::split_field)
}

fn upgrade_code(cell: &mut Value, losses: &mut Losses) -> Result<()> {
    // Format 3 wrote "python" in every cell, whatever the kernel, so only another value is news.
    if let Some(language) = cell.remove("language")?
        && !language.as_str().is_ok_and(|name| name == "python")
    {
        losses.report("language", &language)?;
    }
    if cell.has("collapsed")? {
        losses.remove(cell.at_mut("metadata")?, "collapsed")?;
        cell.move_to("collapsed", ["metadata", "collapsed"])?;
    }
    losses.rename_or(cell, "input", "source", Some(""))?;
    losses.rename_or(cell, "prompt_number", "execution_count", None)?;
    for output in cell.at_mut("outputs")?.items_mut()? {
        outputs::upgrade(output, losses)?;
    }
    Ok(())
}

fn upgrade_heading(cell: &mut Value) -> Result<()> {
    let level: u8 = cell.get_opt("level")?.unwrap_or(1);
    let title: String = cell.get_opt("source")?.unwrap_or_default();
    let words: Vec<_> = lines::split(&title)
        .map(|line| line.trim_end_matches(lines::BREAKS))
        .collect();
    let marks = "#".repeat(level.into());
    cell.remove("level")?;
    cell.set("cell_type", "markdown")?;
    cell.set("source", format!("{marks} {}", words.join(" ")))?;
    Ok(())
}
