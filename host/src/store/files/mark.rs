//! What identifies the content of a file.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::buffer::Buffered;
use crate::store::private::found;

const HEAD_BYTES: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub size: u64,
    /// XXH3-64 of the first 16 KiB, which tells most large files apart without reading them.
    head: u64,
    /// XXH3-128, in hex.
    hash: String,
}

impl Mark {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut marker = Marker::default();
        parts.iter().for_each(|part| marker.update(part));
        marker.finish()
    }

    pub fn of_file(root: &Dir, path: &Path) -> io::Result<Option<Self>> {
        found(root.open(path))?.map(Self::of_stream).transpose()
    }

    fn of_stream(content: impl Read) -> io::Result<Self> {
        let mut marker = Marker::default();
        let mut content = Buffered::new(content, 64 << 10);
        while let size @ 1.. = content.fill_buf()?.len() {
            marker.update(content.buffer());
            content.consume(size);
        }
        Ok(marker.finish())
    }

    /// Whether the file has this content, perhaps with more after it if it `may_grow`.
    pub fn describes(&self, root: &Dir, path: &Path, may_grow: bool) -> io::Result<bool> {
        let size = found(root.metadata(path))?.map(|file| file.len());
        let grown = may_grow && self.size > 0 && size > Some(self.size);
        if size != Some(self.size) && !grown {
            return Ok(false);
        }
        let first = |bytes| Self::of_stream(root.open(path)?.take(bytes));
        Ok(first(self.size.min(HEAD_BYTES))?.head == self.head && first(self.size)? == *self)
    }
}

#[derive(Default)]
pub struct Marker {
    size: u64,
    head: u64,
    hash: Xxh3Default,
}

impl Marker {
    pub fn update(&mut self, bytes: &[u8]) {
        let room = HEAD_BYTES.saturating_sub(self.size) as usize;
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        if !head.is_empty() {
            self.hash.update(head);
            self.head = self.hash.digest();
        }
        self.hash.update(rest);
        self.size += bytes.len() as u64;
    }

    pub fn finish(&self) -> Mark {
        Mark {
            size: self.size,
            head: self.head,
            hash: format!("{:032x}", self.hash.digest128()),
        }
    }
}

/// A reader or writer that marks what passes through it.
pub struct Marking<T> {
    pub inner: T,
    pub marker: Marker,
}

impl<T> Marking<T> {
    pub fn new(inner: T) -> Self {
        let marker = Marker::default();
        Self { inner, marker }
    }
}

impl<R: Read> Read for Marking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.inner.read(buffer)?;
        self.marker.update(&buffer[..size]);
        Ok(size)
    }
}

impl<W: Write> Write for Marking<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let size = self.inner.write(bytes)?;
        self.marker.update(&bytes[..size]);
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
