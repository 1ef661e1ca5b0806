//! What a consumer hands out.

use std::sync::Arc;

use crate::{Bytes, Header};

/// One step through a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The partition's next record.
    Record(StoredRecord),
    /// Records were deleted before the consumer got to them. It carries on after them.
    Gap(Gap),
}

/// A committed record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// Its topic.
    pub topic: Arc<str>,
    /// Its partition.
    pub partition: u32,
    /// Its offset there. Offsets rise, but not always by one.
    pub offset: u64,
    /// The epoch of the leader that appended it.
    pub leader_epoch: u32,
    /// Milliseconds since 1970, or -1 if its producer gave it none.
    pub timestamp: i64,
    /// Its key. A null one differs from an empty one.
    pub key: Option<Bytes>,
    /// Its value; `None` for a tombstone. Keys and values share their batch's memory, so copy those that you keep long.
    pub value: Option<Bytes>,
    /// Its headers, in the order in which they were written.
    pub headers: Vec<Header>,
}

/// Offsets that retention or a trim removed before they were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// Their partition.
    pub partition: u32,
    /// The first offset missed.
    pub from_offset: u64,
    /// The first offset after those missed.
    pub to_offset: u64,
}

impl Gap {
    /// How many offsets were missed.
    pub fn missed(&self) -> u64 {
        self.to_offset - self.from_offset
    }
}

/// Where a consumer that [stops at the end](crate::ConsumerBuilder::stop_at_end) stops in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct End {
    /// Which partition.
    pub partition: u32,
    /// The offset after the last record to be read.
    pub offset: u64,
    /// The leader could not vouch that this is the end: more records may have been committed.
    pub provisional: bool,
}
