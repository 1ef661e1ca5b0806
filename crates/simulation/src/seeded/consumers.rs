//! Consumers that read on from where they are, and ask for the latest offset.

use skidway_model::{LeaderEpoch, Offset, PartitionId, Result};
use skidway_replica::{Bounds, ReadRequest, Records};

use super::{Simulation, Step};
use crate::cluster::Reader;
use crate::counters::Counter;

pub(super) struct Consumer {
    partition: PartitionId,
    /// The longest time between two turns.
    pace_ms: u64,
    request: ReadRequest,
    /// The last final answer to its query for the latest offset.
    latest: Option<Bounds>,
}

impl Simulation {
    /// One keeps up with the log, and one reads it from disk, time and again.
    pub(super) fn add_consumers(&mut self, partition: PartitionId) {
        for (pace_ms, max_bytes) in [(100, 1 << 20), (600, self.dice.pick(&[1, 2000]))] {
            let request = ReadRequest { offset: None, leader_epoch: LeaderEpoch(0), last_epoch: None, max_bytes };
            self.after(500..=1000, Step::Consume(self.consumers.len()));
            self.consumers.push(Consumer { partition, pace_ms, request, latest: None });
        }
    }

    pub(super) fn consume(&mut self, index: usize) {
        self.after(1..=self.consumers[index].pace_ms, Step::Consume(index));
        let (node, is_stormy) = (self.find_leader(self.consumers[index].partition), self.is_stormy());
        let consumer = &mut self.consumers[index];
        if !is_stormy {
            consumer.request.max_bytes = usize::MAX;
        } else if self.dice.percent(1) {
            (consumer.request.offset, consumer.request.last_epoch) = (None, None);
        }
        match self.cluster.bounds(node, consumer.partition, consumer.request.leader_epoch) {
            Some(bounds) if bounds.provisional => self.cluster.counters.count(Counter::Provisional),
            Some(bounds) => {
                self.cluster.counters.count(Counter::LatestOffset);
                consumer.request.leader_epoch = bounds.leader_epoch;
                if let Some(earlier) = consumer.latest.replace(bounds) {
                    self.cluster.oracle.check_latest(consumer.partition, earlier, bounds);
                }
            }
            None => {}
        }
        self.cluster.read(node, consumer.partition, Reader { consumer: index, request: consumer.request });
    }

    pub(super) fn take_records(&mut self, reader: Reader, outcome: Result<Records>) {
        let is_stormy = self.is_stormy();
        let request = &mut self.consumers[reader.consumer].request;
        if (request.offset, request.last_epoch) != (reader.request.offset, reader.request.last_epoch) {
            return;
        }
        match outcome {
            Ok(Records { frames, bounds, .. }) => {
                request.leader_epoch = request.leader_epoch.max(bounds.leader_epoch);
                for frame in frames.iter().filter(|frame| frame.end_offset > bounds.start) {
                    (request.offset, request.last_epoch) = (Some(frame.end_offset), Some(frame.epoch));
                    self.cluster.counters.count(Counter::Read);
                }
                if !frames.is_empty() && !is_stormy {
                    let (consumer, request) = (reader.consumer, *request);
                    let id = self.consumers[consumer].partition;
                    let node = self.find_leader(id);
                    self.cluster.read(node, id, Reader { consumer, request });
                }
            }
            Err(error) if error.offset.is_some() => {
                (request.offset, request.last_epoch) = (error.offset.map(Offset), None)
            }
            Err(_) => {}
        }
    }

    pub(super) fn check_consumers_done(&self) -> std::result::Result<(), String> {
        for Consumer { partition, request, latest, .. } in &self.consumers {
            let leader = self.cluster.state(*partition).and_then(|state| state.leader);
            let bounds = leader.and_then(|leader| self.cluster.bounds(leader, *partition, request.leader_epoch));
            let end = |bounds: Option<Bounds>| bounds.map_or(Offset(u64::MAX), |bounds| bounds.high_watermark);
            if request.offset.or(bounds.map(|bounds| bounds.start)) != Some(end(bounds)) || end(*latest) != end(bounds)
            {
                return Err(format!("a consumer stands at {request:?} of {bounds:?}"));
            }
        }
        Ok(())
    }
}
