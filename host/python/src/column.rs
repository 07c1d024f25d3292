//! Arrow's layout for strings and bytes, read and written in place. pyarrow converts the others.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// An array's offset and length, whether it is of a `large_` type, and its buffers of validity,
/// offsets and data.
#[derive(FromPyObject)]
pub struct Chunk(usize, usize, bool, Option<Buffer>, Buffer, Buffer);

struct Buffer(PyUntypedBuffer);

impl FromPyObject<'_, '_> for Buffer {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(&object)?;
        match buffer.is_c_contiguous() {
            true => Ok(Self(buffer)),
            false => Err(PyValueError::new_err("the buffer is not contiguous")),
        }
    }
}

impl Buffer {
    #[allow(unsafe_code)]
    fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and stays in place until `self` releases it.
            // Arrow arrays are immutable.
            size => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), size) },
        }
    }
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.1
    }

    pub fn values(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let Self(offset, length, is_large, validity, offsets, data) = self;
        let (validity, data) = (validity.as_ref().map(Buffer::bytes), data.bytes());
        let (large, small) = (offsets.bytes().as_chunks().0, offsets.bytes().as_chunks().0);
        let at = move |index: usize| match is_large {
            true => i64::from_ne_bytes(large[index]) as usize,
            false => i32::from_ne_bytes(small[index]) as usize,
        };
        (*offset..offset + length).map(move |index| {
            let is_valid = validity.is_none_or(|bits| bits[index / 8] >> (index % 8) & 1 == 1);
            is_valid.then(|| &data[at(index)..at(index + 1)])
        })
    }

    pub fn data_size(&self) -> usize {
        self.values().flatten().map(<[u8]>::len).sum()
    }
}

/// Bytes that Arrow uses where they lie.
#[pyclass(frozen, module = "upcaster._native")]
pub struct Memory(Vec<u8>);

#[pymethods]
impl Memory {
    #[getter]
    fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.len()
    }
}

impl From<Vec<u8>> for Memory {
    fn from(mut bytes: Vec<u8>) -> Self {
        // Arrow wants an aligned address, which an empty vector lacks.
        bytes.shrink_to(16);
        bytes.reserve_exact(16usize.saturating_sub(bytes.len()));
        Self(bytes)
    }
}

/// A `large_` array's length, and its buffers of validity, offsets and data.
pub type Built = (usize, [Memory; 3]);

#[derive(Default)]
pub struct Builder {
    pub length: usize,
    validity: Vec<u8>,
    starts: Vec<u8>,
    data: Vec<u8>,
}

impl Builder {
    pub fn with_capacity(length: usize, bytes: usize) -> Self {
        Self {
            starts: Vec::with_capacity((length + 1) * size_of::<i64>()),
            data: Vec::with_capacity(bytes),
            ..Self::default()
        }
    }

    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        if self.length.is_multiple_of(8) {
            self.validity.push(0);
        }
        self.mark_offset();
        if let Some(value) = value {
            self.validity[self.length / 8] |= 1 << (self.length % 8);
            self.data.extend_from_slice(value);
        }
        self.length += 1;
    }

    #[inline]
    fn mark_offset(&mut self) {
        (self.starts).extend_from_slice(&(self.data.len() as i64).to_ne_bytes());
    }

    pub fn finish(mut self) -> Built {
        self.mark_offset();
        let buffers = [self.validity, self.starts, self.data];
        (self.length, buffers.map(Memory::from))
    }
}
