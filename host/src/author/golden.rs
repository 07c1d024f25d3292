//! Golden files: records under `golden/DOMAIN/VERSION/`, and what they are to become under
//! `golden/DOMAIN/VERSION.expected/`.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::without_dot;
use crate::error::{Cannot, Error, Result};
use crate::store::private::found;
use crate::version::Version;

const FOLDER: &str = "golden";
const EXPECTED: &str = ".expected";
const DROPPED: &str = "dropped";

pub struct Golden {
    pub domain: String,
    pub version: Version,
    /// Its path within its version's folder, which is its key.
    pub key: String,
    pub file: PathBuf,
    expected: PathBuf,
}

/// Every one, in order, and the results that belong to none of them.
pub fn all(home: &Path) -> Result<(Vec<Golden>, BTreeSet<PathBuf>)> {
    let top = without_dot(home).join(FOLDER);
    let (mut all, mut orphans) = (Vec::new(), BTreeSet::new());
    for file in files(&top).cannot(format_args!("list {}", top.display()))? {
        let names = file
            .strip_prefix(&top)
            .unwrap_or(&file)
            .to_string_lossy()
            .into_owned();
        let misplaced = || {
            let file = file.display();
            Error::usage(format!(
                "{file} is not within {FOLDER}/DOMAIN/VERSION/; move it there"
            ))
        };
        let [domain, version, key] = names.splitn(3, '/').collect::<Vec<_>>()[..] else {
            return Err(misplaced());
        };
        if version.ends_with(EXPECTED) {
            orphans.insert(file);
        } else {
            all.push(Golden {
                domain: domain.to_owned(),
                version: version.parse().map_err(|_| misplaced())?,
                key: key.to_owned(),
                expected: top
                    .join(domain)
                    .join(format!("{version}{EXPECTED}"))
                    .join(key),
                file,
            });
        }
    }
    for golden in &all {
        orphans.remove(&golden.expected);
        orphans.remove(&golden.drop_marker());
    }
    Ok((all, orphans))
}

/// Leaves out hidden ones, such as `.DS_Store`.
fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for entry in found(folder.read_dir())?.into_iter().flatten() {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
            true => all.extend(files(&entry.path())?),
            false => all.push(entry.path()),
        }
    }
    all.sort();
    Ok(all)
}

impl Golden {
    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.file).cannot(format_args!("read {}", self.file.display()))
    }

    /// What it is to become, if that has been blessed. The inner value is absent for a drop.
    pub fn expected(&self) -> Result<Option<Option<Vec<u8>>>> {
        let record = found(fs::read(&self.expected))
            .cannot(format_args!("read {}", self.expected.display()))?;
        Ok((record.is_some() || self.drop_marker().exists()).then_some(record))
    }

    pub fn bless(&self, result: Option<&[u8]>) -> Result<()> {
        let (wanted, other) = match result {
            Some(_) => (self.expected.clone(), self.drop_marker()),
            None => (self.drop_marker(), self.expected.clone()),
        };
        (wanted.parent().into_iter().try_for_each(fs::create_dir_all))
            .and_then(|()| found(fs::remove_file(other)))
            .and_then(|_| fs::write(&wanted, result.unwrap_or_default()))
            .cannot(format_args!("write {}", wanted.display()))
    }

    fn drop_marker(&self) -> PathBuf {
        self.expected.with_added_extension(DROPPED)
    }
}
