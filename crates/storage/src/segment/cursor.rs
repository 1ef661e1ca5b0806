//! Walks the frames of a segment file, checking checksums and that each offset follows the last.

use bytes::{Buf, Bytes};
use skidway_model::Offset;

use crate::disk::DiskFile;
use crate::error::{Result, StorageError};
use crate::frame::{Flaw, HEAD_SIZE, Head};

const SCAN_BYTES: usize = 1 << 20;

/// A boundary between frames: the offset at which the frames before it end, and its position in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub offset: Offset,
    pub position: u64,
}

pub(crate) struct Cursor<'a> {
    file: &'a dyn DiskFile,
    place: Place,
    /// The position at which the frames end.
    limit: u64,
    /// The bytes from `place` on that have been read already.
    buffer: Bytes,
    read_ahead: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a dyn DiskFile, place: Place, limit: u64) -> Self {
        Self { file, place, limit, buffer: Bytes::new(), read_ahead: SCAN_BYTES }
    }

    pub fn with_read_ahead(self, read_ahead: usize) -> Self {
        Self { read_ahead, ..self }
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// The head of the next frame, unless the cursor is at its limit.
    pub fn peek(&mut self) -> Result<Option<Head>> {
        if self.place.position >= self.limit {
            return Ok(None);
        }
        self.fill(HEAD_SIZE)?;
        self.buffered_head().map(Some).map_err(|flaw| self.fault(flaw))
    }

    /// Moves past the frame that was peeked, without reading its records.
    pub fn skip(&mut self, head: &Head) {
        self.buffer.advance(head.size().min(self.buffer.len()));
        self.place = Place { offset: head.end_offset, position: self.place.position + head.size() as u64 };
    }

    /// Moves past the frame that was peeked, and returns its checked bytes.
    pub fn take(&mut self, head: &Head) -> Result<Bytes> {
        self.fill(head.size())?;
        head.check_records(&self.buffer).map_err(|flaw| self.fault(flaw))?;
        let frame = self.buffer.slice(..head.size());
        self.skip(head);
        Ok(frame)
    }

    /// Takes the frame that was peeked and, in the same piece of memory, those after it that end at or below `below`
    /// and within `max_bytes`. It stops short of a damaged one, which the next call reports.
    pub fn take_run(&mut self, first: &Head, below: Offset, max_bytes: usize) -> Result<Bytes> {
        self.fill(max_bytes.max(first.size()))?;
        let run = self.buffer.clone();
        let mut size = self.take(first)?.len();
        while let Ok(head) = self.buffered_head()
            && head.end_offset <= below
            && size + head.size() <= max_bytes
            && head.check_records(&self.buffer).is_ok()
        {
            size += head.size();
            self.skip(&head);
        }
        Ok(run.slice(..size))
    }

    fn buffered_head(&self) -> Result<Head, Flaw> {
        let head = Head::parse(&self.buffer)?;
        head.check_follows(self.place.offset)?;
        if head.size() as u64 > self.remaining() { Err(Flaw::cut_short()) } else { Ok(head) }
    }

    fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.place.position)
    }

    /// Buffers `wanted` bytes, or as many as there are.
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let remaining = usize::try_from(self.remaining()).unwrap_or(usize::MAX);
        if self.buffer.len() < wanted.min(remaining) {
            // With the next head, so that a run of large frames costs one read each.
            let length = wanted.saturating_add(HEAD_SIZE).max(self.read_ahead).min(remaining);
            self.buffer = self.file.read_up_to(self.place.position, length)?.into();
        }
        Ok(())
    }

    fn fault(&self, flaw: Flaw) -> StorageError {
        flaw.at(self.file.path(), self.place.position)
    }
}
