//! The leader's part in a move (R20): pacing the copies, and letting its writes settle before it hands over.
//!
//! A replica that a move is adding is sent records only while it has an allowance, which its driver tops up. What is
//! appended meanwhile is added to that. So the distance shrinks at the driver's rate however fast producers write, and a
//! move always ends. Nobody who is counted on is paced, nor anybody while writes wait for a larger ISR.

use std::time::Duration;

use skidway_model::{Moment, NodeId, Offset};

use crate::Replica;
use crate::leader::Leader;
use crate::progress::{Progress, Sending};
use crate::replica::Role;

/// What a copy that cannot keep up may save of its allowance.
const MOST_SAVED_BYTES: i64 = 16 << 20;

/// A hand-over does not wait longer for the writes in flight.
const DRAIN: Duration = Duration::from_millis(500);
/// Writes are taken again if it has not happened by then, as when the controllers are down.
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

/// How far a replica that a move is adding has come, by the sizes of the leader's own segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copying {
    pub node: NodeId,
    pub left_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Handover {
    began: Moment,
    pub pauses_writes: bool,
}

impl Replica {
    /// The copies that this replica, as the leader, is to send.
    pub fn copies(&self) -> impl Iterator<Item = Copying> {
        let leader = self.leading();
        self.assignment.state.copying().filter_map(move |node| {
            let copied = leader?.followers.get(&node).map_or(Offset(0), |progress| progress.durable);
            let left = self.log.spans().filter(|span| span.end_offset > copied).map(|span| {
                let (base, end) = (span.base_offset.0, span.end_offset.0);
                (u128::from(span.size_bytes) * u128::from(end - base.max(copied.0)) / u128::from(end - base)) as u64
            });
            Some(Copying { node, left_bytes: left.sum(), total_bytes: self.log.size_bytes() })
        })
    }

    /// The paced followers that are ready for records which they lack.
    pub fn waiting_copies(&self) -> impl Iterator<Item = NodeId> {
        let followers = self.leading().into_iter().flat_map(|leader| &leader.followers);
        let waiting = followers.filter(|(_, progress)| {
            let lacks_any = matches!(progress.sending, Sending::Records { next, .. } if next < self.log.end_offset());
            lacks_any && !progress.is_paused() && self.allowance(progress).is_some()
        });
        waiting.map(|(node, _)| *node)
    }

    /// Lets each of [`Self::waiting_copies`] be sent that much more. Allowances that go unused do not pile up.
    pub fn allow_copying(&mut self, bytes: u64) {
        let (share, waiting) = (i64::try_from(bytes).unwrap_or(i64::MAX), self.waiting_copies().collect::<Vec<_>>());
        let Role::Leader(leader) = &mut self.role else { return };
        for node in waiting {
            let allowance = &mut leader.progress(node).allowance;
            let topped_up = if *allowance < share { allowance.saturating_add(share) } else { *allowance };
            *allowance = topped_up.min(share.max(MOST_SAVED_BYTES));
        }
    }

    /// How much the follower may still be sent, if it is paced.
    pub(crate) fn allowance(&self, progress: &Progress) -> Option<usize> {
        let (state, node) = (&self.assignment.state, progress.latest?.0.node);
        let is_paced = state.is_adding(node) && state.has_min_isr() && self.leading()?.may_recopy(node, state);
        is_paced.then(|| usize::try_from(progress.allowance).unwrap_or(0))
    }

    /// Adds what has just been appended to the allowances.
    pub(crate) fn credit_copies(&mut self, bytes: usize) {
        let Role::Leader(leader) = &mut self.role else { return };
        for node in self.assignment.state.copying() {
            let allowance = &mut leader.progress(node).allowance;
            *allowance = allowance.saturating_add(bytes as i64).min(MOST_SAVED_BYTES.max(*allowance));
        }
    }

    /// Keeps up with the hand-over that the metadata asks for, if it does.
    pub(crate) fn review_handover(&mut self, now: Moment) {
        let Role::Leader(leader) = &mut self.role else { return };
        leader.handover = self.assignment.state.handover.map(|_| {
            let began = leader.handover.map_or(now, |handover| handover.began);
            Handover { began, pauses_writes: now.since(began) < LONGEST_PAUSE }
        });
    }

    /// Whether a hand-over would now leave no producer in doubt, or has waited long enough for that.
    pub(crate) fn is_drained(&self, leader: &Leader, now: Moment) -> bool {
        let is_settled = leader.waiters.is_empty() && self.log.high_watermark() == self.log.end_offset();
        leader.handover.is_some_and(|handover| is_settled || now.since(handover.began) >= DRAIN)
    }

    pub(crate) fn leading(&self) -> Option<&Leader> {
        match &self.role {
            Role::Leader(leader) => Some(leader),
            Role::Idle | Role::Follower(_) => None,
        }
    }
}
