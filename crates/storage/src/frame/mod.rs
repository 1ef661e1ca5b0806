//! The frame: a record batch behind 24 bytes of the leader's own, the same on disk and between replicas.
//!
//! The frame's checksum covers those bytes and the batch's header, whose first 21 bytes the batch's own CRC leaves out.
//! So length, offsets, epoch and timestamps are known to be right without reading the records.

mod edit;
mod list;

use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use skidway_model::{LeaderEpoch, Offset, Timestamp};
use skidway_record::BatchHeader;

pub(crate) use edit::erased_by;
pub use list::Frames;

use crate::error::StorageError;

/// What a frame adds to the size of its batch.
pub const FRAME_OVERHEAD: usize = 24;
/// How much of a frame [`Head`] describes.
pub(crate) const HEAD_SIZE: usize = FRAME_OVERHEAD + skidway_record::HEADER_SIZE;
const CRC_SIZE: usize = 4;
const VERSION: u16 = 1;
const STARTS_SEGMENT: u16 = 1;
const FOLLOWS_GAP: u16 = 1 << 1;
const NO_HORIZON: i64 = -1;

/// One stored batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
    pub append_time: Timestamp,
    /// The leader began a segment with this frame.
    pub starts_segment: bool,
    /// Compaction removed the offsets just before this frame.
    pub follows_gap: bool,
    /// When the batch's tombstones may go, once compaction has seen them.
    pub tombstone_horizon: Option<Timestamp>,
    pub header: BatchHeader,
    /// What a consumer gets.
    pub batch: Bytes,
}

/// All that is known of a frame without its records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
    pub append_time: Timestamp,
    pub batch: BatchHeader,
    flags: u16,
    tombstone_horizon: i64,
}

#[derive(Debug)]
pub(crate) enum Flaw {
    Damaged(String),
    Newer(u16),
}

impl Flaw {
    pub fn cut_short() -> Self {
        Self::Damaged("a frame is cut short".to_owned())
    }

    pub fn at(self, path: &Path, position: u64) -> StorageError {
        match self {
            Self::Damaged(problem) => StorageError::damaged(path, position, problem),
            Self::Newer(found) => StorageError::NewerFormat { path: path.to_owned(), found, newest: VERSION },
        }
    }
}

impl Head {
    /// Checks and reads the head that `bytes` begin with.
    pub fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        let mut head = bytes.get(..HEAD_SIZE).ok_or_else(Flaw::cut_short)?;
        if head.get_u32() != crc32c::crc32c(&bytes[CRC_SIZE..HEAD_SIZE]) {
            return Err(Flaw::Damaged("a frame's checksum does not match".to_owned()));
        }
        match head.get_u16() {
            found if found > VERSION => Err(Flaw::Newer(found)),
            _ => Self::read(bytes),
        }
    }

    /// The head of a frame that has been checked or built in this process.
    pub fn of_checked(frame: &[u8]) -> Self {
        Self::read(frame).expect("a frame in memory has been checked")
    }

    fn read(frame: &[u8]) -> Result<Self, Flaw> {
        let batch = BatchHeader::parse(&frame[FRAME_OVERHEAD..]).map_err(|error| Flaw::Damaged(error.to_string()))?;
        if batch.base_offset < 0 || batch.leader_epoch < 0 || batch.next_offset() == i64::MAX {
            return Err(Flaw::Damaged("a batch has an impossible offset or epoch".to_owned()));
        }
        let mut fields = &frame[CRC_SIZE + size_of_val(&VERSION)..];
        Ok(Self {
            base_offset: Offset(batch.base_offset.cast_unsigned()),
            end_offset: Offset(batch.next_offset().cast_unsigned()),
            epoch: LeaderEpoch(batch.leader_epoch.cast_unsigned()),
            batch,
            flags: fields.get_u16(),
            append_time: Timestamp(fields.get_i64()),
            tombstone_horizon: fields.get_i64(),
        })
    }

    /// The size of the whole frame.
    pub fn size(&self) -> usize {
        FRAME_OVERHEAD + self.batch.size
    }

    pub fn starts_segment(&self) -> bool {
        self.flags & STARTS_SEGMENT != 0
    }

    /// How many of the batch's records are left. With none it is a husk.
    pub fn records(&self) -> u64 {
        self.batch.record_count.unsigned_abs().into()
    }

    pub fn tombstone_horizon(&self) -> Option<Timestamp> {
        (self.tombstone_horizon != NO_HORIZON).then_some(Timestamp(self.tombstone_horizon))
    }

    fn follows_gap(&self) -> bool {
        self.flags & FOLLOWS_GAP != 0
    }

    /// Checks that this frame may come next in a log that ends at `end`.
    pub fn check_follows(&self, end: Offset) -> Result<(), Flaw> {
        if self.base_offset == end || self.follows_gap() && self.base_offset > end {
            return Ok(());
        }
        Err(Flaw::Damaged(format!("a batch begins at offset {} where {end} is due", self.base_offset)))
    }

    /// Checks the records of the frame that `bytes` begin with, and whose head this is.
    pub fn check_records(&self, bytes: &[u8]) -> Result<(), Flaw> {
        let batch = bytes.get(FRAME_OVERHEAD..self.size()).ok_or_else(Flaw::cut_short)?;
        skidway_record::verify_crc(batch)
            .map_err(|error| Flaw::Damaged(format!("the batch at offset {}: {error}", self.base_offset)))
    }

    /// The frame that `bytes` begin with, and whose head this is.
    pub fn with_batch(&self, bytes: &Bytes) -> Frame {
        Frame {
            base_offset: self.base_offset,
            end_offset: self.end_offset,
            epoch: self.epoch,
            append_time: self.append_time,
            starts_segment: self.starts_segment(),
            follows_gap: self.follows_gap(),
            tombstone_horizon: self.tombstone_horizon(),
            header: self.batch,
            batch: bytes.slice(FRAME_OVERHEAD..self.size()),
        }
    }
}

/// What the leader adds to a batch.
pub(crate) struct Stamp {
    pub base_offset: Offset,
    pub epoch: LeaderEpoch,
    pub append_time: Timestamp,
    pub starts_segment: bool,
    pub log_append_time: bool,
}

/// Copies a valid batch into a new frame.
pub(crate) fn build(batch: &[u8], stamp: &Stamp) -> Bytes {
    let mut frame = Vec::with_capacity(FRAME_OVERHEAD + batch.len());
    put_unsealed(&mut frame, if stamp.starts_segment { STARTS_SEGMENT } else { 0 }, stamp.append_time, None, batch);
    let batch = &mut frame[FRAME_OVERHEAD..];
    skidway_record::stamp(batch, stamp.base_offset.0.cast_signed(), stamp.epoch.0.cast_signed());
    if stamp.log_append_time {
        skidway_record::set_log_append_time(batch, stamp.append_time.0);
    }
    renew_crc(&mut frame);
    frame.into()
}

/// Writes a frame, all but its checksum.
fn put_unsealed(out: &mut Vec<u8>, flags: u16, append_time: Timestamp, horizon: Option<Timestamp>, batch: &[u8]) {
    out.put_bytes(0, CRC_SIZE);
    out.put_u16(VERSION);
    out.put_u16(flags);
    out.put_i64(append_time.0);
    out.put_i64(horizon.map_or(NO_HORIZON, |horizon| horizon.0));
    out.put_slice(batch);
}

pub(crate) fn renew_crc(frame: &mut [u8]) {
    let crc = crc32c::crc32c(&frame[CRC_SIZE..HEAD_SIZE]);
    frame[..CRC_SIZE].copy_from_slice(&crc.to_be_bytes());
}

/// The position and head of each frame in a checked chunk.
pub(crate) fn heads(chunk: &[u8]) -> impl Iterator<Item = (usize, Head)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let position = next;
        let head = (position < chunk.len()).then(|| Head::of_checked(&chunk[position..]))?;
        next += head.size();
        Some((position, head))
    })
}
