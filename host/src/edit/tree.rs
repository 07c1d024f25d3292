//! What every format is read into: entries as they are written, with their spans.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::key::{Part, Path, Route};

pub type Span = Range<usize>;

#[derive(Default)]
pub struct Parsed {
    pub documents: Vec<Document>,
    /// In order, without their line ends.
    pub comments: Vec<Span>,
}

pub struct Document {
    pub span: Span,
    pub root: Entry,
    /// What YAML's aliases stand for.
    pub anchors: HashMap<usize, Rc<Node>>,
}

impl Document {
    pub fn new(span: Span, root: impl Into<Rc<Node>>) -> Self {
        let root: Rc<Node> = root.into();
        let at = root.span.start;
        Self {
            span,
            root: Entry::new(Role::Root, Vec::new(), at..at, root),
            anchors: HashMap::new(),
        }
    }
}

/// A value with what names it.
pub struct Entry {
    pub role: Role,
    /// Several in TOML's dotted keys and headers, and otherwise one.
    pub names: Vec<Part<String>>,
    pub span: Span,
    pub name: Span,
    /// The name in an XML end tag.
    pub closing: Option<Span>,
    pub node: Rc<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Root,
    Member,
    Item,
    /// A TOML header and the keys under it.
    Section,
    Attribute,
    /// YAML's `<<`.
    Merge,
}

impl Entry {
    /// An entry that reaches from its name to the end of its value.
    pub fn new(
        role: Role,
        names: Vec<Part<String>>,
        name: Span,
        node: impl Into<Rc<Node>>,
    ) -> Self {
        let node: Rc<Node> = node.into();
        Self {
            role,
            names,
            span: name.start..node.span.end.max(name.end),
            name,
            closing: None,
            node,
        }
    }

    pub fn member(text: String, name: Span, node: impl Into<Rc<Node>>) -> Self {
        Self::new(Role::Member, vec![Part::name(text)], name, node)
    }

    pub fn item(index: usize, start: usize, node: impl Into<Rc<Node>>) -> Self {
        Self::new(Role::Item, vec![Part::item(index)], start..start, node)
    }
}

pub struct Node {
    pub value: Value,
    pub span: Span,
    /// An XML element can have these, its attributes, beside its text.
    pub entries: Vec<Entry>,
    /// Whether its entries stand between brackets, with commas.
    pub bracketed: bool,
    pub anchored: bool,
    pub tag: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Text(String),
    /// A number, a boolean, null or a date.
    Bare(String),
    Map,
    List,
    /// An anchor's number, and its text if it is a scalar.
    Alias(usize, Option<String>),
    /// Text that is compared but never replaced, such as that between XML elements.
    Opaque(String),
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Bare(text) | Self::Alias(_, Some(text)) => Some(text),
            _ => None,
        }
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, Self::Map | Self::List)
    }
}

impl Node {
    pub fn new(value: Value, span: Span) -> Self {
        Self {
            value,
            span,
            entries: Vec::new(),
            bracketed: false,
            anchored: false,
            tag: None,
        }
    }

    /// Whether it says something that its entries do not.
    fn is_leaf(&self) -> bool {
        self.entries.is_empty() || !self.value.is_collection() || self.tag.is_some()
    }

    /// Visits the values in it with their paths, which start with `path`.
    pub fn leaves<'a>(
        &'a self,
        route: &Route,
        path: &mut Path<'a>,
        visit: &mut impl FnMut(&Path<'a>, &'a Node),
    ) {
        if self.is_leaf() {
            visit(path, self);
        }
        let depth = path.len();
        for entry in &self.entries {
            route.extend(path, &entry.names);
            entry.node.leaves(route, path, visit);
            path.truncate(depth);
        }
    }

    /// Visits it and every node in it, in order.
    pub fn each<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        for entry in &self.entries {
            entry.node.each(visit);
        }
    }
}
