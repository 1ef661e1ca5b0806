//! The partitions that a member owns, and the reads and waits on them.
//!
//! A partition is either in the queue of those that may have records, or has one job under way. After a read it goes to
//! the back of that queue, which makes the turns fair. One that waits holds no records.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, pending};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use skidway_group::Position;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, PartitionId, Result};
use skidway_proto::v1;
use skidway_record::BatchHeader;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::terms::Terms;
use crate::api::MAX_WAIT;
use crate::api::crowding::Crowding;
use crate::api::cursor::Cursor;
use crate::groups::lag::{certain_end, target};
use crate::node::Node;
use crate::requests;

/// More than one, so that a slow leader or a read from the object store does not hold the other partitions up.
const READS_AT_ONCE: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// `retention.max.ms` moves a start all the time. A new group that reads this soon after its start was committed has
/// missed nothing; without that, the policies that skip or fail could never begin on such a topic.
const START_GRACE: Duration = Duration::from_secs(1);
const SMALLEST_READ_BYTES: usize = 1 << 10;
/// What a record, or a header, is charged besides its contents.
const ITEM_BYTES: usize = 48;

/// `None` if its partition was stopped.
type Done = Option<(PartitionId, Step)>;
type Job = BoxFuture<'static, Done>;

pub enum Step {
    /// An end of the partition has been found.
    Found(Result<Offset>),
    Read(Result<v1::RecordSet>),
    /// A read may bring something new.
    Woke,
}

/// One partition, from its grant until it is given up.
pub struct Tenure {
    pub topic: String,
    pub cursor: Cursor,
    /// Where the last commit put it, if that is known.
    pub committed: Option<Offset>,
    /// The client has been told that it owns it.
    pub announced: bool,
    /// What the client was last told of the watermark; `None` until it has been told anything.
    pub provisional: Option<bool>,
    /// Cancelled once no more is to be read.
    pub stopped: CancellationToken,
    /// What to tell the client once the place from which reading goes on is committed.
    pub detour: Option<(Offset, Error)>,
    /// When the partition's start became the group's first offset, until a read has succeeded.
    pub started: Option<Instant>,
}

pub struct Reading {
    node: Arc<Node>,
    format: v1::RecordFormat,
    max_bytes: u32,
    max_records: usize,
    on_gap: v1::GapPolicy,
    pub tenures: BTreeMap<PartitionId, Tenure>,
    ready: VecDeque<PartitionId>,
    /// Each with the size that it may have.
    reads: FuturesUnordered<BoxFuture<'static, (usize, Done)>>,
    reserved_bytes: usize,
    waits: FuturesUnordered<Job>,
    _counted: Crowding,
}

impl Tenure {
    pub fn position(&self) -> Position {
        Position {
            offset: self.cursor.offset.unwrap_or_default(),
            last_epoch: self.cursor.last_epoch,
            ..Position::default()
        }
    }

    pub fn move_to(&mut self, offset: Offset) {
        (self.cursor.offset, self.cursor.last_epoch) = (Some(offset), None);
    }

    /// Whether the start may have moved on without that being a gap.
    pub fn is_fresh(&self) -> bool {
        self.started.is_some_and(|started| started.elapsed() < START_GRACE)
    }

    fn job(&self, work: impl Future<Output = Step> + Send + 'static) -> Job {
        let (id, stopped) = (self.cursor.target.id, self.stopped.clone());
        async move { stopped.run_until_cancelled(work).await.filter(|_| !stopped.is_cancelled()).map(|step| (id, step)) }.boxed()
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.stopped.cancel();
    }
}

impl Reading {
    pub fn new(node: Arc<Node>, terms: &Terms) -> Self {
        let (tenures, ready, reads, waits) = Default::default();
        let Terms { format, max_bytes, max_records, on_gap, .. } = *terms;
        let _counted = node.crowding.clone();
        Self { node, format, max_bytes, max_records, on_gap, tenures, ready, reads, reserved_bytes: 0, waits, _counted }
    }

    pub fn add(&mut self, id: PartitionId, topic: String, committed: Option<&Position>) {
        let offset = committed.map(|position| position.offset);
        let last_epoch = committed.and_then(|position| position.last_epoch);
        let tenure = Tenure {
            topic,
            cursor: Cursor { offset, last_epoch, ..self.cursor(id) },
            committed: offset,
            announced: false,
            provisional: None,
            stopped: CancellationToken::new(),
            detour: None,
            started: None,
        };
        self.tenures.insert(id, tenure);
    }

    pub fn queue(&mut self, id: PartitionId) {
        self.ready.push_back(id);
    }

    /// Takes the partitions that have been stopped out of the queue.
    pub fn prune(&mut self) {
        self.ready.retain(|id| self.tenures.get(id).is_some_and(|tenure| !tenure.stopped.is_cancelled()));
    }

    pub fn reads_under_way(&self) -> usize {
        self.reads.len()
    }

    pub fn reserved_bytes(&self) -> usize {
        self.reserved_bytes
    }

    /// Begins to read the partition whose turn it is. Returns whether there was one.
    pub fn read(&mut self, allowance: usize) -> bool {
        let next = self.ready.pop_front_if(|_| self.reads.len() < READS_AT_ONCE);
        let Some(tenure) = next.and_then(|id| self.tenures.get(&id)) else { return false };
        let (node, max_bytes) = (Arc::clone(&self.node), tenure.cursor.max_bytes.min(allowance));
        let cursor = Cursor { max_bytes, ..tenure.cursor };
        let or_start = tenure.is_fresh() || matches!(self.on_gap, v1::GapPolicy::Unspecified | v1::GapPolicy::Earliest);
        let job = tenure.job(async move { Step::Read(fetch(&node, cursor, or_start).await) });
        self.reserved_bytes += max_bytes;
        self.reads.push(job.map(move |step| (max_bytes, step)).boxed());
        true
    }

    /// Waits for records beyond the partition's cursor.
    pub fn wait(&mut self, id: PartitionId) {
        let Some(tenure) = self.tenures.get(&id) else { return };
        let (node, cursor) = (Arc::clone(&self.node), tenure.cursor);
        self.waits.push(tenure.job(async move { cursor.wait(&node, MAX_WAIT).map(|()| Step::Woke).await }));
    }

    /// Waits for a failure to mend.
    pub fn pause(&mut self, id: PartitionId) {
        let Some(tenure) = self.tenures.get(&id) else { return };
        let mut applied = self.node.applied.subscribe();
        self.waits.push(tenure.job(async move { timeout(RETRY_PAUSE, applied.changed()).map(|_| Step::Woke).await }));
    }

    /// Looks for an end of the partition, until its leader can say.
    pub fn find(&mut self, id: PartitionId, edge: v1::Edge) {
        let Some(tenure) = self.tenures.get(&id) else { return };
        let (node, target) = (Arc::clone(&self.node), tenure.cursor.target);
        self.waits.push(tenure.job(async move {
            let mut applied = node.applied.subscribe();
            loop {
                let found = requests::offsets(&node, target, None).await.and_then(|offsets| match edge {
                    v1::Edge::End => certain_end(&offsets),
                    _ => Ok(Offset(offsets.start_offset)),
                });
                if !found.as_ref().is_err_and(is_passing) {
                    return Step::Found(found);
                }
                timeout(RETRY_PAUSE, applied.changed()).await.ok();
            }
        }));
    }

    /// Safe to cancel. A read that was stopped yields `None`, since its place is free again.
    pub async fn next(&mut self) -> Done {
        tokio::select! {
            Some((reserved, step)) = self.reads.next() => {
                self.reserved_bytes -= reserved;
                step
            }
            Some(step) = self.waits.next() => step,
            else => pending().await,
        }
    }

    /// Cuts a set to the records that a response may hold, moves the cursor past it, and gives its size.
    pub fn accept(&mut self, id: PartitionId, set: &mut v1::RecordSet) -> usize {
        let (was_cut, largest) = (cut(set, self.max_records), self.cursor(id).max_bytes);
        let size_bytes = size_bytes(set);
        if let Some(Tenure { cursor, .. }) = self.tenures.get_mut(&id) {
            cursor.pass(set);
            // What is cut off was read for nothing, so reads follow the size that responses turn out to have.
            let needed = if was_cut { size_bytes } else { cursor.max_bytes };
            cursor.max_bytes = (2 * needed).max(SMALLEST_READ_BYTES).min(largest);
        }
        size_bytes
    }

    /// The latest leader epoch of a partition that this broker has heard of.
    pub fn latest_epoch(&self, tenure: &Tenure) -> LeaderEpoch {
        let known = self.node.applied.borrow().partition(tenure.cursor.target.id).map(|state| state.leader_epoch);
        tenure.cursor.target.seen_epoch.max(known.unwrap_or_default())
    }

    fn cursor(&self, id: PartitionId) -> Cursor {
        Cursor::new(target(id), self.format, self.max_bytes)
    }
}

/// With `or_start`, a deleted offset gives what the partition starts with now. Asking for the start that the error names
/// would not do, since `retention.max.ms` may have moved it again by then, every time.
async fn fetch(node: &Node, cursor: Cursor, or_start: bool) -> Result<v1::RecordSet> {
    match cursor.read(node).await {
        Err(error) if or_start && error.code == ErrorCode::OffsetDeleted => {
            let set = Cursor { offset: None, last_epoch: None, ..cursor }.read(node).await?;
            // Another leader may start earlier, at records that have been delivered.
            if Some(Offset(set.start_offset)) < cursor.offset { Err(error) } else { Ok(set) }
        }
        other => other,
    }
}

/// A partition that this broker does not know is either new to it, or deleted and about to be revoked.
pub fn is_passing(error: &Error) -> bool {
    error.is_retriable() || matches!(error.code, ErrorCode::UnknownTopic | ErrorCode::UnknownPartition)
}

/// Returns whether anything was cut off.
fn cut(set: &mut v1::RecordSet, max_records: usize) -> bool {
    if set.records.len() > max_records {
        set.records.truncate(max_records);
        let last = &set.records[max_records - 1];
        (set.next_offset, set.last_epoch) = (last.offset() + 1, Some(last.leader_epoch));
        return true;
    }
    let mut count = 0;
    let mut headers = set.batches.iter().map_while(|batch| BatchHeader::parse(batch).ok()).enumerate();
    let filling = headers.find(|(_, header)| {
        count += header.record_count.unsigned_abs() as usize;
        count >= max_records
    });
    let Some((index, last)) = filling.filter(|(index, _)| index + 1 < set.batches.len()) else { return false };
    set.batches.truncate(index + 1);
    (set.next_offset, set.last_epoch) = (last.next_offset().unsigned_abs(), Some(last.leader_epoch.unsigned_abs()));
    true
}

fn size_bytes(set: &v1::RecordSet) -> usize {
    let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
    let plain = set.records.iter().map(|record| {
        let headers = record.headers.iter().map(|header| ITEM_BYTES + header.key.len() + length(&header.value));
        ITEM_BYTES + length(&record.key) + length(&record.value) + headers.sum::<usize>()
    });
    plain.chain(set.batches.iter().map(Bytes::len)).sum()
}
