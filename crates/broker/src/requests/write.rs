//! Writing a batch, in two steps: it is first put in its place in the order, and answered later.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use skidway_model::{Error, ErrorCode, OFFSETS_TOPIC, Result};
use skidway_proto::v1;
use skidway_record::{BatchError, BatchHeader, Codec, Summary};
use skidway_replica::{Acks, Write};

use super::relay::{Relayed, WriteRelay};
use super::route::{Remote, Route, Target};
use crate::clock;
use crate::node::Node;
use crate::partition::{Acknowledgement, Partition};

/// A larger batch is checked off the async workers, as is any that must be inflated.
const INLINE_CHECK_BYTES: usize = 2 << 20;

/// The leader's own timeout says more than ours would, so it is given the time to arrive.
const RELAY_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Batch {
    pub target: Target,
    pub bytes: Bytes,
    pub acks: v1::Acks,
    pub timeout: Duration,
}

/// A write that may have been stored.
pub struct Pending(Progress);

enum Progress {
    Local { acknowledgement: Acknowledgement, began: Instant, bytes: usize },
    Relayed { remote: Remote, answer: Relayed, timeout: Duration },
}

/// Hands a batch to its leader. An error is a refusal. Batches that are submitted in turn are appended in that order.
pub async fn submit(node: &Node, batch: &Batch) -> Result<Pending> {
    let progress = match batch.target.route(node).await? {
        Route::Local(partition) => append(node, &partition, batch).await.inspect_err(|error| {
            node.wiring.metrics.count_failed_write(error);
        })?,
        Route::Remote(remote) => {
            let answer = remote.call(node, batch.timeout, WriteRelay::send(node, &remote, batch)).await?;
            node.wiring.metrics.forwarded_batches.inc();
            Progress::Relayed { remote, answer, timeout: batch.timeout }
        }
    };
    Ok(Pending(progress))
}

impl Pending {
    pub async fn outcome(self, node: &Node) -> Result<v1::Appended> {
        match self.0 {
            Progress::Local { acknowledgement, began, bytes } => {
                let metrics = &node.wiring.metrics;
                let result = acknowledgement.await.unwrap_or_else(|_| Err(node.stopped().with_unknown_outcome()));
                let appended = result.inspect_err(|error| metrics.count_failed_write(error))?;
                let waited = began.elapsed();
                metrics.produce_seconds.observe(waited.as_secs_f64());
                node.courtesy.note_write(bytes, waited);
                Ok(v1::Appended { base_offset: Some(appended.base_offset.0), append_time: appended.append_time.0 })
            }
            // It is never sent again from here: only its producer knows whether that is safe (R13).
            Progress::Relayed { remote, answer, timeout } => {
                let answered = remote.call(node, timeout + RELAY_GRACE, answer.outcome()).await;
                answered.map_err(|mut error| {
                    error.message.push_str("; the write may have been stored");
                    error.with_unknown_outcome()
                })?
            }
        }
    }
}

async fn append(node: &Node, partition: &Arc<Partition>, batch: &Batch) -> Result<Progress> {
    let began = Instant::now();
    let deadline = clock::now().moment.plus(batch.timeout);
    let summary = check(node, partition, &batch.bytes).await?;
    if !node.wiring.usage.room_for_write(batch.bytes.len(), batch.timeout).await {
        let message = format!("the disk of broker {} is too far behind; nothing was written", node.id);
        return Err(Error::new(ErrorCode::Timeout, message));
    }
    let acks = match batch.acks {
        v1::Acks::Unspecified | v1::Acks::All => Acks::All,
        v1::Acks::Leader => Acks::Leader,
        v1::Acks::None => Acks::None,
    };
    let acknowledgement = partition.produce(&Write { batch: &batch.bytes, summary: &summary, acks, deadline })?;
    node.wiring.metrics.produced_bytes.inc_by(batch.bytes.len() as u64);
    node.wiring.metrics.produced_records.inc_by(summary.header.record_count.unsigned_abs().into());
    Ok(Progress::Local { acknowledgement, began, bytes: batch.bytes.len() })
}

async fn check(node: &Node, partition: &Partition, bytes: &Bytes) -> Result<Summary> {
    if partition.topic == OFFSETS_TOPIC {
        let message = format!("only the groups' coordinators write to {OFFSETS_TOPIC}; see `skidway group seek`");
        return Err(Error::new(ErrorCode::InvalidRequest, message));
    }
    let limit = partition.view(|replica| replica.assignment().settings.max_message_bytes).unwrap_or(usize::MAX);
    if bytes.len() > limit {
        let (size, topic) = (bytes.len(), &partition.topic);
        let message = format!(
            "the batch is {size} bytes, and topic {topic} takes {limit} (max.message.bytes); nothing was written"
        );
        return Err(Error::new(ErrorCode::TooLarge, message));
    }
    let header = BatchHeader::parse(bytes).map_err(refusal)?;
    if header.codec == Codec::None && bytes.len() <= INLINE_CHECK_BYTES {
        return skidway_record::validate(bytes).map_err(refusal);
    }
    let bytes = bytes.clone();
    node.blocking(move || skidway_record::validate(&bytes)).await.map_err(refusal)
}

fn refusal(error: BatchError) -> Error {
    let code = if error.is_too_large() { ErrorCode::TooLarge } else { ErrorCode::InvalidBatch };
    Error::new(code, format!("{error}; nothing was written"))
}
