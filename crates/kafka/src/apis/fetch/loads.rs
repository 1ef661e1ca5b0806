//! Reads that go to the disk or the object store. Each runs as a task of its own, and outlives the fetch that began
//! it: that fetch can then be answered without it, and a later one picks its records up. For a consumer that is behind,
//! the next read is begun as its reply leaves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use skidway_model::{MetadataVersion, Offset, PartitionId, Result};
use skidway_proto::v1::RecordSet;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::size_of;
use crate::memory::Pool;

/// A read that takes longer no longer holds its fetch up, nor the memory that was set aside for it.
const PROMPT: Duration = Duration::from_millis(100);

/// Records that nobody has picked up by then are dropped: they may have expired or been erased since.
const FRESH: Duration = Duration::from_secs(1);

/// For one connection.
const MAX_LOADS: usize = 64;

type Key = (PartitionId, Offset);

#[derive(Default)]
pub struct Loads(Mutex<HashMap<Key, Load>>, Mutex<MetadataVersion>);

#[derive(Clone)]
pub(super) struct Load {
    pub prompt_until: Instant,
    pub max_bytes: usize,
    result: watch::Receiver<Option<Result<RecordSet>>>,
}

impl Load {
    /// `None` if the records are stale.
    pub async fn finished(mut self) -> Option<Result<RecordSet>> {
        self.result.wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl Loads {
    /// Lets a read go on in the background, unless there are too many. It ends when it is forgotten.
    pub(super) fn start(
        &self,
        key: Key,
        mut read: BoxFuture<'static, Result<RecordSet>>,
        max_bytes: usize,
        pool: &Arc<Pool>,
    ) -> Option<Load> {
        let mut loads = self.0.lock();
        if loads.len() >= MAX_LOADS {
            return None;
        }
        let (sender, result) = watch::channel(None);
        let (prompt_until, mut charge) = (Instant::now() + PROMPT, pool.charge(max_bytes));
        tokio::spawn(async move {
            let offer = async {
                let records = match timeout_at(prompt_until, &mut read).await {
                    Ok(records) => records,
                    Err(_) => {
                        charge.set(0);
                        let records = read.await;
                        // No room was kept for them. A later fetch reads them again.
                        if charge.pool().is_full() {
                            return;
                        }
                        records
                    }
                };
                charge.set(records.as_ref().map_or(0, |records| size_of(&records.batches)));
                sender.send_replace(Some(records));
                sleep(FRESH).await;
                sender.send_replace(None);
            };
            tokio::select! {
                () = offer => {}
                () = sender.closed() => {}
            }
        });
        let load = Load { prompt_until, max_bytes, result };
        loads.insert(key, load.clone());
        Some(load)
    }

    /// Reads that nobody has asked for must leave places for those of the partitions that have yet to be served.
    pub(super) fn has_spare_places(&self) -> bool {
        self.0.lock().len() < MAX_LOADS / 2
    }

    pub(super) fn get(&self, key: Key) -> Option<Load> {
        self.0.lock().get(&key).cloned()
    }

    pub(super) fn forget(&self, key: Key) {
        self.0.lock().remove(&key);
    }

    /// Forgets all reads if the metadata has changed, since that may have erased records or revoked a right.
    pub(super) fn hold_to(&self, version: MetadataVersion) {
        if std::mem::replace(&mut *self.1.lock(), version) != version {
            self.0.lock().clear();
        }
    }

    /// Forgets the reads that the client has moved on from, and those whose records are stale.
    pub(super) fn retain(&self, is_wanted: impl Fn(Key) -> bool) {
        self.0.lock().retain(|key, load| load.result.has_changed().is_ok() && is_wanted(*key));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use prometheus_client::metrics::gauge::Gauge;
    use skidway_model::TopicId;
    use tokio::sync::oneshot;

    use super::*;

    const KEY: Key = (PartitionId { topic: TopicId::from_u128(1), index: 0 }, Offset(0));

    #[tokio::test]
    async fn a_slow_read_frees_its_memory_and_its_records_wait_only_briefly() {
        let (loads, pool) = (Loads::default(), Pool::new(10, Gauge::default()));
        let (finish, finished) = oneshot::channel();
        let read = async { Ok(RecordSet { batches: vec![finished.await.unwrap()], ..Default::default() }) };
        loads.start(KEY, read.boxed(), 10, &pool).unwrap();
        assert!(pool.is_full());
        pool.room().await;

        finish.send(vec![0; 20].into()).unwrap();
        assert_eq!(size_of(&loads.get(KEY).unwrap().finished().await.unwrap().unwrap().batches), 20);
        assert!(pool.is_full());
        pool.room().await;
        assert!(loads.get(KEY).unwrap().finished().await.is_none());
        loads.retain(|_| true);
        assert!(loads.get(KEY).is_none());
    }

    #[tokio::test]
    async fn slow_reads_that_end_together_do_not_overrun_the_pool() {
        let (loads, pool) = (Loads::default(), Pool::new(10, Gauge::default()));
        let (finish, finished) = oneshot::channel();
        let load = loads.start(KEY, async { finished.await.unwrap() }.boxed(), 10, &pool).unwrap();
        pool.room().await;
        let _others = pool.charge(10);
        finish.send(Ok(RecordSet::default())).unwrap();
        assert!(load.finished().await.is_none());
    }

    #[tokio::test]
    async fn a_read_that_is_forgotten_ends() {
        let (loads, pool) = (Loads::default(), Pool::new(10, Gauge::default()));
        let (mut finish, finished) = oneshot::channel();
        loads.start(KEY, async { finished.await.unwrap() }.boxed(), 1, &pool).unwrap();
        loads.retain(|_| false);
        finish.closed().await;
        assert!(finish.send(Ok(RecordSet::default())).is_err());
    }
}
