//! The one party that changes a log's files, and so knows what they hold and how much of it is synced.

use bytes::Bytes;
use skidway_model::Offset;

use super::Ending;
use super::pages::Pages;
use crate::checkpoint::{Checkpoint, Slot};
use crate::disk::{DiskFile, parent_of};
use crate::error::Result;
use crate::format;
use crate::history::History;
use crate::layout::{self, Home};
use crate::segment::{Header, Place, Segment, index};
use crate::versioned::{TEMPORARY_SUFFIX, with_suffix};

#[derive(Debug)]
pub(crate) struct Writer {
    pub(super) home: Home,
    /// `None` until the log has files.
    active_base: Option<Offset>,
    /// The active segment, opened for the first write.
    file: Option<Box<dyn DiskFile>>,
    written: Place,
    /// Position 0 means that not even the active segment's name is durable.
    synced: Place,
    pages: Pages,
    /// The newer slot of the checkpoint file.
    pub(super) slot: Slot,
    /// Whether the older slot says the same.
    slots_agree: bool,
    /// The end that the waypoint file describes.
    pub(super) saved_waypoint: Option<Place>,
}

impl Writer {
    /// For a log whose first segment will end at `end` when it is created.
    pub fn without_files(home: Home, end: Place) -> Self {
        let slot = Slot::blank(home.partition);
        Self {
            home,
            active_base: None,
            file: None,
            written: end,
            synced: end,
            pages: Pages::from(end.position),
            slot,
            slots_agree: true,
            saved_waypoint: None,
        }
    }

    /// For a log that is synced to the end of `active`, and whose two slots agree.
    pub fn recovered(home: Home, active: &Segment, slot: Slot, saved_waypoint: Option<Place>) -> Self {
        Self { active_base: Some(active.base_offset), slot, saved_waypoint, ..Self::without_files(home, active.end()) }
    }

    pub fn active_base(&self) -> Option<Offset> {
        self.active_base
    }

    pub fn written_offset(&self) -> Offset {
        self.written.offset
    }

    pub fn synced_offset(&self) -> Offset {
        self.synced.offset
    }

    pub fn stored(&self) -> Checkpoint {
        self.slot.checkpoint
    }

    pub fn has_waypoint_at(&self, end: Place) -> bool {
        self.saved_waypoint == Some(end)
    }

    /// How much of `active` a recovery would have to scan.
    pub fn bytes_since_waypoint(&self, active: &Segment) -> u64 {
        let saved = self.saved_waypoint.filter(|saved| saved.offset > active.base_offset);
        active.end().position.saturating_sub(saved.map_or(0, |saved| saved.position))
    }

    /// Makes the directory under another name, so that it appears complete or not at all.
    pub(super) fn ensure_files(&mut self) -> Result<Offset> {
        if let Some(base) = self.active_base {
            return Ok(base);
        }
        let Home { disk, dir, partition, .. } = &self.home;
        let staging = with_suffix(dir, TEMPORARY_SUFFIX);
        if let Err(error) = disk.create_dir(&staging) {
            if !error.is_not_found() {
                return Err(error);
            }
            disk.create_dir_all(&staging)?;
        }
        let segment = disk.create(&layout::segment_path(&staging, Offset(0)))?;
        segment.write_at(0, &[&Header::begin(*partition, Offset(0), &History::default()).1])?;
        self.slot = Slot::create(&**disk, &staging, *partition, Checkpoint::default())?;
        segment.sync()?;
        disk.sync_dir(&staging)?;
        disk.rename(&staging, dir)?;
        disk.sync_dir(parent_of(dir))?;
        Ok(*self.active_base.insert(Offset(0)))
    }

    fn file(&mut self) -> Result<&dyn DiskFile> {
        let base = self.ensure_files()?;
        let file = match self.file.take() {
            Some(file) => file,
            None => self.home.disk.open(&layout::segment_path(&self.home.dir, base))?,
        };
        Ok(&**self.file.insert(file))
    }

    pub(super) fn append(&mut self, chunks: &[Bytes], end_offset: Offset) -> Result<()> {
        let parts: Vec<&[u8]> = chunks.iter().map(|chunk| &chunk[..]).collect();
        let position = self.written.position;
        self.file()?.write_at(position, &parts)?;
        let size: usize = parts.iter().map(|part| part.len()).sum();
        self.written = Place { offset: end_offset, position: position + size as u64 };
        Ok(())
    }

    pub(super) fn store_index(&mut self, segment: &Segment, entries: &[index::Entry]) -> Result<()> {
        self.ensure_files()?;
        index::store(&*self.home.disk, &self.home.dir, segment, entries).map(drop)
    }

    /// The old segment is synced first, also under write caching. So only the last segment can have a torn tail.
    pub(super) fn roll(&mut self, base_offset: Offset, header: &[u8]) -> Result<()> {
        self.sync()?;
        let file = self.home.disk.create(&layout::segment_path(&self.home.dir, base_offset))?;
        file.write_at(0, &[header])?;
        (self.active_base, self.file) = (Some(base_offset), Some(file));
        self.written = Place { offset: base_offset, position: header.len() as u64 };
        self.synced = Place { offset: base_offset, position: 0 };
        self.pages = Pages::default();
        Ok(())
    }

    /// Whether adding `bytes` to the active segment is all that it takes to store them unsynced.
    pub(super) fn only_has_to_write(&self, bytes: usize, has_readers: bool) -> bool {
        self.file.is_some() && !self.pages.is_due(self.written.position + bytes as u64, has_readers)
    }

    pub(super) fn start_writeback(&self) -> bool {
        let file = self.file.as_ref().filter(|_| self.synced != self.written);
        file.inspect(|file| file.start_writeback(self.synced.position..self.written.position)).is_some()
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        if self.synced != self.written {
            self.file()?.sync()?;
            if self.synced.position == 0 {
                self.home.sync_dir()?;
            }
            self.synced = self.written;
        }
        Ok(())
    }

    /// Goes on from a segment that is synced up to `end`, and ends there.
    pub(super) fn resume_at(&mut self, base_offset: Offset, end: Place) {
        (self.active_base, self.file) = (Some(base_offset), None);
        (self.written, self.synced, self.pages) = (end, end, Pages::from(end.position));
    }

    /// Stores a checkpoint in one slot, or if it must never be lost, in both.
    pub(super) fn store(&mut self, checkpoint: Checkpoint, in_both: bool) -> Result<()> {
        let is_new = checkpoint != self.slot.checkpoint;
        let writes = usize::from(is_new) + usize::from(in_both && (is_new || !self.slots_agree));
        if writes > 0 {
            self.ensure_files()?;
            let file = self.home.disk.open(&self.home.dir.join(layout::CHECKPOINT_FILE))?;
            (0..writes).try_for_each(|_| self.slot.advance(&*file, checkpoint))?;
            self.slots_agree = in_both;
        }
        Ok(())
    }

    /// The second half of a piece of work.
    pub(super) fn conclude(&mut self, ending: &Ending) -> Result<()> {
        let (marks, stored) = (ending.marks, self.stored());
        let deletes = !ending.doomed.is_empty();
        // A stored start offset must lie in the synced part, and a segment must be there before the others go.
        if ending.sync || marks.start_offset > self.synced.offset || deletes && self.synced.position == 0 {
            self.sync()?;
        }
        if let Some(file) = &self.file {
            self.pages.advise(&**file, self.written.position, self.synced.position, ending.has_readers);
        }
        let checkpoint = marks.up_to(self.synced.offset);
        let is_final = checkpoint.must_replace(&stored);
        if is_final || ending.close || ending.checkpoint {
            self.store(checkpoint, is_final || ending.close)?;
        }
        if deletes {
            ending.doomed.iter().try_for_each(|&base| self.home.remove_segment(base))?;
            self.home.sync_dir()?;
        }
        if let Some(waypoint) = &ending.waypoint {
            format::WAYPOINT.write(&*self.home.disk, &self.home.dir.join(layout::WAYPOINT_FILE), waypoint)?;
            self.saved_waypoint = Some(waypoint.segment.end());
        }
        if ending.close {
            self.file = None;
        }
        Ok(())
    }
}
