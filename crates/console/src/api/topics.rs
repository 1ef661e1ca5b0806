//! The list of topics, and one topic's partitions and settings.

use serde_json::{Value, json};
use skidway_access::{Action, Resource};
use skidway_model::Result;
use skidway_model::settings::DEFINITIONS;
use skidway_proto::v1;

use super::overview::{by_kind, condition};
use super::{Call, each, exact, word};

const TOPICS: usize = 50;
pub const PARTITIONS: usize = 16;

/// The topics that `search` finds, or the one that has the `name`.
pub async fn list(call: Call) -> Result<Value> {
    let Call { operations, query, .. } = &call;
    let metadata = operations.metadata()?;
    let names: Vec<String> = match query.text("name") {
        Some(name) => vec![name.to_owned()],
        None => {
            let is_found = query.search();
            let found = metadata.topic_ids.keys().filter(|name| is_found(name.as_str()));
            found.filter(|name| operations.sees(Resource::Topic(name))).cloned().collect()
        }
    };
    let (names, page) = query.page(&names, TOPICS)?;
    let mut report = v1::ReportRetentionResponse::default();
    if !names.is_empty() {
        let request = v1::ReportRetentionRequest { topics: names.to_vec(), ..Default::default() };
        report = operations.report_retention(request).await?;
    }
    let topics = each(&report.topics, |it| {
        let states = metadata.topic_named(&it.topic).into_iter().flat_map(|topic| &topic.partitions);
        let worst_case = it.disk_worst_case.unwrap_or_default();
        json!({
            "name": it.topic,
            "partitions": it.partitions,
            "replicas": it.replicas,
            "internal": it.internal,
            "condition": condition(states),
            "policy": policy(it.policy),
            "oldest_ms": it.longest_window_ms,
            "write_bytes_per_second": it.write_bytes_per_second,
            "disk_bytes": it.disk_bytes,
            "remote_bytes": it.remote_bytes,
            "worst_case_bytes": worst_case.bytes,
            "unbounded": word(worst_case.unbounded().as_str_name(), "UNBOUNDED_"),
            "warnings": by_kind(report.warnings.iter().filter(|warning| warning.topic == it.topic)),
        })
    });
    Ok(json!({"topics": topics, "page": page}))
}

pub fn policy(policy: Option<v1::RetentionPolicy>) -> Value {
    let it = policy.unwrap_or_default();
    json!({
        "retention_ms": it.retention_ms,
        "retention_bytes": it.retention_bytes,
        "local_retention_ms": it.local_retention_ms,
        "local_retention_bytes": it.local_retention_bytes,
        "min_ms": it.min_ms,
        "max_ms": it.max_ms.filter(|_| !it.ceiling_suspended),
        "hold": it.hold,
        "compacted": it.compacted,
        "tiered": it.tiered,
    })
}

/// With `amiss`, only the partitions that lack a leader or a replica are listed.
pub async fn one(call: Call) -> Result<Value> {
    let Call { operations, query, .. } = &call;
    let topic = operations.describe_topic(query.required("name")?.to_owned()).await?;
    let is_amiss = |it: &v1::PartitionDescription| {
        it.leader.is_none() || it.replicas.iter().any(|node| !it.isr.contains(node) && !it.adding.contains(node))
    };
    let lists_all = query.text("amiss").is_none();
    let listed: Vec<_> = topic.partitions.iter().filter(|it| lists_all || is_amiss(it)).collect();
    let (shown, page) = query.page(&listed, PARTITIONS)?;
    Ok(json!({
        "id": topic.id,
        "total": topic.partitions.len(),
        "amiss": topic.partitions.iter().filter(|it| is_amiss(it)).count(),
        "may_read": operations.can(Action::Read, Resource::Topic(&topic.name)),
        "may_audit": operations.sees(Resource::Cluster) || operations.can(Action::Admin, Resource::Topic(&topic.name)),
        "settings": each(&topic.settings, setting),
        "partitions": each(shown.iter().copied(), partition),
        "page": page,
    }))
}

fn setting(setting: &v1::Setting) -> Value {
    let definition = DEFINITIONS.iter().find(|it| it.topic_name() == Some(setting.name.as_str()));
    json!({
        "name": setting.name,
        "value": setting.value,
        "source": word(setting.source().as_str_name(), "SETTING_SOURCE_"),
        "meaning": definition.map(|it| it.doc),
    })
}

fn partition(it: &v1::PartitionDescription) -> Value {
    let log_of = |broker: u32| it.logs.iter().find(|log| log.broker == broker);
    let leaders_end = it.leader.and_then(log_of).map(|log| log.end_offset);
    let replicas = each(it.replicas.iter().copied(), |broker| {
        let log = log_of(broker);
        json!({
            "broker": broker,
            "in_sync": it.isr.contains(&broker),
            "adding": it.adding.contains(&broker),
            "lag": exact(leaders_end.zip(log).map(|(end, log)| end.saturating_sub(log.end_offset))),
            "fault": log.map(|log| &log.fault).filter(|fault| !fault.is_empty()),
        })
    });
    json!({
        "partition": it.partition,
        "leader": it.leader,
        "leader_epoch": it.leader_epoch,
        "min_isr": it.min_insync_replicas,
        "replicas": replicas,
        "start_offset": exact(it.start_offset),
        "end_offset": exact(it.high_watermark),
        "size_bytes": it.size_bytes,
        "oldest_ms": it.oldest_record_age_ms,
    })
}
