//! Fetches and replies as messages.

use bytes::Bytes;
use skidway_model::control::LogEnd;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, PartitionEpoch, PartitionId, Result};
use skidway_proto::cluster::partition_reply::Body;
use skidway_proto::cluster::{PartitionFetch, PartitionKey, PartitionReply, ReplyDiverging, ReplyRecords};
use skidway_replica::{Cleaning, Fetch, Marks, Reply, ReplyBody};
use skidway_storage::{Frames, RestartPoint, StorageError};

pub fn encode_fetch(id: PartitionId, fetch: Fetch) -> PartitionFetch {
    PartitionFetch {
        partition: Some(id.into()),
        leader_epoch: fetch.leader_epoch.0,
        partition_epoch: fetch.partition_epoch.0,
        round: fetch.round,
        end_offset: fetch.end.offset.0,
        last_epoch: fetch.end.last_epoch.map(|epoch| epoch.0),
        durable_offset: fetch.durable.0,
        paused: fetch.paused,
        start_offset: fetch.start.0,
        cleaned_offset: fetch.cleaning.done.0,
        cleaning_wanted: fetch.cleaning.wanted.0,
    }
}

pub fn decode_fetch(wire: &PartitionFetch) -> Result<(PartitionId, Fetch)> {
    let fetch = Fetch {
        leader_epoch: LeaderEpoch(wire.leader_epoch),
        partition_epoch: PartitionEpoch(wire.partition_epoch),
        round: wire.round,
        end: LogEnd { last_epoch: wire.last_epoch.map(LeaderEpoch), offset: Offset(wire.end_offset) },
        durable: Offset(wire.durable_offset),
        paused: wire.paused,
        start: Offset(wire.start_offset),
        cleaning: Cleaning { done: Offset(wire.cleaned_offset), wanted: Offset(wire.cleaning_wanted) },
    };
    Ok((PartitionKey::parse(wire.partition.as_ref())?, fetch))
}

/// Adds the reply's frames to `payload`.
pub fn encode_reply(id: PartitionId, reply: Reply, payload: &mut Vec<Bytes>) -> PartitionReply {
    let body = match reply.body {
        ReplyBody::Records { frames, marks: Marks { high_watermark, start, active_base, cleaning } } => {
            let frame_bytes = frames.size_bytes() as u32;
            payload.extend(frames.into_chunks());
            Body::Records(ReplyRecords {
                frame_bytes,
                high_watermark: high_watermark.0,
                start_offset: start.0,
                active_base_offset: active_base.0,
                cleaned_offset: cleaning.done.0,
                cleaning_wanted: cleaning.wanted.0,
            })
        }
        ReplyBody::Diverging { epoch, end } => {
            Body::Diverging(ReplyDiverging { epoch: epoch.map(|epoch| epoch.0), end_offset: end.0 })
        }
        ReplyBody::Restart(point) => Body::Restart(point.encode()),
    };
    PartitionReply {
        partition: Some(id.into()),
        leader_epoch: reply.leader_epoch.0,
        round: reply.round,
        offset: reply.offset.0,
        body: Some(body),
    }
}

/// Takes its frames from the front of `payload`, and checks every checksum, so that what was damaged on the way is never
/// stored.
pub fn decode_reply(wire: PartitionReply, payload: &mut Bytes) -> Result<(PartitionId, Reply)> {
    let id = PartitionKey::parse(wire.partition.as_ref())?;
    let damaged = |error: StorageError| Error::new(ErrorCode::InvalidBatch, format!("its reply for {id}: {error}"));
    let body = match wire.body {
        Some(Body::Records(records)) if records.frame_bytes as usize > payload.len() => {
            return Err(Error::new(ErrorCode::InvalidRequest, format!("its reply for {id} is cut short")));
        }
        Some(Body::Records(records)) => ReplyBody::Records {
            frames: Frames::verify(vec![payload.split_to(records.frame_bytes as usize)]).map_err(damaged)?,
            marks: Marks {
                high_watermark: Offset(records.high_watermark),
                start: Offset(records.start_offset),
                active_base: Offset(records.active_base_offset),
                cleaning: Cleaning { done: Offset(records.cleaned_offset), wanted: Offset(records.cleaning_wanted) },
            },
        },
        Some(Body::Diverging(at)) => {
            ReplyBody::Diverging { epoch: at.epoch.map(LeaderEpoch), end: Offset(at.end_offset) }
        }
        Some(Body::Restart(point)) => ReplyBody::Restart(RestartPoint::decode(point).map_err(damaged)?),
        None => return Err(Error::new(ErrorCode::InvalidRequest, format!("its reply for {id} is empty"))),
    };
    let leader_epoch = LeaderEpoch(wire.leader_epoch);
    Ok((id, Reply { leader_epoch, round: wire.round, offset: Offset(wire.offset), body }))
}
