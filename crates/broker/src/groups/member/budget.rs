//! What all of a broker's `Subscribe` streams may hold together.
//!
//! A stream is charged for the records that no Progress has passed, since any of them may still be in this broker's
//! buffers. When the total is high, streams go on with small responses, one at a time. So nobody ever waits for anybody
//! else's Progress, and those that keep up are the last to be limited.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use skidway_model::{Error, ErrorCode, NodeId, Result};

const MAX_STREAMS: usize = 20_000;

/// Above the first total, only members that are keeping up get their full windows. Above the second, nobody does.
const TIGHT_BYTES: usize = 64 << 20;
const FULL_BYTES: usize = 512 << 20;

/// A stream that holds this much waits for its own Progress, so one that stalls cannot bring the total to either.
const STREAM_BYTES: usize = 32 << 20;

/// The size of a response when the total is high, unless one record or batch is larger.
const RATION_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Streams {
    open: AtomicUsize,
    opened: AtomicU64,
    charged_bytes: AtomicUsize,
}

/// One stream's part.
pub struct Account {
    streams: Arc<Streams>,
    pub number: u64,
    charged_bytes: AtomicUsize,
}

impl Streams {
    pub fn count(&self) -> usize {
        self.open.load(Ordering::Relaxed)
    }

    pub fn charged_bytes(&self) -> usize {
        self.charged_bytes.load(Ordering::Relaxed)
    }
}

impl Account {
    pub fn open(streams: &Arc<Streams>, broker: NodeId) -> Result<Arc<Self>> {
        let others = streams.open.fetch_add(1, Ordering::Relaxed);
        let number = streams.opened.fetch_add(1, Ordering::Relaxed) + 1;
        let account = Self { streams: Arc::clone(streams), number, charged_bytes: AtomicUsize::new(0) };
        if others >= MAX_STREAMS {
            let message =
                format!("broker {broker} has {MAX_STREAMS} Subscribe streams, which is the limit; use another");
            return Err(Error::new(ErrorCode::LimitReached, message));
        }
        Ok(Arc::new(account))
    }

    pub fn set(&self, bytes: usize) {
        let before = self.charged_bytes.swap(bytes, Ordering::Relaxed);
        self.streams.charged_bytes.fetch_add(bytes.wrapping_sub(before), Ordering::Relaxed);
    }

    /// How large the next response may be. `None` until the member has made Progress, or its own read has come back.
    pub fn allowance(&self, is_keeping_up: bool) -> Option<usize> {
        let own_bytes = self.charged_bytes.load(Ordering::Relaxed);
        if own_bytes >= STREAM_BYTES {
            return None;
        }
        if self.streams.charged_bytes() < if is_keeping_up { FULL_BYTES } else { TIGHT_BYTES } {
            return Some(usize::MAX);
        }
        (own_bytes < RATION_BYTES / 2).then_some(RATION_BYTES)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.set(0);
        self.streams.open.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stream_with_the_largest_window_rations_nobody() {
        let streams = Arc::default();
        let greedy = Account::open(&streams, NodeId(1)).unwrap();
        for responses in (1..=1024).take_while(|_| greedy.allowance(true).is_some()) {
            greedy.set(responses * (3 << 20));
        }
        assert_eq!(Account::open(&streams, NodeId(1)).unwrap().allowance(false), Some(usize::MAX));
    }

    #[test]
    fn a_thousand_stalled_streams_stay_bounded_and_leave_a_live_one_its_window() {
        let streams = Arc::default();
        let stall = |_| {
            let account = Account::open(&streams, NodeId(1)).unwrap();
            let mut held = 0;
            for _ in 0..4 {
                held += account.allowance(false).map_or(0, |allowed| allowed.min(1 << 20));
                account.set(held);
            }
            assert!(held > 0, "every stream gets something");
            account
        };
        let stalled: Vec<_> = (0..1000).map(stall).collect();
        assert!(streams.charged_bytes() <= TIGHT_BYTES + 1000 * RATION_BYTES);
        assert_eq!(Account::open(&streams, NodeId(1)).unwrap().allowance(true), Some(usize::MAX));
        drop(stalled);
        assert_eq!((streams.count(), streams.charged_bytes()), (0, 0));
    }
}
