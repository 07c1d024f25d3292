//! Versions in Gradle scripts, in Groovy or Kotlin.

use std::ops::Range;

use super::script::Token::{self, Mark, Text, Word};
use super::script::{self, Language};
use super::{Dependency, Fault, Site};

const KOTLIN: &str = "org.jetbrains.kotlin";

pub fn uses(text: &str, language: Language, word: &str) -> Result<bool, Fault> {
    let (tokens, _) = script::tokens(text, language)?;
    let mut statements = tokens.split(|token| *token == Mark(b'\n'));
    let names = |token: &Token| matches!(token, Word(name) | Text(name) if name.contains(word));
    Ok(statements.any(|tokens| tokens.iter().any(names) && !tokens.contains(&Word("exclude"))))
}

pub fn sites(text: &str, language: Language, dependency: &Dependency) -> Result<Vec<Site>, Fault> {
    let (tokens, offsets) = script::tokens(text, language)?;
    let script = Script {
        tokens,
        offsets,
        dependency,
    };
    let (mut sites, mut at) = (Vec::new(), 0);
    while at < script.tokens.len() {
        let (arguments, end) = script.named_arguments(at);
        if at < end {
            sites.extend(script.map_notation(&arguments, end)?);
        }
        // An argument's value may itself be a dependency.
        for at in at..end.max(at + 1) {
            sites.extend(script.declaration(at)?);
        }
        at = end.max(at + 1);
    }
    Ok(sites)
}

/// Methods name tokens by their index.
struct Script<'a> {
    tokens: Vec<Token<'a>>,
    offsets: Vec<usize>,
    dependency: &'a Dependency,
}

impl<'a> Script<'a> {
    fn from(&self, at: usize) -> &[Token<'a>] {
        self.tokens.get(at..).unwrap_or_default()
    }

    /// The index after `mark`, if that is at `at`.
    fn past(&self, at: usize, mark: u8) -> usize {
        at + usize::from(self.tokens.get(at) == Some(&Mark(mark)))
    }

    /// The text of a string that is a whole expression.
    fn literal(&self, at: usize) -> Option<&'a str> {
        match self.from(at) {
            [Text(_), Mark(b'+' | b'.' | b'?'), ..] => None,
            [Text(text), ..] => Some(text),
            _ => None,
        }
    }

    fn computed(&self, at: usize) -> Fault {
        let cause = format!(
            "the version of `{}` is computed; write it there as a plain string, or move it to a \
             version catalog",
            self.dependency
        );
        Fault::new(self.offsets[at.min(self.offsets.len() - 1)], cause)
    }

    /// The span of the version that is the expression at `at`.
    fn version(&self, at: usize) -> Result<Range<usize>, Fault> {
        match self.literal(at) {
            Some(text) if !text.contains('$') => {
                Ok(self.offsets[at]..self.offsets[at] + text.len())
            }
            _ => Err(self.computed(at)),
        }
    }

    /// The version that follows a name ending before `at`: `version "1"` or `.version("1")`.
    fn trailing_version(&self, at: usize) -> Result<Option<Range<usize>>, Fault> {
        let at = self.past(self.past(at, b')'), b'.');
        match self.from(at) {
            [Word("version"), ..] => self.version(self.past(at + 1, b'(')).map(Some),
            [Word("versionRef"), ..] => Err(self.computed(at)),
            _ => Ok(None),
        }
    }

    /// Fails if the declaration that ends before `at` has a block with `version { ... }`.
    fn check_block(&self, at: usize) -> Result<(), Fault> {
        let at = self.past(self.past(at, b')'), b')');
        let mut open = 0;
        for (index, token) in self.from(at).iter().enumerate() {
            match token {
                Mark(b'{') => open += 1,
                Mark(b'}') if open > 0 => open -= 1,
                _ if open == 0 => break,
                Word("version") => {
                    let cause = format!(
                        "`{}` has a `version` block, which a bump cannot keep true; write the \
                         version in its coordinates instead",
                        self.dependency
                    );
                    return Err(Fault::new(self.offsets[at + index], cause));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_artifact(&self, group: &str, name: &str, at: usize) -> Result<bool, Fault> {
        // A database's address looks like coordinates: `jdbc:h2:mem`.
        Ok(!matches!(group, "" | "jdbc" | "r2dbc")
            && !group.contains(char::is_whitespace)
            && (self.dependency).is_artifact(group, name, self.offsets[at])?)
    }

    /// The version of the plugin or artifact whose declaration starts at `at`, if it is the one.
    fn declaration(&self, at: usize) -> Result<Option<Site>, Fault> {
        let plugin = |id: &str, end| match self.dependency.is_plugin(id) {
            true => Ok((self.trailing_version(end)?).map(|span| Site::new(span, None))),
            false => Ok(None),
        };
        match *self.from(at) {
            [Word("dependencySet"), ..] => self.check_set(at).map(|()| None),
            [Word("id"), Text(id), ..] => plugin(id, at + 2),
            [Word("id"), Mark(b'('), Text(id), ..] => plugin(id, at + 3),
            [Word("plugin"), Mark(b'('), _, Mark(b','), Text(id), ..] => plugin(id, at + 5),
            [Word("kotlin"), Mark(b'('), Text(name), Mark(b','), ..] => {
                self.positional(KOTLIN, &format!("kotlin-{name}"), at + 2)
            }
            [Word("kotlin"), Mark(b'('), Text(name), ..] => {
                plugin(&format!("{KOTLIN}.{name}"), at + 3)
            }
            [
                Word("library"),
                Mark(b'('),
                _,
                _,
                Text(group),
                _,
                Text(name),
                ..,
            ] => self.positional(group, name, at + 6),
            [
                Mark(b'('),
                Text(group),
                Mark(b','),
                Text(name),
                Mark(b','),
                ..,
            ] if group.contains('.') => self.positional(group, name, at + 3),
            [Text(coordinates), ..] => self.string_notation(coordinates, at),
            _ => Ok(None),
        }
    }

    /// `"group:name:version"`, perhaps with `:classifier` and `@extension`.
    fn string_notation(&self, coordinates: &str, at: usize) -> Result<Option<Site>, Fault> {
        let mut parts = coordinates.splitn(3, ':');
        let (Some(group), Some(name)) = (parts.next(), parts.next()) else {
            return Ok(None);
        };
        // In `substitute(module("..."))` the coordinates say what to get rid of.
        let before = &self.tokens[at.saturating_sub(4)..at];
        if before.contains(&Word("substitute")) || !self.is_artifact(group, name, at)? {
            return Ok(None);
        }
        self.check_block(at + 1)?;
        self.literal(at).ok_or_else(|| self.computed(at))?;
        let Some(rest) = parts.next() else {
            return Ok(None);
        };
        let version = rest.split([':', '@']).next().unwrap_or(rest);
        if version.contains('$') {
            return Err(self.computed(at));
        }
        let start = self.offsets[at] + coordinates.len() - rest.len();
        Ok((!version.is_empty()).then(|| Site::new(start..start + version.len(), Some(group))))
    }

    /// `("group", "name", "version")` or `("group", "name").version("version")`, with the name
    /// at `at`.
    fn positional(&self, group: &str, name: &str, at: usize) -> Result<Option<Site>, Fault> {
        if !self.is_artifact(group, name, at)? {
            return Ok(None);
        }
        let span = match self.from(at + 1) {
            [Mark(b','), ..] => Some(self.version(at + 2)?),
            _ => self.trailing_version(at + 1)?,
        };
        Ok(span.map(|span| Site::new(span, Some(group))))
    }

    /// The names in `a: 1, b: 2` or `a = 1, b = 2` with the index of each value, and the end.
    fn named_arguments(&self, start: usize) -> (Vec<(&'a str, usize)>, usize) {
        const NAMES: [&str; 4] = ["group", "name", "version", "classifier"];
        let (mut arguments, mut at) = (Vec::new(), start);
        while let [Word(name) | Text(name), Mark(b':' | b'='), ..] = *self.from(at)
            && (at > start || NAMES.contains(&name))
        {
            arguments.push((name, at + 2));
            let mut open = 0;
            let value = self.from(at + 2).iter().take_while(|token| {
                match token {
                    Mark(b'(' | b'[') => open += 1,
                    Mark(b')' | b']') if open > 0 => open -= 1,
                    Mark(b',') if open > 0 => {}
                    Mark(b',' | b')' | b']' | b'{' | b'}' | b';' | b'\n') => return false,
                    _ => {}
                }
                true
            });
            at = self.past(at + 2 + value.count(), b',');
        }
        (arguments, at)
    }

    /// `group: "group", name: "name", version: "version"` in any order, ending before `end`.
    fn map_notation(&self, arguments: &[(&str, usize)], end: usize) -> Result<Option<Site>, Fault> {
        let value = |wanted| Some(arguments.iter().find(|(name, _)| *name == wanted)?.1);
        let Some(group_at) = value("group").filter(|&at| at < self.tokens.len()) else {
            return Ok(None);
        };
        let group = self.literal(group_at).unwrap_or("$group");
        let Some(name) = value("name").and_then(|at| self.literal(at)) else {
            return Ok(None);
        };
        if !self.is_artifact(group, name, group_at)? {
            return Ok(None);
        }
        self.check_block(end)?;
        let span = value("version").map(|at| self.version(at)).transpose()?;
        Ok(span.map(|span| Site::new(span, Some(group))))
    }

    /// Fails if the dependency is an entry of the `dependencySet(...) { entry "name" }` at `at`.
    fn check_set(&self, at: usize) -> Result<(), Fault> {
        let set = self
            .from(at)
            .iter()
            .take_while(|token| **token != Mark(b'}'));
        let mut texts = (at..).zip(set).filter_map(|(at, token)| match token {
            Text(text) => Some((at, *text)),
            _ => None,
        });
        let group = texts
            .clone()
            .find(|(at, _)| !self.tokens[..*at].ends_with(&[Word("version"), Mark(b':')]));
        let group = group
            .and_then(|(_, text)| text.split(':').next())
            .unwrap_or("$group");
        texts.try_for_each(|(at, name)| match self.is_artifact(group, name, at)? {
            true => {
                let cause = format!(
                    "`{name}` takes its version from a `dependencySet`; declare it by itself"
                );
                Err(Fault::new(self.offsets[at], cause))
            }
            false => Ok(()),
        })
    }
}
