//! How `retention report` shows the topics and the brokers. A worst case that does not exist is `none`, with the cause.

use serde_json::{Value, json};
use skidway_client::admin::retention::{BrokerRetention, RetentionReport, TopicRetention, WorstCase};

use super::words::{policy_json, rule_word, why_unbounded, worst_case_json};
use crate::commands::cluster::finding_json;
use crate::commands::output::{counted, or_dash, size, span_ms, table};
use crate::commands::terminal::escape;

pub fn to_text(report: &RetentionReport) -> String {
    let header = ["TOPIC", "HOLDS", "WRITES", "WINS", "WILL HOLD", "ON DISK", "WORST CASE", "PER REPLICA"];
    let mut parts = vec![table(header, report.topics.iter().map(topic_row))];
    let stored: Vec<_> = report.topics.iter().filter(|topic| topic.remote_worst_case.is_some()).collect();
    if !stored.is_empty() {
        let header = ["TOPIC", "IN THE STORE", "WORST CASE", "ON DISK IF THE STORE IS DOWN"];
        parts.push(table(header, stored.into_iter().map(store_row)));
    }
    let header = ["BROKER", "USED", "WRITES", "WORST CASE", "CAPACITY", "FULL IN"];
    parts.push(table(header, report.brokers.iter().map(broker_row)));

    let warnings = report.warnings.iter().map(|finding| format!("warning: {}", finding.message));
    let notes = report.topics.iter().flat_map(topic_notes).chain(report.brokers.iter().filter_map(broker_note));
    let lines: Vec<_> = notes.chain(warnings).map(|line| escape(line.as_bytes())).collect();
    parts.extend((!lines.is_empty()).then(|| lines.join("\n")));
    parts.join("\n\n")
}

fn bound(worst_case: Option<WorstCase>) -> String {
    or_dash(worst_case.map(|worst_case| worst_case.bytes.map_or("unbounded".to_owned(), size)))
}

fn rate(bytes_per_second: u64) -> String {
    format!("{}/s", size(bytes_per_second))
}

fn topic_row(topic: &TopicRetention) -> [String; 8] {
    let holds = match (topic.shortest_window_ms.map(span_ms), topic.longest_window_ms.map(span_ms)) {
        (Some(shortest), Some(longest)) if shortest != longest => Some(format!("{shortest}-{longest}")),
        (_, longest) => longest,
    };
    [
        topic.topic.clone(),
        or_dash(holds),
        rate(topic.write_bytes_per_second),
        or_dash(rule_word(topic.winner())),
        or_dash(topic.expected_window_ms.map(span_ms)),
        size(topic.disk_bytes),
        bound(topic.disk_worst_case),
        bound(topic.replica_worst_case),
    ]
}

fn store_row(topic: &TopicRetention) -> [String; 4] {
    [topic.topic.clone(), size(topic.remote_bytes), bound(topic.remote_worst_case), bound(topic.outage_worst_case)]
}

fn broker_row(broker: &BrokerRetention) -> [String; 6] {
    let known = |cell: String| or_dash(broker.answered.then_some(cell));
    [
        broker.broker.to_string(),
        known(size(broker.used_bytes)),
        known(rate(broker.write_bytes_per_second)),
        broker.worst_case_bytes.map_or("unbounded".to_owned(), size),
        or_dash(broker.capacity_bytes.map(size)),
        known(broker.full_in_ms.map_or("never".to_owned(), span_ms)),
    ]
}

fn topic_notes(topic: &TopicRetention) -> impl Iterator<Item = String> {
    let (name, silent) = (&topic.topic, topic.unanswered_partitions);
    let unbounded = topic.disk_worst_case.filter(|worst_case| worst_case.bytes.is_none());
    let notes = [
        unbounded.map(|it| format!("{name} has no worst case: {}", why_unbounded(it.unbounded()))),
        (silent > 0)
            .then(|| format!("{name} is shown without {} that no leader answered for", counted(silent, "partition"))),
    ];
    notes.into_iter().flatten()
}

fn broker_note(broker: &BrokerRetention) -> Option<String> {
    broker.worst_case_bytes.is_none().then(|| {
        let (topics, rest) = (counted(broker.unbounded_topic_count, "topic"), size(broker.bounded_bytes));
        format!(
            "broker {} has no worst case, because of {topics}; without growth there it would be {rest}",
            broker.broker
        )
    })
}

pub fn to_json(report: &RetentionReport) -> Value {
    json!({
        "topics": Value::from_iter(report.topics.iter().map(topic_json)),
        "brokers": Value::from_iter(report.brokers.iter().map(broker_json)),
        "warnings": Value::from_iter(report.warnings.iter().map(finding_json)),
    })
}

fn topic_json(topic: &TopicRetention) -> Value {
    json!({
        "name": topic.topic,
        "partitions": topic.partitions,
        "replicas": topic.replicas,
        "internal": topic.internal,
        "policy": policy_json(topic.policy.as_ref()),
        "shortest_window_ms": topic.shortest_window_ms,
        "longest_window_ms": topic.longest_window_ms,
        "write_bytes_per_second": topic.write_bytes_per_second,
        "winner": rule_word(topic.winner()),
        "expected_window_ms": topic.expected_window_ms,
        "disk_bytes": topic.disk_bytes,
        "remote_bytes": topic.remote_bytes,
        "replica_worst_case": worst_case_json(topic.replica_worst_case.as_ref()),
        "disk_worst_case": worst_case_json(topic.disk_worst_case.as_ref()),
        "remote_worst_case": worst_case_json(topic.remote_worst_case.as_ref()),
        "outage_worst_case": worst_case_json(topic.outage_worst_case.as_ref()),
        "unanswered_partitions": topic.unanswered_partitions,
    })
}

fn broker_json(broker: &BrokerRetention) -> Value {
    json!({
        "id": broker.broker,
        "answered": broker.answered,
        "used_bytes": broker.answered.then_some(broker.used_bytes),
        "capacity_bytes": broker.capacity_bytes,
        "worst_case_bytes": broker.worst_case_bytes,
        "bounded_bytes": broker.bounded_bytes,
        "unbounded_topics": broker.unbounded_topics,
        "unbounded_topic_count": broker.unbounded_topic_count,
        "write_bytes_per_second": broker.answered.then_some(broker.write_bytes_per_second),
        "full_in_ms": broker.full_in_ms,
    })
}
