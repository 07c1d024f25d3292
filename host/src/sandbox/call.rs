//! What goes into the sandbox and what comes out, on either path.

use crate::limits::Bytes;
use crate::report::FailureKind;

/// The arguments of many calls to one step, framed as the driver reads them.
#[derive(Default)]
pub struct Calls(Vec<u8>);

const FRAME_HEADER: usize = 8;

impl Calls {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, record: &[u8], context: &str) {
        let lengths = record.len() as u64 | (context.len() as u64) << 32;
        let lengths = lengths.to_le_bytes();
        match padded(record) {
            Some([head, tail]) => {
                append_part(&mut self.0, &[lengths, head, tail], 8 + record.len())
            }
            None => {
                self.0.extend_from_slice(&lengths);
                self.0.extend_from_slice(record);
            }
        }
        if !context.is_empty() {
            self.0.extend_from_slice(context.as_bytes());
        }
    }

    pub(super) fn frames(&self) -> Frames<'_> {
        Frames(&self.0)
    }
}

/// The calls that remain, each as its record and its context.
#[derive(Clone)]
pub(super) struct Frames<'a>(pub &'a [u8]);

impl<'a> Frames<'a> {
    /// The first calls, until they take `bytes`; at least one.
    pub fn first(&self, bytes: usize) -> &'a [u8] {
        if self.0.len() <= bytes {
            return self.0;
        }
        let mut rest = self.clone();
        while rest.next().is_some() && self.0.len() - rest.0.len() < bytes {}
        &self.0[..self.0.len() - rest.0.len()]
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = (&'a [u8], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let header = self.0.split_off(..FRAME_HEADER)?;
        Some((
            self.0.split_off(..word(header, 0))?,
            self.0.split_off(..word(header, 4))?,
        ))
    }
}

/// `extend_from_slice`, without a call to `memcpy` for the short records where that call would
/// be a good part of the whole cost.
#[inline(always)]
pub fn append(arena: &mut Vec<u8>, bytes: &[u8]) {
    match padded(bytes) {
        Some(words) => append_part(arena, &words, bytes.len()),
        None => arena.extend_from_slice(bytes),
    }
}

/// From 8 to 16 bytes, as 16.
#[inline(always)]
fn padded(bytes: &[u8]) -> Option<[[u8; 8]; 2]> {
    let padding = 16usize.checked_sub(bytes.len())?;
    let tail = u64::from_le_bytes(*bytes.last_chunk()?).unbounded_shr(8 * padding as u32);
    Some([*bytes.first_chunk()?, tail.to_le_bytes()])
}

#[inline(always)]
fn append_part(arena: &mut Vec<u8>, words: &[[u8; 8]], size: usize) {
    let end = arena.len() + size;
    arena.extend_from_slice(words.as_flattened());
    arena.truncate(end);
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
