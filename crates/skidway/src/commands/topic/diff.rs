//! How a change to topics is shown: what differs, what it deletes, and what else follows from it.

use serde_json::{Value, json};
use skidway_client::admin::{TopicAction, TopicDiff};

use crate::commands::loss::{self, Loss};
use crate::commands::output::{counted, ids};
use crate::commands::settings::{change_json, change_text, exactly};
use crate::commands::terminal::{escape, warn};

pub const KEYS_MOVE: &str = "keys map to other partitions, so a key's new records are not ordered after its old ones";

pub fn loss_of(diff: &TopicDiff) -> Option<Loss<'_>> {
    Loss::of(&diff.name, diff.impact.as_ref(), diff.changes.iter().map(|change| &change.name))
}

pub fn warn_of_unaware(topic: &str, unaware_brokers: &[u32]) {
    if !unaware_brokers.is_empty() {
        let brokers = ids(unaware_brokers);
        warn(format_args!("{topic}: these brokers are down, and have not seen the new retention.min.ms: {brokers}"));
    }
}

pub fn warn_of_diff(diff: &TopicDiff) {
    if diff.action() == TopicAction::Update {
        warn_of_unaware(&diff.name, &diff.unaware_brokers);
        if diff.new_partitions > diff.old_partitions {
            warn(format_args!("{}: {KEYS_MOVE}", diff.name));
        }
        if diff.new_replicas != diff.old_replicas {
            warn(format_args!(
                "{0}: its partitions have to move; `skidway partition moves {0}` shows how that goes",
                diff.name
            ));
        }
    }
}

pub fn to_json(diff: &TopicDiff) -> Value {
    let action = match diff.action() {
        TopicAction::Unchanged => "unchanged",
        TopicAction::Create => "create",
        TopicAction::Update => "update",
        TopicAction::Unspecified => "unknown",
    };
    json!({
        "name": diff.name,
        "action": action,
        "previous_partitions": Some(diff.old_partitions).filter(|&partitions| partitions > 0),
        "partitions": diff.new_partitions,
        "previous_replicas": Some(diff.old_replicas).filter(|&replicas| replicas > 0),
        "replicas": diff.new_replicas,
        "changes": Value::from_iter(diff.changes.iter().map(change_json)),
        "deletes": loss::to_json(loss_of(diff).as_ref()),
        "unaware_brokers": diff.unaware_brokers,
    })
}

pub fn to_text(diffs: &[TopicDiff], unlisted: usize, dry_run: bool) -> String {
    let mut lines: Vec<_> = diffs.iter().flat_map(lines_of).map(|line| escape(line.as_bytes())).collect();
    let count = |action| diffs.iter().filter(|diff| diff.action() == action).count();
    let [created, changed, same] = [TopicAction::Create, TopicAction::Update, TopicAction::Unchanged].map(count);
    let mut summary = match dry_run {
        true => format!("{created} to create, {changed} to change, {same} unchanged"),
        false => format!("{created} created, {changed} changed, {same} unchanged"),
    };
    if unlisted > 0 {
        summary += &format!(", {unlisted} not in the file and left alone");
    }
    lines.push(summary);
    lines.extend(dry_run.then(|| loss::forecast(&diffs.iter().filter_map(loss_of).collect::<Vec<_>>())));
    lines.join("\n")
}

fn lines_of(diff: &TopicDiff) -> Vec<String> {
    let TopicDiff { name, old_partitions, new_partitions, changes, .. } = diff;
    let mut lines = Vec::new();
    match diff.action() {
        TopicAction::Unchanged => {}
        TopicAction::Create => {
            let (partitions, replicas) = (counted(*new_partitions, "partition"), counted(diff.new_replicas, "replica"));
            lines.push(format!("+ {name}: {partitions} of {replicas}"));
            lines.extend(changes.iter().map(|it| format!("    {}: {}", it.name, exactly(&it.name, it.new_value()))));
        }
        TopicAction::Update | TopicAction::Unspecified => {
            lines.push(format!("~ {name}"));
            if new_partitions != old_partitions {
                lines.push(format!("    partitions: {old_partitions} -> {new_partitions}"));
            }
            if diff.new_replicas != diff.old_replicas {
                lines.push(format!("    replicas: {} -> {}", diff.old_replicas, diff.new_replicas));
            }
            lines.extend(changes.iter().map(|change| format!("    {}", change_text(change))));
        }
    }
    lines
}
