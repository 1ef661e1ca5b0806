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
    /// The marker found at start, less the logs that differ from it, until a log is taken.
    vouched: Option<CleanMarker>,
}

type LogDir = (PartitionId, PathBuf);

/// A log as it was found, or a new one.
pub struct StoredLog {
    /// Empty if it would not open.
    pub(crate) log: Log,
    pub(crate) recovery: Result<Recovery, StorageError>,
}

impl StoredLogs {
    /// Opens every log. Blocks.
    pub fn recover(disk: &Arc<dyn Disk>, data_dir: &Path, logs_dir: &Path) -> Result<Self, StorageError> {
        Self::recover_with(disk, data_dir, logs_dir, |logs, open| logs.iter().map(open).collect())
    }

    /// As [`Self::recover`], with `open_all` to share the logs out among threads.
    pub fn recover_with(
        disk: &Arc<dyn Disk>,
        data_dir: &Path,
        logs_dir: &Path,
        open_all: impl FnOnce(&[LogDir], &(dyn Fn(&LogDir) -> StoredLog + Sync)) -> Vec<StoredLog>,
    ) -> Result<Self, StorageError> {
        // The marker goes first: from here on, a crash must look like one.
        let mut marker = CleanMarker::take(&**disk, data_dir)?;
        let how = Opening { verify: false, keep_damage: true };
        let open = |(id, dir): &LogDir| match Log::open(disk, dir.clone(), *id, how) {
            Ok((log, recovery)) => StoredLog { log, recovery: Ok(recovery) },
            Err(error) => StoredLog { log: Log::create(disk, dir.clone(), *id), recovery: Err(error) },
        };
        let opened = open_all(&list_logs(&**disk, logs_dir)?, &open);
        if let Some(newer) =
            opened.iter().filter_map(|stored| stored.recovery.as_ref().err()).find(|e| e.is_newer_format())
        {
            return Err(newer.clone());
        }
        let found = opened.into_iter().map(|stored| (stored.log.partition(), stored)).collect();
        let mut logs = Self { disk: Arc::clone(disk), found, vouched: None };
        if let Some(marker) = &mut marker {
            marker.logs.retain(|id, end| logs.sound_end(*id) == Some(*end));
        }
        logs.vouched = marker;
        Ok(logs)
    }

    /// Which logs are just as a clean stop left them. Ask before any is taken.
    pub fn clean_shutdown(&self) -> Option<CleanShutdown> {
        let CleanMarker { epoch, logs } = self.vouched.as_ref()?;
        Some(CleanShutdown { epoch: *epoch, intact: logs.keys().copied().collect() })
    }

    /// What still holds of the marker found at start, for a broker that stops before it has used its logs.
    pub fn untouched_marker(&self) -> Option<CleanMarker> {
        self.vouched.clone()
    }

    /// The partition's log, or else a new one in `dir`.
    pub fn take(&mut self, id: PartitionId, dir: PathBuf) -> StoredLog {
        self.vouched = None;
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
