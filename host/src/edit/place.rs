//! Where a key leads in a document.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::{iter, ptr};

use super::file::File;
use super::format::Format;
use super::key::{self, Part, Path, Route};
use super::tree::{Document, Entry, Node, Role, Value};
use crate::text::Printable;

/// An entry, with the way to it.
pub struct Place<'a> {
    pub entry: &'a Entry,
    pub parent: Option<Rc<Place<'a>>>,
    /// Among its parent's entries.
    pub index: usize,
    pub path: Path<'a>,
    /// The offset of the YAML alias or merge key that it was reached through.
    pub alias: Option<usize>,
}

pub type Places<'a> = Vec<Rc<Place<'a>>>;

impl<'a> Place<'a> {
    pub fn root(document: &'a Document) -> Rc<Self> {
        Rc::new(Self {
            entry: &document.root,
            parent: None,
            index: 0,
            path: Path::new(),
            alias: None,
        })
    }

    pub fn node(&self) -> &'a Node {
        &self.entry.node
    }

    pub fn start(&self) -> usize {
        self.entry.span.start
    }

    pub fn is(&self, other: &Place) -> bool {
        ptr::eq(self.entry, other.entry)
    }

    /// Itself, then its parent, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |place| place.parent.as_deref())
    }

    /// The levels that its own name stands for.
    pub fn own(&self) -> &[Part<&'a str>] {
        &self.path[self.parent.as_ref().map_or(0, |parent| parent.path.len())..]
    }

    /// Its path, for a message.
    pub fn name(&self) -> String {
        format!("`{}`", Printable(key::join(&self.path)))
    }

    pub fn children(self: &Rc<Self>, route: &Route) -> Places<'a> {
        let child = |(index, entry): (usize, &'a Entry)| {
            let mut path = self.path.clone();
            route.extend(&mut path, &entry.names);
            self.child(index, entry, path, self.alias)
        };
        self.node().entries.iter().enumerate().map(child).collect()
    }

    fn child(
        self: &Rc<Self>,
        index: usize,
        entry: &'a Entry,
        path: Path<'a>,
        alias: Option<usize>,
    ) -> Rc<Self> {
        Rc::new(Self {
            entry,
            parent: Some(self.clone()),
            index,
            path,
            alias,
        })
    }

    /// Refuses a place that YAML shares with another, since an edit there would change both.
    pub fn require_unshared(&self, file: &File) -> Result<(), String> {
        let mut parents = self.lineage().skip(1);
        match (self.alias, parents.find(|parent| parent.node().anchored)) {
            (Some(at), _) => Err(self.shared(file, at, "comes from an alias or a merge key")),
            (_, Some(parent)) => Err(self.shared(file, parent.start(), "is inside an anchor")),
            _ => Ok(()),
        }
    }

    /// Refuses a value that has an anchor or an alias in it.
    pub fn require_plain(&self, file: &File) -> Result<(), String> {
        let mut shared = false;
        let mut look = |node: &Node| {
            shared |= node.anchored || matches!(node.value, Value::Alias(..));
        };
        self.node().each(&mut look);
        match shared {
            true => Err(self.shared(file, self.start(), "holds an anchor or an alias")),
            false => Ok(()),
        }
    }

    fn shared(&self, file: &File, at: usize, how: &str) -> String {
        let remedy = "write the shared value out in each place, or make this change by hand";
        file.fault(at, format_args!("{} {how}; {remedy}", self.name()))
    }
}

/// What a key meets, in the order of the text.
pub struct Trail<'a> {
    /// The entries above the key, and the place where the search began.
    pub ways: Places<'a>,
    /// The outermost entries at the key or, in a flat spelling, beneath it.
    pub hits: Places<'a>,
}

impl<'a> Trail<'a> {
    pub fn follow(document: &'a Document, start: &Rc<Place<'a>>, route: &Route) -> Self {
        let (mut ways, mut hits) = (vec![start.clone()], Vec::new());
        let mut visited = HashSet::new();
        let mut pending = vec![(start.clone(), start.node(), None, false)];
        while let Some((place, node, alias, merging)) = pending.pop() {
            if let Value::Alias(anchor, _) = node.value
                && let Some(target) = document.anchors.get(&anchor)
                && visited.insert((anchor, place.path.len()))
            {
                let alias = alias.or(Some(node.span.start));
                pending.push((place.clone(), target, alias, merging));
            }
            let mut path = place.path.clone();
            for (index, entry) in node.entries.iter().enumerate() {
                if entry.role == Role::Merge || merging && entry.role == Role::Item {
                    let alias = alias.or(Some(entry.span.start));
                    pending.push((place.clone(), &entry.node, alias, true));
                    continue;
                }
                path.truncate(place.path.len());
                route.extend(&mut path, &entry.names);
                if key::starts_with(&path, &route.path) {
                    hits.push(place.child(index, entry, path.clone(), alias));
                } else if key::starts_with(&route.path, &path) {
                    let child = place.child(index, entry, path.clone(), alias);
                    ways.push(child.clone());
                    pending.push((child, &entry.node, alias, false));
                }
            }
        }
        ways[1..].sort_by_key(|place| place.start());
        hits.sort_by_key(|place| place.start());
        Self { ways, hits }
    }

    /// The hits that take effect: a YAML key overrides one that is merged in.
    pub fn without_overridden(mut self) -> Self {
        if self.hits.iter().any(|hit| hit.alias.is_none()) {
            self.hits.retain(|hit| hit.alias.is_none());
        }
        self
    }

    /// Refuses a key that is given twice, since programs disagree on which counts. In .properties
    /// the last does, and in XML all do.
    pub fn require_unambiguous(&self, file: &File) -> Result<(), String> {
        if self.hits.is_empty() || !file.format.has_types() {
            return Ok(());
        }
        let (mut by_name, mut by_path) = (HashMap::new(), HashMap::new());
        let places = self.ways.iter().chain(&self.hits);
        for place in places.filter(|place| place.alias.is_none()) {
            let parent = place.parent.as_ref().map(|p| ptr::from_ref(p.entry));
            let mut first = by_name.insert((parent, &place.entry.names), place);
            if place.node().value != Value::Map {
                let path: Vec<_> = place.path.iter().map(|part| part.text).collect();
                first = first.or(by_path.insert(path, place));
            }
            if let Some(first) = first {
                let (name, line) = (place.name(), file.line(first.start()));
                let cause = format!("{name} is also given on line {line}; remove one of the two");
                return Err(file.fault(place.start(), cause));
            }
        }
        Ok(())
    }
}

/// The values beneath a key, by their paths from it, in an order that suits comparing.
pub struct Content<'a>(Vec<(Vec<(&'a str, bool)>, &'a Node)>);

impl<'a> Content<'a> {
    pub fn of(
        nodes: impl IntoIterator<Item = (&'a [Part<&'a str>], &'a Node)>,
        route: &Route,
        format: Format,
    ) -> Self {
        let mut leaves = Vec::new();
        for (path, node) in nodes {
            node.leaves(route, &mut path.to_vec(), &mut |path, leaf| {
                let path = path.iter().map(|part| (part.text, part.is_position()));
                leaves.push((path.collect::<Vec<_>>(), leaf));
            });
        }
        leaves.reverse();
        leaves.sort_by(|a, b| a.0.cmp(&b.0));
        if format == Format::Properties {
            leaves.dedup_by(|earlier, last| earlier.0 == last.0);
        }
        Self(leaves)
    }

    /// Of the hits of `route`.
    pub fn at(hits: &'a [Rc<Place<'a>>], route: &Route, format: Format) -> Self {
        let beneath = |hit: &'a Rc<Place>| (&hit.path[route.path.len()..], hit.node());
        Self::of(hits.iter().map(beneath), route, format)
    }

    pub fn same(&self, other: &Content, format: Format) -> bool {
        let mut pairs = self.0.iter().zip(&other.0);
        self.0.len() == other.0.len()
            && pairs.all(|((here, a), (there, b))| {
                here == there && a.tag == b.tag && format.same(&a.value, &b.value)
            })
    }
}
