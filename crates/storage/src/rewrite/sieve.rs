//! Which records a pass removes.

use std::collections::BTreeMap;
use std::time::Duration;

use skidway_model::metadata::Erasure;
use skidway_model::{Offset, OrderId, Timestamp};
use skidway_record::Glance;

use super::Latest;
use super::input::Input;
use crate::error::{Result, StorageError};
use crate::frame::{Frame, erased_by};
use crate::layout::Home;
use crate::segment::Segment;

#[derive(Debug, Default)]
pub(crate) struct Sieve {
    /// The records below this go. It is on disk, so no crash makes them readable again.
    pub start: Offset,
    pub erasures: Vec<(OrderId, Erasure)>,
    /// Present if superseded records go.
    pub latest: Option<Latest>,
    /// Present in a compaction.
    pub tombstones: Option<Tombstones>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tombstones {
    pub now: Timestamp,
    pub retention: Duration,
    /// Only those below this may go.
    pub below: Offset,
}

impl Tombstones {
    fn may_go(&self, horizon: Timestamp, frame_end: Offset) -> bool {
        horizon <= self.now && frame_end <= self.below
    }

    pub fn go_from(&self, segment: &Segment) -> bool {
        segment.first_horizon.is_some_and(|(horizon, frame_end)| self.may_go(horizon, frame_end))
    }
}

/// The readable records that have been removed.
#[derive(Debug, Default)]
pub(crate) struct Removed {
    pub records: u64,
    pub by_order: BTreeMap<OrderId, u64>,
}

fn offset_of(record: &Glance<'_>) -> Offset {
    Offset(record.offset.cast_unsigned())
}

impl Sieve {
    pub(super) fn needs_survey(&self) -> bool {
        self.latest.is_some() || !self.erasures.is_empty()
    }

    /// Looks at a frame of `input` before anything is copied. Returns the bytes that it has spilled.
    pub(super) fn survey(&mut self, home: &Home, input: &mut Input, frame: &Frame) -> Result<u64> {
        let erasures = if input.is_marked { Vec::new() } else { frame.covering(&self.erasures) };
        if erasures.is_empty() && self.latest.is_none() {
            return Ok(0);
        }
        let mut spilled = Ok(0);
        let scanned = skidway_record::scan(&frame.batch, |record| {
            input.is_marked |= erased_by(&erasures, record).is_some();
            let Some(latest) = self.latest.as_mut().filter(|_| offset_of(record) >= self.start) else { return };
            input.is_marked |= record.is_tombstone && frame.tombstone_horizon.is_none();
            match (record.key, &spilled) {
                (Some(key), &Ok(bytes)) => spilled = latest.add(key, offset_of(record)).map(|more| bytes + more),
                (Some(_), Err(_)) => {}
                (None, _) => (input.kept, input.has_keyless) = (input.kept + 1, true),
            }
        });
        scanned.map_err(|error| StorageError::undecodable(&home.dir, frame.base_offset, error))?;
        spilled
    }

    /// Takes out of a frame of `input` what has to go, and says whether any record stays. If none does, the frame may
    /// not have been touched.
    pub(super) fn sift(
        &mut self,
        home: &Home,
        input: &Input,
        frame: &mut Frame,
        removed: &mut Removed,
    ) -> Result<bool> {
        let (start, erasures) = (self.start, frame.covering(&self.erasures));
        let latest =
            self.latest.as_mut().map(|latest| latest.within(frame.base_offset..frame.end_offset)).transpose()?;
        let is_readable = frame.base_offset >= start;
        if is_readable && latest.is_some_and(<[Offset]>::is_empty) && !input.has_keyless {
            removed.records += u64::from(frame.header.record_count.unsigned_abs());
            return Ok(false);
        }
        let rule_and_horizon = self.tombstones.zip(frame.tombstone_horizon);
        let has_expired = rule_and_horizon.is_some_and(|(rule, horizon)| rule.may_go(horizon, frame.end_offset));
        if is_readable && latest.is_none() && erasures.is_empty() && !has_expired {
            return Ok(frame.header.record_count > 0);
        }

        let mut latest = latest.map(|offsets| offsets.iter().peekable());
        let retained = frame.retain(|record| {
            let offset = offset_of(record);
            if offset < start {
                return false;
            }
            let is_superseded =
                record.key.is_some() && latest.as_mut().is_some_and(|latest| latest.next_if_eq(&&offset).is_none());
            let order = erased_by(&erasures, record).inspect(|&order| *removed.by_order.entry(order).or_default() += 1);
            let goes = is_superseded || order.is_some() || record.is_tombstone && has_expired;
            removed.records += u64::from(goes);
            !goes
        });
        let has_tombstone = retained.map_err(|error| StorageError::undecodable(&home.dir, frame.base_offset, error))?;
        if let Some(rule) = self.tombstones.filter(|_| has_tombstone) {
            // This clock may be behind the one that stamped the append.
            frame.tombstone_horizon.get_or_insert(rule.now.max(frame.append_time).plus(rule.retention));
        }
        Ok(frame.header.record_count > 0)
    }
}
