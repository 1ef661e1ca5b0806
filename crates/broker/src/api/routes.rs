//! Telling clients where the leaders are, and creating a topic on first use where the cluster allows it.

use std::collections::BTreeSet;

use skidway_access::{Action, Resource};
use skidway_model::{Result, check_topic_name};
use skidway_proto::cluster::administer_request::Command;
use skidway_proto::v1;

use super::admin::administer_for;
use crate::access::Caller;
use crate::node::Node;

/// For a caller who may not create the topic, it stays missing.
pub async fn create_if_missing(node: &Node, name: &str, caller: &Caller) -> Result<()> {
    let metadata = node.metadata()?;
    if metadata.topic_ids.contains_key(name)
        || !metadata.cluster_settings().auto_create_topics
        || !caller.can(Action::Admin, Resource::Topic(name))
    {
        return Ok(());
    }
    check_topic_name(name)?;
    let request = v1::CreateTopicRequest { name: name.to_owned(), if_not_exists: true, ..Default::default() };
    administer_for(node, Command::CreateTopic(request), Some(caller.actor())).await.map(drop).map_err(|mut error| {
        // Whatever became of the topic, the records that were meant for it have not been written.
        error.outcome_unknown = false;
        error
    })
}

pub async fn routes(node: &Node, request: &v1::GetRoutesRequest, caller: &Caller) -> Result<v1::GetRoutesResponse> {
    let names: BTreeSet<_> = request.topics.iter().collect();
    for name in names.iter().filter(|_| request.for_writing) {
        create_if_missing(node, name, caller).await?;
    }
    let metadata = node.metadata()?;
    let topic_route = |name: &String| {
        let topic = metadata.topic_named(name)?;
        let partitions = topic.partitions.iter().map(|state| v1::PartitionRoute {
            leader: state.leader.map(|leader| leader.0),
            leader_epoch: state.leader_epoch.0,
        });
        Ok(v1::TopicRoute {
            name: topic.name.clone(),
            id: topic.id.to_string(),
            max_message_bytes: u32::try_from(metadata.topic_settings(topic).max_message_bytes).unwrap_or(u32::MAX),
            partitions: partitions.collect(),
        })
    };
    let brokers = metadata.brokers.values().map(|broker| v1::BrokerRoute {
        id: broker.id.0,
        address: broker.client_address.clone(),
        up: metadata.is_active(broker.id),
    });
    Ok(v1::GetRoutesResponse {
        cluster_id: node.membership()?.cluster.to_string(),
        broker_id: node.id.0,
        metadata_version: metadata.version.0,
        brokers: brokers.collect(),
        topics: names.into_iter().map(topic_route).collect::<Result<_>>()?,
    })
}
