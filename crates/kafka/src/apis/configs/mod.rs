//! Settings, as Kafka's tools read and change them. What Kafka calls the brokers' defaults is the cluster's settings.

mod alter;
mod describe;
mod edit;

use kafka_protocol::ResponseError as Code;
use skidway_broker::operations::{self, Action};
use skidway_model::metadata::Metadata;
use skidway_model::settings::{Described, describe_cluster};

pub(super) use self::alter::{alter, replace};
pub(super) use self::describe::{describe, of_topic, source_code};
pub(super) use self::edit::Edit;
use super::Call;
use crate::errors::{Failure, Outcome};

/// What a request's settings belong to.
#[derive(Clone, Copy, PartialEq)]
enum Resource<'a> {
    Topic(&'a str),
    Cluster,
    ThisBroker,
}

impl<'a> Resource<'a> {
    fn parse(call: &Call<'_>, kind: i8, name: &'a str) -> Outcome<Self> {
        let own_id = call.operations.node_id();
        let refuse = |message: String| Err(Failure::new(Code::InvalidRequest, message));
        match kind {
            2 => Ok(Self::Topic(name)),
            4 if name.is_empty() => Ok(Self::Cluster),
            4 if name == own_id.to_string() => Ok(Self::ThisBroker),
            4 => refuse(format!("this is broker {own_id}; ask another broker about itself")),
            _ => refuse(format!("only topics and brokers have settings, not resources of type {kind}")),
        }
    }

    fn authorize(self, call: &Call<'_>, action: Action) -> Outcome<()> {
        match self {
            Self::Topic(name) => {
                call.operations.may(action, operations::Resource::Topic(name)).map_err(Failure::of_change)
            }
            _ => call.operations.may(action, operations::Resource::Cluster).map_err(Failure::of_cluster),
        }
    }

    /// All that is in force.
    fn settings(self, metadata: &Metadata) -> Outcome<Vec<Described>> {
        let Self::Topic(name) = self else {
            return Ok(describe_cluster(&metadata.overrides, &metadata.configured, metadata.is_cluster_of_one()));
        };
        let topic = metadata.topic_named(name).map_err(|error| {
            let failure = Failure::of_change(error);
            let is_misnamed = failure.code == Code::InvalidRequest;
            if is_misnamed { Failure { code: Code::InvalidTopicException, ..failure } } else { failure }
        })?;
        let replicas = topic.replica_count();
        Ok(of_topic(metadata, &topic.settings, replicas))
    }
}
