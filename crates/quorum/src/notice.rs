//! A warning about a lasting condition, which is checked far more often than it should be logged.

use std::time::{Duration, Instant};

const REPEAT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Notice(Option<(String, Instant)>);

impl Notice {
    /// Logs `message` unless it was the last one, and that was recently.
    pub fn post(&mut self, message: String) {
        if self.0.as_ref().is_none_or(|(last, posted)| *last != message || posted.elapsed() > REPEAT) {
            tracing::warn!("{message}");
            self.0 = Some((message, Instant::now()));
        }
    }
}
