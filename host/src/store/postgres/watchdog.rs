//! Interrupts the statement that the server is on, once the run is cancelled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use postgres::CancelToken;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::cancel::Cancellation;
use crate::error::{Cannot, Result};

const GLANCE: Duration = Duration::from_millis(50);

pub struct Watchdog {
    is_waiting: Arc<AtomicBool>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Watchdog {
    pub fn start(
        token: CancelToken,
        tls: MakeRustlsConnect,
        cancellation: Cancellation,
    ) -> Result<Self> {
        let (is_waiting, (stop, stopped)) = (Arc::new(AtomicBool::new(false)), bounded(0));
        let flag = Arc::clone(&is_waiting);
        let watch = move || {
            while stopped.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                if cancellation.is_cancelled() && flag.load(Ordering::SeqCst) {
                    let _ = token.cancel_query(tls.clone());
                }
            }
        };
        let builder = thread::Builder::new().name("upcaster-watchdog".into());
        Ok(Self {
            running: Some((stop, builder.spawn(watch).cannot("start a thread")?)),
            is_waiting,
        })
    }

    pub fn over<T>(&self, statement: impl FnOnce() -> T) -> T {
        self.is_waiting.store(true, Ordering::SeqCst);
        let result = statement();
        self.is_waiting.store(false, Ordering::SeqCst);
        result
    }
}

/// Waits, so that no request is sent once the application has its connection back.
impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
