//! Turns an edited value back into text.

use std::cell::OnceCell;
use std::ops::Range;

use super::container::{Container, Entries, Entry, Gaps};
use super::error::Error;
use super::layout::Layout;
use super::members::Member;
use super::scan::{self, MAX_DEPTH};
use super::value::{Buffer, Value};
use super::write::Sink;

#[inline(always)]
pub(super) fn print(value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
    print_in(None, value, out)
}

/// A container that is being printed.
struct Parent<'t, 'p> {
    outer: Option<&'p Parent<'t, 'p>>,
    depth: usize,
    text: &'t [u8],
    gaps: &'t Gaps,
    /// Whether its text is written back as it is. Otherwise a step made it.
    is_parsed: bool,
    was_empty: bool,
    /// Most edits never need it.
    layout: OnceCell<Layout<'t>>,
}

/// What a value gets in this place if it has no layout of its own.
fn layout_in<'t>(parent: Option<&Parent<'t, '_>>) -> Layout<'t> {
    parent.map_or(Layout::COMPACT, |parent| parent.layout().nested())
}

#[inline]
fn print_in<'t>(
    parent: Option<&Parent<'t, '_>>,
    value: &'t Value<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    match (value.edited(), &value.text.buffer) {
        (Some(container), _) => return print_container(parent, value, container, out),
        (None, Buffer::Source(_)) => out.put(value.original()),
        (None, &Buffer::Short(word)) if value.is_whole_scalar() => {
            out.put_word(u64::from_le_bytes(word), value.text.span.end);
        }
        (None, _) => lay_out(parent, value.original(), out),
    }
    Ok(())
}

#[inline(never)]
fn lay_out(parent: Option<&Parent>, text: &[u8], out: &mut Vec<u8>) {
    match text {
        [b'{' | b'[', ..] => layout_in(parent).apply(text, out),
        _ => out.put(text),
    }
}

/// Most gaps are one byte, which is not worth a call.
#[inline]
pub(super) fn put_gap(gap: &[u8], out: &mut Vec<u8>) {
    match *gap {
        [] => {}
        [byte] => out.push(byte),
        _ => out.put(gap),
    }
}

#[inline(never)]
fn print_container<'t>(
    outer: Option<&Parent<'t, '_>>,
    value: &'t Value<'_>,
    container: &'t Container<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let (text, span, gaps) = (value.text.buffer(), &value.text.span, &container.gaps);
    let parent = Parent {
        outer,
        depth: outer.map_or(0, |outer| outer.depth + 1),
        text,
        gaps,
        is_parsed: matches!(value.text.buffer, Buffer::Source(_)),
        was_empty: gaps.open.end + 1 == span.end,
        layout: OnceCell::new(),
    };
    if parent.depth >= MAX_DEPTH {
        return Err(scan::too_deep());
    }
    let is_empty = container.len() == 0;
    let keeps_gaps = parent.is_parsed && parent.was_empty == is_empty;

    // What is still to be copied from the text. It grows over all that is unchanged.
    let mut run = span.start..gaps.open.end;
    if !keeps_gaps {
        out.push(text[span.start]);
        run = NO_RUN;
        if !is_empty {
            parent.layout().before_first(out);
        }
    } else if is_empty {
        out.put(value.original());
        return Ok(());
    }
    let run = match &container.entries {
        Entries::Items(items) => parent.entries(run, items.iter().map(|item| (item, None)), out),
        Entries::Members(members) => {
            let members = members.iter().map(|member| (&member.entry, Some(member)));
            parent.entries(run, members, out)
        }
    }?;
    if keeps_gaps && run.end == gaps.close.start {
        put_gap(&text[run.start..span.end], out);
        return Ok(());
    }
    put_gap(&text[run], out);
    if keeps_gaps {
        put_gap(&text[gaps.close.clone()], out);
    } else if !is_empty {
        parent.layout().after_last(out);
    }
    out.push(text[span.end - 1]);
    Ok(())
}

/// No entry follows on from this, as none starts at the container's own bracket.
const NO_RUN: Range<usize> = 0..0;

impl<'t> Parent<'t, '_> {
    #[inline(never)]
    fn layout(&self) -> &Layout<'t> {
        self.layout.get_or_init(|| {
            let layout = layout_in(self.outer);
            match (self.is_parsed, self.was_empty) {
                (false, _) => layout,
                (true, true) => layout.observe_empty(&self.text[self.gaps.open.clone()]),
                (true, false) => layout.observe(self.text, self.gaps),
            }
        })
    }

    /// Takes and returns the run.
    #[inline]
    fn entries<'a: 't>(
        &self,
        mut run: Range<usize>,
        entries: impl Iterator<Item = (&'t Entry<'a>, Option<&'t Member<'a>>)>,
        out: &mut Vec<u8>,
    ) -> Result<Range<usize>, Error> {
        let mut is_first = true;
        for (entry, member) in entries {
            let follows = run.end == entry.separator.start
                && run.end != NO_RUN.end
                && member.is_none_or(|member| member.given_name.is_none());
            if !follows {
                put_gap(&self.text[run], out);
                self.lead_in(entry, member, is_first, out);
                run = entry.span.start..entry.span.start;
            }
            is_first = false;
            if let Some(value) = entry.visited.get() {
                put_gap(&self.text[run.start..entry.span.start], out);
                print_in(Some(self), value, out)?;
                run.start = entry.span.end;
            }
            run.end = entry.span.end;
            if !self.is_parsed {
                if !run.is_empty() {
                    lay_out(Some(self), &self.text[run], out);
                }
                run = NO_RUN;
            }
        }
        Ok(run)
    }

    /// Prints what comes before the value of an entry that is new, renamed, or newly in its place.
    #[inline]
    fn lead_in(&self, entry: &Entry, member: Option<&Member>, is_first: bool, out: &mut Vec<u8>) {
        let own_or = |own: Range<usize>, last: &Range<usize>| {
            let gap = if own.is_empty() { last.clone() } else { own };
            (self.is_parsed && !gap.is_empty()).then(|| &self.text[gap])
        };
        if !is_first {
            match own_or(entry.separator.clone(), &self.gaps.separator) {
                Some(separator) => put_gap(separator, out),
                None => self.layout().between(out),
            }
        }
        if let Some(member) = member {
            match &member.given_name {
                None => out.put(&self.text[member.quoted_name()]),
                Some(name) => out.put_string(name),
            }
            let colon = own_or(member.colon(), &self.gaps.colon);
            put_gap(colon.unwrap_or_else(|| self.layout().colon), out);
        }
    }
}
