//! What a script can ask of its cluster.

use bytes::Bytes;
use skidway_model::metadata::{MoveStage, PartitionState};
use skidway_model::{Error, LeaderEpoch, NodeId, Offset, Result};
use skidway_replica::{ReadRequest, Records, Replica};
use skidway_storage::Frame;

use super::script::{P, Script, Sent};
use crate::Counter;
use crate::cluster::Reader;
use crate::oracle::{frames_from, records_of};

fn values(frames: impl Iterator<Item = Frame>, from: Offset) -> Vec<String> {
    let records = frames.flat_map(|frame| records_of(&frame));
    let wanted = records.filter(|record| record.offset.unsigned_abs() >= from.0);
    let text = |bytes: Bytes| String::from_utf8(bytes.to_vec()).unwrap();
    wanted.map(|record| record.value.map_or_else(|| text(record.key.unwrap()) + "=", text)).collect()
}

impl Script {
    /// The partition as the controller has committed it.
    pub fn state(&self) -> &PartitionState {
        self.cluster.state(P).unwrap()
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.state().leader
    }

    pub fn isr(&self) -> Vec<NodeId> {
        self.state().isr.iter().copied().collect()
    }

    pub fn eligible(&self) -> Vec<NodeId> {
        self.state().eligible.iter().copied().collect()
    }

    pub fn candidates(&self) -> Vec<NodeId> {
        self.state().candidates.iter().copied().collect()
    }

    pub fn stage(&self) -> Option<MoveStage> {
        self.cluster.metadata().move_stage(P)
    }

    pub fn has_files(&self, node: NodeId) -> bool {
        !self.cluster.files(node, P).is_empty()
    }

    /// The brokers that any order waits for.
    pub fn awaited(&self) -> Vec<NodeId> {
        let orders = || self.cluster.metadata().orders.values();
        self.cluster.nodes().filter(|node| orders().any(|order| order.pending.contains(node))).collect()
    }

    pub fn replica(&self, node: NodeId) -> &Replica {
        self.cluster.replica(node, P).unwrap()
    }

    pub fn watermark(&self, node: NodeId) -> u64 {
        self.replica(node).log().high_watermark().0
    }

    pub fn count(&self, counter: Counter) -> u64 {
        self.cluster.counters.get(counter)
    }

    /// The values in a replica's log from its start offset on, committed or not.
    pub fn stored(&self, node: NodeId) -> Vec<String> {
        let log = self.replica(node).log();
        values(frames_from(log, log.start_offset()).unwrap().into_iter(), log.start_offset())
    }

    /// Where a write was stored, or `None` while it waits.
    #[track_caller]
    pub fn acked_at(&self, sent: Sent) -> Option<u64> {
        self.outcomes.get(&sent).map(|outcome| outcome.as_ref().unwrap().base_offset.0)
    }

    #[track_caller]
    pub fn failure(&self, sent: Sent) -> &Error {
        self.outcomes[&sent].as_ref().unwrap_err()
    }

    /// One read, by a consumer that has last seen a record of `last_epoch`.
    pub fn read_from(&mut self, node: NodeId, offset: u64, last_epoch: Option<LeaderEpoch>) -> Result<Vec<String>> {
        let Records { frames, bounds, .. } = self.read(node, Some(Offset(offset)), last_epoch)?;
        Ok(values(frames.iter(), bounds.start.max(Offset(offset))))
    }

    /// All that a consumer can read from the leader.
    pub fn readable(&mut self) -> Vec<String> {
        let (mut from, mut all) = (None, Vec::new());
        loop {
            let Records { frames, bounds, .. } = self.read(self.leader().unwrap(), from, None).unwrap();
            if frames.is_empty() {
                return all;
            }
            all.extend(values(frames.iter(), bounds.start));
            from = frames.end_offset();
        }
    }

    fn read(&mut self, node: NodeId, offset: Option<Offset>, last_epoch: Option<LeaderEpoch>) -> Result<Records> {
        let request = ReadRequest { offset, leader_epoch: LeaderEpoch(0), last_epoch, max_bytes: 1 << 20 };
        // A read that events have overtaken is made again, as the broker does.
        let answer = (0..100).find_map(|_| {
            self.cluster.read(node, P, Reader { consumer: 0, request });
            self.settle();
            self.reading.take()
        });
        answer.expect("the read is answered")
    }
}
