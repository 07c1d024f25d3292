//! The two core modules that rewriting adds, built from their text.

use std::fmt::Write;

use wasmparser::{MemoryType, ValType};

use super::Unsupported;
use super::layout::{
    ADDED_MEMORY_MAX_PAGES, CARD_BYTES, CARD_OVERHANG, CARD_SHIFT, CARDS_PER_PAGE_SHIFT,
    DIRTY_COPIES, LOSS_OVERHEAD, MOST_DIRTY_BYTES, MOST_STICKY_CARDS, SPARE_STICKY_CARDS,
    STICKY_RECORDS, batch, marks, reply,
};
use super::module::global_export;

/// A global that the driver saves and restores.
pub struct GuestGlobal {
    pub instance: u32,
    pub index: u32,
    pub ty: ValType,
}

/// The name under which the driver imports a guest instance.
pub fn instance_import(instance: u32) -> String {
    format!("instance{instance}")
}

pub fn marks_module(guest: MemoryType) -> Result<Vec<u8>, Unsupported> {
    Ok(wat::parse_str(format!(
        include_str!("marks.wat"),
        PAGES = marks::PAGES,
        MAX_PAGES = ADDED_MEMORY_MAX_PAGES,
        INITIAL_PAGES = guest.initial,
        CARD_SHIFT = CARD_SHIFT,
        CARDS_PER_PAGE_SHIFT = CARDS_PER_PAGE_SHIFT,
        LOG_END = marks::LOG_END,
        LOG_CHECKED = marks::LOG_CHECKED,
        VISIBLE_PAGES = marks::VISIBLE_PAGES,
        VIEW = marks::VIEW,
        DIRTY = marks::DIRTY,
        LOG = marks::LOG,
    ))?)
}

pub fn driver_module(
    guest: MemoryType,
    globals: &[GuestGlobal],
    calls_host: bool,
) -> Result<Vec<u8>, Unsupported> {
    let each_global = |line: fn(usize, &GuestGlobal) -> String| -> String {
        let lines = globals.iter().enumerate();
        lines.map(|(n, global)| line(n, global)).collect()
    };
    let copy = |to: &str, from: &str| format!(include_str!("copy.wat"), TO = to, FROM = from);
    let lower = format!(
        include_str!("lower.wat"),
        COPY_IN = copy("guest", "batch"),
        CARD_BYTES = CARD_BYTES,
        CARD_SHIFT = CARD_SHIFT,
        DIRTY = marks::DIRTY
    );
    let mut restore_card = String::new();
    for offset in (0..CARD_BYTES + CARD_OVERHANG).step_by(16) {
        let _ = write!(
            restore_card,
            "(v128.store $guest offset={offset} (local.get $at)
               (v128.load $snapshot offset={offset} (local.get $at)))"
        );
    }
    // `realloc` may not call the host. Such a call taints, and a misaligned result is irregular.
    let check_realloc = match calls_host {
        true => format!(
            "(drop (br_if $called (i32.const 1) (i32.load $marks (i32.const {}))))",
            marks::TAINTED
        ),
        false => String::new(),
    };
    let last_reply = batch::REPLIES + batch::REPLY_BUDGET;
    Ok(wat::parse_str(format!(
        include_str!("driver.wat"),
        IMPORT_GLOBALS = each_global(|n, global| format!(
            r#"(import "{}" "{}" (global $live{n} (mut {})))"#,
            instance_import(global.instance),
            global_export(global.index),
            global.ty
        )),
        DECLARE_GLOBALS = each_global(|n, GuestGlobal { ty, .. }| {
            let zero = if *ty == ValType::V128 {
                "i64x2 0 0"
            } else {
                "0"
            };
            format!("(global $saved{n} (mut {ty}) ({ty}.const {zero}))")
        }),
        SAVE_GLOBALS = each_global(|n, _| format!("(global.set $saved{n} (global.get $live{n}))")),
        RESTORE_GLOBALS =
            each_global(|n, _| format!("(global.set $live{n} (global.get $saved{n}))")),
        LOWER = lower,
        CHECK_REALLOC = check_realloc,
        COPY_OUT = copy("batch", "guest"),
        RESTORE_CARD = restore_card,
        MAX_PAGES = ADDED_MEMORY_MAX_PAGES,
        GUEST_MAX_PAGES = guest.maximum.unwrap_or(ADDED_MEMORY_MAX_PAGES),
        CARD_SHIFT = CARD_SHIFT,
        CARD_OVERHANG = CARD_OVERHANG,
        LOG_END = marks::LOG_END,
        LOG_CHECKED = marks::LOG_CHECKED,
        VISIBLE_PAGES = marks::VISIBLE_PAGES,
        TAINTED = marks::TAINTED,
        DIRTY = marks::DIRTY,
        LOG = marks::LOG,
        LOG_LIMIT = marks::LOG + 4 * (MOST_DIRTY_BYTES >> CARD_SHIFT),
        RECORD_BYTES_PER_LOG_BYTE = (1 << CARD_SHIFT) / (4 * DIRTY_COPIES),
        LOG_STICKY = marks::LOG + 4 * MOST_STICKY_CARDS,
        LOG_SPARE = 4 * SPARE_STICKY_CARDS,
        STICKY_MASK = STICKY_RECORDS - 1,
        FINISHED = batch::FINISHED,
        CONSUMED = batch::CONSUMED,
        WINDOW = batch::WINDOW,
        REPLIES = batch::REPLIES,
        REPLY_HEADER = batch::REPLY_HEADER,
        LAST_REPLY = last_reply,
        LAST_REPLY_PAYLOAD = last_reply + batch::REPLY_HEADER,
        LOSS_OVERHEAD = LOSS_OVERHEAD,
        REPLACED = reply::REPLACED,
        DROPPED = reply::DROPPED,
        ERROR = reply::ERROR,
        IRREGULAR = reply::IRREGULAR,
    ))?)
}
