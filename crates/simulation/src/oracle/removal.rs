//! The checks on records that are missing from the middle of a log: each must have been erased or compacted away, and
//! what remains must still give every key its latest value.

use std::collections::BTreeMap;

use bytes::Bytes;
use skidway_model::control::LogEnd;
use skidway_model::metadata::Erasure;
use skidway_model::settings::{Minimum, TopicSettings};
use skidway_model::{Offset, OrderId, PartitionId, Timestamp};
use skidway_record::Record;
use skidway_storage::Frame;

use super::{Ledger, Oracle, ensure};

/// The one who looks at some frames.
#[derive(Clone, Copy)]
pub(super) struct Witness<'a> {
    /// The log that they belong to.
    pub end: LogEnd,
    /// Nothing below this needs a reason to be missing.
    pub start: Offset,
    pub settings: &'a TopicSettings,
}

/// What the ledger knows of keys.
#[derive(Default)]
pub(super) struct Keys {
    /// The latest committed record of each key: its offset, and whether it is a tombstone.
    latest: BTreeMap<Bytes, (Offset, bool)>,
    /// How far `latest` goes.
    noted: LogEnd,
    /// Every erasure that was ordered, and whether everybody has confirmed it.
    erasures: BTreeMap<OrderId, (Erasure, bool)>,
    /// The furthest that any broker's clock has shown.
    pub latest_clock: Timestamp,
}

pub fn records_of(frame: &Frame) -> Vec<Record> {
    skidway_record::decode(&frame.batch).expect("a batch whose checksum holds can be decoded")
}

fn offset_of(record: &Record) -> Offset {
    Offset(record.offset.unsigned_abs())
}

fn erases(erasure: &Erasure, frame: &Frame, record: &Record) -> bool {
    erasure.covers(frame.base_offset, frame.epoch) && record.key.as_ref().is_some_and(|key| erasure.key.matches(key))
}

impl Oracle {
    pub fn note_erasure(&mut self, id: PartitionId, order: OrderId, erasure: Erasure, is_confirmed: bool) {
        self.ledgers.entry(id).or_default().keys.erasures.insert(order, (erasure, is_confirmed));
    }

    /// The values of the committed records that confirmed erasures have removed.
    pub fn erased_values(&self, id: PartitionId) -> Vec<Bytes> {
        let Some(ledger) = self.ledgers.get(&id).filter(|ledger| !ledger.keys.erasures.is_empty()) else {
            return Vec::new();
        };
        let confirmed = || ledger.keys.erasures.values().filter(|(_, is_confirmed)| *is_confirmed);
        let erased = |frame: &Frame| {
            let mut records = records_of(frame);
            records.retain(|record| confirmed().any(|(erasure, _)| erases(erasure, frame, record)));
            records.into_iter().filter_map(|record| record.value)
        };
        ledger.tree.backwards(ledger.keys.noted).flat_map(erased).collect()
    }
}

impl Ledger {
    /// Takes in the keys of what has just been committed.
    pub(super) fn note_keys(&mut self, committed: LogEnd) {
        let known = if self.tree.extends(committed, self.keys.noted) { self.keys.noted.offset } else { Offset(0) };
        for frame in self.tree.backwards(committed).take_while(|frame| frame.end_offset > known) {
            for record in records_of(frame) {
                let found = (offset_of(&record), record.value.is_none());
                let Some(key) = record.key else { continue };
                self.keys.latest.entry(key).and_modify(|latest| *latest = found.max(*latest)).or_insert(found);
            }
        }
        self.keys.noted = committed;
    }

    /// Checks consecutive frames that were read from `from` on. Returns whether they lack anything.
    pub(super) fn check_frames(&self, witness: Witness, mut from: Offset, frames: &[Frame]) -> Result<bool, String> {
        let mut lacks_any = false;
        for frame in frames {
            from = from.max(witness.start);
            while from < frame.base_offset {
                let skipped = self.tree.frame(witness.end, from).ok_or(format!("offset {from} was never issued"))?;
                self.check_missing(Witness { start: from, ..witness }, skipped, &[])?;
                (from, lacks_any) = (skipped.end_offset, true);
            }
            let original = self.tree.check(witness.end, frame)?;
            if original.batch != frame.batch {
                self.check_missing(witness, original, &records_of(frame))?;
                lacks_any = true;
            }
            from = frame.end_offset;
        }
        Ok(lacks_any)
    }

    fn check_missing(&self, witness: Witness, original: &Frame, remaining: &[Record]) -> Result<(), String> {
        let all = records_of(original);
        ensure!(remaining.iter().all(|record| all.contains(record)), "the batch at {} changed", original.base_offset);
        for record in all.iter().filter(|record| !remaining.contains(record)) {
            let offset = offset_of(record);
            let may_go = offset < witness.start.max(self.deletable)
                || self.is_erased(original, record)
                || self.may_be_compacted(witness.settings, original, record);
            ensure!(may_go, "the live record at offset {offset} is missing");
        }
        Ok(())
    }

    pub(super) fn has_live_record(&self, settings: &TopicSettings, frame: &Frame) -> bool {
        records_of(frame)
            .iter()
            .any(|record| !self.is_erased(frame, record) && !self.may_be_compacted(settings, frame, record))
    }

    fn is_erased(&self, frame: &Frame, record: &Record) -> bool {
        self.keys.erasures.values().any(|(erasure, _)| erases(erasure, frame, record))
    }

    fn may_be_compacted(&self, settings: &TopicSettings, frame: &Frame, record: &Record) -> bool {
        let (Some(compaction), Some(key)) = (settings.compaction, &record.key) else { return false };
        let Some(&(latest, _)) = self.keys.latest.get(key) else { return false };
        let age = self.keys.latest_clock.since(frame.append_time);
        // A hold may have been placed since.
        let is_protected = matches!(settings.minimum, Minimum::For(minimum) if age < minimum);
        let is_spent = record.value.is_none() && age >= compaction.tombstone_retention && latest >= offset_of(record);
        (latest > offset_of(record) || is_spent) && age >= compaction.min_lag && !is_protected
    }

    /// Checks that a whole log shows no value of a key whose tombstone it has passed and lost.
    pub(super) fn check_no_revival(&self, witness: Witness, frames: &[Frame]) -> Result<(), String> {
        let mut shown = BTreeMap::new();
        for frame in frames {
            for record in records_of(frame).into_iter().filter(|record| offset_of(record) >= witness.start) {
                let is_visible = record.value.is_some() && !self.is_erased(frame, &record);
                shown.extend(record.key.clone().map(|key| (key, is_visible.then_some(offset_of(&record)))));
            }
        }
        for (key, offset) in shown {
            let (Some(offset), Some(&(latest, _))) = (offset, self.keys.latest.get(&key)) else { continue };
            let own = self.tree.prefix(witness.end, latest.next());
            let has_passed = offset < latest && latest < own.offset && self.tree.extends(self.keys.noted, own);
            ensure!(!has_passed, "{key:?} has come back with its value of offset {offset}, after {latest}");
        }
        Ok(())
    }

    /// Checks that a consumer gets nothing that an erasure covers, once that is confirmed or its leader knows of it.
    pub(super) fn check_unseen(&self, known: &[(OrderId, Erasure)], frame: &Frame) -> Result<(), String> {
        let confirmed = self.keys.erasures.values().filter(|(_, is_confirmed)| *is_confirmed);
        for erasure in confirmed.map(|(erasure, _)| erasure).chain(known.iter().map(|(_, erasure)| erasure)) {
            let seen = records_of(frame).into_iter().find(|record| erases(erasure, frame, record));
            ensure!(seen.is_none(), "a consumer reads {seen:?}, which is erased");
        }
        Ok(())
    }
}
