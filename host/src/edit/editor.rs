//! Gathers the edits to a file, and makes them only if the result means what was intended.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::Wrapping;

use super::entries::Reshape;
use super::file::File;
use super::key::{self, Part, Route};
use super::place::Place;
use super::tree::{Node, Span, Value};

pub struct Editor<'a> {
    pub(super) file: &'a File,
    /// The keys under edit. There is at least one, and all split names alike.
    pub(super) routes: &'a [Route<'a>],
    splices: Vec<(Span, String)>,
    /// The collections that gain or lose entries.
    pub(super) reshapes: HashMap<*const Node, Reshape<'a>>,
    /// The starts of the comments that have moved with an entry.
    pub(super) carried: HashSet<usize>,
    /// How much has been cut from the start of the file.
    pub(super) head: usize,
    /// One level of the file's indentation.
    pub(super) unit: OnceCell<String>,
    /// What the edits should add to the file's digest.
    intended: Digest,
    /// The first entry that was edited.
    first: Option<(usize, String)>,
}

/// A sum over values of the hash of each with its path, so order and spelling do not count.
type Digest = Wrapping<u64>;

impl<'a> Editor<'a> {
    pub fn new(file: &'a File, routes: &'a [Route<'a>]) -> Self {
        Self {
            file,
            routes,
            splices: Vec::new(),
            reshapes: HashMap::new(),
            carried: HashSet::new(),
            head: 0,
            unit: OnceCell::new(),
            intended: Wrapping(0),
            first: None,
        }
    }

    pub(super) fn splice(&mut self, span: Span, text: impl Into<String>) {
        self.splices.push((span, text.into()));
    }

    /// Notes that the value at this place is meant to go.
    pub(super) fn expect_gone(&mut self, place: &Place) {
        self.first
            .get_or_insert_with(|| (place.start(), place.name()));
        self.unexpect(&place.path, place.node());
    }

    pub(super) fn unexpect(&mut self, path: &[Part<&str>], node: &Node) {
        self.intended -= self.digest(path, node);
    }

    /// Notes that this value is meant to appear.
    pub(super) fn expect(&mut self, path: &[Part<&str>], node: &Node) {
        self.intended += self.digest(path, node);
    }

    fn digest(&self, path: &[Part<&str>], node: &Node) -> Digest {
        let mut sum = Wrapping(0);
        node.leaves(&self.routes[0], &mut path.to_vec(), &mut |path, leaf| {
            // An empty parent comes and goes with what is in it.
            let is_empty = leaf.tag.is_none()
                && (leaf.value.is_collection() || matches!(leaf.value.text(), Some("" | "null")));
            let above = |route: &Route| key::starts_with(&route.path, path);
            if is_empty && self.routes.iter().any(above) {
                return;
            }
            let mut hasher = DefaultHasher::new();
            path.iter().for_each(|part| part.text.hash(&mut hasher));
            match &leaf.value {
                Value::Text(text) | Value::Bare(text) if !self.file.format.has_types() => {
                    text.hash(&mut hasher);
                }
                value => (value, &leaf.tag).hash(&mut hasher),
            }
            sum += hasher.finish();
        });
        sum
    }

    fn digest_of(&self, file: &File) -> Digest {
        let documents = file.documents.iter();
        documents
            .map(|document| self.digest(&[], &document.root.node))
            .sum()
    }

    /// The edited file, if anything was edited.
    pub fn finish(mut self) -> Result<Option<File>, String> {
        let Some((at, name)) = self.first.take() else {
            return Ok(None);
        };
        self.reshape_all();
        self.splices.sort_by_key(|(span, _)| (span.start, span.end));
        let text = spliced(&self.file.text, &self.splices);
        let as_intended = |edited: &File| {
            edited.documents.len() == self.file.documents.len()
                && self.digest_of(edited) == self.digest_of(self.file) + self.intended
        };
        let harm = match self.file.with_text(text) {
            Ok(edited) if as_intended(&edited) => return Ok(Some(edited)),
            Ok(_) => "change what else the file says",
            Err(_) => "leave the file invalid",
        };
        let cause = format!("as the file is written, editing {name} would {harm}");
        Err(self
            .file
            .fault(at, format_args!("{cause}; make this change by hand")))
    }
}

/// The text with its edits, which are in order.
pub fn spliced(text: &str, edits: &[(Span, String)]) -> String {
    let (mut new, mut copied) = (String::new(), 0);
    for (span, replacement) in edits {
        // Neighbouring cuts may both claim the white space between them.
        new.push_str(&text[copied..span.start.max(copied)]);
        new.push_str(replacement);
        copied = copied.max(span.end);
    }
    new + &text[copied..]
}
