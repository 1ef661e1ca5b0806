//! The cluster as a whole: its nodes, where the replicas are, what is wrong, the traffic and the disks.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skidway_access::{Action, Resource};
use skidway_model::metadata::{Metadata, PartitionState, Topic};
use skidway_model::{NodeId, Result};
use skidway_proto::v1;

use super::{Call, each, exact, word};

const MAPPED_TOPICS: usize = 12;
const MAPPED_PARTITIONS: usize = 24;
const FINDINGS_OF_A_KIND: usize = 5;

pub async fn cluster(call: Call) -> Result<Value> {
    let cluster = call.operations.describe_cluster().await?;
    let metadata = call.operations.metadata()?;
    let mut out_of_sync: BTreeMap<u32, u32> = BTreeMap::new();
    for node in metadata.partitions().flat_map(|(_, state)| state.lagging()) {
        *out_of_sync.entry(node.0).or_default() += 1;
    }
    let controller = |it: &v1::ControllerDescription, is_joining: bool| json!({"id": it.id, "address": it.address, "up": it.up, "joining": is_joining || it.catching_up, "leaving": it.leaving});
    let voters = cluster.controllers.iter().map(|it| controller(it, false));
    let joining = cluster.joining_controllers.iter().map(|it| controller(it, true));
    let brokers = each(&cluster.brokers, |it| {
        json!({
            "id": it.id,
            "address": it.address,
            "state": word(it.state().as_str_name(), "BROKER_STATE_"),
            "rack": it.rack,
            "leaving": it.leaving,
            "replicas": it.replicas,
            "leaders": it.leaders,
            "out_of_sync": out_of_sync.get(&it.id).unwrap_or(&0),
        })
    });
    Ok(json!({
        "id": cluster.cluster_id,
        "active_controller": cluster.active_controller,
        "controllers": Value::from_iter(voters.chain(joining)),
        "brokers": brokers,
        "topics": cluster.topics,
        "partitions": cluster.partitions,
        "condition": condition(metadata.partitions().map(|(_, state)| state)),
        "map": map(&metadata),
    }))
}

/// How many partitions are amiss, each under the worst that can be said of it.
pub fn condition<'a>(states: impl Iterator<Item = &'a PartitionState>) -> Value {
    let (mut offline, mut under_minimum, mut under_replicated) = (0u32, 0u32, 0u32);
    for state in states {
        if state.leader.is_none() {
            offline += 1;
        } else if !state.has_min_isr() {
            under_minimum += 1;
        } else if !state.is_whole() {
            under_replicated += 1;
        }
    }
    json!({"offline": offline, "under_minimum": under_minimum, "under_replicated": under_replicated})
}

/// The first partitions of some topics, by name. Those in trouble are chosen first.
fn map(metadata: &Metadata) -> Value {
    let mut topics: Vec<&Topic> = metadata.topics.values().map(|topic| &**topic).collect();
    topics.sort_by_cached_key(|topic| (topic.partitions.iter().all(PartitionState::is_whole), topic.name.clone()));
    topics.truncate(MAPPED_TOPICS);
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    each(topics, |topic| {
        let partitions = each(
            topic.partitions.iter().take(MAPPED_PARTITIONS),
            |state| json!({"leader": state.leader.map(|it| it.0), "replicas": ids(&state.replicas), "isr": ids(&state.isr)}),
        );
        json!({"name": topic.name, "total": topic.partitions.len(), "partitions": partitions})
    })
}

fn ids<'a>(nodes: impl IntoIterator<Item = &'a NodeId>) -> Vec<u32> {
    nodes.into_iter().map(|node| node.0).collect()
}

pub async fn health(call: Call) -> Result<Value> {
    let health = call.operations.check_health().await?;
    Ok(json!({"problems": by_kind(&health.problems), "warnings": by_kind(&health.warnings)}))
}

/// The first few findings of each kind, with the kinds in the order in which they come.
pub fn by_kind<'a>(findings: impl IntoIterator<Item = &'a v1::Finding>) -> Value {
    let mut kinds: Vec<Vec<&v1::Finding>> = Vec::new();
    for finding in findings {
        match kinds.iter_mut().find(|alike| alike[0].kind == finding.kind) {
            Some(alike) => alike.push(finding),
            None => kinds.push(vec![finding]),
        }
    }
    each(kinds, |alike| {
        let first = each(alike.iter().take(FINDINGS_OF_A_KIND), |it| json!({"message": it.message, "topic": it.topic}));
        json!({"kind": alike[0].kind, "count": alike.len(), "first": first})
    })
}

pub async fn traffic(call: Call) -> Result<Value> {
    let counters = call.operations.traffic().await?;
    Ok(each(counters, |(broker, it)| {
        json!({
            "broker": broker.0,
            "time": it.time,
            "produced_records": exact(it.produced_records),
            "produced_bytes": exact(it.produced_bytes),
            "consumed_bytes": exact(it.consumed_bytes),
        })
    }))
}

pub async fn disks(call: Call) -> Result<Value> {
    call.operations.may(Action::Describe, Resource::Cluster)?;
    let report = call.operations.report_retention(v1::ReportRetentionRequest::default()).await?;
    let brokers = each(&report.brokers, |it| {
        json!({
            "broker": it.broker,
            "used_bytes": it.answered.then_some(it.used_bytes),
            "capacity_bytes": it.capacity_bytes,
            "bounded_bytes": it.bounded_bytes,
            "unbounded_topics": it.unbounded_topics,
            "unbounded_count": it.unbounded_topic_count,
            "full_in_ms": it.full_in_ms,
        })
    });
    // Advice on one topic's settings is for that topic's page.
    let warnings = report.warnings.iter().filter(|it| it.kind == "over_capacity" || it.kind.starts_with("group"));
    Ok(json!({"brokers": brokers, "warnings": by_kind(warnings)}))
}
