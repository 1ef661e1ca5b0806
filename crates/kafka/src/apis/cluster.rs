//! What the cluster is and offers: ApiVersions, DescribeCluster, DescribeLogDirs, and what tools ask in passing.

use std::collections::{BTreeMap, HashSet};

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, DescribeAclsRequest, DescribeAclsResponse, DescribeClusterRequest,
    DescribeClusterResponse, DescribeLogDirsRequest, DescribeLogDirsResponse, ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::metadata::{Endpoints, broker_id};
use super::{Call, text};
use crate::connection::Close;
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
        DescribeClusterBroker::default().with_broker_id(broker_id(*id)).with_host(host.clone()).with_port(*port)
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
    let mut directory = call.operations.log_directory().await.map_err(|_| Close::Unavailable)?;
    let metadata = call.metadata()?;
    let asked: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
        let known = topics.iter().filter_map(|it| Some((*metadata.topic_ids.get(it.topic.as_str())?, &it.partitions)));
        known.flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, *index))).collect()
    });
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

/// A partition keeps the replicas that it was created with. `kafka-topics --describe` asks all the same.
pub(super) fn reassignments(_: &ListPartitionReassignmentsRequest) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default().with_error_message(None)
}

/// With no mechanism listed, a client says that the broker has none, and does not try again.
pub(super) fn refuse_login(call: &Call<'_>, _: &SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(call.code(Code::UnsupportedSaslMechanism))
}

/// Kafka's answer when it has no authorizer, which consoles know.
pub(super) fn refuse_acls(call: &Call<'_>, _: &DescribeAclsRequest) -> DescribeAclsResponse {
    let message = text("Skidway has no access control lists");
    DescribeAclsResponse::default().with_error_code(call.code(Code::SecurityDisabled)).with_error_message(Some(message))
}
