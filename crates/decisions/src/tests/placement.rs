//! Where the replicas of new partitions go.

use std::collections::BTreeSet;

use skidway_model::control::Registration;
use skidway_model::metadata::PartitionState;
use skidway_model::{ErrorCode, NodeId};

use super::script::{Cluster, assert_refused};
use crate::Command;

/// How far apart the brokers are in preferred leaders, and in replicas.
fn spread(cluster: &Cluster, partitions: &[&PartitionState]) -> (usize, usize) {
    let range = |holds: fn(&PartitionState, &NodeId) -> bool| {
        let counts =
            || cluster.metadata.brokers.keys().map(|node| partitions.iter().filter(|state| holds(state, node)).count());
        counts().max().unwrap() - counts().min().unwrap()
    };
    (range(|state, node| state.replicas[0] == *node), range(|state, node| state.replicas.contains(node)))
}

fn all(cluster: &Cluster) -> Vec<&PartitionState> {
    cluster.metadata.partitions().map(|(_, state)| state).collect()
}

#[test]
fn topics_of_any_shape_are_even_in_themselves_and_together() {
    for brokers in 1..=7 {
        for replicas in 1..=brokers.min(4) {
            for partitions in [1, 2, 5, 12] {
                let mut cluster = Cluster::new(brokers);
                for topic in 0..20 {
                    cluster.create(&format!("t{topic}"), partitions, replicas, &[]).unwrap();
                }
                let topics = cluster.metadata.topics.values().map(|topic| topic.partitions.iter().collect());
                for group in topics.chain([all(&cluster)]) {
                    let spread = spread(&cluster, &group);
                    assert!(spread.0 <= 1 && spread.1 <= 2, "{spread:?} with {brokers}, {replicas}, {partitions}");
                }
                let distinct = |state: &PartitionState| state.replicas.iter().collect::<BTreeSet<_>>().len();
                assert!(all(&cluster).into_iter().all(|state| distinct(state) == replicas as usize));
            }
        }
    }
}

#[test]
fn added_partitions_even_out_the_topic() {
    let mut cluster = Cluster::new(3);
    cluster.create("t", 2, 1, &[]).unwrap();
    cluster.create("u", 1, 1, &[]).unwrap();
    cluster.administer(Command::AddPartitions { name: "t".into(), total: 3, dry_run: false }).unwrap();
    let topic = cluster.metadata.topic_named("t").unwrap();
    assert_eq!(spread(&cluster, &topic.partitions.iter().collect::<Vec<_>>()), (0, 0));
}

#[test]
fn a_broker_that_is_down_gets_replicas_only_if_they_cannot_go_elsewhere() {
    let mut cluster = Cluster::new(3);
    cluster.kill(&[3]);
    cluster.create("two", 6, 2, &[]).unwrap();
    assert!(all(&cluster).iter().all(|state| state.is_whole()));

    cluster.create("t", 6, 3, &[]).unwrap();
    let topic = cluster.metadata.topic_named("t").unwrap();
    assert_eq!(spread(&cluster, &topic.partitions.iter().collect::<Vec<_>>()), (0, 0));
    assert!(topic.partitions.iter().all(|state| state.isr == [NodeId(1), NodeId(2)].into()));
    assert_eq!(cluster.leaderships(), [6, 6, 0]);
}

#[test]
fn r7_a_topic_needs_its_replicas_registered_and_its_minimum_running() {
    let mut cluster = Cluster::new(3);
    assert_refused(cluster.create("t", 1, 4, &[]), ErrorCode::NotEnoughBrokers, "the cluster has 3 brokers");
    cluster.kill(&[2, 3]);
    assert_refused(cluster.create("t", 1, 3, &[]), ErrorCode::NotEnoughBrokers, "min.insync.replicas");
    cluster.create("t", 1, 3, &[("min.insync.replicas", "1")]).unwrap();
    cluster.expect("leader 1, isr 1");
}

#[test]
fn replicas_are_spread_over_the_racks_as_evenly_as_can_be() {
    let racks = [Some("a"), Some("a"), Some("a"), Some("b"), Some("b"), None];
    let mut cluster = Cluster::new(0);
    for (node, rack) in (1..).zip(racks) {
        let registration = Registration { rack: rack.map(str::to_owned), ..cluster.registration(node) };
        cluster.start(&registration);
    }
    for (replicas, most_in_one) in [(2, 1), (3, 1), (4, 2), (5, 2), (6, 3)] {
        let name = format!("t{replicas}");
        cluster.create(&name, 12, replicas, &[]).unwrap();
        let partitions: Vec<_> = cluster.metadata.topic_named(&name).unwrap().partitions.iter().collect();
        for state in &partitions {
            let in_rack = |rack| state.replicas.iter().filter(|node| racks[node.0 as usize - 1] == rack).count();
            assert_eq!(racks.map(in_rack).into_iter().max(), Some(most_in_one), "{state:?}");
            assert_eq!(racks.map(in_rack).contains(&0), replicas == 2, "{state:?}");
        }
        assert_eq!(spread(&cluster, &partitions).0, 0);
    }
}

#[test]
fn a_new_broker_is_filled_first() {
    let mut cluster = Cluster::new(3);
    cluster.create("old", 6, 2, &[]).unwrap();
    cluster.start_unclean(4);
    cluster.create("t", 1, 2, &[]).unwrap();
    assert_eq!(cluster.state().replicas[0], NodeId(4));
}
