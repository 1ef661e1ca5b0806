//! Reading a topic.
//!
//! A consumer has no task that reads for it: asking for the next record is what drives its `feeds`. Each message from
//! a broker moves its partition's `cursor` and becomes a `run`, which is decoded as the records are asked for. The
//! next message is taken only when the run is used up, so memory is bounded however slow the application is.

mod builder;
mod cursor;
mod event;
mod feeds;
mod run;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

pub use builder::{ConsumerBuilder, Start};
pub use event::{End, Event, Gap, StoredRecord};
use feeds::{Arrival, Feeds};
pub(crate) use run::Run;

use crate::{Error, Result};

/// Reads the committed records of one topic, in order within each partition, and each exactly once.
///
/// It follows leaders as they move, from its own positions. Those are not stored anywhere: to resume later, save
/// [`positions`](Self::positions) and give them to [`ConsumerBuilder::partition_from`].
pub struct Consumer {
    feeds: Feeds,
    run: Option<Run>,
    failure: Option<Error>,
}

impl Consumer {
    fn new(feeds: Feeds) -> Self {
        Self { feeds, run: None, failure: None }
    }

    /// Waits for the next event. `None` means that a consumer that stops at the end has got there in every partition.
    ///
    /// Nothing is lost if the future is dropped, so it can be used with `select!` and timeouts.
    ///
    /// # Errors
    ///
    /// A [retriable](Error::is_retriable) error means that a partition could not be read for the client's timeout.
    /// Call again to go on waiting, and reading the others. Any other error is final, and is returned from then on.
    /// Among those is [`LogTruncated`](crate::ErrorCode::LogTruncated): an unclean election replaced records that
    /// this consumer had read, from the error's [`offset`](Error::offset) on.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(record) = self.next_buffered()? {
                return Ok(Some(Event::Record(record)));
            }
            match self.feeds.next().await.inspect_err(|error| self.failure = Some(error.clone()))? {
                Arrival::Run(run) => self.run = Some(run),
                Arrival::Gap(gap) => return Ok(Some(Event::Gap(gap))),
                Arrival::Stalled(error) => return Err(error),
                Arrival::Finished => return Ok(None),
            }
        }
    }

    /// The next record, if it has already been received. `None` means that [`next`](Self::next) may have to wait, which
    /// makes it a good time to flush output.
    #[inline]
    pub fn next_buffered(&mut self) -> Result<Option<StoredRecord>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let Some(run) = &mut self.run else { return Ok(None) };
        let record = run.next();
        match &record {
            Ok(Some(_)) => {}
            Ok(None) => self.run = None,
            Err(error) => self.failure = Some(error.clone()),
        }
        record
    }

    /// For each partition, the offset from which to resume so as to get just what this consumer has not handed out.
    /// A partition that starts at its beginning is missing until its leader has answered.
    pub fn positions(&self) -> BTreeMap<u32, u64> {
        let received = self.feeds.cursors().filter_map(|(partition, cursor)| Some((partition, cursor.position?)));
        let mut positions: BTreeMap<u32, u64> = received.collect();
        positions.extend(self.run.as_ref().map(|run| (run.partition, run.offsets.start)));
        positions
    }

    /// Where it stops in each partition; empty unless it [stops at the end](ConsumerBuilder::stop_at_end).
    ///
    /// A provisional end becomes firm, and may move forward, if its leader can vouch for it before it is reached. So
    /// look at these once the consumer has finished.
    pub fn ends(&self) -> Vec<End> {
        self.feeds.cursors().filter_map(|(_, cursor)| cursor.end).collect()
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("topic", &self.feeds.topic()).finish_non_exhaustive()
    }
}
