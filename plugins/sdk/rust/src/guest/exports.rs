//! The component's exports.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;

use self::bindings::exports::upcaster::plugin::migrations::{self, Guest, Migrated};
use super::arena::Arena;
use super::crash_note;
use crate::call::Prepared;
use crate::json::words;
use crate::{Call, Error, Outcome, Steps, print};

#[allow(missing_docs, clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        inline: "
            package upcaster:sdk;

            world plugin-with-crash-note {
                include upcaster:plugin/plugin@1.0.0;
                export crash-note: func() -> list<u8>;
            }
        ",
        world: "upcaster:sdk/plugin-with-crash-note",
        // The generated export would copy the note, where the host needs its address.
        skip: ["crash-note"],
        generate_all,
        pub_export_macro: true,
    });
}

#[global_allocator]
static ARENA: Arena = Arena::new();

/// Allocates the arguments of a call. It runs twice for each record, and the general
/// `cabi_realloc` that it replaces is two calls deep.
#[unsafe(export_name = "cabi_export_realloc")]
unsafe extern "C" fn realloc(old: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    // SAFETY: the canonical ABI passes a valid alignment, and with a size a block that this
    // function returned.
    let block = unsafe {
        match (old_size, size) {
            (0, 0) => return std::ptr::without_provenance_mut(align),
            (0, _) => ARENA.alloc(Layout::from_size_align_unchecked(size, align)),
            _ => wit_bindgen::rt::cabi_realloc(old, old_size, align, size),
        }
    };
    if block.is_null() {
        std::process::abort();
    }
    block
}

/// serde finds each member by comparing names, and the toolchain's `memcmp` goes byte by byte.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const c_void, b: *const c_void, len: usize) -> i32 {
    if len == 0 {
        return 0;
    }
    // SAFETY: callers of `memcmp` pass two blocks of at least `len` bytes.
    let [mut a, mut b] =
        [a, b].map(|start| unsafe { std::slice::from_raw_parts(start.cast(), len) });
    loop {
        let (first, second) = (words::load(a), words::load(b));
        if first != second {
            let differing_byte = (first ^ second).trailing_zeros() & !7;
            let byte = |word: u64| i32::from((word >> differing_byte) as u8);
            return byte(first) - byte(second);
        }
        if a.len() <= 8 {
            return 0;
        }
        (a, b) = (&a[8..], &b[8..]);
    }
}

thread_local! {
    static PREPARED: Cell<&'static Prepared> = const { Cell::new(Prepared::NOTHING) };
}

/// Implements the plugin contract for the steps of `P`.
pub struct Component<P>(PhantomData<P>);

impl<P: Steps> Guest for Component<P> {
    fn describe() -> String {
        P::manifest().to_json()
    }

    fn prepare(parameters: String) -> Result<(), String> {
        crash_note::install();
        let prepared = Prepared::new::<P>(parameters).map_err(with_printed)?;
        print::take();
        PREPARED.set(Box::leak(Box::new(prepared)));
        ARENA.keep_survivors(0);
        Ok(())
    }

    #[inline(always)]
    fn migrate(step: u32, old: Vec<u8>, context: String) -> Result<Migrated, String> {
        ARENA.keep_survivors(u32::from(!old.is_empty()) + u32::from(!context.is_empty()));
        let mut call = Call::new(PREPARED.get(), &context);
        let outcome = match P::migrate(step, &old, &mut call).map_err(with_printed)? {
            Outcome::Unchanged => migrations::Outcome::Unchanged,
            Outcome::Replaced(new) => migrations::Outcome::Replaced(new),
            Outcome::Dropped => migrations::Outcome::Dropped,
        };
        let mut losses = call.losses;
        if let Some(printed) = print::take() {
            losses.push(printed);
        }
        Ok(Migrated { outcome, losses })
    }
}

#[cold]
fn with_printed(error: Error) -> String {
    error.into_message() + &print::take().unwrap_or_default()
}
