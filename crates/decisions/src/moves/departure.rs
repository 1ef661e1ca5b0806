//! Decommissioning a broker: it gets no new replicas, its own move away, and then it is removed.
//!
//! A running broker is removed once it has confirmed every order, so its disk then holds no log. A dead one confirms
//! nothing. It takes an operator to say that it is dead, because from then on elections count its logs as empty (R10).

use skidway_model::metadata::{Departure, Record, ReplicaEvent};
use skidway_model::{Error, ErrorCode, NodeId, Result};

use super::{PlannedMove, note, refusal};
use crate::{Draft, orders};

pub(super) fn begin(draft: &mut Draft, broker: NodeId, is_dead: bool, moves: &[PlannedMove]) -> Result<()> {
    let metadata = draft.metadata();
    let refuse = |code, fault: &str| Err(Error::new(code, format!("broker {broker} {fault}")));
    if !metadata.brokers.contains_key(&broker) {
        return refuse(ErrorCode::InvalidRequest, "is not in the cluster; see `skidway broker list`");
    }
    if is_dead && metadata.is_active(broker) {
        return refuse(ErrorCode::InvalidRequest, "is running, so it cannot be decommissioned as dead");
    }
    if !is_dead && !metadata.is_active(broker) {
        return refuse(ErrorCode::NotEnoughBrokers, "is down; start it, or decommission it as dead");
    }
    let staying = metadata.brokers.keys().filter(|node| **node != broker && !metadata.is_leaving(**node)).count();
    if staying == 0 {
        return refuse(ErrorCode::NotEnoughBrokers, "is the last one that would be left; start another first");
    }
    for (id, state) in metadata.partitions() {
        let count = state.destination().len();
        if count > staying {
            let fault = format!(
                "has {count} replicas, and without broker {broker} there would be brokers for {staying}; start another \
                 broker, or lower the topic's replica count"
            );
            return Err(refusal(metadata, id, ErrorCode::NotEnoughBrokers, &fault));
        }
        let is_lost = |node: &NodeId| *node == broker || metadata.is_written_off(*node);
        if is_dead && state.replicas.iter().all(is_lost) {
            let fault = format!(
                "has replicas only on dead brokers; delete its topic, or start broker {broker} on an empty directory \
                 and run `skidway partition elect`"
            );
            return Err(refusal(metadata, id, ErrorCode::NotEnoughReplicas, &fault));
        }
    }

    let known = metadata.departures.get(&broker).copied();
    let departure = Some(Departure { since: known.map_or(draft.time(), |known| known.since), is_dead });
    if departure != known {
        draft.record(Record::Departure { node: broker, departure });
        note(draft, None, ReplicaEvent::DecommissionOrdered { broker, is_dead });
    }
    super::order(draft, moves, None)?;
    let metadata = draft.metadata();
    match metadata.partitions().find(|(_, state)| state.destination().contains(&broker)) {
        Some((id, _)) => {
            let fault = format!("has come to broker {broker} since the plan was made; try again");
            Err(refusal(metadata, id, ErrorCode::InvalidRequest, &fault))
        }
        None => Ok(()),
    }
}

pub(super) fn cancel(draft: &mut Draft, broker: NodeId) -> Result<()> {
    if !draft.metadata().brokers.contains_key(&broker) {
        let message = format!("broker {broker} is not in the cluster, or has been removed; see `skidway broker list`");
        return Err(Error::new(ErrorCode::InvalidRequest, message));
    }
    if !draft.metadata().is_leaving(broker) {
        return Ok(());
    }
    draft.record(Record::Departure { node: broker, departure: None });
    note(draft, None, ReplicaEvent::DecommissionCancelled { broker });
    let metadata = draft.metadata();
    // A move that also empties another leaving broker has to go on.
    let undone = metadata.partitions().filter(|(_, state)| {
        let original = state.original();
        let moves_off = original.contains(&broker) && !state.destination().contains(&broker);
        moves_off
            && original.len() == state.destination().len()
            && !original.iter().any(|node| metadata.is_leaving(*node))
    });
    let undone: Vec<_> = undone.map(|(id, _)| id).collect();
    super::cancel(draft, &undone)
}

/// A broker that was taken for dead and is heard from after all goes on leaving as a running one.
pub(crate) fn note_alive(draft: &mut Draft, node: NodeId) {
    if let Some(&departure) = draft.metadata().departures.get(&node).filter(|departure| departure.is_dead) {
        draft.record(Record::Departure { node, departure: Some(Departure { is_dead: false, ..departure }) });
    }
}

/// Removes the leaving brokers that hold nothing any more.
pub(super) fn remove_emptied(draft: &mut Draft) {
    for (broker, Departure { is_dead, .. }) in draft.metadata().departures.clone() {
        let metadata = draft.metadata();
        let has_replicas = metadata.partitions().any(|(_, state)| state.replicas.contains(&broker));
        if has_replicas || (!is_dead && metadata.orders.values().any(|order| order.pending.contains(&broker))) {
            continue;
        }
        orders::write_off(draft, broker);
        draft.record(Record::BrokerRemoved { node: broker });
        note(draft, None, ReplicaEvent::BrokerRemoved { broker, is_dead });
    }
}
