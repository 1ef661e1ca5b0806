//! `retention explain --format json`. What only a leader or a replica knows is null where it did not answer.

use serde_json::{Value, json};
use skidway_client::admin::retention::{
    CompactionState, Explanation, PartitionRetention, ReplicaRetention, RetentionBlock, SegmentFate, SegmentRetention,
    Tier,
};

use crate::commands::retention::words::{policy_json, rule_word};

pub fn to_json(explanation: &Explanation) -> Value {
    json!({
        "topic": explanation.topic,
        "id": explanation.topic_id,
        "policy": policy_json(explanation.policy.as_ref()),
        "partitions": Value::from_iter(explanation.partitions.iter().map(partition)),
    })
}

fn partition(partition: &PartitionRetention) -> Value {
    let answered = partition.error.is_empty();
    let compaction = |state: &CompactionState| {
        json!({
            "cleaned_offset": state.cleaned_offset,
            "dirty_ratio": state.dirty_ratio,
            "due_at_ms": state.due_time,
            "tombstone_due_at_ms": state.tombstone_due_time,
            "tombstones_wait": state.tombstones_wait,
        })
    };
    json!({
        "partition": partition.partition,
        "leader": partition.leader,
        "error": (!answered).then_some(&partition.error),
        "now_ms": answered.then_some(partition.leader_time),
        "start_offset": answered.then_some(partition.start_offset),
        "high_watermark": answered.then_some(partition.high_watermark),
        "gone_everywhere_offset": partition.gone_everywhere_offset,
        "oldest_record_age_ms": partition.oldest_record_age_ms,
        "ceiling_overdue": partition.ceiling_overdue,
        "erasure_overdue": partition.erasure_overdue,
        "compaction": partition.compaction.as_ref().map(compaction),
        "segments": answered.then(|| Value::from_iter(partition.segments.iter().map(segment))),
        "replicas": Value::from_iter(partition.replicas.iter().map(replica)),
    })
}

fn segment(segment: &SegmentRetention) -> Value {
    let tier = match segment.tier() {
        Tier::Local => Some("local"),
        Tier::Remote => Some("remote"),
        Tier::Both => Some("both"),
        Tier::Unspecified => None,
    };
    json!({
        "base_offset": segment.base_offset,
        "end_offset": segment.end_offset,
        "count": segment.count,
        "records": segment.records,
        "size_bytes": segment.size_bytes,
        "first_append_at_ms": segment.first_append_time,
        "last_append_at_ms": segment.last_append_time,
        "newest_timestamp": segment.retention_time,
        "tier": tier,
        "fate": segment.fate.map(fate),
        "local_fate": segment.local_fate.map(fate),
    })
}

fn fate(fate: SegmentFate) -> Value {
    let block = match fate.block() {
        RetentionBlock::Unspecified => None,
        RetentionBlock::Hold => Some("hold"),
        RetentionBlock::Minimum => Some("minimum"),
        RetentionBlock::EarlierSegment => Some("earlier_segment"),
        RetentionBlock::Uncommitted => Some("uncommitted"),
        RetentionBlock::Upload => Some("upload"),
    };
    json!({
        "rule": rule_word(fate.rule()),
        "due_at_ms": fate.due_time,
        "blocked_by": block,
        "goes_at_ms": fate.removal_time,
    })
}

fn replica(replica: &ReplicaRetention) -> Value {
    json!({
        "broker": replica.broker,
        "answered": replica.answered,
        "in_sync": replica.in_sync,
        "behind": replica.behind,
        "stored_from_offset": replica.answered.then_some(replica.stored_from_offset),
        "disk_bytes": replica.answered.then_some(replica.disk_bytes),
        "pending_orders": replica.pending_orders,
        "ceiling_overdue": replica.ceiling_overdue,
        "erasure_overdue": replica.erasure_overdue,
        "failure": Some(&replica.failure).filter(|failure| !failure.is_empty()),
    })
}
