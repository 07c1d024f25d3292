//! Gives entries a new path: where they are if that can be spelled, or else under another parent.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::editor::Editor;
use super::entries::Piece;
use super::format::Format;
use super::key::{self, Joint, Part, Path};
use super::place::{Place, Trail};
use super::tree::{Role, Value};

/// An entry, and the path that it is to have.
type Move<'a, 'p> = (&'p Rc<Place<'a>>, Path<'a>);

impl<'a> Editor<'a> {
    /// Removes entries, and the parents that they leave empty.
    pub fn delete(&mut self, places: &[Rc<Place<'a>>], source: &Trail<'a>) -> Result<(), String> {
        for place in places {
            self.require_named(place)?;
            place.require_plain(self.file)?;
            self.expect_gone(place);
            self.prune(place, None);
        }
        self.prune_headers(source, None);
        Ok(())
    }

    /// Moves entries from the editor's first key to its second, which `target` has followed.
    pub fn relocate(
        &mut self,
        places: &[Rc<Place<'a>>],
        source: &Trail<'a>,
        target: &Trail<'a>,
    ) -> Result<(), String> {
        let mut moves: Vec<Move> = places.iter().map(|p| (p, self.new_path(p))).collect();
        let Some(depth) = moves.iter().map(|(_, path)| path.len() - 1).min() else {
            return Ok(());
        };
        let to = &self.routes[1].path;
        let above = || {
            let all = target.ways.iter().chain(&target.hits);
            all.filter(|place| place.path.len() <= depth.min(to.len()))
        };
        let parents = above().filter(|place| self.can_hold(place));
        let parent = parents.max_by_key(|place| place.path.len());
        let parent = parent.unwrap_or(&target.ways[0]);
        // Only the document tells which numbers in a key are positions, which no name spells.
        for (_, path) in &mut moves {
            let parts = path.iter_mut().zip(&parent.path);
            parts
                .filter(|(_, known)| known.joint == Joint::Item)
                .for_each(|(part, known)| *part = *known);
        }
        let mut members = moves.iter().filter(|(p, _)| p.entry.role == Role::Member);
        let in_section =
            (members.next()).is_some_and(|(p, path)| self.needs_section(p, path, parent));
        let mut leaving = Vec::new();
        for (place, path) in moves {
            self.require_named(place)?;
            self.expect_gone(place);
            self.expect(&path, place.node());
            let stays = self.can_stay(place, &path, parent, in_section);
            if !stays || place.entry.role == Role::Section {
                self.require_fit(place, parent)?;
            }
            if stays {
                self.respell(place, &path);
            } else {
                place.require_plain(self.file)?;
                self.prune(place, (!in_section).then_some(&**parent));
                leaving.push((place, path));
            }
        }
        self.prune_headers(source, Some(parent));
        let Some(&(first, _)) = leaving.first() else {
            return Ok(());
        };
        for place in above() {
            place.require_unshared(self.file)?;
        }
        self.require_room(first, parent, target)?;
        self.carry_into(parent, &leaving, in_section)
    }

    fn new_path(&self, place: &Place<'a>) -> Path<'a> {
        let (from, to) = (&self.routes[0].path, &self.routes[1].path);
        let kept = key::shared(from, to);
        // Only TOML tells `a.b` from `"a.b"`.
        let own = place.path.len() - place.own().len();
        let was_quoted = (place.path[own.min(from.len())..from.len()].iter())
            .any(|part| part.joint == Joint::Dot);
        let mut path = place.path[..kept].to_vec();
        path.extend(to[kept..].iter().map(|&part| match part.joint {
            Joint::Dot if !was_quoted => Part::name(part.text),
            _ => part,
        }));
        path.extend(&place.path[from.len()..]);
        path
    }

    fn require_named(&self, place: &Place) -> Result<(), String> {
        if place.entry.role != Role::Item {
            return Ok(());
        }
        let cause = format!("{} is an item of a list; use `json_patch`", place.name());
        Err(self.file.fault(place.start(), cause))
    }

    fn prune(&mut self, place: &Place<'a>, kept: Option<&Place>) {
        let is_kept = |parent: &Place| kept.is_some_and(|k| k.lineage().any(|k| k.is(parent)));
        for (child, parent) in place.lineage().zip(place.lineage().skip(1)) {
            if !self.remove(child) || !Self::is_mere_parent(parent) || is_kept(parent) {
                break;
            }
        }
    }

    /// Removes TOML headers that had no keys of their own, and now have no tables beneath them.
    fn prune_headers(&mut self, source: &Trail<'a>, kept: Option<&Place>) {
        let (from, to) = (&self.routes[0], &self.routes[1].path);
        let is_bare = |header: &Place| {
            let leads_to_target =
                header.path.len() < to.len() && key::starts_with(to, &header.path);
            header.entry.role == Role::Section
                && header.node().entries.is_empty()
                && key::starts_with(&from.path, &header.path)
                && Self::is_mere_parent(header)
                && !leads_to_target
                && !kept.is_some_and(|kept| kept.is(header))
        };
        for header in source.ways.iter().filter(|way| is_bare(way)) {
            let stays_beneath = |table: &Rc<Place>| {
                key::starts_with(&table.path, &header.path)
                    && !key::starts_with(&table.path, &from.path)
                    && !is_bare(table)
                    && !self.is_removed(table)
            };
            if !source.ways[0].children(from).iter().any(stays_beneath) {
                self.remove(header);
            }
        }
    }

    /// Whether it is a map, or nothing yet and can become one.
    fn can_hold(&self, place: &Place) -> bool {
        let node = place.node();
        let is_source = key::shared(&place.path, &self.routes[0].path) == self.routes[0].path.len();
        let is_blank = match self.file.format {
            Format::Yaml => node.span.is_empty(),
            Format::Xml => node.span.is_empty() && place.entry.role == Role::Member,
            _ => false,
        };
        !is_source && (node.value == Value::Map || is_blank)
    }

    /// Whether changing its name is enough. `parent` is the deepest that exists on the new path.
    fn can_stay(&self, place: &Place, path: &Path, parent: &Place, in_section: bool) -> bool {
        let Some(old_parent) = place.parent.as_deref() else {
            return false;
        };
        let depth = old_parent.path.len();
        if depth >= path.len() || !key::starts_with(path, &old_parent.path) {
            return false;
        }
        let is_attribute = path[path.len() - 1].text.starts_with('@');
        match self.file.format {
            Format::Properties => true,
            Format::Toml if place.entry.role == Role::Section => true,
            Format::Toml => old_parent.is(parent) && !in_section,
            Format::Xml if is_attribute != (place.entry.role == Role::Attribute) => false,
            _ => place.own().len() > 1 || path.len() == depth + 1 && !path[depth].is_position(),
        }
    }

    fn respell(&mut self, place: &Place, path: &Path) {
        let (file, entry) = (self.file, place.entry);
        let own = &path[place.path.len() - place.own().len()..];
        let name = file.format.name(own, file.slice(&entry.name));
        for span in [Some(&entry.name), entry.closing.as_ref()]
            .into_iter()
            .flatten()
        {
            self.splice(span.clone(), name.as_str());
        }
    }

    /// Whether a TOML key's new parent is written as a header rather than with dots.
    fn needs_section(&self, place: &Place, path: &Path, parent: &Place<'a>) -> bool {
        let depth = parent.path.len();
        let is_nested = path[depth + 1..]
            .iter()
            .any(|part| part.joint == Joint::Name);
        if self.file.format != Format::Toml || parent.node().bracketed || !is_nested {
            return false;
        }
        // A table that was begun in one way cannot be continued in the other.
        let begun_in = |table: &Place<'a>, role: Role| {
            let mut own = table.path.clone();
            table.node().entries.iter().any(|entry| {
                own.truncate(table.path.len());
                self.routes[0].extend(&mut own, &entry.names);
                entry.role == role && entry.names.len() > 1 && key::shared(&own, path) > depth
            })
        };
        let was_in_section = place.own().len() == 1
            && (place.parent.as_ref()).is_some_and(|old| old.entry.role == Role::Section);
        let root = parent.lineage().last().unwrap_or(parent);
        !begun_in(parent, Role::Member) && (was_in_section || begun_in(root, Role::Section))
    }

    /// Refuses to put a TOML section or a YAML block between braces, where neither can stand.
    fn require_fit(&self, moved: &Place, parent: &Place) -> Result<(), String> {
        let (file, node) = (self.file, moved.node());
        // YAML's empty `{}` gives way to a block.
        let gives_way = file.format == Format::Yaml && parent.node().entries.is_empty();
        let is_block = node.value.is_collection() && !node.bracketed
            || file.slice(&node.span).starts_with(['|', '>']);
        if !parent.node().bracketed || !is_block || gives_way {
            return Ok(());
        }
        let (block, braces) = (moved.name(), parent.name());
        let cause = format!("{block} is a block, and cannot move between the braces of {braces}");
        Err(file.fault(parent.start(), cause + "; write that as a block too"))
    }

    /// Refuses a move whose new parent is in doubt, or cannot be made.
    fn require_room(&self, moved: &Place, parent: &Place, target: &Trail) -> Result<(), String> {
        let (file, to) = (self.file, &self.routes[1]);
        let refuse = |at: &Place, cause: String| {
            let cause = format!("{} cannot move to {}, as {cause}", moved.name(), to.key);
            Err(file.fault(
                at.start(),
                format_args!("{cause}; make this change by hand"),
            ))
        };
        if parent.node().anchored {
            return refuse(parent, format!("{} has an anchor", parent.name()));
        }
        let names_attribute = to.path.iter().any(|part| part.text.starts_with('@'));
        if file.format == Format::Xml && (names_attribute || moved.entry.role == Role::Attribute) {
            return refuse(
                moved,
                "an attribute can only be renamed in its element".into(),
            );
        }
        for other in target.ways.iter().chain(&target.hits) {
            let is_gone = other.lineage().any(|place| self.is_removed(place));
            if is_gone || other.is(parent) || other.path.len() > to.path.len() {
                continue;
            }
            let is_inside = other.parent.as_ref().is_some_and(|outer| outer.is(parent));
            if file.format == Format::Xml && other.path.len() == parent.path.len() {
                return refuse(other, format!("there is more than one {}", other.name()));
            } else if is_inside && (moved.own().len() == 1 || file.format == Format::Toml) {
                return refuse(other, format!("{} holds something else", other.name()));
            }
        }
        match to.path[parent.path.len()..].iter().any(Part::is_position) {
            true if moved.own().len() == 1 => refuse(moved, "there is no such item".into()),
            _ if !self.can_hold(parent) => refuse(parent, "the document is not a map".into()),
            _ => Ok(()),
        }
    }

    fn carry_into(
        &mut self,
        parent: &Rc<Place<'a>>,
        moves: &[Move<'a, '_>],
        in_section: bool,
    ) -> Result<(), String> {
        let (file, first) = (self.file, moves[0].0);
        if file.format == Format::Xml {
            self.require_one_source(moves)?;
        }
        let is_member = |role: Role| matches!(role, Role::Member | Role::Merge);
        let beside = first.lineage().find(|place| {
            is_member(place.entry.role) && place.parent.as_ref().is_some_and(|p| p.is(parent))
        });
        let last = || {
            parent
                .node()
                .entries
                .iter()
                .rposition(|e| is_member(e.role))
        };
        let after = beside.map(|place| place.index).or_else(last);
        let own_lines = self.gives_lines(parent, after);
        // By the names of the parents that have to be made.
        let mut groups = BTreeMap::<Vec<String>, Vec<Piece>>::new();
        for (place, path) in moves {
            let mut names = self.names(place, path, parent, in_section);
            let name = names.pop().unwrap_or_default();
            let piece = self.carry(place, &name, own_lines || in_section);
            groups.entry(names).or_default().push(piece);
        }
        let mut pieces = Vec::new();
        for (parents, mut group) in groups {
            if let (true, [header]) = (in_section, &parents[..]) {
                self.add_section(header, &group, parent, first);
                continue;
            }
            let outer = match &parent.parent {
                Some(outer) if after.is_none() => outer.node(),
                _ => parent.node(),
            };
            for name in parents.iter().rev() {
                group = vec![self.wrap(name, &group, outer, own_lines)];
            }
            pieces.extend(group);
        }
        if !pieces.is_empty() {
            self.insert(parent, after, pieces);
        }
        Ok(())
    }

    /// Elements from several parents of one name would lose track of where each belonged.
    fn require_one_source(&self, moves: &[Move<'a, '_>]) -> Result<(), String> {
        let mut parents = moves.iter().filter_map(|(place, _)| place.parent.as_ref());
        let Some(first) = parents.next() else {
            return Ok(());
        };
        match parents.find(|other| !other.is(first) && other.path.len() == first.path.len()) {
            None => Ok(()),
            Some(other) => {
                let cause = format!("there is more than one {} to move from", other.name());
                let message = format_args!("{cause}; make this change by hand");
                Err(self.file.fault(other.start(), message))
            }
        }
    }

    /// The names from `parent` down to the entry's own, in the style of its old ones.
    fn names(&self, place: &Place, path: &Path, parent: &Place, in_section: bool) -> Vec<String> {
        let format = self.file.format;
        let rest = &path[parent.path.len()..];
        let (last, is_flat) = (rest.len() - 1, |place: &Place| place.own().len() > 1);
        let among_flat = || {
            let first = parent.node().entries.iter().take(SAMPLE);
            let dotted = first
                .flat_map(|e| &e.names)
                .any(|name| name.text.contains('.'));
            dotted && place.path.len() == 1 && self.routes[0].splits
        };
        let groups = if in_section {
            let own = path.iter().rposition(|part| part.joint == Joint::Name);
            let (header, own) = path.split_at(own.unwrap_or(0).min(self.routes[1].path.len()));
            vec![header, own]
        } else if format == Format::Toml || is_flat(place) || last == 0 || among_flat() {
            vec![rest]
        } else if place.lineage().any(is_flat) {
            vec![&rest[..last], &rest[last..]]
        } else {
            rest.chunks(1).collect()
        };
        let old = self.file.slice(&place.entry.name);
        groups.iter().map(|parts| format.name(parts, old)).collect()
    }

    /// Puts a new TOML section after its parent's, or else after the one that it came from.
    fn add_section(&mut self, header: &str, pieces: &[Piece], parent: &Place<'a>, old: &Place<'a>) {
        let mut near = parent.lineage().chain(old.lineage());
        let near = near.find(|place| place.entry.role == Role::Section);
        let root = parent.lineage().last().unwrap_or(parent);
        let after = near.map_or(root.node().entries.len() - 1, |section| section.index);
        let section = self.section(header, pieces, !near.is_some_and(|s| self.is_removed(s)));
        self.insert(root, Some(after), vec![section]);
    }
}

/// How many of a map's names are looked at to tell its style.
const SAMPLE: usize = 32;
