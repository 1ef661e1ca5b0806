//! How far one partition has been received, with no I/O.
//!
//! Every stream is opened from the cursor, and whatever it brings passes through the cursor. So a record is neither
//! skipped nor repeated, however often the stream is replaced.

use std::ops::Range;

use skidway_model::Offset;
use skidway_proto::v1::{self, PartitionPosition, RecordSet};

use super::{End, Gap};
use crate::{Error, ErrorCode, PartitionOffsets, Result};

pub(super) struct Cursor {
    partition: u32,
    /// The next offset to receive; `None` until the leader has said where the partition begins.
    pub position: Option<u64>,
    /// The leader epoch of the record before the position, by which a leader detects that it was truncated.
    last_epoch: Option<u32>,
    /// The highest leader epoch seen, which keeps a deposed leader from answering.
    pub leader_epoch: u32,
    pub end: Option<End>,
    /// The epoch of the leader that gave the end.
    end_epoch: u32,
    /// Whether a leader has accepted the position, which may otherwise be past the end of the log.
    accepted: bool,
}

impl Cursor {
    pub fn new(partition: u32, position: Option<u64>, leader_epoch: u32, stop: Option<&PartitionOffsets>) -> Self {
        let end = stop.map(|known| End { partition, offset: known.high_watermark, provisional: known.provisional });
        let end_epoch = stop.map_or(0, |known| known.leader_epoch);
        Self { partition, position, last_epoch: None, leader_epoch, end, end_epoch, accepted: false }
    }

    pub fn is_finished(&self) -> bool {
        self.accepted && self.end.is_some_and(|end| self.position >= Some(end.offset))
    }

    /// Where to open a stream, which no leader older than `routed_epoch` may answer either.
    pub fn to_wire(&self, routed_epoch: u32) -> PartitionPosition {
        let Self { partition, position: offset, leader_epoch, last_epoch, .. } = *self;
        PartitionPosition { partition, offset, leader_epoch: leader_epoch.max(routed_epoch), last_epoch }
    }

    /// Moves past a record set. Returns the offsets in it that are to be handed out.
    pub fn accept(&mut self, topic: &str, set: &RecordSet) -> Result<Range<u64>> {
        if let Some(end) = self.end.as_mut().filter(|_| !set.provisional) {
            if set.high_watermark < end.offset && set.leader_epoch > self.end_epoch {
                let message = format!(
                    "{topic}/{} ended at offset {}, and now ends at {}: an unclean election lost records",
                    self.partition, end.offset, set.high_watermark
                );
                return Err(Error::new(ErrorCode::LogTruncated, message).with_offset(Offset(set.high_watermark)));
            }
            if std::mem::take(&mut end.provisional) {
                end.offset = end.offset.max(set.high_watermark);
            }
        }
        self.accepted = true;
        self.leader_epoch = self.leader_epoch.max(set.leader_epoch);

        let from = self.position.unwrap_or(0);
        let to = self.within_end(set.next_offset).max(from);
        if to > from || set.last_epoch.is_some() {
            self.last_epoch = set.last_epoch;
        }
        self.position = Some(to);
        Ok(from..to)
    }

    /// Moves past deleted offsets. Returns those of them that would have been handed out.
    pub fn skip(&mut self, gap: &v1::Gap) -> Option<Gap> {
        let from_offset = self.position.unwrap_or(gap.from_offset);
        let to_offset = self.within_end(gap.to_offset);
        self.accepted = true;
        (to_offset > from_offset).then(|| {
            self.position = Some(to_offset);
            self.last_epoch = None;
            Gap { partition: self.partition, from_offset, to_offset }
        })
    }

    fn within_end(&self, offset: u64) -> u64 {
        self.end.map_or(offset, |end| offset.min(end.offset))
    }
}
