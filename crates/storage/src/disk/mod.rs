//! The narrow interface through which all storage reaches a disk, so that a model can stand in for it.
//!
//! Every call blocks. The contract is the weakest that POSIX file systems offer: a write is durable once its file is
//! synced, and a created, renamed or removed name once its directory is synced. Until then a power cut may keep, drop
//! or tear any of them, in any order. Only a rename within one directory is atomic.

mod os;

use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;

pub use os::OsDisk;

use crate::error::{Result, StorageError};

pub trait Disk: Debug + Send + Sync {
    /// Opens an empty file for reading and writing, emptying one that exists.
    fn create(&self, path: &Path) -> Result<Box<dyn DiskFile>>;
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> Result<Box<dyn DiskFile>>;
    fn open_read_only(&self, path: &Path) -> Result<Box<dyn DiskFile>>;
    /// Removes a file. One that is not there is no error.
    fn remove(&self, path: &Path) -> Result<()>;
    /// Renames a file or directory within its directory, replacing a file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;
    /// A directory's entries, sorted by name.
    fn list(&self, dir: &Path) -> Result<Vec<DirEntry>>;
    /// Creates a directory whose parent exists. One that is already there is no error.
    fn create_dir(&self, dir: &Path) -> Result<()>;
    /// Removes an empty directory. One that is not there is no error.
    fn remove_dir(&self, dir: &Path) -> Result<()>;
    fn sync_dir(&self, dir: &Path) -> Result<()>;
    /// The space on the volume that holds `path`.
    fn space(&self, path: &Path) -> Result<Space>;

    /// Creates a directory and its missing parents, durably.
    fn create_dir_all(&self, dir: &Path) -> Result<()> {
        if dir.file_name().is_none() {
            return Ok(());
        }
        match self.create_dir(dir) {
            Err(error) if error.is_not_found() => {
                self.create_dir_all(parent_of(dir))?;
                self.create_dir(dir)?;
            }
            other => other?,
        }
        self.sync_dir(parent_of(dir))
    }

    /// The whole of a small file.
    fn read_all(&self, path: &Path) -> Result<Vec<u8>> {
        let file = self.open_read_only(path)?;
        file.read_up_to(0, usize::try_from(file.size()?).unwrap_or(usize::MAX))
    }
}

pub trait DiskFile: Debug + Send + Sync {
    /// The name under which it was opened.
    fn path(&self) -> &Path;
    fn size(&self) -> Result<u64>;
    /// Fills `buffer`, and returns less than its length only at the end of the file.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<usize>;
    /// Writes all of `parts`, one after another.
    fn write_at(&self, position: u64, parts: &[&[u8]]) -> Result<()>;
    fn set_len(&self, size: u64) -> Result<()>;
    /// Makes the contents and the length durable. After a failure the writes are lost, even if a retry succeeds (R16).
    fn sync(&self) -> Result<()>;
    /// A hint to start writing these bytes to the device, without waiting for them.
    fn start_writeback(&self, bytes: Range<u64>);
    /// A hint that these bytes, if they are on the device, are not worth keeping in the cache.
    fn release(&self, bytes: Range<u64>);
    /// A hint to forget the cached copy of synced bytes from `position` on, so that reads show what the device holds.
    fn drop_cache(&self, position: u64);

    /// `length` bytes, or fewer at the end of the file.
    fn read_up_to(&self, position: u64, length: usize) -> Result<Vec<u8>> {
        let mut buffer = vec![0; length];
        let filled = self.read_at(position, &mut buffer)?;
        buffer.truncate(filled);
        Ok(buffer)
    }

    /// Exactly `length` bytes. A file that ends earlier counts as damaged.
    fn read_exact(&self, position: u64, length: usize) -> Result<Vec<u8>> {
        let buffer = self.read_up_to(position, length)?;
        if buffer.len() < length {
            return Err(StorageError::damaged(self.path(), position + buffer.len() as u64, "the file ends too early"));
        }
        Ok(buffer)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// What an unprivileged process can still write.
    pub available_bytes: u64,
    pub total_bytes: u64,
}

/// The directory to sync after a change to `path`.
pub(crate) fn parent_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}
