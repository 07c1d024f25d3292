//! Format 3 to 4: the outputs of a code cell.

use upcaster_sdk::Result;
use upcaster_sdk::json::Value;

use crate::lines;
use crate::losses::Losses;
use crate::v3::ensure_metadata;

const MIME_TYPES: [(&str, &str); 8] = [
    ("text", "text/plain"),
    ("html", "text/html"),
    ("latex", "text/latex"),
    ("json", "application/json"),
    ("png", "image/png"),
    ("jpeg", "image/jpeg"),
    ("svg", "image/svg+xml"),
    ("javascript", "application/javascript"),
];

pub fn upgrade(output: &mut Value, losses: &mut Losses) -> Result<()> {
    match output.get::<String>("output_type")?.as_str() {
        "pyerr" => Ok(output.set("output_type", "error")?),
        "stream" => {
            losses.rename_or(output, "stream", "name", Some("stdout"))?;
            output.find_mut("text")?.map_or(Ok(()), lines::split_field)
        }
        "pyout" => {
            output.set("output_type", "execute_result")?;
            losses.rename_or(output, "prompt_number", "execution_count", None)?;
            bundle(output, losses)
        }
        "display_data" => bundle(output, losses),
        _ => Ok(()),
    }
}

/// Gathers an output's representations in `data`, under their MIME types.
fn bundle(output: &mut Value, losses: &mut Losses) -> Result<()> {
    ensure_metadata(output)?;
    let representations: Vec<_> = output
        .members()?
        .map(|(name, _)| name.into_owned())
        .filter(|name| {
            !matches!(
                name.as_str(),
                "output_type" | "execution_count" | "metadata"
            )
        })
        .collect();
    let mut data = Value::object();
    for name in representations {
        data.set(&name, output.remove(&name)?.unwrap_or_default())?;
    }
    for (short, mime) in MIME_TYPES {
        losses.rename(&mut data, short, mime)?;
        losses.rename(output.at_mut("metadata")?, short, mime)?;
    }
    for (mime, value) in data.members_mut()? {
        match &*mime {
            "application/json" => {
                let parsed = Value::from_json(value.as_str()?.as_bytes());
                let place = &losses.place;
                *value = parsed.map_err(|error| format!("{place}: in its JSON output: {error}"))?;
            }
            "image/svg+xml" | "application/javascript" => lines::split_field(value)?,
            _ if mime.starts_with("text/") && !mime.ends_with("+json") => {
                lines::split_field(value)?
            }
            _ => {}
        }
    }
    Ok(output.set("data", data)?)
}
