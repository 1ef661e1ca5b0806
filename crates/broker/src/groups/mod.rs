//! Consumer groups.

use std::sync::Arc;

use prometheus_client::registry::Registry;
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::v1;
use tonic::service::RoutesBuilder;

use crate::node::Node;

#[derive(Default)]
pub struct Groups {}

pub fn start(_: &Arc<Node>) {}

pub fn add_cluster_routes(_: &Arc<Node>, _: &mut RoutesBuilder) {}

pub fn register_metrics(_: &Arc<Node>, _: &mut Registry) {}

pub fn add_client_routes(_: &Arc<Node>, _: &mut RoutesBuilder) {}

pub async fn list(_: &Arc<Node>, _: v1::ListGroupsRequest) -> Result<v1::ListGroupsResponse> {
    Err(unserved())
}

pub async fn describe(_: &Arc<Node>, _: v1::DescribeGroupRequest) -> Result<v1::DescribeGroupResponse> {
    Err(unserved())
}

pub async fn seek(_: &Arc<Node>, _: v1::SeekGroupRequest) -> Result<v1::SeekGroupResponse> {
    Err(unserved())
}

pub async fn delete(_: &Arc<Node>, _: v1::DeleteGroupRequest) -> Result<v1::DeleteGroupResponse> {
    Err(unserved())
}

fn unserved() -> Error {
    Error::new(ErrorCode::InvalidRequest, "this broker does not serve groups")
}
