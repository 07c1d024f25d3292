//! The nested values that one round works on, and putting their results back together.
//!
//! A step gets its value with all that is in it, so a byte goes through one step for each value
//! around it. Where a step `ignores_nested`, the values within are kept from it, and a byte goes
//! through just one.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use crate::locate::Site;
use crate::resolve::{Direction, Hop};

/// How the JSON string begins that stands for a value which is kept from a step. Its number follows.
const STAND_IN: &[u8] = b"\"upcaster-nested-value-";

pub struct Value {
    /// Its record's place in the outcomes.
    pub place: usize,
    pub site: Site,
    /// Absent if it is here only to be kept from a step.
    pub hop: Option<Arc<Hop>>,
    /// Whether those directly within it have stand-ins, in what its steps get and give.
    pub has_stand_ins: bool,
    /// How many levels of values must go through their hops before it can.
    pub height: usize,
    /// Absent until its hop is done, and again once it is part of an outer value.
    pub result: Option<Vec<u8>>,
    /// The values within it are those from here up to itself.
    first_within: usize,
}

/// Each comes after those within it.
#[derive(Default)]
pub struct Values(pub Vec<Value>);

impl Values {
    /// `first` is where this record's begin.
    pub fn add(
        &mut self,
        first: usize,
        (place, site): (usize, Site),
        hop: Option<Arc<Hop>>,
        has_stand_ins: bool,
        direction: Direction,
    ) {
        let all = &mut self.0;
        let (mut first_within, mut height) = (all.len(), 0);
        while first_within > first && all[first_within - 1].site.value.start > site.value.start {
            let inner = &all[first_within - 1];
            (first_within, height) = (inner.first_within, height.max(inner.height + 1));
        }
        if direction == Direction::Down && hop.is_some() && !has_stand_ins {
            // They wait for a later round, since this step may move them.
            all.truncate(first_within);
            height = 0;
        }
        all.push(Value {
            place,
            site,
            hop,
            has_stand_ins,
            height,
            result: None,
            first_within,
        });
    }

    /// The outermost of some values, in the order of their bytes.
    fn outermost(&self, values: Range<usize>) -> Vec<usize> {
        let before = |end: usize| end.checked_sub(1).filter(|last| *last >= values.start);
        let next = |&value: &usize| before(self.0[value].first_within);
        let mut outermost: Vec<_> = std::iter::successors(before(values.end), next).collect();
        outermost.reverse();
        outermost
    }

    fn within(&self, index: usize) -> Range<usize> {
        self.0[index].first_within..index
    }

    /// Writes what the steps of one value get.
    pub fn write_input(&mut self, record: &[u8], index: usize, out: &mut Vec<u8>) {
        let (span, within) = (self.0[index].site.value.clone(), self.within(index));
        out.clear();
        if self.0[index].has_stand_ins {
            let mut numbers = 0..;
            self.patch(record, span.clone(), within.clone(), out, |_, _, out| {
                out.extend_from_slice(STAND_IN);
                let _ = write!(out, "{}\"", numbers.next().unwrap_or(0));
            });
            // Text of the record's own that looks like a stand-in would be taken for one.
            if memmem::find_iter(out, STAND_IN).count() == numbers.start {
                return;
            }
            self.0[index].has_stand_ins = false;
            out.clear();
        }
        self.write(record, span, within, out);
    }

    /// Whether a result has each of its stand-ins once, so that nothing is lost or doubled unseen.
    pub fn is_whole(&self, index: usize, result: &[u8]) -> bool {
        !self.0[index].has_stand_ins || {
            let mut numbers: Vec<_> = stand_ins(result).map(|(_, number)| number).collect();
            numbers.sort_unstable();
            numbers
                .into_iter()
                .eq((0..self.outermost(self.within(index)).len()).map(Some))
        }
    }

    /// Appends a span of the record, with the results of these values, which lie within it.
    pub fn write(
        &mut self,
        record: &[u8],
        span: Range<usize>,
        values: Range<usize>,
        out: &mut Vec<u8>,
    ) {
        self.patch(record, span, values, out, |this, index, out| {
            this.write_result(record, index, out)
        });
    }

    fn write_result(&mut self, record: &[u8], index: usize, out: &mut Vec<u8>) {
        let Some(result) = self.0[index].result.take() else {
            return self.write(
                record,
                self.0[index].site.value.clone(),
                self.within(index),
                out,
            );
        };
        let mut copied = 0;
        if self.0[index].has_stand_ins {
            let inner = self.outermost(self.within(index));
            for (span, number) in stand_ins(&result) {
                out.extend_from_slice(&result[copied..span.start]);
                (number.into_iter())
                    .for_each(|number| self.write_result(record, inner[number], out));
                copied = span.end;
            }
        }
        out.extend_from_slice(&result[copied..]);
    }

    /// Appends a span of the record, with the new versions of the outermost of these values, and
    /// what `fill` writes in place of each.
    fn patch(
        &mut self,
        record: &[u8],
        span: Range<usize>,
        values: Range<usize>,
        out: &mut Vec<u8>,
        mut fill: impl FnMut(&mut Self, usize, &mut Vec<u8>),
    ) {
        let mut copied = span.start;
        for index in self.outermost(values) {
            let Value { site, hop, .. } = &self.0[index];
            let label = (site.label.clone().zip(hop.as_ref()))
                .map(|(span, hop)| (span, Some(hop.to.to_json())));
            let mut parts = [Some((site.value.clone(), None)), label];
            parts.sort_by_key(|part| part.as_ref().map(|(span, _)| span.start));
            for (span, version) in parts.into_iter().flatten() {
                out.extend_from_slice(&record[copied..span.start]);
                match version {
                    Some(version) => out.extend_from_slice(version.as_bytes()),
                    None => fill(self, index, out),
                }
                copied = span.end;
            }
        }
        out.extend_from_slice(&record[copied..span.end]);
    }
}

/// Where each stand-in is, and its number unless a step has spoiled that.
fn stand_ins(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<usize>)> {
    memmem::find_iter(text, STAND_IN).map(move |start| {
        let rest = &text[start + STAND_IN.len()..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number = str::from_utf8(&rest[..digits])
            .ok()
            .and_then(|digits| digits.parse().ok());
        let is_string = rest.get(digits) == Some(&b'"') && !text[..start].ends_with(b"\\");
        (
            start..start + STAND_IN.len() + digits + 1,
            number.filter(|_| is_string),
        )
    })
}
