//! The formats, and how each spells a name and a value.

use super::key::{self, Part};
use super::tree::{Node, Parsed, Value};
use super::{jsonc, properties, toml, xml, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
    Toml,
    Properties,
    Xml,
}

const EXTENSIONS: [(&str, Format); 6] = [
    ("json", Format::Json),
    ("yml", Format::Yaml),
    ("yaml", Format::Yaml),
    ("toml", Format::Toml),
    ("properties", Format::Properties),
    ("xml", Format::Xml),
];

impl Format {
    /// The format that a path's extension names.
    pub(super) fn named_by(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        let mut known = EXTENSIONS.iter();
        let (_, format) = known.find(|(name, _)| name.eq_ignore_ascii_case(extension))?;
        Some(*format)
    }

    pub fn of(path: Option<&str>) -> Self {
        path.and_then(Self::named_by).unwrap_or(Self::Json)
    }

    /// Only in a file may JSON have comments and trailing commas.
    pub(super) fn parse(self, text: &str, is_file: bool) -> Result<Parsed, String> {
        match self {
            Self::Json => jsonc::parse(text, is_file),
            Self::Yaml => yaml::parse(text),
            Self::Toml => toml::parse(text),
            Self::Properties => properties::parse(text),
            Self::Xml => xml::parse(text),
        }
    }

    /// Whether `1` and `"1"` differ, and lists and maps can be written as one value.
    pub fn has_types(self) -> bool {
        !matches!(self, Self::Properties | Self::Xml)
    }

    /// Whether two values are the same, their entries aside.
    pub fn same(self, a: &Value, b: &Value) -> bool {
        a == b || !self.has_types() && a.text().is_some() && a.text() == b.text()
    }

    /// The parts as one name, quoted as `old` is.
    pub(super) fn name(self, parts: &[Part<&str>], old: &str) -> String {
        match self {
            Self::Json => jsonc::string(&key::join(parts)),
            Self::Yaml => yaml::string(&key::join(parts), old, true),
            Self::Toml => toml::name(parts, old),
            Self::Properties => properties::name(&key::join(parts)),
            Self::Xml => key::join(parts).trim_start_matches('@').to_owned(),
        }
    }

    /// A value, quoted as `old` is, or `None` if the format has no such value.
    pub(super) fn value(self, node: &Node, old: &str, bracketed: bool) -> Option<String> {
        Some(match (&node.value, self) {
            (Value::Bare(text), _) if text == "null" => {
                matches!(self, Self::Json | Self::Yaml).then(|| text.clone())?
            }
            (Value::Bare(text), _) => text.clone(),
            (Value::Text(text), Self::Json) => jsonc::string(text),
            (Value::Text(text), Self::Yaml) => yaml::string(text, old, bracketed),
            (Value::Text(text), Self::Toml) => toml::string(text, old),
            (Value::Text(text), Self::Properties) => properties::value(text),
            (Value::Text(text), Self::Xml) => xml::text(text, old, bracketed),
            (Value::Map | Value::List, _) if self.has_types() => self.collection(node)?,
            _ => return None,
        })
    }

    fn collection(self, node: &Node) -> Option<String> {
        let mut entries = Vec::new();
        for entry in &node.entries {
            let value = self.value(&entry.node, "", true)?;
            entries.push(match entry.names.first()?.borrowed() {
                item if item.is_position() => value,
                name if self == Self::Toml => format!("{} = {value}", self.name(&[name], "")),
                name => format!("{}: {value}", self.name(&[name], "")),
            });
        }
        Some(match node.value {
            Value::List => format!("[{}]", entries.join(", ")),
            _ => format!("{{{}}}", entries.join(", ")),
        })
    }
}
