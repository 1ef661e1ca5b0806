//! The segments that a chore reads, and what its survey learns of each.

use bytes::Bytes;

use crate::disk::DiskFile;
use crate::error::Result;
use crate::frame::Head;
use crate::history::History;
use crate::layout::Home;
use crate::segment::{Cursor, Header, Place, Segment};

const READ_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Input {
    pub segment: Segment,
    /// How many records stay, as far as is known.
    pub kept: u64,
    pub has_keyless: bool,
    /// It has to be rewritten even if `kept` is all its records.
    pub is_marked: bool,
}

impl Input {
    pub fn changes(&self) -> bool {
        self.is_marked || self.kept < self.segment.records
    }

    /// Its size afterwards, if the records that go are of average size.
    pub fn expected_bytes(&self) -> u64 {
        let Segment { size_bytes, records, .. } = self.segment;
        (u128::from(size_bytes) * u128::from(self.kept) / u128::from(records.max(1))) as u64
    }
}

/// Reads one segment from end to end, over any number of steps.
#[derive(Debug)]
pub(super) struct Reader {
    file: Box<dyn DiskFile>,
    place: Place,
    limit: u64,
}

impl Reader {
    /// Also returns the history as of the segment's base.
    pub fn open(home: &Home, segment: &Segment) -> Result<(Self, History)> {
        let file = home.read_segment(segment.base_offset)?;
        let (header, start) = Header::read_with_history(&*file)?;
        header.check(&*file, home.partition, segment.base_offset)?;
        Ok((Self { file, place: segment.start(), limit: segment.end().position }, start.history))
    }

    pub fn is_at_end(&self) -> bool {
        self.place.position >= self.limit
    }

    /// Shows `visit` checked frames until they, and the bytes that it says it has written, make up `budget_bytes`.
    /// Returns that sum.
    pub fn read(&mut self, budget_bytes: u64, mut visit: impl FnMut(&Head, &Bytes) -> Result<u64>) -> Result<u64> {
        let read_ahead = budget_bytes.min(READ_BYTES) as usize;
        let mut cursor = Cursor::new(&*self.file, self.place, self.limit).with_read_ahead(read_ahead);
        let mut moved = 0;
        while moved < budget_bytes
            && let Some(head) = cursor.peek()?
        {
            moved += head.size() as u64 + visit(&head, &cursor.take(&head)?)?;
        }
        self.place = cursor.place();
        Ok(moved)
    }
}
