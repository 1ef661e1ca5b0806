//! What replicas ask of their own partition: a new ISR, another leader, or to be taken out.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::{BrokerEpoch, NodeId, PartitionId};

use super::partition::{Log, acknowledge, revise, withdraw};
use super::{Draft, check_epoch};

/// Grants or refuses the leader's proposal. Either way the partition epoch rises, so no copy of it can be granted
/// later (R4).
pub(super) fn propose(
    draft: &mut Draft,
    id: PartitionId,
    sender: NodeId,
    isr: &BTreeSet<NodeId>,
    added: &BTreeMap<NodeId, BrokerEpoch>,
) {
    let metadata = draft.metadata();
    let Some(current) = metadata.partition(id).filter(|state| state.leader == Some(sender)) else { return };
    // The leader must have seen the very process that is registered now (R6).
    let may_join = |node: &NodeId| {
        current.replicas.contains(node)
            && metadata.is_active(*node)
            && added.get(node).is_some_and(|epoch| check_epoch(metadata, *node, *epoch).is_ok())
    };
    let granted = isr.contains(&sender) && isr.difference(&current.isr).all(may_join);
    revise(draft, id, |state| {
        acknowledge(state);
        if granted {
            for leaver in &state.isr - isr {
                withdraw(state, leaver, Log::Intact);
            }
            state.isr.extend(isr);
        }
    });
}

/// Relieves a leader whose disk has stalled, if another member of the ISR can lead (R18).
pub(super) fn resign(draft: &mut Draft, id: PartitionId, sender: NodeId) {
    let metadata = draft.metadata();
    let Some(current) = metadata.partition(id).filter(|state| state.leader == Some(sender)) else { return };
    let has_successor = current.isr.iter().any(|node| *node != sender && metadata.is_active(*node));
    revise(draft, id, |state| {
        acknowledge(state);
        if has_successor {
            withdraw(state, sender, Log::Intact);
        }
    });
}

/// Stops relying on a damaged replica (R15, R16). The new epoch also voids whatever it had said of its log's end.
pub(super) fn fail(draft: &mut Draft, id: PartitionId, sender: NodeId) {
    revise(draft, id, |state| {
        acknowledge(state);
        withdraw(state, sender, Log::Suspect);
    });
}
