//! An operator's commands, with what the broker that takes them would have found out first.

use std::time::Duration;

use skidway_decisions::{Command, Extent, NewErasure, NewTopic, PlannedMove, ReplicaCommand, SettingsEdit};
use skidway_model::metadata::KeyDigest;
use skidway_model::{LeaderEpoch, NodeId, Offset, PartitionId};

use super::{Cluster, Config, Settings, TOPIC, TOPIC_ID};

/// The command that changes the topic's settings.
pub fn alter(set: Settings) -> Command {
    Command::AlterTopic { name: TOPIC.to_owned(), edit: SettingsEdit { set, ..SettingsEdit::default() } }
}

/// The leader in `leader_epoch` has shown `before` to be committed.
pub fn trim(partition: PartitionId, before: Offset, leader_epoch: LeaderEpoch) -> Command {
    Command::Trim { partition, from: Offset(0), before, leader_epoch, minimum: Duration::ZERO }
}

pub fn replicas(command: ReplicaCommand) -> Command {
    Command::Replicas { command, dry_run: false }
}

impl Config {
    pub fn create_topic(&self) -> Command {
        Command::CreateTopic(NewTopic {
            id: TOPIC_ID,
            name: TOPIC.to_owned(),
            partitions: Some(self.partitions),
            replicas: Some(self.replicas),
            settings: self.topic.clone(),
            if_not_exists: true,
            dry_run: false,
        })
    }
}

impl Cluster {
    /// The moves that give each partition the replicas that `choose` makes of its present destination.
    pub fn plan(&self, mut choose: impl FnMut(&[NodeId]) -> Vec<NodeId>) -> Vec<PlannedMove> {
        let partitions = self.metadata().partitions().map(|(id, state)| (id, state.destination()));
        partitions.map(|(partition, from)| PlannedMove { partition, from: from.to_vec(), to: choose(from) }).collect()
    }

    pub fn elect(&self, partition: PartitionId, leader: NodeId) -> Option<Command> {
        let end_offset = self.replica(leader, partition).map_or(Offset(0), |replica| replica.log().end_offset());
        let missed_erasure = self.replica(leader, partition).is_some_and(|replica| replica.is_outdated());
        let leader_epoch = self.state(partition)?.leader_epoch;
        Some(Command::Elect { partition, leader, leader_epoch, end_offset, missed_erasure })
    }

    /// `None` if a leader cannot say where its committed records end.
    pub fn erase(&mut self, key: &str) -> Option<Command> {
        let extent = |id: PartitionId| {
            let state = self.state(id)?;
            let Some(leader) = state.leader else {
                return Some(Extent { index: id.index, below: None, leader_epoch: state.leader_epoch });
            };
            let bounds = self.bounds(leader, id, LeaderEpoch(0)).filter(|bounds| !bounds.provisional)?;
            Some(Extent { index: id.index, below: Some(bounds.high_watermark), leader_epoch: bounds.leader_epoch })
        };
        let partitions = self.partitions().map(extent).collect::<Option<_>>()?;
        let key = KeyDigest::new(u128::from(self.next_id()).to_be_bytes(), key.as_bytes());
        Some(Command::Erase(NewErasure { topic: TOPIC_ID, key, minimum: Duration::ZERO, partitions }))
    }
}
