//! Chooses the brokers for new partitions.
//!
//! Each replica goes to the broker that has the fewest of this topic and, among those, the fewest in all; preferred
//! leaders are spread the same way. So one large topic is even, and so are many small ones. Remaining ties go to the
//! broker that follows this leader least, which spreads a failed broker's load over all the others.
//!
//! Racks come before all that: a follower goes to one of the racks that have the fewest replicas of its partition. A
//! broker without a rack counts as a rack of its own.

use std::collections::BTreeMap;

use skidway_model::metadata::Metadata;
use skidway_model::{NodeId, TopicId};

/// Compares by the topic's share first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Count {
    in_topic: usize,
    in_cluster: usize,
}

impl Count {
    fn add(&mut self, in_topic: bool) {
        self.in_topic += usize::from(in_topic);
        self.in_cluster += 1;
    }
}

#[derive(Default)]
struct Load {
    rack: Option<String>,
    is_down: bool,
    preferred: Count,
    replicas: Count,
    /// How many partitions it follows, by their preferred leader.
    follows: BTreeMap<NodeId, usize>,
}

/// The brokers that may get new replicas.
pub(super) fn staying(metadata: &Metadata) -> impl Iterator<Item = NodeId> {
    metadata.brokers.keys().copied().filter(|node| !metadata.is_leaving(*node))
}

pub(super) struct Placement {
    loads: BTreeMap<NodeId, Load>,
    replicas: usize,
}

impl Placement {
    /// Brokers that are down are used only as far as the running ones are too few.
    pub(super) fn new(metadata: &Metadata, topic: TopicId, replicas: usize) -> Self {
        let load = |node: NodeId| {
            let rack = metadata.brokers[&node].rack.clone();
            (node, Load { rack, is_down: !metadata.is_active(node), ..Load::default() })
        };
        let mut placement = Self { loads: staying(metadata).map(load).collect(), replicas };
        for (id, state) in metadata.partitions() {
            placement.count(state.destination(), id.topic == topic);
        }
        let mut by_fitness: Vec<_> = placement.loads.into_iter().collect();
        by_fitness.sort_by_key(|(_, load)| (load.is_down, load.replicas));
        let running = by_fitness.iter().filter(|(_, load)| !load.is_down).count();
        by_fitness.truncate(running.max(replicas));
        Self { loads: by_fitness.into_iter().collect(), replicas }
    }

    /// The replicas of one more partition, the preferred leader first.
    pub(super) fn next_partition(&mut self) -> Vec<NodeId> {
        let leader = self.loads.iter().min_by_key(|(_, load)| (load.preferred, load.replicas));
        let Some((&leader, first)) = leader else { return Vec::new() };
        let mut others: Vec<_> = self.loads.iter().filter(|(node, _)| **node != leader).collect();
        others.sort_by_key(|(_, load)| (load.replicas, load.follows.get(&leader).copied().unwrap_or(0)));
        // Each gets as its turn the number of brokers in its rack that come before it.
        let mut in_rack = BTreeMap::from_iter(first.rack.as_ref().map(|rack| (rack, 1)));
        let mut followers = Vec::new();
        for (node, load) in others {
            let before = load.rack.as_ref().map(|rack| in_rack.entry(rack).or_insert(0));
            followers.push((before.map_or(0, |before: &mut usize| std::mem::replace(before, *before + 1)), *node));
        }
        followers.sort_by_key(|(turn, _)| *turn);
        let followers = followers.into_iter().map(|(_, node)| node);
        let replicas: Vec<_> = std::iter::once(leader).chain(followers).take(self.replicas).collect();
        self.count(&replicas, true);
        replicas
    }

    fn count(&mut self, replicas: &[NodeId], in_topic: bool) {
        for node in replicas {
            let Some(load) = self.loads.get_mut(node) else { continue };
            load.replicas.add(in_topic);
            if *node == replicas[0] {
                load.preferred.add(in_topic);
            } else {
                *load.follows.entry(replicas[0]).or_default() += 1;
            }
        }
    }
}
