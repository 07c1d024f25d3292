//! Finds every envelope or tag of a record, in one pass.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use super::{Site, parse, shown, unreadable};
use crate::course::Course;
use crate::edit::json::{self, Key, Pointer, Walker};

/// Where the values of one domain hold those of another. `*` is every item or member.
#[derive(Clone, Debug)]
pub struct Nesting {
    pub pointer: Pointer,
    pub domain: String,
}

struct Problem(String);

impl From<json::Error> for Problem {
    fn from(error: json::Error) -> Self {
        Self(unreadable(error))
    }
}

type Found = Result<(), Problem>;

struct Search<'a> {
    record: &'a [u8],
    course: &'a Course,
    sites: &'a mut Vec<Site>,
    /// The way to the current value.
    path: Vec<Step<'a>>,
    /// As much of it as has been written out as a pointer, and where each step begins there.
    written: (String, Vec<usize>),
}

enum Step<'a> {
    Name(Cow<'a, str>),
    Index(usize),
}

pub fn envelopes(
    record: &[u8],
    members: [&str; 2],
    course: &Course,
    sites: &mut Vec<Site>,
) -> Result<(), String> {
    let mut search = Search::new(record, course, sites);
    Walker::whole(record, |walker| {
        search.envelope(walker, members, course.root)
    })
    .map_err(|problem| problem.0)
}

pub fn tags(
    record: &[u8],
    member: &str,
    course: &Course,
    sites: &mut Vec<Site>,
) -> Result<(), String> {
    let mut search = Search::new(record, course, sites);
    Walker::whole(record, |walker| search.tagged(walker, member)).map_err(|problem| problem.0)
}

/// The text of a JSON string.
pub fn string(value: &[u8]) -> Option<Cow<'_, str>> {
    match value {
        [b'"', inside @ .., b'"'] if !inside.contains(&b'\\') => {
            str::from_utf8(inside).ok().map(Cow::from)
        }
        _ => serde_json::from_slice::<String>(value).ok().map(Cow::from),
    }
}

/// A tag's domain, and the text of its generation.
pub fn split_tag(tag: &str) -> Option<(&str, &str)> {
    tag.rsplit_once('.')
}

impl<'a> Search<'a> {
    fn new(record: &'a [u8], course: &'a Course, sites: &'a mut Vec<Site>) -> Self {
        Self {
            record,
            course,
            sites,
            path: Vec::new(),
            written: Default::default(),
        }
    }

    fn pointer(&mut self) -> String {
        let (pointer, starts) = &mut self.written;
        for step in &self.path[starts.len()..] {
            starts.push(pointer.len());
            let _ = match step {
                Step::Name(name) => write!(pointer, "{}", Key::Name(name)),
                Step::Index(index) => write!(pointer, "/{index}"),
            };
        }
        pointer.clone()
    }

    fn problem(&mut self, what: impl std::fmt::Display) -> Problem {
        Problem(match self.path.is_empty() {
            true => what.to_string(),
            false => format!("at {}: {what}", self.pointer()),
        })
    }

    fn add(
        &mut self,
        route: usize,
        version: crate::Version,
        value: Range<usize>,
        label: Option<Range<usize>>,
    ) {
        let due = version != self.course.routes[route].target;
        let path = if due { self.pointer() } else { String::new() };
        self.sites.push(Site {
            route,
            version,
            value,
            label,
            path,
        });
    }

    fn within(&mut self, step: Step<'a>, visit: impl FnOnce(&mut Self) -> Found) -> Found {
        self.path.push(step);
        visit(self)?;
        self.path.pop();
        let (pointer, starts) = &mut self.written;
        if starts.len() > self.path.len() {
            pointer.truncate(starts.pop().unwrap_or(0));
        }
        Ok(())
    }

    fn envelope(&mut self, walker: &mut Walker<'a>, members: [&str; 2], route: usize) -> Found {
        let domain = &self.course.routes[route].domain;
        let broken = |search: &mut Self, how: &str| {
            let [version, value] = members;
            search.problem(format_args!(
                "the envelope of a `{}` {how}; it must be an object with `{version}` and `{value}`",
                domain.name
            ))
        };
        if walker.first() != b'{' {
            walker.skip()?;
            return Err(broken(self, "is missing"));
        }
        let nested: Vec<_> = domain.nested.iter().collect();
        let mut spans = [None, None];
        walker.members(|walker, name| {
            let (start, which) = (
                walker.offset(),
                members.iter().position(|member| *member == name),
            );
            match which {
                Some(1) => self.within(Step::Name(name), |search| {
                    search.value(walker, members, &nested, 0)
                })?,
                _ => _ = walker.skip()?,
            }
            match which.and_then(|which| spans[which].replace(start..walker.offset())) {
                Some(_) => Err(broken(self, "has a member twice")),
                None => Ok(()),
            }
        })?;
        let [Some(label), Some(value)] = spans else {
            let absent = members[usize::from(spans[0].is_some())];
            return Err(broken(self, &format!("has no `{absent}`")));
        };
        let version = parse(&self.record[label.clone()], &members[0], domain);
        let version = version.map_err(|cause| self.problem(cause))?;
        self.add(route, version, value, Some(label));
        Ok(())
    }

    /// `nested` are the pointers whose first `depth` tokens lead to this value.
    fn value(
        &mut self,
        walker: &mut Walker<'a>,
        members: [&str; 2],
        nested: &[&Nesting],
        depth: usize,
    ) -> Found {
        let here = nested
            .iter()
            .find(|nesting| nesting.pointer.tokens().len() == depth);
        if let Some(route) = here.and_then(|nesting| self.course.find(&nesting.domain))
            && walker.first() != b'n'
        {
            return self.envelope(walker, members, route);
        }
        let mut entry = |walker: &mut Walker<'a>, step: Step<'a>| {
            let leads_here =
                |nesting: &&&Nesting| match (nesting.pointer.tokens().get(depth), &step) {
                    (Some(token), _) if token == "*" => true,
                    (Some(token), Step::Name(name)) => token == name,
                    (Some(token), Step::Index(index)) => token.parse() == Ok(*index),
                    (None, _) => false,
                };
            let nested: Vec<_> = nested.iter().filter(leads_here).copied().collect();
            self.within(step, |search| {
                search.value(walker, members, &nested, depth + 1)
            })
        };
        let mut indexes = 0..;
        match walker.first() {
            b'{' if !nested.is_empty() => {
                walker.members(|walker, name| entry(walker, Step::Name(name)))
            }
            b'[' if !nested.is_empty() => {
                walker.items(|walker| entry(walker, Step::Index(indexes.next().unwrap_or(0))))
            }
            _ => Ok(walker.skip().map(drop)?),
        }
    }

    fn tagged(&mut self, walker: &mut Walker<'a>, member: &str) -> Found {
        let (start, mut indexes, mut tag) = (walker.offset(), 0.., None);
        match walker.first() {
            b'[' => walker.items(|walker| {
                let step = Step::Index(indexes.next().unwrap_or(0));
                self.within(step, |search| search.tagged(walker, member))
            })?,
            b'{' => walker.members(|walker, name| match name == member {
                false => self.within(Step::Name(name), |search| search.tagged(walker, member)),
                true if tag.replace(walker.skip()?).is_none() => Ok(()),
                true => Err(self.problem(format_args!("the object has `{member}` twice"))),
            })?,
            _ => _ = walker.skip()?,
        }
        let Some(tag) = tag.map(|span| &self.record[span]) else {
            return Ok(());
        };
        let wrong = |search: &mut Self| {
            let found = shown(tag);
            search.problem(format_args!(
                "`{member}` is {found}, and must be like \"Domain.1\""
            ))
        };
        let text = string(tag).ok_or_else(|| wrong(self))?;
        let (name, number) = split_tag(&text).unwrap_or((&text, ""));
        if let Some(route) = self.course.find(name) {
            let version = number.parse::<u64>().map_err(|_| wrong(self))?;
            self.add(route, version.into(), start..walker.offset(), None);
        }
        Ok(())
    }
}
