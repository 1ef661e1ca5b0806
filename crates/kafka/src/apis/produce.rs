//! Produce and InitProducerId.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{
    InitProducerIdRequest, InitProducerIdResponse, ProduceRequest, ProduceResponse, ProducerId,
};
use skidway_broker::operations::{PendingWrite, Written};
use skidway_model::{Error, ErrorCode, OFFSETS_TOPIC};
use skidway_proto::v1::Acks;
use skidway_record::{BatchError, verify_crc};
use tokio::time::Instant;

use super::{Call, milliseconds, text};
use crate::connection::Close;
use crate::errors::{Failure, Outcome};
use crate::wire::Reply;

pub(super) const NO_TRANSACTIONS: &str = "Skidway does not offer transactions; remove transactional.id";

/// Kafka applies the timeout only to replication, so a producer that does not wait for that may send 0.
const LEAST_TIMEOUT: Duration = Duration::from_secs(1);

/// A request whose batches have their places in the logs. It holds nothing of the frame.
pub(super) struct Submitted {
    wants_reply: bool,
    topics: Vec<(String, Vec<Write>)>,
}

struct Write {
    index: i32,
    /// Boxed, so that a refusal takes little room.
    pending: Outcome<Box<PendingWrite>>,
}

pub(super) async fn submit(call: &Call<'_>, request: ProduceRequest) -> Submitted {
    let acks = match request.acks {
        _ if request.transactional_id.as_ref().is_some_and(|id| !id.is_empty()) => {
            Err(Failure::new(Code::TransactionalIdAuthorizationFailed, NO_TRANSACTIONS))
        }
        -1 => Ok(Acks::All),
        1 => Ok(Acks::Leader),
        0 => Ok(Acks::None),
        _ => Err(Code::InvalidRequiredAcks.into()),
    };
    let deadline = Instant::now() + milliseconds(request.timeout_ms).max(LEAST_TIMEOUT);
    let mut topics = Vec::new();
    for topic in request.topic_data {
        let mut writes = Vec::new();
        for partition in topic.partition_data {
            let (index, batch) = (partition.index, partition.records.unwrap_or_default());
            let pending = async {
                let (acks, (id, _)) = (acks.clone()?, call.partition(&topic.name, index, -1)?);
                let timeout = deadline.saturating_duration_since(Instant::now());
                let pending = call.operations.submit(id, batch.clone(), acks, timeout).await;
                pending.map(Box::new).map_err(|error| refusal(error, &topic.name, &batch))
            };
            writes.push(Write { index, pending: pending.await });
            tokio::task::consume_budget().await;
        }
        topics.push((topic.name.to_string(), writes));
    }
    Submitted { wants_reply: request.acks != 0, topics }
}

/// Kafka tells apart some refusals that Skidway does not.
fn refusal(error: Error, topic: &str, batch: &Bytes) -> Failure {
    let is_damaged = || matches!(verify_crc(batch), Err(BatchError::CrcMismatch { .. }));
    match error.code {
        ErrorCode::InvalidRequest if topic == OFFSETS_TOPIC => Failure::new(Code::InvalidTopicException, error.message),
        // Damage on the way is worth another try, which no other fault of a batch is.
        ErrorCode::InvalidBatch if is_damaged() => Failure::new(Code::CorruptMessage, error.message),
        _ => Failure::of_partition(error),
    }
}

pub(super) async fn finish(call: &Call<'_>, submitted: Submitted) -> Result<Option<Reply>, Close> {
    let mut response = ProduceResponse::default();
    let mut has_failed = false;
    for (name, writes) in submitted.topics {
        let mut topic = TopicProduceResponse::default().with_name(text(name).into());
        for Write { index, pending } in writes {
            let written = async { call.operations.outcome(*pending?).await.map_err(Failure::of_partition) }.await;
            has_failed |= written.is_err();
            topic.partition_responses.push(partition_response(call, index, &written));
        }
        response.responses.push(topic);
    }
    match (submitted.wants_reply, has_failed) {
        (true, _) => call.reply(&response).map(Some),
        (false, true) => Err(Close::Unavailable),
        (false, false) => Ok(None),
    }
}

fn partition_response(call: &Call<'_>, index: i32, written: &Outcome<Written>) -> PartitionProduceResponse {
    let (code, message) = call.verdict(written);
    let written = written.as_ref().ok();
    PartitionProduceResponse::default()
        .with_index(index)
        .with_error_code(code)
        .with_error_message(message)
        .with_base_offset(written.map_or(-1, |written| written.base_offset.0.cast_signed()))
        .with_log_append_time_ms(written.and_then(|written| written.log_append_time).map_or(-1, |time| time.0))
        .with_log_start_offset(written.and_then(|written| written.start_offset).map_or(-1, |it| it.0.cast_signed()))
}

/// Like Kafka, it gives a new id even to a producer that names its old one.
pub(super) fn init_producer(call: &Call<'_>, request: &InitProducerIdRequest) -> InitProducerIdResponse {
    let id = match &request.transactional_id {
        Some(id) if id.is_empty() => Err(Code::InvalidRequest),
        Some(_) => Err(Code::TransactionalIdAuthorizationFailed),
        None => call.operations.issue_producer_id().map_err(|error| match error.code {
            ErrorCode::PermissionDenied => Code::ClusterAuthorizationFailed,
            _ => Code::CoordinatorLoadInProgress,
        }),
    };
    let response = InitProducerIdResponse::default();
    match id {
        Ok(id) => response.with_producer_id(ProducerId(id)).with_producer_epoch(0),
        Err(code) => response.with_error_code(call.code(code)).with_producer_id(ProducerId(-1)).with_producer_epoch(-1),
    }
}
