//! A log's checkpoint: the few numbers that its segments cannot tell.
//!
//! The file has two slots, overwritten in place and in turn, so that a checkpoint costs one small write and one sync,
//! and a torn one leaves the one before. What must never go back (a trim, an order, a lowered bound) goes into both.

use std::path::Path;

use bytes::{Buf, BufMut};
use skidway_model::{Offset, OrderId, PartitionId};

use crate::disk::{Disk, DiskFile};
use crate::error::{Result, StorageError};
use crate::format::{self, Malformed, Stored};
use crate::layout;

/// A page apart, so that no torn write reaches both.
const SLOT_POSITIONS: [u64; 2] = [0, 4096];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    pub start_offset: Offset,
    pub high_watermark: Offset,
    /// Everything below this was synced, so a fault there is damage and no torn tail (R15).
    pub synced_offset: Offset,
    /// No record below this is superseded by another below it.
    pub cleaned_offset: Offset,
    pub last_order: OrderId,
}

impl Checkpoint {
    /// Whether it differs from `stored` in something that cannot wait for a routine checkpoint.
    pub(crate) fn must_replace(&self, stored: &Self) -> bool {
        (self.start_offset, self.last_order, self.cleaned_offset)
            != (stored.start_offset, stored.last_order, stored.cleaned_offset)
    }

    /// The checkpoint of a log that is synced up to `synced`, and vouches for nothing above that.
    pub(crate) fn up_to(self, synced: Offset) -> Self {
        Self {
            start_offset: self.start_offset.min(synced),
            high_watermark: self.high_watermark.min(synced),
            synced_offset: synced,
            cleaned_offset: self.cleaned_offset.min(synced),
            last_order: self.last_order,
        }
    }
}

/// A checkpoint as it is stored. The one with the greater sequence counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub partition: PartitionId,
    sequence: u64,
    pub checkpoint: Checkpoint,
}

impl Slot {
    pub fn blank(partition: PartitionId) -> Self {
        Self { partition, sequence: 0, checkpoint: Checkpoint::default() }
    }

    /// Both slots, the one that counts first.
    pub fn read_both(file: &dyn DiskFile) -> Result<[Result<Self>; 2]> {
        let mut slots = SLOT_POSITIONS.map(|position| Ok(format::CHECKPOINT.read_at::<Self>(file, position)?.0));
        if let Some(error) =
            slots.iter().filter_map(|slot| slot.as_ref().err()).find(|error: &&StorageError| !error.is_damage())
        {
            return Err(error.clone());
        }
        slots.sort_by_key(|slot| std::cmp::Reverse(slot.as_ref().ok().map(|slot| slot.sequence)));
        Ok(slots)
    }

    /// Durably stores `checkpoint` in the slot that this one is not in, and becomes that slot.
    pub fn advance(&mut self, file: &dyn DiskFile, checkpoint: Checkpoint) -> Result<()> {
        *self = Self { partition: self.partition, sequence: self.sequence.wrapping_add(1), checkpoint };
        self.write(file)?;
        file.sync()
    }

    /// Makes a synced file with `checkpoint` in both slots. The caller syncs the directory.
    pub fn create(disk: &dyn Disk, dir: &Path, partition: PartitionId, checkpoint: Checkpoint) -> Result<Self> {
        let file = disk.create(&dir.join(layout::CHECKPOINT_FILE))?;
        let mut slot = Self { partition, sequence: 0, checkpoint };
        slot.write(&*file)?;
        slot.advance(&*file, checkpoint)?;
        Ok(slot)
    }

    fn write(&self, file: &dyn DiskFile) -> Result<()> {
        file.write_at(SLOT_POSITIONS[(self.sequence % 2) as usize], &[&format::CHECKPOINT.seal(self)])
    }
}

impl Stored for Slot {
    fn put(&self, out: &mut Vec<u8>) {
        let Checkpoint { start_offset, high_watermark, synced_offset, cleaned_offset, last_order } = self.checkpoint;
        self.partition.put(out);
        for number in [self.sequence, start_offset.0, high_watermark.0, synced_offset.0, cleaned_offset.0, last_order.0]
        {
            out.put_u64(number);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self {
            partition: PartitionId::get(input)?,
            sequence: input.try_get_u64()?,
            checkpoint: Checkpoint {
                start_offset: Offset(input.try_get_u64()?),
                high_watermark: Offset(input.try_get_u64()?),
                synced_offset: Offset(input.try_get_u64()?),
                cleaned_offset: Offset(input.try_get_u64()?),
                last_order: OrderId(input.try_get_u64()?),
            },
        })
    }
}
