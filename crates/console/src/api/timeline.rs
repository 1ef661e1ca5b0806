//! Some partitions' segments, with why and when each goes.

use serde_json::{Value, json};
use skidway_model::Result;
use skidway_proto::v1;

use super::topics::{PARTITIONS, policy};
use super::{Call, each, exact, word};

/// For each partition. More would be too narrow to tell apart, so neighbours are joined.
const SEGMENTS: u32 = 90;

pub async fn answer(call: Call) -> Result<Value> {
    let request = v1::ExplainRetentionRequest {
        topic: call.query.required("name")?.to_owned(),
        partitions: call.query.numbers("partitions", PARTITIONS)?,
        max_segments: SEGMENTS,
        ..Default::default()
    };
    let explanation = call.operations.explain_retention(request).await?;
    Ok(json!({"policy": policy(explanation.policy), "partitions": each(&explanation.partitions, partition)}))
}

fn partition(it: &v1::PartitionRetention) -> Value {
    json!({
        "partition": it.partition,
        "error": Some(&it.error).filter(|error| !error.is_empty()),
        "now": it.leader_time,
        "overdue": it.ceiling_overdue || it.erasure_overdue,
        "cleaned_offset": exact(it.compaction.map(|state| state.cleaned_offset)),
        "segments": each(&it.segments, segment),
    })
}

fn segment(it: &v1::SegmentRetention) -> Value {
    json!({
        "start_offset": exact(it.base_offset),
        "end_offset": exact(it.end_offset),
        "records": exact(it.records),
        "size_bytes": it.size_bytes,
        "count": it.count,
        "first_time": it.first_append_time,
        "last_time": it.last_append_time,
        "retention_time": it.retention_time,
        "tier": word(it.tier().as_str_name(), "TIER_"),
        "fate": fate(it.fate.unwrap_or_default()),
        "local_fate": it.local_fate.map(fate),
    })
}

fn fate(it: v1::SegmentFate) -> Value {
    json!({
        "rule": word(it.rule().as_str_name(), "RETENTION_RULE_"),
        "block": word(it.block().as_str_name(), "RETENTION_BLOCK_"),
        "time": it.removal_time,
    })
}
