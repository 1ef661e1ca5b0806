//! Gives leadership back to the preferred replica, which evens the load out after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skidway_model::metadata::{Metadata, PartitionState};
use skidway_model::{Moment, NodeId, PartitionId};

use super::partition::revise;
use super::{Draft, election};

/// How long it must have been in the ISR, so that a broker that keeps failing is not made leader each time it returns.
const PROBATION: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) struct Preferred {
    /// Since when each partition's preferred replica has been in sync without leading.
    waiting: BTreeMap<PartitionId, Moment>,
}

impl Preferred {
    pub(super) fn survey(&mut self, metadata: &Metadata, now: Moment) {
        let waiting = metadata.partitions().filter(|(_, state)| passed_over(state).is_some());
        self.waiting = waiting.map(|(id, _)| (id, self.waiting.get(&id).copied().unwrap_or(now))).collect();
    }

    pub(super) fn restore(&self, draft: &mut Draft, responsive: &BTreeSet<NodeId>, now: Moment) {
        for (id, _) in self.waiting.iter().filter(|(_, since)| now.since(**since) >= PROBATION) {
            let preferred = draft.metadata().partition(*id).and_then(passed_over);
            if let Some(preferred) = preferred.filter(|node| responsive.contains(node)) {
                revise(draft, *id, |state| election::install(state, preferred));
            }
        }
    }
}

/// The preferred replica, if it could lead and does not, and neither a move nor a hand-over has other plans.
fn passed_over(state: &PartitionState) -> Option<NodeId> {
    let preferred = state.replicas.first().filter(|node| state.destination().first() == Some(node));
    preferred
        .copied()
        .filter(|node| state.leader != Some(*node) && state.isr.contains(node) && state.handover.is_none())
}
