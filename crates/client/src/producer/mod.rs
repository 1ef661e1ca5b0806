//! Writing to a topic.
//!
//! `send` copies a record into its partition's open batch in the `accumulator`, and that is all that is done for each
//! record. One task, the `driver`, does the rest for each batch. It has a `lane` for each partition, which takes
//! batches as there is room for them, and sends them over the `streams`, one to each broker. What may be sent, what
//! must be sent again and what has failed is decided by the lane's `sequencer`, which has no I/O and no clock.

mod accumulator;
mod builder;
mod clock;
mod delivery;
mod driver;
mod lane;
mod ledger;
mod record;
mod sequencer;
mod streams;

use std::fmt;
use std::sync::Arc;

use accumulator::Accumulator;
pub use builder::{Acks, ProducerBuilder};
pub use delivery::{Ack, Delivery};
pub use ledger::ProducerStats;
pub use record::Record;

use crate::routing::TopicWatch;
use crate::{ErrorCode, Result};

/// Writes records to one topic, in batches, in order within each partition, and by default exactly once.
///
/// Clones are cheap, and share their batches. When the last is dropped, what it had accepted is still delivered for as
/// long as the runtime runs; [`close`](Self::close) waits for that.
#[derive(Clone)]
pub struct Producer(Arc<Handle>);

struct Handle {
    accumulator: Arc<Accumulator>,
    watch: TopicWatch,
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
        loop {
            if let Some(delivery) = self.try_send(record)? {
                return Ok(delivery);
            }
            self.0.accumulator.room().await;
        }
    }

    /// Like [`send`](Self::send), but returns `None`, without taking the record, if the buffer is full.
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Option<Delivery>> {
        self.0.accumulator.append(&record).inspect_err(|error| {
            // The topic may have been given a higher limit, or more partitions, since the routes were read.
            if matches!(error.code, ErrorCode::TooLarge | ErrorCode::UnknownPartition) {
                self.0.watch.nudge();
            }
        })
    }

    /// Like [`send`](Self::send), for a thread outside the runtime, which it blocks while the buffer is full.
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
