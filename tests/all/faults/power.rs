//! A model of a disk that keeps only what it must when the power is cut.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::image::{Entry, Image};

/// A file or a folder, whatever names it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Folder(usize),
    File(usize),
}

pub const ROOT: Node = Node::Folder(0);

/// A folder, and a name in it.
pub type Name = (Node, OsString);

/// The smallest things that reach the disk whole or not at all, and the syncs between them.
#[derive(Clone)]
pub enum Event {
    /// Names that come or go together, as in a rename.
    Names(Vec<(Name, Option<Node>)>),
    Sector(Node, usize, Vec<u8>),
    Length(Node, usize),
    Mode(Node, u32),
    /// Without a node, of the whole file system. The text describes the call.
    Sync(Option<Node>, String),
    /// Stands where a sync was taken out.
    Nothing,
}

#[derive(Clone, Default)]
pub struct Content {
    pub mode: Option<u32>,
    pub length: usize,
    /// May be longer or shorter than the file. What is missing reads as zeros.
    sectors: Vec<u8>,
}

impl Content {
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.length];
        let stored = self.length.min(self.sectors.len());
        bytes[..stored].copy_from_slice(&self.sectors[..stored]);
        bytes
    }
}

#[derive(Default)]
pub struct Tree {
    pub names: BTreeMap<Name, Node>,
    pub files: BTreeMap<Node, Content>,
}

impl Tree {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Names(changes) => {
                for (name, node) in changes {
                    match node {
                        Some(node) => self.names.insert(name.clone(), *node),
                        None => self.names.remove(name),
                    };
                }
            }
            Event::Sector(file, offset, bytes) => {
                let sectors = &mut self.files.entry(*file).or_default().sectors;
                let end = offset + bytes.len();
                sectors.resize(end.max(sectors.len()), 0);
                sectors[*offset..end].copy_from_slice(bytes);
            }
            Event::Length(file, length) => {
                let content = self.files.entry(*file).or_default();
                if *length < content.length {
                    content.sectors.truncate(*length);
                }
                content.length = *length;
            }
            Event::Mode(file, mode) => self.files.entry(*file).or_default().mode = Some(*mode),
            Event::Sync(..) | Event::Nothing => {}
        }
    }

    /// What can be reached from the root.
    pub fn paths(&self) -> BTreeMap<PathBuf, Node> {
        let mut paths = BTreeMap::new();
        let mut folders = vec![(PathBuf::new(), ROOT)];
        while let Some((path, folder)) = folders.pop() {
            let names = self.names.range((folder, OsString::new())..);
            for ((_, name), &node) in names.take_while(|((parent, _), _)| *parent == folder) {
                paths.insert(path.join(name), node);
                folders.push((path.join(name), node));
            }
        }
        paths
    }

    pub fn image(&self) -> Image {
        let (mut first_names, empty) = (BTreeMap::new(), Content::default());
        let entries = self.paths().into_iter().map(|(path, node)| {
            let content = self.files.get(&node).unwrap_or(&empty);
            let entry = match first_names.entry(node).or_insert(path.clone()) {
                _ if matches!(node, Node::Folder(_)) => Entry::Folder,
                first if *first != path => Entry::HardLink(first.clone()),
                _ => Entry::File {
                    mode: content.mode.unwrap_or(0o600),
                    bytes: content.bytes(),
                },
            };
            (path, entry)
        });
        Image(entries.collect())
    }
}

/// Which of the unsynced events reach the disk. The numbers are places among the events.
#[derive(Clone, Copy, Debug)]
pub enum Survivors {
    None,
    /// As when the process is killed, and the machine stays up.
    All,
    Only(usize),
    AllBut(usize),
    Random {
        seed: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// How many events came before it.
    pub at: usize,
    pub survivors: Survivors,
}

/// All that has happened to a folder since it was empty.
#[derive(Clone, Default)]
pub struct Recording {
    pub events: Vec<Event>,
    /// How many of them came before the last command.
    pub start: usize,
}

impl Recording {
    pub fn end(&self) -> usize {
        self.events.len()
    }

    /// As if the last command had been killed after this many events.
    pub fn until(&self, at: usize) -> Self {
        Self {
            events: self.events[..at].to_vec(),
            start: self.start,
        }
    }

    /// As if the application had written the file before the last command, and never synced it.
    pub fn leave_unsynced(&mut self, path: &str) {
        let earlier = &mut self.events[..self.start];
        let mut tree = Tree::default();
        earlier.iter().for_each(|event| tree.apply(event));
        let file = tree.paths()[Path::new(path)];
        earlier.sort_by_key(|event| matches!(event, Event::Sector(node, ..) if *node == file));
    }

    pub fn after_kill(&self, at: usize) -> Image {
        let survivors = Survivors::All;
        self.after(Cut { at, survivors })
    }

    pub fn after(&self, Cut { at, survivors }: Cut) -> Image {
        let mut lost = match survivors {
            Survivors::All => BTreeSet::new(),
            Survivors::Only(place) => self.unsynced(at, Some(place)),
            _ => self.unsynced(at, None),
        };
        match survivors {
            Survivors::AllBut(only) => lost.retain(|place| *place == only),
            Survivors::Random { seed } => {
                let mut random = Rng::with_seed(seed);
                let share = random.f64();
                lost.retain(|_| random.f64() < share);
            }
            _ => {}
        }
        let mut tree = Tree::default();
        let mut stuck = BTreeSet::new();
        for (place, event) in self.events[..at].iter().enumerate() {
            // What happens to one name happens in order.
            if lost.contains(&place) || names(event).any(|name| stuck.contains(name)) {
                stuck.extend(names(event));
            } else {
                tree.apply(event);
            }
        }
        tree.image()
    }

    /// The events before `at` that may be lost, given that the one at `kept` is not.
    fn unsynced(&self, at: usize, kept: Option<usize>) -> BTreeSet<usize> {
        let (mut unsynced, mut synced) = (BTreeSet::new(), BTreeSet::new());
        let mut built_upon = BTreeSet::new();
        for (place, event) in self.events[..at].iter().enumerate().rev() {
            let durable = match event {
                Event::Sync(None, _) => break,
                Event::Sync(Some(node), _) => {
                    synced.insert(node);
                    true
                }
                Event::Nothing => true,
                // A rename is atomic, so a sync of either folder settles both of its names.
                Event::Names(_) => {
                    names(event).any(|name| synced.contains(&name.0) || built_upon.contains(name))
                }
                Event::Sector(file, ..) | Event::Length(file, _) | Event::Mode(file, _) => {
                    synced.contains(file)
                }
            };
            if durable || kept == Some(place) {
                built_upon.extend(names(event));
            } else {
                unsynced.insert(place);
            }
        }
        unsynced
    }

    /// Cuts after each event of the last command, from the last to the first.
    pub fn cuts(&self, random: &mut Rng) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for at in (self.start..=self.end()).rev() {
            let mut choices = vec![Survivors::None, Survivors::All];
            let mut random_choices = 1;
            // Just before a sync there is most to lose.
            if matches!(self.events.get(at), None | Some(Event::Sync(..))) {
                let singly = |place| [Survivors::Only(place), Survivors::AllBut(place)];
                choices.extend(self.unsynced(at, None).into_iter().flat_map(singly));
                random_choices = 4;
            }
            let seeds = (0..random_choices).map(|_| random.u64(..));
            choices.extend(seeds.map(|seed| Survivors::Random { seed }));
            cuts.extend(choices.into_iter().map(|survivors| Cut { at, survivors }));
        }
        cuts
    }

    pub fn describe(&self, cut: Cut) -> String {
        let next_sync = self.events[cut.at..].iter().find_map(|event| match event {
            Event::Sync(_, call) => Some(format!("before {call}")),
            _ => None,
        });
        let moment = next_sync.unwrap_or("after the last sync".to_owned());
        format!("power cut {moment} ({cut:?})")
    }
}

fn names(event: &Event) -> impl Iterator<Item = &Name> {
    let changes = match event {
        Event::Names(changes) => &changes[..],
        _ => &[],
    };
    changes.iter().map(|(name, _)| name)
}
