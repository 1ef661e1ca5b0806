//! Handing out chores, and taking in the segments that they make.
//!
//! Like every other change, a swap takes effect in memory at once and queues its file operations. So a truncation or a
//! deletion that follows it already goes by the new segments.

use skidway_model::{Offset, Timestamp};

use super::Log;
use crate::rewrite::{Chore, ChoreKind, Demands, Need, Next, Rewritten, Stage, Tally};
use crate::segment::Segment;
use crate::work::Step;

impl Need {
    /// For a chore that rewrites these segments one at a time.
    pub(super) fn urgent<'a>(kind: ChoreKind, segments: impl Iterator<Item = &'a Segment>) -> Self {
        Self {
            kind,
            overdue: true,
            dirty_ratio: 0.0,
            reserve_bytes: segments.map(Segment::disk_bytes).max().unwrap_or(0),
        }
    }
}

impl Log {
    /// The most urgent chore that is due.
    pub fn need(&self, now: Timestamp, demands: &Demands<'_>) -> Option<Need> {
        if !self.settled || self.has_failed() {
            return None;
        }
        // A split has a deadline, and is short.
        let urgent = self.split_need(now, demands.settings).or_else(|| self.erasure_need(demands));
        urgent.or_else(|| self.compaction_need(now, demands)).filter(|_| !self.queue.is_swapping())
    }

    /// Begins the chore that [`Self::need`] names. It keeps its keys within `memory_bytes`.
    ///
    /// The caller runs one at a time for each log: it does as [`Self::continue_chore`] says, and at any end calls
    /// [`Chore::discard`].
    pub fn begin_chore(&mut self, now: Timestamp, demands: &Demands<'_>, memory_bytes: usize) -> Option<Chore> {
        self.note_erasures(demands);
        let mut pass = match self.need(now, demands)?.kind {
            ChoreKind::Erase => self.erasure_pass(demands),
            ChoreKind::Split => self.split_pass(demands.settings),
            ChoreKind::Compact => self.compaction_pass(now, demands, memory_bytes)?,
        };
        pass.sieve.start = self.stored.start_offset.min(self.start_offset());
        let end = pass.segments.last().map(|last| last.end_offset);
        let header = self.unwritten_headers.iter().find(|header| Some(header.segment.base_offset) == end);
        self.may_have_scratch = true;
        Some(Chore::new(self.home.clone(), self.generation, now, pass, header.cloned()))
    }

    /// To be asked after each step and each wait. It may leave the log with work.
    pub fn continue_chore(&mut self, chore: &mut Chore, now: Timestamp, demands: &Demands<'_>) -> Next {
        if !chore.home.is(&self.home) || self.has_failed() {
            return Next::Void;
        }
        if let Stage::Swapping = chore.stage {
            if self.queue.is_swapping() {
                return Next::Wait;
            }
            chore.stage = Stage::Tidy;
        }
        if chore.generation != self.generation {
            return Next::Void;
        }
        chore.forget_below(self.base_offset());
        if let Some(failure) = &chore.failure {
            return Next::Failed(failure.clone());
        }
        if let Stage::Done = chore.stage {
            return self.conclude(chore);
        }
        if chore.kind() == ChoreKind::Compact && !self.may_go_on_compacting(chore, now, demands) {
            return Next::Void;
        }
        if let Some(tombstones) = &mut chore.pass.sieve.tombstones {
            tombstones.now = tombstones.now.max(now);
        }
        let Stage::Ready(rewritten) = &chore.stage else { return Next::Step };
        if chore.kind() == ChoreKind::Split {
            self.split_below = self.split_below.max(chore.tally.to);
        }
        self.swap(rewritten, &mut chore.tally);
        chore.stage = Stage::Swapping;
        Next::Wait
    }

    /// The end of what may be rewritten (R14).
    pub(super) fn rewritable_end(&self) -> Offset {
        self.high_watermark().min(self.marks.synced_offset).min(self.active_base_offset())
    }

    fn swap(&mut self, rewritten: &Rewritten, tally: &mut Tally) {
        let Rewritten { old, new, removed } = rewritten;
        let first = self.closed.partition_point(|segment| segment.base_offset < old[0].base_offset);
        let mut later = self.closed.split_off(first);
        assert!(later.drain(..old.len()).eq(old.iter().copied()), "a log must have only one chore at a time");
        self.closed.extend(new.iter().copied().chain(later));

        let size_of = |segments: &[Segment]| segments.iter().map(|segment| segment.size_bytes).sum::<u64>();
        self.closed_bytes = self.closed_bytes - size_of(old) + size_of(new);
        tally.removed_bytes += size_of(old).saturating_sub(size_of(new));
        tally.removed_records += removed.records;
        for (order, records) in &removed.by_order {
            self.erasures.entry(*order).and_modify(|progress| progress.removed += records);
        }

        let end = old[old.len() - 1].end_offset;
        self.cache.forget(end);
        self.waypoints.retain(|waypoint| waypoint.segment.base_offset >= end);
        self.unwritten_headers.retain(|header| header.segment.base_offset >= end);
        self.start_time = self.start_time.filter(|_| first > 0);
        self.home.count_swap();
        self.queue.push(Step::Swap(rewritten.swap()));
        self.drop_below_start();
    }

    /// Ends a chore whose swaps are done and whose scratch files are gone.
    fn conclude(&mut self, chore: &Chore) -> Next {
        self.may_have_scratch = false;
        let sieve = &chore.pass.sieve;
        if sieve.latest.is_some() {
            self.marks.cleaned_offset = self.marks.cleaned_offset.max(chore.tally.to);
        }
        let is_unlinking = chore.kind() == ChoreKind::Erase && self.queue.is_unlinking();
        if is_unlinking || self.cleaned_offset() < self.marks.cleaned_offset {
            return Next::Wait;
        }
        for (order, _) in &sieve.erasures {
            self.erasures.entry(*order).and_modify(|progress| progress.is_done = true);
        }
        Next::Finished(chore.tally)
    }
}
