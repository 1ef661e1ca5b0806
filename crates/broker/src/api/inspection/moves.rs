//! This broker's part in the running moves.

use skidway_model::metadata::{Metadata, PartitionState};
use skidway_proto::cluster::{BrokerMoves, MovingReplica};
use skidway_replica::Replica;

use crate::node::Node;

pub fn answer(node: &Node, metadata: &Metadata) -> BrokerMoves {
    let moving = metadata.partitions().filter(|(_, state)| state.moving.is_some());
    let replicas = moving.filter_map(|(id, state)| node.partition(id)?.view(|replica| measure(replica, state)));
    BrokerMoves { storage_full: node.wiring.usage.full_cause().unwrap_or_default(), replicas: replicas.collect() }
}

fn measure(replica: &Replica, state: &PartitionState) -> MovingReplica {
    let mut measured = MovingReplica {
        partition: Some(replica.log().partition().into()),
        fault: replica.fault().unwrap_or_default().to_owned(),
        ..Default::default()
    };
    if replica.is_leader() {
        let (size, original) = (replica.log().size_bytes(), state.original());
        for node in state.destination().iter().filter(|node| !original.contains(node)) {
            let left = replica.copies().find(|copy| copy.node == *node).map_or(size, |copy| copy.left_bytes.min(size));
            measured.total_bytes += size;
            measured.left_bytes += if state.isr.contains(node) { 0 } else { left };
        }
    }
    measured
}
