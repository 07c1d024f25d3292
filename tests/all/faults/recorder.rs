//! Records what a traced command does to a folder.
//!
//! It compares the real folder with the model after each call that may have changed it, so it
//! needs no account of what each system call does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::call::{Call, Effect};
use super::image::{self, Image};
use super::power::{Event, Node, ROOT, Recording, Tree};

const SECTOR: usize = 512;

pub struct Recorder {
    root: PathBuf,
    recording: Recording,
    tree: Tree,
    /// By inode. Each is held open, so that its number is not given to another file.
    nodes: HashMap<u64, (Node, File)>,
    /// The last call, if it may have changed what the model has yet to see.
    behind: Option<Effect>,
}

impl Recorder {
    /// Lays `image` in `root`, with all of it durable.
    pub fn start(image: &Image, root: &Path) -> Self {
        let mut recorder = Self::resume(Recording::default(), root);
        image.lay(root);
        recorder.nodes.clear();
        recorder.hold(ROOT, Path::new(""));
        recorder.catch_up();
        recorder.add(Event::Sync(None, String::new()));
        recorder.recording.start = recorder.recording.end();
        recorder
    }

    /// Lays the end of `recording` in `root`. What was unsynced there still is.
    pub fn resume(mut recording: Recording, root: &Path) -> Self {
        let mut tree = Tree::default();
        recording.events.iter().for_each(|event| tree.apply(event));
        recording.start = recording.end();
        tree.image().lay(root);
        let paths = tree.paths();
        let mut recorder = Self {
            root: root.to_owned(),
            recording,
            tree,
            nodes: HashMap::new(),
            behind: None,
        };
        recorder.hold(ROOT, Path::new(""));
        for (path, node) in paths {
            recorder.hold(node, &path);
        }
        recorder
    }

    /// For each call that is about to be carried out.
    pub fn note(&mut self, call: &Call) {
        if self.behind.is_some() || call.effect.is_sync() {
            self.catch_up();
        }
        self.behind =
            Some(call.effect).filter(|effect| *effect != Effect::Look && !effect.is_sync());
        if call.effect.is_sync() {
            let inode = fs::metadata(self.root.join(&call.path)).unwrap().ino();
            let node = (call.effect == Effect::Sync).then(|| self.nodes[&inode].0);
            self.add(Event::Sync(node, call.to_string()));
        }
    }

    pub fn finish(mut self) -> Recording {
        self.catch_up();
        let (real, model) = (Image::of(&self.root), self.tree.image());
        let mut files = real.0.keys().filter(|path| !is_shared_memory(path));
        assert!(
            real.0.keys().eq(model.0.keys()) && files.all(|path| real.0[path] == model.0[path]),
            "the model has strayed from the folder"
        );
        self.recording
    }

    fn add(&mut self, event: Event) {
        self.tree.apply(&event);
        self.recording.events.push(event);
    }

    fn hold(&mut self, node: Node, path: &Path) {
        let file = File::open(self.root.join(path)).unwrap();
        let inode = file.metadata().unwrap().ino();
        self.nodes.insert(inode, (node, file));
    }

    fn catch_up(&mut self) {
        let found = image::walk(&self.root);
        self.compare_names(&found);
        let files = found.iter().filter(|(_, metadata)| metadata.is_file());
        for (path, metadata) in files.filter(|(path, _)| !is_shared_memory(path)) {
            let bytes = fs::read(self.root.join(path)).unwrap();
            let file = self.nodes[&metadata.ino()].0;
            self.compare_content(file, image::mode(metadata), &bytes);
        }
    }

    fn compare_names(&mut self, found: &BTreeMap<PathBuf, Metadata>) {
        // Above those of earlier scans, as each scan that finds a node adds an event.
        let mut unused = (self.recording.end() + 1) << 16..;
        let mut by_path = HashMap::from([(Path::new(""), ROOT)]);
        let mut names = BTreeMap::new();
        for (path, metadata) in found {
            if !self.nodes.contains_key(&metadata.ino()) {
                let kind = [Node::File, Node::Folder][usize::from(metadata.is_dir())];
                self.hold(kind(unused.next().unwrap()), path);
            }
            let node = self.nodes[&metadata.ino()].0;
            let folder = by_path[path.parent().unwrap()];
            names.insert((folder, path.file_name().unwrap().to_owned()), node);
            by_path.insert(path, node);
        }
        let either: BTreeSet<_> = names.keys().chain(self.tree.names.keys()).collect();
        let changed = (either.into_iter())
            .filter(|name| names.get(name) != self.tree.names.get(name))
            .map(|name| (name.clone(), names.get(name).copied()));
        let changed: Vec<_> = changed.collect();
        if !changed.is_empty() {
            self.add(Event::Names(changed));
        }
    }

    fn compare_content(&mut self, file: Node, mode: u32, new: &[u8]) {
        let known = self.tree.files.entry(file).or_default();
        let old = known.bytes();
        if known.mode != Some(mode) {
            self.add(Event::Mode(file, mode));
        }
        for (offset, sector) in (0..).step_by(SECTOR).zip(new.chunks(SECTOR)) {
            if old.get(offset..offset + sector.len()) != Some(sector) {
                self.add(Event::Sector(file, offset, sector.to_vec()));
            }
        }
        // So that even an append within one sector can be torn.
        if new.len() > old.len() + 1 && self.behind != Some(Effect::Resize) {
            self.add(Event::Length(file, old.len().midpoint(new.len())));
        }
        if new.len() != old.len() {
            self.add(Event::Length(file, new.len()));
        }
    }
}

/// SQLite rebuilds this file when it opens the database, so it is recorded as empty. Otherwise
/// states would count as different that are not.
fn is_shared_memory(path: &Path) -> bool {
    path.to_string_lossy().ends_with("-shm")
}
