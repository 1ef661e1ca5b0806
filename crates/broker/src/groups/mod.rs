//! Consumer groups. The rules are in `skidway-group`; this drives them, and stands in for the members.
//!
//! - `topic` creates the offsets topic, and finds a group's coordinator: the leader of the group's partition in it;
//! - `leadership` loads each such partition that this broker leads into a `shard`, and writes for it;
//! - `member` runs one `Subscribe` stream: it holds the place in the group, reads the partitions, and commits;
//! - `service` is the public gRPC service, `admin` the calls for operators, and `local` those for the Kafka listener;
//! - `consult` and `relay` take them to a coordinator on another broker;
//! - `lag` compares offsets with their partitions, for `admin` and `warnings`;
//! - `survey` does that every few seconds for `metrics`, with the `ages` of the unread records.

mod admin;
mod ages;
mod consult;
mod lag;
mod leadership;
mod local;
mod member;
mod metrics;
mod relay;
mod service;
mod shard;
mod survey;
mod topic;
mod warnings;

use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tonic::service::RoutesBuilder;

pub use admin::{delete, describe, list, seek};
pub use local::{classic, commit, committed, coordinator, delete_offsets, describe_here, list_here};
pub use metrics::register_metrics;
pub use service::group_service;
pub use warnings::retention_warnings;

use crate::node::Node;

#[derive(Default)]
pub struct Groups {
    shards: watch::Sender<shard::Shards>,
    /// Held while the offsets topic is asked for, so that a crowd of first users asks once.
    creating: Mutex<()>,
    streams: Arc<member::Streams>,
    metrics: metrics::Metrics,
}

pub fn start(node: &Arc<Node>) {
    node.spawn(leadership::supervise(Arc::clone(node)));
    node.spawn(survey::run(Arc::clone(node)));
}

pub fn add_cluster_routes(node: &Arc<Node>, routes: &mut RoutesBuilder) {
    routes.add_service(relay::service(node));
}
