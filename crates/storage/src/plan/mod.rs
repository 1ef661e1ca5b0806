//! Reads that need the disk. A log makes a plan under its lock; the plan runs with no lock held, and blocks.
//!
//! Meanwhile the log may be truncated or lose its first segments. A result or an error is void if the log's generation
//! has changed, or if the start offset has passed the read. A plan whose segment has been rewritten since either still
//! reads the old one, or fails as stale.

mod append_time;
mod read;
mod restart;
mod scrub;
mod time;

pub use append_time::AppendTimePlan;
pub use read::ReadPlan;
pub use restart::RestartPlan;
pub use scrub::ScrubPlan;
pub(crate) use time::StartProbe;
pub use time::{TimeMatch, TimePlan};

use skidway_model::Offset;

use crate::disk::DiskFile;
use crate::error::{Result, StorageError, if_intact, if_present};
use crate::frame::HEAD_SIZE;
use crate::layout::{self, Home};
use crate::segment::{Cursor, Header, Place, Segment, index};

/// The part of one segment that is in its file.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub home: Home,
    pub segment: Segment,
    /// The position up to which frames are written.
    pub limit: u64,
    /// The index's answer, where the log had it in memory.
    pub hint: Option<Place>,
    /// How many swaps the log had queued.
    pub swaps: u64,
    /// The last of them was not finished, so the file may still have been waiting for its name.
    pub is_swapping: bool,
}

impl Source {
    fn open(&self) -> Result<Box<dyn DiskFile>> {
        let opened = self.home.read_segment(self.segment.base_offset);
        // A swap is counted before it renames anything.
        if !self.is_swapping && self.home.swaps() == self.swaps {
            return opened;
        }
        // The generation tells the file from those before and after it. It may get its name between any two looks.
        let path = layout::segment_path(&self.home.dir, self.segment.base_offset);
        for candidate in [&path, &layout::staged(&path), &path] {
            let Some(file) = if_present(self.home.disk.open_read_only(candidate))? else { continue };
            let header = if_intact(Header::read(&*file))?;
            if header.is_some_and(|header| header.rewrite_generation == self.segment.rewrite_generation) {
                return Ok(file);
            }
        }
        Err(if self.home.swaps() == self.swaps { StorageError::missing(&path) } else { StorageError::Stale { path } })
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
