//! The marker that a broker leaves when it has stopped with every log closed (R9).

use std::collections::BTreeMap;
use std::path::Path;

use bytes::{Buf, BufMut};
use skidway_model::control::LogEnd;
use skidway_model::{BrokerEpoch, LeaderEpoch, Offset, PartitionId};

use crate::disk::Disk;
use crate::error::{Result, if_intact};
use crate::format::{self, Malformed, Stored};

pub(crate) const FILE: &str = "clean-shutdown";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CleanMarker {
    pub epoch: BrokerEpoch,
    pub logs: BTreeMap<PartitionId, LogEnd>,
}

impl CleanMarker {
    pub fn write(&self, disk: &dyn Disk, dir: &Path) -> Result<()> {
        format::CLEAN_MARKER.write(disk, &dir.join(FILE), self)
    }

    /// Reads the marker and durably removes it, so that it vouches for one start only. A damaged one vouches for
    /// nothing.
    pub fn take(disk: &dyn Disk, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let marker = if_intact(format::CLEAN_MARKER.read(disk, &path))?.flatten();
        // Also without a marker: an earlier process may have removed it and died before the sync.
        disk.remove(&path)?;
        disk.sync_dir(dir)?;
        Ok(marker)
    }
}

impl Stored for CleanMarker {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u64(self.epoch.0);
        out.put_u32(self.logs.len() as u32);
        for (partition, end) in &self.logs {
            partition.put(out);
            out.put_i64(end.last_epoch.map_or(-1, |epoch| epoch.0.into()));
            out.put_u64(end.offset.0);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut marker = Self { epoch: BrokerEpoch(input.try_get_u64()?), logs: BTreeMap::new() };
        for _ in 0..input.try_get_u32()? {
            let partition = PartitionId::get(input)?;
            let last_epoch = u32::try_from(input.try_get_i64()?).ok().map(LeaderEpoch);
            marker.logs.insert(partition, LogEnd { last_epoch, offset: Offset(input.try_get_u64()?) });
        }
        Ok(marker)
    }
}
