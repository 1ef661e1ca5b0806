//! Reads that need the disk. A log makes a plan under its lock; the plan runs with no lock held, and blocks.
//!
//! Meanwhile the log may be truncated or lose its first segments. A result or an error is void if the log's generation
//! has changed, or if the start offset has passed the read.

mod read;
mod restart;
mod scrub;
mod time;

pub use read::ReadPlan;
pub use restart::RestartPlan;
pub use scrub::ScrubPlan;
pub(crate) use time::StartProbe;
pub use time::{TimeMatch, TimePlan};

use skidway_model::Offset;

use crate::disk::DiskFile;
use crate::error::{Result, if_intact};
use crate::frame::HEAD_SIZE;
use crate::layout::Home;
use crate::segment::{Cursor, Place, Segment, index};

/// The part of one segment that is in its file.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub home: Home,
    pub segment: Segment,
    /// The position up to which frames are written.
    pub limit: u64,
    /// The index's answer, where the log had it in memory.
    pub hint: Option<Place>,
}

impl Source {
    fn open(&self) -> Result<Box<dyn DiskFile>> {
        self.home.read_segment(self.segment.base_offset)
    }

    /// A cursor at the frame that holds `offset`, or at the first one after it.
    fn seek<'a>(&self, file: &'a dyn DiskFile, offset: Offset) -> Result<Cursor<'a>> {
        let hint = self.hint.or_else(|| self.search(|entry| entry.place.offset <= offset));
        let mut cursor = self.cursor_at(file, hint)?;
        while let Some(head) = cursor.peek()?.filter(|head| head.end_offset <= offset) {
            cursor.skip(&head);
        }
        Ok(cursor)
    }

    fn search(&self, is_early: impl Fn(&index::Entry) -> bool) -> Option<Place> {
        let is_usable = |entry: &index::Entry| entry.place.position < self.limit && is_early(entry);
        index::search(&*self.home.disk, &self.home.dir, &self.segment, is_usable).map(|entry| entry.place)
    }

    /// A cursor at `hint` if the frame there is the one that the index promised, and else at the first frame.
    fn cursor_at<'a>(&self, file: &'a dyn DiskFile, hint: Option<Place>) -> Result<Cursor<'a>> {
        let at =
            |place| Cursor::new(file, place, self.limit).with_read_ahead(index::INTERVAL_BYTES as usize + HEAD_SIZE);
        if let Some(mut cursor) = hint.map(at)
            && if_intact(cursor.peek())?.flatten().is_some()
        {
            return Ok(cursor);
        }
        Ok(at(self.segment.start()))
    }
}
