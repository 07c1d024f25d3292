//! Tells whether two images are the same state, reached by different runs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use super::image::{Entry, Image};

/// How a history entry's time begins, and the length of what follows.
const TIME: (&[u8], usize) = (br#""at":""#, "2000-01-01T00:00:00.000000Z".len());
const RUN_ID: (&[u8], usize) = (br#""run":""#, 8);

impl Image {
    /// Leaves out the times of runs, and counts their random ids only as equal or not.
    pub fn fingerprint(&self) -> u64 {
        let ids = self.run_ids();
        let without_ids = |bytes: &[u8]| {
            let mut plain = bytes.to_vec();
            for (number, id) in ids.iter().enumerate() {
                for at in memmem::find_iter(bytes, id) {
                    plain[at..at + id.len()].fill(number as u8);
                }
            }
            plain
        };
        let name = |path: &Path| without_ids(path.as_os_str().as_bytes());
        let mut hasher = DefaultHasher::new();
        for (path, entry) in &self.0 {
            (name(path), std::mem::discriminant(entry)).hash(&mut hasher);
            match entry {
                Entry::Folder => {}
                Entry::HardLink(first) => name(first).hash(&mut hasher),
                Entry::File { mode, bytes } => {
                    let mut plain = without_ids(bytes);
                    values(bytes, TIME).for_each(|time| plain[time].fill(0));
                    (mode, plain).hash(&mut hasher);
                }
            }
        }
        hasher.finish()
    }

    /// Those in histories, and those in names like `2-c4c19e71.originals`.
    fn run_ids(&self) -> Vec<&[u8]> {
        let mut ids = Vec::new();
        for path in self.0.keys() {
            let stem = path
                .file_name()
                .and_then(|name| name.to_str()?.split_once('.'));
            let named = stem.and_then(|(stem, _)| Some(stem.split_once('-')?.1.as_bytes()));
            let bytes = self.bytes(path).unwrap_or_default();
            let written = values(bytes, RUN_ID).map(|id| &bytes[id]);
            for id in named.into_iter().chain(written) {
                if id.len() == RUN_ID.1
                    && id.iter().all(u8::is_ascii_hexdigit)
                    && !ids.contains(&id)
                {
                    ids.push(id);
                }
            }
        }
        ids
    }
}

/// Where the values of a JSON member are, leaving out any that a torn write has cut short.
fn values<'a>(
    bytes: &'a [u8],
    (opening, length): (&'a [u8], usize),
) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
    let starts = memmem::find_iter(bytes, opening).map(|at| at + opening.len());
    let values = starts.map(move |start| start..start + length);
    values.filter(|value| bytes.get(value.end) == Some(&b'"'))
}
