//! Replication between brokers: one stream from each follower to each leader, for all the partitions that they share.
//!
//! Each end runs in one task, with a half that sends and a half that receives. The sender asks the replicas for more
//! only once its last message is in the socket, so a slow peer holds up only its own stream and costs a bounded buffer.

mod follower;
mod leader;
mod socket;
mod wire;

pub use follower::start;
pub use leader::{FollowerStreams, serve};
