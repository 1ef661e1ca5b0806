//! The names of log directories and their files.
//!
//! A log's directory appears and disappears by a rename, so one that has its proper name was complete: whatever it
//! lacks has been lost.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use skidway_model::{Offset, PartitionId};

use crate::disk::{DirEntry, Disk, DiskFile, parent_of};
use crate::error::{Result, StorageError, if_present};
use crate::versioned::{TEMPORARY_SUFFIX, with_suffix};

pub(crate) const CHECKPOINT_FILE: &str = "checkpoint";
pub(crate) const WAYPOINT_FILE: &str = "waypoint";
/// An empty segment that is to replace all the others (R14).
pub(crate) const RESTART_FILE: &str = "restart";
/// Names the segments that a rewrite replaces, and those that replace them.
pub(crate) const SWAP_FILE: &str = "swap";
/// After the proper name of a file that a rewrite has made, until the swap.
pub(crate) const NEW_SUFFIX: &str = ".new";
/// After the name of a segment that a swap has replaced, until it is unlinked.
pub(crate) const OLD_SUFFIX: &str = ".old";
/// Keys and offsets for which compaction has no room in memory.
pub(crate) const SPILL_SUFFIX: &str = ".spill";
pub(crate) const SCRATCH_SUFFIXES: [&str; 3] = [NEW_SUFFIX, OLD_SUFFIX, SPILL_SUFFIX];
pub(crate) const SEGMENT_SUFFIX: &str = ".log";
pub(crate) const INDEX_SUFFIX: &str = ".index";
const DELETED_SUFFIX: &str = ".deleted";
/// A topic's name may be longer than the ids leave room for in a file name.
const NAME_CHARS_KEPT: usize = 64;
const OFFSET_DIGITS: usize = 20;

/// Where one log lives.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    pub disk: Arc<dyn Disk>,
    pub dir: Arc<Path>,
    pub partition: PartitionId,
    /// Counts the swaps that have been queued, so that a plan can tell whether one came after it.
    swaps: Arc<AtomicU64>,
}

impl Home {
    pub fn new(disk: &Arc<dyn Disk>, dir: &Path, partition: PartitionId) -> Self {
        Self { disk: disk.clone(), dir: dir.into(), partition, swaps: Arc::default() }
    }

    /// Whether both come from one opening of the log.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.swaps, &other.swaps)
    }

    pub fn swaps(&self) -> u64 {
        self.swaps.load(Ordering::SeqCst)
    }

    pub fn count_swap(&self) {
        self.swaps.fetch_add(1, Ordering::SeqCst);
    }

    /// Unlinks the files that end in one of `suffixes`, and says whether there were any. The caller syncs the directory.
    pub fn sweep(&self, suffixes: &[&str]) -> Result<bool> {
        let mut entries = if_present(self.disk.list(&self.dir))?.unwrap_or_default();
        entries.retain(|entry| !entry.is_dir && suffixes.iter().any(|suffix| entry.name.ends_with(suffix)));
        entries.iter().try_for_each(|entry| self.disk.remove(&self.dir.join(&entry.name)))?;
        Ok(!entries.is_empty())
    }

    /// Opens a segment that the log counts on.
    pub fn read_segment(&self, base_offset: Offset) -> Result<Box<dyn DiskFile>> {
        let path = segment_path(&self.dir, base_offset);
        if_present(self.disk.open_read_only(&path))?.ok_or_else(|| StorageError::missing(&path))
    }

    /// Unlinks a segment and its index. The caller syncs the directory.
    pub fn remove_segment(&self, base_offset: Offset) -> Result<()> {
        self.disk.remove(&segment_path(&self.dir, base_offset))?;
        self.disk.remove(&index_path(&self.dir, base_offset))
    }

    pub fn sync_dir(&self) -> Result<()> {
        self.disk.sync_dir(&self.dir)
    }
}

/// The directory of a partition's log: `NAME-INDEX.TOPIC_ID`. The name is only there for people.
pub fn log_dir(logs_dir: &Path, topic_name: &str, partition: PartitionId) -> PathBuf {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let name: String = topic_name.chars().take(NAME_CHARS_KEPT).map(plain).collect();
    logs_dir.join(format!("{name}-{}.{}", partition.index, partition.topic))
}

pub(crate) fn partition_of(dir_name: &str) -> Option<PartitionId> {
    let (rest, topic) = dir_name.rsplit_once('.')?;
    let (_, index) = rest.rsplit_once('-')?;
    Some(PartitionId { topic: topic.parse().ok()?, index: index.parse().ok()? })
}

/// The logs in `logs_dir`, in the order of their ids. It finishes the removals that a crash interrupted.
pub fn list_logs(disk: &dyn Disk, logs_dir: &Path) -> Result<Vec<(PartitionId, PathBuf)>> {
    let mut logs = Vec::new();
    for entry in if_present(disk.list(logs_dir))?.unwrap_or_default().iter().filter(|entry| entry.is_dir) {
        let path = logs_dir.join(&entry.name);
        if let Some(partition) = partition_of(&entry.name) {
            logs.push((partition, path));
        } else if entry.name.strip_suffix(DELETED_SUFFIX).and_then(partition_of).is_some() {
            disk.sync_dir(logs_dir)?;
            remove_tree(disk, &path)?;
            disk.sync_dir(logs_dir)?;
        }
    }
    logs.sort();
    Ok(logs)
}

/// Durably deletes a log that is not open, if it exists. A crash leaves all of it or none.
pub fn remove_log(disk: &dyn Disk, dir: &Path) -> Result<()> {
    let deleted = with_suffix(dir, DELETED_SUFFIX);
    remove_tree(disk, &deleted)?;
    if if_present(disk.rename(dir, &deleted))?.is_some() {
        disk.sync_dir(parent_of(dir))?;
        remove_tree(disk, &deleted)?;
    }
    remove_tree(disk, &with_suffix(dir, TEMPORARY_SUFFIX))?;
    if_present(disk.sync_dir(parent_of(dir))).map(drop)
}

fn remove_tree(disk: &dyn Disk, dir: &Path) -> Result<()> {
    let Some(entries) = if_present(disk.list(dir))? else { return Ok(()) };
    // Only files: a directory in here is somebody else's, and may be a link to anywhere.
    for entry in entries {
        disk.remove(&dir.join(entry.name))?;
    }
    disk.remove_dir(dir)
}

pub(crate) fn segment_path(dir: &Path, base_offset: Offset) -> PathBuf {
    dir.join(format!("{:0OFFSET_DIGITS$}{SEGMENT_SUFFIX}", base_offset.0))
}

pub(crate) fn index_path(dir: &Path, base_offset: Offset) -> PathBuf {
    dir.join(format!("{:0OFFSET_DIGITS$}{INDEX_SUFFIX}", base_offset.0))
}

/// Where the file that is to be at `path` waits for its swap.
pub(crate) fn staged(path: &Path) -> PathBuf {
    with_suffix(path, NEW_SUFFIX)
}

/// The base offset that a file's name states, if it ends in `suffix`.
pub(crate) fn base_offset(name: &str, suffix: &str) -> Option<Offset> {
    let digits = name.strip_suffix(suffix)?;
    let is_ours = digits.len() == OFFSET_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_ours).map(Offset)
}

/// The base offsets, rising, of the files in a listing that end in `suffix`.
pub(crate) fn base_offsets(entries: &[DirEntry], suffix: &str) -> Vec<Offset> {
    entries.iter().filter_map(|entry| base_offset(&entry.name, suffix)).collect()
}
