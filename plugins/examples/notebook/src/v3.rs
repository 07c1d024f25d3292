//! Format 2 to 3.

use upcaster_sdk::json::Value;
use upcaster_sdk::{Document, Result};

use crate::lines;

pub fn upgrade(notebook: &mut Document) -> Result<()> {
    for worksheet in notebook.at_mut("worksheets")?.items_mut()? {
        for cell in worksheet.at_mut("cells")?.items_mut()? {
            lines::join_cell(cell, |lines| lines.join("\n"))?;
            ensure_metadata(cell)?;
        }
    }
    notebook.set("nbformat", 3)?;
    notebook.set("nbformat_minor", 0)?;
    Ok(())
}

pub fn ensure_metadata(object: &mut Value) -> Result<()> {
    if !object.has("metadata")? {
        object.set("metadata", Value::object())?;
    }
    Ok(())
}
