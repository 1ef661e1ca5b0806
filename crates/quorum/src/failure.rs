//! The first fault after which a controller must stop.

use std::fmt::Display;
use std::io;

use skidway_model::{Error, ErrorCode};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Failure(watch::Sender<Option<Error>>);

impl Failure {
    /// Records a fault of the stored state, and returns it in the form that makes openraft stop.
    pub fn of_storage(&self, cause: impl Display) -> io::Error {
        self.of_state(storage_error(cause))
    }

    /// The same, for any reason why the state cannot move on.
    pub fn of_state(&self, error: Error) -> io::Error {
        let for_raft = io::Error::other(error.to_string());
        self.report(error);
        for_raft
    }

    pub fn report(&self, error: Error) {
        self.0.send_if_modified(|first| {
            if first.is_some() {
                return false;
            }
            tracing::error!("the controller must stop: {error}");
            *first = Some(error);
            true
        });
    }

    pub async fn wait(&self) -> Error {
        let mut first = self.0.subscribe();
        loop {
            if let Some(error) = first.borrow_and_update().clone() {
                return error;
            }
            // The sender is `self`, so the channel stays open.
            let _ = first.changed().await;
        }
    }
}

pub fn storage_error(cause: impl Display) -> Error {
    Error::new(ErrorCode::StorageFailed, cause.to_string())
}

/// Runs file calls and bulk encoding off the async workers.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Only a runtime that is shutting down cancels the work, and it drops the caller next.
        Err(_) => std::future::pending().await,
    }
}
