//! Descriptions of topics and of the cluster: the metadata, together with what the running nodes say of themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use skidway_access::{Principal, Resource};
use skidway_model::metadata::{Broker, BrokerState, Metadata, PartitionState};
use skidway_model::settings::{describe_cluster, describe_topic};
use skidway_model::{Error, ErrorCode, NodeId, OFFSETS_TOPIC, PartitionId, Result, TopicId};
use skidway_proto::cluster::{
    DescribeLogsRequest, DescribeLogsResponse, DescribeQuorumRequest, DescribeQuorumResponse, DescribedLog,
    PartitionKey,
};
use skidway_proto::v1;
use skidway_replica::Replica;
use tokio::time::timeout;

use super::inspection::id_bytes;
use crate::clock;
use crate::node::Node;

/// A node that takes longer is described as silent.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// What each active broker said of its logs.
pub type Survey = Vec<(NodeId, Result<DescribeLogsResponse>)>;

pub fn topics(node: &Node, caller: &Principal) -> Result<v1::ListTopicsResponse> {
    let metadata = node.metadata()?;
    let seen = metadata.topic_ids.iter().filter(|(name, _)| caller.sees(Resource::Topic(name)));
    let topics = seen.filter_map(|(_, id)| metadata.topics.get(id)).map(|topic| v1::TopicSummary {
        internal: topic.name == OFFSETS_TOPIC,
        name: topic.name.clone(),
        id: topic.id.to_string(),
        partitions: topic.partitions.len() as u32,
        replicas: topic.replica_count(),
    });
    Ok(v1::ListTopicsResponse { topics: topics.collect() })
}

pub async fn topic(node: &Node, name: &str) -> Result<v1::DescribeTopicResponse> {
    let metadata = node.metadata()?;
    let topic = metadata.topic_named(name)?;
    let mut logs = logs_by_partition(survey(node, &metadata, Some(topic.id)).await);
    let replicas = topic.replica_count();
    let settings = describe_topic(&topic.settings, &metadata.overrides, &metadata.configured, replicas);
    let partitions = topic.partitions().map(|(id, state)| partition(id, state, logs.remove(&id).unwrap_or_default()));
    Ok(v1::DescribeTopicResponse {
        name: topic.name.clone(),
        id: topic.id.to_string(),
        settings: settings.into_iter().map(Into::into).collect(),
        partitions: partitions.collect(),
    })
}

fn partition(id: PartitionId, state: &PartitionState, logs: Vec<v1::ReplicaLog>) -> v1::PartitionDescription {
    let leader = state.leader.map(|leader| leader.0);
    let led = logs.iter().find(|log| Some(log.broker) == leader);
    v1::PartitionDescription {
        partition: id.index,
        leader,
        leader_epoch: state.leader_epoch.0,
        replicas: numbers(&state.replicas),
        moving_to: numbers(state.moving.iter().flat_map(|moving| &moving.target)),
        adding: numbers(state.moving.iter().flat_map(|moving| &moving.adding)),
        isr: numbers(&state.isr),
        eligible: numbers(&state.eligible),
        candidates: numbers(&state.candidates),
        min_insync_replicas: state.min_isr,
        start_offset: led.map(|log| log.start_offset),
        high_watermark: led.map(|log| log.high_watermark),
        size_bytes: led.map(|log| log.size_bytes),
        oldest_record_age_ms: led.and_then(|log| log.oldest_record_age_ms),
        logs,
    }
}

pub fn numbers<'a>(nodes: impl IntoIterator<Item = &'a NodeId>) -> Vec<u32> {
    nodes.into_iter().map(|node| node.0).collect()
}

/// This broker's copies of one topic, or else those of any topic that have a fault.
pub fn own_logs(node: &Node, topic: Option<TopicId>) -> Result<DescribeLogsResponse> {
    node.metadata()?;
    let partitions = node.all_partitions().into_iter();
    let logs = partitions.filter(|partition| topic.is_none_or(|id| partition.id.topic == id)).filter_map(|partition| {
        let log =
            partition.view(|replica| (topic.is_some() || replica.fault().is_some()).then(|| log(node, replica)))??;
        Some(DescribedLog { partition: Some(partition.id.into()), log: Some(log) })
    });
    Ok(DescribeLogsResponse { logs: logs.collect(), storage_full: node.wiring.usage.full_cause().unwrap_or_default() })
}

fn log(node: &Node, replica: &Replica) -> v1::ReplicaLog {
    let log = replica.log();
    let age = replica.oldest_append_time().map(|oldest| clock::now().wall.since(oldest));
    v1::ReplicaLog {
        broker: node.id.0,
        start_offset: replica.start_offset().0,
        end_offset: log.end_offset().0,
        high_watermark: replica.known_watermark().0,
        size_bytes: log.size_bytes(),
        segments: log.segments().count() as u32,
        oldest_record_age_ms: age.map(|age| age.as_millis() as u64),
        last_epoch: log.end().last_epoch.map(|epoch| epoch.0),
        fault: replica.fault().unwrap_or_default().to_owned(),
        missed_erasure: replica.is_outdated(),
    }
}

/// Asks every active broker for what [`own_logs`] gives.
pub async fn survey(node: &Node, metadata: &Metadata, topic: Option<TopicId>) -> Survey {
    let ask = async |broker: &Broker| {
        if broker.id == node.id {
            return own_logs(node, topic);
        }
        let link = node.peers.link(broker)?;
        let topic_id = topic.map(id_bytes).unwrap_or_default();
        let answer = timeout(PATIENCE, link.client().describe_logs(DescribeLogsRequest { topic_id })).await;
        let answer =
            answer.map_err(|_| Error::new(ErrorCode::Timeout, format!("broker {} does not answer", broker.id)));
        answer?.map(tonic::Response::into_inner).map_err(|status| link.error(&status))
    };
    let active: Vec<_> = metadata.brokers.values().filter(|broker| broker.state == BrokerState::Active).collect();
    let answers = join_all(active.iter().map(|broker| ask(broker)).collect::<Vec<_>>()).await;
    active.iter().map(|broker| broker.id).zip(answers).collect()
}

pub fn logs_by_partition(survey: Survey) -> BTreeMap<PartitionId, Vec<v1::ReplicaLog>> {
    let mut logs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for described in survey.into_iter().filter_map(|(_, answer)| answer.ok()).flat_map(|answer| answer.logs) {
        if let Ok(id) = PartitionKey::parse(described.partition.as_ref()) {
            logs.entry(id).or_default().extend(described.log);
        }
    }
    logs
}

/// Asks the active controller about the quorum, and catches up with its metadata.
pub async fn quorum(node: &Node) -> Result<DescribeQuorumResponse> {
    let sender = node.sender()?;
    let call = node.controller.call(PATIENCE, |mut controller| {
        let request = DescribeQuorumRequest { sender: Some(sender.clone()) };
        async move { controller.describe_quorum(request).await }
    });
    let quorum = call.await?;
    node.await_metadata(PATIENCE, |metadata| metadata.version.0 >= quorum.metadata_version).await;
    Ok(quorum)
}

pub async fn cluster(node: &Node) -> Result<v1::DescribeClusterResponse> {
    let quorum = quorum(node).await.ok();
    let metadata = node.metadata()?;
    let active_controller = quorum.as_ref().map(|quorum| quorum.active_controller);
    let ((controllers, joining_controllers), controllers_changing) = match quorum {
        Some(quorum) => ((quorum.controllers, quorum.joining), quorum.changing),
        None => (v1::ControllerDescription::all_in(&metadata), metadata.controller_change.is_some()),
    };
    let brokers = metadata.brokers.values().map(|broker| {
        let held = || metadata.partitions().map(|(_, state)| state).filter(|state| state.replicas.contains(&broker.id));
        let state = match broker.state {
            BrokerState::Active => v1::BrokerState::Up,
            BrokerState::Fenced => v1::BrokerState::Down,
            BrokerState::Stopping => v1::BrokerState::Stopped,
        };
        v1::BrokerDescription {
            id: broker.id.0,
            address: broker.client_address.clone(),
            state: state.into(),
            rack: broker.rack.clone().unwrap_or_default(),
            leaving: metadata.is_leaving(broker.id),
            epoch: broker.epoch.0,
            versions: Some((&broker.versions).into()),
            replicas: held().count() as u32,
            leaders: held().filter(|state| state.leader == Some(broker.id)).count() as u32,
        }
    });
    Ok(v1::DescribeClusterResponse {
        cluster_id: node.membership()?.cluster.to_string(),
        active_controller,
        controllers,
        joining_controllers,
        controllers_changing,
        format_level: metadata.format.0,
        protocol_version: metadata.protocol(),
        brokers: brokers.collect(),
        topics: metadata.topics.len() as u32,
        partitions: metadata.partitions().count() as u32,
        metadata_version: metadata.version.0,
    })
}

pub fn cluster_config(node: &Node) -> Result<v1::GetClusterConfigResponse> {
    let metadata = node.metadata()?;
    let settings = describe_cluster(&metadata.overrides, &metadata.configured, metadata.is_cluster_of_one());
    Ok(v1::GetClusterConfigResponse { settings: settings.into_iter().map(Into::into).collect() })
}
