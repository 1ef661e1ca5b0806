//! Finds where a partition's young records begin, through the reads that consumers use, and so in either tier.

use std::sync::Arc;

use skidway_model::{ErrorCode, LeaderEpoch, Offset, Result, Timestamp};
use skidway_replica::Records;
use skidway_storage::Frame;

use crate::node::Node;
use crate::partition::Partition;
use crate::requests;

/// The first committed offset that was appended after `cutoff`, and when it was. Append times never fall along a log.
pub async fn first_after(
    node: &Node,
    partition: &Arc<Partition>,
    cutoff: Timestamp,
) -> Result<Option<(Offset, Timestamp)>> {
    let bounds = partition.request(|replica, _| replica.bounds(LeaderEpoch(0)))?;
    let (mut low, mut high, mut found) = (bounds.start, bounds.high_watermark, None);
    while low < high {
        let middle = Offset(low.0 + (high.0 - low.0) / 2);
        match first_frame(node, partition, middle).await? {
            Some(frame) if frame.append_time <= cutoff => low = frame.end_offset.max(middle.next()),
            Some(frame) => {
                found = Some((frame.base_offset.max(bounds.start), frame.append_time));
                high = middle.min(frame.base_offset);
            }
            None => high = middle,
        }
    }
    Ok(found)
}

/// Reads from `offset`, or from the start if retention has passed that meanwhile.
pub async fn read_from(node: &Node, partition: &Arc<Partition>, offset: Offset, max_bytes: usize) -> Result<Records> {
    match requests::read_frames(node, partition, offset, max_bytes).await {
        Err(error) if error.code == ErrorCode::OffsetDeleted => {
            requests::read_frames(node, partition, None, max_bytes).await
        }
        other => other,
    }
}

async fn first_frame(node: &Node, partition: &Arc<Partition>, offset: Offset) -> Result<Option<Frame>> {
    Ok(read_from(node, partition, offset, 1).await?.frames.iter().find(|frame| frame.end_offset > offset))
}
