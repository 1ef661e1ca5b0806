//! The file `snapshot`: all the metadata as of one entry, which stands in for the log up to there.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use openraft::RaftSnapshotBuilder;
use parking_lot::Mutex;
use skidway_model::metadata::{self, DecodeError, Metadata};
use skidway_model::versions::FORMATS;
use skidway_storage::{OsDisk, Result, StorageError, versioned};

use crate::failure::{Failure, blocking};
use crate::types::{Snapshot, Types};
use crate::wire::{self, Malformed};

pub const NAME: &str = "snapshot";
const MAGIC: [u8; 4] = *b"SKRS";
const VERSION: u16 = 1;

pub fn read(dir: &Path) -> Result<Option<Snapshot>> {
    let path = dir.join(NAME);
    let Some((_, payload)) = versioned::read(&OsDisk, &path, MAGIC, VERSION)? else { return Ok(None) };
    match wire::decode_snapshot(payload) {
        Ok(snapshot) => Ok(Some(snapshot)),
        Err(Malformed::Metadata(DecodeError::Newer(found))) => {
            Err(StorageError::NewerFormat { path, found: found.into(), newest: metadata::FORMAT_VERSION.into() })
        }
        Err(Malformed::Metadata(DecodeError::NewerLevel(level))) => {
            let [found, newest] = [level.0, FORMATS.max].map(|level| level.try_into().unwrap_or(u16::MAX));
            Err(StorageError::NewerFormat { path, found, newest })
        }
        Err(problem) => Err(StorageError::damaged(&path, 0, problem.to_string())),
    }
}

/// The latest snapshot, on disk and in memory.
pub struct Snapshots {
    path: PathBuf,
    current: Mutex<Option<Snapshot>>,
    /// Held across a write, which `current` must not be: async tasks read it.
    writing: Mutex<()>,
}

impl Snapshots {
    pub fn new(dir: &Path, current: Option<Snapshot>) -> Self {
        Self { path: dir.join(NAME), current: Mutex::new(current), writing: Mutex::new(()) }
    }

    pub fn current(&self) -> Option<Snapshot> {
        self.current.lock().clone()
    }

    /// Blocks. A snapshot that was being built while a later one arrived from the leader is dropped.
    pub fn save(&self, snapshot: &Snapshot) -> Result<()> {
        let _writing = self.writing.lock();
        if self.current().is_some_and(|current| current.meta.last_log_id > snapshot.meta.last_log_id) {
            return Ok(());
        }
        versioned::write(&OsDisk, &self.path, MAGIC, VERSION, &wire::encode_snapshot(snapshot))?;
        *self.current.lock() = Some(snapshot.clone());
        Ok(())
    }
}

/// A snapshot that has been taken, and is yet to be written.
pub struct Unsaved {
    pub snapshot: Snapshot,
    pub snapshots: Arc<Snapshots>,
    pub failure: Failure,
}

impl RaftSnapshotBuilder<Types> for Unsaved {
    type SnapshotData = Arc<Metadata>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (snapshots, snapshot) = (self.snapshots.clone(), self.snapshot.clone());
        blocking(move || snapshots.save(&snapshot)).await.map_err(|error| self.failure.of_storage(error))?;
        Ok(self.snapshot.clone())
    }
}
