//! A plain model of a log, and a driver that holds the real one to it through any operations and crashes.

mod rewrites;

use bytes::Bytes;
use skidway_model::{LeaderEpoch, Offset, OrderId, Timestamp};
use skidway_record::{BatchBuilder, BatchHeader, Codec, ProducerSequence};

use super::keyed::{millis, records_of};
use super::rig::{END, Rig, read};
use crate::{Appended, Chore, Frame, Result, Sequence, Work};

const SEGMENT_BYTES: u64 = 100_000;
const PRODUCERS: i64 = 2;
const KEYS: i64 = 5;

/// Offsets are given as a share of the log, in 255ths.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Append {
        records: usize,
        value_bytes: usize,
        producer: Option<i64>,
        age: i64,
    },
    NewEpoch,
    Roll,
    Commit(u8),
    Trim(u8),
    Truncate(u8),
    /// Restart where another log, of this many batches, starts.
    Restart(usize),
    /// Order the erasure of one of the keys.
    Erase(u8),
    /// Move the start offset as a ceiling of this many milliseconds does.
    Expire(u64),
    /// Compact, erase or split, whichever is due. With `waits` it does the work that it waits for.
    Chore {
        steps: u8,
        waits: bool,
    },
    Checkpoint,
    WriteCaching(bool),
    Forget(u8),
    TakeWork,
    Flush,
    Close,
    Read {
        from: u8,
        below: u8,
        max_bytes: usize,
    },
    FindTime(i64),
    Crash(Crash),
    /// The disk fails, or the process dies, after this many more operations.
    Arm {
        after: u64,
        crash: Crash,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    Process,
    Power,
    DiskError,
}

#[derive(Clone, Debug)]
struct Batch {
    appended: Appended,
    epoch: LeaderEpoch,
    /// As the producer sent it.
    bytes: Bytes,
    /// For each record, whether a rewrite may have removed it.
    removable: Vec<bool>,
}

/// Every batch from offset 0, deleted ones too, and what must survive a crash.
#[derive(Clone, Debug, Default)]
struct Model {
    batches: Vec<Batch>,
    start: Offset,
    high_watermark: Offset,
    durable_end: Offset,
    durable_start: Offset,
    /// Only an unclean election truncates below this, and then the producers' state is no longer exact.
    rewritten_end: Offset,
}

impl Model {
    fn end(&self) -> Offset {
        self.batches.last().map_or(Offset(0), |batch| batch.appended.end_offset)
    }

    fn cut(&mut self, to: Offset) {
        self.batches.retain(|batch| batch.appended.end_offset <= to);
        let end = self.end();
        for mark in [&mut self.start, &mut self.high_watermark, &mut self.durable_end, &mut self.durable_start] {
            *mark = end.min(*mark);
        }
    }

    fn of_producer(&self, id: i64) -> impl DoubleEndedIterator<Item = (BatchHeader, Appended)> {
        let headers = self.batches.iter().map(|batch| (BatchHeader::parse(&batch.bytes).unwrap(), batch.appended));
        headers.filter(move |(header, _)| header.producer_id == id)
    }

    fn append(&mut self, rig: &mut Rig, records: usize, value_bytes: usize, producer: Option<i64>, age: i64) {
        rig.now.0 += 10;
        let producer = producer.map(|id| {
            let base_sequence = self.of_producer(id).map(|(header, _)| header.record_count).sum();
            ProducerSequence { id, epoch: 0, base_sequence }
        });
        // The age also picks the keys, and which records have none or are tombstones.
        let (mut builder, value) = (BatchBuilder::new(Codec::None), vec![rig.now.0 as u8; value_bytes]);
        for pick in age..age + records as i64 {
            let (key, value) = ([(pick % KEYS) as u8], (pick % 7 != 6).then_some(&value[..]));
            builder.push(rig.now.0 - age, (pick % 11 != 10).then_some(&key), value, &[]);
        }
        let bytes = builder.finish(producer);
        assert_eq!(rig.log.check_sequence(&BatchHeader::parse(&bytes).unwrap(), rig.now), Sequence::Next);
        let appended = rig.append(&bytes);
        assert_eq!((appended.base_offset, appended.end_offset.0), (self.end(), self.end().0 + records as u64));
        self.batches.push(Batch { appended, epoch: rig.epoch, bytes, removable: vec![false; records] });
    }

    /// Whether a log's frames are this model's, from some batch up to some batch.
    fn holds(&self, rig: &Rig) -> bool {
        let (base, end) = (rig.log.base_offset(), rig.log.end_offset());
        let mut expected = self.batches.iter().filter(|batch| (base..end).contains(&batch.appended.base_offset));
        let frames = rig.frames();
        let mut found = frames.iter().peekable();
        let has_all = expected
            .all(|batch| batch.is_kept_by(found.next_if(|frame| frame.base_offset == batch.appended.base_offset)));
        let last_epoch = self.batches.iter().rfind(|batch| batch.appended.base_offset < end).map(|batch| batch.epoch);
        end <= self.end() && rig.log.end().last_epoch == last_epoch && has_all && found.next().is_none()
    }
}

pub struct Driver {
    pub rig: Rig,
    model: Model,
    /// The logs as they were before each cut, while a crash may still bring one back.
    replaced: Vec<Model>,
    work: Option<Work>,
    chore: Option<Chore>,
    write_caching: bool,
    armed: Option<Crash>,
    durable_order: OrderId,
}

impl Driver {
    pub fn new(seed: u64) -> Self {
        let mut rig = Rig::compacted(seed, SEGMENT_BYTES);
        rig.policy().tombstone_retention = millis(20);
        rig.sim.keep_cache_after_failed_sync(seed.is_multiple_of(2));
        let (model, replaced, durable_order) = (Model::default(), Vec::new(), OrderId(0));
        Self { rig, model, replaced, work: None, chore: None, write_caching: false, armed: None, durable_order }
    }

    /// Returns whether an armed fault struck.
    pub fn apply(&mut self, op: Op) -> bool {
        let struck = self.try_apply(op).is_err();
        if struck {
            assert!(!self.rig.log.has_failed() || self.rig.log.take_work().is_none());
            let crash = self.armed.take().expect("only an armed fault may fail the disk");
            self.crash(crash);
        }
        struck
    }

    fn at(&self, share: u8) -> Offset {
        let base = self.rig.log.base_offset().0.saturating_sub(1);
        Offset(base + (self.model.end().0 - base) * u64::from(share) / 255)
    }

    fn try_apply(&mut self, op: Op) -> Result<()> {
        match op {
            Op::Append { records, value_bytes, producer, age } => {
                self.settle()?;
                self.model.append(&mut self.rig, records, value_bytes, producer, age);
            }
            Op::NewEpoch => self.rig.epoch.0 += 2,
            Op::Roll => self.rig.log.roll(),
            Op::Commit(share) => {
                self.model.high_watermark = self.model.high_watermark.max(self.at(share));
                self.rig.log.set_high_watermark(self.at(share));
            }
            Op::Trim(share) => {
                self.model.start = self.model.start.max(self.at(share).min(self.model.high_watermark));
                self.rig.log.advance_start(self.model.start);
                self.rig.log.set_last_order(self.rig.log.last_order().next());
            }
            Op::Truncate(share) => self.truncate(self.at(share)),
            Op::Restart(batches) => self.restart(batches),
            Op::Erase(key) => {
                // During a cut the watermark is provisional, and an order would cover what is appended next.
                self.settle()?;
                self.rig.order_erasure(&[key % KEYS as u8]);
            }
            Op::Expire(age) => self.settle().map(|()| self.expire(age))?,
            Op::Chore { steps, waits } => self.work_on_chore(steps, waits)?,
            Op::Checkpoint => self.rig.log.checkpoint(),
            Op::WriteCaching(on) => {
                self.write_caching = on;
                self.rig.log.set_write_caching(on);
            }
            Op::Forget(share) => self.rig.log.forget_cached(self.at(share)),
            Op::TakeWork => {
                self.finish_work()?;
                self.work = self.rig.log.take_work();
            }
            Op::Flush => self.flush()?,
            Op::Close => {
                self.rig.log.close();
                self.flush()?;
                self.model.durable_end = self.model.end();
            }
            Op::Read { from, below, max_bytes } => {
                self.settle().map(|()| self.check_read(self.at(from), self.at(below), max_bytes))?
            }
            Op::FindTime(age) => self.settle().map(|()| self.check_time(self.rig.now.0 - age))?,
            Op::Crash(crash) => self.crash(crash),
            Op::Arm { after, crash } if self.armed.is_none() => self.arm(after, crash),
            Op::Arm { .. } => {}
        }
        Ok(())
    }

    fn arm(&mut self, after: u64, crash: Crash) {
        self.armed = Some(crash);
        if crash == Crash::DiskError { self.rig.sim.fail_after(after) } else { self.rig.sim.crash_after(after) }
    }

    fn truncate(&mut self, to: Offset) {
        let to = if to < self.rig.log.base_offset() { to } else { to.max(self.model.rewritten_end) };
        if to < self.rig.log.base_offset() {
            self.replaced.push(std::mem::take(&mut self.model));
        } else {
            let uncut = self.model.clone();
            self.model.cut(to);
            self.replaced.push(Model { durable_end: self.model.durable_end, ..uncut });
        }
        self.rig.log.truncate(to);
        // Whoever writes these offsets again is another leader (R11).
        self.rig.epoch.0 += 1;
    }

    fn restart(&mut self, batches: usize) {
        let (mut leader, mut model) = (Rig::new(0, SEGMENT_BYTES), Model::default());
        (leader.epoch, leader.now) = (self.rig.epoch.next(), self.rig.now);
        (0..batches).for_each(|number| model.append(&mut leader, 2, 1, Some(number as i64 % PRODUCERS), 0));
        leader.commit();
        leader.log.advance_start(Offset(model.end().0.saturating_sub(1)));
        let point = leader.log.restart_point().run().unwrap();
        model.cut(point.offset());
        let at = point.offset();
        let model = Model { start: at, high_watermark: at, durable_end: at, durable_start: at, ..model };
        self.replaced.push(std::mem::replace(&mut self.model, model));
        (self.rig.epoch, self.rig.now) = (leader.epoch, leader.now);
        self.rig.log.restart(point);
    }

    fn finish_work(&mut self) -> Result<()> {
        if let Some(work) = self.work.take() {
            self.rig.log.finish(work.run())?;
        }
        if self.rig.log.is_settled() {
            self.replaced.clear();
            if !self.write_caching {
                self.model.durable_end = self.model.durable_end.max(self.rig.log.durable_offset());
            }
        }
        self.durable_order = self.rig.log.durable_order();
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.finish_work()?;
        while let Some(work) = self.rig.log.take_work() {
            self.work = Some(work);
            self.finish_work()?;
        }
        let log = &self.rig.log;
        assert_eq!((log.durable_offset(), log.unwritten_bytes()), (self.model.end(), 0));
        assert_eq!(log.durable_order(), log.last_order());
        self.model.durable_start = self.model.start;
        self.check_state();
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        if self.rig.log.is_settled() { Ok(()) } else { self.flush() }
    }

    /// Recovers, through a second fault halfway, and finds which of the permitted logs has come back.
    pub fn crash(&mut self, crash: Crash) {
        (self.work, self.chore, self.write_caching, self.armed) = (None, None, false, None);
        let sim = self.rig.sim.clone();
        let restart = || if crash == Crash::Power { sim.power_cut() } else { sim.crash() };
        restart();
        self.arm(sim.operations() % 23, crash);
        let first = self.rig.try_reopen();
        self.armed = None;
        restart();
        assert_eq!(first.ok().and_then(|recovery| recovery.damage), None);
        assert_eq!(self.rig.reopen().damage, None);

        let log = &self.rig.log;
        // A trim that follows a truncation may be stored before the cut is.
        let greatest_start = self.replaced.iter().map(|model| model.start).fold(self.model.start, Offset::max);
        let permitted = self.replaced.drain(..).chain([self.model.clone()]).rev().find(|model| {
            log.end_offset() >= model.durable_end
                && log.start_offset() >= model.durable_start.min(log.end_offset())
                && model.holds(&self.rig)
                && log.start_offset() <= model.start.max(greatest_start)
        });
        self.model =
            permitted.unwrap_or_else(|| panic!("{:?} from {} is no permitted log", log.end(), log.start_offset()));
        assert!(log.last_order() >= self.durable_order);
        self.model.cut(log.end_offset());
        // What recovery has advertised must outlast the next power cut (R11).
        (self.model.start, self.model.durable_start) = (log.start_offset(), log.start_offset());
        (self.model.high_watermark, self.model.durable_end) = (log.high_watermark(), log.durable_offset());
        self.rig.epoch.0 += 1;
        self.check_state();
        assert_eq!((self.rig.faults(), self.rig.scratch_bytes()), (vec![], None));
    }

    fn check_state(&self) {
        let (log, model) = (&self.rig.log, &self.model);
        assert_eq!((log.start_offset(), log.high_watermark()), (model.start, model.high_watermark));
        assert_eq!(log.end_offset(), model.end());
        assert!(model.holds(&self.rig));
        let frames = self.rig.frames();
        self.check_rewrites(&frames);
        assert_eq!(log.size_bytes(), frames.iter().map(Frame::size_bytes).sum::<u64>());
        let oldest = frames.iter().find(|frame| frame.end_offset > model.start && frame.header.record_count > 0);
        assert!(oldest.is_none_or(|oldest| log.oldest_append_time().is_some_and(|time| time <= oldest.append_time)));
        for epoch in (0..=self.rig.epoch.0).map(LeaderEpoch) {
            let last = model.batches.iter().rfind(|batch| batch.epoch <= epoch);
            assert_eq!(log.epoch_end(epoch), last.map(|batch| (batch.epoch, batch.appended.end_offset)));
        }
        for (header, appended) in (0..PRODUCERS).flat_map(|id| model.of_producer(id).rev().take(5)) {
            assert_eq!(log.check_sequence(&header, self.rig.now), Sequence::Duplicate(appended));
        }
    }

    fn check_read(&self, from: Offset, below: Offset, max_bytes: usize) {
        let from = from.max(self.rig.log.base_offset());
        let frames = read(&self.rig.log, from, below, max_bytes).unwrap();
        let mut due = self.checked_frames();
        due.retain(|frame| frame.end_offset > from && frame.end_offset <= below);
        let found: Vec<_> = frames.iter().collect();
        assert!(due.starts_with(&found) && found.is_empty() == due.is_empty());
        assert!(found.len() <= 1 || frames.size_bytes() <= max_bytes);
    }

    fn check_time(&self, target: i64) {
        let due = self.checked_frames().iter().find_map(|frame| {
            let mut records =
                records_of(frame).into_iter().map(|record| (Offset(record.offset as u64), record.timestamp));
            let (offset, timestamp) = records.find(|&(offset, time)| offset >= self.model.start && time >= target)?;
            Some((offset, timestamp, frame.epoch))
        });
        let found = self.rig.log.find_time(Timestamp(target), END).run().unwrap();
        assert_eq!(found.map(|found| (found.offset, found.timestamp.0, found.epoch)), due);
    }

    fn checked_frames(&self) -> Vec<Frame> {
        assert!(self.model.holds(&self.rig));
        self.rig.frames()
    }
}
