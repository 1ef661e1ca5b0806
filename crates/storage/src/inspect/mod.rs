//! A read-only walk through stored data, for `skidway log dump` and `skidway log verify`.
//!
//! The walk takes no lock and may run beside a broker. So a fault at the very end of a log, above the synced bound, is
//! reported as an unfinished tail, and a file that retention deletes meanwhile is passed over. Files that disagree
//! with each other are no fault if a rewrite is swapping segments, or has done so since the walk came to their log.

mod log;
mod segment;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use skidway_model::{LeaderEpoch, Offset, PartitionId, Timestamp};

use crate::disk::{Disk, parent_of};
use crate::error::{Result, StorageError, if_present};
use crate::{Checkpoint, Frame, Identity, data_dir, layout};

/// One thing that the walk found, in the order of the files.
#[derive(Clone, Debug)]
pub enum Item {
    /// The identity of a data directory.
    Identity {
        path: PathBuf,
        identity: Identity,
    },
    /// What follows belongs to the log in this directory.
    Log {
        dir: PathBuf,
    },
    Checkpoint {
        path: PathBuf,
        partition: PartitionId,
        checkpoint: Checkpoint,
    },
    /// The frames that follow are in this file.
    Segment(SegmentHeader),
    /// A frame whose checksums hold, and its position in the file.
    Frame {
        position: u64,
        frame: Frame,
    },
    /// Bytes above the synced bound that are not yet, or never became, a whole frame. They are no fault.
    UnfinishedTail {
        path: PathBuf,
        position: u64,
        size_bytes: u64,
    },
    /// Something is damaged, missing, unreadable or of a newer format. The error names the file and the position.
    Fault(StorageError),
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SegmentHeader {
    pub path: PathBuf,
    pub partition: PartitionId,
    pub base_offset: Offset,
    pub rewrite_generation: u32,
    /// As of the base: each epoch with its first offset.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    /// As of the base: how many producers are remembered.
    pub producers: usize,
    pub last_append_time: Timestamp,
    pub file_bytes: u64,
}

/// How much a walk has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    pub logs: u64,
    pub segments: u64,
    pub frames: u64,
    pub records: u64,
    pub frame_bytes: u64,
    pub faults: u64,
}

/// Walks a segment file, a log's directory, a directory of logs or a data directory, checking every frame, until
/// `visit` breaks. It fails only if `path` is none of these.
pub fn dump(disk: &dyn Disk, path: &Path, mut visit: impl FnMut(Item) -> ControlFlow<()>) -> Result<Totals> {
    Walk { disk, cross_check: false, visit: &mut visit, totals: Totals::default(), layout: None }.run(path)
}

/// As [`dump`], and also checks the indexes, and that segments agree with each other and with the checkpoint.
pub fn verify(disk: &dyn Disk, path: &Path, mut visit: impl FnMut(Item) -> ControlFlow<()>) -> Result<Totals> {
    Walk { disk, cross_check: true, visit: &mut visit, totals: Totals::default(), layout: None }.run(path)
}

struct Walk<'a> {
    disk: &'a dyn Disk,
    cross_check: bool,
    visit: &'a mut dyn FnMut(Item) -> ControlFlow<()>,
    totals: Totals,
    /// Of the log that is being walked, as it was first seen.
    layout: Option<log::Layout>,
}

impl Walk<'_> {
    fn run(mut self, path: &Path) -> Result<Totals> {
        let _stopped_early = match self.disk.list(path) {
            Ok(entries) => {
                let has = |name| entries.iter().any(|entry| entry.name == name);
                let is_named_as_log = path.file_name().and_then(|name| layout::partition_of(name.to_str()?)).is_some();
                if has(data_dir::IDENTITY_FILE) {
                    self.data_dir(path)
                } else if is_named_as_log
                    || has(layout::CHECKPOINT_FILE)
                    || !layout::base_offsets(&entries, layout::SEGMENT_SUFFIX).is_empty()
                {
                    self.log(path)
                } else if path.ends_with(data_dir::LOGS_DIR)
                    || entries.iter().any(|entry| layout::partition_of(&entry.name).is_some())
                {
                    self.logs(path)
                } else {
                    return Err(StorageError::NotALog { path: path.to_owned() });
                }
            }
            Err(StorageError::Io { kind: std::io::ErrorKind::NotADirectory, .. }) => {
                let is_named_as_segment = path
                    .file_name()
                    .and_then(|name| layout::base_offset(name.to_str()?, layout::SEGMENT_SUFFIX))
                    .is_some();
                if !is_named_as_segment
                    && self.disk.open_read_only(path)?.read_up_to(0, 4)? != crate::format::SEGMENT.magic
                {
                    return Err(StorageError::NotALog { path: path.to_owned() });
                }
                self.lone_segment(parent_of(path), path)
            }
            Err(StorageError::Io { kind, cause, .. }) => {
                return Err(StorageError::Io { action: "open", path: path.to_owned(), kind, cause });
            }
            Err(error) => return Err(error),
        };
        Ok(self.totals)
    }

    fn emit(&mut self, item: Item) -> ControlFlow<()> {
        match &item {
            Item::Log { .. } => self.totals.logs += 1,
            Item::Segment(_) => self.totals.segments += 1,
            Item::Fault(_) => self.totals.faults += 1,
            Item::Frame { frame, .. } => {
                self.totals.frames += 1;
                self.totals.records += u64::from(frame.header.record_count.cast_unsigned());
                self.totals.frame_bytes += frame.size_bytes();
            }
            _ => {}
        }
        (self.visit)(item)
    }

    /// The value, or `None` after reporting the error as a fault.
    fn or_fault<T>(&mut self, result: Result<T>) -> ControlFlow<(), Option<T>> {
        match result {
            Ok(value) => ControlFlow::Continue(Some(value)),
            Err(error) => self.emit(Item::Fault(error)).map_continue(|()| None),
        }
    }

    fn data_dir(&mut self, dir: &Path) -> ControlFlow<()> {
        if let Some(identity) = self.or_fault(Identity::read(self.disk, dir))?.flatten() {
            self.emit(Item::Identity { path: dir.join(data_dir::IDENTITY_FILE), identity })?;
        }
        self.logs(&dir.join(data_dir::LOGS_DIR))
    }

    fn logs(&mut self, dir: &Path) -> ControlFlow<()> {
        let entries = self.or_fault(if_present(self.disk.list(dir)))?.flatten().unwrap_or_default();
        let mut logs = entries.iter().filter(|entry| entry.is_dir && layout::partition_of(&entry.name).is_some());
        logs.try_for_each(|entry| self.log(&dir.join(&entry.name)))
    }
}
