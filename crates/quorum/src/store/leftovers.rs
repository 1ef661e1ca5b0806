//! The files that were set aside as damaged, and the file `purged`, which says how many erasures have left no trace.

use std::path::Path;

use skidway_storage::{Disk, OsDisk, Result, if_present, versioned};

use super::{log_file, snapshot};

const SET_ASIDE_SUFFIX: &str = ".damaged";
const TRUTH: [&str; 2] = [log_file::NAME, snapshot::NAME];

const NAME: &str = "purged";
const MAGIC: [u8; 4] = *b"SKRG";
const VERSION: u16 = 1;

/// Keeps the files for an operator. They are durably out of the way before a new log exists to be paired with them.
pub(super) fn set_aside(dir: &Path) -> Result<()> {
    for name in TRUTH {
        if_present(OsDisk.rename(&dir.join(name), &dir.join(format!("{name}{SET_ASIDE_SUFFIX}"))))?;
        OsDisk.sync_dir(dir)?;
    }
    Ok(())
}

/// Blocks. A note that cannot be read only costs a purge.
pub fn purged_through(dir: &Path) -> u64 {
    let note = versioned::read(&OsDisk, &dir.join(NAME), MAGIC, VERSION).ok().flatten();
    note.and_then(|(_, payload)| payload[..].try_into().ok()).map_or(0, u64::from_be_bytes)
}

/// Blocks. Removes the files that were set aside, as they may hold a hash too, and then notes the purge as done.
pub fn finish_purge(dir: &Path, spent_digests: u64) -> Result<()> {
    for name in TRUTH {
        if_present(OsDisk.remove(&dir.join(format!("{name}{SET_ASIDE_SUFFIX}"))))?;
    }
    OsDisk.sync_dir(dir)?;
    versioned::write(&OsDisk, &dir.join(NAME), MAGIC, VERSION, &spent_digests.to_be_bytes())
}
