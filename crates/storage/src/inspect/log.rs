//! Walking one log's directory: its checkpoint, and its segments in order.

use std::ops::ControlFlow::{self, Continue};
use std::path::{Path, PathBuf};

use skidway_model::Offset;

use super::segment::Expected;
use super::{Item, Walk};
use crate::checkpoint::Slot;
use crate::disk::DirEntry;
use crate::error::{Result, StorageError, if_present};
use crate::segment::{Header, Waypoint, index};
use crate::{format, layout};

/// A log's directory, and the base offset and rewrite generation of each segment in it.
pub(super) struct Layout {
    dir: PathBuf,
    segments: Vec<(Offset, Option<u32>)>,
}

impl Walk<'_> {
    /// Reports a disagreement between files, unless a swap explains it.
    pub(super) fn or_mismatch(&mut self, result: Result<()>) -> ControlFlow<()> {
        match result {
            Err(error) if !error.is_damage() || !self.has_met_swap() => self.emit(Item::Fault(error)),
            _ => Continue(()),
        }
    }

    fn has_met_swap(&self) -> bool {
        let Some(Layout { dir, segments }) = &self.layout else { return false };
        let entries = self.disk.list(dir).unwrap_or_default();
        let is_news = |segment: &(Offset, Option<u32>)| segment.1 > Some(0) && segments.binary_search(segment).is_err();
        entries.iter().any(|entry| entry.name == layout::SWAP_FILE)
            || self.generations(dir, &entries).iter().any(is_news)
    }

    fn generations(&self, dir: &Path, entries: &[DirEntry]) -> Vec<(Offset, Option<u32>)> {
        let header = |base| Header::read(&*self.disk.open_read_only(&layout::segment_path(dir, base))?);
        let bases = layout::base_offsets(entries, layout::SEGMENT_SUFFIX).into_iter();
        bases.map(|base| (base, header(base).ok().map(|header| header.rewrite_generation))).collect()
    }

    pub(super) fn log(&mut self, dir: &Path) -> ControlFlow<()> {
        // The checkpoint first: a log that grows meanwhile only gets further above its bound.
        let slot = self.read_slot(dir);
        let Some(entries) = self.or_fault(if_present(self.disk.list(dir)))?.flatten() else { return Continue(()) };
        self.layout =
            self.cross_check.then(|| Layout { dir: dir.to_owned(), segments: self.generations(dir, &entries) });
        self.emit(Item::Log { dir: dir.to_owned() })?;
        let slot = self.or_fault(slot)?;
        if let Some(Slot { partition, checkpoint, .. }) = slot {
            self.emit(Item::Checkpoint { path: dir.join(layout::CHECKPOINT_FILE), partition, checkpoint })?;
        }
        let bases = layout::base_offsets(&entries, layout::SEGMENT_SUFFIX);
        let start = slot.map(|slot| slot.checkpoint.start_offset).unwrap_or_default();
        let mut previous = None;
        for (number, &base) in bases.iter().enumerate() {
            let next = bases.get(number + 1);
            let expected = Expected { slot, base: Some(base), is_last: next.is_none(), previous: previous.take() };
            previous = self.segment(dir, &layout::segment_path(dir, base), expected)?;
            // Segments below the start offset are on their way out, in any order.
            previous = previous.filter(|_| next.is_none_or(|&next| next > start));
        }
        if !self.cross_check || entries.iter().any(|entry| entry.name == layout::RESTART_FILE) {
            return Continue(());
        }
        let saved = self.or_fault(format::WAYPOINT.read::<Waypoint>(self.disk, &dir.join(layout::WAYPOINT_FILE)))?;
        if let Some(closed) = saved.flatten().filter(|saved| Some(saved) == previous.as_ref()) {
            // Nothing was appended since the log was closed, so the active segment's index must be whole too.
            self.or_fault(index::load(self.disk, dir, closed.segment.base_offset))?;
        }
        // A slot that was being written is whole at the second look.
        let older_slot = || self.read_slots(dir).and_then(|[_, older]| older);
        if slot.is_some() {
            let older = older_slot().or_else(|_| older_slot());
            self.or_fault(older)?;
        }

        // Retention or a truncation may have moved the checkpoint meanwhile, so a fault must hold by both.
        let (Some(before), Ok(after)) = (slot, self.read_slot(dir)) else { return Continue(()) };
        let start = before.checkpoint.start_offset.max(after.checkpoint.start_offset);
        if bases.first().is_none_or(|&first| first > start) {
            let problem = format!("the segment that holds the start offset {start} is missing");
            self.or_mismatch(Err(StorageError::damaged(dir, 0, problem)))?;
        }
        let synced = before.checkpoint.synced_offset.min(after.checkpoint.synced_offset);
        if let Some(last) = previous.map(|tip| tip.segment).filter(|last| last.end_offset < synced) {
            let problem = format!("the log ends at offset {}, but was synced up to {synced}", last.end_offset);
            let path = layout::segment_path(dir, last.base_offset);
            self.or_mismatch(Err(StorageError::damaged(&path, last.end().position, problem)))?;
        }
        Continue(())
    }

    /// Walks one file, and takes from its neighbours only whether its end may be unfinished.
    pub(super) fn lone_segment(&mut self, dir: &Path, path: &Path) -> ControlFlow<()> {
        let base = path.file_name().and_then(|name| layout::base_offset(name.to_str()?, layout::SEGMENT_SUFFIX));
        let bases = layout::base_offsets(&self.disk.list(dir).unwrap_or_default(), layout::SEGMENT_SUFFIX);
        let slot = self.read_slot(dir).ok().filter(|_| base.is_some());
        self.segment(dir, path, Expected { slot, base, is_last: bases.last().copied() == base, previous: None })?;
        Continue(())
    }

    fn read_slot(&self, dir: &Path) -> Result<Slot> {
        self.read_slots(dir).and_then(|[newer, _]| newer)
    }

    fn read_slots(&self, dir: &Path) -> Result<[Result<Slot>; 2]> {
        let path = dir.join(layout::CHECKPOINT_FILE);
        let file = if_present(self.disk.open_read_only(&path))?.ok_or_else(|| StorageError::missing(&path))?;
        Slot::read_both(&*file)
    }
}
