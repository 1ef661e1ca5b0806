//! A leader's word on whether a trim, an erasure or a deletion would take a record that `retention.min.ms` protects.

use std::sync::Arc;
use std::time::Duration;

use skidway_model::metadata::{KeyDigest, decode};
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, Result, Timestamp};
use skidway_proto::cluster::removal_question::Removal;
use skidway_proto::cluster::{RemovalQuestion, RemovalVerdict};
use skidway_record::BatchError;
use skidway_replica::{Records, Replica};

use super::{held, parse_id, young};
use crate::api::invalid;
use crate::clock;
use crate::node::Node;
use crate::partition::Partition;

const SCAN_BYTES: usize = 1 << 20;

/// A verdict for each of the partitions that is led here.
pub async fn answer(node: &Node, question: &RemovalQuestion) -> Result<Vec<RemovalVerdict>> {
    let removal = question.removal.as_ref().ok_or_else(|| invalid("the question names no removal"))?;
    let mut verdicts = Vec::new();
    for partition in held(node, parse_id(&question.topic_id)?, question.partitions.iter().copied()) {
        if partition.view(Replica::is_leader) == Some(true) {
            verdicts.push(judge(node, &partition, Duration::from_millis(question.minimum_ms), removal).await?);
        }
    }
    Ok(verdicts)
}

async fn judge(
    node: &Node,
    partition: &Arc<Partition>,
    minimum: Duration,
    removal: &Removal,
) -> Result<RemovalVerdict> {
    let cutoff = clock::now().wall.minus(minimum);
    let (bounds, log_end) =
        partition.request(|replica, _| Ok((replica.bounds(LeaderEpoch(0))?, replica.log().end_offset())))?;
    // An earlier leader may have committed more than a provisional watermark says, but no more than this log holds.
    let end = if bounds.provisional { log_end } else { bounds.high_watermark };
    let protected = match removal {
        _ if minimum.is_zero() => None,
        Removal::TrimBefore(before) => {
            let young = young::first_after(node, partition, cutoff).await?;
            young.filter(|(offset, _)| offset.0 < *before).map(|(_, time)| time)
        }
        Removal::EraseDigest(_) if bounds.provisional => {
            let (topic, index) = (&partition.topic, partition.id.index);
            let message = format!("the new leader of {topic}/{index} cannot yet tell where its committed records end");
            return Err(Error::new(ErrorCode::OffsetNotAvailable, message));
        }
        Removal::EraseDigest(digest) => {
            let key = decode(digest).map_err(|cause| invalid(format!("the key's digest is unreadable: {cause}")))?;
            find_young_key(node, partition, key, cutoff, end).await?
        }
        Removal::DeletePauseMs(pause) => partition.request(|replica, now| {
            let protected = newest_append_time(replica).filter(|newest| *newest > cutoff);
            if protected.is_none() && *pause > 0 {
                replica.pause_writes(now.moment.plus(Duration::from_millis(*pause)));
            }
            Ok(protected)
        })?,
    };
    Ok(RemovalVerdict {
        partition: partition.id.index,
        leader_epoch: bounds.leader_epoch.0,
        end_offset: end.0,
        protected_append_time: protected.map(|time| time.0),
    })
}

/// Uncommitted records count too: they may yet be acknowledged.
fn newest_append_time(replica: &Replica) -> Option<Timestamp> {
    let remote = replica.assignment().state.remote.as_ref().map(|remote| remote.span);
    let newest = remote.into_iter().chain(replica.log().spans()).filter(|span| span.records > 0).last()?;
    (newest.end_offset > replica.start_offset()).then_some(newest.last_append_time)
}

/// When a record with the key was appended after `cutoff` and below `end`, if one was.
async fn find_young_key(
    node: &Node,
    partition: &Arc<Partition>,
    key: KeyDigest,
    cutoff: Timestamp,
    end: Offset,
) -> Result<Option<Timestamp>> {
    let mut next = young::first_after(node, partition, cutoff).await?.map(|(offset, _)| offset);
    while let Some(offset) = next.filter(|offset| *offset < end) {
        let records = young::read_from(node, partition, offset, SCAN_BYTES).await?;
        next = records.frames.end_offset();
        let found = node.blocking(move || find_key(&records, key, end)).await;
        let unreadable = |cause| Error::new(ErrorCode::Internal, format!("a stored batch cannot be read: {cause}"));
        if let Some(time) = found.map_err(unreadable)? {
            return Ok(Some(time));
        }
    }
    Ok(None)
}

fn find_key(records: &Records, key: KeyDigest, end: Offset) -> std::result::Result<Option<Timestamp>, BatchError> {
    for frame in records.frames.iter().filter(|frame| frame.base_offset < end) {
        for record in skidway_record::records(&frame.batch)? {
            let record = record?;
            let is_readable = record.offset.unsigned_abs() >= records.bounds.start.0;
            if is_readable && record.key.is_some_and(|own| key.matches(&own)) {
                return Ok(Some(frame.append_time));
            }
        }
    }
    Ok(None)
}
