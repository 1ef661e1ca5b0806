//! A little disk space, set aside and given back when something else fills the volume.
//!
//! Making room takes room: a controller must commit the order to delete, and a log must start a segment before its last
//! one can go. The file has no name, so the space is also free again for the next start, however the node ends.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use rustix::fs::{FallocateFlags, fallocate};
use skidway_storage::{Disk, OsDisk};

const INTERVAL: Duration = Duration::from_millis(200);

/// It is also at most a hundredth of the volume, well inside what `storage.min.free.bytes` keeps free by default.
const MAX_BYTES: u64 = 16 << 20;

pub fn keep(data_dir: PathBuf) {
    thread::spawn(move || {
        let mut reserve = None;
        loop {
            if let Ok(space) = OsDisk.space(&data_dir) {
                let size = MAX_BYTES.min(space.total_bytes / 100);
                if space.available_bytes < size / 4 && reserve.take().is_some() {
                    tracing::warn!("the volume is full; using the node's reserve of {size} bytes");
                } else if space.available_bytes > size * 4 && reserve.is_none() {
                    match set_aside(&data_dir, size) {
                        Ok(file) => reserve = Some(file),
                        Err(error) => return tracing::info!(%error, "cannot set disk space aside"),
                    }
                }
            }
            thread::sleep(INTERVAL);
        }
    });
}

fn set_aside(dir: &Path, size: u64) -> io::Result<File> {
    let file = tempfile::tempfile_in(dir)?;
    fallocate(&file, FallocateFlags::empty(), 0, size)?;
    Ok(file)
}
