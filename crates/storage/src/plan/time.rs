//! Looking records up by time.
//!
//! Timestamps are the producers' and may go back and forth, but the greatest so far only rises. The index holds that,
//! so a search skips to the last entry before which every record is too early.

use skidway_model::{LeaderEpoch, Offset, Timestamp};

use super::Source;
use crate::error::{Result, StorageError};
use crate::frame::{Frame, Frames};
use crate::layout::Home;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeMatch {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

#[derive(Clone, Debug)]
pub struct TimePlan {
    pub(crate) home: Home,
    /// The segments that hold a late enough timestamp.
    pub(crate) sources: Vec<Source>,
    pub(crate) unwritten: Frames,
    pub(crate) target: Timestamp,
    pub(crate) from: Offset,
    pub(crate) below: Offset,
}

impl TimePlan {
    pub fn run(self) -> Result<Option<TimeMatch>> {
        for source in &self.sources {
            if let Some(found) = self.search_segment(source)? {
                return Ok(Some(found));
            }
        }
        let candidates = self.unwritten.iter().take_while(|frame| frame.base_offset < self.below);
        let mut candidates = candidates.filter(|frame| self.may_match(frame.end_offset, frame.header.max_timestamp));
        candidates.find_map(|frame| self.search_frame(&frame).transpose()).transpose()
    }

    fn may_match(&self, end_offset: Offset, max_timestamp: i64) -> bool {
        end_offset > self.from && max_timestamp >= self.target.0
    }

    fn search_segment(&self, source: &Source) -> Result<Option<TimeMatch>> {
        let file = source.open()?;
        let hint = source.search(|entry| entry.place.offset <= self.from || entry.max_timestamp_before < self.target);
        let mut cursor = source.cursor_at(&*file, hint)?;
        while let Some(head) = cursor.peek()?.filter(|head| head.base_offset < self.below) {
            if !self.may_match(head.end_offset, head.batch.max_timestamp) {
                cursor.skip(&head);
            } else if let Some(found) = self.search_frame(&head.with_batch(&cursor.take(&head)?))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn search_frame(&self, frame: &Frame) -> Result<Option<TimeMatch>> {
        let undecodable = |error| StorageError::undecodable(&self.home.dir, frame.base_offset, error);
        for record in skidway_record::records(&frame.batch).map_err(undecodable)? {
            let record = record.map_err(undecodable)?;
            let (offset, timestamp) = (Offset(record.offset.cast_unsigned()), Timestamp(record.timestamp));
            if (self.from..self.below).contains(&offset) && timestamp >= self.target {
                return Ok(Some(TimeMatch { offset, timestamp, epoch: frame.epoch }));
            }
        }
        Ok(None)
    }
}

/// Finds the append time of the first batch with records, from the one that holds the start offset on.
#[derive(Debug)]
pub(crate) struct StartProbe {
    pub source: Source,
    pub offset: Offset,
}

impl StartProbe {
    /// The time only feeds a metric, so a failure is left for a real read to find.
    pub fn run(self) -> Option<(Offset, Timestamp)> {
        let file = self.source.open().ok()?;
        let mut cursor = self.source.seek(&*file, self.offset).ok()?;
        loop {
            let head = cursor.peek().ok()??;
            if head.records() > 0 || head.end_offset == self.source.segment.end_offset {
                return Some((self.offset, head.append_time));
            }
            cursor.skip(&head);
        }
    }
}
