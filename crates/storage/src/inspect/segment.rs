//! Walking one segment file, and comparing what its frames add up to with its index and its neighbours.

use std::ops::ControlFlow::{self, Continue};
use std::path::Path;

use skidway_model::Offset;

use super::{Item, SegmentHeader, Walk};
use crate::checkpoint::Slot;
use crate::disk::DiskFile;
use crate::error::{Result, StorageError, if_present};
use crate::layout;
use crate::segment::{Cursor, Header, Place, Segment, Waypoint, index};

/// What the rest of the directory says about a segment.
pub(super) struct Expected {
    pub slot: Option<Slot>,
    /// By the file's name.
    pub base: Option<Offset>,
    pub is_last: bool,
    /// The end of the segment before, if that was intact.
    pub previous: Option<Waypoint>,
}

impl Walk<'_> {
    /// Returns the state at the segment's end, unless a fault makes that unknown.
    pub(super) fn segment(&mut self, dir: &Path, path: &Path, expected: Expected) -> ControlFlow<(), Option<Waypoint>> {
        let opened = if_present(self.disk.open_read_only(path).and_then(|file| Ok((file.size()?, file))));
        let Some((size, file)) = self.or_fault(opened)?.flatten() else { return Continue(None) };
        let (header, mut tip) = match Header::read_with_history(&*file) {
            Ok(begun) => begun,
            Err(error) => {
                let place = Place { offset: expected.base.unwrap_or_default(), position: 0 };
                // A new segment may be unfinished, but not the only one: the others go only once it is synced.
                let is_tail = expected.previous.is_some() && expected.may_be_unfinished(&error, place);
                self.emit(if is_tail { unfinished(path, place, size) } else { Item::Fault(error) })?;
                return Continue(expected.previous.filter(|_| is_tail));
            }
        };
        self.emit(Item::Segment(SegmentHeader {
            path: path.to_owned(),
            partition: header.partition,
            base_offset: header.base_offset,
            rewrite_generation: header.rewrite_generation,
            epochs: tip.history.epochs.starts().to_vec(),
            producers: tip.history.producers.count(),
            last_append_time: tip.history.last_append_time,
            file_bytes: size,
        }))?;
        if self.cross_check {
            self.or_mismatch(expected.check_header(&*file, &header, &tip))?;
        }

        let (entries, is_intact) = self.frames(&*file, size, &mut tip, &expected)?;
        if self.cross_check && is_intact && expected.slot.is_some() {
            self.or_mismatch(self.check_index(dir, &tip.segment, &entries, expected.is_last))?;
        }
        Continue(is_intact.then_some(tip))
    }

    /// Moves `tip` over the file's frames. Returns the index entries that they call for, and whether all were intact.
    fn frames(
        &mut self,
        file: &dyn DiskFile,
        size: u64,
        tip: &mut Waypoint,
        expected: &Expected,
    ) -> ControlFlow<(), (Vec<index::Entry>, bool)> {
        let mut cursor = Cursor::new(file, tip.segment.start(), size);
        let (mut entries, mut is_intact) = (Vec::new(), true);
        loop {
            let place = cursor.place();
            let (head, taken) = match cursor.peek() {
                Ok(None) => break,
                Ok(Some(head)) => (Some(head), cursor.take(&head).map(|bytes| (head, bytes))),
                Err(error) => (None, Err(error)),
            };
            match taken {
                Ok((head, bytes)) => {
                    entries.extend(tip.add(&head));
                    self.emit(Item::Frame { position: place.position, frame: head.with_batch(&bytes) })?;
                }
                Err(error) if expected.may_be_unfinished(&error, place) => {
                    self.emit(unfinished(file.path(), place, size))?;
                    break;
                }
                Err(error) => {
                    is_intact = false;
                    self.emit(Item::Fault(error))?;
                    // A sound head says where the next frame is. Without one, the rest of the file is unreadable.
                    let Some(head) = head else { break };
                    cursor.skip(&head);
                }
            }
        }
        Continue((entries, is_intact))
    }

    /// The active segment's index lags behind it and is rebuilt at every unclean start, so only what it holds counts.
    fn check_index(&self, dir: &Path, segment: &Segment, entries: &[index::Entry], is_active: bool) -> Result<()> {
        let is_deleted = || self.disk.open_read_only(&layout::segment_path(dir, segment.base_offset)).is_err();
        let (summary, stored) = match index::load(self.disk, dir, segment.base_offset) {
            Err(error) if error.is_damage() && (is_active || is_deleted()) => return Ok(()),
            other => other?,
        };
        let wrong = |position, problem| {
            Err(StorageError::damaged(&layout::index_path(dir, segment.base_offset), position, problem))
        };
        if let Some(number) = stored.iter().zip(entries).position(|(stored, scanned)| stored != scanned) {
            return wrong(index::position_of(number as u64), "an index entry does not match the segment");
        }
        if !is_active && summary != *segment {
            return wrong(0, "the index's summary does not match the segment");
        }
        Ok(())
    }
}

fn unfinished(path: &Path, place: Place, size: u64) -> Item {
    Item::UnfinishedTail {
        path: path.to_owned(),
        position: place.position,
        size_bytes: size.saturating_sub(place.position),
    }
}

impl Expected {
    fn may_be_unfinished(&self, error: &StorageError, place: Place) -> bool {
        error.is_damage() && self.is_last && self.slot.is_some_and(|slot| place.offset >= slot.checkpoint.synced_offset)
    }

    fn check_header(&self, file: &dyn DiskFile, header: &Header, start: &Waypoint) -> Result<()> {
        let partition = self.slot.map_or(header.partition, |slot| slot.partition);
        header.check(file, partition, self.base.unwrap_or(header.base_offset))?;
        let Some(Waypoint { segment, history }) = &self.previous else { return Ok(()) };
        // A rewrite keeps only the batches that the producers need as of some later offset.
        let same_producers = segment.rewrite_generation > 0 || history.producers == start.history.producers;
        let problem = if segment.end_offset != header.base_offset {
            format!(
                "it begins at offset {}, but the segment before it ends at {}",
                header.base_offset, segment.end_offset
            )
        } else if history.epochs.last() != start.history.epochs.last() || !same_producers {
            "its epochs or producers are not those that the segment before it leaves".to_owned()
        } else {
            return Ok(());
        };
        Err(StorageError::damaged(file.path(), 0, problem))
    }
}
