//! What a segment file begins with: whose it is, and then the log's history as of its base.
//!
//! The two are separate envelopes, so that a closed segment can be recognized without reading its producers.

use bytes::{Buf, BufMut, Bytes};
use skidway_model::{Offset, PartitionId};

use super::{Segment, Waypoint};
use crate::disk::DiskFile;
use crate::error::{Result, StorageError};
use crate::format::{self, Malformed, Stored};
use crate::history::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub partition: PartitionId,
    pub base_offset: Offset,
    pub rewrite_generation: u32,
}

impl Header {
    /// The summary and the bytes of a new, empty segment.
    pub fn begin(partition: PartitionId, base_offset: Offset, history: &History) -> (Segment, Bytes) {
        Self { partition, base_offset, rewrite_generation: 0 }.with_history(history)
    }

    /// As [`Self::begin`], for a segment with this header.
    pub fn with_history(&self, history: &History) -> (Segment, Bytes) {
        let bytes = [format::SEGMENT.seal(self), format::HISTORY.seal(history)].concat();
        (Segment::empty(self, bytes.len() as u64), bytes.into())
    }

    pub fn read(file: &dyn DiskFile) -> Result<Self> {
        Ok(format::SEGMENT.read_at(file, 0)?.0)
    }

    /// The header, and the state of the log before the segment's first frame.
    pub fn read_with_history(file: &dyn DiskFile) -> Result<(Self, Waypoint)> {
        let (header, size) = format::SEGMENT.read_at(file, 0)?;
        let (history, history_size) = format::HISTORY.read_at(file, size)?;
        Ok((header, Waypoint { segment: Segment::empty(&header, size + history_size), history }))
    }

    /// Checks that `file`, whose header this is, is the segment that its name and directory say.
    pub fn check(&self, file: &dyn DiskFile, partition: PartitionId, base_offset: Offset) -> Result<()> {
        if (self.partition, self.base_offset) == (partition, base_offset) {
            return Ok(());
        }
        let problem = format!("it is the segment of partition {} at offset {}", self.partition, self.base_offset);
        Err(StorageError::damaged(file.path(), 0, problem))
    }
}

impl Stored for Header {
    fn put(&self, out: &mut Vec<u8>) {
        self.partition.put(out);
        out.put_u64(self.base_offset.0);
        out.put_u32(self.rewrite_generation);
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self {
            partition: PartitionId::get(input)?,
            base_offset: Offset(input.try_get_u64()?),
            rewrite_generation: input.try_get_u32()?,
        })
    }
}
