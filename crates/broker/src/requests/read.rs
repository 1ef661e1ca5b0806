//! Reading committed batches. Waiting is a step of its own, so that a reader who waits holds no records.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, Result};
use skidway_proto::cluster::{AwaitRecordsRequest, ForwardReadRequest};
use skidway_proto::v1;
use skidway_replica::{ReadRequest, ReadStep, Records};
use tokio::time::{Instant, timeout};

use super::route::{Route, Target};
use crate::courtesy::metering_device;
use crate::node::Node;
use crate::partition::Partition;
use crate::tiering;

/// How long a leader may take over a call in which it does not wait.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads what is there now, as batches. `next_offset` and `last_epoch` are left for the caller to fill in.
pub async fn read(
    node: &Node,
    target: Target,
    offset: Option<Offset>,
    last_epoch: Option<LeaderEpoch>,
    max_bytes: usize,
) -> Result<v1::RecordSet> {
    match target.route(node).await? {
        Route::Local(partition) => {
            let request = ReadRequest { offset, leader_epoch: target.seen_epoch, last_epoch, max_bytes };
            let records = read_here(node, &partition, &request, true).await?;
            node.wiring.metrics.consumed_bytes.inc_by(records.frames.size_bytes() as u64);
            to_record_set(node, records).await
        }
        Route::Remote(remote) => {
            let request = ForwardReadRequest {
                partition: Some(remote.id.into()),
                leader_epoch: remote.epoch.0,
                offset: offset.map(|offset| offset.0),
                last_epoch: last_epoch.map(|epoch| epoch.0),
                max_bytes: u32::try_from(max_bytes).unwrap_or(u32::MAX),
            };
            let call = async { remote.link.client().forward_read(request).await.map_err(|s| remote.link.error(&s)) };
            Ok(remote.call(node, CALL_TIMEOUT, call).await?.into_inner().record_set.unwrap_or_default())
        }
    }
}

/// The committed frames of a partition that is led here, from either tier. `None` is the start offset.
pub async fn read_frames(
    node: &Node,
    partition: &Arc<Partition>,
    offset: impl Into<Option<Offset>>,
    max_bytes: usize,
) -> Result<Records> {
    let request = ReadRequest { offset: offset.into(), leader_epoch: LeaderEpoch(0), last_epoch: None, max_bytes };
    read_here(node, partition, &request, false).await
}

async fn read_here(node: &Node, partition: &Arc<Partition>, request: &ReadRequest, gives_way: bool) -> Result<Records> {
    loop {
        let records = match partition.request(|replica, now| replica.read(request, now))? {
            None => None,
            Some(ReadStep::Ready(records)) => Some(records),
            Some(ReadStep::Load(load)) => {
                let is_metered = gives_way && node.courtesy.is_needed();
                let job = move || if is_metered { metering_device(|| load.run()) } else { (load.run(), 0) };
                let (began, (loaded, cold_bytes)) = (Instant::now(), node.blocking(job).await);
                node.courtesy.give_way(began, cold_bytes).await;
                partition.request(|replica, now| replica.finish_read(request, loaded, now))?
            }
            Some(ReadStep::Remote(read)) => {
                let frames = tiering::read(node, partition, read.from, request.max_bytes).await?;
                partition.request(|replica, now| replica.finish_remote_read(request, read, frames, now))?
            }
        };
        match records {
            Some(records) if records.erasures.is_empty() => return Ok(records),
            Some(records) => return node.blocking(move || records.erased()).await,
            None => tokio::task::yield_now().await,
        }
    }
}

async fn to_record_set(node: &Node, Records { frames, bounds, .. }: Records) -> Result<v1::RecordSet> {
    let mut batches = Vec::new();
    for frame in frames.iter().filter(|frame| frame.end_offset > bounds.start) {
        let straddles = frame.base_offset < bounds.start;
        batches.push(if straddles { drop_trimmed(node, frame.batch, bounds.start).await? } else { frame.batch });
    }
    Ok(v1::RecordSet {
        batches,
        start_offset: bounds.start.0,
        high_watermark: bounds.high_watermark.0,
        provisional: bounds.provisional,
        leader_epoch: bounds.leader_epoch.0,
        ..Default::default()
    })
}

/// Trimmed records must not leave the broker, even in a batch whose reader would skip them.
async fn drop_trimmed(node: &Node, batch: Bytes, start: Offset) -> Result<Bytes> {
    let kept = node.blocking(move || skidway_record::retain(&batch, |record| record.offset.unsigned_abs() >= start.0));
    kept.await.map_err(|error| Error::new(ErrorCode::Internal, format!("a stored batch cannot be read: {error}")))
}

/// Returns when the record at `offset` is committed, the leader of `target.seen_epoch` is deposed, or the time is up.
/// Whatever went wrong, the read that follows will say.
pub async fn await_records(node: &Node, target: Target, offset: Offset, max_wait: Duration) {
    let wait = async {
        match target.route(node).await.ok()? {
            Route::Local(partition) => partition.await_commit(target.seen_epoch, offset).await,
            Route::Remote(remote) => {
                let request = AwaitRecordsRequest {
                    partition: Some(remote.id.into()),
                    leader_epoch: target.seen_epoch.0,
                    offset: offset.0,
                    max_wait_ms: u32::try_from(max_wait.as_millis()).unwrap_or(u32::MAX),
                };
                let call = async { Ok(remote.link.client().await_records(request).await) };
                remote.call(node, max_wait, call).await.ok();
            }
        }
        Some(())
    };
    timeout(max_wait, node.halt.run_until_cancelled(wait)).await.ok();
}
