//! The items of an array.

use std::collections::VecDeque;

use super::container::Entry;

/// Shifting this few items is cheaper than moving the gap.
const SHORT_SHIFT: usize = 16;

/// A gap buffer with open ends: inserting or removing takes constant time at either end, and next
/// to the previous edit, as when a step walks through the array.
#[derive(Clone)]
pub(super) struct Items<'a> {
    front: VecDeque<Entry<'a>>,
    back: VecDeque<Entry<'a>>,
}

impl<'a> Items<'a> {
    pub fn new(entries: Vec<Entry<'a>>) -> Self {
        Self {
            front: entries.into(),
            back: VecDeque::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.front.len() + self.back.len()
    }

    /// The item at an `index` below the length.
    pub fn get(&self, index: usize) -> &Entry<'a> {
        match index.checked_sub(self.front.len()) {
            None => &self.front[index],
            Some(index) => &self.back[index],
        }
    }

    pub fn get_mut(&mut self, index: usize) -> &mut Entry<'a> {
        match index.checked_sub(self.front.len()) {
            None => &mut self.front[index],
            Some(index) => &mut self.back[index],
        }
    }

    pub fn insert(&mut self, index: usize, entry: Entry<'a>) {
        self.prepare_edit(index);
        match index.checked_sub(self.front.len()) {
            Some(index) if !self.back.is_empty() => self.back.insert(index, entry),
            _ => self.front.insert(index, entry),
        }
    }

    pub fn remove(&mut self, index: usize) -> Option<Entry<'a>> {
        self.prepare_edit(index);
        match index.checked_sub(self.front.len()) {
            None => self.front.remove(index),
            Some(index) => self.back.remove(index),
        }
    }

    /// Moves the gap to `index`, unless that is near an end or the gap already.
    fn prepare_edit(&mut self, index: usize) {
        let gap = self.front.len();
        if index.min(self.len() - index).min(index.abs_diff(gap)) <= SHORT_SHIFT {
            return;
        }
        if index > gap {
            self.front.extend(self.back.drain(..index - gap));
        } else {
            for entry in self.front.drain(index..).rev() {
                self.back.push_front(entry);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.front.iter().chain(&self.back)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry<'a>> {
        self.front.iter_mut().chain(&mut self.back)
    }
}
