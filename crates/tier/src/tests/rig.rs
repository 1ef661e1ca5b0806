//! A leader with a real log, a controller that takes its reports, and a store that can fail.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::executor::block_on;
use futures::{Stream, stream};
use skidway_model::control::ReportKind;
use skidway_model::metadata::{Erasure, KeyDigest, Order, OrderKind, RemoteLog};
use skidway_model::retention::Removal;
use skidway_model::settings::{SettingMap, TopicSettings};
use skidway_model::{
    Error, ErrorCode, LeaderEpoch, Moment, Now, Offset, OrderId, PartitionEpoch, PartitionId, Result, Timestamp,
    TopicId,
};
use skidway_record::{BatchBuilder, Codec};
use skidway_storage::{Disk, Frames, Log, Read, SimDisk};

use crate::{Duty, Folder, Host, Limits, MemoryStore, Store, Tender, View};

pub const PARTITION: PartitionId = PartitionId { topic: TopicId::from_u128(7), index: 3 };
/// A batch has two records and takes about 330 bytes: two make a block, four a part and eight a segment.
pub const LIMITS: Limits = Limits { block_bytes: 700, part_bytes: 1400, page_parts: 4, chore_parts: 3 };
pub const SEGMENT_BYTES: u64 = 2800;

#[derive(Default)]
pub struct Flaky {
    pub memory: MemoryStore,
    pub down: Cell<bool>,
    /// Fails one call in this many. A failed write takes effect at once, or when `land_late` is called.
    pub one_in: Cell<u64>,
    pub dice: Cell<u64>,
    late: RefCell<Vec<(String, Bytes)>>,
    written: RefCell<BTreeSet<String>>,
}

impl Flaky {
    pub fn roll(&self, sides: u64) -> u64 {
        self.dice.set(self.dice.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
        (self.dice.get() >> 33) % sides
    }

    pub fn land_late(&self) {
        self.memory.objects().extend(self.late.take());
    }

    fn answer(&self) -> Result<()> {
        let fails = self.down.get() || self.one_in.get() > 0 && self.roll(self.one_in.get()) == 0;
        if fails { Err(Error::new(ErrorCode::RemoteUnavailable, "the store is down")) } else { Ok(()) }
    }
}

impl Store for Flaky {
    fn locate(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn check(&self) -> Result<()> {
        self.answer()
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        assert!(self.written.borrow_mut().insert(key.to_owned()), "{key} is written twice");
        let answer = self.answer();
        if answer.is_ok() || self.roll(2) == 0 {
            self.memory.put(key, bytes).await?;
        } else {
            self.late.borrow_mut().push((key.to_owned(), bytes));
        }
        answer
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.answer()?;
        self.memory.get(key, range).await
    }

    async fn delete(&self, keys: Vec<String>) -> Result<()> {
        self.answer()?;
        self.memory.delete(keys).await
    }

    fn list(&self, folder: &str) -> impl Stream<Item = Result<String>> {
        stream::iter(self.memory.names(folder).into_iter().map(|name| self.answer().map(|()| name)))
    }
}

/// A tender, and the metadata as it last heard it.
pub struct Leader {
    pub tender: Tender,
    pub duty: Duty,
}

pub struct Rig {
    pub store: Flaky,
    pub log: Log,
    /// What the controller has committed.
    pub duty: Duty,
    pub leader: Leader,
    /// Reports on their way.
    pub reports: RefCell<Vec<ReportKind>>,
    pub removals: Vec<Removal>,
    pub erased: u64,
    pub now_ms: u64,
    settings: SettingMap,
    last_order: OrderId,
}

struct Broker<'a> {
    duty: &'a Duty,
    log: &'a Log,
    reports: &'a RefCell<Vec<ReportKind>>,
    now_ms: u64,
}

impl Host for Broker<'_> {
    fn now(&self) -> Now {
        Now { moment: Moment(self.now_ms), wall: Timestamp(self.now_ms as i64) }
    }

    fn view(&self) -> Option<View> {
        Some(View::new(Arc::new(self.duty.clone()), self.log))
    }

    async fn read(&self, from: Offset, below: Offset, max_bytes: usize) -> Result<Frames> {
        Ok(match self.log.read(from, below, max_bytes) {
            Read::Ready(frames) => frames,
            Read::Disk(plan) => plan.run().unwrap(),
        })
    }

    fn report(&self, kind: ReportKind) {
        self.reports.borrow_mut().push(kind);
    }
}

pub fn key_of(offset: u64) -> String {
    format!("key-{}", offset % 5)
}

impl Rig {
    pub fn new() -> Self {
        let disk: Arc<dyn Disk> = Arc::new(SimDisk::new(0));
        disk.create_dir_all(Path::new("/logs")).unwrap();
        let leader_epoch = LeaderEpoch(1);
        let (settings, orders) = (Arc::default(), Vec::new());
        let duty = Duty { leader_epoch, partition_epoch: PartitionEpoch(0), remote: None, settings, orders };
        let mut rig = Self {
            store: Flaky::default(),
            log: Log::create(&disk, "/logs/log".into(), PARTITION),
            leader: Leader { tender: Tender::new(PARTITION, leader_epoch, LIMITS), duty: duty.clone() },
            duty,
            reports: RefCell::default(),
            removals: Vec::new(),
            erased: 0,
            now_ms: 1_000_000,
            settings: SettingMap::new(),
            last_order: OrderId(0),
        };
        rig.set("retention.ms", "-1");
        rig.set("remote.storage.enable", "true");
        rig
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.settings.insert(name.to_owned(), value.to_owned());
        let settings = TopicSettings::resolve(&self.settings, &SettingMap::new(), &SettingMap::new());
        self.duty.settings = Arc::new(TopicSettings { segment_bytes: SEGMENT_BYTES, ..settings });
    }

    /// Commits batches that are 100 ms apart, and closes the segment.
    pub fn append(&mut self, batches: usize) {
        for _ in 0..batches {
            self.now_ms += 100;
            let (mut batch, now) = (BatchBuilder::new(Codec::None), Timestamp(self.now_ms as i64));
            for offset in (self.log.end_offset().0..).take(2) {
                let value = format!("<{offset}>{}", ".".repeat(100));
                batch.push(now.0, Some(key_of(offset).as_bytes()), Some(value.as_bytes()), &[]);
            }
            self.log.append(&batch.finish(None), self.duty.leader_epoch, now, &self.duty.settings);
        }
        self.log.roll();
        self.log.set_high_watermark(self.log.end_offset());
        self.flush();
    }

    fn flush(&mut self) {
        while let Some(work) = self.log.take_work() {
            self.log.finish(work.run()).unwrap();
        }
    }

    pub fn start_locally_at(&mut self, offset: u64) {
        self.log.advance_start(Offset(offset));
        self.flush();
    }

    fn order(&mut self, kind: OrderKind) {
        self.last_order = self.last_order.next();
        let (pending, remote_pending) = (BTreeSet::new(), self.duty.remote.is_some());
        self.duty.orders.push(Order { id: self.last_order, partition: PARTITION, kind, pending, remote_pending });
    }

    pub fn trim(&mut self, before: u64) {
        self.order(OrderKind::Trim { before: Offset(before) });
        self.start_locally_at(before);
    }

    /// The local log keeps the key, as that of a replica which has yet to confirm the order.
    pub fn erase(&mut self, key: &str) {
        let (key, below) = (KeyDigest::new([1; 16], key.as_bytes()), Some(self.log.end_offset()));
        self.order(OrderKind::Erase(Erasure { number: 1, key, below, leader_epoch: self.duty.leader_epoch }));
    }

    pub fn has_pending_orders(&self) -> bool {
        self.duty.orders.iter().any(|order| order.remote_pending)
    }

    /// Begins a new epoch. The old leader is returned, and has not heard.
    pub fn elect(&mut self) -> Leader {
        self.duty.leader_epoch = self.duty.leader_epoch.next();
        let tender = Tender::new(PARTITION, self.duty.leader_epoch, LIMITS);
        std::mem::replace(&mut self.leader, Leader { tender, duty: self.duty.clone() })
    }

    /// Runs one chore of the current leader or of another, and says whether there was one.
    pub fn chore(&mut self, deposed: Option<&mut Leader>) -> bool {
        self.leader.duty = self.duty.clone();
        let Leader { tender, duty } = deposed.unwrap_or(&mut self.leader);
        let host = Broker { duty, log: &self.log, reports: &self.reports, now_ms: self.now_ms };
        let Some(chore) = tender.next_chore(&host) else { return false };
        block_on(tender.perform(chore, &host, &self.store)).ok();
        true
    }

    pub fn deliver(&mut self) {
        for report in self.reports.take() {
            match report {
                ReportKind::Remote { leader_epoch, log } => {
                    let next = self.duty.remote.as_ref().map_or(1, |log| log.revision + 1);
                    let refused = self.duty.settings.compaction.is_some() && !log.is_empty();
                    if (leader_epoch, log.revision) == (self.duty.leader_epoch, next) && !refused {
                        self.duty.remote = Some(log);
                    }
                }
                ReportKind::RemoteOrderDone { order, records } => {
                    let order = self.duty.orders.iter_mut().find(|open| open.id == order).unwrap();
                    self.erased += if std::mem::take(&mut order.remote_pending) { records } else { 0 };
                }
                ReportKind::Removed(removal) => self.removals.push(removal),
                other => panic!("a tender has reported {other:?}"),
            }
        }
    }

    /// Runs chores until there is none to do at this instant.
    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            let worked = self.chore(None) || !self.reports.borrow().is_empty();
            self.deliver();
            if !worked {
                return;
            }
        }
        panic!("the tender never rests");
    }

    pub fn run_for(&mut self, seconds: u64) {
        for _ in 0..seconds * 5 {
            self.now_ms += 200;
            self.settle();
        }
    }

    pub fn remote(&self) -> &RemoteLog {
        self.duty.remote.as_ref().unwrap()
    }

    pub fn range(&self) -> Range<u64> {
        self.remote().span.base_offset.0..self.remote().span.end_offset.0
    }

    pub fn folder(&self) -> Folder<'_, MemoryStore> {
        Folder::new(&self.store.memory, PARTITION)
    }

    /// The offsets of all readable records.
    pub fn try_read(&self) -> Result<Vec<u64>> {
        let (range, mut offsets) = (self.range(), Vec::new());
        let mut from = Offset(range.start);
        while from.0 < range.end {
            let frames = block_on(crate::read(&self.folder(), self.remote(), from, 1 << 20))?;
            for record in frames.iter().flat_map(|frame| skidway_record::decode(&frame.batch).unwrap()) {
                assert!(record.value.unwrap().starts_with(format!("<{}>", record.offset).as_bytes()));
                offsets.extend(Some(record.offset as u64).filter(|offset| *offset >= range.start));
            }
            from = frames.end_offset().unwrap();
        }
        Ok(offsets)
    }

    pub fn has_bytes(&self, text: &str) -> bool {
        self.store.memory.objects().values().any(|bytes| bytes.windows(text.len()).any(|at| at == text.as_bytes()))
    }

    /// Checks that the store holds what the log reaches and nothing else, and that the summary adds up.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let (folder, log) = (self.folder(), self.remote());
        let reached = block_on(crate::reached(&folder, log)).unwrap();
        let reached: Vec<_> = reached.iter().map(|name| folder.key(*name)).collect();
        assert_eq!(self.store.memory.objects().keys().cloned().collect::<Vec<_>>(), reached);
        let spans = block_on(crate::spans(&folder, log)).unwrap();
        assert_eq!(spans.into_iter().reduce(crate::manifest::join), (!log.is_empty()).then_some(log.span));
    }

    #[track_caller]
    pub fn assert_holds(&self, range: Range<u64>) {
        assert_eq!(self.range(), range);
        assert_eq!(self.try_read().unwrap(), range.collect::<Vec<_>>());
        self.assert_tidy();
    }
}
