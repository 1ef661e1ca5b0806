//! How a plan is shown. Sizes are decimal, as those of disks are.

use std::time::Duration;

use serde_json::{Value, json};
use skidway_client::admin::retention::{self as api, RetentionRule};
use skidway_model::retention::Rule;
use skidway_model::sizing::{Unbounded, WorstCase};

use super::input::percent;
use super::{Plan, Planned};
use crate::commands::output::{counted, or_dash, span, table};
use crate::commands::retention::words::{rule_word, why_unbounded, worst_case_json};
use crate::commands::topic::file;

const DAY: Duration = Duration::from_secs(86_400);

impl Planned {
    /// The size limit that applies on a broker's disk.
    fn limit_bytes(&self) -> Option<u64> {
        self.settings.tiering.map_or(self.settings.retention_bytes, |local| local.retention_bytes)
    }

    fn winner(&self) -> Option<&'static str> {
        rule_word(match self.window?.0 {
            Rule::Size | Rule::LocalSize => RetentionRule::Size,
            Rule::Ceiling => RetentionRule::Ceiling,
            _ => RetentionRule::Time,
        })
    }

    fn unused_share(&self) -> Option<f64> {
        self.settled_bytes.map(|bytes| (1.0 - bytes as f64 / self.share_bytes.max(1) as f64).max(0.0))
    }
}

pub fn decimal(bytes: u64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let Some((unit, name)) = units.into_iter().find(|(unit, _)| bytes as f64 >= *unit) else {
        return format!("{bytes}B");
    };
    let number = bytes as f64 / unit;
    format!("{number:.decimals$}{name}", decimals = usize::from(number < 1000.0))
}

fn days(age: Duration) -> String {
    if age < DAY { span(age) } else { format!("{:.1}d", age.div_duration_f64(DAY)) }
}

fn bound(worst_case: WorstCase) -> String {
    worst_case.map_or("none".to_owned(), decimal)
}

/// A worst case as `retention report` has it.
fn as_reported(worst_case: WorstCase) -> api::WorstCase {
    let unbounded = match worst_case {
        Ok(_) => api::Unbounded::Unspecified,
        Err(Unbounded::NoSizeLimit) => api::Unbounded::NoSizeLimit,
        Err(Unbounded::CompactOnly) => api::Unbounded::CompactOnly,
        Err(Unbounded::Minimum) => api::Unbounded::Minimum,
    };
    api::WorstCase { bytes: worst_case.ok(), unbounded: unbounded.into() }
}

pub fn figures(plan: &Plan) -> String {
    let header = ["TOPIC", "SHARE", "PER BROKER", "PER REPLICA", "SIZE LIMIT", "WORST CASE", "HOLDS", "WINS", "UNUSED"];
    let row = |topic: &Planned| {
        [
            topic.topic.name.clone(),
            percent(topic.share),
            counted(topic.replicas_per_broker, "replica"),
            decimal(topic.share_bytes),
            or_dash(topic.limit_bytes().map(decimal)),
            bound(topic.worst_case),
            or_dash(topic.window.map(|(_, age)| days(age))),
            or_dash(topic.winner()),
            or_dash(topic.unused_share().map(|unused| format!("{:.0}%", unused * 100.0))),
        ]
    };
    let (disk, margin, usable) = (decimal(plan.disk_bytes), percent(plan.safety_margin), decimal(plan.usable_bytes));
    let (brokers, bounded) = (counted(plan.brokers, "broker"), decimal(plan.bounded_bytes));
    let total = match plan.worst_case {
        Ok(_) => format!("a broker's worst case is {bounded} of {disk}"),
        Err(_) => format!("a broker has no worst case; were every topic to keep to its share, it would be {bounded}"),
    };
    let topics = table(header, plan.topics.iter().map(row));
    format!("{brokers} with {disk} each; a safety margin of {margin} leaves {usable}\n\n{topics}\n\n{total}")
}

pub fn warnings(plan: &Plan) -> Vec<String> {
    let mut warnings = Vec::new();
    for topic in &plan.topics {
        let (name, share) = (&topic.topic.name, decimal(topic.share_bytes));
        if topic.worst_case.is_err() {
            let cause = why_unbounded(as_reported(topic.worst_case).unbounded());
            warnings.push(format!("{name} has no worst case, and can outgrow its share: {cause}"));
        }
        let limited = topic.limit_bytes().map(|limit| limit.saturating_add(topic.settings.segment_bytes));
        if let Some(bytes) = limited.max(topic.settled_bytes).filter(|bytes| *bytes > topic.share_bytes) {
            warnings.push(format!("a replica of {name} can come to hold {}, and its share is {share}", decimal(bytes)));
        }
        if let (Some((Rule::Size, held)), Some(wanted)) = (topic.window, topic.settings.retention) {
            warnings.push(format!("{name} holds {} of the {} that retention.ms allows", days(held), span(wanted)));
        }
    }
    if plan.bounded_bytes > plan.disk_bytes {
        let (worst, disk) = (decimal(plan.bounded_bytes), decimal(plan.disk_bytes));
        warnings.push(format!("a broker can need {worst}, and has {disk}; raise the safety margin"));
    }
    warnings
}

/// The file for `topic apply`, headed by the figures.
pub fn to_file(plan: &Plan) -> String {
    let comments: String = figures(plan).lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
    let topics: Vec<_> = plan.topics.iter().map(|topic| topic.topic.clone()).collect();
    comments + &file::to_yaml(&topics)
}

pub fn to_json(plan: &Plan) -> Value {
    let topic = |topic: &Planned| {
        json!({
            "name": topic.topic.name,
            "partitions": topic.topic.partitions,
            "replicas": topic.topic.replicas,
            "config": topic.topic.config,
            "share": topic.share,
            "write_bytes_per_second": topic.bytes_per_second,
            "replicas_per_broker": topic.replicas_per_broker,
            "replica_share_bytes": topic.share_bytes,
            "size_limit_bytes": topic.limit_bytes(),
            "replica_worst_case": worst_case_json(Some(&as_reported(topic.worst_case))),
            "winner": topic.winner(),
            "expected_window_ms": topic.window.map(|(_, age)| u64::try_from(age.as_millis()).unwrap_or(u64::MAX)),
            "unused_share": topic.unused_share(),
        })
    };
    json!({
        "disk_bytes": plan.disk_bytes,
        "safety_margin": plan.safety_margin,
        "usable_bytes": plan.usable_bytes,
        "brokers": plan.brokers,
        "broker_worst_case": worst_case_json(Some(&as_reported(plan.worst_case))),
        "topics": Value::from_iter(plan.topics.iter().map(topic)),
        "warnings": warnings(plan),
    })
}
