//! One new segment, written under its staging name.

use skidway_model::Timestamp;

use crate::disk::DiskFile;
use crate::error::Result;
use crate::frame::Frame;
use crate::history::History;
use crate::layout::{self, Home};
use crate::segment::{Header, Segment, index};

const WRITE_BYTES: usize = 256 << 10;
/// One sync of a whole segment would hold up the syncs of every log on the disk.
const SYNC_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Output {
    pub segment: Segment,
    /// The append time of the first frame in its range, kept or not.
    pub since: Timestamp,
    file: Box<dyn DiskFile>,
    entries: Vec<index::Entry>,
    buffer: Vec<u8>,
    written_bytes: u64,
    synced_bytes: u64,
}

impl Output {
    pub fn create(home: &Home, header: Header, history: &History, since: Timestamp) -> Result<Self> {
        let file = home.disk.create(&layout::staged(&layout::segment_path(&home.dir, header.base_offset)))?;
        let (segment, bytes) = header.with_history(history);
        Ok(Self { segment, since, file, entries: Vec::new(), buffer: bytes.into(), written_bytes: 0, synced_bytes: 0 })
    }

    /// Adds a frame, with the flags that its new place calls for. Returns its size.
    pub fn add(&mut self, mut frame: Frame) -> Result<u64> {
        frame.starts_segment = self.segment.is_empty();
        frame.follows_gap |= frame.base_offset > self.segment.end_offset;
        let head = frame.put(&mut self.buffer);
        self.entries.extend(self.segment.add(&head));
        if self.buffer.len() >= WRITE_BYTES {
            self.write()?;
        }
        if self.written_bytes - self.synced_bytes >= SYNC_BYTES {
            self.file.sync()?;
            self.synced_bytes = self.written_bytes;
        }
        Ok(head.size() as u64)
    }

    /// Syncs the segment and writes its index. The caller syncs the directory.
    pub fn finish(mut self, home: &Home) -> Result<Segment> {
        self.write()?;
        self.file.sync()?;
        let index = home.disk.create(&layout::staged(&layout::index_path(&home.dir, self.segment.base_offset)))?;
        index::write(&*index, &self.segment, &self.entries)?;
        Ok(self.segment)
    }

    fn write(&mut self) -> Result<()> {
        self.file.write_at(self.written_bytes, &[&self.buffer])?;
        self.written_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
