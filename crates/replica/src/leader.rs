//! The leader's side of replication: checking each fetch against its own log, and noting what the follower lacks.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use skidway_model::control::LogEnd;
use skidway_model::settings::TopicSettings;
use skidway_model::{Moment, NodeId, Now, Offset};
use skidway_storage::Log;

use crate::copying::Handover;
use crate::isr::Proposal;
use crate::produce::Waiter;
use crate::progress::{Hold, Progress, Sending};
use crate::replica::Role;
use crate::{Cleaning, Fetch, Peer, Replica};

pub(crate) struct Leader {
    /// The end offset when this epoch began.
    pub epoch_start: Offset,
    /// When this epoch began. A follower that has never fetched is late from then.
    pub since: Moment,
    pub followers: BTreeMap<NodeId, Progress>,
    pub proposal: Option<Proposal>,
    pub waiters: VecDeque<Waiter>,
    pub handover: Option<Handover>,
}

impl Leader {
    pub fn new(epoch_start: Offset, since: Moment) -> Self {
        Self {
            epoch_start,
            since,
            followers: BTreeMap::new(),
            proposal: None,
            waiters: VecDeque::new(),
            handover: None,
        }
    }

    pub fn progress(&mut self, node: NodeId) -> &mut Progress {
        self.followers.entry(node).or_insert_with(|| Progress::new(self.since))
    }

    pub fn on_tick(&mut self, stall: Duration) {
        self.since = self.since.plus(stall);
        for progress in self.followers.values_mut() {
            progress.excuse(stall);
            progress.hold.take_if(|hold| *hold == Hold::UntilTick);
        }
    }
}

impl Replica {
    pub fn on_fetch(&mut self, peer: Peer, fetch: Fetch, now: Now) {
        let state = &self.assignment.state;
        if peer.node == self.node || fetch.leader_epoch < state.leader_epoch {
            return;
        }
        let is_known = state.replicas.contains(&peer.node);
        if !is_known && fetch.partition_epoch <= state.partition_epoch {
            return;
        }
        let leader = match &mut self.role {
            Role::Leader(leader) if fetch.leader_epoch == state.leader_epoch && is_known => leader,
            // The follower heard of the election, or of the move that adds it, first. Its fetch counts for nothing until
            // this replica has too (R3).
            _ => {
                let kept = self.early_fetches.entry(peer.node).or_insert((peer, fetch));
                if recency(peer, &fetch) > recency(kept.0, &kept.1) {
                    *kept = (peer, fetch);
                }
                return;
            }
        };
        let may_recopy = leader.may_recopy(peer.node, state);
        let progress = leader.progress(peer.node);
        if progress.latest.is_some_and(|(known, latest)| recency(peer, &fetch) <= recency(known, &latest)) {
            return;
        }
        let same_round = progress.latest.is_some_and(|(known, latest)| (known, latest.round) == (peer, fetch.round));
        progress.latest = Some((peer, fetch));
        let verdict = compare(&self.log, fetch.end);
        if !same_round {
            // The follower may have lost what an earlier round vouched for.
            progress.durable = Offset(0);
            progress.cleaning = Cleaning::default();
            progress.sending = verdict;
            progress.hold = None;
        }
        // A member that is a moment ahead has removed only what was due before the minimum was raised.
        progress.lacks_held = (progress.lacks_held || !state.isr.contains(&peer.node))
            && lacks_held(&self.log, fetch.start, &self.assignment.settings, now);
        if let Sending::Records { next, .. } = progress.sending
            && progress.lacks_held
            && may_recopy
        {
            progress.sending = Sending::Restart { end: next };
        }
        if progress.is_streaming() && matches!(verdict, Sending::Records { .. }) {
            progress.record(fetch.durable.min(fetch.end.offset), self.log.end_offset(), now.moment);
            progress.cleaning = fetch.cleaning;
        }
        self.lead(now);
    }

    /// The follower's stream has ended.
    pub fn on_disconnect(&mut self, node: NodeId, now: Now) {
        self.early_fetches.remove(&node);
        if let Role::Leader(leader) = &mut self.role
            && let Some(progress) = leader.followers.get_mut(&node)
        {
            progress.refresh(self.log.end_offset(), now.moment);
            progress.sending = Sending::Nothing;
        }
    }
}

/// Orders one follower's fetches by when they were sent. Every part only rises while those before it stay the same.
fn recency(peer: Peer, fetch: &Fetch) -> impl Ord + use<> {
    (peer.epoch, fetch.round, fetch.partition_epoch, fetch.end.offset, fetch.durable, fetch.cleaning)
}

/// Whether a follower that starts at `start` has deleted records that must stay. It was cut off when the minimum was
/// raised, and as a leader it would have the others delete them too.
fn lacks_held(log: &Log, start: Offset, settings: &TopicSettings, now: Now) -> bool {
    let lacking = log.spans().take_while(|span| span.base_offset < start).last();
    start > log.start_offset()
        && lacking.is_some_and(|span| {
            // Each replica moves through a segment by its own clock under a ceiling, which takes nothing protected.
            let is_ceilings = settings.ceiling().is_some() && start < span.end_offset;
            settings
                .minimum
                .protects(if is_ceilings { span.first_append_time } else { span.last_append_time }, now.wall)
        })
}

/// What a follower whose log ends there needs (R2, R14).
fn compare(log: &Log, end: LogEnd) -> Sending {
    if end.offset < log.base_offset() {
        return Sending::Restart { end: end.offset };
    }
    let agrees = Sending::Records { next: end.offset, told: None };
    match end.last_epoch.and_then(|last| log.epoch_end(last)) {
        Some((epoch, stop)) if Some(epoch) == end.last_epoch && end.offset <= stop => agrees,
        Some((epoch, stop)) => Sending::Divergence { epoch: Some(epoch), end: stop },
        None if end.last_epoch.is_none() && end.offset == log.base_offset() => agrees,
        None => Sending::Divergence { epoch: None, end: Offset(0) },
    }
}
