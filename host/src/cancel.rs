//! Stopping a run from another thread or a signal handler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{ErrorKind, Result};

/// Stops whatever a [`Migrator`](crate::Migrator) is doing, and all that it is asked afterwards.
///
/// A run that has not begun to commit changes nothing; one that has begun finishes.
///
/// ```
/// # use {std::fs, upcaster::*};
/// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
/// let cancellation = Cancellation::default();
/// let builder = Migrator::builder().plugins("migrations");
/// let migrator = builder.cancellation(cancellation.clone()).build()?;
/// std::thread::spawn(move || cancellation.cancel()).join().unwrap();
///
/// let ran = migrator.migrate("player", &mut FileStore::json_lines("players.jsonl"));
/// std::assert_matches!(ran.unwrap_err().kind(), ErrorKind::Cancelled);
/// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"hp":75}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Asks for the stop, and returns at once.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether the stop has been asked for.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(ErrorKind::Cancelled.into());
        }
        Ok(())
    }
}

/// Cancels when the flag is set, as signal-handling crates do.
impl From<Arc<AtomicBool>> for Cancellation {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}
