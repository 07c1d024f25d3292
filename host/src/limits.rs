//! The limits on one record, and sizes as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, Result};

/// The largest manifest.
pub(crate) const MANIFEST_BYTES: usize = 4 << 20;

/// The most that `record_bytes` may be.
pub(crate) const LARGEST_RECORD: usize = 1 << 30;

/// The largest plugin file.
pub(crate) const PLUGIN_BYTES: usize = 512 << 20;

/// What one record may use. A record that needs more fails, and the run goes on to list the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How long one step may run on one record. The default is 10 seconds.
    pub record_time: Duration,
    /// The size of a record, before and after each step. The default is 64 MiB.
    pub record_bytes: usize,
    /// The memory of one plugin instance. The default is 1 GiB.
    pub memory: usize,
    /// How long to wait for a store that another process has locked. The default is 10 minutes.
    pub lock_wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            record_time: Duration::from_secs(10),
            record_bytes: 64 << 20,
            memory: 1 << 30,
            lock_wait: Duration::from_secs(600),
        }
    }
}

impl Limits {
    /// The upper bounds keep a record, its result and the guest within 32-bit memories.
    pub(crate) fn validate(&self) -> Result<()> {
        let problem = if self.record_time.is_zero() {
            "`limits.record_seconds` must be more than 0"
        } else if !(1..=LARGEST_RECORD).contains(&self.record_bytes) {
            "`limits.record_bytes` must be from 1 byte to 1 GiB"
        } else if !(1 << 16..=1 << 32).contains(&(self.memory as u64)) {
            "`limits.memory` must be from 64 KiB to 4 GiB"
        } else {
            return Ok(());
        };
        Err(Error::usage(problem))
    }
}

/// A number of bytes, shown and parsed with a unit: `64 MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

const BINARY_UNITS: [(&str, u64); 3] = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
const DECIMAL_UNITS: [(&str, u64); 6] = [
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("KB", 1_000),
    ("bytes", 1),
    ("B", 1),
    ("", 1),
];

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bytes = self.0 as u64;
        match BINARY_UNITS.iter().find(|(_, size)| bytes >= *size) {
            Some((unit, size)) if bytes.is_multiple_of(*size) => {
                write!(f, "{} {unit}", bytes / size)
            }
            Some((unit, size)) => write!(f, "{:.1} {unit}", bytes as f64 / *size as f64),
            None => write!(f, "{}", crate::text::Count(bytes, "byte")),
        }
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_end_matches(char::is_alphabetic);
        let unit = &text.trim()[number.len()..];
        let mut units = BINARY_UNITS.iter().chain(&DECIMAL_UNITS);
        let size = units.find(|(name, _)| name.eq_ignore_ascii_case(unit));
        match (number.trim().parse::<f64>(), size) {
            (Ok(number), Some((_, size))) if number >= 0.0 => {
                Ok(Self((number * *size as f64) as usize))
            }
            _ => Err(format!("`{text}` is not a size; write one like \"64 MiB\"")),
        }
    }
}
