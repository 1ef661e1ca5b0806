//! Finding offsets by time, and times by offset.

use std::sync::Arc;

use skidway_model::{ErrorCode, LeaderEpoch, Offset, Result, Timestamp};
use skidway_proto::cluster::{ForwardAppendTimeRequest, ForwardOffsetsRequest};
use skidway_proto::v1;
use skidway_replica::{Bounds, Replica};
use skidway_storage::TimeMatch;

use super::read::{CALL_TIMEOUT, read_frames};
use super::route::{Route, Target};
use crate::node::Node;
use crate::partition::Partition;
use crate::tiering;

/// A partition as its leader sees it.
pub struct Extent {
    pub offsets: v1::PartitionOffsets,
    /// What counts against `retention.bytes`.
    pub size_bytes: u64,
}

/// The readable range, and the first record at or after a time.
pub async fn offsets(node: &Node, target: Target, timestamp: Option<Timestamp>) -> Result<v1::PartitionOffsets> {
    Ok(extent(node, target, timestamp).await?.offsets)
}

/// As [`offsets`], with the partition's size.
pub async fn extent(node: &Node, target: Target, timestamp: Option<Timestamp>) -> Result<Extent> {
    match target.route(node).await? {
        Route::Local(partition) => {
            let offsets = offsets_here(node, &partition, target.seen_epoch, timestamp).await?;
            Ok(Extent { offsets, size_bytes: partition.view(Replica::size_in_both_tiers).unwrap_or(0) })
        }
        Route::Remote(remote) => {
            let request = ForwardOffsetsRequest {
                partition: Some(remote.id.into()),
                leader_epoch: remote.epoch.0,
                timestamp: timestamp.map(|timestamp| timestamp.0),
            };
            let call = async { remote.link.client().forward_offsets(request).await.map_err(|s| remote.link.error(&s)) };
            let answer = remote.call(node, CALL_TIMEOUT, call).await?.into_inner();
            Ok(Extent { offsets: answer.offsets.unwrap_or_default(), size_bytes: answer.size_bytes })
        }
    }
}

async fn offsets_here(
    node: &Node,
    partition: &Arc<Partition>,
    seen_epoch: LeaderEpoch,
    timestamp: Option<Timestamp>,
) -> Result<v1::PartitionOffsets> {
    let (bounds, found) = match timestamp {
        Some(timestamp) => find_time(node, partition, seen_epoch, timestamp).await?,
        None => (partition.request(|replica, _| replica.bounds(seen_epoch))?, None),
    };
    Ok(v1::PartitionOffsets {
        start_offset: bounds.start.0,
        high_watermark: bounds.high_watermark.0,
        provisional: bounds.provisional,
        leader_epoch: bounds.leader_epoch.0,
        time_match: found.map(|found| v1::TimeMatch {
            offset: found.offset.0,
            timestamp: found.timestamp.0,
            leader_epoch: found.epoch.0,
        }),
    })
}

/// The first committed record at or after a time, in either tier.
async fn find_time(
    node: &Node,
    partition: &Arc<Partition>,
    seen_epoch: LeaderEpoch,
    timestamp: Timestamp,
) -> Result<(Bounds, Option<TimeMatch>)> {
    loop {
        let ((bounds, load), local_start) = partition
            .request(|replica, _| Ok((replica.find_time(timestamp, seen_epoch)?, replica.log().start_offset())))?;
        if bounds.start < local_start
            && let Some(found) = tiering::find_time(node, partition, timestamp, bounds.start).await?
        {
            return Ok((bounds, Some(found)));
        }
        let loaded = node.blocking(move || load.run()).await;
        if let Some(found) = partition.request(|replica, now| replica.accept(loaded, now))? {
            return Ok((bounds, found));
        }
    }
}

/// When the first committed record that remains from `offset` on was appended, if there is one.
pub async fn append_time(node: &Node, target: Target, offset: Offset) -> Result<Option<Timestamp>> {
    match target.route(node).await? {
        Route::Local(partition) => {
            let records = match read_frames(node, &partition, offset, 1).await {
                Err(error) if error.code == ErrorCode::OffsetDeleted => read_frames(node, &partition, None, 1).await,
                other => other,
            }?;
            let first = records.frames.iter().find(|frame| frame.end_offset > records.bounds.start);
            Ok(first.map(|frame| frame.append_time))
        }
        Route::Remote(remote) => {
            let (partition, leader_epoch) = (Some(remote.id.into()), remote.epoch.0);
            let request = ForwardAppendTimeRequest { partition, leader_epoch, offset: offset.0 };
            let call =
                async { remote.link.client().forward_append_time(request).await.map_err(|s| remote.link.error(&s)) };
            Ok(remote.call(node, CALL_TIMEOUT, call).await?.into_inner().append_time.map(Timestamp))
        }
    }
}
