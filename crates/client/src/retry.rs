//! What every retry loop shares: how long to pause, what is worth another try, and how to give up.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::{Error, ErrorCode};

/// Pauses that double from a first one up to a cap.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    first: Duration,
    cap: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, next: first }
    }

    /// For writes and reads. A handover takes milliseconds, and the cap is what a failover costs beyond its election.
    pub fn quick() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_millis(100))
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.cap);
        pause
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

/// A handover or an election is over sooner, and is not worth a word.
pub(crate) const NOTICEABLE_WAIT: Duration = Duration::from_secs(2);

/// Tells the application what the client is waiting for.
#[derive(Clone)]
pub(crate) struct Herald(pub Arc<dyn Fn(&Error) + Send + Sync>);

impl Herald {
    /// Does some work, and tells its `cause` if it takes long.
    pub async fn during<T>(&self, work: impl Future<Output = T>, cause: impl FnOnce() -> Error) -> T {
        let mut work = std::pin::pin!(work);
        if let Ok(done) = timeout(NOTICEABLE_WAIT, &mut work).await {
            return done;
        }
        (self.0)(&cause());
        work.await
    }
}

impl Default for Herald {
    fn default() -> Self {
        Self(Arc::new(|_| {}))
    }
}

impl fmt::Debug for Herald {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Herald").finish_non_exhaustive()
    }
}

/// Keeps a caller's `Duration::MAX` from overflowing a deadline.
pub(crate) fn bounded(span: Duration) -> Duration {
    span.min(Duration::from_secs(10 * 365 * 24 * 3600))
}

/// Whether a producer or consumer should try again. A broker that does not know the topic may only be behind: whether
/// it is really gone is for the routes to say.
pub(crate) fn may_pass(error: &Error) -> bool {
    error.is_retriable() || matches!(error.code, ErrorCode::UnknownTopic | ErrorCode::UnknownPartition)
}

/// The error for running out of time: the last real cause, with its code, and how long was spent on it.
pub(crate) fn gave_up(mut cause: Error, after: Duration) -> Error {
    cause.message = format!("{} (gave up after {after:?})", cause.message);
    cause
}
