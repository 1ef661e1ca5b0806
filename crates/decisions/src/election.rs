//! Choosing a leader: among replicas known to hold everything committed (R8), or by force (R19).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_model::metadata::{Event, PartitionState};
use skidway_model::{Error, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Result};

use super::partition::{Log, revise, withdraw};
use super::{Draft, audit, topics};

/// A running member of the ISR or, failing that, a running eligible replica.
pub(super) fn safe_leader(draft: &mut Draft, state: &PartitionState) -> Option<NodeId> {
    let running = |set: &BTreeSet<NodeId>| -> BTreeSet<_> {
        set.iter().copied().filter(|node| draft.metadata().is_active(*node)).collect()
    };
    let choices = [running(&state.isr), running(&state.eligible)].into_iter().find(|set| !set.is_empty())?;
    least_burdened(&state.replicas, &choices, draft.leaderships())
}

/// The preferred replica if it is among the choices, and otherwise the one that leads the fewest partitions.
pub(super) fn least_burdened(
    replicas: &[NodeId],
    choices: &BTreeSet<NodeId>,
    leaderships: &BTreeMap<NodeId, usize>,
) -> Option<NodeId> {
    let choices = replicas.iter().filter(|node| choices.contains(node));
    choices.min_by_key(|node| (replicas.first() != Some(node), leaderships.get(node).copied().unwrap_or(0))).copied()
}

/// Makes `leader` lead, and marks that committed records may be lost by it (R19).
pub(super) fn force(state: &mut PartitionState, leader: NodeId) {
    if state.eligible.contains(&leader) {
        for member in state.isr.clone() {
            withdraw(state, member, Log::Intact);
        }
    } else if !state.isr.contains(&leader) {
        // Its log is now the partition's history, and what the others were known to hold is another one.
        state.isr.clear();
        state.eligible.clear();
        state.candidates.clear();
        state.purged.cleaned_below = Offset(0);
    }
    mark_unclean(state, leader);
    install(state, leader);
}

pub(super) fn install(state: &mut PartitionState, leader: NodeId) {
    state.leader = Some(leader);
    state.isr.insert(leader);
}

/// Notes the epoch in which `leader`, who is yet to be installed, will lead.
pub(super) fn mark_unclean(state: &mut PartitionState, leader: NodeId) {
    let stays = state.leader == Some(leader);
    state.unclean_epoch = Some(if stays { state.leader_epoch } else { state.leader_epoch.next() });
}

/// An operator's election, decided on the state in `seen_epoch`.
pub(super) fn by_command(
    draft: &mut Draft,
    id: PartitionId,
    leader: NodeId,
    seen_epoch: LeaderEpoch,
    end_offset: Offset,
    missed_erasure: bool,
) -> Result<()> {
    let topic = Arc::clone(topics::find(draft.metadata(), id.topic)?);
    let (name, (_, state)) = (&topic.name, topic.partition(id.index)?);
    let refuse = |code, fault: String| Err(Error::new(code, format!("{name}/{} {fault}", id.index)));
    if !state.replicas.contains(&leader) {
        let replicas: Vec<_> = state.replicas.iter().map(ToString::to_string).collect();
        let fault = format!("has no replica on broker {leader}; choose from {}", replicas.join(", "));
        return refuse(ErrorCode::InvalidRequest, fault);
    }
    if !draft.metadata().is_active(leader) {
        let fault = format!("cannot be led by broker {leader}, which is down; start it, or choose another");
        return refuse(ErrorCode::NotEnoughBrokers, fault);
    }
    if state.leader_epoch != seen_epoch {
        let fault = "has changed its leader since the loss was worked out; see whether it still needs an election";
        return refuse(ErrorCode::InvalidRequest, fault.to_owned());
    }
    revise(draft, id, |state| force(state, leader));
    audit::note(draft, Some(&topic), Event::LeaderForced { partition: id.index, leader, end_offset, missed_erasure });
    Ok(())
}
