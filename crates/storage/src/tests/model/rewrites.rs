//! Chores in the model. When one begins, the model marks every record that it would be right to remove. The log may
//! then lack those and no others, and must lack the ones that it claims to have dealt with.

use std::collections::BTreeMap;

use skidway_model::Offset;
use skidway_record::Record;

use super::{Batch, Driver};
use crate::tests::keyed::{AMPLE, TINY, millis, records_of};
use crate::{Frame, Next, Result, StorageError};

impl Batch {
    /// Whether `frame` is this batch, less only what may be gone.
    pub(super) fn is_kept_by(&self, frame: Option<&Frame>) -> bool {
        let Some(frame) = frame else { return self.removable.iter().all(|&removable| removable) };
        let is_whole = frame.batch[16..] == self.bytes[16..];
        let is_enough = || {
            let (all, found) = (self.records(), records_of(frame));
            found.iter().all(|record| all.contains(record))
                && all.iter().zip(&self.removable).all(|(record, &removable)| removable || found.contains(record))
        };
        (frame.end_offset, frame.append_time, frame.epoch)
            == (self.appended.end_offset, self.appended.append_time, self.epoch)
            && (is_whole || self.removable.contains(&true) && is_enough())
    }

    fn records(&self) -> Vec<Record> {
        let mut records = skidway_record::decode(&self.bytes).unwrap();
        records.iter_mut().for_each(|record| record.offset += self.appended.base_offset.0 as i64);
        records
    }
}

impl Driver {
    pub(super) fn expire(&mut self, age_millis: u64) {
        (self.rig.settings.maximum, self.rig.settings.grace) = (Some(millis(age_millis)), millis(40));
        let (expired, frames) = (self.rig.now.minus(millis(age_millis)), self.checked_frames());
        let first =
            frames.iter().find(|frame| frame.append_time > expired).map_or(self.model.end(), |frame| frame.base_offset);
        self.model.start = self.model.start.max(first.min(self.model.high_watermark));
        self.rig.apply_ceiling();
    }

    /// Takes steps of the chore that is running or due. With `waits`, it also does the work that the chore waits for.
    pub(super) fn work_on_chore(&mut self, steps: u8, waits: bool) -> Result<()> {
        self.rig.tick();
        let Some(mut chore) = self.chore.take().or_else(|| self.begin_chore(steps)) else { return Ok(()) };
        for _ in 0..steps {
            match self.rig.next(&mut chore) {
                Next::Step => drop(chore.step(if waits { 1 << 20 } else { 1 })),
                Next::Wait if waits => self.flush()?,
                Next::Wait => break,
                Next::Failed(error) => return Err(error),
                Next::Void | Next::Finished(_) => {
                    chore.discard();
                    return self.notice_crash();
                }
            }
        }
        self.chore = Some(chore);
        self.notice_crash()
    }

    /// A chore tells of a failed step only when it is asked again, and of a failed discard never.
    fn notice_crash(&self) -> Result<()> {
        let crash = || StorageError::io("rewrite", &self.rig.dir, std::io::ErrorKind::Other);
        if self.rig.sim.has_crashed() { Err(crash()) } else { Ok(()) }
    }

    fn begin_chore(&mut self, steps: u8) -> Option<crate::Chore> {
        let chore = self.rig.begin(if steps.is_multiple_of(2) { TINY / 2 } else { AMPLE })?;
        let ends = self.rig.log.spans().map(|span| span.end_offset).filter(|&end| end <= self.model.high_watermark);
        let (end, start) = (ends.last().unwrap_or_default(), self.model.start);
        self.model.rewritten_end = self.model.rewritten_end.max(end);
        let latest = self.latest_below(end);
        for batch in self.model.batches.iter_mut().filter(|batch| batch.appended.end_offset <= end) {
            let erasures = self.rig.erasures.iter().map(|(_, erasure)| erasure);
            let erasures: Vec<_> =
                erasures.filter(|erasure| erasure.covers(batch.appended.base_offset, batch.epoch)).collect();
            for (record, removable) in batch.records().into_iter().zip(&mut batch.removable) {
                *removable |= (record.offset as u64) < start.0
                    || record.key.is_some_and(|key| {
                        let is_erased = erasures.iter().any(|erasure| erasure.key.matches(&key));
                        is_erased || record.value.is_none() || latest[&key] > record.offset
                    });
            }
        }
        Some(chore)
    }

    fn latest_below(&self, end: Offset) -> BTreeMap<bytes::Bytes, i64> {
        let batches = self.model.batches.iter().filter(|batch| batch.appended.end_offset <= end);
        batches.flat_map(Batch::records).filter_map(|record| Some((record.key?, record.offset))).collect()
    }

    /// No key comes back: not one that is superseded below the cleaned offset, and not one that is erased.
    pub(super) fn check_rewrites(&self, frames: &[Frame]) {
        let log = &self.rig.log;
        let latest = self.latest_below(log.cleaned_offset());
        for frame in frames {
            let mut done = frame.covering(&self.rig.erasures);
            done.retain(|&(order, _)| log.erased(order).is_some());
            for Record { offset, key, .. } in records_of(frame) {
                let Some(key) = key else { continue };
                assert!((offset as u64) < log.start_offset().0 || latest.get(&key) <= Some(&offset));
                assert!(!done.iter().any(|(_, erasure)| erasure.key.matches(&key)));
            }
        }
    }
}
