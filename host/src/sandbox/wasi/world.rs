//! All that one instance can learn or leave through WASI.

use std::time::Duration;

/// The remedy for a step that wants the time or a random value.
pub const INSTEAD: &str =
    "pass the value in the run's `parameters`, or derive it from the key in its `context`";

/// A little more than is shown, so that the cut is marked.
const PRINTED_BYTES: usize = 4096;

const MOST_HANDLES: usize = 10_000;

/// What Rust's `HashMap` asks for, once, when the first one is made.
const HASH_KEY_BYTES: usize = 16;

/// Go's runtime sleeps for a millisecond, a few times, before it reports a panic.
const LONGEST_NAP: Duration = Duration::from_millis(1);
const MOST_NAPS: usize = 16;

/// 2 January 1970 and 1 January 2200: a record's dates lie between them.
const EARLY: Duration = Duration::from_secs(86_400);
const LATE: Duration = Duration::from_secs(7_258_118_400);

pub struct World {
    time: Duration,
    dice: blake3::OutputReader,
    /// Whether the instance has been given a made-up time or made-up random bytes.
    pub made_up: bool,
    in_step: bool,
    gave_hash_keys: bool,
    naps: usize,
    /// How many imports have been called since the step began, or else the instance.
    calls: u64,
    /// The call that last read the monotonic clock.
    monotonic_call: Option<u64>,
    handles: usize,
    printed: Vec<u8>,
}

/// The world from which results come, which is the same for every record.
impl Default for World {
    fn default() -> Self {
        Self {
            time: EARLY,
            dice: blake3::Hasher::new().finalize_xof(),
            made_up: false,
            in_step: false,
            gave_hash_keys: false,
            naps: 0,
            calls: 0,
            monotonic_call: None,
            handles: 0,
            printed: Vec::new(),
        }
    }
}

impl World {
    /// A world with another time and other dice. Each record has its own, so that a coin which
    /// falls the same way twice for one record does not for all.
    pub fn other(record: &[u8], context: &[u8]) -> Self {
        let mut seed = blake3::Hasher::new_derive_key("upcaster: another world");
        let mut dice = seed.update(record).update(context).finalize_xof();
        let mut offset = [0; 8];
        dice.fill(&mut offset);
        // At most 37 years, which keeps the time within 63 bits of nanoseconds.
        let time = LATE + Duration::from_nanos(u64::from_le_bytes(offset) >> 4);
        Self {
            time,
            dice,
            ..Self::default()
        }
    }

    pub fn begin_step(&mut self) {
        self.in_step = true;
        self.calls = 0;
        self.monotonic_call = None;
        self.printed.clear();
    }

    pub fn was_called(&self) -> bool {
        self.calls > 0
    }

    pub(super) fn begin_import(&mut self) {
        self.calls += 1;
    }

    pub(super) fn read_monotonic_clock(&mut self) {
        self.monotonic_call = Some(self.calls);
    }

    /// Within a step, only straight after the monotonic clock, which is how Go's collector asks.
    pub(super) fn time(&mut self) -> Option<Duration> {
        if self.in_step && self.monotonic_call != Some(self.calls - 1) {
            return None;
        }
        self.made_up = true;
        Some(self.time)
    }

    /// Within a step, only what could be the keys of a hash table.
    pub(super) fn random(&mut self, size: usize) -> Option<Vec<u8>> {
        if self.in_step {
            if size != HASH_KEY_BYTES || self.gave_hash_keys {
                return None;
            }
            self.gave_hash_keys = true;
        }
        self.made_up = true;
        let mut bytes = vec![0; size];
        self.dice.fill(&mut bytes);
        Some(bytes)
    }

    /// Whether a timer ends at once. The others never do, since no time passes.
    pub(super) fn skips(&mut self, wait: Duration) -> bool {
        self.naps += usize::from(!wait.is_zero());
        wait.is_zero() || (wait <= LONGEST_NAP && self.naps <= MOST_NAPS)
    }

    /// Whether there is room for another. Handles take the host's memory, not the guest's.
    pub(super) fn open_handle(&mut self) -> bool {
        self.handles += 1;
        self.handles <= MOST_HANDLES
    }

    pub(super) fn close_handle(&mut self) {
        self.handles = self.handles.saturating_sub(1);
    }

    pub(super) fn print(&mut self, bytes: impl Iterator<Item = u8>) {
        let room = PRINTED_BYTES - self.printed.len();
        self.printed.extend(bytes.take(room));
    }

    /// A message, with what has been printed after a NUL, as the contract has it.
    pub fn with_printed(&self, mut message: String) -> String {
        if !self.printed.is_empty() && !message.contains('\0') {
            message.push('\0');
        }
        message + &String::from_utf8_lossy(&self.printed)
    }
}
