//! Turns an edited value back into text.

use std::ops::Range;
use std::ptr;

use super::container::{Container, Entries};
use super::error::Error;
use super::layout::Layout;
use super::members::Name;
use super::scan::{self, MAX_DEPTH};
use super::value::{Buffer, Value};
use super::write;

pub(super) fn print(value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
    let mut printer = Printer {
        out,
        source: &[],
        pending: 0..0,
    };
    printer.value(value, &Layout::COMPACT, 0)?;
    printer.out();
    Ok(())
}

/// Joins neighbouring spans of the source, so that the text between two edits is one copy.
struct Printer<'t, 'o> {
    out: &'o mut Vec<u8>,
    source: &'t [u8],
    pending: Range<usize>,
}

impl<'t> Printer<'t, '_> {
    #[inline(always)]
    fn copy(&mut self, source: &'t [u8], span: Range<usize>) {
        if span.start == self.pending.end && ptr::eq(source, self.source) {
            self.pending.end = span.end;
        } else {
            self.out();
            self.source = source;
            self.pending = span;
        }
    }

    /// The output, brought up to date.
    #[inline(never)]
    fn out(&mut self) -> &mut Vec<u8> {
        if !self.pending.is_empty() {
            let pending = &self.source[self.pending.clone()];
            self.out.extend_from_slice(pending);
            self.pending.start = self.pending.end;
        }
        self.out
    }

    /// `layout` is what the value gets if it has none of its own.
    #[inline(always)]
    fn value(
        &mut self,
        value: &'t Value<'_>,
        layout: &Layout<'t>,
        depth: usize,
    ) -> Result<(), Error> {
        match (value.edited(), &value.text.buffer) {
            (Some(container), _) => return self.container(value, container, layout, depth),
            (None, Buffer::Source(source)) => self.copy(source, value.text.span.clone()),
            (None, Buffer::Made(_)) => layout.apply(value.original(), self.out()),
        }
        Ok(())
    }

    #[inline(never)]
    fn container(
        &mut self,
        value: &'t Value<'_>,
        container: &'t Container<'_>,
        layout: &Layout<'t>,
        depth: usize,
    ) -> Result<(), Error> {
        if depth >= MAX_DEPTH {
            return Err(scan::too_deep());
        }
        let (text, span, gaps) = (value.text.buffer(), &value.text.span, &container.gaps);
        let parsed = matches!(value.text.buffer, Buffer::Source(_));
        let was_empty = gaps.open.end + 1 == span.end;
        let keeps_gaps = parsed && was_empty == (container.len() == 0);
        let layout = match (parsed, was_empty) {
            (false, _) => *layout,
            (true, true) => layout.observe_empty(&text[gaps.open.clone()]),
            (true, false) => layout.observe(text, gaps),
        };

        self.copy(text, span.start..span.start + 1);
        let mut first = true;
        let mut separate = |printer: &mut Self, own: &Range<usize>| {
            match (first, keeps_gaps) {
                (true, true) => printer.copy(text, gaps.open.clone()),
                (true, false) => layout.before_first(printer.out()),
                (false, true) if !own.is_empty() => printer.copy(text, own.clone()),
                (false, true) if !gaps.separator.is_empty() => {
                    printer.copy(text, gaps.separator.clone());
                }
                (false, _) => layout.between(printer.out()),
            }
            first = false;
        };
        let inner = layout.nested();
        match &container.entries {
            Entries::Items(items) => {
                for item in items.iter() {
                    separate(self, &item.separator);
                    self.value(&item.value, &inner, depth + 1)?;
                }
            }
            Entries::Members(members) => {
                for member in members.iter() {
                    separate(self, &member.entry.separator);
                    match &member.name {
                        Name::Kept { inside, .. } => {
                            self.copy(text, inside.start - 1..inside.end + 1);
                        }
                        Name::Given(name) => write::string(name, self.out()),
                    }
                    if parsed && !member.colon.is_empty() {
                        self.copy(text, member.colon.clone());
                    } else {
                        self.out().extend_from_slice(layout.colon);
                    }
                    self.value(&member.entry.value, &inner, depth + 1)?;
                }
            }
        }
        if keeps_gaps {
            self.copy(text, gaps.close.clone());
        } else if container.len() > 0 {
            layout.after_last(self.out());
        }
        self.copy(text, span.end - 1..span.end);
        Ok(())
    }
}
