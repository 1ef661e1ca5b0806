//! A reader's place in one partition, and what it is shown from there.

use std::time::Duration;

use bytes::Bytes;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, Result};
use skidway_proto::v1;
use skidway_record::{BatchError, BatchHeader, Codec};

use crate::node::Node;
use crate::requests::{self, Target};

const DEFAULT_MAX_BYTES: usize = 1 << 20;

/// Keeps a reply under gRPC's default limit of 4 MiB.
const MAX_BYTES: usize = 3 << 20;

/// What a plain record, or a header, is charged besides its contents. It is above their size on the wire, and so also
/// bounds the memory that a reply of tiny records takes.
const ITEM_OVERHEAD_BYTES: usize = 48;

#[derive(Clone, Copy)]
pub struct Cursor {
    pub target: Target,
    /// `None` is the start offset.
    pub offset: Option<Offset>,
    pub last_epoch: Option<LeaderEpoch>,
    /// Nothing from here on is shown.
    pub end: Option<Offset>,
    pub plain: bool,
    pub max_bytes: usize,
}

impl Cursor {
    pub fn new(target: Target, format: v1::RecordFormat, max_bytes: u32) -> Self {
        let max_bytes = if max_bytes == 0 { DEFAULT_MAX_BYTES } else { MAX_BYTES.min(max_bytes as usize) };
        let plain = format != v1::RecordFormat::Batches;
        Self { target, offset: None, last_epoch: None, end: None, plain, max_bytes }
    }

    /// What follows, without waiting. Pass it to [`Self::pass`] to move on.
    pub async fn read(mut self, node: &Node) -> Result<v1::RecordSet> {
        self.max_bytes = self.max_bytes.min(node.crowding.response_bytes());
        let set = requests::read(node, self.target, self.offset, self.last_epoch, self.max_bytes).await?;
        let is_compressed = |batch: &Bytes| BatchHeader::parse(batch).is_ok_and(|h| h.codec != Codec::None);
        let shown = if self.plain && set.batches.iter().any(is_compressed) {
            node.blocking(move || self.show(set)).await
        } else {
            self.show(set)
        };
        shown.map_err(|error| Error::new(ErrorCode::Internal, format!("a stored batch cannot be read: {error}")))
    }

    pub fn pass(&mut self, set: &v1::RecordSet) {
        self.offset = Some(Offset(set.next_offset));
        self.last_epoch = set.last_epoch.map(LeaderEpoch);
        self.target.seen_epoch = LeaderEpoch(set.leader_epoch);
    }

    /// Waits until a read may bring something new.
    pub async fn wait(&self, node: &Node, max_wait: Duration) {
        requests::await_records(node, self.target, self.offset.unwrap_or_default(), max_wait).await;
    }

    fn show(self, mut set: v1::RecordSet) -> std::result::Result<v1::RecordSet, BatchError> {
        set.next_offset = self.offset.unwrap_or_default().0.max(set.start_offset);
        set.last_epoch = self.last_epoch.map(|epoch| epoch.0);
        let mut room = self.max_bytes;
        for batch in std::mem::take(&mut set.batches) {
            let header = BatchHeader::parse(&batch)?;
            let (base, leader_epoch) = (header.base_offset.unsigned_abs(), header.leader_epoch.unsigned_abs());
            if let Some(end) = self.end.filter(|end| base >= end.0) {
                // Compaction may have removed the batch that ended there.
                set.next_offset = set.next_offset.max(end.0);
                break;
            }
            if !self.plain {
                set.batches.push(batch);
            } else if !unpack(&batch, leader_epoch, &mut set, &mut room)? {
                break;
            }
            set.next_offset = base + u64::from(header.last_offset_delta.unsigned_abs()) + 1;
            set.last_epoch = Some(leader_epoch);
        }
        Ok(set)
    }
}

pub fn is_empty(set: &v1::RecordSet) -> bool {
    set.records.is_empty() && set.batches.is_empty()
}

/// Adds a batch's records from `set.next_offset` on, and returns whether there was room for them all.
fn unpack(
    batch: &Bytes,
    leader_epoch: u32,
    set: &mut v1::RecordSet,
    room: &mut usize,
) -> std::result::Result<bool, BatchError> {
    let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
    // A slice would keep all of an inflated batch in memory for as long as the reply is unread.
    let is_inflated = BatchHeader::parse(batch)?.codec != Codec::None;
    let own =
        |bytes: Option<Bytes>| bytes.map(|bytes| if is_inflated { Bytes::copy_from_slice(&bytes) } else { bytes });
    for record in skidway_record::records(batch)? {
        let record = record?;
        let offset = record.offset.unsigned_abs();
        if offset < set.next_offset {
            continue;
        }
        let headers =
            record.headers.iter().map(|header| ITEM_OVERHEAD_BYTES + header.key.len() + length(&header.value));
        let size = ITEM_OVERHEAD_BYTES + length(&record.key) + length(&record.value) + headers.sum::<usize>();
        if size > *room && !set.records.is_empty() {
            return Ok(false);
        }
        *room = room.saturating_sub(size);
        set.next_offset = offset + 1;
        set.last_epoch = Some(leader_epoch);
        set.records.push(v1::StoredRecord {
            key: own(record.key),
            value: own(record.value),
            headers: record.headers.into_iter().map(|h| v1::Header { key: h.key, value: own(h.value) }).collect(),
            timestamp: record.timestamp,
            offset: Some(offset),
            leader_epoch,
        });
    }
    Ok(true)
}
