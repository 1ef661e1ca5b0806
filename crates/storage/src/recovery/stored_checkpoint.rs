//! The checkpoint file during recovery, when it may be torn, damaged or missing.

use super::Recovery;
use crate::checkpoint::{Checkpoint, Slot};
use crate::error::{Result, StorageError, if_present};
use crate::layout::{self, Home};

pub(super) struct StoredCheckpoint {
    /// The slot that counts, unless both are lost.
    newer: Option<Slot>,
    older: Option<Checkpoint>,
}

impl StoredCheckpoint {
    pub fn load(home: &Home, report: &mut Recovery) -> Result<Self> {
        let path = home.dir.join(layout::CHECKPOINT_FILE);
        let [newer, older] = match if_present(home.disk.open(&path))? {
            Some(file) => {
                // The slot that is relied on must be on the device before the other is overwritten.
                file.sync()?;
                file.drop_cache(0);
                Slot::read_both(&*file)?
            }
            None => [Err(StorageError::missing(&path)), Err(StorageError::missing(&path))],
        };
        let newer = newer.and_then(|slot| match slot.partition {
            own if own == home.partition => Ok(slot),
            other => Err(StorageError::damaged(&path, 0, format!("it belongs to partition {other}"))),
        });
        let newer = newer.map_err(|error| report.note_damage(error)).ok();
        Ok(Self { newer, older: older.ok().map(|slot| slot.checkpoint) })
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.newer.map(|slot| slot.checkpoint)
    }

    /// Durably makes both slots hold `checkpoint`, writing only if they do not.
    pub fn store(&mut self, home: &Home, checkpoint: Checkpoint) -> Result<Slot> {
        let slot = match self.newer {
            Some(slot) if slot.checkpoint == checkpoint && self.older == Some(checkpoint) => slot,
            Some(mut slot) => {
                let file = home.disk.open(&home.dir.join(layout::CHECKPOINT_FILE))?;
                slot.advance(&*file, checkpoint)?;
                slot.advance(&*file, checkpoint)?;
                slot
            }
            None => {
                let slot = Slot::create(&*home.disk, &home.dir, home.partition, checkpoint)?;
                home.sync_dir()?;
                slot
            }
        };
        *self = Self { newer: Some(slot), older: Some(checkpoint) };
        Ok(slot)
    }
}
