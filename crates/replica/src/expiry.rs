//! Moving the start offset by the rules of retention.
//!
//! The leader deletes by time and size, and followers copy its start. The ceiling is applied by every replica, so that
//! one which is cut off keeps the promise too. It passes whole segments on a tick, and enters a segment after a look-up
//! on disk. Neither is exact to the millisecond, so reads check it as well.

use std::time::Duration;

use skidway_model::retention::{Fate, Judge, Removal, Rule, Span};
use skidway_model::settings::TopicSettings;
use skidway_model::{Now, Offset, Timestamp};

use crate::{Load, Loaded, Replica};

/// Each move of the start offset costs two syncs, so under a long ceiling it moves only this often.
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// A segment, where it is, and what becomes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Explained {
    pub span: Span,
    pub local: bool,
    pub remote: bool,
    /// When its records go.
    pub fate: Fate,
    /// When the brokers' copies go, if the topic is tiered.
    pub local_fate: Fate,
}

/// What a probe finds: the records below an offset were appended no later than a time.
pub struct Expired {
    below: Offset,
    through: Timestamp,
}

impl Replica {
    /// Every segment's fate under `settings`. `remote_spans` are those in the object store.
    pub fn fates(&self, now: Now, settings: &TopicSettings, remote_spans: &[Span]) -> Vec<Explained> {
        let judge = self.judge(now, settings);
        let local: Vec<_> = judge.local_fates(self.log.spans(), self.log.size_bytes(), self.remote()).collect();
        let remote_spans = remote_spans.iter().copied().filter(|_| self.remote().is_some());
        let explain = |(span, fate): (Span, Fate)| {
            let copy = local.get(local.partition_point(|(copy, _)| copy.end_offset < span.end_offset));
            let copy = copy.filter(|(copy, _)| copy.base_offset < span.end_offset);
            let local_fate = copy.map(|(_, fate)| *fate).unwrap_or_default();
            Explained { span, local: copy.is_some(), remote: span.end_offset <= self.uploaded(), fate, local_fate }
        };
        self.fates_behind(judge, remote_spans).map(explain).collect()
    }

    /// What counts against `retention.bytes`.
    pub fn size_in_both_tiers(&self) -> u64 {
        self.remote().map_or(0, |remote| remote.span.size_bytes) + self.local_only_bytes()
    }

    /// Plans the look-up that tells how far the ceiling has come. Pass its result to [`Self::finish_probe`].
    pub fn take_probe(&mut self, now: Now) -> Option<Load<Expired>> {
        let settings = &self.assignment.settings;
        let expired = settings.expired_through(now.wall)?;
        let can_move = self.is_steady() && self.log.start_offset() < self.log.high_watermark();
        if !can_move || now.moment < self.next_probe || self.log.oldest_append_time()? > expired {
            return None;
        }
        self.next_probe = now.moment.plus(LONGEST_PROBE_INTERVAL.min(settings.grace / 8));
        let plan = self.log.find_append_time(expired);
        Some(self.load(move || plan.run().map(|(below, _)| Expired { below, through: expired })))
    }

    pub fn finish_probe(&mut self, loaded: Loaded<Expired>, now: Now) {
        let Ok(Some(Expired { below, through })) = self.accept(loaded, now) else { return };
        // A hold, or a longer ceiling, may have come meanwhile.
        if Some(through) <= self.assignment.settings.expired_through(now.wall) {
            self.remove_below(below, Rule::Ceiling);
            self.roll_if_due(now);
        }
    }

    /// Deletes the whole segments that are due.
    pub(crate) fn expire(&mut self, now: Now) {
        if !self.is_leader() {
            let Some(expired) = self.assignment.settings.expired_through(now.wall) else { return };
            let passed = self.log.spans().take_while(|span| span.last_append_time <= expired).last();
            return passed.into_iter().for_each(|span| self.remove_below(span.end_offset, Rule::Ceiling));
        }
        let judge = self.judge(now, &self.assignment.settings);
        let whole = self.fates_behind(judge, self.remote().map(|remote| remote.span).into_iter());
        let removed: Vec<_> = due(whole, now.wall).collect();
        let local = judge.local_fates(self.log.spans(), self.log.size_bytes(), self.remote());
        let offloaded = due(local, now.wall).last().map_or(Offset(0), |(end, _)| end);
        for (end, rule) in removed {
            self.remove_below(end, rule);
        }
        self.log.advance_start(offloaded.max(self.start_offset()));
    }

    /// Makes the records below `to` unreadable in both tiers, as far as they are committed.
    pub(crate) fn remove_below(&mut self, to: Offset, rule: Rule) {
        let to = to.min(self.log.high_watermark());
        // What is in the object store is accounted for when it is deleted there.
        let from = self.log.start_offset().max(self.uploaded());
        let spans = self.log.spans().skip_while(|span| span.end_offset <= from);
        let records =
            spans.take_while(|span| span.base_offset < to).map(|span| span.share_within(span.records, from, to)).sum();
        let size = self.log.size_bytes();
        self.removed_below = self.removed_below.max(to);
        self.log.advance_start(to);
        if from < to && self.is_leader() {
            self.reporter.removals.push(Removal { rule, from, to, records, bytes: size - self.log.size_bytes() });
        }
    }

    /// A new segment takes space, and the next append rolls in any case. Followers copy their leader's rolls, but a
    /// rewrite needs a closed segment, and must not wait for a leader.
    pub(crate) fn roll_if_due(&mut self, now: Now) {
        let settings = &self.assignment.settings;
        let rewrites = settings.ceiling().is_some() || settings.compaction.is_some();
        if (rewrites || (self.is_leader() && self.full.is_none())) && self.log.roll_is_due(now.wall, settings) {
            self.log.roll();
        }
    }

    fn judge<'a>(&self, now: Now, settings: &'a TopicSettings) -> Judge<'a> {
        Judge { settings, high_watermark: self.log.high_watermark(), now: now.wall }
    }

    /// The fates of `remote`, and then of the segments that only the brokers have.
    fn fates_behind(
        &self,
        judge: Judge<'_>,
        remote: impl Iterator<Item = Span> + Clone,
    ) -> impl Iterator<Item = (Span, Fate)> {
        let uploaded = self.uploaded();
        let local = || self.log.spans().skip_while(move |span| span.end_offset <= uploaded);
        // A segment that is partly uploaded must not count as what remains without that part.
        let weighed = move |span: Span| if span.base_offset < uploaded { Span { size_bytes: 0, ..span } } else { span };
        let total_bytes = remote.clone().map(|span| span.size_bytes).sum::<u64>() + self.local_only_bytes();
        let fates = judge.fates(remote.clone().chain(local().map(weighed)), total_bytes);
        remote.chain(local()).zip(fates.map(|(_, fate)| fate))
    }

    /// The size of the segments of which the object store has nothing.
    fn local_only_bytes(&self) -> u64 {
        let uploaded = self.uploaded();
        let twice = self.log.spans().take_while(|span| span.base_offset < uploaded).map(|span| span.size_bytes);
        self.log.size_bytes() - twice.sum::<u64>()
    }
}

/// The ends of the segments that go now, each with its rule.
fn due(fates: impl Iterator<Item = (Span, Fate)>, now: Timestamp) -> impl Iterator<Item = (Offset, Rule)> {
    fates.map_while(move |(span, fate)| Some((span.end_offset, fate.due(now)?)))
}
