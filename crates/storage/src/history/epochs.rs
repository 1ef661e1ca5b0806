//! The epoch table: where each leader's batches begin (R1, R2).

use bytes::{Buf, BufMut};
use skidway_model::{LeaderEpoch, Offset};

use crate::format::{Malformed, Stored};

/// How many epochs are remembered after their records are deleted. A follower that was away asks about them.
const DELETED_EPOCHS_KEPT: usize = 256;

/// Epochs with their first offsets, both rising.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub fn apply(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.last() < Some(epoch) {
            self.0.push((epoch, offset));
        }
    }

    pub fn last(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    pub fn starts(&self) -> &[(LeaderEpoch, Offset)] {
        &self.0
    }

    /// The greatest epoch not above `epoch`, and where it ends in a log that ends at `log_end`.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        let after = self.0.partition_point(|&(known, _)| known <= epoch);
        let (found, _) = self.0[after.checked_sub(1)?];
        Some((found, self.0.get(after).map_or(log_end, |&(_, start)| start)))
    }

    pub fn truncate(&mut self, to: Offset) {
        self.0.retain(|&(_, start)| start < to);
    }

    /// Bounds the table, once the records below `base` are deleted.
    pub fn prune(&mut self, base: Offset) {
        let deleted = self.0.partition_point(|&(_, start)| start < base);
        self.0.drain(..deleted.saturating_sub(DELETED_EPOCHS_KEPT));
    }
}

impl Stored for Epochs {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u32(self.0.len() as u32);
        for (epoch, start) in &self.0 {
            out.put_u32(epoch.0);
            out.put_u64(start.0);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut starts = Vec::new();
        for _ in 0..input.try_get_u32()? {
            starts.push((LeaderEpoch(input.try_get_u32()?), Offset(input.try_get_u64()?)));
        }
        if starts.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1) { Ok(Self(starts)) } else { Err(Malformed) }
    }
}
