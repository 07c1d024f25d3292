//! Reads what a Liquibase changelog includes, and adds an `include` to it.

use std::collections::BTreeMap;

use granit_parser::{Event, Parser};
use serde_json::json;

use crate::edit::json::Document;
use crate::edit::xml;

const ROOT: &str = "databaseChangeLog";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Xml,
    Yaml,
    Json,
    Sql,
}

/// One item at the top of a changelog, such as an `include` or a `changeSet`.
#[derive(Default)]
pub struct Entry {
    pub kind: String,
    pub attributes: BTreeMap<String, String>,
}

impl Entry {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }
}

pub fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// What follows the `--` of a line of SQL that is all comment.
pub fn comment(line: &str) -> Option<&str> {
    Some(line.trim_start().strip_prefix("--")?.trim())
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "xml" => Some(Self::Xml),
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "sql" => Some(Self::Sql),
            _ => None,
        }
    }

    /// The entries, or `None` if this is not a changelog.
    pub fn read(self, text: &str) -> Result<Option<Vec<Entry>>, String> {
        let text = text.trim_start_matches('\u{feff}');
        match self {
            Self::Sql => {
                let header = text.trim_start().lines().next().and_then(comment);
                let header = header.unwrap_or_default().to_lowercase();
                Ok(header.starts_with("liquibase formatted").then(Vec::new))
            }
            _ if !text.contains(ROOT) => Ok(None),
            Self::Xml => read_xml(text),
            Self::Yaml => read_yaml(text).map_err(|error| error.to_string()),
            Self::Json => read_json(text).map_err(|error| error.to_string()),
        }
    }

    /// The changelog, ending in an `include` of `file`; `None` if its layout prevents that.
    pub fn include(self, text: &str, file: &str) -> Option<String> {
        let new = match self {
            Self::Xml => include_in_xml(text, file)?,
            Self::Yaml => include_in_yaml(text, file)?,
            Self::Json => include_in_json(text, file)?,
            Self::Sql => return None,
        };
        let last = self.read(&new).ok()??.pop()?;
        (last.kind == "include" && last.get("file") == Some(file)).then_some(new)
    }
}

fn read_xml(text: &str) -> Result<Option<Vec<Entry>>, String> {
    let document = xml::document(text)?;
    let root = document.root_element();
    let elements = root.children().filter(|node| node.is_element());
    let entries = elements.map(|element| Entry {
        kind: element.tag_name().name().to_owned(),
        attributes: (element.attributes())
            .map(|attribute| (attribute.name().to_owned(), attribute.value().to_owned()))
            .collect(),
    });
    Ok(root.has_tag_name(ROOT).then(|| entries.collect()))
}

fn read_json(text: &str) -> serde_json::Result<Option<Vec<Entry>>> {
    let document: serde_json::Value = serde_json::from_str(text)?;
    let entry = |item: &serde_json::Value| {
        let (kind, attributes) = item.as_object()?.iter().next()?;
        let attributes = attributes.as_object().into_iter().flatten();
        let attributes = attributes.map(|(name, value)| {
            let text = value.as_str().map(str::to_owned);
            (name.clone(), text.unwrap_or_else(|| value.to_string()))
        });
        Some(Entry {
            kind: kind.clone(),
            attributes: attributes.collect(),
        })
    };
    let items = document[ROOT].as_array();
    Ok(items.map(|items| items.iter().filter_map(entry).collect()))
}

fn read_yaml(text: &str) -> Result<Option<Vec<Entry>>, granit_parser::ScanError> {
    /// An open collection. A mapping holds the key whose value is being read.
    enum Open {
        Sequence,
        Mapping(Option<String>),
    }
    use Open::{Mapping, Sequence};

    let (mut entries, mut open) = (None::<Vec<Entry>>, Vec::new());
    for event in Parser::new_from_str(text) {
        let scalar = match event?.0 {
            Event::SequenceStart { .. } => {
                open.push(Sequence);
                continue;
            }
            Event::MappingStart { .. } => {
                open.push(Mapping(None));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open.pop();
                String::new()
            }
            Event::Scalar { value, .. } => value.into_owned(),
            Event::Alias { .. } => String::new(),
            _ => continue,
        };
        match open.as_slice() {
            [Mapping(None)] if scalar == ROOT => entries = Some(Vec::new()),
            [Mapping(Some(root)), Sequence, Mapping(None)] if root == ROOT => {
                entries.get_or_insert_default().push(Entry {
                    kind: scalar.clone(),
                    ..Entry::default()
                });
            }
            [Mapping(Some(root)), Sequence, _, Mapping(Some(name))] if root == ROOT => {
                if let Some(entry) = entries.as_mut().and_then(|entries| entries.last_mut()) {
                    entry.attributes.insert(name.clone(), scalar.clone());
                }
            }
            _ => {}
        }
        if let Some(Mapping(key)) = open.last_mut() {
            *key = key.is_none().then_some(scalar);
        }
    }
    Ok(entries)
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn include_in_xml(text: &str, file: &str) -> Option<String> {
    let document = xml::document(text).ok()?;
    let root = document.root_element();
    let (before, end_tag) = text[..root.range().end].rsplit_once("</")?;
    let prefix = &end_tag[..end_tag.find(ROOT)?];
    let first = root.first_element_child();
    let first_line = first.and_then(|node| text[..node.range().start].rsplit_once('\n'));
    let indent = first_line.map_or("    ", |(_, line)| indentation(line));
    let (before, after) = text.split_at(before.trim_end().len());
    let file = file.replace('&', "&amp;").replace('<', "&lt;");
    let (file, line_end) = (file.replace('"', "&quot;"), line_end(text));
    Some(format!(
        "{before}{line_end}{indent}<{prefix}include file=\"{file}\" \
         relativeToChangelogFile=\"true\"/>{after}"
    ))
}

fn include_in_yaml(text: &str, file: &str) -> Option<String> {
    let is_item = |line: &&str| line.split_whitespace().next() == Some("-");
    let indent = text.lines().find(is_item).map_or("  ", indentation);
    let (file, line_end) = (serde_json::to_string(file).ok()?, line_end(text));
    let gap = if text.ends_with('\n') { "" } else { line_end };
    Some(format!(
        "{text}{gap}{indent}- include:{line_end}\
         {indent}    file: {file}{line_end}\
         {indent}    relativeToChangelogFile: true{line_end}"
    ))
}

fn include_in_json(text: &str, file: &str) -> Option<String> {
    let mut document = Document::parse(text.as_bytes()).ok()?;
    let include = json!({ "include": { "file": file, "relativeToChangelogFile": true } });
    document.at_mut(ROOT).ok()?.push(include).ok()?;
    String::from_utf8(document.to_vec().ok()?).ok()
}
