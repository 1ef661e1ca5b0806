//! Writing to a topic.
//!
//! `send` copies a record into its partition's open batch in the `accumulator`, and that is all that is done for each
//! record. One task, the `driver`, does the rest for each batch. It has a `lane` for each partition, which takes
//! batches as there is room for them, and sends them over the `streams`, one to each broker. What may be sent, what
//! must be sent again and what has failed is decided by the lane's `sequencer`, which has no I/O and no clock.

mod accumulator;
mod builder;
mod clock;
mod compression;
mod delivery;
mod driver;
mod lane;
mod ledger;
mod record;
mod sequencer;
mod streams;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use accumulator::Accumulator;
pub use builder::{Acks, ProducerBuilder};
pub use compression::Compression;
pub use delivery::{Ack, Delivery};
pub use ledger::ProducerStats;
pub use record::Record;
use tokio::time::Instant;

use crate::{Client, Error, ErrorCode, Result};

/// How long a record's refusal may be held up by checking that the routes that it rests on still hold.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(1);

/// Writes records to one topic, in batches, in order within each partition, and by default exactly once.
///
/// Clones are cheap, and share their batches. When the last is dropped, what it had accepted is still delivered for as
/// long as the runtime runs; [`close`](Self::close) waits for that.
#[derive(Clone)]
pub struct Producer(Arc<Handle>);

struct Handle {
    accumulator: Arc<Accumulator>,
    client: Client,
}

impl Handle {
    /// Whether the topic may since have been given a higher limit, or more partitions, that would mend this refusal.
    fn depends_on_routes(&self, error: &Error) -> bool {
        matches!(error.code, ErrorCode::TooLarge | ErrorCode::UnknownPartition) && self.accumulator.is_taking_records()
    }

    async fn refresh_routes(&self) {
        let topic = self.accumulator.routes().name.clone();
        if let Ok(routes) = self.client.routes(Instant::now() + RECHECK_TIMEOUT, &topic, false).await {
            self.accumulator.set_routes(Arc::new(routes));
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.accumulator.close();
    }
}

impl Producer {
    /// Copies a record into a batch, first waiting for room if the buffer is full.
    ///
    /// The record is on its way when this returns. Await the [`Delivery`] for its offset, or drop it and let
    /// [`flush`](Self::flush) report any failure. An error here means that the record was not taken: it is too large,
    /// names no partition of the topic, or the producer has stopped. If the future is dropped before it completes,
    /// the record was not taken either.
    pub async fn send(&self, record: Record<'_>) -> Result<Delivery> {
        // A loop of sends that always find room would otherwise keep the driver off its thread.
        tokio::task::coop::consume_budget().await;
        let accumulator = &self.0.accumulator;
        let mut routes_are_fresh = false;
        loop {
            match accumulator.append(&record) {
                Ok(Some(delivery)) => return Ok(delivery),
                Ok(None) => accumulator.room().await,
                Err(error) if !routes_are_fresh && self.0.depends_on_routes(&error) => {
                    // Boxed, so that every send does not carry the state of a call.
                    Box::pin(self.0.refresh_routes()).await;
                    routes_are_fresh = true;
                }
                Err(error) => {
                    accumulator.turned_down(&error);
                    return Err(error);
                }
            }
        }
    }

    /// Like [`send`](Self::send), but returns `None`, without taking the record, if the buffer is full. It goes by the
    /// topic's size limit and partitions as last heard, which is at most a few seconds ago.
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Option<Delivery>> {
        self.0.accumulator.append(&record).inspect_err(|error| self.0.accumulator.turned_down(error))
    }

    /// Like [`try_send`](Self::try_send), for a thread outside the runtime, which it blocks while the buffer is full.
    #[inline]
    pub fn blocking_send(&self, record: Record<'_>) -> Result<Delivery> {
        loop {
            if let Some(delivery) = self.try_send(record)? {
                return Ok(delivery);
            }
            futures::executor::block_on(self.0.accumulator.room());
        }
    }

    /// Waits until every record taken so far has been acknowledged or has failed, without lingering.
    ///
    /// Fails with the first delivery error since the last flush, if there was one.
    pub async fn flush(&self) -> Result<()> {
        self.0.accumulator.flush().await
    }

    /// Stops taking records, through clones too, and then does what [`flush`](Self::flush) does.
    pub async fn close(&self) -> Result<()> {
        self.0.accumulator.close();
        self.flush().await
    }

    /// What has become of the records taken so far.
    pub fn stats(&self) -> ProducerStats {
        self.0.accumulator.stats()
    }

    /// How many partitions the topic has, as last heard.
    pub fn partition_count(&self) -> u32 {
        self.0.accumulator.routes().partition_count()
    }

    /// The topic's `max.message.bytes`, as last heard. A record must fit in it, uncompressed, along with about 70
    /// bytes of framing.
    pub fn max_message_bytes(&self) -> usize {
        self.0.accumulator.routes().max_message_bytes
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("topic", &self.0.accumulator.routes().name).finish_non_exhaustive()
    }
}
