//! Every batch that any leader has appended to one partition.
//!
//! Each leader epoch is a branch, which grows from wherever its leader's log ended. So a [`LogEnd`] names a whole log,
//! the path from the root to there, and "this log holds those records" is a walk over a few epochs.

use std::collections::BTreeMap;

use bytes::Bytes;
use skidway_model::control::LogEnd;
use skidway_model::{LeaderEpoch, Offset};
use skidway_storage::Frame;

/// The bytes of a batch that its leader leaves as they are: all but the offset, the length and the epoch.
pub fn contents(batch: &Bytes) -> Bytes {
    batch.slice(16..)
}

#[derive(Default)]
pub struct Tree {
    branches: BTreeMap<LeaderEpoch, Branch>,
}

struct Branch {
    parent: LogEnd,
    /// Never empty.
    frames: Vec<Frame>,
}

impl Tree {
    /// Adds a batch that was appended to a log that ended at `parent`.
    pub fn grow(&mut self, parent: LogEnd, frame: Frame) -> Result<(), String> {
        let branch = self.branches.entry(frame.epoch).or_insert_with(|| Branch { parent, frames: Vec::new() });
        let tip = branch.frames.last().map(|last| LogEnd { last_epoch: Some(last.epoch), offset: last.end_offset });
        if tip.is_some_and(|tip| tip != parent) {
            return Err(format!("epoch {} issued offset {} after it had reached {tip:?}", frame.epoch, parent.offset));
        }
        branch.frames.push(frame);
        Ok(())
    }

    /// The log that `end` names, cut to `offset`.
    pub fn prefix(&self, mut end: LogEnd, offset: Offset) -> LogEnd {
        while let Some(branch) = self.branch(end).filter(|branch| offset <= branch.parent.offset) {
            end = branch.parent;
        }
        LogEnd { offset: end.offset.min(offset), ..end }
    }

    /// Whether the log that ends at `end` begins with the one that ends at `prefix`.
    pub fn extends(&self, end: LogEnd, prefix: LogEnd) -> bool {
        self.prefix(end, prefix.offset) == prefix
    }

    /// The batch that holds `offset` in the log that ends at `end`.
    pub fn frame(&self, end: LogEnd, offset: Offset) -> Option<&Frame> {
        let frames = &self.branch(self.prefix(end, offset.next()))?.frames;
        frames.get(frames.partition_point(|frame| frame.end_offset <= offset)).filter(|_| offset < end.offset)
    }

    /// The batches of the log that ends at `end`, the last first.
    pub fn backwards(&self, end: LogEnd) -> impl Iterator<Item = &Frame> {
        let before = move |frame: &&Frame| self.frame(end, Offset(frame.base_offset.0.checked_sub(1)?));
        std::iter::successors(end.offset.0.checked_sub(1).and_then(|last| self.frame(end, Offset(last))), before)
    }

    /// The batch that was appended where `found` lies in the log that ends at `end`. No rewrite changes what is compared.
    pub fn check(&self, end: LogEnd, found: &Frame) -> Result<&Frame, String> {
        let facts = |f: &Frame| (f.base_offset, f.end_offset, f.epoch, f.append_time, f.header.producer());
        let original = self.frame(end, found.base_offset).filter(|original| facts(original) == facts(found));
        original.ok_or_else(|| {
            format!("the batch of epoch {} at offset {} is not part of {end:?}", found.epoch, found.base_offset)
        })
    }

    /// Of the batches that hold `offset` on any branch, the one that was appended first.
    pub fn oldest_at(&self, offset: Offset) -> Option<&Frame> {
        let holding = self.all().filter(|frame| (frame.base_offset..frame.end_offset).contains(&offset));
        holding.min_by_key(|frame| frame.append_time)
    }

    /// No log holds more bytes than this from `start` on.
    pub fn bytes_from(&self, start: Offset) -> u64 {
        self.all().filter(|frame| frame.end_offset > start).map(Frame::size_bytes).sum()
    }

    fn all(&self) -> impl Iterator<Item = &Frame> {
        self.branches.values().flat_map(|branch| &branch.frames)
    }

    fn branch(&self, end: LogEnd) -> Option<&Branch> {
        self.branches.get(&end.last_epoch?)
    }
}
