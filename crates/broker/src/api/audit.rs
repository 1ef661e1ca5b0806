//! Pages of the audit log, from this broker's copy of the metadata.

use std::cmp::Reverse;

use prost::Message;
use skidway_access::{Action, Principal, Resource};
use skidway_model::metadata::{AuditEntry, Event, Metadata};
use skidway_model::{Result, Timestamp, check_topic_name};
use skidway_proto::v1::{self, audit_entry};

use super::{erasure, moves, pages};
use crate::clock;
use crate::node::Node;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// A page ends with the entry that takes it past this. The largest erasure still fits a message then.
const PAGE_BYTES: usize = 1 << 20;

pub fn list(node: &Node, request: &v1::ListAuditRequest, caller: &Principal) -> Result<v1::ListAuditResponse> {
    if !request.topic.is_empty() {
        check_topic_name(&request.topic)?;
    }
    let first = pages::number(&request.page_token)?.unwrap_or(u64::MAX);
    let size = if request.page_size == 0 { DEFAULT_PAGE_SIZE } else { MAX_PAGE_SIZE.min(request.page_size as usize) };
    let (metadata, now) = (node.metadata()?, clock::now().wall);
    let sees_users = caller.can(Action::Admin, Resource::Cluster);
    let is_wanted = |entry: &AuditEntry| {
        let is_skipped = match entry.event {
            Event::Removed { .. } => request.skip_removals,
            Event::UserChanged { .. } => !sees_users,
            _ => false,
        };
        let is_about_it = entry.topic.as_ref().is_some_and(|topic| topic.name == request.topic);
        !is_skipped && (request.topic.is_empty() || is_about_it)
    };
    let lists = metadata.audit.lists().map(|list| list.range(..=first).rev().map(|(_, entry)| entry));
    let mut newest: Vec<_> =
        lists.into_iter().flat_map(|list| list.filter(|entry| is_wanted(entry)).take(size + 1)).collect();
    newest.sort_by_key(|entry| Reverse(entry.number));

    let mut response = v1::ListAuditResponse {
        dropped_removals: metadata.audit.dropped_removals,
        dropped_changes: metadata.audit.dropped_changes,
        ..Default::default()
    };
    let mut bytes = 0;
    for entry in newest {
        if response.entries.len() == size || bytes > PAGE_BYTES {
            response.next_page_token = entry.number.to_string();
            break;
        }
        let entry = to_wire(&metadata, entry, now);
        bytes += entry.encoded_len();
        response.entries.push(entry);
    }
    Ok(response)
}

fn to_wire(metadata: &Metadata, entry: &AuditEntry, now: Timestamp) -> v1::AuditEntry {
    use audit_entry::Event as Wire;
    let event = match entry.event {
        Event::TopicCreated { partitions, replicas, ref settings } => {
            Wire::TopicCreated(v1::TopicCreated { partitions, replicas, config: settings.clone() })
        }
        Event::SettingsChanged { ref changes, hold_released, by_configuration } => {
            let changes = changes.iter().cloned().map(Into::into).collect();
            Wire::SettingsChanged(v1::SettingsChanged { changes, hold_released, by_configuration })
        }
        Event::PartitionsAdded { from, to } => {
            Wire::PartitionsAdded(v1::PartitionsAdded { old_partitions: from, new_partitions: to })
        }
        Event::Replicas(ref event) => moves::audit_event(event),
        Event::TopicDeleted { partitions } => Wire::TopicDeleted(v1::TopicDeleted { partitions }),
        Event::Trimmed { partition, from, before } => {
            Wire::PartitionTrimmed(v1::PartitionTrimmed { partition, from_offset: from.0, before_offset: before.0 })
        }
        Event::ControllersChanged { ref added, ref removed, cancelled } => {
            let added = added.iter().map(|(id, address)| (id.0, address.clone())).collect();
            let removed = removed.iter().map(|id| id.0).collect();
            Wire::ControllersChanged(v1::ControllersChanged { added, removed, cancelled })
        }
        Event::FormatRaised { from, to } => {
            Wire::FormatRaised(v1::FormatRaised { old_format_level: from.0, new_format_level: to.0 })
        }
        Event::Erasure(ref receipts) => Wire::Erasure(erasure::to_wire(metadata, entry, receipts, now)),
        Event::LeaderForced { partition, leader, end_offset, missed_erasure } => Wire::LeaderForced(v1::LeaderForced {
            partition,
            leader: leader.0,
            end_offset: end_offset.0,
            missed_erasure,
        }),
        Event::UserChanged { ref user, action, ref permissions } => Wire::UserChanged(v1::UserChanged {
            user: user.clone(),
            action: v1::UserAction::from(action).into(),
            permissions: permissions.iter().cloned().map(Into::into).collect(),
        }),
        Event::LoginsChanged { required } => Wire::LoginsChanged(v1::LoginsChanged { required }),
        Event::Removed { partition, removal, last_time } => Wire::RecordsRemoved(v1::RecordsRemoved {
            partition,
            rule: v1::RetentionRule::from(removal.rule).into(),
            from_offset: removal.from.0,
            to_offset: removal.to.0,
            records: removal.records,
            bytes: removal.bytes,
            last_time: last_time.0,
        }),
    };
    let (topic, topic_id) =
        entry.topic.as_ref().map(|topic| (topic.name.clone(), topic.id.to_string())).unwrap_or_default();
    let actor = entry.actor.clone().map(Into::into);
    v1::AuditEntry { number: entry.number, time: entry.time.0, actor, topic, topic_id, event: Some(event) }
}
