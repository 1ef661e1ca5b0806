//! The leader's view of the ISR: moving the watermark, and proposing who should join or leave.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skidway_model::metadata::PartitionState;
use skidway_model::{BrokerEpoch, Moment, NodeId, Now, Offset};

use crate::leader::Leader;
use crate::replica::Role;
use crate::{Assignment, Replica};

/// An ISR that the controller has been asked for, and may have granted already.
#[derive(Clone)]
pub(crate) struct Proposal {
    pub isr: BTreeSet<NodeId>,
    pub added: BTreeMap<NodeId, BrokerEpoch>,
}

/// How far a follower is behind its leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lag {
    /// Those that it has yet to sync. 0 until it has fetched from this leader, which knows nothing of its log before.
    pub offsets: u64,
    /// Since it was last caught up.
    pub time: Duration,
}

impl Leader {
    pub fn on_state_change(&mut self, before: &PartitionState, after: &PartitionState, now: Moment) {
        // Only a higher epoch proves that no copy of the proposal can still be granted (R4).
        if after.partition_epoch > before.partition_epoch {
            self.proposal = None;
        }
        // A broker that has fetched in a later state than this has been given a replica again.
        self.followers.retain(|node, progress| {
            let is_back = progress.latest.is_some_and(|(_, fetch)| fetch.partition_epoch > after.partition_epoch);
            after.replicas.contains(node) || is_back
        });
        for node in after.isr.difference(&before.isr) {
            self.progress(*node).admit(now);
        }
    }

    /// The end of what every member of the ISR, and every proposed member, has synced (R4, R11).
    fn replicated_end(&self, me: NodeId, own: Offset, state: &PartitionState) -> Offset {
        let proposed = self.proposal.iter().flat_map(|proposal| &proposal.isr);
        let others = state.isr.iter().chain(proposed).filter(|node| **node != me);
        others.map(|node| self.followers.get(node).map_or(Offset(0), |progress| progress.durable)).fold(own, Ord::min)
    }

    /// Whether nobody counts on the follower's log, so that it can be emptied.
    pub fn may_recopy(&self, node: NodeId, state: &PartitionState) -> bool {
        let proposed = self.proposal.iter().map(|proposal| &proposal.isr);
        !proposed.chain([&state.isr, &state.eligible, &state.candidates]).any(|nodes| nodes.contains(&node))
    }

    fn must_leave(&mut self, node: NodeId, assignment: &Assignment, end: Offset, now: Moment) -> bool {
        let progress = self.progress(node);
        progress.refresh(end, now);
        // A follower with a full disk has said that it will not catch up, so there is no point in waiting.
        progress.lag(now) > assignment.lag_limit || (progress.is_paused() && progress.durable < end)
    }

    /// The broker epoch at which the follower may join (R5, R6).
    fn may_join(&self, node: NodeId, assignment: &Assignment, high_watermark: Offset) -> Option<BrokerEpoch> {
        let progress = self.followers.get(&node).filter(|progress| progress.is_streaming())?;
        let (peer, fetch) = progress.latest?;
        let fit = progress.durable >= high_watermark.max(self.epoch_start)
            && fetch.partition_epoch == assignment.state.partition_epoch
            && assignment.active.get(&node) == Some(&peer.epoch)
            && !fetch.paused
            && !(progress.lacks_held && self.may_recopy(node, &assignment.state));
        fit.then_some(peer.epoch)
    }
}

impl Replica {
    /// The followers' lag, if this replica leads. One that a move is still adding is left out.
    pub fn lags(&self, now: Moment) -> impl Iterator<Item = (NodeId, Lag)> {
        let (state, end) = (&self.assignment.state, self.log.end_offset());
        let followers = state.replicas.iter().filter(move |node| **node != self.node && !state.is_adding(**node));
        followers.filter_map(move |node| {
            let leader = self.leading()?;
            let lag = match leader.followers.get(node).filter(|progress| progress.latest.is_some()) {
                None => Lag { offsets: 0, time: now.since(leader.since) },
                Some(progress) if state.isr.contains(node) && progress.durable >= end => Lag::default(),
                Some(progress) => {
                    let offsets = end.0.saturating_sub(progress.durable.max(self.log.start_offset()).0);
                    Lag { offsets, time: progress.lag(now) }
                }
            };
            Some((*node, lag))
        })
    }

    /// Does what a leader's latest event has made possible.
    pub(crate) fn lead(&mut self, now: Now) {
        let Role::Leader(leader) = &self.role else { return };
        let state = &self.assignment.state;
        let committed = leader.replicated_end(self.node, self.log.durable_offset(), state);
        let before = self.log.high_watermark();
        if state.has_min_isr() && committed > before {
            self.log.set_high_watermark(committed);
            // What has just been committed stays in memory for the readers that this wakes.
            self.log.forget_cached(before);
        }
        self.apply_trims();
        // A size limit must hold under a burst too. The rules of age can wait for the tick.
        if self.log.high_watermark() > before && self.assignment.settings.limits_size() {
            self.expire(now);
        }
        self.release_waiters();
        self.review_isr(now.moment);
        self.review_handover(now.moment);
    }

    fn review_isr(&mut self, now: Moment) {
        let Role::Leader(leader) = &mut self.role else { return };
        if leader.proposal.is_some() {
            return;
        }
        let state = &self.assignment.state;
        let mut leaving = BTreeSet::new();
        let mut added = BTreeMap::new();
        for &node in state.replicas.iter().filter(|node| **node != self.node) {
            if !state.isr.contains(&node) {
                let epoch = leader.may_join(node, &self.assignment, self.log.high_watermark());
                added.extend(epoch.map(|epoch| (node, epoch)));
            } else if leader.must_leave(node, &self.assignment, self.log.end_offset(), now) {
                leaving.insert(node);
            } else if leader.progress(node).lacks_held && state.isr.len() - leaving.len() > state.min_isr as usize {
                // It was let in to restore the minimum, and can now be spared for its copy.
                leaving.insert(node);
            }
        }
        if !leaving.is_empty() {
            let brokers: Vec<_> = leaving.iter().map(|node| node.0).collect();
            tracing::warn!(partition = %self.assignment.label, ?brokers, "followers have fallen behind");
        }
        if !leaving.is_empty() || !added.is_empty() {
            let isr = state.isr.difference(&leaving).chain(added.keys()).copied().collect();
            leader.proposal = Some(Proposal { isr, added });
        }
    }
}
