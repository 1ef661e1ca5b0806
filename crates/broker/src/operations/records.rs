//! Writing and reading the partitions that this broker leads.

use std::time::Duration;

use bytes::Bytes;
use skidway_model::{Error, ErrorCode, LeaderEpoch, Offset, PartitionId, Result, Timestamp};
use skidway_proto::v1;
use skidway_record::{BatchError, BatchHeader, NO_TIMESTAMP, set_max_timestamp, validate};

use super::{Action, Operations};
use crate::api::MAX_WAIT;
use crate::requests::{self, Batch, Pending, Reach, Target};

/// A write that has its place in the order, and may have been stored.
pub struct PendingWrite {
    id: PartitionId,
    pending: Pending,
}

pub struct Written {
    pub base_offset: Offset,
    /// The timestamp that the records were given, if the topic has `LogAppendTime`.
    pub log_append_time: Option<Timestamp>,
    /// `None` if the partition has left the broker meanwhile.
    pub start_offset: Option<Offset>,
}

fn here(id: PartitionId, seen_epoch: LeaderEpoch) -> Target {
    Target { id, seen_epoch, reach: Reach::Here }
}

impl Operations {
    /// An error is a refusal. Batches that are submitted in turn are appended in that order.
    pub async fn submit(
        &self,
        id: PartitionId,
        bytes: Bytes,
        acks: v1::Acks,
        timeout: Duration,
    ) -> Result<PendingWrite> {
        self.1.may_by_id(Action::Write, id.topic)?;
        let bytes = self.complete(bytes).await;
        let batch = Batch { target: here(id, LeaderEpoch(0)), bytes, acks, timeout: timeout.min(MAX_WAIT) };
        Ok(PendingWrite { id, pending: requests::submit(&self.0, &batch).await? })
    }

    /// Older versions of the Sarama client leave a batch's greatest timestamp out, and count on the broker to fill it
    /// in. Any other batch is left as it is.
    async fn complete(&self, batch: Bytes) -> Bytes {
        if !BatchHeader::parse(&batch).is_ok_and(|header| header.max_timestamp == NO_TIMESTAMP) {
            return batch;
        }
        let fill_in = move || {
            let Err(BatchError::WrongMaxTimestamp { actual, .. }) = validate(&batch) else { return batch };
            let mut completed = batch.to_vec();
            set_max_timestamp(&mut completed, actual);
            completed.into()
        };
        self.0.blocking(fill_in).await
    }

    pub async fn outcome(&self, write: PendingWrite) -> Result<Written> {
        let appended = write.pending.outcome(&self.0).await?;
        let state = self.0.partition(write.id).and_then(|partition| {
            partition.view(|replica| (replica.assignment().settings.log_append_time, replica.log().start_offset()))
        });
        Ok(Written {
            base_offset: Offset(appended.base_offset.unwrap_or_default()),
            log_append_time: state.is_some_and(|(is_stamped, _)| is_stamped).then_some(Timestamp(appended.append_time)),
            start_offset: state.map(|(_, start)| start),
        })
    }

    /// The committed batches that are there now. The first may be larger than `max_bytes`.
    pub async fn read(&self, id: PartitionId, offset: Offset, max_bytes: usize) -> Result<v1::RecordSet> {
        self.1.may_by_id(Action::Read, id.topic)?;
        requests::read(&self.0, here(id, LeaderEpoch(0)), Some(offset), None, max_bytes).await
    }

    /// Returns when the record at `offset` is committed, the leader of `epoch` is deposed, the caller may no longer
    /// read, or the broker stops.
    pub async fn await_records(&self, id: PartitionId, epoch: LeaderEpoch, offset: Offset) {
        tokio::select! {
            _ = requests::await_records(&self.0, here(id, epoch), offset, MAX_WAIT) => {}
            _ = self.1.until_refused(|| self.1.may_by_id(Action::Read, id.topic)) => {}
        }
    }

    /// The readable range, and the first record at or after a time.
    pub async fn offsets(&self, id: PartitionId, timestamp: Option<Timestamp>) -> Result<v1::PartitionOffsets> {
        self.1.may_by_id(Action::Describe, id.topic)?;
        requests::offsets(&self.0, here(id, LeaderEpoch(0)), timestamp).await
    }

    /// The greatest leader epoch not above `epoch`, and the offset at which it ends. An epoch older than all that the
    /// log knows ends where the local log starts: those of the object store's records may have been forgotten.
    pub fn epoch_end(&self, id: PartitionId, epoch: LeaderEpoch) -> Result<(LeaderEpoch, Offset)> {
        self.1.may_by_id(Action::Describe, id.topic)?;
        let absent = || Error::new(ErrorCode::NotLeader, format!("broker {} does not hold the partition", self.0.id));
        self.0
            .partition(id)
            .ok_or_else(absent)?
            .request(|replica, _| Ok(replica.epoch_end(epoch)?.unwrap_or((epoch, replica.log().start_offset()))))
    }
}
