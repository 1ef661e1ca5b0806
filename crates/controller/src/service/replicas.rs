//! A change to where partitions are, from the wire to a [`ReplicaCommand`].

use skidway_decisions::{PlannedMove, ReplicaCommand};
use skidway_model::{Error, ErrorCode, NodeId, Result, TopicId};
use skidway_proto::cluster::replicas_command::Command as Wire;
use skidway_proto::cluster::{self, PartitionKey};

pub(super) fn command(wire: Option<Wire>) -> Result<ReplicaCommand> {
    let invalid = |message| Error::new(ErrorCode::InvalidRequest, message);
    Ok(match wire.ok_or_else(|| invalid("the request has no change of replicas that this controller knows"))? {
        Wire::Relocate(command) => ReplicaCommand::Move { moves: moves(&command.moves)? },
        Wire::SetReplicas(command) => ReplicaCommand::SetReplicas {
            topic: TopicId::from_slice(&command.topic_id).ok_or_else(|| invalid("the request names no valid topic"))?,
            replicas: command.replicas,
            moves: moves(&command.moves)?,
        },
        Wire::CancelMoves(command) => ReplicaCommand::CancelMoves {
            partitions: command.partitions.iter().map(|key| PartitionKey::parse(Some(key))).collect::<Result<_>>()?,
        },
        Wire::TransferLeader(command) => ReplicaCommand::TransferLeader {
            partition: PartitionKey::parse(command.partition.as_ref())?,
            to: NodeId(command.leader),
        },
        Wire::Decommission(command) => ReplicaCommand::Decommission {
            broker: NodeId(command.broker),
            is_dead: command.dead,
            moves: moves(&command.moves)?,
        },
        Wire::CancelDecommission(broker) => ReplicaCommand::CancelDecommission { broker: NodeId(broker) },
    })
}

pub(super) fn moves(wire: &[cluster::PlannedMove]) -> Result<Vec<PlannedMove>> {
    let nodes = |ids: &[u32]| ids.iter().copied().map(NodeId).collect();
    let planned = |wire: &cluster::PlannedMove| {
        Ok(PlannedMove {
            partition: PartitionKey::parse(wire.partition.as_ref())?,
            from: nodes(&wire.from),
            to: nodes(&wire.to),
        })
    };
    wire.iter().map(planned).collect()
}
