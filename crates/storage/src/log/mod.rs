//! One partition's log, as state in memory that never touches the disk.
//!
//! A change takes effect here at once, and queues the file operations that will make it last. [`Log::take_work`] hands
//! everything queued to a disk thread, and [`Log::finish`] learns what has become durable. Reads that need the disk
//! are handed out too, as plans. So a log can sit behind a lock that is never held across I/O, and a simulation
//! decides when each piece of I/O happens.

mod append;
mod cache;
mod ceiling;
mod chores;
mod compaction;
mod cut;
mod erasure;
mod queue;
mod read;
mod start;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skidway_model::control::LogEnd;
use skidway_model::retention::Span;
use skidway_model::{LeaderEpoch, Offset, OrderId, PartitionId, Timestamp};

pub use compaction::CompactionState;
pub use read::Read;

use crate::checkpoint::Checkpoint;
use crate::disk::Disk;
use crate::error::Result;
use crate::history::History;
use crate::layout::Home;
use crate::recovery::{self, Opening, Recovery};
use crate::segment::{Header, Segment, Waypoint, index};
use crate::work::Writer;
use cache::Cache;
use queue::Queue;

#[derive(Debug)]
pub struct Log {
    home: Home,
    /// Oldest first.
    closed: VecDeque<Segment>,
    closed_bytes: u64,
    /// The active segment, and the history as of the log's end.
    tip: Waypoint,
    /// Recent earlier tips, so that a truncation need not scan a whole segment.
    waypoints: VecDeque<Arc<Waypoint>>,
    /// The last entries of the active segment's index. Those from `unstored_entries` before the end are only here.
    recent_entries: VecDeque<index::Entry>,
    unstored_entries: usize,
    /// The history at the base of each segment whose header is not written yet.
    unwritten_headers: VecDeque<Arc<Waypoint>>,
    cache: Cache,
    /// The offsets and the order as they are now. `synced_offset` is the end of what is truly synced.
    marks: Checkpoint,
    /// What the checkpoint file holds.
    stored: Checkpoint,
    written_offset: Offset,
    /// An offset in the first segment, and the append time of its batch.
    start_time: Option<(Offset, Timestamp)>,
    write_caching: bool,
    has_readers: bool,
    generation: u64,
    settled: bool,
    queue: Queue,
    erasures: BTreeMap<OrderId, erasure::Progress>,
    /// A chore has begun and not finished, so there may be scratch files.
    may_have_scratch: bool,
    /// The segments below this are pieces that the ceiling has made.
    split_below: Offset,
}

impl Log {
    /// A new, empty log. Its directory, which must not exist, is made when there is first something to store.
    pub fn create(disk: &Arc<dyn Disk>, dir: PathBuf, partition: PartitionId) -> Self {
        let home = Home::new(disk, &dir, partition);
        let history = History::default();
        let (segment, _) = Header::begin(partition, Offset(0), &history);
        let writer = Writer::without_files(home.clone(), segment.end());
        let mut log = Self::assemble(home, Vec::new(), Waypoint { segment, history }, writer);
        log.unwritten_headers.push_back(Arc::new(log.tip.clone()));
        log
    }

    /// Recovers the log in `dir`, or creates it if there is no such directory. Blocks. The log may have work at once.
    ///
    /// Damage is no error: the log ends with its intact prefix, and [`Recovery::damage`] tells of it.
    pub fn open(disk: &Arc<dyn Disk>, dir: PathBuf, partition: PartitionId, how: Opening) -> Result<(Self, Recovery)> {
        let home = Home::new(disk, &dir, partition);
        let Some(found) = recovery::recover(&home, how)? else {
            return Ok((Self::create(disk, dir, partition), Recovery::default()));
        };
        let mut log = Self::assemble(home, found.closed, found.tip, found.writer);
        (log.unstored_entries, log.recent_entries) = (found.unstored.len(), found.unstored.into());
        // A crash may have come between storing the start offset and replacing an active segment wholly below it.
        log.drop_below_start();
        log.start_time = log.start_probe().and_then(|probe| probe.run());
        if how.keep_damage && found.report.damage.is_some() {
            log.queue.shut();
        }
        Ok((log, found.report))
    }

    fn assemble(home: Home, closed: Vec<Segment>, tip: Waypoint, writer: Writer) -> Self {
        Self {
            home,
            closed_bytes: closed.iter().map(|segment| segment.size_bytes).sum(),
            closed: closed.into(),
            waypoints: VecDeque::new(),
            recent_entries: VecDeque::new(),
            unstored_entries: 0,
            unwritten_headers: VecDeque::new(),
            cache: Cache::default(),
            marks: writer.stored(),
            stored: writer.stored(),
            written_offset: tip.segment.end_offset,
            tip,
            start_time: None,
            write_caching: false,
            has_readers: true,
            generation: 0,
            settled: true,
            queue: Queue::new(writer),
            erasures: BTreeMap::new(),
            may_have_scratch: false,
            split_below: Offset(0),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.home.dir
    }

    pub fn partition(&self) -> PartitionId {
        self.home.partition
    }

    /// The first offset that may be read. It can lie inside a batch.
    pub fn start_offset(&self) -> Offset {
        self.marks.start_offset
    }

    /// The next offset to write.
    pub fn end_offset(&self) -> Offset {
        self.tip.segment.end_offset
    }

    pub fn end(&self) -> LogEnd {
        LogEnd { last_epoch: self.tip.history.epochs.last(), offset: self.end_offset() }
    }

    /// The base offset of the first segment.
    pub fn base_offset(&self) -> Offset {
        self.first_segment().base_offset
    }

    pub fn active_base_offset(&self) -> Offset {
        self.tip.segment.base_offset
    }

    /// The end of what is synced or, under write caching, written.
    pub fn durable_offset(&self) -> Offset {
        if self.write_caching { self.written_offset } else { self.marks.synced_offset }
    }

    /// With write caching, segments are synced only when they or the log close. Switching it off queues a sync, and
    /// until that is finished [`Self::durable_offset`] falls back to what is synced.
    pub fn set_write_caching(&mut self, write_caching: bool) {
        self.write_caching = write_caching;
    }

    /// Without readers, what is written does not stay in the operating system's cache.
    pub fn set_has_readers(&mut self, has_readers: bool) {
        self.has_readers = has_readers;
    }

    /// The size of all frames, without headers and indexes.
    pub fn size_bytes(&self) -> u64 {
        self.closed_bytes + self.tip.segment.size_bytes
    }

    /// The size of the segments' files: frames, headers and indexes.
    pub fn disk_bytes(&self) -> u64 {
        self.segments().map(Segment::disk_bytes).sum()
    }

    /// The segments that are not empty, as retention sees them.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.segments().filter(|segment| !segment.is_empty()).map(Segment::span)
    }

    /// Oldest first. The last is the active one.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.closed.iter().chain([&self.tip.segment])
    }

    /// The greatest epoch not above `epoch`, and the offset at which it ends (R2).
    pub fn epoch_end(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.tip.history.epochs.end_of(epoch, self.end_offset())
    }

    pub fn high_watermark(&self) -> Offset {
        self.marks.high_watermark
    }

    /// Raises the watermark, at most to the end. It is stored with the next checkpoint.
    pub fn set_high_watermark(&mut self, offset: Offset) {
        self.marks.high_watermark = self.marks.high_watermark.max(offset.min(self.end_offset()));
    }

    pub fn last_order(&self) -> OrderId {
        self.marks.last_order
    }

    /// Records that the orders up to `order` are applied, and queues a checkpoint.
    pub fn set_last_order(&mut self, order: OrderId) {
        self.marks.last_order = self.marks.last_order.max(order);
    }

    /// The start offset that is on disk.
    pub fn durable_start(&self) -> Offset {
        self.stored.start_offset.min(self.marks.start_offset)
    }

    /// The last order that is on disk.
    pub fn durable_order(&self) -> OrderId {
        self.stored.last_order
    }

    /// Changes whenever offsets may come to mean other records. The result of an older plan is void.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// False from a truncation or restart until its work is finished. Until then the end offset is
    /// provisional, and the log takes no appends.
    pub fn is_settled(&self) -> bool {
        self.settled
    }

    fn first_segment(&self) -> &Segment {
        self.closed.front().unwrap_or(&self.tip.segment)
    }

    /// The segments that end above `offset`, and the active one in any case.
    fn segments_from(&self, offset: Offset) -> impl Iterator<Item = &Segment> {
        let skipped = self.closed.partition_point(|segment| segment.end_offset <= offset);
        self.closed.range(skipped..).chain([&self.tip.segment])
    }
}
