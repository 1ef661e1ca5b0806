//! The real file system.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{DirEntry, Disk, DiskFile, Space};
use crate::error::{Result, StorageError, if_present};

/// `IOV_MAX` on Linux and macOS.
const MAX_PARTS: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub struct OsDisk;

#[derive(Debug)]
struct OsFile {
    file: File,
    path: PathBuf,
}

fn failed<'a>(action: &'static str, path: &'a Path) -> impl Fn(io::Error) -> StorageError + 'a {
    move |error| StorageError::io(action, path, error)
}

fn open_with(options: &OpenOptions, action: &'static str, path: &Path) -> Result<Box<dyn DiskFile>> {
    let file = options.open(path).map_err(failed(action, path))?;
    Ok(Box::new(OsFile { file, path: path.to_owned() }))
}

impl Disk for OsDisk {
    fn create(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        open_with(File::options().read(true).write(true).create(true).truncate(true), "create", path)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        open_with(File::options().read(true).write(true), "open", path)
    }

    fn open_read_only(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        open_with(File::options().read(true), "open", path)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        if_present(fs::remove_file(path).map_err(failed("remove", path))).map(drop)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to).map_err(failed("rename", from))
    }

    fn list(&self, dir: &Path) -> Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(dir).map_err(failed("list", dir))? {
            let entry = entry.map_err(failed("list", dir))?;
            let is_dir =
                entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir());
            entries.push(DirEntry { name: entry.file_name().to_string_lossy().into_owned(), is_dir });
        }
        entries.sort();
        Ok(entries)
    }

    fn create_dir(&self, dir: &Path) -> Result<()> {
        match fs::create_dir(dir) {
            Err(_) if dir.is_dir() => Ok(()),
            other => other.map_err(failed("create directory", dir)),
        }
    }

    fn remove_dir(&self, dir: &Path) -> Result<()> {
        if_present(fs::remove_dir(dir).map_err(failed("remove directory", dir))).map(drop)
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        File::open(dir).and_then(|handle| handle.sync_all()).map_err(failed("sync directory", dir))
    }

    fn space(&self, path: &Path) -> Result<Space> {
        let volume = rustix::fs::statvfs(path).map_err(|error| StorageError::io("measure", path, error))?;
        Ok(Space {
            available_bytes: volume.f_bavail.saturating_mul(volume.f_frsize),
            total_bytes: volume.f_blocks.saturating_mul(volume.f_frsize),
        })
    }
}

/// These are only hints, so a failure changes nothing.
#[cfg(target_os = "linux")]
impl OsFile {
    /// Starts writeback of the dirty pages in the range, and drops those that are clean.
    fn advise_unneeded(&self, position: u64, length: Option<NonZeroU64>) {
        let _ = rustix::fs::fadvise(&self.file, position, length, rustix::fs::Advice::DontNeed);
    }

    /// It does not wait, and so leaves any error for the next sync to report (R16).
    fn advise_write(&self, bytes: Range<u64>) {
        use std::ffi::{c_int, c_uint};
        use std::os::fd::AsRawFd;

        const SYNC_FILE_RANGE_WRITE: c_uint = 2;
        // It takes no pointer, so any call is sound.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn sync_file_range(file: c_int, position: i64, length: i64, flags: c_uint) -> c_int;
        }
        let (position, length) = (bytes.start.cast_signed(), (bytes.end - bytes.start).cast_signed());
        sync_file_range(self.file.as_raw_fd(), position, length, SYNC_FILE_RANGE_WRITE);
    }
}

#[cfg(not(target_os = "linux"))]
impl OsFile {
    fn advise_unneeded(&self, _position: u64, _length: Option<NonZeroU64>) {}

    fn advise_write(&self, _bytes: Range<u64>) {}
}

impl DiskFile for OsFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(failed("measure", &self.path))?.len())
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], position + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(StorageError::io("read", &self.path, error)),
            }
        }
        Ok(filled)
    }

    /// Reads into memory that has not been cleared first.
    fn read_up_to(&self, position: u64, length: usize) -> Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(length);
        while buffer.len() < length {
            let next = position + buffer.len() as u64;
            match rustix::io::pread(&self.file, rustix::buffer::spare_capacity(&mut buffer), next) {
                Ok(0) => break,
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(StorageError::io("read", &self.path, error)),
            }
        }
        buffer.truncate(length);
        Ok(buffer)
    }

    fn write_at(&self, mut position: u64, parts: &[&[u8]]) -> Result<()> {
        let mut slices: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match rustix::io::pwritev(&self.file, &rest[..rest.len().min(MAX_PARTS)], position) {
                Ok(0) => return Err(StorageError::io("write", &self.path, io::ErrorKind::WriteZero)),
                Ok(count) => {
                    position += count as u64;
                    IoSlice::advance_slices(&mut rest, count);
                }
                Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(StorageError::io("write", &self.path, error)),
            }
        }
        Ok(())
    }

    fn set_len(&self, size: u64) -> Result<()> {
        self.file.set_len(size).map_err(failed("resize", &self.path))
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(failed("sync", &self.path))
    }

    fn start_writeback(&self, bytes: Range<u64>) {
        self.advise_write(bytes);
    }

    fn release(&self, bytes: Range<u64>) {
        self.advise_unneeded(bytes.start, NonZeroU64::new(bytes.end - bytes.start));
    }

    fn drop_cache(&self, position: u64) {
        // The kernel keeps a page, or a whole large folio, that the range only partly covers.
        const LARGEST_FOLIO: u64 = 2 << 20;
        self.advise_unneeded(position - position % LARGEST_FOLIO, None);
    }
}
