//! Replacing a whole log by an empty segment, atomically (R14).
//!
//! The new segment is first stored under the name `restart`. That is the commit point: from then on, whoever finds the
//! file completes the replacement, the last step of which gives the segment its proper name.

use skidway_model::{Offset, OrderId};

use super::Writer;
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::layout::{self, Home};
use crate::segment::Place;
use crate::versioned;

impl Writer {
    pub(super) fn restart(&mut self, base_offset: Offset, header: &[u8], marks: Checkpoint) -> Result<()> {
        self.ensure_files()?;
        begin_restart(&self.home, header)?;
        self.resume_at(base_offset, Place { offset: base_offset, position: header.len() as u64 });
        self.saved_waypoint = None;
        let home = self.home.clone();
        complete_restart(&home, base_offset, marks.last_order, |checkpoint| self.store(checkpoint, true))
    }
}

pub(crate) fn begin_restart(home: &Home, header: &[u8]) -> Result<()> {
    versioned::replace(&*home.disk, &home.dir.join(layout::RESTART_FILE), header)
}

/// Can be repeated after a crash at any point. `store` puts a checkpoint durably in both slots.
pub(crate) fn complete_restart(
    home: &Home,
    base_offset: Offset,
    last_order: OrderId,
    store: impl FnOnce(Checkpoint) -> Result<()>,
) -> Result<()> {
    let entries = home.disk.list(&home.dir)?;
    for suffix in [layout::SEGMENT_SUFFIX, layout::INDEX_SUFFIX] {
        layout::base_offsets(&entries, suffix).into_iter().try_for_each(|base| home.remove_segment(base))?;
    }
    home.disk.remove(&home.dir.join(layout::WAYPOINT_FILE))?;
    let at = base_offset;
    store(Checkpoint { start_offset: at, high_watermark: at, synced_offset: at, last_order, ..Checkpoint::default() })?;
    home.sync_dir()?;
    home.disk.rename(&home.dir.join(layout::RESTART_FILE), &layout::segment_path(&home.dir, base_offset))?;
    home.sync_dir()
}
