//! Gets a panic's message to the host without an import.
//!
//! A trapped component cannot be called again. So the host asks beforehand, through the
//! `crash-note` export, where a fixed buffer is, and after a trap reads it as NUL-terminated UTF-8.

use std::fmt::{self, Write};
use std::panic::Location;
use std::sync::atomic::{AtomicU8, Ordering};

type Note = [AtomicU8; 1024];

#[cfg(target_arch = "wasm32")]
static NOTE: Note = [const { AtomicU8::new(0) }; _];

/// A `list<u8>` as the canonical ABI returns it.
#[cfg(target_arch = "wasm32")]
#[repr(C)]
struct List(&'static Note, usize);

// SAFETY: the name is that of a function in this crate's own world, which nothing else defines.
#[cfg(target_arch = "wasm32")]
#[unsafe(export_name = "crash-note")]
extern "C" fn crash_note() -> &'static List {
    static LIST: List = List(&NOTE, size_of::<Note>());
    &LIST
}

#[cfg(target_arch = "wasm32")]
const NO_CLOCK: &str = "a step has no clock; pass the time in the run's `parameters`, \
                        or derive an id from the key in its `context`";

#[cfg(target_arch = "wasm32")]
pub fn install() {
    std::panic::set_hook(Box::new(|panic| {
        let message = match panic.payload_as_str().unwrap_or("no message") {
            "time not implemented on this platform" => NO_CLOCK,
            other => other,
        };
        let printed = crate::print::take();
        let printed = printed.map(|text| format!("; it had printed:{}", text.trim_end()));
        record(
            &NOTE,
            panic.location(),
            &(message.to_owned() + &printed.unwrap_or_default()),
        );
    }));
}

fn record(note: &Note, location: Option<&Location<'_>>, message: &str) {
    let mut writer = Writer { note, len: 0 };
    // An error only means that the note is full.
    let _ = match location {
        Some(location) => write!(writer, "panicked at {location}: {message}"),
        None => write!(writer, "panicked: {message}"),
    };
    note[writer.len].store(0, Ordering::Relaxed);
}

struct Writer<'n> {
    note: &'n Note,
    len: usize,
}

impl Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(self.note.len() - 1 - self.len);
        for (slot, byte) in self.note[self.len..].iter().zip(text[..fits].bytes()) {
            // A NUL would end the note early.
            slot.store(if byte == 0 { b' ' } else { byte }, Ordering::Relaxed);
        }
        self.len += fits;
        if fits == text.len() {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(message: &str) -> String {
        let note = [const { AtomicU8::new(b'?') }; _];
        record(&note, Some(Location::caller()), message);
        let bytes = note.map(AtomicU8::into_inner);
        let text = std::ffi::CStr::from_bytes_until_nul(&bytes).unwrap();
        text.to_str().unwrap().to_owned()
    }

    #[test]
    fn holds_the_place_and_the_whole_message() {
        let note = recorded("bad\0byte");
        assert!(note.starts_with(concat!("panicked at ", file!(), ":")));
        assert!(note.ends_with(": bad byte"));
    }

    #[test]
    fn cuts_a_long_message_between_characters() {
        for padding in 0..4 {
            let note = recorded(&("x".repeat(padding) + &"🦀".repeat(400)));
            assert!((1020..1024).contains(&note.len()) && note.ends_with('🦀'));
        }
    }
}
