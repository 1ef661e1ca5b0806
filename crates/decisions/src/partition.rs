//! The one way in which a partition's state changes, so that its invariants are kept in one place.
//!
//! - The leader is in the ISR, and there is one whenever a safe choice is running (R8).
//! - While the ISR is below the minimum the watermark stands still, so whoever leaves it keeps everything committed.
//!   Those replicas are the eligible and the candidates, and they are forgotten as soon as the watermark can move (R8).
//! - A hand-over is to another member of the ISR, and ends with any change of leader.
//! - Every change raises the partition epoch, and a change of leader raises the leader epoch (R4).

use skidway_model::metadata::{Metadata, PartitionState, Record};
use skidway_model::{NodeId, PartitionId};

use super::{Draft, election};

/// Whether a replica's log can still be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Log {
    Intact,
    Suspect,
}

/// Lets `edit` change the state, restores the invariants, and records the result if it differs.
pub(super) fn revise(draft: &mut Draft, id: PartitionId, edit: impl FnOnce(&mut PartitionState)) {
    let Some(before) = draft.metadata().partition(id).cloned() else { return };
    let mut state = before.clone();
    edit(&mut state);

    if !state.leader.is_some_and(|leader| state.isr.contains(&leader)) {
        state.leader = election::safe_leader(draft, &state);
        state.isr.extend(state.leader);
    }
    state.eligible.retain(|node| !state.isr.contains(node));
    state.candidates.retain(|node| !state.isr.contains(node));
    adopt_minimum(draft.metadata(), id, &mut state);
    if state.has_min_isr() {
        state.eligible.clear();
        state.candidates.clear();
    }
    state.emptied.retain(|node| state.candidates.contains(node));
    let is_pending =
        |next: NodeId| state.isr.contains(&next) && state.leader == before.leader && state.leader != Some(next);
    state.handover = state.handover.filter(|next| is_pending(*next));

    if state == before {
        return;
    }
    state.partition_epoch = before.partition_epoch.next();
    if state.leader != before.leader {
        state.leader_epoch = before.leader_epoch.next();
    }
    draft.record(Record::Partition { partition: id, state });
}

/// [`revise`] for every partition that `concerns` picks.
pub(super) fn revise_all(
    draft: &mut Draft,
    concerns: impl Fn(PartitionId, &PartitionState) -> bool,
    edit: impl Fn(PartitionId, &mut PartitionState),
) {
    let partitions = draft.metadata().partitions();
    let picked: Vec<_> = partitions.filter(|(id, state)| concerns(*id, state)).map(|(id, _)| id).collect();
    for id in picked {
        revise(draft, id, |state| edit(id, state));
    }
}

/// Takes a replica out of the ISR, and out of the eligible too if its log is suspect (R8, R9).
///
/// It is noted as eligible or as a candidate whatever the ISR's size, since [`revise`] drops the note where enough
/// members remain. So when several leave in one step and too few remain, all of them count.
pub(super) fn withdraw(state: &mut PartitionState, node: NodeId, log: Log) {
    if state.isr.remove(&node) {
        state.eligible.insert(node);
    }
    if log == Log::Suspect && state.eligible.remove(&node) {
        state.candidates.insert(node);
    }
}

/// Makes [`revise`] record the state even if nothing else changes, which is how a sender learns that it was heard.
pub(super) fn acknowledge(state: &mut PartitionState) {
    state.partition_epoch = state.partition_epoch.next();
}

/// Follows `min.insync.replicas` (R7), except while the ISR is below both the old value and the new.
///
/// Nothing is committed then under either, and the old value is the one under which the records were: a lower one
/// would let R10 settle for too few answers, and a higher one would make it wait for more than it needs. The replicas
/// that a move is adding do not raise it, or writes would wait for their copies.
fn adopt_minimum(metadata: &Metadata, id: PartitionId, state: &mut PartitionState) {
    let Some(topic) = metadata.topics.get(&id.topic) else { return };
    let wanted = metadata.topic_settings(topic).min_isr(state.original().len() as u32);
    if state.isr.len() >= wanted.min(state.min_isr) as usize {
        state.min_isr = wanted;
    }
}
