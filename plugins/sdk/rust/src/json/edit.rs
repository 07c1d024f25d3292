//! The ways to change a value. An edit that fails changes nothing.

use std::borrow::Cow;

use super::container::{Container, Entries, Entry};
use super::error::Error;
use super::items::Items;
use super::members::{Member, Members};
use super::path::{Key, Path};
use super::scan::{self, MAX_DEPTH};
use super::value::{IntoValue, Kind, Text, Value};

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

impl<'a> Value<'a> {
    /// The container, marked as edited, and the text that it points into.
    #[inline(always)]
    fn open_mut(&mut self) -> Result<Option<(&mut Container<'a>, &Text<'a>)>, Error> {
        self.container()?;
        Ok(self.opened.get_mut().map(|container| {
            container.edited = true;
            (&mut **container, &self.text)
        }))
    }

    #[inline(always)]
    fn object_mut(&mut self) -> Result<(&mut Members<'a>, &Text<'a>), Error> {
        if !self.is_object() {
            return Err(self.is_not(Kind::Object));
        }
        match self.open_mut()?.map(|(c, text)| (&mut c.entries, text)) {
            Some((Entries::Members(members), text)) => Ok((members, text)),
            _ => unreachable!("an object holds members"),
        }
    }

    fn array_mut(&mut self) -> Result<(&mut Items<'a>, &Text<'a>), Error> {
        if self.kind() != Kind::Array {
            return Err(self.is_not(Kind::Array));
        }
        match self.open_mut()?.map(|(c, text)| (&mut c.entries, text)) {
            Some((Entries::Items(items), text)) => Ok((items, text)),
            _ => unreachable!("an array holds items"),
        }
    }

    /// Follows `path` as far as it exists, and also returns how many keys that was.
    #[inline(always)]
    fn nearest_mut(&mut self, path: &impl Path) -> Result<(&mut Self, usize), Error> {
        let mut value = self;
        for level in 0..path.depth() {
            let position = value.position(path.key(level));
            let Some(position) = position.map_err(|error| error.under_path(path, level))? else {
                return Ok((value, level));
            };
            let child = (value.open_mut()?)
                .and_then(|(container, text)| Some(container.get_mut(position)?.value_mut(text)));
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
        Ok(members.iter_mut().map(|member| member.split_mut(text)))
    }

    /// The items of an array for editing, in order.
    pub fn items_mut(&mut self) -> Result<impl Iterator<Item = &mut Self>, Error> {
        let (items, text) = self.array_mut()?;
        Ok(items.iter_mut().map(|entry| entry.value_mut(text)))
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
    #[inline(always)]
    fn check_add(&self, path: &impl Path, depth: usize) -> Result<(), Error> {
        if path.depth() > MAX_DEPTH {
            return Err(scan::too_deep());
        }
        let is_name = |level| matches!(path.key(level), Key::Name(_));
        if self.is_object() && (depth..path.depth()).all(is_name) {
            Ok(())
        } else {
            Err(self.lacks(path, depth))
        }
    }

    #[inline(always)]
    fn add(&mut self, path: &impl Path, depth: usize, mut value: Self) -> Result<(), Error> {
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
            members.push(text.buffer(), Member::new(name, value));
        }
        Ok(())
    }

    /// Adds an item to the end of this array.
    pub fn push(&mut self, value: impl IntoValue<'a>) -> Result<(), Error> {
        let entry = Entry::new(value.into_value()?);
        let (items, _) = self.array_mut()?;
        items.insert(items.len(), entry);
        Ok(())
    }

    /// Checks that `insert` would succeed, and returns the index if it is into an array.
    fn check_insert(&self, path: &impl Path) -> Result<Option<usize>, Error> {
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
        parent.array_mut()?.0.insert(index, entry);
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
        members.insert_after(text.buffer(), slot, Member::new(name, value.into_value()?));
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
        members.insert_before(text.buffer(), slot, Member::new(name, value.into_value()?));
        Ok(())
    }

    /// Renames the member at `path` in its place, and tells whether there was one. Fails if
    /// another member has the name.
    pub fn rename(&mut self, path: impl Path, name: &str) -> Result<bool, Error> {
        let present = self.has(&path)?;
        if present && split_last(&path)?.1 != Key::Name(name) {
            let (parent, slot) = self.sibling_of(&path, name)?;
            let (members, text) = parent.object_mut()?;
            members.rename(text.buffer(), slot, name);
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
            Entries::Members(members) => members.remove(text.buffer(), position).map(|m| m.entry),
            Entries::Items(items) => items.remove(position),
        };
        Ok(entry.map(|entry| entry.into_value(text)))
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
