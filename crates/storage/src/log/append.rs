//! Growing a log: the leader's appends, a follower's copies of them, and rolls.

use std::sync::Arc;

use bytes::Bytes;
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, Timestamp};
use skidway_record::BatchHeader;

use super::Log;
use super::cache::Chunk;
use super::compaction::roll_age;
use crate::error::{Result, StorageError};
use crate::frame::{self, FRAME_OVERHEAD, Frames, Head, Stamp, heads};
use crate::history::{Appended, Sequence};
use crate::segment::{Header, Place};
use crate::work::Step;

/// Index entries are written this many at a time.
const ENTRIES_PER_WRITE: usize = 64;
/// Stored entries that stay in memory, for readers near the end.
const STORED_ENTRIES_KEPT: usize = 64;
/// A truncation scans from the last waypoint below it, so this is what a failover usually has to read at most.
const WAYPOINT_INTERVAL_BYTES: u64 = 16 << 20;
/// With many producers a waypoint is large, and they are taken less often.
const WAYPOINT_INTERVAL_PER_PRODUCER: u64 = 4 << 10;
const WAYPOINTS_KEPT: usize = 4;

impl Log {
    /// Whether a batch may be appended now, by its producer's sequence (R13).
    pub fn check_sequence(&self, header: &BatchHeader, now: Timestamp) -> Sequence {
        self.tip.history.producers.check(header, self.append_time(now))
    }

    /// Appends a validated batch as the leader.
    ///
    /// # Panics
    /// If the log is not settled, or has seen a higher epoch.
    pub fn append(&mut self, batch: &[u8], epoch: LeaderEpoch, now: Timestamp, settings: &TopicSettings) -> Appended {
        assert!(self.settled, "an append must wait until the log is settled");
        assert!(self.end().last_epoch <= Some(epoch), "epoch {epoch} is behind the log's end {:?}", self.end());
        let would_be = self.tip.segment.size_bytes + (FRAME_OVERHEAD + batch.len()) as u64;
        if would_be > settings.segment_bytes || self.roll_is_due(now, settings) {
            self.roll();
        }
        let start = self.tip.segment.end();
        let append_time = self.append_time(now);
        let stamp = Stamp {
            base_offset: start.offset,
            epoch,
            append_time,
            starts_segment: self.tip.segment.is_empty(),
            log_append_time: settings.log_append_time,
        };
        let frame = frame::build(batch, &stamp);
        self.account(&Head::of_checked(&frame));
        self.store(start, frame);
        Appended { base_offset: start.offset, end_offset: self.end_offset(), append_time }
    }

    /// Appends the leader's frames as a follower, rolling where the leader did. If they do not continue this log, it
    /// is left as it was.
    pub fn append_frames(&mut self, frames: Frames) -> Result<()> {
        self.check_continuation(&frames)?;
        for chunk in frames.into_chunks() {
            let (mut start, mut first) = (self.tip.segment.end(), 0);
            for (position, head) in heads(&chunk) {
                if head.starts_segment() {
                    self.store(start, chunk.slice(first..position));
                    self.roll();
                    (start, first) = (self.tip.segment.end(), position);
                }
                self.account(&head);
            }
            self.store(start, chunk.slice(first..));
        }
        Ok(())
    }

    fn check_continuation(&self, frames: &Frames) -> Result<()> {
        if !self.settled {
            return Err(StorageError::Refused { problem: "the log is being cut".to_owned() });
        }
        let mut end = self.end();
        for (_, head) in frames.chunks().iter().flat_map(|chunk| heads(chunk)) {
            head.check_follows(end.offset)?;
            if let Some(last) = end.last_epoch.filter(|&last| last > head.epoch) {
                let problem =
                    format!("the batch at offset {} has epoch {}, after epoch {last}", head.base_offset, head.epoch);
                return Err(StorageError::Refused { problem });
            }
            (end.last_epoch, end.offset) = (Some(head.epoch), head.end_offset);
        }
        Ok(())
    }

    /// Whether the active segment has to be closed: for `segment.ms`, for `max.compaction.lag.ms`, or because the
    /// ceiling has entered it.
    pub fn roll_is_due(&self, now: Timestamp, settings: &TopicSettings) -> bool {
        let active = &self.tip.segment;
        let is_old = now.since(active.first_append_time) >= roll_age(settings);
        self.settled && !active.is_empty() && (is_old || self.ceiling_has_entered(active, now, settings))
    }

    /// Starts a new segment, unless the active one is empty or the log is not settled.
    pub fn roll(&mut self) {
        if self.tip.segment.is_empty() || !self.settled {
            return;
        }
        self.store_index();
        self.recent_entries.clear();
        let (segment, header) = Header::begin(self.home.partition, self.end_offset(), &self.tip.history);
        let closed = std::mem::replace(&mut self.tip.segment, segment);
        self.closed_bytes += closed.size_bytes;
        self.closed.push_back(closed);
        self.unwritten_headers.push_back(Arc::new(self.tip.clone()));
        self.queue.push(Step::Roll { base_offset: segment.base_offset, header });
    }

    fn append_time(&self, now: Timestamp) -> Timestamp {
        now.max(self.tip.history.last_append_time)
    }

    fn account(&mut self, head: &Head) {
        if let Some(entry) = self.tip.add(head) {
            self.recent_entries.push_back(entry);
            self.unstored_entries += 1;
        }
    }

    /// Caches and queues the frames from `start` to the log's end, which are already accounted for.
    fn store(&mut self, start: Place, bytes: Bytes) {
        if bytes.is_empty() {
            return;
        }
        let end_offset = self.end_offset();
        self.cache.push(Chunk { start, end_offset, bytes: bytes.clone() });
        self.queue.push_frames(bytes, end_offset);
        if self.unstored_entries >= ENTRIES_PER_WRITE {
            self.store_index();
        }
        self.leave_waypoint();
    }

    /// Queues the active segment's summary, and the index entries that are only in memory.
    pub(super) fn store_index(&mut self) {
        let entries = self.recent_entries.range(self.recent_entries.len() - self.unstored_entries..).copied().collect();
        self.queue.push(Step::Index { segment: self.tip.segment, entries });
        self.unstored_entries = 0;
        self.recent_entries.drain(..self.recent_entries.len().saturating_sub(STORED_ENTRIES_KEPT));
    }

    fn leave_waypoint(&mut self) {
        let active = &self.tip.segment;
        let last = self
            .waypoints
            .back()
            .map(|waypoint| &waypoint.segment)
            .filter(|last| last.base_offset == active.base_offset);
        let interval =
            WAYPOINT_INTERVAL_BYTES.max(WAYPOINT_INTERVAL_PER_PRODUCER * self.tip.history.producers.count() as u64);
        if active.size_bytes - last.map_or(0, |last| last.size_bytes) >= interval {
            self.waypoints.push_back(Arc::new(self.tip.clone()));
            self.waypoints.drain(..self.waypoints.len().saturating_sub(WAYPOINTS_KEPT));
        }
    }
}
