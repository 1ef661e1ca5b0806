//! The gRPC services. They check and translate requests; the rules are in `requests` and below.

pub mod admin;
pub mod answers;
mod audit;
pub mod backlog;
mod changes;
pub mod consume;
pub mod crowding;
pub mod cursor;
pub mod describe;
pub mod elect;
mod erasure;
pub mod forward;
pub mod health;
pub mod inspection;
mod minimum;
mod moves;
pub mod orders;
mod pages;
pub mod plain;
pub mod produce;
mod quorum;
pub mod record;
mod retention;
pub mod routes;

use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::{Metadata, Topic};
use skidway_model::{Error, ErrorCode, Result};
use tonic::service::RoutesBuilder;
use tonic::{Response, Status};

use crate::node::Node;

pub use admin::admin_service;
pub use record::record_service;

/// The longest that a request may ask to wait.
pub const MAX_WAIT: Duration = Duration::from_secs(300);

/// How long a request waits for an election before it says that there is no leader.
pub const ELECTION_PATIENCE: Duration = Duration::from_secs(5);

pub type Answer<T> = std::result::Result<Response<T>, Status>;

pub fn add_cluster_routes(node: &Arc<Node>, routes: &mut RoutesBuilder) {
    routes.add_service(forward::forward_service(node));
    routes.add_service(inspection::inspection_service(node));
}

pub fn respond<T>(result: Result<T>) -> Answer<T> {
    result.map(Response::new).map_err(skidway_proto::to_status)
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidRequest, message)
}

/// An enum field, whose unknown values must not be taken for the default.
pub fn known<T: TryFrom<i32>>(field: &str, value: i32) -> Result<T> {
    T::try_from(value).map_err(|_| invalid(format!("{value} is not a value of `{field}` that this broker knows")))
}

pub fn wait_of(milliseconds: u32) -> Duration {
    Duration::from_millis(milliseconds.into()).min(MAX_WAIT)
}

/// The topic that a request names, with the id that it expects, if it gives one.
pub fn find_topic<'a>(metadata: &'a Metadata, name: &str, expected_id: &str) -> Result<&'a Arc<Topic>> {
    let topic = metadata.topic_named(name)?;
    if !expected_id.is_empty() && expected_id.parse() != Ok(topic.id) {
        let message = format!("topic {name} has been deleted and created again: its id is now {}", topic.id);
        return Err(Error::new(ErrorCode::UnknownTopic, message));
    }
    Ok(topic)
}
