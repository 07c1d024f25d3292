//! Everything in the package that is particular to Unix.

use std::sync::atomic::{AtomicUsize, Ordering};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Python's own hook would miss a server that forks from C.
#[allow(unsafe_code)]
pub fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler touches only an atomic, and Python never unloads a module.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// How many forks led to this process. Asking for its id would cost as much as a step.
pub fn forks() -> usize {
    FORKS.load(Ordering::Relaxed)
}
