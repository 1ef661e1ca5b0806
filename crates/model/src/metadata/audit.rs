//! The audit log: what has been done to records, settings and users, when, and for whom.
//!
//! Entries share one sequence of numbers, but lie in three lists that are bounded apart, so that routine removals never
//! push a change out, and nothing pushes out an erasure that is still open. The controller decides what is dropped.
//! No entry holds a key, or the hash of one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Confirmation, Permission, Receipts, ReplicaEvent, UserAction};
use crate::retention::Removal;
use crate::settings::SettingMap;
use crate::versions::FormatLevel;
use crate::{NodeId, Offset, Timestamp, TopicId};

/// Entries by their numbers. A clone shares them, and a list is copied only when it changes.
pub type AuditList = Arc<BTreeMap<u64, Arc<AuditEntry>>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    pub last_number: u64,
    /// All that is in neither of the other lists.
    pub changes: AuditList,
    /// The erasures that still lack a receipt.
    pub open_erasures: AuditList,
    /// What retention removed by itself.
    pub removals: AuditList,
    pub dropped_changes: u64,
    pub dropped_removals: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub number: u64,
    pub time: Timestamp,
    /// `None` for what the cluster did by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<Actor>,
    /// `None` for what is about the cluster as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Subject>,
    pub event: Event,
}

/// For whom something was done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    pub address: String,
    /// The name is that of a user who logged in. Otherwise it is only what the caller claimed.
    pub verified: bool,
}

/// The topic that an entry is about, which may since have been deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub id: TopicId,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    TopicCreated { partitions: u32, replicas: u32, settings: SettingMap },
    SettingsChanged { changes: Vec<SettingChange>, hold_released: bool, by_configuration: bool },
    PartitionsAdded { from: u32, to: u32 },
    TopicDeleted { partitions: u32 },
    Trimmed { partition: u32, from: Offset, before: Offset },
    Erasure(Receipts),
    Replicas(ReplicaEvent),
    ControllersChanged { added: BTreeMap<NodeId, String>, removed: BTreeSet<NodeId>, cancelled: bool },
    FormatRaised { from: FormatLevel, to: FormatLevel },
    LeaderForced { partition: u32, leader: NodeId, end_offset: Offset, missed_erasure: bool },
    Removed { partition: u32, removal: Removal, last_time: Timestamp },
    UserChanged { user: String, action: UserAction, permissions: Vec<Permission> },
    LoginsChanged { required: bool },
}

/// `None` is a setting that is not set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingChange {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// A change to the audit log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditEdit {
    /// A new entry, or a removal that has grown.
    Entry(AuditEntry),
    /// An erasure is done on one broker or, without one, in the object store.
    Receipt {
        erasure: u64,
        partition: u32,
        broker: Option<NodeId>,
        confirmation: Confirmation,
    },
    Dropped(u64),
}

impl Audit {
    pub fn lists(&self) -> [&AuditList; 3] {
        [&self.changes, &self.open_erasures, &self.removals]
    }

    pub fn get(&self, number: u64) -> Option<&Arc<AuditEntry>> {
        self.lists().into_iter().find_map(|list| list.get(&number))
    }

    /// Puts an entry in the list where it belongs.
    pub fn insert(&mut self, entry: Arc<AuditEntry>) {
        self.last_number = self.last_number.max(entry.number);
        let list = match &entry.event {
            Event::Removed { .. } => &mut self.removals,
            Event::Erasure(receipts) if receipts.is_open() => &mut self.open_erasures,
            _ => &mut self.changes,
        };
        Arc::make_mut(list).insert(entry.number, entry);
    }

    pub(super) fn replay(&mut self, edit: &AuditEdit) {
        match edit {
            AuditEdit::Entry(entry) => self.insert(Arc::new(entry.clone())),
            AuditEdit::Receipt { erasure, partition, broker, confirmation } => {
                let Some(mut entry) = Arc::make_mut(&mut self.open_erasures).remove(erasure) else { return };
                if let Event::Erasure(receipts) = &mut Arc::make_mut(&mut entry).event {
                    receipts.confirm(*partition, *broker, *confirmation);
                }
                self.insert(entry);
            }
            AuditEdit::Dropped(number) => {
                let lists =
                    [(&mut self.changes, &mut self.dropped_changes), (&mut self.removals, &mut self.dropped_removals)];
                for (list, dropped) in lists.into_iter().filter(|(list, _)| list.contains_key(number)) {
                    Arc::make_mut(list).remove(number);
                    *dropped += 1;
                }
            }
        }
    }
}

impl AuditEntry {
    pub fn receipts(&self) -> Option<&Receipts> {
        match &self.event {
            Event::Erasure(receipts) => Some(receipts),
            _ => None,
        }
    }
}

impl SettingChange {
    /// What turns `old` into `new`, by name.
    pub fn between(old: &SettingMap, new: &SettingMap) -> Vec<Self> {
        let mut names: Vec<_> = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
        names.sort();
        names.dedup();
        let change =
            |name: &String| Self { name: name.clone(), old: old.get(name).cloned(), new: new.get(name).cloned() };
        names.into_iter().map(change).collect()
    }
}
