//! Tiered storage.

use std::sync::Arc;

use prometheus_client::registry::Registry;
use skidway_model::retention::Span;
use skidway_model::{Error, ErrorCode, Offset, Result, Timestamp};
use skidway_proto::v1;
use skidway_storage::{Frames, TimeMatch};
use tonic::service::RoutesBuilder;

use crate::node::Node;
use crate::partition::Partition;

#[derive(Default)]
pub struct Tiering {}

pub fn start(_: &Arc<Node>) {}

pub fn add_cluster_routes(_: &Arc<Node>, _: &mut RoutesBuilder) {}

pub fn register_metrics(_: &Arc<Node>, _: &mut Registry) {}

/// Fails unless every broker sees the same store at `url`.
pub async fn check_store(_: &Node, _url: &str) -> Result<()> {
    Err(Error::new(ErrorCode::InvalidSetting, "this broker does not serve tiering"))
}

/// The segments that a partition led here has in the object store, oldest first.
pub async fn spans(_: &Node, _: &Arc<Partition>) -> Result<Vec<Span>> {
    Ok(Vec::new())
}

/// What is wrong with this broker's uploads and its store.
pub fn findings(_: &Node) -> Vec<v1::Finding> {
    Vec::new()
}

/// Whole frames from the one that holds `from`. None at all if a change has overtaken the read: plan it again.
pub async fn read(_: &Node, _: &Arc<Partition>, _from: Offset, _max_bytes: usize) -> Result<Frames> {
    Err(Error::new(ErrorCode::RemoteUnavailable, "this broker does not serve tiering"))
}

/// The first record in the object store, from `from` on, whose timestamp is at least `target`.
pub async fn find_time(_: &Node, _: &Arc<Partition>, _target: Timestamp, _from: Offset) -> Result<Option<TimeMatch>> {
    Err(Error::new(ErrorCode::RemoteUnavailable, "this broker does not serve tiering"))
}
