//! What goes into the sandbox and what comes out, on either path.

use std::ops::Range;

use crate::limits::Bytes;
use crate::report::FailureKind;

/// The arguments of many calls to one step, framed as the driver reads them.
#[derive(Default)]
pub struct Calls {
    frames: Vec<u8>,
    ends: Vec<usize>,
}

const FRAME_HEADER: usize = 8;

impl Calls {
    pub fn clear(&mut self) {
        self.frames.clear();
        self.ends.clear();
    }

    #[inline]
    pub fn push(&mut self, record: &[u8], context: &str) {
        let lengths = record.len() as u64 | (context.len() as u64) << 32;
        self.frames.extend_from_slice(&lengths.to_le_bytes());
        append(&mut self.frames, record);
        if !context.is_empty() {
            self.frames.extend_from_slice(context.as_bytes());
        }
        self.ends.push(self.frames.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The record and the context of one call.
    pub fn get(&self, index: usize) -> (&[u8], &str) {
        let frame = self.frames(index..index + 1);
        let (record, context) = frame[FRAME_HEADER..].split_at(word(frame, 0));
        (record, str::from_utf8(context).unwrap_or_default())
    }

    pub(super) fn frames(&self, calls: Range<usize>) -> &[u8] {
        &self.frames[self.start(calls.start)..self.start(calls.end)]
    }

    /// The calls from `first` that fit in `bytes`; at least one.
    pub(super) fn fitting(&self, first: usize, bytes: usize) -> Range<usize> {
        let limit = self.start(first) + bytes;
        first
            ..self
                .ends
                .partition_point(|&end| end <= limit)
                .max(first + 1)
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}

/// `extend_from_slice`, without a call to `memcpy` for the short records where that call would
/// be a good part of the whole cost.
#[inline(always)]
pub fn append(arena: &mut Vec<u8>, bytes: &[u8]) {
    match (bytes.first_chunk::<8>(), bytes.last_chunk::<8>()) {
        (Some(head), Some(tail)) if bytes.len() <= 16 => {
            let tail_start = arena.len() + bytes.len() - 8;
            arena.extend_from_slice(head);
            arena.truncate(tail_start);
            arena.extend_from_slice(tail);
        }
        _ => arena.extend_from_slice(bytes),
    }
}

/// The little-endian `u32` at `offset`.
#[inline]
pub(super) fn word(bytes: &[u8], offset: usize) -> usize {
    let mut word = [0; 4];
    word.copy_from_slice(&bytes[offset..offset + 4]);
    u32::from_le_bytes(word) as usize
}

#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    Unchanged,
    Replaced(&'a [u8]),
    Dropped,
}

#[derive(Clone, Copy)]
pub struct Reply<'a> {
    pub outcome: Outcome<'a>,
    pub losses: &'a [String],
}

/// Why one call gave no reply.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FailureKind,
    pub cause: String,
}

impl Fault {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { kind, cause }
    }

    pub fn too_large(limit: Bytes) -> Self {
        let cause = format!("the result is larger than {limit} (`limits.record_bytes`)");
        Self::new(FailureKind::Size, cause)
    }

    pub(super) fn malformed(detail: &str) -> Self {
        let cause = format!("the plugin broke the component ABI: {detail}");
        Self::new(FailureKind::Trap, cause)
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Fault {}

/// Why no further call can be made.
#[derive(Debug)]
pub enum Stop {
    Cancelled,
    /// The plugin could not be started, or its `prepare` failed.
    Unusable(String),
}
