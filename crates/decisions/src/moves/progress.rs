//! Takes each move as far as it can go (R20).
//!
//! 1. It leaves the queue when its brokers have room, and adds its new replicas. Those copy as any follower does.
//! 2. Once they are in the ISR, and enough of the target is, a leader that is to leave hands over.
//! 3. The other replicas are dropped, in the same change as the order to delete their logs.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::metadata::{MoveStage, PartitionState, ReplicaEvent};
use skidway_model::{NodeId, PartitionId};

use super::{departure, note};
use crate::partition::revise;
use crate::{Draft, audit, election, orders};

pub(crate) fn advance(draft: &mut Draft) {
    let entries_before = draft.metadata().audit.last_number;
    let moves: Vec<_> = draft.metadata().moves().map(|(id, _, stage)| (id, stage)).collect();
    let mut shortened = BTreeSet::new();
    for &(id, stage) in &moves {
        drop_abandoned(draft, id);
        let state = state(draft, id);
        let changes_nobody = state.newcomers().next().is_none() && state.original().len() == state.replicas.len();
        let is_reordering = changes_nobody && state.destination().len() == state.replicas.len();
        if (is_reordering || stage == MoveStage::HandingOver) && finish(draft, id) {
            shortened.insert(id.topic);
        }
    }
    start_queued(draft, &moves);
    for topic in shortened {
        if draft.metadata().topics[&topic].partitions.iter().all(|state| state.moving.is_none()) {
            note(draft, Some(topic), ReplicaEvent::MovesEnded);
        }
    }
    departure::remove_emptied(draft);
    if draft.metadata().audit.last_number > entries_before {
        audit::prune_changes(draft);
    }
}

/// Drops what was added for an earlier target, as far as nobody counts on it. Without a leader, any log may be the best.
fn drop_abandoned(draft: &mut Draft, id: PartitionId) {
    let state = state(draft, id);
    let is_needed = |node: &NodeId| {
        state.destination().contains(node) || state.eligible.contains(node) || state.candidates.contains(node)
    };
    let abandoned: BTreeSet<_> = state.copying().filter(|node| !is_needed(node)).collect();
    if state.leader.is_none() || abandoned.is_empty() {
        return;
    }
    revise(draft, id, |state| {
        state.replicas.retain(|node| !abandoned.contains(node));
        state.moving.iter_mut().for_each(|moving| moving.adding.retain(|node| !abandoned.contains(node)));
    });
    orders::drop_logs(draft, id, abandoned);
}

/// Makes the target the partition's replicas, unless its leader must hand over first.
fn finish(draft: &mut Draft, id: PartitionId) -> bool {
    let state = state(draft, id);
    let target = state.destination().to_vec();
    let leaving: BTreeSet<_> = state.replicas.iter().copied().filter(|node| !target.contains(node)).collect();
    if state.leader.is_some_and(|leader| leaving.contains(&leader)) {
        if state.handover.is_none() {
            let isr = state.isr.clone();
            let successor = election::least_burdened(&target, &isr, draft.leaderships());
            revise(draft, id, |state| state.handover = successor);
        }
        return false;
    }
    revise(draft, id, |state| {
        state.isr.retain(|node| !leaving.contains(node));
        // The return to the preferred leader would follow in a moment, and would not wait for writes in flight.
        state.handover = target.first().copied();
        (state.replicas, state.moving) = (target, None);
    });
    orders::drop_logs(draft, id, leaving);
    true
}

/// The partitions that lack a replica go first, and otherwise those that have waited longest.
fn start_queued(draft: &mut Draft, moves: &[(PartitionId, MoveStage)]) {
    let mut queued: Vec<_> = moves.iter().filter(|(_, stage)| *stage == MoveStage::Queued).map(|(id, _)| *id).collect();
    queued.sort_by_cached_key(|id| {
        let state = state(draft, *id);
        (state.is_whole(), state.moving.as_ref().map(|moving| moving.ordered))
    });
    let (limit, now) = (draft.metadata().cluster_settings().moves_per_broker, draft.time());
    let mut copies = Copies::default();
    for (id, _) in moves {
        // A copy to a broker that is down is no work for anybody, and must not hold the others up.
        let state = state(draft, *id);
        copies.add(state, state.copying().filter(|node| draft.metadata().is_active(*node)));
    }
    for id in queued {
        let state = state(draft, id);
        let newcomers: Vec<_> = state.newcomers().collect();
        let is_busy = |node: &NodeId| copies.0.get(node).is_some_and(|count| *count >= limit);
        // Writes that wait for a copy must not also wait for others, which may be stuck on a full disk.
        if state.has_min_isr() && newcomers.iter().chain(&state.leader).any(is_busy) {
            continue;
        }
        copies.add(state, newcomers.iter().copied());
        revise(draft, id, |state| {
            state.replicas.extend(&newcomers);
            if let Some(moving) = &mut state.moving {
                moving.adding.extend(&newcomers);
                moving.started.get_or_insert(now);
            }
        });
    }
}

/// How many new replicas each broker sends or receives.
#[derive(Default)]
struct Copies(BTreeMap<NodeId, usize>);

impl Copies {
    fn add(&mut self, state: &PartitionState, receivers: impl Iterator<Item = NodeId>) {
        let Some(leader) = state.leader else { return };
        for node in receivers.flat_map(|receiver| [leader, receiver]) {
            *self.0.entry(node).or_default() += 1;
        }
    }
}

fn state(draft: &Draft, id: PartitionId) -> &PartitionState {
    draft.metadata().partition(id).expect("no topic is deleted while its moves advance")
}
