//! Idempotent producers that keep several batches in flight, and retry them wherever they find a leader.

use std::collections::VecDeque;

use bytes::Bytes;
use skidway_model::{ErrorCode, NodeId, PartitionId, Result};
use skidway_record::ProducerSequence;
use skidway_replica::Acks;
use skidway_storage::Appended;

use super::{Simulation, Step};
use crate::cluster::{Attempt, batch};
use crate::counters::Counter;

/// As many batches as a partition remembers for each producer (R13).
const WINDOW: usize = 5;

pub(super) struct Producer {
    partition: PartitionId,
    acks: Acks,
    /// The longest time between two turns.
    pace_ms: u64,
    /// How long it waits for an answer before it tries again.
    patience_ms: u64,
    /// The id and sequence of its next batch.
    next: ProducerSequence,
    window: VecDeque<Pending>,
    /// It has had a write acknowledged that it began after the faults stopped.
    has_recovered: bool,
}

struct Pending {
    batch: Bytes,
    /// The attempts that have had no answer.
    unanswered: Vec<u64>,
    retry_at: u64,
    /// Some attempt failed with an unknown outcome.
    in_doubt: bool,
    acknowledged: bool,
    after_storm: bool,
}

impl Simulation {
    pub(super) fn add_producers(&mut self, partition: PartitionId) {
        for acks in [Acks::All, self.dice.pick(&[Acks::All, Acks::Leader, Acks::None])] {
            let (pace_ms, patience_ms) = (self.dice.pick(&[150, 400, 1500]), self.dice.pick(&[300, 1000, 3000]));
            let (next, window) = (self.new_identity(), VecDeque::new());
            self.after(500..=1000, Step::Produce(self.producers.len()));
            self.producers.push(Producer { partition, acks, pace_ms, patience_ms, next, window, has_recovered: false });
        }
    }

    /// One turn: it makes new batches while there is room, and sends those that are due.
    pub(super) fn produce(&mut self, index: usize) {
        self.after(1..=self.producers[index].pace_ms, Step::Produce(index));
        if self.is_stormy() && self.dice.percent(2) {
            self.give_up(index);
        }
        let wanted = match &self.producers[index] {
            _ if self.is_stormy() => self.dice.pick(&[1, 1, 1, 2, WINDOW]),
            producer => usize::from(!producer.has_recovered && producer.window.is_empty()),
        };
        for _ in 0..wanted.min(WINDOW - self.producers[index].window.len()) {
            self.add_batch(index);
        }
        let Producer { partition, acks, patience_ms, .. } = self.producers[index];
        let (leader, now) = (self.find_leader(partition), self.now());
        for place in 0..self.producers[index].window.len() {
            let id = self.next_id();
            let pending = &mut self.producers[index].window[place];
            if !pending.acknowledged && pending.retry_at <= now {
                pending.unanswered.push(id);
                pending.retry_at = now + patience_ms;
                let attempt = Attempt { id, batch: pending.batch.clone(), acks };
                self.send_for_client(Step::Write(leader, partition, attempt));
            }
        }
    }

    pub(super) fn hear_answer(&mut self, attempt: u64, result: Result<Appended>) {
        let owner = self.producers.iter().enumerate().find_map(|(index, producer)| {
            Some((index, producer.window.iter().position(|pending| pending.unanswered.contains(&attempt))?))
        });
        let Some((index, place)) = owner else { return };
        let producer = &mut self.producers[index];
        let pending = &mut producer.window[place];
        pending.unanswered.retain(|other| *other != attempt);
        match result {
            Ok(_) => pending.acknowledged = true,
            Err(error) => {
                (pending.in_doubt, pending.retry_at) = (pending.in_doubt || error.outcome_unknown, 0);
                // Its earlier batches were acknowledged, and are lost. Where the promise holds, that can only be a
                // deposed leader's answer, and the producer insists: if it is not, the run never converges.
                let may_lose = producer.acks != Acks::All || self.plan.config.promise.unclean;
                if error.code == ErrorCode::OutOfOrderSequence && place == 0 && may_lose {
                    return self.give_up(index);
                }
            }
        }
        while let Some(done) = producer.window.pop_front_if(|pending| pending.acknowledged) {
            producer.has_recovered |= done.after_storm;
            self.cluster.counters.count(Counter::Acknowledged);
        }
    }

    pub(super) fn check_producers_done(&self) -> std::result::Result<(), String> {
        match self.producers.iter().find(|producer| !producer.has_recovered || !producer.window.is_empty()) {
            Some(producer) => Err(format!("the writes before {:?} are not acknowledged", producer.next)),
            None => Ok(()),
        }
    }

    fn add_batch(&mut self, index: usize) {
        let (count, width) = (self.dice.pick(&[1, 1, 2, 4]), self.dice.pick(&[1, 1, 40, 300]));
        let values: Vec<_> = (0..count).map(|_| self.draw_value(width)).collect();
        let (timestamp, after_storm) = (self.cluster.clock(NodeId(1)).wall, !self.is_stormy());
        let producer = &mut self.producers[index];
        let batch = batch(&values, timestamp, Some(producer.next));
        producer.next.base_sequence += count;
        let unanswered = Vec::new();
        let pending = Pending { batch, unanswered, retry_at: 0, in_doubt: false, acknowledged: false, after_storm };
        producer.window.push_back(pending);
    }

    /// A tombstone, or a value that no other holds within it.
    fn draw_value(&mut self, width: usize) -> String {
        let key = self.draw_key();
        if self.dice.percent(20) {
            format!("{key}=")
        } else {
            format!("{:width$}", format!("{key}=<{}>", self.next_id()))
        }
    }

    pub(super) fn draw_key(&mut self) -> String {
        format!("k{}", self.dice.within(1..=self.plan.keys))
    }

    /// Settles the window as it stands, and goes on under a new id.
    fn give_up(&mut self, index: usize) {
        self.producers[index].next = self.new_identity();
        let producer = &mut self.producers[index];
        for pending in producer.window.drain(..) {
            self.cluster.counters.count(if pending.acknowledged {
                Counter::Acknowledged
            } else if pending.in_doubt || !pending.unanswered.is_empty() {
                Counter::Unknown
            } else {
                self.cluster.oracle.note_refused(producer.partition, &pending.batch);
                Counter::Refused
            });
        }
    }

    fn new_identity(&mut self) -> ProducerSequence {
        ProducerSequence { id: self.next_id().cast_signed(), epoch: 0, base_sequence: 0 }
    }
}
