//! The ways to change a value. An edit that fails changes nothing.

use std::borrow::Cow;

use super::container::{Container, Entries, Entry};
use super::error::Error;
use super::items::Items;
use super::members::{Member, Members, Name};
use super::path::{Key, Path};
use super::scan::{self, MAX_DEPTH};
use super::value::{IntoValue, Kind, Value};

/// The first keys of another path.
struct Prefix<'p>(&'p dyn Path, usize);

impl Path for Prefix<'_> {
    fn depth(&self) -> usize {
        self.1
    }

    fn key(&self, level: usize) -> Key<'_> {
        self.0.key(level)
    }
}

fn split_last(path: &dyn Path) -> Result<(Prefix<'_>, Key<'_>), Error> {
    match path.depth().checked_sub(1) {
        Some(last) => Ok((Prefix(path, last), path.key(last))),
        None => Err(Error::new("the path is empty: name a member or an item")),
    }
}

fn new_member<'a>(name: &str, value: Value<'a>) -> Member<'a> {
    Member {
        name: Name::Given(name.into()),
        colon: 0..0,
        entry: Entry::new(value),
    }
}

impl<'a> Value<'a> {
    /// The container, marked as edited, and the text that its names point into.
    fn open_mut(&mut self) -> Result<Option<(&mut Container<'a>, &[u8])>, Error> {
        self.container()?;
        let text = self.text.buffer();
        Ok(self.opened.get_mut().map(|container| {
            container.edited = true;
            (&mut **container, text)
        }))
    }

    fn entries_mut(&mut self, kind: Kind) -> Result<(&mut Entries<'a>, &[u8]), Error> {
        if self.kind() != kind {
            return Err(self.is_not(kind));
        }
        let (container, text) = self.open_mut()?.expect("arrays and objects open");
        Ok((&mut container.entries, text))
    }

    fn object_mut(&mut self) -> Result<(&mut Members<'a>, &[u8]), Error> {
        match self.entries_mut(Kind::Object)? {
            (Entries::Members(members), text) => Ok((members, text)),
            (Entries::Items(_), _) => unreachable!("an object holds members"),
        }
    }

    fn array_mut(&mut self) -> Result<&mut Items<'a>, Error> {
        match self.entries_mut(Kind::Array)? {
            (Entries::Items(items), _) => Ok(items),
            (Entries::Members(_), _) => unreachable!("an array holds items"),
        }
    }

    /// Follows `path` as far as it exists, and also returns how many keys that was.
    fn nearest_mut(&mut self, path: &dyn Path) -> Result<(&mut Self, usize), Error> {
        let mut value = self;
        for level in 0..path.depth() {
            let position = value.position(path.key(level));
            let Some(position) = position.map_err(|error| error.under_path(path, level))? else {
                return Ok((value, level));
            };
            let child = value.open_mut()?.and_then(|(c, _)| c.get_mut(position));
            value = child.expect("a position holds a value");
        }
        Ok((value, path.depth()))
    }

    /// The value at `path` for editing, if there is one.
    pub fn find_mut(&mut self, path: impl Path) -> Result<Option<&mut Self>, Error> {
        let (value, depth) = self.nearest_mut(&path)?;
        Ok((depth == path.depth()).then_some(value))
    }

    /// The value at `path` for editing, which must exist.
    pub fn at_mut(&mut self, path: impl Path) -> Result<&mut Self, Error> {
        match self.nearest_mut(&path)? {
            (value, depth) if depth == path.depth() => Ok(value),
            (value, depth) => Err(value.lacks(&path, depth)),
        }
    }

    /// The names and values of an object for editing, in order.
    pub fn members_mut(
        &mut self,
    ) -> Result<impl Iterator<Item = (Cow<'_, str>, &mut Self)>, Error> {
        let (members, text) = self.object_mut()?;
        Ok(members
            .iter_mut()
            .map(move |Member { name, entry, .. }| (name.to_str(text), &mut entry.value)))
    }

    /// The items of an array for editing, in order.
    pub fn items_mut(&mut self) -> Result<impl Iterator<Item = &mut Self>, Error> {
        Ok(self.array_mut()?.iter_mut().map(|entry| &mut entry.value))
    }

    /// Replaces this value.
    pub fn replace(&mut self, value: impl IntoValue<'a>) -> Result<(), Error> {
        *self = value.into_value()?;
        Ok(())
    }

    /// Replaces the value at `path`, or adds it as the last member of its object. Absent parent
    /// objects are created.
    pub fn set(&mut self, path: impl Path, value: impl IntoValue<'a>) -> Result<(), Error> {
        let value = value.into_value();
        let value = value.map_err(|error| error.under_path(&path, path.depth()))?;
        match self.nearest_mut(&path)? {
            (old, depth) if depth == path.depth() => old.replace(value),
            (nearest, depth) => nearest.add(&path, depth, value),
        }
    }

    /// Checks that this value, found at `depth` of `path`, can take the rest as new members.
    fn check_add(&self, path: &dyn Path, depth: usize) -> Result<(), Error> {
        if path.depth() > MAX_DEPTH {
            return Err(scan::too_deep());
        }
        let is_name = |level| matches!(path.key(level), Key::Name(_));
        if self.kind() == Kind::Object && (depth..path.depth()).all(is_name) {
            Ok(())
        } else {
            Err(self.lacks(path, depth))
        }
    }

    fn add(&mut self, path: &dyn Path, depth: usize, mut value: Self) -> Result<(), Error> {
        self.check_add(path, depth)?;
        for level in (depth + 1..path.depth()).rev() {
            let mut parent = Self::object();
            parent.push_member(path.key(level), value)?;
            value = parent;
        }
        self.push_member(path.key(depth), value)
    }

    fn push_member(&mut self, key: Key<'_>, value: Self) -> Result<(), Error> {
        if let (Key::Name(name), (members, text)) = (key, self.object_mut()?) {
            members.push(text, new_member(name, value));
        }
        Ok(())
    }

    /// Adds an item to the end of this array.
    pub fn push(&mut self, value: impl IntoValue<'a>) -> Result<(), Error> {
        let entry = Entry::new(value.into_value()?);
        let items = self.array_mut()?;
        items.insert(items.len(), entry);
        Ok(())
    }

    /// Checks that `insert` would succeed, and returns the index if it is into an array.
    fn check_insert(&self, path: &dyn Path) -> Result<Option<usize>, Error> {
        let (parent_path, key) = split_last(path)?;
        let (nearest, depth) = self.nearest(&parent_path)?;
        if depth == parent_path.depth() {
            if nearest.kind() == Kind::Array {
                let len = nearest.len()?;
                let index = key.index(len).filter(|&index| index <= len);
                return index.map(Some).ok_or_else(|| nearest.lacks(path, depth));
            }
            let free = nearest.check_free(key);
            free.map_err(|error| error.under_path(path, depth))?;
        }
        nearest.check_add(path, depth).map(|()| None)
    }

    fn check_free(&self, key: Key<'_>) -> Result<(), Error> {
        match (self.position(key)?, key) {
            (Some(_), Key::Name(name)) => Err(self.text.blame(Error::new(format_args!(
                "the member {name:?} would be overwritten: remove it first from the object"
            )))),
            _ => Ok(()),
        }
    }

    /// Adds a value without overwriting one. In an array the later items move up. In an object it
    /// is like [`set`](Self::set), but fails if the name is taken.
    pub fn insert(&mut self, path: impl Path, value: impl IntoValue<'a>) -> Result<(), Error> {
        let Some(index) = self.check_insert(&path)? else {
            return self.set(path, value);
        };
        let entry = Entry::new(value.into_value()?);
        let parent = self.at_mut(split_last(&path)?.0)?;
        parent.array_mut()?.insert(index, entry);
        Ok(())
    }

    /// The object that holds the member at `path`, which has no member `name`, and the slot.
    fn sibling_of(&mut self, path: &dyn Path, name: &str) -> Result<(&mut Self, usize), Error> {
        let (parent_path, key) = split_last(path)?;
        let depth = parent_path.depth();
        let parent = self.at_mut(parent_path)?;
        let slot = match parent.kind() {
            Kind::Object => parent.check_free(Key::Name(name)),
            _ => Err(parent.is_not(Kind::Object)),
        };
        match slot.and_then(|()| parent.position(key)) {
            Ok(Some(slot)) => Ok((parent, slot)),
            Ok(None) => Err(parent.lacks(path, depth)),
            Err(error) => Err(error.under_path(path, depth)),
        }
    }

    /// Adds a member right after the one at `path`. Fails if the name is taken.
    pub fn insert_after(
        &mut self,
        path: impl Path,
        name: &str,
        value: impl IntoValue<'a>,
    ) -> Result<(), Error> {
        let (parent, slot) = self.sibling_of(&path, name)?;
        let (members, text) = parent.object_mut()?;
        members.insert_after(text, slot, new_member(name, value.into_value()?));
        Ok(())
    }

    /// Adds a member right before the one at `path`. Fails if the name is taken.
    pub fn insert_before(
        &mut self,
        path: impl Path,
        name: &str,
        value: impl IntoValue<'a>,
    ) -> Result<(), Error> {
        let (parent, slot) = self.sibling_of(&path, name)?;
        let (members, text) = parent.object_mut()?;
        members.insert_before(text, slot, new_member(name, value.into_value()?));
        Ok(())
    }

    /// Renames the member at `path` in its place, and tells whether there was one. Fails if
    /// another member has the name.
    pub fn rename(&mut self, path: impl Path, name: &str) -> Result<bool, Error> {
        let present = self.has(&path)?;
        if present && split_last(&path)?.1 != Key::Name(name) {
            let (parent, slot) = self.sibling_of(&path, name)?;
            let (members, text) = parent.object_mut()?;
            members.rename(text, slot, name);
        }
        Ok(present)
    }

    /// Removes and returns the member or item at `path`, if there is one.
    pub fn remove(&mut self, path: impl Path) -> Result<Option<Self>, Error> {
        let (parent_path, key) = split_last(&path)?;
        let Some(parent) = self.find_mut(&parent_path)? else {
            return Ok(None);
        };
        let position = parent.position(key);
        let position = position.map_err(|error| error.under_path(&path, parent_path.depth()))?;
        let (Some(position), Some((container, text))) = (position, parent.open_mut()?) else {
            return Ok(None);
        };
        let entry = match &mut container.entries {
            Entries::Members(members) => members.remove(text, position).map(|m| m.entry),
            Entries::Items(items) => items.remove(position),
        };
        Ok(entry.map(|entry| entry.value))
    }

    /// Removes the value at `from` and then [`insert`](Self::insert)s it at `to`, with its bytes.
    /// Tells whether there was one.
    pub fn move_to(&mut self, from: impl Path, to: impl Path) -> Result<bool, Error> {
        if !self.has(&from)? {
            return Ok(false);
        }
        let in_object = self.at(split_last(&from)?.0)?.kind() == Kind::Object;
        let into_itself =
            to.depth() >= from.depth() && (0..from.depth()).all(|n| from.key(n) == to.key(n));
        // Removing an item shifts the paths after it, so that case is checked afterwards.
        if in_object && !into_itself {
            self.check_insert(&to)?;
        }
        let value = self.remove(&from)?.unwrap_or_default();
        match self.check_insert(&to) {
            Ok(_) => self.insert(to, value).map(|()| true),
            Err(error) => self.insert(from, value).and(Err(error)),
        }
    }
}
