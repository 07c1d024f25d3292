//! What a migrator says while it works.

use std::sync::Arc;

/// An event for a progress display. Each arrives on a thread that is doing the work.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Progress<'a> {
    /// `plugin` is not in the cache, and is being compiled.
    Compiling { plugin: &'a str },
    /// A plugin's toolchain is `doing` something, such as `compiling with cargo`.
    Building { doing: &'a str },
    /// Another process has `store` locked.
    Waiting { store: &'a str },
    /// A commit to `store` was cut off earlier, and has now been finished or undone.
    Recovered { store: &'a str },
    /// The records of `store` are being counted for a plan.
    Surveying { store: &'a str },
    /// `done` records of `store` have been handled, out of the `total` expected.
    Records {
        store: &'a str,
        done: u64,
        total: u64,
    },
    /// The migrated records of `store` are being checked and made durable.
    Finishing { store: &'a str },
}

#[derive(Clone, Default)]
pub(crate) struct Observer(pub Option<Arc<Callback>>);

type Callback = dyn Fn(Progress) + Send + Sync;

impl Observer {
    pub fn tell(&self, event: Progress) {
        match event {
            Progress::Compiling { plugin } => tracing::info!(plugin, "compiling"),
            Progress::Recovered { store } => {
                tracing::warn!(store, "recovered from a cut-off commit")
            }
            Progress::Records { .. } | Progress::Waiting { .. } => tracing::trace!(?event),
            _ => tracing::debug!(?event),
        }
        if let Some(callback) = &self.0 {
            callback(event);
        }
    }
}
