//! Plain records, for clients that have only generated stubs: the broker builds the batches for them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use skidway_model::metadata::{Metadata, Topic};
use skidway_model::{Error, ErrorCode, Result};
use skidway_proto::v1;
use skidway_record::{BatchBuilder, Codec, Header, ProducerSequence, partition_for_key};

use super::invalid;
use crate::clock;
use crate::node::Node;

/// A request with more records than this is encoded off the async workers.
const INLINE_RECORDS: usize = 1000;

/// The part of a request that goes to one partition.
pub struct Share {
    pub partition: u32,
    pub record_indexes: Vec<u32>,
    pub batch: Bytes,
}

/// Fails as a whole if any share is too large, so that a request is not half stored for a fault of its own.
pub async fn encode(
    node: &Node,
    metadata: &Metadata,
    topic: &Arc<Topic>,
    request: v1::ProduceRequest,
) -> Result<Vec<Share>> {
    let limit = metadata.topic_settings(topic).max_message_bytes;
    if request.records.len() <= INLINE_RECORDS {
        return share_out(topic, request, limit);
    }
    let topic = Arc::clone(topic);
    node.blocking(move || share_out(&topic, request, limit)).await
}

fn share_out(topic: &Topic, request: v1::ProduceRequest, limit: usize) -> Result<Vec<Share>> {
    let producer = request.producer.map(|producer| check_producer(producer, request.partition)).transpose()?;
    let now = clock::now().wall.0;
    let mut keyless = None;
    let mut builders: BTreeMap<u32, (BatchBuilder, Vec<u32>)> = BTreeMap::new();
    for (index, record) in (0..).zip(request.records) {
        let partition = match (request.partition, &record.key) {
            (Some(partition), _) => partition,
            (None, Some(key)) => partition_for_key(key, topic.partitions.len() as u32),
            (None, None) => *keyless.get_or_insert_with(|| next_partition(topic)),
        };
        let timestamp = record.timestamp.unwrap_or(now);
        if timestamp < 0 {
            let message = format!("record {index} has the timestamp {timestamp}, which is before 1970");
            return Err(Error::new(ErrorCode::InvalidTimestamp, message));
        }
        let headers: Vec<_> = record.headers.into_iter().map(|h| Header { key: h.key, value: h.value }).collect();
        let (builder, indexes) =
            builders.entry(partition).or_insert_with(|| (BatchBuilder::new(Codec::None), Vec::new()));
        builder.push(timestamp, record.key.as_deref(), record.value.as_deref(), &headers);
        indexes.extend(request.partition.is_none().then_some(index));
        if builder.size_bytes() > limit {
            let message = format!(
                "the records for {}/{partition} pass {limit} bytes (max.message.bytes) at record {index}; nothing was written",
                topic.name
            );
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
    }
    let shares = builders.into_iter().map(|(partition, (builder, record_indexes))| Share {
        partition,
        record_indexes,
        batch: builder.finish(producer),
    });
    Ok(shares.collect())
}

fn check_producer(producer: v1::ProducerSequence, partition: Option<u32>) -> Result<ProducerSequence> {
    if partition.is_none() {
        return Err(invalid("`producer` needs `partition`, since a sequence belongs to one partition"));
    }
    if producer.producer_id <= 0 {
        return Err(invalid("`producer.producer_id` must come from InitProducer"));
    }
    Ok(ProducerSequence {
        id: producer.producer_id,
        epoch: producer.producer_epoch.try_into().map_err(|_| invalid("`producer.producer_epoch` is above 32767"))?,
        base_sequence: producer.sequence.try_into().map_err(|_| invalid("`producer.sequence` must be below 2^31"))?,
    })
}

/// Spreads requests without keys over the partitions that can take them.
fn next_partition(topic: &Topic) -> u32 {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    // Multiplying by a large odd number and keeping the high bits scatters the turns, so that topics which are written
    // alternately each still use all their partitions.
    let scattered = (TURN.fetch_add(1, Ordering::Relaxed) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    let count = topic.partitions.len();
    let first = ((scattered * count as u64) >> 32) as usize;
    let writable = |index: &usize| topic.partitions[*index].leader.is_some() && topic.partitions[*index].has_min_isr();
    (first..count).chain(0..first).find(writable).unwrap_or(first) as u32
}
