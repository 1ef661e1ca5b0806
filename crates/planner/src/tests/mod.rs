//! Layouts to plan on, and measures of the result that share no code with the planner.

mod cases;
mod properties;

use std::collections::BTreeMap;

use skidway_model::{NodeId, PartitionId, TopicId};

use crate::{Host, Layout, Move, Partition};

const ROOMY: u64 = 1 << 50;

/// Brokers 1, 2, ... in these racks, where "" is none.
fn brokers(racks: &[&str]) -> Layout {
    let host = |rack: &&str| Host {
        rack: Some(rack.to_string()).filter(|rack| !rack.is_empty()),
        is_open: true,
        used_bytes: 0,
        capacity_bytes: ROOMY,
    };
    Layout { hosts: (1..).map(NodeId).zip(racks.iter().map(host)).collect(), partitions: BTreeMap::new() }
}

fn topic(number: u128) -> TopicId {
    TopicId::from_u128(number)
}

fn nodes(ids: &[u32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

impl Layout {
    /// Adds a topic's next partition.
    fn put(&mut self, number: u128, replicas: &[u32], bytes: u64) -> PartitionId {
        let last = self.partitions.range(..=PartitionId { topic: topic(number), index: u32::MAX }).next_back();
        let index = last.filter(|(id, _)| id.topic == topic(number)).map_or(0, |(id, _)| id.index + 1);
        let id = PartitionId { topic: topic(number), index };
        self.partitions.insert(id, Partition { id, replicas: nodes(replicas), bytes, is_settled: true });
        id
    }

    fn host(&mut self, id: u32) -> &mut Host {
        self.hosts.get_mut(&NodeId(id)).unwrap()
    }

    /// The layout after some moves, each of which must be one that can be made.
    fn after(&self, moves: &[Move]) -> Self {
        let mut after = self.clone();
        for planned in moves {
            let partition = after.partitions.get_mut(&planned.partition).unwrap();
            assert_eq!(partition.replicas, planned.from);
            assert_ne!(planned.from, planned.to);
            assert!(
                (1..planned.to.len()).all(|place| !planned.to[..place].contains(&planned.to[place])),
                "{planned:?}"
            );
            partition.replicas.clone_from(&planned.to);
            for node in planned.added() {
                let host = after.hosts.get_mut(&node).unwrap();
                host.used_bytes += partition.bytes;
                assert!(host.is_open && host.used_bytes <= host.capacity_bytes, "{planned:?}");
            }
        }
        after
    }

    /// How far apart the open brokers are in the number of partitions that `counts` for them.
    fn gap(&self, counts: impl Fn(&Partition, NodeId) -> bool) -> usize {
        let open = self.hosts.iter().filter(|(_, host)| host.is_open);
        let counts: Vec<_> =
            open.map(|(node, _)| self.partitions.values().filter(|it| counts(it, *node)).count()).collect();
        counts.iter().max().zip(counts.iter().min()).map_or(0, |(most, least)| most - least)
    }

    fn replica_gap(&self) -> usize {
        self.gap(|partition, node| partition.replicas.contains(&node))
    }

    fn topic_gap(&self, number: u128) -> usize {
        self.gap(|partition, node| partition.id.topic == topic(number) && partition.replicas.contains(&node))
    }

    fn leader_gap(&self) -> usize {
        self.gap(|partition, node| partition.replicas[0] == node)
    }
}

fn copies(moves: &[Move]) -> usize {
    moves.iter().flat_map(Move::added).count()
}
