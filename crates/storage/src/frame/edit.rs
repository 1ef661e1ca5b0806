//! Taking records out of frames. A frame keeps its offsets, its producer and its append time, whatever is left of it.

use std::path::Path;

use skidway_model::OrderId;
use skidway_model::metadata::Erasure;
use skidway_record::{BatchError, BatchHeader, Glance};

use super::{FOLLOWS_GAP, FRAME_OVERHEAD, Frame, Frames, Head, STARTS_SEGMENT, put_unsealed, renew_crc};
use crate::error::{Result, StorageError};

impl Frame {
    /// Removes the records that `keep` refuses, and the horizon with the last tombstone. Returns whether one is left.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Glance<'_>) -> bool) -> Result<bool, BatchError> {
        let mut has_tombstone = false;
        self.batch = skidway_record::retain(&self.batch, |record| {
            let stays = keep(record);
            has_tombstone |= stays && record.is_tombstone;
            stays
        })?;
        self.header = BatchHeader::parse(&self.batch)?;
        self.tombstone_horizon = self.tombstone_horizon.filter(|_| has_tombstone);
        Ok(has_tombstone)
    }

    /// The length of its stored form.
    pub fn size_bytes(&self) -> u64 {
        (FRAME_OVERHEAD + self.batch.len()) as u64
    }

    /// Appends the frame's stored form to `out`.
    pub(crate) fn put(&self, out: &mut Vec<u8>) -> Head {
        let flags = u16::from(self.starts_segment) * STARTS_SEGMENT + u16::from(self.follows_gap) * FOLLOWS_GAP;
        let position = out.len();
        put_unsealed(out, flags, self.append_time, self.tombstone_horizon, &self.batch);
        renew_crc(&mut out[position..]);
        Head::of_checked(&out[position..])
    }

    /// Those of `erasures` that apply to this frame.
    pub(crate) fn covering(&self, erasures: &[(OrderId, Erasure)]) -> Vec<(OrderId, Erasure)> {
        erasures.iter().filter(|(_, erasure)| erasure.covers(self.base_offset, self.epoch)).copied().collect()
    }
}

/// The first of `erasures` that names the record's key.
pub(crate) fn erased_by(erasures: &[(OrderId, Erasure)], record: &Glance<'_>) -> Option<OrderId> {
    let key = record.key?;
    erasures.iter().find(|(_, erasure)| erasure.key.matches(key)).map(|&(order, _)| order)
}

impl Frames {
    /// The same frames less the records that the erasures remove, and how many those are.
    pub fn without(self, erasures: &[(OrderId, Erasure)]) -> Result<(Self, u64)> {
        let is_covered = self.iter().next().is_some_and(|first| !first.covering(erasures).is_empty());
        let Some(end_offset) = self.end_offset().filter(|_| is_covered) else { return Ok((self, 0)) };
        let (mut bytes, mut removed) = (Vec::with_capacity(self.size_bytes()), 0);
        for mut frame in self.iter() {
            let (covering, before) = (frame.covering(erasures), frame.header.record_count);
            if !covering.is_empty() {
                let retained = frame.retain(|record| erased_by(&covering, record).is_none());
                retained.map_err(|error| {
                    StorageError::undecodable(Path::new("frames to erase from"), frame.base_offset, error)
                })?;
            }
            removed += u64::from(before.abs_diff(frame.header.record_count));
            frame.put(&mut bytes);
        }
        let mut frames = Self::default();
        frames.push(bytes.into(), end_offset);
        Ok((frames, removed))
    }
}
