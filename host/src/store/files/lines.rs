//! JSON Lines as records, keeping all that lies between them.

use std::io::{self, BufRead, BufReader, Read};

use crate::batch::{Batch, Change, Changes, Record};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct LineReader<R> {
    pub input: BufReader<R>,
    line: u64,
    key: String,
}

impl<R: Read> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(256 << 10, input),
            line: 0,
            key: String::new(),
        }
    }

    /// Line ends, blank lines and a byte order mark go into the arena between the records.
    pub fn read(&mut self, batch: &mut Batch) -> io::Result<()> {
        let longest = batch.record_limit() + BYTE_ORDER_MARK.len() + "\r\n".len();
        while !batch.is_full() {
            let line_start = batch.bytes.len();
            let whole = self.append_line(&mut batch.bytes, longest)?;
            let line = &batch.bytes[line_start..];
            if line.is_empty() {
                break;
            }
            if self.line == 0
                && let Some(cause) = wrongly_saved(line)
            {
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            self.line += 1;
            // A mark can begin any line of files that were joined end to end.
            let content = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
            let start = batch.bytes.len() - content.len();
            let body = content.strip_suffix(b"\n").unwrap_or(content);
            let body = body.strip_suffix(b"\r").unwrap_or(body);
            if whole && body.trim_ascii_start().is_empty() {
                continue;
            }

            self.key.clear();
            self.key.push_str("line ");
            self.key.push_str(itoa::Buffer::new().format(self.line));
            if !whole || body.len() > batch.record_limit() {
                batch.bytes.truncate(line_start);
                batch.push_too_large(&self.key);
            } else {
                let record = Record {
                    key: &self.key,
                    ..Record::default()
                };
                batch.push_in_place(record, start..start + body.len());
            }
        }
        Ok(())
    }

    /// Consumes a line, and appends it unless it is too long. Returns whether it is whole.
    fn append_line(&mut self, out: &mut Vec<u8>, mut room: usize) -> io::Result<bool> {
        let mut whole = true;
        loop {
            let available = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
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

/// Either of these would hand steps something other than the file's records.
fn wrongly_saved(first_line: &[u8]) -> Option<&'static str> {
    if matches!(first_line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        Some("it is in UTF-16, and JSON Lines is UTF-8; save it as UTF-8")
    } else if first_line.trim_ascii().contains(&b'\r') {
        Some("its lines end in CR alone; save it with LF or CR LF")
    } else {
        None
    }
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
    let mut copied = first.checked_sub(1).map_or(0, line_end);
    let mut end = copied;
    for ((_, change), index) in changes.iter().take(until).zip(first..) {
        end = line_end(index);
        if change != Change::Keep {
            let old = batch.span(index);
            out.extend_from_slice(&bytes[copied..old.start]);
            copied = end;
            if let Change::Replace { body, .. } = change {
                out.extend_from_slice(body);
                copied = old.end;
            }
        }
    }
    if first + until.min(changes.outcomes.states.len()) == batch.len() {
        end = bytes.len();
    }
    out.extend_from_slice(&bytes[copied..end]);
}
