//! How `group list` and `group describe` show groups. What is unknown is null in JSON, and a dash in a table.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use skidway_client::admin::groups::{
    GroupDescription, GroupMember, GroupPartition, GroupProtocol, GroupState, GroupSummary,
};

use crate::commands::output::{Format, counted, ids, or_dash, span, table};
use crate::commands::terminal::{escape, warn};

pub fn list(format: Format, groups: &[GroupSummary]) -> Result<()> {
    let row = |group: &GroupSummary| {
        [
            group.name.clone(),
            or_dash(state(group)),
            or_dash(protocol(group)),
            group.members.to_string(),
            or_dash(group.lag_records),
            lag_time(group.lag_ms),
            ids(&group.topics),
        ]
    };
    let text = table(["GROUP", "STATE", "PROTOCOL", "MEMBERS", "LAG", "LAG-TIME", "TOPICS"], groups.iter().map(row));
    format.show(&Value::from_iter(groups.iter().map(summary_json)), text)
}

pub fn show(format: Format, group: &GroupDescription) -> Result<()> {
    format.show(&to_json(group), to_text(group))?;
    for partition in &group.partitions {
        if let Some(missed) = partition.missed_records.filter(|missed| *missed > 0) {
            let (topic, index, missed) = (&partition.topic, partition.partition, counted(missed, "offset"));
            warn(format_args!("{topic}/{index}: the group has missed {missed}, deleted by retention or a trim"));
        }
    }
    Ok(())
}

fn state(group: &GroupSummary) -> Option<&'static str> {
    match group.state() {
        GroupState::Unspecified => None,
        GroupState::Empty => Some("empty"),
        GroupState::Stable => Some("stable"),
        GroupState::Rebalancing => Some("rebalancing"),
    }
}

fn protocol(group: &GroupSummary) -> Option<&'static str> {
    match group.protocol() {
        GroupProtocol::Unspecified => None,
        GroupProtocol::Grpc => Some("grpc"),
        GroupProtocol::Kafka => Some("kafka"),
    }
}

fn lag_time(milliseconds: Option<u64>) -> String {
    or_dash(milliseconds.map(Duration::from_millis).map(span))
}

fn present(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn to_text(group: &GroupDescription) -> String {
    let summary = group.group.clone().unwrap_or_default();
    let mut text = format!(
        "{} ({}, {}, coordinated by broker {})",
        escape(summary.name.as_bytes()),
        or_dash(state(&summary)),
        counted(summary.members, "member"),
        group.coordinator
    );
    let header = ["TOPIC", "PARTITION", "COMMITTED", "START", "END", "LAG", "LAG-TIME", "MEMBER"];
    text += &format!("\n\n{}", table(header, group.partitions.iter().map(partition_row)));
    if !group.members.is_empty() {
        let members = table(["MEMBER", "CLIENT", "ADDRESS", "PARTITIONS"], group.members.iter().map(member_row));
        text += &format!("\n\n{members}");
    }
    text
}

fn partition_row(partition: &GroupPartition) -> [String; 8] {
    [
        partition.topic.clone(),
        partition.partition.to_string(),
        or_dash(partition.committed_offset),
        or_dash(partition.start_offset),
        or_dash(partition.high_watermark),
        or_dash(partition.lag_records),
        lag_time(partition.lag_ms),
        or_dash(present(&partition.member_id)),
    ]
}

fn member_row(member: &GroupMember) -> [String; 4] {
    let mut topics: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for owned in &member.partitions {
        topics.entry(&owned.topic).or_default().push(owned.partition());
    }
    let owned =
        Vec::from_iter(topics.iter().map(|(topic, partitions)| format!("{topic}/{}", ids(partitions)))).join(" ");
    [member.id.as_str(), &member.client_name, &member.address, &owned].map(|cell| or_dash(present(cell)))
}

fn summary_json(group: &GroupSummary) -> Value {
    json!({
        "name": group.name,
        "state": state(group),
        "protocol": protocol(group),
        "member_count": group.members,
        "topics": group.topics,
        "lag_records": group.lag_records,
        "lag_ms": group.lag_ms,
    })
}

fn to_json(group: &GroupDescription) -> Value {
    let mut json = summary_json(&group.group.clone().unwrap_or_default());
    json["coordinator"] = group.coordinator.into();
    json["members"] = group.members.iter().map(member_json).collect();
    json["partitions"] = group.partitions.iter().map(partition_json).collect();
    json
}

fn member_json(member: &GroupMember) -> Value {
    let partitions = member.partitions.iter().map(|one| json!({"topic": one.topic, "partition": one.partition()}));
    json!({
        "id": member.id,
        "client_name": present(&member.client_name),
        "address": present(&member.address),
        "partitions": Value::from_iter(partitions),
    })
}

fn partition_json(partition: &GroupPartition) -> Value {
    json!({
        "topic": partition.topic,
        "partition": partition.partition,
        "member_id": present(&partition.member_id),
        "committed_offset": partition.committed_offset,
        "start_offset": partition.start_offset,
        "high_watermark": partition.high_watermark,
        "lag_records": partition.lag_records,
        "lag_ms": partition.lag_ms,
        "missed_records": partition.missed_records,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_and_an_unknown_lag_is_not_zero() {
        let hostile = "a\x1b[2J\nb".to_owned();
        let group = GroupDescription {
            group: Some(GroupSummary { name: hostile.clone(), ..Default::default() }),
            members: vec![GroupMember { id: "m".to_owned(), client_name: hostile.clone(), ..Default::default() }],
            partitions: vec![GroupPartition { topic: "t".to_owned(), committed_offset: Some(5), ..Default::default() }],
            coordinator: 2,
        };
        assert_eq!(to_text(&group).matches(r"a\x1b[2J\nb").count(), 2);
        assert_eq!(partition_row(&group.partitions[0]).join(" "), "t 0 5 - - - - -");
        let json = to_json(&group);
        assert_eq!(json["name"], hostile);
        for field in ["member_id", "high_watermark", "lag_records", "lag_ms"] {
            assert_eq!(json["partitions"][0].get(field), Some(&Value::Null), "{field}");
        }
    }
}
