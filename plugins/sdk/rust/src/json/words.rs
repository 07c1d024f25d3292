//! Short byte strings as 64-bit words. In WebAssembly `memcmp` goes byte by byte and `memcpy`
//! leaves the sandbox, so for names and short values these are several times faster.

const ONES: u64 = u64::from_le_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);

/// Up to eight bytes as a little-endian word, padded with zeros.
#[inline(always)]
pub(crate) fn load(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    if let Some(word) = bytes.first_chunk() {
        u64::from_le_bytes(*word)
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(*half)));
        low | high << (8 * (len - 4))
    } else if len > 0 {
        let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
        byte(0) | byte(len / 2) | byte(len - 1)
    } else {
        0
    }
}

#[inline(always)]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        len if len != b.len() => false,
        ..=8 => load(a) == load(b),
        len @ ..=16 => load(a) == load(b) && load(&a[len - 8..]) == load(&b[len - 8..]),
        _ => (a.chunks(8).zip(b.chunks(8))).all(|(a, b)| load(a) == load(b)),
    }
}

/// Whether two texts of one length are equal, and need no escape in a JSON string.
#[inline(always)]
pub(crate) fn equal_and_plain(a: &[u8], b: &[u8]) -> bool {
    let ((a_words, a_rest), (b_words, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let same = |a: u64, b: u64, len: usize| a == b && first_special::<false>(a) == len;
    (a_words.iter().zip(b_words)).all(|(a, b)| same(load(a), load(b), 8))
        && same(load(a_rest), load(b_rest), a_rest.len())
}

/// The index of the first quote, backslash or control character, or 8. With `ASCII`, a byte that
/// is not ASCII counts too.
#[inline(always)]
pub(super) fn first_special<const ASCII: bool>(word: u64) -> usize {
    // A subtraction sets the high bit of each byte that it wraps. Its borrow can only set bits in
    // later bytes, so the lowest bit is always a true hit.
    let wrapped = (word ^ (ONES * b'"' as u64)).wrapping_sub(ONES)
        | (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES)
        | word.wrapping_sub(ONES * b' ' as u64);
    let hits = if ASCII {
        wrapped | word
    } else {
        wrapped & !word
    };
    (hits & HIGH_BITS).trailing_zeros() as usize / 8
}

/// [`first_special`] for 16 bytes at once.
#[cfg(target_feature = "simd128")]
#[inline(always)]
pub(super) fn first_special_of_16<const ASCII: bool>(chunk: &[u8; 16]) -> usize {
    use std::arch::wasm32::{
        i8x16_lt, u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, u64x2, v128_or,
    };
    let bytes = u64x2(load(chunk), load(&chunk[8..]));
    let is = |byte| u8x16_eq(bytes, u8x16_splat(byte));
    // As signed numbers, the bytes that are not ASCII are below the space too.
    let below_space = if ASCII { i8x16_lt } else { u8x16_lt }(bytes, u8x16_splat(b' '));
    u8x16_bitmask(v128_or(v128_or(is(b'"'), is(b'\\')), below_space)).trailing_zeros() as usize
}
