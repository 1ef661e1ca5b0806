//! Shorthands for logs of keyed records, and for running their chores.

use std::time::Duration;

use skidway_model::OrderId;
use skidway_model::metadata::{Erasure, KeyDigest};
use skidway_model::settings::Compaction;
use skidway_record::{BatchBuilder, Codec, ProducerSequence, Record};

use super::rig::Rig;
use crate::{Appended, Chore, ChoreKind, CompactionState, Demands, Frame, Need, Next, Tally, layout};

pub const AMPLE: usize = 64 << 20;
/// Room for about four short keys.
pub const TINY: usize = 200;
pub const TOMBSTONE_MILLIS: i64 = 1_000;

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn records_of(frame: &Frame) -> Vec<Record> {
    skidway_record::decode(&frame.batch).unwrap()
}

/// The demands on a rig, borrowing only the fields that they need.
macro_rules! demands {
    ($rig:expr) => {
        &Demands { settings: &$rig.settings, erasures: &$rig.erasures, cleaned_everywhere: $rig.cleaned_everywhere }
    };
}

impl Rig {
    /// A log that is due for compaction as soon as anything is dirty.
    pub fn compacted(seed: u64, segment_bytes: u64) -> Self {
        let mut rig = Self::new(seed, segment_bytes);
        let tombstone_retention = millis(TOMBSTONE_MILLIS.unsigned_abs());
        rig.settings.compaction =
            Some(Compaction { tombstone_retention, dirty_ratio: 0.0, min_lag: Duration::ZERO, max_lag: None });
        rig
    }

    pub fn policy(&mut self) -> &mut Compaction {
        self.settings.compaction.as_mut().unwrap()
    }

    /// Appends one batch. Of its records, `k=v` has a key and a value, `k` is a tombstone, and `=v` has no key.
    pub fn put(&mut self, records: &str) -> Appended {
        self.put_as(records, Codec::None, None)
    }

    pub fn put_as(&mut self, records: &str, codec: Codec, producer: Option<ProducerSequence>) -> Appended {
        let mut builder = BatchBuilder::new(codec);
        for record in records.split_whitespace() {
            let (key, value) = record.split_once('=').map_or((record, None), |(key, value)| (key, Some(value)));
            builder.push(self.now.0, (!key.is_empty()).then_some(key.as_bytes()), value.map(str::as_bytes), &[]);
        }
        self.append(&builder.finish(producer))
    }

    /// Closes, commits and syncs all that has been appended.
    pub fn seal(&mut self) {
        self.log.roll();
        self.commit();
        self.flush();
    }

    /// A segment for each of `batches`.
    pub fn put_segments(&mut self, batches: &[&str]) {
        for batch in batches {
            self.put(batch);
            self.seal();
        }
    }

    pub fn records(&self) -> Vec<Record> {
        self.frames().iter().flat_map(records_of).collect()
    }

    /// The records as [`Self::put`] takes them, each behind its offset.
    pub fn text(&self) -> String {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let describe = |Record { offset, key, value, .. }: Record| {
            let value = value.map(|value| format!("={}", text(&value))).unwrap_or_default();
            format!("{offset}:{}{value}", text(&key.unwrap_or_default()))
        };
        self.records().into_iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    /// Orders the erasure of `key` from what is committed.
    pub fn order_erasure(&mut self, key: &[u8]) -> OrderId {
        let (number, below) = (self.erasures.len() as u64 + 1, Some(self.log.high_watermark()));
        let key = KeyDigest::new([number as u8; 16], key);
        self.erasures.push((OrderId(number), Erasure { number, key, below, leader_epoch: self.epoch }));
        self.log.roll_for_erasure(demands!(self));
        OrderId(number)
    }

    /// Moves the start offset as the ceiling does.
    pub fn apply_ceiling(&mut self) {
        let expired = self.settings.expired_through(self.now).unwrap();
        self.log.advance_start(self.log.find_append_time(expired).run().unwrap().0);
    }

    /// What a replica does on its timer, before it asks for a chore.
    pub fn tick(&mut self) {
        self.log.roll_for_erasure(demands!(self));
        if self.log.roll_is_due(self.now, &self.settings) {
            self.log.roll();
        }
    }

    pub fn need(&self) -> Option<Need> {
        self.log.need(self.now, demands!(self))
    }

    pub fn state(&self) -> CompactionState {
        self.log.compaction(self.now, demands!(self))
    }

    pub fn begin(&mut self, memory_bytes: usize) -> Option<Chore> {
        self.log.begin_chore(self.now, demands!(self), memory_bytes)
    }

    pub fn next(&mut self, chore: &mut Chore) -> Next {
        self.log.continue_chore(chore, self.now, demands!(self))
    }

    /// Steps until the log is to do something, or the chore is over.
    pub fn step_on(&mut self, chore: &mut Chore, step_bytes: usize) -> Next {
        loop {
            match self.next(chore) {
                Next::Step => chore.step(step_bytes),
                other => return other,
            };
        }
    }

    /// Takes a chore to its end, and says which that was.
    pub fn drive(&mut self, mut chore: Chore, step_bytes: usize) -> Next {
        loop {
            let next = self.step_on(&mut chore, step_bytes);
            if next != Next::Wait {
                chore.discard();
                return next;
            }
            assert!(self.log.has_work(), "a chore waits for nothing");
            // A failure shows as the chore's end.
            let _ = self.try_flush();
        }
    }

    /// Runs the chore that is due, which must be of this kind and must finish.
    pub fn run(&mut self, kind: ChoreKind, memory_bytes: usize, step_bytes: usize) -> Tally {
        let chore = self.begin(memory_bytes).expect("no chore is due");
        assert_eq!(chore.kind(), kind);
        let next = self.drive(chore, step_bytes);
        let Next::Finished(tally) = next else { panic!("the chore ended with {next:?}") };
        assert_eq!((self.faults(), self.scratch_bytes()), (vec![], None));
        tally
    }

    pub fn compact(&mut self) -> Tally {
        self.run(ChoreKind::Compact, AMPLE, 1 << 20)
    }

    /// The size of the files that a rewrite has left, if there are any.
    pub fn scratch_bytes(&self) -> Option<u64> {
        let is_scratch =
            |name: &str| layout::SCRATCH_SUFFIXES.iter().chain([&layout::SWAP_FILE]).any(|end| name.ends_with(end));
        let scratch = self.sim.files().into_iter().filter(|(path, _)| is_scratch(&path.to_string_lossy()));
        scratch.map(|(_, size)| size).reduce(|a, b| a + b)
    }

    pub fn any_file_holds(&self, wanted: &str) -> bool {
        self.contents().iter().any(|(_, bytes)| bytes.windows(wanted.len()).any(|window| window == wanted.as_bytes()))
    }

    pub fn generations(&self) -> Vec<u32> {
        self.log.segments().map(|segment| segment.rewrite_generation).collect()
    }
}
