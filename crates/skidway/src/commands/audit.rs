//! `skidway audit`: what has been done to records, settings and users, oldest first.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use skidway_client::admin::retention::{
    AuditEntry, AuditEvent, AuditQuery, RecordsRemoved, SettingsChanged, UserAction, UserChanged,
};
use skidway_console::AuditWords;
use skidway_model::check_topic_name;
use skidway_model::metadata::Permission;

use super::erase::receipts;
use super::moves::events;
use super::options::Options;
use super::output::{counted, ids, or_dash, size, table, time};
use super::retention::words::{offsets, rule_setting, rule_word};
use super::settings::{change_json, change_text, exactly};
use super::terminal::tell;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  skidway audit --topic orders
  skidway audit --no-routine -n 20")]
pub struct Flags {
    /// Only the entries about topics of this name, deleted ones included
    #[arg(long)]
    topic: Option<String>,
    /// Leave out what retention and compaction removed by themselves
    #[arg(long)]
    no_routine: bool,
    /// Only the newest COUNT entries
    #[arg(short = 'n', long)]
    count: Option<usize>,
}

pub async fn run(flags: Flags, options: &Options) -> Result<()> {
    let mut query = AuditQuery::new().skip_removals(flags.no_routine).limit(flags.count);
    if let Some(topic) = &flags.topic {
        check_topic_name(topic)?;
        query = query.topic(topic);
    }
    let log = options.admin().await?.audit(query).await?;
    let (entries, rows): (Vec<_>, Vec<_>) = log.entries.iter().rev().map(describe).unzip();
    let json =
        json!({"entries": entries, "dropped_routine": log.dropped_removals, "dropped_other": log.dropped_changes});
    options.format.show(&json, table(["NUMBER", "TIME", "BY", "TOPIC", "EVENT", "DETAIL"], rows))?;
    let routine = if flags.no_routine { 0 } else { log.dropped_removals };
    if flags.count.is_none() && routine + log.dropped_changes > 0 {
        let (routine, other) = (log.dropped_removals, log.dropped_changes);
        tell(format_args!("the log is bounded, and has dropped its oldest entries: {routine} routine, {other} other"));
    }
    Ok(())
}

/// The console puts an entry as this command does.
pub fn words(entry: &AuditEntry) -> AuditWords {
    let (_, [_, _, by, _, event, detail]) = describe(entry);
    AuditWords { by: entry.actor.is_some().then_some(by), event, detail }
}

fn describe(entry: &AuditEntry) -> (Value, [String; 6]) {
    let (event, details, detail) = entry.event.as_ref().map_or(("unknown", Value::Null, String::new()), event);
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let actor = entry.actor.as_ref();
    let (user, address) = (actor.and_then(|it| given(&it.name)), actor.and_then(|it| given(&it.address)));
    let by = match (&user, &address) {
        (Some(user), Some(address)) => Some(format!("{user}@{address}")),
        (user, address) => user.clone().or(address.clone()),
    };
    let is_claimed = user.is_some() && actor.is_some_and(|it| !it.verified);
    let by = by.map(|by| if is_claimed { by + " (claimed)" } else { by });
    let json = json!({
        "number": entry.number,
        "time_ms": entry.time,
        "user": user,
        "user_verified": user.is_some() && !is_claimed,
        "address": address,
        "topic": given(&entry.topic),
        "topic_id": given(&entry.topic_id),
        "event": event,
        "details": details,
    });
    (
        json,
        [entry.number.to_string(), time(entry.time), or_dash(by), or_dash(given(&entry.topic)), event.into(), detail],
    )
}

/// An event's name, and its details in JSON and in words.
fn event(event: &AuditEvent) -> (&'static str, Value, String) {
    match event {
        AuditEvent::TopicCreated(it) => {
            let shape = format!("{} of {}", counted(it.partitions, "partition"), counted(it.replicas, "replica"));
            let settings = it.config.iter().map(|(name, value)| format!("; {name}: {}", exactly(name, value)));
            let json = json!({"partitions": it.partitions, "replicas": it.replicas, "config": it.config});
            ("create", json, shape + &settings.collect::<String>())
        }
        AuditEvent::SettingsChanged(it) => settings_changed(it),
        AuditEvent::PartitionsAdded(it) => {
            let (from, to) = (it.old_partitions, it.new_partitions);
            ("add_partitions", json!({"from": from, "to": to}), format!("{from} -> {to}"))
        }
        AuditEvent::TopicDeleted(it) => {
            ("delete", json!({"partitions": it.partitions}), counted(it.partitions, "partition"))
        }
        AuditEvent::PartitionTrimmed(it) => {
            let json =
                json!({"partition": it.partition, "start_offset": it.from_offset, "end_offset": it.before_offset});
            ("trim", json, format!("partition {}, offsets {}", it.partition, offsets(it.from_offset, it.before_offset)))
        }
        AuditEvent::ControllersChanged(it) => {
            let added: Vec<_> = it.added.iter().map(|(id, address)| format!("{id}@{address}")).collect();
            let json = json!({"added": it.added, "removed": it.removed, "cancelled": it.cancelled});
            let verdict = if it.cancelled { "cancelled: " } else { "" };
            let steps = [
                (!added.is_empty()).then(|| format!("add {}", ids(&added))),
                (!it.removed.is_empty()).then(|| format!("remove {}", ids(&it.removed))),
            ];
            ("controllers", json, format!("{verdict}{}", Vec::from_iter(steps.into_iter().flatten()).join("; ")))
        }
        AuditEvent::FormatRaised(it) => {
            let (from, to) = (it.old_format_level, it.new_format_level);
            ("upgrade", json!({"from": from, "to": to}), format!("format level {from} -> {to}"))
        }
        AuditEvent::Erasure(it) => ("erase", receipts::to_json(it), receipts::verdict(it)),
        AuditEvent::LeaderForced(it) => {
            let (partition, leader, end) = (it.partition, it.leader, it.end_offset);
            let json = json!({"partition": partition, "leader": leader, "end_offset": end, "missed_erasure": it.missed_erasure});
            let undone = if it.missed_erasure { "; an old copy, whose missed erasures must be repeated" } else { "" };
            ("elect", json, format!("partition {partition}, broker {leader}, discarding from offset {end}{undone}"))
        }
        AuditEvent::RecordsRemoved(it) => records_removed(it),
        AuditEvent::UserChanged(it) => user_changed(it),
        AuditEvent::LoginsChanged(it) => {
            ("logins", json!({"required": it.required}), if it.required { "on" } else { "off" }.to_owned())
        }
        AuditEvent::MovesOrdered(it) => events::ordered(it),
        AuditEvent::MovesCancelled(it) => events::cancelled(it),
        AuditEvent::MovesEnded(_) => events::ended(),
        AuditEvent::ReplicaCountChanged(it) => events::count_changed(it),
        AuditEvent::LeaderTransferred(it) => events::transferred(it),
        AuditEvent::DecommissionOrdered(it) => events::decommissioned(it),
        AuditEvent::DecommissionCancelled(it) => events::kept(it.broker),
        AuditEvent::BrokerRemoved(it) => events::removed(it),
    }
}

fn settings_changed(event: &SettingsChanged) -> (&'static str, Value, String) {
    let mut words: Vec<_> = event.changes.iter().map(change_text).collect();
    words.extend(event.hold_released.then(|| "hold released".to_owned()));
    words.extend(event.by_configuration.then(|| "by the controllers' configuration".to_owned()));
    let json = json!({
        "changes": Value::from_iter(event.changes.iter().map(change_json)),
        "hold_released": event.hold_released,
        "by_configuration": event.by_configuration,
    });
    ("alter", json, words.join("; "))
}

fn user_changed(event: &UserChanged) -> (&'static str, Value, String) {
    let name = match event.action() {
        UserAction::Created => "create_user",
        UserAction::PasswordSet => "set_password",
        UserAction::PasswordRemoved => "remove_password",
        UserAction::Deleted => "delete_user",
        UserAction::Granted => "grant",
        UserAction::Revoked => "revoke",
        UserAction::Recovered => "recover_admin",
        UserAction::Unspecified => "unknown",
    };
    let permissions: Vec<Permission> = event.permissions.iter().filter_map(|it| it.clone().try_into().ok()).collect();
    let words: String = permissions.iter().map(|permission| format!("; {permission}")).collect();
    (name, json!({"user": event.user, "permissions": permissions}), format!("{}{words}", event.user))
}

fn records_removed(event: &RecordsRemoved) -> (&'static str, Value, String) {
    let json = json!({
        "partition": event.partition,
        "rule": rule_word(event.rule()),
        "start_offset": event.from_offset,
        "end_offset": event.to_offset,
        "records": event.records,
        "bytes": event.bytes,
        "last_at_ms": event.last_time,
    });
    let text = format!(
        "partition {}, offsets {}: {} ({}) by {}",
        event.partition,
        offsets(event.from_offset, event.to_offset),
        counted(event.records, "record"),
        size(event.bytes),
        or_dash(rule_setting(event.rule())),
    );
    ("retention", json, text)
}
