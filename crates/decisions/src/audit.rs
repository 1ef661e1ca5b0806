//! What goes into the audit log, and what leaves it.

use std::time::Duration;

use skidway_model::metadata::{AuditEdit, AuditEntry, Event, Record, ReplicaEvent, Subject, Topic};
use skidway_model::retention::{Removal, Rule};
use skidway_model::{NodeId, PartitionId};

use super::Draft;

/// The most entries of changes that are kept, and about the most bytes. Open erasures count towards neither.
pub(super) const MAX_CHANGES: usize = 10_000;
pub(super) const MAX_CHANGE_BYTES: usize = 4 << 20;
/// These are all of one size, but for the topic's name.
pub(super) const MAX_REMOVALS: usize = 5_000;

/// An entry takes in the removals that continue it for this long.
const REMOVAL_SPAN: Duration = Duration::from_secs(60 * 60);

/// About what an entry, and a setting or receipt within one, take beside their texts.
const ENTRY_BYTES: usize = 200;
const ITEM_BYTES: usize = 80;

/// Adds an entry for the draft's actor, and returns its number.
pub(super) fn note(draft: &mut Draft, topic: Option<&Topic>, event: Event) -> u64 {
    let number = draft.metadata().audit.last_number + 1;
    let topic = topic.map(|topic| Subject { id: topic.id, name: topic.name.clone() });
    let entry = AuditEntry { number, time: draft.time(), actor: draft.actor().cloned(), topic, event };
    draft.record(Record::Audit(AuditEdit::Entry(entry)));
    number
}

/// Records what retention has removed. The report may be a repeat, and its sender may no longer lead.
pub(super) fn note_removal(draft: &mut Draft, id: PartitionId, node: NodeId, removal: Removal) {
    let (metadata, now) = (draft.metadata(), draft.time());
    let is_replica = metadata.partition(id).is_some_and(|state| state.replicas.contains(&node));
    let Some(topic) = metadata.topics.get(&id.topic).filter(|_| is_replica).cloned() else { return };

    let recent = metadata.audit.removals.values().rev().take_while(|entry| now.since(entry.time) < REMOVAL_SPAN);
    let alike = recent.filter_map(|entry| match entry.event {
        Event::Removed { partition, removal: known, .. } if (partition, known.rule) == (id.index, removal.rule) => {
            entry.topic.as_ref().is_some_and(|topic| topic.id == id.topic).then_some((entry, known))
        }
        _ => None,
    });
    let alike: Vec<_> = alike.collect();
    // Compaction passes over the same offsets again and again. The other rules take each of them once.
    let is_compaction = removal.rule == Rule::Compaction;
    let covers = |known: &Removal| !is_compaction && known.from <= removal.from && removal.to <= known.to;
    if alike.iter().any(|(_, known)| *known == removal || covers(known)) {
        return;
    }
    let event = |removal| Event::Removed { partition: id.index, removal, last_time: now };
    match alike.first().filter(|(_, last)| !is_compaction && last.to == removal.from) {
        Some((entry, last)) => {
            let (records, bytes) =
                (last.records.saturating_add(removal.records), last.bytes.saturating_add(removal.bytes));
            let event = event(Removal { from: last.from, records, bytes, ..removal });
            let grown = AuditEntry { event, ..AuditEntry::clone(entry) };
            draft.record(Record::Audit(AuditEdit::Entry(grown)));
        }
        None => {
            note(draft, Some(&topic), event(removal));
            let removals = &draft.metadata().audit.removals;
            let excess = removals.keys().take(removals.len().saturating_sub(MAX_REMOVALS)).copied().collect();
            drop_entries(draft, excess);
        }
    }
}

/// Drops the oldest changes that are beyond the bounds. The newest stays, however large it is.
pub(super) fn prune_changes(draft: &mut Draft) {
    let mut bytes = 0;
    let newest_first = draft.metadata().audit.changes.values().rev().enumerate();
    let excess = newest_first.filter(|(place, entry)| {
        bytes += weight(entry);
        *place >= MAX_CHANGES || (*place > 0 && bytes > MAX_CHANGE_BYTES)
    });
    let excess = excess.map(|(_, entry)| entry.number).collect();
    drop_entries(draft, excess);
}

fn drop_entries(draft: &mut Draft, numbers: Vec<u64>) {
    for number in numbers {
        draft.record(Record::Audit(AuditEdit::Dropped(number)));
    }
}

fn weight(entry: &AuditEntry) -> usize {
    let actor = entry.actor.as_ref().map_or(0, |actor| actor.name.len() + actor.address.len());
    let topic = entry.topic.as_ref().map_or(0, |topic| topic.name.len());
    let items = match &entry.event {
        Event::TopicCreated { settings, .. } => settings.len() * ITEM_BYTES,
        Event::SettingsChanged { changes, .. } => {
            let values = changes.iter().flat_map(|change| change.old.iter().chain(&change.new));
            changes.len() * ITEM_BYTES + values.map(String::len).sum::<usize>()
        }
        Event::Erasure(receipts) => {
            receipts.partitions().iter().map(|partition| (1 + partition.receipts.len()) * ITEM_BYTES).sum()
        }
        Event::UserChanged { user, permissions, .. } => {
            user.len() + permissions.iter().map(|permission| ITEM_BYTES + permission.name.len()).sum::<usize>()
        }
        Event::Replicas(ReplicaEvent::MovesOrdered { moves }) => moves.len() * ITEM_BYTES,
        Event::Replicas(ReplicaEvent::MovesCancelled { partitions }) => size_of_val(&partitions[..]),
        _ => 0,
    };
    ENTRY_BYTES + actor + topic + items
}
