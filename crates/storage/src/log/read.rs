//! Reading: from memory at once, or else by a plan that says all that the disk thread needs to know.

use std::sync::Arc;

use skidway_model::{Offset, Timestamp};

use super::Log;
use crate::frame::{Frames, heads};
use crate::plan::{AppendTimePlan, ReadPlan, RestartPlan, ScrubPlan, Source, TimePlan};
use crate::segment::Segment;

#[derive(Debug)]
pub enum Read {
    Ready(Frames),
    Disk(ReadPlan),
}

impl Log {
    /// Whole frames, from the one that holds `from`, that end at or below `below` and fit in `max_bytes`. The first is
    /// returned whatever its size. A read may stop at the end of a segment.
    pub fn read(&self, from: Offset, below: Offset, max_bytes: usize) -> Read {
        let (from, below) = (from.max(self.base_offset()), below.min(self.end_offset()));
        if from >= below || !self.settled {
            return Read::Ready(Frames::default());
        }
        match self.cache.read(from, below, max_bytes) {
            Some(frames) => Read::Ready(frames),
            None => Read::Disk(ReadPlan { source: self.source_of(from).into(), from, below, max_bytes }),
        }
    }

    /// Looks for the first record from the start offset on, and below `below`, whose timestamp is at least `target`.
    pub fn find_time(&self, target: Timestamp, below: Offset) -> TimePlan {
        let from = self.start_offset();
        let below = if self.settled { below } else { from };
        let on_disk = self.segments().take_while(|segment| segment.base_offset < below.min(self.written_offset));
        let sources =
            on_disk.filter(|segment| segment.max_timestamp >= target).map(|segment| self.written_part(segment));
        TimePlan {
            home: self.home.clone(),
            sources: sources.collect(),
            unwritten: self.unwritten(),
            target,
            from,
            below,
        }
    }

    /// Looks for the first frame that was appended later than `after`. A log that is not settled seems to end at its
    /// start offset.
    pub fn find_append_time(&self, after: Timestamp) -> AppendTimePlan {
        if !self.settled {
            return AppendTimePlan { source: None, after, otherwise: (self.start_offset(), None) };
        }
        let earlier = self.closed.partition_point(|segment| segment.last_append_time <= after);
        let segment = self.closed.get(earlier).unwrap_or(&self.tip.segment);
        let is_on_disk = segment.last_append_time > after && segment.base_offset < self.written_offset;
        let mut unwritten = self.cache.unwritten().flat_map(|chunk| heads(&chunk.bytes)).map(|(_, head)| head);
        let found = unwritten.find(|head| head.append_time > after);
        let otherwise = found.map_or((self.end_offset(), None), |head| (head.base_offset, Some(head.append_time)));
        AppendTimePlan { source: is_on_disk.then(|| self.written_part(segment)), after, otherwise }
    }

    /// Checks about `max_bytes` of what is on disk, from `from` on. `None` once there is nothing more.
    pub fn scrub(&self, from: Offset, max_bytes: usize) -> Option<ScrubPlan> {
        let from = from.max(self.base_offset());
        (self.settled && from < self.written_offset).then(|| ScrubPlan {
            source: self.source_of(from),
            from,
            max_bytes,
        })
    }

    /// Finds the point at which a follower that is behind the start offset begins again (R14).
    pub fn restart_point(&self) -> RestartPlan {
        let (first, start) = (self.first_segment(), self.start_offset());
        let known = if start >= self.end_offset() {
            Some(Arc::new(self.tip.clone()))
        } else {
            let earlier = self.unwritten_headers.iter().chain(&self.waypoints);
            earlier
                .rev()
                .find(|at| at.segment.base_offset == first.base_offset && at.segment.end_offset <= start)
                .cloned()
        };
        RestartPlan { source: self.written_part(first), known, unwritten: self.unwritten(), start }
    }

    /// Drops the written frames below `below` from memory.
    pub fn forget_cached(&mut self, below: Offset) {
        self.cache.forget(below);
    }

    /// The size of the frames that are in memory only.
    pub fn unwritten_bytes(&self) -> usize {
        self.cache.unwritten_bytes
    }

    /// The size of the frames that are written, and in memory as well.
    pub fn cached_bytes(&self) -> usize {
        self.cache.written_bytes
    }

    fn unwritten(&self) -> Frames {
        let mut frames = Frames::default();
        self.cache.unwritten().for_each(|chunk| frames.push(chunk.bytes.clone(), chunk.end_offset));
        frames
    }

    /// The written part of the segment that holds `offset`, with a hint where to find it.
    fn source_of(&self, offset: Offset) -> Source {
        let segment = self.segments_from(offset).next().unwrap_or(&self.tip.segment);
        let earlier = self.recent_entries.partition_point(|entry| entry.place.offset <= offset);
        let hint = earlier.checked_sub(1).map(|number| self.recent_entries[number].place);
        Source { hint, ..self.written_part(segment) }
    }

    fn written_part(&self, segment: &Segment) -> Source {
        let limit = match self.cache.unwritten().next().map(|chunk| chunk.start) {
            Some(unwritten) if unwritten.offset <= segment.base_offset => segment.start(),
            Some(unwritten) if unwritten.offset < segment.end_offset => unwritten,
            _ => segment.end(),
        };
        self.source(segment, limit.position)
    }

    pub(super) fn source(&self, segment: &Segment, limit: u64) -> Source {
        Source {
            home: self.home.clone(),
            segment: *segment,
            limit,
            hint: None,
            swaps: self.home.swaps(),
            is_swapping: self.queue.is_swapping(),
        }
    }
}
