//! The records that a change of settings deletes at once, as the brokers have counted them in a dry run.

use std::fmt;

use anyhow::Result;
use serde_json::{Value, json};
use skidway_client::admin::Impact;

use super::output::{counted, size};
use super::terminal::Consent;

/// The settings by which a change can delete records, by their names on a topic.
const LIMITS: [&str; 6] = [
    "cleanup.policy",
    "remote.log.delete.on.disable",
    "retention.bytes",
    "retention.max.ms",
    "retention.min.ms",
    "retention.ms",
];

/// What one topic loses, or may lose.
pub struct Loss<'a> {
    topic: &'a str,
    impact: &'a Impact,
}

impl<'a> Loss<'a> {
    /// A partition without a leader must not stand in the way of a change that cannot delete, which may be its cure.
    pub fn of(
        topic: &'a str,
        impact: Option<&'a Impact>,
        changed: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Option<Self> {
        let moves_a_limit = changed.into_iter().any(|name| LIMITS.contains(&name.as_ref().trim_start_matches("log.")));
        let impact = impact.filter(|it| {
            it.records + it.compactable_records > 0 || (moves_a_limit && !it.unanswered_partitions.is_empty())
        })?;
        Some(Self { topic, impact })
    }
}

impl fmt::Display for Loss<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Impact { records, bytes, unanswered_partitions, compactable_records } = self.impact;
        write!(f, "{} ({}) of {}", counted(*records, "record"), size(*bytes), self.topic)?;
        if *compactable_records > 0 {
            write!(
                f,
                ", and by compaction all but each key's latest among {}",
                counted(*compactable_records, "record")
            )?;
        }
        match unanswered_partitions.len() as u64 {
            0 => Ok(()),
            silent => write!(f, ", and maybe some in {} that no leader answered for", counted(silent, "partition")),
        }
    }
}

/// Asks only if something would be lost.
pub fn confirm(losses: &[Loss], consent: &Consent) -> Result<()> {
    if losses.is_empty() { Ok(()) } else { consent.obtain(&format!("this deletes {}", listed(losses))) }
}

/// The last line of a dry run.
pub fn forecast(losses: &[Loss]) -> String {
    let lost = if losses.is_empty() { "no records".to_owned() } else { listed(losses) };
    format!("dry run: nothing was changed; it would delete {lost}")
}

fn listed(losses: &[Loss]) -> String {
    losses.iter().map(Loss::to_string).collect::<Vec<_>>().join(",\n  and ")
}

pub fn to_json(loss: Option<&Loss>) -> Value {
    let impact = loss.map(|loss| loss.impact.clone()).unwrap_or_default();
    json!({"records": impact.records, "bytes": impact.bytes, "compactable_records": impact.compactable_records,
        "unanswered_partitions": impact.unanswered_partitions})
}

/// An object with a field for each topic.
pub fn by_topic(losses: &[Loss]) -> Value {
    losses.iter().map(|loss| (loss.topic, to_json(Some(loss)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_partition_is_a_possible_loss_only_where_a_limit_changes() {
        let loss = |name: &str, impact: &Impact| Loss::of("t", Some(impact), [name]).map(|loss| loss.to_string());
        let silent = Impact { unanswered_partitions: vec![2], ..Default::default() };
        assert_eq!(loss("min.insync.replicas", &silent), None);
        assert!(
            loss("log.retention.ms", &silent).unwrap().ends_with("some in 1 partition that no leader answered for")
        );
        assert_eq!(loss("retention.ms", &Impact::default()), None);
    }
}
