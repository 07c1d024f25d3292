//! Printing, for debugging. A component has nowhere to write, so the text goes back with the result.

use std::cell::Cell;
use std::fmt::{Arguments, Write};

/// upcaster shows no more than this.
const MOST_BYTES: usize = 4000;

thread_local! {
    static PRINTED: Cell<Option<&'static mut String>> = const { Cell::new(None) };
}

/// Like the standard `println!`, which prints nothing in a component. upcaster shows the text.
#[macro_export]
macro_rules! println {
    ($($format:tt)*) => {
        $crate::__private::print_line(format_args!($($format)*))
    };
}

/// Natively, it prints at once.
#[cold]
pub fn print_line(line: Arguments<'_>) {
    if cfg!(not(target_arch = "wasm32")) {
        return std::println!("{line}");
    }
    let text = PRINTED.take().unwrap_or_else(|| Box::leak(Box::default()));
    if text.len() < MOST_BYTES {
        let _ = writeln!(text, "{line}");
    }
    PRINTED.set(Some(text));
}

/// What has been printed, if anything, after the NUL by which the host knows it.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
pub fn take() -> Option<String> {
    #[cold]
    fn marked(text: &mut String) -> String {
        format!("\0{}", std::mem::take(text))
    }
    PRINTED.take().map(marked)
}
