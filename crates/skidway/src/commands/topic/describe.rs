//! How `topic describe` shows a topic. What is unknown is null in JSON, and a dash in the table.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use skidway_client::admin::{PartitionDescription, ReplicaLog, TopicDescription};

use crate::commands::output::{Format, ids, or_dash, size, span, table};
use crate::commands::settings::{Config, settings_table};
use crate::commands::terminal::warn;

#[derive(Serialize)]
struct Json<'a> {
    name: &'a str,
    id: &'a str,
    #[serde(flatten)]
    config: Config<'a>,
    partitions: Vec<Value>,
}

pub fn show(format: Format, topic: &TopicDescription) -> Result<()> {
    let header = ["PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "START", "END", "SIZE", "OLDEST", "STATE"];
    let partitions = table(header, topic.partitions.iter().map(row));
    let settings = settings_table(&topic.settings);
    format.show(&to_json(topic), format_args!("{} (id {})\n\n{partitions}\n\n{settings}", topic.name, topic.id))?;
    for partition in &topic.partitions {
        for log in partition.logs.iter().filter(|log| !log.fault.is_empty()) {
            warn(format_args!("{}/{} on broker {}: {}", topic.name, partition.partition, log.broker, log.fault));
        }
    }
    Ok(())
}

fn row(partition: &PartitionDescription) -> [String; 10] {
    let is_missed = |broker: &u32| !partition.isr.contains(broker) && !partition.adding.contains(broker);
    let state = if partition.leader.is_none() {
        "no-leader"
    } else if partition.isr.len() < partition.min_insync_replicas as usize {
        "under-min-isr"
    } else if partition.replicas.iter().any(is_missed) {
        "under-replicated"
    } else if partition.high_watermark.is_none() {
        "leader-silent"
    } else {
        "ok"
    };
    let moving = if partition.moving_to.is_empty() {
        String::new()
    } else {
        format!(", moving to {}", ids(&partition.moving_to))
    };
    [
        partition.partition.to_string(),
        or_dash(partition.leader),
        partition.leader_epoch.to_string(),
        ids(&partition.replicas),
        ids(&partition.isr),
        or_dash(partition.start_offset),
        or_dash(partition.high_watermark),
        or_dash(partition.size_bytes.map(size)),
        or_dash(partition.oldest_record_age_ms.map(Duration::from_millis).map(span)),
        format!("{state}{moving}"),
    ]
}

fn to_json(topic: &TopicDescription) -> Json<'_> {
    let partitions = topic.partitions.iter().map(partition_json).collect();
    Json { name: &topic.name, id: &topic.id, config: Config::of(&topic.settings), partitions }
}

fn partition_json(partition: &PartitionDescription) -> Value {
    json!({
        "partition": partition.partition,
        "leader": partition.leader,
        "leader_epoch": partition.leader_epoch,
        "replicas": partition.replicas,
        "moving_to": Some(&partition.moving_to).filter(|target| !target.is_empty()),
        "adding": partition.adding,
        "isr": partition.isr,
        "eligible": partition.eligible,
        "candidates": partition.candidates,
        "min_insync_replicas": partition.min_insync_replicas,
        "start_offset": partition.start_offset,
        "high_watermark": partition.high_watermark,
        "size_bytes": partition.size_bytes,
        "oldest_record_age_ms": partition.oldest_record_age_ms,
        "logs": Value::from_iter(partition.logs.iter().map(log_json)),
    })
}

fn log_json(log: &ReplicaLog) -> Value {
    json!({
        "broker": log.broker,
        "start_offset": log.start_offset,
        "end_offset": log.end_offset,
        "high_watermark": log.high_watermark,
        "size_bytes": log.size_bytes,
        "segments": log.segments,
        "oldest_record_age_ms": log.oldest_record_age_ms,
        "last_epoch": log.last_epoch,
        "fault": Some(&log.fault).filter(|fault| !fault.is_empty()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_without_a_leader_is_still_described() {
        let partition = PartitionDescription { leader_epoch: 4, replicas: vec![1, 2, 3], ..Default::default() };
        assert_eq!(row(&partition).join(" "), "0 - 4 1,2,3 - - - - - no-leader");
        let json = partition_json(&partition);
        for field in ["leader", "start_offset", "high_watermark", "size_bytes", "oldest_record_age_ms"] {
            assert_eq!(json.get(field), Some(&Value::Null), "{field}");
        }
    }
}
