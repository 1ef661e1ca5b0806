//! How much memory and disk the logs take, summed over all of them, and the limits on both.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use skidway_storage::Log;
use tokio::sync::{Notify, Semaphore};

/// Above this, producers and leaders are made to wait for the disk.
const MAX_UNWRITTEN_BYTES: u64 = 16 << 20;

/// Above this many bytes of writes that wait for such room, further ones are refused. Any one batch fits.
const MAX_WAITING_BYTES: usize = 80 << 20;

/// Above this, written records are read back from their files instead of being kept.
const MAX_CACHED_BYTES: u64 = 16 << 20;

/// One log's part in the totals.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Share {
    unwritten: u64,
    cached: u64,
    stored: u64,
}

impl Share {
    /// A log that is out of service will never write what it holds, so nobody may be made to wait for that.
    pub fn of(log: &Log, in_service: bool) -> Self {
        let held = |bytes: usize| if in_service { bytes as u64 } else { 0 };
        Self { unwritten: held(log.unwritten_bytes()), cached: held(log.cached_bytes()), stored: log.size_bytes() }
    }
}

pub struct Usage {
    unwritten: AtomicU64,
    cached: AtomicU64,
    stored: AtomicU64,
    /// The total size of the logs at which the broker is full. It is worked out ahead, so that a burst of writes cannot
    /// overrun the disk between two looks at its free space.
    stored_limit: AtomicU64,
    limit_cause: Mutex<String>,
    /// The size that the logs may reach while nothing is being rewritten.
    capacity: AtomicU64,
    /// The free space on the volume, as last measured.
    available: AtomicU64,
    /// The part of that which rewrites have claimed.
    reserved: AtomicU64,
    drained: Notify,
    waiting: Semaphore,
}

/// Disk space that is kept from producers until this is dropped.
pub struct Reservation<'a>(&'a Usage, u64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.fetch_sub(self.1, Relaxed);
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            unwritten: AtomicU64::new(0),
            cached: AtomicU64::new(0),
            stored: AtomicU64::new(0),
            stored_limit: AtomicU64::new(u64::MAX),
            limit_cause: Mutex::default(),
            capacity: AtomicU64::new(u64::MAX),
            available: AtomicU64::new(u64::MAX),
            reserved: AtomicU64::new(0),
            drained: Notify::new(),
            waiting: Semaphore::new(MAX_WAITING_BYTES),
        }
    }
}

impl Usage {
    pub fn replace(&self, share: &mut Share, new: Share) {
        let old = std::mem::replace(share, new);
        if old == new {
            return;
        }
        self.cached.fetch_add(new.cached.wrapping_sub(old.cached), Relaxed);
        self.stored.fetch_add(new.stored.wrapping_sub(old.stored), Relaxed);
        let before = self.unwritten.fetch_add(new.unwritten.wrapping_sub(old.unwritten), Relaxed);
        if new.unwritten < old.unwritten && before >= MAX_UNWRITTEN_BYTES {
            self.drained.notify_waiters();
        }
    }

    /// Waits until the disk is near enough behind for more records to be taken in.
    pub async fn room_in_memory(&self) {
        loop {
            let drained = self.drained.notified();
            if self.unwritten.load(Relaxed) < MAX_UNWRITTEN_BYTES {
                return;
            }
            drained.await;
        }
    }

    /// As [`Self::room_in_memory`], for a write that holds `bytes` meanwhile. Returns whether there was room in time.
    pub async fn room_for_write(&self, bytes: usize, patience: Duration) -> bool {
        let Ok(_held) = self.waiting.try_acquire_many(u32::try_from(bytes).unwrap_or(u32::MAX)) else { return false };
        tokio::time::timeout(patience, self.room_in_memory()).await.is_ok()
    }

    pub fn cache_is_full(&self) -> bool {
        self.cached.load(Relaxed) > MAX_CACHED_BYTES
    }

    pub fn stored_bytes(&self) -> u64 {
        self.stored.load(Relaxed)
    }

    pub fn unwritten_bytes(&self) -> u64 {
        self.unwritten.load(Relaxed)
    }

    pub fn set_space(&self, available_bytes: u64, capacity_bytes: u64) {
        self.available.store(available_bytes, Relaxed);
        self.capacity.store(capacity_bytes, Relaxed);
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.capacity.load(Relaxed)
    }

    /// Claims room for a rewrite. It may use the space that producers are kept from, since it ends by freeing some.
    pub fn reserve(&self, bytes: u64) -> Option<Reservation<'_>> {
        let add = |reserved: u64| reserved.checked_add(bytes).filter(|sum| *sum <= self.available.load(Relaxed));
        self.reserved.fetch_update(Relaxed, Relaxed, add).ok().map(|_| Reservation(self, bytes))
    }

    /// Whether what was claimed is still free.
    pub fn covers_reservations(&self) -> bool {
        self.reserved.load(Relaxed) <= self.available.load(Relaxed)
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.reserved.load(Relaxed)
    }

    pub fn set_stored_limit(&self, limit: u64, cause: String) {
        *self.limit_cause.lock() = cause;
        self.stored_limit.store(limit, Relaxed);
    }

    pub fn is_full(&self) -> bool {
        self.stored_bytes() >= self.stored_limit.load(Relaxed)
    }

    /// Why the broker takes no more records, if it does not.
    pub fn full_cause(&self) -> Option<String> {
        self.is_full().then(|| self.limit_cause.lock().clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewrites_claim_no_more_than_is_free_and_give_it_back() {
        let usage = Usage::default();
        usage.set_space(100, 100);
        let first = usage.reserve(60);
        assert!(first.is_some() && usage.reserve(41).is_none() && usage.covers_reservations());
        usage.set_space(59, 100);
        assert!(!usage.covers_reservations());
        drop(first);
        assert!(usage.reserve(59).is_some());
    }
}
