//! Buffered reading into aligned memory.
//!
//! A large allocation, such as a `BufReader`'s, begins 16 bytes into a page. Some AMD processors
//! copy from the page cache to just that place five times slower than to any other.

use std::io::{self, BufRead, Read};
use std::ops::Range;

const ALIGNMENT: usize = 64;

pub struct Buffered<R> {
    pub inner: R,
    memory: Vec<u8>,
    /// The aligned part of the memory, and what in it has yet to be consumed.
    usable: Range<usize>,
    unread: Range<usize>,
}

impl<R: Read> Buffered<R> {
    pub fn new(inner: R, capacity: usize) -> Self {
        let memory = vec![0; capacity + ALIGNMENT];
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Self {
            inner,
            memory,
            usable: start..start + capacity,
            unread: 0..0,
        }
    }

    /// What can be had without reading.
    pub fn buffer(&self) -> &[u8] {
        &self.memory[self.unread.clone()]
    }
}

impl<R: Read> BufRead for Buffered<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() {
            match self.inner.read(&mut self.memory[self.usable.clone()]) {
                Ok(0) => break,
                Ok(size) => self.unread = self.usable.start..self.usable.start + size,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.buffer())
    }

    fn consume(&mut self, size: usize) {
        self.unread.start += size;
    }
}

impl<R: Read> Read for Buffered<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = self.fill_buf()?.read(out)?;
        self.consume(size);
        Ok(size)
    }
}
