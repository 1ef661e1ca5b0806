//! Finds a leader for a partition that has no running replica known to be complete, by comparing logs (R10, R19).
//!
//! Every candidate once held everything committed, and fewer than `min_isr` replicas may lose data. So among `min_isr`
//! candidates one is complete, and the greatest of their logs is too. Other replicas do not count: one that left the
//! ISR early can end in a later epoch and still lack committed records.
//!
//! A log that is known to be lost counts among those, as an empty one: its directory was emptied, it is an outdated copy
//! (R24), or its broker is decommissioned as dead. But it cannot be the complete one, so it is never the one elected.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::control::LogEnd;
use skidway_model::metadata::{Metadata, PartitionState};
use skidway_model::{BrokerEpoch, Moment, NodeId, Offset, PartitionEpoch, PartitionId};

use super::partition::revise;
use super::{Draft, check_epoch, election};

/// How long an unclean election waits, from the first answer, for a better one. Running brokers answer twice in it.
const UNCLEAN_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Recovery {
    polls: BTreeMap<PartitionId, Poll>,
}

/// The answers given in one state of a partition.
#[derive(Clone, Debug)]
struct Poll {
    epoch: PartitionEpoch,
    opened: Moment,
    answers: BTreeMap<NodeId, Answer>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    pub broker_epoch: BrokerEpoch,
    /// `None` from an outdated copy, which offers nothing.
    pub end: Option<LogEnd>,
    pub watermark: Offset,
}

impl Recovery {
    /// Takes a replica's answer, given in the partition's current state.
    pub(super) fn answer(&mut self, draft: &mut Draft, id: PartitionId, node: NodeId, answer: Answer, now: Moment) {
        let Some(state) = draft.metadata().partition(id).filter(|state| state.leader.is_none()) else { return };
        let fresh = || Poll { epoch: state.partition_epoch, opened: now, answers: BTreeMap::new() };
        let poll = self.polls.entry(id).or_insert_with(fresh);
        if poll.epoch != state.partition_epoch {
            *poll = fresh();
        }
        poll.answers.insert(node, answer);
        poll.conclude(draft, id, now);
    }

    pub(super) fn tick(&mut self, draft: &mut Draft, now: Moment) {
        let committed = draft.committed();
        self.polls.retain(|id, poll| committed.partition(*id).is_some_and(|state| state.partition_epoch == poll.epoch));
        for (id, poll) in &self.polls {
            poll.conclude(draft, *id, now);
        }
    }
}

impl Poll {
    /// Elects, if the answers allow it.
    fn conclude(&self, draft: &mut Draft, id: PartitionId, now: Moment) {
        let metadata = draft.metadata();
        let Some(state) = metadata.partition(id).filter(|state| state.partition_epoch == self.epoch) else { return };
        let settings = metadata.topic_settings(&metadata.topics[&id.topic]);
        let offers = self.offers(metadata, state);
        let is_emptied = |node: &NodeId, end: &LogEnd| state.emptied.contains(node) && *end == LogEnd::default();
        let best = offers.iter().find(|(node, end)| state.candidates.contains(node) && !is_emptied(node, end));

        // An eligible replica that is away counts among those to be heard: it may be the only complete one.
        let holders = state.eligible.len() + state.candidates.len();
        let needed = if settings.write_caching { holders } else { holders.min(state.min_isr as usize) };
        let has_answered = |node: NodeId| state.candidates.contains(&node) && self.answer_of(metadata, node).is_some();
        let heard = state.eligible.union(&state.candidates);
        let heard = heard.filter(|node| has_answered(**node) || metadata.is_written_off(**node)).count();
        if let Some(&(best, end)) = best
            && heard >= needed
            && !self.is_known_short(best, end, settings.write_caching)
        {
            revise(draft, id, |state| {
                // Without syncs, all of them may have lost the same records. And from an unclean election until the ISR
                // reaches the minimum, too few hold the new history for one of them to be surely complete.
                let is_still_unclean = state.unclean_epoch.is_some() && holders < state.min_isr as usize;
                if settings.write_caching || is_still_unclean {
                    election::mark_unclean(state, best);
                    state.purged.cleaned_below = state.purged.cleaned_below.min(end.offset);
                }
                election::install(state, best);
            });
        } else if settings.unclean_leader_election
            && now.since(self.opened) >= UNCLEAN_WAIT
            && let Some(&(best, _)) = offers.first()
        {
            revise(draft, id, |state| election::force(state, best));
        }
    }

    /// Whether a log is proven to lack committed records. Then more was damaged than the promise covers, and going on is
    /// for an operator to decide. Under write caching a power cut is allowed to take what the others knew of.
    fn is_known_short(&self, node: NodeId, end: LogEnd, write_caching: bool) -> bool {
        let mut witnesses = self.answers.iter().filter(|(witness, _)| !write_caching || **witness == node);
        witnesses.any(|(_, witness)| witness.watermark > end.offset)
    }

    /// The answer of the broker's running process.
    fn answer_of(&self, metadata: &Metadata, node: NodeId) -> Option<&Answer> {
        let answer = self.answers.get(&node).filter(|_| metadata.is_active(node));
        answer.filter(|answer| check_epoch(metadata, node, answer.broker_epoch).is_ok())
    }

    /// The logs on offer: the greatest first, and equals in order of preference.
    fn offers(&self, metadata: &Metadata, state: &PartitionState) -> Vec<(NodeId, LogEnd)> {
        let offer = |node: &NodeId| Some((*node, self.answer_of(metadata, *node)?.end?));
        let mut offers: Vec<_> = state.replicas.iter().filter_map(offer).collect();
        offers.sort_by_key(|(_, end)| Reverse(*end));
        offers
    }
}
