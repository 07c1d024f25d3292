//! The steps that act on a store as a whole, and not record by record.

use std::fmt;

use memchr::memmem;
use serde::Deserialize;

use crate::manifest::one_or_many;

#[derive(Debug)]
pub enum Whole {
    Sql(Sql),
    Create(Create),
    Move(Move),
    /// A task for the project's `stitcher` command.
    Stitch,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// Its name, under which it runs once.
    pub id: Text,
    /// The statements.
    pub sql: Text,
    /// The statements that undo them, without which a run in a database cannot be rolled back.
    pub undo_sql: Option<Text>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Create {
    pub path: InnerPath,
    /// The text of the new file.
    pub content: String,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "WrittenMove")]
pub struct Move {
    pub from: String,
    pub to: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct WrittenMove {
    /// A file, or a folder with all its files.
    from: InnerPath,
    to: InnerPath,
}

impl TryFrom<WrittenMove> for Move {
    type Error = &'static str;

    fn try_from(WrittenMove { from, to }: WrittenMove) -> Result<Self, Self::Error> {
        let (from, to) = (from.0, to.0);
        match std::path::Path::new(&to).starts_with(&from) {
            true => Err(
                "`to` is `from` or within it, so a second run would move it again; name another place",
            ),
            false => Ok(Self { from, to }),
        }
    }
}

/// What the stitcher is to replace.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Seam {
    /// Text that shows the old use.
    pub old_pattern: Text,
    /// Text that shows the new use.
    pub new_pattern: String,
    /// The names of the places that are rewritten, with any edits that people made there.
    #[serde(default, deserialize_with = "one_or_many")]
    #[cfg_attr(test, schemars(with = "Option<crate::manifest::Lines>"))]
    pub seams: Vec<String>,
}

impl Seam {
    /// Whether the old pattern occurs other than as a part of the new one.
    pub fn is_left_in(&self, body: &[u8]) -> bool {
        let count = |text: &[u8], pattern: &str| memmem::find_iter(text, pattern).count();
        let (old, new) = (&self.old_pattern.0, &self.new_pattern);
        count(body, old) > count(body, new) * count(new.as_bytes(), old)
    }
}

impl fmt::Display for Seam {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "replace `{}` with `{}`",
            self.old_pattern.0, self.new_pattern
        )
    }
}

/// Text that is not blank.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct Text(pub String);

impl TryFrom<String> for Text {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            "" => Err("it is empty"),
            _ => Ok(Self(text)),
        }
    }
}

/// A path within the store's folder, with `/` between its names.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct InnerPath(pub String);

impl TryFrom<String> for InnerPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let names: Vec<_> = text
            .split('/')
            .filter(|name| !["", "."].contains(name))
            .collect();
        if text.contains(['\\', '\0']) {
            Err("write the path with `/` between its names")
        } else if text.starts_with('/') || names.is_empty() || names.contains(&"..") {
            Err(
                "the path must lead to a place within the store's folder, such as \"config/app.yml\"",
            )
        } else {
            Ok(Self(names.join("/")))
        }
    }
}
