//! A group's place in a partition, and reading and storing those without being a member.

use std::sync::Arc;

use skidway_proto::v1;

use crate::routing::{Effect, Link};
use crate::{Client, Result, StoredRecord, TopicPartition};

/// A group's place in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupOffset {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number.
    pub partition: u32,
    /// The next offset to read, so one more than that of the last record handled.
    pub offset: u64,
    /// The leader epoch of the record before it, by which an unclean election is noticed.
    pub last_epoch: Option<u32>,
    /// Text that is kept with it.
    pub metadata: String,
}

impl GroupOffset {
    /// The place at which `offset` is read next. Prefer [`after`](Self::after), which knows the leader epoch too.
    pub fn new(topic: impl Into<Arc<str>>, partition: u32, offset: u64) -> Self {
        Self { topic: topic.into(), partition, offset, last_epoch: None, metadata: String::new() }
    }

    /// The place of a group that has handled this record, and those before it in its partition.
    pub fn after(record: &StoredRecord) -> Self {
        let place = Self::new(record.topic.clone(), record.partition, record.offset + 1);
        Self { last_epoch: Some(record.leader_epoch), ..place }
    }

    /// Keeps up to 4,096 bytes of text with the offset.
    #[must_use]
    pub fn with_metadata(self, metadata: impl Into<String>) -> Self {
        Self { metadata: metadata.into(), ..self }
    }

    pub(super) fn key(&self) -> TopicPartition {
        TopicPartition::new(self.topic.clone(), self.partition)
    }

    pub(super) fn from_wire(wire: v1::GroupOffset) -> Self {
        let (partition, offset) = (wire.partition(), wire.offset());
        Self { topic: wire.topic.into(), partition, offset, last_epoch: wire.last_epoch, metadata: wire.metadata }
    }

    pub(super) fn into_wire(self) -> v1::GroupOffset {
        let Self { topic, partition, offset, last_epoch, metadata } = self;
        v1::GroupOffset {
            topic: topic.to_string(),
            partition: Some(partition),
            offset: Some(offset),
            last_epoch,
            metadata,
        }
    }
}

impl Client {
    /// A group's committed offsets in `topics`, or in all if none is named. An unknown group has none.
    pub async fn committed_offsets(&self, group: &str, topics: &[&str]) -> Result<Vec<GroupOffset>> {
        let topics = topics.iter().map(|&topic| topic.to_owned()).collect();
        let request = &v1::GetCommittedOffsetsRequest { group: group.to_owned(), topics };
        let ask = |link: Arc<Link>| async move { link.groups().get_committed_offsets(request.clone()).await };
        Ok(self.call(Effect::None, ask).await?.offsets.into_iter().map(GroupOffset::from_wire).collect())
    }

    /// Stores offsets for a group that has no members, so that a [`Consumer`](crate::Consumer) that chooses its own
    /// partitions can resume. A member commits through its [`GroupConsumer`](crate::GroupConsumer).
    pub async fn commit_offsets(&self, group: &str, offsets: impl IntoIterator<Item = GroupOffset>) -> Result<()> {
        let offsets = offsets.into_iter().map(GroupOffset::into_wire).collect();
        let request = &v1::CommitOffsetsRequest { group: group.to_owned(), offsets };
        let store = |link: Arc<Link>| async move { link.groups().commit_offsets(request.clone()).await };
        self.call(Effect::Repeatable, store).await.map(drop)
    }
}
