//! Checking stored bytes that nobody is reading, a piece at a time.

use skidway_model::Offset;

use super::Source;
use crate::error::Result;
use crate::segment::Header;

#[derive(Clone, Debug)]
pub struct ScrubPlan {
    pub(crate) source: Source,
    pub(crate) from: Offset,
    pub(crate) max_bytes: usize,
}

impl ScrubPlan {
    /// Checks at least one frame, and the segment's header with its first. Returns the offset to go on from.
    pub fn run(self) -> Result<Offset> {
        const READ_BYTES: usize = 1 << 20;
        let Source { home, segment, .. } = &self.source;
        let file = self.source.open()?;
        let mut cursor = self.source.seek(&*file, self.from)?.with_read_ahead(self.max_bytes.min(READ_BYTES));
        if cursor.place() == segment.start() {
            Header::read_with_history(&*file)?.0.check(&*file, home.partition, segment.base_offset)?;
        }
        let mut checked = 0;
        while checked < self.max_bytes.max(1)
            && let Some(head) = cursor.peek()?
        {
            checked += cursor.take(&head)?.len();
        }
        Ok(cursor.place().offset)
    }
}
