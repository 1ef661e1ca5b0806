//! The audit log's entries about moves, on the wire.

use skidway_model::metadata::{OrderedMove, ReplicaEvent};
use skidway_proto::v1;
use skidway_proto::v1::audit_entry::Event as Wire;

use crate::api::describe::numbers;

pub fn audit_event(event: &ReplicaEvent) -> Wire {
    match *event {
        ReplicaEvent::MovesOrdered { ref moves } => {
            let ordered = |it: &OrderedMove| v1::OrderedMove {
                partition: it.partition,
                from_replicas: numbers(&it.from),
                to_replicas: numbers(&it.to),
            };
            Wire::MovesOrdered(v1::MovesOrdered { moves: moves.iter().map(ordered).collect() })
        }
        ReplicaEvent::MovesCancelled { ref partitions } => {
            Wire::MovesCancelled(v1::MovesCancelled { partitions: partitions.clone() })
        }
        ReplicaEvent::MovesEnded => Wire::MovesEnded(v1::MovesEnded {}),
        ReplicaEvent::CountChanged { from, to } => {
            Wire::ReplicaCountChanged(v1::ReplicaCountChanged { old_replicas: from, new_replicas: to })
        }
        ReplicaEvent::LeaderTransferred { partition, from, to } => {
            Wire::LeaderTransferred(v1::LeaderTransferred { partition, old_leader: from.0, new_leader: to.0 })
        }
        ReplicaEvent::DecommissionOrdered { broker, is_dead } => {
            Wire::DecommissionOrdered(v1::DecommissionOrdered { broker: broker.0, dead: is_dead })
        }
        ReplicaEvent::DecommissionCancelled { broker } => {
            Wire::DecommissionCancelled(v1::DecommissionCancelled { broker: broker.0 })
        }
        ReplicaEvent::BrokerRemoved { broker, is_dead } => {
            Wire::BrokerRemoved(v1::BrokerRemoved { broker: broker.0, dead: is_dead })
        }
    }
}
