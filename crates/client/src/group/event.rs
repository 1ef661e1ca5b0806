//! What a group consumer hands out.

use std::fmt;
use std::sync::Arc;

use skidway_proto::v1;

use crate::{Error, GroupOffset, StoredRecord};

/// One step of a member.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupEvent {
    /// The next record of one of its partitions.
    Record(StoredRecord),
    /// It has gained these partitions, whose records begin at these offsets.
    Assigned(Vec<GroupOffset>),
    /// These partitions go to another member at the next call of `next`. Until then they can be committed.
    Revoked(Vec<TopicPartition>),
    /// These partitions are gone already, because the member stalled or its stream broke. What was not committed will
    /// be delivered again, to whichever member gets them.
    Lost(Vec<TopicPartition>),
    /// Records were deleted before the group got to them.
    Gap(GroupGap),
    /// The group's offset is not in the log.
    Rewind(GroupRewind),
}

/// One partition. It is displayed as `orders/3`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number.
    pub partition: u32,
}

impl TopicPartition {
    /// That partition of that topic.
    pub fn new(topic: impl Into<Arc<str>>, partition: u32) -> Self {
        Self { topic: topic.into(), partition }
    }

    pub(super) fn from_wire(wire: v1::TopicPartition) -> Self {
        Self::new(wire.topic, wire.partition.unwrap_or_default())
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

/// Offsets that retention or a trim removed before the group read them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupGap {
    /// Their topic.
    pub topic: Arc<str>,
    /// Their partition.
    pub partition: u32,
    /// The first offset missed.
    pub from_offset: u64,
    /// The first offset that remains.
    pub to_offset: u64,
    /// Where the [policy](crate::GapPolicy) goes on; `None` if it is to fail.
    pub resume_offset: Option<u64>,
}

impl GroupGap {
    /// How many offsets were deleted unread.
    pub fn missed(&self) -> u64 {
        self.to_offset.saturating_sub(self.from_offset)
    }
}

/// A group's offset that its partition does not have: an unclean election discarded records that the group had read, or
/// the offset is past the end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupRewind {
    /// The topic.
    pub topic: Arc<str>,
    /// The partition.
    pub partition: u32,
    /// Where the group was.
    pub from_offset: u64,
    /// Where the [policy](crate::GapPolicy) goes on; `None` if it is to fail.
    pub resume_offset: Option<u64>,
    /// [`LogTruncated`](crate::ErrorCode::LogTruncated) or [`OffsetOutOfRange`](crate::ErrorCode::OffsetOutOfRange).
    pub cause: Error,
}
