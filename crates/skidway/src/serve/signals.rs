//! SIGTERM and SIGINT: the first asks for a graceful stop, and the second exits at once.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::EXIT_FAILURE;

/// A token that the first signal cancels. Call this within a runtime.
pub fn stop_signal() -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    let stop = CancellationToken::new();
    let requested = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if requested.is_cancelled() {
                tracing::warn!("a second signal: exiting at once");
                std::process::exit(EXIT_FAILURE.into());
            }
            requested.cancel();
        }
    });
    Ok(stop)
}
