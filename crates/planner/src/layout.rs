//! The cluster as the planner sees it, and what some moves would make of it.

use std::collections::{BTreeMap, BTreeSet};

use skidway_model::{NodeId, PartitionId};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub hosts: BTreeMap<NodeId, Host>,
    pub partitions: BTreeMap<PartitionId, Partition>,
}

/// A broker.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub rack: Option<String>,
    /// It is up and is not leaving, so it may get replicas.
    pub is_open: bool,
    /// What its logs take, with what running moves have yet to bring.
    pub used_bytes: u64,
    pub capacity_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub id: PartitionId,
    /// Where it is or, during a move, is going to be. The first is the preferred leader.
    pub replicas: Vec<NodeId>,
    /// The size of one replica.
    pub bytes: u64,
    /// It has a leader, and is not moving.
    pub is_settled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub partition: PartitionId,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
}

impl Move {
    /// The brokers that have to copy the partition.
    pub fn added(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|node| !self.from.contains(node))
    }
}

/// What a broker holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub replicas: u32,
    /// The partitions whose preferred leader it is.
    pub leaders: u32,
    pub bytes: u64,
}

/// What some moves do to one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    pub before: Load,
    pub after: Load,
    /// It needs the room for all of these, since it may drop its own replicas last.
    pub incoming_bytes: u64,
}

impl Layout {
    pub fn bytes(&self, partition: PartitionId) -> u64 {
        self.partitions.get(&partition).map_or(0, |partition| partition.bytes)
    }

    pub fn forecast(&self, moves: &[Move]) -> BTreeMap<NodeId, Forecast> {
        let mut forecasts: BTreeMap<_, _> = self.hosts.keys().map(|node| (*node, Forecast::default())).collect();
        let targets: BTreeMap<_, _> = moves.iter().map(|planned| (planned.partition, &planned.to)).collect();
        for Partition { id, replicas, bytes, .. } in self.partitions.values() {
            for (place, node) in replicas.iter().enumerate() {
                forecasts.entry(*node).or_default().before.add(place, *bytes);
            }
            for (place, node) in targets.get(id).copied().unwrap_or(replicas).iter().enumerate() {
                let forecast = forecasts.entry(*node).or_default();
                forecast.after.add(place, *bytes);
                forecast.incoming_bytes += if replicas.contains(node) { 0 } else { *bytes };
            }
        }
        forecasts
    }

    /// Tells whether some replicas span as many racks as the open brokers would let them.
    pub fn spread_test(&self) -> impl Fn(&[NodeId]) -> bool {
        let open = self.hosts.iter().filter(|(_, host)| host.is_open);
        let racks = self.count_racks(open.map(|(node, _)| node));
        move |replicas| self.count_racks(replicas) >= racks.min(replicas.len())
    }

    fn count_racks<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeId>) -> usize {
        nodes.into_iter().map(|node| self.rack(*node)).collect::<BTreeSet<_>>().len()
    }

    pub(crate) fn rack(&self, node: NodeId) -> Rack<'_> {
        self.hosts.get(&node).and_then(|host| host.rack.as_deref()).map_or(Rack::Own(node), Rack::Named)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rack<'a> {
    Named(&'a str),
    Own(NodeId),
}

impl Load {
    fn add(&mut self, place: usize, bytes: u64) {
        self.replicas += 1;
        self.leaders += u32::from(place == 0);
        self.bytes += bytes;
    }
}
