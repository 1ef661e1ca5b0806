//! Steering the operating system's cache for the active segment. All of it is advice, on which no guarantee rests.
//!
//! The pages of a log that nobody reads are sent to the device as they come, and then given back. That leaves the cache
//! to the leaders, and lets the next write reuse memory that is warm. A log with readers keeps its pages, and lets a
//! burst stay unwritten, but not so much that the sync at the next roll would stall it for seconds.

use crate::disk::DiskFile;

/// The largest unit in which Linux caches a file. It keeps one that a range only partly covers.
const STEP_BYTES: u64 = 2 << 20;

/// Pages cannot be given back while they are on their way to the device, for which this leaves time.
const IN_FLIGHT_BYTES: u64 = 4 * STEP_BYTES;

const BURST_BYTES: u64 = 64 * STEP_BYTES;

/// The positions up to which each kind of advice has been given.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pages {
    sent: u64,
    released: u64,
}

impl Pages {
    pub fn from(position: u64) -> Self {
        Self { sent: floor(position), released: floor(position) }
    }

    /// Whether writes up to `written` call for advice, which may block.
    pub fn is_due(&self, written: u64, has_readers: bool) -> bool {
        send_up_to(written, has_readers) > self.sent
    }

    pub fn advise(&mut self, file: &dyn DiskFile, written: u64, synced: u64, has_readers: bool) {
        if !self.is_due(written, has_readers) {
            return;
        }
        let due = send_up_to(written, has_readers);
        if synced < due {
            file.start_writeback(self.sent.max(synced)..due);
        }
        self.sent = due;
        let stored = floor(synced).max(due.saturating_sub(IN_FLIGHT_BYTES));
        if stored > self.released && !has_readers {
            file.release(self.released..stored);
        }
        self.released = self.released.max(stored);
    }
}

fn send_up_to(written: u64, has_readers: bool) -> u64 {
    floor(written).saturating_sub(if has_readers { BURST_BYTES } else { 0 })
}

fn floor(position: u64) -> u64 {
    position - position % STEP_BYTES
}
