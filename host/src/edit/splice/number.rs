//! Reads JSON numbers as a step's language does.
//!
//! Each `as_` function is a hash that numbers share if they are equal in that respect.

use super::{Value, hash};

pub fn is_integer(number: &Value) -> bool {
    !(number.original().iter()).any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

pub fn float(number: &Value) -> Option<f64> {
    str::from_utf8(number.original()).ok()?.parse().ok()
}

/// The significant ones.
pub fn digits(number: &Value) -> String {
    digits_in(number.original())
}

fn digits_in(number: &[u8]) -> String {
    let mantissa = (number.iter()).take_while(|byte| !matches!(byte, b'e' | b'E'));
    let digits = mantissa.map(|&byte| char::from(byte));
    let digits: String = digits.filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

/// Whether a JSON text has a number that [`is_rounded`]. It may also find one within a string.
pub fn may_have_rounded(text: &[u8]) -> bool {
    let is_other = |byte: &u8| !matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
    text.split(is_other).any(is_rounded)
}

/// Whether it is a float that comes back from a double with other digits.
pub fn is_rounded(number: &[u8]) -> bool {
    let has = |wanted: &[u8]| number.iter().any(|byte| wanted.contains(byte));
    // The shortest are 1e-400 and, without an exponent, those of 16 digits.
    let may_be = number.len() >= 6 && (has(b"eE") || number.len() > 16 && has(b"."));
    let double = || str::from_utf8(number).ok()?.parse::<f64>().ok();
    may_be
        && double().is_some_and(|double| {
            double.is_finite() && digits_in(format!("{double:e}").as_bytes()) != digits_in(number)
        })
}

pub fn as_float(number: &Value) -> u64 {
    hash((float(number).unwrap_or_default() + 0.0).to_bits())
}

/// Every language keeps large integers exact, and knows them from floats.
pub fn as_double(number: &Value) -> u64 {
    let is_large = is_integer(number) && float(number).unwrap_or_default().abs() >= 2_f64.powi(53);
    match is_large {
        true => as_digits(number),
        false => as_float(number),
    }
}

pub fn as_digits(number: &Value) -> u64 {
    hash((as_float(number), digits(number)))
}

pub fn as_typed(number: &Value) -> u64 {
    hash((as_digits(number), is_integer(number)))
}
