//! ListOffsets and OffsetForLeaderEpoch.

use std::collections::HashSet;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use skidway_model::{LeaderEpoch, PartitionId, Timestamp};
use skidway_proto::v1::{PartitionOffsets, TimeMatch};

use super::Call;
use crate::errors::{Failure, Outcome};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const GREATEST_TIMESTAMP: i64 = -3;

/// An offset, its record's timestamp, and its leader epoch.
type Found = (i64, i64, i32);

const NOTHING: Found = (-1, -1, -1);

pub(super) async fn list(call: &Call<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let mut response = ListOffsetsResponse::default();
    let mut seen = HashSet::new();
    for topic in request.topics {
        let mut partitions = Vec::new();
        for asked in topic.partitions {
            let found = match call.partition(&topic.name, asked.partition_index, asked.current_leader_epoch) {
                Ok((id, _)) if !seen.insert(id) => Err(Code::InvalidRequest.into()),
                Ok((id, _)) => find(call, id, asked.timestamp).await,
                Err(failure) => Err(failure),
            };
            let (code, (offset, timestamp, epoch)) = (call.verdict(&found).0, found.unwrap_or(NOTHING));
            partitions.push(
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(code)
                    .with_offset(offset)
                    .with_timestamp(timestamp)
                    .with_leader_epoch(if call.version() >= 4 { epoch } else { -1 }),
            );
        }
        response.topics.push(ListOffsetsTopicResponse::default().with_name(topic.name).with_partitions(partitions));
    }
    response
}

/// The start and the end come without an epoch. A client would commit it with the offset, where it must be that of the
/// record before, and the leader's own may have no record yet.
async fn find(call: &Call<'_>, id: PartitionId, timestamp: i64) -> Outcome<Found> {
    let found = match timestamp {
        EARLIEST => return Ok((look(call, id, None).await?.start_offset.cast_signed(), -1, -1)),
        LATEST => return Ok((committed_end(call, id).await?.cast_signed(), -1, -1)),
        GREATEST_TIMESTAMP if call.version() >= 7 => newest(call, id).await?,
        0.. => first_from(call, id, timestamp).await?,
        _ => return Err(Code::UnsupportedVersion.into()),
    };
    Ok(found.map_or(NOTHING, |found| (found.offset.cast_signed(), found.timestamp, found.leader_epoch.cast_signed())))
}

async fn look(call: &Call<'_>, id: PartitionId, timestamp: Option<Timestamp>) -> Outcome<PartitionOffsets> {
    call.operations.offsets(id, timestamp).await.map_err(Failure::of_partition)
}

/// Kafka's protocol cannot call an end provisional, so the client is told to ask again (R12).
pub(super) async fn committed_end(call: &Call<'_>, id: PartitionId) -> Outcome<u64> {
    let offsets = look(call, id, None).await?;
    if offsets.provisional { Err(Code::OffsetNotAvailable.into()) } else { Ok(offsets.high_watermark) }
}

async fn first_from(call: &Call<'_>, id: PartitionId, timestamp: i64) -> Outcome<Option<TimeMatch>> {
    let offsets = look(call, id, Some(Timestamp(timestamp))).await?;
    if offsets.provisional && offsets.time_match.is_none() {
        return Err(Code::OffsetNotAvailable.into());
    }
    Ok(offsets.time_match)
}

/// The first record with the greatest timestamp, by bisection. A look-up that finds nothing reads no records.
async fn newest(call: &Call<'_>, id: PartitionId) -> Outcome<Option<TimeMatch>> {
    let Some(mut best) = first_from(call, id, 0).await? else { return Ok(None) };
    let mut ceiling = i64::MAX;
    while best.timestamp < ceiling {
        let middle = ceiling - (ceiling - best.timestamp.max(0)) / 2;
        match first_from(call, id, middle).await?.filter(|found| found.timestamp >= middle) {
            Some(found) => best = found,
            None => ceiling = middle - 1,
        }
    }
    Ok(Some(best))
}

pub(super) async fn epoch_ends(call: &Call<'_>, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let mut response = OffsetForLeaderEpochResponse::default();
    for topic in request.topics {
        let mut partitions = Vec::new();
        for asked in &topic.partitions {
            let end = epoch_end(call, &topic.topic, asked).await;
            let (code, (epoch, offset)) = (call.verdict(&end).0, end.unwrap_or((-1, -1)));
            let answer = EpochEndOffset::default().with_partition(asked.partition).with_error_code(code);
            partitions.push(answer.with_leader_epoch(epoch).with_end_offset(offset));
        }
        response.topics.push(OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(partitions));
    }
    response
}

async fn epoch_end(call: &Call<'_>, topic: &str, asked: &OffsetForLeaderPartition) -> Outcome<(i32, i64)> {
    let (id, _) = call.partition(topic, asked.partition, asked.current_leader_epoch)?;
    let offsets = look(call, id, None).await?;
    let Some(epoch) = u32::try_from(asked.leader_epoch).ok().filter(|epoch| *epoch <= offsets.leader_epoch) else {
        return Ok((-1, -1));
    };
    let (epoch, end) = call.operations.epoch_end(id, LeaderEpoch(epoch)).map_err(Failure::of_partition)?;
    Ok((epoch.0.cast_signed(), end.0.cast_signed()))
}
