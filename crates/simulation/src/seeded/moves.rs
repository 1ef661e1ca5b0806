//! An operator who moves replicas about. Many of the commands are refused, as they come at any moment.

use skidway_decisions::{PlannedMove, ReplicaCommand};
use skidway_model::{NodeId, PartitionId};

use super::Simulation;
use crate::cluster::replicas;

impl Simulation {
    pub(super) fn order(&mut self, command: ReplicaCommand) {
        self.cluster.administer(replicas(command));
    }

    /// Replaces some of a partition's replicas, or all of them, or none.
    pub(super) fn move_replicas(&mut self, id: PartitionId) {
        let Some(count) = self.cluster.state(id).map(|state| state.destination().len()) else { return };
        let mut moves = self.draw_moves(Some(count), 40, None);
        moves.retain(|planned| planned.partition == id);
        self.order(ReplicaCommand::Move { moves });
    }

    pub(super) fn change_replica_count(&mut self, id: PartitionId) {
        let replicas = self.dice.within(*self.plan.min_isr.start()..=self.plan.config.brokers.into()) as u32;
        let moves = self.draw_moves(Some(replicas as usize), 10, None);
        self.order(ReplicaCommand::SetReplicas { topic: id.topic, replicas, moves });
    }

    pub(super) fn decommission(&mut self, broker: NodeId, is_dead: bool) {
        let moves = self.draw_moves(None, 0, Some(broker));
        self.order(ReplicaCommand::Decommission { broker, is_dead, moves });
    }

    /// Cancels a decommission if there is one, and else a move.
    pub(super) fn cancel(&mut self, id: PartitionId) {
        self.order(match self.cluster.metadata().departures.keys().next() {
            Some(&broker) => ReplicaCommand::CancelDecommission { broker },
            None => ReplicaCommand::CancelMoves { partitions: vec![id] },
        });
    }

    /// Each partition gives up a replica with a chance of `percent`, and is filled up to `count` with other brokers.
    fn draw_moves(&mut self, count: Option<usize>, percent: u64, avoided: Option<NodeId>) -> Vec<PlannedMove> {
        let (metadata, dice) = (self.cluster.metadata(), &mut self.dice);
        let may_hold = |node: &NodeId| Some(*node) != avoided && !metadata.is_leaving(*node);
        self.cluster.plan(|from| {
            let count = count.unwrap_or(from.len());
            let mut to: Vec<_> = from.iter().copied().filter(|node| may_hold(node) && !dice.percent(percent)).collect();
            while to.len() > count {
                to.remove(dice.within(0..=to.len() as u64 - 1) as usize);
            }
            while to.len() < count {
                let free: Vec<_> =
                    metadata.brokers.keys().copied().filter(|node| may_hold(node) && !to.contains(node)).collect();
                if free.is_empty() {
                    break;
                }
                to.insert(dice.within(0..=to.len() as u64) as usize, dice.pick(&free));
            }
            to
        })
    }
}
