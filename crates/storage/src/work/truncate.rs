//! Cutting a log's files, in an order that leaves a prefix of the old log at every point (R11).

use std::sync::Arc;

use skidway_model::Offset;

use super::Writer;
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::layout::{self, Home};
use crate::segment::{Cursor, Header, Segment, Waypoint, index};

#[derive(Debug)]
pub(crate) struct Truncation {
    pub to: Offset,
    /// The segment that becomes the active one.
    pub base_offset: Offset,
    /// A state in that segment at or below `to`, if the log had one.
    pub from: Option<Arc<Waypoint>>,
    /// The later segments, newest first.
    pub removed: Vec<Offset>,
}

impl Writer {
    /// Returns the state at the new end.
    pub(super) fn truncate(&mut self, truncation: Truncation, marks: Checkpoint) -> Result<Waypoint> {
        self.sync()?;
        let file = self.home.read_segment(truncation.base_offset)?;
        let mut tip = match truncation.from {
            Some(waypoint) => Arc::unwrap_or_clone(waypoint),
            None => Header::read_with_history(&*file)?.1,
        };
        // The end of the file is no reason to stop, unless an earlier truncation has put the end of the log there.
        let mut entries = Vec::new();
        let below = truncation.to.min(self.written_offset());
        tip.scan(&mut Cursor::new(&*file, tip.segment.end(), u64::MAX), below, &mut entries)?;

        // The bound goes down first, or a crash would make the cut look like damage. The start offset goes down only
        // after the cut, or a crash would make trimmed records readable again.
        let lowered = marks.up_to(tip.segment.end_offset);
        let start_offset = lowered.start_offset.max(self.stored().start_offset);
        self.store(Checkpoint { start_offset, ..lowered }, true)?;
        self.home.disk.remove(&self.home.dir.join(layout::WAYPOINT_FILE))?;
        self.saved_waypoint = None;
        truncation.removed.iter().try_for_each(|&base| self.home.remove_segment(base))?;
        self.home.sync_dir()?;
        cut_segment(&self.home, &tip.segment)?;
        index::cut(&*self.home.disk, &self.home.dir, &tip.segment, &entries)?;
        self.resume_at(tip.segment.base_offset, tip.segment.end());
        Ok(tip)
    }
}

/// Durably makes a segment's file end where `segment` does.
pub(crate) fn cut_segment(home: &Home, segment: &Segment) -> Result<()> {
    let file = home.disk.open(&layout::segment_path(&home.dir, segment.base_offset))?;
    file.set_len(segment.end().position)?;
    file.sync()
}
