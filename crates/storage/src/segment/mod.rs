//! A segment: one file of consecutive frames behind a header, with a sparse index in a second file.
//!
//! A [`Segment`] is the fixed-size summary that stays in memory. Like the index and the history, it is a pure function
//! of the header and the frames, so a scan rebuilds all three.

mod cursor;
mod header;
pub(crate) mod index;
mod waypoint;

use bytes::{Buf, BufMut};
use skidway_model::retention::Span;
use skidway_model::{Offset, Timestamp};

pub(crate) use cursor::{Cursor, Place};
pub(crate) use header::Header;
pub(crate) use waypoint::Waypoint;

use crate::format::{Malformed, Stored};
use crate::frame::Head;

/// The summary of one segment. Its times mean nothing while it is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    pub base_offset: Offset,
    /// The base offset of the next segment.
    pub end_offset: Offset,
    /// The size of the frames, without the header.
    pub size_bytes: u64,
    pub records: u64,
    /// How often the segment has been rewritten.
    pub rewrite_generation: u32,
    /// That of the first record. Husks count only where there is nothing else.
    pub first_append_time: Timestamp,
    pub last_append_time: Timestamp,
    /// The greatest timestamp of a record.
    pub max_timestamp: Timestamp,
    /// What time retention goes by: as `max_timestamp`, but a missing or future timestamp counts as the append time.
    pub retention_time: Timestamp,
    /// The earliest tombstone horizon, and the end of the first frame that has it.
    pub(crate) first_horizon: Option<(Timestamp, Offset)>,
    pub(crate) header_bytes: u64,
    pub(crate) index_entries: u64,
    /// The position of the last indexed frame.
    indexed_position: u64,
}

impl Segment {
    pub(crate) fn empty(header: &Header, header_bytes: u64) -> Self {
        const NEVER: Timestamp = Timestamp(i64::MIN);
        Self {
            base_offset: header.base_offset,
            end_offset: header.base_offset,
            size_bytes: 0,
            records: 0,
            rewrite_generation: header.rewrite_generation,
            first_append_time: NEVER,
            last_append_time: NEVER,
            max_timestamp: NEVER,
            retention_time: NEVER,
            first_horizon: None,
            header_bytes,
            index_entries: 0,
            indexed_position: header_bytes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.size_bytes == 0
    }

    /// What retention goes by.
    pub fn span(&self) -> Span {
        let Self {
            base_offset,
            end_offset,
            size_bytes,
            records,
            first_append_time,
            last_append_time,
            retention_time,
            ..
        } = *self;
        Span { base_offset, end_offset, size_bytes, records, first_append_time, last_append_time, retention_time }
    }

    /// The size of its two files.
    pub(crate) fn disk_bytes(&self) -> u64 {
        self.end().position + index::position_of(self.index_entries)
    }

    /// Where the first frame goes.
    pub(crate) fn start(&self) -> Place {
        Place { offset: self.base_offset, position: self.header_bytes }
    }

    /// Where the next frame goes.
    pub(crate) fn end(&self) -> Place {
        Place { offset: self.end_offset, position: self.header_bytes + self.size_bytes }
    }

    /// Accounts for the next frame, and returns its index entry if it gets one.
    pub(crate) fn add(&mut self, head: &Head) -> Option<index::Entry> {
        let place = self.end();
        let entry = (place.position - self.indexed_position >= index::INTERVAL_BYTES).then(|| {
            self.indexed_position = place.position;
            self.index_entries += 1;
            index::Entry { place, max_timestamp_before: self.max_timestamp, append_time: head.append_time }
        });
        let timestamp = Timestamp(head.batch.max_timestamp);
        let believed = if timestamp.0 < 0 { head.append_time } else { timestamp.min(head.append_time) };
        // A husk's times are those of records that are gone, and must keep no others.
        if self.is_empty() || self.records == 0 && head.records() > 0 {
            (self.first_append_time, self.retention_time) = (head.append_time, believed);
        }
        if head.records() > 0 {
            self.retention_time = self.retention_time.max(believed);
            self.max_timestamp = self.max_timestamp.max(timestamp);
        }
        let horizon = head.tombstone_horizon().map(|horizon| (horizon, head.end_offset));
        self.first_horizon = self.first_horizon.into_iter().chain(horizon).min();
        self.records += head.records();
        self.last_append_time = head.append_time;
        self.end_offset = head.end_offset;
        self.size_bytes += head.size() as u64;
        entry
    }
}

impl Stored for Segment {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u64(self.base_offset.0);
        out.put_u64(self.end_offset.0);
        out.put_u64(self.size_bytes);
        out.put_u64(self.records);
        out.put_u32(self.rewrite_generation);
        for time in [self.first_append_time, self.last_append_time, self.max_timestamp, self.retention_time] {
            out.put_i64(time.0);
        }
        let (horizon, frame_end) = self.first_horizon.unwrap_or_default();
        out.put_i64(horizon.0);
        out.put_u64(frame_end.0);
        out.put_u64(self.header_bytes);
        out.put_u64(self.index_entries);
        out.put_u64(self.indexed_position);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let segment = Self {
            base_offset: Offset(input.try_get_u64()?),
            end_offset: Offset(input.try_get_u64()?),
            size_bytes: input.try_get_u64()?,
            records: input.try_get_u64()?,
            rewrite_generation: input.try_get_u32()?,
            first_append_time: Timestamp(input.try_get_i64()?),
            last_append_time: Timestamp(input.try_get_i64()?),
            max_timestamp: Timestamp(input.try_get_i64()?),
            retention_time: Timestamp(input.try_get_i64()?),
            first_horizon: Some((Timestamp(input.try_get_i64()?), Offset(input.try_get_u64()?)))
                .filter(|(_, frame_end)| frame_end.0 > 0),
            header_bytes: input.try_get_u64()?,
            index_entries: input.try_get_u64()?,
            indexed_position: input.try_get_u64()?,
        };
        let fits =
            segment.header_bytes.checked_add(segment.size_bytes).is_some_and(|end| segment.indexed_position <= end);
        if fits && segment.base_offset <= segment.end_offset { Ok(segment) } else { Err(Malformed) }
    }
}
