//! The file `origin`, which holds the time of its own creation, or its inode where the file system keeps no such time.
//!
//! No tool that copies files can carry either along. So if the two differ, the directory is a copy, and perhaps an old
//! one. A snapshot of the whole volume is not noticed here.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use skidway_storage::{Disk, OsDisk, Result, StorageError, if_present, versioned};

const NAME: &str = "origin";
const TEMPORARY_NAME: &str = "origin.tmp";
const MAGIC: [u8; 4] = *b"SKRO";
const VERSION: u16 = 1;

/// Blocks. Whether the files in `dir` are the very ones that were last claimed.
pub fn is_original(dir: &Path) -> bool {
    let path = dir.join(NAME);
    let stored = versioned::read(&OsDisk, &path, MAGIC, VERSION).ok().flatten();
    stored.is_some_and(|(_, stored)| fingerprint(&path).is_ok_and(|actual| stored == actual))
}

/// Blocks. It makes a new file, so that an earlier one which is written over it does not match.
pub fn claim(dir: &Path) -> Result<()> {
    let temporary = dir.join(TEMPORARY_NAME);
    if_present(OsDisk.remove(&temporary))?;
    let file = OsDisk.create(&temporary)?;
    file.write_at(0, &[&versioned::seal(MAGIC, VERSION, &fingerprint(&temporary)?)])?;
    file.sync()?;
    OsDisk.rename(&temporary, &dir.join(NAME))?;
    OsDisk.sync_dir(dir)
}

fn fingerprint(path: &Path) -> Result<[u8; 16]> {
    let status = path.metadata().map_err(|error| StorageError::io("examine", path, error))?;
    let born = status.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(born.filter(|since| !since.is_zero()).map_or(status.ino().into(), |since| since.as_nanos()).to_be_bytes())
}
