//! Replaces values, words within a string, and items of a list.

use std::collections::HashMap;
use std::rc::Rc;

use super::editor::{Editor, spliced};
use super::file::{BLANKS, next_break};
use super::format::Format;
use super::key::Part;
use super::place::Place;
use super::tree::{Node, Role, Span, Value};

impl<'a> Editor<'a> {
    pub fn set(&mut self, place: &Place<'a>, new: &Node) -> Result<(), String> {
        let (file, entry, old) = (self.file, place.entry, place.node());
        self.expect_value(place, new)?;
        let mut text = self.spell(place, new)?;
        let mut span = old.span.clone();
        if file.format == Format::Yaml {
            let is_block = old.value.is_collection() && !old.bracketed;
            if file.slice(&span).starts_with(['|', '>']) {
                let header = span.start..next_break(&file.text, span.start).min(span.end);
                for comment in file.comments_in(&header) {
                    text += &file.text[file.before_blanks(comment.start)..comment.end];
                }
            } else if is_block && entry.role == Role::Member {
                let colon = file.skip(entry.name.end, &BLANKS) + 1;
                span.start = colon.min(span.start);
                text.insert(0, ' ');
            } else if span.is_empty() {
                text.insert_str(
                    0,
                    if span.end == entry.name.end {
                        ": "
                    } else {
                        " "
                    },
                );
            }
        } else if file.format == Format::Properties && span.end == entry.name.end {
            text.insert(0, '=');
        }
        self.put_inside(entry, span, text);
        Ok(())
    }

    fn expect_value(&mut self, place: &Place<'a>, new: &Node) -> Result<(), String> {
        let (file, old) = (self.file, place.node());
        place.require_unshared(file)?;
        place.require_plain(file)?;
        if old.tag.is_some() || !file.format.has_types() && old.value.text().is_none() {
            let cause = format!("{} holds more than a plain value", place.name());
            return Err(file.fault(place.start(), cause + "; make this change by hand"));
        }
        self.expect_gone(place);
        self.expect(&place.path, new);
        for attribute in old.entries.iter().filter(|e| e.role == Role::Attribute) {
            let mut path = place.path.clone();
            self.routes[0].extend(&mut path, &attribute.names);
            self.expect(&path, &attribute.node);
        }
        Ok(())
    }

    /// A value in the style of the one at `place`.
    fn spell(&self, place: &Place, new: &Node) -> Result<String, String> {
        let file = self.file;
        let enclosed = place.entry.role == Role::Attribute
            || place.lineage().skip(1).any(|outer| outer.node().bracketed);
        let text = (file.format).value(new, file.slice(&place.node().span), enclosed);
        text.ok_or_else(|| {
            let cause = format!("this format cannot hold the new value of {}", place.name());
            file.fault(
                place.start(),
                cause + "; give a string, a number or a boolean",
            )
        })
    }

    /// Replaces spans of a string's text, each a word and perhaps blanks beside it. With `in_place`
    /// the rest keeps its escapes and line breaks; a new word may then need escapes that it lacks,
    /// which `finish` finds.
    pub fn set_words(
        &mut self,
        place: &Place<'a>,
        edits: &[(Span, String)],
        in_place: bool,
    ) -> Result<(), String> {
        let old = place.node().value.text().unwrap_or_default();
        let new = Node::new(Value::Text(spliced(old, edits)), 0..0);
        match in_place
            .then(|| self.as_written(place.node(), edits))
            .flatten()
        {
            None => self.set(place, &new),
            Some(splices) => {
                splices
                    .into_iter()
                    .for_each(|(at, new)| self.splice(at, new));
                self.expect_value(place, &new)
            }
        }
    }

    /// The edits as spans of the file. A word's nth occurrence in the text is its nth as written,
    /// if both have it equally often.
    fn as_written(&self, node: &Node, edits: &[(Span, String)]) -> Option<Vec<(Span, String)>> {
        let (text, written) = (node.value.text()?, self.file.slice(&node.span));
        let starts = |text: &str, word: &str| -> Vec<usize> {
            text.match_indices(word).map(|(at, _)| at).collect()
        };
        let mut occurrences = HashMap::new();
        let mut splices = Vec::new();
        for (span, new) in edits {
            let old = &text[span.clone()];
            let (word, before) = (old.trim(), old.len() - old.trim_start().len());
            // Looking for each distinct word takes a pass over the text.
            if occurrences.len() > MAX_DISTINCT_WORDS {
                return None;
            }
            let (meant, found) = (occurrences.entry(word))
                .or_insert_with(|| (starts(text, word), starts(written, word)));
            let nth = meant.binary_search(&(span.start + before)).ok()?;
            let mut start = *found.get(nth).filter(|_| meant.len() == found.len())?;
            let mut end = start + word.len();
            if before > 0 {
                start = written[..start].trim_end().len();
            }
            if old.ends_with(BLANKS) {
                end = written.len() - written[end..].trim_start().len();
            }
            let new = match self.file.format {
                Format::Properties | Format::Xml => {
                    let word = Node::new(Value::Text(new.clone()), 0..0);
                    self.file.format.value(&word, "", false)?
                }
                _ => new.clone(),
            };
            splices.push((node.span.start + start..node.span.start + end, new));
        }
        Some(splices)
    }

    /// Gives each item of a list the texts that take its place, or with `None` leaves it.
    pub fn set_items(
        &mut self,
        items: &[Rc<Place<'a>>],
        texts: &[Option<Vec<String>>],
    ) -> Result<(), String> {
        let (file, mut position) = (self.file, 0);
        let text_node = |text: &String| Node::new(Value::Text(text.clone()), 0..0);
        for (item, texts) in items.iter().zip(texts) {
            let nodes: Vec<_> = texts.iter().flatten().map(text_node).collect();
            let count = texts.as_ref().map_or(1, Vec::len);
            if let Some(first) = nodes.first() {
                self.set(item, first)?;
            }
            if count != 1 {
                self.resize(item, nodes.get(1..).unwrap_or_default())?;
            }
            // What stands here has been expected at the item's old position.
            let is_numbered = item.entry.role == Role::Item;
            if count > 1 || count == 1 && is_numbered && position != item.index {
                let kept = nodes.first().unwrap_or(item.node());
                self.unexpect(&item.path, kept);
                let others = nodes.get(1..).unwrap_or_default();
                for (offset, node) in [kept].into_iter().chain(others).enumerate() {
                    let (number, mut path) = (Part::item(position + offset), item.path.clone());
                    if let Some(last) = path.last_mut().filter(|_| is_numbered) {
                        *last = number.borrowed();
                    }
                    self.expect(&path, node);
                }
            }
            position += count;
        }
        if let Some(list) = items.first().and_then(|item| item.parent.as_ref())
            && position == 0
            && file.format == Format::Yaml
            && !list.node().bracketed
        {
            let after_colon = file.skip(list.entry.name.end, &BLANKS) + 1;
            self.splice(after_colon..after_colon, " []");
        }
        Ok(())
    }

    /// Adds items after this one, or with none removes it.
    fn resize(&mut self, item: &Place<'a>, added: &[Node]) -> Result<(), String> {
        let (file, entry) = (self.file, item.entry);
        item.require_unshared(file)?;
        item.require_plain(file)?;
        let is_numbered = item.own().len() > 1 && item.own().iter().any(Part::is_position);
        let Some(list) = item.parent.as_ref().filter(|_| !is_numbered) else {
            let cause = format!("the items after {} would need new numbers", item.name());
            return Err(file.fault(item.start(), cause + "; make this change by hand"));
        };
        if added.is_empty() {
            self.expect_gone(item);
            self.remove(item);
            return Ok(());
        }
        let name = file.slice(&entry.name);
        let mut pieces = Vec::new();
        for node in added {
            let value = self.spell(item, node)?;
            pieces.push(match file.format {
                Format::Xml => format!("<{name}>{value}</{name}>").into(),
                Format::Yaml if !list.node().bracketed => format!("- {value}").into(),
                _ => value.into(),
            });
        }
        self.insert(list, Some(item.index), pieces);
        Ok(())
    }
}

const MAX_DISTINCT_WORDS: usize = 64;
