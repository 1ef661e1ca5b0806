//! What the cluster is and offers: ApiVersions, DescribeCluster, DescribeLogDirs, and what tools ask in passing.

use std::collections::{BTreeMap, HashSet};

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, DescribeAclsRequest, DescribeAclsResponse, DescribeClusterRequest,
    DescribeClusterResponse, DescribeLogDirsRequest, DescribeLogDirsResponse, ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse, TopicName,
};
use skidway_broker::operations::{Action, Resource};
use skidway_model::metadata::{Metadata, PartitionState};
use skidway_model::{NodeId, TopicId};

use super::metadata::{Endpoints, broker_id, rack};
use super::{Call, text};
use crate::connection::Close;
use crate::errors::Failure;
use crate::wire::APIS;

const BROKER_ENDPOINTS: i8 = 1;

pub(super) fn api_versions(call: &Call<'_>, request: &ApiVersionsRequest) -> ApiVersionsResponse {
    let (software, version) = (&request.client_software_name, &request.client_software_version);
    tracing::debug!(peer = %call.session.peer.address, client = ?call.header.client_id, ?software, ?version, "a Kafka client");
    let offered = APIS.iter().map(|api| {
        let range = ApiVersion::default().with_min_version(*api.versions.start()).with_max_version(*api.versions.end());
        range.with_api_key(api.key as i16)
    });
    let code = if call.header.is_too_new { call.code(Code::UnsupportedVersion) } else { 0 };
    ApiVersionsResponse::default().with_error_code(code).with_api_keys(offered.collect())
}

pub(super) fn describe(call: &Call<'_>, request: &DescribeClusterRequest) -> Result<DescribeClusterResponse, Close> {
    let response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKER_ENDPOINTS {
        let message = text("Skidway's controllers do not speak Kafka's protocol; ask the brokers");
        return Ok(response.with_error_code(call.code(Code::MismatchedEndpointType)).with_error_message(Some(message)));
    }
    let metadata = call.metadata()?;
    let endpoints = Endpoints::of(call, &metadata);
    let brokers = endpoints.0.iter().map(|(id, (host, port))| {
        let broker = DescribeClusterBroker::default().with_broker_id(broker_id(*id)).with_rack(rack(&metadata, *id));
        broker.with_host(host.clone()).with_port(*port)
    });
    Ok(response
        .with_cluster_id(metadata.cluster.map(|id| text(id.to_string())).unwrap_or_default())
        .with_controller_id(endpoints.controller(call)?)
        .with_brokers(brokers.collect()))
}

pub(super) async fn log_directories(
    call: &Call<'_>,
    request: DescribeLogDirsRequest,
) -> Result<DescribeLogDirsResponse, Close> {
    let mut directory = match call.operations.log_directory().await {
        Ok(directory) => directory,
        // Before version 3 the code is left out, and clients take an empty reply for a denial.
        Err(error) => {
            return Ok(DescribeLogDirsResponse::default().with_error_code(call.code(Failure::of_cluster(error).code)));
        }
    };
    let metadata = call.metadata()?;
    let asked =
        request.topics.as_ref().map(|all| partition_set(&metadata, all.iter().map(|it| (&it.topic, &it.partitions))));
    directory.logs.sort_unstable();
    let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (id, size) in directory.logs {
        let (Some(topic), index) = (metadata.topics.get(&id.topic), id.index.cast_signed()) else { continue };
        if asked.as_ref().is_none_or(|asked| asked.contains(&(id.topic, index))) {
            let log = DescribeLogDirsPartition::default().with_partition_index(index);
            topics.entry(&topic.name).or_default().push(log.with_partition_size(size.cast_signed()));
        }
    }
    let topics = topics
        .into_iter()
        .map(|(name, logs)| DescribeLogDirsTopic::default().with_name(text(name).into()).with_partitions(logs));
    let (total, usable) = directory.space.map_or((-1, -1), |(total, free)| (total.cast_signed(), free.cast_signed()));
    let result = DescribeLogDirsResult::default()
        .with_log_dir(text(directory.path.display().to_string()))
        .with_topics(topics.collect())
        .with_total_bytes(total)
        .with_usable_bytes(usable);
    Ok(DescribeLogDirsResponse::default().with_results(vec![result]))
}

/// The moves that are ordered and not finished. `kafka-topics --describe` asks for them too.
pub(super) fn reassignments(
    call: &Call<'_>,
    request: &ListPartitionReassignmentsRequest,
) -> Result<ListPartitionReassignmentsResponse, Close> {
    let metadata = call.metadata()?;
    let allowed = call.operations.may(Action::Describe, Resource::Cluster).map_err(Failure::of_cluster);
    let (code, message) = call.verdict(&allowed);
    let mut response = ListPartitionReassignmentsResponse::default().with_error_code(code).with_error_message(message);
    let asked = request
        .topics
        .as_ref()
        .map(|topics| partition_set(&metadata, topics.iter().map(|topic| (&topic.name, &topic.partition_indexes))));
    for topic in metadata.topics.values().filter(|_| allowed.is_ok()) {
        let moving = (0..).zip(&topic.partitions).filter(|(index, state)| {
            state.moving.is_some() && asked.as_ref().is_none_or(|asked| asked.contains(&(topic.id, *index)))
        });
        let partitions: Vec<_> = moving.map(|(index, state)| reassignment(index, state)).collect();
        if !partitions.is_empty() {
            let listed = OngoingTopicReassignment::default().with_name(text(&topic.name).into());
            response.topics.push(listed.with_partitions(partitions));
        }
    }
    Ok(response)
}

/// Kafka counts every new replica in from the start, where a move here may still be waiting to add it.
fn reassignment(index: i32, state: &PartitionState) -> OngoingPartitionReassignment {
    let target = state.destination();
    let is_new = |node: &&NodeId| {
        !state.replicas.contains(node) || state.moving.as_ref().is_some_and(|moving| moving.adding.contains(node))
    };
    let removing = state.replicas.iter().filter(|node| !target.contains(node));
    OngoingPartitionReassignment::default()
        .with_partition_index(index)
        .with_replicas(target.iter().chain(removing.clone()).copied().map(broker_id).collect())
        .with_adding_replicas(target.iter().filter(is_new).copied().map(broker_id).collect())
        .with_removing_replicas(removing.copied().map(broker_id).collect())
}

/// The partitions that a request names, of the topics that exist.
fn partition_set<'a>(
    metadata: &Metadata,
    topics: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>,
) -> HashSet<(TopicId, i32)> {
    let known = topics.filter_map(|(name, indexes)| Some((*metadata.topic_ids.get(name.as_str())?, indexes)));
    known.flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, *index))).collect()
}

/// Kafka's answer when it has no authorizer, which consoles know.
pub(super) fn refuse_acls(call: &Call<'_>, _: &DescribeAclsRequest) -> DescribeAclsResponse {
    let message = text("Skidway's permissions are not offered as Kafka's ACLs; use `skidway acl`");
    DescribeAclsResponse::default().with_error_code(call.code(Code::SecurityDisabled)).with_error_message(Some(message))
}
