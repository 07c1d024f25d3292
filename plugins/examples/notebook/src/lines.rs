//! Text that a notebook holds either as one string or as an array of lines.

use std::borrow::Cow;
use std::iter;

use upcaster_sdk::Result;
use upcaster_sdk::json::{Kind, Value};

/// Where Python's `str.splitlines` cuts. CR LF counts as one break.
pub const BREAKS: [char; 10] = [
    '\n', '\r', '\u{B}', '\u{C}', '\u{1C}', '\u{1D}', '\u{1E}', '\u{85}', '\u{2028}', '\u{2029}',
];

const OUTPUT_FIELDS: [&str; 6] = ["text", "html", "svg", "latex", "javascript", "json"];

/// Turns the lines of a field into its text.
pub type Join = fn(&[Cow<str>]) -> String;

/// Makes one string of each multi-line field of a cell of format 2 or 3.
pub fn join_cell(cell: &mut Value, join: Join) -> Result<()> {
    if cell.at("cell_type")?.as_str()? != "code" {
        return join_fields(cell, &["source", "rendered"], join);
    }
    if let Some(outputs) = cell.find_mut("outputs")? {
        for output in outputs.items_mut()? {
            join_fields(output, &OUTPUT_FIELDS, join)?;
        }
    }
    join_fields(cell, &["input"], join)
}

fn join_fields(object: &mut Value, names: &[&str], join: Join) -> Result<()> {
    for name in names {
        if let Some(field) = object.find_mut(name)?
            && field.kind() == Kind::Array
        {
            let mut lines = Vec::new();
            for line in field.items()? {
                lines.push(line.as_str()?);
            }
            field.replace(join(&lines))?;
        }
    }
    Ok(())
}

/// The lines of `text`, each with its break.
pub fn split(mut text: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let line = text.split_inclusive(BREAKS).next()?;
        let feed_follows = line.ends_with('\r') && text[line.len()..].starts_with('\n');
        let (line, rest) = text.split_at(line.len() + usize::from(feed_follows));
        text = rest;
        Some(line)
    })
}

/// Stores a string as an array of lines, as Jupyter does to keep diffs readable.
pub fn split_field(field: &mut Value) -> Result<()> {
    if field.kind() == Kind::String {
        let text = field.as_str()?.into_owned();
        field.replace(split(&text).collect::<Vec<_>>())?;
    }
    Ok(())
}
