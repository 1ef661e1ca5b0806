//! The vocabulary that every Skidway crate shares: ids, settings, errors and the cluster's metadata.
//!
//! Nothing here does I/O or reads a clock. This crate is internal: only what `skidway-client` re-exports is stable.

pub mod conflicts;
pub mod control;
mod error;
mod ids;
pub mod metadata;
pub mod retention;
pub mod settings;
pub mod sizing;
mod time;
mod topic_name;
pub mod versions;

pub use error::{Error, ErrorCode, Result};
pub use ids::{
    BrokerEpoch, ClusterId, DirectoryId, IncarnationId, LeaderEpoch, MetadataVersion, NodeId, Offset, OrderId,
    PartitionEpoch, PartitionId, TopicId,
};
pub use time::{Moment, Now, Timestamp};
pub use topic_name::{OFFSETS_TOPIC, check_topic_name};
