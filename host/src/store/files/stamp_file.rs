//! A folder's stamp, kept in one of its own files.

use std::path::{Path, PathBuf};

use crate::declared::InnerPath;
use crate::edit::json::{self, Key, Pointer};
use crate::error::{Error, Result};
use crate::history::{Stamp, Versions};
use crate::text::shorten;

const DOMAIN: &str = "{domain}";

/// A JSON file within a folder that says which version the folder is in.
#[derive(Clone, Debug)]
pub struct StampFile {
    path: PathBuf,
    field: String,
}

impl StampFile {
    /// The file at this path within the folder, at this JSON Pointer. Where the folder has several
    /// domains, `{domain}` in the pointer stands for each one's name.
    pub fn new(file: &str, field: &str) -> Result<Self> {
        let path = InnerPath::try_from(file.to_owned()).map_err(Error::usage)?;
        if field.is_empty() || Pointer::parse(field).is_err() {
            return Err(Error::usage(format!(
                "the version field \"{field}\" is not a JSON Pointer to a member; \
                 write one like \"/versions/{DOMAIN}\""
            )));
        }
        let (path, field) = (path.0.into(), field.to_owned());
        Ok(Self { path, field })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn pointer(&self, domain: &str) -> Result<Pointer> {
        let token = Key::Name(domain).to_string();
        Pointer::parse(&self.field.replace(DOMAIN, &token[1..])).map_err(|error| self.wrong(error))
    }

    fn wrong(&self, cause: impl std::fmt::Display) -> Error {
        let path = self.path.display();
        Error::refused(format!(
            "{path} holds its `version`, and is wrong: {cause}; correct it"
        ))
    }

    /// What the file's text says of these domains.
    pub(super) fn read(&self, text: &[u8], domains: &[String]) -> Result<Option<Stamp>> {
        if domains.len() > 1 && !self.field.contains(DOMAIN) {
            return Err(Error::usage(format!(
                "its domains would all have their version at `{}`; put {DOMAIN} in the `field`",
                self.field
            )));
        }
        let mut versions = Versions::new();
        for domain in domains {
            let pointer = self.pointer(domain)?;
            if let Some(span) = json::find(text, &pointer).map_err(|error| self.wrong(error))? {
                let version = serde_json::from_slice(&text[span.clone()]).map_err(|_| {
                    let found = shorten(String::from_utf8_lossy(&text[span]).into_owned(), 60);
                    self.wrong(format_args!(
                        "`{pointer}` is {found}, and not a version such as 3 or \"1.4.0\""
                    ))
                })?;
                versions.insert(domain.clone(), version);
            }
        }
        Ok(Stamp::of(versions))
    }

    /// The file's text, with these versions where it does not have them yet.
    pub(super) fn write(&self, mut text: Vec<u8>, stamp: &Stamp) -> Result<Vec<u8>> {
        for (domain, version) in stamp.versions() {
            let (pointer, mut new) = (self.pointer(&domain)?, Vec::new());
            let now = self.read(&text, &[domain]).ok().flatten();
            if now.is_none_or(|now| now.version != version) {
                json::set_raw(&text, &pointer, version.to_json().as_bytes(), &mut new)
                    .map_err(|error| self.wrong(error))?;
                text = new;
            }
        }
        Ok(text)
    }
}
