//! The audit log's entries about moves: each one's name, and its details in JSON and in words.

use serde_json::{Value, json};
use skidway_client::admin::moves::{
    BrokerRemoved, DecommissionOrdered, LeaderTransferred, MovesCancelled, MovesOrdered, OrderedMove,
    ReplicaCountChanged,
};

use crate::commands::output::{counted, ids};

type Described = (&'static str, Value, String);

pub fn ordered(event: &MovesOrdered) -> Described {
    let json = |it: &OrderedMove| json!({"partition": it.partition, "from": it.from_replicas, "to": it.to_replicas});
    let text = match event.moves.as_slice() {
        [it] => format!("partition {}, {} -> {}", it.partition, ids(&it.from_replicas), ids(&it.to_replicas)),
        moves => counted(moves.len() as u64, "partition"),
    };
    ("move", json!({"moves": Value::from_iter(event.moves.iter().map(json))}), text)
}

pub fn cancelled(MovesCancelled { partitions }: &MovesCancelled) -> Described {
    let text = match partitions.as_slice() {
        [partition] => format!("partition {partition}"),
        _ => counted(partitions.len() as u64, "partition"),
    };
    ("cancel_move", json!({"partitions": partitions}), text)
}

pub fn ended() -> Described {
    ("moves_ended", json!({}), "no partition is moving any more".to_owned())
}

pub fn count_changed(event: &ReplicaCountChanged) -> Described {
    let (from, to) = (event.old_replicas, event.new_replicas);
    ("set_replicas", json!({"from": from, "to": to}), format!("{from} -> {to}"))
}

pub fn transferred(event: &LeaderTransferred) -> Described {
    let (partition, from, to) = (event.partition, event.old_leader, event.new_leader);
    let json = json!({"partition": partition, "from": from, "to": to});
    ("transfer_leader", json, format!("partition {partition}, broker {from} -> {to}"))
}

pub fn decommissioned(&DecommissionOrdered { broker, dead }: &DecommissionOrdered) -> Described {
    let text = format!("broker {broker}{}", if dead { ", as dead" } else { "" });
    ("decommission", json!({"broker": broker, "dead": dead}), text)
}

pub fn kept(broker: u32) -> Described {
    ("cancel_decommission", json!({"broker": broker}), format!("broker {broker}"))
}

pub fn removed(&BrokerRemoved { broker, dead }: &BrokerRemoved) -> Described {
    let disk = if dead { "may still hold records" } else { "holds no records" };
    ("broker_removed", json!({"broker": broker, "dead": dead}), format!("broker {broker}, whose disk {disk}"))
}
