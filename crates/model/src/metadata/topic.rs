//! Topics, and the replicated state of each partition.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::RemoteLog;
use crate::settings::SettingMap;
use crate::{Error, ErrorCode, LeaderEpoch, NodeId, PartitionEpoch, PartitionId, Result, TopicId};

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
    /// The first is the preferred leader.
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
    /// `min.insync.replicas`, kept here so that it changes under the partition epoch (R7).
    pub min_isr: u32,
    /// The latest leader epoch whose election may have lost committed records. A follower whose log is older than it
    /// may cut below its own watermark (R19).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unclean_epoch: Option<LeaderEpoch>,
    /// Its records in the object store, once there have been any. This alone changes without a new partition epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<RemoteLog>,
}

impl PartitionState {
    pub fn has_min_isr(&self) -> bool {
        self.isr.len() >= self.min_isr as usize
    }

    pub fn is_whole(&self) -> bool {
        self.replicas.iter().all(|replica| self.isr.contains(replica))
    }
}
