//! Has the project's `stitcher` command carry out one step in a copy, and takes over its edits.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde::Serialize;
use serde_json::value::RawValue;

use super::draft::Draft;
use super::mark::Mark;
use crate::declared::Subject;
use crate::error::{Cannot, Error, Result};
use crate::history::encode;
use crate::manifest::StepType;
use crate::os;
use crate::store::{Performed, Stitch};
use crate::text::{list, without_mark};
use crate::version::Version;

/// What the command reads on its standard input.
#[derive(Serialize)]
struct Task<'a> {
    step: String,
    #[serde(rename = "type")]
    kind: StepType,
    domain: &'a str,
    from_version: &'a Version,
    to_version: &'a Version,
    summary: &'a Option<String>,
    parameters: &'a BTreeMap<String, Box<RawValue>>,
    files: &'a BTreeSet<PathBuf>,
    notes: &'a [String],
}

/// The files that the step is for and that still need it, or else why there are none.
pub fn files_for(
    draft: &Draft,
    Stitch { step, .. }: Stitch,
) -> Result<Result<BTreeSet<PathBuf>, Performed>> {
    let (mut files, mut otherwise) = (BTreeSet::new(), Performed::Unmatched);
    for path in draft
        .paths()
        .into_iter()
        .filter(|path| step.is_for(&path.to_string_lossy()))
    {
        let wrong = |cause: &str| Error::storage(format!("{}: {cause}", path.display()));
        let name = path
            .to_str()
            .ok_or_else(|| wrong("its name is not UTF-8; rename it"))?;
        let body = draft.read(&path)?.unwrap_or_default();
        let subject = Subject {
            path: Some(name),
            body: without_mark(&body),
        };
        if !step.is_done(subject).map_err(|cause| wrong(&cause))? {
            files.insert(path);
        }
        otherwise = Performed::Skipped;
    }
    Ok(if files.is_empty() {
        Err(otherwise)
    } else {
        Ok(files)
    })
}

/// `command` runs the stitcher in `copy`, with a task.
pub fn run(
    draft: &mut Draft,
    Stitch { step, hop, notes }: Stitch,
    files: &BTreeSet<PathBuf>,
    copy: &Path,
    command: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<Performed> {
    const ACTION: &str = "read the stitcher's copy";
    let task = Task {
        step: step.hop_label(),
        kind: step.kind,
        domain: &step.domain,
        from_version: &hop.from,
        to_version: &hop.to,
        summary: &step.summary,
        parameters: &step.parameters,
        files,
        notes,
    };
    let copy = Dir::open_ambient_dir(copy, ambient_authority()).cannot(ACTION)?;
    let before = marks(&copy, draft).cannot(ACTION)?;
    command(encode(&task).as_bytes())?;
    let after = marks(&copy, draft).cannot(ACTION)?;

    let (mut edited, mut strays) = (Vec::new(), Vec::new());
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    for path in paths
        .into_iter()
        .filter(|path| before.get(*path) != after.get(*path))
    {
        let is_new = !before.contains_key(path);
        // A replaced file keeps its permissions, so a change of those would be lost.
        let is_plain = match (before.get(path), after.get(path)) {
            (Some(Item::File(_, was)), Some(Item::File(_, is))) => was == is,
            (_, after) => !matches!(after, Some(Item::Other(_))),
        };
        if is_new && !draft.folder.selects(path) {
            // What a build leaves behind goes with the copy.
        } else if is_plain
            && (files.contains(path) || (is_new && step.is_for(&path.to_string_lossy())))
        {
            edited.push(path);
        } else {
            strays.push(path.display());
        }
    }
    if !strays.is_empty() {
        return Err(Error::storage(format!(
            "the stitcher changed files outside its task: {}; keep it to the content of the task's `files`, \
             or add what its builds write to `exclude`",
            list(strays.iter().take(crate::report::SHOWN))
        )));
    }
    for path in edited {
        draft.check_reach(path)?;
        if after.contains_key(path) {
            let file = copy.open(path).cannot(ACTION)?.into_std();
            draft.write(path, &file, Some(&file))?;
        } else {
            draft.remove(path)?;
        }
    }
    for (path, seam) in files.iter().zip(step.seam.iter().cycle()) {
        if draft.read(path)?.is_some_and(|body| seam.is_left_in(&body)) {
            return Ok(Performed::Unfinished);
        }
    }
    Ok(Performed::Done)
}

#[derive(PartialEq)]
enum Item {
    /// With whether it is executable.
    File(Option<Mark>, bool),
    /// With where it leads, if it is a link.
    Other(Option<PathBuf>),
}

/// All that is in the copy, but for what the store excludes.
fn marks(copy: &Dir, draft: &Draft) -> io::Result<BTreeMap<PathBuf, Item>> {
    let (mut items, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in copy.read_dir(Path::new(".").join(&folder))? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if draft.folder.excludes(&path) {
            } else if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() {
                items.insert(
                    path.clone(),
                    Item::File(
                        Mark::of_file(copy, &path)?,
                        os::mode(&entry.metadata()?) & 0o100 != 0,
                    ),
                );
            } else {
                items.insert(
                    path.clone(),
                    Item::Other(copy.read_link_contents(&path).ok()),
                );
            }
        }
    }
    Ok(items)
}
