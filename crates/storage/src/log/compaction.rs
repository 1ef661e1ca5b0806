//! When a log is due for compaction, and how much of it may be compacted.
//!
//! It goes by whole segments. One is cleanable once it is closed, committed, and its last append is older than both
//! `min.compaction.lag.ms` and `retention.min.ms`. Of the time that this leaves before `max.compaction.lag.ms`, one half
//! is for filling a segment and the other for the pass.

use std::time::Duration;

use skidway_model::settings::{Minimum, TopicSettings};
use skidway_model::{Offset, Timestamp};

use super::Log;
use crate::rewrite::{Chore, ChoreKind, Demands, Latest, Need, Pass, Shape, Sieve, Tombstones};
use crate::segment::Segment;

/// However close the two lags are, no more segments than about this wait for the lesser.
const MOST_WAITING_SEGMENTS: u32 = 1000;

/// Where a log stands with compaction. Without that policy, all its bytes are uncleanable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CompactionState {
    pub cleaned_offset: Offset,
    pub clean_bytes: u64,
    /// Not compacted yet, and cleanable.
    pub dirty_bytes: u64,
    /// Not compacted yet, and active, uncommitted or too young.
    pub uncleanable_bytes: u64,
    /// Dirty bytes, as a share of the clean and the dirty.
    pub dirty_ratio: f64,
    /// When the next pass is due if nothing more is appended, and all is committed by then. Never before now.
    pub due: Option<Timestamp>,
    /// The earliest time from which a tombstone may go.
    pub tombstone_horizon: Option<Timestamp>,
    /// An expired tombstone stays because another replica has not compacted past it.
    pub tombstones_wait: bool,
}

#[derive(Default)]
struct Review {
    state: CompactionState,
    /// How many segments a pass may touch.
    cleanable: usize,
    is_due: bool,
    is_overdue: bool,
    /// More is due than the removal of tombstones.
    needs_keys: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Ratio,
    Deadline,
    Tombstone,
}

/// How long compaction leaves a record alone. `None` if it does so for good.
fn protection(settings: &TopicSettings) -> Option<Duration> {
    let lag = settings.compaction?.min_lag;
    match settings.minimum {
        Minimum::Off => Some(lag),
        Minimum::For(age) => Some(lag.max(age)),
        Minimum::Forever => None,
    }
}

fn unprotected_from(segment: &Segment, protection: Duration) -> Timestamp {
    // Append times may be ahead of this clock, which is no reason to wait.
    if protection.is_zero() { Timestamp(i64::MIN) } else { segment.last_append_time.plus(protection) }
}

/// How long a segment may be filled under `max.compaction.lag.ms`.
fn filling_time(settings: &TopicSettings) -> Option<Duration> {
    let (max_lag, protection) = (settings.compaction?.max_lag?, protection(settings)?);
    // A longer `retention.min.ms` overrides the deadline, which then counts from its end.
    let slack = max_lag.checked_sub(protection).unwrap_or(max_lag);
    Some((slack / 2).max(protection / MOST_WAITING_SEGMENTS))
}

/// How long after its first append a segment is closed.
pub(super) fn roll_age(settings: &TopicSettings) -> Duration {
    filling_time(settings).map_or(settings.segment_age, |time| time.min(settings.segment_age))
}

fn ratio(dirty_bytes: u64, clean_bytes: u64) -> f64 {
    dirty_bytes as f64 / (clean_bytes + dirty_bytes).max(1) as f64
}

impl Log {
    /// No record below this is superseded by another below it, and no crash changes that.
    pub fn cleaned_offset(&self) -> Offset {
        self.stored.cleaned_offset.min(self.marks.cleaned_offset)
    }

    pub fn compaction(&self, now: Timestamp, demands: &Demands<'_>) -> CompactionState {
        self.review(now, demands).state
    }

    fn review(&self, now: Timestamp, demands: &Demands<'_>) -> Review {
        let (settings, cleaned_offset) = (demands.settings, self.cleaned_offset());
        let mut review =
            Review { state: CompactionState { cleaned_offset, ..Default::default() }, ..Review::default() };
        let Some(policy) = settings.compaction else {
            review.state.uncleanable_bytes = self.size_bytes();
            return review;
        };
        let protection = protection(settings);
        for segment in self.segments().filter(|segment| !segment.is_empty()) {
            let is_active = segment.base_offset == self.active_base_offset();
            let closes = is_active.then(|| segment.first_append_time.plus(roll_age(settings)));
            let ripe = protection.map(|time| unprotected_from(segment, time)).and_then(|at| closes.max(Some(at)));
            let is_cleanable = segment.end_offset <= self.rewritable_end() && ripe.is_some_and(|ripe| ripe <= now);
            review.cleanable += usize::from(is_cleanable);
            let is_dirty = segment.end_offset > self.marks.cleaned_offset;
            let state = &mut review.state;
            match (is_dirty, is_cleanable) {
                (false, _) => state.clean_bytes += segment.size_bytes,
                (true, true) => state.dirty_bytes += segment.size_bytes,
                (true, false) => state.uncleanable_bytes += segment.size_bytes,
            }

            let ratio = ratio(state.dirty_bytes + state.uncleanable_bytes, state.clean_bytes);
            let by_ratio = (is_dirty && ratio > policy.dirty_ratio).then_some((now, Cause::Ratio));
            let lag = protection.zip(filling_time(settings)).filter(|_| is_dirty);
            let by_lag = lag.map(|(wait, fill)| (segment.first_append_time.plus(wait).plus(fill), Cause::Deadline));
            let by_tombstone = segment.first_horizon.and_then(|(horizon, frame_end)| {
                state.tombstone_horizon = state.tombstone_horizon.into_iter().chain([horizon]).min();
                // Another replica stamped it. It cannot go anywhere until this one has compacted past it.
                if frame_end > self.marks.cleaned_offset {
                    return Some((horizon, Cause::Deadline));
                }
                state.tombstones_wait |= horizon <= now && frame_end > demands.cleaned_everywhere;
                (frame_end <= demands.cleaned_everywhere.min(cleaned_offset)).then_some((horizon, Cause::Tombstone))
            });
            for (at, cause) in [by_ratio, by_lag, by_tombstone].into_iter().flatten() {
                state.due = state.due.into_iter().chain(ripe.map(|ripe| ripe.max(at).max(now))).min();
                if is_cleanable && at <= now {
                    review.is_due = true;
                    review.is_overdue |= cause != Cause::Ratio;
                    review.needs_keys |= cause != Cause::Tombstone;
                }
            }
        }
        review.state.dirty_ratio = ratio(review.state.dirty_bytes, review.state.clean_bytes);
        review
    }

    pub(super) fn compaction_need(&self, now: Timestamp, demands: &Demands<'_>) -> Option<Need> {
        let review = Some(self.review(now, demands)).filter(|review| review.is_due)?;
        let segments = || self.closed.range(..review.cleanable);
        let size_bytes = segments().map(Segment::disk_bytes).sum::<u64>();
        // A run ends with the segment that takes it past `segment.bytes`.
        let run_bytes = segments().map(Segment::disk_bytes).max()?.saturating_add(demands.settings.segment_bytes);
        Some(Need {
            kind: ChoreKind::Compact,
            overdue: review.is_overdue,
            dirty_ratio: review.state.dirty_ratio,
            reserve_bytes: run_bytes.min(size_bytes),
        })
    }

    pub(super) fn compaction_pass(&self, now: Timestamp, demands: &Demands<'_>, memory_bytes: usize) -> Option<Pass> {
        let (settings, review) = (demands.settings, self.review(now, demands));
        // For tombstones alone, only the clean segments: the others' are yet to be stamped.
        let is_in_pass = |segment: &&Segment| review.needs_keys || segment.base_offset < self.marks.cleaned_offset;
        let segments: Vec<_> = self.closed.range(..review.cleanable).take_while(is_in_pass).copied().collect();
        let below = demands.cleaned_everywhere.min(self.cleaned_offset());
        let mut tombstones = Tombstones { now, retention: settings.compaction?.tombstone_retention, below };
        if !segments.iter().any(|segment| tombstones.go_from(segment)) {
            // Then the pass does not depend on the other replicas.
            tombstones.below = Offset(0);
        }
        let goes_by_time = settings.retention.is_some() || settings.ceiling().is_some();
        let max_span = if goes_by_time { settings.segment_age } else { Duration::MAX };
        let from = settings.ceiling().map_or(Offset(0), |_| self.split_below);
        let latest = review.needs_keys.then(|| Latest::new(&self.home, memory_bytes));
        Some(Pass {
            kind: ChoreKind::Compact,
            sieve: Sieve { latest, tombstones: Some(tombstones), ..Sieve::default() },
            shape: Shape::Merged { from, max_bytes: settings.segment_bytes, max_span },
            segments,
        })
    }

    /// Whether the pass is still allowed, and nothing more urgent waits for it.
    pub(super) fn may_go_on_compacting(&self, chore: &Chore, now: Timestamp, demands: &Demands<'_>) -> bool {
        let (settings, Pass { sieve, segments, .. }) = (demands.settings, &chore.pass);
        let (Some(protection), Some(first), Some(last)) = (protection(settings), segments.first(), segments.last())
        else {
            return false;
        };
        // The ceiling needs half the grace for its pieces. Of the other half, compaction may take a part.
        let earlier = now.minus(settings.grace / 4);
        let holds_expired_keys = sieve.latest.as_ref().is_some_and(Latest::has_keys_on_disk)
            && chore.began < earlier
            && settings.expired_through(earlier) >= Some(first.first_append_time);
        unprotected_from(last, protection) <= now
            && sieve.tombstones.is_none_or(|rule| rule.below <= demands.cleaned_everywhere)
            && self.erasure_need(demands).is_none()
            && self.split_need(earlier, settings).is_none()
            && !holds_expired_keys
    }
}
