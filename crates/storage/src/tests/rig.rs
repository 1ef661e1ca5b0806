//! A log on a simulated disk, with shorthands for driving it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::metadata::Erasure;
use skidway_model::settings::TopicSettings;
use skidway_model::{LeaderEpoch, Offset, OrderId, PartitionId, Timestamp, TopicId};
use skidway_record::{BatchBuilder, Codec, ProducerSequence};

use crate::inspect::{self, Item};
use crate::{Appended, Disk, Frame, Frames, Log, Read, Recovery, Result, SimDisk, StorageError, layout};

pub const PARTITION: PartitionId = PartitionId { topic: TopicId::from_u128(7), index: 3 };
pub const END: Offset = Offset(u64::MAX);
pub const LOGS_DIR: &str = "/data/logs";

/// A batch with one record of `value_bytes` for each timestamp.
pub fn batch_of(timestamps: &[i64], value_bytes: usize, producer: Option<ProducerSequence>) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::None);
    for &timestamp in timestamps {
        builder.push(timestamp, None, Some(&vec![timestamp as u8; value_bytes]), &[]);
    }
    builder.finish(producer)
}

pub fn settings(segment_bytes: u64) -> TopicSettings {
    let defaults = TopicSettings::resolve(&BTreeMap::new(), &BTreeMap::new(), &BTreeMap::new());
    TopicSettings { segment_bytes, segment_age: Duration::MAX, retention: None, ..defaults }
}

pub fn read(log: &Log, from: Offset, below: Offset, max_bytes: usize) -> Result<Frames> {
    match log.read(from, below, max_bytes) {
        Read::Ready(frames) => Ok(frames),
        Read::Disk(plan) => plan.run(),
    }
}

/// Every frame from the log's base on, up to the first error.
pub fn read_until_error(log: &Log) -> (Vec<Frame>, Option<StorageError>) {
    let mut all: Vec<Frame> = Vec::new();
    loop {
        match read(log, all.last().map_or(log.base_offset(), |last| last.end_offset), END, 1 << 20) {
            Ok(frames) if frames.is_empty() => return (all, None),
            Ok(frames) => all.extend(frames.iter()),
            Err(error) => return (all, Some(error)),
        }
    }
}

pub fn faults(disk: &dyn Disk, path: &Path) -> Vec<StorageError> {
    let mut faults = Vec::new();
    let visit = |item| {
        if let Item::Fault(fault) = item {
            faults.push(fault);
        }
        ControlFlow::Continue(())
    };
    inspect::verify(disk, path, visit).unwrap();
    faults
}

pub struct Rig {
    pub sim: SimDisk,
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
    pub log: Log,
    pub settings: TopicSettings,
    pub epoch: LeaderEpoch,
    pub now: Timestamp,
    pub erasures: Vec<(OrderId, Erasure)>,
    pub cleaned_everywhere: Offset,
}

impl Rig {
    pub fn new(seed: u64, segment_bytes: u64) -> Self {
        let sim = SimDisk::new(seed);
        sim.create_dir_all(Path::new(LOGS_DIR)).unwrap();
        let disk: Arc<dyn Disk> = Arc::new(sim.clone());
        let dir = crate::log_dir(Path::new(LOGS_DIR), "orders", PARTITION);
        let log = Log::create(&disk, dir.clone(), PARTITION);
        Self {
            sim,
            disk,
            dir,
            log,
            settings: settings(segment_bytes),
            epoch: LeaderEpoch(1),
            now: Timestamp(1_000),
            erasures: Vec::new(),
            cleaned_everywhere: END,
        }
    }

    /// A closed log of 12 batches of two records, in segments at offsets 0, 8 and 16, each with index entries.
    pub fn with_three_segments() -> Self {
        let mut rig = Self::new(0, 100_000);
        rig.fill(12, 2, 12_000);
        rig.commit();
        rig.close();
        assert_eq!(rig.bases(), [0, 8, 16]);
        rig
    }

    pub fn append(&mut self, batch: &[u8]) -> Appended {
        self.log.append(batch, self.epoch, self.now, &self.settings)
    }

    /// Appends batches a millisecond apart.
    pub fn fill(&mut self, batches: usize, records: usize, value_bytes: usize) {
        for _ in 0..batches {
            self.now.0 += 1;
            self.append(&batch_of(&vec![self.now.0; records], value_bytes, None));
        }
    }

    pub fn commit(&mut self) {
        self.log.set_high_watermark(END);
    }

    pub fn try_flush(&mut self) -> Result<()> {
        while let Some(work) = self.log.take_work() {
            self.log.finish(work.run())?;
        }
        Ok(())
    }

    pub fn flush(&mut self) {
        self.try_flush().unwrap();
    }

    pub fn close(&mut self) {
        self.log.close();
        self.flush();
    }

    pub fn try_reopen(&mut self) -> Result<Recovery> {
        let (log, recovery) = Log::open(&self.disk, self.dir.clone(), PARTITION, crate::Opening::default())?;
        self.log = log;
        Ok(recovery)
    }

    pub fn reopen(&mut self) -> Recovery {
        self.try_reopen().unwrap()
    }

    pub fn reopen_verifying(&mut self) -> Recovery {
        let (log, recovery) =
            Log::open(&self.disk, self.dir.clone(), PARTITION, crate::Opening { verify: true, keep_damage: false })
                .unwrap();
        self.log = log;
        recovery
    }

    /// Cuts the power, and recovers without damage.
    pub fn power_cycle(&mut self) {
        self.sim.power_cut();
        assert_eq!(self.reopen().damage, None);
    }

    pub fn frames(&self) -> Vec<Frame> {
        let (frames, error) = read_until_error(&self.log);
        assert_eq!(error, None);
        frames
    }

    pub fn bases(&self) -> Vec<u64> {
        self.log.segments().map(|segment| segment.base_offset.0).collect()
    }

    pub fn segment(&self, base: u64) -> PathBuf {
        layout::segment_path(&self.dir, Offset(base))
    }

    pub fn index(&self, base: u64) -> PathBuf {
        layout::index_path(&self.dir, Offset(base))
    }

    pub fn size_of(&self, path: &Path) -> u64 {
        self.sim.open(path).unwrap().size().unwrap()
    }

    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.sim.files().into_iter().map(|(path, _)| (path.clone(), self.sim.read_all(&path).unwrap())).collect()
    }

    pub fn faults(&self) -> Vec<StorageError> {
        faults(&self.sim, Path::new(LOGS_DIR))
    }

    /// Copies what `leader` has beyond this log's end, as bytes off the wire.
    pub fn follow(&mut self, leader: &Log) {
        while self.log.end_offset() < leader.end_offset() {
            let chunks = read(leader, self.log.end_offset(), END, usize::MAX).unwrap().into_chunks();
            self.log.append_frames(Frames::verify(vec![chunks.concat().into()]).unwrap()).unwrap();
        }
    }
}
