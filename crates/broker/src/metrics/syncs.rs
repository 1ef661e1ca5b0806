//! Times every sync of the logs' files. Storage reads no clock, so this stands between it and the real disk.

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use prometheus_client::metrics::histogram::Histogram;
use skidway_storage::{DirEntry, Disk, DiskFile, OsDisk, Result, Space};

/// The real disk or one of its files.
#[derive(Debug)]
pub(super) struct Timed<T> {
    pub real: T,
    pub syncs: Histogram,
}

impl<T> Timed<T> {
    fn time(&self, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        let began = Instant::now();
        let outcome = sync();
        self.syncs.observe(began.elapsed().as_secs_f64());
        outcome
    }

    fn wrap(&self, real: Box<dyn DiskFile>) -> Box<dyn DiskFile> {
        Box::new(Timed { real, syncs: self.syncs.clone() })
    }
}

impl Disk for Timed<OsDisk> {
    fn create(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        Ok(self.wrap(self.real.create(path)?))
    }

    fn open(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        Ok(self.wrap(self.real.open(path)?))
    }

    fn open_read_only(&self, path: &Path) -> Result<Box<dyn DiskFile>> {
        self.real.open_read_only(path)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.real.remove(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.real.rename(from, to)
    }

    fn list(&self, dir: &Path) -> Result<Vec<DirEntry>> {
        self.real.list(dir)
    }

    fn create_dir(&self, dir: &Path) -> Result<()> {
        self.real.create_dir(dir)
    }

    fn remove_dir(&self, dir: &Path) -> Result<()> {
        self.real.remove_dir(dir)
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.time(|| self.real.sync_dir(dir))
    }

    fn space(&self, path: &Path) -> Result<Space> {
        self.real.space(path)
    }
}

impl DiskFile for Timed<Box<dyn DiskFile>> {
    fn path(&self) -> &Path {
        self.real.path()
    }

    fn size(&self) -> Result<u64> {
        self.real.size()
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<usize> {
        self.real.read_at(position, buffer)
    }

    fn read_up_to(&self, position: u64, length: usize) -> Result<Vec<u8>> {
        self.real.read_up_to(position, length)
    }

    fn write_at(&self, position: u64, parts: &[&[u8]]) -> Result<()> {
        self.real.write_at(position, parts)
    }

    fn set_len(&self, size: u64) -> Result<()> {
        self.real.set_len(size)
    }

    fn sync(&self) -> Result<()> {
        self.time(|| self.real.sync())
    }

    fn start_writeback(&self, bytes: Range<u64>) {
        self.real.start_writeback(bytes);
    }

    fn release(&self, bytes: Range<u64>) {
        self.real.release(bytes);
    }

    fn drop_cache(&self, position: u64) {
        self.real.drop_cache(position);
    }
}
