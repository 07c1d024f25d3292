//! Takes entries out of collections and puts them in, minding commas, comments and indentation.

use std::collections::{BTreeMap, HashSet};
use std::{mem, ptr};

use super::editor::Editor;
use super::file::{BLANKS, BREAKS, after_break, next_break, without_break};
use super::format::Format;
use super::place::Place;
use super::tree::{Entry, Node, Role, Span, Value};

/// Stands for the indentation of a line whose place is not yet known. No file contains it.
const MARGIN: &str = "\0";

/// The changes to one collection's entries.
pub struct Reshape<'a> {
    node: &'a Node,
    removed: HashSet<usize>,
    /// By the entry that they follow.
    added: BTreeMap<usize, Vec<Piece>>,
}

impl Reshape<'_> {
    fn is_emptied(&self) -> bool {
        self.removed.len() == self.node.entries.len() && self.added.is_empty()
    }
}

/// The text of an entry on its way to a new place.
#[derive(Default)]
pub struct Piece {
    /// Whole lines of comments.
    above: String,
    body: String,
    /// The comment at the end of its last line.
    after: String,
}

impl From<String> for Piece {
    fn from(body: String) -> Self {
        Self {
            body,
            ..Self::default()
        }
    }
}

/// An entry that shares its lines with no other.
struct Lines {
    indent: String,
    /// `None` after the dash of a YAML item.
    start: Option<usize>,
    end: usize,
}

impl<'a> Editor<'a> {
    fn reshape(&mut self, node: &'a Node) -> &mut Reshape<'a> {
        self.reshapes.entry(node).or_insert_with(|| Reshape {
            node,
            removed: HashSet::new(),
            added: BTreeMap::new(),
        })
    }

    /// Removes an entry, but not its comments. Returns whether that leaves its parent empty.
    pub(super) fn remove(&mut self, place: &Place<'a>) -> bool {
        self.reshapes.remove(&ptr::from_ref(place.node()));
        place.parent.as_ref().is_some_and(|parent| {
            let reshape = self.reshape(parent.node());
            reshape.removed.insert(place.index);
            reshape.is_emptied()
        })
    }

    pub(super) fn is_removed(&self, place: &Place) -> bool {
        let parent = place.parent.as_ref().map(|p| ptr::from_ref(p.node()));
        let reshape = parent.and_then(|parent| self.reshapes.get(&parent));
        reshape.is_some_and(|reshape| reshape.removed.contains(&place.index))
    }

    /// Puts pieces after an entry of `parent`, or with `None` into a parent that has none.
    pub(super) fn insert(&mut self, parent: &Place<'a>, after: Option<usize>, pieces: Vec<Piece>) {
        match after {
            Some(index) => {
                let added = &mut self.reshape(parent.node()).added;
                added.entry(index).or_default().extend(pieces);
            }
            None => self.fill(parent, &pieces),
        }
    }

    /// Whether what is inserted there gets lines of its own.
    pub(super) fn gives_lines(&self, parent: &Place<'a>, after: Option<usize>) -> bool {
        let node = parent.node();
        match (after, &parent.parent) {
            (Some(index), _) => self.lines(node, &node.entries[index]).is_some(),
            (None, _) if self.file.format == Format::Toml => !node.bracketed,
            (None, Some(outer)) => self.lines(outer.node(), parent.entry).is_some(),
            (None, None) => false,
        }
    }

    fn comma(&self, parent: &Node, entry: &Entry) -> Option<usize> {
        let at = self.file.skip(entry.span.end, &[' ', '\t', '\r', '\n']);
        (parent.bracketed && self.file.text[at..].starts_with(',')).then_some(at)
    }

    fn lines(&self, parent: &Node, entry: &Entry) -> Option<Lines> {
        let (file, at) = (self.file, entry.span.start);
        let start = file.line_start(at);
        let indent = match start {
            Some(start) => file.text[start..at].to_owned(),
            None if file.format == Format::Yaml && !parent.bracketed => {
                let dash = file.text[..at].trim_end_matches([' ', '-']).len();
                " ".repeat(at - file.line_start(dash)?)
            }
            None => return None,
        };
        let end = match self.comma(parent, entry) {
            Some(comma) if file.text[entry.span.end..comma].contains(BREAKS) => return None,
            Some(comma) => comma + 1,
            None => entry.span.end,
        };
        let end = file.line_end(end)?;
        Some(Lines { indent, start, end })
    }

    fn unit(&self) -> &str {
        self.unit.get_or_init(|| {
            let mut roots = self.file.documents.iter();
            let unit = roots.find_map(|document| self.unit_within(&document.root));
            unit.unwrap_or("  ").to_owned()
        })
    }

    fn unit_within(&self, entry: &Entry) -> Option<&'a str> {
        let indent = |entry: &Entry| {
            let start = self.file.line_start(entry.span.start)?;
            Some(&self.file.text[start..entry.span.start])
        };
        let outer = indent(entry);
        entry.node.entries.iter().find_map(|inner| {
            let deeper = || indent(inner)?.strip_prefix(outer?);
            let unit = deeper().filter(|unit| !unit.is_empty() && inner.role == Role::Member);
            unit.or_else(|| self.unit_within(inner))
        })
    }

    /// An entry's text under a new name, and if it gets lines of its own, its comments.
    pub(super) fn carry(&mut self, place: &Place<'a>, name: &str, own_lines: bool) -> Piece {
        let (file, entry) = (self.file, place.entry);
        let parent = place.parent.as_ref().map_or(place.node(), |p| p.node());
        let lines = self.lines(parent, entry);
        let indent = lines.as_ref().map_or("", |lines| &lines.indent);
        // Outside YAML, the indentation within a string is part of it.
        let mut strings = Vec::new();
        place.node().each(&mut |node| {
            if file.format != Format::Yaml && !node.value.is_collection() {
                strings.push(node.span.clone());
            }
        });
        strings.sort_by_key(|string| string.start);
        let copy = |span: Span| unindent(&file.text, span, indent, &strings);
        let mut piece = Piece::from(copy(entry.span.start..entry.name.start) + name);
        let mut rest = entry.name.end..entry.span.end;
        if let Some(closing) = &entry.closing {
            piece.body += &(copy(rest.start..closing.start) + name);
            rest.start = closing.end;
        }
        piece.body += &copy(rest);
        let mut taken = entry.span.clone();
        if let Some(lines) = lines.as_ref().filter(|_| own_lines) {
            if let Some(start) = lines.start {
                taken.start = file.comments_above(start);
                for comment in file.comments_in(&(taken.start..start)) {
                    piece
                        .above
                        .extend([MARGIN, &copy(comment.clone()), file.newline]);
                }
            }
            taken.end = lines.end;
            for comment in file.comments_in(&(entry.span.end..lines.end)) {
                piece.after += &copy(file.before_blanks(comment.start)..comment.end);
            }
        }
        let comments = file.comments_in(&taken).iter();
        self.carried.extend(comments.map(|comment| comment.start));
        piece
    }

    /// A new parent around the pieces, for a place in `outer`.
    pub(super) fn wrap(&self, name: &str, pieces: &[Piece], outer: &Node, lines: bool) -> Piece {
        let (format, newline) = (self.file.format, self.file.newline);
        let is_block = format == Format::Yaml && lines && !outer.bracketed;
        let commas = !is_block && format != Format::Xml;
        let inside = if lines {
            let margin = format!("{MARGIN}{}", self.unit());
            let inside = self
                .as_lines(pieces, commas, false)
                .replace(MARGIN, &margin);
            format!("{newline}{inside}{MARGIN}")
        } else {
            self.in_line(pieces, outer)
        };
        Piece::from(match format {
            Format::Xml => format!("<{name}>{inside}</{name}>"),
            _ if is_block => format!("{name}:{}", without_break(inside.trim_end_matches(MARGIN))),
            _ => format!("{name}:{}{{{inside}}}", self.space(outer)),
        })
    }

    /// A new TOML section, set off from what stays above it.
    pub(super) fn section(&self, name: &str, pieces: &[Piece], set_off: bool) -> Piece {
        let (newline, inside) = (self.file.newline, self.as_lines(pieces, false, false));
        Piece {
            above: if set_off { newline } else { "" }.to_owned(),
            ..Piece::from(format!("[{name}]{newline}{}", without_break(&inside)))
        }
    }

    /// What follows a colon or a comma in this collection.
    fn space(&self, node: &Node) -> &'static str {
        let compact = |first: &Entry| match first.role {
            Role::Item => match node.entries.get(1) {
                Some(second) => second.span.start == first.span.end + 1,
                None => self.file.text[..node.span.start].ends_with(':'),
            },
            _ => first.node.span.start == first.name.end + 1,
        };
        match self.file.format {
            Format::Json if node.entries.first().is_none_or(compact) => "",
            _ => " ",
        }
    }

    fn in_line(&self, pieces: &[Piece], parent: &Node) -> String {
        let bodies: Vec<_> = pieces.iter().map(|piece| piece.body.as_str()).collect();
        bodies.join(&self.separator(parent))
    }

    fn separator(&self, parent: &Node) -> String {
        match self.file.format {
            Format::Xml => String::new(),
            _ => format!(",{}", self.space(parent)),
        }
    }

    fn as_lines(&self, pieces: &[Piece], commas: bool, last_comma: bool) -> String {
        let mut text = String::new();
        for (at, Piece { above, body, after }) in pieces.iter().enumerate() {
            let has_comma = commas && (last_comma || at + 1 < pieces.len());
            let comma = if has_comma { "," } else { "" };
            text.extend([above, MARGIN, body, comma, after, self.file.newline]);
        }
        text
    }

    fn fill(&mut self, parent: &Place<'a>, pieces: &[Piece]) {
        let (file, entry, node) = (self.file, parent.entry, parent.node());
        let outer = parent.parent.as_ref().map_or(node, |outer| outer.node());
        let lines = self
            .lines(outer, entry)
            .filter(|_| self.gives_lines(parent, None));
        let is_block = matches!(file.format, Format::Yaml | Format::Toml) && !outer.bracketed;
        let commas = node.bracketed && !is_block;
        let text = self.as_lines(pieces, commas, false);
        if file.format == Format::Toml && entry.role == Role::Root {
            let first = node
                .entries
                .first()
                .and_then(|e| file.line_start(e.span.start));
            let at = file.comments_above(first.unwrap_or(0));
            return self.splice(at..at, text.replace(MARGIN, "") + file.newline);
        }
        let deeper = |lines: &Lines| match file.format {
            Format::Toml => text.replace(MARGIN, &lines.indent),
            _ => text.replace(MARGIN, &(lines.indent.clone() + self.unit())),
        };
        let at = node.span.start + usize::from(node.bracketed);
        let inside = match &lines {
            Some(lines) if is_block => {
                self.splice(lines.end..lines.end, deeper(lines));
                if node.bracketed {
                    self.splice(file.before_blanks(node.span.start)..node.span.end, "");
                }
                return;
            }
            Some(lines) if file.line_end(at).is_some() => {
                let at = file.line_end(at).unwrap_or(at);
                return self.splice(at..at, deeper(lines));
            }
            Some(lines) => format!("{}{}{}", file.newline, deeper(lines), lines.indent),
            None => self.in_line(pieces, outer).replace(MARGIN, ""),
        };
        self.put_inside(entry, at..at, inside);
    }

    /// Replaces a span within an entry's value, for which an XML `<a/>` has to be opened.
    pub(super) fn put_inside(&mut self, entry: &Entry, span: Span, text: String) {
        let file = self.file;
        if file.format == Format::Xml && entry.role == Role::Member && entry.closing.is_none() {
            let text = format!(">{text}</{}>", file.slice(&entry.name));
            self.splice(file.before_blanks(span.start)..entry.span.end, text);
        } else {
            self.splice(span, text);
        }
    }

    pub(super) fn reshape_all(&mut self) {
        for mut reshape in mem::take(&mut self.reshapes).into_values() {
            let is_block_map = reshape.node.value == Value::Map && !reshape.node.bracketed;
            if self.file.format == Format::Yaml && is_block_map && reshape.is_emptied() {
                // With nothing in its place, it would be null.
                reshape.added.insert(0, vec!["{}".to_owned().into()]);
            }
            let Reshape {
                node,
                removed,
                added,
            } = &reshape;
            let filled = |index: &usize| !removed.contains(index) || added.contains_key(index);
            let last = (0..node.entries.len()).rfind(filled);
            let trailing = node.entries.last().and_then(|e| self.comma(node, e));
            for index in 0..node.entries.len() {
                let followed = Some(index) < last;
                self.reshape_entry(&reshape, index, followed, trailing.is_some());
            }
        }
    }

    fn reshape_entry(&mut self, reshape: &Reshape, index: usize, followed: bool, trailing: bool) {
        let (node, file) = (reshape.node, self.file);
        let entry = &node.entries[index];
        let removed = reshape.removed.contains(&index);
        let added = reshape.added.get(&index).map_or(&[][..], Vec::as_slice);
        let end = entry.span.end;
        let mut needs_comma = followed || trailing;
        match self.lines(node, entry) {
            Some(lines) => {
                let text = self.as_lines(added, node.bracketed, needs_comma);
                if removed {
                    let next_stays = !reshape.removed.contains(&(index + 1));
                    let next = node.entries.get(index + 1).filter(|_| next_stays);
                    return self.replace_lines(entry, &lines, &text, next);
                }
                self.splice(lines.end..lines.end, text.replace(MARGIN, &lines.indent));
                needs_comma |= !added.is_empty();
            }
            None if removed => {
                let mut span = entry.span.clone();
                let text = self.left_behind(&span) + &self.in_line(added, node);
                if added.is_empty() {
                    needs_comma = false;
                    if entry.role == Role::Attribute || node.bracketed && !followed {
                        span.start = file.before_blanks(span.start);
                    } else if let Some(comma) = self.comma(node, entry) {
                        let rest = file.text[comma + 1..].trim_start_matches(BLANKS);
                        self.splice(comma..file.text.len() - rest.len(), "");
                    }
                }
                self.splice(span, text.replace(MARGIN, ""));
            }
            None if added.is_empty() => {}
            None => {
                let text = self.separator(node) + &self.in_line(added, node);
                self.splice(end..end, text.replace(MARGIN, ""));
            }
        }
        match self.comma(node, entry) {
            Some(comma) if !needs_comma => self.splice(comma..comma + 1, ""),
            None if needs_comma && node.bracketed => self.splice(end..end, ","),
            _ => {}
        }
    }

    /// The comments in a span that have not moved, as lines.
    fn left_behind(&self, span: &Span) -> String {
        let comments = self.file.comments_in(span).iter();
        let comments = comments.filter(|comment| !self.carried.contains(&comment.start));
        let line = |comment| [MARGIN, self.file.slice(comment), self.file.newline];
        comments.flat_map(line).collect()
    }

    fn replace_lines(&mut self, entry: &Entry, lines: &Lines, added: &str, next: Option<&Entry>) {
        let file = self.file;
        let start = lines.start.map(|start| file.comments_above(start));
        let mut span = start.unwrap_or(entry.span.start)..lines.end;
        let text = (self.left_behind(&span) + added).replace(MARGIN, &lines.indent);
        if start.is_none() {
            // The dash needs something on its line, or else a line break.
            match next.map(|next| next.span.start) {
                _ if !text.is_empty() => self.splice(span, text.trim_start()),
                Some(next) if file.line_start(next) == Some(lines.end) => {
                    self.splice(span.start..next, "");
                }
                _ => self.splice(file.before_blanks(span.start)..span.end, file.newline),
            }
            return;
        }
        if text.is_empty() {
            // Of the blank lines on both sides, one is enough.
            let above = file.line_start(without_break(&file.text[..span.start]).len());
            let below = after_break(&file.text, span.end);
            if span.start == self.head {
                span.end = below.unwrap_or(span.end);
                self.head = span.end;
            } else if below.is_some() || span.end == file.text.len() {
                span.start = above.unwrap_or(span.start);
            }
        }
        self.splice(span, text);
    }

    /// Whether it can be removed once it is empty.
    pub(super) fn is_mere_parent(place: &Place) -> bool {
        let is_named = place.path.last().is_some_and(|part| !part.is_position());
        is_named && place.node().value == Value::Map && place.node().tag.is_none()
    }
}

/// The text of a span, with `indent` turned into the margin on each line outside `strings`.
fn unindent(text: &str, span: Span, indent: &str, strings: &[Span]) -> String {
    let (text, mut at) = (&text[..span.end], span.start);
    let mut copy = String::new();
    while let Some(line) = after_break(text, next_break(text, at)) {
        copy.push_str(&text[at..line]);
        at = line;
        let earlier = &strings[..strings.partition_point(|string| string.start < line)];
        let in_string = earlier.last().is_some_and(|string| line < string.end);
        if !in_string && text[line..].starts_with(indent) && !text[line..].starts_with(BREAKS) {
            copy.push_str(MARGIN);
            at += indent.len();
        }
    }
    copy + &text[at..]
}
