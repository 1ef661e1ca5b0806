//! Consumer groups, and how far behind they are.

use std::cmp::Reverse;

use serde_json::{Value, json};
use skidway_model::Result;
use skidway_proto::v1;

use super::{Call, each, exact, word};

const GROUPS: usize = 50;
const PARTITIONS: usize = 50;
const MEMBERS: usize = 100;
const TOPICS: usize = 5;
/// A member chooses its own names, and Kafka's protocol lets them be 32 KiB long.
const NAME_BYTES: usize = 256;

pub async fn list(call: Call) -> Result<Value> {
    let mut groups = call.operations.survey_groups().await?.groups;
    let is_found = call.query.search();
    groups.retain(|group| is_found(&group.name));
    let (shown, page) = call.query.page(&groups, GROUPS)?;
    Ok(json!({"groups": each(shown, summary), "page": page}))
}

/// With `by_lag`, the partitions that are furthest behind come first.
pub async fn one(call: Call) -> Result<Value> {
    let mut group = call.operations.survey_group(call.query.required("name")?.to_owned()).await?;
    if call.query.text("by_lag").is_some() {
        group.partitions.sort_by_key(|it| Reverse(it.lag_records));
    }
    let (shown, page) = call.query.page(&group.partitions, PARTITIONS)?;
    let members = each(
        group.members.iter().take(MEMBERS),
        |it| json!({"id": short(&it.id), "client": short(&it.client_name), "address": it.address, "partitions": it.partitions.len()}),
    );
    let partitions = each(shown, |it| {
        json!({
            "topic": it.topic,
            "partition": it.partition,
            "member": short(&it.member_id),
            "committed_offset": exact(it.committed_offset),
            "end_offset": exact(it.high_watermark),
            "lag": exact(it.lag_records),
            "lag_ms": it.lag_ms,
            "missed": exact(it.missed_records),
        })
    });
    Ok(json!({
        "group": summary(&group.group.clone().unwrap_or_default()),
        "coordinator": group.coordinator,
        "members": members,
        "partitions": partitions,
        "page": page,
    }))
}

fn summary(it: &v1::GroupSummary) -> Value {
    json!({
        "name": it.name,
        "state": word(it.state().as_str_name(), "GROUP_STATE_"),
        "protocol": word(it.protocol().as_str_name(), "GROUP_PROTOCOL_"),
        "members": it.members,
        "topics": it.topics.iter().take(TOPICS).collect::<Vec<_>>(),
        "topic_count": it.topics.len(),
        "lag": exact(it.lag_records),
        "lag_ms": it.lag_ms,
    })
}

fn short(name: &str) -> String {
    let start = &name[..name.floor_char_boundary(NAME_BYTES)];
    format!("{start}{}", if start.len() < name.len() { "…" } else { "" })
}
