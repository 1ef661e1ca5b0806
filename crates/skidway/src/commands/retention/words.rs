//! The names of rules, limits and worst cases: fixed words for scripts, and settings for people.

use serde_json::{Value, json};
use skidway_client::admin::retention::{RetentionPolicy, RetentionRule, Unbounded, WorstCase};

fn rule_names(rule: RetentionRule) -> Option<(&'static str, &'static str)> {
    Some(match rule {
        RetentionRule::Unspecified => return None,
        RetentionRule::Time => ("time", "retention.ms"),
        RetentionRule::Size => ("size", "retention.bytes"),
        RetentionRule::Ceiling => ("ceiling", "retention.max.ms"),
        RetentionRule::Compaction => ("compaction", "compaction"),
        RetentionRule::LocalTime => ("local_time", "local.retention.ms"),
        RetentionRule::LocalSize => ("local_size", "local.retention.bytes"),
        RetentionRule::TieringOff => ("tiering_off", "remote.log.delete.on.disable"),
    })
}

pub fn rule_word(rule: RetentionRule) -> Option<&'static str> {
    rule_names(rule).map(|(word, _)| word)
}

pub fn rule_setting(rule: RetentionRule) -> Option<&'static str> {
    rule_names(rule).map(|(_, setting)| setting)
}

pub fn why_unbounded(cause: Unbounded) -> &'static str {
    match cause {
        Unbounded::NoSizeLimit => "no size limit is set",
        Unbounded::CompactOnly => "under cleanup.policy=compact alone, its size follows the number of keys",
        Unbounded::Minimum => "retention.min.ms keeps records whatever their size",
        Unbounded::Unspecified => "the cause is not known",
    }
}

pub fn worst_case_json(worst_case: Option<&WorstCase>) -> Value {
    let Some(worst_case) = worst_case else { return Value::Null };
    let cause = match worst_case.unbounded() {
        Unbounded::NoSizeLimit => Some("no_size_limit"),
        Unbounded::CompactOnly => Some("compact_only"),
        Unbounded::Minimum => Some("minimum"),
        Unbounded::Unspecified => None,
    };
    json!({"bytes": worst_case.bytes, "unbounded": cause})
}

pub fn policy_json(policy: Option<&RetentionPolicy>) -> Value {
    let Some(policy) = policy else { return Value::Null };
    json!({
        "retention_ms": policy.retention_ms,
        "retention_bytes": policy.retention_bytes,
        "segment_ms": policy.segment_ms,
        "segment_bytes": policy.segment_bytes,
        "compacted": policy.compacted,
        "min_ms": policy.min_ms,
        "hold": policy.hold,
        "max_ms": policy.max_ms,
        "grace_ms": policy.grace_ms,
        "ceiling_suspended": policy.ceiling_suspended,
        "tiered": policy.tiered,
        "local_retention_ms": policy.local_retention_ms,
        "local_retention_bytes": policy.local_retention_bytes,
    })
}

/// The first and the last offset of a range that ends before `end`, as one word.
pub fn offsets(start: u64, end: u64) -> String {
    match end.saturating_sub(start) {
        0 => "none".to_owned(),
        1 => start.to_string(),
        _ => format!("{start}-{}", end - 1),
    }
}
