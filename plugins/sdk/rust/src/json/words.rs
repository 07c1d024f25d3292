//! Short byte strings as 64-bit words. In WebAssembly `memcmp` goes byte by byte and `memcpy`
//! leaves the sandbox, so for names and short values these are several times faster.

/// The text `00000000`.
pub(super) const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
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

/// Up to 16 bytes in two words that may overlap, so that no length needs a loop. If the texts
/// have one length, then equal ends mean equal texts.
#[inline(always)]
pub(crate) fn ends(bytes: &[u8]) -> [u64; 2] {
    let len = bytes.len();
    match len {
        8.. => [load(&bytes[..8]), load(&bytes[len - 8..])],
        4.. => [load(&bytes[..4]) | load(&bytes[len - 4..]) << 32; 2],
        _ => [load(bytes) | (ONES * b' ' as u64) << (8 * len); 2],
    }
}

/// Fills up to 16 bytes from the [`ends`] of a text of their length.
#[inline(always)]
pub(crate) fn store_ends([first, last]: [u64; 2], bytes: &mut [u8]) {
    let (len, first, last) = (bytes.len(), first.to_le_bytes(), last.to_le_bytes());
    match len {
        8.. => {
            bytes[..8].copy_from_slice(&first);
            bytes[len - 8..].copy_from_slice(&last);
        }
        4.. => {
            bytes[..4].copy_from_slice(&first[..4]);
            bytes[len - 4..].copy_from_slice(&last[4..]);
        }
        1.. => {
            let word = u64::from_le_bytes(first);
            for at in [0, len / 2, len - 1] {
                bytes[at] = (word >> (8 * at)) as u8;
            }
        }
        0 => {}
    }
}

/// Whether the text that has these [`ends`] needs no escape in a JSON string.
#[inline(always)]
pub(crate) fn is_plain(ends: [u64; 2]) -> bool {
    specials::<false>(ends[0]) | specials::<false>(ends[1]) == 0
}

/// Whether a text has at least 16 bytes and needs no escape, and `holds` for blocks that cover it,
/// each with its offset.
#[inline(always)]
pub(crate) fn is_long_and_plain(
    text: &[u8],
    mut holds: impl FnMut(usize, &[u8; 16]) -> bool,
) -> bool {
    let (mut at, last) = (0, text.len().saturating_sub(16));
    while let Some(block) = text[at..].first_chunk() {
        if first_special_of_16::<false>(block) != 16 || !holds(at, block) {
            break;
        }
        if at == last {
            return true;
        }
        at = last.min(at + 16);
    }
    false
}

#[inline(always)]
pub(super) fn leading_spaces(word: u64) -> usize {
    (word ^ (ONES * b' ' as u64)).trailing_zeros() as usize / 8
}

/// How many digits a word's text begins with.
#[inline(always)]
pub(super) fn leading_digits(word: u64) -> u32 {
    let digits = word ^ ZEROS;
    // Adding carries a byte above 9 into its high bit. A carry out of it only spoils later bytes.
    let others = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & HIGH_BITS;
    others.trailing_zeros() / 8
}

/// The value of those digits, and their count.
#[inline(always)]
pub(super) fn leading_number(word: u64) -> (u32, usize) {
    let (digits, count) = (word ^ ZEROS, leading_digits(word));
    // Neighbours are joined into numbers of two digits, then of four, then of eight.
    let digits = digits.unbounded_shl(64 - 8 * count);
    let twos = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    (fours as u32 * 10_000 + (fours >> 32) as u32, count as usize)
}

/// The text of a number below 10,000, with leading zeros.
#[inline(always)]
pub(super) fn four_digits(number: u32) -> u64 {
    let twos = (number / 100) | (number % 100) << 16;
    // This divides both halves by 10.
    let tens = ((twos * 103) >> 10) & 0x000f_000f;
    u64::from(tens | (twos - tens * 10) << 8 | ZEROS as u32)
}

/// The index of the first quote, backslash or control character, or 8. With `ASCII`, a byte that
/// is not ASCII counts too.
#[inline(always)]
pub(super) fn first_special<const ASCII: bool>(word: u64) -> usize {
    specials::<ASCII>(word).trailing_zeros() as usize / 8
}

#[inline(always)]
fn specials<const ASCII: bool>(word: u64) -> u64 {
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
    hits & HIGH_BITS
}

/// [`first_special`] for 16 bytes at once.
#[inline(always)]
pub(super) fn first_special_of_16<const ASCII: bool>(chunk: &[u8; 16]) -> usize {
    next_special_of_16::<ASCII>(chunk, 0)
}

/// The same, from an index of up to 16 on.
#[cfg(target_feature = "simd128")]
#[inline(always)]
pub(super) fn next_special_of_16<const ASCII: bool>(chunk: &[u8; 16], from: usize) -> usize {
    use std::arch::wasm32::{
        i8x16_lt, u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, u64x2, v128_or,
    };
    let bytes = u64x2(load(chunk), load(&chunk[8..]));
    let is = |byte| u8x16_eq(bytes, u8x16_splat(byte));
    // As signed numbers, the bytes that are not ASCII are below the space too.
    let below_space = if ASCII { i8x16_lt } else { u8x16_lt }(bytes, u8x16_splat(b' '));
    let specials = u8x16_bitmask(v128_or(v128_or(is(b'"'), is(b'\\')), below_space));
    ((u32::from(specials) | 1 << 16) >> from << from).trailing_zeros() as usize
}

#[cfg(not(target_feature = "simd128"))]
#[inline]
pub(super) fn next_special_of_16<const ASCII: bool>(chunk: &[u8; 16], from: usize) -> usize {
    // The zeros that are shifted in count as special.
    let rest = u128::from_le_bytes(*chunk).unbounded_shr(8 * from as u32);
    from + match first_special::<ASCII>(rest as u64) {
        8 => 8 + first_special::<ASCII>((rest >> 64) as u64),
        index => index,
    }
}
