//! Bounds on the memory that all connections hold together.
//!
//! A holder waits until its pool has room, and then takes what it needs. So a pool is exceeded by one step at most, and
//! nothing is too large ever to fit. Requests, fetched records and other replies have a pool each, so that a flood of
//! one does not hold the others up.

use std::sync::Arc;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};

const REQUEST_POOL_BYTES: usize = 128 << 20;
const RECORD_POOL_BYTES: usize = 128 << 20;
const REPLY_POOL_BYTES: usize = 64 << 20;

/// A request or a reply of this size is never held up by other connections, nor said to hold them up.
pub const SMALL_BYTES: usize = 32 << 10;

pub struct Pools {
    pub requests: Arc<Pool>,
    pub records: Arc<Pool>,
    pub replies: Arc<Pool>,
}

impl Pools {
    pub fn new(registry: &mut Registry) -> Self {
        let gauges = Family::<[(&str, &str); 1], Gauge>::default();
        registry.register("skidway_kafka_buffered_bytes", "Memory held for Kafka's clients", gauges.clone());
        let pool = |name, limit| Pool::new(limit, gauges.get_or_create(&[("pool", name)]).clone());
        Self {
            requests: pool("requests", REQUEST_POOL_BYTES),
            records: pool("records", RECORD_POOL_BYTES),
            replies: pool("replies", REPLY_POOL_BYTES),
        }
    }
}

pub struct Pool {
    limit: usize,
    used: Gauge,
    freed: Notify,
    /// Requests that are half read could fill the pool and wait for each other. The holder of this goes on regardless.
    overdraft: Arc<Mutex<()>>,
}

impl Pool {
    pub fn new(limit: usize, used: Gauge) -> Arc<Self> {
        Arc::new(Self { limit, used, freed: Notify::new(), overdraft: Arc::default() })
    }

    pub fn is_full(&self) -> bool {
        self.used.get() >= self.limit as i64
    }

    pub fn is_nearly_empty(&self) -> bool {
        self.used.get() < self.limit as i64 / 4
    }

    pub async fn room(&self) {
        while self.is_full() {
            let freed = self.freed.notified();
            if self.is_full() {
                freed.await;
            }
        }
    }

    /// Takes bytes without waiting.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { pool: Arc::clone(self), bytes: 0, overdraft: None };
        charge.set(bytes);
        charge
    }
}

/// Bytes of a pool, given back when this is dropped.
pub struct Charge {
    pool: Arc<Pool>,
    bytes: usize,
    overdraft: Option<OwnedMutexGuard<()>>,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Changes the amount without waiting.
    pub fn set(&mut self, bytes: usize) {
        self.pool.used.inc_by(bytes as i64 - self.bytes as i64);
        if bytes < std::mem::replace(&mut self.bytes, bytes) {
            self.pool.freed.notify_waiters();
        }
    }

    /// Lowers the amount, and lets another charge go beyond the pool.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.set(bytes);
        self.overdraft = None;
    }

    /// Whether others are likely to be waiting for this charge to be given back.
    pub fn is_in_the_way(&self) -> bool {
        self.pool.is_full() && (self.bytes > SMALL_BYTES || self.overdraft.is_some())
    }

    /// Raises the amount once the pool has room, or this charge has its turn to go beyond.
    pub async fn grow_to(&mut self, bytes: usize) {
        if self.overdraft.is_none() && self.pool.is_full() {
            tokio::select! {
                biased;
                () = self.pool.room() => {}
                turn = Arc::clone(&self.pool.overdraft).lock_owned() => self.overdraft = Some(turn),
            }
        }
        self.set(bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn of_those_that_fill_a_pool_one_goes_on_and_the_others_follow() {
        let used = Gauge::default();
        let pool = Pool::new(100, used.clone());
        let (mut first, mut second) = (pool.charge(50), pool.charge(50));
        assert!(pool.room().now_or_never().is_none());
        first.grow_to(80).await;
        first.grow_to(120).await;

        let mut waiting = Box::pin(second.grow_to(80));
        assert!((&mut waiting).now_or_never().is_none());
        drop(first);
        waiting.await;
        assert_eq!(used.get(), 80);
        drop(second);
        assert_eq!(used.get(), 0);
    }
}
