//! A consumer's options, and finding where it starts and stops.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Consumer;
use super::cursor::Cursor;
use super::feeds::Feeds;
use crate::offsets::DEFAULT_PROVISIONAL_WAIT;
use crate::retry::bounded;
use crate::{Client, PartitionOffsets, Result};

/// Where a consumer begins in a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the first record that the partition still holds.
    #[default]
    Beginning,
    /// After the last record that is committed when the consumer is built.
    End,
    /// At this offset. One that has been deleted gives a [`Gap`](crate::Gap), and one past the end an error.
    Offset(u64),
    /// This many offsets before the end, or at the beginning if there are fewer. In a compacted log, they can hold
    /// fewer records than that.
    BeforeEnd(u64),
    /// At the first record whose timestamp is this or later, in milliseconds since 1970, or at the end if there is none.
    Time(i64),
}

/// The options of a [`Consumer`], from [`Client::consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerBuilder {
    client: Client,
    topic: String,
    /// The partitions chosen, each with its own start if it has one.
    chosen: BTreeMap<u32, Option<Start>>,
    start: Start,
    stop_at_end: bool,
    provisional_wait: Duration,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: Client, topic: String) -> Self {
        Self {
            client,
            topic,
            chosen: BTreeMap::new(),
            start: Start::Beginning,
            stop_at_end: false,
            provisional_wait: DEFAULT_PROVISIONAL_WAIT,
        }
    }

    /// Adds to the partitions to read. If none is chosen, all are read, and, unless the consumer stops at the end, so
    /// are those that the topic gets later, from their beginning.
    pub fn partitions(mut self, partitions: impl IntoIterator<Item = u32>) -> Self {
        for partition in partitions {
            self.chosen.entry(partition).or_default();
        }
        self
    }

    /// Adds a partition to those to read, with a start of its own.
    pub fn partition_from(mut self, partition: u32, start: Start) -> Self {
        self.chosen.insert(partition, Some(start));
        self
    }

    /// Where to begin in each partition that has no start of its own. The default is [`Start::Beginning`].
    pub fn start(mut self, start: Start) -> Self {
        self.start = start;
        self
    }

    /// Whether to stop at the end that each partition has when the consumer is built. The default is false: it waits
    /// for new records for ever.
    pub fn stop_at_end(mut self, stop: bool) -> Self {
        self.stop_at_end = stop;
        self
    }

    /// How long to wait for a new leader to vouch for the end of its partition, before making do with a provisional
    /// one. It usually takes moments, but cannot while the partition is below `min.insync.replicas`. The default is 3
    /// seconds, and half the client's timeout applies if it is lower.
    pub fn provisional_wait(mut self, wait: Duration) -> Self {
        self.provisional_wait = bounded(wait);
        self
    }

    /// Looks the topic up, and fixes where to start and stop. The consumer reads this topic only: if that is deleted it
    /// fails, even if another takes the name.
    pub async fn build(self) -> Result<Consumer> {
        let deadline = Instant::now() + self.client.timeout;
        let routes = Arc::new(self.client.routes(deadline, &self.topic, false).await?);
        let partitions = routes.select(&Vec::from_iter(self.chosen.keys().copied()))?;

        // One question for each distinct time, and one for the other partitions whose offsets are needed.
        let mut questions: BTreeMap<Option<i64>, Vec<u32>> = BTreeMap::new();
        for &partition in &partitions {
            match self.start_of(partition) {
                Start::Beginning | Start::Offset(_) if !self.stop_at_end => {}
                Start::Time(time) => questions.entry(Some(time)).or_default().push(partition),
                _ => questions.entry(None).or_default().push(partition),
            }
        }
        let mut offsets = BTreeMap::new();
        for (time, partitions) in questions {
            let found = self.client.firm_offsets(deadline, &routes, partitions, time, self.provisional_wait);
            offsets.append(&mut found.await?);
        }

        let cursors = partitions.into_iter().map(|partition| {
            let offsets = offsets.get(&partition);
            let position = first_offset(self.start_of(partition), offsets);
            let epoch = self.client.epochs.get(&routes, partition);
            (partition, Cursor::new(partition, position, epoch, offsets.filter(|_| self.stop_at_end)))
        });
        let cursors = cursors.collect();
        let takes_new_partitions = self.chosen.is_empty() && !self.stop_at_end;
        Ok(Consumer::new(Feeds::new(self.client, routes, cursors, takes_new_partitions)))
    }

    fn start_of(&self, partition: u32) -> Start {
        self.chosen.get(&partition).copied().flatten().unwrap_or(self.start)
    }
}

/// `None` leaves it to the leader to say where the partition begins, so that retention cannot open a gap first.
fn first_offset(start: Start, offsets: Option<&PartitionOffsets>) -> Option<u64> {
    match start {
        Start::Beginning => None,
        Start::Offset(offset) => Some(offset),
        Start::End => offsets.map(|known| known.high_watermark),
        Start::BeforeEnd(count) => {
            offsets.map(|known| known.high_watermark.saturating_sub(count).max(known.start_offset))
        }
        Start::Time(_) => offsets.map(|known| known.time_match.map_or(known.high_watermark, |found| found.offset)),
    }
}
