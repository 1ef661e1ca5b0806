//! Replicas that are moving, and brokers that are leaving (R20).
//!
//! A move names the replicas that a partition is to have. It waits in a queue, then adds the new ones to the partition,
//! and drops the old ones once the new are in sync. To cancel it is to give it the original replicas as its target.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Event, Metadata, OrderKind, PartitionState};
use crate::{NodeId, PartitionId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The first will be the preferred leader.
    pub target: Vec<NodeId>,
    /// The replicas that it has added so far, some perhaps for an earlier target.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub adding: BTreeSet<NodeId>,
    pub ordered: Timestamp,
    /// When it first left the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
}

/// What a move is doing, or waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveStage {
    /// The brokers concerned are busy with other moves.
    Queued,
    NoLeader,
    /// A broker that is to get a replica.
    BrokerDown(NodeId),
    /// The broker has yet to delete the log that it had of this partition before.
    Deleting(NodeId),
    Copying,
    /// Too few of the target's replicas are in sync for `min.insync.replicas`.
    TooFewInSync,
    /// Only the leader's hand-over is left, if that.
    HandingOver,
}

/// A broker is being decommissioned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub since: Timestamp,
    /// An operator has said that it is gone for good, and it has not been heard from since.
    pub is_dead: bool,
}

/// What the audit log says of moves. One entry covers all that a command does to a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaEvent {
    MovesOrdered {
        moves: Vec<OrderedMove>,
    },
    MovesCancelled {
        partitions: Vec<u32>,
    },
    /// None of the topic's partitions is moving any more.
    MovesEnded,
    CountChanged {
        from: u32,
        to: u32,
    },
    LeaderTransferred {
        partition: u32,
        from: NodeId,
        to: NodeId,
    },
    DecommissionOrdered {
        broker: NodeId,
        is_dead: bool,
    },
    DecommissionCancelled {
        broker: NodeId,
    },
    /// If it `is_dead`, it never confirmed that it had deleted its logs, and its disk may still hold them.
    BrokerRemoved {
        broker: NodeId,
        is_dead: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderedMove {
    pub partition: u32,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
}

impl PartitionState {
    pub fn is_adding(&self, node: NodeId) -> bool {
        self.moving.as_ref().is_some_and(|moving| moving.adding.contains(&node))
    }

    /// The replicas, less those that a move has added.
    pub fn original(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|node| !self.is_adding(*node)).collect()
    }

    /// The replicas that it has once any move is over.
    pub fn destination(&self) -> &[NodeId] {
        self.moving.as_ref().map_or(&self.replicas, |moving| &moving.target)
    }

    /// The replicas that a move has added, and that are not yet in sync.
    pub fn copying(&self) -> impl Iterator<Item = NodeId> {
        self.moving.iter().flat_map(|moving| moving.adding.difference(&self.isr)).copied()
    }

    /// The replicas that a move has yet to add.
    pub fn newcomers(&self) -> impl Iterator<Item = NodeId> {
        self.moving.iter().flat_map(|moving| &moving.target).copied().filter(|node| !self.replicas.contains(node))
    }

    /// Whether a move is on its way back to the original replicas.
    pub fn is_cancelling(&self) -> bool {
        self.moving.as_ref().is_some_and(|moving| moving.target == self.original())
    }
}

impl Metadata {
    pub fn is_leaving(&self, node: NodeId) -> bool {
        self.departures.contains_key(&node)
    }

    /// Whether nothing is to wait for the broker any more.
    pub fn is_written_off(&self, node: NodeId) -> bool {
        self.departures.get(&node).is_some_and(|departure| departure.is_dead)
    }

    /// Every partition that is moving.
    pub fn moves(&self) -> impl Iterator<Item = (PartitionId, &PartitionState, MoveStage)> {
        let dropping = self.logs_to_drop();
        let moving = self.partitions().filter(|(_, state)| state.moving.is_some());
        moving.map(move |(id, state)| (id, state, self.stage(id, state, &dropping)))
    }

    /// For many partitions, [`Self::moves`] is cheaper.
    pub fn move_stage(&self, id: PartitionId) -> Option<MoveStage> {
        let state = self.partition(id).filter(|state| state.moving.is_some())?;
        Some(self.stage(id, state, &self.logs_to_drop()))
    }

    /// The logs that are no replicas any more, and whose brokers have not confirmed that they are deleted.
    pub fn logs_to_drop(&self) -> BTreeSet<(PartitionId, NodeId)> {
        let orders = self.orders.values().filter(|order| order.kind == OrderKind::Drop);
        orders.flat_map(|order| order.pending.iter().map(|node| (order.partition, *node))).collect()
    }

    /// Whether a log that a broker has found on its disk needs a new order to delete it, as after a restore from an old
    /// copy. It is not enough that the metadata lacks the log (R17): it must show where the records are, or their deletion.
    pub fn disowns(&self, id: PartitionId, node: NodeId) -> bool {
        let mut orders = self.orders.values().filter(|order| order.partition == id && order.kind.deletes_log());
        if orders.any(|order| order.pending.contains(&node)) {
            return false;
        }
        match self.partition(id) {
            Some(state) => !state.replicas.contains(&node) && state.has_min_isr(),
            None => self.audit.changes.values().any(|entry| {
                let is_about_it = entry.topic.as_ref().is_some_and(|topic| topic.id == id.topic);
                is_about_it && matches!(entry.event, Event::TopicDeleted { .. })
            }),
        }
    }

    fn stage(&self, id: PartitionId, state: &PartitionState, dropping: &BTreeSet<(PartitionId, NodeId)>) -> MoveStage {
        let target = state.destination();
        let awaited = || state.newcomers().chain(state.copying().filter(|node| target.contains(node)));
        let in_sync = target.iter().filter(|node| state.isr.contains(node)).count();
        if state.leader.is_none() {
            MoveStage::NoLeader
        } else if let Some(node) = awaited().find(|node| !self.is_active(*node)) {
            MoveStage::BrokerDown(node)
        } else if let Some(node) = state.newcomers().find(|node| dropping.contains(&(id, *node))) {
            MoveStage::Deleting(node)
        } else if state.newcomers().next().is_some() {
            MoveStage::Queued
        } else if awaited().next().is_some() {
            MoveStage::Copying
        } else if in_sync < self.topic_settings(&self.topics[&id.topic]).min_isr(target.len() as u32) as usize {
            MoveStage::TooFewInSync
        } else {
            MoveStage::HandingOver
        }
    }
}
