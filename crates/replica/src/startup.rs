//! What a starting broker finds on its disk, and which of it the controller may trust (R9).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skidway_model::PartitionId;
use skidway_model::control::{CleanShutdown, LogEnd};
use skidway_storage::{CleanMarker, Disk, Log, Opening, Recovery, StorageError, list_logs};

/// The logs found at start that no replica has taken yet.
pub struct StoredLogs {
    disk: Arc<dyn Disk>,
    found: BTreeMap<PartitionId, StoredLog>,
}

/// A log as it was found, or a new one.
pub struct StoredLog {
    /// Empty if it would not open.
    pub(crate) log: Log,
    pub(crate) recovery: Result<Recovery, StorageError>,
}

impl StoredLogs {
    /// Opens every log, and says which are just as a clean stop left them. Blocks.
    pub fn recover(
        disk: &Arc<dyn Disk>,
        data_dir: &Path,
        logs_dir: &Path,
    ) -> Result<(Self, Option<CleanShutdown>), StorageError> {
        // The marker goes first: from here on, a crash must look like one.
        let marker = CleanMarker::take(&**disk, data_dir)?;
        let mut found = BTreeMap::new();
        for (id, dir) in list_logs(&**disk, logs_dir)? {
            let stored = match Log::open(disk, dir.clone(), id, Opening { verify: false, keep_damage: true }) {
                Ok((log, recovery)) => StoredLog { log, recovery: Ok(recovery) },
                Err(error) if error.is_newer_format() => return Err(error),
                Err(error) => StoredLog { log: Log::create(disk, dir, id), recovery: Err(error) },
            };
            found.insert(id, stored);
        }
        let logs = Self { disk: Arc::clone(disk), found };
        let clean_shutdown = marker.map(|marker| {
            let intact = marker.logs.into_iter().filter(|(id, end)| logs.sound_end(*id) == Some(*end));
            CleanShutdown { epoch: marker.epoch, intact: intact.map(|(id, _)| id).collect() }
        });
        Ok((logs, clean_shutdown))
    }

    /// The partition's log, or else a new one in `dir`.
    pub fn take(&mut self, id: PartitionId, dir: PathBuf) -> StoredLog {
        let new = || StoredLog { log: Log::create(&self.disk, dir, id), recovery: Ok(Recovery::default()) };
        self.found.remove(&id).unwrap_or_else(new)
    }

    pub fn forget(&mut self, id: PartitionId) {
        self.found.remove(&id);
    }

    pub fn ids(&self) -> impl Iterator<Item = PartitionId> {
        self.found.keys().copied()
    }

    /// A log that was never written has no files, and is no less intact for that.
    fn sound_end(&self, id: PartitionId) -> Option<LogEnd> {
        let Some(stored) = self.found.get(&id) else { return Some(LogEnd::default()) };
        stored.recovery.as_ref().is_ok_and(|recovery| recovery.damage.is_none()).then(|| stored.log.end())
    }
}
