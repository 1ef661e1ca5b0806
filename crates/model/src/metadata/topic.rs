//! Topics, and the replicated state of each partition.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Move, RemoteLog};
use crate::settings::SettingMap;
use crate::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, OrderId, PartitionEpoch, PartitionId, Result, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: String,
    /// Only what was set on the topic itself.
    pub settings: SettingMap,
    pub partitions: Vec<PartitionState>,
}

impl Topic {
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        (0..).map(|index| PartitionId { topic: self.id, index }).zip(&self.partitions)
    }

    /// How many replicas a partition has once its move is over. After a change that was cancelled half-way, the least.
    pub fn replica_count(&self) -> u32 {
        self.partitions.iter().map(|state| state.destination().len() as u32).min().unwrap_or(0)
    }

    /// The partition with that index, or an error fit for a user.
    pub fn partition(&self, index: u32) -> Result<(PartitionId, &PartitionState)> {
        let state = self.partitions.get(index as usize).ok_or_else(|| {
            let last = self.partitions.len().saturating_sub(1);
            let message = format!("topic {} has no partition {index}; its partitions are 0 to {last}", self.name);
            Error::new(ErrorCode::UnknownPartition, message)
        })?;
        Ok((PartitionId { topic: self.id, index }, state))
    }
}

/// Who holds a partition, and who may lead it. `isr`, `eligible` and `candidates` are disjoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionState {
    /// The first is the preferred leader. Those that a move has added are among them.
    pub replicas: Vec<NodeId>,
    /// Always a member of the ISR.
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: PartitionEpoch,
    pub isr: BTreeSet<NodeId>,
    /// Out of the ISR, but known to hold everything committed (R8).
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub eligible: BTreeSet<NodeId>,
    /// Would be eligible, but restarted uncleanly or reported damage (R9).
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub candidates: BTreeSet<NodeId>,
    /// The candidates that have come back with another data directory (R17).
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub emptied: BTreeSet<NodeId>,
    /// `min.insync.replicas`, kept here so that it changes under the partition epoch (R7).
    pub min_isr: u32,
    /// The latest leader epoch whose election may have lost committed records. A follower whose log is older than it
    /// may cut below its own watermark (R19).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unclean_epoch: Option<LeaderEpoch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving: Option<Box<Move>>,
    /// The member of the ISR that is to lead as soon as the leader has let its writes in flight settle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handover: Option<NodeId>,
    /// Changes without a new partition epoch when an order ends.
    #[serde(default, skip_serializing_if = "Purged::is_nothing")]
    pub purged: Purged,
    /// Its records in the object store, once there have been any. This changes without a new partition epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<RemoteLog>,
}

impl PartitionState {
    pub fn has_min_isr(&self) -> bool {
        self.isr.len() >= self.min_isr as usize
    }

    /// The replicas that are missing from the ISR. One that a move is still adding is not missed.
    pub fn lagging(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|node| !self.isr.contains(node) && !self.is_adding(*node))
    }

    pub fn is_whole(&self) -> bool {
        self.lagging().next().is_none()
    }
}

/// What every replica has removed. It outlasts the orders, so that an old copy of a log brings nothing back (R24).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purged {
    /// The furthest trim that has ended.
    pub trimmed_to: Offset,
    /// The last order to erase that has ended.
    pub erased_through: OrderId,
    /// Only tombstones below this may go (R21).
    pub cleaned_below: Offset,
}

impl Purged {
    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}
