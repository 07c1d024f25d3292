//! The component's allocator.
//!
//! The host undoes every write after each record, so an allocator is fast here if it writes little
//! and in few places. This one bumps an offset that lies next to the blocks, and leaves what does
//! not fit to the system allocator, which reuses freed memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::ptr;

const SIZE: usize = 256 * 1024;
const ALIGN: usize = 16;

#[repr(C, align(16))]
struct Bytes(UnsafeCell<[u8; SIZE]>);

/// Aligned to the cards that the host restores, so that the state and a small record share one.
#[repr(C, align(256))]
pub struct Arena {
    /// The offset of the free space and the number of live blocks above `floor`, in one word so
    /// that updating both is one store.
    state: Cell<u64>,
    /// Blocks below this offset are never reclaimed.
    floor: Cell<usize>,
    bytes: Bytes,
}

// SAFETY: a component has one thread; the parent module refuses to build with atomics.
#[cfg(target_arch = "wasm32")]
unsafe impl Sync for Arena {}

impl Arena {
    pub const fn new() -> Self {
        Self {
            state: Cell::new(0),
            floor: Cell::new(0),
            bytes: Bytes(UnsafeCell::new([0; SIZE])),
        }
    }

    #[inline(always)]
    fn top_and_live(&self) -> (usize, u32) {
        let state = self.state.get();
        (state as u32 as usize, (state >> 32) as u32)
    }

    #[inline(always)]
    fn set(&self, top: usize, live: u32) {
        self.state.set(top as u64 | u64::from(live) << 32);
    }

    #[inline(always)]
    fn base(&self) -> *mut u8 {
        self.bytes.0.get().cast()
    }

    #[inline(always)]
    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        Some(block.addr().wrapping_sub(self.base().addr())).filter(|&offset| offset < SIZE)
    }

    /// The arena starts over whenever its last block is freed. Blocks that outlive a call, such as
    /// a lazy static's, would prevent that on a reused instance. So if more than the `expected`
    /// number are live, they all go under the floor.
    #[inline(always)]
    pub fn keep_survivors(&self, expected: u32) {
        let (top, live) = self.top_and_live();
        if live > expected {
            self.floor.set(top);
            self.set(top, 0);
        }
    }
}

// SAFETY: a block is aligned, inside `bytes`, and at or above the top when it is handed out. The
// top only falls to the start of the newest block as that is freed, to its new end as it shrinks,
// or to the floor when no block above the floor is live. So live blocks never overlap. A pointer
// outside `bytes` came from `System`, and goes back there with its layout.
unsafe impl GlobalAlloc for Arena {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (top, live) = self.top_and_live();
        let start = (top + layout.align() - 1) & !(layout.align() - 1);
        if layout.align() > ALIGN || start + layout.size() > SIZE {
            // SAFETY: the caller's guarantees are the same.
            return unsafe { system_alloc(layout) };
        }
        self.set(start + layout.size(), live + 1);
        self.base().wrapping_add(start)
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(start) = self.offset_of(block) else {
            // SAFETY: the block is the system allocator's.
            return unsafe { system_dealloc(block, layout) };
        };
        match self.top_and_live() {
            _ if start < self.floor.get() => {}
            (_, 1) => self.set(self.floor.get(), 0),
            (top, live) if start + layout.size() == top => self.set(start, live - 1),
            (top, live) => self.set(top, live - 1),
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(start) = self.offset_of(block) else {
            // SAFETY: the block is the system allocator's.
            return unsafe { System.realloc(block, layout, size) };
        };
        let (top, live) = self.top_and_live();
        if start + layout.size() == top && start >= self.floor.get() && start + size <= SIZE {
            self.set(start + size, live);
            return block;
        }
        if size <= layout.size() {
            return block;
        }
        // SAFETY: the caller guarantees that the new size is valid for the alignment, and that
        // `block` is live with `layout`. The new block is larger and does not overlap it.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, layout.size());
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

// These two keep the system allocator's code out of every place that allocates.

#[cold]
#[inline(never)]
unsafe fn system_alloc(layout: Layout) -> *mut u8 {
    // SAFETY: the caller upholds `GlobalAlloc::alloc`'s contract.
    unsafe { System.alloc(layout) }
}

#[cold]
#[inline(never)]
unsafe fn system_dealloc(block: *mut u8, layout: Layout) {
    // SAFETY: the caller upholds `GlobalAlloc::dealloc`'s contract.
    unsafe { System.dealloc(block, layout) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A block filled with one byte, which it checks when it is freed.
    struct Block<'a> {
        arena: &'a Arena,
        start: *mut u8,
        layout: Layout,
        fill: u8,
    }

    impl<'a> Block<'a> {
        fn new(arena: &'a Arena, size: usize, align: usize, fill: u8) -> Self {
            let layout = Layout::from_size_align(size, align).unwrap();
            // SAFETY: no test asks for zero bytes.
            let start = unsafe { arena.alloc(layout) };
            assert_eq!(start.addr() % align, 0);
            let mut block = Self {
                arena,
                start,
                layout,
                fill,
            };
            block.fill_from(0);
            block
        }

        fn fill_from(&mut self, from: usize) {
            // SAFETY: the block is live, and `from` is within it.
            unsafe {
                self.start
                    .add(from)
                    .write_bytes(self.fill, self.layout.size() - from)
            };
        }

        fn resize(&mut self, size: usize) {
            let kept = size.min(self.layout.size());
            // SAFETY: the block is live with this layout.
            self.start = unsafe { self.arena.realloc(self.start, self.layout, size) };
            self.layout = Layout::from_size_align(size, self.layout.align()).unwrap();
            self.fill_from(kept);
        }
    }

    impl Drop for Block<'_> {
        fn drop(&mut self) {
            // SAFETY: the block is live with this layout, and filled.
            unsafe {
                let bytes = std::slice::from_raw_parts(self.start, self.layout.size());
                assert!(bytes.iter().all(|&byte| byte == self.fill));
                self.arena.dealloc(self.start, self.layout);
            }
        }
    }

    #[test]
    fn live_blocks_never_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let arena = Box::new(Arena::new());
            let mut blocks = Vec::new();
            for _ in 0..1000 {
                let limit = 1 << random.usize(..16);
                let (size, chosen) = (random.usize(1..=limit), random.usize(..=blocks.len()));
                match random.u8(..100) {
                    0 => arena.keep_survivors(random.u32(..3)),
                    1..45 if chosen < blocks.len() => drop(blocks.remove(chosen)),
                    45..65 if chosen < blocks.len() => Block::resize(&mut blocks[chosen], size),
                    _ => blocks.push(Block::new(&arena, size, 1 << random.u8(..7), random.u8(..))),
                }
            }
        }
    }

    #[test]
    fn a_reused_instance_stays_in_the_arena() {
        let arena = Box::new(Arena::new());
        let mut lazy_static = None;
        for _ in 0..10_000 {
            let old = Block::new(&arena, 233, 1, 1);
            arena.keep_survivors(1);
            lazy_static.get_or_insert_with(|| Block::new(&arena, 40, 8, 2));
            let new = Block::new(&arena, 250, 1, 3);
            assert!(arena.offset_of(new.start).is_some());
            drop(old);
        }
    }
}
