//! Addresses and codes that the rewritten guest, the added modules and the host agree on.

/// Bytes in a WebAssembly page.
pub const PAGE: usize = 1 << 16;

/// The maximum that every added memory declares, by which the limiter tells them from the guest's.
pub const ADDED_MEMORY_MAX_PAGES: u64 = 65_535;

/// Writes are tracked in cards of `1 << CARD_SHIFT` bytes.
pub const CARD_SHIFT: u32 = 7;
pub const CARD_BYTES: u32 = 1 << CARD_SHIFT;
pub const CARDS_PER_PAGE_SHIFT: u32 = PAGE.ilog2() - CARD_SHIFT;

/// A store marks the card of its last byte, so restoring a card starts this far before it.
pub const CARD_OVERHANG: u32 = 16;

/// The bookkeeping memory.
pub mod marks {
    use super::{CARD_SHIFT, PAGE};

    /// The name under which guest modules import the bookkeeping instance.
    pub const INSTANCE: &str = "upcaster:marks";

    /// Where the next dirty card will be logged.
    pub const LOG_END: u32 = 0;
    /// The size of its memory, in pages, that the guest sees.
    pub const VISIBLE_PAGES: u32 = 4;
    /// Nonzero once the guest has done something that cannot be undone.
    pub const TAINTED: u32 = 8;
    /// How much of the log is known to lie within the visible memory.
    pub const LOG_CHECKED: u32 = 12;
    /// The return area of `view`.
    pub const VIEW: u32 = 16;
    /// One byte per card, nonzero if the card is in the log.
    pub const DIRTY: u32 = 64;
    /// The numbers of the dirty cards, four bytes each.
    pub const LOG: u32 = DIRTY + CARDS;
    /// Room for every card of a 4 GiB guest. Untouched pages cost nothing.
    pub const PAGES: u32 = (LOG + 4 * CARDS).div_ceil(PAGE as u32);

    const CARDS: u32 = 1 << (32 - CARD_SHIFT);
}

/// The driver's batch memory. The host can read it at any time, even after a trap.
pub mod batch {
    /// How many records of the current call have their reply.
    pub const FINISHED: usize = 0;
    /// How many bytes of calls those records were. It directly follows `FINISHED`.
    pub const CONSUMED: usize = 4;
    /// The return area of `begin`.
    pub const WINDOW: usize = 8;
    /// Replies: kind, payload length and length of the losses (a `u32` each), then those bytes.
    pub const REPLIES: usize = 16;
    /// Bytes before a reply's payload.
    pub const REPLY_HEADER: usize = 12;
    /// A call returns early once its replies take this much.
    pub const REPLY_BUDGET: usize = 1 << 20;
}

/// The kinds of reply. The first three are the discriminants of the contract's `outcome`.
pub mod reply {
    pub const UNCHANGED: u32 = 0;
    pub const REPLACED: u32 = 1;
    pub const DROPPED: u32 = 2;
    pub const ERROR: u32 = 3;
    /// The call broke the canonical ABI or the limit on output, or may have. The host repeats it
    /// on the fresh path, since which of several faults counts is wasmtime's to say.
    pub const IRREGULAR: u32 = 4;
}

/// What each loss counts towards the output limit, beyond its text.
pub const LOSS_OVERHEAD: usize = 32;

/// A record that dirties more than this costs its instance, so the memory returns to the system.
pub const MOST_DIRTY_BYTES: u32 = 32 << 20;
/// It may also dirty this many times its own size. The next record is likely to be as large, and
/// restoring memory is much quicker than having the system provide it again.
pub const DIRTY_COPIES: u32 = 4;

/// While a record dirties no more cards than this, they stay dirty for the next few records, which
/// mostly write the same ones. Restoring a card needlessly is harmless.
pub const MOST_STICKY_CARDS: u32 = 4096;
/// They are cleaned once they outnumber the first such record's by a half and by this many, so that
/// small records do not pay for a large one.
pub const SPARE_STICKY_CARDS: u32 = 48;
/// All cards are cleaned after this many records, a power of two.
pub const STICKY_RECORDS: u32 = 32;

/// The component's export that takes the snapshot.
pub const BEGIN_EXPORT: &str = "upcaster-begin";
/// The component's export that gives the host a view of the bookkeeping memory.
pub const MARKS_EXPORT: &str = "upcaster-marks";
/// The component's export that runs a batch.
pub const RUN_EXPORT: &str = "upcaster-run";
