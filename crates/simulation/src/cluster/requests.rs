//! What clients ask of a broker. Every answer is checked against the oracle on its way out.

use std::time::Duration;

use bytes::Bytes;
use skidway_model::{ErrorCode, LeaderEpoch, NodeId, PartitionId, Result, Timestamp};
use skidway_record::{BatchBuilder, Codec, ProducerSequence};
use skidway_replica::{Acks, Bounds, Loaded, ReadStep, Records, Write};
use skidway_storage::{Appended, Frames};

use super::{Cluster, Job, Reader};
use crate::counters::Counter;

/// How long a leader keeps a write waiting.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// One try at writing a batch.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The client's own number for it.
    pub id: u64,
    pub batch: Bytes,
    pub acks: Acks,
}

pub enum Answer {
    Write(Attempt, Result<Appended>),
    Read(Reader, Result<Records>),
}

/// A batch with one record for each value. One like `k=v` has the key `k`, and `k=` is a tombstone.
pub fn batch<V: AsRef<str>>(values: &[V], timestamp: Timestamp, producer: Option<ProducerSequence>) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::None);
    for value in values.iter().map(AsRef::as_ref) {
        let key = value.split_once('=').map(|(key, _)| key.as_bytes());
        builder.push(timestamp.0, key, (!value.ends_with('=')).then_some(value.as_bytes()), &[]);
    }
    builder.finish(producer)
}

impl Cluster {
    /// A broker that is down, or that dies meanwhile, gives no answer.
    pub fn produce(&mut self, node: NodeId, id: PartitionId, attempt: Attempt) {
        let summary = skidway_record::validate(&attempt.batch).expect("clients make valid batches");
        self.trace(format_args!("{node} p{} gets {:?} write {}", id.index, attempt.acks, attempt.id));
        let now = self.clock(node);
        let serving = self.machines.get_mut(&node).and_then(|machine| machine.process.as_mut());
        let Some(slot) = serving.filter(|process| !process.halted).and_then(|process| process.slots.get_mut(&id))
        else {
            return;
        };
        let end = slot.replica.log().end();
        let deadline = now.moment.plus(WRITE_TIMEOUT);
        let taken = slot
            .replica
            .produce(&Write { batch: &attempt.batch, summary: &summary, acks: attempt.acks, deadline }, now);
        self.oracle.note_attempt(&slot.replica, end, &attempt.batch, taken.as_ref().err());
        match taken {
            Ok(ticket) => {
                self.counters.count_if(Counter::Deduplicated, slot.replica.log().end() == end);
                slot.waiting.insert(ticket, attempt);
            }
            Err(error) => {
                self.counters.count_if(Counter::FullDisk, error.code == ErrorCode::StorageFull);
                self.answers.push(Answer::Write(attempt, Err(error)));
            }
        }
        self.drive(node, id, |_, _| ());
    }

    pub fn read(&mut self, node: NodeId, id: PartitionId, reader: Reader) {
        let step = self.drive(node, id, |slot, now| slot.replica.read(&reader.request, now));
        match step.and_then(Result::transpose) {
            Some(Ok(ReadStep::Load(load))) => self.submit(node, id, Job::Read(reader, load)),
            Some(Ok(ReadStep::Ready(records))) => self.answer_read(node, id, reader, Ok(records)),
            Some(Ok(ReadStep::Remote(read))) => self.begin_cold_read(node, id, reader, read),
            Some(Err(error)) => self.answer_read(node, id, reader, Err(error)),
            None => {}
        }
    }

    /// The readable range, for a client that has seen `seen_epoch`.
    pub fn bounds(&self, node: NodeId, id: PartitionId, seen_epoch: LeaderEpoch) -> Option<Bounds> {
        self.replica(node, id)?.bounds(seen_epoch).ok()
    }

    pub(super) fn finish_read(&mut self, node: NodeId, id: PartitionId, reader: Reader, loaded: Loaded<Frames>) {
        let outcome = self.drive(node, id, |slot, now| slot.replica.finish_read(&reader.request, loaded, now));
        if let Some(outcome) = outcome.and_then(Result::transpose) {
            self.answer_read(node, id, reader, outcome);
        }
    }

    pub(super) fn answer_read(&mut self, node: NodeId, id: PartitionId, reader: Reader, outcome: Result<Records>) {
        let (outcome, now) = (outcome.and_then(Records::erased), self.clock(node));
        if let Some(slot) = self.machines[&node].process.as_ref().and_then(|process| process.slots.get(&id)) {
            self.oracle.check_read(&slot.replica, now, &reader.request, &outcome);
        }
        self.answers.push(Answer::Read(reader, outcome));
    }
}
