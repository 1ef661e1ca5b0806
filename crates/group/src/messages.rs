//! What passes between a coordinator and the brokers that hold its members' streams.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use skidway_model::{BrokerEpoch, Error, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Result};

use crate::classic;
use crate::limits::MAX_METADATA_BYTES;

/// Names one stream or one call, so that outputs find their way back. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// One run of the broker that holds a member's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Host {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
}

/// What stays the same for as long as a member lives. It is stored too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub host: Host,
    pub client_name: String,
    pub address: String,
    pub topics: BTreeSet<String>,
}

/// Opens a stream for a member, new or known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub group: String,
    pub member: String,
    /// Rises with each of the member's streams, so that a late one cannot displace its successor.
    pub attempt: u64,
    pub profile: Profile,
    /// What the member was granted and has not released. Anything else that it owned is free.
    pub held: BTreeSet<PartitionId>,
    /// A member whose client has given it up for this one.
    pub replaces: Option<String>,
}

/// What follows an [`Attachment`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Ping,
    Commit(Vec<(PartitionId, Position)>),
    Release(Vec<PartitionId>),
    Leave,
}

/// What a member's broker is told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// The first on a stream also accepts the attachment. `pending` more are to come.
    Granted { grants: Vec<Grant>, pending: usize },
    /// These are to be released.
    Revoked(Vec<PartitionId>),
    /// The oldest unanswered commit is durable.
    Committed,
    /// Answers the oldest unanswered ping.
    Pong,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub id: PartitionId,
    pub topic: String,
    pub committed: Option<Position>,
}

/// What a coordinator has for the holder of a ticket.
#[derive(Debug)]
pub enum Output {
    Notice(Notice),
    /// The oldest unanswered commit on the stream was refused.
    Refused(Error),
    /// The call is done, or the stream is over.
    Finished(Result<()>),
    Classic(classic::Reply),
}

/// A group's place in a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The next offset to read.
    pub offset: Offset,
    /// The leader epoch of the record before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_epoch: Option<LeaderEpoch>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub metadata: String,
}

/// A [`Position`] in a partition that is named as users name it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupOffset {
    pub topic: String,
    pub partition: u32,
    pub offset: Offset,
    pub last_epoch: Option<LeaderEpoch>,
    pub metadata: String,
}

impl GroupOffset {
    pub fn new(topic: &str, partition: u32, Position { offset, last_epoch, metadata }: Position) -> Self {
        Self { topic: topic.to_owned(), partition, offset, last_epoch, metadata }
    }

    pub fn position(&self) -> Position {
        Position { offset: self.offset, last_epoch: self.last_epoch, metadata: self.metadata.clone() }
    }

    /// Checks what can be checked without knowing the topic.
    pub fn check(&self) -> Result<()> {
        let fault = if self.metadata.len() > MAX_METADATA_BYTES {
            format!("has {} bytes of metadata, and the limit is {MAX_METADATA_BYTES}", self.metadata.len())
        } else if i64::try_from(self.offset.0).is_err() {
            format!("is {}, and must be below 2^63", self.offset)
        } else {
            return skidway_model::check_topic_name(&self.topic);
        };
        let message = format!("the offset for {:?}/{} {fault}; nothing was committed", self.topic, self.partition);
        Err(Error::new(ErrorCode::InvalidRequest, message))
    }
}
