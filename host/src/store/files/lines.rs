//! JSON Lines as records, keeping all that lies between them.

use std::fmt::NumBuffer;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::buffer::Buffered;
use crate::batch::{Batch, Changes, FULL_BYTES, Record, State};
use crate::text::BYTE_ORDER_MARK;

const KEY_PREFIX: &str = "line ";

pub struct LineReader<R> {
    pub input: Buffered<R>,
    line: u64,
    key: String,
    /// Where in the batch the lines end that have just been appended.
    ends: Vec<usize>,
}

impl<R: Read> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: Buffered::new(input, FULL_BYTES),
            line: 0,
            key: KEY_PREFIX.to_owned(),
            ends: Vec::new(),
        }
    }

    /// Line ends, blank lines and a byte order mark go into the arena between the records.
    pub fn read(&mut self, batch: &mut Batch) -> io::Result<()> {
        let longest = batch.record_limit() + BYTE_ORDER_MARK.len() + "\r\n".len();
        batch.bytes.reserve(FULL_BYTES);
        while !batch.is_full() {
            let mut start = batch.bytes.len();
            let mut whole = true;
            self.append_short_lines(batch);
            if self.ends.is_empty() {
                whole = self.append_line(&mut batch.bytes, longest)?;
                if batch.bytes.len() == start {
                    break;
                }
                self.ends.push(batch.bytes.len());
            }
            for index in 0..self.ends.len() {
                self.push_line(batch, start..self.ends[index], whole)?;
                start = self.ends[index];
            }
        }
        Ok(())
    }

    /// Passes over some of the records and counts them, with no copy made. Nothing at the end.
    pub fn count(&mut self) -> io::Result<Option<u64>> {
        let is_record = |line: &[u8]| !content(line).1.trim_ascii_start().is_empty();
        // This one may lie across two reads.
        let mut line = Vec::new();
        let whole = self.append_line(&mut line, FULL_BYTES)?;
        if self.line == 0 {
            check_first(&line)?;
        }
        self.line += 1;
        let mut records = u64::from(!whole || is_record(&line));
        let (buffer, mut start) = (self.input.buffer(), 0);
        for end in memchr::memchr_iter(b'\n', buffer) {
            records += u64::from(is_record(&buffer[start..end]));
            start = end + 1;
        }
        self.input.consume(start);
        Ok((!line.is_empty()).then_some(records))
    }

    /// Appends, with one copy, lines that have been read already and cannot be too large.
    fn append_short_lines(&mut self, batch: &mut Batch) {
        let buffer = self.input.buffer();
        let room = (FULL_BYTES - batch.size()).min(batch.record_limit());
        let breaks = memchr::memchr_iter(b'\n', &buffer[..room.min(buffer.len())]);
        let start = batch.bytes.len();
        self.ends.clear();
        (self.ends).extend(breaks.take(batch.room()).map(|at| start + at + 1));
        let size = self.ends.last().map_or(0, |end| end - start);
        batch.bytes.extend_from_slice(&buffer[..size]);
        self.input.consume(size);
    }

    /// Makes a record of a line in the arena. One that is too large must be the last there.
    fn push_line(&mut self, batch: &mut Batch, span: Range<usize>, whole: bool) -> io::Result<()> {
        let line = &batch.bytes[span.clone()];
        if self.line == 0 {
            check_first(line)?;
        }
        self.line += 1;
        let (mark, body) = content(line);
        let start = span.start + mark;
        if whole && body.trim_ascii_start().is_empty() {
            return Ok(());
        }

        self.key.truncate(KEY_PREFIX.len());
        self.key
            .push_str(self.line.format_into(&mut NumBuffer::new()));
        if !whole || body.len() > batch.record_limit() {
            batch.bytes.truncate(span.start);
            batch.push_too_large(&self.key);
        } else {
            let record = Record {
                key: &self.key,
                ..Record::default()
            };
            batch.push_in_place(record, start..start + body.len());
        }
        Ok(())
    }

    /// Consumes a line, and appends it unless it is too long. Returns whether it is whole.
    fn append_line(&mut self, out: &mut Vec<u8>, mut room: usize) -> io::Result<bool> {
        let mut whole = true;
        loop {
            let available = self.input.fill_buf()?;
            let end = memchr::memchr(b'\n', available);
            let size = end.map_or(available.len(), |end| end + 1);
            whole &= size <= room;
            out.extend_from_slice(&available[..size.min(room)]);
            room = room.saturating_sub(size);
            self.input.consume(size);
            if end.is_some() || size == 0 {
                return Ok(whole);
            }
        }
    }
}

/// The size of a line's byte order mark, and what lies between that and its end. A mark can begin
/// any line of files that were joined end to end.
#[inline(always)]
fn content(line: &[u8]) -> (usize, &[u8]) {
    let rest = line.trim_prefix(BYTE_ORDER_MARK);
    let body = rest.trim_suffix(b"\n");
    (line.len() - rest.len(), body.trim_suffix(b"\r"))
}

/// Either of these would hand steps something other than the file's records.
fn check_first(line: &[u8]) -> io::Result<()> {
    let cause = if matches!(line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        "it is in UTF-16, and JSON Lines is UTF-8; save it as UTF-8"
    } else if line.trim_ascii().contains(&b'\r') {
        "its lines end in CR alone; save it with LF or CR LF"
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, cause))
}

/// Appends the lines as they are to be, up to the record at place `until`.
pub fn render(changes: &Changes, until: usize, out: &mut Vec<u8>) {
    let batch = &changes.batch;
    let (first, bytes) = (changes.outcomes.first, &batch.bytes);
    let line_end = |index: usize| {
        let end = batch.span(index).end;
        end + match bytes[end..] {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => 0,
        }
    };
    let end_before = |index: usize| index.checked_sub(1).map_or(0, line_end);
    let mut copied = end_before(first);
    let states = &changes.outcomes.states;
    let states = &states[..until.min(states.len())];
    for (state, index) in states.iter().zip(first..) {
        let old = batch.span(index);
        let (new, resume) = match *state {
            State::Unchanged | State::Failed => continue,
            State::Replaced { start, end, .. } => (&changes.outcomes.bodies[start..end], old.end),
            State::Dropped => (&[][..], line_end(index)),
        };
        match &bytes[copied..old.start] {
            // Nothing else is so short, and reading it would wait for another core's cache.
            [_] => out.push(b'\n'),
            between => out.extend_from_slice(between),
        }
        out.extend_from_slice(new);
        copied = resume;
    }
    let end = match first + states.len() {
        next if next == batch.len() => bytes.len(),
        next => end_before(next),
    };
    out.extend_from_slice(&bytes[copied..end]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_found_however_reads_and_batches_fall() {
        let mut random = fastrand::Rng::with_seed(1);
        for limit in [20, 60, 1 << 20] {
            let (mut file, mut expected) = (String::new(), Vec::new());
            for number in 1..15_000 {
                let body: String = (0..random.usize(..50))
                    .map(|_| random.lowercase())
                    .collect();
                file += &format!("{body}{}", ["\n", "\r\n"][random.usize(..2)]);
                if !body.is_empty() {
                    let fits = body.len() <= limit;
                    expected.push((format!("line {number}"), fits.then(|| body.into_bytes())));
                }
            }
            let (first, second) = file.as_bytes().split_at(random.usize(..100));
            let (mut reader, mut found) = (LineReader::new(first.chain(second)), Vec::new());
            loop {
                let mut batch = Batch::new(random.usize(1..300), limit);
                reader.read(&mut batch).unwrap();
                if batch.is_end() {
                    break;
                }
                found.extend((0..batch.len()).map(|index| {
                    let fits = batch.faults.iter().all(|(at, _)| *at != index);
                    (
                        batch.key(index).into_owned(),
                        fits.then(|| batch.body(index).to_vec()),
                    )
                }));
            }
            assert!(found == expected);

            let mut reader = LineReader::new(first.chain(second));
            let counted: u64 = std::iter::from_fn(|| reader.count().unwrap()).sum();
            assert_eq!(counted, expected.len() as u64);
        }
    }
}
