//! What replicas ask of their own partition: a new ISR, another leader, to be taken out, or to drop tombstones.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::{BrokerEpoch, NodeId, Offset, PartitionId};

use super::partition::{Log, acknowledge, revise, withdraw};
use super::{Draft, check_epoch, election};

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

/// Carries out the hand-over for which the leader has drained.
pub(super) fn hand_over(draft: &mut Draft, id: PartitionId, sender: NodeId) {
    revise(draft, id, |state| {
        if let Some(successor) = state.handover.filter(|_| state.leader == Some(sender)) {
            election::install(state, successor);
        }
    });
}

/// Lets the tombstones below an offset go (R21). A follower that has restarted since it told the leader how far it had
/// compacted may have come back with an older log (R24).
pub(super) fn note_cleaned(
    draft: &mut Draft,
    id: PartitionId,
    sender: NodeId,
    below: Offset,
    followers: &BTreeMap<NodeId, BrokerEpoch>,
) {
    if followers.iter().all(|(node, epoch)| check_epoch(draft.metadata(), *node, *epoch).is_ok()) {
        revise(draft, id, |state| {
            if state.leader == Some(sender) {
                state.purged.cleaned_below = state.purged.cleaned_below.max(below);
            }
        });
    }
}

/// Stops relying on a damaged replica (R15, R16). The new epoch also voids whatever it had said of its log's end.
pub(super) fn fail(draft: &mut Draft, id: PartitionId, sender: NodeId) {
    revise(draft, id, |state| {
        acknowledge(state);
        withdraw(state, sender, Log::Suspect);
    });
}
